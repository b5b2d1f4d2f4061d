"""`pinsvm theory`."""

import json
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from pinsvm_cvx.cli.options import Seed


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LOSS]...",
            help="A loss of the catalogue or FILE.py:NAME, with any parameters: pinball,tau=0.3. "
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
    from pinsvm_cvx.losses.lookup import CATALOGUE, parse_loss
    from pinsvm_cvx.reporting.text import table, terminal_text

    if list_only:
        rows = [(family().name, family.__doc__) for family in CATALOGUE.values()]
        print(table(("loss", "L(u)"), rows))
        return
    if pictures and out.exists() and not out.is_dir():
        raise ValueError(f"--out must be a folder, but {out} is a file")
    with redirect_stdout(sys.stderr):  # what a user's file prints must not spoil the JSON
        losses = [parse_loss(name) for name in names or ("pinball", "eps_pinball")]

    from pinsvm_cvx import plots, theory

    results, paths = [], []
    for loss in losses:
        report = theory.report(loss, C=C, R=R, kernel=kernel, seed=seed)
        results.append(report.to_dict())
        if not as_json:
            print(report, flush=True)
        if pictures:
            from matplotlib import pyplot

            pyplot.switch_backend("Agg")
            stem = re.sub(r"[^\w.=-]+", "_", report.loss.name).strip("_.-")[:60] or "loss"
            paths.append(
                out / f"{stem}.png" if out / f"{stem}.png" not in paths else out / f"{stem}_{len(results)}.png"
            )
            plots.save(figure := report.plot(), paths[-1])
            pyplot.close(figure)
            results[-1]["picture"] = str(paths[-1])
        if not as_json:
            print(f"Picture: {terminal_text(paths[-1])}\n" if pictures else "")
    ok = all(result["ok"] for result in results)
    if as_json:
        print(json.dumps({"format": 1, "ok": ok, "losses": results}, indent=2))
    if not ok:
        raise typer.Exit(1)
