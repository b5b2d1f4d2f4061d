"""Running jobs on a Dask cluster.

Dask blames a worker's death on every task that was queued there, and tries the guilty one on worker after worker.
So each worker is given one job at a time, and a job whose worker died gets one more try, after all the others.
"""

import time
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from threading import Event
from typing import Any

import cloudpickle

from pinsvm_cvx.experiments.running.jobs import CRASH, Job, Packer, Replies, data_of, run_parcel
from pinsvm_cvx.experiments.store.fingerprint import versions

CONNECT_SECONDS = 5  # for the scheduler to answer
WORKER_SECONDS = 30  # for a worker to answer, or to join after the last one has died; the first gets twice as long
POLL_SECONDS = 0.25  # between looks at the list of workers
_RESUME = "run again to resume from the saved trials"
_LOST_SCHEDULER = f"lost the Dask scheduler; {_RESUME}"


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address or a client, once its workers are known to have this process's versions."""
    with nullcontext(scheduler) if hasattr(scheduler, "submit") else _connect(scheduler) as client:
        try:
            client.wait_for_workers(1, timeout=2 * WORKER_SECONDS)
            theirs = client.run(versions)
        except TimeoutError as error:
            raise OSError(f"no worker joined the Dask scheduler within {2 * WORKER_SECONDS} s") from error
        except ImportError as error:
            raise ImportError(f"install pinsvm_cvx on every Dask worker: {error}") from error
        for worker, found in theirs.items():
            odd = [f"{name} {found.get(name)}, not {own}" for name, own in versions().items() if found.get(name) != own]
            if odd:
                raise ValueError(f"the Dask worker {worker} has {'; '.join(odd)}: install the same versions everywhere")
        yield client


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("a scheduler needs Dask: pip install distributed") from error
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OSError(f"no Dask scheduler answered at {address} within {CONNECT_SECONDS} s") from error


def run(client: Any, jobs: Mapping[str, Job], packer: Packer) -> Replies:
    """Each job's key and reply, in the order of finishing."""
    # Each data set is the result of a task, since scattered data would be lost with its worker.
    datasets = {id(data): data for data in map(data_of, jobs.values())}
    held = {k: client.submit(cloudpickle.loads, cloudpickle.dumps(data), pure=False) for k, data in datasets.items()}
    waiting = deque(jobs)
    suspects: set[str] = set()  # the jobs whose worker has died once
    has_news = Event()
    running: dict[str, tuple[str, Any]] = {}  # the key and the future, by worker
    try:
        while waiting or running:
            has_news.clear()
            workers = _workers(client)
            for worker, (key, future) in list(running.items()):
                if future.done() or worker not in workers:
                    del running[worker]
                    reply = _reply(future) if worker in workers else CRASH
                    if reply is CRASH:
                        future.cancel()
                    else:
                        future.release()
                    if reply is CRASH and key not in suspects:
                        suspects.add(key)
                        waiting.append(key)
                    else:
                        yield key, reply
            if waiting and not workers:
                _await_a_worker(client, len(waiting), len(suspects))
            for worker in workers - running.keys():
                # A second try may cost a second worker, so it waits until every first try has ended.
                if not waiting or (waiting[0] in suspects and running):
                    break
                key = waiting.popleft()
                if (parcel := packer(jobs[key])) is None:
                    has_news.set()
                    yield key, None
                    continue
                data = held[id(data_of(jobs[key]))]
                future = client.submit(_run, cloudpickle.dumps(parcel), data, workers=[worker], pure=False)
                future.add_done_callback(lambda _: has_news.set())
                running[worker] = key, future
            if running:
                has_news.wait(POLL_SECONDS)
    finally:
        for future in [*(future for _, future in running.values()), *held.values()]:
            future.release()


def _run(parcel: bytes, data: Any) -> Any:
    return run_parcel(cloudpickle.loads(parcel), data)


def _workers(client: Any) -> set[str]:
    if client.status != "running":
        raise OSError(_LOST_SCHEDULER)
    try:
        return set(client.nthreads())
    except (CancelledError, OSError, AttributeError) as error:  # a client that has just closed has no scheduler
        raise OSError(_LOST_SCHEDULER) from error


def _reply(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result(timeout=WORKER_SECONDS)
    except (KilledWorker, TimeoutError):  # the worker may also die between the job's end and its answer
        return CRASH
    except (CancelledError, OSError) as error:
        raise OSError(_LOST_SCHEDULER) from error
    except Exception:  # a trial's own errors are in its record, so the worker is at fault, as if it lacks this package
        return None


def _await_a_worker(client: Any, unfinished: int, suspects: int) -> None:
    start, has_warned = time.monotonic(), False
    while not _workers(client):
        waited = time.monotonic() - start
        if waited > WORKER_SECONDS:
            raise OSError(
                f"the Dask cluster lost every worker, and none joined within {WORKER_SECONDS} s. {unfinished} trials "
                f"are unfinished, and {suspects} were running when a worker died. Start workers and {_RESUME}"
            )
        if waited > CONNECT_SECONDS and not has_warned:  # a worker that is restarted is back sooner
            has_warned = True
            warnings.warn(f"the Dask cluster has no worker left; waiting up to {WORKER_SECONDS} s", stacklevel=1)
        time.sleep(POLL_SECONDS)
