"""Whether two models differ on one data set, beyond the luck of its rows. Each design of repeats has its test.

In repeat j of J, one model leads the other by d_j, and test row i has the influence ψ_ji on that lead, or 0 if it
is not tested. The mean lead varies for three reasons:

    rows      Σ_i (mean_j ψ_ji)²             other test rows could have been sampled
    fits      var_j d_j − Σ_i var_j ψ_ji     the true lead changes from repeat to repeat; this part shrinks as 1/J
    training  depends on the design          other training rows could have been sampled
"""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pinsvm_cvx.experiments.statistics.significance import DIGITS
from pinsvm_cvx.experiments.trials.scores import INFLUENCE, ROW, unpacked

PAIRED, SIGN, SPLITS, FIXED = "paired t", "sign", "rows and splits", "rows and halves"
FOLDS, ROWS_ONLY, CORRECTED, NO_TEST = "rows and folds", "test rows only", "corrected t", "none"
ONE_REPEAT = "one repeat"
EXPLANATIONS = {
    PAIRED: "the paired t-test, since each repeat has a fresh sample",
    SIGN: "the sign test, since each repeat has a fresh sample and the difference is always the same",
    SPLITS: "a t-test that counts each row once, however many splits test it, and allows for its use in training",
    FOLDS: "a t-test that counts each row once, however many repeats test it, and allows for its use in training",
    FIXED: "a t-test that counts the sampling of the test rows and, by fits to its halves, of the training part",
    ROWS_ONLY: "a t-test that holds for this training part only, since a model could not be fitted to its halves",
    ONE_REPEAT: "a t-test with the error of one repeat, since the samples may share rows that cannot be matched",
    CORRECTED: "Nadeau and Bengio's t-test, widened because the splits overlap",
    NO_TEST: "these trials cannot show how much the difference varies from one sample of rows to another",
}
# In random splits a row also trains the models that are tested on its neighbours. No unbiased estimate of that
# variance exists, but it grows with the models' instability. This factor was set by simulation: with 1, trees and
# nearest neighbours gave p < 0.05 in up to 11% of experiments. `python -m benchmarks.significance` checks it.
TRAINING_FACTOR = 1.5
# In folds, any two rows train and test each other, which doubles the variance of a wholly unstable model and adds
# nothing to that of a stable one. The power of the instability that leads from one to the other was set by simulation.
FOLDS_POWER = 3

Outcomes = Mapping[str, Any]


class Verdict(NamedTuple):
    standard_error: float
    p: float
    test: str


def compared(
    leads: NDArray, design: str, metric: str, pairs: Sequence[tuple[Outcomes, Outcomes]], test_over_train: float
) -> Verdict:
    """Test the mean of the `leads`, given the two models' stored outcomes in each repeat."""
    if design != "fixed" and len(leads) < 2:
        return Verdict(nan, nan, NO_TEST)
    if design == "drawn":
        return paired_t_test(leads)
    if not all(metric in outcomes.get("influence", ()) for pair in pairs for outcomes in pair):
        is_resampled = design in ("random", "folds")
        return corrected_t_test(leads, test_over_train) if is_resampled else Verdict(nan, nan, NO_TEST)
    rows = [unpacked(one["rows"], ROW) for one, _ in pairs]
    influences = [_influence(one, metric) - _influence(other, metric) for one, other in pairs]
    parts = _variances(leads, rows, influences)
    if design == "random":
        variance = parts.rows * (1 + TRAINING_FACTOR * parts.instability)
        return _t_test(leads, (variance, len(rows[0]) - 1), (parts.fits / len(leads), len(leads) - 1), parts.n, SPLITS)
    halves = [(one["halves"], other["halves"]) for one, other in pairs if "halves" in one and "halves" in other]
    if design in ("unmatched", "unmatched folds"):
        # However the repeats are correlated, their mean varies no more than one of them. Folds test all the rows,
        # and any two rows that train and test each other at most double the variance.
        share = min(1.0, 2 * test_over_train / (1 + test_over_train)) if design == "unmatched folds" else 1.0
        variance, n = share * float(np.mean([psi @ psi for psi in influences])), len(rows[0])
        training = max(parts.fits, _variance_of_one_fit(halves, metric) if halves else variance)
        return _t_test(leads, (variance, n - 1), (training, len(leads) - 1), n, ONE_REPEAT)
    if design == "folds":
        return _in_folds(leads, parts, influences, halves, metric)
    # The variance of one fit's true lead is that of the training rows plus that between the repeats.
    training = max(0.0, _variance_of_one_fit(halves, metric) - parts.fits) if halves else 0.0
    fits = training + parts.fits / len(leads), len(leads) - 1
    return _t_test(leads, (parts.rows, parts.n - 1), fits, parts.n, FIXED if halves else ROWS_ONLY)


