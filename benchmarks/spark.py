"""countwise.spark beside Spark ML, on one cluster of two executors and the same Parquet files.

    python -m benchmarks.spark [--documents N] [--rows N]

Each job runs once on a sample first, so that no contender pays for starting workers. A
transform's output is computed in full and thrown away.
"""

import argparse
import os
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from pyspark.ml import Pipeline, feature
from pyspark.sql import SparkSession

import countwise.spark
from benchmarks.harness import print_machine
from benchmarks.tables import skewed_table
from countwise import CountFeaturizer, TfidfVectorizer


def documents(count, rng):
    """Texts of 150 words each, drawn by Zipf's law from 100,000."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(
        ["".join(rng.choice(letters, n)) for n in rng.integers(2, 10, 100_000)], object
    )
    shares = 1 / np.arange(1, len(words) + 1)
    drawn = rng.choice(words, (count, 150), p=shares / shares.sum())
    return pd.DataFrame({"text": [" ".join(row) for row in drawn]})


def spark_text(frame):
    stages = [
        feature.Tokenizer(inputCol="text", outputCol="words"),
        feature.CountVectorizer(inputCol="words", outputCol="counts"),
        feature.IDF(inputCol="counts", outputCol="features"),
    ]
    model = Pipeline(stages=stages).fit(frame)
    return model, lambda: model.transform(frame).select("features")


def our_text(frame):
    model = countwise.spark.fit(TfidfVectorizer(), frame)
    return model, lambda: countwise.spark.transform(model, frame).select("features")


def same_terms(theirs, ours):
    frequencies = dict(zip(theirs.stages[1].vocabulary, theirs.stages[2].idf, strict=True))
    np.testing.assert_allclose(
        [frequencies.pop(t) + 1 for t in ours.get_feature_names_out()], ours.idf_
    )
    assert not frequencies


def spark_categories(frame):
    names = [name for name in frame.columns if name != "y"]
    codes, rates = ([f"{name}_{kind}" for name in names] for kind in ("code", "rate"))
    stages = [
        feature.StringIndexer(inputCols=names, outputCols=codes, handleInvalid="keep"),
        feature.TargetEncoder(inputCols=codes, outputCols=rates, labelCol="y", smoothing=1.0),
    ]
    model = Pipeline(stages=stages).fit(frame)
    return model, lambda: model.transform(frame).select(rates)


def our_categories(frame):
    model = countwise.spark.fit(CountFeaturizer(features=["rate"]), frame, label="y")
    return model, lambda: countwise.spark.transform(model, frame).drop(*frame.columns)


def compare(title, frame, contenders):
    print(f"\n{title}\n  {'':10}  fit s  speed  transform s  speed  both")
    results, first = [], None
    for name, fit in contenders.items():
        fit(frame.sample(0.002, seed=0))[1]().write.format("noop").mode("overwrite").save()
        start = time.perf_counter()
        model, transform = fit(frame)
        fitted = time.perf_counter()
        transform().write.format("noop").mode("overwrite").save()
        times = np.array([fitted - start, time.perf_counter() - fitted])
        first = times if first is None else first
        speeds = first / times
        print(
            f"  {name:10}  {times[0]:5.1f}  {speeds[0]:4.1f}x  {times[1]:11.1f}  {speeds[1]:4.1f}x"
            f"  {first.sum() / times.sum():3.1f}x",
            flush=True,
        )
        results.append((model, transform))
    return results


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--documents", type=int, default=500_000)
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    print_machine(["countwise", "pyspark"])
    with tempfile.TemporaryDirectory() as folder:
        texts = documents(arguments.documents, np.random.default_rng(0))
        texts.to_parquet(f"{folder}/text", row_group_size=len(texts) // 16)
        X, y = skewed_table(arguments.rows)
        X.assign(y=y).to_parquet(f"{folder}/categories", row_group_size=len(y) // 16)
        del texts, X
        os.environ.update(
            PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_WORKER_DIR=folder
        )
        settings = {
            "spark.driver.memory": "6g",
            "spark.executor.memory": "5g",
            "spark.sql.shuffle.partitions": "8",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        spark = (
            SparkSession.builder.master("local-cluster[2,1,5120]")
            .config(map=settings)
            .getOrCreate()
        )
        spark.sparkContext.setLogLevel("ERROR")
        frame, contenders = (
            spark.read.parquet(f"{folder}/text"),
            {"Spark ML": spark_text, "countwise": our_text},
        )
        (theirs, _), (ours, _) = compare(f"TF-IDF, {frame.count():,} documents", frame, contenders)
        same_terms(theirs, ours)
        frame = spark.read.parquet(f"{folder}/categories")
        contenders = {"Spark ML": spark_categories, "countwise": our_categories}
        (theirs, _), (ours, _) = compare(f"Categories, {len(y):,} rows x 8", frame, contenders)
        rows = theirs.transform(frame.limit(1000)).toPandas()
        np.testing.assert_allclose(rows.filter(like="_rate"), 1 - ours.transform(rows), atol=1e-9)
        print("\nThe outputs agree.")
        spark.stop()


if __name__ == "__main__":
    main()
