"""Pages of headings, paragraphs and displayed formulas, set for a terminal, for LaTeX or as Markdown."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pinsvm_cvx.reporting.escaping import latex_text, terminal_text
from pinsvm_cvx.reporting.text import table

_TEXT_WIDTH, _LABEL_WIDTH = 100, 12
_LATEX_WIDTH = 53  # in letters of average width: what the article class leaves beside a label
_MOST_UNBROKEN_LINES = 12  # a longer display may break across pages
Row = tuple[str, list[str]]


class Math(str):
    """A formula among words, already written in the notation of its page."""


@dataclass
class Heading:
    title: str


@dataclass
class Paragraph:
    parts: Sequence[str]


@dataclass
class Display:
    """Each row has a label, and the parts between which its line may break."""

    rows: list[Row]


@dataclass
class Grid:
    headers: list[str]
    rows: list[list[str]]


Block = Heading | Paragraph | Display | Grid


def labelled(label: str, lines: Iterable[list[str]]) -> list[Row]:
    return [("" if k else label, parts) for k, parts in enumerate(lines)]


def listed(items: Iterable[Any]) -> list[str]:
    """a, b and c, where each item is a part of a paragraph or a list of parts."""
    found, items = list[str](), list(items)
    for k, item in enumerate(items):
        if k:
            found.append(" and " if k == len(items) - 1 else ", ")
        found += [item] if isinstance(item, str) else item
    return found


def _latex_width(formula: str) -> float:
    """An estimate of a formula's width in letters. Commands are replaced by as many x as they are wide."""
    if "\\begin" in formula:
        return _LATEX_WIDTH
    formula = re.sub(r"\\text\{([^{}]*)\}", lambda match: "x" * round(0.9 * len(match[1])), formula)
    formula = re.sub(r"\\(sum|max)_\{[^ ]*( \\in [^ ]*)?\}", "xxxx", formula)
    formula = re.sub(r"\\(operatorname|[bB]ig[lr]|t?frac|left|right)", "", formula).replace(r"\quad", "xx")
    formula = re.sub(r"\\(le|ge|in|cdot)\b", "=", formula)
    formula = re.sub(r"\\[A-Za-z]+|\\.", "x", formula)
    widths = {"+": 2.2, "-": 2.2, "=": 2.4, "<": 2.4, ">": 2.4, "(": 0.8, ")": 0.8, ",": 0.8, "|": 0.6, "_": -0.35}
    return sum(0 if c in " {}^" else widths.get(c, 1.5 if c.isupper() else 1.0) for c in formula)


def _pieces(formula: str) -> Iterator[str]:
    """A long term, cut before each sign and after each comma that is outside all braces."""
    depth, start = 0, 0
    for match in re.finditer(r"\\left\b|\\right\b|\\begin|\\end|\\.|[{}]| (?=[-+] |\\sum)|(?<=,) ", formula):
        depth += (match[0] in ("{", r"\left", r"\begin")) - (match[0] in ("}", r"\right", r"\end"))
        if match[0] == " " and not depth:
            yield formula[start : match.start()]
            start = match.end()
    yield formula[start:]


def _lines(parts: list[str], latex: bool) -> list[str]:
    """The parts of a row, filled into as few lines as they fit."""
    width, most = (_latex_width, _LATEX_WIDTH) if latex else (len, _TEXT_WIDTH - _LABEL_WIDTH)
    if latex:
        parts = [piece for part in parts for piece in (_pieces(part) if width(part) > most - 4 else [part])]
    lines = [parts[0]]
    for part in parts[1:]:
        if width(f"{lines[-1]} {part}") <= most or ("\\begin" in part and width(lines[-1]) < 8):
            lines[-1] += f" {part}"
        else:
            lines.append((r"\quad {}" if latex else "    ") + part)
    return lines


def _latex_label(label: str) -> str:
    if not label:
        return ""
    return rf"{label} \quad " if isinstance(label, Math) else rf"\text{{{label}}} \quad "


def displayed(display: Display, latex: bool) -> str:
    """In LaTeX, an align* environment."""
    rows = [("" if k else label, line) for label, parts in display.rows for k, line in enumerate(_lines(parts, latex))]
    if not latex:
        indent = _LABEL_WIDTH if any(label for label, _ in rows) else 4
        return "\n".join(f"{label:<{indent - 1}} " + line.replace("\n", "\n" + " " * indent) for label, line in rows)
    lines = [_latex_label(label) + f"& {re.sub('^-', '{-}', line)}" for label, line in rows]
    return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"


def as_text(blocks: list[Block]) -> str:
    written = []
    for block in blocks:
        match block:
            case Heading(title):
                written.append(f"{terminal_text(title)}\n{'-' * len(title)}")
            case Paragraph(parts):  # a formula's spaces are hidden from textwrap, so that no line breaks there
                words = (part.replace(" ", "\0") if isinstance(part, Math) else terminal_text(part) for part in parts)
                written.append(textwrap.fill("".join(words), _TEXT_WIDTH, break_on_hyphens=False).replace("\0", " "))
            case Display():
                written.append(displayed(block, latex=False))
            case Grid(headers, rows):
                written.append(str(table(headers, rows)))
    return "\n\n".join(written)


def _in_latex(part: str) -> str:
    return f"${part}$" if isinstance(part, Math) else latex_text(part)


def as_latex(blocks: list[Block]) -> str:
    written = ""
    for before, block in pairwise([None, *blocks]):
        match block:
            case Heading(title):
                written += f"\n\\subsection*{{{latex_text(title)}}}"
            case Paragraph(parts):
                written += ("" if isinstance(before, Display) else "\n") + "".join(map(_in_latex, parts))
            case Display():
                display = displayed(block, latex=True)
                is_long = display.count("\n") > _MOST_UNBROKEN_LINES + 1
                written += f"{{\\allowdisplaybreaks\n{display}}}" if is_long else display
            case Grid(headers, rows):
                lines = [" & ".join(map(_in_latex, row)) + r" \\" for row in (headers, *rows)]
                opening = rf"\[\begin{{tabular}}{{l{'r' * (len(headers) - 1)}}}"
                written += "\n".join([opening, lines[0], r"\hline", *lines[1:], r"\end{tabular}\]"])
        written += "\n"
    return f"\\begingroup\\sloppy\n{written}\\par\\endgroup\n"


def _markdown_text(text: str) -> str:
    """As character references, which neither Markdown nor MathJax's search for formulas takes for markup."""
    return re.sub(r"[\\`*_{}\[\]<>#|&~!]", lambda match: f"&#{ord(match[0])};", terminal_text(text)).replace(
        "$", "<span>$</span>"
    )


def _in_markdown(part: str) -> str:
    return f"${part}$" if isinstance(part, Math) else _markdown_text(part)


def as_markdown(blocks: list[Block], level: int) -> str:
    written = []
    for block in blocks:
        match block:
            case Heading(title):
                written.append(f"{'#' * level} {_markdown_text(title)}")
            case Paragraph(parts):
                written.append("".join(map(_in_markdown, parts)))
            case Display():
                written.append(f"$$\n{displayed(block, latex=True)}\n$$")
            case Grid(headers, rows):
                lines = [" | ".join(map(_in_markdown, row)) for row in (headers, ["---"] * len(headers), *rows)]
                written.append("\n".join(f"| {line} |" for line in lines))
    return "\n\n".join(written) + "\n"
