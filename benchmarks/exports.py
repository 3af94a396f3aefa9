"""Whether the serving file, SQL and ONNX give `transform`'s numbers on a Parquet file of yours.

python -m benchmarks.exports FILE --label COLUMN [--text COLUMN] CATEGORY...
"""

import argparse
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx

import countwise.onnx
import countwise.serving
from countwise import CountFeaturizer, TableFeaturizer


def through_serving(model, rows, folder):
    model.export_serving(folder / "model.cws")
    return countwise.serving.load(folder / "model.cws").transform(rows).toarray()


def through_sql(counter, rows, folder):
    counter.export_sql(folder, dialect="duckdb")
    database = duckdb.connect()
    database.register("rows", rows.assign(place=range(len(rows))))
    database.execute((folder / "tables.sql").read_text())
    found = database.execute((folder / "query.sql").read_text()).df().sort_values("place")
    return found[counter.get_feature_names_out()].to_numpy()


def through_onnx(counter, rows):
    rows = rows.astype({name: object for name in rows if rows[name].dtype.kind == "O"})
    session = onnxruntime.InferenceSession(to_onnx(counter, rows[:1]).SerializeToString())
    inputs = zip(session.get_inputs(), rows, strict=True)
    return session.run(None, {given.name: rows[[name]].to_numpy() for given, name in inputs})[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("categories", nargs="+")
    parser.add_argument("--label", required=True)
    parser.add_argument("--text", action="append", default=[])
    given = parser.parse_args()
    frame, counter = (
        pd.read_parquet(given.file),
        CountFeaturizer(crosses=2, garbage_bin_threshold=3),
    )
    model = TableFeaturizer(given.text, given.categories, label=given.label, counter=counter)
    model.fit(frame[::2])
    new = frame[-3000:].reset_index(drop=True)
    keys, counts = new[given.categories], model.counter_.transform(new)
    with tempfile.TemporaryDirectory() as folder:
        results = {
            "serving file": (
                through_serving(model, new, Path(folder)),
                model.transform(new).toarray(),
            ),
            "SQL on DuckDB": (through_sql(model.counter_, keys, Path(folder)), counts),
            "ONNX, in float32": (through_onnx(model.counter_, keys), counts.astype(np.float32)),
        }
    for name, (found, expected) in results.items():
        print(f"{name}: {(found != expected).sum():,} of {expected.size:,} numbers differ")


if __name__ == "__main__":
    main()
