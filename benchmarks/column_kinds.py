"""What bins, parents and lists add to `auto()` on real columns, by LightGBM's test log loss.

    python -m benchmarks.column_kinds

The splits and the trees are those of `benchmarks.accuracy`.
"""

from functools import partial

import numpy as np

from benchmarks.accuracy import lightgbm_on, scored
from benchmarks.public_tables import PUBLIC
from countwise import CountFeaturizer

# The table, the columns concerned, and the parameters without and with.
CASES = [
    ("stops", ["lat", "long"], {"bins": None}, {"bins": {"lat": 32, "long": 32}}),
    ("loans", PUBLIC["loans"].numbers.split(), {"bins": None}, {}),
    ("wages", ["occ10", "occrecode"], {}, {"parents": {"occ10": "occrecode"}}),
    ("lectures", ["d", "dept"], {}, {"parents": {"d": "dept"}}),
    ("movies", ["movieId", "genres"], {}, {"parents": {"movieId": "genres"}}),
    ("movies", ["genres"], {}, {"separators": {"genres": "|"}}),
]


def mean_loss(X, y, params):
    contender = partial(lightgbm_on, partial(CountFeaturizer.auto, n_jobs=1, **params))
    return np.mean([scored(contender, X, y, seed)[0] for seed in range(3)])


def main():
    print(f"{'':56}  those columns alone  the whole table")
    for name, columns, *settings in CASES:
        X, y = PUBLIC[name].read()
        changes = [
            " -> ".join(f"{mean_loss(table, y, params):.4f}" for params in settings)
            for table in (X[columns], X)
        ]
        print(f"{name:9} {settings[1] or 'bins'!s:46}  {changes[0]:19}  {changes[1]}", flush=True)


if __name__ == "__main__":
    main()
