"""The test accuracy of LogisticRegression, with no scaler, on TF-IDF beside each encoding.

    python -m benchmarks.linear FILE --label COLUMN --text COLUMN --columns A B ...

Every contender gets the same random 75/25 splits.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from countwise import CountFeaturizer, TfidfVectorizer

ENCODERS = {
    "OneHotEncoder": OneHotEncoder(handle_unknown="ignore"),
    "countwise, default": CountFeaturizer(),
    "countwise, log_counts and rate": CountFeaturizer(features=["log_counts", "rate"]),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("file", help="a Parquet or CSV file")
    parser.add_argument("--label", required=True)
    parser.add_argument("--text", required=True)
    parser.add_argument("--columns", nargs="+", required=True, help="the categories")
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    path = arguments.file
    table = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path, dtype=str)
    X, y = table[[arguments.text, *arguments.columns]].fillna(""), table[arguments.label]
    splits = ShuffleSplit(arguments.splits, test_size=0.25, random_state=0)
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"{'':32}  max_iter  accuracy  iterations")
    for name, encoder in ENCODERS.items():
        parts = (TfidfVectorizer(), arguments.text), (encoder, arguments.columns)
        for most in (100, 1000):
            features = make_column_transformer(*parts, sparse_threshold=1)
            model = make_pipeline(features, LogisticRegression(max_iter=most))
            runs = cross_validate(model, X, y, cv=splits, return_estimator=True)
            steps = np.mean([fitted[-1].n_iter_ for fitted in runs["estimator"]])
            print(
                f"{name:32}  {most:8}  {runs['test_score'].mean():8.3f}  {steps:10.0f}", flush=True
            )


if __name__ == "__main__":
    main()
