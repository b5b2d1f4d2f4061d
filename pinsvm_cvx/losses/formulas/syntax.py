"""Reading the text of a formula into a tree of terms. Nothing in the text is ever run."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from pinsvm_cvx.reporting.escaping import terminal_text

# Trees are walked by recursion and their derivatives grow fast, so a formula's size is limited.
MOST_CHARACTERS, MOST_DEPTH, MOST_OPERATIONS = 2000, 25, 100
_QUOTED = 60  # characters to each side of an error's place
FUNCTIONS = (
    *("abs", "atan", "cos", "cosh", "erf", "exp", "expm1", "log", "log1p", "log2", "log10", "max", "min", "pos"),
    *("sigmoid", "sign", "sin", "sinh", "softplus", "sqrt", "tanh"),
)
COMPARISONS = ("<", "<=")
CONDITIONS = (*COMPARISONS, "and", "or", "true")
_SYNONYMS = {"ln": "log", "arctan": "atan", "maximum": "max", "minimum": "min", "relu": "pos", "sgn": "sign"}
_SPELLINGS = {"**": "^", "−": "-", "–": "-", "·": "*", "×": "*", "≤": "<=", "≥": ">=", "&": "and", "[": "(", "]": ")"}
_KEYWORDS = ("if", "else", "and", "or", "True")
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<sign>\*\*|[<>=!]=|[²³])"
    r"|(?P<name>[^\W\d²³][^\W²³]*)"
    r"|\S"  # any other character is a sign
)


class FormulaError(ValueError):
    """A formula that cannot be read, or that gives no loss."""


class Term(NamedTuple):
    """An operator, function or "if" with its arguments; or a "number" or "symbol" with its `data`.

    `place` is the range of the term's characters in the text.
    """

    name: str
    args: tuple[Term, ...] = ()
    data: Any = None
    place: tuple[int, int] = (0, 0)


def number_term(x: float) -> Term:
    return Term("number", (), float(x)) if x >= 0 else Term("negative", (number_term(-x),))


def terms(term: Term) -> Iterator[Term]:
    """The term and all below it, from left to right."""
    yield term
    for arg in term.args:
        yield from terms(arg)


def with_symbols(term: Term, symbols: dict[str, Term]) -> Term:
    """The term with others in the place of some symbols."""
    if term.name == "symbol":
        return symbols.get(term.data, term)
    return term._replace(args=tuple(with_symbols(arg, symbols) for arg in term.args))


def normal_name(name: str) -> str:
    """Python spells keyword arguments in this normal form, in which µ is μ."""
    return unicodedata.normalize("NFKC", name)


def error_at(text: str, place: tuple[int, int], reason: str) -> FormulaError:
    """An error in one line, which quotes the formula with the place marked."""
    start, end = place
    before = text[:start] if start <= _QUOTED else "…" + text[start - _QUOTED : start]
    after = text[end:] if len(text) - end <= _QUOTED else text[end : end + _QUOTED] + "…"
    marked = terminal_text(" ".join(f"{before}»{text[start:end]}«{after}".split()))
    return FormulaError(f"In the formula {marked}, at column {start + 1}: {reason}")


class _Token(NamedTuple):
    kind: str
    word: str
    place: tuple[int, int]


@lru_cache(maxsize=256)
def parse(text: str) -> Term:
    """The tree of a formula."""
    if len(text) > MOST_CHARACTERS:
        raise FormulaError(f"A formula may have {MOST_CHARACTERS:,} characters, and this one has {len(text):,}.")
    return _Parser(text).formula()


class _Parser:
    """Recursive descent, with one method for each level of precedence, the loosest first."""

    def __init__(self, text: str) -> None:
        self.text, self.position, self.depth = text, 0, 0
        self.tokens = []
        for match in _TOKEN.finditer(text):
            kind = "sign" if match[0] in _KEYWORDS else match.lastgroup or "sign"
            self.tokens.append(_Token(kind, _SPELLINGS.get(match[0], match[0]), match.span()))
        self.tokens.append(_Token("end", "", (len(text), len(text))))

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self, *words: str) -> str:
        """Pass over the next token if it is one of these."""
        if (word := self.next.word) not in words:
            return ""
        self.position += 1
        return word

    def fail(self, place: tuple[int, int], reason: str) -> NoReturn:
        raise error_at(self.text, place, reason)

    def expect(self, word: str, wanted: str) -> None:
        if not self.take(word):
            self.refuse_next(wanted)

    def refuse_next(self, wanted: str) -> NoReturn:
        if self.next.kind in ("name", "number") or self.next.word == "(":
            self.fail(self.next.place, "an operator is missing before this. Write a product with *, as in 2*u.")
        if self.next.word in ("=", "==", "!="):
            self.fail(self.next.place, "a formula is the right-hand side alone, and compares with <, <=, > or >=.")
        self.fail(self.next.place, f"expected {wanted}.")

    def joined(self, name: str, *args: Term, start: int | None = None) -> Term:
        """A term that ends with the last token taken. Conditions and numbers must each be where they belong."""
        for k, arg in enumerate(args):
            self.check_kind(arg, is_condition=name in ("and", "or") or (name == "if" and k == 0))
        start = min(arg.place[0] for arg in args) if start is None else start
        term = Term(name, args, None, (start, self.tokens[self.position - 1].place[1]))
        if _height(term) > MOST_OPERATIONS:
            self.fail(term.place, f"more than {MOST_OPERATIONS} operations follow one another.")
        return term

    def check_kind(self, term: Term, is_condition: bool) -> None:
        if is_condition and term.name not in CONDITIONS:
            self.fail(term.place, "expected a condition, such as u < 0.")
        if not is_condition and term.name in CONDITIONS:
            self.fail(term.place, "a condition is not a number. Write pieces as `u if u > 0 else 0`.")

    def formula(self) -> Term:
        term = self.pieces()
        if self.next.kind != "end":
            self.refuse_next("an operator or the end of the formula")
        self.check_kind(term, is_condition=False)
        return term

    def nested(self, read: Callable[[], Term]) -> Term:
        self.depth += 1
        if self.depth > MOST_DEPTH:
            self.fail(self.next.place, f"it is nested more than {MOST_DEPTH} deep.")
        term = read()
        self.depth -= 1
        return term

    def chain(self, read: Callable[[], Term], *operators: str) -> Term:
        term = read()
        while operator := self.take(*operators):
            term = self.joined(operator, term, read())
        return term

    def pieces(self) -> Term:
        term = self.condition()
        if not self.take("if"):
            return term
        condition = self.condition()
        self.expect("else", "`else` and the value where the condition fails")
        return self.joined("if", condition, term, self.nested(self.pieces))

    def condition(self) -> Term:
        return self.chain(lambda: self.chain(self.comparison, "and"), "or")

    def comparison(self) -> Term:
        """a > b is stored as b < a, and a < b < c as a < b and b < c."""
        left, found = self.sum(), None
        while sign := self.take("<", "<=", ">", ">="):
            right = self.sum()
            lesser, greater = (left, right) if "<" in sign else (right, left)
            link = self.joined(sign.replace(">", "<"), lesser, greater)
            found = self.joined("and", found, link) if found else link
            left = right
        return found or left

    def sum(self) -> Term:
        return self.chain(lambda: self.chain(self.signed, "*", "/"), "+", "-")

    def signed(self) -> Term:
        start = self.next.place[0]
        if sign := self.take("-", "+"):
            term = self.nested(self.signed)
            return self.joined("negative", term, start=start) if sign == "-" else term
        term = self.atom()
        if raised := self.take("²", "³"):
            term = self.joined("^", term, number_term(int(normal_name(raised))), start=start)
        return self.joined("^", term, self.nested(self.signed)) if self.take("^") else term

    def atom(self) -> Term:
        kind, word, place = self.next
        if self.take("("):
            term = self.nested(self.pieces)
            self.expect(")", f"the ) that closes the bracket at column {place[0] + 1}")
            return term._replace(place=(place[0], self.tokens[self.position - 1].place[1]))
        if self.take("|"):
            term = self.nested(self.sum)
            self.expect("|", f"the | that closes the one at column {place[0] + 1}")
            return self.joined("abs", term, start=place[0])
        if self.take("True"):
            return Term("true", place=place)
        if kind not in ("number", "name"):
            self.fail(place, "expected a number, u, a parameter or a function.")
        self.position += 1
        if kind == "number":
            return Term("number", (), float(word), place)
        if self.next.word == ".":
            self.fail(place, "functions have no prefix. Write exp(u), not np.exp(u).")
        if self.take("("):
            return self.call(_SYNONYMS.get(word.lower(), word.lower()), place)
        return Term("symbol", (), normal_name(word), place)

    def call(self, name: str, place: tuple[int, int]) -> Term:
        known = (*FUNCTIONS, "piecewise", "where")
        if name not in known:
            close = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
            self.fail(place, f"unknown function.{close} A product needs *, and the functions are {', '.join(known)}.")
        read = self.case if name == "piecewise" else self.pieces
        args = [self.nested(read)]
        while self.take(","):
            args.append(self.nested(read))
        self.expect(")", f"the ) that closes {name}(")
        if name == "piecewise":
            return self.chosen_by_cases(args)
        count = {"where": 3, "max": max(2, len(args)), "min": max(2, len(args))}.get(name, 1)
        if len(args) != count:
            wanted = {1: "one argument", 2: "two arguments or more", 3: "a condition and two values"}[count]
            self.fail(place, f"{name} takes {wanted}.")
        return self.joined("if" if name == "where" else name, *args, start=place[0])

    def chosen_by_cases(self, cases: list[Term]) -> Term:
        """Piecewise(...) as nested "if" terms."""
        term, condition = cases[-1].args
        if condition.name != "true":
            self.fail(condition.place, "the last piece must have the condition True, so that every u has one.")
        for case in reversed(cases[:-1]):
            value, condition = case.args
            term = self.joined("if", condition, value, term)
        return term

    def case(self) -> Term:
        wanted = "a pair (value, condition)"
        self.expect("(", wanted)
        value = self.pieces()
        self.expect(",", wanted)
        condition = self.condition()
        self.expect(")", wanted)
        self.check_kind(value, is_condition=False)
        return Term("case", (value, condition))


def _height(term: Term) -> int:
    return 1 + max(map(_height, term.args), default=0)
