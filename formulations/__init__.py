"""The models, each declared as the cvxpy problem that its paper states.

Throughout, f_i = w·φ(x_i) + b, u_i = 1 − y_i f_i, Q_ij = y_i y_j K_ij, and C_i is C times the row's weight. A mean is
weighted by the rows' weights, so that a weight of 2 is the same as a repeated row.
"""

from pinsvm_cvx.runtime.lazy import exports

_HOMES = {
    "HingeSVM": "hinge",
    "PinSVM": "pin",
    "EpsPinSVM": "eps_pin",
    "RMM": "rmm",
    "RRMM": "rrmm",
    "MarginClassifier": "general",
    "NuSVM": "nu",
    "OneClassSVM": "one_class",
    "SVDD": "one_class",
    "EpsSVR": "svr",
    "NuSVR": "svr",
    "QuantileSVR": "quantiles",
    "NonCrossingQuantiles": "quantiles",
    "ElasticNetSVM": "elastic_net",
    "SigmaSVM": "moments",
    "LDM": "moments",
    "LaplacianSVM": "unlabelled",
    "UniversumSVM": "unlabelled",
    "FairSVM": "fair",
    "SVMPlus": "privileged",
    "TwinSVM": "twins",
    "TwinParametricSVM": "twins",
    "NPSVM": "twins",
    "CrammerSingerSVM": "multiclass",
    "TotalSVC": "uncertain",
    "RobustSVM": "uncertain",
}
__getattr__, __dir__, __all__ = exports(__name__, _HOMES, tuple(dict.fromkeys(_HOMES.values())))
