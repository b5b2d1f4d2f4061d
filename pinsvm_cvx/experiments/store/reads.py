"""The files that a trial reads while it runs, noted by an audit hook, so that a change to one ends its reuse."""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any

from pinsvm_cvx.experiments.store.fingerprint import contents
from pinsvm_cvx.experiments.store.imports import is_installed_file, users_modules

Digests = dict[str, str | None]
UNKNOWN = "unknown"  # equals the digest of no file
FOLDER = "folder"  # stands for a folder that was looked for, and not listed
# The audit events that read a path, and those that bring in something of which no digest can be taken.
_READING = {"open", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen", "pickle.find_class"}
_UNSEEN = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "socket.connect", "builtins.input"}
# These look at the machine, or at source code and its caches, for reasons that change no result.
_HOUSEKEEPING = re.compile(
    r"(importlib\.(_bootstrap\w*|metadata)|linecache|platform|ctypes\.util|numba|threadpoolctl|distributed|tornado"
    r"|joblib\.externals\.loky\.backend\.context|pinsvm_cvx\.(runtime|experiments\.store\.reads))(\.|$)"
)
# The modules that start a watch. The frames above theirs belong to the caller of `compare`, and not to the trial.
_WATCHERS = ("pinsvm_cvx.experiments.running.jobs", "pinsvm_cvx.experiments.statistics.overlap")
# Python raises no audit event for these, so they are wrapped while a user's code runs. pathlib and glob call them.
_LOOKUPS = {(os, name): getattr(os, name) for name in ("stat", "lstat", "access")}
_LOOKUPS |= {(os.path, name): getattr(os.path, name) for name in ("exists", "lexists", "isfile", "isdir")}
_LOOKUP = "lookup"
_watches: list["Reads"] = []


class FileDigests:
    """Digests of files and of folders' listings. Each is computed again only after a change."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], str] = {}

    def of(self, name: str) -> str | None:
        """None if there is nothing to read at this path."""
        path = Path(name)
        try:
            if path.is_dir():
                return hashlib.sha256(repr(sorted(entry.name for entry in path.iterdir())).encode()).hexdigest()
            status = path.stat()
            if not path.is_file():  # reading a pipe would take its content away
                return UNKNOWN
            state = name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if state not in self._known:
                with path.open("rb") as file:
                    self._known[state] = hashlib.file_digest(file, "sha256").hexdigest()
            return self._known[state]
        except (OSError, ValueError):
            return None

    def are_current(self, digests: Mapping[str, str | None]) -> bool:
        return all(
            Path(name).is_dir() if digest == FOLDER else digest != UNKNOWN and self.of(name) == digest
            for name, digest in digests.items()
        )


@dataclass(eq=False)
class Reads:
    """What some trials have read. Paths stay as they were written, so a relative one follows the working folder."""

    digests: FileDigests
    files: Digests = field(default_factory=dict)  # that were opened, listed or imported
    named: Digests = field(default_factory=dict)  # that a text in the code may name
    looked_for: Digests = field(default_factory=dict)  # as by `os.path.exists`
    written: set[Path] = field(default_factory=set)
    has_read: bool = False  # any file, also one of an installed package
    # What the running trial has made itself is no input of it.
    own_files: set[Path] = field(default_factory=set)
    own_folders: set[Path] = field(default_factory=set)

    @contextmanager
    def watching(self, named: Iterable[str], has_users_code: bool) -> Iterator[None]:
        """Note what the block reads and imports. A file that its code names counts too: compiled code may read it."""
        _install_hook()
        self.own_files, self.own_folders = set(), set()
        self.named = {name: self.digests.of(name) for name in named if not os.path.isdir(name)}  # noqa: PTH112
        loaded = set(sys.modules)
        _watches.append(self)
        for (module, name), function in _LOOKUPS.items():
            if has_users_code and getattr(module, name) is function:
                setattr(module, name, _reporting(function))
        try:
            yield
        finally:
            _watches.remove(self)
            for (module, name), function in _LOOKUPS.items():
                if not _watches and getattr(module, name) is _reporting(function):
                    setattr(module, name, function)
        for module in users_modules(sys.modules.keys() - loaded).values():  # the fingerprint has not seen these
            file = str(module.__file__)
            self.files[file] = UNKNOWN if contents(module).unseen else self.digests.of(file)

    def inputs(self) -> Digests:
        """The digest of each path on which the trials depend."""
        unopened = (self.named | self.looked_for).items()
        return {name: digest for name, digest in unopened if Path(name).absolute() not in self.written} | self.files

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Take in an audit event, or a `_LOOKUP`."""
        if event in _UNSEEN:
            self.files[f"<{event}>"] = UNKNOWN
            return
        target = arguments[0]
        if event == "pickle.find_class":  # a pickle that the trial loads may refer to a user's code
            target = getattr(users_modules([target]).get(target), "__file__", None)
        elif event in ("os.listdir", "os.scandir") and target is None:
            target = "."
        if not isinstance(target, str | bytes | os.PathLike):  # such as the number of an open file
            return
        name = os.fsdecode(target)
        path, flags = Path(name).absolute(), arguments[2] if event == "open" else os.O_RDONLY
        if event == "os.mkdir":
            if not path.exists():
                self.own_folders.add(path)
                self.written.add(path)
        elif event == _LOOKUP:
            if not self._is_no_input(path):
                digest = FOLDER if os.path.isdir(name) else self.digests.of(name)  # noqa: PTH112 (it never raises)
                _note_digest(self.looked_for, name, digest)
        elif flags & (os.O_TRUNC | os.O_EXCL):  # whatever the file held before is gone
            self.own_files.add(path)
            self.written.add(path)
        elif flags & os.O_WRONLY:
            self.written.add(path)
        elif self._is_no_input(path):
            self.has_read |= is_installed_file(str(path))
        else:
            self.has_read = True
            _note_digest(self.files, name, self.digests.of(name))

    def _is_no_input(self, path: Path) -> bool:
        is_own = path in self.own_files or any(map(path.is_relative_to, self.own_folders))
        is_device = path.parts[1:2] in (("proc",), ("sys",)) or str(path) in (os.devnull, "/dev/urandom")
        return is_own or is_device or is_installed_file(str(path))


def _note_digest(known: Digests, name: str, digest: str | None) -> None:
    """A path that changes between two readings has no digest that stands for both."""
    known[name] = digest if known.get(name, digest) == digest else UNKNOWN


@cache
def _install_hook() -> None:
    sys.addaudithook(_hook)  # Python cannot remove a hook, so one serves all trials


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if _watches and (event in _READING or event in _UNSEEN or event == "os.mkdir"):
        _report(event, arguments, inspect.currentframe())


@cache
def _reporting(lookup: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(lookup)
    def reporting(path: Any, *arguments: Any, **options: Any) -> Any:
        if _watches and options.get("dir_fd") is None:
            _report(_LOOKUP, (path,), inspect.currentframe())
        return lookup(path, *arguments, **options)

    return reporting


def _report(event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    """Tell the watches of an event, unless the callers of `frame` show that it is housekeeping."""
    caller = frame.f_back if frame else None
    while caller:
        module = str(caller.f_globals.get("__name__"))
        if module in _WATCHERS:
            break
        if _HOUSEKEEPING.match(module):
            return
        if caller.f_code.co_name == "<module>" and users_modules([module]):
            break  # a user's module reads this while it is imported, so importlib's frames above do not count
        caller = caller.f_back
    for watch in list(_watches):
        watch.note(event, arguments)
