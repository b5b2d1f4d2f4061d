"""A bound on |f| that is given relative to the fit without it."""

from dataclasses import dataclass

from pinsvm_cvx.runtime.arguments import number


@dataclass(frozen=True)
class Relative:
    """A spread bound given as a share of its useful range: R = 1 + share·(θ − 1).

    θ is max |f| of the same model with R = inf, so a share of 1 just stops binding. Where θ ≤ 1, R = 1.
    """

    share: float

    def __post_init__(self) -> None:
        number("the share of a relative R", self.share, least=0)

    def of(self, theta: float) -> float:
        return 1 + self.share * max(theta - 1, 0.0)
