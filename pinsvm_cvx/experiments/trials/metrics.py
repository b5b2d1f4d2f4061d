"""The metrics of a comparison: their names, their units, and which way is better."""

from dataclasses import dataclass
from math import floor, log10

_OF_CLASSES = ("accuracy", "balanced_accuracy", "auc", "f1", "g_mean", "precision", "recall")
# The scores on the test part, for each kind of model.
SCORES = {"classification": _OF_CLASSES, "detection": _OF_CLASSES, "regression": ("rmse", "mae", "pinball", "r2")}
# Each trial also scores the best constant prediction. This is the prefix of those columns, and their heading.
BASELINES = {
    "classification": ("majority", "Majority class"),
    "detection": ("majority", "All normal"),
    "regression": ("constant", "Constant"),
}


@dataclass(frozen=True)
class Metric:
    """A column of the trials. `sign` is 1 if more is better, −1 if less is, and 0 for a user's own measure."""

    name: str
    words: str
    sign: int
    is_percentage: bool = False

    @property
    def is_score(self) -> bool:
        """Whether it is taken on the test part."""
        return any(self.name in names for names in SCORES.values())

    @property
    def title(self) -> str:
        return ("test " if self.is_score else "") + self.words + (" (%)" if self.is_percentage else "")

    @property
    def heading(self) -> str:
        """The title with a capital, as it starts a sentence."""
        return self.title[0].upper() + self.title[1:]

    @property
    def direction(self) -> int:
        """The factor that makes a higher value the better one. Ranks and tests take a user's measure as it is."""
        return self.sign or 1

    def shown(self, value: float, size: float | None = None) -> str:
        """A score has the decimals that show four digits of `size`, so that a mean and its deviation agree."""
        if self.is_percentage:
            return f"{100 * value:.2f}"
        size = abs(value) if size is None else size
        if self.is_score and 1e-3 <= size < 1e6:
            return f"{value:.{max(0, 3 - floor(log10(size)))}f}"
        return f"{value:.1f}" if self.name == "nonzero" else f"{value:.{4 if self.is_score else 3}g}"


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", 1, is_percentage=True),
        Metric("balanced_accuracy", "balanced accuracy", 1, is_percentage=True),
        Metric("auc", "AUC", 1, is_percentage=True),
        Metric("f1", "F1", 1, is_percentage=True),
        Metric("g_mean", "G-mean", 1, is_percentage=True),
        Metric("precision", "precision", 1, is_percentage=True),
        Metric("recall", "recall", 1, is_percentage=True),
        Metric("rmse", "RMSE", -1),
        Metric("mae", "MAE", -1),
        Metric("pinball", "pinball score", -1),
        Metric("r2", "R²", 1),
        Metric("nonzero", "nonzero multipliers", -1),
        Metric("fit_seconds", "seconds to fit", -1),
        Metric("tune_seconds", "seconds to tune", -1),
    )
}


def metric_names(kind: str) -> list[str]:
    """The metrics that the trials of this kind of model have."""
    return [name for name, metric in METRICS.items() if name in SCORES[kind] or not metric.is_score]


def metric_of(name: str, kind: str) -> Metric:
    """One of the kind's metrics, or else a user's own measure."""
    return METRICS[name] if name in metric_names(kind) else Metric(name, name, 0)
