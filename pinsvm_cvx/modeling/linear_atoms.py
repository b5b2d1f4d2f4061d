"""The matrix that each of cvxpy's affine atoms applies to its arguments. Arrays are flattened column by column."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from scipy import sparse

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.modeling.affine import Linear, Numbers, Selection, applied
from pinsvm_cvx.modeling.expressions import constant
from pinsvm_cvx.modeling.norms import STACKS
from pinsvm_cvx.runtime.arrays import dense
from pinsvm_cvx.runtime.cvxpy_internals import (
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    Promote,
    Sum,
    index,
    multiply,
    special_index,
    transpose,
)


def linear_maps(atom: cp.Expression) -> list[tuple[cp.Expression, Linear]] | None:
    """Arguments e_j and matrices A_j with atom = Σ A_j e_j, or None if the atom is not known to be linear."""
    args, n = atom.args, atom.size
    if isinstance(atom, AddExpression | NegExpression | Promote | cp.conj | cp.broadcast_to):
        return [(arg, broadcast(arg, atom, -1.0 if isinstance(atom, NegExpression) else 1.0)) for arg in args]
    if isinstance(atom, multiply | DivExpression):
        given, arg = args if isinstance(atom, multiply) and args[0].is_constant() else args[::-1]
        factor = applied(broadcast(given, atom), constant(given))
        return [(arg, broadcast(arg, atom, factor if isinstance(atom, multiply) else np.divide(1.0, factor)))]
    if isinstance(atom, MulExpression) and all(1 <= arg.ndim <= 2 for arg in args):
        is_on_left = args[0].is_constant()
        given, arg = args if is_on_left else args[::-1]
        return [(arg, product_matrix(given.value, arg.shape, is_on_left))]
    if isinstance(atom, Sum):
        if n == 1:
            return [(args[0], np.broadcast_to(1.0, (1, args[0].size)))]
        members = reduced_entries(atom)
        starts = np.arange(n + 1) * members.shape[1]
        return [(args[0], sparse.csr_array((np.ones(members.size), members.ravel(), starts), (n, args[0].size)))]
    if isinstance(atom, (*STACKS, index, special_index, transpose)):
        return [(arg, rearrangement(atom, j)) for j, arg in enumerate(args)]
    return None


def _numbered(expression: cp.Expression) -> Array:
    return np.arange(expression.size).reshape(expression.shape, order="F")


def broadcast(arg: cp.Expression, atom: cp.Expression, factor: Numbers = 1.0) -> Selection:
    """The matrix that broadcasts an argument to the atom's shape, times a factor."""
    is_plain = arg.size in (1, atom.size)
    columns = None if is_plain else np.broadcast_to(_numbered(arg), atom.shape).ravel(order="F")
    return Selection((atom.size, arg.size), columns, factor)


def product_matrix(A: Linear, shape: tuple[int, ...], is_on_left: bool) -> Linear:
    """The matrix of the map X ↦ A @ X, or else of X ↦ X @ A, for an X of this shape."""
    if A.ndim == 1:
        A = A.reshape(1, -1)
    elif not is_on_left:
        A = A.T
    if len(shape) == 1:
        return A
    factors = (sparse.eye_array(shape[1]), A) if is_on_left else (A, sparse.eye_array(shape[0]))
    return sparse.kron(*factors, format="csr")


def rearrangement(atom: cp.Expression, j: int) -> Selection:
    """Follow numbered entries through an atom that only moves them."""
    x = [_numbered(arg) + 1.0 if k == j else np.zeros(arg.shape) for k, arg in enumerate(atom.args)]
    numbers = np.ravel(dense(atom.numeric(x)), order="F").astype(int)  # from 1; a 0 comes from another argument
    factor = 1.0 if numbers.all() else 1.0 * (numbers > 0)
    return Selection((atom.size, atom.args[j].size), np.maximum(numbers - 1, 0), factor)


def reduced_entries(atom: cp.Expression) -> Array:
    """A row for each entry of a reduction, such as a sum along an axis: the entries of its argument."""
    arg, axis = atom.args[0], getattr(atom, "axis", None)
    axes = np.atleast_1d(range(arg.ndim) if axis is None else axis).astype(int)
    return np.moveaxis(_numbered(arg), axes, range(-len(axes), 0)).reshape(atom.size, -1, order="F")
