"""Losses by the names that a command line gives them."""

import re
import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pinsvm_cvx import losses
from pinsvm_cvx.losses.formulas.syntax import normal_name, parse, terms
from pinsvm_cvx.losses.loss import Loss

CATALOGUE = {name: getattr(losses, name) for name in losses.__all__ if name != "Loss"}


def split_settings(text: str) -> tuple[str, list[str]]:
    """Split `NAME_OR_FORMULA[,key=value...]` at the commas outside brackets, into the first part and the others."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts[0].strip(), [part.strip() for part in parts[1:]]


def _is_formula(text: str) -> bool:
    """Whether it is neither a file nor a name. "eps-pinball" is a name, but "u-1" and "a-u²" are formulas."""
    if re.search(r"\.py(:\w*)?$", text):
        return False
    if not re.fullmatch(r"[\w.:-]*", text):
        return True
    return any(re.fullmatch(r"[\d.]*u[²³]?", word) for word in text.split("-"))


def from_text(name: str, values: Mapping[str, Any]) -> Loss | None:
    """The loss of a formula, with those of the values that it names; None if the text is a name or a file."""
    if not _is_formula(name):
        return None
    named = {term.data for term in terms(parse(name)) if term.name == "symbol"}
    return Loss.from_formula(name, **{key: value for key, value in values.items() if normal_name(key) in named})


def find(name: str) -> Any:
    """What FILE.py:NAME, FILE.py or a name of the catalogue stands for; None for any other text."""
    file, _, member = (name, "", "") if name.endswith(".py") else name.rpartition(":")
    return from_file(Path(file), member) if file.endswith(".py") else CATALOGUE.get(name.replace("-", "_"))


@contextmanager
def as_bad_input(doing: str) -> Iterator[None]:
    """Report whatever a user's code raises as bad input. Its exit(0) too, or a command would seem to have passed."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ValueError(f"{doing} failed with {type(error).__name__}: {error}") from error


def from_file(path: Path, member: str = "") -> Any:
    """Run a user's file and return what it calls `member`; without one, the only model or loss that it defines."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # for the modules beside it; last, so that they hide no installed one
    with as_bad_input(f"running {path}"):
        namespace = runpy.run_path(str(path))
    if member in namespace:
        return namespace[member]
    found = [name for name, value in namespace.items() if _is_own_model(value)]
    if not found:  # a loss counts only in a file without a model, since a model may come with its loss
        found = [name for name, value in namespace.items() if _is_own_loss(value)]
    if len(found) == 1 and not member:
        return namespace[found[0]]
    choices = f"name one as {path}:NAME, from {', '.join(found)}" if found else "it defines no loss and no model"
    raise ValueError(f"{path} has no {repr(member) if member else 'single loss or model'}; {choices}")


def _is_own_loss(value: Any) -> bool:
    is_family = getattr(value, "__code__", None) is losses.hinge.__code__  # all families share one wrapper's code
    return isinstance(value, Loss) or (is_family and value not in CATALOGUE.values())


def _is_own_model(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "declaration") and value.__module__ == "<run_path>"
