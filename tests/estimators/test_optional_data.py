"""Data that `fit` may be called without."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs

import pinsvm_cvx as ps

X, y = blobs(30)


def shifted(H, X, y, C=1.0, *, margins):
    f = H.function("f")
    u = (1 if margins is None else margins) - cp.multiply(y, f(X))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum(cp.pos(u)))), f


Shifted = ps.classifier(per_row=["margins"], optional=["margins"])(shifted)


@pytest.mark.parametrize("labels", [y, np.arange(30) % 3])
@pytest.mark.parametrize("data", [{}, {"margins": None}, {"margins": np.ones(30)}])
def test_data_that_is_left_out_is_none(labels, data):
    search = ps.MarginClassifierCV(Shifted(tol=1e-9), {"C": [1.0]}, cv=2).fit(X, labels, **data)
    expected = ps.HingeSVM(tol=1e-9).fit(X, labels).decision_function(X)
    assert_allclose(search.decision_function(X), expected, atol=1e-4)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="needs the data 'margins'"):
        ps.classifier(shifted)().fit(X, y)
    with pytest.raises(ValueError, match="optional names 'C'"):
        ps.classifier(shifted, optional=["C"])
    with pytest.raises(ValueError, match="an entry for each of the 30 rows"):
        Shifted().fit(X, y, margins=np.ones(29))


def test_a_model_may_take_sample_weights_and_no_class_weights():
    Model = ps.classifier(class_weight=False)(ps.HingeSVM.declaration)
    with pytest.raises(TypeError, match="class_weight"):
        Model(class_weight="balanced")
    assert_allclose(Model().fit(X, y, 2.0).certificate_.primal, ps.HingeSVM(2).fit(X, y).certificate_.primal, rtol=1e-5)
