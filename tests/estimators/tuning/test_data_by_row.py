"""A search finds out which data to split from the settings of its grid, and not from the estimator's own."""

import cvxpy as cp
import numpy as np
import pytest
from samples import blobs
from sklearn.model_selection import GridSearchCV

import pinsvm_cvx as ps


@ps.classifier
def Costs(H, X, y, C=None, uses_costs=False, *, costs):
    f = H.function("f")
    weights = C * (costs if uses_costs else np.ones(len(y)))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + weights @ cp.pos(1 - cp.multiply(y, f(X))))), f


@pytest.mark.parametrize("uses_costs", [[True], [False, True]])
def test_the_estimators_own_setting_need_not_run(uses_costs):
    X, y = blobs(45, shift=0.5)
    grid, costs = {"C": [1, 10], "uses_costs": uses_costs}, np.linspace(0.1, 2, 45)
    ours, theirs = (S(Costs(), grid, cv=3).fit(X, y, costs=costs) for S in (ps.MarginClassifierCV, GridSearchCV))
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
