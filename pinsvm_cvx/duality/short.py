"""The primal and the dual of the short form, as cvxpy problems.

    primal   min ½μ‖w‖² + cᵀz + Σ_r [C_r L_r(u_r) + t_r u_r]              s.t. u = e − y∘(Φw + Dz)
    dual     max eᵀλ − ‖Φᵀ(y∘λ)‖² / 2μ − Σ_r C_r L_r*((λ_r − t_r) / C_r)    s.t. Dᵀ(y∘λ) = c

λ is the multiplier of the primal's equality, and z that of the dual's.
"""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality
from scipy import sparse

from pinsvm_cvx.duality.program import Program, in_sense
from pinsvm_cvx.kernels import LinearSpace
from pinsvm_cvx.kernels.functions import Matrix
from pinsvm_cvx.losses.function import ConvexFunction
from pinsvm_cvx.modeling.features import Features, check_memory, entries, norm_squared
from pinsvm_cvx.modeling.form import Form
from pinsvm_cvx.modeling.solution import Solution


class Units(NamedTuple):
    """The units in which a problem's variables are stated. Its objective's is their product."""

    u: float = 1.0
    lam: float = 1.0

    @classmethod
    def natural(cls, form: Form) -> Units:
        """Those that make the variables about 1. Solvers' tolerances are absolute, and a C of 1/m misleads them."""
        mu, C = abs(form.scale), float(np.median(form.C))
        if form.has_a_norm and not form.target_size:  # λ is about C, and u is a sum of the λ_j K_ij
            return cls(2.0 ** round(np.log2(C * (form.radius**2 or 1.0))), mu * C)
        u = form.target_size or 1.0
        u = 2.0 ** round(np.log2(u))  # which scales without round-off
        return cls(u, min(mu * C, u * max(mu, 1.0)))


DECLARED = Units()  # the optimal value is then the declared problem's


def size(form: Form) -> int:
    """The number of matrix entries that cvxpy would be given."""
    return entries(form.space) + (0 if form.D is None else form.D.size)


def check_size(form: Form) -> None:
    check_memory(len(form.y), size(form), len(form.c))


def _signed_columns(form: Form) -> Matrix:
    """The rows y_r d_r."""
    return form.y[:, None] if form.D is None else _signed(form, form.D)


def _signed(form: Form, A: Matrix) -> Matrix:
    return sparse.diags_array(form.y) @ A if sparse.issparse(A) else form.y[:, None] * A


def primal(form: Form, unit: Units = DECLARED) -> Program:
    check_size(form)
    features, u = Features(form.space), cp.Variable(len(form.y), name="u")
    d = features.matrix.shape[1]
    w = cp.Variable(d, name="w") if d else None
    z = cp.Variable(len(form.c), name="z") if len(form.c) else None
    mu = abs(form.scale) / unit.lam
    terms = [cp.Constant(mu * form.constant / unit.u)] if form.constant else []
    left_side = u  # of u + y∘(Φw + Dz) = e
    constraints: list[cp.Constraint] = []
    if w is not None:
        terms.append(mu * unit.u / 2 * cp.sum_squares(w))
        left_side += _signed(form, features.matrix) @ w
    if z is not None:
        terms += [(mu * form.c) @ z] if form.c.any() else []
        left_side += _signed_columns(form) @ z
    if form.has_linear_term:
        terms.append((mu * form.t) @ u)
    for rows, L in form.L.groups:
        L, C = _in_units(L, unit), mu * form.C[rows]
        own = u if form.L.single else u[rows]
        low, high = L.domain
        total, own_constraints = (C.sum() * L(low), [own == low]) if low == high else L.total(own, C)
        terms.append(total)
        constraints += own_constraints
    cost = reduce(add, terms)
    definition = Equality(cp.Constant(np.broadcast_to(form.e / unit.u, u.shape)), left_side)

    def solution() -> Solution:
        # A kernel model is stored as its multipliers.
        own_w = unit.u * features.held(w.value) if w is not None and isinstance(form.space, LinearSpace) else None
        return Solution(own_w, None if z is None else unit.u * z.value, definition.dual_value / mu)

    return Program(in_sense(form.scale, cost, [*constraints, definition]), solution)


def dual(form: Form, unit: Units = DECLARED, name: str = "lambda") -> Program:
    check_size(form)
    mu, lam = abs(form.scale) / unit.lam, cp.Variable(len(form.y), name=name)
    gain = np.broadcast_to(form.e / unit.u, lam.shape) @ lam
    gain = gain + mu * form.constant / unit.u if form.constant else gain
    gain -= norm_squared(form.space, lam, form.y) / (2 * mu * unit.u)
    constraints: list[cp.Constraint] = []
    of_the_losses = lam - mu * form.t if form.has_linear_term else lam
    for rows, L in form.L.groups:
        L, C = _in_units(L, unit), mu * form.C[rows]
        own = of_the_losses if form.L.single else of_the_losses[rows]
        low, high = L.conjugate().domain
        if low == high:  # the loss is a line, which fixes λ
            total, own_constraints = C.sum() * L.conjugate()(low), [own == low * C]
        else:
            total, own_constraints = L.conjugate_total(own, C)
        gain -= total
        constraints += own_constraints
    balance = [_signed_columns(form).T @ lam == mu * form.c] if len(form.c) else []

    def solution() -> Solution:
        return Solution(None, unit.u * balance[0].dual_value if balance else None, lam.value / mu)

    return Program(in_sense(-form.scale, -gain, [*constraints, *balance]), solution)


def _in_units(L: ConvexFunction, unit: Units) -> ConvexFunction:
    return L if unit.u == 1 else L.compose(unit.u, 0.0).times(1 / unit.u)
