"""The values that a sweep gives to the builders' arguments."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import expit, logit
from scipy.stats import qmc
from sklearn.model_selection import ParameterGrid

from pinsvm_cvx.modeling.declaration import taken_by

Setting = dict[str, Any]
ValueRange = Callable[[float], Any]  # from a position in [0, 1) to a value

_REQUIRED: Any = inspect.Parameter.empty
_AT_DEFAULT = 0.2  # the share of instances in which an argument keeps its own default
_JITTER = 1e-5  # a smaller default is taken for a numerical safeguard, which is not meant to be large


def _fractions(low: float = 0.05, high: float = 0.95) -> ValueRange:
    """Values between 0 and 1, evenly spread in their logits and rounded to three digits."""
    return lambda t: float(f"{expit(logit(low) + t * (logit(high) - logit(low))):.3g}")


def _geometric(low: float, high: float, origin: float = 0.0) -> ValueRange:
    """Values whose distances from the origin are evenly spread in their logarithms, rounded to three digits."""
    return lambda t: float(f"{origin + (low - origin) * ((high - origin) / (low - origin)) ** t:.3g}")


_PENALTY = _geometric(0.03, 20)
_BY_NAME = {
    r"[Cc]_?\d*": _PENALTY,
    "tau": _fractions(),
    "eps|epsilon": _fractions(0.03, 0.6),
    "R": _geometric(1.05, 6, origin=1),
}


def _by_name(name: str) -> ValueRange | None:
    return next((value_at for pattern, value_at in _BY_NAME.items() if re.fullmatch(pattern, name)), None)


def _by_default(default: float) -> ValueRange:
    """Values on the default's side of 0 and of 1, since a derivation often holds only there."""
    if default < 0:
        mirrored = _by_default(-default)
        return lambda t: -mirrored(t)
    if isinstance(default, Integral):  # it may be a degree or a count
        low, high = (1, 3) if default < 2 else (max(2, default // 4), default + 2)
        return lambda t: int(low + t * (high + 1 - low))
    if default == 0:
        return _fractions()
    if default < _JITTER:
        return _geometric(default / 3, 3 * default)
    if default < 1:
        return _fractions(min(default, 0.05), max(default, 0.95))
    return _PENALTY if default == 1 else _geometric(1 + (default - 1) / 20, 4 * default, origin=1)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def _arguments(function: Callable) -> tuple[dict[str, Any], bool]:
    """The default of each argument after X and y, and whether the function takes any other name too."""
    every = list(inspect.signature(function).parameters.values())
    named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {p.name: p.default for p in named[2:]}, any(p.kind == p.VAR_KEYWORD for p in every)


def call(function: Callable, *args: Any, parameters: Setting) -> Any:
    """Call with those of the parameters that the function takes."""
    return function(*args, **taken_by(function, parameters))


class Settings:
    """The user's values, and ranges for the builders' other arguments.

    Attributes
    ----------
    grid
        Every combination of the values that the user gave.
    ranges, defaults
        For each argument that the sweep varies by itself, its range, and its own default if that is a number.
    guessed
        The arguments with neither a given value, a default nor a known name. They get values between 0 and 1.
    """

    def __init__(self, builders: Sequence[Callable], given: Mapping[str, Any]) -> None:
        signatures = [_arguments(builder) for builder in builders]
        names = dict.fromkeys(name for named, _ in signatures for name in named)
        if (unknown := given.keys() - names.keys()) and not any(takes_any for _, takes_any in signatures):
            raise ValueError(f"Neither builder takes the parameter {min(unknown)!r}.")
        grid = {name: list(v) if np.iterable(v) and not isinstance(v, str) else [v] for name, v in given.items()}
        self.ranges: dict[str, ValueRange] = {}
        self.defaults: Setting = {}
        self.guessed: list[str] = []
        for name in (name for name in names if name not in given):
            fixed = [f.keywords[name] for f in builders if isinstance(f, partial) and name in f.keywords]
            if len(fixed) == 1:  # the user has chosen it, as if in `parameters`
                grid[name] = fixed
            elif not fixed:
                is_shared = all(name in named or takes_any for named, takes_any in signatures)
                self._vary(name, [named[name] for named, _ in signatures if name in named], is_shared, grid)
        self.grid: list[Setting] = list(ParameterGrid(grid))

    def _vary(self, name: str, defaults: list[Any], is_shared: bool, grid: dict[str, list[Any]]) -> None:
        default = next((value for value in defaults if value is not _REQUIRED), _REQUIRED)
        is_required, known = any(value is _REQUIRED for value in defaults), _by_name(name)
        if _is_number(default):
            if is_shared or is_required or known:
                self.ranges[name] = known if known and default >= 0 else _by_default(default)
                self.defaults[name] = default
        elif known:
            self.ranges[name] = known
        elif default is _REQUIRED:
            self.ranges[name] = _fractions()
            self.guessed.append(name)
        elif is_required:
            grid[name] = [default]

    def with_larger_costs(self, setting: Setting, factor: float) -> Setting:
        """The setting with each cost, such as C, times the factor. Values that the user gave stay as they are."""
        costs = [name for name, value_at in self.ranges.items() if value_at is _PENALTY]
        return setting | {name: float(f"{factor * setting[name]:.6g}") for name in costs}

    def draws(self, rng: np.random.Generator) -> Iterator[Setting]:
        """Values for the varied arguments, without end: first their defaults, then spread evenly over their ranges."""
        # Without a default, 0.4 of the way: the middle would give 0.5, at which q and 1 − q cannot be told apart.
        yield {name: self.defaults.get(name, value_at(0.4)) for name, value_at in self.ranges.items()}
        positions = qmc.Halton(max(len(self.ranges), 1), rng=rng)
        while True:
            for row in positions.random(32):
                setting = {name: value_at(t) for (name, value_at), t in zip(self.ranges.items(), row, strict=False)}
                yield setting | {name: value for name, value in self.defaults.items() if rng.random() < _AT_DEFAULT}
