"""Running a job in this process, and sending it to another so that it runs the same code there.

Pickle sends a function of a module by its name, and a worker may hold other code under that name: the module may
have been edited, reloaded or patched on one side only. So a worker runs a job only if its code has the caller's
fingerprint.
"""

import importlib
import io
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cloudpickle
from joblib import parallel_config
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.estimators.base import Model
from pinsvm_cvx.experiments.store import imports
from pinsvm_cvx.experiments.store.fingerprint import UNREADABLE, Contents, contents, versions
from pinsvm_cvx.experiments.store.folder import Record, failure
from pinsvm_cvx.experiments.store.reads import FileDigests, Reads
from pinsvm_cvx.experiments.trials.splits import Source
from pinsvm_cvx.reporting.warnings import NotCertifiedWarning

CRASH = {"error": "the worker process died, as it does in a crash or when memory runs out"}
_DISPLAY = ("display", "print_changed_only")  # the settings of scikit-learn that change no result
_MOST_WARNINGS = 3  # that a record keeps
_thread_pools = cache(ThreadpoolController)  # finding the pools takes longer than a small fit
_CachedFunction = type(_thread_pools)  # functools does not export it


class Job(NamedTuple):
    """The call `function(source, *arguments)`, under scikit-learn's `config`.

    `code` has those of its parts that a user may have written, and `contents` has their fingerprint.
    """

    function: Callable[..., Record]
    source: Source
    arguments: tuple[Any, ...]
    code: tuple[Any, ...]
    contents: Contents
    config: dict[str, Any]


class Parcel(NamedTuple):
    """A job on its way to a worker. A data set travels beside it, since many jobs share one."""

    session: str  # the name of the caller's `Session`
    versions: dict[str, str]
    digest: str  # of the job's code, as the caller holds it
    by_value: bool  # whether the user's modules are in the pickle, or only their names
    config: dict[str, Any]
    pickled: bytes


Packer = Callable[[Job], Parcel | None]
Replies = Generator[tuple[str, Record | None], None, None]  # None for a job that did not reach a worker intact


class Session:
    """What one process remembers during one call of `compare`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.imported: set[str] = set()  # the modules to unload when the next session starts
        self.verified: dict[tuple[str, bool], Contents] = {}  # by a parcel's `digest` and `by_value`
        self._digests = FileDigests()
        self._users_reads = Reads(self._digests)
        self._started: set[str] = set()

    def attempt(self, job: Job) -> Record:
        """Run a job, and put what it raises, warns of and reads into its record."""
        if job.contents.digest not in self._started:
            self._started.add(job.contents.digest)
            for clear in job.contents.caches:  # a cache may hold a file as it was before this call
                clear()
        # A user's code may keep what it read in one trial for the next ones.
        reads = self._users_reads if job.contents.has_users_code else Reads(self._digests)
        with (
            warnings.catch_warnings(record=True) as caught,
            _thread_pools().limit(limits=1),  # the round-off of threaded sums would make results depend on the workers
            parallel_config("threading"),  # the warnings and reads of further processes would be missed
            config_context(**job.config),
            reads.watching(job.contents.paths, job.contents.has_users_code),
        ):
            warnings.simplefilter("always")
            try:
                record = job.function(job.source, *job.arguments)
            except (Exception, SystemExit) as error:
                return failure(error)
        if any(issubclass(warning.category, NotCertifiedWarning) for warning in caught):  # as inside an ensemble
            record["certified"] = False
        messages = dict.fromkeys(f"{warning.category.__name__}: {warning.message}" for warning in caught)
        return record | {"warning": " | ".join(list(messages)[:_MOST_WARNINGS]) or None, "reads": reads.inputs()}


def changed_config(config: dict[str, Any]) -> dict[str, Any]:
    """Those of scikit-learn's settings that are not at their defaults and can change a result."""
    with ThreadPoolExecutor(1) as pool:  # a new thread starts with the defaults
        defaults = pool.submit(get_config).result()
    return {name: value for name, value in config.items() if value != defaults[name] and name not in _DISPLAY}


def data_of(job: Job) -> Dataset | None:
    """The part of a job that its parcel leaves out."""
    return None if callable(job.source) else job.source


def pack(job: Job, session: str, by_value: bool) -> Parcel | None:
    """None if the job cannot travel in this way. `by_value` sends the user's modules, and not only their names."""
    if job.contents.digest == UNREADABLE and not by_value:  # a worker could not check what the names give it
        return None
    file = io.BytesIO()
    with _modules_by_value() if by_value else nullcontext():
        try:
            _Pickler(file).dump((job.function, job.source if callable(job.source) else None, job.arguments, job.code))
        except Exception:  # an object's own __reduce__ may raise anything
            return None
    return Parcel(session, versions(), job.contents.digest, by_value, job.config, file.getvalue())


_session = Session("")  # on a worker, that of the call which it last served


def run_parcel(parcel: Parcel, data: Any) -> Record | None:
    """On a worker: the job's record, or None if this process would run other code than the caller holds."""
    global _session
    if parcel.versions != versions():
        return None
    if parcel.session != _session.name:
        imports.forget(_session.imported)
        importlib.invalidate_caches()
        _session = Session(parcel.session)
    session = _session
    with imports.noting_imports(session.imported):
        try:
            function, source, arguments, code = cloudpickle.loads(parcel.pickled)
        except (Exception, SystemExit):  # importing a user's module may raise anything
            return None
        # Once is enough for a way of packing, and the code's own state may change as it runs.
        found = session.verified.get((parcel.digest, parcel.by_value)) or contents(code)
        if found.digest != parcel.digest:
            return None
        session.verified[parcel.digest, parcel.by_value] = found
        return session.attempt(Job(function, data if source is None else source, arguments, code, found, parcel.config))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A user's cached function would travel by its name, even from a notebook."""
        if type(value) is _CachedFunction and not imports.is_installed(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, Model):  # its own pickle would pack a class from a notebook without these rules
            return object.__new__, (type(value),), vars(copy(value))
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


@contextmanager
def _modules_by_value() -> Iterator[None]:
    found = imports.users_modules(sys.modules.keys() - cloudpickle.list_registry_pickle_by_value()).values()
    for module in found:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in found:
            cloudpickle.unregister_pickle_by_value(module)
