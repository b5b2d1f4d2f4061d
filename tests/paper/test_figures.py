import functools
import itertools
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC
from typer.testing import CliRunner

from pinsvm_cvx import plots
from pinsvm_cvx.cli import app
from pinsvm_cvx.data.uci import DataUnavailable
from pinsvm_cvx.experiments import synthetic
from pinsvm_cvx.paper import figures
from pinsvm_cvx.paper.figures import FIGURES, draw
from pinsvm_cvx.paper.figures.common import HINGE, PIN, gaussian_error
from pinsvm_cvx.paper.figures.quantiles import quantile_classifier

GALLERY = Path(__file__).parents[2] / "figures"
cached = functools.cache(draw)


@pytest.fixture(params=FIGURES)
def named(request):
    name = request.param
    if name == "fig10":
        return name, cached(name, data_dir=request.getfixturevalue("shared_data") / "uci")
    return name, cached(name)


def command(*arguments):
    return CliRunner().invoke(app, ["figures", *map(str, arguments)])


def test_nothing_is_cut_off_or_overlaps(named):
    figure = named[1].figure
    with plots.journal_style():
        figure.draw_without_rendering()
        boxes = [part.get_tightbbox() for part in [*figure.axes, *figure.legends]]
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert figure.legends or all(ax.get_legend() for ax in figure.axes)
    assert any(ax.get_xlabel() for ax in figure.axes) and any(ax.get_ylabel() for ax in figure.axes)


def test_the_gallery_says_what_is_computed(named):
    name, drawing = named
    page = " ".join((GALLERY / "README.md").read_text(encoding="utf-8").split())
    assert (GALLERY / f"{name}.png").is_file() and f"({name}.png)" in page
    for claim in drawing.claims:
        assert str(claim) in page


def test_the_quantile_classifier():
    x, y = np.array([-9, -4, -1, 2, 3, 20.0]), np.repeat([-1, 1], 3)
    assert quantile_classifier(x, y, 0) == (-1, 0.5, 2)
    assert quantile_classifier(x, y, 0.5) == (-4, -0.5, 3)
    assert quantile_classifier(-x, y, 0.5) == (4, 0.5, -3)
    hard = SVC(kernel="linear", C=1e6).fit(x[:, None], y)
    assert -hard.intercept_[0] / hard.coef_[0, 0] == pytest.approx(quantile_classifier(x, y, 0)[1], abs=1e-3)


def test_fig1_medians_vary_as_theory_says_and_extremes_more():
    extremes, medians = cached("fig1").numbers["boundaries"].std(axis=(0, 2))
    assert medians == pytest.approx(np.sqrt(np.pi / 2 / 60), rel=0.2)
    assert extremes > 2 * medians


def test_fig2_hinge_is_libsvm_and_the_circles_are_on_the_margin():
    numbers = cached("fig2").numbers
    X, y = numbers["data"]
    svc = SVC(kernel="linear", C=10, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(numbers[HINGE].decision_function(X), svc.decision_function(X), atol=1e-3)
    assert set(numbers[HINGE].support_) == set(svc.support_)
    circled = numbers[PIN].certificate_.S_zero
    assert len(circled) == 3  # w(1), w(2) and b
    np.testing.assert_allclose(plots.margins(numbers[PIN], X, y)[circled], 1, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "label", "formula"),
    [
        ("fig3", "hinge", lambda t: np.maximum(0, 1 - t)),
        ("fig3", "2-norm", lambda t: np.maximum(0, 1 - t) ** 2),
        ("fig3", "truncated hinge", lambda t: np.clip(1 - t, 0, 2)),
        ("fig3", r"pinball, $\tau = 0.5$", lambda t: np.where(t < 1, 1 - t, (t - 1) / 2)),
        ("fig3", r"pinball, $\tau = 1$", lambda t: np.abs(1 - t)),
        ("fig8", r"$L_\tau^\varepsilon$", lambda u: np.select([u > 0.2, u < -0.4], [u - 0.2, -0.5 * (u + 0.4)])),
    ],
)
def test_the_losses_drawn_are_the_papers(name, label, formula):
    (line,) = (line for ax in cached(name).figure.axes for line in ax.lines if line.get_label() == label)
    np.testing.assert_allclose(line.get_ydata(), formula(line.get_xdata()), atol=1e-12)


def test_fig4_the_sets_shrink_with_tau_and_satisfy_condition_11():
    numbers = cached("fig4").numbers
    X, y = numbers["data"]
    wide, narrow = numbers["models"]
    assert len(narrow.certificate_.S_plus) < len(wide.certificate_.S_plus)
    for model in (wide, narrow):
        sets, yx = model.certificate_, y[:, None] * np.column_stack([X, np.ones(len(y))])
        rest = np.r_[model.coef_[0], 0] / model.C - yx[sets.S_plus].sum(0) + model.tau * yx[sets.S_minus].sum(0)
        zeta = np.linalg.solve(yx[sets.S_zero].T, rest)
        assert np.all((-model.tau <= zeta) & (zeta <= 1))


