"""The gallery's models beside the fastest other code for each."""

import shutil
import subprocess
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy import linalg, optimize, sparse
from sklearn import svm
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize, scale

import pinsvm_cvx as ps
from benchmarks import data
from benchmarks.measuring import timed


def _ours(model, X, y=None, **given):
    model.fit(X, y, **given)  # loads the compiled code
    seconds, _ = timed(lambda: model.fit(X, y, **given), budget=2)
    if not (model.certificate_.ok and model.solver_ == "native"):
        raise RuntimeError(f"{model} is not certified by the native solver, so its time means nothing")
    return seconds


def _row(case, ours, peers, target):
    """`peers` gives each one's seconds and error."""
    name, (seconds, error) = min(peers.items(), key=lambda peer: peer[1][0])
    numbers = {"peer, s": seconds, "its error": f"{error:.0e}", "ours, s": ours, "ratio": seconds / ours}
    others = ", ".join(f"{other} {time:.3g}" for other, (time, _) in peers.items() if other != name)
    return {"case": case, "fastest peer": name, **numbers, "target": str(target), "slower peers, s": others}


def _regression(X):
    """The first feature as a function of the others."""
    return np.ascontiguousarray(X[:, 1:]), X[:, 0]


def _libsvm_cases(name):
    """Our model, the peers' class and parameters, and the data."""
    X, y = data.public(name)
    return {
        "ν-SVM": (ps.NuSVM(nu=0.4), "NuSVC", {"nu": 0.4}, X, y),
        "ε-SVR": (ps.EpsSVR(), "SVR", {}, *_regression(X)),
        "ν-SVR": (ps.NuSVR(C=len(y)), "NuSVR", {}, *_regression(X)),
        "one-class": (ps.OneClassSVM(nu=0.1), "OneClassSVM", {"nu": 0.1}, X, None),
    }


def libsvm_models(names=("spambase", "magic", "letter")):
    """RBF with gamma = 1/d. A peer's error is the largest difference of its standardised f from ours."""
    from sklearnex import svm as onedal

    def values(model, X):
        return scale(getattr(model, "decision_function", model.predict)(X[:1000]))

    for name in names:
        for title, (model, kind, parameters, X, y) in _libsvm_cases(name).items():
            shared, peers = {"gamma": 1 / X.shape[1], "cache_size": 2000}, {}
            ours = _ours(model.set_params(**shared), X, y)
            for label, library in (("LIBSVM", svm), ("oneDAL", onedal)):
                if hasattr(library, kind):
                    peer = getattr(library, kind)(**shared, **parameters)
                    peers[label] = timed(lambda: peer.fit(X, y))[0], np.abs(values(peer, X) - values(model, X)).max()
            yield _row(f"{title}, {name}", ours, peers, 3)


def _maximum(linear, c, Q, constraints, solver):
    """Of linear − ½ cᵀQc."""
    problem = cp.Problem(cp.Maximize(linear - cp.quad_form(c, cp.psd_wrap((Q + Q.T) / 2)) / 2), constraints)
    accuracy = {"eps_abs": 1e-6, "eps_rel": 1e-6} if solver == "OSQP" else {}
    return problem.solve(solver, **accuracy, **({"backend": "dense"} if solver == "PIQP" else {}))


def twin_dual(model, X, y, solver):
    K, value = np.c_[rbf_kernel(X, gamma=model.gamma), np.ones(len(y))], 0.0
    for sign in (1, -1):
        H, G = K[y == sign], K[y != sign]
        root = linalg.solve_triangular(linalg.cholesky(H.T @ H + model.c3 * np.eye(K.shape[1])), G.T, trans="T")
        lam = cp.Variable(len(G))
        value += _maximum(cp.sum(lam), lam, root.T @ root, [lam >= 0, lam <= model.c1], solver)
    return value


def ldm_dual(model, X, y, solver):
    m, G = len(y), np.outer(y, y) * rbf_kernel(X, gamma=model.gamma)
    Q = linalg.solve(np.eye(m) + 4 * model.lambda1 / m * (G - G.mean(axis=1, keepdims=True)), G)
    c, shift = cp.Variable(m), model.lambda2 / m
    return _maximum(cp.sum(c - shift), c, Q, [c >= shift, c <= shift + model.C], solver)


def universum_dual(model, X, y, solver, universum):
    c, K = cp.Variable(len(y) + len(universum)), rbf_kernel(np.vstack([X, universum]), gamma=model.gamma)
    lam, others = cp.multiply(y, c[: len(y)]), c[len(y) :]
    constraints = [lam >= 0, lam <= model.C, others <= model.C_U, others >= -model.C_U, cp.sum(c) == 0]
    return _maximum(cp.sum(lam) - model.epsilon * cp.norm1(others), c, K, constraints, solver)


