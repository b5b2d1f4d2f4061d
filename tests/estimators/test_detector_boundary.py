"""Rows on a detector's boundary are not outliers, whichever way the fit's error falls."""

import numpy as np
import pytest
from declared import OneClass
from samples import blobs


@pytest.mark.parametrize("solver", ["native", "clarabel", "osqp"])
@pytest.mark.parametrize("nu", [0.01, 0.1, 0.5])
def test_at_most_the_share_nu_are_outliers(nu, solver):
    X, _ = blobs(80, d=6)
    model = OneClass(nu, solver=solver).fit(X)
    assert np.mean(model.predict(X) < 0) <= nu
    assert -1e-5 < model.offset_ < 0
