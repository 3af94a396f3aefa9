"""Arrow imports pandas before its first array, which takes 0.15 s. Only nanoseconds need it."""

import sys
from contextlib import suppress
from typing import Any


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_arrow_without_pandas() -> None:
    """It tries just once by itself, and again only when it is asked for something of pandas."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def admit_pandas_for(column: Any) -> None:
    """Python's own times end at microseconds, so Arrow gives finer ones as those of pandas."""
    import pyarrow as pa

    if "[ns" not in str(kind := column.type):
        return
    if pa.types.is_nested(kind) or not in_microseconds(column).cast(kind).equals(column):
        with suppress(ImportError):
            pa.array([]).to_pandas()


def in_microseconds(column: Any) -> Any:
    """Times and durations without their nanoseconds. Any other column stays as it is."""
    import pyarrow as pa

    kind = column.type
    if getattr(kind, "unit", None) != "ns":
        return column
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", kind.tz), safe=False)
    return column.cast((pa.duration if pa.types.is_duration(kind) else pa.time64)("us"), safe=False)
