"""The result of `compare`: its tables, pictures and files."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinsvm_cvx.experiments.report import article, diagrams, section, summaries, wording
from pinsvm_cvx.experiments.report.export import csv_text, latex_document, write_texts
from pinsvm_cvx.experiments.statistics.analysis import Analysis
from pinsvm_cvx.reporting.latex import checked_label
from pinsvm_cvx.reporting.storage import OutputFolder
from pinsvm_cvx.reporting.text import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

JSON_FORMAT = {"format": "pinsvm-comparison", "version": 1}
TEXT_FILES = ("trials.csv", "comparison.json", "summary.md", "summary.tex")


class Comparison(Analysis):
    """The trials of a comparison. It prints as its `summary()`.

    A `metric` is a test score, "nonzero", "fit_seconds", "tune_seconds" or one of your own measures. Classifiers and
    detectors have the scores "accuracy", "balanced_accuracy", "auc", "f1", "g_mean", "precision" and "recall", and
    regressors "rmse", "mae", "pinball" and "r2". Less is better for errors, counts and times, and more for the rest.
    The default is `protocol["metric"]`.

    Attributes
    ----------
    trials : DataFrame
        A row for each data set, noise level, repeat, fold and model: the metrics, `certified` (NA for a model without a
        certificate), the chosen parameters as `param_NAME`, the `seed`, and any `error` or `warning`.
    searches : DataFrame
        A row for each setting that tuning tried, with its `score`, or the `error` for which it was skipped.
    protocol, versions : dict
        Also in `trials.attrs`.
    reused : int
        How many trials came from the store.
    outcomes : dict
        By a trial's labels, what the tests need to know of its test rows.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> result = ps.compare({"pin": ps.PinSVM(), "hinge": ps.HingeSVM()}, (X, y), repeats=2, n_jobs=1)
    >>> result.select(model="pin").trials["certified"].tolist()
    [True, True]
    """

    def summary(self, metric: str | None = None) -> Table:
        """A table of each model's mean ± standard deviation, with the best in bold, beside a constant prediction.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        """
        judged = self.metric(metric)
        notes = [*wording.protocol_notes(self.protocol), *wording.class_notes(self.protocol, judged)]
        return summaries.summary_table(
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
    ) -> Table:
        """The table that a paper prints, with rows for the mean and the mean rank, and marks of significance.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        caption : str or Latex, optional
            The table's caption. By default it names the metric.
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
        Table
            It prints, shows in a notebook, and has `to_latex(wide)` and `to_markdown()`.
        """
        table = article.results_table(self, self.metric(metric), reference, alpha, parameters, times)
        label = table.label if label is None else checked_label(label)
        return replace(table, title=table.title if caption is None else caption, label=label)

    def tables(self, metric: str | None = None) -> list[Table]:
        """The `summary`, and the tables of wins and of tests if there are enough models and data sets for them.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        """
        tables, scores = [self.summary(metric)], self.paired(metric)
        if len(scores) and scores.shape[1] > 1:
            tables.append(summaries.wins_table(self.wins(metric), self.metric(metric), self.name_of))
            if self.can_rank(metric):
                tables.append(summaries.tests_table(self.tests(metric), self.metric(metric), self.name_of))
            else:
                tables.append(summaries.differences_table(self.differences(metric), self.metric(metric), self.name_of))
        return tables

    def plot_critical_difference(
        self, metric: str | None = None, alpha: float = 0.05, ax: Axes | None = None, *, test: str = "wilcoxon"
    ) -> Axes:
        """Draw the models' mean ranks, with a bar through those that a test does not tell apart.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        alpha : float
            The level of the tests.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.
        test : "wilcoxon" or "nemenyi"
            Wilcoxon's signed-rank tests with Holm's correction, or Nemenyi's test.
        """
        return diagrams.critical_difference(self.tests(metric, alpha), self.metric(metric), test, ax)

    def plot_noise(self, metric: str | None = None, ax: Axes | None = None) -> Any:
        """The metric against the noise level, in a panel for each data set and kind. Returns the axes.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.
        """
        return diagrams.against_noise(self.trials, self.metric(metric), ax)

    def plot_parameters(
        self, x: str | None = None, y: str | None = None, model: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """A heat map of one model's tuning scores over two parameters, averaged over the selected trials.

        Parameters
        ----------
        x, y : str, optional
            The parameters on the two axes.
        model : str, optional
            The name of the model.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.
        """
        return diagrams.heat_map(self.searches, self.protocol, x, y, model, ax)

    def to_markdown(self, metric: str | None = None) -> str:
        """The `tables`, as Markdown.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        """
        return "\n".join(table.to_markdown() for table in self.tables(metric))

    def to_latex(self, metric: str | None = None) -> str:
        """The `table` and the `tables` as a whole document for pdflatex.

        Parameters
        ----------
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        """
        return latex_document([self.table(metric), *self.tables(metric)])

    def to_csv(self) -> str:
        """The `trials`, as the text of a CSV file."""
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

        Parameters
        ----------
        folder : path
            It is made if it does not exist.
        metric : str, optional
            A test score or another column of `trials`, as the class describes. By default it is the comparison's own.
        picture_format : str
            The pictures' file suffix, such as "png" or "pdf".
        """
        contents = self.to_csv(), self.to_json(), self.to_markdown(metric), self.to_latex(metric)
        texts = dict(zip(TEXT_FILES, contents, strict=True))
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
        return section.save(self, folder, chosen, two_column, alpha, reference, parameters, times)

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_markdown_(self) -> str:
        return self.summary().to_markdown()


def picture_names(can_rank: bool, has_levels: bool, is_tuned: bool) -> list[str]:
    """The pictures that `Comparison.save` draws."""
    applies = {"critical-difference": can_rank, "noise": has_levels, "parameters": is_tuned}
    return [name for name in applies if applies[name]]
