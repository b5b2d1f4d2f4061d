"""Options that several commands share."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **more)


Label = Annotated[
    str | None,
    _option("COLUMN", "Column of the labels: a name, or a number from 1. Default: 'label' or the like, else the last."),
]
Drop = Annotated[list[str] | None, _option("COLUMN", "Leave this column out. May be repeated.")]
Keep = Annotated[list[str] | None, _option("COLUMN", "Use this column although it looks like an id or a remark.")]
Missing = Annotated[str, _option("error|drop|median|mean", "Stop at a missing cell, drop its row, or fill it.")]
Sep = Annotated[str | None, _option("CHAR", "Separator: one character, tab or space. Default: as found.")]
Decimal = Annotated[str | None, _option(".|,", "Decimal mark. Default: as found.")]
Header = Annotated[int | None, _option("LINE", "Line of the column names, or 0 for none. Default: as found.", min=0)]
Sheet = Annotated[str | None, _option("NAME", "Sheet of a workbook. Default: the only one with a table.")]
Spelling = Annotated[str | None, _option("merge|exact", "Whether labels that differ in case are one class.")]
Encoding = Annotated[str, _option("NAME", "Text encoding, such as cp1252. Default: UTF-8.", show_default=False)]

Scale = Annotated[str, _option("none|standard|range", "Scale features to variance 1 (standard) or [-1, 1] (range).")]
Subsample = Annotated[int | None, _option("ROWS", "Use a stratified sample of at most this many rows.", min=2)]
Seed = Annotated[int, _option("N", "Seed of everything random.", min=0)]
RowData = Annotated[
    list[str] | None, _option("NAME=COLUMNS", "Give these columns to fit and not as features, as in sensitive=sex.")
]
ExtraRows = Annotated[
    list[str] | None, _option("NAME=FILE|CLASS", "Give fit the rows of a file or of one class, as in universum=u.csv.")
]
DataDir = Annotated[
    Path | None,
    _option("DIR", "Folder with the UCI files. Default: $PINSVM_DATA_DIR, else they are downloaded."),
]
Jobs = Annotated[int, typer.Option(metavar="N", help="Worker processes. Default: one per core.", show_default=False)]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the trials on this Dask scheduler.")]
Store = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where trials are saved as they end. Default: $PINSVM_STORE or your cache."),
]
NoStore = Annotated[bool, typer.Option("--no-store", help="Neither save trials nor reuse saved ones.")]

# The options that go to `read_data`, each with its default.
_READING = {
    "label": (Label, None),
    "drop": (Drop, None),
    "keep": (Keep, None),
    "missing": (Missing, "error"),
    "sep": (Sep, None),
    "decimal": (Decimal, None),
    "header": (Header, None),
    "sheet": (Sheet, None),
    "spelling": (Spelling, None),
    "encoding": (Encoding, "utf-8-sig"),
}


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read_data`, gathered in its keyword parameter `reading`.

    typer takes a command's options from its signature, so they are added to that.
    """

    @functools.wraps(command)
    def gathered(**options: Any) -> None:
        reading = {name: options.pop(name) for name in _READING}
        command(**options, reading=reading)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, (annotation, default) in _READING.items()
    ]
    gathered.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in [*own, *added]}
    return gathered


def refuse_reading(reading: dict[str, Any], needed: str) -> None:
    """Stop at an option for reading files when there is no file, since it would be ignored."""
    for name, (_, default) in _READING.items():
        if reading[name] != default:
            raise ValueError(f"the options for reading a file, such as --{name}, need {needed}")


@contextmanager
def run_options(
    seed: int, jobs: int, scheduler: str | None, store: Path | None, no_store: bool
) -> Iterator[dict[str, Any]]:
    """The keywords of `compare` that say how trials are run. After Ctrl-C in the block, it says how to go on."""
    if store and no_store:
        raise ValueError("give --store or --no-store, not both")
    logging.getLogger("distributed.client").disabled = True  # it adds a traceback to our line on a lost scheduler
    try:
        yield {"seed": seed, "n_jobs": jobs, "scheduler": scheduler, "store": store or not no_store}
    except KeyboardInterrupt:
        kept = "" if no_store else " The finished trials are saved; run the same command to resume."
        typer.echo(f"Interrupted.{kept}", err=True)
        raise typer.Exit(130) from None  # what a shell reports for Ctrl-C
