"""`pinsvm derive`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from pinsvm_cvx.cli.options import file_options, refuse_reading


@file_options
def command(
    model: Annotated[
        str,
        typer.Argument(
            metavar="NAME[,P=V...]",
            help="A model of the package such as pin or NuSVM, a loss of the catalogue, a formula in u, or "
            "FILE.py:NAME for a model or loss of your own.",
        ),
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE.tex", help="Default: standard output.")] = None,
    text: Annotated[bool, typer.Option("--text", help="Write plain text in place of LaTeX.")] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Training data, for a model that cannot be stated without.")
    ] = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write a model's derivation, from its primal to its dual, as a LaTeX document that ends with its check."""
    from pinsvm_cvx.cli.specs import parse_model
    from pinsvm_cvx.data.files import read_data
    from pinsvm_cvx.estimators.base import Model
    from pinsvm_cvx.experiments.trials.tasks import kind_of
    from pinsvm_cvx.reporting.escaping import terminal_text
    from pinsvm_cvx.reporting.storage import write_text

    suffix = ".txt" if text else ".tex"
    if out and out.suffix != suffix:  # so that no model or data file is overwritten
        raise ValueError(f"--out must name a {suffix} file, not {out}")
    if out and data and out.exists() and out.samefile(data):
        raise ValueError(f"--out would overwrite the data in {data}")
    if not data:
        refuse_reading(reading, "--data")
    declared = parse_model(model).model
    if not isinstance(declared, Model):
        raise ValueError(f"{model} is not a declared model or a loss, so it has no derivation")
    sample = read_data(data, task=kind_of({model: declared}), **reading) if data else ()
    with redirect_stdout(sys.stderr):  # what a user's declaration prints must not spoil the document
        derivation = declared.derivation(*sample)
    written = f"{derivation}\n" if text else derivation.latex(document=True)
    if out:
        write_text(out, written)
        print(f"Wrote {terminal_text(out)}.")
    else:
        print(written, end="")
