"""What every declared model shares: `fit`, its fitted attributes and its cvxpy problems."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from functools import lru_cache, partial
from math import inf
from typing import TYPE_CHECKING, Any, ClassVar, Self

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from pinsvm_cvx.certificates.certificate import Certificate
from pinsvm_cvx.estimators import pickling, programs, training
from pinsvm_cvx.estimators.by_row import data_by_row
from pinsvm_cvx.estimators.details import Details, Rules
from pinsvm_cvx.estimators.expansion import Expansion, SupportRows
from pinsvm_cvx.estimators.fits import Fits
from pinsvm_cvx.estimators.learned import Learned
from pinsvm_cvx.estimators.rowwise import Rowwise
from pinsvm_cvx.estimators.setting import Setting
from pinsvm_cvx.estimators.voting import decision_values
from pinsvm_cvx.estimators.workspace import Workspace
from pinsvm_cvx.kernels import Kernel
from pinsvm_cvx.kernels.choice import KernelChoice, space_of
from pinsvm_cvx.kernels.functions import Matrix, entries_of
from pinsvm_cvx.kernels.objects import Objects, as_given
from pinsvm_cvx.losses import Loss
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.declaration import Declaration, taken_by
from pinsvm_cvx.reporting.errors import DeclarationError
from pinsvm_cvx.reporting.warnings import NotCertifiedWarning
from pinsvm_cvx.runtime.machine import sum_of_squares
from pinsvm_cvx.solvers import Options

if TYPE_CHECKING:
    from pinsvm_cvx.duality.symbolic.derivation import Derivation

read_declaration = lru_cache(maxsize=256)(Declaration.of)

# For the advice on a fit that is not certified.
_FAR_FROM_FEASIBLE = 1e-2  # a violation that no solver's inaccuracy explains
_NEAR_ROUND_OFF = 1e-10  # a measure that no solver would improve


def _spread_bound(fit: Any) -> Any:
    R = fit.parameters.get("R")
    return inf if R is None else R


def _named_loss(learned: Learned, model_name: str) -> Loss | None:
    """The model's one parameter that is a loss, or else the loss that was read from its declaration."""
    given = [value for value in learned.parameters.values() if isinstance(value, Loss)]
    if len(given) == 1:
        return given[0]
    return Loss(learned.loss.function, f"loss of {model_name}") if learned.loss else None


