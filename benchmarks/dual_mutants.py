"""Damage ten duals in every single way, and count what check_dual catches: python -m benchmarks.dual_mutants

Whether a mutant changes the optimum is decided without check_dual, by solving it beside the right dual on
instances that are made here in another way. The exit status is 1 if check_dual gives any wrong verdict.
"""

import argparse
import ast
import copy
import inspect
import sys
import warnings
from collections import Counter
from functools import cache
from math import isclose, isnan, nan

import cvxpy as cp
import numpy as np
from sklearn.datasets import make_classification, make_regression

import pinsvm_cvx as ps
from benchmarks.dual_pairs import PAIRS
from pinsvm_cvx.reporting.text import table

TRIALS = 500  # instances on which a mutant must agree with the right dual to count as harmless
RANGES = {"tau": (0.01, 3), "R": (1, 10), "epsilon": (0.01, 1), "width": (0.01, 2), "nu": (0.01, 1), "q": (0.01, 0.99)}
OTHER_RANGE = (0.01, 100)


def _is_sum(node):
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)


def _term_changes(term):
    """A sign, and a factor of 2 either way."""
    if (text := ast.unparse(term)) != "0":
        yield from ((term, f"{factor} * ({text})") for factor in (-1, 2, 0.5))


def _changes(problem, parameters):
    """Pairs of a node in the call of cp.Problem, and the source that replaces it."""
    objective, constraints = problem.args[0].args[0], problem.args[1]
    if not _is_sum(objective):
        yield from _term_changes(objective)
    for node in ast.walk(problem):
        if _is_sum(node):
            for term in (side for side in (node.left, node.right) if not _is_sum(side)):
                yield term, f"0 * ({ast.unparse(term)})"  # dropped, with its shape kept
                yield from _term_changes(term)
        elif isinstance(node, ast.Name) and node.id in (*parameters, "m"):
            yield node, "1"  # a factor dropped
        elif isinstance(node, ast.Name) and node.id == "y":
            yield from ((node, text) for text in ("np.ones(len(y))", "np.sign(y)"))
    for constraint in constraints.elts:
        yield constraints, ast.unparse(ast.List([other for other in constraints.elts if other is not constraint]))
        left, bound = ast.unparse(constraint.left), constraint.comparators[0]
        yield from ((constraint, f"{left} {relation} {ast.unparse(bound)}") for relation in ("<=", ">=", "=="))
        if not _is_sum(bound):
            yield from _term_changes(bound)
        wrong_bounds = ("0", "1", "-1", *parameters, *(f"-{name}" for name in parameters))
        if not isinstance(constraint.ops[0], ast.Eq):
            yield from ((bound, text) for text in wrong_bounds)
        else:
            yield bound, f"{ast.unparse(bound)} + 1"


@cache
def mutants(name):
    """Every builder that differs from the pair's dual by one change, by a description of that change."""
    dual = PAIRS[name][1]
    tree = ast.parse(inspect.getsource(dual))
    problem, seen, found = tree.body[0].body[-1].value, {ast.unparse(tree)}, {}
    for node, text in _changes(problem, list(inspect.signature(dual).parameters)[2:]):
        source = ast.unparse(copy.deepcopy(tree, {id(node): ast.parse(text, mode="eval").body}))
        if source not in seen:
            seen.add(source)
            exec(source, namespace := {"cp": cp, "np": np})
            found[f"{node.lineno}:{node.col_offset} {ast.unparse(node)} → {text}"] = namespace[dual.__name__]
    return found


@cache
def _instance(name, k):
    """Data from scikit-learn's generators, values from wider ranges than check_dual's, and the right optimum."""
    rng, dual = np.random.default_rng([k, 2]), PAIRS[name][1]
    m, d = rng.integers(8, 50), int(rng.integers(1, 8))
    if name == "regression":
        X, y = make_regression(m, d, n_informative=d, bias=rng.normal(scale=50), noise=30, random_state=k)
        y = y * 10 ** rng.uniform(-2.5, -1)
    else:
        shape = dict(n_informative=d, n_redundant=0, n_clusters_per_class=1, weights=[rng.uniform(0.25, 0.75)])
        X, labels = make_classification(
            m, d, **shape, class_sep=rng.uniform(0, 4), flip_y=0, shift=None, random_state=k
        )
        y = 2.0 * labels - 1
    ranges = {p: np.log(RANGES.get(p, OTHER_RANGE)) for p in list(inspect.signature(dual).parameters)[2:]}
    arguments = {p: float(np.exp(rng.uniform(*ends))) for p, ends in ranges.items()}
    arguments |= {"X": X * 10 ** rng.uniform(-1, 1), "y": y}
    return arguments, _optimum(dual(**arguments))


def _optimum(problem):
    try:
        with warnings.catch_warnings(action="ignore"):
            problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    except cp.SolverError:
        return nan
    return problem.value if problem.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED) else nan


def effect(name, mutant, trials=TRIALS):
    """Whether the mutant is "not convex", "changes" the optimum on some instance, or is "harmless" on all."""
    for k in range(trials):
        arguments, right = _instance(name, k)
        if not (problem := mutant(**arguments)).is_dcp():
            return "not convex"
        value = _optimum(problem)
        if not (isnan(value) or isnan(right) or isclose(value, right, rel_tol=1e-5, abs_tol=1e-7)):
            return "changes"
    return "harmless"


def verdict(name, dual, seed):
    """What check_dual says with its defaults."""
    try:
        return ps.check_dual(PAIRS[name][0], dual, seed=seed).verdict
    except ValueError:
        return "refused"


def is_right(kind, found):
    """A solver's failure, or a sweep without any optimum, does not count as catching a mutant."""
    if kind == "changes":
        return found not in ("ok", "not solved", "no optimum", "refused")
    return found == ("refused" if kind == "not convex" else "ok")


def _count(name, seeds):
    counts = Counter()
    duals = [("the right dual", PAIRS[name][1], "right")]
    for change, dual, kind in duals + [(change, dual, effect(name, dual)) for change, dual in mutants(name).items()]:
        found = {seed: verdict(name, dual, seed) for seed in range(seeds)}
        wrong = {seed: text for seed, text in found.items() if not is_right(kind, text)}
        counts.update({kind: 1, "runs": seeds, "wrong": len(wrong)})
        if wrong:
            print(f"{name}, {change} ({kind}): {wrong}", flush=True)
    print(f"{name}: {dict(counts)}", file=sys.stderr, flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", default=list(PAIRS), help=f"some of: {', '.join(PAIRS)}")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    results = [_count(name, options.seeds) for name in options.pairs]
    counts = dict(zip(options.pairs, results, strict=True), all=sum(results, Counter()))
    columns = {
        "changes": "change the optimum",
        "not convex": "not convex",
        "harmless": "harmless",
        "runs": "runs",
        "wrong": "wrong verdicts",
    }
    rows = [(name, *(found[key] for key in columns)) for name, found in counts.items()]
    print(table(("dual", *columns.values()), rows, f"Mutants, each checked at {options.seeds} seeds"))
    sys.exit(counts["all"]["wrong"] > 0)


if __name__ == "__main__":
    main()
