"""Numbers, intervals and expression trees written as text or as LaTeX."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import inf, isclose

from pinsvm_cvx.losses.function import Interval
from pinsvm_cvx.losses.trees.expression import Node, summands

# Each symbol as text and as LaTeX.
_SYMBOLS = {
    "-": ("−", "-"),
    "<=": ("≤", r"\le"),
    ">=": ("≥", r"\ge"),
    "times": ("·", r"\,"),
    "(": ("(", r"\left("),
    ")": (")", r"\right)"),
    "inf": ("+∞", r"+\infty"),
    "otherwise": ("otherwise", r"\text{otherwise}"),
}
# Each rule of an expression: {x} is the list of arguments, and {0} and {1} are arguments in brackets if need be.
_RULES = {
    "maximum": ("max({x})", r"\max\left({x}\right)"),
    "minimum": ("min({x})", r"\min\left({x}\right)"),
    "abs": ("|{x}|", r"\left|{x}\right|"),
    "huber": ("huber({x}, M = {p})", r"\operatorname{{huber}}_{{{p}}}\left({x}\right)"),
    "exp": ("exp({x})", r"\exp\left({x}\right)"),
    "xexp": ("{0}·exp({x})", r"{0}\exp\left({x}\right)"),
    "log": ("log({x})", r"\log\left({x}\right)"),
    "logistic": ("log(1 + exp({x}))", r"\log\left(1 + \exp\left({x}\right)\right)"),
    "entr": ("{0}·log({x})", r"{0}\log\left({x}\right)"),  # its minus sign is written by `expression`
    "rel_entr": ("{0}·log({0}/{1})", r"{0}\log\frac{{{0}}}{{{1}}}"),
    "log_sum_exp": ("logsumexp({x})", r"\operatorname{{logsumexp}}\left({x}\right)"),
    "sigmoid": ("sigmoid({x})", r"\operatorname{{sigmoid}}\left({x}\right)"),
    **{
        name: (name + "({x})", rf"\operatorname{{{{{name}}}}}\left({{x}}\right)")
        for name in ("atan", "erf", "sin", "cos")
    },
    "norm": ("‖({x})‖_{p}", r"\left\|\left({x}\right)\right\|_{{{p}}}"),
}


def as_limit(end: float) -> float:
    """The end of a conjugate's domain as it is printed. A slope that tends to 0 is estimated as some 1e-150."""
    return end if abs(end) > 1e-70 else 0.0


@dataclass(frozen=True)
class Notation:
    """A writer of plain text or of LaTeX. Indexing it gives a symbol, as in write["<="]."""

    latex: bool

    def pick(self, text: str, latex: str) -> str:
        return latex if self.latex else text

    def __getitem__(self, symbol: str) -> str:
        return _SYMBOLS[symbol][self.latex]

    def number(self, x: float) -> str:
        """Ten digits, or a fraction where that is exact and the digits would not end."""
        if x < 0:
            return self["-"] + self.number(-x)
        digits, ratio = f"{x + 0.0:.10g}", Fraction(x).limit_denominator(1000)
        if len(digits) > 9 and x < 1e3 and isclose(ratio, x, rel_tol=1e-13):
            return self.pick(str(ratio), rf"\tfrac{{{ratio.numerator}}}{{{ratio.denominator}}}")
        mantissa, _, exponent = digits.partition("e")
        if self.latex and exponent:
            return rf"{mantissa} \cdot 10^{{{int(exponent)}}}".removeprefix(r"1 \cdot ")
        return digits

    def sum(self, terms: Iterable[tuple[float, str]]) -> str:
        """Σ weight·term, where the empty term is 1."""
        text = ""
        for weight, term in terms:
            if not weight:
                continue
            body = self._multiple(abs(weight), term)
            sign = self["-"] if weight < 0 else "+"
            text += f" {sign} {body}" if text else sign.strip("+") + body
        return text or "0"

    def _multiple(self, factor: float, term: str) -> str:
        size = self.number(factor)
        if not term:
            return size
        if size == "1":
            return term
        return (f"({size})" if "/" in size else size) + self["times"] + term

    def power(self, base: str, p: float) -> str:
        exponent = self.number(p)
        if self.latex:
            return f"{base}^{{{exponent}}}".replace(r"\tfrac", r"\frac")
        if p == 2:
            return f"{base}²"
        return f"{base}^({exponent})" if "/" in exponent or p < 0 else f"{base}^{exponent}"

    def interval(self, ends: Interval, variable: str, unit: str = "") -> str:
        """The condition low·unit ≤ variable ≤ high·unit; empty for the whole line."""
        low, high = (self.sum([(as_limit(end), unit)]) if abs(end) < inf else "" for end in ends)
        if low and high:
            return f"{variable} = {low}" if ends[0] == ends[1] else f"{low} {self['<=']} {variable} {self['<=']} {high}"
        if low:
            return f"{variable} {self['>=']} {low}"
        return f"{variable} {self['<=']} {high}" if high else ""

    def bracketed(self, node: Node, variable: str) -> str:
        text = self.expression(node, variable)
        bare = node.name in ("abs", "maximum", "minimum") or not node.args
        return text if bare else self["("] + text + self[")"]

    def expression(self, node: Node, variable: str) -> str:
        constant, terms = summands(node)
        written = [(-w if term.name == "entr" else w, self._term(term, variable)) for w, term in terms]
        leads = constant > 0 and all(weight < 0 for weight, _ in written)  # 1 − s, not −s + 1
        return self.sum([(constant, ""), *written] if leads else [*written, (constant, "")])

    def _term(self, node: Node, variable: str) -> str:
        if node.name == "variable":
            return node.data or variable
        x = ", ".join(self.expression(arg, variable) for arg in node.args)
        if node.name == "call":
            return f"{node.data}{self['(']}{x}{self[')']}"
        factors = [self.bracketed(arg, variable) for arg in node.args]
        if node.name == "product":
            parts = (
                self.bracketed(arg, variable) if arg.name == "sum" else self._term(arg, variable) for arg in node.args
            )
            return self["times"].join(parts)
        if node.name in ("power", "raised"):
            return self.power(factors[0], node.data)
        p = "" if node.data is None else self.number(node.data)
        return _RULES[node.name][self.latex].format(*factors, x=x, p=p)
