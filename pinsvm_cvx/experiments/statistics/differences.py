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
from pinsvm_cvx.experiments.store.folder import INFLUENCE, ROW, unpacked

# The tests, by the names that users see.
PAIRED = "paired t"
SIGN = "sign"
SPLITS = "rows and splits"
FOLDS = "rows and folds"
FIXED = "rows and halves"
ROWS_ONLY = "test rows only"
ONE_REPEAT = "one repeat"
CORRECTED = "corrected t"
NO_TEST = "none"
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

Outcomes = Mapping[str, Any]  # what a trial stores of its test rows: `rows`, `influence` and `halves`
Pairs = Sequence[tuple[Outcomes, Outcomes]]  # those of the two models, in each repeat


class Verdict(NamedTuple):
    standard_error: float
    p: float
    test: str


def compared(leads: NDArray, design: str, metric: str, pairs: Pairs, test_over_train: float) -> Verdict:
    """Test the mean of the `leads`. `design` is one of `overlap.Design`."""
    if design != "fixed" and len(leads) < 2:
        return Verdict(nan, nan, NO_TEST)
    if design == "drawn":
        return paired_t_test(leads)
    if not all(metric in outcomes.get("influence", ()) for pair in pairs for outcomes in pair):
        is_resampled = design in ("random", "folds")
        return corrected_t_test(leads, test_over_train) if is_resampled else Verdict(nan, nan, NO_TEST)
    evidence = _evidence(leads, metric, pairs)
    if design == "random":
        return _on_random_splits(leads, evidence)
    if design == "folds":
        return _in_folds(leads, evidence)
    if design == "fixed":
        return _on_one_test_part(leads, evidence)
    # Folds test all the rows, and any two rows that train and test each other at most double the variance.
    share = min(1.0, 2 * test_over_train / (1 + test_over_train)) if design == "unmatched folds" else 1.0
    return _as_one_repeat(leads, evidence, share)


def paired_t_test(leads: NDArray) -> Verdict:
    """For independent repeats. If they all give the same lead, t is undefined, and the sign test is used."""
    if np.ptp(leads.round(DIGITS)) == 0:
        return Verdict(0.0, 2.0 ** (1 - len(leads)) if leads[0].round(DIGITS) else 1.0, SIGN)
    return Verdict(float(stats.sem(leads)), float(stats.ttest_1samp(leads, 0).pvalue), PAIRED)


def corrected_t_test(leads: NDArray, test_over_train: float) -> Verdict:
    """For random splits without the rows' influences (Nadeau and Bengio, 2003)."""
    if np.ptp(leads.round(DIGITS)) == 0:  # repeats that all agree say nothing of the error
        return Verdict(nan, nan, NO_TEST)
    error = float(np.sqrt((1 / len(leads) + test_over_train) * leads.var(ddof=1)))
    return Verdict(error, float(2 * stats.t.sf(abs(leads.mean()) / error, len(leads) - 1)), CORRECTED)


class _Evidence(NamedTuple):
    """The variances that the repeats' influences show."""

    rows: float  # as at the top of this file
    fits: float  # likewise, before it is divided by J
    one_repeat: float  # Σ_i ψ_ji² on average: that of the test rows in a single repeat
    instability: float  # the share of an influence's variance that changes with the split
    distinct_rows: int  # that any repeat tests
    rows_per_repeat: int
    # From the fits to two halves of the training part; None if the models could not be fitted to them.
    one_fit: float | None  # that of one fit's true lead
    half_gap: float | None  # Σ_i ψ_i² of half the gap between the two fits, on average


class _Variance(NamedTuple):
    value: float
    freedom: int


def _evidence(leads: NDArray, metric: str, pairs: Pairs) -> _Evidence:
    rows = [unpacked(one["rows"], ROW) for one, _ in pairs]
    influences = [_influence_on_lead(one, other, metric) for one, other in pairs]
    J, psi = len(leads), np.concatenate(influences)
    _, row, times_tested = np.unique(np.concatenate(rows), return_inverse=True, return_counts=True)
    n = len(times_tested)
    totals = np.bincount(row, psi)  # Σ_j ψ_ji for each row i
    squares = psi @ psi
    of_rows = float(totals @ totals) / J**2
    of_fits = max(0.0, leads.var(ddof=1) - (squares - J * of_rows) / (J - 1)) if J > 1 else 0.0
    instability = 1.0  # unless some row is tested twice
    if len(psi) > n and squares > 0:
        within_rows = (squares - np.sum(totals**2 / times_tested)) / (len(psi) - n)
        instability = np.clip(within_rows / (squares / len(psi)), 0, 1)
    one_repeat = float(np.mean([own @ own for own in influences]))
    return _Evidence(of_rows, of_fits, one_repeat, instability, n, len(rows[0]), *_from_halves(metric, pairs))


