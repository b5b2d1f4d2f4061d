"""Ranks and tests over data sets (Demšar, JMLR 2006).

`scores` has a column for each model, and higher is better.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from scipy.special import gammaln

from pinsvm_cvx.reporting.text import Report, Table, table

DIGITS = 12  # means of equal counts, summed in another order, differ in the last bits and must still tie


@dataclass(frozen=True, repr=False)
class RankTests(Report):
    """Tests of k models on N data sets.

    Attributes
    ----------
    datasets : int
    ranks : Series
        Each model's mean rank; 1 is best.
    friedman : float
        The p-value of Friedman's test, corrected for ties; NaN with two models, where Wilcoxon's test suffices.
    wilcoxon_holm : DataFrame
        The p-values of Wilcoxon's signed-rank test with Holm's correction, model by model.
    alpha : float
        The level of the critical values.
    chi2 : float
        Friedman's statistic as papers compute it from the mean ranks, without a correction for ties.
    f, f_p, critical_f : float
        Iman and Davenport's F, which has k − 1 and (k − 1)(N − 1) degrees of freedom; its p-value and critical value.
    critical_difference : float
        Two mean ranks that are at least this far apart differ by Nemenyi's test.
    nemenyi : DataFrame
        The p-values of that test, model by model.
    wins : DataFrame
        Wins, ties and losses over the data sets, with the sign test's `threshold` and whether it is `significant`.
    """

    datasets: int
    ranks: pd.Series
    friedman: float
    wilcoxon_holm: pd.DataFrame
    alpha: float
    chi2: float
    f: float
    f_p: float
    critical_f: float
    critical_difference: float
    nemenyi: pd.DataFrame
    wins: pd.DataFrame

    def sentence(self) -> str:
        """The statistics over all the models."""
        return (
            f"Friedman's χ² = {self.chi2:.2f} (p = {self.friedman:.2g} with a correction for ties); Iman and "
            f"Davenport's F = {self.f:.2f} (p = {self.f_p:.2g}). Nemenyi's critical difference is "
            f"{self.critical_difference:.2f}."
        )

    def table(self) -> Table:
        rows = [(model, f"{rank:.2f}") for model, rank in self.ranks.sort_values(kind="stable").items()]
        notes = [] if np.isnan(self.friedman) else [self.sentence()]
        notes.append("The tests of pairs are in `nemenyi`, `wilcoxon_holm` and `wins`.")
        return table(("Model", "Mean rank"), rows, f"Ranks on {self.datasets} data sets", notes)


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie strictly between 0 and 1; got {alpha!r}")


def rank_tests(scores: pd.DataFrame, alpha: float = 0.05) -> RankTests:
    """Test the models on scores that have one row for each data set."""
    check_alpha(alpha)
    n, k = scores.shape
    if n < 2 or k < 2:
        raise ValueError(f"rank tests need two or more models and data sets with results; there are {k} and {n}")
    scores = scores.round(DIGITS)
    ranks = scores.rank(axis=1, ascending=False).mean()
    chi2 = float(12 * n / (k * (k + 1)) * np.sum((ranks - (k + 1) / 2) ** 2))

    f_distribution = stats.f(k - 1, (k - 1) * (n - 1))
    denominator = round(n * (k - 1) - chi2, 9)  # without the round-off, which would hide a zero
    if denominator:
        f = (n - 1) * chi2 / denominator
        f_p = float(f_distribution.sf(f))
    else:  # all data sets rank the models alike, which has the probability 1 / k!^(n − 1) and not 0
        f, f_p = np.inf, float(np.exp((1 - n) * gammaln(k + 1)))

    unit = np.sqrt(k * (k + 1) / (12 * n))  # the range of the mean ranks over this is a studentised range
    gaps = np.abs(np.subtract.outer(ranks.to_numpy(), ranks.to_numpy()))
    return RankTests(
        datasets=n,
        ranks=ranks,
        friedman=_friedman_p(scores),
        wilcoxon_holm=_wilcoxon_holm(scores),
        alpha=alpha,
        chi2=chi2,
        f=f,
        f_p=f_p,
        critical_f=float(f_distribution.isf(alpha)),
        critical_difference=float(stats.studentized_range.isf(alpha, k, np.inf) * unit),
        nemenyi=pd.DataFrame(stats.studentized_range.sf(gaps / unit, k, np.inf), scores.columns, scores.columns),
        wins=sign_tests(scores, alpha),
    )


def _friedman_p(scores: pd.DataFrame) -> float:
    if scores.shape[1] < 3:
        return np.nan
    all_tied = (scores.nunique(axis=1) == 1).all()  # the correction for ties would then divide by zero
    return 1.0 if all_tied else float(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)


def _wilcoxon_holm(scores: pd.DataFrame) -> pd.DataFrame:
    pairs = list(combinations(scores.columns, 2))
    differences = [(scores[a] - scores[b]).round(DIGITS).to_numpy() for a, b in pairs]
    p = [stats.wilcoxon(d, zero_method="zsplit").pvalue if d.any() else 1.0 for d in differences]
    corrected = pd.DataFrame(1.0, index=scores.columns, columns=scores.columns)
    for (a, b), value in zip(pairs, holm(p), strict=True):
        corrected.loc[a, b] = corrected.loc[b, a] = value
    return corrected


def holm(p: ArrayLike) -> NDArray:
    """Holm's step-down correction of a family of p-values."""
    order = np.argsort(p)
    stepped = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def wins_needed(n: int, alpha: float) -> float:
    """The sign test's threshold on n data sets, in the normal approximation that papers use."""
    return float(n / 2 + stats.norm.isf(alpha / 2) * np.sqrt(n) / 2)


def sign_tests(scores: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """`wins_ties_losses` with the threshold, and whether either side reaches it. Two ties count as a win and a loss."""
    check_alpha(alpha)
    counts, threshold = wins_ties_losses(scores), wins_needed(len(scores), alpha)
    most = counts[["wins", "losses"]].max(axis=1) + counts["ties"] // 2
    return counts.assign(threshold=threshold, significant=most >= threshold)


def wins_ties_losses(scores: pd.DataFrame) -> pd.DataFrame:
    """For each model and opponent, in how many rows the model is better, equal and worse."""
    rows = []
    for model in scores:
        for opponent in scores.columns.drop(model):
            lead = (scores[model] - scores[opponent]).round(DIGITS)
            rows.append((model, opponent, (lead > 0).sum(), (lead == 0).sum(), (lead < 0).sum()))
    return pd.DataFrame(rows, columns=["model", "opponent", "wins", "ties", "losses"])
