"""A digest of the source code that a module depends on."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path


def source_digest(module: str) -> str:
    """A hash of the module's file and of every file of its package that it imports, directly or through others."""
    package = module.partition(".")[0]
    own_file = Path(sys.modules[module].__file__ or "")
    root = own_file.parents[module.count(".") + (own_file.name == "__init__.py")]
    sources, waiting = {}, [own_file]
    while waiting:
        if (file := waiting.pop()) not in sources:
            sources[file] = file.read_bytes()
            waiting += _imported_files(root, package, file, sources[file])
    return hashlib.sha256(b"\0".join(sources[file] for file in sorted(sources))).hexdigest()[:16]


@cache
def _imported_files(root: Path, package: str, file: Path, source: bytes) -> list[Path]:
    names = _imported_names(ast.parse(source), ".".join(file.parent.relative_to(root).parts))
    stems = [root.joinpath(*name.split(".")) for name in set(names) if name.partition(".")[0] == package]
    return [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]


def _imported_names(node: ast.AST, parent_package: str) -> Iterator[str]:
    """Every dotted name that may be an imported module: in `from a import b`, both a and a.b."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), parent_package)
        yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))
    else:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):  # an expression holds no import, and most nodes are expressions
                yield from _imported_names(child, parent_package)
