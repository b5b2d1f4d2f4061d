"""The root of something that touches zero has a kink, although the formula has no abs."""

import pytest

import pinsvm_cvx as ps


@pytest.mark.parametrize("text", ["u^2 - 10*sqrt(1 + cos(u + 3))", "u^2 - sqrt(exp(2*u) - 6*exp(u) + 9)/(1 + exp(u))"])
def test_a_kink_that_cannot_be_located_is_not_taken_for_convex(text):
    with pytest.raises(ValueError, match=r"pieces|kink near"):
        ps.Loss.from_formula(text)


@pytest.mark.parametrize("text", ["u^2 + sqrt(2 + cos(u))", "sqrt(1 + u^2)", "sqrt(u^2 - 2*u + 1)"])
def test_roots_that_are_convex_stay_so(text):
    assert ps.Loss.from_formula(text).is_convex
