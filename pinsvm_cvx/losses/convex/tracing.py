"""Reading a function written in cvxpy into an expression tree, or refusing it with the reason."""

import warnings
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from pinsvm_cvx.losses.convex.plq import USE_A_DIFFERENCE
from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.trees.expression import RULES, Node, U, constant, linear, nonnegative_args, substitute
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import AddExpression, AffAtom, AxisAtom, DivExpression, MulExpression

_ELEMENTWISE = (
    "A loss must give L(u[i]) in place i, by one formula for every i. Use atoms such as cp.abs, cp.square "
    "and cp.maximum, not cp.sum, cp.norm or cp.max; to weight rows, pass sample_weight to fit."
)


def trace(function: Callable[[cp.Expression], cp.Expression]) -> Node:
    """The formula that `function` applies to each entry of a vector."""
    if isinstance(function, cp.Expression) or not callable(function):
        raise TypeError(
            f"from_cvxpy takes a function such as lambda u: cp.logistic(u - 1), not {type(function).__name__}."
        )
    expression, u = _applied(function, 5)  # two lengths, since cp.mean(u) would look like a constant weight at one
    formula = _formula(expression, u)
    if formula != _formula(*_applied(function, 3)):
        raise ValueError(f"{_named(expression)} is not elementwise: it changes with the length of u. {_ELEMENTWISE}")
    return formula


def _named(expression: cp.Expression) -> str:
    text = " ".join(str(expression).split())
    return f"The loss {text if len(text) < 100 else text[:100] + '…'}"


def _applied(function: Callable, size: int) -> tuple[cp.Expression, cp.Variable]:
    u = cp.Variable(size, name="u")
    try:
        with warnings.catch_warnings(action="ignore"):  # cvxpy warns of u * u, which is refused below
            expression = function(u)
    except Exception as error:  # cvxpy raises bare Exceptions too
        cause = " ".join(str(error).split()).split(". ")[0].rstrip(".")
        raise ValueError(
            f"The loss failed on a cvxpy vector of length {size}: {cause}. "
            "Write it with cvxpy's elementwise atoms (cp.exp, cp.maximum), not NumPy's or Python's, "
            "for a vector of any length."
        ) from error
    if not isinstance(expression, cp.Expression):
        raise TypeError(f"The loss must return a cvxpy expression of u, not {type(expression).__name__}.")
    if expression.parameters():
        raise ValueError(f"{_named(expression)} holds a cvxpy Parameter. Use a number, and @Loss.family to vary it.")
    if any(variable is not u for variable in expression.variables()):
        raise ValueError(f"{_named(expression)} holds a variable other than u. Write it in u alone.")
    if _multiplies_variables(expression):
        raise ValueError(
            f"{_named(expression)} multiplies or divides two expressions of u, which cvxpy cannot show to be "
            "convex. Write cp.square(u) for u * u, cp.inv_pos(u) for 1 / u and -cp.entr(u) for u * cp.log(u)."
        )
    if expression.shape != u.shape:
        raise ValueError(
            f"{_named(expression)} is not elementwise: it turns shape {u.shape} into {expression.shape}. "
            + _ELEMENTWISE
        )
    return expression, u


def _multiplies_variables(expression: cp.Expression) -> bool:
    varies = [not arg.is_constant() for arg in expression.args]
    return (
        (isinstance(expression, MulExpression) and all(varies))
        or (isinstance(expression, DivExpression) and varies[1])
        or any(_multiplies_variables(arg) for arg in expression.args)
    )


def _why_not_convex(expression: cp.Expression, u: cp.Variable) -> str:
    """The message for a loss that cvxpy does not take as convex, with three points that refute it if any are found."""
    for step in (1.0, 0.25, 4.0):
        for middle in sorted(np.arange(-8, 9) * step, key=abs):
            u.value = middle + step * np.array([-1, 0, 1, 0, 0])
            with np.errstate(all="ignore"):
                L = expression.value
            if np.isfinite(L).all() and 2 * L[1] - L[0] - L[2] > 1e-9 * np.abs(L).max():
                return (
                    f"{_named(expression)} is not convex: L({middle:g}) = {L[1] + 0.0:.4g} lies above the chord from "
                    f"u = {middle - step:g} to {middle + step:g}. {USE_A_DIFFERENCE}"
                )
    return (
        f"{_named(expression)} is not convex by cvxpy's rules. If it is convex, use an atom that shows it: "
        "cp.logistic(u) for log(1 + exp(u)), cp.norm(cp.vstack([u, 1 + 0 * u]), axis=0) for sqrt(1 + u²), "
        "or Loss.from_pieces."
    )


def _formula(expression: cp.Expression, u: cp.Variable) -> Node:
    """The formula of each entry in terms of its own u[i], which must be the same for all."""
    if not expression.is_convex():
        raise ValueError(_why_not_convex(expression, u))
    entries = _entries(expression)
    formulas = {substitute(entries[i], {Node("variable", (), i): U}) for i in range(u.size)}
    if len(formulas) > 1 or any(map(_mentions_other_entries, formulas)):
        raise ValueError(
            f"{_named(expression)} is not elementwise: an entry depends on its place or on other entries. "
            + _ELEMENTWISE
        )
    return formulas.pop()


