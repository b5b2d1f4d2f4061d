"""The L-BFGS correction of Newton steps whose Hessian is old, sampled, or lacks the loss's negative curvature."""

from collections import deque
from collections.abc import Callable

from pinsvm_cvx.losses.function import Array

_LENGTH = 12


class Memory:
    """The last steps, each with the fall of the negative gradient r along it.

    A step may be longer than r. Its product with r is that of its first entries, and the others are carried along.
    """

    def __init__(self) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_LENGTH)

    def add(self, step: Array, fall: Array) -> None:
        if (curvature := float(step[: len(fall)] @ fall)) > 0:
            self.pairs.append((step, fall, curvature))

    def direction(self, r: Array, solve: Callable[[Array], Array]) -> Array:
        """The step for r, where `solve` applies the inverse of the approximate Hessian."""
        n, shares = len(r), []
        for step, fall, curvature in reversed(self.pairs):
            shares.append(step[:n] @ r / curvature)
            r = r - shares[-1] * fall
        direction = solve(r)
        for (step, fall, curvature), share in zip(self.pairs, reversed(shares), strict=True):
            direction = direction + (share - direction[:n] @ fall / curvature) * step
        return direction