def test_fig5_pin_svm_wins_with_noise_and_loses_without():
    drawing = cached("fig5")
    hinge_clean, pin_clean, hinge_noisy, pin_noisy = drawing.numbers["errors"].T
    assert stats.wilcoxon(pin_noisy, hinge_noisy, alternative="less").pvalue < 1e-3
    assert stats.wilcoxon(pin_clean, hinge_clean, alternative="greater").pvalue < 1e-3
    Z, z = synthetic.cubic(100_000, seed=1)
    assert hinge_clean[0] == pytest.approx(1 - SVC(C=1000, gamma=4).fit(*synthetic.cubic()).score(Z, z), abs=0.003)


def test_fig6_normalising_turns_the_line_of_least_scatter():
    numbers = cached("fig6").numbers
    before, after = numbers["least scatter"]
    assert abs(before[1]) > 0.99 and abs(after[0]) > 0.99
    hinge, pin = numbers["errors"].T
    assert stats.norm.sf(2.5) <= pin.min() and pin.mean() < hinge.mean() and pin.std() < hinge.std()


def test_the_exact_error_agrees_with_a_large_sample():
    model = SVC(kernel="linear").fit(*synthetic.data1(12, xi=0.3))
    exact = gaussian_error(model, synthetic.DATA1_MEAN, np.sqrt(synthetic.DATA1_VARIANCE))
    assert exact == pytest.approx(1 - model.score(*synthetic.data1(200_000, seed=1)), abs=0.002)


def test_fig7_pin_svm_resists_wrong_labels_but_not_the_third_point():
    numbers = cached("fig7").numbers
    ratio = np.median(numbers["normalised peak"][:, 1], axis=0) / np.median(numbers["normalised peak"][:, 0], axis=0)
    assert ratio[0] < 0.5 and ratio[1] < 0.5 < ratio[2]
    assert np.all(numbers["peak"][:, 1, :2] < numbers["peak"][:, 0, :2])


def test_fig9_a_tenth_of_the_points_is_noise():
    (clean, _), (noisy, _) = cached("fig9").numbers["samples"]
    assert len(clean) == 500 and np.any(clean != noisy, axis=1).sum() == 50


def test_fig10_pin_svm_gathers_the_margins_at_1(shared_data):
    margins = cached("fig10", data_dir=shared_data / "uci").numbers["margins"]
    assert [len(pin) for _, pin in margins.values()] == [432, 187, 135]
    assert all(pin.std() < hinge.std() for hinge, pin in margins.values())


def test_rmm_stays_while_the_svm_turns():
    numbers = cached("rmm").numbers
    svm, rmm = np.ptp(numbers["angles"], axis=0)
    assert svm > 45 and rmm < 10
    assert len(numbers["fits"][-1][1].certificate_.at_bound) > 0


def test_all_five_are_certified_and_the_bound_binds():
    for (X, _), fits in cached("models").numbers.values():
        assert len(fits) == 5 and all(fit[-1].certificate_.ok for fit in fits.values())
        for name in ("RMM", "RRMM"):
            assert np.abs(fits[name].decision_function(X)).max() == pytest.approx(fits[name][-1].R_, rel=1e-5)


def test_solvers_agree():
    numbers = draw("fig5", solver="clarabel", repeats=1).numbers
    np.testing.assert_allclose(numbers["errors"][0], cached("fig5").numbers["errors"][0], atol=1e-3)
    assert draw("fig2", solver="clarabel").numbers[PIN].solver_.lower() == "clarabel"


def test_uncertified_fits_give_one_warning(monkeypatch):
    def doubtful(run):
        for _ in range(3):
            warnings.warn("not certified", ConvergenceWarning, stacklevel=1)

    monkeypatch.setattr("pinsvm_cvx.paper.figures.losses.fig3", doubtful)
    with pytest.warns(ConvergenceWarning, match=r"fig3: not certified \(2 more") as caught:
        draw("fig3")
    assert len(caught) == 1


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    formats = ["--format", "png", "--format", "PDF", "--format", "svg"]
    for folder, seed in [("a", 3), ("b", 3), ("c", 4)]:
        assert command("2", "--out", tmp_path / folder, "--seed", seed, *formats).exit_code == 0
    for suffix, start in [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]:
        a, b, c = ((tmp_path / folder / f"fig2.{suffix}").read_bytes() for folder in "abc")
        assert a.startswith(start) and a == b != c


def test_list_and_claims_are_printed(tmp_path):
    assert [line.split()[0] for line in command("--list").stdout.splitlines()[2:]] == list(FIGURES)
    assert "of 5 seeds" in command("fig1", "--repeats", 5, "--out", tmp_path).stdout


@pytest.mark.parametrize("arguments", [["fig3", "fig11"], ["fig3", "--format", "gif"], ["fig2", "--solver", "none"]])
def test_bad_arguments_write_nothing(tmp_path, arguments):
    error = command(*arguments, "--out", tmp_path).exception
    assert isinstance(error, ValueError) and arguments[-1] in str(error).lower()
    assert not any(tmp_path.iterdir())


def test_without_the_data_the_other_figures_are_written(tmp_path, monkeypatch):
    monkeypatch.setenv("PINSVM_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(figures, "FIGURES", {name: FIGURES[name] for name in ("fig10", "fig8")})
    with pytest.warns(UserWarning, match=r"fig10 is not drawn.*monks-1\.train"):
        assert command("--out", tmp_path / "all").exit_code == 0
    assert isinstance(command("fig10", "fig8", "--out", tmp_path / "named").exception, DataUnavailable)
    assert sorted(path.name for path in tmp_path.rglob("*.png")) == ["fig8.png", "fig8.png"]
