"""The published models as estimators: scikit-learn's checks, `verify`, kinds of input, mistakes and the commands."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, name
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import estimator_checks_generator
from typer.testing import CliRunner

import pinsvm_cvx as ps
from pinsvm_cvx.cli import app
from pinsvm_cvx.cli.specs import GALLERY, MODELS, parse_model
from pinsvm_cvx.estimators.fitting import Stated

(X, y), (Z, _) = blobs(36, shift=0.7), blobs(10, seed=1)
every_model = pytest.mark.parametrize("Model", GALLERY.values(), ids=GALLERY)
MANUAL = (Path(__file__).parents[2] / "docs" / "gallery.md").read_text(encoding="utf-8")


def data_for(Model, X):
    others = (X[:10] + X[-10:]) / 2
    data = {"unlabelled": others, "universum": others, "sensitive": X[:, 0] > 0, "privileged": X[:, :2] ** 2}
    data["uncertainty"] = np.abs(X[:, 0])
    return {key: data[key] for key in Model().declared.data}


def values(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


# The checks compare weighted and repeated rows to 1e-7, ask for an accuracy, and ask class weights to win.
FOR_THE_CHECKS = {
    ps.NuSVM: dict(nu=0.2),  # their smaller class is under a quarter of the weight
    ps.FairSVM: dict(columns=0, bound=1.0),  # column 0 is what tells their classes apart
    ps.SVMPlus: dict(gamma_star=100.0),  # smooth slacks cannot differ between classes that overlap
    ps.RobustSVM: dict(C=0.1),  # at C = 1 the cone solver's answers agree only to 2e-6
}


@every_model
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_checks(Model):
    for model, check in estimator_checks_generator(Model(**FOR_THE_CHECKS.get(Model, {}))):
        if "equivalence" in (kind := check.func.__name__):  # to 1e-7, which a cone solver reaches only at its limit
            model = clone(model).set_params(tol=1e-14 if Model is ps.RobustSVM else 1e-11)
        if kind != "check_array_api_input" and not check.keywords.get("readonly_memmap"):  # those repeat others
            check(model)


@every_model
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_verify_passes_on_real_data(Model, kernel):
    rows, labels = (load_diabetes if is_regressor(Model()) else load_breast_cancer)(return_X_y=True)
    rows, labels = scale(rows)[::10], labels[::10]
    report = ps.verify(Model(kernel=kernel), rows, labels, **data_for(Model, rows))
    assert report.ok and [attempt.status for attempt in report.attempts[:2]] == ["ok", "ok"], report


@every_model
def test_the_manual_says_how_each_model_is_read_and_solved(Model):
    row = next(line for line in MANUAL.splitlines() if line.startswith(f"| `{Model.__name__}` |"))
    command, form, solver = (cell.strip(" `") for cell in row.split("|")[2:5])
    data, model = data_for(Model, X), Model()
    workspace = model.workspace(*model.checked(X, y), None, data)
    is_short = all(Stated(model.setting(), workspace.sample(workspace.pairs[0])).readings)
    assert (GALLERY[command], form) == (Model, "Short" if is_short else "Cones")
    assert solver.lower() == model.fit(X, y, **data).solver_
    assert f"images/gallery/{command}.png" in MANUAL
    for parameter in model.declared.parameters:
        assert parameter.name in inspect.getdoc(Model).partition("Parameters")[2]


@every_model
def test_three_classes_sparse_rows_other_kernels_and_pickles(Model):
    labels, data = np.arange(36) % 3, data_for(Model, X)
    own = dict(gamma_star=0.5, kernel_star="rbf") if Model is ps.SVMPlus else {}

    def fitted(rows, **settings):
        return Model(tol=1e-8, **own, **settings).fit(rows, labels, **data)

    model = fitted(X, gamma=2.0)
    expected = values(model, Z)
    assert_array_equal(values(pickle.loads(pickle.dumps(model)), Z), expected)
    assert_allclose(values(fitted(sparse.csr_matrix(X), gamma=2.0), sparse.csr_matrix(Z)), expected, atol=2e-3)
    assert_allclose(values(fitted(X, kernel=lambda A, B: rbf_kernel(A, B, gamma=2.0)), Z), expected, atol=2e-3)
    if Model in (ps.SVDD, ps.LaplacianSVM, ps.UniversumSVM):
        with pytest.raises(ValueError, match=r"precomputed|features"):
            fitted(rbf_kernel(X), kernel="precomputed")
    else:
        model = fitted(rbf_kernel(X, gamma=2.0), kernel="precomputed")
        assert_allclose(values(model, rbf_kernel(Z, X, gamma=2.0)), expected, atol=2e-3)


@every_model
def test_every_parameter_is_checked_before_any_data(Model):
    for parameter in Model().declared.parameters:
        for value in (-1.0, np.nan, np.inf, "1") if parameter.name not in NOT_NUMBERS else ():
            with pytest.raises(ValueError, match=parameter.name):
                Model(**{parameter.name: value}).check_parameters()


NOT_NUMBERS = {"random_state", "columns", "kernel_star", "gamma_star"}


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (ps.NuSVM(0.9), {"sample_weight": np.where(y > 0, 1, 3)}, "allows nu up to 0.5"),
        (ps.QuantileSVR(q=1), {}, "q must be"),
        (ps.NonCrossingQuantiles(quantiles=(0.5, 0.2)), {}, "increase"),
        (ps.SigmaSVM(D=1), {}, "D must be"),
        (ps.ElasticNetSVM(0, 0), {}, "both 0"),
        (ps.TwinSVM(basis=0), {}, "basis"),
        (ps.TwinParametricSVM(nu1=2), {}, "unbounded"),
        (ps.FairSVM(), {}, "needs a sensitive feature"),
        (ps.FairSVM(columns=2), {}, "columns must pick"),
        (ps.FairSVM(columns=[]), {}, "columns must pick"),
        (ps.FairSVM(), {"sensitive": ["a", "b"] * 18}, "sensitive must hold"),
        (ps.FairSVM(), {"sensitive": [0, 1]}, "an entry for each"),
        (ps.SVMPlus(gamma_star=-1), {}, "gamma"),
        (ps.RobustSVM(), {"uncertainty": -np.ones(36)}, "uncertainty must be"),
        (ps.RobustSVM(loss=ps.losses.ramp()), {}, "convex"),
        (ps.UniversumSVM(), {"universum": np.ones((4, 3))}, "features"),
        (ps.LaplacianSVM(), {"unlabelled": np.ones((4, 3))}, "features"),
    ],
    ids=lambda value: name(value) if hasattr(value, "fit") else "",
)
def test_a_mistake_is_named(model, data, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y, **data)


@pytest.mark.parametrize("Model", [ps.TwinSVM, ps.ElasticNetSVM])
@pytest.mark.parametrize(("basis", "count"), [(9, 9), (0.5, 18), (1000, 36)])
def test_an_expansion_takes_a_subset_of_the_rows(Model, basis, count):
    model = Model(basis=basis, gamma=0.5).fit(X, y)
    chosen = X[np.random.RandomState(0).permutation(36)[:count]]
    explicit = Model(kernel="linear").fit(rbf_kernel(X, chosen, gamma=0.5), y)
    assert_allclose(model.certificate_.primal, explicit.certificate_.primal, rtol=2e-6)
    precomputed = clone(model).set_params(kernel="precomputed").fit(rbf_kernel(X, gamma=0.5), y)
    assert_allclose(values(precomputed, rbf_kernel(Z, X, gamma=0.5)), values(model, Z), atol=2e-3)
    redrawn = clone(model).set_params(random_state=1).fit(X, y)
    assert np.allclose(values(redrawn, Z), values(model, Z)) == (count == 36)


def test_quantiles_that_would_cross_do_not():
    targets, levels = np.random.default_rng(0).standard_normal(36), (0.4, 0.5, 0.6)
    apart = [ps.QuantileSVR(10, q).fit(X, targets).predict(X) for q in levels]
    together = [f(X) for f in ps.NonCrossingQuantiles(10, levels).fit(X, targets).functions_.values()]
    assert np.diff(apart, axis=0).min() < -0.01 and np.diff(together, axis=0).min() > -1e-6


def test_the_commands_know_each_model_by_name(tmp_path):
    exported = {getattr(ps, key) for key in ps.formulations.__all__ if key[0].isupper()}
    assert exported == {*GALLERY.values(), *MODELS.values(), ps.MarginClassifier} and len(MODELS) == 5
    assert all(type(parse_model(text)[1]) is Model for key, Model in GALLERY.items() for text in (key, Model.__name__))
    assert parse_model("twin,loss=pinball,loss__tau=0.2")[1].loss(-1.0) == 0.2
    np.savetxt(file := tmp_path / "rows.csv", np.c_[X, y], delimiter=",")
    models = ["--model", "twin,loss=pinball", "--model", "fair,columns=0"]
    for command in (["verify"], ["compare", "--repeats", "2", "--jobs", "1"]):
        result = CliRunner().invoke(app, [*command, str(file), *models])
        assert result.exit_code == 0, result.output
