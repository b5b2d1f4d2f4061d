"""`pinsvm tables`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from pinsvm_cvx.cli.options import DataDir, Jobs, NoStore, Scheduler, Seed, Store, run_options


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="table1 to table5, or rrmm. Default: all.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: figures/tables, or figures/tables-quick with --quick.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Few repeats, and only the small data sets.")] = False,
    half: Annotated[
        bool, typer.Option("--half", help="Train on half of Magic and Spambase, not on 500 rows. Far slower.")
    ] = False,
    data_dir: DataDir = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    store: Store = None,
    no_store: NoStore = False,
) -> None:
    """Run the papers' experiments, and set each result beside the printed one.

    Writes Markdown, LaTeX and CSV. Exits 1 if a trial failed or a fit was not certified. Run it again to resume after
    an interruption.
    """
    from pinsvm_cvx.data.uci import DataUnavailable
    from pinsvm_cvx.paper.tables import TABLES, TableRun, table_names
    from pinsvm_cvx.paper.tables.run import file_names, recorded_datasets
    from pinsvm_cvx.reporting.escaping import terminal_text
    from pinsvm_cvx.reporting.storage import OutputFolder

    chosen = table_names(names or ())
    out = out or Path("figures") / ("tables-quick" if quick else "tables")
    folder = OutputFolder(out)
    folder.check(file for name in chosen for file in file_names(name))
    earlier = {name for name in chosen if folder.own_files() & set(file_names(name))}
    left_out, ok = [], True
    with run_options(seed, jobs, scheduler, store, no_store) as options:
        run = TableRun(quick, half, data_dir, options)
        for name in chosen:
            # A table with empty rows must not take the place of one that has them.
            run.required = recorded_datasets(out, name) if name in earlier else ()
            try:
                table = TABLES[name](run)
            except DataUnavailable as error:
                left_out.append((name, error))
                continue
            written = ", ".join(map(str, table.save(out, name)))
            print(table, terminal_text(f"Written: {written}"), "", sep="\n", flush=True)
            ok &= table.comparison.ok
    if left_out:
        message = f"{', '.join(name for name, _ in left_out)} not written: {left_out[0][1]}"
        if kept := [name for name, _ in left_out if name in earlier]:
            message += f" (kept from an earlier run: {', '.join(kept)})"
        if names or data_dir:  # asked for, not merely one of the whole set
            raise DataUnavailable(message)
        warnings.warn(message, stacklevel=1)
    else:
        for name, reason in run.unavailable.items():
            warnings.warn(f"the rows of {name} are empty: {reason}", stacklevel=1)
    if not ok:
        raise typer.Exit(1)
