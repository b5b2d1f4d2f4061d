"""The dual of a model that has no short form: that of its cone program, with the cones named."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from pinsvm_cvx.duality.cones import ConeProgram
from pinsvm_cvx.duality.symbolic.checking import Trial, agree, optimum
from pinsvm_cvx.duality.symbolic.document import check_blocks
from pinsvm_cvx.duality.symbolic.layout import Block, Display, Heading, Math, Paragraph, labelled, listed
from pinsvm_cvx.duality.symbolic.probes import Probe
from pinsvm_cvx.duality.symbolic.rendering import Writer
from pinsvm_cvx.losses.atom import LossAtom
from pinsvm_cvx.modeling.explicit import Explicit
from pinsvm_cvx.modeling.expressions import Node
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import (
    AddExpression,
    DivExpression,
    HuberAtom,
    MulExpression,
    NegExpression,
    Pnorm,
    Power,
    Promote,
    broadcast_to,
    index,
    multiply,
    special_index,
)

_DUAL_CONES = {
    "zero": "is free",
    "nonnegative": "is not negative",
    "second-order": "lies in second-order cones",
    "semidefinite": "lies in semidefinite cones",
    "exponential": "lies in dual exponential cones",
    "power": "lies in dual power cones",
}
_OPERATORS = {multiply: " * ", MulExpression: " @ ", DivExpression: " / "}
_SIGNS = {Equality: " == ", Inequality: " <= "}
_MOST_TERMS = 12  # that are printed of a sum, and of the constraints
_WORDS_WIDTH = 46  # characters in a line of words inside a display
_IN_LATEX = str.maketrans(
    {"ᵀ": r"^\top ", "λ": r"\lambda ", "½": r"\tfrac12 ", "−": "-", "∈": r"\in ", "𝒦": r"\mathcal{K}", "*": "^*"}
)


def _as_code(node: Node, names: dict[str, Any], is_factor: bool = False) -> str:
    """Much as it was declared. Arrays are called by their names in `names`, or left out."""
    if isinstance(node, cp.Constant):
        if node.size == 1:
            return f"{np.ravel(dense(node.value))[0]:.6g}"
        return next((name for name, array in names.items() if np.array_equal(array, node.value)), "[…]")
    if not node.args:
        return node.name()
    if isinstance(node, Promote | broadcast_to):
        return _as_code(node.args[0], names, is_factor)
    is_product = type(node) in _OPERATORS or isinstance(node, NegExpression)
    args = [_as_code(arg, names, is_product) for arg in node.args[:_MOST_TERMS]]
    if len(node.args) > _MOST_TERMS:
        args.append("…")
    if isinstance(node, AddExpression):
        text = " + ".join(args).replace("+ -", "- ")
        return f"({text})" if is_factor else text
    if isinstance(node, NegExpression):
        return f"-{args[0]}"
    if sign := (_OPERATORS | _SIGNS).get(type(node)):
        return sign.join(args)
    if isinstance(node, cp.quad_over_lin) and args[1] == "1":
        return f"sum_squares({args[0]})"
    if isinstance(node, HuberAtom | Power | Pnorm):
        name = "huber" if isinstance(node, HuberAtom) else "power" if isinstance(node, Power) else "norm"
        setting = node.M if isinstance(node, HuberAtom) else node.p
        return f"{name}({args[0]}, {float(getattr(setting, 'value', setting)):.6g})"
    if isinstance(node, index | special_index):
        return f"{_as_code(node.args[0], names, True)}[…]"
    name = node.loss.name if isinstance(node, LossAtom) else type(node).__name__
    return f"{name.lower() if name.istitle() else name}({', '.join(args)})"


@dataclass(eq=False)
class ConeForm:
    """`reason` says why there is no short form."""

    probe: Probe
    program: ConeProgram
    reason: str
    trials: list[Trial]

    @classmethod
    def checked(cls, probe: Probe, reason: str) -> ConeForm | None:
        """None unless both problems are solved on this probe, and agree."""
        program = ConeProgram(Explicit(probe.statement.whole).problem)
        declared, dual = optimum(program.problem), optimum(program.dual().problem)
        if not agree(declared, dual):
            return None
        return cls(probe, program, reason, [Trial(probe.sample.m, probe.values, declared, declared, dual, np.nan)])


class ConeDocument:
    def __init__(self, form: ConeForm, latex: bool) -> None:
        self.form, self.write = form, Writer(latex)
        self.is_quadratic = bool(form.program.P.nnz)

    def _words(self, text: str) -> list[str]:
        return [self.write.words(line + " " * self.write.latex) for line in textwrap.wrap(text, _WORDS_WIDTH)]

    def _formula(self, text: str) -> list[str]:
        return [text.translate(_IN_LATEX) if self.write.latex else text]

    def _objective(self, text: str, is_dual: bool) -> tuple[str, list[str]]:
        sense = self.form.program.sense
        return "minimise" if (sense > 0) != is_dual else "maximise", self._formula(text if sense > 0 else f"−({text})")

    def primal(self) -> Display:
        whole, sample = self.form.probe.statement.whole, self.form.probe.sample
        names = {"y": sample.y, "X": sample.X, "sample_weight": sample.weight, **sample.data}
        cost = " + ".join(
            f"{whole.sense * weight:.6g} * ".removeprefix("1 * ") + _as_code(term, names, True)
            for weight, term in whole.terms
        )
        constraints = [self._words(_as_code(constraint, names)) for _, constraint in whole.constraints[:_MOST_TERMS]]
        if (more := len(whole.constraints) - _MOST_TERMS) > 0:
            constraints.append(self._words(f"and {more} more"))
        rows = labelled("minimise" if whole.sense > 0 else "maximise", [self._words(cost.replace("+ -", "- "))])
        rows += labelled("subject to", constraints)
        return Display([*rows, ("", self._words(f"in cvxpy's atoms, for {sample.m} rows and the model's own values."))])

    def _cone_primal(self) -> Display:
        objective = self._objective("½xᵀPx + " * self.is_quadratic + "cᵀx + d", False)
        return Display([objective, ("subject to", self._formula("b − Ax ∈ 𝒦"))])

    def _stationarity(self) -> list[str]:
        return self._formula("Px + " * self.is_quadratic + "Aᵀλ + c = 0")

    def _dual(self) -> list[tuple[str, list[str]]]:
        constraints = [self._stationarity(), self._formula("λ ∈ 𝒦*")]
        kinds = dict.fromkeys(cones.kind for cones in self.form.program.cones)
        cones = (self._words(f"the block of the {kind} cone {_DUAL_CONES[kind]}") for kind in kinds)
        objective = self._objective("d − bᵀλ" + " − ½xᵀPx" * self.is_quadratic, True)
        return [objective, *labelled("subject to", constraints), *labelled("where", cones)]

    def dual(self) -> Display:
        note = f"This model has no short form, because {self.form.reason}. This is the dual of its cone program,"
        return Display(
            [("", self._words(note)), *self._cone_primal().rows, ("", self._words("which is")), *self._dual()]
        )

    def blocks(self) -> Iterator[Block]:
        kinds = listed(dict.fromkeys(cones.kind for cones in self.form.program.cones))
        yield Paragraph([f"This model has no short form, because {self.form.reason}. Its dual is given in cones."])
        yield from (Heading("Primal"), self.primal())
        yield Paragraph(["cvxpy gathers the variables, and new ones for the atoms, in ", Math("x"), ", which gives"])
        yield self._cone_primal()
        yield Paragraph(["The cone ", Math(*self._formula("𝒦")), " is a product of ", *(kinds or ["no"]), " cones."])
        yield Heading("Lagrangian")
        lagrangian = "½xᵀPx + " * self.is_quadratic + "cᵀx + d + λᵀ(Ax − b)"
        yield Display([("", self._formula(lagrangian)), ("with", self._formula("λ ∈ 𝒦*"))])
        yield from (Heading("Stationarity"), Display([("", self._stationarity())]))
        yield from (Heading("Dual"), Display(self._dual()))
        yield from (Heading("Complementary slackness"), Display([("", self._formula("λᵀ(b − Ax) = 0"))]))
        yield Heading("Recovering the primal variables")
        yield Paragraph(
            [
                "They are entries of ",
                Math("x"),
                ", the multiplier of the dual's equality up to its sign. The declaration's rule then predicts.",
            ]
        )
        yield from check_blocks(self.form.trials, self.write)
