"""HistoryFeaturizer beside Polars' rolling windows and DuckDB's window SQL.

python -m benchmarks.history [FILE] [--times 10] [--expected FILE]

FILE has the columns of the Fraud Detection Handbook's simulated card transactions. Without one,
the rows are generated. `--expected` checks our numbers against the handbook's own features.
"""

import argparse
from datetime import timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Contender, measure, print_machine, print_table

KEYS, TIME, AMOUNT, LABEL = ["CUSTOMER_ID", "TERMINAL_ID"], "TX_DATETIME", "TX_AMOUNT", "TX_FRAUD"
DAYS, DELAY = (1, 7, 30), 7
WINDOWED = ("total", "mean", "ratio", "counts", "log_odds")  # 36 columns


def featurizer(**params):
    from countwise import HistoryFeaturizer

    windows = [f"{days}d" for days in DAYS]
    return HistoryFeaturizer(
        KEYS, time=TIME, windows=windows, label_delay=f"{DELAY}d", values=[AMOUNT], **params
    )


def ours(**params):
    return lambda rows: featurizer(features=WINDOWED, **params).fit_transform(rows, rows[LABEL])


def polars_windows():
    """`rolling_sum_by` over each key, which is faster than `rolling` with `group_by`."""
    import polars as pl

    delay = timedelta(DELAY)

    def run(rows):
        frame = pl.from_arrow(rows).with_columns(one=pl.lit(1, pl.Int32))
        n_known = frame[TIME].search_sorted(frame[TIME] - delay)
        n_frauds = pl.concat([pl.Series([0]), frame[LABEL].cum_sum()]).gather(n_known)
        good, bad = (n.cast(pl.Float64).clip(0.5) for n in (n_known - n_frauds, n_frauds))
        prior, sums, features = pl.lit(good / (good + bad)), {}, {}

        def rolling(column, key, length, closed="none"):
            name = f"{column} {key} {length} {closed}"
            sums[name] = pl.col(column).rolling_sum_by(TIME, length, closed=closed).over(key)
            return pl.col(name).fill_null(0)

        for key in KEYS:
            for window in map(timedelta, DAYS):
                total = rolling("one", key, window)
                mean = rolling(AMOUNT, key, window) / total
                known, frauds = (
                    rolling(column, key, delay + window) - rolling(column, key, delay, "left")
                    for column in ("one", LABEL)
                )
                log_odds = ((known - frauds + prior) / (frauds + 1 - prior)).log()
                for column in (
                    total,
                    mean,
                    pl.col(AMOUNT) / mean,
                    known - frauds,
                    frauds,
                    log_odds,
                ):
                    features[str(len(features))] = column
        return frame.lazy().with_columns(**sums).select(**features).collect()

    return run


def window_sql(between):
    """The same columns in SQL. `between(far, near)` is a frame that is open at both ends."""

    def frame(key, far, near):
        return f"OVER ({f'PARTITION BY {key}' if key else ''} ORDER BY {TIME} {between(far, near)})"

    def labels(*window):
        return (f"count(CASE WHEN {LABEL} = {k} THEN 1 END) {frame(*window)}" for k in (0, 1))

    good, bad = (f"greatest({count}, 0.5e0)" for count in labels(None, None, DELAY))
    prior, columns = f"{good} / ({good} + {bad})", []
    for key in KEYS:
        for days in DAYS:
            mean = f"avg({AMOUNT}) {frame(key, days, 0)}"
            good, bad = labels(key, DELAY + days, DELAY)
            columns += [f"count(*) {frame(key, days, 0)}", mean, f"{AMOUNT} / nullif({mean}, 0)"]
            columns += [good, bad, f"ln(({good} + {prior}) / ({bad} + 1 - {prior}))"]
    return ", ".join(f"{column} AS f{i}" for i, column in enumerate(columns))


def duckdb_windows():
    import duckdb

    def between(far, near):
        start = "UNBOUNDED" if far is None else f"INTERVAL {far * 86400 - 1} SECONDS"
        return f"RANGE BETWEEN {start} PRECEDING AND INTERVAL {near * 86400 + 1} SECONDS PRECEDING"

    query = f"SELECT {window_sql(between)} FROM rows ORDER BY TRANSACTION_ID"
    return lambda rows: duckdb.sql(query).to_arrow_table()


