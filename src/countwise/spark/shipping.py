"""Getting a model to the Python workers, each of which unpacks it once."""

import pickle
import re
from functools import cached_property, lru_cache
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import SparkSession

_MESSAGE_LIMIT = "spark.connect.grpc.maxInboundMessageSize"
_LARGEST_MESSAGE = 128 << 20  # that the client sends, and the server's default


def shipped(session: SparkSession, model: Any) -> Any:
    """Something for a task's function to hold, whose `value` is the model."""
    if not type(session).__module__.startswith("pyspark.sql.connect"):
        return session.sparkContext.broadcast(model)
    packed = cloudpickle.dumps(model)
    limit = 0.9 * min(_LARGEST_MESSAGE, setting_in_bytes(session, _MESSAGE_LIMIT, "128m", "b"))
    if len(packed) > limit:
        raise ValueError(
            f"The model takes {len(packed) / 1e6:,.1f} MB, and Spark Connect must send it in one "
            f"message, which has room for about {limit / 1e6:,.1f} MB. Make it smaller with "
            'min_count=, table="sketch" with fewer sketch_bits, or a HashingVectorizer, or run '
            "the job with spark-submit."
        )
    return _InThePlan(packed)


def setting_in_bytes(session: SparkSession, name: str, default: str, default_unit: str) -> int:
    digits, unit = re.findall(r"(\d+)([bkmgtp]?)", str(session.conf.get(name, default)).lower())[0]
    return int(digits) * 1024 ** "bkmgtp".index(unit or default_unit)


class _InThePlan:
    """Spark Connect has no broadcasts, so there the model travels with the query."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    @cached_property
    def value(self) -> Any:
        return _unpacked(self._packed)


_unpacked = lru_cache(maxsize=1)(pickle.loads)  # a worker outlasts its task
