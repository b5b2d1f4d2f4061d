"""What a fitted model keeps beyond the attributes of scikit-learn's SVC."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from pinsvm_cvx.estimators.learned import Learned, Single
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.basis import Fitted
from pinsvm_cvx.modeling.sample import Sample
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.modeling.statement import predicted


@dataclass(eq=False)
class Details:
    """The variables, functions and multipliers of a model that is one problem.

    Attributes
    ----------
    functions
        By name. The one that the model predicts with is None, since SVC's attributes hold it.
    sources
        Dicts of multipliers, or functions that give such a dict.
    kept
        The caller's indices of the rows of positive weight, or None if that is all rows.
    solutions
        That of each part, or None if SVC's attributes are the whole solution.
    """

    parameters: dict[str, Any]
    values: dict[str, Any]
    functions: dict[str, Fitted | None]
    sources: list[Any]
    kept: Array | None
    solutions: list[Solution] | None

    @classmethod
    def of(cls, learned: Learned, kept: Array | None) -> Details:
        solutions = None if learned.is_plain else [fit.solution for fit in learned.fits]
        return cls(learned.parameters, learned.values, learned.functions, learned.multipliers, kept, solutions)

    def multipliers(self, m: int) -> dict[str, Any]:
        """The multipliers by name. Those with an entry for each row get a zero for each row of weight zero."""
        found: dict[str, Any] = {}
        for source in self.sources:
            for name, value in (source() if callable(source) else source).items():
                if self.kept is not None and isinstance(value, np.ndarray) and value.shape == self.kept.shape:
                    value = np.bincount(self.kept, value, m)
                if isinstance(value, list):  # that of a cone has several parts
                    found[name] = value
                else:
                    found[name] = np.array(value) if np.ndim(value) else float(value)
        return found


@dataclass(eq=False)
class Rules:
    """The fitted rule of each problem; and, for a precomputed kernel, the columns that are its training rows."""

    rules: list[Any]
    columns: list[Array | None]
    name: str

    @classmethod
    def of(cls, fits: list[Learned], workspace: Workspace, name: str) -> Rules:
        is_precomputed = workspace.kernel.name == "precomputed"
        columns = [workspace.sample(pair).rows if is_precomputed else None for pair in workspace.pairs]
        rules = [
            _function(one.single, workspace.sample(pair)) if one.is_plain and one.single else one.rule
            for one, pair in zip(fits, workspace.pairs, strict=True)
        ]
        return cls(rules, columns, name)

    def __call__(self, X: Matrix) -> Array:
        n, blocks = X.shape[0], []
        for rule, columns in zip(self.rules, self.columns, strict=True):
            own = X if columns is None else X[:, columns]
            values = rule(own) if isinstance(rule, Fitted) else predicted(rule, own)
            if not np.isfinite(values).all():
                raise ValueError(f"The rule of {self.name} is not finite on some of these rows.")
            blocks.append(values.reshape(n, -1))
        return blocks[0] if len(blocks) == 1 else -np.hstack(blocks)  # as in SVC, a pair's first class is positive

    def __reduce__(self) -> tuple[Any, ...]:
        return _loaded, (cloudpickle.dumps((self.rules, self.columns, self.name)),)  # a rule is usually a lambda


def _function(single: Single, sample: Sample) -> Fitted:
    """A pair's plain solution as a rule, for a model whose other pairs need theirs."""
    factor = 0.0 if single.is_flat else 1.0
    if single.w is not None:
        return Fitted(sample.kernel, None, None, factor * single.w, single.b)
    support = np.flatnonzero(factor * single.c)
    vectors = support if sample.kernel.name == "precomputed" else sample.X[support].copy()
    return Fitted(sample.kernel, None, vectors, single.c[support], single.b)


def _loaded(fields: bytes) -> Rules:
    return Rules(*pickle.loads(fields))
