"""Tables IV and V: RBF classifiers on the UCI problems, with C and σ from LS-SVM."""

from itertools import pairwise

import numpy as np

from pinsvm_cvx.formulations import EpsPinSVM, HingeSVM
from pinsvm_cvx.paper.tables import printed
from pinsvm_cvx.paper.tables.cells import (
    NO_DEVIATIONS_NOTE,
    VERDICT_NOTE,
    Cell,
    Cells,
    agreement,
    as_frame,
    beside_printed,
)
from pinsvm_cvx.paper.tables.printed import EPSILONS, HINGE
from pinsvm_cvx.paper.tables.run import TSVC_TUNING, Reproduction, TableRun, convex_models, values
from pinsvm_cvx.paper.tables.tsvc import TSVC

ACCURACY_REPEATS, SPARSITY_REPEATS = 10, 20
SPARSITY_RATIO = 0.05  # Table V states no noise level, and mostly repeats these rows of Table IV
_RECOMMENDED = "pin τ=0.5"


def table_4(run: TableRun) -> Reproduction:
    """Accuracy with Gaussian noise on both parts."""
    models = convex_models() | {printed.TSVC: TSVC()}
    result = run.compare_on_uci(models, ACCURACY_REPEATS, {"gaussian-both": printed.RATIOS}, TSVC_TUNING)
    cells: Cells = {
        ((name, f"{r:g}"), model): Cell(
            values(result, "accuracy", dataset=name, level=r, model=model), value, ACCURACY_REPEATS, digits=2
        )
        for (name, r, model), value in printed.TABLE_IV.items()
        if name in run.names
    }
    rows = [row for (row, model), cell in cells.items() if model == HINGE and cell.ours.count()]
    pairs = [(cells[row, _RECOMMENDED], cells[row, HINGE]) for row in rows]
    lead = np.mean([pin.ours.mean() - hinge.ours.mean() for pin, hinge in pairs])
    printed_lead = np.mean([pin.printed[0] - hinge.printed[0] for pin, hinge in pairs])
    steadier = sum(pin.ours.std() < hinge.ours.std() for pin, hinge in pairs)
    notes = [
        agreement(list(cells.values())),
        f"Over these {len(rows)} rows {_RECOMMENDED} leads C-SVM by {lead:.2f} points on average (printed: "
        f"{printed_lead:.2f}), and has the smaller deviation in {steadier}.",
        VERDICT_NOTE + " A printed ± 0.00 counts as one run with our deviation.",
        *run.notes(result),
    ]
    labels, title = ["Data", "r"], "Table IV. Test accuracy (%) with noise of variance ratio r on both parts"
    tables = [beside_printed(title, labels, cells, notes, bold=True), *result.tables()[1:]]
    return Reproduction(tables, as_frame(labels, cells), result)


def table_5(run: TableRun) -> Reproduction:
    """Accuracy and sparsity against ε."""
    models = {name: EpsPinSVM(tau=0.5, epsilon=epsilon) for name, epsilon in EPSILONS.items()} | {HINGE: HingeSVM()}
    result = run.compare_on_uci(models, SPARSITY_REPEATS, {"gaussian-both": [SPARSITY_RATIO]})
    cells: Cells = {
        ((name, metric), model): Cell(
            values(result, metric, dataset=name, model=model),
            value,
            SPARSITY_REPEATS,
            digits=2 if metric == "accuracy" else 0,
        )
        for (name, model, metric), value in printed.TABLE_V.items()
        if name in run.names
    }

    def means(metric: str) -> list[list[float]]:
        return [[cells[(data.name, metric), model].ours.mean() for model in EPSILONS] for data in run.datasets]

    sparser = sum(all(a > b for a, b in pairwise(row)) for row in means("nonzero"))
    changes = np.array([row[-1] - row[0] for row in means("accuracy")])
    notes = [
        " ".join(
            agreement([cell for ((_, own), _), cell in cells.items() if own == metric], what)
            for metric, what in (("accuracy", "accuracies"), ("nonzero", "counts"))
        ),
        f"The count falls with each step of ε on {sparser} of {len(changes)} data sets. From ε=0 to ε=0.2 the "
        f"accuracy falls on {np.sum(changes < 0)}, and changes by {changes.mean():.2f} points on average.",
        NO_DEVIATIONS_NOTE,
        *run.notes(result),
    ]
    title = f"Table V. Test accuracy (%) and nonzero multipliers at τ=0.5, r={SPARSITY_RATIO}"
    labels = ["Data", "Quantity"]
    return Reproduction([beside_printed(title, labels, cells, notes)], as_frame(labels, cells), result)
