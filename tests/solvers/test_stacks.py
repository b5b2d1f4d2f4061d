"""Folds and pairs that are solved and certified in stacks, held to LIBSVM, to an audit and to single fits."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from samples import blobs, five, name
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.svm import SVC

import pinsvm_cvx as ps
from benchmarks import independent, random_problems
from pinsvm_cvx.certificates import short
from pinsvm_cvx.certificates.certificate import CONDITIONS
from pinsvm_cvx.estimators import carrying, pairs
from pinsvm_cvx.estimators.tuning.paths import Search
from pinsvm_cvx.estimators.tuning.stacking import StackingSearch
from pinsvm_cvx.kernels.spaces import GramSpace
from pinsvm_cvx.modeling.form import Form, Losses
from pinsvm_cvx.modeling.row_count import may_count_rows
from pinsvm_cvx.modeling.solution import Solution
from pinsvm_cvx.modeling.stack import Stack, StackSpace
from pinsvm_cvx.reporting.warnings import NotCertifiedWarning
from pinsvm_cvx.runtime.segments import Segments
from pinsvm_cvx.solvers.native import in_memory, updates

GRID = {"C": [0.01, 1.0, 100.0], "gamma": [0.1, 2.0]}


@pytest.fixture
def left(monkeypatch):
    """The settings that a search fits one at a time."""
    found, follow = [], Search._follow
    monkeypatch.setattr(Search, "_follow", lambda self, path, *split: found.extend(path) or follow(self, path, *split))
    return found


def classes(sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return 1.5 * rng.standard_normal((len(sizes), 3))[y] + rng.standard_normal((len(y), 3)), y


def audited(seed):
    """The audit's worst measure for each certified fit of a random model on two random folds, at three values of C."""
    case, rng, worst = random_problems.random_case(seed, 4, 2), np.random.default_rng(seed), []
    model = case.model.set_params(kernel=case.model.kernel.replace("linear", "rbf"))
    splits = [2 * (np.r_[0, 1, rng.integers(len(case.y), size=len(case.y) - 2)],) for _ in range(2)]

    def score(fitted, X, rows):
        if fitted.certificate_.ok:
            worst.append(
                max(independent.audit(fitted, case.loss, X, case.y[rows], fitted.C * case.weights[rows]).values())
            )
        return 0.0

    settings, given = [{"C": model.C * factor} for factor in (0.1, 1, 10)], (case.X, case.y)
    data = {"sample_weight": case.weights}
    search = StackingSearch(model, settings, given, *given, data, tuple(data), score, False, False, True)
    assert not any(outcome.score_error for row in search.run(splits, False) for outcome in row)
    return worst


def test_an_audit_refutes_no_fit_of_random_searches(left):
    worst = [measure for seed in range(40) for measure in audited(seed)]
    assert max(worst) <= 2e-6 and len(worst) >= 200
    assert len(left) <= 60  # of 240


@pytest.mark.parametrize("model", five(), ids=name)
@pytest.mark.parametrize("first_label", [0, 1])
def test_a_search_in_stacks_scores_as_grid_search_does(model, first_label, left):
    X, y = blobs(61, seed=3)
    y = (y == y[0]) == first_label
    found = [search(model, GRID, cv=3).fit(X, y) for search in (ps.MarginClassifierCV, GridSearchCV)]
    assert found[0].certified_ and not left
    assert np.array_equal(*(search.cv_results_["mean_test_score"] for search in found))


@pytest.mark.parametrize("options", [{"cv": LeaveOneOut()}, {"scoring": "roc_auc", "return_train_score": True}])
def test_a_search_in_stacks_scores_as_libsvm_does(options, left):
    X, y = blobs(30, seed=1)
    grid = {"C": [0.01, 3.0], "gamma": ["scale", 1.0], "class_weight": [None, {y[0]: 2.5}]}
    ours = ps.MarginClassifierCV(ps.HingeSVM(), grid, **options).fit(X, y)
    theirs = GridSearchCV(SVC(tol=1e-9), grid, **options).fit(X, y)
    assert not left
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"], abs=1e-9)


