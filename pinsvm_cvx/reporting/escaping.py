"""Users' text made harmless wherever it is shown."""

import html

_MARKDOWN = {c: "\\" + c for c in "\\`*_[]#"} | {c: f"&#{ord(c)};" for c in "&<>|$~"}
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a table row, [ and * would be read as arguments of \\
    "]": "{]}",
    "*": "{*}",
    "−": r"\ensuremath{-}",
    "≤": r"\ensuremath{\le}",
    "≥": r"\ensuremath{\ge}",
}
# LaTeX's names of the small Greek letters, in Unicode's order. It has none for omicron.
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_LATEX |= {chr(ord("α") + k): rf"\ensuremath{{\{name}}}" for k, name in enumerate(_GREEK.split())}


def terminal_text(text: object) -> str:
    """Spell out control characters, so that they cannot move the cursor or recolour the screen."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def latex_text(text: object) -> str:
    """Escape text for LaTeX. What pdflatex has no glyph for is written as its code point."""
    return "".join(_LATEX.get(c, c if _in_latex_fonts(c) else f"U+{ord(c):04X}") for c in terminal_text(text))


def _in_latex_fonts(character: str) -> bool:
    return character.isascii() or character in "±×·°" or ("À" <= character <= "ÿ" and character not in "ÐÞðþ")


def plot_text(text: object) -> str:
    """Keep matplotlib from reading text as mathematics, or hiding it from a legend."""
    shown = terminal_text(text).replace("$", r"\$")
    return " " + shown if shown.startswith("_") else shown


def cell_text(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula."""
    return "'" + text if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text


def markdown_text(text: object) -> str:
    return "".join(_MARKDOWN.get(c, c) for c in terminal_text(text))


def html_text(text: str) -> str:
    return html.escape(terminal_text(text))
