"""One two-class problem: min ½‖w‖² + Σ C_i L(u_i), with u_i = 1 − y_i (w·φ(x_i) + b)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from math import inf, isclose

import numpy as np

from pinsvm_cvx.kernels import Space
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import EPS, Array, ConvexFunction, Difference
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.runtime.arguments import number


@dataclass(frozen=True)
class Relative:
    """A spread bound given as a share of its useful range: R = 1 + share·(θ − 1).

    θ is max |f| of the same model without a bound, so a share of 1 just stops binding. Where θ ≤ 1, R = 1.
    """

    share: float

    def __post_init__(self) -> None:
        number("the share of a relative R", self.share, least=0)

    def of(self, theta: float) -> float:
        return 1 + self.share * max(theta - 1, 0.0)


@lru_cache(maxsize=64)
def _bounded(L: ConvexFunction, R: float) -> ConvexFunction:
    return L.restrict(1 - R, 1 + R) if R < inf else L


@dataclass(frozen=True, eq=False)
class Model:
    """A loss and a spread bound, with the file of `formulations` that states them without the bound."""

    loss: Loss
    R: float = inf
    family: str = "general"
    parameters: dict[str, float] = field(default_factory=dict)

    @cached_property
    def L(self) -> ConvexFunction:
        """The loss, or its convex part, restricted to |f| ≤ R."""
        function = self.loss.function
        return _bounded(function.convex if isinstance(function, Difference) else function, self.R)

    @property
    def doubt(self) -> str:
        """Why the problem may have no solution at all, or nothing if f = 0 is feasible."""
        low, high = self.L.domain
        if low <= 1 <= high:
            return ""
        return (
            f"The loss is finite only for u in [{low:g}, {high:g}], and perhaps no model keeps every row there: "
            "a hard margin needs classes that this kernel separates"
        )

    def formulation(self, bounded: bool) -> tuple[str, dict[str, float]]:
        """The name of the module in `formulations`, and its parameters besides C."""
        if bounded and self.family != "general":
            return {"hinge": "rmm", "pin": "rrmm"}[self.family], self.parameters | {"R": self.R}
        return self.family, self.parameters


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows, labels ±1, positive weights C_i and a model.

    Solvers work with s = λ/C + δ, which lies in ∂L(u) at the optimum. The tilt δ is zero except in a step of
    the concave-convex procedure, where row i has the loss L(u) − δ_i u.
    """

    space: Space
    y: Array
    C: Array
    model: Model
    fit_intercept: bool = True
    delta: Array | float = 0.0

    @property
    def L(self) -> ConvexFunction:
        return self.model.L

    @property
    def radius(self) -> float:
        """How far f moves between rows for a w of unit length, in order of magnitude."""
        return self.space.radii[self.fit_intercept]

    @property
    def is_tilted(self) -> bool:
        return isinstance(self.delta, np.ndarray)

    def with_bound(self, R: float) -> Problem:
        return replace(self, model=replace(self.model, R=R))

    def lam(self, s: Array) -> Array:
        return self.C * (s - self.delta if self.is_tilted else s)

    def slopes(self, lam: Array) -> Array:
        """s = λ/C + δ, exactly on a kink of L* where only the division's round-off says otherwise."""
        s = lam / self.C + self.delta
        if isinstance(self.L, PLQ):
            for kink in set(self.L.s.tolist()):
                slack = 4 * EPS * (abs(kink) + abs(self.delta))
                s[(kink - slack <= s) & (s <= kink + slack) & (s != kink)] = kink
        return s

    def reach_of_balance(self) -> tuple[float, float]:
        """The least and the greatest yᵀλ over the box of λ."""
        low, high = self.L.conjugate().domain
        tilt = float(np.sum(self.y * self.C * self.delta)) if self.is_tilted else 0.0
        positive = float(self.C @ (self.y > 0))
        negative = float(self.C @ (self.y < 0))
        return positive * low - negative * high - tilt, positive * high - negative * low - tilt

    @property
    def is_bounded(self) -> bool:
        """Whether some λ in the box has yᵀλ = 0. If none has, b drives the primal to −inf."""
        low, high = self.L.conjugate().domain
        if not self.fit_intercept or (low <= 0 <= high and not self.is_tilted):
            return True
        least, greatest = self.reach_of_balance()
        slack = 16 * EPS * self.C.sum()
        return least <= slack and greatest >= -slack

    def check_bounded(self) -> None:
        if self.is_bounded:
            return
        if self.is_tilted:
            raise ValueError(f"The problem is unbounded: {self.model.loss.name} falls without limit. Give a finite R.")
        smaller, larger = sorted(self.C @ (self.y == label) for label in (-1, 1))
        ratio = Fraction(smaller / larger).limit_denominator(1000)
        limit = f"{ratio} = " * (ratio < 1 and isclose(ratio, smaller / larger)) + f"{smaller / larger:.4g}"
        if tau := self.model.parameters.get("tau"):
            cause = f"tau = {tau:g} is past the limit |tau| ≤ {limit}"
        else:
            low, high = self.L.conjugate().domain
            cause = f"the slopes of {self.model.loss.name} span [{low:g}, {high:g}], a ratio past the limit {limit}"
        raise ValueError(
            f"The problem is unbounded: {cause}, the smaller class total of C over the larger. "
            "Stay within the limit, set class_weight='balanced', or give a finite R."
        )

    def balanced(self, s: Array) -> Array:
        """Move s, which lies in its box, to yᵀλ = 0. Multipliers on a kink stay there if the others suffice."""
        lam = self.lam(s)
        excess = float(self.y @ lam)
        if not self.fit_intercept or abs(excess) <= 4 * EPS * np.abs(lam).sum():
            return s
        direction = -np.sign(excess) * self.y
        low, high = self.L.conjugate().domain
        rooms = [np.where(direction > 0, high - s, s - low)]
        if isinstance(self.L, PLQ):
            kinks = np.r_[-inf, self.L.s, inf]
            after = np.searchsorted(kinks, s)
            inside = np.where(direction > 0, kinks[after] - s, s - kinks[after - 1])
            rooms.insert(0, np.where(kinks[after] == s, 0.0, inside))
        for room in rooms:
            room = np.minimum(room, abs(excess) / self.C)
            if (total := self.C @ room) >= abs(excess) * (1 - 4 * EPS):
                break
        return np.clip(s + direction * room * min(1.0, abs(excess) / total), low, high) if total else s
