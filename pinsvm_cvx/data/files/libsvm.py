"""LIBSVM's sparse format: a label, then index:value pairs."""

import io
import re
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.data.files import limits
from pinsvm_cvx.data.files.cells import quoted
from pinsvm_cvx.data.files.labels import classes
from pinsvm_cvx.kernels.functions import dense

_ROW = re.compile(r"\s*[^\s,;]+\s+(qid:\d+\s+)?\d+:[^\s,;:]+(\s+\S+:|\s*#|\s*$)")
FROM_ZERO = "feature indices count from 0"
IS_LIBSVM = "read as LIBSVM"
_BATCH_LINES = 2_000


def matches(lines: list[str]) -> bool:
    """Whether most of the first lines that hold more than a label start as LIBSVM rows do."""
    head = list(islice((line for line in lines if _is_row(line) and len(line.split()) > 1), 20))
    return 2 * sum(bool(_ROW.match(line)) for line in head) > len(head)


def read(name: str, lines: list[str]) -> Dataset:
    line_of = np.array([k for k, line in enumerate(lines, 1) if _is_row(line)])
    blocks = []
    for at in range(0, len(line_of), _BATCH_LINES):  # in batches, to find a faulty line and to heed Ctrl-C
        batch = line_of[at : at + _BATCH_LINES]
        try:
            blocks.append(_features("".join(lines[k - 1] for k in batch)))
        except (ValueError, OverflowError):
            for k in batch:
                _check_line(k, lines[k - 1])
            raise
    width = max(block.shape[1] for block in blocks)
    limits.check(width - 1, limits.SPARSE_FEATURES, "features")
    for block in blocks:
        block.resize(block.shape[0], width)
    X = sparse.vstack(blocks, format="csr")
    from_zero = bool(np.any(X.indices == 0))
    if not from_zero:
        X = X[:, 1:]
    labels = [lines[k - 1].partition("#")[0].split(maxsplit=1)[0] for k in line_of]
    y, _ = classes(labels, line_of, "column 1", None, "exact")
    return Dataset(
        name,
        X.toarray() if 2 * X.nnz > X.shape[0] * X.shape[1] else X,
        y,
        notes=(IS_LIBSVM, FROM_ZERO)[: 1 + from_zero],
    )


def aligned(train: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Two files with the same columns. Each ends at its own last nonzero feature, and may lack feature 0."""
    parts, from_zero = (train, test), FROM_ZERO in train.notes + test.notes
    shifts = [int(from_zero and FROM_ZERO not in part.notes) for part in parts]
    width = max(part.X.shape[1] + shift for part, shift in zip(parts, shifts, strict=True))
    first, second = (
        replace(part, X=part.X @ sparse.eye_array(part.X.shape[1], width, k=shift, format="csr"))
        for part, shift in zip(parts, shifts, strict=True)
    )
    return first, replace(second, X=second.X if sparse.issparse(first.X) else dense(second.X))


def _is_row(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _features(text: str) -> Any:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError("a value is missing or not finite")
    return X


def _check_line(number: int, line: str) -> None:
    """Name the first field of the line that cannot follow the one before it."""
    fields = line.partition("#")[0].split()
    for k, field in enumerate(fields if _fails(line) else []):
        if _fails(" ".join([fields[0], *fields[max(1, k - 1) : k + 1]])):
            wanted = "index:value, with a finite value and an index above the one before" if k else "a numeric label"
            raise ValueError(f"line {number}, column {k + 1}: {quoted(field)} is not {wanted}")


def _fails(line: str) -> bool:
    try:
        _features(line)
    except (ValueError, OverflowError):
        return True
    return False