def test_an_interval_of_intercepts_gives_its_midpoint_despite_round_off():
    """Every multiplier is at its bound. In LIBSVM round-off leaves one free, which fixes b at an end."""
    model, (X, y) = ps.HingeSVM(class_weight="balanced"), blobs(30, seed=1)
    found = [
        search(model, {"C": [0.01]}, cv=LeaveOneOut()).fit(X, y) for search in (ps.MarginClassifierCV, GridSearchCV)
    ]
    assert found[0].best_score_ == found[1].best_score_


def test_what_a_stack_leaves_unsolved_is_fitted_alone(monkeypatch, left):
    monkeypatch.setattr(in_memory, "follow", lambda *arguments: None)
    X, y = classes([9] * 5)
    model = ps.HingeSVM().fit(X, y)
    assert model.certificate_.ok and model.decision_function(X) == pytest.approx(
        SVC(tol=1e-9).fit(X, y).decision_function(X), abs=1e-3
    )
    assert ps.MarginClassifierCV(ps.HingeSVM(), GRID, cv=2).fit(*blobs()).certified_ and len(left) == 12


@pytest.mark.parametrize(("model", "name"), [(ps.HingeSVM(), "C"), (ps.NuSVM(), "nu"), (ps.NPSVM(), "C1")])
def test_a_misread_declaration_certifies_no_fold(model, name, monkeypatch):
    evaluated = carrying.evaluated
    monkeypatch.setattr(carrying, "evaluated", lambda *arguments: evaluated(*arguments)._replace(objective=-1.0))
    with pytest.warns(NotCertifiedWarning, match="12 of 12 fits"):
        ps.MarginClassifierCV(model, {name: [0.2, 0.4, 0.6], "gamma": [0.1, 2]}, cv=2, refit=False).fit(*blobs())


def test_a_reading_that_no_stack_takes_is_still_checked(monkeypatch):
    evaluated = carrying.evaluated
    monkeypatch.setattr(carrying, "evaluated", lambda *arguments: evaluated(*arguments)._replace(objective=-1.0))
    with pytest.warns(NotCertifiedWarning, match="declared objective"):
        ps.MarginClassifierCV(ps.MarginClassifier(ps.losses.ramp()), GRID, cv=2, refit=False).fit(*blobs())


def test_a_model_that_counts_its_rows_is_read_for_each_size_of_fold(left):
    @ps.classifier
    def MeanHinge(H, X, y, C=1.0):
        f = H.function("f")
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) + C * cp.mean(cp.pos(1 - cp.multiply(y, f(X)))))), f

    (X, y), cv = blobs(60), [(np.arange(n), np.arange(45, 60)) for n in (10, 45, 10)]
    found = [
        search(MeanHinge(), GRID, cv=cv, scoring="roc_auc").fit(X, y)
        for search in (ps.MarginClassifierCV, GridSearchCV)
    ]
    assert np.array_equal(*(search.cv_results_["mean_test_score"] for search in found)) and not left


@pytest.mark.parametrize("model", [ps.HingeSVM(C=3), ps.RRMM(C=3, R=1.05), ps.PinSVM(fit_intercept=False)], ids=name)
def test_many_classes_are_the_pairs_fitted_one_by_one(model, monkeypatch):
    monkeypatch.setattr(pairs, "_BATCH_ROWS", 24)
    X, y = classes([9, 1, 14, 3, 7, 12, 2, 11])
    weights = np.where(np.arange(len(y)) % 9 == 8, 0.0, 1 + np.arange(len(y)) % 3)
    weights[y == 1] = 1.0
    model = pickle.loads(pickle.dumps(model.set_params(gamma=0.3, decision_function_shape="ovo").fit(X, y, weights)))
    values = model.decision_function(X)
    assert model.certificate_.ok and len(model.certificate_.pairs) == 28 == len(model.n_iter_)
    for column, (pair, certificate) in zip(values.T, model.certificate_.pairs.items(), strict=True):
        rows = np.flatnonzero(np.isin(y, pair))
        alone = type(model)(**model.get_params()).fit(X[rows], y[rows], weights[rows])
        assert -column == pytest.approx(alone.decision_function(X), abs=2e-3)
        assert certificate.primal == pytest.approx(alone.certificate_.primal, rel=2e-6)
        assert np.array_equal(certificate.rows, rows[alone.certificate_.rows])
        assert certificate.u == pytest.approx(alone.certificate_.u, abs=2e-3)


