"""Seeded random declarations, fitted in both forms and held to plain cvxpy on explicit features."""

import argparse
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace

import cvxpy as cp
import numpy as np

import pinsvm_cvx as ps
from benchmarks import independent
from pinsvm_cvx.estimators.tuning.stacking import StackingSearch
from pinsvm_cvx.reporting.errors import CannotRun


class Explicit:
    """A stand-in for H that shares no code with the package: each function is a matrix of features times w."""

    def __init__(self, X, others, kernel):
        points = np.vstack([X, others])
        self.place = {row.tobytes(): k for k, row in enumerate(points)}
        K = independent.gram(points, **kernel).astype(float)
        eigenvalues, vectors = np.linalg.eigh(K)
        kept = eigenvalues > 1e-14 * eigenvalues[-1]
        is_linear = kernel["kernel"] == "linear"
        self.Phi = points if is_linear else vectors[:, kept] * np.sqrt(eigenvalues[kept])
        self.K = points if is_linear else K[:, : len(X)]

    def function(self, name, intercept=True, features=None):
        features = self.Phi if features is None else features

        def f(rows):
            return features[[self.place[row.tobytes()] for row in rows]] @ f.w + f.b

        f.w, f.b = cp.Variable(features.shape[1]), cp.Variable() if intercept else cp.Constant(0.0)
        return f

    def expansion(self, name, intercept=True):
        return self.function(name, intercept, self.K)


def pick(rng, *options):
    return options[rng.integers(len(options))]


def summed(rng, weights, values):
    """Σ weights·values, in one of the ways that people write it."""
    if np.ndim(weights):
        return pick(rng, weights @ values, values @ weights, cp.sum(cp.multiply(weights, values)))
    return pick(rng, weights * cp.sum(values), cp.mean(values) * values.size * weights, cp.sum(weights * values))


def loss_of(rng, u, weights, shape):
    """Σ weights·L(u) and the constraints that it needs. The shape fixes L, and rng only how it is phrased."""
    kind, tau, epsilon = shape
    xi = cp.Variable(u.size)
    if kind == "pinball":
        above, below = cp.Variable(u.size, nonneg=True), cp.Variable(u.size, nonneg=True)
        values, constraints = pick(
            rng,
            (cp.maximum(u, -tau * u), []),
            (cp.pos(u) + tau * cp.neg(u), []),
            ((1 + tau) / 2 * cp.abs(u) + (1 - tau) / 2 * u, []),
            ((1 + tau) * cp.pos(u) - tau * u, []),
            (cp.max(cp.vstack([u, -tau * u]), axis=0), []),
            (ps.losses.pinball(tau)(u), []),
            (xi, [xi >= u, -tau * u <= xi]),
            (above + tau * below, [u <= above, -u - below <= 0]),
        )
    elif kind == "tube":
        values, constraints = pick(
            rng,
            (cp.pos(cp.abs(u) - epsilon), []),
            (cp.maximum(u - epsilon, 0, -u - epsilon), []),
            (xi, [cp.abs(u) <= epsilon + xi, xi >= 0]),
            (xi, [u <= epsilon + xi, -u <= epsilon + xi, xi >= 0]),
        )
    elif kind == "squares":
        if rng.random() < 0.3:
            return cp.sum_squares(cp.multiply(np.sqrt(weights), u)), []
        values, constraints = pick(rng, (cp.square(u), []), (xi**2, [xi == u]), (ps.losses.least_squares()(u), []))
    elif kind == "squared hinge":
        values, constraints = pick(rng, (cp.pos(u) ** 2, []), (cp.square(xi), [xi >= u]), (xi**2, [xi >= u, xi >= 0]))
    elif kind == "huber":
        values, constraints = pick(rng, (cp.huber(u, 2 * epsilon), []), (xi, [xi >= cp.huber(u, 2 * epsilon)]))
    else:
        values, constraints = pick(rng, (cp.logistic(u), []), (ps.losses.logistic()(u + 1), []))
    return summed(rng, weights, values), constraints


def random_shape(rng):
    kinds = ["pinball"] * 5 + ["tube", "squares", "squared hinge", "huber", "logistic"]
    return pick(rng, *kinds), pick(rng, 0.0, 0.3, 1.0), pick(rng, 0.1, 0.4)


