"""The derivative of one cvxpy atom with respect to its arguments. Arrays are flattened column by column.

cvxpy's own `grad` compiles every affine atom anew, which costs more than many solves.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.losses.trees.expression import RULES, Node
from pinsvm_cvx.modeling.linear_atoms import product_matrix, rearrangement, reduced_entries
from pinsvm_cvx.runtime import cvxpy_internals
from pinsvm_cvx.runtime.arrays import dense, floats
from pinsvm_cvx.runtime.cvxpy_internals import AffAtom

Matrix = Any  # dense or sparse
_LARGEST_DENSE = 40_000  # entries; up to this size, building a sparse matrix costs more than it saves

_REARRANGING = {"promote", "broadcast_to", "index", "special_index", "reshape", "transpose", "hstack", "vstack"}
_REARRANGING |= {"concatenate", "diag_vec", "diag_mat", "upper_tri", "psd_wrap", "nsd_wrap", "symmetric_wrap"}
_ELEMENTWISE = {"power", "huber", "exp", "xexp", "log", "logistic", "entr", "rel_entr"}
_SMOOTH = {"quadform", "quad_over_lin", "log_sum_exp", "log_det", "geomean", "geo_mean", "matrixfrac", "tr_inv"}


def kind(atom: cp.Expression) -> str:
    """The atom's name, the same in every release of cvxpy."""
    return type(atom).__name__.lower().removesuffix("approx").removesuffix("atom")


def is_smooth(atom: cp.Expression) -> bool:
    return isinstance(atom, AffAtom) or kind(atom) in _ELEMENTWISE | _SMOOTH


def flat(value: Any) -> Array:
    return np.ravel(dense(value), order="F")


def _broadcast(values: Any, shape: tuple[int, ...]) -> Array:
    return values if isinstance(values, np.ndarray) and values.shape == shape else np.full(shape, values)


def matrix(entries: Any, rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    """A matrix from its entries, which add where they coincide."""
    entries = _broadcast(entries, rows.shape).ravel()
    if shape[0] * shape[1] > _LARGEST_DENSE:
        return sparse.csr_array((entries, (rows.ravel(), columns.ravel())), shape=shape)
    return np.bincount((rows * shape[1] + columns).ravel(), entries, shape[0] * shape[1]).reshape(shape)


def places(arg: cp.Expression, shape: tuple[int, ...]) -> Array:
    """Which entry of the argument stands at each entry of its broadcast to `shape`."""
    if arg.shape == shape:
        return np.arange(arg.size)
    return flat(np.broadcast_to(np.arange(arg.size).reshape(arg.shape, order="F"), shape))


def by_group(atom: cp.Expression, partials: Any, members: Array) -> Matrix:
    """The Jacobian of a reduction, from the partial derivative by each of its `reduced_entries`."""
    rows = np.broadcast_to(np.arange(atom.size)[:, None], members.shape)
    return matrix(partials, rows, members, (atom.size, atom.args[0].size))


def as_node(atom: cp.Expression) -> Node | None:
    """The rule for a smooth elementwise atom, with the atom's own arguments."""
    name = kind(atom)
    if name not in _ELEMENTWISE:
        return None
    data = atom.p if name == "power" else atom.M if name == "huber" else None
    return Node(name, tuple(atom.args), None if data is None else float(data.value))


def jacobians(atom: cp.Expression, x: list[Any], varying: list[int]) -> list[Matrix] | None:
    """The Jacobians with respect to the `varying` arguments, at their values x; None if there are none."""
    name = kind(atom)

    def diagonal(partials: Any) -> list[Matrix]:
        rows, args = np.arange(atom.size), atom.args
        entries = {j: flat(_broadcast(floats(partials[j]), atom.shape)) for j in varying}
        return [matrix(entries[j], rows, places(args[j], atom.shape), (atom.size, args[j].size)) for j in varying]

    if node := as_node(atom):
        rule, x = RULES[name], [floats(x_j) for x_j in x]
        return diagonal(list(rule.partials(x, x, rule.value(x, node.data), node.data)))
    if name in _REARRANGING:
        return [_rearrangement(atom, j) for j in varying]
    match name, varying:
        case "addexpression" | "negexpression", _:
            return diagonal([-1.0 if name == "negexpression" else 1.0] * len(x))
        case "multiply", _:
            return diagonal(x[::-1])
        case "divexpression", [0]:
            return diagonal([1 / floats(x[1])])
        case "mulexpression", [j] if all(1 <= arg.ndim <= 2 for arg in atom.args):
            J = product_matrix(x[1 - j], atom.args[j].shape, is_on_left=j == 1)
            return [sparse.csr_array(J) if sparse.issparse(J) else J]
        case "sum", _:
            return [by_group(atom, 1.0, reduced_entries(atom))]
        case "quadform", [0]:
            return [2 * flat(x[1] @ flat(x[0]))[None]]
        case "quad_over_lin", [0]:
            members = reduced_entries(atom)
            return [by_group(atom, 2 * flat(x[0])[members] / flat(x[1]), members)]
        case "log_sum_exp", _:
            members = reduced_entries(atom)
            return [by_group(atom, special.softmax(flat(x[0])[members], axis=1), members)]
    try:
        gradients = cvxpy_internals.gradients(atom, [floats(x_j) for x_j in x])
    except NotImplementedError:
        return None
    if any(j >= len(gradients) or gradients[j] is None for j in varying):
        return None
    return [sparse.csr_array(np.atleast_2d(g) if np.ndim(g := gradients[j]) < 2 else g).T for j in varying]


def _rearrangement(atom: cp.Expression, j: int) -> Matrix:
    moved = rearrangement(atom, j)
    return matrix(moved.factor, np.arange(atom.size), moved.numbered(), moved.shape)
