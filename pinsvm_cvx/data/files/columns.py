"""Which column of a table is the label, which are identifiers, and which are features."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pinsvm_cvx.data.files.table import Options, Table

LABEL_NAMES = {"label", "labels", "class", "target"}
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row|no\.?|#|unnamed: 0)|.*[a-z]I[dD]")
_ID_WORD = re.compile(r"(?i)(^|[\W_])(number|no|nr|code|serial|key|sample|subject|patient|record|case)\.?$")
SUBJECT_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|animal|speaker|user|customer|specimen|sample|case)([\W_]?(number|no|nr|code))?\.?"
)
# Values cannot tell a label from a feature with few values, so these names raise a question. They never decide one.
_OUTCOME_NAME = re.compile(
    r"(?i)(.*[\W_])?(outcome|result|response|diagnosis|surviv(ed|al)|died|death|dead|alive|disease|malignant|"
    r"churn(ed)?|default(ed)?|fraud|spam|approved|admit(ted)?|passed|purchased|clicked|species|label|target)"
)
_TRAIT_NAME = re.compile(r"(?i)sex|gender|race|ethnicity|country|region|city|site|batch|month|weekday|fold|split")
_FEW_CLASSES, _MANY_CLASSES = 5, 30
_MOSTLY = 0.8  # the share of identifiers that are distinct, since a few subjects are measured twice
_MANY_GROUPS = 20  # of adjacent rows with one value, which are then more likely subjects than levels of a feature
_HEAD = 1000  # the rows that a first look at every column takes in


def roles(table: Table, options: Options, notes: list[str]) -> tuple[int | None, list[int]]:
    """The label's column and the features' columns. What is left out, or guessed, is added to `notes`."""
    dropped, kept = ({table.find(column) for column in columns} for columns in (options.drop, options.keep))
    label = table.label if options.label is None or table.label_is_final else table.find(options.label)
    if label in dropped:
        raise ValueError(f"{table.describe(label)} is both the label and dropped")
    if both := dropped & kept:
        raise ValueError(f"{table.describe(min(both))} is both kept and dropped")
    given = label is not None
    label = label if given else _named_label(table, dropped, options.task)
    values = table.values[: table.n_train]
    empty = np.isnan(values).all(axis=0)
    used = []
    for k, name in enumerate(table.names):
        if k in dropped or (empty[k] and not name and k != label):
            continue
        if k == label or k in kept:
            used.append(k)
        elif empty[k]:
            raise ValueError(f"{table.describe(k)} has no values; leave it out with --drop {k + 1}")
        elif k in table.unused:
            notes.append(f"{table.describe(k)} is not among the file's inputs and is left out")
        elif _has_id_name(table, k) and (np.isinf(values[:, k]).mean() > 0.5 or _distinct_share(values[:, k]) == 1):
            notes.append(f"{table.describe(k)} is an identifier and is left out; --keep {k + 1} would use it")
        else:
            used.append(k)
    if table.sparse is None and len(used) < (1 if label is None and options.task == "detection" else 2):
        raise ValueError("a label and at least one feature are needed, but fewer than two columns are left")
    if label is None and options.task == "detection":
        notes.append("no column is taken as labels; --label would name one")
    elif label is None or not (given or label == used[-1]):  # a column named "class" may be a feature
        label = likely_label(table, used, options.task) if label is None else label
        notes.append(f"the labels are taken from {table.describe(label)}")
    features = [k for k in used if k != label]
    if not (given or label is None or label in table.levels or options.task == "regression"):
        _refuse_rival_labels(table, label, features)
    _refuse_identifiers(table, features, kept)
    return label, features


def _named_label(table: Table, dropped: set[int], task: str) -> int | None:
    names = {k: name.casefold() for k, name in enumerate(table.names) if k not in dropped}
    matches = [k for k, name in names.items() if name in LABEL_NAMES and (name, task) != ("class", "regression")]
    if not matches and "x" not in names.values():  # beside x, y is a coordinate
        matches = [k for k, name in names.items() if name == "y"]
    if len(matches) > 1:
        raise _label_in_doubt(table, *matches[:2])
    return matches[0] if matches else None


def likely_label(table: Table, used: list[int], task: str) -> int:
    """The last column, as is the custom; the first, if only that can hold classes; else a question."""
    first, *middle, last = used
    stems = [re.sub(r"\d+", "0", table.names[k]) for k in (first, used[-2], last)]
    ends_a_series = "0" in stems[2] and stems[0] != stems[1] == stems[2]  # as in digit, p0, …, p63
    if task == "regression" or last in table.levels:
        if ends_a_series and not table.typed:
            raise _label_in_doubt(table, first, last)
        return last
    in_first, in_last = (_class_count(table, k) for k in (first, last))
    first_is_text, last_is_text = np.isinf(table.values[:_HEAD, [first, last]]).mean(axis=0) > 0.5
    if in_first in (1, np.inf):
        return last
    if in_last == np.inf and not last_is_text:
        whole, distinct = _whole_and_distinct(table.values)
        has_rival = np.any((whole & (distinct > 1) & (distinct <= in_first))[middle])
        stands_out = ends_a_series or not (table.names[last] or has_rival)  # a last name may be a real-valued target's
        if first_is_text or (stands_out and in_first <= _MANY_CLASSES):
            return first
    elif not first_is_text and in_last < np.inf:
        outside_a_series = "0" in stems[1] and stems[1] != stems[2]
        like_a_feature = ends_a_series or (
            not outside_a_series
            and (in_first <= _MANY_CLASSES or not table.names[last])
            and _is_like_the_middle(table.values[:_HEAD], first, middle, last)
        )
        if last_is_text or (in_first > max(in_last, _FEW_CLASSES) and not like_a_feature):
            return last
    raise _label_in_doubt(table, first, last)


def _refuse_rival_labels(table: Table, label: int, features: list[int]) -> None:
    """Ask if the names speak against the label: it is last or named class by chance, and another has classes."""
    name = table.names[label]
    if name.casefold() in {"y", *LABEL_NAMES} - {"class"} or _OUTCOME_NAME.fullmatch(name):
        return
    rivals = [k for k in features if _OUTCOME_NAME.fullmatch(table.names[k])]
    for k in rivals + (features[:1] if _TRAIT_NAME.fullmatch(name) else []):
        if 1 < _class_count(table, k) <= _FEW_CLASSES:
            raise _label_in_doubt(table, *sorted((k, label)))


def _class_count(table: Table, column: int) -> float:
    """How many classes a column would give; inf if it looks like measurements or identifiers."""
    cells = table.values[: table.n_train, column]
    if np.any(cells[np.isfinite(cells)] % 1):
        return np.inf
    distinct = len(pd.unique(table.written([column])[: table.n_train, 0] if np.isinf(cells).any() else cells))
    return distinct if distinct <= max(2, len(cells) / 2) else np.inf


def _whole_and_distinct(values: NDArray) -> tuple[NDArray, NDArray]:
    """For the first rows of each column: whether they are whole numbers, and how many of them are distinct."""
    head = np.sort(values[:_HEAD], axis=0)
    whole = np.all(np.isnan(head) | (np.isfinite(head) & (head == np.floor(head))), axis=0)
    return whole, 1 + np.sum(head[1:] > head[:-1], axis=0)


def whole_columns(table: Table, columns: list[int]) -> list[int]:
    """Those of the columns that start with whole numbers."""
    whole, _ = _whole_and_distinct(table.values)
    return [k for k in columns if whole[k]]


def _is_like_the_middle(values: NDArray, first: int, middle: list[int], last: int) -> bool:
    """Whether most columns share one range, as pixels do, which the last starts in and the first does not share."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    ranges = pd.Series(list(zip(low[middle], high[middle], strict=True)), dtype=object).value_counts()
    if len(middle) < 3 or 2 * ranges.iloc[0] <= len(middle):
        return False
    start, end = ranges.index[0]
    return low[last] == start and high[last] <= end and (low[first], high[first]) != (start, end)


