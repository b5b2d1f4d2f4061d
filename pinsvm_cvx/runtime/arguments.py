"""The check that every numeric argument goes through."""

from math import inf, isinf
from numbers import Real


class BadNumber(ValueError):
    """An argument is not a number in its range."""


def number(
    name: str,
    value: object,
    *,
    above: float = -inf,
    least: float = -inf,
    most: float = inf,
    finite: bool = True,
) -> float:
    """Return `value` as a float, or raise an error that names the argument and its range."""
    if isinstance(value, Real) and not isinstance(value, bool):
        x = float(value)
        if (x > above or above == -inf) and least <= x <= most and not (finite and isinf(x)):
            return x
    limits = [f" {sign} {end:g}" for sign, end in ((">", above), ("≥", least), ("≤", most)) if not isinf(end)]
    raise BadNumber(f"{name} must be a {'finite ' * finite}number{' and'.join(limits)}, not {value!r}.")
