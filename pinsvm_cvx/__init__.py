"""Margin classifiers for research: any convex loss, its dual derived, every fit certified."""

from pinsvm_cvx.runtime.lazy import exports

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts without scikit-learn, cvxpy, numba or matplotlib.
_MODULES = ("experiments", "formulations", "losses", "plots", "theory")
_HOMES = {
    "HingeSVM": "estimators",
    "PinSVM": "estimators",
    "EpsPinSVM": "estimators",
    "RMM": "estimators",
    "RRMM": "estimators",
    "MarginClassifier": "estimators",
    "MarginClassifierCV": "estimators.tuning",
    "Relative": "modeling.problem",
    "Loss": "losses",
    "Certificate": "certificates.certificate",
    "certify": "checks.verification",
    "verify": "checks.verification",
    "check_kkt": "checks.kkt",
    "check_dual": "checks.dual",
    "compare": "experiments",
    "load_dataset": "data.uci",
    "read_data": "data.files",
}
__getattr__, __dir__, __all__ = exports(__name__, _HOMES, _MODULES)
