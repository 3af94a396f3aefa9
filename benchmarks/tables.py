"""Tables of categories for the benchmarks: generated, or the user's own."""

import numpy as np
import pandas as pd

CARDINALITIES = [30, 100, 1_000, 5_000, 20_000, 100_000, 300_000, 1_000_000]
OF_CLICKS = [7, 300, 8_000, 100_000, 1_000_000, 5_000_000]


def skewed_table(n_rows, seed=0, cardinalities=CARDINALITIES):
    """Columns of strings with Zipf's frequencies, and a label that they hint at."""
    rng = np.random.default_rng(seed)
    columns, score = {}, np.full(n_rows, -2.0)
    for i, size in enumerate(cardinalities):
        shares = 1 / np.arange(1, size + 1)
        drawn = rng.choice(size, n_rows, p=shares / shares.sum())
        values = pd.array(
            [f"{value:08x}" for value in rng.choice(2**32, size, replace=False)], "string"
        )
        columns[f"c{i}"] = values.take(drawn)
        score += rng.normal(0, 0.4, size)[drawn]
    return pd.DataFrame(columns), (rng.random(n_rows) < 1 / (1 + np.exp(-score))).astype(np.int64)


def add_table_arguments(parser):
    parser.add_argument("file", nargs="?", help="a Parquet or CSV file")
    parser.add_argument("--label", help="a column of two classes, or of numbers with --above")
    parser.add_argument("--above", type=float, help="the label is whether the column exceeds this")
    parser.add_argument("--columns", nargs="+", help="the categories; by default all the others")


def read_table(arguments):
    """The categories as strings, and the label as 0 and 1. Rows without a label are left out."""
    path = arguments.file
    table = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path, dtype=str)
    if arguments.label not in table:
        raise SystemExit(f"Pass --label with one of {list(table)}.")
    table = table.dropna(subset=arguments.label)
    y = table.pop(arguments.label)
    y = y if arguments.above is None else y.astype(float) > arguments.above
    if y.nunique() != 2:
        raise SystemExit(f"The label has {y.nunique()} values, and this benchmark needs two.")
    X = table[arguments.columns or list(table)].astype("string").fillna("(missing)")
    return X.reset_index(drop=True), y.factorize(sort=True)[0]
