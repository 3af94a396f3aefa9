from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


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
