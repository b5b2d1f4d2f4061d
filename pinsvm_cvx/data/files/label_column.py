"""Which column holds the labels, if neither the user nor the file's format says."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pinsvm_cvx.data.files.table import HEAD, RawTable, whole_and_distinct

LABEL_NAMES = {"label", "labels", "class", "target"}
# Values cannot tell a label from a feature with few values, so these names raise a question. They never decide one.
_OUTCOME_NAME = re.compile(
    r"(?i)(.*[\W_])?(outcome|result|response|diagnosis|surviv(ed|al)|died|death|dead|alive|disease|malignant|"
    r"churn(ed)?|default(ed)?|fraud|spam|approved|admit(ted)?|passed|purchased|clicked|species|label|target)"
)
_TRAIT_NAME = re.compile(r"(?i)sex|gender|race|ethnicity|country|region|city|site|batch|month|weekday|fold|split")
_FEW_CLASSES = 5  # a column of whole numbers with no more values than this could well be the labels
_MANY_CLASSES = 30  # and one with more is hardly ever so; the letters of an alphabet are fewer


def named_label(table: RawTable, dropped: set[int], task: str) -> int | None:
    """The column that is named as the labels, if there is one."""
    names = {k: name.casefold() for k, name in enumerate(table.names) if k not in dropped}
    matches = [k for k, name in names.items() if name in LABEL_NAMES and (name, task) != ("class", "regression")]
    if not matches and "x" not in names.values():  # beside x, y is a coordinate
        matches = [k for k, name in names.items() if name == "y"]
    if len(matches) > 1:
        raise _label_in_doubt(table, *matches[:2])
    return matches[0] if matches else None


def likely_label(table: RawTable, used: list[int], task: str) -> int:
    """The last column, as is the custom, or the first if only that can hold classes. Where both may, it asks."""
    first, *middle, last = used
    # Names that differ only in their numbers form a series of features, as in digit, p0, …, p63.
    first_stem, previous_stem, last_stem = (re.sub(r"\d+", "0", table.names[k]) for k in (first, used[-2], last))
    ends_a_series = "0" in last_stem and first_stem != previous_stem == last_stem
    follows_a_series = "0" in previous_stem and previous_stem != last_stem
    if task == "regression" or last in table.levels:
        if ends_a_series and not table.typed:
            raise _label_in_doubt(table, first, last)
        return last

    first_classes, last_classes = _class_count(table, first), _class_count(table, last)
    first_is_text, last_is_text = np.isinf(table.values[:HEAD, [first, last]]).mean(axis=0) > 0.5
    last_is_named = bool(table.names[last])
    if first_classes in (1, np.inf):
        return last
    if last_classes == np.inf and not last_is_text:  # the last holds measurements, and the first may hold classes
        whole, distinct = whole_and_distinct(table.values)
        has_rival = np.any((whole & (distinct > 1) & (distinct <= first_classes))[middle])
        stands_out = ends_a_series or not (last_is_named or has_rival)  # a last name may be a real-valued target's
        if first_is_text or (stands_out and first_classes <= _MANY_CLASSES):
            return first
    elif last_classes < np.inf and not first_is_text:  # both may hold classes
        last_is_like_a_feature = ends_a_series or (
            not follows_a_series
            and (first_classes <= _MANY_CLASSES or not last_is_named)
            and _is_like_the_middle(table.values[:HEAD], first, middle, last)
        )
        if last_is_text or (first_classes > max(last_classes, _FEW_CLASSES) and not last_is_like_a_feature):
            return last
    raise _label_in_doubt(table, first, last)


def refuse_rival_labels(table: RawTable, label: int, features: list[int]) -> None:
    """Ask if the names speak against the label: it is last or named class by chance, and another has classes."""
    name = table.names[label]
    if name.casefold() in {"y", *LABEL_NAMES} - {"class"} or _OUTCOME_NAME.fullmatch(name):
        return
    rivals = [k for k in features if _OUTCOME_NAME.fullmatch(table.names[k])]
    for k in rivals + (features[:1] if _TRAIT_NAME.fullmatch(name) else []):
        if 1 < _class_count(table, k) <= _FEW_CLASSES:
            raise _label_in_doubt(table, *sorted((k, label)))


def _class_count(table: RawTable, column: int) -> float:
    """How many classes a column would give; inf if it looks like measurements or identifiers."""
    cells = table.values[: table.n_train, column]
    if np.any(cells[np.isfinite(cells)] % 1):
        return np.inf
    distinct = len(pd.unique(table.written([column])[: table.n_train, 0] if np.isinf(cells).any() else cells))
    return distinct if distinct <= max(2, len(cells) / 2) else np.inf


def _is_like_the_middle(values: NDArray, first: int, middle: list[int], last: int) -> bool:
    """Whether most columns share one range, as pixels do, which the last starts in and the first does not share."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    ranges = pd.Series(list(zip(low[middle], high[middle], strict=True)), dtype=object).value_counts()
    if len(middle) < 3 or 2 * ranges.iloc[0] <= len(middle):
        return False
    start, end = ranges.index[0]
    return low[last] == start and high[last] <= end and (low[first], high[first]) != (start, end)


def _label_in_doubt(table: RawTable, one: int, other: int) -> ValueError:
    return ValueError(
        f"the labels could be in {table.describe(one)} or {table.describe(other)}; "
        f"say which with --label {one + 1} or --label {other + 1}"
    )
