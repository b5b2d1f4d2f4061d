"""Colours, legends and files: what all pictures share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pinsvm_cvx.reporting.storage import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, GREEN, RED, ORANGE, PURPLE, SKY = "#0072B2", "#009E73", "#D55E00", "#E69F00", "#CC79A7", "#56B4E9"
BLACK, GREY = "#000000", "#666666"
LINE_COLOURS = BLUE, RED, GREEN, PURPLE, ORANGE, SKY, BLACK
MOST_VECTOR_POINTS = 5000  # more are drawn as pixels, or a PDF would be large and slow

_JOURNAL: dict[Any, Any] = {
    "font.family": "STIXGeneral",  # ships with matplotlib, so pictures are the same everywhere
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.5,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "figure.constrained_layout.use": True,
}
_NO_DATE: dict[str, Any] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def journal_style() -> AbstractContextManager[None]:
    """A context in which figures get the type and line widths of the papers' figures, whatever is set outside.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> with ps.plots.journal_style():
    ...     ax = ps.plots.loss(ps.losses.pinball())
    """
    from matplotlib import style

    return style.context(["default", _JOURNAL])


def save(figure: Figure, path: str | Path, dpi: int = 200) -> None:
    """Write a figure whole or not at all, with TrueType fonts, and in the same bytes every time.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        The figure, such as the `figure` of the axes that a plot returns.
    path : path
        The file. Its suffix, such as .pdf, .svg or .png, gives the format.
    dpi : int
        The dots per inch of whatever is not drawn as vectors.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> ps.plots.save(ps.plots.loss(ps.losses.pinball()).figure, "pinball.svg")
    """
    from matplotlib import rc_context

    suffix = Path(path).suffix.lower()
    if not suffix:
        raise ValueError(f"A picture's name needs a suffix for its format, such as .png or .pdf; got {str(path)!r}.")
    # Type 42 is TrueType. Without a salt, an SVG file's identifiers are random.
    with replacing(path) as draft, rc_context({"pdf.fonttype": 42, "svg.hashsalt": "pinsvm"}):
        figure.savefig(draft, dpi=dpi, metadata=_NO_DATE.get(suffix))


def diverging(depth: float) -> Any:
    """Purple to orange through white, cut at `depth` (up to 1) so that lines and points show on it."""
    from matplotlib import colormaps, colors

    return colors.ListedColormap(colormaps["PuOr_r"](np.linspace(1 - depth, 1 + depth, 256) / 2))


def line_looks() -> Iterator[tuple[str, str]]:
    """A colour and a marker for one line after another. There is one marker fewer, so 42 lines all differ."""
    return zip(cycle(LINE_COLOURS), cycle("osD^vP"))


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def entries(*panels: Axes) -> tuple[list[Any], list[str]]:
    """The handles and labels for a legend of these axes, each label once."""
    found = {label: handle for ax in panels for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    return list(found.values()), list(found)


def add_legend(ax: Axes, beside: bool = False) -> None:
    """Make the legend anew. It goes `beside` the axes only if the figure's layout will make room for it."""
    handles, labels = entries(ax)
    if labels and beside and ax.figure.figure.get_layout_engine():
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    elif labels:
        ax.legend(handles, labels, frameon=True, framealpha=0.9)