def test_sixty_classes_predict_as_libsvm_does():
    X, y = classes([6] * 60)
    ours, theirs = ps.HingeSVM().fit(X, y), SVC(tol=1e-9).fit(X, y)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-3)
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.99


def arbitrary_form(rng, K, m, scalars, variant):
    """A form on m random points of K, with two losses or one, and with targets and a linear term or without."""
    points, y = rng.integers(len(K), size=m), np.where(np.arange(m) % 2, 1.0, -1.0)
    loss = ps.losses.pinball(rng.choice([0.5, 1.0])).require_convex()
    groups = [(slice(None), loss.restrict(-0.2, 2.2) if variant == "bounded" else loss)]
    form = Form(GramSpace(K).subset(points), y, rng.uniform(0.5, 2, m), Losses(tuple(groups)), c=np.zeros(scalars))
    if variant == "general":
        groups = (slice(0, 4), ps.losses.hinge().require_convex()), (slice(4, m), loss)
        e, t = rng.standard_normal((2, m))
        form = replace(
            form, L=Losses(groups), e=e, t=t / 10, c=rng.standard_normal(scalars), constant=rng.uniform(0, 9)
        )
    return replace(form, D=rng.standard_normal((m, scalars)) if scalars > 1 else None), points


@pytest.mark.parametrize("variant", ["plain", "bounded", "general"])
@pytest.mark.parametrize("scalars", [0, 1, 3])
def test_a_stack_gives_each_point_the_certificate_that_it_gets_alone(scalars, variant):
    """The points are arbitrary: outside the box, unbalanced, and past the bound on f."""
    rng = np.random.default_rng(scalars)
    K, each = independent.gram(rng.standard_normal((70, 2)), "rbf").astype(float), Segments.of_sizes([6, 60, 11])
    forms, points = zip(*(arbitrary_form(rng, K, m, scalars, variant) for m in each.sizes), strict=True)
    stack = replace(Stack.of([[form] for form in forms]), space=StackSpace(K, np.concatenate(points), each))
    lam, z = stack.C * rng.uniform(-0.7, 1.2, 77) * each.by_row([1.0, 0.1, 0.0]), rng.standard_normal((3, scalars))
    together = short.measure(stack, Solution(stack.y * lam, z, lam), 1e-6)
    for k, form in enumerate(forms):
        own = np.r_[each[k]]
        alone = short.certify(form, Solution(form.y * lam[own], z[k], lam[own]), 1e-6)
        certificate = together.of(k, own).certificate(form)
        for measure in ("primal", "dual", "is_bound", *CONDITIONS):
            assert getattr(certificate, measure) == pytest.approx(getattr(alone, measure), rel=1e-9, abs=1e-12)
        assert together.ok[k] == alone.ok


def test_an_updated_factor_solves_the_system_of_the_rows_that_are_left():
    rng = np.random.default_rng(0)
    H = (A := rng.standard_normal((9, 12))) @ A.T
    U, Z, x = np.zeros((9, 9)), rng.standard_normal((1, 9)), np.zeros(9)
    right = Z[0].copy()
    U[:6, :6] = np.linalg.cholesky(H[:6, :6]).T
    updates.remove(U, 6, 1, np.zeros((1, 9)))
    updates.append(U, 6, H[6:].copy(), 0.0)
    updates.forward(U, 9, Z)
    updates.remove(U, 9, 4, Z)
    updates.backward(U, 9, Z[0], x)
    kept = np.setdiff1d(np.arange(9), [1, 4])
    assert x[kept] == pytest.approx(np.linalg.solve(H[np.ix_(kept, kept)], right[kept])) and not x[[1, 4]].any()


