"""Testing the formulas on large samples and at far values of the parameters. They were read on neither.

A cap such as min(m, 100), or a branch that tracing cannot see, shows only there. Nothing is solved.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import sympy as sp

from pinsvm_cvx.duality.symbolic.algebra import FORMULA_ERRORS
from pinsvm_cvx.duality.symbolic.probes import EXTREME, Probe, Prober
from pinsvm_cvx.duality.symbolic.recognition import Recogniser

_FAR_VALUES = (30.0, -30.0, 1e-6, -1e-6, 1e6, -1e6)
_MOST_CUTS = 3  # of one parameter's range
_DIGITS = 6  # of an end that is found by bisection
_DECIMALS = 11  # an end nearer to zero than this is zero
_NEAR_AN_END = 1e-4  # of the way from an end of the range to the model's value


def _contradicts(known: Recogniser, probe: Probe | None) -> bool:
    """Nothing is claimed where the declaration refuses the call, or outside the printed range."""
    if probe is None:
        return False
    try:
        return not known.range.violated(probe) and not known.holds(probe)
    except FORMULA_ERRORS:
        return True


def narrow_range(prober: Prober, known: Recogniser) -> list[str]:
    """Cut each parameter's range where the formulas stop holding, with the other parameters left as they are.

    Returns the parameters for which that leaves no range around the model's own value.
    """
    with np.errstate(all="ignore"):
        return [name for name in known.parameters if not _narrow(prober, known, name)]


def _narrow(prober: Prober, known: Recogniser, name: str) -> bool:
    """Cut one parameter's range. True if the formulas then hold at all the values that are tried."""
    letter, near = known.parameters[name], known.probes[0].values
    is_wrong = partial(_is_wrong_at, prober, known, name)
    for _ in range(_MOST_CUTS):
        ends = known.range.ends(letter)
        inside = [end + share * (near[name] - end) for end in ends for share in (_NEAR_AN_END, 0.5)]
        if (wrong := next(filter(is_wrong, (*inside, *_FAR_VALUES)), None)) is None:
            return True
        end = _last_right(is_wrong, near[name], wrong)
        known.range.require((letter - end) * (1 if wrong < end else -1), is_strict=is_wrong(float(end)))
        if any(known.range.violated(known.probes[k]) for k in (0, -1)):
            break
    return False


def _is_wrong_at(prober: Prober, known: Recogniser, name: str, x: float) -> bool:
    return _contradicts(known, prober.like(None, 0, known.probes[0].values | {name: x}))


def _last_right(is_wrong: Callable[[float], bool], right: float, wrong: float) -> sp.Rational:
    """Where the formulas start to be wrong, by bisection among the numbers of a few digits."""
    while abs(wrong - right) > 10.0 ** -(_DECIMALS + 1):
        middle = float(f"{(right + wrong) / 2:.{_DIGITS}g}")
        if middle in (right, wrong):
            break
        if is_wrong(middle):
            wrong = middle
        else:
            right = middle
    # The rounder of the two is the end. That is `wrong` if the bound is strict.
    return sp.Rational(min((f"{round(x, _DECIMALS):.{_DIGITS}g}" for x in (right, wrong)), key=len))


def misread_sample(prober: Prober, known: Recogniser) -> int | None:
    """The first of the extreme samples on which the formulas are wrong."""
    return next((k for k in EXTREME if _contradicts(known, prober.like(None, k, known.probes[-1].values))), None)
