"""Rows that only a user's kernel can read: strings, graphs, or a data frame with its column names."""

from __future__ import annotations

from typing import Any

import numpy as np

from pinsvm_cvx.losses.function import Array


class Objects:
    """Some rows of a list or a data frame, by their numbers. Indexing selects rows, as it does in an array."""

    def __init__(self, source: Any, numbers: Array | None = None) -> None:
        self.source = source
        self.numbers = np.arange(len(source)) if numbers is None else numbers
        self.shape = (len(self.numbers), *getattr(source, "shape", (0, 1))[1:], 1)[:2]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Objects:
        return Objects(self.source, self.numbers[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.given, dtype)

    def copy(self) -> Objects:
        """These rows alone, safe from later changes to the source."""
        return Objects(self.given)

    def followed_by(self, others: list[Objects]) -> Objects:
        parts = [part.given for part in (self, *others)]
        if hasattr(self.source, "iloc"):
            import pandas as pd

            return Objects(pd.concat(parts))
        is_array = isinstance(self.source, np.ndarray)
        return Objects(np.concatenate(parts) if is_array else [row for part in parts for row in part])

    @property
    def given(self) -> Any:
        """The rows, in the kind of container that the user passed."""
        if hasattr(self.source, "iloc"):
            return self.source.iloc[self.numbers]
        if isinstance(self.source, np.ndarray):
            return self.source[self.numbers]
        return [self.source[k] for k in self.numbers]


def as_given(rows: Any) -> Any:
    return rows.given if isinstance(rows, Objects) else rows
