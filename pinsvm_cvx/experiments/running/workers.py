"""Running jobs on this machine's cores or on a Dask cluster, and handing back each record as it ends."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
from joblib import Parallel, delayed, effective_n_jobs

from pinsvm_cvx.data.datasets import Dataset
from pinsvm_cvx.experiments.running import cluster
from pinsvm_cvx.experiments.running.jobs import CRASH, Job, Packer, Parcel, Replies, Session, data_of, pack, run_parcel
from pinsvm_cvx.experiments.store.fingerprint import fingerprint
from pinsvm_cvx.experiments.store.folder import Record

Results = Generator[tuple[str, Record], None, None]
Runner = Callable[[Mapping[str, Job]], Results]
Workers = Callable[[Mapping[str, Job], Packer], Replies]
_WATCH_SECONDS = 0.25  # between a worker's looks at its caller


@contextmanager
def runner(n_jobs: int | None, scheduler: Any) -> Iterator[Runner]:
    """A function from keyed jobs to their keyed records, in the order of finishing."""
    session = Session(uuid4().hex)
    if scheduler is not None:
        with cluster.connected(scheduler) as client:
            yield partial(_on_workers, session, partial(cluster.run, client))
    elif (count := effective_n_jobs(n_jobs)) > 1:
        yield partial(_on_workers, session, partial(_on_cores, count))
    else:
        yield partial(_here, session)


def _here(session: Session, jobs: Mapping[str, Job]) -> Results:
    for key, job in jobs.items():
        yield key, session.attempt(job)


def _on_workers(session: Session, workers: Workers, jobs: Mapping[str, Job]) -> Results:
    """Send the user's modules by name, then by value. What no worker can reproduce runs in this process."""
    waiting = dict(jobs)
    for by_value in (False, True):
        with closing(workers(dict(waiting), partial(pack, session=session.name, by_value=by_value))) as replies:
            for key, record in replies:
                if record is not None:
                    del waiting[key]
                    yield key, record
        if not waiting:
            return
    message = f"the workers cannot reproduce the code of {len(waiting)} trials, which run in this process instead"
    warnings.warn(message, stacklevel=1)
    yield from _here(session, waiting)


def _on_cores(n_jobs: int, jobs: Mapping[str, Job], packer: Packer) -> Replies:
    waiting = dict(jobs)
    while waiting:
        sent: list[str] = []
        try:
            for key, record in _in_pool(n_jobs, dict(waiting), packer, sent):
                del waiting[key]
                yield key, record
        except BrokenProcessPool:
            # A dead worker takes the pool with it. Run what was under way one at a time, to find the cause.
            for key in [key for key in sent if key in waiting] or list(waiting)[:1]:
                try:
                    yield from _in_pool(n_jobs, {key: waiting.pop(key)}, packer, [])
                except BrokenProcessPool:
                    yield key, CRASH


def _in_pool(n_jobs: int, jobs: Mapping[str, Job], packer: Packer, sent: list[str]) -> Replies:
    """Run jobs on joblib's workers, and add the key of each to `sent` as it is handed over."""

    def calls() -> Iterator[Any]:
        for key, job in jobs.items():
            sent.append(key)
            yield delayed(_run)(key, packer(job), data_of(job))

    # Workers inherit these when they start, and joblib keeps its workers only while `initargs` stay the same.
    inherited = fingerprint((str(Path.cwd()), sys.path, sys.argv, dict(os.environ)))
    results = Parallel(
        n_jobs,
        backend="loky",
        batch_size=1,  # a batch would hold finished trials back from the store
        return_as="generator_unordered",
        initializer=_start_worker,
        initargs=(os.getpid(), inherited),
    )(calls())
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it before the filter below is set)
            yield result
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # joblib remarks on the jobs that an interruption cancels
            results.close()


def _run(key: str, parcel: Parcel | None, data: Dataset | None) -> tuple[str, Record | None]:
    return key, parcel and run_parcel(parcel, data)


def _start_worker(caller: int, inherited: str) -> None:
    """`inherited` is not used here. It is among the `initargs` so that a change in it starts new workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is left to the caller
    threading.Thread(target=_end_with, args=(caller,), daemon=True).start()


def _end_with(caller: int) -> None:
    """A caller that is killed cannot stop its workers, so each one watches it."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(caller)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os._exit(1)
