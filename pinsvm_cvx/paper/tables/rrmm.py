"""The protocol of the RRMM paper. We have none of its numbers, so there is nothing to set beside ours."""

from dataclasses import replace

from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.experiments.statistics.records import CELL
from pinsvm_cvx.experiments.tuning.nested import Nested
from pinsvm_cvx.formulations import RMM, RRMM, HingeSVM, PinSVM
from pinsvm_cvx.paper.tables.run import Reproduction, TableRun

REPEATS, FOLDS = 10, 10
RATIOS = (0.0, 0.03, 0.1)
_C = {"relative_C": [0.5, 2.0, 8.0]}  # around LS-SVM's choice, since the right C depends on the width
_TAU = {"tau": [0.1, 0.5]}
_R = {"R": [Relative(share) for share in (1.0, 0.5, 0.25, 0.1)]}
GRIDS = {"SVM": _C, "RMM": _C | _R, "pin-SVM": _C | _TAU, "RRMM": _C | _TAU | _R}


def rrmm_table(run: TableRun) -> Reproduction:
    """Accuracy with Gaussian noise on the training part only."""
    models = {"SVM": HingeSVM(), "RMM": RMM(), "pin-SVM": PinSVM(), "RRMM": RRMM()}
    result = run.compare_on_uci(models, REPEATS, RATIOS, Nested(GRIDS, FOLDS, budget="all"))
    leads = result.differences(reference="RMM").query("model == 'RRMM'").groupby("level")["difference"].mean()
    by_level = ", ".join(f"{100 * lead:.2f} at level {r:g}" for r, lead in leads.items())
    notes = [
        f"Mean lead of RRMM over RMM, in points: {by_level}.",
        f"From LS-SVM's C and σ, each model tunes C and any τ and R by {FOLDS}-fold cross-validation.",
        *run.notes(result),
    ]
    summary = replace(result.summary(), notes=notes)
    absent = [[name, "", "", *["data not supplied"] * len(models), ""] for name in run.unavailable]
    title = "RRMM protocol. Test accuracy (%) with noise on the training part; the level is the variance ratio r"
    accuracy = (100 * result.trials["accuracy"]).groupby([result.trials[name] for name in [*CELL, "model"]], sort=False)
    cells = accuracy.agg(mean="mean", deviation="std", repeats="count").reset_index().round(6)
    return Reproduction(
        [replace(summary, title=title, rows=[*summary.rows, *absent]), *result.tables()[1:]], cells, result
    )
