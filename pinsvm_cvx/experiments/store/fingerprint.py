"""Fingerprints: digests of all that goes into a trial, so that it is reused only if none of that has changed.

A value is pickled into a hash. Installed code counts by its name and version. A user's code counts by its bytecode,
together with the globals, closures and imports that it uses. Code that reaches further in a way that cannot be
followed, such as `eval`, is marked as `unseen`, and its trials are never reused.
"""

import copyreg
import dis
import hashlib
import pickle
import platform
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module, metadata
from itertools import pairwise
from pathlib import Path, PurePath
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

import pinsvm_cvx
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.experiments.store.imports import is_installed
from pinsvm_cvx.losses import Loss

UNREADABLE = "unreadable"
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "cvxpy", "clarabel", "osqp")
# What Python and scikit-learn keep in a class or module beside its behaviour.
_BOOKKEEPING = {"_abc_impl", "__builtins__", "__cached__", "__dataclass_fields__", "__dataclass_params__"}
_BOOKKEEPING |= {"__doc__", "__file__", "__firstlineno__", "__loader__", "__module__", "__slotnames__"}
_BOOKKEEPING |= {"__spec__", "__warningregistry__", "__annotations__", "__path__", "__static_attributes__"}
# Ways to code, to settings and to files that neither a fingerprint nor an audit hook can follow.
_UNSEEN_BUILTINS = {"eval", "exec", "globals", "__import__"}
_UNSEEN_NAMES = {"import_module", "spec_from_file_location", "run_path", "run_module", "environ", "getenv"}
_UNSEEN_NAMES |= {"read_parquet", "read_feather", "read_hdf", "read_orc", "addsitedir"}
_UNSEEN_NAMES |= {"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"}
_UNSEEN_IN_SYS = {"modules", "path", "meta_path", "stdin"}
_READS_COMMAND_LINE = {"argv", "orig_argv", "parse_args", "parse_known_args"}
_UNSEEN_PACKAGES = {"h5py", "pyarrow", "polars", "tables", "netCDF4", "duckdb", "safetensors", "cv2"}
_FILE_NAME = re.compile(r"[^\0\n]{1,1000}\.(?!py$)[A-Za-z]\w{0,11}")  # a text that ends as a data file's name does
_IS_HEAP_TYPE = 1 << 9  # the flag of a class that was made while the program ran


@dataclass
class Contents:
    """What a value holds.

    Attributes
    ----------
    digest : str
        The same in every process. `UNREADABLE` if the value could not be walked through.
    has_users_code : bool
    unseen : str
        If the digest may miss something that the value depends on, the reason.
    paths : set of str
        The texts in it that may name files.
    shapes : set of tuple
        The shapes of its arrays.
    caches : list of callable
        The `cache_clear` of each cached function of the user's.
    """

    digest: str = UNREADABLE
    has_users_code: bool = False
    unseen: str = ""
    paths: set[str] = field(default_factory=set)
    shapes: set[tuple[int, ...]] = field(default_factory=set)
    caches: list[Callable[[], None]] = field(default_factory=list)


@cache
def versions() -> dict[str, str]:
    """The versions that can change a result. `source` covers edits to this package in a checkout."""
    root = Path(pinsvm_cvx.__file__).parent
    declarations = Path(pinsvm_cvx.formulations.__path__[0])  # in a clone, they lie outside the package's folder
    files = [*sorted(set(root.rglob("*.py")) - set(declarations.glob("*.py"))), *sorted(declarations.glob("*.py"))]
    return {
        "pinsvm_cvx": pinsvm_cvx.__version__,
        "source": fingerprint([file.read_text("utf-8") for file in files])[:12],
        "python": ".".join(platform.python_version_tuple()[:2]),
        **{name: metadata.version(name) for name in _LIBRARIES},
    }


def fingerprint(value: Any) -> str:
    """A digest of a value and of the user's code in it."""
    return contents(value).digest


def contents(value: Any) -> Contents:
    """Walk through a value, the user's code in it, and the modules that this code imports as it runs."""
    found = Contents()
    try:
        found.digest = _digest(value, found, {})
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RuntimeError):
        found.has_users_code, found.unseen = True, "holds something that cannot be pickled"
    return found


