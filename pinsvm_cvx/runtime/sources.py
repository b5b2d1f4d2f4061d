"""A digest of everything that numba may compile into a module's loops."""

import hashlib
import sys
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any


def source_digest(name: str) -> str:
    """A hash of the module's file and numeric constants, and of those of each module that it takes compiled code from.

    A constant counts by its value, so it does not matter which file it came from.
    """
    package = name.partition(".")[0]
    found: dict[str, bytes] = {}
    waiting = [name]
    while waiting:
        name = waiting.pop()
        if name in found or name.partition(".")[0] != package:
            continue
        module = sys.modules[name]
        members = dict(vars(module))  # a copy, since another thread may be importing
        constants = sorted((key, repr(value)) for key, value in members.items() if isinstance(value, Number))
        found[name] = Path(module.__file__ or "").read_bytes() + repr(constants).encode()
        waiting += filter(None, map(_home, members.values()))
    return hashlib.sha256(b"\0".join(found[name] for name in sorted(found))).hexdigest()[:16]


def _home(value: Any) -> str | None:
    """The module of what a loop can use: another module, a loop or an intrinsic, or a named tuple."""
    if isinstance(value, ModuleType):
        return value.__name__
    is_from_numba = type(value).__module__.partition(".")[0] == "numba"
    is_named_tuple = isinstance(value, type) and issubclass(value, tuple)
    return getattr(value, "__module__", None) if is_from_numba or is_named_tuple else None
