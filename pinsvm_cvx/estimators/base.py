"""What every classifier here shares: its parameters, `fit`, predictions and cvxpy forms."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from math import inf
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pinsvm_cvx.certificates.certificate import Certificate, PairwiseCertificate
from pinsvm_cvx.estimators import training
from pinsvm_cvx.estimators.expansion import Expansion, decision_values, votes
from pinsvm_cvx.estimators.fitting import PairFit, Workspace
from pinsvm_cvx.kernels import KernelSpace, LinearSpace
from pinsvm_cvx.kernels.definite import check_definite
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.problem import Model, Relative
from pinsvm_cvx.reporting.errors import NotCertifiedWarning
from pinsvm_cvx.runtime.arguments import number
from pinsvm_cvx.solvers import Options, check_cvxpy_memory, is_native

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(eq=False, repr=False)
class MarginEstimator(ClassifierMixin, BaseEstimator):
    """min ½‖w‖² + Σ C_i L(1 − y_i f(x_i)), with C_i = C × sample weight × class weight and a free intercept.

    Parameters
    ----------
    kernel, gamma, degree, coef0, class_weight, decision_function_shape
        As in scikit-learn's SVC: "rbf", "linear", "poly", "precomputed", or a callable of two matrices.
        gamma="scale" and class_weight="balanced" count each row as often as its sample weight says.
    solver
        "native", "clarabel", "osqp" or any other installed cvxpy solver. "auto" is native for a piecewise
        linear-quadratic loss, and Clarabel otherwise.
    form
        "primal" or "dual"; "auto" takes the faster for the shape of the data.
    tol
        The bound on the certificate's relative gap and four KKT residuals. A fit that misses it warns.
    max_iter
        A limit in the solver's own iterations. An answer that it cuts short is certified as it is, unpolished.
    solver_options
        Passed to a cvxpy solver, over the options derived from `tol`.
    cache_size
        The most megabytes of kernel values that the native solver holds.
    warm_start
        On the same data, start from the last fit, and reuse its kernel and compiled cvxpy problem.

    Attributes
    ----------
    classes_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in SVC.
    certificate_
        A `Certificate`; with more than two classes, one per pair in its `.pairs`.
    solver_, form_, n_iter_, kernel_, loss_, R_
        What was used. With more than two classes `n_iter_` and `R_` have an entry per pair.
    multipliers_
        λ and the papers' own multipliers by name, with an entry for each training row.
    """

    _: KW_ONLY
    kernel: Any = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    class_weight: dict | str | None = None
    fit_intercept: bool = True
    solver: str = "auto"
    form: str = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    solver_options: dict | None = None
    cache_size: float = 1024
    warm_start: bool = False
    verbose: bool = False
    decision_function_shape: str = "ovr"

    def _model(self) -> Model:
        """The loss, without the spread bound."""
        raise NotImplementedError

    def _setting(self) -> tuple[Model, float, float | Relative, Options]:
        """The checked parameters that may change within a workspace."""
        R = getattr(self, "R", None)
        if not isinstance(R, Relative):
            R = inf if R is None else number("R", R, above=0, finite=False)
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise ValueError(f"decision_function_shape must be 'ovr' or 'ovo', not {self.decision_function_shape!r}.")
        max_iter = None if self.max_iter == -1 else self.max_iter  # SVC's spelling of no limit
        extra = {} if self.solver_options is None else self.solver_options
        options = Options(self.solver, self.form, self.tol, max_iter, extra, self.cache_size, bool(self.verbose))
        return self._model(), number("C", self.C, above=0), R, options

    def _checked(self, X: Any, y: Any) -> tuple[Matrix, Array]:
        ready = training.is_ready(X, y)
        X, y = validate_data(self, X, y, skip_check_array=ready, accept_sparse="csr", dtype=np.float64, order="C")
        if not (y.dtype.kind in "biu" or (y.dtype.kind == "f" and (y == np.rint(y)).all())):  # it is slow
            check_classification_targets(y)
        if sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X, y

    def _is_native(self) -> bool:
        with suppress(ValueError):  # a bad parameter is for `fit` to report
            model, _, _, options = self._setting()
            return is_native(model, options)
        return False

    def _workspace(
        self, X: Matrix, y: Array, sample_weight: Any, for_cvxpy: bool = False, shared: Callable | None = None
    ) -> Workspace:
        """Prepare the rows and the kernel. `shared(kernel, kept)` may offer their space from an earlier fit."""
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        rows = training.weighted_rows(X, y, sample_weight, self.class_weight, self.kernel == "precomputed")
        kernel = training.make_kernel(self.kernel, self.gamma, self.degree, self.coef0, rows)
        for_cvxpy = for_cvxpy or str(self.solver).lower() not in ("auto", "native")
        if for_cvxpy and kernel.name != "linear" and len(rows.classes) == 2:
            check_cvxpy_memory(KernelSpace(kernel, rows.X))  # before the kernel is evaluated or tested
        space = shared(kernel, rows.kept) if shared else None
        space = space or training.whole_space(kernel, rows.X, not for_cvxpy, self.cache_size)
        notes = [] if kernel.is_definite else check_definite(space)
        return Workspace(rows, kernel, space, bool(self.fit_intercept), notes)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit and certify. A model that is not certified at `tol` comes with a ConvergenceWarning."""
        before = dict(vars(self))
        try:
            setting = self._setting()
            X, y = self._checked(X, y)
            workspace = self._resumed(X, y, sample_weight) if self.warm_start else self._workspace(X, y, sample_weight)
            self._store(workspace, workspace.fit(*setting), X.shape[0])
        except BaseException:
            self.__dict__ = before  # a refused or interrupted fit leaves the earlier model whole
            raise
        if not self.certificate_.ok:
            warnings.warn(self._shortfall(), NotCertifiedWarning, stacklevel=2)
        return self

    def _resumed(self, X: Matrix, y: Array, sample_weight: Any) -> Workspace:
        """The last fit's workspace if the data and the kernel are the same, and a new one otherwise."""
        import joblib

        kernel = "callable" if callable(self.kernel) else self.kernel
        shape = (kernel, self.gamma, self.degree, self.coef0, self.class_weight, self.fit_intercept, self.solver)
        key, (last_key, last) = joblib.hash((X, y, sample_weight, shape), "sha1"), getattr(self, "_warm", ("", None))
        if key != last_key or callable(self.kernel):  # nothing shows whether a callable is still the same function
            workspace = replace(self._workspace(X.copy(), y, sample_weight), warm=True)
            if last and key == last_key:
                workspace.start_from(last)
            self._warm = key, workspace
        return self._warm[1]

    def _store(self, workspace: Workspace, fits: list[PairFit], m: int) -> None:
        rows, kernel, binary = workspace.rows, workspace.kernel, len(fits) == 1
        expansion = Expansion.of(fits, rows, kernel.name == "linear")
        self.classes_, self.class_weight_, self.kernel_ = rows.classes, rows.class_weight, kernel
        self.support_ = (expansion.support if rows.kept is None else rows.kept[expansion.support]).astype(np.int32)
        self.n_support_, self.dual_coef_ = expansion.n_support, expansion.dual_coef
        self.intercept_, self._coef = expansion.intercept, expansion.coef
        # A linear model predicts without its support rows, and with the pinball loss they are all of X.
        self._vectors: tuple[Matrix, Array | slice] = (rows.X, expansion.support)
        if kernel.name == "precomputed":
            self._vectors = (np.empty((0, 0)), slice(None))
        elif kernel.name != "linear" or rows.X.size <= 1_000_000:
            self._vectors = (rows.X[expansion.support], slice(None))
        labels = rows.classes.tolist()
        certificates = {(labels[pair.first], labels[pair.second]): pair.fit.certificate for pair in fits}
        self.certificate_: Any = fits[0].fit.certificate if binary else PairwiseCertificate(certificates)
        self.solver_ = "+".join(sorted({pair.fit.solver for pair in fits}))
        self.form_ = "+".join(sorted({pair.fit.form for pair in fits}))
        self.n_iter_ = fits[0].fit.n_iter if binary else np.array([pair.fit.n_iter for pair in fits])
        self.R_ = fits[0].model.R if binary else np.array([pair.model.R for pair in fits])
        self.loss_, self.shape_fit_ = fits[0].model.loss, (m, self.n_features_in_)
        self._formulation = fits[0].model.formulation(bounded=hasattr(self, "R"))
        self._doubt = fits[0].model.doubt
        self._signs = fits[0].y.astype(np.int8)

    def _shortfall(self) -> str:
        certificate = self.certificate_
        if self.max_iter and 0 < self.max_iter <= np.max(self.n_iter_):
            advice = "Raise max_iter"
        elif self._doubt and certificate.primal_feasibility > self.tol:
            advice = self._doubt
        elif certificate.worst < 1e-10:
            advice = "That is as far as double precision goes here: raise tol"
        elif self.solver_ == "native" or self.solver == "auto":
            advice = "Double precision cannot reach tol at this scale: rescale the features, or lower C or raise tol"
        else:
            advice = "Rescale the features, or try solver='auto' or the other form"
        return (
            f"{type(self).__name__} is not certified at tol = {self.tol:g} ({self.solver_}, {self.form_}): "
            f"the relative gap is {certificate.relative_gap:.1e}, and it fails on {', '.join(certificate.failed)}. "
            f"{advice}."
        )

    @property
    def coef_(self) -> Array:
        check_is_fitted(self)
        if self._coef is None:
            raise AttributeError("coef_ exists only for the linear kernel.")
        return self._coef

    @coef_.setter
    def coef_(self, coef: Array) -> None:
        self._coef = coef

    @property
    def support_vectors_(self) -> Matrix:
        check_is_fitted(self)
        X, rows = self._vectors
        return X if isinstance(rows, slice) else X[rows]

    @property
    def multipliers_(self) -> dict[str, Array]:
        check_is_fitted(self)
        if not isinstance(certificate := self.certificate_, Certificate):
            raise AttributeError("multipliers_ exists only for two classes; each of certificate_.pairs has its λ.")
        from pinsvm_cvx.solvers.programs import formulation

        name, parameters = self._formulation
        named = formulation(name).multipliers(certificate.lam, self._signs, certificate.C, **parameters)
        multipliers = {key: np.zeros(self.shape_fit_[0]) for key in ("lambda", *named)}
        for key, values in ({"lambda": certificate.lam} | named).items():
            multipliers[key][certificate.rows] = values
        return multipliers

    def _pairwise(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._values(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))

    def _values(self, X: Matrix) -> Array:
        if self._coef is not None:
            return X @ self._coef.T + self.intercept_
        if self.kernel_.name == "poly":
            self.kernel_.check_range(X)
        vectors = self.support_ if self.kernel_.name == "precomputed" else self.support_vectors_
        return decision_values(self.kernel_, X, vectors, self.n_support_, self.dual_coef_) + self.intercept_

    def decision_function(self, X: Any) -> Array:
        """f(x), positive for `classes_[1]`. With more classes, a column per class or per pair, as in SVC."""
        pairwise = self._pairwise(X)
        if len(self.classes_) == 2:
            return pairwise[:, 0]
        if self.decision_function_shape == "ovo":
            return pairwise
        wins, confidence = votes(pairwise, len(self.classes_))
        return wins + confidence / (3 * (np.abs(confidence) + 1))  # SVC's scale, which never outweighs a vote

    def predict(self, X: Any) -> Array:
        """The class with the most wins; of equals, the first."""
        return self._labels(self._pairwise(X))

    def _labels(self, pairwise: Array) -> Array:
        k = len(self.classes_)
        return self.classes_[(pairwise[:, 0] > 0).astype(int) if k == 2 else votes(pairwise, k)[0].argmax(axis=1)]

    def primal(self, X: Any, y: Any, sample_weight: Any = None) -> cp.Problem:
        """The unsolved cvxpy primal. Its `var_dict` has w, b, u and the model's own variables."""
        return self._program(X, y, sample_weight, "primal")

    def dual(self, X: Any, y: Any, sample_weight: Any = None) -> cp.Problem:
        """The unsolved cvxpy dual. Its `var_dict` has lambda and the model's own variables."""
        return self._program(X, y, sample_weight, "dual")

    def _program(self, X: Any, y: Any, sample_weight: Any, form: str) -> cp.Problem:
        from pinsvm_cvx.solvers.programs import build

        twin = clone(self)  # checking the data would overwrite a fitted n_features_in_
        model, C, R, options = twin._setting()
        model.loss.require_convex()
        workspace = twin._workspace(*twin._checked(X, y), sample_weight, for_cvxpy=True)
        if len(workspace.rows.classes) > 2:
            raise ValueError(f"y has {len(workspace.rows.classes)} classes, and the {form} is a problem for two.")
        problem, _ = workspace.bounded(workspace.pair(), model, C, R, options)
        problem.check_bounded()
        if isinstance(workspace.space, LinearSpace):  # so that b is the intercept for the features as given
            problem = replace(problem, space=workspace.space)
        return build(problem, form).problem

    def dual_text(self) -> str:
        """The dual problem, derived from the loss."""
        return self._dual_statement(latex=False)

    def dual_latex(self) -> str:
        """The dual problem, derived from the loss, for LaTeX with amsmath."""
        return self._dual_statement(latex=True)

    def _dual_statement(self, latex: bool) -> str:
        from pinsvm_cvx.losses.printing import dual_problem

        model, C, R, _ = self._setting()
        if isinstance(R, Relative):
            check_is_fitted(self, msg="A relative R has a value only after fit.")
            R = number("R_ of a two-class fit", self.R_)
        weighted = self.class_weight is not None
        L = model.loss.restrict(1 - R, 1 + R).function
        return dual_problem(
            L, C=C, R=R, fit_intercept=self.fit_intercept, weighted=weighted, name=model.loss.name, latex=latex
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_warm"}
        if "_vectors" in state:
            state["_vectors"] = (self.support_vectors_, slice(None))
        return state
