"""What the failures of a sweep have in common, and the smallest instance that shows one."""

from collections.abc import Callable
from math import e, isclose, isfinite
from numbers import Real

import numpy as np

from pinsvm_cvx.checks.pair import SOLVER_ERROR, Case
from pinsvm_cvx.checks.settings import Setting
from pinsvm_cvx.losses.function import Array

Attempt = Callable[[Array, Array, Setting], Case | None]  # None where the builders refuse the instance
_MOST_DROPS = 30  # of one size that are tried in shrinking, since each takes two solves
_MOST_CASES = 12  # that are solved again on other rows to confirm an offset


def shrink(case: Case, attempt: Attempt) -> Case:
    """Drop rows, many at first and then one by one, as long as the verdict stays."""
    count = len(case.y) // 2
    while count:
        for start in range(0, len(case.y), count)[:_MOST_DROPS]:
            kept = np.delete(np.arange(len(case.y)), slice(start, start + count))
            if len(set(case.y[kept])) > 1:
                smaller = attempt(case.X[kept], case.y[kept], case.parameters)
                if smaller and smaller.verdict == case.verdict:
                    case = smaller
                    break
        else:
            count //= 2
    return case


def is_constant_offset(cases: list[Case], attempt: Attempt, tol: float) -> bool:
    """Whether dual − primal depends on the parameters and on y alone, and not on X."""
    if not all(isfinite(case.offset) for case in cases):
        return False
    confirmed = False
    for case in sorted(cases, key=lambda case: not case.failed)[:_MOST_CASES]:
        # A builder that standardises X, or scales gamma by it, sees no change of scale. So the rows move too.
        for X in (3 * case.X, np.roll(case.X, 1, axis=0)):
            if (other := attempt(X, case.y, case.parameters)) and isfinite(other.primal):
                if not abs(other.offset - case.offset) <= tol * (abs(case.primal) + abs(other.primal)) + SOLVER_ERROR:
                    return False
                confirmed |= case.failed
    return confirmed


def offset_formula(cases: list[Case]) -> str | None:
    """The offset as a product of powers of m and the parameters that were varied, if it is one."""
    columns = {"m": [len(case.y) for case in cases]}
    columns |= {name: [case.parameters[name] for case in cases] for name in cases[0].parameters}
    varied = {
        name: values
        for name, values in columns.items()
        if all(isinstance(x, Real) and float(x) > 0 for x in values) and len(set(values)) > 1
    }
    # log|offset| is linear in the logarithms, with the powers as its coefficients. The column of e gives the constant.
    logs = np.log(np.array([*varied.values(), [e] * len(cases)], dtype=float).T)
    offsets = np.array([case.offset for case in cases])
    powers = np.round(np.linalg.lstsq(logs, np.log(np.abs(offsets)))[0][:-1]).astype(int)
    factors = offsets / np.exp(logs[:, :-1] @ powers)
    if not all(isclose(factor, factors[0], rel_tol=1e-3) for factor in factors):
        return None
    names = [name if power == 1 else f"{name}^{power}" for name, power in zip(varied, powers, strict=True) if power]
    return "·".join([f"{np.median(factors):.4g}", *names]).removeprefix("1·")
