"""Timing and weighing contenders on the same input, each in a process of its own.

A contender first runs once on a small sample, so that imports and compiling are not timed. Then the
contenders take turns, so that a machine whose speed drifts treats them alike, and each one's time
is the median of its runs. Every run gets a fresh copy of the input, so nothing that it caches in
its input helps the next. Memory is measured on the first.
"""

import gc
import multiprocessing
import os
import pickle
import platform
import resource
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import joblib

RUNS = 3
_TOO_SHORT_TO_TIME, _REPEATS = 0.01, 101  # such a run is the median of many calls

_here: dict[str, Any] = {}  # in a contender's process: its function, and the pickled input


class Contender(NamedTuple):
    """`prepare()` runs untimed and returns the function to time, which takes the input.

    It has to pickle: use a module's function or a `partial` of one. It should import what it
    needs itself, so that no contender's memory includes another's libraries.
    """

    name: str
    prepare: Callable[[], Callable[[Any], Any]]
    threads: int | None = None  # the limit for Rayon, Polars and OpenMP; None is all cores
    keeps_output: bool = False  # that of its first run, for checking


class Measurement(NamedTuple):
    name: str
    times: list[float]
    peak_mb: float  # of the whole process: interpreter, libraries, input and work
    added_mb: float  # how far the run raised that above its start
    output: Any

    @property
    def seconds(self) -> float:
        return median(self.times)


def measure(
    contenders: Sequence[Contender], data: Any, sample: Any, runs: int = RUNS
) -> list[Measurement]:
    """Run the contenders on `data` in turns, after warming each up on `sample`."""
    pickled, spawn = pickle.dumps(data), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in contenders]
        for contender, process in zip(contenders, processes, strict=True):
            process.submit(_limit_threads, contender.threads).result()
            process.submit(_warm_up, contender, pickled, sample).result()
        rows = [
            process.submit(_first_run, contender).result()
            for contender, process in zip(contenders, processes, strict=True)
        ]
        for _ in range(runs - 1):
            for row, process in zip(rows, processes, strict=True):
                row.times.append(process.submit(_later_run).result())
    return rows


def print_machine(packages: Iterable[str]) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    system = f"{platform.system()} {platform.machine()}, {joblib.cpu_count()} cores"
    print(f"{system}, Python {platform.python_version()}, {versions}")


def print_table(title: str, measurements: Sequence[Measurement]) -> None:
    """One line for each contender. Its speed is relative to the first one's, also turn by turn."""
    width, peer = max(len(row.name) for row in measurements), measurements[0]
    print(f"\n{title}\n  {'':{width}}  {'ms':>10}  {'speed':>7}  {'range':>11}  peak MB  added MB")
    for row in measurements:
        speeds = [theirs / ours for theirs, ours in zip(peer.times, row.times, strict=True)]
        spread = f"{min(speeds):.1f}-{max(speeds):.1f}"
        print(
            f"  {row.name:{width}}  {row.seconds * 1000:10,.3f}  {peer.seconds / row.seconds:6.1f}x"
            f"  {spread:>11}  {row.peak_mb:7,.0f}  {row.added_mb:8,.0f}",
            flush=True,
        )


def _limit_threads(threads: int | None) -> None:
    if threads is not None:
        for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"):
            os.environ[name] = str(threads)


def _warm_up(contender: Contender, pickled: bytes, sample: Any) -> None:
    _here.update(run=contender.prepare(), pickled=pickled)
    _here["run"](sample)


def _first_run(contender: Contender) -> Measurement:
    data = pickle.loads(_here["pickled"])
    gc.collect()
    before = _restart_peak()
    seconds, output = _timed(data)
    peak = _peak_mb()
    whole = peak - len(_here["pickled"]) / 1e6  # the pickled copy is the harness's own
    output = output if contender.keeps_output else None
    return Measurement(contender.name, [_steadied(seconds)], whole, peak - before, output)


def _later_run() -> float:
    return _steadied(_timed(pickle.loads(_here["pickled"]))[0])


def _steadied(seconds: float) -> float:
    if seconds >= _TOO_SHORT_TO_TIME:
        return seconds
    return median(_timed(pickle.loads(_here["pickled"]))[0] for _ in range(_REPEATS))


def _timed(data: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    output = _here["run"](data)
    return time.perf_counter() - start, output


def _restart_peak() -> float:
    """Make the present size the peak. Only Linux can; elsewhere earlier peaks hide small ones."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return _peak_mb()


def _peak_mb() -> float:
    if sys.platform == "linux":  # getrusage would report the parent's peak if that is higher
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
