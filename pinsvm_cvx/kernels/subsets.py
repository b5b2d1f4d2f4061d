"""Products with many principal blocks of one kernel matrix, such as those of folds or of pairs of classes."""

import numpy as np

from pinsvm_cvx.losses.function import Array
from pinsvm_cvx.runtime.jit import in_place


@in_place
def gather(row: Array, columns: Array, shift: float, copy: Array) -> None:
    """copy = row[columns] + shift."""
    for j in range(len(columns)):
        copy[j] = row[np.uint64(columns[j])] + shift  # an unsigned index needs no test of its sign


@in_place
def add_product(K: Array, rows: Array, c: Array, total: Array, everywhere: Array) -> None:
    """total += K[rows, rows] c. `everywhere` is scratch, as long as a row of K."""
    if 3 * len(rows) < len(K):
        for i in range(len(rows)):
            if c[i]:
                Ki, ci = K[rows[i]], c[i]
                for j in range(len(rows)):
                    total[j] += ci * Ki[np.uint64(rows[j])]
        return
    for j in range(len(K)):  # a whole row is read faster than most of its entries
        everywhere[j] = 0.0
    for i in range(len(rows)):
        if c[i]:
            Ki, ci = K[rows[i]], c[i]
            for j in range(len(K)):
                everywhere[j] += ci * Ki[j]
    for j in range(len(rows)):
        total[j] += everywhere[rows[j]]


@in_place
def add_products(K: Array, rows: Array, starts: Array, c: Array, total: Array, everywhere: Array) -> None:
    """`add_product` for each of the subsets that lie end to end in rows, c and total."""
    for k in range(len(starts) - 1):
        first, last = starts[k], starts[k + 1]
        add_product(K, rows[first:last], c[first:last], total[first:last], everywhere)


@in_place
def sampled_means(K: Array, rows: Array, starts: Array, most: int, means: Array) -> None:
    """For up to `most` evenly spread rows of each subset: the mean of their block's diagonal, and of all of it."""
    for k in range(len(starts) - 1):
        first, last = starts[k], starts[k + 1]
        stride, count, diagonal, total = -((first - last) // most), 0, 0.0, 0.0
        for i in range(first, last, stride):
            Ki = K[rows[i]]
            count, diagonal = count + 1, diagonal + Ki[rows[i]]
            for j in range(first, i, stride):
                total += 2 * Ki[np.uint64(rows[j])]
        means[0, k], means[1, k] = diagonal / count, (diagonal + total) / count**2
