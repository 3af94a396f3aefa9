"""The entries of the log: calls that change a model, as JSON.

    ["event", {"tx": 7, "card": "a", "time": "2024-03-01 10:00:00"}, null]
    ["labels", {"tx": [7, 9]}, [1, 0]]
    ["erase", "card", ["a"]]

An entry has only the columns that the model counts, so the rest of a row never reaches the store.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from countwise.columns.frames import as_arrow, as_objects, is_text, values_at
from countwise.columns.times import clock_of, tick_of
from countwise.definitions.keys import is_missing, key_of, stripped_key
from countwise.definitions.keys import value_of as text_of
from countwise.definitions.lists import LISTS
from countwise.history.reader import value_of
from countwise.protocol import Role

EVENT, LABEL = "event", "label"  # a row and its label
EVENTS, LABELS, FORGET = "events", "labels", "forget"  # columns and their labels
WITH_ROWS = EVENT, LABEL, EVENTS, LABELS, FORGET
ERASE = "erase"  # the name of a column, and values
# These three have no effect on the features. See `Worker.snapshot`. A SNAPSHOT may have the time up
# to which every copy is to compact.
SCRUB, SNAPSHOT, TRIMMED = "scrub", "snapshot", "trimmed"

_has_date = re.compile(r"\d{4}-\d\d-\d\d").search
JSON_TYPES = frozenset({str, int, float, bool, type(None)})
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode


class Entry(NamedTuple):
    kind: str
    X: Any = None
    y: Any = None

    def encoded(self) -> bytes:
        return _encode(self).encode()


def decoded(bodies: Iterable[bytes]) -> list[Entry]:
    """One call of the parser for all of them."""
    fields, end = _decode(text := f"[{b','.join(bodies).decode()}]")
    if end < len(text):
        raise ValueError("an entry has text after its end")
    return list(starmap(Entry, fields))


def plain(value: Any, name: str, role: Role, counted: Mapping[str, Any]) -> Any:
    """A JSON value that the model reads as it would read this one.

    `counted` has the `CountedValues` of the key columns, which know how a date or a decimal was
    spelled when it was counted.
    """
    if type(value) in JSON_TYPES:
        return value
    if type(value) in (np.float64, np.bool_) or _is_numpy_integer(value):
        return value.item()
    if role == "list" and isinstance(value, LISTS):
        return [plain(item, name, "key", {}) for item in value]
    if is_missing(value):
        return None
    if role.endswith("number"):
        return value_of(value, name)
    if role.endswith("time"):
        clock = clock_of(value)
        tick = tick_of(value, name, clock)
        return clock.shown(tick) if clock.dated else tick
    key = key_of(value)
    return text_of(counted[name].key_for(value, key) if name in counted else key)


def plain_column(column: Any, name: str, role: Role, counted: Mapping[str, Any]) -> list[Any]:
    array = as_arrow(column)
    if array is None:
        values = as_objects(column)
    elif is_text(array.type) or pa.types.is_integer(array.type) or array.type == pa.float64():
        return array.to_pylist()
    else:
        values = values_at(column, np.arange(len(array)))
    return [plain(value, name, role, counted) for value in values]


def _is_numpy_integer(value: Any) -> bool:
    return isinstance(value, np.integer) and not isinstance(value, np.timedelta64)


def reorderable(entries: Sequence[Entry], id_column: str) -> Iterator[list[Entry]]:
    """Split entries into runs in which single events may go before single labels.

    That holds while no event follows a label of its own. Any other entry is a run by itself.
    """
    run: list[Entry] = []
    labelled: set[bytes] = set()
    for entry in entries:
        if entry.kind == LABEL:
            labelled.add(stripped_key(key_of(entry.X[id_column]), "normalize"))
        elif entry.kind != EVENT or (
            labelled and stripped_key(key_of(entry.X[id_column]), "normalize") in labelled
        ):
            yield from (run, [entry])
            run, labelled = [], set()
            continue
        run.append(entry)
    yield run


def as_batch(entries: Sequence[Entry], key_columns: Iterable[str]) -> Entry | None:
    """Single events, or single labels, as one entry. None if that might be read in another way."""
    rows, names = [entry.X for entry in entries], entries[0].X.keys()
    if any(row.keys() != names for row in rows):
        return None
    columns = {name: [row[name] for row in rows] for name in names}
    if not all(_are_independent(columns[name]) for name in names & key_columns):
        return None
    labels = [entry.y for entry in entries]
    kind = EVENTS if entries[0].kind == EVENT else LABELS
    return Entry(kind, columns, None if labels.count(None) == len(labels) else labels)


def _are_independent(cells: Sequence[Any]) -> bool:
    """Whether no key among these can settle the spelling of a later one.

    501 stands for "00501" once that has come, and so do fractions and dates for their other forms.
    """
    kinds = set(map(type, cells)) - {type(None)}
    return kinds <= {int} or (kinds == {str} and not _has_date("\n".join(filter(None, cells))))
