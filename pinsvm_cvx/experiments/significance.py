"""Ranks and tests over data sets (Demšar, JMLR 2006).

`scores` has a column for each model, and higher is better.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

DIGITS = 12  # means of equal counts, summed in another order, differ in the last bits and must still tie


@dataclass(frozen=True)
class RankTests:
    """Friedman's test, and Wilcoxon's signed-rank test of each pair with Holm's correction.

    Attributes
    ----------
    datasets : int
    ranks : Series
        Each model's mean rank; 1 is best.
    friedman : float
        The p-value; NaN with two models, where Wilcoxon's test is all that is needed.
    wilcoxon_holm : DataFrame
        The corrected p-values, model by model.
    """

    datasets: int
    ranks: pd.Series
    friedman: float
    wilcoxon_holm: pd.DataFrame


def rank_tests(scores: pd.DataFrame) -> RankTests:
    """Test the models on scores that have one row for each data set."""
    n, k = scores.shape
    if n < 2 or k < 2:
        raise ValueError(f"rank tests need two or more models and data sets with results; there are {k} and {n}")
    scores = scores.round(DIGITS)
    friedman = np.nan
    if k > 2:
        all_tied = (scores.nunique(axis=1) == 1).all()
        friedman = 1.0 if all_tied else float(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)
    pairs = list(combinations(scores.columns, 2))
    differences = [(scores[a] - scores[b]).round(DIGITS).to_numpy() for a, b in pairs]
    p = [stats.wilcoxon(d, zero_method="zsplit").pvalue if d.any() else 1.0 for d in differences]
    corrected = pd.DataFrame(1.0, index=scores.columns, columns=scores.columns)
    for (a, b), value in zip(pairs, holm(p), strict=True):
        corrected.loc[a, b] = corrected.loc[b, a] = value
    return RankTests(n, scores.rank(axis=1, ascending=False).mean(), friedman, corrected)


def holm(p: ArrayLike) -> NDArray:
    """Holm's step-down correction of a family of p-values."""
    order = np.argsort(p)
    stepped = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def wins_ties_losses(scores: pd.DataFrame) -> pd.DataFrame:
    """For each model and opponent, in how many rows the model is better, equal and worse."""
    rows = []
    for model in scores:
        for opponent in scores.columns.drop(model):
            lead = (scores[model] - scores[opponent]).round(DIGITS)
            rows.append((model, opponent, (lead > 0).sum(), (lead == 0).sum(), (lead < 0).sum()))
    return pd.DataFrame(rows, columns=["model", "opponent", "wins", "ties", "losses"])
