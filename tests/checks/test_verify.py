"""ps.verify."""

import pytest
from samples import blobs

import pinsvm_cvx as ps

X, y = blobs()


def test_what_cannot_run_is_skipped_with_the_reason():
    report = ps.verify(ps.MarginClassifier(ps.losses.logistic()), X, y)
    assert report.ok
    assert [attempt.status for attempt in report.attempts] == ["ok"] * 2 + ["skipped"] * 2 + ["ok"] * 2
    assert "lacks the cones" in str(report)


def test_nothing_run_is_a_failure():
    assert not ps.verify(ps.MarginClassifier(ps.losses.logistic()), X, y, solvers=["osqp"]).ok
    assert not ps.verify([], X, y).ok


def test_a_solver_cut_short_fails():
    report = ps.verify(ps.PinSVM(max_iter=2), X, y, solvers="clarabel")
    assert not report.ok and "NOT verified: 0 of 2" in str(report)


def test_pieces_that_no_row_reached_are_named():
    assert "No row lies inside u ≤ −20" in str(ps.verify(ps.EpsPinSVM(tau=0.01, epsilon=0.2), X, y, solvers="native"))


@pytest.mark.parametrize(("name", "value"), [("solver", "osqp"), ("form", "dual")])
def test_a_singular_argument_is_told_its_plural(name, value):
    with pytest.raises(TypeError, match=rf"{name}s=\['{value}'\]"):
        ps.verify(ps.PinSVM(), X, y, **{name: value})
