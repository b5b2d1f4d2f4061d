"""The loss as users hold it: a function with a name, an algebra and searchable parameters."""

from __future__ import annotations

import functools
import hashlib
import inspect
from collections.abc import Callable
from copy import copy
from math import inf
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from pinsvm_cvx.losses import plq
from pinsvm_cvx.losses.function import Array, ConvexFunction, Difference, Interval
from pinsvm_cvx.runtime.arguments import number

if TYPE_CHECKING:
    import cvxpy as cp

Parameters = ParamSpec("Parameters")


class Loss:
    """A loss L(u) of the margin deficit u = 1 − y·f(x).

    Make one with `from_lines`, `from_pieces`, `from_cvxpy` or the catalogue in `pinsvm_cvx.losses`, and
    combine them with ``+``, ``*``, `shift` and `restrict`. ``first - second`` need not be convex, and is
    fitted by the concave-convex procedure.
    """

    __array_ufunc__ = None  # so that numpy.float64(2) * loss is a loss

    def __init__(self, function: ConvexFunction | Difference, name: str = "loss") -> None:
        self.function, self.name = function, name
        self._family: Callable[..., Loss] | None = None
        self._params: dict[str, Any] = {}
        self._is_conjugate = False

    @classmethod
    def from_lines(cls, lines: ArrayLike, name: str = "piecewise linear loss") -> Loss:
        """The maximum of slope·u + intercept over the pairs (slope, intercept)."""
        return cls(plq.from_lines(lines), name)

    @classmethod
    def from_pieces(cls, breaks: ArrayLike, coefficients: ArrayLike, name: str = "piecewise loss") -> Loss:
        """a·u² + b·u + c with one (a, b, c) per piece: n increasing breaks part n + 1 pieces."""
        return cls(plq.from_pieces(breaks, coefficients), name)

    @classmethod
    def from_cvxpy(cls, expression: Callable[[cp.Expression], cp.Expression], name: str = "cvxpy loss") -> Loss:
        """Any elementwise convex expression of a cvxpy vector u."""
        from pinsvm_cvx.losses.conic import Conic

        return cls(Conic.from_callable(expression), name)

    @staticmethod
    def family(make: Callable[Parameters, Loss]) -> Callable[Parameters, Loss]:
        """Decorate a function that returns a loss, so that a grid can search its arguments as ``loss__name``."""
        signature = inspect.signature(make)
        kinds = {parameter.kind: name for name, parameter in signature.parameters.items()}
        if kinds.keys() & {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}:
            raise TypeError(f"A family's arguments are set by name, so {make.__name__} may take none by position only.")

        @functools.wraps(make)
        def member(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Loss:
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            made = make(*args, **kwargs)
            if not isinstance(made, Loss):
                raise TypeError(f"{make.__name__} must return a Loss, not {type(made).__name__}.")
            params = dict(call.arguments)
            params |= params.pop(kinds.get(inspect.Parameter.VAR_KEYWORD, ""), {})
            params |= {key: copy(value) for key, value in params.items() if isinstance(value, Loss)}
            settings = (f"{key}={value.name if isinstance(value, Loss) else value}" for key, value in params.items())
            loss = Loss(made.function, f"{make.__name__}({', '.join(settings)})")
            loss._family, loss._params = member, params
            return loss

        return member

    @property
    def is_convex(self) -> bool:
        return isinstance(self.function, ConvexFunction)

    def require_convex(self) -> ConvexFunction:
        """The function, for what only a convex loss can do."""
        if isinstance(self.function, Difference):
            raise ValueError(f"{self.name} is a difference of convex losses; this needs a convex loss.")
        return self.function

    def __call__(self, u: Any) -> Any:
        """L of each entry of an array, or of a cvxpy expression."""
        if hasattr(u, "is_dcp"):
            from pinsvm_cvx.losses.atom import applied

            return applied(copy(self), u)
        return self.function(u)

    @property
    def domain(self) -> Interval:
        """The ends of the interval on which the loss is finite."""
        return self._parts()[0].domain

    @property
    def slopes(self) -> Interval:
        """The least and greatest slope: the domain of the conjugate, and the box of λ/C."""
        return self.require_convex().conjugate().domain

    def subgradient(self, u: ArrayLike) -> tuple[Array, Array]:
        """The ends of ∂L(u)."""
        return self.require_convex().subgradient(u)

    def prox(self, z: ArrayLike, step: float = 1.0) -> Array:
        """The u that minimises step·L(u) + ½(u − z)²."""
        return self.require_convex().prox(z, number("step", step, above=0))

    def conjugate(self) -> Loss:
        """L*(s) = sup s·u − L(u)."""
        name = self.name.removeprefix("conjugate of ") if self._is_conjugate else f"conjugate of {self.name}"
        dual = Loss(self.require_convex().conjugate(), name)
        dual._is_conjugate = not self._is_conjugate
        return dual

    def shift(self, by: float) -> Loss:
        """u ↦ L(u − by): the graph moves right. To move it up, add a number."""
        by = number("by", by)
        return self._mapped(lambda part: part.compose(1.0, -by), f"{self.name} shifted by {by:g}")

    def compose(self, a: float, b: float = 0.0) -> Loss:
        """u ↦ L(a·u + b), for a ≠ 0. With a = −1 the graph is mirrored."""
        a, b = number("a", a), number("b", b)
        if not a:
            raise ValueError("a must not be 0, which makes the loss a constant.")
        return self._mapped(lambda part: part.compose(a, b), f"{self.name} of {a:g}·u + {b:g}")

    def restrict(self, low: float = -inf, high: float = inf) -> Loss:
        """The loss on [low, high] and +inf elsewhere. The spread bound R is the interval [1 − R, 1 + R]."""
        low = number("low", low, most=np.finfo(float).max, finite=False)
        high = number("high", high, least=max(low, np.finfo(float).min), finite=False)
        convex, subtracted = self._parts()
        return _joined(convex.restrict(low, high), subtracted, f"{self.name} on [{low:g}, {high:g}]")

    def __add__(self, other: Loss | float) -> Loss:
        other = _as_loss(other)
        (a, b), (c, d) = self._parts(), other._parts()
        return _joined(a.plus(c), _sum(b, d), f"{self.name} + {other.name}")

    __radd__ = __add__

    def __sub__(self, other: Loss | float) -> Loss:
        if not isinstance(other, Loss):
            return self + -number("a constant subtracted from a loss", other)
        if other.domain != (-inf, inf):
            raise ValueError(f"Only a loss that is finite everywhere can be subtracted, and {other.name} is not.")
        (a, b), (c, d) = self._parts(), other._parts()
        return _joined(a.plus(d) if d else a, _sum(b, c), f"{self.name} − ({other.name})")

    def __mul__(self, factor: float) -> Loss:
        factor = number("the factor of a convex loss", factor, above=0)
        return self._mapped(lambda part: part.times(factor), f"{factor:g}·({self.name})")

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Loss:
        return self * (1 / number("the divisor of a convex loss", divisor, above=0))

    def _parts(self) -> tuple[ConvexFunction, ConvexFunction | None]:
        if isinstance(self.function, Difference):
            return self.function.convex, self.function.subtracted
        return self.function, None

    def _mapped(self, change: Callable[[ConvexFunction], ConvexFunction], name: str) -> Loss:
        convex, subtracted = self._parts()
        return _joined(change(convex), change(subtracted) if subtracted else None, name)

    def _formula(self, latex: bool) -> str:
        from pinsvm_cvx.losses.printing import formula

        if self._is_conjugate:
            return formula(self.function, "L^*" if latex else "L*", "s", latex)
        return formula(self.function, "L", "u", latex)

    def latex(self) -> str:
        """The formula, for LaTeX's math mode with amsmath."""
        return self._formula(latex=True)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def __str__(self) -> str:
        return self._formula(latex=False)

    def __repr__(self) -> str:
        return self.name

    def fingerprint(self) -> str:
        """A digest of the function's content, whatever it is called and in whichever process it was made."""
        digest = hashlib.sha256()
        for part in filter(None, self._parts()):
            if isinstance(part, plq.PLQ):
                digest.update(np.r_[part.u, part.s, part.left, part.right, part.value].tobytes())
            else:
                digest.update(str(Loss(part)).encode() + part(np.sinh(np.linspace(-9, 9, 1001))).tobytes())
        return digest.hexdigest()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments that its family made this loss from; if `deep`, also ``base__tau`` for a loss ``base``."""
        params = dict(self._params)
        for key, value in self._params.items():
            if deep and isinstance(value, Loss):
                params |= {f"{key}__{name}": inner for name, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Loss:
        """Become another member of the same family."""
        settings = dict(self._params)
        for name in sorted(params):  # a loss comes before its own parameters
            key, _, inner = name.partition("__")
            if key not in settings or (inner and not isinstance(settings[key], Loss)):
                way = f"It has {sorted(self.get_params())}." if self._family else "Make it with @Loss.family."
                raise ValueError(f"{self.name} has no parameter {name!r}. {way}")
            settings[key] = copy(settings[key]).set_params(**{inner: params[name]}) if inner else params[name]
        if self._family:
            vars(self).update(vars(self._family(**settings)))
        return self

    def __copy__(self) -> Loss:
        twin = Loss(self.function)
        vars(twin).update(vars(self))
        return twin

    __sklearn_clone__ = __copy__

    def __deepcopy__(self, memo: dict[int, Any]) -> Loss:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # a family may be local to a function, a script or a notebook

        return vars(self) | {"_family": cloudpickle.dumps(self._family)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import pickle

        vars(self).update(state, _family=pickle.loads(state["_family"]))


def _as_loss(term: Loss | float) -> Loss:
    if isinstance(term, Loss):
        return term
    constant = number("a constant added to a loss", term)
    return Loss.from_lines([(0, constant)], f"{constant:g}")


def _sum(first: ConvexFunction | None, second: ConvexFunction | None) -> ConvexFunction | None:
    return first.plus(second) if first and second else first or second


def _joined(convex: ConvexFunction, subtracted: ConvexFunction | None, name: str) -> Loss:
    return Loss(Difference(convex, subtracted) if subtracted else convex, name)
