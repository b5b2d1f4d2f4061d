"""A formula with values for its parameters, and the function that they give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import e, isfinite, log, pi
from typing import Any

import numpy as np

from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.formulas.convexity import function_of
from pinsvm_cvx.losses.formulas.syntax import (
    FormulaError,
    Term,
    error_at,
    normal_name,
    number_term,
    parse,
    terms,
    with_symbols,
)
from pinsvm_cvx.losses.function import ConvexFunction
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.expression import Node, U, as_constant, constant, linear, minus, negated, nodes, summands
from pinsvm_cvx.losses.trees.roots import inside, sign_between
from pinsvm_cvx.losses.trees.smooth import apply, product, raised
from pinsvm_cvx.losses.trees.splitting import curve_of, is_singular_at_zero
from pinsvm_cvx.runtime.arguments import number

CONSTANTS = {"pi": pi, "π": pi, "e": e}
VARIABLE = Term("symbol", (), "u")
_BESIDE = 1e-11  # a relative distance from a break that is well beyond its round-off


@dataclass(frozen=True)
class Formula:
    """A term in u and named parameters.

    Attributes
    ----------
    text
        What the term was read from, for messages.
    is_printed
        Whether the loss prints as this formula, and not as its pieces with numbers in them.
    """

    term: Term
    parameters: dict[str, float]
    text: str = ""
    is_printed: bool = True

    @classmethod
    def read(cls, text: str, given: Mapping[str, Any]) -> Formula:
        """Parse the text, and check that the parameters given are exactly those that it names."""
        if not isinstance(text, str):
            raise TypeError(f'from_formula takes a text such as "max(0, u)^2", not {type(text).__name__}.')
        term, parameters = parse(text), {normal_name(name): number(name, x) for name, x in given.items()}
        symbols = [symbol for symbol in terms(term) if symbol.name == "symbol"]
        for symbol in symbols:
            if symbol.data not in {"u", *parameters, *CONSTANTS}:
                reason = f"{symbol.data} has no value. The variable is u; give a parameter as in {symbol.data}=0.5."
                raise error_at(text, symbol.place, reason)
            if "__" in symbol.data:
                raise error_at(text, symbol.place, "a name must not hold __, which scikit-learn uses to nest names.")
        named = {symbol.data for symbol in symbols}
        if "u" in parameters:
            raise FormulaError("u is the variable of a formula, so it cannot be given a value.")
        if "u" not in named:
            raise error_at(text, term.place, "a loss must depend on u, which is 1 − y·f(x).")
        if unused := sorted(parameters.keys() - named):
            known = ", ".join(sorted(named & parameters.keys())) or "none"
            raise FormulaError(f"The formula has no parameter {unused[0]!r}. Its parameters are: {known}.")
        return cls(term, parameters, text)

    def function(self) -> ConvexFunction | Difference:
        """The function, which must be finite and continuous with finite slopes."""
        tree = self.tree()
        curve = curve_of(tree)
        self._check_defined(curve)
        self._check_joints(curve)
        return function_of(curve, tree)

    def tree(self, u: Node = U) -> Node:
        """The expression with the parameters' values in it. Given a constant for u, it is evaluated there."""
        return self._node(self.term, u)

    def _node(self, term: Term, u: Node) -> Node:
        if term.name == "if":
            test = self._node(term.args[0], u)
            if (level := as_constant(test)) is not None:  # the other piece need not be defined
                return self._node(term.args[1 if level > 0 else 2], u)
            return Node("if_positive", (test, *(self._node(arg, u) for arg in term.args[1:])))
        if term.name == "symbol":
            return u if term.data == "u" else constant((CONSTANTS | self.parameters)[term.data])
        node = _operation(term, [self._node(arg, u) for arg in term.args])
        offset, weighted = summands(node)
        if not all(map(isfinite, (offset, *(weight for weight, _ in weighted)))):
            settings = self.parameters | ({} if u == U else {"u": u.data[0]})
            where = ", ".join(f"{name} = {x:.6g}" for name, x in settings.items())
            advice = "" if u == U else " A formula must be finite for every u: use abs, max or pieces."
            reason = f"this is not a finite number for {where}." if where else "this is not a finite number."
            raise error_at(self.text, term.place, reason + advice)
        return node

    def _check_defined(self, curve: Curve) -> None:
        for low, high, tree in curve.stretches:
            for node in nodes(tree):
                numbers = (node.data[0], *node.data[1]) if node.name == "sum" else ()
                needs_sign = is_singular_at_zero(node) and not (node.name == "raised" and node.data.is_integer())
                if not all(map(isfinite, numbers)) or (needs_sign and sign_between(node.args[0], low, high) < 0):
                    self._refuse(inside(low, high), "is not defined")

    def _check_joints(self, curve: Curve) -> None:
        left, right = (curve.measure(curve.breaks, 0, side)[0] for side in (-1, 1))
        for u, before, after in zip(curve.breaks, left, right, strict=True):
            if not (isfinite(before) and isfinite(after)):
                self._refuse(u, "is not finite")
        for side in (-1, 1):
            # A rounded break misses a pole, and leaves a slope that is finite but far steeper than just beside it.
            at = curve.slope(curve.breaks, side)
            beside = curve.slope(curve.breaks + side * _BESIDE * np.abs(curve.breaks), side)
            for u in curve.breaks[~np.isfinite(at) | (np.abs(at) > 4 * np.abs(beside) + 1e3 * curve.scale)]:
                raise FormulaError(
                    f"The formula has an infinite slope at u = {u:.10g}, so no convex function bounds it there. "
                    "Round it off, as (abs(u) + 0.01)^0.5 does for abs(u)^0.5."
                )
        for u, before, after, jump in zip(curve.breaks, left, right, curve.jumps(0), strict=True):
            if jump:
                raise FormulaError(
                    f"The formula jumps from {before:.10g} to {after:.10g} at u = {u:.10g}. A loss must be continuous."
                )

    def _refuse(self, u: float, reason: str) -> None:
        self.tree(constant(u))  # which points at the place, unless round-off hides it
        raise FormulaError(f"The formula {reason} at u = {u:.10g}. It must be finite for every u.")

    def of(self, a: float, b: float) -> Formula:
        """The formula of a·u + b."""
        if abs(a) != 1:
            line = Term("*", (number_term(a), VARIABLE))
        else:
            line = VARIABLE if a > 0 else Term("negative", (VARIABLE,))
        if b:
            line = Term("+" if b > 0 else "-", (line, number_term(abs(b))))
        return replace(self, term=with_symbols(self.term, {"u": line}))

    def times(self, factor: float) -> Formula:
        return replace(self, term=Term("*", (number_term(factor), self.term)))

    def joined(self, operator: str, other: Formula) -> Formula:
        """The sum or difference. A parameter is replaced by its number if the other gives its name another value."""
        first = self.keeping(self.parameters | other._values())
        second = other.keeping(other.parameters | self._values())
        term = Term(operator, (first.term, second.term))
        return Formula(term, first.parameters | second.parameters, "", self.is_printed or other.is_printed)

    def _values(self) -> dict[str, float]:
        """The value of each name that it uses: a parameter, or else a constant such as e."""
        named = {term.data for term in terms(self.term) if term.name == "symbol"}
        return {name: x for name, x in CONSTANTS.items() if name in named} | self.parameters

    def keeping(self, values: Mapping[str, Any]) -> Formula:
        """The formula in which only parameters with these names and values stay symbols."""
        kept = {name: x for name, x in self.parameters.items() if np.isscalar(values.get(name)) and values[name] == x}
        numbers = {name: number_term(x) for name, x in self.parameters.items() if name not in kept}
        return replace(self, term=with_symbols(self.term, numbers), parameters=kept)


