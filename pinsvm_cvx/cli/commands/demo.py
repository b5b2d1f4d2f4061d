"""`pinsvm demo`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where the picture goes.")] = Path("pinsvm-demo.png"),
) -> None:
    """Verify the five models in both forms on real data, and draw their boundaries."""
    from matplotlib.backend_bases import FigureCanvasBase

    from pinsvm_cvx.cli.specs import MODELS
    from pinsvm_cvx.cli.verifying import bundled_data, parse_declared, verified
    from pinsvm_cvx.paper.demo import five_boundaries
    from pinsvm_cvx.reporting.escaping import terminal_text
    from pinsvm_cvx.reporting.storage import check_writable

    if out.is_dir() or out.suffix.lower().removeprefix(".") not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--out must name a picture, such as demo.png or demo.pdf; got {out}")
    check_writable(out.parent)
    data = bundled_data().subsample(250).scaled("standard")
    five_boundaries(data).save(out)
    lines, report = verified(parse_declared(MODELS, {}), data)
    print(*lines, "", report, f"The five boundaries, on two of the features: {terminal_text(out)}", sep="\n")
    if not report.ok:
        raise typer.Exit(1)
