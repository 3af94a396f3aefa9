"""Serving one row of eight columns: a serving file, the model, a dict and a TargetEncoder.

python -m benchmarks.serving [--keys N]
"""

import argparse
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.preprocessing import TargetEncoder

from benchmarks.harness import print_machine
from benchmarks.tables import skewed_table
from countwise import CountFeaturizer

COLUMNS = list("abcdefgh")
WORKERS = 8

# Each defines `serve(row)` in a new process.
CONTENDERS = {
    "serving file": "from countwise.serving import load; serve = load('model.cws').transform_one",
    "countwise.load": "import countwise; serve = countwise.load('model.cw').transform_one",
    "pickled dict": (
        "import pickle; tables = pickle.load(open('dicts.pickle', 'rb'));"
        "serve = lambda row: [x for c in row for x in tables[c].get(row[c], (0, 0, 0, 1))]"
    ),
    "TargetEncoder, joblib": (
        "import joblib; encoder = joblib.load('encoder.joblib');"
        "serve = lambda row: encoder.transform([list(row.values())])"
    ),
}
WORKER = """
import json, sys, time
rows = json.load(open('rows.json'))
{setup}
serve(rows[0])
print(flush=True)
seconds, start = [], time.perf_counter()
for row in rows:
    before = time.perf_counter()
    serve(row)
    seconds.append(time.perf_counter() - before)
    if before - start > 2:
        break
print(sorted(seconds)[len(seconds) // 2], flush=True)
sys.stdin.read()
"""


def write_models(n_keys):
    n_rows, rng = n_keys // len(COLUMNS), np.random.default_rng(0)
    X = pd.DataFrame({c: [f"{c}{i:015x}" for i in rng.permutation(n_rows)] for c in COLUMNS})
    y = rng.integers(0, 2, n_rows)
    model = CountFeaturizer().fit(X, y)
    model.export_serving("model.cws")
    model.save("model.cw")
    features = np.split(model.transform(X), len(COLUMNS), axis=1)
    dicts = {
        c: dict(zip(X[c], map(tuple, f.tolist()), strict=True))
        for c, f in zip(COLUMNS, features, strict=True)
    }
    Path("dicts.pickle").write_bytes(pickle.dumps(dicts))
    joblib.dump(TargetEncoder().fit(X.to_numpy(object), y), "encoder.joblib")
    Path("rows.json").write_text(
        json.dumps(X.sample(5000, replace=True, random_state=0).to_dict("records"))
    )


def started(setup):
    command = [sys.executable, "-c", WORKER.format(setup=setup)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def first_answer_and_row(setup):
    start = time.perf_counter()
    with started(setup) as worker:
        worker.stdout.readline()
        first = time.perf_counter() - start
        return first, float(worker.stdout.readline()), megabytes(worker)


def megabytes(worker):
    """A process's share of the memory that it uses: a page that n processes map counts 1/n."""
    lines = Path(f"/proc/{worker.pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1000


def shared_megabytes():
    """Of workers that have each read the whole file."""
    setup = CONTENDERS["serving file"].replace("'model.cws'", "'model.cws', verify=True")
    workers = [started(setup) for _ in range(WORKERS)]
    for worker in workers:
        worker.stdout.readline()
    total = sum(map(megabytes, workers))
    for worker in workers:
        worker.communicate()
    return total


def beside_category_encoders():
    """Each row comes once, from the same distribution as the counted ones."""
    from category_encoders import CountTargetEncoder

    X, y = skewed_table(102_000)
    X, y, new = X[:100_000].astype(object), y[:100_000], X[100_000:].astype(object)
    ours, theirs = CountFeaturizer().fit(X, y), CountTargetEncoder().fit(X, y)
    dicts, frames = new.to_dict("records"), [new[i : i + 1] for i in range(200)]
    slow, fast = median_seconds(theirs.transform, frames), median_seconds(ours.transform_one, dicts)
    np.testing.assert_array_equal(list(map(ours.transform_one, dicts)), ours.transform(new))
    print(f"\ntransform_one: {fast * 1e6:.1f} µs, {slow / fast:.0f}x category_encoders' one row")


def median_seconds(function, rows):
    seconds = []
    for row in rows:
        start = time.perf_counter()
        function(row)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000_000)
    n_keys = parser.parse_args().keys
    print_machine(["countwise", "scikit-learn", "numpy", "category_encoders"])
    beside_category_encoders()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_models(n_keys)
        print(f"\n{n_keys:,} keys; the median of three alternating runs")
        print(f"{'':24}first answer s   one row µs   process MB")
        runs = [list(map(first_answer_and_row, CONTENDERS.values())) for _ in range(3)]
        for name, results in zip(CONTENDERS, zip(*runs, strict=True), strict=True):
            first, row, size = map(statistics.median, zip(*results, strict=True))
            print(f"{name:24}{first:14.2f}{row * 1e6:13,.1f}{size:13,.0f}")
        size = Path("model.cws").stat().st_size / 1e6
        print(f"The file has {size:,.0f} MB; {WORKERS} workers take {shared_megabytes():,.0f} MB.")


if __name__ == "__main__":
    main()