def transactions(n_rows=1_300_000, seed=0):
    """5,000 cards and 10,000 terminals over 136 days, in whole seconds."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(0, 136 * 86400, n_rows))
    columns = {
        "TRANSACTION_ID": np.arange(n_rows),
        TIME: (np.datetime64("2018-04-01") + seconds.astype("m8[s]")).astype("M8[ns]"),
        KEYS[0]: rng.integers(0, 5_000, n_rows),
        KEYS[1]: rng.integers(0, 10_000, n_rows),
        AMOUNT: rng.gamma(2, 25, n_rows).round(2),
        LABEL: (rng.random(n_rows) < 0.008).astype(np.int64),
    }
    return pa.table(columns)


def multiplied(rows, times):
    """The same days with more cards and terminals, still in time order."""
    columns = {name: rows[name].to_numpy().repeat(times) for name in rows.column_names}
    for key in KEYS:
        columns[key] = columns[key] * times + np.tile(np.arange(times), len(rows))
    return pa.table(columns | {"TRANSACTION_ID": np.arange(len(rows) * times)})


def check_agreement(rows):
    expected = ours()(rows)
    for peer in (polars_windows, duckdb_windows):
        table = pa.table(peer()(rows))
        found = np.column_stack([column.cast(pa.float64()).to_numpy() for column in table.columns])
        found[~np.isfinite(found)] = np.nan
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    print(f"Polars and DuckDB give our {expected.shape[1]} columns on {len(rows):,} rows.")


def check_handbook(rows, path):
    """Its customer windows include the row itself, and its risk is the share of frauds."""
    history = featurizer(features=["total", "sum", "counts"])
    expected, features = pq.read_table(path), history.fit_transform(rows, rows[LABEL])
    places = rows["TRANSACTION_ID"].to_numpy().searchsorted(expected["TRANSACTION_ID"])
    found = dict(zip(history.get_feature_names_out(), features[places].T, strict=True))
    agrees = np.ones(len(expected), bool)
    for days in DAYS:
        total = found[f"CUSTOMER_ID_Total_{days}d"] + 1
        spent = found[f"CUSTOMER_ID_{AMOUNT}_Sum_{days}d"] + rows[AMOUNT].to_numpy()[places]
        good, bad = (found[f"TERMINAL_ID_Class00{k}_Count_{days}d"] for k in (0, 1))
        theirs = {
            "CUSTOMER_ID_NB_TX": total,
            "CUSTOMER_ID_AVG_AMOUNT": spent / total,
            "TERMINAL_ID_NB_TX": good + bad,
            "TERMINAL_ID_RISK": bad / np.maximum(good + bad, 1),
        }
        for name, column in theirs.items():
            agrees &= np.isclose(column, expected[f"{name}_{days}DAY_WINDOW"], rtol=1e-9)
    print(f"{agrees.sum():,} of the handbook's {len(agrees):,} rows agree in all 12 columns.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--times", type=int, default=1, help="multiply the rows and the keys")
    parser.add_argument("--expected", help="a sample of the handbook's features")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-duckdb", action="store_true", help="it is the slower peer")
    args = parser.parse_args()
    rows = pq.read_table(args.file).combine_chunks() if args.file else transactions()
    print_machine(["countwise", "polars", "duckdb"])
    if args.expected:
        check_handbook(rows, args.expected)
    check_agreement(rows.filter(rows[KEYS[0]].to_numpy() % 20 == 0))
    sample, rows = rows.take(np.arange(200_000)), multiplied(rows, args.times)
    contenders = [
        Contender("Polars rolling_sum_by", polars_windows),
        Contender("HistoryFeaturizer", ours),
        Contender("HistoryFeaturizer, float32", partial(ours, dtype=np.float32)),
        Contender("DuckDB window SQL", duckdb_windows),
    ]
    results = measure(contenders[: -1 if args.no_duckdb else None], rows, sample, args.runs)
    print_table(f"fit_transform: {len(rows):,} rows, 36 columns", results)


if __name__ == "__main__":
    main()
