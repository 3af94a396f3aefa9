"""Whole commands against the scripts that a user would write, as processes from start to end.

    python -m benchmarks.jobs [--only build ...] [--scales 0.1 1] [--runs 3] [--folder DIR]

The scripts are in benchmarks/peers/. At scale 1 the inputs are a CSV file of 5 million rows and six
string columns, 1.3 million generated card payments in Parquet, and 34 MB of movie reviews.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import load_npz

import countwise
from benchmarks import corpora
from benchmarks.harness import print_machine

_PEERS = Path(__file__).resolve().parent / "peers"
_SIZES = (20, 500, 10_000, 30_000, 100_000, 1_000_000)
_COLUMNS = [f"c{i}" for i in range(len(_SIZES))]
_CATEGORIES = " ".join(f"--categorical {name}" for name in _COLUMNS) + " --label y"
_HISTORY = "--history card --history shop --time at --value amount --features total,mean"
_SMALL_FIT = "from {} import TfidfVectorizer as T; T().fit([f'text no{{i}}' for i in range(50)])"
# A child inherits its parent's peak of memory, so a small process stands between the two.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def clicks(scale: float) -> pl.DataFrame:
    rng, n_rows = np.random.default_rng(0), int(5e6 * scale)
    columns = {"y": (rng.random(n_rows) < 0.2).astype(np.int8)}
    for name, size in zip(_COLUMNS, _SIZES, strict=True):
        values = pl.Series([f"v{value:08x}" for value in rng.choice(2**32, size, replace=False)])
        columns[name] = values.gather((size * rng.random(n_rows) ** 3).astype(int))
    return pl.DataFrame(columns)


def payments(scale: float) -> pl.DataFrame:
    rng, n_rows = np.random.default_rng(0), int(1.3e6 * scale)
    seconds = np.sort(rng.integers(0, 136 * 86_400, n_rows))
    return pl.DataFrame(
        {
            "at": (np.datetime64("2024-01-01", "s") + seconds).astype("M8[us]"),
            "card": rng.integers(0, int(5_000 * scale), n_rows),
            "shop": rng.integers(0, int(10_000 * scale), n_rows),
            "amount": rng.lognormal(3.5, 1, n_rows).round(2),
        }
    )


def reviews(scale: float) -> pl.DataFrame:
    texts = corpora.reviews()
    return pl.DataFrame({"text": texts * int(scale) or texts[:: round(1 / scale)]})


def _same_counts() -> None:
    theirs = pl.read_parquet("theirs.parquet").filter(feature="c2")
    counter = countwise.load("ours.cw").counter_
    rows = dict.fromkeys(_COLUMNS, theirs["value"])
    ones = counter.transform(rows)[:, [*counter.get_feature_names_out()].index("c2_Class001_Count")]
    np.testing.assert_array_equal(ones, theirs["y"])


def _same_means() -> None:
    """The two draw other folds, so only the means of their features agree."""
    ours, theirs = (pl.scan_parquet(f"{name}.parquet").mean() for name in ("ours", "theirs"))
    np.testing.assert_allclose(ours.collect(), theirs.collect(), rtol=0.01, atol=0.01)


def _same_features() -> None:
    ours, theirs = (pl.read_parquet(f"{name}.parquet", n_rows=10**6) for name in ("ours", "theirs"))
    np.testing.assert_allclose(ours[theirs.columns], theirs, rtol=1e-6)


def _same_matrix() -> None:
    assert abs(load_npz("ours.npz") - load_npz("theirs.npz")).max() < 1e-12


class Job(NamedTuple):
    ours: str
    peer: str
    rows: Callable[[float], pl.DataFrame]
    suffix: str
    check: Callable[[], None]


_JOBS = {
    "build": Job(
        f"build DATA {_CATEGORIES} -o ours.cw",
        f"build.py DATA theirs.parquet {' '.join(_COLUMNS)}",
        clicks,
        "csv",
        _same_counts,
    ),
    "featurize": Job(
        f"featurize DATA {_CATEGORIES} -o ours.parquet",
        f"featurize.py DATA theirs.parquet {' '.join(_COLUMNS)}",
        clicks,
        "csv",
        _same_means,
    ),
    "history": Job(
        f"featurize DATA {_HISTORY} -o ours.parquet",
        "history.py DATA theirs.parquet card shop",
        payments,
        "parquet",
        _same_features,
    ),
    "text": Job(
        "featurize DATA --text text --no-whole-words --no-split-cjk -o ours.npz",
        "text.py DATA theirs.npz",
        reviews,
        "csv",
        _same_matrix,
    ),
}


def run_process(arguments: list[str]) -> tuple[float, float]:
    """Its seconds, and the peak of its memory in MB."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", _MEASURED, sys.executable, *arguments]
    done = subprocess.run(command, check=True, capture_output=True, env=environment)
    seconds, kilobytes = map(float, done.stdout.split()[-2:])
    return seconds, kilobytes / 1000


def compare(title: str, ours: list[str], theirs: list[str], runs: int) -> None:
    """The two take turns. The first turn compiles and fills the caches, and is left out."""
    turns = np.array([(run_process(ours), run_process(theirs)) for _ in range(runs + 1)][1:])
    (own, own_size), (peer, peer_size) = np.median(turns, axis=0)
    ratios = turns[:, 1, 0] / turns[:, 0, 0]
    print(
        f"{title:<16}{own:7.2f} s against {peer:6.2f} s: {peer / own:.2f}x ({ratios.min():.2f} to "
        f"{ratios.max():.2f}); {own_size:,.0f} MB against {peer_size:,.0f}",
        flush=True,
    )


def run(name: str, job: Job, scale: float, runs: int) -> None:
    data = Path(f"{job.rows.__name__}-{scale:g}.{job.suffix}")
    if not data.exists():
        getattr(job.rows(scale), f"write_{job.suffix}")(data)
    for output in (*Path().glob("ours.*"), *Path().glob("theirs.*")):
        output.unlink()
    ours, (script, *theirs) = (c.replace("DATA", data.name).split() for c in (job.ours, job.peer))
    compare(f"{name} x{scale:g}", ["-m", "countwise", *ours], [str(_PEERS / script), *theirs], runs)
    job.check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*_JOBS, "start"], default=[*_JOBS, "start"])
    parser.add_argument("--scales", nargs="+", type=float, default=[0.1, 1])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="Keep the generated files here.")
    options = parser.parse_args()
    print_machine(["polars", "pyarrow", "scikit-learn"])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(options.folder or scratch)
        for name in (name for name in _JOBS if name in options.only):
            for scale in options.scales:
                run(name, _JOBS[name], scale, options.runs)
    if "start" in options.only:
        os.chdir(_PEERS.parent)
        homes = "countwise.text", "sklearn.feature_extraction.text"
        compare("start", *(["-c", _SMALL_FIT.format(home)] for home in homes), options.runs)


if __name__ == "__main__":
    main()
