"""Run benchmarks by name. Each prints its table, and with --record replaces it in docs/benchmarks.md."""

import argparse
import re
import sys
from pathlib import Path

import pinsvm_cvx as ps
from benchmarks import any_loss, data, interfaces, peers, published, scaling, searches

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
TASKS = (peers.kernel, peers.linear, peers.large, peers.awkward, scaling.losses, scaling.growth, scaling.hardest)
TASKS += (
    interfaces.small,
    interfaces.cvxpy_route,
    interfaces.everyday,
    interfaces.kernels,
    interfaces.routes,
    interfaces.functions,
    interfaces.start_up,
)
BENCHMARKS = {task.__name__: task for task in (*TASKS, *searches.TASKS, *any_loss.TASKS, *published.TASKS)}


def cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.3g}" if value >= 10 else f"{value:#.2g}".rstrip(".")


def markdown(rows):
    headers = list(dict.fromkeys(name for row in rows for name in row))
    lines = [headers, ["---"] * len(headers), *([cell(row.get(name, "")) for name in headers] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def section(name):
    return re.compile(rf"(?<=<!-- {name} -->\n\n)(\|.*\n)*")


def draw():
    """The picture of the recorded ratios against the peers."""
    from matplotlib.figure import Figure

    text = PAGE.read_text(encoding="utf-8")
    with ps.plots.journal_style():
        figure = Figure(figsize=(9, 5))
        for ax, names in zip(figure.subplots(1, 2), (["kernel"], ["large", "linear"]), strict=True):
            ratios = {}
            for name in names:
                headers, _, *rows = (
                    [c.strip() for c in line.split("|")] for line in section(name).search(text)[0].splitlines()
                )
                ratios |= {row[1]: row[headers.index("ratio")] for row in rows}
            bars = ax.barh(
                list(ratios), [float(r.replace(",", "")) - 1 for r in ratios.values()], left=1, color="#0072B2"
            )
            ax.bar_label(bars, ratios.values(), padding=3, fontsize=7, bbox={"fc": "white", "ec": "none", "pad": 0.5})
            ax.axvline(3, color="black", linestyle=":", linewidth=0.8, zorder=0)
            ax.set(xscale="log", xlabel="times faster than the faster peer (dotted: 3)", title=names[-1])
            ax.xaxis.set(major_formatter="{x:g}", minor_formatter="")
            ax.margins(x=0.12, y=0.01)
            ax.invert_yaxis()
        ps.plots.save(figure, PAGE.parent / "images" / "speed.png", dpi=150)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*BENCHMARKS, "picture"])
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    for kernel in ("linear", "rbf"):  # load the compiled code
        ps.PinSVM(kernel=kernel, C=100).fit(*data.gaussian(2000, 5))
    for name in arguments.names:
        if name == "picture":
            draw()
            continue
        rows = []
        for row in BENCHMARKS[name]():
            rows.append(row)
            print(".", end="", file=sys.stderr, flush=True)
        print(f"\n{markdown(rows)}", flush=True)
        if arguments.record:
            PAGE.write_text(section(name).sub(markdown(rows), PAGE.read_text(encoding="utf-8")), encoding="utf-8")


main()
