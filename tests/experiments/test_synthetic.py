import numpy as np
import pytest
from scipy import stats

from pinsvm_cvx.experiments import noise, synthetic

M = 40_000
X, Y = synthetic.data1(M)


@pytest.mark.parametrize("name", ["two_gaussians", "cubic", "unequal_scales", "data1", "data2", "stretched"])
def test_data_is_seeded(name):
    make = getattr(synthetic, name)
    X, y = make(51, seed=3)
    assert X.shape == (51, 2) and set(y) == {-1, 1}
    np.testing.assert_array_equal(X, make(51, seed=3)[0])
    assert not np.array_equal(X, make(51, seed=4)[0])


def test_data1_has_the_bayes_accuracy_of_its_gaussians():
    exact = stats.norm.cdf(np.sqrt(0.5**2 / 0.2 + 3**2 / 3))
    assert exact == pytest.approx(0.9804, abs=5e-5)
    assert np.mean(np.sign(2.5 * X[:, 0] - X[:, 1]) == Y) == pytest.approx(exact, abs=0.003)
    np.testing.assert_allclose(X[Y == 1].var(axis=0), [0.2, 3], rtol=0.04)


def test_the_noise_of_data1_says_nothing_of_the_label():
    noisy, y = synthetic.data1(M, xi=0.5)
    moved = np.any(noisy != X, axis=1)
    assert moved.sum() == M / 2
    np.testing.assert_allclose(np.cov(noisy[moved].T, y[moved]), [[1, -0.8, 0], [-0.8, 1, 0], [0, 0, 1]], atol=0.04)


def test_the_cubic_labels_the_added_points_as_the_paper_says():
    above = [x2 > synthetic.cubic_boundary(x1) for x1, x2 in [(0.3, 0.6), (0.7, 0.5), (0.38, 0.48)]]
    assert above == [True, False, False]  # so their labels −1, +1, −1 are wrong, wrong and right
    X, y = synthetic.cubic(500)
    np.testing.assert_array_equal(y, -np.sign(4 * (X[:, 0] - 0.5) ** 3 - X[:, 1] + 0.5))


def test_stretching_moves_one_axis_of_the_same_points():
    np.testing.assert_allclose(synthetic.stretched(stretch=7)[0], synthetic.stretched()[0] * [7, 1])


@pytest.mark.parametrize("model", noise.MODELS.values(), ids=noise.MODELS)
def test_noise_is_seeded_and_leaves_its_input_alone(model):
    A, a = X[:100].copy(), np.where(Y[:100] > 0, "yes", "no")
    first, again, other = (np.column_stack(model(A, a, 0.2, seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.array_equal(A, X[:100]) and np.array_equal(a == "yes", Y[:100] > 0)
    if model is not noise.bi_zhang:
        np.testing.assert_array_equal(np.column_stack(model(A, a, 0)), np.column_stack([A, a]))
    for level in (-0.1, np.nan, np.inf):
        with pytest.raises(ValueError, match="must be"):
            model(A, a, level)


def test_noise_is_independent_of_data_with_the_same_seed():
    clean, y = synthetic.cubic(M)
    assert abs(np.corrcoef(clean.ravel(), (noise.uniform(clean, y, 0.2)[0] - clean).ravel())[0, 1]) < 0.02


def test_r_is_a_ratio_of_variances():
    np.testing.assert_allclose((noise.gaussian(X, Y, 0.05)[0] - X).var(axis=0) / X.var(axis=0), 0.05, rtol=0.03)
    added = noise.gaussian(0 * X, Y, 0.05, reference=X)[0]
    np.testing.assert_allclose(added.var(axis=0) / X.var(axis=0), 0.05, rtol=0.03)


def test_uniform_noise():
    assert stats.kstest((noise.uniform(X, Y, 0.2, seed=1)[0] - X).ravel(), stats.uniform(-0.2, 0.4).cdf).pvalue > 1e-3


def test_flips_are_exact_in_number_and_nested_across_levels():
    y = np.arange(M) % 3
    few, many = (noise.flip_labels(X, y, share)[1] != y for share in (0.1, 0.3))
    assert (few.sum(), many.sum()) == (0.1 * M, 0.3 * M)
    assert many[few].all()


def test_boundary_noise_lies_between_the_classes():
    noisy, y = noise.boundary(X, Y, 0.25, seed=1)
    moved = np.any(noisy != X, axis=1)
    assert moved.sum() == M / 4
    np.testing.assert_allclose((noisy[moved] * Y[moved, None]).mean(axis=0), 0, atol=0.05)
    assert np.mean(y[moved] == Y[moved]) == pytest.approx(0.5, abs=0.02)
    np.testing.assert_array_equal(y[~moved], Y[~moved])


def test_outliers():
    shift = noise.outliers(X, Y, 0.25)[0] - X
    moved = shift.any(axis=1)
    assert moved.sum() == M / 4
    np.testing.assert_allclose(shift[moved].std(axis=0), 5 * X.std(axis=0), rtol=0.03)


def test_bi_zhang_noise_has_the_variances_that_it_reports():
    sigma = noise.bi_zhang_variances(M, seed=5)
    assert sigma.mean() == pytest.approx(0.9 * 0.45 + 0.1 * 1.25, rel=0.01)
    standard = (noise.bi_zhang(X, Y, seed=5)[0] - X) / np.sqrt(sigma)[:, None]
    assert stats.kstest(standard.ravel(), "norm").pvalue > 1e-3


def test_ndc_draws_every_size_and_seed_from_one_problem():
    from sklearn.linear_model import LogisticRegression

    X, y = synthetic.ndc(3000)
    assert X.shape == (3000, 32) and 0.35 < np.mean(y == 1) < 0.65
    np.testing.assert_array_equal(X, synthetic.ndc(3000)[0])
    model = LogisticRegression().fit(X, y)
    assert 0.85 < model.score(*synthetic.ndc(2000, seed=1)) < 1
    assert model.score(*synthetic.ndc(2000, seed=1, spread=3)) < 0.8
    assert model.score(*synthetic.ndc(2000, seed=1, problem=1)) < 0.7


def test_ndc_has_normal_clusters_whose_centres_a_plane_separates():
    from sklearn.svm import SVC

    centres, y = synthetic.ndc(5000, features=3, clusters=10, spread=0)
    X, _ = synthetic.ndc(5000, features=3, clusters=10)
    assert len(np.unique(centres, axis=0)) == 10
    assert SVC(kernel="linear", C=1e6).fit(centres, y).score(centres, y) == 1
    offsets = (X - centres)[(centres == centres[0]).all(axis=1)]
    distances = np.sum(offsets @ np.linalg.inv(np.cov(offsets.T)) * offsets, axis=1)
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > 1e-3
    with pytest.raises(ValueError, match="2 clusters"):
        synthetic.ndc(clusters=1)
