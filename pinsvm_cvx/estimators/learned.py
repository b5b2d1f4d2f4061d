"""What is kept of one fitted problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.basis import Fitted
from pinsvm_cvx.modeling.form import Losses
from pinsvm_cvx.modeling.multipliers import Multipliers
from pinsvm_cvx.solvers import Fit


@dataclass(eq=False)
class Single:
    """A rule that is one function of the training rows, as an SVC's is: Σ c_i K(x_i, x) + b, or else w·x + b.

    If `is_flat`, it is zero everywhere: b is 0, and c and w are only the fit's error.
    """

    c: Array
    b: float
    w: Array | None
    is_flat: bool = False


@dataclass(eq=False)
class ConstraintMultipliers:
    """The multipliers of the declared constraints of one part in the short form, worked out when asked for."""

    from_form: Multipliers
    certificate: Certificate

    def __call__(self) -> dict[str, Array]:
        return self.from_form(on_kinks(self.certificate), self.certificate.lam)


def on_kinks(certificate: Certificate) -> Array:
    """The rows' u, moved to the nearest point at which the loss has the slope λ/C.

    A row that belongs on a kink misses it by the fit's error, and this puts it exactly there.
    """
    u = np.clip(certificate.u, *Losses(certificate.groups).conjugate.subgradient(certificate.s))
    return np.where(np.isfinite(u), u, certificate.u)


@dataclass(eq=False)
class Learned:
    """The fit of one two-class problem, regression or detector.

    Attributes
    ----------
    fits
        One for each independent part.
    parameters
        The declaration's, with any relative bound as a number.
    on_rows
        Gives the rule's values on the training rows.
    ridge
        What was added to the diagonal of a rounded kernel matrix.
    single, rule
        How it predicts: as one function of the training rows if it can, and else by the declared rule.
    is_plain
        Whether `single` is the whole solution.
    has_unit_margin
        Whether the rule is one function with a loss of 1 − y·f, so that its margins are at f = ±1.
    multipliers
        Dicts of multipliers by name, or functions that give such a dict.
    boundary_error
        For a detector, how far below 0 the fit's error puts its rule on the rows of its boundary.
    """

    fits: list[Fit]
    certificate: Any
    parameters: dict[str, Any]
    on_rows: Callable[[], Array]
    ridge: float
    loss: Loss | None
    single: Single | None
    is_plain: bool
    has_unit_margin: bool
    rule: Any = None
    functions: dict[str, Fitted | None] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    multipliers: list[Any] = field(default_factory=list)
    boundary_error: float = 0.0
