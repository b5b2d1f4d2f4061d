"""How inner loops are compiled: once per installation, kept on disk, free of the interpreter lock."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


class _Announcer(event.Listener):
    """Says once why a first fit takes seconds. Loading from the disk cache raises no such event."""

    has_spoken = False

    def on_start(self, compilation: Any) -> None:
        if not self.has_spoken and compilation.data["dispatcher"].py_func.__module__.startswith("pinsvm_cvx."):
            self.has_spoken = True
            print("pinsvm_cvx: compiling the native solver; later runs reuse it.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiled(loop: Callable[..., Any]) -> Any:
    """Compile a loop over plain arrays. Sums may be reordered so that they vectorise; infinities are kept."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(loop)


def exact(loop: Callable[..., Any]) -> Any:
    """Compile a loop whose arithmetic must stay in the order written."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(loop)