def fair_dual(model, X, y, solver, sensitive):
    c, K, z = cp.Variable(len(y) + 1), rbf_kernel(X, gamma=model.gamma), (sensitive - sensitive.mean()) / len(y)
    Q, lam = np.block([[K, (K @ z)[:, None]], [K @ z, z @ K @ z]]), cp.multiply(y, c[:-1])
    return _maximum(cp.sum(lam) - model.bound * cp.abs(c[-1]), c, Q, [lam >= 0, lam <= model.C, y @ lam == 0], solver)


def quantile_dual(model, X, y, solver):
    c = cp.Variable(len(y))
    constraints = [c >= (model.q - 1) * model.C, c <= model.q * model.C, cp.sum(c) == 0]
    return _maximum(y @ c, c, rbf_kernel(X, gamma=model.gamma), constraints, solver)


def _error(value, model):
    return abs(value / model.certificate_.primal - 1)


def _libtwinsvm(model, X, y):
    """Version 0.3.0 solves its duals, but returns the multipliers in memory that it has freed. The error shows that."""
    from libtsvm.estimators import TSVM

    peer = TSVM("RBF", C1=model.c1, C2=model.c1, gamma=model.gamma)
    seconds, _ = timed(lambda: peer.fit(X, y))
    K, value = rbf_kernel(X, peer.mat_C_t.T, model.gamma), 0.0
    for sign, w, b in ((1, peer.w1.ravel(), peer.b1[0]), (-1, peer.w2.ravel(), peer.b2[0])):
        f = K @ w + b
        value += (f[y == sign] @ f[y == sign] + model.c3 * (w @ w + b * b)) / 2
        value += model.c1 * np.maximum(1 + sign * f[y != sign], 0).sum()
    return seconds, _error(value, model)


_KQR = """
suppressMessages(library(kernlab)); a <- commandArgs(TRUE); rows <- as.matrix(read.table(a[1])); p <- as.numeric(a[-1])
fit <- function() kqr(rows[, -1], rows[, 1], FALSE, tau = p[1], C = p[2], kpar = list(sigma = p[3]), fit = FALSE)
model <- fit()
cat(min(replicate(3, system.time(fit())[["elapsed"]])), format(c(b(model), alpha(model)), digits = 17))
"""


def _kernlab(model, X, y):
    """Timed inside R."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(rows := Path(folder) / "rows.txt", np.c_[y, X])
        (script := Path(folder) / "kqr.R").write_text(_KQR, encoding="utf-8")
        command = ["Rscript", script, rows, *map(str, (model.q, model.C, model.gamma))]
        seconds, b, *c = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    g = rbf_kernel(X, gamma=model.gamma) @ c
    r = y - (g - b)
    return seconds, _error(g @ c / 2 + model.C * np.maximum(model.q * r, (model.q - 1) * r).sum(), model)


def _dual_cases(name):
    X, y = data.public(name, 1000)
    universum = (X[y > 0][:250] + X[y < 0][:250]) / 2
    return {
        "twin": (ps.TwinSVM(), twin_dual, X, y, {}),
        "LDM": (ps.LDM(), ldm_dual, X, y, {}),
        "Universum": (ps.UniversumSVM(), universum_dual, X, y, {"universum": universum}),
        "fair": (ps.FairSVM(bound=0.01), fair_dual, X, y, {"sensitive": 1.0 * (X[:, 0] > 0)}),
        "quantile": (ps.QuantileSVR(q=0.8), quantile_dual, *_regression(X), {}),
    }


def written_duals(names=("spambase", "magic")):
    """RBF on 1,000 rows. A peer's error is that of its optimal value, relative to our certified one."""
    for name in names:
        for title, (model, dual, X, y, given) in _dual_cases(name).items():
            ours, peers = _ours(model.set_params(gamma=1 / X.shape[1]), X, y, **given), {}
            for solver in ("CLARABEL", "OSQP", "PIQP"):
                seconds, value = timed(lambda: dual(model, X, y, solver, **given))
                peers[solver] = seconds, _error(value, model)
            yield _row(f"{title}, {name}", ours, peers, 30)
            if title == "twin" and find_spec("libtsvm"):  # its kernel is the RBF only on rows of unit length
                ours = _ours(model.set_params(gamma=1.0), X := normalize(X), y)
                yield _row(f"{title}, {name}, unit rows", ours, {"LIBTwinSVM": _libtwinsvm(model, X, y)}, 3)
            if title == "quantile" and shutil.which("Rscript"):
                yield _row(f"{title}, {name}", ours, {"kernlab": _kernlab(model, X, y)}, 3)


def _linear_twin():
    X, y = data.gaussian(1_000_000, 32)
    pin = _ours(ps.PinSVM(kernel="linear"), X, y)
    ours = _ours(ps.TwinSVM(kernel="linear"), X, y)
    return _row("twin, 1,000,000 × 32", ours, {"our PinSVM": (pin, 0.0)}, 0.33) | {"its error": ""}


