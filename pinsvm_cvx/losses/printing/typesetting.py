"""A formula written as text or as LaTeX, with its parameters as symbols and its terms in the order given."""

import re
import unicodedata

from pinsvm_cvx.losses.formulas.syntax import Term
from pinsvm_cvx.losses.printing.notation import Notation
from pinsvm_cvx.reporting.escaping import latex_text

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)


def _greek_letter(name: str) -> str:
    spelt = name.upper().replace("LAMBDA", "LAMDA")  # as Unicode has it
    return unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {spelt}")


GREEK = {name: _greek_letter(name) for name in _GREEK.split()}
_LETTERS = {spelling: name for name, letter in GREEK.items() for spelling in (name, letter)}
_LETTERS |= {"lam": "lambda", "eps": "epsilon"}
_PRECEDENCE = {"if": 0, "or": 1, "and": 2, "<": 3, "<=": 3, "+": 4, "-": 4, "*": 5, "/": 5, "negative": 5, "^": 6}
_TIGHTEST = 7


def letter_and_index(name: str) -> tuple[str, str] | None:
    """("tau", "1") for tau1, tau_1 and τ1; None for a name that is a word."""
    match = re.fullmatch(r"([^_\d]+)(?:_?([0-9]+)|_([A-Za-z]+))?", name)
    if match and (match[1] in _LETTERS or re.fullmatch("[A-Za-z]", match[1])):
        return _LETTERS.get(match[1], match[1]), match[2] or match[3] or ""
    return None


def symbol(name: str, write: Notation) -> str:
    """In LaTeX, tau1 and tau_1 are τ with an index."""
    if not write.latex:
        return name
    if not (found := letter_and_index(name)):
        return rf"\text{{{latex_text(name)}}}"
    letter, index = found
    return (f"\\{letter}" if letter in GREEK else letter) + (f"_{{{index}}}" if index else "")


def cases(term: Term, write: Notation) -> list[tuple[str, str]]:
    """Each piece with its condition, in the order in which they are tried."""
    if term.name != "if":
        return [(written(term, write), write["otherwise"])]
    return [(written(term.args[1], write), written(term.args[0], write)), *cases(term.args[2], write)]


def written(term: Term, write: Notation, least: int = 0) -> str:
    """The term, in brackets if it binds less tightly than `least`."""
    body = _body(term, write)
    precedence = _PRECEDENCE.get(term.name, _TIGHTEST)
    if term.name == "number" and not re.fullmatch(r"[\d.]+", body):  # it is written as 1/3 or 2·10⁻⁹
        precedence = _PRECEDENCE["*"]
    return write["("] + body + write[")"] if precedence < least else body


def _body(term: Term, write: Notation) -> str:
    name, args, own = term.name, term.args, _PRECEDENCE.get(term.name, 0)
    match name:
        case "number":
            return write.number(term.data)
        case "symbol":
            return symbol(term.data, write)
        case "true":
            return write.pick("True", r"\text{true}")
        case "negative":
            return write["-"] + written(args[0], write, own + (args[0].name == "negative"))
        case "+" if args[1].name == "negative":
            return _body(Term("-", (args[0], *args[1].args)), write)
        case "if" if write.latex:
            rows = (f"{body}, & {when}" for body, when in cases(term, write))
            return r"\begin{cases}" + r" \\ ".join(rows) + r"\end{cases}"
        case "if":
            return f"{written(args[1], write, 1)} if {written(args[0], write)} else {written(args[2], write)}"
        case "/" if write.latex:
            return rf"\frac{{{written(args[0], write)}}}{{{written(args[1], write)}}}"
        case "^":
            base = written(args[0], write, _TIGHTEST)
            if args[1].name == "number":
                return write.power(base, args[1].data)
            return write.pick(f"{base}^{written(args[1], write, _TIGHTEST)}", f"{base}^{{{written(args[1], write)}}}")
        case _ if name in _PRECEDENCE:
            signs = {"*": write["times"], "/": "/", "-": f" {write['-']} ", "<=": f" {write['<=']} "}
            sign = signs.get(name, rf" \text{{ {name} }} " if write.latex and name.isalpha() else f" {name} ")
            left, right = written(args[0], write, own), written(args[1], write, own + 1)
            if write.latex and name == "*" and right[0].isdigit():
                sign = r" \cdot "
            return left + sign + right
    x = ", ".join(written(arg, write) for arg in args)
    if name == "abs":
        return write.pick(f"|{x}|", rf"\left|{x}\right|")
    if write.latex and name == "sqrt":
        return rf"\sqrt{{{x}}}"
    return write.pick(name, rf"\operatorname{{{name}}}") + write["("] + x + write[")"]