def penalty(rng, f, has_coordinates):
    """Each makes the objective grow in every direction of w, so that the optimum exists."""
    mu = pick(rng, 1.0, 1.0, 0.2, 3.0)
    squared = pick(rng, cp.sum_squares(f.w), cp.norm(f.w) ** 2, cp.sum(cp.square(f.w)))
    options = [mu / 2 * squared] * 5 + [mu * cp.sum_squares(cp.hstack([f.w, f.b])), squared + mu * cp.square(f.b)]
    options += [mu * cp.norm(f.w)]
    return pick(rng, *options, *[mu * cp.norm(f.w, 1), cp.norm1(f.w) + mu * squared] * 2 * has_coordinates)


def one_function(rng, H, X, y, weights, name, setting):
    is_expansion = rng.random() < 0.25
    f = (H.expansion if is_expansion else H.function)(name, intercept=rng.random() < 0.85)
    has_coordinates, C = is_expansion or setting.is_linear, 10 ** rng.uniform(-1, 1)
    weights = C * weights if rng.random() < 0.5 else C
    cost, constraints, F = penalty(rng, f, has_coordinates), [], f(X)

    def add(term):
        nonlocal cost
        cost = cost + term[0]
        constraints.extend(term[1])

    shape, layout = random_shape(rng), rng.random()
    if setting.task == "regression":
        u = y - F
    elif setting.task == "detection" or layout < 0.2:
        rho = cp.Variable(name=f"rho_{name}")
        u = rho - (F if y is None else cp.multiply(y, F))
        cost -= 0.2 * np.mean(weights) * len(X) * rho * (0.5 if y is None else 0.4)
        constraints += (
            pick(rng, [rho >= 0], [rho >= 0, rho <= 2])
            if y is not None and shape[0] == "pinball"
            else [rho <= 2, rho >= -2]
        )
        constraints += [cp.abs(f.b) <= 1] * (isinstance(f.b, cp.Variable) and y is None)
    else:
        u = pick(rng, 1 - cp.multiply(y, F), -(cp.multiply(F, y) - 1), np.ones(len(X)) - np.diag(y) @ F)
    if setting.task == "classification" and layout > 0.65:  # by class, and half the time with another loss for each
        for label in (1, -1):
            rows, own = y == label, random_shape(rng) if layout > 0.82 else shape
            deficit = pick(rng, u[rows], 1 - label * f(X[rows]), 1 - label * F[np.flatnonzero(rows)])
            add(loss_of(rng, deficit, weights[rows] if np.ndim(weights) else weights * (1.5 + label / 2), own))
    else:
        add(loss_of(rng, u, weights, shape))

    R, z = pick(rng, 0.8, 1.2, 2.0), X[:, 0] - X[:, 0].mean()
    extras = [
        lambda: (0, pick(rng, [F <= R, F >= -R], [cp.abs(F) <= R], [cp.norm(F, "inf") <= R], [cp.square(F) <= R**2])),
        lambda: (0, [cp.abs(cp.mean(cp.multiply(z, F))) <= 0.05]),
        lambda: (0, [cp.sum(F) == 0]),
        lambda: (0.5 * cp.var(F), []),
        lambda: (0.1 * cp.sum_squares(F[1:] - F[:-1]), []),
        lambda: loss_of(rng, f(setting.others), 0.3, ("tube", 0, 0.1)),
        lambda: (0.3 * cp.norm(F), []),
        lambda: (0, [cp.norm(f.w) <= 0.7]),
        lambda: (0.2 * cp.max(u) + 0.1 * cp.sum_squares(u), []),
        lambda: (0.2 * cp.sum_squares(F) - 0.3 * cp.mean(cp.multiply(z, F)) + 2.0, []),
        lambda: (0, [f.w >= 0] * has_coordinates),
    ]
    for k in rng.permutation(len(extras))[: pick(rng, 0, 0, 1, 1, 2)]:
        add(extras[k]())
    return f, cost, constraints


@dataclass
class Case:
    model: object
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    plain: cp.Problem