def _linear_targets(m, d=50):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, d))
    return X, X @ rng.standard_normal(d) / np.sqrt(d) + rng.standard_t(3, m)


def _rehline(X, **arguments):
    """Its seconds and (w, b), where the intercept is the weight of a constant feature."""
    from rehline import ReHLine_solver

    padded = np.c_[X, np.ones(len(X))]
    with warnings.catch_warnings(action="ignore"):  # stopping short shows in its error
        return timed(lambda: ReHLine_solver(padded, tol=1e-6, max_iter=1000, verbose=0, **arguments).beta)


def _linear_quantiles():
    model, slopes = ps.QuantileSVR(q=0.8, kernel="linear"), np.array([[0.8], [-0.2]])

    def loss(r):
        return np.max(slopes * r, axis=0).sum()

    X, y = _linear_targets(100_000)
    ours, (seconds, v) = _ours(model, X, y), _rehline(X, U=-slopes * np.ones(len(y)), V=slopes * y)
    error = _error(v[:-1] @ v[:-1] / 2 + loss(y - X @ v[:-1] - v[-1]), model)
    yield _row("quantile, 100,000 × 50", ours, {"ReHLine": (seconds, error)}, 20)

    @ps.regressor
    def Unpenalised(H, X, y):
        f = H.function("f")
        return cp.Problem(cp.Minimize(cp.sum(cp.maximum(0.8 * (y - f(X)), -0.2 * (y - f(X)))))), f

    (X, y), model, peers = _linear_targets(10_000), Unpenalised(kernel="linear"), {}
    ours = _ours(model, X, y)
    for solver in ("highs", "highs-ipm"):
        seconds, peer = timed(lambda: QuantileRegressor(quantile=0.8, alpha=0, solver=solver).fit(X, y))
        peers[f"QuantileRegressor, {solver}"] = seconds, _error(loss(y - peer.predict(X)), model)
    yield _row("quantile without a penalty, 10,000 × 50", ours, peers, 20)


def _elastic_net(l1, l2):
    (X, y), slopes = data.gaussian(100_000, 50), np.array([[1.0], [-0.5]])
    model, weight = ps.ElasticNetSVM(l1, l2, ps.losses.pinball(0.5), kernel="linear"), 1 / (l2 * len(y))
    ours, rho = _ours(model, X, y), np.r_[np.full(50, l1 / l2), 0.0]
    seconds, v = _rehline(X, U=-weight * slopes * y, V=weight * slopes * np.ones(len(y)), rho=rho)
    w, u = v[:-1], 1 - y * (X @ v[:-1] + v[-1])
    error = _error(l1 * np.abs(w).sum() + l2 * (w @ w) / 2 + np.max(slopes * u, axis=0).mean(), model)
    return _row(f"elastic-net pin-SVM, 100,000 × 50, λ₁ = λ₂ = {l1:g}", ours, {"ReHLine": (seconds, error)}, 20)


def _one_norm(l1):
    """Twenty of the features tell the classes apart. HiGHS gets the primal and the dual, by each of its methods."""
    (m, d), rng = (200, 10_000), np.random.default_rng(0)
    y, X = rng.choice([-1, 1], m), rng.standard_normal((m, d))
    X[:, :20] += 0.4 * y[:, None]
    model, A, peers = ps.ElasticNetSVM(l1, 0.0, kernel="linear"), sparse.csr_array(y[:, None] * X), {}
    ours = _ours(model, X, y)
    primal = {
        "c": np.r_[np.full(2 * d, l1), np.full(m, 1 / m), 0],
        "A_ub": sparse.hstack([-A, A, -sparse.eye_array(m), -y[:, None]], format="csc"),
        "b_ub": -np.ones(m),
        "bounds": [(0, None)] * (2 * d + m) + [(None, None)],
    }
    for method in ("highs-ds", "highs-ipm"):
        seconds, result = timed(lambda: optimize.linprog(**primal, method=method))
        peers[f"HiGHS, {method[6:]}"] = seconds, _error(result.fun, model)
    rows = [optimize.LinearConstraint(A.T, -l1, l1), optimize.LinearConstraint(y, 0, 0)]
    seconds, result = timed(lambda: optimize.milp(-np.ones(m), constraints=rows, bounds=optimize.Bounds(0, 1 / m)))
    peers["HiGHS, the dual"] = seconds, _error(-result.fun, model)
    return _row(f"1-norm SVM, 200 × 10,000, λ₁ = {l1:g}", ours, peers, 5)


def linear_models():
    """A peer's error is that of our objective at its answer."""
    yield _linear_twin()
    yield from _linear_quantiles()
    yield from (_elastic_net(weight, weight) for weight in (1e-2, 1e-4))
    yield from map(_one_norm, (0.1, 0.01))


TASKS = (libsvm_models, written_duals, linear_models)
