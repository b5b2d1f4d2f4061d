"""Telling a user's modules from installed ones, and undoing the imports that trials make."""

import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

import pinsvm_cvx.formulations

_LIBRARY_FOLDERS = (
    Path(sysconfig.get_path("stdlib")),
    *map(Path, [*pinsvm_cvx.__path__, *pinsvm_cvx.formulations.__path__]),
)


@cache
def is_installed_file(file: str) -> bool:
    """Whether a version number stands for the content of a file."""
    path = Path(file)
    return any(map(path.is_relative_to, _LIBRARY_FOLDERS)) or bool({"site-packages", "dist-packages"} & {*path.parts})


def is_installed(name: str, file: str | None = None) -> bool:
    """Whether a version number stands for the code of a module. `file` replaces that of the loaded module."""
    package = name.partition(".")[0]
    if package == "__main__":
        return False
    if package == pinsvm_cvx.__name__ or package in sys.builtin_module_names:
        return True
    for module in (sys.modules.get(name), sys.modules.get(package)):  # a compiled submodule may name no file
        known = getattr(module, "__dict__", {})
        file = file or known.get("__file__") or next(iter(known.get("__path__", ())), None)
    return file is not None and is_installed_file(file)


def users_modules(names: Iterable[str]) -> dict[str, ModuleType]:
    """Those of the loaded modules that come from a user's Python files."""
    loaded = {name: sys.modules.get(name) for name in list(names) if name != "__main__"}
    return {
        name: module
        for name, module in loaded.items()
        if isinstance(module, ModuleType)
        and str(vars(module).get("__file__")).endswith(".py")
        and module.__name__ == name
        and not is_installed(name)
    }


@contextmanager
def noting_imports(imported: set[str]) -> Iterator[None]:
    """Add the modules that the block imports to `imported`."""
    before, setting = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # cached bytecode hides an edit of the same length within the same second
    try:
        yield
    finally:
        sys.dont_write_bytecode = setting
        imported |= set(sys.modules) - before


def forget(imported: set[str]) -> None:
    """Unload the user's modules among these, so that the next import reads their files again."""
    for name, module in users_modules(imported).items():
        del sys.modules[name]
        package, _, member = name.rpartition(".")
        if package not in imported and getattr(sys.modules.get(package), member, None) is module:
            delattr(sys.modules[package], member)
    imported.clear()


@contextmanager
def temporary_imports() -> Iterator[None]:
    """A block that leaves none of the user's modules loaded that were not loaded before."""
    imported: set[str] = set()
    try:
        with noting_imports(imported):
            yield
    finally:
        forget(imported)
