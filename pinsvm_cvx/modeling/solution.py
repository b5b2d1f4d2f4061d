"""What a solver finds."""

from __future__ import annotations

from dataclasses import dataclass

from pinsvm_cvx.losses.function import Array


@dataclass(frozen=True, eq=False)
class Solution:
    """A primal point and multipliers, with no claim that they are optimal.

    Attributes
    ----------
    w
        As its space holds it. None if it is w(λ) and has yet to be computed, and for a cone program.
    z
        The other primal variables: all of a cone program's. None if they have yet to be chosen.
    lam
        The multipliers.
    anchor
        For a cone program with losses that cvxpy cannot state: the u at which its convex bounds touch them.
    """

    w: Array | None
    z: Array | None
    lam: Array
    anchor: Array | None = None
