"""Margin classifiers for research: declare a model, and get its estimator, its dual and a certificate."""

from pinsvm_cvx.runtime.lazy import exports

__version__ = "0.2.0"

# Loaded on first use, so that the command line starts without scikit-learn, cvxpy, numba or matplotlib.
_MODULES = ("experiments", "formulations", "losses", "plots", "theory")
_HOMES = {
    "classifier": "estimators.models",
    "regressor": "estimators.models",
    "detector": "estimators.models",
    "HingeSVM": "formulations",
    "PinSVM": "formulations",
    "EpsPinSVM": "formulations",
    "RMM": "formulations",
    "RRMM": "formulations",
    "MarginClassifier": "formulations",
    "NuSVM": "formulations",
    "OneClassSVM": "formulations",
    "SVDD": "formulations",
    "EpsSVR": "formulations",
    "NuSVR": "formulations",
    "QuantileSVR": "formulations",
    "NonCrossingQuantiles": "formulations",
    "ElasticNetSVM": "formulations",
    "SigmaSVM": "formulations",
    "LDM": "formulations",
    "LaplacianSVM": "formulations",
    "UniversumSVM": "formulations",
    "FairSVM": "formulations",
    "SVMPlus": "formulations",
    "TwinSVM": "formulations",
    "TwinParametricSVM": "formulations",
    "NPSVM": "formulations",
    "CrammerSingerSVM": "formulations",
    "TotalSVC": "formulations",
    "RobustSVM": "formulations",
    "dualize": "duality.cones",
    "MarginClassifierCV": "estimators.tuning",
    "Relative": "estimators.relative",
    "Loss": "losses",
    "Certificate": "certificates.certificate",
    "certify": "checks.stored",
    "verify": "checks.verification",
    "check_kkt": "checks.kkt",
    "check_dual": "checks.dual",
    "compare": "experiments",
    "load_dataset": "data.uci",
    "read_data": "data.files",
}
__getattr__, __dir__, __all__ = exports(__name__, _HOMES, _MODULES)
