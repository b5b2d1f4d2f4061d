"""The picture of `pinsvm demo`."""

from pinsvm_cvx import plots
from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.formulations import RMM, RRMM, EpsPinSVM, HingeSVM, PinSVM
from pinsvm_cvx.paper.figures.common import Drawing, finish, letter, panels


def five_boundaries(data: Dataset) -> Drawing:
    """The five models on the mean radius and texture of the breast cancer data."""
    X, y = data.X[:, :2], data.y
    models = {
        "hinge SVM": HingeSVM(),
        r"pin-SVM, $\tau = 0.5$": PinSVM(),
        r"$\varepsilon$-pin-SVM, $\varepsilon = 0.1$": EpsPinSVM(),
        "RMM, $R = 1.2$": RMM(R=1.2),
        "RRMM, $R = 1.2$": RRMM(R=1.2),
    }
    with plots.journal_style():
        figure, axes = panels(1, 5, 10.5, 2.7)
        for ax, model in zip(axes, models.values(), strict=True):
            plots.decision_boundary(model.set_params(C=3, gamma=0.2).fit(X, y), X, y, ax, mark="at_bound")
            ax.set(xlabel="radius (standardised)", ylabel="texture (standardised)")
        letter(axes, models)
        finish(figure, axes)
    return Drawing(figure, {"fits": list(models.values())})
