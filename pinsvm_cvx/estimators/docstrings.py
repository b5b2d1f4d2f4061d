"""The parameters that all models share, and the docstring that a declared class gets."""

from __future__ import annotations

import inspect
import re
import textwrap
from typing import Any, NamedTuple

from pinsvm_cvx.modeling.declaration import Declaration


class Shared(NamedTuple):
    """A parameter that every model has. `kind` is its type, in the words of a NumPy docstring."""

    default: Any
    kind: str
    meaning: str


SHARED = {
    "kernel": Shared(
        "rbf",
        "str or callable",
        '"rbf" is exp(−gamma·‖x − z‖²), "linear" is x·z, and "poly" is (gamma·x·z + coef0)^degree. With "precomputed", '
        "X is the kernel matrix. A callable takes two sets of rows and returns their kernel matrix.",
    ),
    "gamma": Shared(
        "scale",
        "float or str",
        'The coefficient of the RBF and polynomial kernels. "auto" is 1 over the number of features, and "scale" '
        "divides that by the variance of X, in which each row counts as often as its sample weight says.",
    ),
    "degree": Shared(3, "int", "The degree of the polynomial kernel."),
    "coef0": Shared(0.0, "float", "The constant of the polynomial kernel."),
    "class_weight": Shared(
        None,
        "dict or str",
        'A factor on the sample weights of each class, by label. "balanced" gives every class the same total weight.',
    ),
    "fit_intercept": Shared(True, "bool", "If False, no function of the model has an intercept b."),
    "solver": Shared(
        "auto",
        "str",
        '"native" is the package\'s own solver. "clarabel", "osqp" or the name of any other installed cvxpy solver '
        'chooses that one. "auto" is the native solver wherever it takes the problem.',
    ),
    "form": Shared(
        "auto", "str", 'Whether to solve the "primal" or the "dual". "auto" takes the faster for the shape of the data.'
    ),
    "tol": Shared(
        1e-6,
        "float",
        "A fit is certified if its relative duality gap and four KKT residuals are at most this. Otherwise it warns.",
    ),
    "max_iter": Shared(
        None, "int", "A limit on the solver's own iterations. An answer that it cuts short is not refined afterwards."
    ),
    "solver_options": Shared(
        None, "dict", "Options for the cvxpy solver named in `solver`. They override those that follow from `tol`."
    ),
    "cache_size": Shared(1024, "float", "The most megabytes of kernel values that the native solver holds."),
    "warm_start": Shared(False, "bool", "On the same data, start from the last fit and reuse its kernel values."),
    "verbose": Shared(False, "bool", "Whether to print the solver's progress."),
    "decision_function_shape": Shared(
        "ovr",
        "str",
        'With more than two classes, `decision_function` has a column for each class ("ovr") or each pair ("ovo").',
    ),
    "break_ties": Shared(
        False, "bool", "With more than two classes, settle equal votes by the decision values, as SVC does."
    ),
}

_ATTRIBUTES = """\
certificate_ : Certificate
    How far the fit is from optimal. Parts or pairs of classes that are solved apart have one each.
values_ : dict
    The value of each named variable.
multipliers_ : dict
    The Lagrange multiplier of each constraint, under its label.
functions_ : dict
    Each fitted function, to call on rows. It and the two above exist unless classes are fitted one against one.
support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_ : array
    As in scikit-learn's SVC, for a model that predicts with one function.
solver_, form_ : str
    The solver and the form that were used.
n_iter_ : int or array
    The solver's iterations, for each pair of classes if there are several.
kernel_ : Kernel
    The kernel, with gamma as a number."""

_NOTATION = """\
The m training rows are x_i, with the labels or targets y_i; two classes are y = ±1. The kernel is
K(x, z) = φ(x)·φ(z), and f_i = w·φ(x_i) + b. A row falls short of the margin by u_i = 1 − y_i f_i. C_i is C times the
row's weight, and a mean is weighted in the same way, so a weight of 2 is the same as a repeated row."""

_EXAMPLE_X, _EXAMPLE_Y = "[[0, 0], [1, 0], [0, 1], [3, 3], [4, 3], [3, 4]]", "[-1, -1, -1, 1, 1, 1]"
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ORDER = ("Parameters", "Other Parameters", "Attributes", "Raises", "See Also", "Notes", "References", "Examples")


def sections(docstring: str) -> dict[str, str]:
    """The parts of a NumPy docstring by heading. The text before the first heading is under ""."""
    parts = ["", *_HEADING.split(docstring)]
    return {heading: text.strip("\n") for heading, text in zip(parts[::2], parts[1::2], strict=True)}


def parameter_kinds(section: str) -> dict[str, str]:
    """The type that a section of parameters gives for each name, which may be empty."""
    entries = [line.partition(":") for line in section.splitlines() if line and not line[0].isspace()]
    return {name.strip(" *"): kind.strip() for names, _, kind in entries for name in names.split(",")}


def class_docstring(declared: Declaration, shared: dict[str, Shared]) -> str:
    """The declaration's docstring, completed with all that the class has besides."""
    parts = sections(inspect.getdoc(declared.function) or f"The model {declared.name}.")

    def add(heading: str, *entries: str) -> None:
        parts[heading] = "\n".join(filter(None, [parts.get(heading), *entries]))

    described = parameter_kinds(parts.get("Parameters", ""))
    for parameter in declared.parameters:
        if parameter.name not in described:
            default = "required" if parameter.default is parameter.empty else f"default={parameter.default!r}"
            add("Parameters", f"{parameter.name} : {default}")
    for name, (default, kind, meaning) in shared.items():
        add("Other Parameters", f"{name} : {kind}, default={default!r}", _indented(meaning))
    add("Attributes", _ATTRIBUTES)
    if declared.function.__module__.startswith("pinsvm_cvx."):  # a user's model may have its own notation and data
        add("Notes", _NOTATION)
        parts.setdefault("Examples", _example(declared))
    headings = [*(h for h in parts if h and h not in _ORDER), *(h for h in _ORDER if parts.get(h))]
    return "\n\n".join([parts[""], *(f"{h}\n{'-' * len(h)}\n{parts[h]}" for h in headings)]) + "\n"


def fit_docstring(declared: Declaration, optional: tuple[str, ...]) -> str:
    """The docstring of the class's `fit`, with the data that the declaration takes."""
    entries = {
        "X : array or sparse matrix": "The training rows, or their kernel matrix if the kernel is precomputed.",
        "y : array": "The label or target of each row." if declared.takes_y else "It is ignored.",
    }
    if declared.takes_weights:
        entries["sample_weight : array, optional"] = "A weight for each row. A row of weight 0 is left out."
    for name in declared.data:
        entries[f"{name} : array{', optional' * (name in optional)}"] = "Further data, which the class describes."
    return "\n".join(
        [
            "Fit the model and certify it. A fit that is not certified at `tol` gives a ConvergenceWarning.",
            "\nParameters\n----------",
            *(f"{entry}\n{_indented(meaning)}" for entry, meaning in entries.items()),
            f"\nReturns\n-------\n{declared.name}\n    The model itself.",
        ]
    )


def _indented(text: str) -> str:
    return textwrap.fill(text, 112, initial_indent="    ", subsequent_indent="    ")


def _example(declared: Declaration) -> str:
    names, values = ("X, y", f"{_EXAMPLE_X}, {_EXAMPLE_Y}") if declared.takes_y else ("X", _EXAMPLE_X)
    lines = ["import pinsvm_cvx as ps", f"{names} = {values}", f"ps.{declared.name}().fit({names}).certificate_.ok"]
    return "".join(f">>> {line}\n" for line in lines) + "True"
