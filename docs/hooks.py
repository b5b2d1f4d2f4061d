"""For the site: formulas become MathML, which needs no script, and the reference gets each command's help, and
each model gets a page with its derivation."""

import html
import inspect
import re
from pathlib import Path
from xml.etree.ElementTree import fromstring

from latex2mathml.converter import convert
from mkdocs.structure.files import File
from typer.testing import CliRunner

from pinsvm_cvx import formulations, losses
from pinsvm_cvx.cli import app

MODELS = [name for name in formulations.__all__ if isinstance(getattr(formulations, name), type)]


def model_page(name):
    """The model's declaration, and the derivation that the package makes of it."""
    made = getattr(formulations, name)
    model = made(losses.pinball(), R=2.0) if name == "MarginClassifier" else made()
    source = inspect.getsource(made.declaration)
    origin = f"What follows is `{model!r}.derivation()`. [Printed duals](../derivations.md) says how it is made."
    return f"# {name}\n\n```python\n{source}```\n\n{origin}\n\n{model.derivation().markdown(level=2)}"


def on_config(config):
    config.nav.insert(-1, {"Each model's derivation": [f"derived/{name}.md" for name in MODELS]})
    return config


def on_files(files, config):
    """The gallery and the tables become pages of the site."""
    root = Path(config.config_file_path).parent
    for path in (root / "figures").rglob("*.*"):
        files.append(File(path.relative_to(root).as_posix(), str(root), config.site_dir, config.use_directory_urls))
    for name in MODELS:
        files.append(File.generated(config, f"derived/{name}.md", content=model_page(name)))
    return files


def on_page_markdown(markdown, page, **_):
    markdown = markdown.replace("](../figures/", "](figures/").replace("../docs/", "../")
    if page.file.src_uri == "reference.md":
        for name in sorted(command.name for command in app.registered_commands):
            text = CliRunner().invoke(app, [name, "--help"], prog_name="pinsvm").output
            markdown += f"\n### pinsvm {name}\n\n```text\n{text}```\n"
    if page.file.src_uri == "derivations.md":
        markdown += "\n" + "".join(f"- [{name}](derived/{name}.md)\n" for name in MODELS)
    return markdown


def on_page_content(content, **_):
    def mathml(match):
        source = re.sub(r"\\Big[lr](?=\\\|)", "", html.unescape(match[2]))  # the converter cannot enlarge a norm's bars
        formula = convert(source, display="block" if match[1] == "div" else "inline")
        if "\\" in "".join(fromstring(formula).itertext()):
            raise ValueError(f"this formula has a command that cannot be rendered: {match[2]}")
        return formula

    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', mathml, content, flags=re.DOTALL)
