"""`pinsvm verify`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from pinsvm_cvx.cli.options import ExtraRows, RowData, Scale, Seed, Subsample, file_options, refuse_reading

_SLOW_ROWS = 1500  # beyond this, the user is told of the quicker ways
_SCALED = {
    "standard": "The features are standardised to variance 1; --scale none takes them as they are.",
    "range": "The features are scaled to [−1, 1].",
    "none": "The features are taken as they are.",
}


def _setting(name: str, text: str) -> Any:
    return typer.Option(f"--{name}", metavar="VALUE", help=text)


@file_options
def command(
    file: Annotated[
        Path | None, typer.Argument(help="A table, workbook, LIBSVM, ARFF or .mat file. Default: bundled data.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[,P=V...]",
            help="hinge, pin, eps-pin, rmm, rrmm, a model of the gallery such as twin, a loss of the catalogue, a "
            "formula in u, or FILE.py:NAME for a model or loss of your own. May be repeated. Default: the first five.",
        ),
    ] = None,
    C: Annotated[str | None, _setting("C", "Weight of the loss. Default: 1.")] = None,
    tau: Annotated[str | None, _setting("tau", "Slope of the pinball loss. Default: 0.5.")] = None,
    epsilon: Annotated[str | None, _setting("epsilon", "Insensitive zone. Default: 0.1.")] = None,
    R: Annotated[str | None, _setting("R", "Spread bound, or a share of its useful range. Default: 50%.")] = None,
    kernel: Annotated[str | None, _setting("kernel", "rbf, linear or poly. Default: rbf.")] = None,
    gamma: Annotated[str | None, _setting("gamma", "A number, scale or auto. Default: scale.")] = None,
    degree: Annotated[str | None, _setting("degree", "Of the poly kernel. Default: 3.")] = None,
    coef0: Annotated[str | None, _setting("coef0", "Of the poly kernel. Default: 0.")] = None,
    tol: Annotated[str | None, _setting("tol", "Bound on the gap and residuals. Default: 1e-6.")] = None,
    max_iter: Annotated[str | None, _setting("max-iter", "Stop each solver after this many iterations.")] = None,
    solver: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="May be repeated. Default: clarabel, osqp and native.")
    ] = None,
    form: Annotated[list[str] | None, typer.Option(metavar="primal|dual", help="Default: both.")] = None,
    row_data: RowData = None,
    extra_rows: ExtraRows = None,
    scale: Scale = "standard",
    subsample: Subsample = None,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Solve models in both forms on each solver, and show their certificates. Exits 1 if one fails."""
    from pinsvm_cvx.checks.verification import FORMS, SOLVERS
    from pinsvm_cvx.cli.specs import MODELS, with_further_data
    from pinsvm_cvx.cli.verifying import bundled_data, parse_declared, verified
    from pinsvm_cvx.data.files import read_data
    from pinsvm_cvx.experiments.trials.tasks import kind_of

    shared = {"C": C, "tau": tau, "epsilon": epsilon, "R": R, "kernel": kernel, "gamma": gamma}
    shared |= {"degree": degree, "coef0": coef0, "tol": tol, "max_iter": max_iter}
    models = parse_declared(model or MODELS, {name: text for name, text in shared.items() if text is not None})
    task = kind_of({type(model).__name__: model for model in models})
    if not file:
        refuse_reading(reading, "a FILE")
    data = read_data(file, task=task, **reading) if file else bundled_data(task)
    data = with_further_data(data, row_data or [], extra_rows or [], reading)
    if subsample:
        data = data.subsample(subsample, seed)
    data = data.scaled(scale)  # type: ignore[arg-type]  # `scaled` checks it
    if len(data.y) > _SLOW_ROWS and solver != ["native"]:
        print(f"{len(data.y):,} rows are slow through cvxpy: try --subsample 500 or --solver native.", file=sys.stderr)
    lines, report = verified(models, data, solvers=solver or SOLVERS, forms=form or FORMS)
    lines.insert(1, _SCALED[scale])
    if as_json:
        content = {"format": 1, "setting": lines, "scale": scale, **report.summary()}
        print(json.dumps(content, indent=2, allow_nan=False))
    else:
        print(*lines, "", report, sep="\n")
    if not report.ok:
        raise typer.Exit(1)
