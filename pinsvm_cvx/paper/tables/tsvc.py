"""Total support vector classification (Bi and Zhang, NIPS 2004), the baseline of Tables II to IV."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import validate_data

from pinsvm_cvx.formulations import HingeSVM
from pinsvm_cvx.kernels import Kernel
from pinsvm_cvx.runtime.arguments import number


class TSVC(ClassifierMixin, BaseEstimator):
    """A hinge SVM whose training points may each move by ‖Δx_i‖ ≤ δ.

    It alternates a convex fit on x_i + Δx_i with the step Δx_i = y_i δ g_i / ‖g_i‖, where g_i is the gradient
    of f at x_i. The whole is not convex, so the optimum is local.

    The declared `TotalSVC` cannot replace it. That model takes a bound on ‖w‖ in place of C, and the bound that gives
    this fit is known only from this fit. With the RBF kernel it moves φ(x_i), where the tables move x_i.

    Parameters
    ----------
    C, gamma : float
    kernel : "linear" or "rbf"
    delta : float
        δ, in units of the root mean square of the features' deviations.
    tol : float
        Stop once a round lowers the objective by less than this share.
    max_rounds : int

    Attributes
    ----------
    svm_ : HingeSVM
        The fit of lowest objective, on `X + shift_`.
    objectives_ : list of float
    certified_ : bool
        Whether every convex fit was certified.
    """

    def __init__(
        self,
        C: float = 1.0,
        delta: float = 0.1,
        kernel: str = "rbf",
        gamma: float = 1.0,
        tol: float = 1e-3,
        max_rounds: int = 20,
    ) -> None:
        self.C, self.delta, self.kernel, self.gamma = C, delta, kernel, gamma
        self.tol, self.max_rounds = tol, max_rounds

    def fit(self, X: ArrayLike, y: ArrayLike) -> "TSVC":
        points, labels = validate_data(self, X, y, dtype=float)
        self.classes_ = np.unique(labels)
        if len(self.classes_) != 2 or self.kernel not in ("linear", "rbf"):
            raise ValueError("TSVC takes two classes, and the linear or the RBF kernel")
        signs = np.where(labels == self.classes_[1], 1.0, -1.0)
        delta = number("delta", self.delta, least=0) * np.sqrt(points.var(axis=0).mean())
        shift = np.zeros_like(points)
        self.objectives_: list[float] = []
        self.certified_ = True
        for _ in range(self.max_rounds if delta else 1):
            svm = HingeSVM(C=self.C, kernel=self.kernel, gamma=self.gamma).fit(points + shift, labels)
            self.certified_ &= bool(svm.certificate_.ok)
            before, objective = min(self.objectives_, default=np.inf), svm.certificate_.primal
            if objective < before:  # with a kernel the step is only of first order, and may overshoot
                self.svm_, self.shift_ = svm, shift
                self.objectives_.append(objective)
            if objective > (1 - self.tol) * before:
                break
            g = self._gradient(svm, (points + shift)[svm.support_], points)
            length = np.linalg.norm(g, axis=1, keepdims=True)
            shift = delta * signs[:, None] * np.divide(g, length, out=np.zeros_like(g), where=length > 0)
        self.support_ = self.svm_.support_
        return self

    def _gradient(self, svm: Any, support: NDArray, X: NDArray) -> NDArray:
        """The gradient of f at each row of X, up to a positive factor."""
        if self.kernel == "linear":
            return np.tile(svm.coef_, (len(X), 1))
        weights = Kernel("rbf", self.gamma)(X, support) * svm.dual_coef_
        return weights @ support - weights.sum(axis=1, keepdims=True) * X

    def decision_function(self, X: ArrayLike) -> NDArray:
        return self.svm_.decision_function(X)

    def predict(self, X: ArrayLike) -> NDArray:
        return self.svm_.predict(X)
