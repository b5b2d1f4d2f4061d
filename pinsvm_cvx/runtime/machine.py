"""The threads and memory that a fit may use."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


_WORTH_A_THREAD = 4_000_000  # multiply-adds that take about as long as waking a thread does
_WORTH_BLAS_THREADS = 1e9
_CORES = os.cpu_count() or 1
_thread = threading.local()


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (its BLAS is not NumPy's, and must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Blas:
    """BLAS's idle threads spin, and would take the cores from ours; so a fit holds it to one thread.

    The setting is global: overlapping fits share it, and the last to finish restores the caller's.
    """

    def __init__(self) -> None:
        self.lock, self.fits = threading.Lock(), 0
        self.callers: list[int] = []

    def allowed(self) -> list[int]:
        with self.lock:
            return self.callers if self.fits else [library.num_threads for library in _libraries()]

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_libraries(), counts, strict=True):
            library.set_num_threads(count)

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.fits:
                self.callers = [library.num_threads for library in _libraries()]
                self._set([1] * len(self.callers))
            self.fits += 1
        try:
            yield
        finally:
            with self.lock:
                self.fits -= 1
                if not self.fits:
                    self._set(self.callers)

    @contextmanager
    def released(self, work: float) -> Iterator[None]:
        """Give BLAS its threads back for `work` multiply-adds, if that is long enough and no other fit runs."""
        if release := work > _WORTH_BLAS_THREADS and self.fits == 1:
            self._set([thread_count()] * len(self.callers))
        try:
            yield
        finally:
            if release:
                self._set([1] * len(self.callers))


blas_threads = _Blas()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_CORES, "pinsvm", initializer=lambda: setattr(_thread, "is_worker", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def thread_count() -> int:
    """As many threads as BLAS may use now, so that threadpoolctl, joblib and OMP_NUM_THREADS all apply."""
    if getattr(_thread, "is_worker", False):
        return 1
    limits = [int(n) for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS") if (n := os.getenv(name, "")).isdigit()]
    return max(1, min([*limits, *blas_threads.allowed(), _CORES]))


def in_ranges(task: Callable[[int, int], object], count: int, work: float) -> None:
    """Run task(start, stop) over range(count), on threads if `work` multiply-adds repay them."""
    if work < _WORTH_A_THREAD or (threads := min(thread_count(), count)) == 1:
        task(0, count)
        return
    ranges = list(pairwise(count * k // threads for k in range(threads + 1)))
    others = [_pool().submit(task, *ends) for ends in ranges[1:]]
    task(*ranges[0])
    for other in others:
        other.result()


def each(task: Callable[[Item], Result], items: Sequence[Item], threaded: bool = True) -> list[Result]:
    """[task(item) for item in items], with the threads spent on whole items rather than inside each."""
    threads = min(thread_count(), len(items)) if threaded else 1
    if threads == 1:
        return [task(item) for item in items]
    results: dict[int, Result] = {}
    waiting, stop = iter(enumerate(items)), threading.Event()

    def work() -> None:
        _thread.stop = stop
        try:
            for k, item in waiting:
                check_stop()
                results[k] = task(item)
        except CancelledError:
            pass
        except BaseException:
            stop.set()
            raise
        finally:
            _thread.stop = None

    with blas_threads.held():
        try:
            for worker in [_pool().submit(work) for _ in range(threads)]:
                worker.result()
        finally:
            stop.set()
    return [results[k] for k in range(len(items))]


def interruptibly(task: Callable[[], Result]) -> Result:
    """Run foreign code that never looks for Ctrl-C on another thread, which is left to finish if it comes."""
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(task())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result()


def check_stop() -> None:
    """End this thread's item if another has failed or Ctrl-C was pressed, which only the main thread hears."""
    if (stop := getattr(_thread, "stop", None)) and stop.is_set():
        raise CancelledError


def memory_available() -> int:
    """Bytes that this process can still take, under the machine's, its container's and its own limit."""
    import psutil

    room = [psutil.virtual_memory().available]
    process = psutil.Process()
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - process.memory_info().vms)
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (cap := container.read_text().strip()).isdigit():
        room.append(int(cap) - process.memory_info().rss)
    return min(room)


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse work that would not fit, before any of it is done."""
    if size > 1e8 and size > (room := memory_available()):
        raise MemoryError(f"{what} needs about {size / 1e9:,.1f} GB, and {room / 1e9:,.1f} GB are free. {advice}")
