"""`pinsvm compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from pinsvm_cvx.cli.options import (
    DataDir,
    ExtraRows,
    Jobs,
    NoStore,
    RowData,
    Scale,
    Scheduler,
    Seed,
    Store,
    file_options,
    refuse_reading,
    run_options,
)

_MODEL_HELP = (
    "hinge, pin, eps-pin, rmm, rrmm, svc, a model of the gallery such as twin, a loss of the catalogue, a formula "
    "in u, a class such as sklearn.naive_bayes.GaussianNB, or FILE.py:NAME; then any parameters, as in "
    "pin,tau=0.1,C=10,name=Mine. May be repeated. Default: the first five."
)
_NOISE_HELP = (
    "Such as 0,0.1 or labels=0,0.1. The kinds are gaussian (the default), gaussian-both (on the test part too), "
    "uniform, outliers, labels and boundary, or for regressors targets and target-outliers. May be repeated."
)
_METRIC_HELP = (
    "accuracy (the default), balanced_accuracy, auc (the default of detectors), f1, g_mean, precision or recall; for "
    "regressors rmse (the default), mae, pinball or r2; or nonzero, fit_seconds or tune_seconds."
)


@file_options
def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Data files, folders of them, or UCI names such as monk1.")
    ],
    model: Annotated[list[str] | None, typer.Option(metavar="NAME[,KEY=VALUE...]", help=_MODEL_HELP)] = None,
    noise: Annotated[list[str] | None, typer.Option(metavar="[KIND=]LEVELS", help=_NOISE_HELP)] = None,
    tuning: Annotated[
        str | None, typer.Option(metavar="none|nested|lssvm", help="Default: nested with --grid, else none.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="[MODEL:]KEY=VALUES", help="Values to tune, such as C=1,10,100 or pin:C=2^-5..2^5."),
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="N|all", help="Settings that each model tries. Default: the smallest grid.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Of tuning. Default: 5, or 10 for LS-SVM.")
    ] = None,
    scoring: Annotated[
        str | None, typer.Option(metavar="NAME", help="What nested tuning improves. Default: the default metric.")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: 10 splits, or 1 with --outer-folds.")
    ] = None,
    outer_folds: Annotated[
        int | None, typer.Option(metavar="K", min=2, help="Score by K-fold cross-validation in place of a split.")
    ] = None,
    train_size: Annotated[
        float | None, typer.Option(metavar="SHARE|ROWS", help="Size of the training part. Default: 0.5.")
    ] = None,
    max_train: Annotated[int | None, typer.Option(metavar="ROWS", min=2, help="A cap on the training rows.")] = None,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A fixed test part; give one for each FILE, in order.")
    ] = None,
    row_data: RowData = None,
    extra_rows: ExtraRows = None,
    scale: Scale = "standard",
    metric: Annotated[str | None, typer.Option(metavar="NAME", help=_METRIC_HELP)] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The class of f1, precision and recall. Default: the later one.")
    ] = None,
    normal: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The class that detectors learn. Default: 1 of ±1, or the largest."),
    ] = None,
    quantile: Annotated[
        float | None, typer.Option(metavar="Q", help="The level of the pinball score. Default: the models', or 0.5.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the trials, Markdown, LaTeX and pictures here.")
    ] = None,
    section: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a paper's results section here, as LaTeX.")
    ] = None,
    show: Annotated[
        list[str] | None, typer.Option(metavar="parameters|times|METRIC", help="Add to the section. May be repeated.")
    ] = None,
    two_column: Annotated[bool, typer.Option("--two-column", help="Set the section for two columns.")] = False,
    latex: Annotated[
        list[str] | None, typer.Option(metavar="NAME=CODE", help="LaTeX for a model's or a data set's name.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the protocol and the trials as JSON.")] = False,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    store: Store = None,
    no_store: NoStore = False,
    data_dir: DataDir = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare models over data sets, noise levels and repeated splits or folds.

    Exits 1 if a trial failed or a fit was not certified. Run it again to resume after an interruption.
    """
    from pinsvm_cvx.cli import specs
    from pinsvm_cvx.data.sources import is_uci_name, load_all
    from pinsvm_cvx.experiments import compare
    from pinsvm_cvx.experiments.report.section import FILES as SECTION_FILES
    from pinsvm_cvx.experiments.results import TEXT_FILES, picture_names
    from pinsvm_cvx.experiments.running.inputs import noise_conditions
    from pinsvm_cvx.experiments.trials.metrics import metric_names
    from pinsvm_cvx.experiments.trials.tasks import kind_of
    from pinsvm_cvx.reporting.escaping import terminal_text
    from pinsvm_cvx.reporting.storage import OutputFolder

    models, stages = specs.parse_experiment(model or specs.MODELS, tuning, grid or [], budget, folds, scoring)
    kind = kind_of(models)
    show = show or []
    further_metrics = [name for name in show if name not in ("parameters", "times")]
    for name in filter(None, [metric, *further_metrics]):
        if name not in metric_names(kind):
            raise ValueError(f"unknown metric {name!r} for {kind}; choose from {', '.join(metric_names(kind))}")
    if (show or two_column) and not section:
        raise ValueError("--show and --two-column need --section")
    if "parameters" in show and not stages:
        raise ValueError("--show parameters needs --tuning or --grid")

    if all(map(is_uci_name, files)) and not (test or extra_rows):
        refuse_reading(reading, "a FILE, and not only names of UCI problems")
    datasets = load_all(files, test or [], data_dir, task=kind, **reading)
    datasets = [specs.with_further_data(data, row_data or [], extra_rows or [], reading) for data in datasets]
    names = specs.parse_latex_names(latex or [], [*models, *(data.name for data in datasets)])
    models = {names.get(name, name): model for name, model in models.items()}
    datasets = [replace(data, name=names.get(data.name, data.name)) for data in datasets]
    levels = specs.parse_noise(noise) if noise else None

    # The output folders are checked before any trial is run.
    inputs: list[str | Path] = [*files, *(test or []), *(text.partition("=")[2] for text in extra_rows or [])]
    if section:
        OutputFolder(section, inputs).check(SECTION_FILES)
    if out:
        has_levels = len({condition.level for condition in noise_conditions(levels)}) > 1
        pictures = picture_names(len(models) > 1 and len(datasets) > 1, has_levels, bool(stages))
        OutputFolder(out, inputs).check([*TEXT_FILES, *(f"{name}.png" for name in pictures)])

    with run_options(seed, jobs, scheduler, store, no_store) as options:
        result = compare(
            models,
            datasets,
            levels,
            stages,
            repeats,
            outer_folds=outer_folds,
            train_size=int(train_size) if train_size and train_size.is_integer() else train_size,
            max_train=max_train,
            scaling=scale,  # type: ignore[arg-type]  # compare checks it
            positive=positive,
            normal=normal,
            quantile=quantile,
            **options,
        )
    print(result.to_json().rstrip() if as_json else "\n\n".join(map(repr, result.tables(metric))), flush=True)
    if result.reused:
        typer.echo(f"{result.reused} of the {len(result.trials)} trials were saved by an earlier run.", err=True)
    written = [(out, result.save(out, metric))] if out else []
    if section:
        metrics = [result.metric(metric).name, *further_metrics]
        paths = result.save_section(
            section, metrics, parameters="parameters" in show, times="times" in show, two_column=two_column
        )
        written.append((section, paths))
    for folder, paths in written:
        typer.echo(terminal_text(f"Written to {folder}: {', '.join(path.name for path in paths)}"), err=True)
    if not result.ok:
        raise typer.Exit(1)
