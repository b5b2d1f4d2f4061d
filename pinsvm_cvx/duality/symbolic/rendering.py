"""Indexed formulas as text, or as LaTeX that needs only amsmath."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import ONE, Domain, Expr, Letter, Relation
from pinsvm_cvx.losses.printing.notation import Notation
from pinsvm_cvx.losses.printing.typesetting import GREEK
from pinsvm_cvx.reporting.escaping import latex_text, terminal_text

NEW = "new"  # in the place of an index: the point x at which a function is evaluated
WHOLE = "whole"  # in the place of an index: the vector itself
_SUBSCRIPTS = str.maketrans("0123456789+-", "₀₁₂₃₄₅₆₇₈₉₊₋")
_SIGNS = {"<=": ("≤", r"\le"), ">=": ("≥", r"\ge"), "<": ("<", "<"), ">": (">", ">"), "=": ("=", "=")}
_SUMS = (al.Total, al.Gram, al.Product, al.Adjoint, al.Largest, al.ClassSum, al.ClassMaximum)
_CLASSES = Domain.of("", "classes", None, None)
_ROLES = ("parameter", "count", "data", "multiplier", "variable")  # in the order of a product's factors


class Writer:
    """Writes formulas in one notation.

    Most methods take the `index` in use, such as "i", and `bound`, the indices that a new sum may not take.
    """

    def __init__(self, latex: bool, value: Callable[[Expr], float] | None = None, has_classes: bool = False) -> None:
        self.value = value  # of a formula in the parameters, so that no denominator is written as a negative number
        self.latex, self.notation = latex, Notation(latex)
        self.pick, self.minus = self.notation.pick, self.notation["-"]
        self.argument = "u"  # the name of T
        self.class_index, self.reserved = "k", "kl" * has_classes

    def words(self, text: str) -> str:
        return rf"\text{{{latex_text(text)}}}" if self.latex else terminal_text(text)

    def name(self, name: str) -> str:
        stem = name.rstrip("'")
        primes = self.pick("′", "'") * (len(name) - len(stem))
        if stem in GREEK:
            return self.pick(GREEK[stem], r"\varepsilon" if stem == "epsilon" else "\\" + stem) + primes
        return (stem if re.fullmatch(r"[A-Za-z]|[0-9]+|[-+]", stem) else self.words(stem)) + primes

    def indexed(self, name: str, tag: str, *indices: str) -> str:
        index = "".join(index for index in indices if index not in (WHOLE, NEW))
        tag = tag.replace(al.EACH_CLASS, self.class_index)
        tags = [self.name(part) for part in tag.split(",") if part]
        if not self.latex and not index and re.fullmatch(r"[0-9+-]+", tag):
            name, tags = name + tag.translate(_SUBSCRIPTS), []
        below = ",".join([*tags, index] if index else tags)
        return _subscripted(name, below) if below else name

    def letter(self, x: Letter, index: str = WHOLE) -> str:
        if x.role == "variable" and x.function:
            return f"{self.indexed(self.name(x.name), x.tag)}({self.letter(x.points, index)})"
        if x.name == "K":
            point = self.indexed("x", "", index)
            return f"K({point}, {point})"
        written = self.indexed(self.name(x.name), x.tag, "" if x.domain is ONE else index)
        is_conjugate = x.role == "function" and x.function and x.function.primal
        return written + (self.pick("*", "^*") if is_conjugate else "")

    def index_for(self, domain: Domain, bound: str = "") -> str:
        if domain is ONE or domain.over == "features":
            return WHOLE
        choices = "ijklpq" if domain.over == "rows" else "jklpq"
        return next(index for index in choices if index not in bound + self.reserved)

    def domain(self, domain: Domain) -> str:
        return self.indexed(self.name(domain.name), domain.tag)

    def member(self, index: str, domain: Domain) -> str:
        return index + (self.pick("∈", r" \in ") + self.domain(domain) if domain.name else "")

    def over(self, domain: Domain, *indices: str, sign: str = "sum") -> str:
        """Σ or max, with its indices. In text, a sum over i on the training rows is a bare Σ."""
        below = self.member(",".join(indices), domain)
        if self.latex:
            return rf"\{sign}_{{{below}}} "
        if sign == "sum" and not domain.name and indices[0] == "i":
            return "Σ " * len(indices)
        return _subscripted("max" if sign == "max" else "Σ", below) + " "

    def bracketed(self, text: str, left: str = "(", right: str = ")") -> str:
        if not self.latex:
            return left + text + right
        left, right = (r"\|" if sign == "‖" else sign for sign in (left, right))
        size = ("Bigl", "Bigr") if re.search(r"\\sum|\\frac|\\Big", text) else None
        return rf"\{size[0]}{left}{text}\{size[1]}{right}" if size else left + text + right

    def __call__(self, e: Any, index: str = WHOLE, bound: str = "") -> str:
        return " ".join(self.terms([sp.sympify(e)], index, bound))

    def terms(self, formulas: Iterable[Expr], index: str = WHOLE, bound: str = "") -> list[str]:
        """The terms of a sum, each but the first with its sign, so that a line may break between them."""
        bound += index if len(index) == 1 else ""
        written: list[str] = []
        sums = (sorted(map(self._oriented, sp.Add.make_args(e)), key=_place_in_a_sum) for e in formulas)
        for term in chain.from_iterable(sums):
            is_negative = term.as_coeff_Mul()[0].is_negative
            body = self._product(-term if is_negative else term, index, bound)
            sign = self.minus if is_negative else "+"
            written.append(f"{sign} {body}" if written else sign.strip("+") + body)
        return written or ["0"]

    def _oriented(self, term: Expr) -> Expr:
        """The term with its bracketed denominators positive: −1/(p − 1) is 1/(1 − p) for p < 1."""
        for x in sp.Mul.make_args(term) if self.value else ():
            is_bracket = x.is_Pow and x.exp == -1 and x.base.is_Add and _role(x) <= 0
            if is_bracket and self.value and self.value(x.base) < 0:
                term = -term / x / -x.base
        return term

    def _product(self, e: Expr, index: str, bound: str) -> str:
        if e.is_infinite:
            return self.pick("∞", r"\infty")
        number, rest = e.as_coeff_Mul()
        for x in sp.Mul.make_args(rest) if rest.is_Mul else ():
            if x.is_Add and _role(x) <= 0 and (content := x.primitive()[0]) == sp.S.Half:  # (1 − D)/2
                number, rest = number * content, rest / x * (x / content)
        factors = sorted((x for x in sp.Mul.make_args(rest) if x != 1), key=_place_in_a_product)
        below = [1 / x for x in factors if x.is_Pow and x.exp.is_negative]
        above = [x for x in factors if not (x.is_Pow and x.exp.is_negative)]
        if _is_decimal(number):
            above.insert(0, sp.Float(number))
        else:
            if number.p != 1:
                above.insert(0, sp.Integer(number.p))
            if number.q != 1:
                below.insert(0, sp.Integer(number.q))
        return self._fraction(above, below, index, bound) if below else self._joined(above, index, bound)

    def _fraction(self, above: list[Expr], below: list[Expr], index: str, bound: str) -> str:
        """Long factors follow the fraction, as in ½ Σ λ_i², unless a variable stands below."""
        is_long = any(x.has(*_SUMS, al.Norm, al.Maximum, al.Call) or isinstance(x, al.Square | al.XLogX) for x in above)
        is_long = is_long and not any(map(al.has_variables, below))
        front, back = sp.sift(above, lambda x: not (is_long and (x.atoms(sp.Function) or al.varies(x))), binary=True)
        if self.latex:
            top, bottom = (
                self(x[0], index, bound) if len(x) == 1 else self._joined(x, index, bound) for x in (front, below)
            )
            fraction = rf"\{'t' * all(x.is_number for x in front + below)}frac{{{top}}}{{{bottom}}}"
        else:
            top, bottom = self._joined(front, index, bound), self._joined(below, index, bound)
            fraction = f"{top}/({bottom})" if len(below) > 1 else f"{top}/{bottom}"
            fraction = {"1/2": "½", "1/4": "¼"}.get(fraction, f"({fraction})" if back else fraction)
        return f"{fraction} {self._joined(back, index, bound)}" if back else fraction

    def _joined(self, factors: list[Expr], index: str, bound: str) -> str:
        """A product. In text, single symbols stand close together, as in τC; in LaTeX, words get a dot between them."""
        text, is_short, is_word = "", False, False
        for k, x in enumerate(factors):
            written = self._factor(x, index, bound)
            if x.is_Add or (k < len(factors) - 1 and self._ends_in_a_sum(x, written)):
                written = self.bracketed(written)
            was_short, is_short = is_short, x.is_number or x.is_Add or bool(re.fullmatch(r"\w[₀-₉₊₋′²]*", written))
            is_close = was_short and is_short and not self.latex
            was_word, is_word = is_word, self.latex and written.startswith(r"\text")
            text += ("" if not text or is_close else r" \cdot " if is_word or was_word else " ") + written
        return text or "1"

    @staticmethod
    def _ends_in_a_sum(x: Expr, written: str) -> bool:
        return isinstance(x, _SUMS) and written.startswith(("Σ", r"\sum", "max", r"\max"))

    def _raised(self, base: Expr, power: Expr, index: str, bound: str) -> str:
        written = self(base, index, bound)
        if power == sp.S.Half:
            return self.pick("√" + (written if base.is_Atom else f"({written})"), rf"\sqrt{{{written}}}")
        if not (base.is_Symbol or isinstance(base, al.Maximum | al.Norm | al.Absolute | sp.Max | sp.Abs)):
            written = self.bracketed(written)
        exponent = self(power, index, bound)
        if self.latex:
            return f"{written}^{{{exponent}}}"
        return written + ("²" if power == 2 else f"^{exponent}" if len(exponent) == 1 else f"^({exponent})")

    def _factor(self, e: Expr, index: str, bound: str) -> str:
        if e == al.T:
            return self.argument
        if isinstance(e, Letter):
            return self.letter(e, index)
        if e.is_Number:
            return self.notation.number(float(e))
        if e.is_Add:
            return self(e, index, bound)
        if e.is_Pow or isinstance(e, al.Square):
            return self._raised(e.args[0], e.exp if e.is_Pow else sp.Integer(2), index, bound)
        if isinstance(e, al.Total | al.Largest):
            return self._reduction(e, bound)
        if isinstance(e, al.Product | al.Adjoint):
            return self._matrix_product(e, index, bound)
        if isinstance(e, al.Gram):
            return self._gram(e, bound)
        if isinstance(e, al.ClassSum | al.ClassMaximum):
            return self._over_classes(e, index, bound)
        if isinstance(e, al.Norm):
            return self._norm(e, index, bound)
        if isinstance(e, al.Absolute | sp.Abs):
            return self.bracketed(self(e.args[0], index, bound), "|", "|")
        if isinstance(e, al.Call):
            return self.letter(e.args[0]) + self.bracketed(self(e.args[1], index, bound))
        if isinstance(e, al.XLogX):
            x = e.args[0]
            factor = self(x, index, bound)
            is_compound = x.is_Add or "/" in factor
            return f"{self.bracketed(factor) if is_compound else factor} {self._factor(sp.log(x), index, bound)}"
        if not e.args:
            return self.pick(str(e).replace("pi", "π").replace("E", "e"), sp.latex(e))
        name = {al.Maximum: "max", al.Minimum: "min"}.get(type(e), type(e).__name__.lower())
        return self.pick(name, rf"\operatorname{{{name}}}") + self.bracketed(
            ", ".join(self(x, index, bound) for x in e.args)
        )

    def _norm(self, e: al.Norm, index: str, bound: str) -> str:
        if gram := _as_gram(e):
            return self._raised(gram, sp.S.Half, index, bound)
        p = e.args[0]
        inside = ", ".join(self._vector(v, domain, bound) for v, domain in e.blocks)
        if len(e.blocks) > 1:
            inside = self.bracketed(inside)
        if isinstance(p, al.MatrixNorm):
            inside = self.pick("mat", r"\operatorname{mat}") + self.bracketed(inside)
            below = {"nuclear": "*", "spectral": "2"}[p.name]
        else:
            below = "" if p == 2 else self(p)
        return self.bracketed(inside, "‖", "‖") + (self.pick(f"_{below}", f"_{{{below}}}") if below else "")

    def _over_classes(self, e: Expr, index: str, bound: str) -> str:
        outer, self.class_index = self.class_index, e.args[1].name
        sign, body = "sum" if isinstance(e, al.ClassSum) else "max", self(e.args[0], index, bound)
        written = self.over(_CLASSES, self.class_index, sign=sign) + (
            self.bracketed(body) if e.args[0].is_Add else body
        )
        self.class_index = outer
        return written

    def _is_whole(self, e: Expr) -> bool:
        """Whether a vector can be written without an index, as w = Σ λ_i φ(x_i) and A λ can."""
        if isinstance(e, Letter):
            return not e.function
        if isinstance(e, al.Adjoint | al.Product):
            M, v, _ = e.args
            if M.function:
                return isinstance(e, al.Adjoint) and M.function.kind != "expansion"
            return isinstance(v, Letter) and not v.function
        vectors = [arg for arg in e.args if al.varies(arg)]
        is_linear = (e.is_Mul and len(vectors) <= 1) or (e.is_Add and len(vectors) == len(e.args))
        return is_linear and all(map(self._is_whole, vectors))

    def _vector(self, e: Expr, domain: Domain, bound: str) -> str:
        """The argument of a norm: a whole vector, or else (e_i) with its index."""
        index = self.index_for(domain, bound)
        is_a_part = isinstance(e, Letter) and e.domain not in (ONE, domain)
        if index == WHOLE or (self._is_whole(e) and not is_a_part):
            return self(e, WHOLE, bound)
        entry, below = self.bracketed(self(e, index, bound)), self.member(index, domain)
        return self.pick(_subscripted(entry, below), f"{entry}_{{{below}}}")

    def _reduction(self, e: Expr, bound: str) -> str:
        body, domain = e.args
        index, is_total = self.index_for(domain, bound), isinstance(e, al.Total)
        if isinstance(body, al.Square | al.Absolute):
            v = body.args[0]
            is_weights = isinstance(v, Letter) and v.name == "w"
            if index == WHOLE or is_weights or (domain.over != "rows" and self._is_whole(v)):
                norm = self.bracketed(self(v, WHOLE, bound), "‖", "‖")
                if not is_total:
                    return norm + self.pick("_∞", r"_\infty")
                return norm + (self.pick("²", "^2") if isinstance(body, al.Square) else self.pick("₁", "_1"))
        if index == WHOLE:  # an inner product of features
            return self.dot(*(self._joined([x], WHOLE, bound) for x in body.args))
        written = self(body, index, bound)
        return self.over(domain, index, sign="sum" if is_total else "max") + (
            self.bracketed(written) if body.is_Add else written
        )

    def dot(self, a: str, b: str) -> str:
        return a + self.pick("·", r" \cdot ") + b

    def kernel(self, f: Any, a: str, b: str) -> str:
        return f"{self.indexed('K', f.kernel_tag)}({a}, {b})"

    def _entry(self, M: Letter, row: str, column: str) -> str:
        f = M.function
        if not f:
            return self.indexed(self.name(M.name), M.tag, row, column)
        point = self.letter(M.points, row)
        if f.kind == "expansion":
            return self.kernel(f, point, self.letter(f.centres, column))
        if f.kind == "linear" and f.columns is None:
            return self.indexed(self.name(M.points.name), M.points.tag, row, column)
        feature = self.indexed(self.name("phi"), f.kernel_tag)
        return self.indexed(f"{feature}({point})", "", column)

    def _matrix_product(self, e: Expr, index: str, bound: str) -> str:
        M, v, domain = e.args
        is_adjoint = isinstance(e, al.Adjoint)
        if not is_adjoint and M.function and M.function.kind != "expansion":
            if isinstance(v, Letter):
                return self.dot(self.letter(v), self._entry(M, index, WHOLE))
            Phi, v, domain = v.args  # w is known as Σ v_i φ(x_i)
            own = self.index_for(domain, bound)
            kernel = self.kernel(M.function, self.letter(Phi.points, own), self.letter(M.points, index))
            return f"{self.over(domain, own)}{self._coefficients(v, [own], bound)} {kernel}"
        if index == WHOLE and not M.function:
            return self.letter(M) + (self.pick("ᵀ", r"^\top ") if is_adjoint else " ") + self._joined([v], WHOLE, bound)
        own = self.index_for(domain, bound)
        entry = self._entry(M, *((own, index) if is_adjoint else (index, own)))
        if not M.function and v != 1:
            return f"{self.over(domain, own)}{entry} {self._coefficients(v, [own], bound)}"
        return f"{self.over(domain, own)}{self._coefficients(v, [own], bound)} {entry}".replace(" 1 ", " ", v == 1)

    def _coefficients(self, v: Expr, indices: list[str], bound: str) -> str:
        """λ_i λ_j y_i y_j."""
        factors = sorted(sp.Mul.make_args(v), key=lambda x: (not al.has_multipliers(x), _place_in_a_product(x)))
        bound += "".join(indices)
        written = ((x, self(x, index, bound)) for x in factors for index in indices)
        return " ".join(
            self.bracketed(text) if x.is_Add or self._ends_in_a_sum(x, text) else text for x, text in written
        )

    def _gram(self, e: Expr, bound: str) -> str:
        Phi, v, domain, offset = e.args
        i = self.index_for(domain, bound)
        j = self.index_for(domain, bound + i)
        kernel = self.kernel(Phi.function, self.letter(Phi.points, i), self.letter(Phi.points, j))
        kernel = kernel if offset == 0 else f"({kernel} + {self(offset)})"
        return self.over(domain, i, j) + (kernel if v == 1 else f"{self._coefficients(v, [i, j], bound)} {kernel}")

    def factors(self, e: Expr, index: str) -> str:
        return self.bracketed(self(e, index)) if e.is_Add else self(e, index)

    def condition(self, test: Any) -> str:
        """One of SymPy's own, from the formula of a loss."""
        if isinstance(test, sp.And | sp.Or):
            word = self.words(" and " if isinstance(test, sp.And) else " or ")
            return word.join(f"({self.condition(arg)})" for arg in test.args)
        return self.words("true") if test == sp.true else f"{self(test.lhs)} {self.sign(test.rel_op)} {self(test.rhs)}"

    def sign(self, sign: str) -> str:
        return _SIGNS[sign][self.latex]

    def relation(self, relation: Relation, with_domain: bool = True, index: str | None = None) -> list[str]:
        """In parts, between which a line may break."""
        is_vector = relation.domain.over == "coordinates" and all(
            map(self._is_whole, filter(al.varies, relation.sides))
        )
        if index is None:
            index = WHOLE if is_vector and relation.signs == ("=",) and with_domain else self.index_for(relation.domain)
            if len(index) == 1 and any(isinstance(side, Letter) and side.name == "w" for side in relation.sides):
                index = "j"
        parts = self.terms(relation.sides[:1], index)
        for sign, side in zip(relation.signs, relation.sides[1:], strict=True):
            first, *rest = self.terms([side], index)
            parts += [f"{self.sign(sign)} {first}", *rest]
        return parts + (self.for_all(index, relation.domain) if with_domain else [])

    def for_all(self, index: str, domain: Domain) -> list[str]:
        if not domain.name or domain is ONE or index == WHOLE:
            return []
        return [self.pick("  for ", r"\quad \text{for } ") + self.member(index, domain)]