def _operation(term: Term, x: list[Node]) -> Node:
    """The node of a term whose arguments are x. That of a condition is 1 where it holds, and 0 elsewhere."""
    match term.name:
        case "number":
            return constant(term.data)
        case "true":
            return constant(1)
        case "+":
            return linear([(1, x[0]), (1, x[1])])
        case "-":
            return minus(*x)
        case "negative":
            return negated(x[0])
        case "*":
            return product(*x)
        case "/":
            return product(x[0], raised(x[1], -1))
        case "^":
            p = as_constant(x[1])
            return apply("exp", product(x[1], _log(x[0]))) if p is None else _power(x[0], p)
        case "<":
            return _step(minus(x[1], x[0]))
        case "<=":
            return linear([(-1, _step(minus(*x)))], 1)
        case "max" | "or" | "pos":
            return _extreme("maximum", [*x, constant(0)] if term.name == "pos" else x)
        case "min" | "and":
            return _extreme("minimum", x)
        case "abs":
            return Node("abs", (x[0],)) if (level := as_constant(x[0])) is None else constant(abs(level))
        case "sign":
            return minus(_step(x[0]), _step(negated(x[0])))
        case "sqrt":
            return _power(x[0], 0.5)
        case "log":
            return _log(x[0])
        case "log2" | "log10":
            return linear([(1 / log(2 if term.name == "log2" else 10), _log(x[0]))])
        case "log1p":
            return _log(linear([(1, x[0])], 1))
        case "expm1":
            return linear([(1, apply("exp", x[0]))], -1)
        case "softplus":
            return apply("logistic", x[0])
        case "tanh":
            return linear([(2, apply("sigmoid", linear([(2, x[0])])))], -1)
        case "cosh" | "sinh":
            falling = apply("exp", negated(x[0]))
            return linear([(0.5, apply("exp", x[0])), (0.5 if term.name == "cosh" else -0.5, falling)])
    return apply(term.name, x[0])


def _power(x: Node, p: float) -> Node:
    """The root of an even power is a power of the absolute value."""
    if x.name == "raised" and x.data % 2 == 0 and not p.is_integer():
        return raised(Node("abs", x.args), x.data * p)
    return raised(x, p)


def _step(x: Node) -> Node:
    """1 where x is positive, and 0 elsewhere."""
    level = as_constant(x)
    return Node("if_positive", (x, constant(1), constant(0))) if level is None else constant(level > 0)


def _extreme(name: str, x: list[Node]) -> Node:
    numbers = [level for level in map(as_constant, x) if level is not None]
    if len(numbers) < len(x):
        return Node(name, tuple(x))
    return constant(max(numbers) if name == "maximum" else min(numbers))


def _log(x: Node) -> Node:
    """The logarithm of a sum of exponentials is one atom, which does not overflow and which cvxpy knows as convex."""
    offset, weighted = summands(x)
    if not weighted or offset < 0 or any(weight < 0 or node.name != "exp" for weight, node in weighted):
        return apply("log", x)
    exponents = [linear([(1, node.args[0])], log(weight)) for weight, node in weighted]
    rest = Node("log_sum_exp", tuple(exponents)) if len(exponents) > 1 else exponents[0]
    if not offset:
        return rest
    # log(c + exp(t)) = log c + log(1 + exp(t − log c))
    return linear([(1, apply("logistic", linear([(1, rest)], -log(offset))))], log(offset))
