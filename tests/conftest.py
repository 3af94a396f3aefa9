import hashlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Numba's cache notices neither edits to a callee in another file nor NUMBA_BOUNDSCHECK, so each
# state of the kernels gets a cache of its own.
_kernels = [path.read_bytes() for path in sorted(ROOT.glob("src/**/*.py"))]
_state = b"".join(code for code in _kernels if b"numba" in code or b"core.jit" in code)
_state += os.environ.get("NUMBA_BOUNDSCHECK", "").encode()
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".numba_cache" / hashlib.sha256(_state).hexdigest()[:12])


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
