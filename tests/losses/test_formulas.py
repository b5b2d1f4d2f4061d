"""Losses from formulas, against NumPy, SymPy in many digits, and other solvers."""

import pickle
import subprocess
import sys

import cvxpy as cp
import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, minimize_scalar
from scipy.special import erf, expit
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

import pinsvm_cvx as ps
from pinsvm_cvx import losses
from pinsvm_cvx.cli.specs import parse_loss
from pinsvm_cvx.losses.convex.plq import PLQ
from pinsvm_cvx.losses.formulas.syntax import FormulaError
from pinsvm_cvx.losses.function import NotConic
from pinsvm_cvx.losses.lookup import CATALOGUE, from_text, split_settings

formula = ps.Loss.from_formula
U = np.linspace(-5, 5, 201) + 0.003
X, y = make_moons(60, noise=0.3, random_state=0)
BOUNDED = ["rescaled_pinball", "bounded_quantile", "c_loss", "roboss", "wave", "guardian"]
u_symbol, s_symbol = sp.symbols("u s", real=True)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("-u^2 + 2^u**1 - 6/2/3*u", lambda u: -(u**2) + 2**u - u),
        ("2^-u − 3·u² + 1e-1×|u - |u||", lambda u: 2**-u - 3 * u**2 + 0.1 * abs(u - abs(u))),
        ("0 if u <= 0 else u^2/2 if 0 < u < 1 else u - .5", lambda u: np.where(u < 1, u.clip(0) ** 2 / 2, u - 0.5)),
        ("Piecewise((1, (u > -1) & (u < 1)), (Abs(u), True))", lambda u: np.maximum(1, abs(u))),
        ("where(u < -1 or u ≥ 1, u^2, 1)", lambda u: np.maximum(1, u**2)),
        ("0 if pos(u) <= 0 else u", lambda u: u.clip(0)),
        ("u*log(u) if u > 1 else u - 1", lambda u: np.where(u > 1, u * np.log(abs(u)), u - 1)),
        (
            "tanh(u) + sinh(u)/cosh(u/2) + atan(u) + erf(u)",
            lambda u: np.tanh(u) + np.sinh(u) / np.cosh(u / 2) + np.arctan(u) + erf(u),
        ),
        (
            "sigmoid(u) + softplus(-u) + log2(1 + e^u)",
            lambda u: expit(u) + np.logaddexp(0, -u) + np.logaddexp(0, u) / np.log(2),
        ),
        (
            "log1p(u^2) + expm1(u) + u*sign(u) + sin(pi*u)*cos(u)",
            lambda u: np.log1p(u**2) + np.expm1(u) + abs(u) + np.sin(np.pi * u) * np.cos(u),
        ),
        ("max(u, 1, -u, min(u^3, 2, 5))", lambda u: np.maximum(np.maximum(abs(u), 1), np.minimum(u**3, 2))),
    ],
)
def test_the_syntax_and_its_printing_keep_the_values(text, plain):
    loss = formula(text)
    assert_allclose(loss(U), plain(U), rtol=1e-12, atol=1e-12)
    assert_allclose(sp.lambdify(u_symbol, loss.symbolic(), "math")(1.7), plain(np.array(1.7)), rtol=1e-12)
    pieces = str(loss).removeprefix("L(u) = ").removesuffix("otherwise")
    assert_allclose(formula(pieces.replace("\n", " else "))(U), plain(U), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "parameters", "message"),
    [
        ("1 - ep(-u)", {}, r"1 - »ep«\(-u\), at column 5: unknown function. Did you mean exp\?"),
        ("max(u, -tau*u)", {}, "»tau«.* tau has no value"),
        ("2u", {}, "2»u«.* operator is missing"),
        ("max(0, x)", {}, "»x«.* The variable is u"),
        ("exp(u", {}, r"»«, at column 6: expected the \) that closes exp"),
        ("u)", {}, r"»\)«"),
        ("", {}, "expected a number"),
        ("max(u)", {}, "two arguments or more"),
        ("np.exp(u)", {}, "»np«.* no prefix"),
        ("u if u > 0", {}, "expected `else`"),
        ("u*(u > 0)", {}, r"»\(u > 0\)«.* not a number"),
        ("u if u else 0", {}, "expected a condition"),
        ("u = 1", {}, "right-hand side"),
        ("Piecewise((u, u > 0), (0, u <= 0))", {}, "condition True"),
        ("1 + 2", {}, "must depend on u"),
        ("u^2", {"tau": 1}, "no parameter 'tau'"),
        ("u^2", {"u": 1}, "u is the variable"),
        ("a*u", {"a": "1"}, "a must be a finite number"),
        ("a__b*u", {"a__b": 1}, "must not hold __"),
        ("1 + |u|/s", {"s": 0}, r"»\|u\|/s«.* for s = 0"),
        ("u + log(2 - u)", {}, r"»log\(2 - u\)«.* for u = "),
        ("u^1.5", {}, r"»u\^1.5«"),
        ("1 + 1/(u - 3)", {}, r"»1/\(u - 3\)«.* u = 3\."),
        ("1/(u^2 - 2)", {}, "infinite slope at u = -1.414"),
        ("sqrt(|u^2 - 2|)", {}, "infinite slope"),
        ("1 if u > 1 else 0", {}, "jumps from 0 to 1 at u = 1"),
        ("9^9^9^9*u", {}, "not a finite number"),
        ("max(sin(u), 0)", {}, "more than 200 pieces"),
        ("(" * 100 + "u" + ")" * 100, {}, "nested more than"),
        ("u" + "+u" * 900, {}, "operations follow"),
        ("u" + " " * 3000, {}, "2,000 characters"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_bad_formula_gets_the_place_and_the_cause(text, parameters, message):
    with pytest.raises(ValueError, match=message):
        formula(text, **parameters)


def test_python_in_a_formula_is_not_run(tmp_path):
    with pytest.raises(FormulaError) as caught:
        formula(f"open('{tmp_path}/made', 'w') \x1b[31m\n + u")
    assert not list(tmp_path.iterdir()) and not {"\x1b", "\n"} & set(str(caught.value))


@pytest.mark.parametrize(
    ("text", "is_convex", "kinks"),
    [
        ("log(cosh(u))", True, []),
        ("max(exp(u) - 1, -0.3*u, 2*u - 5)", True, [0]),
        ("max(u^2, exp(-u))", True, [0.7034674224983917]),
        ("sqrt(u^4 + u^2)", True, [0]),
        ("u/(1 - exp(-u))", True, []),
        ("u^2 + 2*sin(u)", True, []),
        ("u^2 + 2.001*sin(u)", False, []),
        ("u^2 + 1e-3*exp(-1e6*(u - 33.3)^2)", False, []),
        ("min(|u|, 1e9)", False, [-1e9, 0, 1e9]),
        ("min(log(cosh(u)), 2000)", False, [-2000 - np.log(2), 2000 + np.log(2)]),
        ("|(u - 3)^2 - 1e-6|", False, [2.999, 3.001]),
        ("1 - (1 - min(u^2, 1))^3", False, []),
        ("pos(3*u - 1)^1.5 + pos(u^2 - 2)^1.2", True, []),
        ("pos(u)^3 - 1e-9*|u - 5|", False, [5]),
    ],
)
def test_kinks_and_convexity(text, is_convex, kinks):
    loss = formula(text)
    assert loss.is_convex is is_convex
    assert_allclose(loss.kinks, kinks, rtol=1e-12)


@pytest.mark.parametrize("name", CATALOGUE)
def test_the_symbolic_form_of_the_catalogue_in_values_slopes_and_curvature(name):
    settings = {key: 1.1 * value + 0.05 for key, value in CATALOGUE[name]().get_params().items()}
    loss = CATALOGUE[name](**settings)
    expression = loss.symbolic()
    assert {str(symbol) for symbol in expression.free_symbols} == {"u", *settings}
    expression = expression.subs({sp.Symbol(key, real=True): sp.Float(x, 60) for key, x in settings.items()})
    value = sp.lambdify(u_symbol, expression, "sympy")
    for x in (-1e6, -800.0, -2.3, -0.21, 0.37, 1.9, 800.0, 1e6):
        h = sp.Float("1e-15", 60)
        before, at, after = (sp.N(value(sp.Float(x, 60) + k * h), 60) for k in (-1, 0, 1))
        wanted = [float(at), float((after - before) / (2 * h)), float((after - 2 * at + before) / h**2)]
        assert_allclose([loss(x), loss.derivative(x), loss.curvature(x)], wanted, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize(
    ("text", "values", "slopes"),
    [
        ("log(cosh(u))", [1e6 - np.log(2)] * 2, [-1, 1]),
        ("log(1 + exp(u) + u^2)", [np.log(1 + 1e12), 1e6], [-2e6 / (1 + 1e12), 1]),
        ("1 - 1/(1 + u^2*exp(u))", [0, 1], [0, 0]),
        ("(exp(u) - exp(-u)) / (exp(u) + exp(-u))", [-1, 1], [0, 0]),
        ("sqrt(u^4 + u^2) - u^2", [0.5 - 1.25e-13] * 2, [0, 0]),
    ],
)
def test_far_values_neither_overflow_nor_cancel(text, values, slopes):
    loss = formula(text)
    assert_allclose(loss([-1e6, 1e6]), values, rtol=1e-12, atol=1e-14)
    assert_allclose(loss.subgradient([-1e6, 1e6]), [slopes, slopes], rtol=1e-12, atol=1e-14)


def test_the_algebra_keeps_far_values_and_symbols():
    loss = (3 * formula("1 - a/(1 + u^2)", a=1) + losses.hinge().compose(-1) - 1).shift(0.3)
    u = np.array([-1e6, -1, 0.3, 1e6]) - 0.3
    assert_allclose(loss(u + 0.3), 2 - 3 / (1 + u**2) + np.maximum(-u, 0), rtol=1e-13)
    assert str(loss) == "L(u) = 3·(1 − a/(1 + (u − 0.3)²)) + max(0, −(u − 0.3)) − 1\nwith a = 1"
    assert (losses.pinball(0.5) + losses.pinball(0.25)).symbolic().subs(u_symbol, -4) == 3
    assert ps.Loss.from_lines([(1, 0), (-0.25, 0)]).restrict(high=2).symbolic().subs(u_symbol, 3) == sp.oo


@pytest.mark.parametrize(
    "name", ["pinball", "eps_pinball", "huber_pinball", "soft_spread", "ramp", "truncated_pinball"]
)
def test_a_piecewise_quadratic_formula_is_exact(name):
    known = CATALOGUE[name]()
    loss = formula(known.formula.text, **known.get_params())
    assert all(isinstance(part, PLQ) for part in loss._parts() if part)
    fits = [ps.MarginClassifier(each, kernel="linear").fit(X, y) for each in (loss, known)]
    assert fits[0].solver_ == "native"
    assert_allclose(fits[0].decision_function(X), fits[1].decision_function(X), atol=1e-5)


CONVEX = {
    "log(cosh(u))": (1 + s_symbol) / 2 * sp.log(1 + s_symbol) + (1 - s_symbol) / 2 * sp.log(1 - s_symbol),
    "sqrt(1 + u^2) - 1": 1 - sp.sqrt(1 - s_symbol**2),
    "pos(u)^1.5": 4 * s_symbol**3 / 27,
    "u^4/4": 3 * s_symbol ** sp.Rational(4, 3) / 4,
    "max(exp(u) - 1, -0.3*u)": sp.Integer(0),
    "(1 + |u|)*log(1 + |u|) - |u|": sp.exp(s_symbol) - s_symbol - 1,
    "1/(4*(1 - u)) if u < 1/2 else u": s_symbol - sp.sqrt(s_symbol),
    "pos(u)*exp(pos(u))": sp.Integer(0),
}


@pytest.mark.parametrize("text", [*CONVEX, "u*atan(u)", "2*exp(-3*u + 1) + u - 5"])
def test_the_conjugate_and_the_prox_of_a_convex_formula(text):
    loss, u = formula(text), np.r_[U, 0]
    for s in loss.subgradient(u):
        slack = loss(u) + loss.conjugate()(s) - s * u
        assert np.all((slack >= 0) & (slack <= 1e-12 * (1 + np.abs(s * u) + np.abs(loss(u)))))
    for z in (-3.0, 0.1, 2.0):
        best = minimize_scalar(lambda v: 0.7 * loss(v) + (v - z) ** 2 / 2, bounds=(-5, 5), options={"xatol": 1e-10})  # noqa: B023
        assert loss.prox(z, 0.7) == pytest.approx(best.x, abs=1e-6)


@pytest.mark.parametrize("text", list(CONVEX)[:-1])
def test_conjugates_in_closed_form(text):
    loss = formula(text)
    found = loss.conjugate().symbolic()
    assert "sup" not in str(loss.conjugate())
    assert float(found.subs(s_symbol, 0.6)) == pytest.approx(float(CONVEX[text].subs(s_symbol, 0.6)))
    for s in loss.derivative([-2.0, -0.4, 0.3, 2.5]):
        assert float(found.subs(s_symbol, s)) == pytest.approx(loss.conjugate()(s), abs=1e-12)


@pytest.mark.parametrize("text", CONVEX)
def test_a_convex_formula_is_stated_in_cvxpy(text):
    loss, u, C = formula(text), cp.Variable(3), np.array([0.5, 1, 3])
    at = np.array([-1.5, 0.2, 1.1])
    total, constraints = loss.function.total(u, C)
    assert cp.Problem(cp.Minimize(total), [*constraints, u == at]).solve("CLARABEL") == pytest.approx(C @ loss(at))
    assert ps.MarginClassifier(loss, kernel="linear").fit(X, y).certificate_.ok


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("q", [0.05, np.pi, 20])
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_any_power_is_stated_exactly(q, form):
    assert ps.MarginClassifier(losses.dwd(q), C=10, form=form).fit(X, y).certificate_.ok


def test_a_far_square_keeps_its_digits():
    u = np.array([-1000.001, 1000.001])
    assert_allclose(losses.odm(1000, 0.05)(u), [0.05, 1] * (np.abs(u) - 1000) ** 2, rtol=1e-12)
    u = 33.3 + 1e-3 * U
    assert_allclose(formula("exp(-1e6*(u - 33.3)^2)")(u), np.exp(-1e6 * (u - 33.3) ** 2), rtol=1e-10)


@pytest.mark.parametrize("text", ["log(cosh(u))", "sqrt(1 + u^2) - 1", "u^4/4", "log(1 + exp(u))"])
def test_a_conjugate_errs_upwards(text):
    exact = CONVEX.get(text, s_symbol * sp.log(s_symbol) + (1 - s_symbol) * sp.log(1 - s_symbol))
    s = np.r_[np.geomspace(1e-17, 0.5, 30), 1 - np.geomspace(1e-16, 0.5, 30)]
    with mpmath.workdps(60):
        exact = sp.lambdify(s_symbol, exact, "mpmath")
        assert all(
            float(found) >= exact(mpmath.mpf(x)) for x, found in zip(s, formula(text).conjugate()(s), strict=True)
        )


def test_a_rising_loss_in_pieces_takes_a_convex_argument():
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(cp.sum(losses.dwd()(cp.abs(x) - 1))), [x == [-3, 0.5]])
    assert problem.solve("CLARABEL") == pytest.approx(2 + 1 / 6)


def test_a_formula_that_cvxpy_cannot_state_says_so():
    function = formula("u*atan(u)").function
    with pytest.raises(NotConic, match="cannot state"):
        function.elementwise(cp.Variable(2))
    with pytest.raises(NotConic):
        function.plus(losses.hinge().function).total(cp.Variable(2), np.ones(2))


def random_settings(name, count=4):
    rng = np.random.default_rng(0)
    return [
        CATALOGUE[name](**{key: 10 ** rng.uniform(-1.3, 1) for key in CATALOGUE[name]().get_params()})
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    "loss",
    [
        *(loss for name in BOUNDED for loss in random_settings(name)),
        *map(formula, ["min(|u|^1.5, 2)", "exp(u) + sin(3*u)", "tanh(u)", "u^2 + 3*sin(u)", "-|u|"]),
    ],
    ids=lambda loss: loss.name[:16],
)
def test_the_tangent_of_the_subtracted_part_gives_a_majoriser(loss):
    convex, subtracted = loss._parts()
    u = np.r_[np.linspace(-9, 9, 721), -30, 30]
    for at in (-7.0, -1.0, -0.03, 0.0, 0.01, 0.4, 2.0, 8.0):
        for delta in subtracted.subgradient(at):
            bound = convex(u) - subtracted(at) - delta * (u - at)
            assert np.all(bound >= loss(u) - 1e-10 * (1 + np.abs(bound)))
        assert convex(at) - subtracted(at) == pytest.approx(loss(at), rel=1e-10, abs=1e-10)


@pytest.mark.parametrize(
    "loss",
    [*(random_settings(name, 1)[0] for name in BOUNDED[:4]), losses.ramp(), formula("log(1 + u^2)").shift(1) * 2],
    ids=lambda loss: loss.name[:16],
)
def test_row_weights_give_a_majoriser(loss):
    reweighting, at = loss.reweighting(), np.r_[U[::10], 0]
    weights, offsets = reweighting.at(at)
    assert np.all(weights >= 0)
    assert_allclose(weights * reweighting.base(at) + offsets, loss(at), atol=1e-12)
    assert np.all(weights[:, None] * reweighting.base(U) + offsets[:, None] >= loss(U) - 1e-12)


def test_there_are_no_row_weights_without_a_concave_outer_function():
    assert losses.wave().reweighting() is None and formula("sigmoid(|u| - 2)").reweighting() is None


@pytest.mark.parametrize("name", BOUNDED)
def test_a_fit_is_a_local_minimum_of_the_loss_itself(name):
    loss = CATALOGUE[name]()
    model = ps.MarginClassifier(loss, C=3, kernel="linear", tol=1e-9).fit(X, y)
    certificate, found = model.certificate_, np.r_[model.coef_.ravel(), model.intercept_]

    def objective(v):
        return v[:2] @ v[:2] / 2 + 3 * loss(1 - (2 * y - 1) * (X @ v[:2] + v[2])).sum()

    assert certificate.ok and certificate.objectives == sorted(certificate.objectives, reverse=True)
    simplex = found + 1e-3 * np.r_[np.zeros((1, 3)), np.eye(3)]
    nearby = minimize(objective, found, method="Nelder-Mead", options={"initial_simplex": simplex, "xatol": 1e-7})
    assert objective(found) == pytest.approx(nearby.fun, rel=1e-7)


def test_parameters_are_searched_cloned_and_pickled():
    loss = formula("1 - exp(-max(u, -τ*u) / lambda)", **{"τ": 0.5, "lambda": 1.0}, name="mine")
    model = ps.MarginClassifier(loss, kernel="linear")
    twin = pickle.loads(pickle.dumps(clone(model))).set_params(loss__τ=0.1)
    assert (twin.loss(-1.0), loss(-1.0)) == pytest.approx((1 - np.exp(-0.1), 1 - np.exp(-0.5)))
    assert twin.loss.name == "mine" and r"\tau" in loss.latex() and r"\lambda = 1" in loss.latex()
    search = GridSearchCV(model, {"loss__lambda": [0.5, 2.0]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_estimator_.loss.get_params()["lambda"] == search.best_params_["loss__lambda"]
    convex = pickle.loads(pickle.dumps(losses.dwd().conjugate()))
    assert convex(0.25) == pytest.approx(-0.25)


def test_a_family_keeps_the_symbols_that_are_its_own():
    @ps.Loss.family
    def scaled(tau=0.5, width=2.0):
        return formula("tanh(max(u, -tau*u) / s)", tau=tau, s=width**2)

    assert {str(symbol) for symbol in scaled().symbolic().free_symbols} == {"u", "tau"}


@pytest.mark.parametrize("text", ["1 - exp(-a*u^2)", "log(cosh(a*u))", "max(u, -a*u)"])
def test_the_fingerprint_follows_the_content(text):
    loss, renamed = formula(text, a=0.5), formula(text.replace("a*", " b * "), b=0.5)
    assert loss.fingerprint() == renamed.fingerprint() == pickle.loads(pickle.dumps(loss)).fingerprint()
    assert loss.fingerprint() != formula(text, a=0.5 + 1e-12).fingerprint()


def test_shapes_and_nan():
    for loss in (losses.wave(), losses.dwd()):
        for function in (loss, loss.derivative, loss.curvature, lambda u: loss.subgradient(u)[0]):  # noqa: B023
            assert [np.shape(function(np.full(shape, 0.5))) for shape in [(), (0,), (2, 3)]] == [(), (0,), (2, 3)]
            assert np.isnan(function(np.nan))
    many = np.linspace(-3, 3, 20_001)
    assert_array_equal(losses.roboss()(many)[::100], losses.roboss()(many[::100]))


def test_making_a_loss_imports_neither_sympy_nor_a_compiler():
    code = "import sys; from pinsvm_cvx.losses import *; str(wave().set_params(a=2)), dwd().conjugate()(0.5)\n"
    code += "assert not {'sympy', 'numba', 'cvxpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_command_line_gives_a_formula():
    assert split_settings("max(u, -tau*u), tau=0.3,C=2") == ("max(u, -tau*u)", ["tau=0.3", "C=2"])
    assert parse_loss("max(u, -tau*u),tau=0.3")(-1.0) == pytest.approx(0.3)
    assert from_text("a*u^2", {"a": 3, "C": 2}).get_params() == {"a": 3}
    assert from_text("1-u", {})(3.0) == -2
    for name in ("eps-pin", "sklearn.svm.SVC", "my dir (1)/u.py:loss", r"C:\u\mine.py", "package.u:Model"):
        assert from_text(name, {}) is None
    with pytest.raises(ValueError, match="no parameter 'tua'"):
        parse_loss("max(u, -tau*u),tau=1,tua=2")


def test_a_parameter_named_e_does_not_change_the_constant_e_of_another_term():
    loss = formula("e*u^2") + formula("max(0, u - e)", e=0.5)
    assert_allclose(float(loss.symbolic().subs(u_symbol, 2)), 4 * np.e + 1.5)


def test_a_limit_is_found_at_a_break_that_is_not_a_float():
    assert_allclose(formula("(u^2 - 2)^2*log(abs(u^2 - 2))")([np.sqrt(2), 2]), [0, 4 * np.log(2)], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "low", "high"), [("1 - exp(-((u - 500)/0.01)^2)", 499.9, 500.1), ("sin(u)", -9, 9)], ids=["narrow", "wavy"]
)
def test_the_convex_part_curves_at_least_as_much_as_the_loss(text, low, high):
    loss, u = formula(text), np.linspace(low, high, 999)
    assert np.all(loss.function.convex.curvature(u) >= loss.curvature(u))


def test_a_bend_that_is_narrower_than_round_off_is_not_taken_for_convex():
    assert not formula("u^2 - 0.1*log(cosh(1e17*(u - 3.3)))/1e17").is_convex


def test_squares_that_cancel_but_for_round_off_leave_straight_pieces():
    assert_allclose(formula("(u + 1)^2 - 100*(0.1*u + 1)^2 + |u|").slopes, (-19, -17))


def test_the_root_of_an_even_power_can_be_stated_in_cvxpy():
    assert formula("(u^4)^0.3")(cp.Variable(2)).is_convex()
