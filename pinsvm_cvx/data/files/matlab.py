"""MATLAB files, through scipy.io: which variable holds the features, and which the labels."""

import os
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pinsvm_cvx.data.files import limits
from pinsvm_cvx.data.files.label_column import likely_label
from pinsvm_cvx.data.files.opening import damage_reported, read_bytes, unpacked_name
from pinsvm_cvx.data.files.table import Options, RawTable, as_text, listed, quoted

_LABEL_NAME = re.compile(r"(?i)(?<![a-z])(y|labels?|class|targets?|gnd)(train|test)?(?![a-z])")
_TEST_NAME = re.compile(r"(?i)test|tst|(^[xy]|_)(te|ts)$")


def labels_file(path: Path) -> Path | None:
    """The file beside NAME.mat, NAME_data.mat or X_NAME.mat that holds its labels, such as NAME_label.mat."""
    stem = re.escape(unpacked_name(path).stem)
    label_word = "(y|labels?|targets?)"
    stems = [f"{stem}[-_.]?{label_word}"]
    renamed = re.sub(r"(?i)(?<![a-z])(data|x|features?)(?![a-z])", label_word, stem)
    if renamed != stem:
        stems.append(renamed)
    pattern = re.compile(rf"(?i)({'|'.join(stems)})\.mat")
    return next((file for file in sorted(path.parent.iterdir()) if pattern.fullmatch(unpacked_name(file).name)), None)


def read(path: Path, options: Options) -> RawTable:
    options.refuse("a MATLAB file", "sep", "decimal", "header", "sheet")
    variables = _variables(path)
    other_file = None
    if str(options.label).lower().endswith(".mat"):
        other_file = Path(str(options.label))
    elif options.label is None and len(variables) == 1:
        other_file = labels_file(path)
    if other_file:
        variables |= {f"{name} of {other_file.name}": value for name, value in _variables(other_file).items()}
    chosen = options.label if options.label in variables else None
    if other_file or chosen:  # the option has named a file or a variable, so it names no column
        options = replace(options, label=None)
    test = {name: value for name, value in variables.items() if _TEST_NAME.search(name.split()[0])}
    train = {name: value for name, value in variables.items() if name not in test}
    if all(any(value.ndim == 2 for value in part.values()) for part in (train, test)):
        table = _table(train, chosen, options).with_test(_table(test, None, options), "the test part")
    else:
        table = _table(variables, chosen, options)
    if table.sparse is not None:
        options.refuse("a sparse matrix", "drop", "keep")
    return table


