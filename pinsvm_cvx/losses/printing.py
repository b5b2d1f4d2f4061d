"""Losses and their dual problems, as text and as LaTeX that needs only amsmath."""

import re
from math import inf
from typing import cast

from pinsvm_cvx.losses import typesetting
from pinsvm_cvx.losses.conic import Conic, Conjugate
from pinsvm_cvx.losses.convex_curve import ConvexCurve
from pinsvm_cvx.losses.expression import Node, linear
from pinsvm_cvx.losses.formula import Formula
from pinsvm_cvx.losses.function import ConvexFunction, Difference, Interval, Piece
from pinsvm_cvx.losses.notation import Notation
from pinsvm_cvx.losses.plq import PLQ
from pinsvm_cvx.losses.smooth import nodes
from pinsvm_cvx.reporting.text import latex_text, terminal_text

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
        cases.append((write["inf"], write.pick("otherwise", r"\text{otherwise}")))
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
    from pinsvm_cvx.losses import symbolic

    cases = symbolic.conjugate_cases(L, symbolic.real(x))
    return [(symbolic.written(body, write.latex), write.interval(ends, x)) for body, ends in cases]


def dual_problem(
    function: ConvexFunction | Difference,
    *,
    C: float,
    R: float | None = None,
    fit_intercept: bool = True,
    weighted: bool = False,
    name: str = "",
    latex: bool = False,
) -> str:
    """The dual of min ½‖w‖² + Σ C_i L(u_i), where `function` is L with any spread bound R already in its domain.

    For a difference of convex functions it is the dual of one step of the concave-convex procedure.
    The LaTeX is an align* environment.
    """
    write = Notation(latex)
    pick, minus = write.pick, write["-"]
    lam, C_i, total = pick("λ_i", r"\lambda_i"), "C_i" if weighted else "C", pick("Σ ", r"\sum_i ")
    local = isinstance(function, Difference)
    L = function.convex if isinstance(function, Difference) else function
    conjugate, star = L.conjugate(), pick("L*", "L^*")
    tilted = f"{lam} + {C_i}{write['times']}" + pick("δ_i", r"\delta_i") if local else lam
    ratio = pick(f"λ_i/{C_i}", rf"\frac{{{lam}}}{{{C_i}}}") + (pick(" + δ_i", r" + \delta_i") if local else "")

    quadratic = pick("½ Σ Σ λ_i λ_j y_i y_j", r"\tfrac12 \sum_{i,j} \lambda_i \lambda_j y_i y_j") + " K(x_i, x_j)"
    if isinstance(conjugate, PLQ) and len(conjugate.pieces()) == 1 and not local:
        _, _, a, b, c = conjugate.pieces()[0]
        squares = total + pick(f"λ_i²/{C_i}", rf"\frac{{\lambda_i^2}}{{{C_i}}}")
        terms = [(1 - b, total + lam), (-1, quadratic), (-a, squares), (-c, total + C_i)]
    else:
        terms = [(1, total + lam), (-1, quadratic), (-1, f"{total}{C_i} {star}{write['(']}{ratio}{write[')']}")]
    constraints = [f"{total}y_i {lam} = 0"] if fit_intercept else []
    constraints += filter(None, [write.interval(conjugate.domain, tilted, C_i)])

    def words(text: str) -> str:
        return pick(terminal_text(text), rf"\text{{{latex_text(text)}}}")

    settings = [f"C = {write.number(C)}"]
    settings += ["C_i = C" + pick(" × ", r" \times ") + words("the row's weight")] if weighted else []
    settings += [f"R = {write.number(R)}"] if R is not None and R < inf else []
    rows = [("dual of", words(name))] if name else []
    rows += [("maximise", write.sum(terms))]
    rows += [("" if k else "subject to", constraint) for k, constraint in enumerate(constraints)]
    rows += [("with", pick(", ", r", \quad ").join(settings))]
    rows += [("conjugate", formula(conjugate, star, "s", latex)), ("loss", formula(L, "L", "u", latex))]
    if isinstance(function, Difference):
        rows += [("less", formula(function.subtracted, "H", "u", latex))]
        slope = pick("δ_i ∈ ∂H(u_i)", r"\delta_i \in \partial H(u_i)")
        rows += [("step", slope + words(" at the previous step of the concave-convex procedure"))]
    f = f"f(x) = {total}{lam} y_i K(x_i, x)" + (" + b" if fit_intercept else "")
    rows += [("classifier", f + pick(",  ", r", \quad ") + f"u_i = 1 {minus} y_i f(x_i)")]
    if latex:
        lines = [rf"\text{{{label}}} \quad & {re.sub('^-', '{-}', body)}" for label, body in rows]
        return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"
    return "\n".join(f"{label:<12}" + body.replace("\n", "\n" + " " * 12) for label, body in rows)
