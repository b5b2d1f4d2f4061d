"""The Cholesky factor of a matrix that is positive semidefinite up to round-off."""

import ctypes
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import lapack

from pinsvm_cvx.losses.function import EPS, Array

_EXTRAS = [0.0, *(EPS * 100.0**k for k in range(1, 10))]


# LAPACK's routines themselves, which take five addresses. Compiled code can call them too.
dpotrf, spotrf = (
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(get_cython_function_address("scipy.linalg.cython_lapack", name))
    for name in ("dpotrf", "spotrf")
)


def _factorise(A: Array) -> bool:
    """In place, from the upper triangle of A; whether it succeeded."""
    if len(A) < 100:
        return not lapack.dpotrf(A.T, lower=True, overwrite_a=True, clean=False)[1]
    n, failed = ctypes.c_int(len(A)), ctypes.c_int()
    # SciPy's wrapper would keep other threads waiting.
    dpotrf(b"L", ctypes.byref(n), A.ctypes.data, ctypes.byref(n), ctypes.byref(failed))
    return not failed.value


def cholesky(make: Callable[[], Array], ridge: Array | float) -> Array:
    """The lower factor of make() + diag(ridge), with more on the diagonal where round-off requires it."""
    for extra in _EXTRAS:
        A = np.ascontiguousarray(make(), float)
        diagonal = A.reshape(-1)[:: len(A) + 1]
        diagonal += ridge + extra * (diagonal + 1e-200) if extra else ridge
        if _factorise(A):
            return A.T
    raise ValueError("The kernel matrix is not positive semidefinite, so the problem is not convex.")
