"""Write pinsvm_cvx/formulations.pyi, which gives editors and mypy the signatures of the declared models.

A decorator makes each of those classes when it runs, so a tool that only reads the source cannot see its parameters.
The types are those that the docstrings state.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

from pinsvm_cvx import formulations
from pinsvm_cvx.estimators.docstrings import parameter_kinds, sections

STUB = Path(__file__).parents[1] / "pinsvm_cvx" / "formulations.pyi"
HEADER = """\
# Written by `make stubs` (python -m tools.stubs) from the declarations in formulations/. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any, Self

from numpy.typing import NDArray

from pinsvm_cvx.estimators.kinds import Classifier, Detector, Regressor
from pinsvm_cvx.estimators.relative import Relative
from pinsvm_cvx.losses import Loss

__all__: list[str]
__path__: list[str]
"""
TYPES = {name: name for name in ("bool", "int", "float", "str", "Loss", "Relative")} | {
    "dict": "dict[Any, Any]",
    "callable": "Callable[..., Any]",
    "list of int": "Sequence[int] | NDArray[Any]",
    "sequence of float": "Sequence[float] | NDArray[Any]",
    '"scale"': "str",
}


def annotation(kind: str, default: object) -> str:
    """A docstring's type, such as "int or float, optional", as an annotation. Words not in TYPES give Any."""
    words = re.split(", (?:optional|default)", kind)[0].split(" or ")
    if not set(words) <= TYPES.keys():
        return "Any"
    return " | ".join(TYPES[word] for word in words) + (" | None" if default is None else "")


def method(function: Callable, kinds: dict[str, str], returns: str) -> str:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    arguments = ["self"]
    for parameter in parameters:
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in arguments:
            arguments.append("*")
        default = parameter.default
        written = repr(default) if isinstance(default, bool | int | float | str | tuple | None) else "..."
        argument = f"{parameter.name}: {annotation(kinds.get(parameter.name, ''), default)}"
        arguments.append(argument if default is parameter.empty else f"{argument} = {written}")
    lines = [""]  # the arguments, filled into lines that fit the width of the source
    for argument in arguments:
        if len(lines[-1]) + len(argument) > 110:
            lines.append("")
        lines[-1] += f" {argument},"
    return f"def {function.__name__}(\n" + "".join(f"   {line}\n" for line in lines) + f") -> {returns}: ...\n"


def class_stub(model: type) -> str:
    parts = sections(model.__doc__)
    kinds = parameter_kinds(parts.get("Parameters", "") + "\n" + parts["Other Parameters"])
    body = f'r"""{inspect.getdoc(model.declaration)}\n"""\n'
    body += method(model.__init__, kinds, "None") + method(model.fit, {}, "Self")
    return f"class {model.__name__}({model.__base__.__name__}):\n{textwrap.indent(body, '    ')}"


def stub() -> str:
    return "\n".join([HEADER, *(class_stub(getattr(formulations, name)) for name in formulations.__all__)])


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8", newline="\n")
