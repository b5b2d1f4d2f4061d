"""Everything that is particular to one cvxpy solver."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import metadata
from typing import Any

from pinsvm_cvx.reporting.errors import CannotRun

# On a problem of fewer entries than these, iterations are cheap, so up to this many times as many are allowed.
_SMALL_SIZE, _MOST_EXTRA = 100_000, 20


@dataclass(frozen=True)
class Backend:
    """How to ask a solver for an accuracy.

    Attributes
    ----------
    tolerances, iterations
        The names of its options.
    accuracies
        What to ask of it for a given `tol`, in the order tried.
    most_iterations
        Its limit, where the user sets none; 0 leaves it to the solver.
    no_verdicts
        The options that keep it from calling a problem infeasible, for one that is known to have a solution.
    last_resort
        Options for one more attempt, if none of those accuracies gave a certificate.
    was_interrupted
        Whether it caught Ctrl-C itself, which cvxpy would report as a failure.
    """

    install: str
    tolerances: tuple[str, ...] = ()
    iterations: str | None = None
    accuracies: Callable[[float], tuple[float, ...]] = lambda tol: (tol,)
    most_iterations: int = 0
    fixed: dict[str, Any] = field(default_factory=dict)
    no_verdicts: dict[str, Any] = field(default_factory=dict)
    was_interrupted: Callable[[Any], bool] = lambda answer: False
    last_resort: dict[str, Any] = field(default_factory=dict)

    def attempts(self, tol: float) -> list[tuple[float, dict[str, Any]]]:
        """The accuracy and any further options of each attempt, in order."""
        accuracies = self.accuracies(tol)
        attempts: list[tuple[float, dict[str, Any]]] = [(accuracy, {}) for accuracy in accuracies]
        if self.last_resort:
            attempts.append((accuracies[-1], self.last_resort))
        return attempts

    def options(self, accuracy: float, max_iter: int | None, size: int, has_a_solution: bool) -> dict[str, Any]:
        """For a problem whose matrix has `size` entries."""
        if max_iter and not self.iterations:
            raise ValueError("max_iter is not known for this solver: pass its own option in solver_options.")
        options = self.fixed | dict.fromkeys(self.tolerances, accuracy) | (self.no_verdicts if has_a_solution else {})
        limit = max_iter or self.most_iterations * min(max(_SMALL_SIZE // max(size, 1), 1), _MOST_EXTRA)
        return options | ({self.iterations: limit} if self.iterations and limit else {})


def _interior(tol: float) -> tuple[float, ...]:
    """Their last digits are cheap, so ask for two more than the certificate needs, and then for all that there are."""
    return max(tol / 100, 1e-11), 1e-13


def _first_order(tol: float) -> tuple[float, ...]:
    """Every digit costs these solvers as much as the first, so ask for few and let the polish add the rest."""
    return 1e-5, 1e-7, 1e-10


_NEVER = 1e-30  # where a problem is known to have a solution, a verdict of infeasible would be a scaling artefact

BACKENDS = {
    "CLARABEL": Backend(
        "clarabel",
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        "max_iter",
        _interior,
        no_verdicts={"tol_infeas_abs": _NEVER, "tol_infeas_rel": _NEVER},
        # Its scaling can stall it on a kernel matrix of low rank; and the certificate judges a stalled point too.
        last_resort={"equilibrate_enable": False, "accept_unknown": True},
    ),
    "OSQP": Backend(
        "osqp",
        ("eps_abs", "eps_rel"),
        "max_iter",
        _first_order,
        20_000,
        {"adaptive_rho_tolerance": 20.0},  # at its own 5, the step size keeps changing and a linear dual never ends
        {"eps_prim_inf": _NEVER, "eps_dual_inf": _NEVER},
        lambda answer: answer.info.status == "interrupted",
    ),
    "SCS": Backend(
        "scs",
        ("eps_abs", "eps_rel"),
        "max_iters",
        _first_order,
        20_000,
        was_interrupted=lambda answer: answer["info"]["status_val"] == -5,
    ),
    "PIQP": Backend(
        "piqp", ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), "max_iter", _interior
    ),
    "ECOS": Backend("ecos", ("abstol", "reltol", "feastol"), "max_iters", _interior),
    "CVXOPT": Backend("cvxopt", ("abstol", "reltol", "feastol"), "max_iters", _interior),
    "HIGHS": Backend("highspy", iterations="qp_iteration_limit", most_iterations=100_000),
    "PROXQP": Backend("proxsuite", ("eps_abs",), "max_iter", _first_order),
    "SDPA": Backend("sdpa-python"),
    "MOSEK": Backend("mosek"),
    "GUROBI": Backend("gurobipy"),
}


@cache
def installed() -> list[str]:
    import cvxpy as cp

    return cp.installed_solvers()


def backend(name: str) -> Backend:
    """The entry for a solver, or an error that says how to get it."""
    import cvxpy as cp

    key = name.upper()
    if key in installed():
        return BACKENDS.get(key, Backend(""))
    if key in cp.settings.SOLVERS:
        extras = metadata("cvxpy").get_all("Provides-Extra") or []
        extra = key.lower().replace("_", "-")
        package = BACKENDS[key].install if key in BACKENDS else f"'cvxpy[{extra}]'" if extra in extras else None
        way = f"Install it with: pip install {package}" if package else "cvxpy's installation guide says how to get it."
        raise CannotRun(f"solver {name!r} is not installed. {way}")
    names = ", ".join(["auto", "native", *sorted(map(str.lower, installed()))])
    raise ValueError(f"solver {name!r} is unknown. Choose from: {names}.")
