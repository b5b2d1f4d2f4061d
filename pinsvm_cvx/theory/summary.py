"""Every check of one loss, together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from pinsvm_cvx.losses import Loss
from pinsvm_cvx.reporting.text import Report, Table, table
from pinsvm_cvx.runtime.arguments import number
from pinsvm_cvx.theory import fitted, population
from pinsvm_cvx.theory.finding import HEADERS, Finding
from pinsvm_cvx.theory.sample import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class TheoryReport(Report):
    """The findings of every check for one loss, as `report` returns them. It prints as a table.

    Attributes
    ----------
    loss : Loss
        The loss, with any spread bound in its domain.
    findings : dict
        Each `Finding`, under the name of its check's function. Indexing the report looks here.
    setting : str
        A sentence on the sample to which models were fitted.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.theory.report(ps.losses.hinge())["calibration"].holds
    True
    """

    loss: Loss
    findings: dict[str, Finding]
    setting: str

    @property
    def ok(self) -> bool:
        """Whether no check fails. One that does not apply is not a failure."""
        return all(finding.holds is not False for finding in self)

    def __getitem__(self, name: str) -> Finding:
        return self.findings[name]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings.values())

    def table(self) -> Table:
        """The findings as the table that is printed. It also has `to_markdown` and `to_latex`."""
        notes = [self.setting, *(note for finding in self for note in finding.notes())]
        return table(HEADERS, [finding.row() for finding in self], f"Theory of {self.loss.name}", notes)

    def to_dict(self) -> dict[str, Any]:
        """For JSON: no curves, and None for a number that is not finite."""
        checks = {
            key: {
                "name": finding.name,
                "holds": finding.holds,
                "margin": _plain(finding.margin),
                "finding": finding.text,
                "counterexample": finding.counterexample and _scalars(finding.counterexample),
                "values": _scalars(finding.values),
            }
            for key, finding in self.findings.items()
        }
        return {"loss": self.loss.name, "ok": self.ok, "setting": self.setting, "checks": checks}

    def plot(self) -> Figure:
        """One panel for the loss, one for its conjugate or its slope, and one for each check that has a curve."""
        from pinsvm_cvx.theory.pictures import draw

        return draw(self.loss, self.findings)


def _plain(value: Any) -> float | None:
    return float(value) if value is not None and isfinite(value) else None


def _scalars(values: dict[str, Any]) -> dict[str, float | None]:
    return {name: _plain(value) for name, value in values.items() if np.ndim(value) == 0}


def report(
    loss: Loss,
    X: Any = None,
    y: Any = None,
    *,
    C: float = 1.0,
    R: float | None = None,
    kernel: Any = "linear",
    gamma: float | str = "scale",
    seed: int = 0,
) -> TheoryReport:
    """Compute, for any loss, the properties that the pin-SVM paper states for its own.

    Parameters
    ----------
    loss : Loss
        The loss L.
    X, y, C, kernel, gamma, seed
        The `Sample` for the checks that fit models. `seed` also draws the distributions of `best_bound`.
    R : float, optional
        A bound on |f|, which restricts the loss to [1 − R, 1 + R].

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> report = ps.theory.report(ps.losses.pinball(tau=0.5))
    >>> report.ok, report["excess_risk"].margin
    (True, 1.0)
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"report takes a Loss, such as losses.pinball(tau=0.5) or model.loss_, not {loss!r}.")
    R = inf if R is None else number("R", R, above=0, finite=False)
    bounded = loss if R == inf else loss.restrict(1 - R, 1 + R)
    sample = Sample(X, y, C=C, kernel=kernel, gamma=gamma, seed=seed)
    findings = {
        "bayes_rule": population.bayes_rule(bounded),
        "calibration": population.calibration(bounded),
        "excess_risk": population.excess_risk(bounded),
        "best_bound": population.best_bound(bounded, seed),
        "lipschitz": population.lipschitz(bounded),
        "influence": population.influence(bounded),
        "robustness": fitted.robustness(bounded, sample),
        "quantile": fitted.quantile(bounded, sample),
        "optimality": fitted.optimality(bounded, sample),
        "scatter": fitted.scatter(bounded, sample),
        "sparsity": fitted.sparsity(bounded, sample),
        "spread_bound": fitted.spread_bound(loss, sample),
    }
    setting = f"Models are fitted to {len(sample.y)} rows with C = {C:g} and the {sample.kernel.name} kernel."
    return TheoryReport(bounded, findings, setting)
