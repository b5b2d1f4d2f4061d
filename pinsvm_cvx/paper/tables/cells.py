"""Our value beside the printed one, with a verdict from the sampling error of both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan, nan, sqrt

import pandas as pd
from scipy import stats

from pinsvm_cvx.reporting.text import Table

ALPHA = 0.05
VERDICT_NOTE = (
    "A cell agrees unless Welch's t-test on the two means and deviations rejects at 5%, "
    "so one cell in twenty would differ by chance alone."
)
NO_DEVIATIONS_NOTE = f"{VERDICT_NOTE} The paper prints no deviations here, so ours stand in for them."


@dataclass(frozen=True)
class Cell:
    """One cell of a table.

    Attributes
    ----------
    ours : Series
        Our value in each repeat; empty if the data was not supplied.
    printed : (mean, standard deviation)
    repeats : int
        How many repeats the paper averaged.
    digits : int
        How many decimals it printed.
    """

    ours: pd.Series
    printed: tuple[float, float]
    repeats: int
    digits: int

    @property
    def p(self) -> float:
        """The p-value of the difference, beyond what rounding in print explains."""
        n = self.ours.count()
        if n < 2:
            return nan
        mean, deviation = self.printed
        has_deviation = deviation > 0  # if the paper has none, or 0, ours stands in for it
        repeats = 1 if deviation == 0 else self.repeats  # "± 0.00" is one run, repeated
        own = float(self.ours.std())
        a, b = own**2 / n, (deviation if has_deviation else own) ** 2 / repeats  # the variances of the two means
        excess = max(0.0, abs(self.ours.mean() - mean) - 0.5 * 10.0**-self.digits)
        if a + b == 0:
            return float(excess == 0)
        freedom = (a + b) ** 2 / (a**2 / (n - 1) + b**2 / (repeats - 1)) if has_deviation else n - 1
        return float(2 * stats.t.sf(excess / sqrt(a + b), freedom))

    @property
    def verdict(self) -> str:
        if isnan(self.p):
            return ""
        return "agrees" if self.p >= ALPHA else "higher" if self.ours.mean() > self.printed[0] else "lower"

    def lines(self) -> dict[str, str]:
        def spread(mean: float, deviation: float) -> str:
            return f"{mean:.{self.digits}f}" + ("" if isnan(deviation) else f" ± {deviation:.{self.digits}f}")

        if self.ours.empty:
            ours = "data not supplied"
        else:
            ours = spread(self.ours.mean(), self.ours.std()) if self.ours.count() else "failed"
        return {"ours": ours, "printed": spread(*self.printed), "verdict": self.verdict}


Cells = Mapping[tuple[tuple[str, ...], str], Cell]  # by the labels of the row, and the column


def beside_printed(title: str, labels: Sequence[str], cells: Cells, notes: Sequence[str], bold: bool = False) -> Table:
    """Three lines for each row: ours, printed and the verdict. With `bold`, the highest means are marked."""
    columns = list(dict.fromkeys(column for _, column in cells))
    rows: list[list[str]] = []
    marked = set()
    for row in dict.fromkeys(row for row, _ in cells):
        own = [cells[row, column] for column in columns]
        means = {"ours": [cell.ours.mean() for cell in own], "printed": [cell.printed[0] for cell in own]}
        for line in ("ours", "printed", "verdict"):
            texts = [cell.lines()[line] for cell in own]
            if bold and line in means:
                shown = pd.Series(means[line], dtype=float).round(own[0].digits)
                marked |= {(len(rows), len(row) + 1 + j) for j in shown.index[shown == shown.max()]}
            if any(texts):
                rows.append([*(row if line == "ours" else [""] * len(row)), line, *texts])
    return Table(title, [*labels, "", *columns], rows, notes, marked, len(labels) + 1)


def agreement(cells: Sequence[Cell], what: str = "cells") -> str:
    verdicts = [cell.verdict for cell in cells if cell.verdict]
    counts = ", ".join(f"{verdicts.count(word)} {word}" for word in ("higher", "lower"))
    return f"{verdicts.count('agrees')} of {len(verdicts)} {what} agree ({counts})."


def as_frame(labels: Sequence[str], cells: Cells) -> pd.DataFrame:
    """A row for each cell."""
    rows = [
        (*row, column, cell.ours.mean(), cell.ours.std(), cell.ours.count(), *cell.printed, cell.p, cell.verdict)
        for (row, column), cell in cells.items()
    ]
    values = ["mean", "deviation", "repeats", "printed_mean", "printed_deviation", "p", "verdict"]
    return pd.DataFrame(rows, columns=[*labels, "column", *values]).round(6)
