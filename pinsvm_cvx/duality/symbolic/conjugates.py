"""Conjugates of smooth losses in closed form, with the parameters as symbols.

Where a loss is curved it is often a·F(bu + c) + du + e, for an exponential, softplus, logarithm or power F. Its
conjugate is then a·F*(x) − a·c·x − e at x = (s − d)/ab.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import Expr, T
from pinsvm_cvx.duality.symbolic.evaluation import Evaluator
from pinsvm_cvx.duality.symbolic.probes import Probe
from pinsvm_cvx.losses.function import Array, ConvexFunction


def candidates(body: Expr) -> Iterator[Expr]:
    """Formulas in T, of which one may be the conjugate on the whole of its domain."""
    one_sided = body.replace(
        lambda e: isinstance(e, sp.Max | sp.Abs) and e.has(T), lambda e: next(arg for arg in e.args if arg.has(T))
    )
    folded = sp.piecewise_fold(one_sided)
    for branch in [value for value, _ in folded.args] if isinstance(folded, sp.Piecewise) else [folded]:
        factor, rest = branch.as_independent(T, as_Add=False)
        terms = [factor * term for term in sp.Add.make_args(rest)]
        line, curved = sp.sift(terms, _is_line, binary=True)
        if len(curved) == 1:
            a, F = curved[0].as_independent(T, as_Add=False)
            yield from _of_one_term(a, F, sp.Add(*line))


def _is_line(e: Expr) -> bool:
    return not e.diff(T).has(T)


def _of_one_term(a: Expr, F: Expr, line: Expr) -> Iterator[Expr]:
    """Candidates for the conjugate of a·F + line."""
    softplus = F.args[0] - 1 if isinstance(F, sp.log) else None
    inner = softplus.args[0] if isinstance(softplus, sp.exp) else F.args[0]
    if not _is_line(inner):
        return
    x = sp.factor((T - line.diff(T)) / (a * inner.diff(T)))
    rest = -a * inner.subs(T, 0) * x - line.subs(T, 0)
    if isinstance(F, sp.exp):
        yield a * al.XLogX(x) + sp.expand(rest - a * x)
    elif isinstance(softplus, sp.exp):
        yield a * al.XLogX(x) + a * al.XLogX(1 - x) + sp.expand(rest)
    elif isinstance(F, sp.log):
        yield a * sp.log(x) + sp.expand(rest + a)
    elif F.is_Pow and not (p := F.exp).has(T):
        base = sp.factor(x / p)
        for extended in (base, al.Absolute(base), al.Maximum(0, base)):  # to the slopes of the other side
            yield sp.factor(a * (p - 1)) * extended ** sp.factor(p / (p - 1)) + sp.factor(rest)


def _test_slopes(L: ConvexFunction) -> Array:
    """Slopes inside the conjugate's domain: near 0, and at and beyond each end of a stretch of L."""
    low, high = L.conjugate().domain
    ends = np.array([end for stretch in L.curve.stretches for end in stretch[:2] if np.isfinite(end)])
    own = np.concatenate(L.subgradient(np.r_[ends - 1, ends, ends + 1]))
    near_zero = np.linspace(max(low, min(high, 0) - 8), min(high, max(low, 0) + 8), 13)[1:-1]
    slopes = np.r_[own - 0.1, own + 0.1, near_zero]
    return slopes[(low < slopes) & (slopes < high)]


def error(conjugate: Expr, L: ConvexFunction, probe: Probe) -> float:
    """The largest relative difference between the formula and sup s·u − L(u). NaN where the formula has no value."""
    slopes = _test_slopes(L)
    wanted = L.conjugate()(slopes)
    with np.errstate(all="ignore"):
        found = Evaluator(probe).at(conjugate, slopes)
        return float(np.max(np.abs(found - wanted) / (1 + np.abs(wanted))))
