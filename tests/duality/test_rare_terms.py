"""Terms that neither the package's models nor the random declarations have, against plain cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from samples import blobs

import pinsvm_cvx as ps

X, y = blobs(30, d=3, shift=0.5)


def slack(u, *bounds, cost=cp.sum):
    xi = cp.Variable(u.size)
    return cost(xi), [bound(xi) for bound in bounds]


def hinge(u):
    return cp.sum(cp.pos(u))


# Each gives a cost and constraints, from u = 1 − y·f, the function, the labels and a parameter.
TERMS = {
    "capped slack": lambda u, f, y, p: slack(u, lambda xi: xi >= u, lambda xi: xi >= 0, lambda xi: xi <= 1 + p),
    "floor in one class": lambda u, f, y, p: slack(
        u, lambda xi: xi >= u, lambda xi: xi[y > 0] >= 0, lambda xi: xi[y < 0] >= -p
    ),
    "budget of slack": lambda u, f, y, p: slack(
        u, lambda xi: xi >= u, lambda xi: xi >= 0, lambda xi: cp.sum(xi) <= u.size * (1 + p)
    ),
    "slack above a loss": lambda u, f, y, p: slack(u, lambda xi: xi >= ps.losses.pinball(p)(u)),
    "slack and its square": lambda u, f, y, p: slack(
        u, lambda xi: xi >= u, cost=lambda xi: p * cp.sum(xi) + cp.sum_squares(xi)
    ),
    "bound on the squared norm": lambda u, f, y, p: (hinge(u), [cp.sum_squares(f.w) <= p]),
    "square of a sum of losses": lambda u, f, y, p: (p * cp.square(hinge(u)) / u.size, []),
    "norm of the losses": lambda u, f, y, p: (p * cp.norm(cp.pos(u)), []),
    "power of an absolute value": lambda u, f, y, p: (cp.sum(cp.power(cp.abs(u), 1 + p)), []),
    "logarithm": lambda u, f, y, p: (-cp.sum(cp.log(1 + p - u)), []),
    "loss of the intercept": lambda u, f, y, p: (hinge(u) + cp.sum(cp.abs(f.b - p * y)), []),
    "one slack for all rows": lambda u, f, y, p: (hinge(u) + p * (t := cp.Variable()), [cp.sum(u) <= t, t >= 0]),
    "largest loss": lambda u, f, y, p: (hinge(u) + p * cp.max(u), []),
}


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
def test_the_fit_its_multipliers_and_the_printed_dual(term):
    def problem(f, X, y, p):
        cost, constraints = term(1 - cp.multiply(y, f(X)), f, y, p)
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + cost), constraints)

    @ps.classifier
    def Model(H, X, y, p=0.5):
        f = H.function("f")
        return problem(f, X, y, p), f

    def plain(rows):
        return rows @ plain.w + plain.b

    plain.w, plain.b = cp.Variable(3), cp.Variable()
    stated = problem(plain, X, y, 0.25)
    optimum = stated.solve("CLARABEL")

    model = Model(0.25, kernel="linear", tol=1e-8).fit(X, y)
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-6)
    for k, constraint in enumerate(stated.constraints):
        assert np.ravel(model.multipliers_[f"constraint_{k}"]) == pytest.approx(
            np.ravel(constraint.dual_value), abs=1e-3
        )

    derivation = Model(kernel="linear").derivation()
    assert derivation.is_short
    assert derivation.dual(X, y, p=0.25).solve("CLARABEL") == pytest.approx(optimum, rel=1e-5)
