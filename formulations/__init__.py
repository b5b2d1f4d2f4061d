"""The models, each declared as the cvxpy problem that its paper states.

Throughout, f_i = w·φ(x_i) + b, u_i = 1 − y_i f_i, Q_ij = y_i y_j K_ij, and C_i is C times the row's weight.
"""

from pinsvm_cvx.runtime.lazy import exports

_HOMES = {
    "HingeSVM": "hinge",
    "PinSVM": "pin",
    "EpsPinSVM": "eps_pin",
    "RMM": "rmm",
    "RRMM": "rrmm",
    "MarginClassifier": "general",
}
__getattr__, __dir__, __all__ = exports(__name__, _HOMES, tuple(_HOMES.values()))
