import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pinsvm_cvx as ps
from pinsvm_cvx import losses, plots
from pinsvm_cvx.experiments.synthetic import cubic, data1

X, Y = data1(80)


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_lines_lie_where_f_is_0_1_and_R(ax):
    model = ps.RRMM(C=10, R=1.3, kernel="linear").fit(X, Y)
    assert plots.decision_boundary(model, X, Y, ax) is ax
    levels = []
    for contours in ax.collections:
        for level, path in zip(contours.levels, contours.get_paths(), strict=True):
            np.testing.assert_allclose(path.vertices @ model.coef_[0] + model.intercept_[0], level, atol=1e-9)
            levels.append(level)
    assert sorted(levels) == [-1.3, -1, 0, 1, 1.3]
    np.testing.assert_allclose(np.abs(model.decision_function(drawn(ax, "at the bound"))), 1.3, atol=1e-5)
    np.testing.assert_allclose(np.abs(model.decision_function(drawn(ax, "$S_0$: on the margin"))), 1, atol=1e-5)
    np.testing.assert_array_equal(drawn(ax, "class +1"), X[Y == 1])


def test_marks_follow_the_callers_rows_through_searches_and_pipelines(ax):
    search = GridSearchCV(make_pipeline(StandardScaler(), ps.HingeSVM()), {"hingesvm__C": [1, 10]}, cv=2)
    search.fit(X, Y, hingesvm__sample_weight=(np.arange(80) >= 10).astype(float))
    plots.decision_boundary(search, X, Y, ax, mark=["support", "S_zero"])
    np.testing.assert_array_equal(drawn(ax, "support vectors"), X[search.best_estimator_[-1].support_])
    np.testing.assert_allclose(np.abs(search.decision_function(drawn(ax, "$S_0$: on the margin"))), 1, atol=1e-5)


def test_other_data_is_never_marked_with_the_training_sets(ax):
    model, other = ps.PinSVM().fit(X, Y), data1(80, seed=1)
    assert not any("S_0" in text for text in legend(plots.decision_boundary(model, *other, ax)))
    with pytest.raises(ValueError, match="fitted on"):
        plots.decision_boundary(model, *other, ax, mark="support")
    with pytest.raises(ValueError, match="not 'all'"):
        plots.decision_boundary(model, X, Y, ax, mark="all")


@pytest.mark.parametrize("model", [ps.PinSVM(), KNeighborsClassifier()], ids=["three classes", "no decision function"])
def test_regions_hold_what_is_predicted(ax, model):
    centres = np.array([[0, 0], [6, 0], [3, 6]])
    y = np.arange(60) % 3
    P = centres[y] + np.random.default_rng(0).normal(size=(60, 2))
    plots.decision_boundary(model.fit(P, y), P, y, ax)
    inside = [region.get_paths()[0].contains_points(centres) for region in ax.collections]
    np.testing.assert_array_equal(inside, np.eye(3))


@pytest.mark.filterwarnings("error")
def test_users_names_stay_text(ax):
    frame, y = pd.DataFrame(X, columns=[r"$\bad{$", "_b"]), np.where(Y > 0, r"$\frac$", "_no")
    plots.decision_boundary(ps.PinSVM().fit(frame, y), frame, y, ax)
    plots.loss(ps.Loss.from_lines([(1, 0)], name=r"_$\oops$"), ax.figure.add_subplot())
    ax.figure.savefig(io.BytesIO())
    assert ax.get_xlabel() == r"\$\bad{\$"
    assert "oops" in legend(ax.figure.axes[1])[0]


def test_more_than_two_features_are_refused(ax):
    wide = np.column_stack([X, X])
    with pytest.raises(ValueError, match="two features"):
        plots.decision_boundary(ps.PinSVM().fit(wide, Y), wide, Y, ax)


def test_without_axes_a_figure_is_made():
    from matplotlib import pyplot

    ax = plots.decision_boundary(SVC().fit(X, Y), X, Y)
    assert ax.figure is pyplot.gcf() and "$f = 0$" in legend(ax)
    pyplot.close(ax.figure)


def test_loss_and_conjugate_end_with_their_domains(ax):
    u, L = plots.loss(losses.pinball(0.5).restrict(-0.1, 5), ax).lines[0].get_xydata().T
    assert (u[0], u[-1], len(ax.texts)) == (-0.1, 5, 2)
    np.testing.assert_allclose(L, np.maximum(u, -0.5 * u))
    ax.clear()
    s, conjugate = plots.conjugate(losses.eps_pinball(0.5, 0.2), ax).lines[0].get_xydata().T
    assert (s[0], s[-1]) == (-0.5, 1)
    np.testing.assert_allclose(conjugate, 0.2 * np.maximum(s, -s / 0.5), atol=1e-12)


def test_a_cvxpy_loss_against_the_margin(ax):
    yf, L = plots.loss(losses.logistic(), ax, margin=True).lines[0].get_xydata().T
    np.testing.assert_allclose(L, np.log1p(np.exp(-yf)), rtol=1e-9)


