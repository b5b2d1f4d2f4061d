"""Grid searches and many classes, beside LIBSVM used as an expert would use it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import cvxpy as cp
import joblib
import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import pinsvm_cvx as ps
from benchmarks import data
from benchmarks.measuring import certified, peak_bytes, timed

_TABLES = (
    ("statlog", None),
    ("transfusion", None),
    ("magic", 768),
    ("spambase", 768),
    ("magic", 2000),
    ("letter", 2000),
)


def grid_for(X):
    return {"C": np.logspace(-3, 3, 7), "gamma": 2.0 ** np.arange(-5, 4, 2) / X.shape[1]}


def careful_script(X, y, grid):
    """The best setting and its model: one kernel matrix for each gamma, a thread for each core, and no checks."""
    folds = list(StratifiedKFold(5).split(X, y))

    def accuracies(K, train, test):
        inner, outer = K[np.ix_(train, train)], K[np.ix_(test, train)]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            models = (SVC(C=C, kernel="precomputed").fit(inner, y[train]) for C in grid["C"])
            return [np.mean(model.predict(outer) == y[test]) for model in models]

    with threadpool_limits(1), ThreadPoolExecutor(joblib.cpu_count()) as pool:
        matrices = pool.map(lambda gamma: rbf_kernel(X, gamma=gamma), grid["gamma"])
        jobs = [[pool.submit(accuracies, K, *fold) for fold in folds] for K in matrices]
        scores = np.mean([[job.result() for job in row] for row in jobs], axis=1).T
    C, gamma = list(product(grid["C"], grid["gamma"]))[scores.argmax()]
    return {"C": C, "gamma": gamma}, SVC(C=C, gamma=gamma).fit(X, y)


def _searched(model, grid, X, y):
    search = ps.MarginClassifierCV(model, grid).fit(X, y)
    if not search.certified_:
        raise RuntimeError(f"A fit of {model} is not certified, so the search's time means nothing")
    return search


def searches():
    """Our time for 7 C × 5 gamma × 5 folds and the final fit; and how many times faster that is than the script."""
    for name, rows in _TABLES:
        X, y = data.public(name, rows)
        grid = grid_for(X)
        theirs, (choice, _) = timed(lambda: careful_script(X, y, grid), 2)
        row = {"data": f"{name}, {len(y):,} × {X.shape[1]}", "script, s": theirs}
        for model in (ps.HingeSVM(), ps.PinSVM(), ps.RRMM()):
            ours, search = timed(lambda: _searched(model, grid, X, y), 1.5)
            row[type(model).__name__] = theirs / ours
            if isinstance(model, ps.HingeSVM):
                row["same choice"] = "yes" if search.best_params_ == choice else "no"
        yield row


@ps.classifier
def _Declared(H, X, y, C=1.0, eps=0.1):
    f = H.function("f")
    u = 1 - cp.multiply(y, f(X))
    return cp.Problem(cp.Minimize(cp.sum_squares(f.w) / 2 + C * cp.sum(cp.maximum(u - eps, -u / 4, 0)))), f


def other_searches():
    """Time for each convex problem solved, over that of the pin-SVM's search."""
    for name, rows in (("statlog", None), ("magic", 768), ("letter", 768)):
        X, y = data.public(name, rows)
        grid, seconds = grid_for(X), {}
        cases = {
            "pin": (ps.PinSVM(), grid, 1),
            "a declared loss": (_Declared(), grid, 1),
            "formula, piecewise": (ps.MarginClassifier(ps.Loss.from_formula("max(u, 0)^2 + max(-u, 0) / 4")), grid, 1),
            "formula, smooth": (ps.MarginClassifier(ps.Loss.from_formula("log(1 + exp(u))")), grid, 1),
            "NuSVM": (ps.NuSVM(), {"nu": np.linspace(0.1, 0.7, 7), "gamma": grid["gamma"]}, 1),
            "EpsSVR": (ps.EpsSVR(), grid, 1),
            "NPSVM": (ps.NPSVM(), {"C1": grid["C"], "gamma": grid["gamma"]}, 2),
            "TwinSVM": (ps.TwinSVM(), {"c1": grid["C"], "gamma": grid["gamma"]}, 2),
        }
        for case, (model, settings, problems) in cases.items():
            _searched(model, {name: values[:1] for name, values in settings.items()}, X, y)  # loads the compiled code
            seconds[case] = timed(lambda: _searched(model, settings, X, y))[0] / problems
        pin = seconds.pop("pin")
        yield {"data": f"{name}, {len(y):,} rows", "pin-SVM, s": pin} | {case: t / pin for case, t in seconds.items()}


def many_classes():
    """Gaussian classes in 10 features, beside SVC. Prediction is of 5,000 rows."""
    rng = np.random.default_rng(0)
    for k, size in ((10, 100), (120, 20), (200, 25)):
        centres, y = 2 * rng.standard_normal((k, 10)), np.repeat(np.arange(k), size)
        X, Z = (centres[labels] + rng.standard_normal((len(labels), 10)) for labels in (y, rng.integers(k, size=5000)))
        (theirs, peer), (ours, model) = timed(lambda: SVC().fit(X, y)), timed(lambda: certified(ps.HingeSVM(), X, y))
        predicting = [timed(lambda: fitted.predict(Z))[0] for fitted in (peer, model)]
        yield {
            "classes × rows": f"{k} × {size}",
            "SVC's fit, s": theirs,
            "fit ratio": theirs / ours,
            "SVC's predict, s": predicting[0],
            "predict ratio": predicting[0] / predicting[1],
            "our predict, MB": peak_bytes(lambda: model.predict(Z)) / 2**20,
        }


TASKS = (searches, other_searches, many_classes)