def _subscripted(name: str, below: str) -> str:
    return f"{name}_{below}" if len(below) == 1 else f"{name}_{{{below}}}"


def _is_decimal(number: Expr) -> bool:
    """Whether it reads better as a decimal than as a fraction, as 0.3 does, and ½ and 1/3 do not."""
    return not number.is_Rational or (number.q % 5 == 0 and 10**12 % number.q == 0) or number.q > 1000


def _as_gram(norm: al.Norm) -> Expr | None:
    """The square of ‖Σ v_i φ(x_i)‖, which needs only the kernel."""
    (v, domain), *others = norm.blocks
    v = -v if v.could_extract_minus_sign() else v
    is_kernel_norm = norm.args[0] == 2 and not others and domain.over == "features" and isinstance(v, al.Adjoint)
    return al.Gram(*v.args, 0) if is_kernel_norm else None


def _role(e: Expr) -> int:
    """The latest place in _ROLES among its letters. A number comes before all of them, and T after."""
    if e.has(al.T):
        return len(_ROLES)
    return max((_ROLES.index(x.role) for x in e.atoms(Letter) if x.role in _ROLES), default=-1)


def _age(e: Expr) -> list[int]:
    return sorted(
        (x.dummy_index for x in e.atoms(Letter) if x.role in ("multiplier", "variable", "parameter")), reverse=True
    )


