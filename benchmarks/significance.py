"""How often `Comparison.differences` gives p < 0.05, for equally good models and for a clear winner.

Two models are equally good if they are one learner on two sets of columns that are distributed alike. Each
experiment draws a new data set. Run `python -m benchmarks.significance`; it takes about 20 minutes on one core.
"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.tree import DecisionTreeClassifier

import pinsvm_cvx as ps

DESIGNS = ("random", "fixed", "drawn")
METRICS = ("accuracy", "balanced_accuracy", "auc")


class NearestRow(BaseEstimator):
    """One nearest neighbour, without scikit-learn's checks, which take longer than the rest of a trial."""

    def fit(self, X, y):
        self.classes_ = X[y == 0], X[y == 1]
        return self

    def decision_function(self, X):
        return np.subtract(*(cdist(X, rows).min(axis=1) for rows in self.classes_))


class LeastSquares(BaseEstimator):
    def fit(self, X, y):
        self.w_ = np.linalg.lstsq(np.c_[X, np.ones(len(X))], 2.0 * y - 1)[0]
        return self

    def decision_function(self, X):
        return X @ self.w_[:-1] + self.w_[-1]


class OnColumns(ClassifierMixin, BaseEstimator):
    def __init__(self, learner, columns):
        self.learner, self.columns = learner, columns

    def fit(self, X, y):
        self.classes_, self.fitted_ = np.array([0, 1]), clone(self.learner).fit(X[:, self.columns], y)
        if hasattr(self.fitted_, "support_"):
            self.support_ = self.fitted_.support_
        return self

    def decision_function(self, X):
        if hasattr(self.fitted_, "decision_function"):
            return self.fitted_.decision_function(X[:, self.columns])
        return self.fitted_.predict_proba(X[:, self.columns])[:, 1] - 0.5

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


class Case(NamedTuple):
    """Each model sees `own` columns of its own and `common` ones. `positive` is the share of one class."""

    learner: BaseEstimator
    own: int
    train: int
    test: int
    noise: float = 0.0
    common: int = 0
    positive: float = 0.5


CASES = {
    "least squares, 100 + 100": Case(LeastSquares(), 1, 100, 100),
    "least squares, noise, 100 + 2,000": Case(LeastSquares(), 3, 100, 2000, noise=0.5),
    "least squares, classes 3:1, 180 + 20": Case(LeastSquares(), 2, 180, 20, positive=0.25),
    "least squares, 4 of 5 columns in common, 150 + 150": Case(LeastSquares(), 1, 150, 150, noise=0.1, common=4),
    "hinge SVM, RBF, noise, 60 + 60": Case(ps.HingeSVM(), 2, 60, 60, noise=0.1),
    "nearest neighbour, 60 + 300": Case(NearestRow(), 3, 60, 300),
    "nearest neighbour, noise, 200 + 200": Case(NearestRow(), 2, 200, 200, noise=0.2),
    "unpruned tree, 100 + 100": Case(DecisionTreeClassifier(), 3, 100, 100),
}


def sample(case, handicap, seed):
    """Two Gaussian classes. `handicap` is the share of the signal that the second model's own columns lose."""
    rng, rows = np.random.default_rng(seed), case.train + case.test
    y = (rng.random(rows) < case.positive).astype(int)
    signal = np.repeat([1, 1 - handicap, 1], [case.own, case.own, case.common]) * 1.5 / np.sqrt(case.own + case.common)
    X = rng.normal(size=(rows, len(signal))) + np.outer(y - 0.5, signal)
    return X[: case.train], y[: case.train], X[case.train :], y[case.train :]


def experiment(case, design, seed, handicap=0.0, repeats=10):
    """One comparison of the two models on new data."""
    X, y, X_test, y_test = data = sample(case, handicap, seed)
    data = {"random": (np.r_[X, X_test], np.r_[y, y_test]), "fixed": data, "drawn": partial(sample, case, handicap)}
    common = range(2 * case.own, 2 * case.own + case.common)
    models = {k: OnColumns(case.learner, [*range(k * case.own, (k + 1) * case.own), *common]) for k in (0, 1)}
    options = {"train_size": case.train, "scaling": "none", "n_jobs": 1, "store": False, "progress": False}
    return ps.compare(models, {"data": data[design]}, [case.noise], repeats=repeats, seed=seed, **options)


def rejections(case, design, experiments, metrics=METRICS, **options):
    """For each metric, the percentage of experiments with p < 0.05."""
    p = []
    for seed in range(experiments):
        result = experiment(case, design, seed, **options)
        p.append({m: result.differences(m)["p"][0] for m in metrics if result.trials[m].notna().all()})
    p = pd.DataFrame(p).dropna(axis=1, how="all")
    return 100 * (p < 0.05).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=400)
    experiments = parser.parse_args().experiments
    print("| Learner, training + test rows | Random splits | Fixed test part | Fresh samples |\n|---|---|---|---|")
    rows = [(name, case, experiments, 0.0) for name, case in CASES.items()]
    rows += [(f"a clear winner: {name}", CASES[name], experiments // 4, 1.0) for name in list(CASES)[::7]]
    for name, case, count, handicap in rows:
        rates = [rejections(case, design, count, (*METRICS, "nonzero"), handicap=handicap) for design in DESIGNS]
        print("|", " | ".join([name, *(" / ".join(f"{r:.1f}" for r in own) for own in rates)]), "|", flush=True)


if __name__ == "__main__":
    main()
