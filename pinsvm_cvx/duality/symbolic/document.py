"""What a derivation says, in order: its notation, the steps of each part, its rule, its range and its check."""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp

from pinsvm_cvx.duality.symbolic import algebra as al
from pinsvm_cvx.duality.symbolic.algebra import Letter, Problem, Relation
from pinsvm_cvx.duality.symbolic.checking import POINT_TOLERANCE, VALUE_TOLERANCE, Findings, Trial
from pinsvm_cvx.duality.symbolic.definitions import Definitions
from pinsvm_cvx.duality.symbolic.layout import Block, Display, Grid, Heading, Math, Paragraph, Row, labelled, listed
from pinsvm_cvx.duality.symbolic.rendering import NEW, Writer
from pinsvm_cvx.duality.symbolic.steps import Steps
from pinsvm_cvx.losses.printing.typesetting import letter_and_index


def check_blocks(trials: list[Trial], write: Writer, symbols: dict[str, Math] | None = None) -> list[Block]:
    """The section on the trials. `symbols` has the parameters by name, and is None for a cone program."""

    def number(x: float, digits: int) -> Math:
        mantissa, _, exponent = f"{x:.{digits}g}".partition("e")
        if not (exponent and write.latex):
            return Math(f"{x:.{digits}g}".replace("-", write.minus))
        return Math(rf"{mantissa} \cdot ".removeprefix(r"1 \cdot ") + f"10^{{{int(exponent)}}}")

    def value(x: float) -> Math:
        return number(round(x, 8) + 0.0, 8)  # the digits beyond are the solver's noise

    rows = [["training rows", *(str(trial.rows) for trial in trials)]]
    if trials[0].classes:
        rows += [["classes", *(str(trial.classes) for trial in trials)]]
    rows += [[symbol, *(number(t.values[name], 4) for t in trials)] for name, symbol in (symbols or {}).items()]
    rows += [["declared problem", *(value(trial.declared) for trial in trials)]]
    if symbols is not None:
        rows += [["printed primal", *(value(trial.primal) for trial in trials)]]
    rows += [["printed dual", *(value(trial.dual) for trial in trials)]]
    words = [
        "The declared problem and the problems printed here were solved on trial data. The table gives their optimal "
        "values, which had to agree within ",
        number(VALUE_TOLERANCE, 1),
        ", relative to 1 plus their size.",
    ]
    if symbols is not None:
        rows += [["largest residual", *(number(trial.residual, 1) for trial in trials)]]
        words += [
            " The formulas were not read from these trials. At the solutions, the Lagrangian, the stationarity and "
            "slackness conditions and the recovered values had to hold within a relative residual of "
            f"{POINT_TOLERANCE:g}."
        ]
    return [
        Heading("Numerical check"),
        Paragraph(words),
        Grid(["", *(f"trial {k + 1}" for k in range(len(trials)))], rows),
    ]


