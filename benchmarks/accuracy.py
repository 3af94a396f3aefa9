"""The test log loss of LightGBM on each encoding of a table, and of CatBoost on the raw table.

    python -m benchmarks.accuracy [--tables NAME ...]
    python -m benchmarks.accuracy FILE --label COLUMN [--columns A B ...] [--rows N]

Every contender gets the same stratified 75/25 splits, and one thread. The time is the CPU time of
an encoder's fit_transform, or of CatBoost's training. Without a file, the tables are public ones
and a generated one.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import TargetEncoder

from benchmarks.harness import print_machine
from benchmarks.public_tables import PUBLIC, sampled
from benchmarks.tables import add_table_arguments, read_table, skewed_table
from countwise import CountFeaturizer

LEAN = ("log_odds", "total")
ENCODERS = {
    "TargetEncoder": partial(TargetEncoder, target_type="binary"),
    "countwise, default": partial(CountFeaturizer, n_jobs=1),
    "countwise, Studio's defaults": partial(CountFeaturizer.studio, n_jobs=1),
    "countwise, crosses=2": partial(CountFeaturizer, crosses=2, features=LEAN, n_jobs=1),
    "countwise, crosses=3": partial(CountFeaturizer, crosses=3, features=LEAN, n_jobs=1),
    "countwise, auto": partial(CountFeaturizer.auto, n_jobs=1),
}
CATBOOST = "CatBoost, 500 trees"


def lightgbm_on(make_encoder, seed, train, test, y_train):
    """The predictions for the test rows, and the seconds that count."""
    trees = LGBMClassifier(
        n_estimators=300,
        learning_rate=0.03,
        num_leaves=31,
        colsample_bytree=0.5,
        min_child_samples=50,
        max_bin=63,
        random_state=seed,
        verbose=-1,
        n_jobs=1,
    )
    make_encoder().fit_transform(train[:2000], y_train[:2000])  # loads the compiled kernels
    encoder, start = make_encoder(), time.process_time()
    features = encoder.fit_transform(train, y_train)
    seconds = time.process_time() - start
    return trees.fit(features, y_train).predict_proba(encoder.transform(test)), seconds


def catboost(seed, train, test, y_train):
    """It gets measurements as numbers."""
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    categories = [name for name in train if train[name].dtype == object]
    trees = CatBoostClassifier(iterations=500, cat_features=categories, random_seed=seed, **quiet)
    start = time.process_time()
    trees.fit(train, y_train)
    seconds = time.process_time() - start
    return trees.predict_proba(test), seconds


def scored(contender, X, y, seed):
    train, test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=seed)
    predictions, seconds = contender(seed, train, test, y_train)
    return log_loss(y_test, predictions), seconds


def tables(arguments):
    if arguments.file:
        X, y = read_table(arguments)
        yield Path(arguments.file).stem, *sampled(X.astype(object), y, arguments.rows)
        return
    for name in arguments.tables:
        if name == "generated":
            X, y = skewed_table(30_000)
            yield name, X.astype(object), y
        else:
            yield name, *PUBLIC[name].read()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_table_arguments(parser)
    names = [*PUBLIC, "generated"]
    parser.add_argument("--tables", nargs="+", choices=names, default=names)
    parser.add_argument("--rows", type=int, default=100_000, help="of a file, at most this many")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a JSON file in which to keep CatBoost's results")
    arguments = parser.parse_args()
    keep = arguments.keep
    kept = json.loads(keep.read_text()) if keep and keep.exists() else {}
    contenders = {name: partial(lightgbm_on, encoder) for name, encoder in ENCODERS.items()}
    print_machine(["countwise", "scikit-learn", "lightgbm", "catboost"])
    for table, X, y in tables(arguments):
        title = f"{table}, {len(y):,} rows x {X.shape[1]}"
        print(f"\n{title:36}  log loss  seconds  each split")
        for name, contender in (contenders | {CATBOOST: catboost}).items():
            results = kept.setdefault(title, []) if name == CATBOOST else []
            results += [scored(contender, X, y, s) for s in range(len(results), arguments.splits)]
            losses, seconds = np.transpose(results[: arguments.splits])
            each = " ".join(f"{loss:.4f}" for loss in losses)
            print(f"{name:36}  {losses.mean():8.4f}  {seconds.mean():7.2f}  {each}", flush=True)
        if keep:
            keep.write_text(json.dumps(kept))


if __name__ == "__main__":
    main()
