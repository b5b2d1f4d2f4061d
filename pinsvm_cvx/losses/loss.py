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

from pinsvm_cvx.losses.convex import plq
from pinsvm_cvx.losses.convex.convex_curve import ConvexCurve
from pinsvm_cvx.losses.difference import Difference
from pinsvm_cvx.losses.formulas.formula import Formula
from pinsvm_cvx.losses.formulas.syntax import number_term
from pinsvm_cvx.losses.function import Array, ConvexFunction, Interval
from pinsvm_cvx.losses.trees.expression import Node, U, call, linear
from pinsvm_cvx.runtime.arguments import number

if TYPE_CHECKING:
    import cvxpy as cp
    import sympy

    from pinsvm_cvx.losses.reweighting import Reweighting

Parameters = ParamSpec("Parameters")


class Loss:
    """A loss L(u) of u = 1 − y·f(x), which is how far a row falls short of the margin.

    Make one with `from_formula`, `from_lines`, `from_pieces` or `from_cvxpy`, or take one from the catalogue in
    `pinsvm_cvx.losses`. Combine losses with ``+``, ``*``, `shift` and `restrict`. A formula, or ``first - second``,
    need not be convex, and is then fitted to a local optimum. Call a loss on an array for its values, or on a cvxpy
    expression to use it in a declared model.

    Parameters
    ----------
    function : ConvexFunction or Difference
        The package's own representation of L, which the methods above build for you.
    name : str
        The name of the loss in tables, pictures and messages.
    formula : Formula, optional
        The formula in symbols that is printed for the loss, if it has one.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> loss = ps.losses.hinge() + 0.5 * ps.losses.least_squares()
    >>> loss([-1, 0, 2])
    array([0.5, 0. , 4. ])
    """

    __array_ufunc__ = None  # so that numpy.float64(2) * loss is a loss

    def __init__(
        self, function: ConvexFunction | Difference, name: str = "loss", formula: Formula | None = None
    ) -> None:
        self.function, self.name, self.formula = function, name, formula
        self._family: Callable[..., Loss] | None = None
        self._params: dict[str, Any] = {}
        self._is_conjugate = False

    @classmethod
    def from_formula(cls, text: str, **parameters: Any) -> Loss:
        """The loss that a formula in u states, convex or not. The text is parsed, and never run as code.

        Parameters
        ----------
        text
            Arithmetic, functions such as exp, log, max, min and abs, and pieces written ``a if u < 0 else b``.
            It must be continuous and finite for every u. docs/losses.md lists all that it may hold.
        **parameters
            A number for each other name in the text; a grid searches it as ``loss__name``. A text given as
            ``name`` is the loss's name.

        Raises
        ------
        ValueError
            With the place in the text, if it cannot be read or is not defined for some u.

        Examples
        --------
        >>> import pinsvm_cvx as ps
        >>> ps.Loss.from_formula("1 - exp(-max(u, -tau*u) / s)", tau=0.5, s=1.0).is_convex
        False
        """
        named = {"name": parameters.pop("name")} if isinstance(parameters.get("name"), str) else {}
        formula = Formula.read(text, parameters)
        settings = "".join(f", {key}={value}" for key, value in parameters.items())
        loss = cls(formula.function(), named.get("name", " ".join(text.split()) + settings), formula)
        loss._family, loss._params = functools.partial(cls.from_formula, text, **named), parameters
        return loss

    @classmethod
    def from_lines(cls, lines: ArrayLike, name: str = "piecewise linear loss") -> Loss:
        """The maximum of straight lines.

        Parameters
        ----------
        lines : list of (float, float)
            The slope and the intercept of each line.
        name : str
            The name of the loss in tables, pictures and messages.

        Examples
        --------
        >>> import pinsvm_cvx as ps
        >>> ps.Loss.from_lines([(1, 0), (-0.5, 0)])([-2, 3])
        array([1., 3.])
        """
        return cls(plq.from_lines(lines), name)

    @classmethod
    def from_pieces(cls, breaks: ArrayLike, coefficients: ArrayLike, name: str = "piecewise loss") -> Loss:
        """A convex loss made of linear and quadratic pieces.

        Parameters
        ----------
        breaks : list of float
            The n points at which the pieces meet, in increasing order.
        coefficients : list of (float, float, float)
            For each of the n + 1 pieces, from left to right, the a, b and c of a·u² + b·u + c.
        name : str
            The name of the loss in tables, pictures and messages.

        Examples
        --------
        >>> import pinsvm_cvx as ps
        >>> ps.Loss.from_pieces([0], [(0, 0, 0), (1, 0, 0)])([-2, 3])
        array([0., 9.])
        """
        return cls(plq.from_pieces(breaks, coefficients), name)

    @classmethod
    def from_cvxpy(cls, expression: Callable[[cp.Expression], cp.Expression], name: str = "cvxpy loss") -> Loss:
        """A convex loss written in cvxpy.

        Parameters
        ----------
        expression : callable
            It takes a cvxpy vector u, and returns a convex expression that acts on each entry alone.
        name : str
            The name of the loss in tables, pictures and messages.

        Examples
        --------
        >>> import cvxpy as cp
        >>> import pinsvm_cvx as ps
        >>> ps.Loss.from_cvxpy(lambda u: cp.huber(u, 1)).slopes
        (-2.0, 2.0)
        """
        from pinsvm_cvx.losses.convex.conic import Conic

        return cls(Conic.from_callable(expression), name)

    @staticmethod
    def family(make: Callable[Parameters, Loss]) -> Callable[Parameters, Loss]:
        """Decorate a function that returns a loss, so that a grid can search its arguments as ``loss__name``.

        Parameters
        ----------
        make : callable
            A function that takes its arguments by name and returns a `Loss`.

        Examples
        --------
        >>> import pinsvm_cvx as ps
        >>> @ps.Loss.family
        ... def shifted_hinge(by=0.5):
        ...     return ps.losses.hinge().shift(by)
        >>> ps.MarginClassifier(shifted_hinge()).set_params(loss__by=1.0).loss
        shifted_hinge(by=1.0)
        """
        signature = inspect.signature(make)
        kinds = {parameter.kind: name for name, parameter in signature.parameters.items()}
        if kinds.keys() & {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}:
            raise TypeError(f"A family's arguments are set by name, so {make.__name__} may take none by position only.")

        @functools.wraps(make)
        def member(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Loss:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            made = make(*args, **kwargs)
            if not isinstance(made, Loss):
                raise TypeError(f"{make.__name__} must return a Loss, not {type(made).__name__}.")
            params = dict(bound.arguments)
            if inspect.Parameter.VAR_KEYWORD in kinds:  # each entry of **kwargs is a parameter of its own
                params |= params.pop(kinds[inspect.Parameter.VAR_KEYWORD])
            params |= {key: copy(value) for key, value in params.items() if isinstance(value, Loss)}
            settings = (f"{key}={value.name if isinstance(value, Loss) else value}" for key, value in params.items())
            formula = made.formula and made.formula.keeping(params)
            loss = Loss(made.function, f"{make.__name__}({', '.join(settings)})", formula)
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
        """The ends of ∂L(u): the lesser and the greater of the slopes on the two sides of u.

        Parameters
        ----------
        u : array
            The points at which to evaluate.
        """
        if isinstance(self.function, ConvexFunction):
            return self.function.subgradient(u)
        left, right = self.derivative(u, -1), self.derivative(u, 1)
        return np.minimum(left, right), np.maximum(left, right)

    def derivative(self, u: ArrayLike, side: int = 1) -> Array:
        """The slope of the loss at each entry of `u`.

        Parameters
        ----------
        u : array
            The points at which to evaluate.
        side : 1 or -1
            Which side to take at a kink: 1 is the right.
        """
        return self.function.curve.slope(u, side)

    def curvature(self, u: ArrayLike, side: int = 1) -> Array:
        """The second derivative of the loss at each entry of `u`, which must lie in its domain.

        Parameters
        ----------
        u : array
            The points at which to evaluate.
        side : 1 or -1
            Which side to take at a kink: 1 is the right.
        """
        return self.function.curve.curvature(u, side)

    @property
    def kinks(self) -> Array:
        """The points inside the domain at which the slope jumps, in increasing order."""
        return self.function.curve.kinks.copy()

    def reweighting(self) -> Reweighting | None:
        """The loss as a concave function of a convex one, which bounds it by row weights, if its formula shows that."""
        from pinsvm_cvx.losses.reweighting import reweighting_of

        if self.is_convex or not self.formula or self.domain != (-inf, inf):
            return None
        return reweighting_of(self.formula.tree())

    def symbolic(self) -> sympy.Expr:
        """The loss as a SymPy expression in ``Symbol("u", real=True)``, or in s for a conjugate.

        The parameters of a formula or of the catalogue are real symbols of their names, whose values are in
        ``loss.formula.parameters``. Any other loss is written piece by piece with numbers.

        Raises
        ------
        ValueError
            For a conjugate of which no closed form is found.
        """
        from pinsvm_cvx.losses.printing import symbolic

        x = symbolic.real("s" if self._is_conjugate else "u")
        if not self.formula:
            return symbolic.of_function(self.function, x)
        return symbolic.within([(symbolic.of_term(self.formula.term, self.formula.parameters), self.domain)], x)

    def prox(self, z: ArrayLike, step: float = 1.0) -> Array:
        """The proximal point: the u that minimises step·L(u) + ½(u − z)².

        Parameters
        ----------
        z : array
            The points whose proximal points are wanted.
        step : float
            The weight of the loss, which is positive.
        """
        return self.require_convex().prox(z, number("step", step, above=0))

    def conjugate(self) -> Loss:
        """The convex conjugate L*(s) = sup over u of s·u − L(u), which is a loss again."""
        name = self.name.removeprefix("conjugate of ") if self._is_conjugate else f"conjugate of {self.name}"
        dual = Loss(self.require_convex().conjugate(), name)
        dual._is_conjugate = not self._is_conjugate
        return dual

    def shift(self, by: float) -> Loss:
        """The loss L(u − by). To move a loss up, add a number to it.

        Parameters
        ----------
        by : float
            How far the graph moves to the right.
        """
        by = number("by", by)
        return self._composed(1.0, -by, f"{self.name} shifted by {by:g}")

    def compose(self, a: float, b: float = 0.0) -> Loss:
        """The loss L(a·u + b).

        Parameters
        ----------
        a : float
            The factor on u, which is not 0. With −1 the graph is mirrored.
        b : float
            The offset.
        """
        a, b = number("a", a), number("b", b)
        if not a:
            raise ValueError("a must not be 0, which makes the loss a constant.")
        return self._composed(a, b, f"{self.name} of {a:g}·u + {b:g}")

    def _composed(self, a: float, b: float, name: str) -> Loss:
        function = self._mapped(lambda part: part.compose(a, b), call(self.function, linear([(a, U)], b)))
        return Loss(function, name, self.formula and self.formula.of(a, b))

    def restrict(self, low: float = -inf, high: float = inf) -> Loss:
        """The same loss on an interval, and +inf elsewhere.

        Parameters
        ----------
        low, high : float
            The ends of the interval. The bound |f| ≤ R is the interval from 1 − R to 1 + R.
        """
        low = number("low", low, most=np.finfo(float).max, finite=False)
        high = number("high", high, least=max(low, np.finfo(float).min), finite=False)
        convex, subtracted = self._parts()
        function = _joined(convex.restrict(low, high), subtracted, call(self.function))
        return Loss(function, f"{self.name} on [{low:g}, {high:g}]", self.formula)

    def __add__(self, other: Loss | float) -> Loss:
        other = _as_loss(other)
        convex, subtracted = self._parts()
        other_convex, other_subtracted = other._parts()
        whole = linear([(1, call(self.function)), (1, call(other.function))])
        function = _joined(convex.plus(other_convex), _sum(subtracted, other_subtracted), whole)
        return Loss(function, f"{self.name} + {other.name}", self._formula_with("+", other))

    __radd__ = __add__

    def __sub__(self, other: Loss | float) -> Loss:
        if not isinstance(other, Loss):
            return self + -number("a constant subtracted from a loss", other)
        if other.domain != (-inf, inf):
            raise ValueError(f"Only a loss that is finite everywhere can be subtracted, and {other.name} is not.")
        convex, subtracted = self._parts()
        other_convex, other_subtracted = other._parts()
        whole = linear([(1, call(self.function)), (-1, call(other.function))])
        convex = convex.plus(other_subtracted) if other_subtracted else convex
        function = _joined(convex, _sum(subtracted, other_convex), whole)
        return Loss(function, f"{self.name} − ({other.name})", self._formula_with("-", other))

    def __mul__(self, factor: float) -> Loss:
        factor = number("the factor of a convex loss", factor, above=0)
        function = self._mapped(lambda part: part.times(factor), linear([(factor, call(self.function))]))
        return Loss(function, f"{factor:g}·({self.name})", self.formula and self.formula.times(factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Loss:
        return self * (1 / number("the divisor of a convex loss", divisor, above=0))

    def _parts(self) -> tuple[ConvexFunction, ConvexFunction | None]:
        """The loss as a convex function less another, which is None if the loss is convex."""
        if isinstance(self.function, Difference):
            return self.function.convex, self.function.subtracted
        return self.function, None

    def _mapped(self, change: Callable[[ConvexFunction], ConvexFunction], whole: Node) -> ConvexFunction | Difference:
        """The same change made to both parts. `whole` is the result as one tree, as `Difference` wants it."""
        convex, subtracted = self._parts()
        return _joined(change(convex), change(subtracted) if subtracted else None, whole)

    def _formula_with(self, operator: str, other: Loss) -> Formula | None:
        return self.formula.joined(operator, other.formula) if self.formula and other.formula else None

    def _written(self, latex: bool) -> str:
        from pinsvm_cvx.losses.printing.definitions import formula, in_symbols

        if self.formula and self.formula.is_printed:
            return in_symbols(self.formula, self.domain, latex)
        if self._is_conjugate:
            return formula(self.function, "L^*" if latex else "L*", "s", latex)
        return formula(self.function, "L", "u", latex)

    def latex(self) -> str:
        """The formula, for LaTeX's math mode with amsmath."""
        return self._written(latex=True)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def __str__(self) -> str:
        return self._written(latex=False)

    def __repr__(self) -> str:
        return self.name

    def fingerprint(self) -> str:
        """A digest of the function's content, whatever it is called and in whichever process it was made."""
        digest = hashlib.sha256()
        for part in filter(None, self._parts()):
            if isinstance(part, plq.PLQ):
                digest.update(np.r_[part.u, part.s, part.left, part.right, part.value].tobytes())
            elif isinstance(part, ConvexCurve):
                digest.update(repr(part.curve.stretches).encode())
            else:  # the printed formula has only ten digits, so values at many scales are added
                u = np.sinh(np.linspace(-9, 9, 1001))
                digest.update(str(Loss(part)).encode() + part(u).tobytes())
        return digest.hexdigest()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments with which its family or formula made this loss.

        Parameters
        ----------
        deep : bool
            Whether to include the parameters of an argument that is itself a loss, such as ``base__tau``.
        """
        params = dict(self._params)
        for key, value in self._params.items():
            if deep and isinstance(value, Loss):
                params |= {f"{key}__{name}": inner for name, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Loss:
        """Change this loss into another member of its family.

        Parameters
        ----------
        **params
            New values for some of the names in `get_params`.
        """
        settings = dict(self._params)
        for name in sorted(params):  # a loss comes before its own parameters
            key, _, inner = name.partition("__")
            if key not in settings or (inner and not isinstance(settings[key], Loss)):
                advice = f"It has {sorted(self.get_params())}." if self._family else "Make it with @Loss.family."
                raise ValueError(f"{self.name} has no parameter {name!r}. {advice}")
            settings[key] = copy(settings[key]).set_params(**{inner: params[name]}) if inner else params[name]
        if self._family:
            vars(self).update(vars(self._family(**settings)))
        return self

    def __copy__(self) -> Loss:
        copied = Loss(self.function)
        vars(copied).update(vars(self))
        return copied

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
    return Loss(plq.from_lines([(0, constant)]), f"{constant:g}", Formula(number_term(constant), {}, is_printed=False))


def _sum(first: ConvexFunction | None, second: ConvexFunction | None) -> ConvexFunction | None:
    return first.plus(second) if first and second else first or second


def _joined(convex: ConvexFunction, subtracted: ConvexFunction | None, whole: Node) -> ConvexFunction | Difference:
    return Difference(convex, subtracted, whole) if subtracted else convex
