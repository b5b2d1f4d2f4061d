"""The check that every numeric argument goes through."""

from math import inf, isinf
from numbers import Real


class BadNumber(ValueError):
    """An argument is not a number in its range."""


class WatchedFloat(float):
    """The base of floats that record what is done with them. `number` hands them on as they are."""


def number(
    name: str,
    value: object,
    *,
    above: float = -inf,
    least: float = -inf,
    most: float = inf,
    below: float = inf,
    finite: bool = True,
) -> float:
    """Return `value` as a float, or raise an error that names the argument and its range."""
    if isinstance(value, Real) and not isinstance(value, bool):
        x = value if isinstance(value, WatchedFloat) else float(value)
        is_inside = (x > above or above == -inf) and (x < below or below == inf)
        if is_inside and least <= x <= most and not (finite and isinf(x)):
            return x
    ends = (">", above), ("≥", least), ("≤", most), ("<", below)
    limits = [f" {sign} {end:g}" for sign, end in ends if not isinf(end)]
    kind = "finite number" if finite else "number"
    raise BadNumber(f"{name} must be a {kind}{' and'.join(limits)}, not {value!r}.")