def paired_t_test(leads: NDArray) -> Verdict:
    """For independent repeats."""
    if np.ptp(leads.round(DIGITS)) == 0:
        return Verdict(0.0, 2.0 ** (1 - len(leads)) if leads[0].round(DIGITS) else 1.0, SIGN)
    return Verdict(float(stats.sem(leads)), float(stats.ttest_1samp(leads, 0).pvalue), PAIRED)


def corrected_t_test(leads: NDArray, test_over_train: float) -> Verdict:
    """For random splits without the rows' influences (Nadeau and Bengio, 2003)."""
    if np.ptp(leads.round(DIGITS)) == 0:  # repeats that all agree say nothing of the error
        return Verdict(nan, nan, NO_TEST)
    error = float(np.sqrt((1 / len(leads) + test_over_train) * leads.var(ddof=1)))
    return Verdict(error, float(2 * stats.t.sf(abs(leads.mean()) / error, len(leads) - 1)), CORRECTED)


class _Variances(NamedTuple):
    rows: float
    fits: float
    instability: float  # the share of an influence's variance that changes with the split
    n: int  # distinct test rows


def _variances(leads: NDArray, rows: list[NDArray], influences: list[NDArray]) -> _Variances:
    J, psi = len(leads), np.concatenate(influences)
    _, row, times_tested = np.unique(np.concatenate(rows), return_inverse=True, return_counts=True)
    totals, squares, n = np.bincount(row, psi), psi @ psi, len(times_tested)
    of_rows = float(totals @ totals) / J**2
    of_fits = max(0.0, leads.var(ddof=1) - (squares - J * of_rows) / (J - 1)) if J > 1 else 0.0
    instability = 1.0  # unless some row is tested twice
    if len(psi) > n and squares > 0:
        within_rows = (squares - np.sum(totals**2 / times_tested)) / (len(psi) - n)
        instability = np.clip(within_rows / (squares / len(psi)), 0, 1)
    return _Variances(of_rows, of_fits, instability, n)


def _in_folds(
    leads: NDArray, parts: _Variances, influences: list[NDArray], halves: list[tuple[Outcomes, Outcomes]], metric: str
) -> Verdict:
    """Folds train on nearly the same rows, so only the fits to halves can show how unstable the models are."""
    instability, training = 1.0, parts.fits  # if the models could not be fitted to halves
    if halves:
        gaps = [np.sum((_influence(one, metric) - _influence(other, metric)) ** 2) for one, other in halves]
        whole = np.mean([psi @ psi for psi in influences])
        instability = min(1.0, float(2 * np.mean(gaps) / whole)) if whole > 0 else 1.0
        training = max(0.0, _variance_of_one_fit(halves, metric))
    rows = parts.rows * (1 + instability**FOLDS_POWER)
    return _t_test(leads, (rows, parts.n - 1), (training, len(leads)), parts.n, FOLDS)


def _variance_of_one_fit(halves: list[tuple[Outcomes, Outcomes]], metric: str) -> float:
    """Two fits to half the rows are independent, so half their gap varies as one fit to all rows does."""
    estimates = []
    for one, other in halves:
        psi = _influence(one, metric) - _influence(other, metric)
        estimates.append((one["half_gap"][metric] - other["half_gap"][metric]) ** 2 - psi @ psi)
    return float(np.mean(estimates))


def _influence(outcomes: Outcomes, metric: str) -> NDArray:
    return unpacked(outcomes["influence"][metric], INFLUENCE).astype(float)


def _t_test(leads: NDArray, rows: tuple[float, int], fits: tuple[float, int], n: int, name: str) -> Verdict:
    """Add two variances, each given with its degrees of freedom, by Satterthwaite's rule."""
    if round(np.sqrt(rows[0] + fits[0]), DIGITS) == 0:
        rows = 1 / n**2, n - 1  # all rows agree, but the next one might not
    variance = rows[0] + fits[0]
    freedom = variance**2 / sum(part**2 / max(count, 1) for part, count in (rows, fits))
    error = float(np.sqrt(variance))
    return Verdict(error, float(2 * stats.t.sf(abs(leads.mean()) / error, freedom)), name)
