"""What a solver is asked, and what it returns."""

import sys
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.arguments import number


@dataclass(frozen=True)
class Options:
    """The estimators' arguments of the same names."""

    solver: str = "auto"
    form: str = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    solver_options: dict[str, Any] = field(default_factory=dict)
    cache_size: float = 1024
    verbose: bool = False

    def __post_init__(self) -> None:
        number("tol", self.tol, above=0, most=0.1)
        number("cache_size", self.cache_size, above=0)
        if not isinstance(self.solver, str):
            raise ValueError(f"solver must be a name such as 'auto', 'native' or 'clarabel', not {self.solver!r}.")
        if self.form not in ("auto", "primal", "dual"):
            raise ValueError(f"form must be 'auto', 'primal' or 'dual', not {self.form!r}.")
        if self.max_iter is not None and not (isinstance(self.max_iter, Integral) and self.max_iter > 0):
            raise ValueError(f"max_iter must be a positive integer or None, not {self.max_iter!r}.")
        if not isinstance(self.solver_options, dict):
            raise ValueError(f"solver_options must be a dict or None, not {self.solver_options!r}.")
        if self.solver_options and self.solver.lower() in ("auto", "native"):
            raise ValueError("solver_options go to a cvxpy solver: name the one that they are for with solver=.")

    def say(self, progress: str) -> None:
        if self.verbose:
            print(progress, file=sys.stderr, flush=True)


@dataclass(eq=False)
class Fit:
    """A model and its certificate, which holds b and λ. `w` is as its space holds it."""

    w: Array
    certificate: Certificate
    solver: str = ""
    form: str = ""
    n_iter: int = 0


def better(best: Fit | None, other: Fit) -> Fit:
    return other if best is None or other.certificate.worst < best.certificate.worst else best


class CannotRun(ValueError):
    """A solver is not installed, or does not take this kind of loss."""


class SolverFailure(RuntimeError):
    """A solver returned no point at all."""
