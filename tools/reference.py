"""The pages of the reference. Each lists names, whose docstrings mkdocstrings then renders."""

import inspect
import json
import re
from pkgutil import resolve_name
from typing import Any

import griffe
from typer.testing import CliRunner

import pinsvm_cvx as ps
from pinsvm_cvx.cli import app
from tools import public

MODELS = sorted(ps.formulations.__all__, key=str.lower)
MET_AS = {"Model": "Every model", "Functions": "H", "Function": "A function of H"}


class LiveDocstrings(griffe.Extension):
    """Tells mkdocstrings what the source does not show: a declared class's whole docstring, and our own properties."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if cls.path == f"pinsvm_cvx.formulations.{cls.name}":
            model = resolve_name(cls.path)
            for obj, text in ((cls, model.__doc__), (cls["fit"], model.fit.__doc__)):
                obj.docstring = griffe.Docstring(text, parent=obj, parser="numpy")
                self.on_object(obj=obj)

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        func.overloads = None  # they only tell a decorator's two uses apart, for type checkers

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if any(decorator.callable_path.endswith("caching.cached_property") for decorator in func.decorators):
            attribute = griffe.Attribute(func.name, docstring=func.docstring, annotation=func.returns)
            attribute.labels.add("property")
            func.parent.set_member(func.name, attribute)

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:  # the star of L* or w* would start italics
            obj.docstring.value = re.sub(r"(?<=\b[Lwbxφ])\*(?=[(_·‖ .])", "∗", obj.docstring.value)


def entry(title: str, value: Any, level: int = 2) -> str:
    """The directive that has mkdocstrings render one class or function."""
    module = "pinsvm_cvx.formulations" if value.__name__ in MODELS else value.__module__
    members = list(public.members(value)) if isinstance(value, type) else []
    options = {"heading": title, "toc_label": title, "heading_level": level, "members": members}
    if value in public.MET + public.RESULTS:  # users do not make these themselves
        options["merge_init_into_class"] = False
    return f"::: {module}.{value.__name__}\n    options: {json.dumps(options)}\n\n"


def module_page(module: Any) -> str:
    """The page of a module's names. It leaves out the models, which have a page each, and what an earlier page has."""
    prefix = module.__name__.replace("pinsvm_cvx", "ps")
    own = {name.rpartition(".")[2]: v for name, v in public.everything() if name.rpartition(".")[0] == module.__name__}
    entries = [entry(name, own[name]) for name in sorted(own, key=str.lower) if name not in MODELS]
    return f"# {prefix}\n\n{inspect.getdoc(module)}\n\n{''.join(entries)}"


def model_page(name: str) -> str:
    """A model's parameters, its declaration, and the derivation that the package makes of it."""
    made = getattr(ps, name)
    model = made(ps.losses.pinball(), R=2.0) if made is ps.MarginClassifier else made()
    source = re.sub(r'    """.*?"""\n', "", inspect.getsource(made.declaration), count=1, flags=re.DOTALL)
    return (
        f"{entry(name, made, level=1)}It also has [the methods of every model](../methods.md).\n\n"
        f"## Declaration\n\n```python\n{source}```\n\n## Derivation\n\n"
        f"This is `{model!r}.derivation()`. [Printed duals](../../derivations.md) says how it is made.\n\n"
        + model.derivation().markdown(level=3)
    )


def commands_page() -> str:
    page = "# Commands\n\nThis is what `pinsvm COMMAND --help` prints.\n"
    for name in sorted(command.name for command in app.registered_commands):
        page += f"\n## {name}\n\n```text\n{CliRunner().invoke(app, [name, '--help'], prog_name='pinsvm').output}```\n"
    return page


def _uri(module: Any) -> str:
    return f"reference/{module.__name__.rpartition('.')[2]}.md"


def pages() -> dict[str, str]:
    met = "".join(entry(MET_AS.get(cls.__name__, cls.__name__), cls) for cls in public.MET)
    results = "".join(entry(cls.__name__, cls) for cls in public.RESULTS)
    return (
        {_uri(module): module_page(module) for module in public.MODULES}
        | {"reference/methods.md": f"# Methods of models and of H\n\n{met}", "reference/commands.md": commands_page()}
        | {"reference/results.md": f"# Results\n\n{results}"}
        | {f"reference/models/{name}.md": model_page(name) for name in MODELS}
    )


def navigation() -> list[Any]:
    models = {"Each model": [{name: f"reference/models/{name}.md"} for name in MODELS]}
    return [*map(_uri, public.MODULES), "reference/methods.md", "reference/results.md", models, "reference/commands.md"]