def _label_in_doubt(table: Table, one: int, other: int) -> ValueError:
    return ValueError(
        f"the labels could be in {table.describe(one)} or {table.describe(other)}; "
        f"say which with --label {one + 1} or --label {other + 1}"
    )


def _has_id_name(table: Table, column: int) -> bool:
    name = table.names[column]
    return bool(_ID_NAME.fullmatch(name)) if name else column == 0 and not table.typed and any(table.names)


def _distinct_share(cells: NDArray) -> float:
    """The share of distinct values in a column of whole numbers; 0 for any other column."""
    cells = cells[~np.isnan(cells)]
    return (
        len(pd.unique(cells)) / len(cells) if len(cells) and np.isfinite(cells).all() and not np.any(cells % 1) else 0
    )


def _refuse_identifiers(table: Table, features: list[int], kept: set[int]) -> None:
    """Ask about whole numbers that may name the rows, since a model would learn the order of the file from them."""
    values = table.values[: table.n_train]
    whole, distinct = _whole_and_distinct(values)
    varied = whole & (distinct >= _MOSTLY * min(len(values), _HEAD)) & (len(values) >= 10)
    are_counts = varied[features].sum() > max(2, len(features) / 2)  # when most columns are so, they are measurements
    for k in (k for k in features if whole[k] and k not in kept):
        suspect = _has_id_name(table, k) or _names_subjects(table.names[k], values[:, k])
        if varied[k] and not suspect:
            expected_here = k == features[0] or not table.names[k] or bool(_ID_WORD.search(table.names[k]))
            suspect = _counts_rows(values[:, k]) or (not are_counts and _are_codes(values[:, k], expected_here))
        if suspect:
            raise ValueError(
                f"{table.describe(k)} looks like an identifier, not a feature; "
                f"say which with --drop {k + 1} or --keep {k + 1}"
            )


