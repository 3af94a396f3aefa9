"""CountFeaturizer beside scikit-learn's TargetEncoder and a hand-written Polars join.

python -m benchmarks.counts
python -m benchmarks.counts FILE --label COLUMN [--columns A B ...]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import Contender, measure, print_machine, print_table
from benchmarks.tables import add_table_arguments, read_table, skewed_table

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


def compare(title, X, y, contenders):
    sample = X[:2000], y[:2000]
    print_table(title, measure(contenders, (X, y), sample))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_table_arguments(parser)
    parser.add_argument("--rows", type=int, default=2_000_000, help="of generated data")
    parser.add_argument(
        "--all", action="store_true", help="also small work, scaling and hard cases"
    )
    arguments = parser.parse_args()
    X, y = read_table(arguments) if arguments.file else skewed_table(arguments.rows)
    print_machine(["countwise", "scikit-learn", "pandas", "polars"])
    check_agreement(X[:200_000], y[:200_000])
    peer = Contender("TargetEncoder", target_encoder)
    ours = Contender("countwise", count_featurizer)
    contenders = [
        peer,
        ours,
        Contender("countwise, 1 thread", partial(count_featurizer, n_jobs=1), 1),
        Contender("countwise, log-odds only", partial(count_featurizer, features=["log_odds"])),
        Contender("Polars join", polars_join),
        Contender("Polars join, 1 thread", polars_join, 1),
    ]
    distinct = f"{X.nunique().min():,} to {X.nunique().max():,} distinct values"
    compare(f"fit_transform, {len(y):,} rows x {X.shape[1]}, {distinct}", X, y, contenders)
    if not arguments.all:
        return
    for rows in (100, 10_000, len(y) // 10):
        compare(f"{rows:,} rows", X[:rows], y[:rows], [peer, ours])
    part, labels = X[: len(y) // 4], y[: len(y) // 4]
    ids = pd.DataFrame({"id": np.random.default_rng(0).permutation(len(labels)).astype(str)})
    hard_cases = {
        "Python strings": part.astype(object),
        "integers": part.apply(lambda column: column.factorize()[0]),
        "floats": part.apply(lambda column: column.factorize()[0] / 8),
        "a unique id": ids,
    }
    for name, table in hard_cases.items():
        compare(f"{name}, {len(labels):,} rows", table, labels, [peer, ours])


if __name__ == "__main__":
    main()
