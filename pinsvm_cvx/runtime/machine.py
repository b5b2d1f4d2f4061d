"""The threads and memory that a fit may use."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pinsvm_cvx.runtime import cgroups

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD = 4_000_000  # multiply-adds that take about as long as waking a thread does
_WORTH_BLAS_THREADS = 1e9  # multiply-adds that repay lifting BLAS's limit, and its threads' spinning afterwards
_WAKES_BLAS = 9_000  # entries of a product; OpenBLAS keeps a smaller one on the calling thread
_WORK_OF_A_READ = 4  # multiply-adds that take as long as reading one number from memory
_ALWAYS_FITS = 1e8  # bytes that are not worth asking the system about
_thread = threading.local()

# glibc hands freed memory back to the system until it has seen a large block freed. Each temporary vector of a fit
# would then fault in fresh pages, which took a quarter of the time on 100,000 rows. This block is never touched.
np.empty(31 * 2**20, np.uint8)


@cache
def _cores() -> int:
    """The cores that this process may use, under its affinity mask and its container's quota."""
    import joblib

    return joblib.cpu_count()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS is not NumPy's, and must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    # cvxpy loads a BLAS built without threads. It always reports one thread, which is no limit that the user set.
    libraries = ThreadpoolController().select(user_api="blas")
    threaded = [info["filepath"] for info in libraries.info() if info.get("threading_layer") != "disabled"]
    return libraries.select(filepath=threaded)


class _Blas:
    """The limit on BLAS's threads. When idle they spin and take the cores from ours, so a fit holds BLAS to one.

    A limit can only be lifted by the thread that set it: some libraries keep one for each thread, and for the
    others threadpoolctl ignores every thread but the first. So among overlapping fits one is the holder, which
    sets the limit and restores it when it ends. The next fit to start then takes its place.
    """

    def __init__(self) -> None:
        self.lock, self.fits = threading.RLock(), 0
        self.holder: int | None = None
        self.before: list[int] = []

    def allowed(self) -> list[int]:
        """The limit of each library, apart from our own."""
        with self.lock:
            return self.before if self.holder else [library.num_threads for library in _blas().lib_controllers]

    @contextmanager
    def held(self) -> Iterator[None]:
        limit = ExitStack()
        with self.lock:
            if holds := self.holder is None:
                self.before = self.allowed()
                limit.enter_context(_blas().limit(limits=1))
                self.holder = threading.get_ident()
            self.fits += 1
        try:
            yield
        finally:
            with self.lock:
                self.fits -= 1
                if holds:
                    limit.close()
                    self.holder = None

    def held_for(self, entries: int) -> AbstractContextManager[Any]:
        """`held`, if a product with this many entries would wake BLAS's threads."""
        return self.held() if entries > _WAKES_BLAS else nullcontext()

    def released(self, work: float) -> AbstractContextManager[Any]:
        """Give BLAS its threads back for `work` multiply-adds, if that is long enough and no other fit runs."""
        if work > _WORTH_BLAS_THREADS and self.fits == 1 and self.holder == threading.get_ident():
            return _blas().limit(limits=thread_count())
        return nullcontext()


blas_threads = _Blas()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), "pinsvm", initializer=lambda: setattr(_thread, "is_worker", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def thread_count() -> int:
    """As many threads as BLAS may use now, so that threadpoolctl, joblib and OMP_NUM_THREADS all apply."""
    if getattr(_thread, "is_worker", False):
        return 1
    limits = [int(n) for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS") if (n := os.getenv(name, "")).isdigit()]
    return max(1, min([*limits, *blas_threads.allowed(), _cores()]))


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


def sum_of_squares(entries: NDArray) -> float:
    """Σ entries², on our own threads. Those of BLAS would go on spinning afterwards, and slow the fit that follows."""
    parts: list[float] = []

    def add(first: int, last: int) -> None:
        part = entries[first:last]
        parts.append(np.vdot(part, part))

    with blas_threads.held_for(len(entries)):
        in_ranges(add, len(entries), _WORK_OF_A_READ * len(entries))
    return float(sum(parts))


def each(task: Callable[[Item], Result], items: Sequence[Item], threaded: bool = True) -> list[Result]:
    """[task(item) for item in items], with the threads spent on whole items rather than inside each."""
    threads = min(thread_count(), len(items)) if threaded else 1
    if threads <= 1:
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
    """Run a solver that ignores Ctrl-C on another thread, so that this one can be interrupted. The solver runs on."""
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(task())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result()


def check_stop() -> None:
    """End this thread's item if another has failed or Ctrl-C was pressed, which only the main thread receives."""
    if (stop := getattr(_thread, "stop", None)) and stop.is_set():
        raise CancelledError


def memory_available() -> int:
    """Bytes that this process can still take, under the machine's, its control groups' and its own limits."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *cgroups.free_under_limits(used.rss)]
    if hasattr(process, "rlimit"):
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                room.append(cap - taken)
    return max(min(room), 0)


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse work that would not fit, before any of it is done."""
    if size > _ALWAYS_FITS and size > (room := memory_available()):
        raise MemoryError(f"{what} needs about {size / 1e9:,.1f} GB, and {room / 1e9:,.1f} GB are free. {advice}")