def _mentions_other_entries(node: Node) -> bool:
    return node != U if node.name == "variable" else any(map(_mentions_other_entries, node.args))


def _objects(nodes: list[Node], shape: tuple[int, ...]) -> Array:
    return np.fromiter(nodes, dtype=object, count=len(nodes)).reshape(shape)


def _as_array(value: Any) -> Array:
    return np.asarray(dense(value))


def _entries(expression: cp.Expression) -> Array:
    """An array of the expression's shape, holding each entry's tree."""
    shape = expression.shape
    if expression.is_constant():
        numbers = _as_array(expression.value)
        if np.iscomplexobj(numbers) or not np.isfinite(numbers).all():
            raise ValueError(f"The loss holds a constant that is not a finite real number: {expression}.")
        return _objects([constant(number) for number in np.broadcast_to(numbers, shape).flat], shape)
    if isinstance(expression, cp.Variable):
        return _objects([Node("variable", (), i) for i in range(expression.size)], shape)
    args = [_entries(arg) for arg in expression.args]
    if isinstance(expression, AffAtom):
        return _affine_entries(expression, args)
    if isinstance(expression, AxisAtom):
        axes = np.atleast_1d(range(args[0].ndim) if expression.axis is None else expression.axis)
        groups = np.moveaxis(args[0], axes, range(-len(axes), 0)).reshape(expression.size, -1)
    else:
        groups = np.stack(np.broadcast_arrays(*args), axis=-1).reshape(-1, len(args))
    return _objects([node_of(expression, tuple(group)) for group in groups], shape)


def _affine_entries(atom: cp.Expression, args: list[Array]) -> Array:
    """Find the atom's linear map by applying it to unit vectors."""
    x = [_as_array(arg.value) if arg.is_constant() else np.zeros(arg.shape) for arg in atom.args]

    def image() -> Array:
        return np.broadcast_to(_as_array(atom.numeric(x)), atom.shape).flatten()

    offsets = image()
    columns: list[tuple[Array, Any]] = []
    if isinstance(atom, AddExpression):  # 1 + 1e17 − 1e17 would lose the weight
        x = [np.zeros(arg.shape) for arg in atom.args]
    origin = image()
    for j, arg in enumerate(atom.args):
        for place in [] if arg.is_constant() else np.ndindex(arg.shape):
            x[j][place] = 1.0
            columns.append((image() - origin, args[j][place]))
            x[j][place] = 0.0
    sums = [linear([(w[i], node) for w, node in columns if w[i]], offsets[i]) for i in range(atom.size)]
    return _objects(sums, atom.shape)


def node_of(atom: cp.Expression, x: tuple[Node, ...]) -> Node:
    """One entry of a nonlinear atom."""
    name = type(atom).__name__.lower().removesuffix("approx").removesuffix("atom")
    magnitudes = tuple(Node("abs", (x_j,)) for x_j in x)
    match name:
        case "power":
            return _power(atom, x[0])
        case "huber":
            return Node("huber", x, float(atom.M.value))
        case "log1p":
            return Node("log", (linear([(1, x[0])], 1),))
        case "kl_div":
            return linear([(1, Node("rel_entr", x)), (-1, x[0]), (1, x[1])])
        case "max" | "min" | "norm_inf":
            args = magnitudes if name == "norm_inf" else x
            return Node("minimum" if name == "min" else "maximum", args) if len(args) > 1 else args[0]
        case "norm1":
            return linear((1, magnitude) for magnitude in magnitudes)
        case "pnorm" if atom.p > 1:
            return Node("norm", x, float(atom.p))
        case "quad_over_lin" if atom.args[1].is_constant() and atom.args[1].value > 0:
            squared = x if isinstance(atom, AxisAtom) else x[:1]
            return linear((1 / atom.args[1].value.item(), Node("power", (x_j,), 2.0)) for x_j in squared)
    if name not in RULES:
        raise ValueError(
            f"cp.{name} cannot be used in a loss. These can: affine atoms, log1p, kl_div, max, min, "
            f"{', '.join(sorted(RULES.keys() - {'sum', 'call'}))}, and what cvxpy builds from them."
        )
    return Node(name, x)


def _power(atom: cp.Expression, x: Node) -> Node:
    """The power that cvxpy solves for: a rational one, and of max(x, 0) where a convex x may be negative."""
    rational = cp.power(atom.args[0], atom.p.value)
    node = Node("power", (x,), float(rational.p_used))
    if node.data == 1:
        return x
    if nonnegative_args(node) and not (atom.args[0].is_concave() or atom.args[0].is_nonneg()):
        return node._replace(args=(Node("maximum", (x, constant(0))),))
    return node
