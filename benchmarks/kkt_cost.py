"""What check_kkt costs, as a share of the Clarabel solve that it checks: python benchmarks/kkt_cost.py"""

import runpy
import warnings
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.datasets import make_classification

import pinsvm_cvx as ps
from pinsvm_cvx.reporting.text import table

PROBLEMS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "cvxpy_problems.py"))["PROBLEMS"]
SEMIDEFINITE = ("semidefinite", "psd_variable", "log_det", "largest_eigenvalue", "sparse_psd")


def share(build):
    """The least processor time of three checks over that of three first solves, and whether the check took a solve."""
    times = []
    for _ in range(3):
        problem, start = build(), process_time()
        problem.solve(solver="CLARABEL")
        solved = process_time()
        report = ps.check_kkt(problem)
        times.append((solved - start, process_time() - solved))
    if not report.ok:
        raise RuntimeError(report)
    solve, check = np.min(times, axis=0)
    return check / solve, any("took a solve" in note for note in report.notes)


def main():
    warnings.filterwarnings("ignore", "Reading from a sparse|Solution may be inaccurate")
    X, y = make_classification(300, random_state=0)
    models = [
        model(kernel=k) for model in (ps.HingeSVM, ps.PinSVM, ps.EpsPinSVM, ps.RMM, ps.RRMM) for k in ("linear", "rbf")
    ]
    groups = {
        "test problems, n = 8": [partial(make, 8) for make in PROBLEMS.values()],
        "test problems, n = 80": [partial(make, 20 if name in SEMIDEFINITE else 80) for name, make in PROBLEMS.items()],
        "five models, m = 300": [partial(form, X, y) for model in models for form in (model.primal, model.dual)],
    }
    rows = []
    for name, builders in groups.items():
        shares, took_solve = np.array([share(build) for build in builders]).T
        for label, chosen in ((name, shares[took_solve == 0]), ("  those that take a solve", shares[took_solve == 1])):
            if len(chosen):
                rows.append((label, len(chosen), f"{np.median(chosen):.2f}", f"{chosen.max():.2f}"))
    print(table(("problems", "count", "median", "largest"), rows, "check_kkt / solve"))


if __name__ == "__main__":
    main()