def test_margin_density_is_the_gaussian_estimate(ax):
    model = SVC().fit(X, Y)
    t, density = plots.margin_density(model, X, np.array(Y), ax, bandwidth=0.2).lines[0].get_xydata().T
    expected = stats.norm.pdf(t[:, None], Y * model.decision_function(X), 0.2).mean(axis=1)
    np.testing.assert_allclose(density, expected, rtol=1e-5)
    with pytest.raises(ValueError, match="label 0"):
        plots.margins(model, X, (Y + 1) // 2)


def test_margin_density_when_every_point_is_on_the_margin(ax):
    model = ps.PinSVM(C=1e3, gamma=1e6).fit(X, Y)
    t, density = plots.margin_density(model, X, Y, ax).lines[0].get_xydata().T
    assert np.trapezoid(density, t) == pytest.approx(1, abs=1e-3)
    assert t[density.argmax()] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (ps.PinSVM(C=7), None),
        (ps.RRMM(C=7, R=1.05), None),
        (ps.EpsPinSVM(C=7), 1 + np.arange(80) % 3),
        (ps.MarginClassifier(losses.logistic(), C=7), None),
        (ps.MarginClassifier(losses.ramp(1.2), C=7), None),
    ],
    ids=["pinball", "bounded", "weighted", "conic", "not convex"],
)
def test_kkt_points_lie_on_the_graph(ax, model, weights):
    graph, rows = (line.get_xydata() for line in plots.kkt(model.fit(X, Y, sample_weight=weights), ax).lines)
    np.testing.assert_allclose(rows[:, 0], 1 - Y * model.decision_function(X), atol=1e-6)
    distances = np.linalg.norm((rows[:, None] - graph) / np.ptp(rows, axis=0), axis=2).min(axis=1)
    assert distances.max() < 2e-3
    if isinstance(model, ps.PinSVM):
        assert (graph[:, 1].min(), graph[:, 1].max()) == pytest.approx((-3.5, 7))


def test_kkt_needs_a_certificate(ax):
    with pytest.raises(ValueError, match="fitted two-class"):
        plots.kkt(SVC().fit(X, Y), ax)


def test_sensitivity_is_m_times_the_change_in_f(ax):
    P, y = cubic(40)
    svc = SVC(C=10, gamma=4, tol=1e-8)
    before, after = clone(svc).fit(P, y), clone(svc).fit([*P, [0.3, 0.6]], [*y, -1])
    plots.sensitivity_curve(ps.HingeSVM(C=10, gamma=4), P, y, [0.3, 0.6], -1, ax, limits=((0, 1), (0, 1)))
    corners = [[0, 0], [1, 0], [0, 1], [1, 1]]
    expected = 41 * (after.decision_function(corners) - before.decision_function(corners))
    np.testing.assert_allclose(ax.images[0].get_array()[::100, ::100].ravel(), expected, atol=0.02)
    with pytest.raises(ValueError, match="label 5"):
        plots.sensitivity(svc, P, y, [0.3, 0.6], 5, corners)


def test_an_interrupted_save_keeps_the_old_file(ax, tmp_path, monkeypatch):
    def interrupted(path, **_):
        path.write_text("half", encoding="utf-8")
        raise KeyboardInterrupt

    (tmp_path / "a.png").write_text("old", encoding="utf-8")
    monkeypatch.setattr(ax.figure, "savefig", interrupted)
    with pytest.raises(KeyboardInterrupt):
        plots.save(ax.figure, tmp_path / "a.png")
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == ["old"]


def test_the_suffix_of_a_picture_is_needed_and_may_be_in_capitals(ax, tmp_path):
    with pytest.raises(ValueError, match="needs a suffix"):
        plots.save(ax.figure, tmp_path / "picture")
    assert not list(tmp_path.iterdir())
    plots.save(ax.figure, tmp_path / "picture.PDF")
    content = (tmp_path / "picture.PDF").read_bytes()
    assert content.startswith(b"%PDF") and b"CreationDate" not in content


def test_limits_may_be_arrays():
    model, square = ps.HingeSVM().fit(X, Y), np.array([[-1.0, 1.0], [-2.0, 2.0]])
    drawn = [
        plots.decision_boundary(model, X, Y, Figure().add_subplot(), limits=square),
        plots.sensitivity_curve(model, X, Y, [0, 0], 1, Figure().add_subplot(), limits=square),
        plots.margin_density(model, X, Y, Figure().add_subplot(), limits=square[0]),
        plots.loss(model.loss_, Figure().add_subplot(), limits=square[0]),
    ]
    assert all(ax.get_xlim() == pytest.approx((-1, 1), abs=0.11) for ax in drawn)


@pytest.mark.parametrize("plot", [plots.loss, plots.conjugate])
def test_a_model_in_the_place_of_a_loss_is_pointed_to_its_loss(plot):
    with pytest.raises(TypeError, match=r"model\.loss_"):
        plot(ps.HingeSVM())
