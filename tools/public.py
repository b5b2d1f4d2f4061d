"""What is public. The reference is generated from this list, and a test holds each entry's docstring to the rules."""

import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pinsvm_cvx as ps
from pinsvm_cvx.checks.dual import DualReport
from pinsvm_cvx.checks.kkt import KKTReport
from pinsvm_cvx.checks.verification import Attempt, Verification
from pinsvm_cvx.duality.symbolic.derivation import Derivation
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.estimators.kinds import Classifier, Detector, Regressor
from pinsvm_cvx.modeling.functions import Function, Functions
from pinsvm_cvx.reporting.text import Table

MODULES = (ps, ps.losses, ps.plots, ps.theory, ps.experiments, ps.experiments.synthetic, ps.experiments.noise)

# Classes that users meet without importing them: the bases of the models, H, and the functions that H makes.
MET = (Model, Classifier, Regressor, Detector, Functions, Function)
# Classes that they get as results.
RESULTS = (Derivation, Verification, Attempt, DualReport, KKTReport, Table)

# Names without an underscore that only the package's other modules use.
INTERNAL = {
    "noise": "choose_rows",
    "Model": "declared setting checked workspace check_parameters fit_declared store shortfall details rule_values",
    "Classifier": "setting checked store labels",
    "Regressor": "checked",
    "Detector": "store",
    "Functions": "as_rows release",
    "Function": "basis variables release",
    "Attempt": "cells",
    "Certificate": "failing",
    "Loss": "require_convex",
    "Relative": "of",
    "Finding": "row notes",
    "Sample": "K at_most norm fit",
    "Comparison": "from_records failure_note uncertified_note skipped_note name_of paired metric can_rank",
    "Dataset": "filled",
    "LSSVM": "kernels described check search",
    "Nested": "plans grids",
    "Noise": "apply is_clean",
}


def _is_public(name: str, owner: Any) -> bool:
    return not name.startswith("_") and name not in INTERNAL.get(owner.__name__.rpartition(".")[2], "").split()


def names(module: ModuleType) -> dict[str, Any]:
    """The classes and functions that a module offers."""
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    found = {name: getattr(module, name) for name in getattr(module, "__all__", own) if _is_public(name, module)}
    return {name: value for name, value in found.items() if callable(value)}


def members(cls: type) -> dict[str, Any]:
    """A class's methods and properties, without those that it takes from another library or from a class in MET."""
    bases = [base for base in cls.__mro__ if base is cls or (base.__module__.startswith("pinsvm") and base not in MET)]
    found = {name: getattr(cls, name) for base in bases for name in vars(base) if _is_public(name, cls)}
    return {
        name: value
        for name, value in found.items()
        if inspect.isroutine(value) or (isinstance(value, property) and value.__doc__)
        if name != "declaration" and not getattr(value, "__module__", "").startswith("sklearn")
    }


def everything() -> Iterator[tuple[str, Any]]:
    """Each public class and function once, under the first name that reaches it."""
    seen = set()
    for module in MODULES:
        for name, value in names(module).items():
            if value not in seen:
                seen.add(value)
                yield f"{module.__name__}.{name}", value
