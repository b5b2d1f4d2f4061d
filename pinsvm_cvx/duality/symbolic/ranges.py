"""The range of the parameters in which a derivation holds: every sign that one of its steps relied on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy as sp

from pinsvm_cvx.duality.symbolic.algebra import ONE, Expr, Letter, NoShortForm, Relation, flipped, letters, varies
from pinsvm_cvx.duality.symbolic.evaluation import Evaluator
from pinsvm_cvx.duality.symbolic.probes import Probe

_ROUND_OFF = 1e-12  # by which a condition may fail at an end of the range


def _values(e: Expr, probe: Probe) -> Any:
    domains = [letter.domain for letter in e.atoms(Letter)]
    domain = min((d for d in domains if d is not ONE), key=lambda d: len(d.cells), default=ONE)
    with np.errstate(all="ignore"):
        return np.asarray(Evaluator(probe)(e, domain))


class Range:
    """Signs are decided in a probe that lies next to the model's own values."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.conditions: dict[Expr, bool] = {}  # e ≥ 0, and whether e > 0

    def value(self, e: Expr) -> float:
        return float(e if e.is_number else _values(e, self.probe))

    def require(self, e: Expr, is_strict: bool) -> None:
        """Record e ≥ 0, or e > 0. A condition on counts and classes alone holds for any data, and is left out."""
        if not e.is_number and not all(letter.role == "count" or letter.is_indicator for letter in e.atoms(Letter)):
            e = sp.expand(e).as_content_primitive()[1]
            self.conditions[e] = is_strict or self.conditions.get(e, False)

    def sign(self, e: Expr, is_strict: bool = False) -> int:
        """The sign of e, which from now on is a condition."""
        if e.is_number:
            return int(sp.sign(e))
        result = 1
        for factor in sp.Mul.make_args(sp.factor(e) if e.has(sp.Add) else e):
            base, power = factor.as_base_exp() if factor.is_Pow else (factor, sp.S.One)
            if base == 0:
                return 0
            values = _values(base, self.probe)
            if values.min() < 0 < values.max():
                if power.is_even:
                    continue
                raise NoShortForm("the sign of one of its coefficients changes from row to row")
            own = -1 if values.min() < 0 else 1
            self.require(own * base, is_strict or bool(power.is_negative))
            result *= 1 if power.is_even else own
        return result

    def exclude_poles(self, formulas: Iterable[Expr]) -> None:
        """Keep each denominator that is a known number away from zero."""
        for power in {power for formula in formulas for power in formula.atoms(sp.Pow)}:
            if power.exp.is_negative and not power.base.atoms(sp.Function) and not varies(power.base):
                known = power.base.free_symbols == set(letters([power.base], "parameter", "count", "data"))
                if known:
                    self.sign(power.base, is_strict=True)

    def violated(self, probe: Probe) -> list[Expr]:
        least = {e: _values(e, probe).min() for e in self.conditions}
        return [
            e
            for e, is_strict in self.conditions.items()
            if not (least[e] > 0 if is_strict else least[e] >= -_ROUND_OFF)
        ]

    def ends(self, x: Letter) -> set[float]:
        """Where each condition that is linear in x stops holding, with the other letters left as they are."""
        slopes = {e: e.diff(x) for e in self.conditions if e.has(x)}
        roots = [_values(x - e / slope, self.probe) for e, slope in slopes.items() if not slope.has(x)]
        return {float(end) for root in roots for end in (root.min(), root.max()) if np.isfinite(end)}

    def relations(self) -> list[Relation]:
        """An interval for each letter, and the other conditions unless the lower ends of those intervals imply them."""
        intervals, others = self._intervals()
        found = []
        # Each letter as its lower end plus a positive number, from which SymPy can tell the sign of a condition.
        shifted = {x: sp.Dummy(positive=True) for x in letters(others, "count")}
        for x in sorted(intervals, key=lambda letter: letter.dummy_index):
            (low, is_low_strict), (high, is_high_strict) = intervals[x]
            low_sign, high_sign = "<" if is_low_strict else "<=", "<" if is_high_strict else "<="
            if low == -sp.oo:
                found.append(Relation.of(x, high_sign, high, x.domain))
                continue
            shifted[x] = low + (sp.Dummy(positive=True) if is_low_strict else sp.Dummy(nonnegative=True))
            if high == sp.oo:
                found.append(Relation.of(x, flipped(low_sign), low, x.domain))
            else:
                found.append(Relation((low, x, high), (low_sign, high_sign), x.domain))
        for e, is_strict in others.items():
            moved = sp.expand(e.xreplace(shifted))
            if not (moved.is_positive if is_strict else moved.is_nonnegative):
                negative = sp.Add(*(term for term in sp.Add.make_args(e) if term.could_extract_minus_sign()))
                found.append(Relation.of(e - negative, ">" if is_strict else ">=", -negative))
        return found

    def _intervals(self) -> tuple[dict[Letter, list[tuple[Expr, bool]]], dict[Expr, bool]]:
        """The tightest two ends, each with its strictness, from the conditions linear in one letter; and the others."""
        intervals: dict[Letter, list[tuple[Expr, bool]]] = {}
        others = {}
        for e, is_strict in self.conditions.items():
            x, *more = e.atoms(Letter)
            if more or not (slope := e.diff(x)).is_number:
                others[e] = is_strict
                continue
            ends = intervals.setdefault(x, [(-sp.oo, True), (sp.oo, True)])
            side = 1 if slope < 0 else 0
            ends[side] = max(ends[side], (-e.subs(x, 0) / slope, is_strict), key=lambda end: (end[0] * slope, end[1]))
        return intervals, others
