"""Reductions over the rows of one problem, or of each of many problems that lie end to end in one vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Whole:
    """One problem. A number stands for a vector whose entries are all equal, and a matrix is summed by column."""

    def total(self, x: Any) -> Any:
        return x.sum(axis=0)

    def dot(self, a: Any, b: Any) -> Any:
        return b.T @ a

    def mean(self, x: Any) -> Any:
        return x.mean()

    def largest(self, x: Any) -> Any:
        return x.max() if isinstance(x, np.ndarray) else x

    def least(self, x: Any) -> Any:
        return x.min()

    def by_row(self, value: Any) -> Any:
        """For each row, its problem's value."""
        return value


class Segments(Whole):
    """Problem k has the entries from starts[k] up to starts[k + 1], and at least one. Results have one for each."""

    def __init__(self, starts: NDArray[Any]) -> None:
        self.starts, self.sizes = starts, np.diff(starts)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, k: int) -> slice:
        return slice(self.starts[k], self.starts[k + 1])

    @classmethod
    def of_sizes(cls, sizes: Any) -> "Segments":
        return cls(np.append(0, np.cumsum(sizes)))

    def total(self, x: Any) -> Any:
        return np.add.reduceat(x, self.starts[:-1])

    def dot(self, a: Any, b: Any) -> Any:
        return self.total((a * b.T).T)

    def mean(self, x: Any) -> Any:
        return self.total(x) / self.sizes

    def largest(self, x: Any) -> Any:
        return np.maximum.reduceat(x, self.starts[:-1]) if isinstance(x, np.ndarray) else x

    def least(self, x: Any) -> Any:
        return np.minimum.reduceat(x, self.starts[:-1])

    def by_row(self, value: Any) -> Any:
        return np.repeat(value, self.sizes, axis=0) if np.ndim(value) else value

    def places(self) -> NDArray[Any]:
        """Each entry's place within its problem."""
        return np.arange(self.starts[-1]) - self.by_row(self.starts[:-1])
