"""The trials of a comparison as numbers: selecting them, what went wrong in them, and the tests between models."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments.statistics import differences, significance
from pinsvm_cvx.experiments.statistics.records import CELL, LABELS, assembled
from pinsvm_cvx.experiments.store.folder import Record, Store
from pinsvm_cvx.experiments.trials.metrics import Metric, metric_of
from pinsvm_cvx.reporting.latex import Latex


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The part of a `Comparison` that gives numbers. Its attributes are described there."""

    trials: pd.DataFrame
    searches: pd.DataFrame
    protocol: Record
    versions: dict[str, str]
    reused: int = 0
    outcomes: dict[tuple[Any, ...], Record] = field(default_factory=dict)

    @classmethod
    def load(cls, store: str | Path | None = None, run: int = -1) -> Self:
        """Read a comparison from a store, finished or not, without computing anything.

        Parameters
        ----------
        store : path, optional
            The store's folder. By default it is the one that `compare` uses by default.
        run : int
            Which call of `compare`, in the order in which they started. −1 is the last.
        """
        saved = Store(store)
        runs = saved.runs()
        if not -len(runs) <= run < len(runs):
            raise ValueError(f"there is no run {run} in {saved.folder}, which holds {len(runs)} runs")
        result = cls.from_records(runs[run], saved.get)
        return replace(result, reused=int(result.trials["error"].isna().sum()))

    @classmethod
    def from_records(cls, run: Record, get: Callable[[str], Record | None], reused: int = 0) -> Self:
        """Assemble a stored run. `get` gives the record under a key, or None if there is none yet."""
        trials, searches, protocol, outcomes = assembled(run, get)
        return cls(trials, searches, protocol, run["versions"], reused, outcomes)

    def select(self, **labels: Any) -> Self:
        """A part of the comparison, which has all the same methods.

        Parameters
        ----------
        **labels
            A value or a list of values for any of `dataset`, `noise`, `level`, `repeat`, `fold` and `model`.
        """
        trials, searches = self.trials, self.searches
        for name, wanted in labels.items():
            if name not in LABELS:
                raise ValueError(f"cannot select by {name!r}; choose from {', '.join(LABELS)}")
            values = np.ravel(wanted).tolist()
            if absent := [value for value in values if value not in set(trials[name])]:
                raise ValueError(f"no trial has {name} {absent[0]!r}; there are {trials[name].unique().tolist()}")
            trials = trials[trials[name].isin(values)]
            # This keeps the shared LS-SVM searches, whose "model" is none of the trials'.
            searches = searches[~searches[name].isin(set(self.trials[name]) - set(values))]
        return replace(self, trials=trials, searches=searches)

    @property
    def failures(self) -> pd.DataFrame:
        """The trials that ended in an error."""
        return self.trials.loc[self.trials["error"].notna(), [*LABELS, "error"]]

    @property
    def ok(self) -> bool:
        """Whether every trial finished, and every fit that has a certificate passed it."""
        return self.failures.empty and bool(self.trials["certified"].all())

    def failure_note(self) -> str:
        return self._note(self.trials["error"].notna(), "have no result", "error")

    def uncertified_note(self) -> str:
        return self._note(~self.trials["certified"].fillna(True), "had an uncertified fit", "warning")

    def skipped_note(self) -> str:
        skipped = self.searches[self.searches["error"].notna()]
        if skipped.empty:
            return ""
        first = skipped.iloc[0]
        setting = ", ".join(
            f"{name}={first[f'param_{name}']}" for name in self.protocol["nested"][first["model"]]["grid"]
        )
        return (
            f"Tuning skipped {len(skipped)} of the {len(self.searches)} settings tried, which could not be fitted. "
            f"The first is {setting}, for {first['model']} on {first['dataset']}: {first['error']}"
        )

    def _note(self, marked: pd.Series, what: str, column: str) -> str:
        if not marked.any():
            return ""
        first = self.trials[marked].iloc[0]
        where = f"{first['model']} on {first['dataset']}, level {first['level']:g}, repeat {first['repeat']}"
        return f"{marked.sum()} of {len(marked)} trials {what}. The first is {where}: {first[column]}"

    def problems(self) -> list[str]:
        """A sentence each on failures, skipped settings, uncertified fits and warnings, if there were any."""
        warned = self.trials["warning"].notna() & self.trials["certified"].fillna(True)
        notes = [self.failure_note(), self.skipped_note(), self.uncertified_note()]
        return list(filter(None, [*notes, self._note(warned, "warned", "warning")]))

    def name_of(self, name: str, among: str = "models") -> str:
        """The name of one of the "models" or "datasets", as a `Latex` if it was given as one."""
        code = self.protocol["latex"].get(among, {}).get(name)
        return name if code is None else Latex(code, name)

    def wins(self, metric: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Wins, ties and losses of each model against each other, over data sets and noise levels.

        `threshold` is the number of wins that the sign test needs, and `significant` says whether either model has
        them. Both are NA with several noise levels, which are not independent; `tests().wins` averages those.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        alpha : float
            The level of the tests.
        """
        scores = self.paired(metric).groupby(CELL).mean()
        wins = significance.sign_tests(scores, alpha).astype({"significant": "boolean"})
        if scores.index.get_level_values("dataset").has_duplicates:
            wins.loc[:, "threshold"], wins.loc[:, "significant"] = np.nan, pd.NA
        return wins

    def tests(self, metric: str | None = None, alpha: float = 0.05) -> significance.RankTests:
        """Mean ranks and the tests of Friedman, Iman and Davenport, Nemenyi and Wilcoxon. Each data set counts once.

        Its noise levels are averaged, since they are not independent; `select` one level to test it alone.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        alpha : float
            The level of the tests.
        """
        return significance.rank_tests(self.paired(metric).groupby(CELL).mean().groupby("dataset").mean(), alpha)

    def differences(self, metric: str | None = None, reference: str | None = None) -> pd.DataFrame:
        """Each model's mean score less a reference's, on each data set at each noise level, with its significance.

        The column `test` names the test, which depends on the rows that the repeats share. `p` is its p-value, and
        `p_holm` is corrected by Holm's method for the number of rows in this table.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        reference : str, optional
            The name of the model to compare with. By default it is the first.
        """
        judged = self.metric(metric)
        scores = self.paired(metric) * judged.direction  # back to the metric's own sign
        reference = next(iter(scores), None) if reference is None else reference
        if reference not in scores:
            raise ValueError(f"the reference must be a model with results, one of {list(scores)}")
        sizes = self.trials.groupby("dataset")[["n_test", "n_train"]].mean()
        ratios = sizes["n_test"] / sizes["n_train"]
        if not judged.is_score:
            # A count or a time depends on the training rows alone, which swaps the roles of the two parts. A user's
            # measure may depend on either, so it gets the more cautious ratio.
            ratios = 1 / ratios if judged.sign else np.maximum(ratios, 1 / ratios)
        rows = []
        for (dataset, noise, level), cell in scores.groupby(CELL, sort=False):
            design = self.protocol["datasets"][dataset]["split"]
            for model in scores.columns.drop(reference):
                leads = (cell[model] - cell[reference]).to_numpy()
                pairs = [
                    (self.outcomes.get((*at, model), {}), self.outcomes.get((*at, reference), {})) for at in cell.index
                ]
                verdict = differences.compared(leads, design, judged.name, pairs, ratios[dataset])
                rows.append((dataset, noise, level, model, reference, leads.mean(), *verdict))
        table = pd.DataFrame(rows, columns=[*CELL, "model", "reference", "difference", *differences.Verdict._fields])
        p = table["p"].dropna().astype(float)
        return table.assign(p_holm=pd.Series(significance.holm(p.to_numpy()), p.index))

    def paired(self, metric: str | None = None) -> pd.DataFrame:
        """The scores with a row for each split and a column for each model, signed so that higher is better.

        A model that has no score at all is left out, and then each split on which some model has none.
        """
        judged = self.metric(metric)
        values = self.trials.set_index(LABELS)[judged.name].astype(float)
        splits, models = values.index.droplevel("model").unique(), self.trials["model"].unique()
        scores = values.unstack("model").reindex(splits, columns=models)  # in the order of the trials
        return scores.dropna(axis=1, how="all").dropna() * judged.direction

    def metric(self, name: str | None = None) -> Metric:
        """The title, the unit and the direction of a metric."""
        name = name or self.protocol["metric"]
        numbers = self.trials.select_dtypes("number").columns.drop(["level", "repeat", "fold", "seed"])
        if name not in numbers:
            raise ValueError(f"unknown metric {name!r}; choose from {', '.join(numbers)}")
        metric = metric_of(name, self.protocol["task"])
        if name == "pinball" and metric.sign:
            return replace(metric, words=f"{metric.words} at the quantile {self.protocol['quantile']:g}")
        return metric

    def can_rank(self, metric: str | None = None) -> bool:
        """Whether two or more models have results on two or more data sets."""
        scores = self.paired(metric)
        return scores.shape[1] > 1 and len(scores.index.unique("dataset")) > 1
