"""One row at a time: transform_one beside category_encoders' CountTargetEncoder.

python -m benchmarks.serving
"""

import timeit

import numpy as np
from category_encoders import CountTargetEncoder

from benchmarks.harness import print_machine
from benchmarks.tables import skewed_table
from countwise import CountFeaturizer


def microseconds(function, rows):
    """For one call, from the best of five passes over the rows."""
    passes = timeit.repeat(lambda: [function(row) for row in rows], number=1, repeat=5)
    return min(passes) / len(rows) * 1e6


def main():
    print_machine(["countwise", "category_encoders", "pandas"])
    print(f"\n{'rows counted':>12}  {'values':>9}  CountTargetEncoder µs  transform_one µs  ratio")
    for n_rows in (1_000, 100_000, 2_000_000):
        X, y = skewed_table(n_rows)
        new = X.sample(2000, replace=True, random_state=0)
        ours, theirs = CountFeaturizer().fit(X, y), CountTargetEncoder().fit(X.astype(object), y)
        dicts, frames = new.to_dict("records"), [new[i : i + 1].astype(object) for i in range(10)]
        np.testing.assert_array_equal([ours.transform_one(d) for d in dicts], ours.transform(new))
        slow, fast = microseconds(theirs.transform, frames), microseconds(ours.transform_one, dicts)
        values = X.nunique().sum()
        print(f"{n_rows:12,}  {values:9,}  {slow:21,.0f}  {fast:16.1f}  {slow / fast:4.0f}x")


if __name__ == "__main__":
    main()
