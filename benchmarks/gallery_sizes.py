"""How many rows each model of the gallery fits in a few seconds: python -m benchmarks.gallery_sizes [NAME...]."""

import sys
import time

import numpy as np
from sklearn.base import is_regressor
from threadpoolctl import threadpool_limits

from pinsvm_cvx.cli.specs import GALLERY

# The first size, the factor to the next, and the processor seconds after which no larger one is tried.
STEPS = {"rbf": (250, 2, 1.5), "linear": (1000, 4, 2.0)}
MOST_ROWS = 1_024_000


def problem(model, m):
    """Ten Gaussian features, with labels or targets that depend on them through noise."""
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], m)
    X = rng.standard_normal((m, 10)) + 0.4 * y[:, None]
    others = rng.standard_normal((m // 4, 10))
    data = {"unlabelled": others, "universum": others, "sensitive": X[:, 0] > 0, "privileged": X[:, :3] ** 2}
    targets = np.sin(X[:, 0]) + X[:, 1] + rng.standard_normal(m) / 3
    own = {name: value for name, value in data.items() if name in model.declared.data}
    return X + 1, targets if is_regressor(model) else y, own


def largest(model):
    m, factor, enough = STEPS[model.kernel]
    X, y, data = problem(model, 200)
    model.fit(X, y, **data)  # load the compiled code
    found = ""
    while m <= MOST_ROWS:
        X, y, data = problem(model, m)
        start = time.process_time()
        try:
            model.fit(X, y, **data)
        except MemoryError:
            break
        seconds = time.process_time() - start
        found = f"{m:,} in {seconds:.1f} s" + ", not certified" * (not model.certificate_.ok)
        if seconds > enough:
            break
        m *= factor
    return found


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in sys.argv[1:] or GALLERY:
            print(f"| {name} | {' | '.join(largest(GALLERY[name](kernel=kernel)) for kernel in STEPS)} |", flush=True)