def _place_in_a_sum(term: Expr) -> tuple[Any, ...]:
    """The sort key of a term, which gives orders such as 1 − y f − ε − u, q − 1, and w·φ(x) + b."""
    is_negative = bool(term.as_coeff_Mul()[0].is_negative)
    degree = -len([x for x in sp.Mul.make_args(term) if x in (al.T**2, al.Square(al.T))])
    kind = (2 if is_negative else 0) if term.is_number else 1
    is_named = isinstance(x := -term, Letter) and x.role == "variable" and bool(x.cases) and not x.function
    is_last = is_negative and (is_named or term.has(al.Product))  # so that no term seems to be inside the sum
    role = not term.has(al.Product), -_role(term), not al.varies(term)
    return degree, is_negative, is_last, kind, *role, _age(term), str(term)


def _place_in_a_product(factor: Expr) -> tuple[Any, ...]:
    """The sort key of a factor, which gives orders such as (q − 1)C, τC and C s_i y_i λ_i, with sums last."""
    base = factor.base if factor.is_Pow else factor
    is_fixed = not al.varies(factor) and _role(factor) < 3 and not factor.has(al.T)
    name = getattr(base, "name", "") if base.is_Symbol else ""
    kind = 0 if is_fixed else 3 if isinstance(base, _SUMS) else 2 if not base.is_Symbol else 1
    return kind, not base.is_Add, max(_role(base), 1), name[:1].isupper(), name not in GREEK, name, str(factor)
