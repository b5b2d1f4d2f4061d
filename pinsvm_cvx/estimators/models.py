"""The decorators that make a scikit-learn class of a declaration."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, overload

from pinsvm_cvx.estimators.base import Model, read_declaration
from pinsvm_cvx.estimators.docstrings import SHARED, Shared, class_docstring, fit_docstring
from pinsvm_cvx.estimators.kinds import Classifier, Detector, Regressor
from pinsvm_cvx.estimators.pickling import other_version
from pinsvm_cvx.modeling.declaration import Declaration
from pinsvm_cvx.reporting.errors import DeclarationError

_Parameter = inspect.Parameter

Function = Callable[..., Any]

# Arguments that stand beside a model's data in `fit`, a search's `fit`, `dual` and `verify`.
_BESIDE_DATA = ("self", "groups", "derived", "solvers", "forms", "progress")

if TYPE_CHECKING:
    # What the decorators make, as far as a type checker can know it. The package's own models have exact signatures in
    # formulations.pyi.
    class _Made(Model):
        def __init__(self, *parameters: Any, **named: Any) -> None: ...
        def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **data: Any) -> Self: ...

    class DeclaredClassifier(_Made, Classifier): ...

    class DeclaredRegressor(_Made, Regressor): ...

    class DeclaredDetector(_Made, Detector): ...


@overload
def classifier(
    function: Function,
    /,
    *,
    multiclass: bool = ...,
    class_weight: bool = ...,
    per_row: Sequence[str] | None = ...,
    optional: Sequence[str] = ...,
) -> type[DeclaredClassifier]: ...
@overload
def classifier(
    *,
    multiclass: bool = ...,
    class_weight: bool = ...,
    per_row: Sequence[str] | None = ...,
    optional: Sequence[str] = ...,
) -> Callable[[Function], type[DeclaredClassifier]]: ...
def classifier(
    function: Function | None = None,
    /,
    *,
    multiclass: bool = False,
    class_weight: bool = True,
    per_row: Sequence[str] | None = None,
    optional: Sequence[str] = (),
) -> Any:
    """Make a scikit-learn classifier of a function that states its problem in cvxpy.

    Parameters
    ----------
    function : callable
        ``function(H, X, y, ...)`` returns a cvxpy Problem and a rule, which is positive for the class y = +1. Its
        arguments with defaults are the model's parameters. Its keyword-only arguments without defaults are data
        that `fit` takes, such as `sample_weight`.
    multiclass : bool
        If False, y is ±1, and more classes go one against one. If True, y is 0 to k − 1 and the rule gives a
        column for each class.
    class_weight : bool
        If False, the model has no `class_weight` although it takes `sample_weight`. That is for a model in which a
        factor on a whole class cancels.
    per_row : list of str, optional
        The data that have an entry for each row of X. It is needed only where their length does not tell.
    optional : list of str
        The data that `fit` may be called without. The function then gets None for them.

    Returns
    -------
    type
        The estimator's class.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import pinsvm_cvx as ps
    >>> @ps.classifier
    ... def LeastSquares(H, X, y, C=1.0):
    ...     f = H.function("f")
    ...     return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum_squares(y - f(X)))), f
    >>> LeastSquares(kernel="linear").fit([[0], [1], [3], [4]], list("aabb")).predict([[5]]).tolist()
    ['b']
    """
    if function is None:
        return partial(classifier, multiclass=multiclass, class_weight=class_weight, per_row=per_row, optional=optional)
    return _class_of(function, Classifier, per_row, optional, class_weight, is_multiclass=bool(multiclass))


@overload
def regressor(
    function: Function, /, *, per_row: Sequence[str] | None = ..., optional: Sequence[str] = ...
) -> type[DeclaredRegressor]: ...
@overload
def regressor(
    *, per_row: Sequence[str] | None = ..., optional: Sequence[str] = ...
) -> Callable[[Function], type[DeclaredRegressor]]: ...
def regressor(
    function: Function | None = None, /, *, per_row: Sequence[str] | None = None, optional: Sequence[str] = ()
) -> Any:
    """Make a scikit-learn regressor of a function that states its problem in cvxpy.

    Parameters
    ----------
    function : callable
        ``function(H, X, y, ...)`` returns a cvxpy Problem and the rule that predicts y.
    per_row : list of str, optional
        The data that have an entry for each row of X. It is needed only where their length does not tell.
    optional : list of str
        The data that `fit` may be called without. The function then gets None for them.

    Returns
    -------
    type
        The estimator's class.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import pinsvm_cvx as ps
    >>> @ps.regressor
    ... def Median(H, X, y, C=10.0):
    ...     f = H.function("f")
    ...     return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.norm1(y - f(X)))), f
    >>> Median(kernel="linear").fit([[0], [1], [2], [3], [4]], [0, 1, 50, 3, 4]).predict([[5]]).round(3)
    array([5.])
    """
    if function is None:
        return partial(regressor, per_row=per_row, optional=optional)
    return _class_of(function, Regressor, per_row, optional)


@overload
def detector(
    function: Function, /, *, per_row: Sequence[str] | None = ..., optional: Sequence[str] = ...
) -> type[DeclaredDetector]: ...
@overload
def detector(
    *, per_row: Sequence[str] | None = ..., optional: Sequence[str] = ...
) -> Callable[[Function], type[DeclaredDetector]]: ...
def detector(
    function: Function | None = None, /, *, per_row: Sequence[str] | None = None, optional: Sequence[str] = ()
) -> Any:
    """Make a scikit-learn outlier detector of a function that states its problem in cvxpy.

    Parameters
    ----------
    function : callable
        ``function(H, X, ...)`` returns a cvxpy Problem and a rule, which is negative for an outlier.
    per_row : list of str, optional
        The data that have an entry for each row of X. It is needed only where their length does not tell.
    optional : list of str
        The data that `fit` may be called without. The function then gets None for them.

    Returns
    -------
    type
        The estimator's class.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import pinsvm_cvx as ps
    >>> @ps.detector
    ... def OneClass(H, X, nu=0.5):
    ...     f, rho = H.function("f", intercept=False), cp.Variable(name="rho")
    ...     cost = cp.sum_squares(f.w) / 2 - rho + cp.mean(cp.pos(rho - f(X))) / nu
    ...     return cp.Problem(cp.Minimize(cost)), lambda Z: f(Z) - rho
    >>> OneClass(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """
    if function is None:
        return partial(detector, per_row=per_row, optional=optional)
    return _class_of(function, Detector, per_row, optional)


def _class_of(
    function: Function,
    base: type[Model],
    per_row: Sequence[str] | None,
    optional: Sequence[str],
    class_weight: bool = False,
    **class_attributes: Any,
) -> type:
    declared = read_declaration(function, base is not Detector)
    _check_names(declared, base)
    per_row = None if per_row is None else _data_names("per_row", per_row, declared)
    optional = _data_names("optional", optional, declared)
    left_out = set()
    if not (class_weight and declared.takes_weights):
        left_out |= {"class_weight"}
    if base is not Classifier or class_attributes["is_multiclass"]:  # no pairs of classes vote
        left_out |= {"decision_function_shape", "break_ties"}
    shared = {name: entry for name, entry in SHARED.items() if name not in left_out}
    members = {
        "__module__": function.__module__,
        "__qualname__": function.__qualname__,
        "__doc__": class_docstring(declared, shared),
        "__init__": _constructor(declared, shared),
        "fit": _fit_method(declared, optional),
        "declaration": staticmethod(function),
        "per_row": per_row,
        "optional": optional,
    }
    return type(declared.name, (base,), members | class_attributes)


def _data_names(argument: str, given: Sequence[str], declared: Declaration) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given)
    if unknown := set(names) - set(declared.data):
        raise DeclarationError(f"{argument} names {min(unknown)!r}, which is not among the data of {declared.name}.")
    return names


def _check_names(declared: Declaration, base: type) -> None:
    for name in [parameter.name for parameter in declared.parameters]:
        if name in SHARED:
            raise DeclarationError(
                f"{declared.name} has a parameter named {name!r}, which every model has already: "
                f"{SHARED[name].meaning} Give yours another name."
            )
        if hasattr(base, name) or name in ("fit", "self") or name.endswith("_") or name.startswith("_") or "__" in name:
            raise DeclarationError(
                f"{declared.name} has a parameter named {name!r}, which scikit-learn would take for a method or a "
                "fitted attribute. Give it another name."
            )
    if taken := {*declared.data} & {*SHARED, *_BESIDE_DATA}:
        raise DeclarationError(f"{declared.name} has data named {min(taken)!r}, which is taken. Give it another name.")


def _constructor(declared: Declaration, shared: dict[str, Shared]) -> Callable[..., None]:
    name, own = declared.name, [parameter.replace(annotation=_Parameter.empty) for parameter in declared.parameters]
    others = [_Parameter(key, _Parameter.KEYWORD_ONLY, default=entry.default) for key, entry in shared.items()]
    signature = inspect.Signature([_Parameter("self", _Parameter.POSITIONAL_OR_KEYWORD), *own, *others])

    def __init__(*args: Any, **kwargs: Any) -> None:
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError as error:
            message = f"{name}() {error}."
            if "class_weight" in kwargs and not declared.takes_weights:
                message += " To use weights, declare `*, sample_weight`."
            raise TypeError(message) from None
        call.apply_defaults()
        vars(call.arguments.pop("self")).update(call.arguments)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def _fit_method(declared: Declaration, optional: tuple[str, ...]) -> Callable[..., Any]:
    def fit(self: Model, X: Any, y: Any = None, sample_weight: Any = None, **data: Any) -> Model:
        return self.fit_declared(X, y, sample_weight, data)

    # scikit-learn reads from the signature which data a model takes.
    defaults = {"self": _Parameter.empty, "X": _Parameter.empty, "y": _Parameter.empty if declared.takes_y else None}
    defaults |= {"sample_weight": None} if declared.takes_weights else {}
    arguments = [_Parameter(name, _Parameter.POSITIONAL_OR_KEYWORD, default=value) for name, value in defaults.items()]
    for name in declared.data:
        arguments += [_Parameter(name, _Parameter.KEYWORD_ONLY, default=None if name in optional else _Parameter.empty)]
    fit.__signature__ = inspect.Signature(arguments)  # type: ignore[attr-defined]
    fit.__doc__ = fit_docstring(declared, optional)
    return fit


def __getattr__(name: str) -> Any:
    if name in ("HingeSVM", "PinSVM", "EpsPinSVM", "RMM", "RRMM", "MarginClassifier"):  # where 0.1.0's pickles look
        raise other_version("0.1.0")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