def _digest(value: Any, found: Contents, definitions: dict[int, tuple[bytes, Any]]) -> str:
    digest = hashlib.sha256()
    _ContentPickler(SimpleNamespace(write=digest.update), found, definitions).dump(value)
    return digest.hexdigest()[:32]


class _ContentPickler(pickle.Pickler):
    """Pickle writes functions and classes by name and sets in any order; this writes what they hold."""

    def __init__(self, file: Any, found: Contents, definitions: dict[int, tuple[bytes, Any]]) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # no memo: equal values give equal bytes, whether or not they are one object
        self.found = found
        self.definitions = definitions  # the digest of each function, class and module, by its id; and the object

    def persistent_id(self, value: Any) -> Any:
        """What is pickled in place of the value, or None to pickle it as usual."""
        if isinstance(value, str | PurePath):
            if isinstance(value, PurePath) or _FILE_NAME.fullmatch(value):
                self.found.paths.add(str(value))
            return None
        if isinstance(value, Loss):  # its family gives the loss at other settings
            families = [member for member in vars(value).values() if isinstance(member, FunctionType)]
            return "loss", value.fingerprint(), families, value.get_params(deep=False)
        if isinstance(value, Model):  # its own pickle hides a class from a notebook in bytes that differ each time
            return "model", type(value), vars(copy(value))
        if isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value):
            self.found.shapes.add(value.shape)
            cells = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
            return "array", str(value.dtype), value.shape, cells
        if isinstance(value, set | frozenset):
            return "set", sorted(_digest(item, self.found, self.definitions) for item in value)
        if isinstance(value, CodeType):
            names = repr((value.co_names, value.co_varnames, value.co_argcount, value.co_kwonlyargcount))
            return "code", value.co_code, value.co_exceptiontable, value.co_consts, names
        if isinstance(value, property):
            return "property", value.fget, value.fset
        if isinstance(value, cached_property):
            return "property", value.func
        if isinstance(value, staticmethod | classmethod):
            return type(value).__name__, value.__func__
        if isinstance(value, FunctionType | type | ModuleType):
            return "definition", self._definition(value)
        if callable(value) and hasattr(value, "__wrapped__"):  # compiled or cached: pickled by name or by chance
            if hasattr(value, "cache_clear") and not is_installed(value.__module__):
                self.found.caches.append(value.cache_clear)
            return "wrapped", type(value), value.__wrapped__, getattr(value, "__self__", None)
        return None

    def reducer_override(self, value: Any) -> Any:
        """Go on past a lock, an open file or the like, so that the code around it can still be compared."""
        if type(value) in copyreg.dispatch_table:
            return NotImplemented
        try:
            return value.__reduce_ex__(4)
        except (pickle.PicklingError, TypeError):
            self.found.unseen = f"holds a {type(value).__name__}, which cannot be pickled"
            return type(value), ()

    def _definition(self, value: Any) -> bytes:
        if id(value) not in self.definitions:
            self.definitions[id(value)] = str(value.__name__).encode(), value  # stands in where it refers to itself
            parts = self._function(value) if isinstance(value, FunctionType) else self._namespace(value)
            self.definitions[id(value)] = _digest(parts, self.found, self.definitions).encode(), value
        return self.definitions[id(value)][0]

    def _function(self, function: FunctionType) -> Any:
        # A decorator may have copied the name of what it wraps, so the names come from the code.
        code, scope = function.__code__, function.__globals__
        home = scope.get("__name__") or ""
        closure = [_cell(cell) for cell in function.__closure__ or ()]
        state = closure, function.__defaults__, function.__kwdefaults__
        if scope.get("__file__") and is_installed(home, scope["__file__"]):
            is_inner = "<" in code.co_qualname  # such as a library's wrapper, whose closure may hold a user's code
            return self._installed(home, code.co_qualname), code.co_code, state if is_inner else None
        self.found.has_users_code = True
        bodies = [_instructions(inner) for inner in _nested(code)]
        names = {name for inner in _nested(code) for name in inner.co_names}
        loaded = {step.argval for body in bodies for step in body if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        unseen = ((loaded - scope.keys()) & _UNSEEN_BUILTINS) | (names & _UNSEEN_NAMES)
        unseen |= {f"sys.{name}" for body in bodies for name in _taken_from_sys(body, scope) & _UNSEEN_IN_SYS}
        if unseen:
            self.found.unseen = f"uses {min(unseen)}"
        used_globals = {name: scope[name] for name in sorted(loaded & scope.keys())}
        if names & _READS_COMMAND_LINE:
            used_globals["sys.argv"] = sys.argv
        imported = [value for body in bodies for value in _imported(body, scope)]
        return code, state, vars(function), used_globals, imported

    def _namespace(self, value: Any) -> Any:
        """What stands for a class or a module."""
        is_class = isinstance(value, type)
        home, name = (value.__module__, value.__qualname__) if is_class else (value.__name__, "")
        if is_installed(home) and (not is_class or _is_found_by_name(value)):
            # The methods' own code shows a class that was patched, or reloaded after an edit.
            methods = _digest(_code_of_methods(value) if is_class else {}, Contents(), {})
            return self._installed(home, name), methods, getattr(value, "__bases__", ())
        self.found.has_users_code = True
        file = str(getattr(sys.modules.get(home), "__file__", ""))
        if file.endswith((".so", ".pyd")):
            return name, Path(file).read_bytes()
        members = {
            key: member
            for key, member in sorted(vars(value).items())
            if key not in _BOOKKEEPING and not isinstance(member, GetSetDescriptorType | MemberDescriptorType)
        }
        if is_class and len(value.__bases__) == 1:  # cloudpickle leaves out what a class would inherit anyway
            inherited = vars(value.__base__)
            members = {key: own for key, own in members.items() if key not in inherited or inherited[key] is not own}
        return getattr(value, "__bases__", ()), is_class and value.__name__, members

    def _installed(self, home: str, name: str) -> bytes:
        if (package := home.partition(".")[0]) in _UNSEEN_PACKAGES:
            self.found.unseen = f"uses {package}"
        return f"{home} {name} {_module_version(home)}".encode()


def _code_of_methods(kind: type) -> dict[str, CodeType]:
    codes = {}
    for name, member in sorted(vars(kind).items()):
        function = member.__func__ if type(member) in (staticmethod, classmethod) else member
        if isinstance(function, FunctionType):
            codes[name] = function.__code__
    return codes


def _cell(cell: Any) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:  # not assigned yet
        return []


def _is_found_by_name(kind: type) -> bool:
    """False for a class that a library made from a user's function, whatever module it claims."""
    found: Any = sys.modules.get(kind.__module__)
    for name in kind.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is kind or not kind.__flags__ & _IS_HEAP_TYPE


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    """Without the prefixes of large arguments, which would come between instructions that belong together."""
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _taken_from_sys(steps: list[dis.Instruction], scope: dict[str, Any]) -> set[str]:
    """The attributes of the module `sys` that a function's instructions use."""
    taken = set()
    for owner, step in pairwise(steps):
        # From Python 3.13 on, one instruction may load two names.
        name = owner.argval[-1] if isinstance(owner.argval, tuple) and owner.argval else owner.argval
        is_sys = isinstance(name, str) and (name == "sys" or scope.get(name) is sys)
        if is_sys and step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM"):
            taken.add(step.argval)
    return taken


def _imported(steps: list[dis.Instruction], scope: dict[str, Any]) -> Iterator[Any]:
    """What each import statement among a function's instructions would give it now."""
    # An import is compiled into three instructions: load its level, load the names after `import`, and import.
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            try:
                module = __import__(step.argval, scope, None, members.argval, level.argval)
            except (Exception, SystemExit):  # the function may never get there, or may expect this
                yield None
            else:
                yield [getattr(module, name, None) for name in members.argval] if members.argval else module


@cache
def _module_version(module: str) -> str:
    """The version of a module's package and, since some packages state none, a digest of its own source."""
    with suppress(ImportError, ValueError):  # a worker may get a module's inner function before it imports the module
        import_module(module)
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    source = file.read_bytes() if file.suffix == ".py" and file.is_file() else b""
    return f"{version} {hashlib.sha256(source).hexdigest()}"
