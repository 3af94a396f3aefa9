"""Timing and weighing contenders on the same input, each in a process of its own.

A contender first runs once on a small sample, so that imports and compiling are not timed. Each
timed run then gets a fresh copy of the input, so nothing that a run caches inside its input helps
the next. The time is the best of the runs; memory is measured on the first.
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
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import joblib

_FEWEST_RUNS, _MOST_RUNS = 3, 1000
_ENOUGH_SECONDS = 2.0
_TOO_SLOW_TO_REPEAT = 8.0


class Contender(NamedTuple):
    """`prepare()` runs untimed and returns the function to time, which takes the input.

    It has to pickle: use a module's function or a `partial` of one. It should import what it
    needs itself, so that no contender's memory includes another's libraries.
    """

    name: str
    prepare: Callable[[], Callable[[Any], Any]]
    threads: int | None = None  # the limit for Rayon, Polars and OpenMP; None is all cores


class Measurement(NamedTuple):
    name: str
    seconds: float
    runs: int
    peak_mb: float  # of the whole process: interpreter, libraries, input and work
    added_mb: float  # how far the run raised that above its start
    output: Any


def measure(contender: Contender, data: Any, sample: Any, keep_output: bool = True) -> Measurement:
    """Run a contender on `data` in a new process, after warming it up on `sample`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        if contender.threads is not None:
            process.submit(_limit_threads, contender.threads).result()
        arguments = pickle.dumps(data), sample, keep_output
        return process.submit(_measure_here, contender, *arguments).result()


def print_machine(packages: Iterable[str]) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    system = f"{platform.system()} {platform.machine()}, {joblib.cpu_count()} cores"
    print(f"{system}, Python {platform.python_version()}, {versions}")


def print_table(title: str, measurements: Sequence[Measurement]) -> None:
    """One line for each contender. Its speed is relative to the first one's."""
    width = max(len(row.name) for row in measurements)
    print(f"\n{title}\n  {'':{width}}  {'ms':>10}  {'speed':>7}  runs  peak MB  added MB")
    for row in measurements:
        speed = measurements[0].seconds / row.seconds
        print(
            f"  {row.name:{width}}  {row.seconds * 1000:10,.3f}  {speed:6.1f}x  {row.runs:4}"
            f"  {row.peak_mb:7,.0f}  {row.added_mb:8,.0f}",
            flush=True,
        )


def _limit_threads(threads: int) -> None:
    for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ[name] = str(threads)


def _measure_here(contender: Contender, pickled: bytes, sample: Any, keep: bool) -> Measurement:
    run = contender.prepare()
    run(sample)
    data = pickle.loads(pickled)
    gc.collect()
    before = _restart_peak()
    first, output = _timed(run, data)
    peak, times = _peak_mb(), [first]
    del data
    while first < _TOO_SLOW_TO_REPEAT and len(times) < _MOST_RUNS:
        if len(times) >= _FEWEST_RUNS and sum(times) >= _ENOUGH_SECONDS:
            break
        times.append(_timed(run, pickle.loads(pickled))[0])
    whole = peak - len(pickled) / 1e6  # the pickled copy is the harness's own
    output = output if keep else None
    return Measurement(contender.name, min(times), len(times), whole, peak - before, output)


def _timed(run: Callable[[Any], Any], data: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    output = run(data)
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
