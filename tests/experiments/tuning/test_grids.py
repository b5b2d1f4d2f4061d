"""A parameter of a grid that does not reach a model is refused or reported."""

import pytest
from sklearn.datasets import make_classification

import pinsvm_cvx as ps
from pinsvm_cvx.losses import hinge, pinball

DATA = make_classification(40, 4, random_state=0)
GRID = {"C": [1], "tau": [0.1, 0.9]}


def compare(loss, tuning=GRID):
    return ps.compare({"pin": ps.PinSVM(), "mine": loss}, DATA, tuning=tuning, repeats=1, n_jobs=1, store=False)


@pytest.mark.parametrize("loss", [2 * pinball(), pinball().shift(0.1), pinball() + hinge(), pinball().restrict(-9, 9)])
def test_a_parameter_that_a_combined_loss_cannot_set_is_refused(loss):
    with pytest.raises(ValueError, match=r"'tau', which is fixed in .* of 'mine'.*Loss\.family"):
        compare(loss)


def test_both_remedies_of_the_message_work():
    assert compare(ps.Loss.family(lambda tau=0.5: 2 * pinball(tau))()).trials["param_tau"].isin(GRID["tau"]).all()
    assert "leaves out tau for: mine" in str(compare(2 * pinball(), {"pin": GRID, "mine": {"C": [1]}}))


@pytest.mark.parametrize("loss", [hinge(), pinball(0.2) + pinball(0.7)])
def test_the_summary_names_a_model_that_lacks_a_parameter(loss):
    assert "leaves out tau for: mine" in str(compare(loss))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_default_grid_tunes_a_weight_under_any_usual_name(kernel):
    models = {"C": ps.HingeSVM, "l1": ps.ElasticNetSVM, "gamma_A": ps.LaplacianSVM, "bound": ps.TotalSVC}
    plans = ps.experiments.Nested().plans({name: Model(kernel=kernel) for name, Model in models.items()})
    assert all(name in plans[name].grid[0] and plans[name].budget == 20 for name in models)
