"""Running kernels on threads.

Threads live for one call, so nothing is left running when a process forks. The caller works along
with them. With a ThreadPoolExecutor it would only wait, which makes a large fit a fifth slower and
a small one twice as slow.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar, cast

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_WAITING_PER_HELPER = 3
_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]  # of v2, and of v1


@cache
def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Those of the affinity mask, within a container's quota.

    `joblib.cpu_count` says the same, but importing it would add 60 ms to every command.
    """
    has_mask = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # there is no quota
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: -1 is all cores, -2 all but one, and None is 1.

    joblib and Spark tell each worker its share of the cores in OMP_NUM_THREADS, so "all cores"
    stops there and a parallel grid search is not oversubscribed.
    """
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(usable_cores(), int(share)) if share.isdecimal() else usable_cores()
    return max(1, cores + 1 + n_jobs)


def map_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], n_threads: int
) -> list[_Result]:
    """`[function(item) for item in items]`, on threads.

    Only the calling thread advances `items`, and only a little ahead of the work. It may therefore
    be a stream larger than memory, or run user code that is not thread-safe. The calling thread is
    one of the `n_threads`: it takes on a task whenever enough are waiting.
    """
    if n_threads == 1:
        return [function(item) for item in items]
    team = _Team(function)
    try:
        for number, item in enumerate(items):
            team.tasks.put((number, item))
            if 0 < number < n_threads:
                team.add_helper()
            team.work_until(_WAITING_PER_HELPER * (n_threads - 1))
            if team.errors:
                break
        team.work_until(0)
    finally:
        team.dismiss()
    if team.errors:
        raise team.errors[min(team.errors)]
    return [team.results[number] for number in range(len(team.results))]


def read_ahead(items: Iterable[_Item], n_threads: int, depth: int = 1) -> Iterator[_Item]:
    """The items, of which another thread makes the next `depth` while the caller works on one."""
    items, end = iter(items), object()
    if n_threads == 1 or not threading.main_thread().is_alive():  # no pool starts during shutdown
        yield from items
        return
    item, thread = next(items, end), ThreadPoolExecutor(1, "countwise")
    upcoming: deque[Future[Any]] = deque()
    try:
        while item is not end:
            upcoming.extend(thread.submit(next, items, end) for _ in range(len(upcoming), depth))
            yield cast(_Item, item)
            item = upcoming.popleft().result()
    finally:
        thread.shutdown(cancel_futures=True)


class _Team(Generic[_Item, _Result]):
    """Numbered tasks, the threads that help with them, and what came of them."""

    def __init__(self, function: Callable[[_Item], _Result]) -> None:
        self.tasks: SimpleQueue[tuple[int, _Item] | None] = SimpleQueue()
        self.results: dict[int, _Result] = {}
        self.errors: dict[int, BaseException] = {}
        self._function = function
        self._helpers: list[threading.Thread] = []

    def add_helper(self) -> None:
        helper = threading.Thread(target=self._help, name="countwise", daemon=True)
        helper.start()
        self._helpers.append(helper)

    def work_until(self, most_waiting: int) -> None:
        with suppress(Empty):
            while self.tasks.qsize() > most_waiting and not self.errors:
                self._run(self.tasks.get_nowait(), Exception)  # Ctrl-C passes at once

    def dismiss(self) -> None:
        """Drop the tasks that still wait, and see the others out."""
        with suppress(Empty):
            while True:
                self.tasks.get_nowait()
        for _ in self._helpers:
            self.tasks.put(None)
        for helper in self._helpers:
            helper.join()

    def _help(self) -> None:
        while (task := self.tasks.get()) is not None:
            self._run(task, BaseException)

    def _run(self, task: Any, caught: type[BaseException]) -> None:
        number, item = task
        try:
            self.results[number] = self._function(item)
        except caught as error:
            self.errors[number] = error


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
