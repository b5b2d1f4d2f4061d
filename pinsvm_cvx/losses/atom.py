"""A loss of a cvxpy expression, entry by entry."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.cvxpy_internals import Elementwise, indicator

if TYPE_CHECKING:
    from pinsvm_cvx.losses.loss import Loss

_is_declaring = ContextVar("is_declaring", default=False)


@contextmanager
def declaring() -> Iterator[None]:
    """While a model is declared, a loss stays one atom, which the reader takes whole."""
    token = _is_declaring.set(True)
    try:
        yield
    finally:
        _is_declaring.reset(token)


def applied(loss: Loss, u: cp.Expression) -> cp.Expression:
    """L(u). Outside a declaration it is written in cvxpy's own atoms, so that cvxpy can solve it."""
    if _is_declaring.get():
        return LossAtom(u, loss)
    expression, constraints = loss.require_convex().elementwise(u)
    return expression + indicator(constraints) if constraints else expression


class LossAtom(Elementwise):
    """A loss as one node of a cvxpy expression.

    It tells cvxpy that it is convex even if the loss is not, since such a loss is fitted by convex steps.
    """

    def __init__(self, u: cp.Expression, loss: Loss) -> None:
        self.loss = loss
        super().__init__(u)

    def get_data(self) -> list[Any]:
        return [self.loss]

    def name(self) -> str:
        return f"{self.loss.name}[{self.args[0].name()}]"

    def numeric(self, values: list[Array]) -> Array:
        """A step outside the domain counts as infeasibility in the certificate, and not as an infinite loss."""
        return self.loss(np.clip(values[0], *self.loss.domain))

    def sign_from_args(self) -> tuple[bool, bool]:
        """Whether it is never negative, and whether it is never positive. The least value of L is −L*(0)."""
        return self.loss.is_convex and bool(self.loss.conjugate()(0.0) <= 0), False

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return self.loss.is_convex and self.loss.domain[0] == -inf and self.loss.slopes[0] >= 0

    def is_decr(self, idx: int) -> bool:
        return self.loss.is_convex and self.loss.domain[1] == inf and self.loss.slopes[1] <= 0

    def _grad(self, values: list[Array]) -> list[None]:
        return [None]
