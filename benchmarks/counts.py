"""CountFeaturizer beside scikit-learn's TargetEncoder and a hand-written Polars join.

python -m benchmarks.counts
python -m benchmarks.counts FILE --label COLUMN [--columns A B ...]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import RUNS, Contender, measure, print_machine, print_table
from benchmarks.tables import OF_CLICKS, add_table_arguments, read_table, skewed_table

FOLDS = 5


def target_encoder(**params):
    from sklearn.preprocessing import TargetEncoder

    return lambda data: TargetEncoder(**params).fit_transform(*data)


def count_featurizer(**params):
    from countwise import CountFeaturizer

    return lambda data: CountFeaturizer(**params).fit_transform(*data)


def polars_join():
    """The default features out of fold: a group-by for each column, joined back to the rows."""
    import polars as pl

    def run(data):
        X, y = data
        folds = np.random.default_rng(0).integers(0, FOLDS, len(y))
        rows = pl.from_pandas(X).lazy().with_columns(_y=y, _fold=folds)
        share, scale, queries = 1 - y.mean(), FOLDS / (FOLDS - 1), []
        for name in X:
            sums = rows.group_by(name, "_fold").agg(_n0=(1 - pl.col("_y")).sum(), _n1=pl.sum("_y"))
            n0, n1 = (pl.col(n).sum().over(name) - pl.col(n) for n in ("_n0", "_n1"))
            features = {
                f"{name}_0": n0 * scale,
                f"{name}_1": n1 * scale,
                f"{name}_log_odds": ((n0 + share) / (n1 + 1 - share)).log(),
                f"{name}_backoff": (n0 + n1 == 0).cast(pl.Float64),
            }
            table = sums.select(name, "_fold", **features)
            joined = rows.join(
                table, [name, "_fold"], "left", nulls_equal=True, maintain_order="left"
            )
            queries.append(joined.select(*features))
        return pl.concat(pl.collect_all(queries), how="horizontal")

    return run


def check_agreement(X, y):
    """With the same smoothing, TargetEncoder's number is our rate, and Polars counts as we do."""
    from sklearn.model_selection import PredefinedSplit
    from sklearn.preprocessing import TargetEncoder

    from countwise import CountFeaturizer

    theirs = TargetEncoder(smooth=1.0).fit(X, y).transform(X)
    ours = CountFeaturizer(features=["rate"]).fit(X, y).transform(X)
    np.testing.assert_allclose(1 - ours, theirs, atol=1e-12)
    folds = PredefinedSplit(np.random.default_rng(0).integers(0, FOLDS, len(y)))
    ours = CountFeaturizer(cv=folds).fit_transform(X, y)
    # The join takes its prior and its scale from all rows, and we take them fold by fold.
    np.testing.assert_allclose(ours, polars_join()((X, y)).to_numpy(), rtol=0.05, atol=0.1)
    print(f"The outputs agree on {len(y):,} rows.")


def compare(title, X, y, contenders, runs):
    sample = X[:30_000], y[:30_000]
    print_table(f"{title}, {len(y):,} rows", measure(contenders, (X, y), sample, runs))


def other_types(X):
    """The same table in each type of column."""
    ids = X.apply(lambda column: column.factorize()[0] * 7919 % 100_000_007)
    yield "integers", ids
    yield "floats", ids / 8 + 0.01
    yield "categoricals", X.astype("category")
    yield "Python strings", X.astype(object)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_table_arguments(parser)
    parser.add_argument("--rows", type=int, default=2_000_000, help="of generated data")
    parser.add_argument("--runs", type=int, default=RUNS, help="of each contender")
    parser.add_argument("--rivals", action="store_true", help="also one thread, and Polars")
    parser.add_argument("--all", action="store_true", help="also other types, few rows and ids")
    arguments = parser.parse_args()
    X, y = read_table(arguments) if arguments.file else skewed_table(arguments.rows, 0, OF_CLICKS)
    print_machine(["countwise", "scikit-learn", "pandas", "polars"])
    check_agreement(X[:100_000], y[:100_000])
    pair = [Contender("TargetEncoder", target_encoder), Contender("countwise", count_featurizer)]
    others = [Contender("countwise, float32", partial(count_featurizer, dtype=np.float32))]
    if arguments.rivals:
        others += [
            Contender("countwise, 1 thread", partial(count_featurizer, n_jobs=1), 1),
            Contender("Polars join", polars_join),
            Contender("Polars join, 1 thread", polars_join, 1),
        ]
    distinct = X.nunique()
    title = f"{X.shape[1]} columns of {distinct.min():,} to {distinct.max():,} distinct strings"
    compare(title, X, y, pair + others, arguments.runs)
    if not arguments.all:
        return
    part, labels = X[: len(y) // 4], y[: len(y) // 4]
    ids = pd.DataFrame({"id": np.random.default_rng(0).permutation(len(labels)).astype(str)})
    for name, table in [*other_types(part), ("a unique id", ids)]:
        compare(name, table, labels, pair, arguments.runs)
    few = X[:100].astype(object).astype("string")  # a slice would pickle with all its buffers
    compare("strings", few, y[:100], pair, arguments.runs)


if __name__ == "__main__":
    main()
