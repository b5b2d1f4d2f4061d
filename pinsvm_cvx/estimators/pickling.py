"""Pickles of models, which open in another process and are refused by another version."""

from __future__ import annotations

import pickle
import sys
from typing import Any

import cloudpickle

from pinsvm_cvx import __version__


def version_and_class(cls: type) -> tuple[str, Any]:
    """A class that another process can import goes by name. One from a script or a notebook goes with its code."""
    module = None if cls.__module__ == "__main__" else sys.modules.get(cls.__module__)
    is_importable = getattr(module, cls.__qualname__, None) is cls
    return __version__, cls if is_importable else cloudpickle.dumps(cls)


def rebuilt(version: str, cls: Any) -> Any:
    """An empty model, for pickle to fill. Pickles name this function, so it must stay here for the version check."""
    if version != __version__:
        raise other_version(version)
    return object.__new__(pickle.loads(cls) if isinstance(cls, bytes) else cls)


def other_version(version: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"This model was pickled by pinsvm_cvx {version}, and this is version {__version__}. Pickles are for one "
        "version: load it with that one, or fit it again."
    )
