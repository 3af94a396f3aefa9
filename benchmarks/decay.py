"""How a fixed classifier fares while its counts are updated each day, with and without decay.

python -m benchmarks.decay card_transactions.parquet
"""

import argparse

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score

from countwise import CountFeaturizer

LABEL_DELAY, TRAINING_DAYS, FIRST_TEST_DAY, WEEKS = 7, range(45, 59), 66, 10


def daily_features(days, decay):
    """Each day is described by the table of that morning, which has the labels known by then."""
    counter, features = CountFeaturizer(["CUSTOMER_ID", "TERMINAL_ID"], classes=[0, 1]), {}
    for day in range(LABEL_DELAY + 1, len(days)):
        labelled = days[day - LABEL_DELAY - 1]
        counter.partial_fit(labelled, labelled.TX_FRAUD, decay=decay)
        features[day] = np.column_stack([counter.transform(days[day]), days[day].TX_AMOUNT])
    return features


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the Fraud Detection Handbook's simulated transactions")
    frame = pd.read_parquet(parser.parse_args().file)
    days = [rows for _, rows in frame.groupby(frame.TX_DATETIME.dt.date)]
    print(f"Average precision in each of {WEEKS} weeks")
    for decay in (1, 0.99, 0.93):
        features = daily_features(days, decay)

        def rows_of(some_days, features=features):
            labels = np.concatenate([days[day].TX_FRAUD for day in some_days])
            return np.vstack([features[day] for day in some_days]), labels

        model = LGBMClassifier(
            n_estimators=300, learning_rate=0.03, num_leaves=15, reg_lambda=5, verbose=-1
        )
        model.fit(*rows_of(TRAINING_DAYS))
        weeks = (rows_of(range(day, day + 7)) for day in FIRST_TEST_DAY + 7 * np.arange(WEEKS))
        scores = (average_precision_score(y, model.predict_proba(X)[:, 1]) for X, y in weeks)
        print(f"decay {decay:<5}", *(f"{score:.2f}" for score in scores))


if __name__ == "__main__":
    main()