def _from_halves(metric: str, pairs: Pairs) -> tuple[float | None, float | None]:
    """`one_fit` and `half_gap`. Two fits to half the rows are independent, so half their gap varies as one fit does."""
    halves = [(one["halves"], other["halves"]) for one, other in pairs if "halves" in one and "halves" in other]
    if not halves:
        return None, None
    gaps = np.array([one["half_gap"][metric] - other["half_gap"][metric] for one, other in halves])
    of_test_rows = np.array([np.sum(_influence_on_lead(one, other, metric) ** 2) for one, other in halves])
    return float(np.mean(gaps**2 - of_test_rows)), float(np.mean(of_test_rows))


def _influence_on_lead(one: Outcomes, other: Outcomes, metric: str) -> NDArray:
    first, second = (unpacked(outcomes["influence"][metric], INFLUENCE).astype(float) for outcomes in (one, other))
    return first - second


def _on_random_splits(leads: NDArray, evidence: _Evidence) -> Verdict:
    J = len(leads)
    rows = _Variance(evidence.rows * (1 + TRAINING_FACTOR * evidence.instability), evidence.rows_per_repeat - 1)
    return _t_test(leads, rows, _Variance(evidence.fits / J, J - 1), evidence.distinct_rows, SPLITS)


def _in_folds(leads: NDArray, evidence: _Evidence) -> Verdict:
    """Folds train on nearly the same rows, so only the fits to halves can show how unstable the models are."""
    instability = 1.0
    if evidence.half_gap is not None and evidence.one_repeat > 0:
        instability = min(1.0, 2 * evidence.half_gap / evidence.one_repeat)
    training = evidence.fits if evidence.one_fit is None else max(0.0, evidence.one_fit)
    rows = _Variance(evidence.rows * (1 + instability**FOLDS_POWER), evidence.distinct_rows - 1)
    return _t_test(leads, rows, _Variance(training, len(leads)), evidence.distinct_rows, FOLDS)


def _on_one_test_part(leads: NDArray, evidence: _Evidence) -> Verdict:
    """The variance of one fit's true lead is that of the training rows plus that between the repeats."""
    J, n = len(leads), evidence.distinct_rows
    training = 0.0 if evidence.one_fit is None else max(0.0, evidence.one_fit - evidence.fits)
    name = ROWS_ONLY if evidence.one_fit is None else FIXED
    return _t_test(leads, _Variance(evidence.rows, n - 1), _Variance(training + evidence.fits / J, J - 1), n, name)


def _as_one_repeat(leads: NDArray, evidence: _Evidence, share: float) -> Verdict:
    """However the repeats are correlated, their mean varies no more than one of them, or this `share` of that."""
    rows, n = share * evidence.one_repeat, evidence.rows_per_repeat
    training = max(evidence.fits, rows if evidence.one_fit is None else evidence.one_fit)
    return _t_test(leads, _Variance(rows, n - 1), _Variance(training, len(leads) - 1), n, ONE_REPEAT)


def _t_test(leads: NDArray, rows: _Variance, fits: _Variance, n: int, name: str) -> Verdict:
    """Add the two variances, with the degrees of freedom of Satterthwaite's rule. n counts the test rows."""
    if round(np.sqrt(rows.value + fits.value), DIGITS) == 0:
        rows = _Variance(1 / n**2, n - 1)  # all rows agree, but the next one might not
    variance = rows.value + fits.value
    freedom = variance**2 / sum(part.value**2 / max(part.freedom, 1) for part in (rows, fits))
    error = float(np.sqrt(variance))
    return Verdict(error, float(2 * stats.t.sf(abs(leads.mean()) / error, freedom)), name)
