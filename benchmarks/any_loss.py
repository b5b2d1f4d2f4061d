"""Losses that are not piecewise quadratic: speed beside scikit-learn, and local optima beside L-BFGS."""

import warnings

import numpy as np
from scipy import optimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import pinsvm_cvx as ps
from benchmarks import data, independent
from benchmarks.measuring import certified, peak_bytes, timed
from pinsvm_cvx.losses.lookup import CATALOGUE

PENALTIES = (1.0, 10.0, 100.0)
NOT_CONVEX = (
    "ramp",
    "truncated_pinball",
    "rescaled_pinball",
    "bounded_quantile",
    "c_loss",
    "roboss",
    "wave",
    "guardian",
)


def _seconds(name, X, y, **settings):
    loss = CATALOGUE[name]()
    return timed(lambda: certified(ps.MarginClassifier(loss, **settings), X, y))[0]


def _beside_svc(sets, names):
    for case, (X, y) in sets.items():
        for C in PENALTIES:
            settings = {"C": C, "gamma": 1 / X.shape[1], "cache_size": 1024}
            row = {"case": f"{case}, C = {C:g}", "SVC, hinge": timed(lambda: SVC(**settings).fit(X, y))[0]}
            yield row | {name: _seconds(name, X, y, **settings) for name in names}


def smooth_small():
    """RBF on 2,000 rows, beside the route through Clarabel."""
    X, y = data.public("magic", 2000)
    for C in PENALTIES:
        theirs, ours = (_seconds("logistic", X, y, C=C, solver=solver) for solver in ("clarabel", "native"))
        others = {f"{name}, s": _seconds(name, X, y, C=C) for name in ("wave", "roboss", "ramp", "rescaled_pinball")}
        others |= {"SVC, hinge, s": timed(lambda: SVC(C=C, gamma="auto").fit(X, y), 0.3)[0]}
        yield {"C": f"{C:g}", "logistic, Clarabel, s": theirs, "logistic, s": ours, "ratio": theirs / ours, **others}


def smooth_kernel():
    sets = {name: data.public(name) for name in ("spambase", "magic")}
    yield from _beside_svc(sets, ("logistic", "least_squares"))


def bounded_kernel():
    sets = {name: data.public(name) for name in ("spambase", "magic")}
    yield from _beside_svc(sets, ("wave", "roboss", "rescaled_pinball"))


def smooth_memory():
    X, y = data.public("magic")
    for cache_size in (64, 1024):
        model = ps.MarginClassifier(ps.losses.logistic(), C=10.0, cache_size=cache_size)
        yield {"cache_size": str(cache_size), "peak, MiB": peak_bytes(lambda: certified(model, X, y)) / 2**20}


def smooth_linear():
    """Each solver of LogisticRegression runs at its default tol. Its gap is to our certified lower bound."""
    sets = {f"{m:,} × {d}": (m, d) for m, d in ((100_000, 50), (1_000_000, 50), (5000, 784))} | {"a9a": None}
    for case, shape in sets.items():
        X, y = data.gaussian(*shape) if shape else data.public("a9a")
        for C in PENALTIES:
            model = ps.MarginClassifier(ps.losses.logistic(), C=C, kernel="linear")
            ours, bound, peers = timed(lambda: certified(model, X, y))[0], model.certificate_.dual, {}
            for solver in ("lbfgs", "newton-cg", "newton-cholesky"):
                with warnings.catch_warnings(action="ignore"):  # a peer that stops short shows in its gap
                    peers[solver] = timed(lambda: LogisticRegression(C=C, solver=solver).fit(X, y), budget=0.7)
            solver, (seconds, peer) = min(peers.items(), key=lambda item: item[1][0])
            w, weights = peer.coef_[0], np.full(len(y), C)
            P, size = independent.primal(independent.Logistic(), weights, y, peer.decision_function(X), w @ w)
            row = {"case": f"{case}, C = {C:g}", "fastest solver": solver, "peer, s": seconds}
            yield row | {"its gap": f"{float((P - bound) / size):.0e}", "ours, s": ours, "ratio": seconds / ours}


def against_lbfgs(seed):
    """Our objective, L-BFGS's from zero, and our verdict, on a random problem with up to 25% wrong labels.

    With a kernel, L-BFGS works on the coefficients of the rows or on a factor of K, each in half of the problems.
    """
    rng = np.random.default_rng(seed)
    m, d, C = int(rng.integers(50, 300)), int(rng.integers(2, 12)), 10 ** rng.uniform(-1, 2)
    X, y = data.gaussian(m, d, seed)
    y[rng.random(m) < rng.uniform(0, 0.25)] *= -1
    name, basis = NOT_CONVEX[seed % len(NOT_CONVEX)], rng.choice(["features", "features", "rows", "factor"])
    loss = CATALOGUE[name]()
    Phi, metric = X, np.eye(d)
    if basis != "features":
        values, vectors = np.linalg.eigh(K := rbf_kernel(X, gamma=1 / d))
        Phi, metric = (K, K) if basis == "rows" else (vectors * np.sqrt(values.clip(0)), np.eye(m))

    def objective(v):
        u, pull = 1 - y * (Phi @ v[:-1] + v[-1]), metric @ v[:-1]
        c = C * y * loss.derivative(u)
        return v[:-1] @ pull / 2 + C * loss(u).sum(), np.r_[pull - Phi.T @ c, -c.sum()]

    v = optimize.minimize(objective, np.zeros(Phi.shape[1] + 1), jac=True, method="L-BFGS-B").x
    model = ps.MarginClassifier(loss, C=C, kernel="linear" if basis == "features" else "rbf", gamma=1 / d).fit(X, y)
    return model.certificate_.primal, objective(v)[0], model.certificate_.ok


def local_optima():
    ours, theirs, is_certified = np.array([against_lbfgs(seed) for seed in range(100)]).T
    counts = {"certified": is_certified, "lower": ours < theirs * (1 - 1e-6), "higher": ours > theirs * (1 + 1e-6)}
    yield {"problems": "100"} | {name: str(int(found.sum())) for name, found in counts.items()}


TASKS = (smooth_small, smooth_kernel, bounded_kernel, smooth_memory, smooth_linear, local_optima)
