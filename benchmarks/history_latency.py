"""The small calls of a history: one event, one label, and frames of 1 to 100 rows.

python -m benchmarks.history_latency [--events N] [--only TEXT]

The history has two keys, a value, labels and the default features. It uses only calls that release
0.2.0 has too, but for the cases with ids, so that both can be timed.
"""

import argparse
import inspect
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

import countwise
from benchmarks.history import LABEL, TIME, featurizer, transactions

ID = "TRANSACTION_ID"
HAS_IDS = "id" in inspect.signature(countwise.HistoryFeaturizer).parameters


def timed(call, items):
    seconds = np.empty(len(items))
    for i, item in enumerate(items):
        start = time.perf_counter()
        call(item)
        seconds[i] = time.perf_counter() - start
    return seconds


def show(title, seconds):
    """The first call builds indexes and loads kernels, so it is left out."""
    micro = seconds[1:] * 1e6
    figures = micro.mean(), np.median(micro), micro.max()
    print("{:52}{:11,.1f}{:11,.1f}{:10,.0f}".format(title, *figures), flush=True)


def fitted(past, **params):
    return featurizer(classes=[0, 1], **params).fit(past, past[LABEL])


def score(history, event):
    history.transform_one(event)
    history.partial_fit_one(event, event[LABEL])


def events(past, new):
    rows = new.to_pylist()
    for name, params in [("", {}), (", with ids", {"id": ID})][: 1 + HAS_IDS]:
        history = fitted(past, **params)
        show(f"describe and record{name}", timed(lambda e, h=history: score(h, e), rows))


def labels(past, new):
    rows = new[:20_000].to_pylist()
    history = fitted(past)
    timed(history.transform_one, rows[:1]), timed(history.partial_fit_one, rows)
    show("a late label", timed(lambda e: history.add_label_one(e, e[LABEL]), rows))
    if not HAS_IDS:
        return
    past = past.append_column("reported", past[TIME])
    history = fitted(past, id=ID, label_time="reported", default_label=0)
    timed(history.transform_one, rows[:1]), timed(history.partial_fit_one, rows)
    reports = [{ID: event[ID], "reported": rows[-1][TIME]} for event in rows[::10]]
    show("a label under default_label", timed(lambda e: history.add_label_one(e, 1), reports))
    reports = [{ID: tx, "reported": rows[-1][TIME]} for tx in past[ID][-20_000::10].to_pylist()]
    show("a correction", timed(lambda e: history.add_label_one(e, 1), reports))


def frames(past, new):
    history, start = fitted(past), 0
    for kind, convert in [("pandas", pa.Table.to_pandas), ("Polars", pl.from_arrow)]:
        for size in (1, 10, 100):
            parts = [convert(new[i : i + size]) for i in range(start, start + 200 * size, size)]
            start, rows = start + 200 * size, f"{size} rows of {kind}"
            show(f"transform, {rows}", timed(history.transform, parts))
            if HAS_IDS:
                show(f"as_of, {rows}", timed(history.as_of, parts))
            show(f"partial_fit, {rows}", timed(history.partial_fit, parts))
            pairs = [(part, part[LABEL]) for part in parts]
            show(f"add_labels, {rows}", timed(lambda pair: history.add_labels(*pair), pairs))


def starts(past, new):
    show("fit", timed(lambda _: fitted(past), range(4)))
    show("fit with keep", timed(lambda _: fitted(past, keep="40d"), range(4)))
    with tempfile.TemporaryDirectory() as folder:
        fitted(past).save(path := Path(folder, "history.cw"))
        loaded, (event,) = [], new[:1].to_pylist()
        show("load", timed(lambda _: loaded.append(countwise.load(path)), range(4)))
        show("the first query", timed(lambda history: history.transform_one(event), loaded))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=1_000_000, help="counted beforehand")
    parser.add_argument("--new", type=int, default=300_000, help="recorded one at a time")
    parser.add_argument("--only", default="", help="events, labels, frames or starts")
    options = parser.parse_args()
    rows = transactions(options.events + options.new)
    rows = rows.set_column(1, TIME, rows[TIME].cast("timestamp[us]"))  # as Python's own dates
    print(f"{f'{options.events:,} events; µs':52}{'mean':>11}{'median':>11}{'longest':>10}")
    for case in (events, labels, frames, starts):
        if options.only in case.__name__:
            case(rows[: options.events], rows[options.events :])


if __name__ == "__main__":
    main()
