import shlex
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from countwise.cli import main
from countwise.text.interpreted import BUDGET

ROOT = Path(__file__).parent.parent

BUDGET.left = 0  # so that small texts too test the kernels


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker starts Spark, while another compiles the kernels for all."""
    for item in items:
        if {"spark", "remote"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("spark"))
    items.sort(key=lambda item: item.name != "test_it_reaches_every_kernel")


def _frames():
    import numpy as np
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    def rows(columns):
        return [list(row) for row in zip(*columns.values(), strict=True)]

    def in_chunks(columns):
        table = pa.table(columns)
        return pa.concat_tables([table.slice(0, 1), table.slice(1)])

    return {
        "lists": rows,
        "numpy": lambda columns: np.array(rows(columns), object),
        "pandas": pd.DataFrame,
        "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
        "pandas categories": lambda columns: pd.DataFrame(columns).astype("category"),
        "polars": pl.DataFrame,
        "arrow": pa.table,
        "arrow chunks": in_chunks,
    }


@pytest.fixture(params=list(_frames()))
def container(request):
    """Builds each kind of two-dimensional input from a dict of lists."""
    return _frames()[request.param]


class Result(NamedTuple):
    out: str
    err: str


@pytest.fixture
def run(capfd, monkeypatch):
    """Runs a command in this process, and checks its exit code. Any other exception fails."""

    def run(command, *more, code=0):
        monkeypatch.setattr(sys, "argv", ["countwise", *shlex.split(command), *more])
        capfd.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        try:
            with pytest.raises(SystemExit) as ending:
                main()
        finally:
            signal.signal(signal.SIGTERM, handler)
        out, err = capfd.readouterr()
        assert ending.value.code == code, err
        said = [line for line in err.splitlines(True) if not line.startswith("Compiling")]
        return Result(out, "".join(said))

    return run