@pytest.mark.parametrize("weights", [None, 1 + np.arange(41) % 4])
def test_a_weighted_mean_is_shared_only_where_it_is_the_same(weights):
    @ps.classifier
    def Normalised(H, X, y, C=30.0, *, sample_weight):
        f = H.function("f")
        losses = sample_weight @ cp.pos(1 - cp.multiply(y, f(X))) / sample_weight.sum()
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * losses)), f

    X, y = classes([9, 9, 9, 5, 9])
    given = np.ones(41) if weights is None else weights
    for pair, certificate in Normalised().fit(X, y, weights).certificate_.pairs.items():
        own = given[np.isin(y, pair)]
        assert certificate.C == pytest.approx(30 * own / own.sum())


def test_a_model_that_uses_the_shares_of_the_classes_is_never_shared():
    @ps.classifier
    def ByShare(H, X, y):
        f, C = H.function("f"), 1 + cp.abs(cp.mean(y))
        return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))), f

    sizes = [12, 8, 7, 3]  # the largest pair has the shares of the sealed rows
    for (i, j), certificate in ByShare().fit(*classes(sizes)).certificate_.pairs.items():
        assert certificate.C == pytest.approx(2 * sizes[i] / (sizes[i] + sizes[j]))


def odd(y):
    return len(y) % 2


def hinge_times(H, X, y, C):
    f = H.function("f")
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, f(X)))))), f


def by_len(H, X, y):
    f, xi = H.function("f"), cp.Variable(m := len(y), nonneg=True)
    cost = cp.sum_squares(f.w) / 2 + (1 if m % 2 else 2) * cp.sum(xi)
    return cp.Problem(cp.Minimize(cost), [xi >= 1 - cp.multiply(y, f(X))]), f


def by_size(H, X, y):
    f = H.function("f")
    u = 1 - cp.multiply(y, f(X))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + (2 - u.size % 2) * cp.sum(cp.pos(u)))), f


def by_a_helper(H, X, y):
    return hinge_times(H, X, y, 2 - odd(y))


@pytest.mark.parametrize("declaration", [by_len, by_size, by_a_helper])
def test_a_branch_on_the_number_of_rows_is_followed_in_every_pair_and_fold(declaration):
    """It goes one way on five rows and on the most, and the other way in between."""
    sizes, model = [10, 9, 7, 4, 1, 1], ps.classifier(declaration)()
    for (i, j), certificate in model.fit(*classes(sizes)).certificate_.pairs.items():
        assert certificate.C == pytest.approx(2 - (sizes[i] + sizes[j]) % 2)
    (X, y), cv = blobs(60, shift=0.4), [(np.arange(n), np.arange(20, 60)) for n in (19, 12, 7)]
    found = [
        search(model, {"gamma": [1.0]}, cv=cv, scoring="roc_auc").fit(X, y)
        for search in (ps.MarginClassifierCV, GridSearchCV)
    ]
    assert found[0].best_score_ == found[1].best_score_


@pytest.mark.parametrize("model", five(), ids=name)
def test_the_five_models_are_seen_not_to_count_their_rows(model):
    assert not may_count_rows(model.declared.function)


def test_classes_of_one_and_two_rows_are_stacked():
    X, y = classes([1, 2] * 6)
    fits = (model := ps.HingeSVM()).workspace(X, y, None, {}).fit(model.setting())
    assert len(fits.alone) == 1
    assert np.array_equal(model.fit(X, y).predict(X), SVC(tol=1e-9).fit(X, y).predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_model_predicts_where_only_some_pairs_need_their_own_rule(kernel):
    @ps.classifier
    def Mixed(H, X, y):
        problem, f = hinge_times(H, X, y, 1.0)
        return problem, f if len(y) != 12 else lambda Z: 2 * f(Z)

    (X, y), settings = classes([8, 8, 8, 4]), {"kernel": kernel, "gamma": 0.5, "decision_function_shape": "ovo"}
    expected = SVC(tol=1e-9, **settings).fit(X, y).decision_function(X) * [1, 1, 2, 1, 2, 2]
    assert Mixed(**settings).fit(X, y).decision_function(X) == pytest.approx(expected, abs=5e-3)
