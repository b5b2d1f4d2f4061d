"""Tuning through the least-squares SVM, whose cross-validation needs no refitting.

With the loss u² the model solves  [[K + I/(2C), 1], [1ᵀ, 0]] [α; b] = [y; 0].  Let B be the top left block
of that matrix's inverse, so α = B y. The residuals on a fold F, of the model fitted without F, are
(B_FF)⁻¹ α_F. One eigendecomposition of K therefore serves every C and every fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.trials.settings import RELATIVE_GAMMA, check_count, full_name, kernel_of
from pinsvm_cvx.experiments.trials.tasks import shuffled_folds
from pinsvm_cvx.experiments.tuning.search import Search, as_json
from pinsvm_cvx.kernels.scale import scale_gamma


@dataclass(frozen=True)
class LSSVM:
    """Tuning by the least-squares SVM, which chooses C and the RBF width once for all kernel models.

    This is the pin-SVM paper's method. Give it to `compare` as `tuning`. Models without the parameters `kernel` and `C`
    are left as they are.

    Parameters
    ----------
    C : sequence of float
        Weights of the loss u².
    relative_gamma : sequence of float
        Multiples of 1 / (d · Var X), taken on the training part. Unused with the linear kernel.
    folds : int
        The number of folds of the cross-validation.
    criterion : "squared" or "accuracy"
        The held-out squared error or accuracy. Ties go to the first gamma, then to the first C.
    max_rows : int
        A larger training part is refused, since the time grows with the cube of its rows.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> result = ps.compare([ps.PinSVM()], (X, y), tuning=ps.experiments.LSSVM(C=[1], folds=3), repeats=1, n_jobs=1)
    >>> result.trials["param_C"].tolist()
    [1.0]
    """

    C: Sequence[float] = tuple(2.0**k for k in range(-3, 11))
    relative_gamma: Sequence[float] = tuple(2.0**k for k in range(-6, 3))
    folds: int = 10
    criterion: Literal["squared", "accuracy"] = "squared"
    max_rows: int = 5000

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        check_count("max_rows", self.max_rows, 2)
        if self.criterion not in ("squared", "accuracy"):
            raise ValueError(f"the criterion must be 'squared' or 'accuracy'; got {self.criterion!r}")
        for name in ("C", RELATIVE_GAMMA):
            values = np.asarray(getattr(self, name), dtype=float).ravel()
            if not (values.size and np.all((values > 0) & np.isfinite(values))):
                raise ValueError(f"{name} must list positive, finite numbers; got {getattr(self, name)!r}")
            object.__setattr__(self, name, tuple(values.tolist()))

    def kernels(self, models: Mapping[str, Any]) -> dict[str, str]:
        """The kernel of each model that this tuning applies to."""
        kernels = {name: kernel_of(m) for name, m in models.items() if kernel_of(m) and full_name(m, "C")}
        for name, kernel in kernels.items():
            if kernel not in ("rbf", "linear"):
                raise ValueError(
                    f"LS-SVM tuning takes the RBF and linear kernels, but {name} has {kernel!r}; use nested tuning"
                )
        if not kernels:
            raise ValueError("LS-SVM tuning needs a model with the parameters kernel and C; use nested tuning")
        return kernels

    def described(self) -> dict[str, Any]:
        """The search in the types of JSON."""
        grid = {"C": list(self.C), RELATIVE_GAMMA: list(self.relative_gamma)}
        return {**grid, "folds": int(self.folds), "criterion": self.criterion}

    def check(self, data: Dataset, kind: str) -> None:
        """Raise what would fail the search for this kind of model."""
        if kind == "detection":
            raise ValueError("LS-SVM tuning is for classifiers and regressors; use nested tuning for detectors")
        if kind == "regression" and self.criterion == "accuracy":
            raise ValueError("real targets have no accuracy; tune by the criterion 'squared'")
        if len(data.y) > self.max_rows:
            raise ValueError(
                f"LS-SVM tuning takes up to {self.max_rows:,} training rows, not {len(data.y):,}; "
                "lower max_train (--max-train) or use nested tuning"
            )

    def search(self, data: Dataset, kernel: str, seed: int) -> Search:
        """Cross-validate the grid on the training part."""
        classes, codes = np.unique(data.y, return_inverse=True)
        # Classes go one against the rest.
        Y = data.y[:, None] if data.continuous else np.where(codes[:, None] == np.arange(len(classes)), 1.0, -1.0)
        folds = [held for _, held in shuffled_folds(data, self.folds, seed)]
        X = data.X - data.X.mean(axis=0) if isinstance(data.X, np.ndarray) else data.X  # an offset costs digits
        unit = scale_gamma(data.X)
        tried = []
        widths = [{RELATIVE_GAMMA: gamma} for gamma in self.relative_gamma] if kernel == "rbf" else [{}]
        for width in widths:
            K = rbf_kernel(X, gamma=width[RELATIVE_GAMMA] * unit) if width else linear_kernel(X)
            for C, residuals in zip(self.C, held_out_residuals(K, Y, folds, self.C), strict=True):
                right = np.argmax(Y - residuals, axis=1) == codes
                score = np.mean(right) if self.criterion == "accuracy" else -np.mean(residuals**2)
                tried.append(({"C": C, **width}, score))
        chosen, _ = max(tried, key=lambda pair: pair[1])
        return Search(chosen, [as_json({**setting, "score": score}) for setting, score in tried])


def held_out_residuals(K: NDArray, Y: NDArray, folds: Sequence[NDArray], Cs: Sequence[float]) -> NDArray:
    """y_i − f(x_i) for the LS-SVM fitted without the fold of i; of shape (len(Cs), *Y.shape)."""
    # H = K + I/(2C). The first axis of `weights`, h and α runs over the values of C.
    eigenvalues, V = linalg.eigh(K, driver="evd")
    weights = 1 / (np.maximum(eigenvalues, 0) + 1 / (2 * np.asarray(Cs)[:, None]))  # H⁻¹ = V diag(weights) Vᵀ
    h = (weights * V.sum(axis=0)) @ V.T  # H⁻¹ 1
    h /= np.sqrt(h.sum(axis=1, keepdims=True))  # now B = H⁻¹ − h hᵀ
    alpha = V @ (weights[:, :, None] * (V.T @ Y)) - h[:, :, None] * (h @ Y)[:, None, :]
    residuals = np.empty_like(alpha)
    for F in folds:
        V_F = V[F]
        for k, (weight, h_F) in enumerate(zip(weights, h[:, F], strict=True)):
            B_FF = (V_F * weight) @ V_F.T - np.outer(h_F, h_F)
            residuals[k, F] = np.linalg.solve(B_FF, alpha[k, F])
    return residuals
