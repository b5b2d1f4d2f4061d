"""Holding what was read on small samples, near the model's values, to calls of the declaration far from those.

A cap such as min(m, 100), or a branch that tracing cannot see, shows only there. Nothing is solved.
"""

from __future__ import annotations

import numpy as np

from pinsvm_cvx.duality.symbolic.probes import EXTREME, Probe, Prober
from pinsvm_cvx.duality.symbolic.recognition import Recogniser

_FAR_VALUES = (1e6, -1e6, 30.0, -30.0, 1e-6, -1e-6)
_NEAR_AN_END = 1e-4  # of the way from an end of the range to the model's value


def _contradicts(known: Recogniser, probe: Probe | None) -> bool:
    """Nothing is claimed where the declaration refuses the call, or outside the printed range."""
    if probe is None:
        return False
    try:
        return not known.range.violated(probe) and not known.holds(probe)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):  # a letter has no value here
        return True


def misread_parameters(prober: Prober, known: Recogniser) -> list[str]:
    """The parameters for which the formulas are wrong somewhere in their range, with the others left as they are."""
    near, found = known.probes[0].values, []
    for name, letter in known.parameters.items():
        ends = [end + _NEAR_AN_END * (near[name] - end) for end in known.range.ends(letter)]
        with np.errstate(all="ignore"):
            if any(_contradicts(known, prober.like(None, 0, near | {name: x})) for x in (*_FAR_VALUES, *ends)):
                found.append(name)
    return found


def misread_sample(prober: Prober, known: Recogniser) -> int | None:
    """The first of the extreme samples on which the formulas are wrong."""
    return next((k for k in EXTREME if _contradicts(known, prober.like(None, k, known.probes[-1].values))), None)
