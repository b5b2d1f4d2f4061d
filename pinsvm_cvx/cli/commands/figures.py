"""`pinsvm figures`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from pinsvm_cvx.cli.options import DataDir, Seed

FORMATS = ("png", "pdf", "svg")


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="Figures to draw, such as fig5. Default: all.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder to write to.")] = Path("figures"),
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="png|pdf|svg", help="May be repeated. Default: png.")
    ] = None,
    seed: Seed = 0,
    solver: Annotated[str, typer.Option(metavar="NAME", help="auto, native, clarabel or another of cvxpy's.")] = "auto",
    repeats: Annotated[int, typer.Option(metavar="N", min=1, help="Seeds in which each claim is tried.")] = 40,
    data_dir: DataDir = None,
    list_only: Annotated[bool, typer.Option("--list", help="List the figures and stop.")] = False,
) -> None:
    """Draw the figures of the pin-SVM and RRMM papers from real fits."""
    from rich.console import Console
    from rich.progress import Progress

    from pinsvm_cvx.paper.figures import FIGURES, draw, resolve
    from pinsvm_cvx.reporting.escaping import terminal_text
    from pinsvm_cvx.reporting.storage import OutputFolder
    from pinsvm_cvx.reporting.text import table

    if list_only:
        print(table(("name", "figure"), [(name, entry.title) for name, entry in FIGURES.items()]))
        return
    chosen = list(dict.fromkeys(map(resolve, names or FIGURES)))
    suffixes = list(dict.fromkeys(suffix.lower() for suffix in formats or ["png"]))
    if unknown := set(suffixes) - set(FORMATS):
        raise ValueError(f"unknown format {unknown.pop()!r}; choose from {', '.join(FORMATS)}")
    folder = OutputFolder(out)
    earlier = folder.own_files()  # a figure is drawn again in each format that the folder holds it in
    files = {
        name: [f"{name}.{suffix}" for suffix in FORMATS if suffix in suffixes or f"{name}.{suffix}" in earlier]
        for name in chosen
    }
    folder.check(file for name in chosen for file in files[name])

    from pinsvm_cvx.data.uci import DataUnavailable

    left_out = {}
    console = Console(stderr=True)
    # rich would send what is printed to standard error, which is right only if both are the terminal.
    bar = Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
    with bar:
        task = bar.add_task("", total=len(chosen))
        for done, name in enumerate(chosen):
            bar.update(task, description=name, completed=done)
            try:
                drawing = draw(name, seed=seed, solver=solver, data_dir=data_dir, repeats=repeats)
            except DataUnavailable as error:
                left_out[name] = f"{name} is not drawn: {error}"
                continue
            with folder.writing(files[name]) as drafts:
                for file in files[name]:
                    drawing.save(drafts / file)
            paths = [out / file for file in files[name]]
            heading = f"{terminal_text(', '.join(map(str, paths)))}: {FIGURES[name].title}"
            print(heading, *drawing.claims, *drawing.remarks, sep="\n    ", flush=True)
    if left_out and (names or data_dir):  # asked for, not merely one of the whole set
        raise DataUnavailable("; ".join(left_out.values()))
    for name, message in left_out.items():
        kept = [file for file in files[name] if file in earlier]
        warnings.warn(message + (f" (kept from an earlier run: {', '.join(kept)})" if kept else ""), stacklevel=1)
