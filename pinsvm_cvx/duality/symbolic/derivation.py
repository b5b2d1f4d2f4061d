"""A model's derivation: read, dualised and checked, and only then printed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from math import exp
from operator import add
from typing import Any

import cvxpy as cp

from pinsvm_cvx.duality.cones import dualize
from pinsvm_cvx.duality.symbolic import layout
from pinsvm_cvx.duality.symbolic.algebra import FORMULA_ERRORS, Letter, Names, NoShortForm, letters
from pinsvm_cvx.duality.symbolic.checking import Derived, Findings, Trial, rule_agrees, trial
from pinsvm_cvx.duality.symbolic.classes import with_class_index
from pinsvm_cvx.duality.symbolic.cone_form import ConeDocument, ConeForm
from pinsvm_cvx.duality.symbolic.document import Document
from pinsvm_cvx.duality.symbolic.evaluation import Evaluator
from pinsvm_cvx.duality.symbolic.extremes import misread_sample, narrow_range
from pinsvm_cvx.duality.symbolic.lagrange import Dualiser
from pinsvm_cvx.duality.symbolic.probes import CHECKING, READING, Probe, Prober, numbers_of
from pinsvm_cvx.duality.symbolic.reading import Reader
from pinsvm_cvx.duality.symbolic.recognition import Recogniser
from pinsvm_cvx.duality.symbolic.reduction import Reducer
from pinsvm_cvx.losses.printing.typesetting import letter_and_index
from pinsvm_cvx.modeling.explicit import Explicit
from pinsvm_cvx.modeling.functions import Function
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.reporting.errors import NoSolution
from pinsvm_cvx.reporting.escaping import latex_text
from pinsvm_cvx.runtime.streams import spell_missing_symbols

_TRIALS = 2
_PROBES_PER_SAMPLE = 2  # that are tried for a trial, since the declared problem may have no solution at one
_SPREAD = 0.7  # a trial's random values lie within a factor of e^0.7 ≈ 2 of their centre
_FAR, _NEAR = (1.0, 1.0, 1.0, 0.3), (0.1, 0.01, 0.0)  # shares of the way from the model's values to random ones


def _parameter_letters(names: Names, keys: list[str]) -> dict[str, Letter]:
    """loss__tau is τ, and the entries of `quantiles` are q₁, q₂ and so on."""
    found = {}
    for key in sorted(keys, key=lambda key: "__" in key):
        *owners, name = key.split("__")
        facts: dict[str, Any] = {"value": partial(lambda key, probe: probe.values[key], key)}
        if name.isdigit():
            stem = owners[-1] if letter_and_index(owners[-1]) else owners[-1][0]
            found[key] = names.own(stem, "parameter", name, meaning=(f"entry {name} of {owners[-1]}",), **facts)
        else:
            found[key] = names.own(name, "parameter", **facts)
            if found[key].name.endswith("'"):
                found[key].meaning = (f"the parameter {key}",)
    return found


def _derived(probes: list[Probe], labels: str) -> tuple[Reader, list[Derived]]:
    names = Names()
    known = Recogniser(probes, names, _parameter_letters(names, list(probes[0].values)), labels)
    reader, parts = Reader(known), []
    for primal in [reader.problem(k) for k in range(len(probes[0].parts))]:
        reduced = Reducer(primal, known).reduced
        parts.append(Derived(primal, reduced, Dualiser(reduced, known).result))
        known.range.exclude_poles([*primal.formulas, *parts[-1].duality.formulas])
    return reader, parts


def _is_moderate(x: float) -> bool:
    return 0.1 <= abs(x) <= 10


def _trial_probes(prober: Prober, known: Recogniser, k: int, shares: tuple[float, ...]) -> Iterator[Probe]:
    """Probes on sample k within the range, at these shares of the way from the model's values to random ones.

    Extreme values are moved to about 1, where an error in any term shows. Values have three digits where they can,
    since cvxpy rounds a power to a fraction.
    """
    actual, near = known.probes[-1], known.probes[1].values
    for share in shares:
        values = {}
        for name, x in near.items():
            centre = x if _is_moderate(x) else 0.5 * x / abs(x)
            moved = x + share * (centre * exp(prober.rng.uniform(-_SPREAD, _SPREAD)) - x)
            values[name] = float(f"{moved:.3g}") if share else x
        if (probe := prober.like(actual, k, values)) and not known.range.violated(probe):
            yield probe


def _trials(prober: Prober, known: Recogniser, parts: list[Derived]) -> list[Trial]:
    found: list[Trial] = []
    for k in range(READING, READING + CHECKING):
        for probe in islice(_trial_probes(prober, known, k, _FAR + _NEAR), _PROBES_PER_SAMPLE):
            if result := trial(parts, probe):
                found.append(result)
                break
        if len(found) == _TRIALS:
            break
    if not found:
        raise NoShortForm("no trial was found on which to check one")
    if all(result.is_constant for result in found):  # the model's own values are likely to give a w
        nearer = (trial(parts, probe) for probe in _trial_probes(prober, known, READING, _NEAR))
        found += islice((result for result in nearer if result and not result.is_constant), 1)
    return found


def _rule(reader: Reader) -> list[Any] | None:
    probe = reader.known.probes[1]
    if isinstance(probe.statement.rule, Function):
        return [f.at(reader.known.x) for f in reader.functions if f.function(probe) is probe.statement.rule]
    rule = reader.rule()
    return [e for _, e in rule[1]] if rule and rule_agrees(reader, rule, probe) else None


def _findings(prober: Prober, labels: str, steps: dict[str, float], extremes: tuple[int, ...] = ()) -> Findings:
    """The derivation in which the parameters in `steps` are symbols, or as many of them as can be.

    The samples in `extremes` contradicted an earlier reading. They are read too, so what they change gets a letter.
    """
    if not (probes := prober.for_reading(steps, extremes)):
        raise NoShortForm("the structure of its problem changes with the data")
    reader, parts = _derived(probes, labels)
    known = reader.known
    at_fault = letters(known.range.violated(probes[-1]), "parameter")
    if at_fault:  # as τ = 0 is, for a formula that divides by τ
        kept = {key: x for key, x in steps.items() if known.parameters[key] not in at_fault}
        return _findings(prober, labels, kept, extremes)
    rule = known.attempted(partial(_rule, reader)) or []
    if misread := narrow_range(prober, known):
        return _findings(prober, labels, {key: x for key, x in steps.items() if key not in misread}, extremes)
    if (k := misread_sample(prober, known)) is not None:
        if k in extremes:
            raise NoShortForm("its formulas change with the size or the scale of the data")
        return _findings(prober, labels, steps, (*extremes, k))
    held = {name: x for name, x in numbers_of(prober.parameters).items() if name not in steps}
    return Findings(reader, parts, rule, held, _trials(prober, known, parts))


def _attempt(prober: Prober, labels: str, steps: dict[str, float]) -> Findings | str:
    """The findings, or the reason why there are none."""
    try:
        return _findings(prober, labels, steps)
    except NoShortForm as error:
        return str(error)
    except FORMULA_ERRORS as error:
        return f"its expressions could not be read as formulas ({type(error).__name__})"


def _short_form(prober: Prober, labels: str) -> Findings | str:
    """In symbols if that passes its check; or else with one moderate parameter as a number, or with all of them."""
    present = numbers_of(prober.parameters)
    steps = prober.moves(list(present))
    moderate = [name for name in steps if not present[name] or _is_moderate(present[name])]

    def holding(*names: str) -> Findings | str:
        """With these parameters as numbers. None is extreme, since a check at C = 1e-7 would tell nothing."""
        return _attempt(prober, labels, {name: step for name, step in steps.items() if name not in names})

    found = holding()
    if isinstance(found, Findings) or not moderate:
        return found
    found = holding(*moderate)
    if isinstance(found, Findings) and len(moderate) > 1:  # holding just one of them may be enough
        for name in reversed(moderate):
            if isinstance(better := holding(name), Findings):
                return better
    return found


def derive(prober: Prober, labels: str) -> Findings | ConeForm:
    """The short form, or else the dual in cones."""
    if isinstance(found := _short_form(prober, labels), Findings):
        return found
    for k in range(READING, READING + CHECKING):
        if (probe := prober.like(None, k, {})) and (form := ConeForm.checked(probe, found)):
            return form
    raise NoSolution(
        f"{prober.declaration.name} has no solution on any trial data at these values of its parameters, so its dual "
        "cannot be checked and is not printed. Give X and y on which it has one."
    )


class Derivation:
    """The steps from a model's primal to its dual. It prints in a terminal and renders in a notebook.

    Attributes
    ----------
    is_short
        Whether the dual is an indexed formula. If not, it is that of the model's cone program.
    trials
        The numerical checks that the formulas passed.
    """

    def __init__(
        self,
        prober: Prober,
        labels: str,
        sample_of: Callable[..., Sample],
        with_classes: Callable[[int], Prober] | None = None,
    ) -> None:
        self._prober, self._sample_of, self._with_classes = prober, sample_of, with_classes
        self._found = derive(prober, labels)
        self._shown: Findings | ConeForm = self._found
        if labels == "classes" and isinstance(self._found, Findings) and (shown := with_class_index(self._found)):
            self._shown = shown
            (count,) = shown.class_counts
            if other := self._for_classes(count + 1):
                trials = shown.trials + other._shown.trials[:1]
                self._shown = replace(shown, trials=trials, class_counts=(count, count + 1))
        self.name, self.trials = prober.declaration.name, self._shown.trials
        self.is_short = isinstance(self._found, Findings)

    def _for_classes(self, count: int) -> Derivation | None:
        """The derivation for another number of classes, if it prints as this one does."""
        if self._with_classes is None:
            return None
        try:
            other = Derivation(self._with_classes(count), "classes", self._sample_of)
        except NoSolution:
            return None
        mine, theirs = self._document(False), other._document(False)
        if (
            isinstance(mine, Document)
            and isinstance(theirs, Document)
            and list(mine.formulas()) == list(theirs.formulas())
        ):
            return other
        return None

    def _document(self, latex: bool) -> Document | ConeDocument:
        spell_missing_symbols()
        return Document(self._shown, latex) if isinstance(self._shown, Findings) else ConeDocument(self._shown, latex)

    def statement(self, form: str, latex: bool = False) -> str:
        """One problem alone.

        Parameters
        ----------
        form : "primal" or "dual"
            Which problem to give.
        latex : bool
            Whether to give an align* environment and not text.
        """
        document = self._document(latex)
        return layout.displayed({"primal": document.primal, "dual": document.dual}[form](), latex)

    def latex(self, document: bool = False) -> str:
        """All the steps, as LaTeX that needs only amsmath.

        Parameters
        ----------
        document : bool
            Whether to give a whole document, and not sections to put in your own.
        """
        body = layout.as_latex(list(self._document(True).blocks()))
        opening = "\\documentclass{article}\n\\usepackage{amsmath}\n\\begin{document}\n"
        title = f"\\section*{{\\raggedright The dual of {latex_text(self.name)}}}\n"
        return f"{opening}{title}{body}\\end{{document}}\n" if document else body

    def markdown(self, level: int = 3) -> str:
        """All the steps, as Markdown with formulas between dollar signs.

        Parameters
        ----------
        level : int
            The level of its headings.
        """
        return layout.as_markdown(list(self._document(True).blocks()), level)

    _repr_markdown_ = markdown

    def __repr__(self) -> str:
        return layout.as_text([layout.Heading(f"The dual of {self.name}"), *self._document(False).blocks()])

    def primal(self, X: Any, y: Any = None, sample_weight: Any = None, **given: Any) -> cp.Problem:
        """The printed primal as a cvxpy problem, not yet solved.

        Parameters
        ----------
        X, y, sample_weight, **given
            As for `dual`.
        """
        return self._problem("primal", X, y, sample_weight, given)

    def dual(self, X: Any, y: Any = None, sample_weight: Any = None, **given: Any) -> cp.Problem:
        """The printed dual as a cvxpy problem, not yet solved. It is dense, and meant for small data.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. Weights need a derivation that was made with some.
        **given
            The model's other data, and other values for its parameters, such as ``tau=0.2`` or ``loss__tau=0.2``.

        Raises
        ------
        ValueError
            If the values or the data are outside the range in which the formulas hold.
        """
        return self._problem("dual", X, y, sample_weight, given)

    def _problem(self, form: str, X: Any, y: Any, sample_weight: Any, given: dict[str, Any]) -> cp.Problem:
        found, present = self._found, numbers_of(self._prober.parameters)
        sample = self._sample_of(X, y, sample_weight, {name: x for name, x in given.items() if name not in present})
        values = {name: float(x) for name, x in given.items() if name in present}
        if isinstance(found, ConeForm):
            primal = Explicit(self._prober.at(sample, values).statement.whole).problem
            return primal if form == "primal" else dualize(primal)
        known = found.reader.known
        is_other_count = sample.rule_columns != known.probes[0].sample.rule_columns
        if is_other_count and (other := self._for_classes(sample.rule_columns or 0)):
            return other._problem(form, X, y, sample_weight, given)
        if held := [name for name, x in values.items() if found.held.get(name, x) != x]:
            raise ValueError(f"This derivation is that of {held[0]} = {found.held[held[0]]:g}. Derive it again.")
        probe = self._prober.at(sample, {name: values.get(name, x) for name, x in known.probes[-1].values.items()})
        is_alike = probe.branches_and_structure == known.probes[0].branches_and_structure and known.fits(probe)
        if not is_alike or not known.holds(probe) or known.range.violated(probe):
            raise ValueError(
                "These values or data are outside the range of this derivation. Derive it again from a model with "
                "these values, and give it X, y and any weights."
            )
        return reduce(add, (Evaluator(probe).problem(getattr(part, form)) for part in found.parts))
