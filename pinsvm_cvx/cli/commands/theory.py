"""`pinsvm theory`."""

import json
import re
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from pinsvm_cvx.cli.options import Seed

_LONGEST_STEM = 60  # characters of a picture's name; a formula may be longer than a file system allows


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LOSS]...",
            help="A loss of the catalogue, a formula in u or FILE.py:NAME, with any parameters: pinball,tau=0.3. "
            "Default: pinball and eps_pinball.",
        ),
    ] = None,
    C: Annotated[float, typer.Option("--C", metavar="NUMBER", help="C of the fitted models.")] = 1.0,
    R: Annotated[float | None, typer.Option("--R", metavar="NUMBER", help="Spread bound. Default: none.")] = None,
    kernel: Annotated[str, typer.Option(metavar="linear|rbf|poly", help="Kernel of the fitted models.")] = "linear",
    seed: Seed = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the pictures.")] = Path("theory"),
    pictures: Annotated[bool, typer.Option(help="Draw a picture for each loss.")] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")] = False,
    list_only: Annotated[bool, typer.Option("--list", help="List the catalogue and stop.")] = False,
) -> None:
    """Check the pin-SVM paper's theory for any loss. Exits 1 if a check fails."""
    from pinsvm_cvx.losses.lookup import CATALOGUE
    from pinsvm_cvx.reporting.escaping import terminal_text
    from pinsvm_cvx.reporting.storage import OutputFolder
    from pinsvm_cvx.reporting.text import table

    if list_only:
        rows = [(family().name, (family.__doc__ or "").partition("\n")[0]) for family in CATALOGUE.values()]
        print(table(("loss", "L(u)"), rows))
        return

    from pinsvm_cvx.cli.specs import parse_loss

    losses = [parse_loss(name) for name in names or ("pinball", "eps_pinball")]
    # A picture is named after the loss with its bound. `report` refuses an R that is out of range.
    bounded = [loss.restrict(1 - R, 1 + R) if R is not None and 0 < R < inf else loss for loss in losses]
    folder, files = OutputFolder(out), _file_names([loss.name for loss in bounded])
    if pictures:
        folder.check(files)

    from pinsvm_cvx import plots, theory

    results = []
    for loss, file in zip(losses, files, strict=True):
        report = theory.report(loss, C=C, R=R, kernel=kernel, seed=seed)
        results.append(report.to_dict())
        if not as_json:
            print(report, flush=True)
        if pictures:
            from matplotlib import pyplot

            pyplot.switch_backend("Agg")
            figure = report.plot()
            with folder.writing([file]) as drafts:
                plots.save(figure, drafts / file)
            pyplot.close(figure)
            results[-1]["picture"] = str(out / file)
        if not as_json:
            print(f"Picture: {terminal_text(out / file)}\n" if pictures else "")
    ok = all(result["ok"] for result in results)
    if as_json:
        print(json.dumps({"format": 1, "ok": ok, "losses": results}, indent=2))
    if not ok:
        raise typer.Exit(1)


def _file_names(losses: list[str]) -> list[str]:
    """A picture's name for each loss. They differ in more than case, which some file systems ignore."""
    files: list[str] = []
    for number, loss in enumerate(losses, 1):
        stem = re.sub(r"[^\w.=-]+", "_", loss).strip("_.-")[:_LONGEST_STEM] or "loss"
        while f"{stem}.png".casefold() in map(str.casefold, files):
            stem += f"_{number}"
        files.append(f"{stem}.png")
    return files
