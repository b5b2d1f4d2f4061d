"""Names that a package loads on first use."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any


def exports(package: str, homes: dict[str, str], modules: Sequence[str]) -> tuple[Callable, Callable, list[str]]:
    """The package's `__getattr__`, `__dir__` and `__all__`, given each name's module, and its public modules."""
    names = [*homes, *modules]

    def load(name: str) -> Any:
        if name in modules:
            return import_module(f"{package}.{name}")
        if name in homes:
            return getattr(import_module("." + homes[name].removeprefix("."), package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load, lambda: sorted(names), names
