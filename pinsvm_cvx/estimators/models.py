"""The five models and the general one. Each only names its loss; `MarginEstimator` does the rest."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import lru_cache

from pinsvm_cvx import losses
from pinsvm_cvx.estimators.base import MarginEstimator
from pinsvm_cvx.modeling.problem import Model, Relative
from pinsvm_cvx.runtime.arguments import number


@lru_cache(maxsize=256)  # a small fit takes little longer than working out a loss's pieces and conjugate
def _loss(family: str, **parameters: float) -> losses.Loss:
    families: dict[str, Callable] = {"hinge": losses.hinge, "pin": losses.pinball, "eps_pin": losses.eps_pinball}
    return families[family](**parameters)


def _named(family: str, **given: float) -> Model:
    parameters = {name: number(name, value) for name, value in given.items()}
    return Model(copy(_loss(family, **parameters)), family=family, parameters=parameters)


@dataclass(eq=False, repr=False)
class HingeSVM(MarginEstimator):
    """The hinge SVM, L(u) = max(0, u). `MarginEstimator` lists the other parameters and the attributes."""

    C: float = 1.0

    def _model(self) -> Model:
        return _named("hinge")


@dataclass(eq=False, repr=False)
class PinSVM(MarginEstimator):
    """The pinball loss SVM, L(u) = max(u, −τu).

    `tau` ≥ −1. Below zero, |τ| may not exceed the smaller class total of C over the larger.
    `MarginEstimator` lists the other parameters and the attributes.
    """

    C: float = 1.0
    tau: float = 0.5

    def _model(self) -> Model:
        return _named("pin", tau=self.tau)


@dataclass(eq=False, repr=False)
class EpsPinSVM(MarginEstimator):
    """The pinball loss SVM with an insensitive zone, L(u) = max(u − ε, 0, −τu − ε), for τ ≥ 0 and ε ≥ 0.

    `MarginEstimator` lists the other parameters and the attributes.
    """

    C: float = 1.0
    tau: float = 0.5
    epsilon: float = 0.1

    def _model(self) -> Model:
        return _named("eps_pin", tau=self.tau, epsilon=self.epsilon)


@dataclass(eq=False, repr=False)
class RMM(MarginEstimator):
    """The relative margin machine: the hinge SVM with |f| ≤ R on the training rows.

    `R` is a positive number, inf, or a `Relative`. `MarginEstimator` lists the other parameters and the attributes.
    """

    C: float = 1.0
    R: float | Relative = 2.0

    def _model(self) -> Model:
        return _named("hinge")


@dataclass(eq=False, repr=False)
class RRMM(MarginEstimator):
    """The robust relative margin machine: the pinball loss SVM, τ ≥ −1, with |f| ≤ R on the training rows.

    `R` is a positive number, inf, or a `Relative`. `MarginEstimator` lists the other parameters and the attributes.
    """

    C: float = 1.0
    tau: float = 0.5
    R: float | Relative = 2.0

    def _model(self) -> Model:
        return _named("pin", tau=self.tau)


@dataclass(eq=False, repr=False)
class MarginClassifier(MarginEstimator):
    """The classifier of any `Loss`, with the spread bound |f| ≤ R if one is given.

    `MarginEstimator` lists the other parameters and the attributes.
    """

    loss: losses.Loss
    C: float = 1.0
    R: float | Relative | None = None

    def _model(self) -> Model:
        if not isinstance(self.loss, losses.Loss):
            raise ValueError(
                f"loss must be a Loss, such as losses.pinball(tau=0.5) or Loss.from_cvxpy(...), not {self.loss!r}."
            )
        return Model(copy(self.loss))
