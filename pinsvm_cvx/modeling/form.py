"""The short form, which is all that the native solver and the derived dual know of a model.

    primal   min ½‖w‖² + cᵀz + Σ_r [C_r L_r(u_r) + t_r u_r],    u = e − y∘(Φw + Dz)
    dual     max eᵀλ − ½‖Φᵀ(y∘λ)‖² − Σ_r C_r L_r*((λ_r − t_r) / C_r)    s.t. Dᵀ(y∘λ) = c

The rows of Φ lie in `space`, y is ±1, and z holds the variables that ‖w‖² leaves free. A constraint is a part of a
loss: it restricts its domain. Solvers work with s = (λ − t)/C, which lies in ∂L(u) at the optimum.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from math import inf, isclose
from typing import Any

import numpy as np

from pinsvm_cvx.kernels import Space
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.convex.plq import from_pieces
from pinsvm_cvx.losses.function import EPS, Array, ConvexFunction
from pinsvm_cvx.modeling.affine import all_of
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.runtime.caching import cached_property
from pinsvm_cvx.runtime.segments import Whole

Group = tuple[Any, ConvexFunction]  # some rows, which are a slice unless the form is a stack, and their loss


@dataclass(frozen=True, eq=False)
class Losses:
    """A convex function for each group of rows, applied to vectors that have an entry for every row."""

    groups: tuple[Group, ...]

    @cached_property
    def single(self) -> ConvexFunction | None:
        return self.groups[0][1] if len(self.groups) == 1 else None

    def each(self, task: Callable[[slice, ConvexFunction], Any]) -> Any:
        """The results of task(rows, function), joined along the rows."""
        results = [task(*group) for group in self.groups]
        return results[0] if len(results) == 1 else np.concatenate(results, axis=-1)

    def __call__(self, u: Array) -> Array:
        return self.single(u) if self.single else self.each(lambda rows, L: L(u[rows]))

    def subgradient(self, u: Array) -> Any:
        return self.each(lambda rows, L: L.subgradient(u[rows]))

    def prox(self, z: Array, step: float) -> Array:
        return self.each(lambda rows, L: L.prox(z[rows], step))

    @cached_property
    def conjugate(self) -> Losses:
        return type(self)(tuple((rows, L.conjugate()) for rows, L in self.groups))

    @cached_property
    def domain(self) -> tuple[Any, Any]:
        """The two ends, as numbers if there is one group, and else for each row."""
        if self.single:
            return self.single.domain
        return tuple(self.each(lambda rows, L: np.outer(L.domain, np.ones(self.count(rows)))))

    @staticmethod
    def count(rows: Any) -> int:
        return rows.stop - rows.start

    @cached_property
    def is_finite(self) -> bool:
        return all(L.domain == (-inf, inf) for _, L in self.groups)

    @cached_property
    def is_piecewise_quadratic(self) -> bool:
        return all(L.pieces() for _, L in self.groups)


@lru_cache(maxsize=512)
def breaks(L: ConvexFunction) -> tuple[float, ...]:
    """Where a piecewise quadratic function changes its formula, the ends of its domain included."""
    return tuple(sorted({end for piece in L.pieces() for end in piece[:2] if abs(end) < inf}))


@dataclass(frozen=True, eq=False)
class Form:
    """The problem above. The declared objective is `scale` times (its objective + `constant`).

    Attributes
    ----------
    D
        None stands for a column of ones if c has an entry, and for no column if it has none.
    subtracted
        For each group whose loss is not convex, the convex function that is subtracted from its L.
    """

    space: Space
    y: Array
    C: Array
    L: Losses
    e: Any = 1.0
    c: Array = field(default_factory=lambda: np.zeros(1))
    D: Matrix = None
    t: Any = 0.0
    constant: Any = 0.0
    scale: float = 1.0
    subtracted: tuple[tuple[slice, Any], ...] = ()
    problems = Whole()  # how its rows are summed; a `Stack` holds many problems

    @property
    def has_intercept(self) -> bool:
        """Whether z is one number that is added to every row."""
        return self.D is None and self.c.shape[-1] == 1

    @property
    def has_a_norm(self) -> bool:
        """Whether w has any entries."""
        return getattr(self.space, "d", 1) > 0

    @cached_property
    def total_C(self) -> float:
        return float(self.C.sum())

    @property
    def has_linear_term(self) -> bool:
        return isinstance(self.t, np.ndarray)

    @cached_property
    def radius(self) -> float:
        """How far Φw moves between rows for a w of unit length, in order of magnitude."""
        return self.space.radii[self.has_intercept]

    @cached_property
    def target_size(self) -> float:
        """The natural size of u; 0 if the problem has none."""
        if not isinstance(self.e, np.ndarray):
            return abs(self.e)
        has_loss = [not (pieces := L.pieces()) or any(p.a or p.b for p in pieces) for _, L in self.L.groups]
        chosen = [self.e[rows] for (rows, _), counts in zip(self.L.groups, has_loss, strict=True) if counts]
        e = np.concatenate(chosen or [self.e])  # a bound on some scalar says nothing of the size of f
        return float(np.abs(e - self.has_intercept * np.median(e)).mean() or np.abs(e).max())

    def shifts(self, z: Array) -> Any:
        """Dz."""
        return float(z.sum()) if self.D is None else self.D @ z

    def imbalance(self, lam: Array) -> Array:
        """Dᵀ(y∘λ) − c, which the dual holds at zero."""
        return (self.y @ lam if self.D is None else self.D.T @ (self.y * lam)) - self.c

    def lam(self, s: Array) -> Array:
        return self.C * s + self.t if self.has_linear_term else self.C * s

    def slopes(self, lam: Array) -> Array:
        """s, exactly on a kink of L* where only the division's round-off says otherwise."""
        s = (lam - self.t if self.has_linear_term else lam) / self.C
        for rows, conjugate in self.L.conjugate.groups:
            own, shift = s[rows], np.abs(self.t[rows] / self.C[rows]) if self.has_linear_term else 0.0
            for kink in breaks(conjugate):
                slack = 4 * EPS * (abs(kink) + shift)
                own[(kink - slack <= own) & (own <= kink + slack) & (own != kink)] = kink
            s[rows] = own  # a slice has been changed in place, but a stack's rows are scattered
        return s

    @property
    def is_feasible_at_zero(self) -> bool:
        low, high = self.L.domain
        return self.L.is_finite or bool(np.all((low <= self.e) & (self.e <= high)))

    @property
    def has_a_solution(self) -> bool:
        """Whether that is known, given that `check_bounded` passes."""
        return self.D is None and self.is_feasible_at_zero

    def without_bounds_beyond(self, distance: float) -> Form | None:
        """The problem without the ends of its domain that lie this many times `target_size` away, if it has any."""
        L, far = self.L.single, distance * (self.target_size or inf)
        if not (L and (pieces := L.pieces()) and all(far < abs(end) for end in L.domain) and not self.L.is_finite):
            return None
        free = from_pieces([piece.low for piece in pieces[1:]], [piece[2:] for piece in pieces])
        low, high = free.conjugate().domain
        return replace(self, L=Losses(((slice(None), free),))) if low <= 0 <= high and not np.any(self.t) else None

    def check_bounded(self) -> None:
        """Refuse a problem whose box of λ does not meet yᵀλ = c: the intercept drives its primal to −inf."""
        low, high = self.L.conjugate.domain
        if not self.has_intercept or (all_of((low <= 0) & (high >= 0)) and not self.has_linear_term and not self.c[0]):
            return
        positive, offset = self.y > 0, float(np.sum(self.y * self.t)) - self.c[0]
        least, greatest = (offset + self.C @ np.where(positive, a, -b) for a, b in ((low, high), (high, low)))
        slack = 16 * EPS * self.C.sum()
        if least <= slack and greatest >= -slack:
            return
        smaller, larger = sorted(self.C @ rows for rows in (positive, ~positive))
        if offset or not smaller or not self.L.single:
            raise NoSolution("is unbounded: its objective falls without limit as its free scalar moves.")
        ratio = Fraction(smaller / larger).limit_denominator(1000)
        limit = f"{ratio} = " * (ratio < 1 and isclose(ratio, smaller / larger)) + f"{smaller / larger:.4g}"
        raise NoSolution(
            f"is unbounded: the slopes of its loss span [{low:g}, {high:g}], a ratio past the limit {limit}, which is "
            "the smaller class total of C over the larger. Stay within the limit, set class_weight='balanced', or "
            "bound f with a finite R."
        )

    def balanced(self, s: Array) -> Array:
        """Move s, which lies in its box, to yᵀλ = c. Multipliers on a kink stay there if the others suffice."""
        if not self.has_intercept:
            return s
        lam = self.lam(s)
        excess = float(self.y @ lam) - self.c[0]
        if abs(excess) <= 4 * EPS * np.abs(lam).sum():
            return s
        direction = -np.sign(excess) * self.y
        low, high = self.L.conjugate.domain

        def within_piece(rows: slice, conjugate: ConvexFunction) -> Array:
            kinks, own = np.array([-inf, *breaks(conjugate), inf]), s[rows]
            after = np.searchsorted(kinks, own)
            room = np.where(direction[rows] > 0, kinks[after] - own, own - kinks[after - 1])
            return np.where(kinks[after] == own, 0.0, room)

        within_box = np.where(direction > 0, high - s, s - low)
        for room in (np.minimum(self.L.conjugate.each(within_piece), within_box), within_box):
            room = np.minimum(room, abs(excess) / self.C)
            if (total := self.C @ room) >= abs(excess) * (1 - 4 * EPS):
                break
        return np.clip(s + direction * room * min(1.0, abs(excess) / total), low, high) if total else s
