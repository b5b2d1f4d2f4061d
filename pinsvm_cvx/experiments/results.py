"""The result of `compare`: the trials as a data frame, and their summaries, pictures and files."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pinsvm_cvx.experiments import article, diagrams, differences, section, significance, summaries
from pinsvm_cvx.experiments.export import csv_text, latex_document, write_texts
from pinsvm_cvx.experiments.latex import Latex, checked_label
from pinsvm_cvx.experiments.metrics import BASELINES, SCORES, Metric, metric_of
from pinsvm_cvx.experiments.sheet import Sheet
from pinsvm_cvx.experiments.store import Store
from pinsvm_cvx.experiments.summaries import CELL
from pinsvm_cvx.reporting.storage import OutputFolder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Record = dict[str, Any]
JSON_FORMAT = {"format": "pinsvm-comparison", "version": 1}
TEXT_FILES = ("trials.csv", "comparison.json", "summary.md", "summary.tex")
LABELS = [*CELL, "repeat", "fold", "model"]
# What a stored run may lack, since release 0.1.0 compared only classifiers, and not in folds.
_PROTOCOL: Record = {"task": "classification", "metric": "accuracy", "quantile": None, "outer_folds": None, "latex": {}}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The trials of a comparison. It prints as its `summary()`.

    A `metric` is a test score, "nonzero", "fit_seconds", "tune_seconds" or one of your own measures. Classifiers and
    detectors have the scores "accuracy", "balanced_accuracy", "auc", "f1", "g_mean", "precision" and "recall", and
    regressors "rmse", "mae", "pinball" and "r2". Less is better for errors, counts and times, and more for the rest.
    The default is `protocol["metric"]`.

    Attributes
    ----------
    trials : DataFrame
        A row for each data set, noise level, repeat, fold and model: the metrics, `certified` (NA for a model
        without a certificate), the chosen parameters as `param_NAME`, the `seed`, and any `error` or `warning`.
    searches : DataFrame
        A row for each setting that tuning tried, with its `score`, or the `error` for which it was skipped.
    protocol, versions : dict
        Also in `trials.attrs`.
    reused : int
        How many trials came from the store.
    outcomes : dict
        By a trial's labels, what the tests need to know of its test rows.
    """

    trials: pd.DataFrame
    searches: pd.DataFrame
    protocol: Record
    versions: dict[str, str]
    reused: int = 0
    outcomes: dict[tuple[Any, ...], Record] = field(default_factory=dict)

    @classmethod
    def load(cls, store: str | Path | None = None, run: int = -1) -> Comparison:
        """Read a run from a store without computing: by default the last one started, finished or not."""
        saved = Store(store)
        runs = saved.runs()
        if not -len(runs) <= run < len(runs):
            raise ValueError(f"there is no run {run} in {saved.folder}, which holds {len(runs)} runs")
        result = cls.from_records(runs[run], saved.get)
        return replace(result, reused=int(result.trials["error"].isna().sum()))

    @classmethod
    def from_records(cls, run: Record, get: Callable[[str], Record | None], reused: int = 0) -> Comparison:
        """Assemble a run, given the way to each of its records."""
        rows, tried, seen, outcomes = [], [], set(), {}
        protocol = _PROTOCOL | run["protocol"]
        types = _column_types(protocol["task"])
        for trial in ({"fold": 0} | trial for trial in run["trials"]):
            labels = {name: trial[name] for name in LABELS}
            shared = (trial["search"] and get(trial["search"])) or {}
            record = get(trial["key"]) or {"error": shared.get("error", "not run yet")}
            row = labels | {name: record.get(name) for name in types} | {"seed": trial["seed"]}
            if "error" not in record:
                row["tune_seconds"] += shared.get("tune_seconds", 0)
            measures = {f"measure_{k}" if k in row else k: v for k, v in record.get("measures", {}).items()}
            rows.append(row | measures | _prefixed(record.get("chosen", {})))
            outcomes[tuple(labels.values())] = record.get("outcomes", {})
            tried += [labels | _prefixed(score) for score in record.get("scores", ())]
            if "scores" in shared and (split := (*(trial[name] for name in CELL), trial["search"])) not in seen:
                seen.add(split)
                labels["model"] = f"shared LS-SVM ({shared['kernel']})"
                tried += [labels | _prefixed(score) for score in shared["scores"]]
        trials = pd.DataFrame(rows).astype(types)
        trials.attrs = {"protocol": protocol, "versions": run["versions"]}
        searches = pd.DataFrame(tried, columns=None if tried else [*LABELS, "score"])
        searches["error"] = searches.pop("error") if "error" in searches else None
        return cls(trials, searches, protocol, run["versions"], reused, outcomes)

    def select(self, **labels: Any) -> Comparison:
        """The part with the given `dataset`, `noise`, `level`, `repeat`, `fold` or `model`; each a value or a list."""
        trials, searches = self.trials, self.searches
        for name, wanted in labels.items():
            if name not in LABELS:
                raise ValueError(f"cannot select by {name!r}; choose from {', '.join(LABELS)}")
            values = np.ravel(wanted).tolist()
            if absent := [value for value in values if value not in set(trials[name])]:
                raise ValueError(f"no trial has {name} {absent[0]!r}; there are {trials[name].unique().tolist()}")
            trials = trials[trials[name].isin(values)]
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

    def summary(self, metric: str | None = None) -> Sheet:
        """Mean ± deviation with the best in bold, beside a constant prediction; has `to_markdown`, `to_latex`."""
        judged = self.metric(metric)
        notes = [*summaries.protocol_notes(self.protocol), *summaries.class_notes(self.protocol, judged)]
        return summaries.summary_sheet(
            self.trials, judged, self.protocol["task"], notes + self.problems(), self.name_of
        )

    def table(
        self,
        metric: str | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
        reference: str | None = None,
        alpha: float = 0.05,
        parameters: bool = False,
        times: bool = False,
    ) -> Sheet:
        """The table that a paper prints, with rows for the mean and the mean rank, and marks of significance.

        Parameters
        ----------
        metric : str, optional
        caption : str or Latex, optional
        label : str, optional
            For LaTeX's `\\ref`; by default "tab:" and the metric.
        reference : str, optional
            The model against which the others are tested; by default the first.
        alpha : float
            The level of the tests.
        parameters, times : bool
            Add rows with the setting that tuning chose most often, and with the times of fitting and tuning.

        Returns
        -------
        Sheet
            It prints, shows in a notebook, and has `to_latex(wide)` and `to_markdown()`.
        """
        judged = self.metric(metric)
        sheet = article.results_sheet(self, judged, reference, alpha, parameters, times)
        label = "tab:" + re.sub("[^A-Za-z0-9]", "-", judged.name) if label is None else checked_label(label)
        return replace(sheet, title=sheet.title if caption is None else caption, label=label)

    def wins(self, metric: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Wins, ties and losses of each model against each other, over data sets and noise levels.

        `threshold` is the number of wins that the sign test needs, and `significant` says whether either model has
        them. Both are NA with several noise levels, which are not independent; `tests().wins` averages those.
        """
        scores = self.paired(metric).groupby(CELL).mean()
        wins = significance.sign_tests(scores, alpha).astype({"significant": "boolean"})
        if scores.index.get_level_values("dataset").has_duplicates:
            wins.loc[:, "threshold"], wins.loc[:, "significant"] = np.nan, pd.NA
        return wins

    def tests(self, metric: str | None = None, alpha: float = 0.05) -> significance.RankTests:
        """Mean ranks and the tests of Friedman, Iman and Davenport, Nemenyi and Wilcoxon. Each data set counts once.

        Its noise levels are averaged, since they are not independent; `select` one level to test it alone.
        """
        return significance.rank_tests(self.paired(metric).groupby(CELL).mean().groupby("dataset").mean(), alpha)

    def differences(self, metric: str | None = None, reference: str | None = None) -> pd.DataFrame:
        """Each model's mean lead over `reference` (the first model) in each cell, and whether it is luck.

        `test` names the test, which depends on the rows that the repeats share. `p` is its p-value, and `p_holm`
        is corrected by Holm's method for the number of rows in this table.
        """
        judged = self.metric(metric)
        scores = self.paired(metric) * (judged.sign or 1)
        reference = next(iter(scores), None) if reference is None else reference
        if reference not in scores:
            raise ValueError(f"the reference must be a model with results, one of {list(scores)}")
        sizes = self.trials.groupby("dataset")[["n_test", "n_train"]].mean()
        ratios = sizes["n_test"] / sizes["n_train"]
        if not judged.is_score:  # it may depend on the training rows alone, which swaps the parts' roles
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
        """Split by model, higher being better; without models that have no score, and splits that lack one."""
        values = self.trials.set_index(LABELS)[self.metric(metric).name].astype(float)
        splits, models = values.index.droplevel("model").unique(), self.trials["model"].unique()
        scores = values.unstack("model").reindex(splits, columns=models).dropna(axis=1, how="all").dropna()
        return scores * (self.metric(metric).sign or 1)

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

    def sheets(self, metric: str | None = None) -> list[Sheet]:
        """The summary and, as far as there are models and data sets for them, wins and tests."""
        sheets, scores = [self.summary(metric)], self.paired(metric)
        if len(scores) and scores.shape[1] > 1:
            sheets.append(summaries.wins_sheet(self.wins(metric), self.metric(metric), self.name_of))
            if self.can_rank(metric):
                sheets.append(summaries.tests_sheet(self.tests(metric), self.metric(metric), self.name_of))
            else:
                sheets.append(summaries.differences_sheet(self.differences(metric), self.metric(metric), self.name_of))
        return sheets

    def can_rank(self, metric: str | None = None) -> bool:
        """Whether two or more models have results on two or more data sets."""
        scores = self.paired(metric)
        return scores.shape[1] > 1 and len(scores.index.unique("dataset")) > 1

    def plot_critical_difference(
        self, metric: str | None = None, alpha: float = 0.05, ax: Axes | None = None, *, test: str = "wilcoxon"
    ) -> Axes:
        """Mean ranks, with a bar through models that the `test`, "wilcoxon" or "nemenyi", does not tell apart."""
        return diagrams.critical_difference(self.tests(metric, alpha), self.metric(metric), test, ax)

    def plot_noise(self, metric: str | None = None, ax: Axes | None = None) -> Any:
        """The metric against the noise level, in a panel for each data set and kind. Returns the axes."""
        return diagrams.against_noise(self.trials, self.metric(metric), ax)

    def plot_parameters(
        self, x: str | None = None, y: str | None = None, model: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """A heat map of one model's tuning scores over two parameters, averaged over the selected trials."""
        return diagrams.heat_map(self.searches, self.protocol, x, y, model, ax)

    def to_markdown(self, metric: str | None = None) -> str:
        return "\n".join(sheet.to_markdown() for sheet in self.sheets(metric))

    def to_latex(self, metric: str | None = None) -> str:
        """The `table` and the `sheets` as a whole document for pdflatex."""
        return latex_document([self.table(metric), *self.sheets(metric)])

    def to_csv(self) -> str:
        return csv_text(self.trials)

    def to_json(self) -> str:
        """The protocol, the versions and the trials."""
        trials = json.loads(self.trials.to_json(orient="records", double_precision=15))
        content = {"ok": self.ok, "protocol": self.protocol, "versions": self.versions, "trials": trials}
        return json.dumps(JSON_FORMAT | content, indent=1) + "\n"

    def save(self, folder: str | Path, metric: str | None = None, picture_format: str = "png") -> list[Path]:
        """Write the trials, the tables and every picture that applies. Returns the files.

        They replace all that an earlier comparison saved in the folder. If a file that pinsvm_cvx did not write
        is in the way, FileExistsError is raised and nothing is written.
        """
        texts = dict(
            zip(
                TEXT_FILES,
                [self.to_csv(), self.to_json(), self.to_markdown(metric), self.to_latex(metric)],
                strict=True,
            )
        )
        drawers: dict[str, Callable[[], Any]] = {
            "critical-difference": lambda: self.plot_critical_difference(metric),
            "noise": lambda: self.plot_noise(metric),
            "parameters": lambda: diagrams.heat_maps(self.searches, self.protocol),
        }
        names = picture_names(self.can_rank(metric), self.trials["level"].nunique() > 1, len(self.searches) > 0)
        pictures = {f"{name}.{picture_format}": drawers[name] for name in names}
        with OutputFolder(folder).writing([*texts, *pictures], replaces=drawers) as drafts:
            write_texts(drafts, texts)
            for name, draw in pictures.items():
                diagrams.save(draw(), drafts / name)
        return [Path(folder) / name for name in [*texts, *pictures]]

    def save_section(
        self,
        folder: str | Path,
        metrics: str | Sequence[str] | None = None,
        *,
        reference: str | None = None,
        alpha: float = 0.05,
        parameters: bool = False,
        times: bool = False,
        two_column: bool = False,
    ) -> list[Path]:
        """Write a paper's results section as `section.tex` with its pictures, and `preview.tex`, which compiles it.

        Parameters
        ----------
        folder : path
            As in `save`, only an earlier section's files are replaced.
        metrics : str or list of str, optional
            Each gets a `table`. The first is also tested over the data sets and drawn.
        reference, alpha, parameters, times
            As in `table`. Only the first table has the parameters and times.
        two_column : bool
            Use `table*` and `figure*`, for a paper in two columns.

        Returns
        -------
        list of Path
        """
        names: Sequence[str | None] = [metrics] if isinstance(metrics, str) else metrics or [None]
        chosen = [self.metric(name) for name in dict.fromkeys(names)]
        options = {"reference": reference, "parameters": parameters, "times": times}
        return section.save(self, folder, chosen, two_column, alpha, **options)

    def _repr_html_(self) -> str:
        return "".join(sheet._repr_html_() for sheet in self.sheets())

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_markdown_(self) -> str:
        return self.summary().to_markdown()


def picture_names(can_rank: bool, has_levels: bool, is_tuned: bool) -> list[str]:
    """The pictures that `Comparison.save` draws."""
    applies = {"critical-difference": can_rank, "noise": has_levels, "parameters": is_tuned}
    return [name for name in applies if applies[name]]


def _column_types(kind: str) -> dict[str, str]:
    baselines = [f"{BASELINES[kind][0]}_{name}" for name in SCORES[kind] if name != "auc"]
    return {
        **dict.fromkeys(SCORES[kind], "float"),
        "nonzero": "Int64",
        **dict.fromkeys(["fit_seconds", "tune_seconds"], "float"),
        "certified": "boolean",
        **dict.fromkeys(baselines, "float"),
        **dict.fromkeys(["n_train", "n_test"], "Int64"),
        **dict.fromkeys(["error", "warning"], "object"),
    }


def _prefixed(setting: Record) -> Record:
    return {name if name in ("score", "error") else f"param_{name}": value for name, value in setting.items()}
