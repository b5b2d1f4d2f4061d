"""A comparison as the results section of a paper: what was run, its tables and pictures, and what the tests say."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinsvm_cvx.experiments.report import article, diagrams, wording
from pinsvm_cvx.experiments.report.export import write_texts
from pinsvm_cvx.experiments.statistics.analysis import Analysis
from pinsvm_cvx.experiments.statistics.significance import RankTests
from pinsvm_cvx.experiments.trials.metrics import Metric
from pinsvm_cvx.plots.style import journal_style
from pinsvm_cvx.reporting import latex
from pinsvm_cvx.reporting.latex import joined, prose
from pinsvm_cvx.reporting.storage import OutputFolder
from pinsvm_cvx.reporting.text import Table

SECTION, PREVIEW = "section.tex", "preview.tex"
RANKS, NOISE = "section-ranks.pdf", "section-noise.pdf"
FILES = SECTION, PREVIEW, RANKS, NOISE


def save(
    result: Analysis,
    folder: str | Path,
    metrics: Sequence[Metric],
    two_column: bool,
    alpha: float,
    reference: str | None,
    parameters: bool,
    times: bool,
) -> list[Path]:
    """Write the section. The first metric is tested and drawn, and only its table has parameters and times."""
    main = metrics[0]
    tables = [article.results_table(result, main, reference, alpha, parameters, times)]
    tables += [article.results_table(result, metric, reference, alpha) for metric in metrics[1:]]
    numbers = [_numbered(table) for table in tables]
    shown = [f"{number} gives the {prose(metric.title)}." for number, metric in zip(numbers, metrics, strict=True)]
    pictures: dict[str, Callable[[], Any]] = {}
    figures, findings = [], []
    ranked = {name: part for name, part in article.by_noise(result) if part.can_rank(main.name)}
    if ranked:
        tables.append(replace(article.friedman_table(result, main, alpha), label="tab:friedman"))
        shown.append(rf"{_numbered(tables[-1])} tests the ranks, which Figure~\ref{{fig:ranks}} shows.")
        tests = {name: part.tests(main.name, alpha) for name, part in ranked.items()}
        findings = [prose(_finding(result, name, own)) for name, own in tests.items()]
        pictures[RANKS] = lambda: diagrams.nemenyi_panels(tests)
        caption = (
            f"Mean ranks in {main.title}. A bar joins models that Nemenyi's test does not tell apart at {alpha:g}."
        )
        figures.append(_figure(RANKS, caption, "fig:ranks", two_column))
    if result.trials["level"].nunique() > 1:
        shown.append(r"Figure~\ref{fig:noise} shows the effect of the noise.")
        pictures[NOISE] = lambda: diagrams.against_noise(result.trials, main, None, for_print=True)
        caption = f"The {main.title} against the level of noise: mean ± standard error."
        figures.append(_figure(NOISE, caption, "fig:noise", two_column))
    paragraphs = [" ".join(map(prose, wording.section_protocol(result))), " ".join(shown), *findings]
    body = [r"\section{Experiments}", r"\label{sec:experiments}", r"\begin{sloppypar}", "\n\n".join(paragraphs)]
    body += [r"\end{sloppypar}", "", *(table.to_latex(two_column) for table in tables), *figures]
    texts = {
        SECTION: "% Needs the packages booktabs and graphicx.\n" + "\n".join(body),
        PREVIEW: latex.document([rf"\input{{{SECTION}}}"], "twocolumn" if two_column else ""),
    }
    with OutputFolder(folder).writing([*texts, *pictures], replaces=[Path(name).stem for name in FILES]) as drafts:
        write_texts(drafts, texts)
        for name, draw in pictures.items():
            with journal_style():
                diagrams.save(draw(), drafts / name)
    return [Path(folder) / name for name in [*texts, *pictures]]


def _numbered(table: Table) -> str:
    return rf"Table~\ref{{{table.label}}}"


def _finding(result: Analysis, noise: str, tests: RankTests) -> str:
    """What the rank tests say at one level of noise."""
    ranks = tests.ranks.sort_values(kind="stable")
    best = list(ranks.index[ranks == ranks.iloc[0]])
    start = f"{noise}: the best mean rank, {ranks.iloc[0]:.2f}, is that of ", wording.listed(result, best), ". "
    statistic = f"(F = {tests.f:.2f}, p = {tests.f_p:.2g})"
    if tests.f_p >= tests.alpha:
        return joined(*start, f"Iman and Davenport's test does not show that the models differ {statistic}.")
    behind = list(ranks.index[ranks - ranks.iloc[0] >= tests.critical_difference])
    return joined(
        *start,
        f"The models differ by Iman and Davenport's test {statistic}. With a critical difference of ",
        f"{tests.critical_difference:.2f}, Nemenyi's test places ",
        wording.listed(result, behind) if behind else "no model",
        " behind the best.",
    )


def _figure(file: str, caption: str, label: str, wide: bool) -> str:
    lines = [
        rf"\includegraphics[width=\linewidth,height=0.8\textheight,keepaspectratio]{{{file}}}",
        rf"\caption{{{prose(caption)}}}",
        rf"\label{{{label}}}",
    ]
    return latex.floating("figure", lines, wide)
