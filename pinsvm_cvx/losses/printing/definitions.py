"""Losses, as text and as LaTeX that needs only amsmath."""

from math import inf
from typing import cast

from pinsvm_cvx.losses.convex.conic import Conic, Conjugate
from pinsvm_cvx.losses.convex.convex_curve import ConvexCurve
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.formulas.formula import Formula
from pinsvm_cvx.losses.function import ConvexFunction, Interval, Piece
from pinsvm_cvx.losses.printing import typesetting
from pinsvm_cvx.losses.printing.notation import Notation
from pinsvm_cvx.losses.trees.expression import Node, linear, nodes

_Part = tuple[ConvexFunction, str, str]  # a function that a formula refers to, its symbol and its variable


def formula(function: ConvexFunction | Difference, symbol: str = "L", variable: str = "u", latex: bool = False) -> str:
    """The definition of a function, with those of the parts that it names. LaTeX is for math mode."""
    write = Notation(latex)
    parts: list[_Part] = []
    definitions = [_definition(function, symbol, variable, write, parts)]
    for part in parts:  # the list grows while its members are defined
        definitions.append(_definition(*part, write, parts))
    if latex and len(definitions) > 1:
        return "\\begin{aligned}[t]\n" + " \\\\\n".join(f"& {line}" for line in definitions) + "\n\\end{aligned}"
    return "\n".join(definitions)


def in_symbols(given: Formula, domain: Interval, latex: bool = False) -> str:
    """The definition of a loss by its formula, followed by the values of its parameters."""
    write = Notation(latex)
    cases = typesetting.cases(given.term, write)
    if domain != (-inf, inf):
        cases = [(typesetting.written(given.term, write), write.interval(domain, "u")), (write["inf"], cases[-1][1])]
    values = [f"{typesetting.symbol(name, write)} = {write.number(x)}" for name, x in given.parameters.items()]
    settings = write.pick("\nwith ", r" \quad \text{with } ") + write.pick(", ", r",\ ").join(values) if values else ""
    return _cases("L(u) = ", cases, write) + settings


def describe(piece: Piece, variable: str = "u") -> str:
    """Where a piece lies, such as "u ≤ 0"."""
    return Notation(False).interval((piece.low, piece.high), variable) or f"all {variable}"


def _definition(function: ConvexFunction | Difference, symbol: str, x: str, write: Notation, parts: list[_Part]) -> str:
    """The definition of symbol(x). Each function that it refers to is named g1, g2, … and added to `parts`."""

    def named(part: ConvexFunction, variable: str = x) -> str:
        parts.append((part, write.pick(f"g{len(parts) + 1}", f"g_{{{len(parts) + 1}}}"), variable))
        return parts[-1][1]

    def with_names(node: Node, variable: str = x) -> Node:
        node = node._replace(args=tuple(with_names(arg, variable) for arg in node.args))
        return node._replace(data=named(node.data, variable)) if node.name == "call" else node

    if isinstance(function, Difference):
        return f"{symbol}({x}) = {named(function.convex)}({x}) {write['-']} {named(function.subtracted)}({x})"
    if isinstance(function, PLQ):
        cases = [(_polynomial(p, x, write), write.interval((p.low, p.high), x)) for p in function.pieces()]
    elif not isinstance(function, Conic):
        raise TypeError(f"There is no formula for a {type(function).__name__}.")
    elif isinstance(function, ConvexCurve):
        cases = [(write.expression(tree, x), write.interval((a, b), x)) for a, b, tree in function.curve.stretches]
    elif tree := _closed_form(function):
        cases = [(write.expression(with_names(tree), x), write.interval(function.domain, x))]
    elif solved := _solved(cast(Conjugate, function).primal, x, write):
        cases = solved
    else:
        L = cast(Conjugate, function).primal
        t = "u" if x != "u" else "t"
        product = Node("variable", (), f"{x}{write['times']}{t}")
        inner = write.expression(linear([(1, product), (-1, with_names(L.tree, t))]), t)
        over = write.interval(L.domain, t) or t
        body = write.pick(f"sup over {over} of [{inner}]", rf"\sup\limits_{{{over}}} \left[{inner}\right]")
        cases = [(body, write.interval(function.domain, x))]
    if function.domain != (-inf, inf):
        cases.append((write["inf"], write["otherwise"]))
    return _cases(f"{symbol}({x}) = ", cases, write)


def _polynomial(piece: Piece, x: str, write: Notation) -> str:
    return write.sum([(piece.a, write.power(x, 2)), (piece.b, x), (piece.c, "")])


def _cases(head: str, cases: list[tuple[str, str]], write: Notation) -> str:
    if len(cases) == 1:
        return head + cases[0][0]
    if write.latex:
        return (
            head + "\\begin{cases}\n" + " \\\\\n".join(f"{body}, & {when}" for body, when in cases) + "\n\\end{cases}"
        )
    width = max(len(body) for body, _ in cases)
    lines = [f"{body:<{width}}   {when if when == 'otherwise' else 'if ' + when}" for body, when in cases]
    return head + ("\n" + " " * len(head)).join(lines)


def _closed_form(function: Conic) -> Node | None:
    """The function's tree. A conjugate has one if it is an entropy."""
    if not isinstance(function, Conjugate):
        return function.tree
    entropy = function.entropy if not isinstance(function.primal, ConvexCurve) else None  # SymPy's is neater
    return entropy.tree() if entropy else None


def _solved(L: Conic, x: str, write: Notation) -> list[tuple[str, str]]:
    """The cases of the conjugate, if L comes from a formula and SymPy can invert its slope."""
    if not any(isinstance(node.data, ConvexCurve) for node in nodes(L.tree)):
        return []
    from pinsvm_cvx.losses.printing import symbolic

    cases = symbolic.conjugate_cases(L, symbolic.real(x))
    return [(symbolic.written(body, write.latex), write.interval(ends, x)) for body, ends in cases]
