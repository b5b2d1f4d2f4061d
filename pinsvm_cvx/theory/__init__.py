"""The pin-SVM paper's theory, computed for any loss. `report` runs every check; each is also a function."""

from pinsvm_cvx.theory.finding import Finding
from pinsvm_cvx.theory.fitted import (
    optimality,
    quantile,
    robustness,
    scatter,
    sparsity,
    spread_bound,
    with_insensitive_zone,
)
from pinsvm_cvx.theory.population import bayes_rule, best_bound, calibration, excess_risk, influence, lipschitz
from pinsvm_cvx.theory.risk import conditional_risk, least_risk, minimiser, psi
from pinsvm_cvx.theory.sample import Sample
from pinsvm_cvx.theory.shapes import lipschitz_constant
from pinsvm_cvx.theory.summary import TheoryReport, report

__all__ = [
    "Finding",
    "Sample",
    "TheoryReport",
    "bayes_rule",
    "best_bound",
    "calibration",
    "conditional_risk",
    "excess_risk",
    "influence",
    "least_risk",
    "lipschitz",
    "lipschitz_constant",
    "minimiser",
    "optimality",
    "psi",
    "quantile",
    "report",
    "robustness",
    "scatter",
    "sparsity",
    "spread_bound",
    "with_insensitive_zone",
]
