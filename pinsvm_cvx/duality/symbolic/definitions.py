"""How a derivation states a problem and defines its letters: abbreviations, losses, conjugates and the legend."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Any

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import Domain, Expr, Letter, Problem, Relation, T
from pinsvm_cvx.duality.symbolic.checking import Findings
from pinsvm_cvx.duality.symbolic.conditions import Implication
from pinsvm_cvx.duality.symbolic.layout import Math, Row, labelled
from pinsvm_cvx.duality.symbolic.pieces import Pieces
from pinsvm_cvx.duality.symbolic.probes import whole_loss
from pinsvm_cvx.duality.symbolic.rendering import Writer
from pinsvm_cvx.losses.printing.definitions import formula

_WORDS_WIDTH = 40  # characters in a run of words inside a display


class Definitions:
    """Writes the lines that define things. A line is a list of parts, between which it may break."""

    def __init__(self, findings: Findings, latex: bool) -> None:
        self.parts, self.known = findings.parts, findings.reader.known
        self.write = Writer(latex, self.known.range.value, bool(findings.class_counts))

    def math(self, e: Any) -> Math:
        if isinstance(e, Relation):
            return Math(" ".join(self.write.relation(e)))
        if isinstance(e, Domain):
            return Math(self.write.domain(e))
        return Math(self.letter(e) if isinstance(e, Letter) else self.write(e))

    def letter(self, x: Letter) -> str:
        is_whole = x.role == "matrix" or (x.name == "w" and x.role == "variable") or x.domain.over != "rows"
        return self.write.letter(x) if is_whole else self.write.letter(x, "i")

    def words(self, *parts: Any) -> list[str]:
        """Words and formulas inside a display."""
        found: list[str] = []
        for part in parts:
            if isinstance(part, str) and not isinstance(part, Math):
                lines = textwrap.wrap(part.strip(), _WORDS_WIDTH)
                if part.startswith(","):
                    found[-1], lines[0] = found[-1] + ",", lines[0].removeprefix(", ")
                found += map(self._spaced, lines)
            else:
                found.append(part if isinstance(part, Math) else self.math(part))
        return found

    def _spaced(self, words: str) -> str:
        return self.write.words(f" {words} " if self.write.latex else words)

    def provided(self, condition: list[str]) -> list[str]:
        text = " ".join(condition)
        return [self.write.pick(f"  if {text}", rf"\quad \text{{if }} {{{text}}}")]

    @property
    def _otherwise(self) -> str:
        return self.write.pick("  otherwise", r"\quad \text{otherwise}")

    def _equation(self, head: str, body: Expr, low: Expr = -sp.oo, high: Expr = sp.oo) -> list[str]:
        """head = body, if the argument lies between low and high."""
        first, *rest = self.write.terms([body])
        where = Relation.between(low, T, high)
        return [f"{head} = {first}", *rest, *(self.provided(self.write.relation(where)) if where else [])]

    def problem(self, problem: Problem) -> list[Row]:
        rows = [("minimise" if problem.sense > 0 else "maximise", self.write.terms(problem.terms))]
        return rows + labelled("subject to", map(self.write.relation, problem.constraints))

    def _abbreviations(self, formulas: list[Expr], *roles: str) -> Iterator[list[str]]:
        for x in al.letters(formulas, *roles):
            if x.role == "data" and x.meaning:  # the legend defines it in words
                continue
            for body, domain in x.cases:
                yield self.case(x, body, domain)

    def case(self, x: Letter, body: Expr, domain: Domain) -> list[str]:
        parts = self.write.relation(Relation.of(x, "=", body, domain), with_domain=not x.function)
        if domain is self.known.rows and len(x.cases) > 1:
            parts.append(self.write.pick("  ", r"\quad ") + self.write.words("for the training rows"))
        return parts

    def _pieces(self, head: str, pieces: Pieces) -> Iterator[list[str]]:
        if (whole := pieces.formula(T)) is not None:
            yield self._equation(head, whole, *pieces.domain)
        else:
            for piece in pieces.pieces:
                yield self._equation(head, piece(T), piece.low, piece.high)
        if pieces.domain != (-sp.oo, sp.oo):
            yield [f"{head} = {self.write.notation['inf']}", self._otherwise]

    def _body(self, head: str, body: Expr, domain: tuple[float, float]) -> Iterator[list[str]]:
        write, folded = self.write, sp.piecewise_fold(body)
        if isinstance(folded, sp.Piecewise):
            for value, condition in folded.args:
                where = [self._otherwise] if condition == sp.true else self.provided([write.condition(condition)])
                yield self._equation(head, value) + where
        else:
            yield self._equation(head, body)
        if inside := write.notation.interval(domain, write.argument):
            yield [f"{head} = {write.notation['inf']}", *self.words("unless", Math(inside))]

    def _loss(self, g: Letter) -> Any:
        """The model's own loss behind a letter, if there is one."""
        loss = (g.function.primal or g).function.loss
        return loss and whole_loss(loss(self.known.probes[-1]))

    def _in_numbers(self, g: Letter, function: Any, name: str, x: str) -> Iterator[list[str]]:
        """A function that has no formula in the parameters, as `losses` prints it."""
        written = formula(function, name, x, self.write.latex)
        if "sup" not in written or not g.function.primal:
            yield [written]
            loss = (g.function.primal or g).function.loss
            if not self.known.is_fixed(lambda probe: whole_loss(loss(probe)).fingerprint()):
                yield self.words("at the model's own values")

    def definition(self, g: Letter) -> Iterator[list[str]]:
        """The lines that define a loss, as a function of u, or a conjugate, as one of a slope."""
        write, named, name, loss = self.write, g.function, self.write.letter(g), self._loss(g)
        taken = {name for name, _ in self.known.names.taken}
        write.argument = x = next((x for x in "stp" if x not in taken), "s'") if named.primal else "u"
        if named.pieces:
            yield from self._pieces(f"{name}({x})", named.pieces)
        elif named.primal:
            primal = write.letter(named.primal)
            yield [f"{name}({x}) = " + write.pick(f"sup_u [{x}u − {primal}(u)]", rf"\sup_u \, [{x} u - {primal}(u)]")]
            if (body := named.primal.function.conjugate_body) is not None:
                yield self._equation(f"{name}({x})", body, *named.primal.function.slopes)
            elif loss.is_convex:
                yield from self._in_numbers(g, loss.function.conjugate(), name, x)
        elif named.body is not None:
            yield from self._body(f"{name}(u)", named.body, loss.domain)
        elif loss.is_convex:
            yield from self._in_numbers(g, loss.function, name, "u")
        write.argument = "u"

    def convex_steps(self, formulas: list[Expr]) -> Iterator[list[str]]:
        """A loss that is not convex is fitted by convex steps, and the problems are those of one step."""
        ell, shown = self.write.pick("ℓ", r"\ell"), self.functions(formulas)
        for g in al.letters([e for part in self.parts for e in part.primal.formulas], "function"):
            if (loss := self._loss(g)) and not loss.is_convex:
                yield self.words("This is one step of the concave-convex procedure for the loss")
                if g.function.whole is not None:
                    yield from self._body(f"{ell}(u)", g.function.whole, loss.domain)
                else:
                    yield from self._in_numbers(g, loss.function, ell, "u")
                excess = Math(f"{self.write.letter(g)} {self.write.minus} {ell}")
                yield self.words(g, "is convex, and so is", excess)
                yield from self.definition(g) if g not in shown else ()
                for delta in (x for x in al.letters(self.formulas(), "data") if x.is_slope):
                    yield self.words(delta, "is the slope of", excess, "at the step before")

    def formulas(self) -> list[Expr]:
        return [
            e for part in self.parts for e in (*part.primal.formulas, *part.duality.lagrangian, *part.dual.formulas)
        ]

    def functions(self, formulas: list[Expr]) -> list[Letter]:
        functions = al.letters(formulas, "function")
        origins = [g.function.primal for g in functions if g.function.primal and not g.function.pieces]
        return list(dict.fromkeys([*origins, *functions]))

    def legend(self, formulas: list[Expr]) -> Iterator[tuple[Any, ...]]:
        """An entry for each letter and set that has a meaning in words, and for those that these entries name."""
        letters = al.letters(formulas)
        letters += [x.points for x in letters if x.points]
        letters += [x.function.centres for x in letters if x.points and x.function.centres]
        domains = {d for e in formulas for d in e.atoms(Domain)}
        domains |= {x.domain for x in letters if x.domain.over != "rows" and x.role != "matrix"}
        domains |= {d for x in letters if not x.function for _, d in x.cases}
        symbols = [*letters, *sorted(domains, key=lambda domain: domain.dummy_index)]
        symbols += [part for x in symbols for part in x.meaning if isinstance(part, Letter | Domain)]
        for x in dict.fromkeys(symbols):
            if x.meaning:
                yield x, " holds " if isinstance(x, Domain) else " is ", *x.meaning

    def where(self, formulas: list[Expr], *roles: str) -> list[Row]:
        lines = list(self._abbreviations(formulas, *roles))
        return labelled("where", lines + [line for g in self.functions(formulas) for line in self.definition(g)])

    def implication(self, implication: Implication, is_reversed: bool = False, index: str | None = None) -> list[str]:
        """ "premise ⇒ conclusion", or if it is reversed, "conclusion if premise"."""
        write, premise, conclusion = self.write, implication.premise, implication.conclusion
        scope = []
        if index is None:
            index = write.index_for(conclusion.domain)
            scope = write.for_all(index, conclusion.domain)
        then = write.relation(conclusion, False, index)
        if not premise:
            return then + scope
        condition = write.relation(premise, False, index)
        if is_reversed:
            return [*then, *self.provided(condition), *scope]
        return [*condition, self.implies + then[0], *then[1:], *scope]

    @property
    def implies(self) -> str:
        return self.write.pick(" ⇒  ", r"\quad \Longrightarrow \quad ")
