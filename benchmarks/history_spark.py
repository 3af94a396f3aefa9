"""History features on Spark, beside Spark's own window functions.

python -m benchmarks.history_spark [FILE] [--times 2] [--hot]
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import countwise.spark
from benchmarks.harness import print_machine
from benchmarks.history import (
    DAYS,
    KEYS,
    LABEL,
    TIME,
    WINDOWED,
    featurizer,
    multiplied,
    transactions,
    window_sql,
)


def window_functions(frame):
    def between(far, near):
        start = "UNBOUNDED" if far is None else far * 86400 - 1
        return f"RANGE BETWEEN {start} PRECEDING AND {near * 86400 + 1} PRECEDING"

    frame.selectExpr("*", f"unix_seconds(timestamp({TIME})) AS seconds").createOrReplaceTempView(
        "t"
    )
    columns = window_sql(between).replace(f"ORDER BY {TIME}", "ORDER BY seconds")
    return frame.sparkSession.sql(f"SELECT {', '.join(frame.columns)}, {columns} FROM t")


def ours(frame):
    history = featurizer(features=WINDOWED, keep=f"{max(DAYS)}d", classes=[0, 1])
    return countwise.spark.fit_transform(history, frame, LABEL)[1]


def check_agreement(frame):
    width = len(frame.columns)
    expected, found = (
        run(frame).toArrow().sort_by("TRANSACTION_ID").to_pandas().iloc[:, width:].to_numpy(float)
        for run in (window_functions, ours)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    print(f"Both give the same {found.shape[1]} columns on {len(found):,} rows.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--times", type=int, default=1, help="multiply the rows and the keys")
    parser.add_argument("--hot", action="store_true", help="give one card half the rows; ours only")
    parser.add_argument("--runs", type=int, default=2)
    args = parser.parse_args()
    rows = multiplied(pq.read_table(args.file) if args.file else transactions(), args.times)
    contenders = {"Spark's window functions": window_functions, "countwise": ours}
    if args.hot:  # Spark adds up each row's window anew, which would take hours
        cards = rows[KEYS[0]].to_numpy() * (np.arange(len(rows)) % 2)
        rows = rows.set_column(rows.column_names.index(KEYS[0]), KEYS[0], pa.array(cards))
        del contenders["Spark's window functions"]
    print_machine(["countwise", "pyspark"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows").mkdir()
        for i, piece in enumerate(np.array_split(np.arange(len(rows)), 4)):
            pq.write_table(rows.take(piece), f"{folder}/rows/{i}.parquet", coerce_timestamps="us")
        os.environ.update(
            PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_WORKER_DIR=folder
        )
        settings = {
            "spark.driver.memory": "4g",
            "spark.executor.memory": "4g",
            "spark.sql.shuffle.partitions": "8",
            "spark.sql.session.timeZone": "UTC",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        builder = SparkSession.builder.master("local-cluster[2,1,4096]").config(map=settings)
        spark = builder.getOrCreate()
        spark.sparkContext.setLogLevel("ERROR")
        frame = spark.read.parquet(f"{folder}/rows")
        check_agreement(frame.where(f"{KEYS[0]} % 40 = 1"))
        for _ in range(args.runs):
            for name, run in contenders.items():
                start = time.perf_counter()
                run(frame).write.format("noop").mode("overwrite").save()
                print(f"  {name:26} {time.perf_counter() - start:6.1f} s", flush=True)
        spark.stop()


if __name__ == "__main__":
    main()
