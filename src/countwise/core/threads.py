"""Running kernels on threads.

A pool lives for one call, so nothing is left running when a process forks.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import Generic, TypeVar

import joblib

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_QUEUED_PER_THREAD = 4
_usable_cores = cache(joblib.cpu_count)  # honours affinity masks and container quotas


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: -1 is all cores, -2 all but one, and None is 1.

    joblib and Spark tell each worker its share of the cores in OMP_NUM_THREADS, so "all cores"
    stops there and a parallel grid search is not oversubscribed.
    """
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(_usable_cores(), int(share)) if share.isdecimal() else _usable_cores()
    return max(1, cores + 1 + n_jobs)


def map_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], n_threads: int
) -> list[_Result]:
    """`[function(item) for item in items]`, on threads.

    Only the calling thread advances `items`, and only a little ahead of the work. It may therefore
    be a stream larger than memory, or run user code that is not thread-safe.
    """
    items = iter(items)
    head = list(islice(items, 2))
    if n_threads == 1 or len(head) < 2:
        return [function(item) for item in chain(head, items)]
    results: list[_Result] = []
    running: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="countwise")
    try:
        for item in chain(head, items):
            if len(running) == _QUEUED_PER_THREAD * n_threads:
                results.append(running.popleft().result())
            running.append(pool.submit(function, item))
        return results + [future.result() for future in running]
    finally:
        pool.shutdown(cancel_futures=True)


class PerThread(Generic[_Result]):
    """One value for each thread that asks, made on first use."""

    def __init__(self, make: Callable[[], _Result]) -> None:
        self._make = make
        self._values: dict[int, _Result] = {}

    def get(self) -> _Result:
        thread = threading.get_ident()
        if thread not in self._values:
            self._values[thread] = self._make()
        return self._values[thread]

    def all(self) -> list[_Result]:
        return list(self._values.values())
