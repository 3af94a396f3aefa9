"""The bytes that one distinct value costs: in memory, in a Spark shuffle and in a model file.

python -m benchmarks.sizes
"""

import pickle
import tempfile
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from countwise.categorical.model import CountModel
from countwise.protocol import Batch

COUNTS = (1_100_000, 1_500_000, 2_000_000)  # tables grow in leaps, so the cost varies


def bytes_per_key(count, cv):
    """For keys of 16 characters and two classes, counted in batches."""
    ids = np.arange(count)
    keys = pa.array([f"{i:016x}" for i in range(count)])
    counter = CountModel(cv=cv, classes=[0, 1])
    spec = counter.spec(
        SimpleNamespace(columns=["key"], labels_are_typed=True, holds_lists=lambda _: False),
        training=True,
    )
    pieces = np.array_split(ids, 20)
    tracemalloc.start()
    table = spec.empty()
    for i in pieces:
        spec.addition(Batch({"key": keys.take(i)}, i % 2, fold_ids=i))(table)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    shuffled = sum(section.get().nbytes for section in table.sections())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cw")
        counter.with_table(table).save(path)
        return (
            np.array([held, peak, shuffled, len(pickle.dumps(table)), path.stat().st_size]) / count
        )


def main():
    bytes_per_key(100, None)  # compiling is not part of it
    print("The most bytes for each key:   held   peak  shuffled  broadcast  saved")
    for name, cv in (("one table", None), ("five folds", 5)):
        sizes = np.max([bytes_per_key(count, cv) for count in COUNTS], axis=0)
        print("  {:26} {:6.0f} {:6.0f} {:9.0f} {:10.0f} {:6.0f}".format(name, *sizes))


if __name__ == "__main__":
    main()
