"""The role of each column of a table: the label, a feature, or left out."""

import numpy as np

from pinsvm_cvx.data.files.identifiers import is_identifier, refuse_likely_identifiers
from pinsvm_cvx.data.files.label_column import likely_label, named_label, refuse_rival_labels
from pinsvm_cvx.data.files.table import Options, RawTable


def roles(table: RawTable, options: Options, notes: list[str]) -> tuple[int | None, list[int]]:
    """The label's column and the features' columns. What is left out, or guessed, is added to `notes`."""
    dropped, kept = ({table.find(column) for column in columns} for columns in (options.drop, options.keep))
    label = table.label if options.label is None or table.label_is_final else table.find(options.label)
    if label in dropped:
        raise ValueError(f"{table.describe(label)} is both the label and dropped")
    if both := dropped & kept:
        raise ValueError(f"{table.describe(min(both))} is both kept and dropped")
    is_given = label is not None  # by the user or by the file's format
    if not is_given:
        label = named_label(table, dropped, options.task)
    used = _used_columns(table, label, dropped, kept, notes)
    has_no_labels = label is None and options.task == "detection"
    if table.sparse is None and len(used) < (1 if has_no_labels else 2):
        raise ValueError("a label and at least one feature are needed, but fewer than two columns are left")
    if has_no_labels:
        notes.append("no column is taken as labels; --label would name one")
    elif label is None:
        label = likely_label(table, used, options.task)
        notes.append(f"the labels are taken from {table.describe(label)}")
    elif not is_given and label != used[-1]:  # a column named "class" may be a feature, so the user is told
        notes.append(f"the labels are taken from {table.describe(label)}")
    features = [k for k in used if k != label]
    if label is not None and not is_given and label not in table.levels and options.task != "regression":
        refuse_rival_labels(table, label, features)
    refuse_likely_identifiers(table, features, kept)
    return label, features


def _used_columns(table: RawTable, label: int | None, dropped: set[int], kept: set[int], notes: list[str]) -> list[int]:
    empty = np.isnan(table.values[: table.n_train]).all(axis=0)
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
        elif is_identifier(table, k):
            notes.append(f"{table.describe(k)} is an identifier and is left out; --keep {k + 1} would use it")
        else:
            used.append(k)
    return used
