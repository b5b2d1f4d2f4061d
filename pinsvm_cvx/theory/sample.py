"""The data and settings on which statements about fitted models are tried."""

import warnings
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.formulations import MarginClassifier
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.theory.shapes import is_plq

MOST_ROWS = 3000  # some forty models are fitted, and the kernel matrix is held whole
_TOL = 1e-6  # that every fit must reach
_PLQ_TOL = 1e-8  # that is asked of a piecewise linear-quadratic loss, so that its rows are told from its kinks


class Uncertified(Exception):
    """A fit that a check rests on has no certificate."""


class Sample:
    """Two-class data, with the C and the kernel to fit it, for the checks that fit models.

    Parameters
    ----------
    X, y : array, optional
        At most 3,000 rows of two classes. By default, 100 points from two overlapping Gaussians.
    C : float
        The weight of the loss.
    kernel, gamma
        As for the estimators.
    seed : int
        The seed of the default points.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> X, y = ps.experiments.synthetic.data1(m=40)
    >>> ps.theory.optimality(ps.losses.hinge(), ps.theory.Sample(X, y, C=10, kernel="rbf")).holds
    True
    """

    def __init__(
        self,
        X: Any = None,
        y: Any = None,
        *,
        C: float = 1.0,
        kernel: Any = "linear",
        gamma: Any = "scale",
        seed: int = 0,
    ) -> None:
        if (X is None) != (y is None):
            raise ValueError("Give both X and y, or neither.")
        if X is None:
            X, y = make_blobs(100, centers=[[-1, -1], [1, 1]], random_state=seed)
        self.X, self.labels = X, np.ravel(y)
        if len(classes := np.unique(self.labels)) != 2 or len(self.labels) > MOST_ROWS:
            raise ValueError(
                f"The theory checks take two classes and at most {MOST_ROWS:,} rows, "
                f"not {len(classes)} classes and {len(self.labels):,} rows. Pass a subsample."
            )
        self.y = np.where(self.labels == classes[1], 1.0, -1.0)
        self.C = C
        # One fit checks the arguments and fixes gamma, which would otherwise move with the weights.
        squared = Loss.from_pieces([], [(1, 0, 0)])
        probe = MarginClassifier(squared, C=C, kernel=kernel, gamma=gamma).fit(X, self.y)
        self.kernel = probe.kernel_
        self._settings = {"kernel": kernel, "gamma": self.kernel.gamma, "C": C}

    @cached_property
    def K(self) -> Array:
        X = sparse.csr_array(self.X, dtype=float) if sparse.issparse(self.X) else np.asarray(self.X, dtype=float)
        return dense(X) if self.kernel.name == "precomputed" else self.kernel(X, X)

    def at_most(self, count: int) -> "Sample":
        """This sample if it has at most `count` rows, or else that many of them, spread evenly over both classes."""
        if len(self.y) <= count:
            return self
        rows = np.argsort(self.y, kind="stable")[np.linspace(0, len(self.y) - 1, count).round().astype(int)]
        return Sample(self.K[np.ix_(rows, rows)], self.y[rows], C=self.C, kernel="precomputed")

    def norm(self, lam: Array) -> float:
        """‖Σ λ_i y_i φ(x_i)‖."""
        return float(np.sqrt(max((self.y * lam) @ self.K @ (self.y * lam), 0.0)))

    def fit(self, loss: Loss, weights: Array | None = None, R: float = inf, fit_intercept: bool = True) -> Certificate:
        """The certificate of a fit. Raises `NoSolution` if the problem is unbounded."""
        tol = _PLQ_TOL if is_plq(loss) else _TOL
        model = MarginClassifier(loss, R=R, fit_intercept=fit_intercept, tol=tol, **self._settings)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            certificate = model.fit(self.X, self.y, weights).certificate_
        if not certificate.worst <= _TOL:
            raise Uncertified(f"a fit was not certified: it fails on {', '.join(certificate.failed)}")
        return certificate