class Document:
    """The blocks of a derivation in one notation."""

    def __init__(self, findings: Findings, latex: bool) -> None:
        self.findings, self.parts, self.known = findings, findings.parts, findings.reader.known
        self.define = Definitions(findings, latex)
        self.write, self.math = self.define.write, self.define.math

    def _standalone(self, problems: list[Problem], *roles: str) -> list[Row]:
        """Problems with all that is needed to read them outside the derivation."""
        define, formulas = self.define, [e for problem in problems for e in problem.formulas]
        notes = [define.words(*entry) for entry in define.legend(formulas) if entry[0] is not self.known.y]
        if self.findings.class_counts:
            notes.append(define.words(Math("k"), "runs over the classes"))
        notes += define.convex_steps(formulas)
        where = define.where(formulas, *roles)
        rows = [row for problem in problems for row in define.problem(problem)]
        return rows + where + labelled("" if where else "where", notes)

    def _conditions(self) -> list[Math]:
        return [self.math(relation) for relation in self.known.range.relations()]

    def _held(self) -> list[Math]:
        """The parameters that are printed as numbers, with their values."""
        found = []
        for key, x in self.findings.held.items():
            name, index = letter_and_index(key.removeprefix("loss__")) or (key, "")
            found.append(Math(f"{self.write.indexed(self.write.name(name), index)} = {self.write.notation.number(x)}"))
        return found

    def primal(self) -> Display:
        return Display(self._standalone([part.primal for part in self.parts], "variable", "data"))

    def dual(self) -> Display:
        rows = self._standalone([part.dual for part in self.parts], "multiplier", "data")
        if conditions := self._conditions() + self._held():
            comma = self.write.pick(",", r",\ ")
            rows.append(("valid for", [*(text + comma for text in conditions[:-1]), conditions[-1]]))
        return Display(rows + labelled("and then", self._functions(with_values=True)))

    def _functions(self, with_values: bool) -> Iterator[list[str]]:
        """Each function at a new point, and on request the values of the variables that are left in it."""
        for duality in (part.duality for part in self.parts):
            for function in duality.functions:
                yield self.define.implication(function, True, NEW)
                values = duality.solved | {x: x.cases[0][0] for x, _ in duality.multipliers if x.cases}
                for x, e in values.items():
                    if with_values and function.conclusion.sides[1].has(x):
                        yield self.write.relation(Relation.of(x, "=", e, x.domain))

    def _notation(self) -> Paragraph:
        write, functions = self.write, self.findings.reader.functions
        words = ["Unless a set is named, the index ", Math("i"), " runs over the training rows ", Math("x_i"), "."]
        if self.findings.class_counts:
            words += [" The index ", Math("k"), " runs over the classes."]
        legend = self.define.legend(self.define.formulas() + al.letters(self.findings.rule))
        entries = [[x if isinstance(x, str) else self.math(x) for x in entry] for entry in legend]
        for tag, f in {f.kernel_tag: f for f in functions}.items():
            kernel, phi = f.function(self.known.probes[0]).basis.kernel.name, write.indexed(write.name("phi"), tag)
            is_plain = f.kind == "linear" and f.columns is None
            product = write.dot("x", "z") if is_plain else write.dot(f"{phi}(x)", f"{phi}(z)")
            K = write.kernel(f, "x", "z")
            entries.append([Math(K if f.kind == "expansion" else f"{K} = {product}")])
            entries[-1] += [f" is the {kernel} kernel" if tag or kernel == "linear" else " is the kernel"]
            entries[-1] += [] if f.columns is None else [f" of the columns {', '.join(map(str, f.columns))} alone"]
        for k, entry in enumerate(entries):
            words += ["; " if k else " Here ", *entry]
        if entries:
            words.append(".")
        if len(self.parts) > 1:
            words += [
                f" The problem has {len(self.parts)} parts that share no variable, and their optimal values add up."
            ]
        return Paragraph(words)

    def _decision(self) -> Iterator[Block]:
        write, rule, y = self.write, self.findings.rule, self.known.y
        lines, name = list(self._functions(with_values=False)), f"{write.words('rule')}(x)"
        is_named = len(rule) == 1 and not isinstance(rule[0], Letter) and not self.findings.class_counts
        if is_named:
            first, *rest = write.terms(rule, NEW)
            lines.append([f"{name} = {first}", *rest])
        if lines:
            yield Paragraph(["For a new point ", Math("x"), ","])
            yield Display(labelled("", lines))
        value = listed(Math(name if is_named else write(e, NEW)) for e in rule) or ["the declaration's rule"]
        if y is None:
            yield Paragraph(["The point is an outlier if ", *value, " is negative."])
        elif not self.known.classes:
            yield Paragraph(["The prediction is ", *value, "."])
        elif y.is_sign:
            yield Paragraph(["The predicted label is the sign of ", *value, "."])
        elif len(rule) == 1:
            yield Paragraph(["The predicted class is the ", Math("k"), " with the largest ", *value, "."])
        else:
            yield Paragraph(["The predicted class is the one with the largest of ", *value, "."])

    def formulas(self) -> Iterator[Block]:
        """All but what is said of the number of classes and of the check."""
        yield self._notation()
        for k, part in enumerate(self.parts):
            yield from Steps(part, self.define).blocks(f", part {k + 1}" if len(self.parts) > 1 else "")
        yield Heading("Decision function")
        yield from self._decision()
        yield Heading("Range of the parameters")
        conditions = listed(self._conditions() + self._held())
        words = ["The formulas hold for ", *conditions, ","] if conditions else ["The formulas hold"]
        yield Paragraph([*words, " wherever the declaration accepts the values and the primal has a solution."])

    def blocks(self) -> Iterator[Block]:
        yield from self.formulas()
        if self.known.classes and self.known.y and not self.known.y.is_sign:
            counts = listed(map(str, self.findings.class_counts or [len(self.known.classes)]))
            yield Paragraph(["They were derived and checked for ", *counts, " classes."])
        used = al.letters(self.define.formulas())
        used += [x for g in al.letters(used, "function") for x in _parameters_of(g)]
        used += [x for e in self.known.range.conditions for x in e.atoms(Letter)]
        symbols = {name: self.math(x) for name, x in self.known.parameters.items() if x in used}
        yield from check_blocks(self.findings.trials, self.write, symbols)


def _parameters_of(g: Letter) -> set[Letter]:
    named = g.function
    pieces = [x for piece in named.pieces.pieces for x in piece] if named.pieces else []
    return sp.Tuple(*pieces, *(e for e in (named.body, named.whole) if e is not None)).atoms(Letter)
