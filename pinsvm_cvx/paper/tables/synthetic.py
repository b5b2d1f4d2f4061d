"""Tables I to III: linear classifiers on the synthetic Data 1 and Data 2."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.results import Comparison
from pinsvm_cvx.experiments.synthetic import DATA1_BAYES_SLOPE, data1, data2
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
from pinsvm_cvx.paper.tables.printed import HINGE, TAUS
from pinsvm_cvx.paper.tables.run import TSVC_TUNING, Reproduction, TableRun, convex_models, values
from pinsvm_cvx.paper.tables.tsvc import TSVC

C = 1000.0  # the paper gives none for these tables, and uses this one in Fig. 5
BOUNDARY_REPEATS, ACCURACY_REPEATS, TEST_ROWS = 100, 20, 5000
OUTLIER_SHARE = 0.1
_DATA = {"Data 1": data1, "Data 2": data2}
_CONVEX = convex_models(C=C, kernel="linear")
_ALL = _CONVEX | {printed.TSVC: TSVC(C, kernel="linear")}


def table_1(run: TableRun) -> Reproduction:
    """The boundary on clean Data 1."""
    names = {m: f"m={m}" for m in printed.SIZES}
    result = _boundaries(run, _CONVEX, {name: partial(_sample, "Data 1", m, 0.0) for m, name in names.items()})
    cells = _boundary_cells(result, printed.TABLE_I, names)
    deviation = {key: cell.ours.std() for key, cell in cells.items()}
    steadier = [deviation[(pin, "w(1)"), m] < deviation[(HINGE, "w(1)"), m] for pin in TAUS for m in names.values()]
    claim = f"Pin-SVM's slope deviates less than C-SVM's in {sum(steadier)} of {len(steadier)} cells."
    return _boundary_table("Table I. The boundary x(2) = w(1) x(1) + b on Data 1", run, result, cells, claim)


def table_2(run: TableRun) -> Reproduction:
    """The boundary on Data 1 with noise around it."""
    names = {(m, xi): f"m={m}, ξ={xi:g}" for m, xi in printed.NOISY_SIZES}
    samples = {name: partial(_sample, "Data 1", m, xi) for (m, xi), name in names.items()}
    result = _boundaries(run, _ALL, samples, TSVC_TUNING)
    cells = _boundary_cells(result, printed.TABLE_II, names)

    def nearer(models: list[str], rival: str) -> str:
        bias = {key: abs(cell.ours.mean() - DATA1_BAYES_SLOPE) for key, cell in cells.items()}
        wins = [bias[(m, "w(1)"), name] < bias[(rival, "w(1)"), name] for m in models for name in names.values()]
        return f"than {rival}'s in {sum(wins)} of {len(wins)} cells"

    claim = (
        f"Pin-SVM's mean slope is nearer the Bayes slope {nearer([*TAUS], HINGE)}, and "
        f"{nearer([*TAUS], printed.TSVC)}. TSVC's is nearer {nearer([printed.TSVC], HINGE)}."
    )
    return _boundary_table("Table II. The boundary on Data 1 with a share ξ of noise", run, result, cells, claim)


def table_3(run: TableRun) -> Reproduction:
    """Accuracy under the feature noise of Bi and Zhang."""
    samples = {
        f"{data}, m={m}": partial(_sample, data, m, 0.0, test_rows=TEST_ROWS) for data, m in printed.TABLE_III_SAMPLES
    }
    result = run.compare(_ALL, samples, ACCURACY_REPEATS, noise={"bi-zhang": [OUTLIER_SHARE]}, tuning=TSVC_TUNING)
    cells: Cells = {
        ((data, str(m)), model): Cell(
            values(result, "accuracy", dataset=f"{data}, m={m}", model=model), value, ACCURACY_REPEATS, digits=2
        )
        for ((data, m), model), value in printed.TABLE_III.items()
    }
    notes = [
        agreement(list(cells.values())),
        NO_DEVIATIONS_NOTE,
        *run.notes(result),
    ]
    labels, title = ["Data", "m"], "Table III. Test accuracy (%) after training on noisy features"
    return Reproduction([beside_printed(title, labels, cells, notes, bold=True)], as_frame(labels, cells), result)


def _sample(data: str, m: int, xi: float, seed: int, test_rows: int = 100) -> Dataset:
    rng = np.random.default_rng([seed, m, round(100 * xi)])  # so that the columns are independent
    draw: Any = _DATA[data]
    return Dataset(data, *(draw(m, rng, xi=xi) if xi else draw(m, rng)), *draw(test_rows, rng))


def _boundaries(run: TableRun, models: dict[str, Any], samples: dict[str, Any], tuning: Any = None) -> Comparison:
    # The scaler is part of each model, so that the boundary is read in the original axes.
    scaled = {name: make_pipeline(StandardScaler(), model) for name, model in models.items()}
    return run.compare(scaled, samples, BOUNDARY_REPEATS, tuning=tuning, scaling="none", measure=boundary)


def boundary(model: Any, data: Dataset) -> dict[str, float]:
    """The line x(2) = w(1) x(1) + b on which a linear model's decision value is zero."""
    origin, along_1, along_2 = model.decision_function(np.array([[0.0, 0], [1, 0], [0, 1]]))
    return {"w(1)": (along_1 - origin) / (origin - along_2), "b": origin / (origin - along_2)}


def _boundary_cells(result: Comparison, table: printed.Printed, names: dict[Any, str]) -> Cells:
    return {
        ((model, quantity), names[size]): Cell(
            values(result, quantity, dataset=names[size], model=model), value, BOUNDARY_REPEATS, digits=3
        )
        for (model, quantity, size), value in table.items()
    }


def _boundary_table(title: str, run: TableRun, result: Comparison, cells: Cells, claim: str) -> Reproduction:
    convex = [cell for ((model, _), _), cell in cells.items() if model != printed.TSVC]
    tsvc = [cell for ((model, _), _), cell in cells.items() if model == printed.TSVC]
    notes = [
        agreement(convex, "pin-SVM and C-SVM cells") + (" " + agreement(tsvc, "TSVC cells") if tsvc else ""),
        f"The Bayes boundary has w(1) = {DATA1_BAYES_SLOPE} and b = 0. {claim}",
        VERDICT_NOTE,
        *run.notes(result),
    ]
    labels = ["Method", "Quantity"]
    return Reproduction([beside_printed(title, labels, cells, notes)], as_frame(labels, cells), result)
