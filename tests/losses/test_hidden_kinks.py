"""Kinks and dips that no grid would meet: under a root, in a narrow bump, far out, or where a term overflows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinsvm_cvx as ps
from pinsvm_cvx.losses.formulas.formula import Formula
from pinsvm_cvx.losses.trees import enclosures, smooth
from pinsvm_cvx.losses.trees.curve import Curve
from pinsvm_cvx.losses.trees.splitting import curve_of

formula = ps.Loss.from_formula


@pytest.mark.parametrize(
    ("text", "kink", "slopes", "is_convex"),
    [
        ("u^2 - sqrt(u^2 - 0.6*u + 0.09)", 0.3, (1.6, -0.4), False),
        ("u^2 - sqrt(exp(2*u) - 6*exp(u) + 9)/(1 + exp(u))", np.log(3), 2 * np.log(3) + np.r_[0.75, -0.75], False),
        ("u^2 + sqrt(1 - exp(-u^2))", 0, (-1, 1), True),
        ("sqrt(cosh(u - 0.1) - 1)", 0.1, (-(0.5**0.5), 0.5**0.5), True),
        ("sqrt(1 - exp(-1e6*pos(u - 3.3)^2))", 3.3, (0, 1000), False),
        ("(u^4 - 1.2*u^3 + 0.54*u^2 - 0.108*u + 0.0081)^0.25", 0.3, (-1, 1), True),
    ],
)
def test_the_root_of_something_that_touches_zero_has_a_kink(text, kink, slopes, is_convex):
    loss = formula(text)
    assert loss.is_convex is is_convex
    assert_allclose(loss.kinks, [kink], rtol=1e-12)
    for distance in (0, 1e-13):
        beside = [loss.derivative(loss.kinks[0] + side * distance, side) for side in (-1, 1)]
        assert_allclose(beside, slopes, rtol=1e-9, atol=1e-12)


def test_the_values_beside_such_a_kink_keep_their_digits():
    u = np.geomspace(1e-12, 10, 200)
    assert_allclose(formula("sqrt(1 - exp(-u^2))")(u), np.sqrt(-np.expm1(-(u**2))), rtol=1e-10)
    line = formula("sqrt(u^2 - 2*u + 1)")
    assert line.slopes == (-1, 1) and line.conjugate()([-1.0, 1.0]).tolist() == [-1, 1]


@pytest.mark.parametrize("text", ["u^2 - 10*sqrt(1 + cos(u + 3))", "u^2 - sqrt(1 - cos(u - 0.3))", "u^2 + |sin(u)|"])
def test_kinks_without_end_are_refused(text):
    with pytest.raises(ValueError, match="more than 200 pieces"):
        formula(text)


@pytest.mark.parametrize("steep", ["1e6*(u - 7.77)^2 + 61", "1e6*u^2 - 15.54e6*u + 60372961"])
def test_a_steep_minimum_is_continuous(steep):
    assert_allclose(formula(f"min(u^2 + 1, {steep})").kinks, np.sort(np.roots([1e6 - 1, -15.54e6, 60372960])))


def test_squares_of_lines_still_cancel():
    assert formula("(u + 1)^2 - (u - 1)^2 + 5*|u|").slopes == (-1, 9)


@pytest.mark.parametrize("base", ["u*atan(u)", "u^2 + 1e-4/(1 + exp(100*u))"])
def test_a_dip_anywhere_is_seen(base):
    assert formula(base).is_convex
    # The argument of the bump turns at its centre, but has too many other turns for each to be sampled.
    assert not formula(f"{base} + exp(-1e10*((u/c - 1)^2 + 1e-2*sin(300*(u/c - 1))^2))", c=37.7).is_convex


@pytest.mark.parametrize("text", ["min(u^2, 1e30)", "u^2 - 1e-40*u^4", "u^2 - sqrt(u^2 - 0.6*u + 0.09 + 1e-15)"])
def test_a_far_or_a_sharp_bend_is_seen(text):
    assert not formula(text).is_convex


@pytest.mark.parametrize(
    "text",
    [
        "u^2 + sqrt(2 + cos(u))",
        "u/(1 - exp(-100*u))",
        "u^2 + 0.1/(0.5 + cos(u)^2)",
        "(1 + |u|^3)^(1/3)",
        "u*erf(u) + exp(-u^2)/sqrt(pi)",
    ],
)
def test_convexity_is_shown_where_terms_cancel_or_swing(text):
    assert formula(text).is_convex


def random_formula(rng, depth):
    if not depth:
        return f"({rng.normal():.2f}*u + {rng.normal():.2f})"
    forms = ["({} + {})", "({}*{})", "({})^3", "({})^2", "(1 + ({})^2)^-1", "(0.1 + ({})^2)^0.7", "log(1 + ({})^2)"]
    forms += [f"{name}({{}})" for name in ("exp", "softplus", "sigmoid", "atan", "erf", "sin", "cos")]
    return rng.choice(forms).format(random_formula(rng, depth - 1), random_formula(rng, depth - 1))


@pytest.mark.parametrize("bounds_of", [enclosures.by_intervals, enclosures.by_interpolation])
def test_the_bounds_hold_at_every_point_of_a_cell(bounds_of):
    rng, finite = np.random.default_rng(0), 0
    for _ in range(60):
        tree = Curve([(-np.inf, np.inf, Formula.read(random_formula(rng, 3), {}).tree())]).tree(0, rng.integers(3))
        left, width = 3 * rng.normal(size=20), 10 ** rng.uniform(-3, 1, 20)
        with np.errstate(all="ignore"):
            low, high, noise = bounds_of(tree, left, left + width)
            values, errors = smooth.in_floats(tree, left + np.outer(np.linspace(0, 1, 101), width))
            assert not np.any((values + 16 * errors < low - noise) | (values - 16 * errors > high + noise))
            finite += np.isfinite(high - low).sum()
    assert finite > 600


def test_exponentials_that_cancel_need_no_further_digits():
    tree = curve_of(Formula.read("u*(1 + exp(2*u)) / (1 + exp(u))^2 + log(u^2 + exp(-3*u))", {}).tree()).tree(0)
    values, errors = smooth.estimate(tree, np.array([-1e6, 1e6]))
    assert_allclose(values, [2e6, 1e6 + np.log(1e12)], rtol=1e-14)
    assert np.all(errors < 1e-8)