def _names_subjects(name: str, cells: NDArray) -> bool:
    """Whether whole numbers name subjects that have several rows each, by the column's name or by its runs."""
    if SUBJECT_NAME.fullmatch(name):
        return len(pd.unique(cells)) > _FEW_CLASSES
    starts = np.flatnonzero(np.diff(cells, prepend=np.nan))
    if not _MANY_GROUPS <= len(starts) <= _MOSTLY * len(cells) or _distinct_share(heads := cells[starts]) < 1:
        return False
    lengths = np.diff(starts, append=len(cells))
    # A file sorted by age has runs of unequal lengths, and a coordinate of a grid has long ones.
    is_regular = np.ptp(lengths[:-1]) == 0 and 2 * lengths[0] < len(heads) and _counts_rows(heads)
    return bool(is_regular or _ID_WORD.search(name) or _are_codes(heads, expected_here=False))


def _counts_rows(cells: NDArray) -> bool:
    """Whether these are the row numbers in any order, or rise from each row to the next."""
    in_sequence = np.ptp(cells) == len(cells) - 1 or np.all(np.diff(cells[:_HEAD]) > 0)
    return bool(in_sequence and _distinct_share(cells) == 1)


def _are_codes(cells: NDArray, expected_here: bool) -> bool:
    """Whether whole numbers are like arbitrary codes. Less is asked of them where an identifier is expected."""
    cells = cells[~np.isnan(cells)]
    share = _distinct_share(cells)
    if share < _MOSTLY or cells.min() < 0 or np.mean(cells % 10 == 0) > 0.5:  # amounts are rounded, codes are not
        return False
    if expected_here:
        return bool(np.median(cells) >= 1e4 or (share == 1 and len(cells) >= 50))
    return bool(np.median(cells) >= 1e6 or 1e5 <= cells.min() <= cells.max() < 1e6)
