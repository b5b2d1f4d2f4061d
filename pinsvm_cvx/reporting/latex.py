"""Texts as LaTeX, names that are LaTeX on purpose, and whole documents."""

import re
from collections.abc import Iterable, Sequence
from typing import Self

from pinsvm_cvx.reporting.escaping import latex_text

SYMBOLS = {"±": r"$\pm$", "•": r"$\bullet$", "◦": r"$\circ$", "²": "$^2$", "š": r"\v{s}"}
_LONGEST_WORD, _PIECE = 24, 8  # in prose, a longer word may break after every so many characters


class Latex(str):
    """A name or a caption that is LaTeX on purpose.

    Parameters
    ----------
    code : str
        What LaTeX gets, unchanged.
    text : str, optional
        What stands everywhere else, such as in `trials`, terminals and pictures. By default the code.

    Examples
    --------
    >>> import pinsvm_cvx as ps
    >>> name = ps.experiments.Latex(r"$\\nu$-SVM", "nu-SVM")
    >>> name == "nu-SVM", name.code
    (True, '$\\\\nu$-SVM')
    """

    code: str

    def __new__(cls, code: str, text: str | None = None) -> Self:
        name = super().__new__(cls, code if text is None else text)
        name.code = code
        return name


def code_of(text: str) -> str:
    """LaTeX that shows the text, or the code of a `Latex`."""
    if isinstance(text, Latex):
        return text.code
    return "".join(SYMBOLS.get(part) or latex_text(part) for part in re.split(f"([{''.join(SYMBOLS)}])", text))


def prose(text: str) -> str:
    """`code_of`, with places to break a long word such as a path."""
    if isinstance(text, Latex):
        return text.code
    return " ".join(map(_breakable, text.split(" ")))


def _breakable(word: str) -> str:
    if len(word) <= _LONGEST_WORD:
        return code_of(word)
    return r"\allowbreak{}".join(code_of(word[k : k + _PIECE]) for k in range(0, len(word), _PIECE))


def joined(*parts: str) -> str:
    """Texts and `Latex` one after another."""
    if not any(isinstance(part, Latex) for part in parts):
        return "".join(parts)
    return Latex("".join(map(prose, parts)), "".join(parts))


def checked_label(label: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9:._/+-]+", label):
        raise ValueError(f"a label may hold letters, digits and the signs : . _ / + -; got {label!r}")
    return label


def floating(kind: str, lines: Iterable[str], wide: bool) -> str:
    """A centred "table" or "figure". A `wide` one spans both columns of a paper in two."""
    name, placement = (f"{kind}*", "!tp") if wide else (kind, "!htbp")
    return "\n".join([rf"\begin{{{name}}}[{placement}]", r"\centering", *lines, rf"\end{{{name}}}", ""])


def document(body: Iterable[str], options: str = "", preamble: Sequence[str] = ()) -> str:
    """A whole `article` for pdflatex."""
    packages = r"\usepackage{amsmath,amssymb,booktabs,graphicx}"
    start = [rf"\documentclass{f'[{options}]' if options else ''}{{article}}", packages, *preamble, r"\begin{document}"]
    return "\n".join([*start, *body, r"\end{document}", ""])