class Model(BaseEstimator):
    """The base of the classes that `classifier`, `regressor` and `detector` make."""

    declaration: ClassVar[Callable[..., Any]]
    per_row: ClassVar[tuple[str, ...] | None] = None
    optional: ClassVar[tuple[str, ...]] = ()
    _takes_y: ClassVar[bool] = True
    _hand_dual: ClassVar[Callable[..., Any] | None] = None
    _named_multipliers: ClassVar[Callable[..., Any] | None] = None

    kernel: Any
    gamma: Any
    degree: int
    coef0: float
    fit_intercept: bool
    solver: str
    form: str
    tol: float
    max_iter: int | None
    solver_options: dict | None
    cache_size: float
    warm_start: bool
    verbose: bool
    certificate_: Certificate
    n_iter_: Any
    R_: Any

    @classmethod
    def attach_dual(cls, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a dual derived by hand. A cvxpy solver then solves it, and the fit fails if it is wrong.

        Parameters
        ----------
        function : callable
            It takes H, X, y and any of the declaration's other arguments by name. It returns a cvxpy Problem, or
            that and the cvxpy vector c of w = Σ c_i φ(x_i); or None, to leave some values to the derived dual.
        """
        cls._hand_dual = staticmethod(function)
        return function

    @classmethod
    def attach_multipliers(cls, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a function that turns the constraints' multipliers into a paper's own, for `multipliers_`.

        Parameters
        ----------
        function : callable
            It takes the dict of multipliers and any of the model's parameters by name, and returns a dict.
        """
        cls._named_multipliers = staticmethod(function)
        return function

    @property
    def declared(self) -> Declaration:
        return read_declaration(type(self).declaration, self._takes_y)

    def setting(self) -> Setting:
        """The checked parameters that may change from one fit on a workspace to the next."""
        for name in ("primal", "dual"):
            if getattr(type(self), name) is not getattr(Model, name):
                raise DeclarationError(
                    f"{type(self).__name__} overrides {name}, but a fit reads the model's declaration and would not "
                    "use it. Declare the new problem with @classifier, or attach a dual with attach_dual."
                )
        max_iter = None if self.max_iter == -1 else self.max_iter  # SVC's spelling of no limit
        extra = {} if self.solver_options is None else self.solver_options
        options = Options(self.solver, self.form, self.tol, max_iter, extra, self.cache_size, bool(self.verbose))
        declared = self.declared
        values = {parameter.name: getattr(self, parameter.name) for parameter in declared.parameters}
        values |= {name: copy(value) for name, value in values.items() if isinstance(value, Loss)}
        return Setting(declared, values, options, type(self)._hand_dual)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn, and return the model.

        Parameters
        ----------
        **params
            The new values by name. A parameter of the loss is named as in ``loss__tau``.
        """
        for parameter in self.declared.parameters:  # loss__tau must not change the default that all instances share
            is_nested = any(name.startswith(f"{parameter.name}__") for name in params)
            if is_nested and getattr(self, parameter.name) is parameter.default:
                setattr(self, parameter.name, clone(parameter.default))
        return super().set_params(**params)

    @np.errstate(invalid="ignore")  # scikit-learn looks for inf by a sum, which warns if it meets −inf too
    def checked(self, X: Any, y: Any, is_finite_later: bool = False) -> tuple[Matrix, Array | None]:
        """X and y as a declaration gets them. This records the number and the names of the features.

        With `is_finite_later`, the caller promises that NaN and inf in X will be found afterwards.
        """
        y = y if self._takes_y else None
        if self._are_objects(X):
            validate_data(self, X, y, skip_check_array=True)
            check_consistent_length(X, y)
            return Objects(X), None if y is None else column_or_1d(y, warn=True)
        checks = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}
        if self._takes_y:
            is_ready = training.is_ready(X, y) and (is_finite_later or sum_of_squares(entries_of(X)) < inf)
            X, y = validate_data(self, X, y, skip_check_array=is_ready, **checks)
        else:
            X = validate_data(self, X, **checks)
        if sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X, y

    def _are_objects(self, X: Any) -> bool:
        """Whether X goes to a callable kernel as it is, as in SVC: a data frame, or anything but a table of numbers."""
        if not callable(self.kernel) or sparse.issparse(X):
            return False
        if hasattr(X, "iloc"):
            return True
        try:
            array = np.asarray(X)
        except ValueError:  # ragged
            return True
        return array.ndim != 2 or array.dtype.kind not in "biufc"

    def _rows(self, X: Matrix, y: Array | None, sample_weight: Any) -> training.Rows:
        return training.weighted_rows(X, y, sample_weight)

    @property
    def _is_pairwise(self) -> bool:
        return False

    def workspace(
        self, X: Matrix, y: Array | None, sample_weight: Any, data: dict[str, Any], kernel: Kernel | None = None
    ) -> Workspace:
        """Prepare checked rows, and their kernel unless a fitted one is given."""
        precomputed = self.kernel == "precomputed"
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        self._check_declared(sample_weight, data)
        if precomputed and X.shape[0] != X.shape[1]:
            raise ValueError(f"With kernel='precomputed', X must be a square kernel matrix, not of shape {X.shape}.")
        rows = self._rows(X, y, sample_weight)
        rows.data = training.given_data(data)
        if rows.data:
            will_be_split = not rows.weight.all() or (self._is_pairwise and len(rows.classes) > 2)
            if self.per_row or will_be_split:
                rows.per_row = data_by_row([self], X, y, rows.data)
        return self._on(training.of_positive_weight(rows, precomputed), kernel)

    def _check_declared(self, sample_weight: Any, data: dict[str, Any]) -> None:
        """Refuse weights and data that the declaration would not use, and the lack of data that it needs."""
        declared = self.declared
        if sample_weight is not None and not declared.takes_weights:
            raise DeclarationError(f"{declared.name} takes no weights. To use them, declare `*, sample_weight`.")
        if (sample_weight is not None or getattr(self, "class_weight", None)) and not declared.reads_weights:
            raise DeclarationError(f"{declared.name} never uses its sample_weight, so weights would be ignored.")
        if missing := [name for name in declared.data if name not in data and name not in self.optional]:
            raise DeclarationError(f"{declared.name} needs the data {missing[0]!r}: fit(X, y, {missing[0]}=...).")
        if unknown := [name for name in data if name not in declared.data]:
            raise DeclarationError(
                f"{declared.name} declares no data named {unknown[0]!r}. Data is keyword-only, without a default."
            )

    def _on(self, rows: training.Rows, kernel: Kernel | None) -> Workspace:
        choice = KernelChoice(self.kernel, self.gamma, self.degree, self.coef0)
        kernel = kernel or choice.on(rows.X, rows.sample_weight)
        may_be_native = str(self.solver).lower() in ("auto", "native")
        space = partial(space_of, kernel, rows.X, may_be_native, self.cache_size)
        return Workspace(rows, choice, kernel, space, bool(self.fit_intercept), self._is_pairwise)

    def check_parameters(self) -> None:
        """Refuse a value that is out of range, as far as that can be told without data."""
        Rowwise.sealed(self.setting().unbounded, True, "rbf")

    def fit_declared(self, X: Any, y: Any, sample_weight: Any, data: dict[str, Any]) -> Self:
        """What `fit` does. That method is made for each model, with the data that it declares as arguments."""
        before = dict(vars(self))
        try:
            setting = self.setting()
            # These kernels test X for overflow, which finds NaN too and saves a pass, unless weights drop rows first.
            keeps_all_rows = sample_weight is None and getattr(self, "class_weight", None) is None
            X, y = self.checked(X, y, is_finite_later=keeps_all_rows and self.kernel in ("linear", "rbf"))
            prepare = self._resumed if self.warm_start else self.workspace
            workspace = prepare(X, y, sample_weight, data)
            self.store(workspace, workspace.fit(setting), X.shape)
        except BaseException:
            self.__dict__ = before  # a refused or interrupted fit leaves the earlier model whole
            raise
        if not self.certificate_.ok:
            warnings.warn(self.shortfall(), NotCertifiedWarning, stacklevel=3)
        return self

    def _resumed(self, X: Matrix, y: Array | None, sample_weight: Any, data: dict[str, Any]) -> Workspace:
        """The last fit's workspace if the data and the kernel are the same, and a new one otherwise."""
        import joblib

        kernel = "callable" if callable(self.kernel) else self.kernel
        weights = getattr(self, "class_weight", None)
        choices = (kernel, self.gamma, self.degree, self.coef0, weights, self.fit_intercept, self.solver)
        key = joblib.hash((as_given(X), y, sample_weight, data, choices), "sha1")
        last_key, last = getattr(self, "_warm", ("", None))
        if key != last_key or callable(self.kernel):  # nothing shows whether a callable is still the same function
            workspace = self.workspace(X.copy(), deepcopy(y), sample_weight, deepcopy(data))
            starts = last.last if last and key == last_key else {}
            self._warm = key, replace(workspace, is_warm=True, last=starts)
        return self._warm[1]

    def store(self, workspace: Workspace, fits: Fits, shape: tuple[int, int]) -> None:
        """Become the model that a workspace has fitted, on an X of this shape."""
        for name in ("support_", "n_support_", "dual_coef_", "intercept_", "_coef", "_vectors", "loss_"):
            self.__dict__.pop(name, None)
        rows, first, is_one = workspace.rows, fits.first, fits.count == 1
        self.kernel_, self.shape_fit_, self.certificate_ = workspace.kernel, shape, first.certificate
        self.has_unit_margin_ = first.has_unit_margin
        self.solver_, self.form_ = fits.names("solver", "native"), fits.names("form", "dual")
        n_iter = fits.gathered(lambda one: sum(fit.n_iter for fit in one.fits), lambda stack: stack.solved.n_iter, int)
        self.n_iter_ = int(n_iter[0]) if is_one else n_iter
        self.R_ = _spread_bound(first) if is_one else fits.gathered(_spread_bound, _spread_bound)
        if loss := _named_loss(first, type(self).__name__):
            self.loss_ = loss
        # What belongs to one problem is kept only where the model is one problem.
        self._details = Details.of(first, rows.kept) if is_one else None
        self._rules: Rules | None = None
        if all(learned.single for learned in fits.alone.values()):
            self._flat = [number for number, one in fits.alone.items() if one.single and one.single.is_flat]
            self._store_expansion(workspace, Expansion.of(fits, workspace))
        else:
            self._rules = Rules.of(fits.all(), workspace, type(self).__name__)

    def _store_expansion(self, workspace: Workspace, expansion: Expansion) -> None:
        rows, kernel = workspace.rows, workspace.kernel.name
        self.support_ = (expansion.support if rows.kept is None else rows.kept[expansion.support]).astype(np.int32)
        self.n_support_, self.dual_coef_ = expansion.n_support, expansion.dual_coef
        self.intercept_, self._coef = expansion.intercept, expansion.coef
        if kernel == "precomputed":  # as in SVC, there are no support vectors to keep
            self._vectors = SupportRows(np.empty((0, 0)), expansion.support[:0], is_linear=False)
        else:
            self._vectors = SupportRows(rows.X, expansion.support, is_linear=kernel == "linear")

    def shortfall(self) -> str:
        """Why the fit is not certified, and what to try."""
        certificate = self.certificate_
        if certificate.discrepancies:
            advice = " ".join(sentence for _, sentence in certificate.discrepancies).removesuffix(".")
        elif self.max_iter and 0 < self.max_iter <= np.max(self.n_iter_):
            advice = "Raise max_iter"
        elif certificate.is_local:
            advice = "The descent stopped short of a stationary point: rescale the features, or lower C or raise tol"
        elif certificate.primal_feasibility > _FAR_FROM_FEASIBLE:
            advice = "The constraints may be impossible to meet: a hard margin needs classes that this kernel separates"
        elif certificate.worst < _NEAR_ROUND_OFF:
            advice = "That is as far as double precision goes here: raise tol"
        elif self.solver_ == "native" or self.solver == "auto":
            advice = "Double precision cannot reach tol at this scale: rescale the features, or lower C or raise tol"
        else:
            advice = "Rescale the features, or try solver='auto' or the other form"
            if self._hand_dual and self.form_ == "dual":
                advice += "; or the dual written by hand may be wrong"
        return (
            f"{type(self).__name__} is not certified at tol = {self.tol:g} ({self.solver_}, {self.form_}): "
            f"the relative gap is {certificate.relative_gap:.1e}, and it fails on {', '.join(certificate.failed)}. "
            f"{advice}."
        )

    @property
    def coef_(self) -> Array:
        check_is_fitted(self)
        if getattr(self, "_coef", None) is None:
            raise AttributeError("coef_ exists only for a model that predicts with one linear function.")
        return self._coef  # type: ignore[return-value]

    @coef_.setter
    def coef_(self, coef: Array) -> None:
        self._coef = coef

    @property
    def support_vectors_(self) -> Matrix:
        check_is_fitted(self)
        if self._rules:
            raise AttributeError("support_vectors_ exists only for a model that predicts with one function.")
        return as_given(self._vectors())

    def details(self, attribute: str) -> Details:
        """What is kept of a model that is one problem. `attribute` is what was asked for, to name in the error."""
        check_is_fitted(self)
        if self._details is None:
            raise AttributeError(f"{attribute} exists only for two classes; fit each pair on its own to see it.")
        return self._details

    @property
    def values_(self) -> dict[str, Any]:
        return self.details("values_").values

    @property
    def functions_(self) -> dict[str, Callable[[Any], Array]]:
        functions = self.details("functions_").functions.items()
        return {name: f or (lambda X: self.rule_values(self._to_predict(X))[:, 0]) for name, f in functions}

    @property
    def multipliers_(self) -> dict[str, Array]:
        details, rename = self.details("multipliers_"), type(self)._named_multipliers
        found = details.multipliers(self.shape_fit_[0])
        return rename(found, **taken_by(rename, details.parameters)) if rename else found

    @np.errstate(invalid="ignore")  # as in `checked`
    def _to_predict(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if callable(self.kernel_.name) and self._are_objects(X):
            return Objects(validate_data(self, X, skip_check_array=True, reset=False) if hasattr(X, "iloc") else X)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)

    def rule_values(self, X: Matrix) -> Array:
        """The rule's values for checked rows: a column for each pair of classes, or the rule's own columns."""
        if self.kernel_.name == "poly":
            self.kernel_.check_range(X)
        if self._rules:
            return self._rules(X)
        if self._coef is not None:
            values = X @ self._coef.T
        else:
            vectors = self.support_ if self.kernel_.name == "precomputed" else self._vectors()
            values = decision_values(self.kernel_, X, vectors, self.n_support_, self.dual_coef_)
        if self._flat:  # or the signs of round-off would pass for a classifier
            values[:, self._flat] = 0.0
        values += self.intercept_
        return values

    def primal(self, X: Any, y: Any = None, sample_weight: Any = None, **data: Any) -> cp.Problem:
        """The declared problem on these data, as a plain cvxpy problem that is not yet solved.

        A model of one function has the variables w, b and u beside its own, and the multiplier of its last
        constraint is λ. With a kernel, w lives in a factor Φ of K = ΦΦᵀ.

        Parameters
        ----------
        X : array or sparse matrix
            The training rows.
        y : array, optional
            Their labels or targets. A detector takes none.
        sample_weight : array, optional
            A weight for each row.
        **data
            Further data that the model's `fit` takes by name.
        """
        return programs.primal(clone(self), X, y, sample_weight, data)

    def dual(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, derived: bool = False, **data: Any
    ) -> cp.Problem:
        """The dual problem on these data, as a plain cvxpy problem that is not yet solved.

        Parameters
        ----------
        X : array or sparse matrix
            The training rows.
        y : array, optional
            Their labels or targets. A detector takes none.
        sample_weight : array, optional
            A weight for each row.
        derived : bool
            Whether to give the derived dual even if one written by hand is attached.
        **data
            Further data that the model's `fit` takes by name.
        """
        return programs.dual(clone(self), X, y, sample_weight, data, derived)

    def derivation(self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any) -> Derivation:
        """The steps from the primal to the dual, in the model's own symbols. Each formula is checked numerically.

        Parameters
        ----------
        X, y, **data : optional
            As for `fit`. They are needed only if the declaration cannot be stated on made-up data.
        sample_weight : array, optional
            If any is given, or `class_weight` is set, the formulas have a weight for each row.
        """
        from pinsvm_cvx.estimators import probing  # which imports SymPy

        return probing.derivation(self, X, y, sample_weight, data)

    def primal_text(self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any) -> str:
        """The primal problem in the model's own symbols.

        Parameters
        ----------
        X, y, sample_weight, **data : optional
            As for `derivation`.
        """
        return self.derivation(X, y, sample_weight, **data).statement("primal")

    def primal_latex(self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any) -> str:
        """`primal_text` as an align* environment, for LaTeX with amsmath.

        Parameters
        ----------
        X, y, sample_weight, **data : optional
            As for `derivation`.
        """
        return self.derivation(X, y, sample_weight, **data).statement("primal", latex=True)

    def dual_text(self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any) -> str:
        """The dual problem in the model's own symbols.

        Parameters
        ----------
        X, y, sample_weight, **data : optional
            As for `derivation`.
        """
        return self.derivation(X, y, sample_weight, **data).statement("dual")

    def dual_latex(self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any) -> str:
        """`dual_text` as an align* environment, for LaTeX with amsmath.

        Parameters
        ----------
        X, y, sample_weight, **data : optional
            As for `derivation`.
        """
        return self.derivation(X, y, sample_weight, **data).statement("dual", latex=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        copied.__dict__.update(self._state())
        return copied

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return pickling.rebuilt, pickling.version_and_class(type(self)), self._state()

    def _state(self) -> dict[str, Any]:
        """A copy leaves out the workspace of `warm_start`, which holds the training data and kernel values."""
        return {name: value for name, value in vars(self).items() if name != "_warm"}