def random_case(seed):
    rng = np.random.default_rng(seed)
    task = pick(rng, "classification", "classification", "classification", "regression", "detection")
    m, d = rng.integers(8, 50), rng.integers(1, 6)
    labels = np.where(np.arange(m) % pick(rng, 2, 3) == 0, 1.0, -1.0)
    X = rng.standard_normal((m, d)) + pick(rng, 0.3, 1.0) * labels[:, None]
    if rng.random() < 0.2:  # duplicates, some with the other label
        X[rng.integers(m, size=3)] = X[rng.integers(m, size=3)]
    y = {"classification": labels, "regression": np.sin(X[:, 0]) + 0.3 * rng.standard_normal(m)}.get(task)
    kernel = {"kernel": pick(rng, "linear", "rbf", "rbf", "poly"), "gamma": 1 / d, "degree": 2, "coef0": 1.0}
    setting = SimpleNamespace(task=task, is_linear=kernel["kernel"] == "linear", others=rng.standard_normal((5, d)))
    weights = rng.uniform(0.5, 2, m)

    def declaration(H, X, y, *, sample_weight):
        rng = np.random.default_rng([seed, 1])
        f, cost, constraints = one_function(rng, H, X, y, sample_weight, "f", setting)
        rule = f
        if rng.random() < 0.25:
            g, other_cost, others = one_function(rng, H, X, y, sample_weight, "g", setting)
            cost, constraints = cost + other_cost, constraints + others
            constraints += pick(rng, [], [], [f(X) <= g(X) + 0.1])
            rule = lambda Z: f(Z) + g(Z)  # noqa: E731
        objective = cp.Minimize(cost) if rng.random() < 0.8 else cp.Maximize(-cost)
        return cp.Problem(objective, constraints), rule

    def without_labels(H, X, *, sample_weight):
        return declaration(H, X, None, sample_weight=sample_weight)

    made = {"classification": ps.classifier, "regression": ps.regressor}.get(task)
    model = made(declaration) if made else ps.detector(without_labels)
    plain, _ = declaration(Explicit(X, setting.others, kernel), X, y, sample_weight=weights)
    return Case(model(**kernel), X, y, weights, plain)


def plain_optimum(problem):
    """By Clarabel. Where it stalls, shorter steps or no scaling often get it through, and else SCS is used."""
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-9)
    with warnings.catch_warnings(action="ignore"):
        for scales, step in product((True, False), (0.99, 0.8, 0.5)):
            with suppress(cp.SolverError):
                problem.solve(
                    cp.CLARABEL, warm_start=False, equilibrate_enable=scales, max_step_fraction=step, **tolerances
                )
            if problem.status == cp.OPTIMAL:
                break
        else:
            problem.solve(cp.SCS, eps_abs=1e-10, eps_rel=1e-10, max_iters=200_000)
    return problem.value


def outcomes(seed, routes=(("auto", "primal"), ("auto", "dual"))):
    """For each solver and form: "agrees", "warned" if it honestly is not certified, or "refuted"."""
    case = random_case(seed)
    optimum = plain_optimum(case.plain)
    for solver, form in routes:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = case.model.set_params(solver=solver, form=form).fit(case.X, case.y, case.weights)
        yield _verdict(model, optimum, has_warned=bool(caught)), model


def outcomes_in_a_search(seed):
    """The same for the model that a search scores, on all the rows, after it has fitted them in another kernel."""
    case, scored = random_case(seed), []
    optimum, rows, data = plain_optimum(case.plain), np.arange(len(case.X)), {"sample_weight": case.weights}

    def score(model, X, rows):
        scored.append(model)
        return 0.0

    settings = [{"gamma": case.model.gamma}, {"gamma": 3 * case.model.gamma}]
    search = StackingSearch(
        case.model, settings, (case.X, case.y), case.X, case.y, data, tuple(data), score, False, False, True
    )
    ((outcome,), _) = search.run([(rows, rows)], threaded=False)
    if outcome.error:
        raise outcome.error
    model = next(model for model in scored if model.gamma == case.model.gamma or model.kernel != case.model.kernel)
    yield _verdict(model, optimum, has_warned=bool(outcome.shortfall)), model


def _verdict(model, optimum, has_warned):
    certificate = model.certificate_
    if not certificate.ok:
        return "warned" if has_warned else "refuted"
    error = max(abs(certificate.primal - optimum), abs(certificate.dual - optimum))
    return "agrees" if error <= 1e-6 * max(1.0, abs(optimum)) else "refuted"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--solver", default="auto")
    parser.add_argument("--search", action="store_true", help="fit each model inside a search")
    arguments = parser.parse_args()
    counts, solvers = Counter(), Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            routes = [(arguments.solver, form) for form in ("primal", "dual")]
            for verdict, model in outcomes_in_a_search(seed) if arguments.search else outcomes(seed, routes):
                counts[verdict] += 1
                solvers[model.solver_] += 1
                if verdict != "agrees":
                    certificate = model.certificate_
                    print(f"seed {seed}, {model.form}: {verdict}, {certificate.failed}, {certificate.worst:.1e}")
        except CannotRun:
            counts["not for this solver"] += 2
        except Exception as error:
            counts["crashed"] += 1
            print(f"seed {seed}: {error!r}")
    print(dict(counts), dict(solvers))


if __name__ == "__main__":
    main()
