"""From keys and labels to the numbers that one history has for them.

A key that the history lacks gets a code after those of its table. So a column is encoded as its
codes and its new keys.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from countwise.columns.codes import Encoded
from countwise.columns.labels import LARGEST_TARGET
from countwise.core.arrays import Array
from countwise.definitions.keys import MISSING, SEPARATOR, is_missing, key_of, stripped_key
from countwise.history.events import MISSING_KEY, UNKNOWN_KEY
from countwise.history.history import History
from countwise.history.index import FEW
from countwise.history.rows import NO_KEYS, Rows
from countwise.history.small_columns import as_cells
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans

_MOST_REMEMBERED = 2**16  # codes of one column
_MOST_NEW = 32  # keys that are worth looking at one by one


class Encoder:
    """It follows its history through updates in place, but not through an erasure.

    A `position` is that of a coded column, and the cell of a cross is a tuple of its members.
    """

    def __init__(self, history: History) -> None:
        self.history, self._coded = history, history.schema.coded
        self._slots = {key_of(label): float(i) for i, label in enumerate(history.classes or ())}
        self.known: list[dict[Any, int]] = [{} for _ in self._coded]  # the codes of plain cells
        # Cells of these types are equal only if their keys are.
        self.plain_types = {int, str} if history.schema.missing_is_key else {int, str, type(None)}

    def of_rows(self, rows: Rows) -> Rows:
        if rows.n_known:
            return rows
        columns = [self.of_encoded(i, encoded) for i, encoded in enumerate(rows.encoded)]
        events = rows.events._replace(codes=np.column_stack([codes for codes, _ in columns]))
        return rows._replace(events=events, keys=[k for _, k in columns], n_known=self.n_known)

    @property
    def n_known(self) -> list[int]:
        return list(map(len, self.history.keys))

    def of_encoded(self, position: int, encoded: Encoded) -> Encoded:
        table = self.history.keys[position]
        absent = np.flatnonzero((codes := table.find(encoded.keys)) == ABSENT)
        codes[absent] = np.arange(len(table), len(table) + len(absent))
        codes = np.concatenate([codes, [UNKNOWN_KEY, MISSING_KEY]], dtype=np.int32)
        return Encoded(codes[encoded.codes], encoded.keys.take(absent))

    def of_cells(self, position: int, members: Sequence[list[Any]]) -> Encoded | None:
        """A few rows, from the cells of each member. None unless all are plain, and few are new."""
        if not self.plain_types.issuperset(map(type, chain(*members))):
            return None
        cells: list[Any] = members[0] if len(members) == 1 else list(zip(*members, strict=True))
        codes: list[Any] = list(map(self.known[position].get, cells))
        if None not in codes:
            return Encoded(np.array(codes, np.int32), NO_KEYS)
        rows = [row for row, code in enumerate(codes) if code is None]
        unknown = list(dict.fromkeys(map(cells.__getitem__, rows)))
        found = dict(zip(unknown, self.find(position, unknown, True), strict=True))
        if len(absent := [cell for cell in unknown if found[cell] == ABSENT]) > _MOST_NEW:
            return None
        new: dict[bytes, int] = {}
        for cell in absent:
            code, first = self.respelled(position, cell), len(self.history.keys[position])
            if isinstance(code, bytes):
                code = first + new.setdefault(code, len(new))
            found[cell] = code
        for row in rows:
            codes[row] = found[cells[row]]
        return Encoded(np.array(codes, np.int32), Spans.from_bytes(list(new)) if new else NO_KEYS)

    def find(self, position: int, cells: list[Any], are_plain: bool) -> list[int]:
        """The code of each key just as its cell spells it, or ABSENT."""
        table, known = self.history.keys[position], self.known[position]
        if len(self._coded[position]) > 1 or self.history.schema.strip:
            keys = [SEPARATOR.join(self._members(position, cell)[1]) for cell in cells]
        else:
            keys = list(map(key_of, cells))
        is_one = len(keys) == 1
        codes = [table.find_one(*keys)] if is_one else table.find(Spans.from_bytes(keys)).tolist()
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        if are_plain:
            known.update(pair for pair in zip(cells, codes, strict=True) if pair[1] != ABSENT)
        return codes

    def respelled(self, position: int, cell: Any) -> int | bytes:
        """For a cell that was not found: the code of the key that it stands for, or a new key."""
        history, key_set = self.history, self._coded[position]
        (cells, keys), counted = self._members(position, cell), map(history.values.get, key_set)
        spelled = [c.key_for(*own) for c, *own in zip(counted, cells, keys, strict=True)]  # type: ignore[union-attr]
        if MISSING in spelled and not history.schema.counts_missing(key_set):
            return MISSING_KEY
        key = SEPARATOR.join(spelled)
        code = ABSENT if spelled == keys else history.keys[position].find_one(key)
        return key if code == ABSENT else code

    def remember_keys(self) -> None:
        """Spare the first event of each key the slow look-up, as far as there is room."""
        for position, (name, *others) in enumerate(self._coded):
            keys = self.history.keys[position].keys.take(slice(_MOST_REMEMBERED // 2)).to_bytes()
            texts = [] if others else [key.decode(errors="replace") for key in keys]
            if name in self.history.numbers:
                self.find(position, [int(t) for t in texts if t.isdecimal() and len(t) < 20], True)
            else:
                self.find(position, texts, True)

    def _members(self, position: int, cell: Any) -> tuple[Sequence[Any], list[bytes]]:
        cells, strip = cell if self._coded[position][1:] else [cell], self.history.schema.strip
        return cells, [stripped_key(key_of(c), strip) if strip else key_of(c) for c in cells]

    def label_of(self, y: Any) -> float:
        """A label as `Events` holds it, or NaN if it is of no class or is no number."""
        if self.history.classes is not None:
            return self._slots.get(key_of(y), np.nan)
        y = float(y) if isinstance(y, np.integer | np.floating) else y
        return float(y) if isinstance(y, int | float) and abs(y) < LARGEST_TARGET else np.nan

    def labels_of(self, y: Any, size: int) -> Array | None:
        """Those of a few rows. None unless each is missing or known, and all are of one type."""
        if y is None:
            return np.full(size, np.nan)
        if size > FEW or (cells := as_cells(y, "iubOUf")) is None or len(cells) != size:
            return None
        if (kinds := set(map(type, cells)) - {type(None)}) not in ({int}, {float}, {str}, {bool}):
            return None if kinds else np.full(len(cells), np.nan)
        if kinds == {float} and any(abs(cell or 0) >= 2**53 for cell in cells):
            return None  # it may have lost digits
        labels = {cell: self.label_of(cell) for cell in set(cells)}
        is_known = all(label == label or is_missing(cell) for cell, label in labels.items())
        return np.array(list(map(labels.__getitem__, cells))) if is_known else None
