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
    """

    w: Array | None
    z: Array | None
    lam: Array
