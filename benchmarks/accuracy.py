"""The test log loss of LightGBM on each encoding of a table, and of CatBoost on the raw table.

    python -m benchmarks.accuracy
    python -m benchmarks.accuracy FILE --label COLUMN [--columns A B ...] [--rows N]

Every contender gets the same stratified 75/25 splits. Without a file the table is generated.
"""

import argparse
import time
from functools import partial

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from benchmarks.harness import print_machine
from benchmarks.tables import add_table_arguments, read_table, skewed_table
from countwise import CountFeaturizer

LEAN = ("log_odds", "total")
ENCODERS = {
    "TargetEncoder": TargetEncoder,
    "countwise, default": CountFeaturizer,
    "countwise, Studio's defaults": CountFeaturizer.studio,
    "countwise, crosses=2, log_odds and total": partial(CountFeaturizer, crosses=2, features=LEAN),
    "countwise, crosses=3, log_odds and total": partial(CountFeaturizer, crosses=3, features=LEAN),
}


def lightgbm_on(encoder, seed):
    trees = LGBMClassifier(
        n_estimators=300,
        learning_rate=0.03,
        num_leaves=31,
        colsample_bytree=0.5,
        min_child_samples=50,
        max_bin=63,
        random_state=seed,
        verbose=-1,
    )
    return make_pipeline(encoder(), trees)


def catboost_on(columns, seed):
    quiet = {"verbose": False, "allow_writing_files": False}
    return CatBoostClassifier(iterations=500, cat_features=columns, random_seed=seed, **quiet)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_table_arguments(parser)
    parser.add_argument("--rows", type=int, default=100_000, help="sample at most this many")
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    X, y = read_table(arguments) if arguments.file else skewed_table(arguments.rows)
    kept = np.sort(np.random.default_rng(0).permutation(len(y))[: arguments.rows])
    X, y = X.iloc[kept].astype(object), y[kept]
    models = {name: partial(lightgbm_on, encoder) for name, encoder in ENCODERS.items()}
    models["CatBoost, 500 trees"] = partial(catboost_on, list(X))
    print_machine(["countwise", "scikit-learn", "lightgbm", "catboost"])
    print(f"\n{len(y):,} rows x {X.shape[1]}\n{'':42}  log loss  seconds  each split")
    for name, make in models.items():
        losses, start = [], time.perf_counter()
        for seed in range(arguments.splits):
            train, test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=seed)
            losses.append(log_loss(y_test, make(seed).fit(train, y_train).predict_proba(test)))
        seconds = (time.perf_counter() - start) / arguments.splits
        each = " ".join(f"{loss:.4f}" for loss in losses)
        print(f"{name:42}  {np.mean(losses):8.4f}  {seconds:7.1f}  {each}", flush=True)


if __name__ == "__main__":
    main()
