"""Small frames take a path of their own, which must give what the code for batches gives."""

import copy
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from history_oracle import EVERYTHING
from numpy.testing import assert_array_equal

from countwise import HistoryFeaturizer
from countwise.history import encoder, history, model, small_columns, transformer

FRAMES = [pa.Table.to_pandas, pl.from_arrow, pa.Table.to_pylist, pa.Table.to_pydict, pa.table]
FRAMES += [lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)]
KEYS = [
    pa.array([1, 2, 3, 2**60, 2**60 + 1, 6]),
    pa.array([1, None, 3, 4, 5, 6]),
    pa.array(["a", "", None, "007", "7", " a"]),
    pa.array(["a", "b", None, "c", "d", "e"]).dictionary_encode(),
    pa.array([0.1, 0.2, None, 1, 2, 3], pa.float32()),
    pa.array([0.1, 0.2, None, 1, 2, float("nan")]),
    pa.array([Decimal("1.50"), Decimal(2), None, Decimal(3), Decimal(4), Decimal(5)]),
    pa.array([datetime(2024, 1, day) for day in range(1, 7)], pa.timestamp("s", "Asia/Tokyo")),
]
START = datetime(2024, 3, 1)
CLOCKS = [
    lambda ticks: pa.array(ticks),
    lambda ticks: pa.array([t and t + 2**60 for t in ticks]),
    lambda ticks: pa.array([t and START + timedelta(seconds=t) for t in ticks]),
    lambda ticks: pa.array([t and 10**9 * t + 7 for t in ticks], pa.timestamp("ns")),
    lambda ticks: pa.array(
        [t and (START + timedelta(seconds=t)).replace(tzinfo=timezone.utc) for t in ticks],
        pa.timestamp("ms", "Europe/Paris"),
    ),
]


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(48))
def test_they_give_what_a_batch_gives(seed, monkeypatch, tmp_path):
    rng, keys, clock = np.random.default_rng(seed), KEYS[seed % 8], CLOCKS[seed % 5]
    unit, frame = "s" if seed % 5 > 1 else None, FRAMES[seed % 6]
    length = lambda size: f"{size}{unit}" if unit else size  # noqa: E731

    def rows(start, n):
        at = (start + rng.integers(1, 9, n)).tolist()
        columns = {"tx": 10 * start + rng.integers(0, 60, n), "at": clock(at)}
        columns["known"] = clock([t + 3 if rng.random() < 0.5 else None for t in at])
        columns["card"] = keys.take(rng.integers(0, 3 if start == 0 else 6, n))
        columns["shop"] = rng.integers(0, 5 + start, n)
        columns["amount"] = pa.array(rng.integers(0, 999, n) / 100, mask=rng.random(n) < 0.2)
        return pa.table(columns | {"y": pa.array(rng.integers(0, 2, n), mask=rng.random(n) < 0.5)})

    params = {"id": "tx"} if seed % 2 else {}
    params |= {"label_time": "known", "default_label": 0} if seed % 7 == 0 else {}
    params |= {"distinct": "shop", "crosses": 2} if seed % 7 == 1 else {}
    params |= {"windows": [length(20), "all"], "label_delay": length(9), "values": "amount"}
    few = HistoryFeaturizer(
        ["card", "shop"], time="at", label="y", classes=[0, 1], features=EVERYTHING, **params
    )
    few.fit(frame(rows(0, 1)))
    batch = copy.deepcopy(few)
    for start in range(10, 150, 10):
        table = rows(start, rng.integers(1, 9))
        X, labels = frame(table), rng.integers(0, 2, len(table))
        calls = [("transform", X), ("as_of", X), ("partial_fit", X), ("add_labels", X, labels)]
        for name, *arguments in [*calls, calls[0], *calls[2 : 2 + seed % 2]]:
            found = outcome(getattr(few, name), *arguments)
            with monkeypatch.context() as patch:
                for module in (encoder, history, model, small_columns, transformer):
                    patch.setattr(module, "FEW", 0)
                expected = outcome(getattr(batch, name), *arguments)
            assert_array_equal(
                *(r if r is not h else 0 for r, h in ((found, few), (expected, batch)))
            )
    few.save(tmp_path / "few.cw"), batch.save(tmp_path / "batch.cw")
    assert (tmp_path / "few.cw").read_bytes() == (tmp_path / "batch.cw").read_bytes()