def _load_apart(content: bytes, most_cells: int) -> Any:
    """`loadmat.load`, in a process whose crash does not end this one."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("loadmat.py")), str(most_cells)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}  # the same scipy
    done = subprocess.run(command, input=content, capture_output=True, env=environment)
    if done.returncode:
        return RuntimeError(f"scipy.io stopped with the status {done.returncode}")
    return pickle.loads(done.stdout)


def _variables(path: Path) -> dict[str, Any]:
    """The matrices and vectors of a file, and those in its structs. Vectors have one dimension."""
    content = read_bytes(path)
    if content.startswith(b"MATLAB 7.3"):
        raise ValueError("the file is in MATLAB's format 7.3, which is HDF5; save it again with save(..., '-v7')")
    with damage_reported("a MATLAB file of the formats 4 to 7, which save(..., '-v7') writes"):
        if isinstance(loaded := _load_apart(content, limits.CELLS), Exception):
            raise loaded
        cells, stored = loaded
        limits.check(cells, limits.CELLS, "cells")
        for name, struct in list(stored.items()):
            if isinstance(struct, dict):
                stored |= {f"{name}.{key}": value for key, value in struct.items()}
        variables = {}
        for name, value in stored.items():
            if sparse.issparse(value):
                limits.check(max(value.shape), limits.SPARSE_FEATURES, "rows or features")
                value = sparse.csc_matrix(value)
                value.check_format()
                value = value.toarray().ravel() if 1 in value.shape else value.tocsr()
            if getattr(value, "ndim", 0) > 0 and not name.startswith("__") and min(value.shape) > 1:
                variables[name] = value
    return variables


def _table(variables: dict[str, Any], chosen: Any, options: Options) -> RawTable:
    """The one matrix among the variables, with its labels. `chosen` is their variable, if the user named it."""
    numeric = [name for name, value in variables.items() if value.dtype.kind in "biuf" and value.ndim < 3]
    matrices = [name for name in numeric if variables[name].ndim == 2]
    if len(variables) > 1 and all(value.ndim == 1 for value in variables.values()):  # a single feature
        matrices = [name for name in numeric if name != chosen and not _LABEL_NAME.search(name)]
    if len(matrices) != 1:
        found = listed([f"{name}: {_size(value)}" for name, value in variables.items()]) or "none"
        raise ValueError(f"one matrix of real features is needed, with or without a vector of labels; found {found}")
    matrix = matrices[0]
    X = variables[matrix].astype(float)
    X = X if X.ndim == 2 else X[:, None]
    vectors = {name: value for name, value in variables.items() if value.ndim == 1 and name != matrix}
    vector = chosen or (_label_vector(vectors, X.shape) if options.label is None else None)
    notes = [f"the variable {quoted(name)} is not used" for name in variables if name not in (matrix, vector)]
    if vector:
        y = variables[vector]
        if y.ndim != 1 or len(y) not in X.shape:
            raise ValueError(f"{quoted(vector)} has {_size(y)} labels, but {quoted(matrix)} is {_size(X)}")
        notes.append(f"the labels are taken from the variable {quoted(vector)}")
        if len(y) != X.shape[0]:
            notes.append(f"each column of {quoted(matrix)} is taken as a row")
            X = X.T
    elif not sparse.issparse(X):
        return _columns(X, notes)
    elif options.label is None and options.task == "detection":
        y = np.ones(X.shape[0])
    else:
        label = _sparse_label(X, options)
        notes.append(f"the labels are taken from column {label + 1}")
        y, X = X[:, label].toarray().ravel(), X[:, np.delete(np.arange(X.shape[1]), label)]
    return _labelled(X, y, notes)


def _label_vector(vectors: dict[str, Any], shape: tuple[int, int]) -> str | None:
    """The vector that is named as labels; else the one with an entry for each row; else any one of numbers."""
    found = (
        [name for name in vectors if _LABEL_NAME.search(name) and len(vectors[name]) in shape]
        or [name for name, vector in vectors.items() if len(vector) == shape[0]]
        or [name for name, vector in vectors.items() if vector.dtype.kind in "biuf" or _LABEL_NAME.search(name)]
    )
    if len(found) > 1:
        raise ValueError(f"the labels could be any of the variables {listed(found)}; say which with --label")
    return found[0] if found else None


def _size(value: Any) -> str:
    return " × ".join(map(str, value.shape)) + " complex" * (value.dtype.kind == "c")


def _columns(values: Any, notes: list[str]) -> RawTable:
    names = [""] * values.shape[1]
    return RawTable(names, values, lambda ks: as_text(values[:, ks]), lambda row: f"row {row + 1}", notes, typed=True)


def _sparse_label(X: Any, options: Options) -> int:
    if options.label is not None:
        return _columns(np.empty((0, X.shape[1])), []).find(options.label)
    ends = [0, X.shape[1] - 1]  # only these are made dense
    try:
        return ends[likely_label(_columns(X[:, ends].toarray(), []), [0, 1], options.task)]
    except ValueError:
        raise ValueError("the labels could be in the first or the last column; give --label 1 or --label -1") from None


def _labelled(X: Any, y: Any, notes: list[str]) -> RawTable:
    """A table whose last column is y."""
    if all(isinstance(label, Real | np.bool_) for label in y):
        numbers = y.astype(float)
        labels = as_text(numbers)
    else:
        labels = np.array([str(label).strip() if np.size(label) else "" for label in y], dtype=object)
        numbers = np.where(labels == "", np.nan, np.inf)
    if sparse.issparse(X) and not np.isfinite(X.data).all():
        raise ValueError("the sparse matrix has a value that is missing or not finite")
    table = _columns(numbers[:, None] if sparse.issparse(X) else np.column_stack([X, numbers]), notes)
    last = len(table.names) - 1

    def written(columns: list[int]) -> Any:
        return np.where(np.equal(columns, last), labels[:, None], table.written(columns))

    return replace(
        table, written=written, label=last, label_is_final=True, sparse=X.tocsr() if sparse.issparse(X) else None
    )
