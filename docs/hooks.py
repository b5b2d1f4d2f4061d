"""What the site needs beyond mkdocs' plugins: its generated pages, the executed pages' pictures, and MathML."""

import html
import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import fromstring

from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tools import reference  # noqa: E402

# Executed pages run here, so that they leave no files behind and take no trials from an earlier run.
SCRATCH = TemporaryDirectory()
os.environ.update(MPLBACKEND="Agg", PINSVM_STORE=str(Path(SCRATCH.name) / "trials"))


def on_config(config):
    section = next(entry["Reference"] for entry in config.nav if "Reference" in entry)
    section += reference.navigation()
    return config


def on_files(files, config):
    """The README, the changelog, the papers' figures and tables, and the reference become pages of the site."""
    for path in (ROOT / "figures").rglob("*.*"):
        files.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, config.use_directory_urls))
    pages = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md"}
    pages = {uri: (ROOT / name).read_text("utf-8").replace("](docs/", "](") for uri, name in pages.items()}
    for uri, content in (pages | reference.pages()).items():
        files.append(File.generated(config, uri, content=content))
    return files


def on_page_markdown(markdown, page, **_):
    markdown = markdown.replace("](../figures/", "](figures/").replace("../docs/", "../")
    return executed(markdown, page.file.name) if page.meta.get("execute") else markdown


def executed(markdown, session):
    """Have markdown-exec run each Python block, and show below it what it printed and drew."""
    options = f'exec="on" session="{session}" workdir="{Path(SCRATCH.name).as_posix()}"'
    pictures = f'```python {options} html="on"\nfrom tools.pictures import take\nprint(take())\n```'

    def block(match):
        output = ' result="text"' if "print(" in match[1] else ""
        return f'```python {options} source="above"{output}\n{match[1]}```\n\n{pictures}'

    return re.sub(r"^```python\n(.*?)^```", block, markdown, flags=re.MULTILINE | re.DOTALL)


def on_page_content(content, **_):
    """Formulas become MathML, which a browser shows without any script."""

    def mathml(match):
        source = re.sub(r"\\Big[lr](?=\\\|)", "", html.unescape(match[2]))  # the converter cannot enlarge a norm's bars
        formula = convert(source, display="block" if match[1] == "div" else "inline")
        formula = re.sub(r"<mo[^>]*>(&#x02016;|‖)</mo>", r"<mi>\1</mi>", formula)  # browsers stretch an operator's bars
        if "\\" in "".join(fromstring(formula).itertext()):
            raise ValueError(f"this formula has a command that cannot be rendered: {match[2]}")
        return formula

    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', mathml, content, flags=re.DOTALL)
