"""From a frame to keys: matching its columns to the fitted ones, and encoding their values."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations, compress, islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from countwise.columns.bins import binned
from countwise.columns.codes import Encoded, cross, encode
from countwise.columns.frames import Frame
from countwise.columns.lists import Lists, flattened, once_per_row
from countwise.columns.spellings import CountedValues, counts_numbers
from countwise.core.messages import Message, Setting, unknown_column
from countwise.core.params import BOOLEAN
from countwise.core.threads import map_threads
from countwise.definitions.bins import Edges
from countwise.definitions.keys import Strip
from countwise.kernels.strings import Spans
from countwise.protocol import Role

# What one table of counts is keyed by: a column, or the columns of a cross.
KeySet = tuple[str, ...]
Encoder = Callable[[Any, Strip], Encoded]

MAX_KEY_SETS = 10_000
_ROWS_WORTH_THREADS = 20_000


def key_set_name(key_set: KeySet) -> str:
    return "_x_".join(key_set)


class Inputs(NamedTuple):
    """The columns that a featurizer was fitted on."""

    names: tuple[str, ...]
    # By any labels but integers, each known by its `str`. If neither this nor `numbered` is set,
    # the names are made up from positions.
    named: bool
    # By integer labels that are not their positions. Format version 1 did not say, and has None.
    numbered: bool | None = False

    @classmethod
    def of(cls, frame: Frame) -> "Inputs":
        names = frame.names
        if not all(isinstance(name, Integral) and not isinstance(name, bool) for name in names):
            return cls(tuple(map(str, names)), True)
        if names != [*range(len(names))]:
            return cls(tuple(map(str, names)), False, True)
        return cls(tuple(f"{i}_0" for i in range(len(names))), False)

    def name_of(self, column: Any) -> str:
        """The name of a column given by label or by position."""
        if isinstance(column, Integral) and self.numbered:
            column = str(column)
        elif isinstance(column, Integral) and -len(self.names) <= int(column) < len(self.names):
            return self.names[int(column)]
        if str(column) not in self.names:
            raise ValueError(unknown_column(column, self.names))
        return str(column)

    def label_of(self, name: str) -> str | int:
        """What a user calls a column, so that `name_of` gives its name."""
        return name if self.named else int(name) if self.numbered else self.names.index(name)

    def lined_up(self, frame: Frame, wanted: Sequence[str]) -> Frame:
        """The frame under the fitted names. Positions count only where labels cannot."""
        given = Inputs.of(frame)
        names: Sequence[str] = given.names
        if given.named:
            by_label = self.named or set(wanted) <= set(names)
        else:
            names = [str(name) if self.numbered else f"{name}_0" for name in frame.names]
            has_labels = frame.has_labels and self.numbered is not None
            by_label = has_labels and (
                (self.numbered and given.numbered) or {*names} == {*self.names}
            )
        if by_label:
            return Frame(names, frame.column_at, frame.n_rows)
        if len(given.names) != len(self.names):
            raise ValueError(
                f"X has {len(given.names)} features, but CountFeaturizer is expecting "
                f"{len(self.names)} features as input."
            )
        return Frame(self.names, frame.column_at, frame.n_rows)

    def renamed(self, names: Sequence[str] | None) -> dict[str, str]:
        """Each column's name in the output, where scikit-learn may supply `input_features`."""
        given = self.names if names is None else tuple(map(str, names))
        if self.named and given != self.names:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(given) != len(self.names):
            raise ValueError(
                f"input_features should have length equal to the {len(self.names)} columns of X."
            )
        return dict(zip(self.names, given, strict=True))

    def key_sets(self, columns: Any, crosses: Any) -> list[KeySet]:
        """What the parameters `columns` and `crosses` ask to have counted."""
        columns = [columns] if isinstance(columns, str) else columns
        if columns is not None and len(columns) and all(map(BOOLEAN.allows, columns)):
            if len(columns) != len(self.names):
                raise ValueError(
                    f"columns is a mask of {len(columns)}, and X has {len(self.names)}."
                )
            columns = list(compress(self.names, columns))
        names = self.names if columns is None else [self.name_of(column) for column in columns]
        key_sets: list[KeySet] = [(name,) for name in names]
        if isinstance(crosses, Integral):
            for size in range(2, min(int(crosses), len(names)) + 1):
                key_sets += islice(combinations(names, size), MAX_KEY_SETS)
        elif crosses is not None:
            key_sets += [self._cross(members) for members in crosses]
        _check_key_sets(key_sets)
        return key_sets

    def _cross(self, members: Any) -> KeySet:
        key_set = tuple(map(self.name_of, members)) if isinstance(members, list | tuple) else ()
        if len(key_set) < 2 or len(set(key_set)) < len(key_set):
            raise ValueError(
                Message(
                    "A cross is two or more different columns, as in ",
                    Setting("crosses", [("a", "b")]),
                    f"; got {members!r}.",
                )
            )
        return key_set


def _check_key_sets(key_sets: list[KeySet]) -> None:
    if not key_sets:
        raise ValueError("There is nothing to count: name a column or a cross.")
    if len(key_sets) > MAX_KEY_SETS:
        raise ValueError(f"At most {MAX_KEY_SETS:,} columns and crosses can be counted at once.")
    seen = set()
    for name in map(key_set_name, key_sets):
        if name in seen:
            raise ValueError(f"{name!r} would be counted twice: list it once, or rename a column.")
        seen.add(name)


def columns_of(key_sets: Sequence[KeySet]) -> list[str]:
    return list(dict.fromkeys(name for key_set in key_sets for name in key_set))


def as_frame(X: Any) -> Frame:
    """A data frame, a dict of columns, a 2-D array or a list of rows as a Frame."""
    if hasattr(type(X), "tocsr"):
        raise TypeError("Sparse input is not supported: pass the category values themselves.")
    frame = Frame.of_table(X)
    if frame is None:
        array = np.asarray(X, object if isinstance(X, list | tuple) else None)
        if array.ndim != 2:
            raise ValueError(
                "Expected a table with the same number of columns in each row, and got the shape "
                f"{array.shape}. Reshape your data: one column is frame[['name']] or "
                "array.reshape(-1, 1)."
            )
        frame = Frame(range(array.shape[1]), lambda i: array[:, i], len(array))
    if not frame.names:
        raise ValueError(
            f"Found 0 feature(s) (shape=({frame.n_rows}, 0)) while a minimum of 1 is required."
        )
    return frame


@contextmanager
def about_column(name: str) -> Iterator[None]:
    """Have an error say which column it is about."""
    try:
        yield
    except (ValueError, TypeError) as error:
        error.args = (f"Column {name!r}: {error}",)
        raise


class KeySchema(NamedTuple):
    """Which columns and crosses are counted, and how their values become keys."""

    inputs: Inputs
    key_sets: tuple[KeySet, ...]
    strip: Strip
    bins: Mapping[str, Edges] = {}
    lists: Mapping[str, str | None] = {}  # the columns with several values, and any separator

    @property
    def columns(self) -> list[str]:
        return columns_of(self.key_sets)

    @property
    def crosses(self) -> list[KeySet]:
        return [key_set for key_set in self.key_sets if len(key_set) > 1]

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "columns": sorted(key_set[0] for key_set in self.key_sets if len(key_set) == 1),
            "crosses": sorted(self.crosses),
            "bins": {name: list(edges) for name, edges in sorted(self.bins.items())},
            "lists": dict(sorted(self.lists.items())),
            "strip": bool(self.strip),
        }

    @property
    def roles(self) -> dict[str, Role]:
        role: Role = "key" if self.strip else "exact key"
        return {name: "list" if name in self.lists else role for name in self.columns}

    def encode(
        self, name: str, column: Any, trim: bool = False, encoder: Encoder = encode
    ) -> Encoded:
        with about_column(name):
            if name in self.bins:
                return binned(column, self.bins[name])
            return encoder(column, self.strip or trim)

    def rows(
        self,
        X: Any,
        n_threads: int,
        counted: Mapping[str, CountedValues] = {},
        encoders: Mapping[str, Encoder] = {},
    ) -> "Rows":
        """Read every value. One that lost its spelling gets that of the value in `counted`."""
        names = self.columns
        frame = self.inputs.lined_up(as_frame(X), names)
        columns = {name: frame.column(name) for name in names}

        lists: dict[KeySet, Lists] = {}
        numbers: set[str] = set()

        def keys_of(name: str) -> Encoded:
            if name not in self.lists:
                return spelled(name, columns[name])
            values, row_of, is_split = flattened(name, columns[name], self.lists[name])
            encoded = spelled(name, values, is_split)
            encoded, lists[name,] = once_per_row(encoded, row_of, frame.n_rows)
            return encoded

        def spelled(name: str, values: Any, trim: bool = False) -> Encoded:
            encoded = self.encode(name, values, trim, encoders.get(name, encode))
            if name not in self.bins and counts_numbers(values, encoded.keys):
                numbers.add(name)
            may_be_lost = counted and name not in self.bins
            return counted[name].respelled(values, encoded) if may_be_lost else encoded

        n_threads = n_threads if frame.n_rows >= _ROWS_WORTH_THREADS else 1
        encoded = zip(names, map_threads(keys_of, names, n_threads), strict=True)
        by_key_set: dict[KeySet, Encoded] = {(name,): column for name, column in encoded}
        return Rows(by_key_set, frame.n_rows, n_threads, lists, numbers)


class Rows:
    """A dictionary-encoded batch. Every value has been checked, so counting it cannot fail."""

    def __init__(
        self,
        encoded: dict[KeySet, Encoded],
        size: int,
        n_threads: int,
        lists: Mapping[KeySet, Lists] = {},
        numbers: Collection[str] = (),
    ) -> None:
        self.numbers = numbers  # the columns that came as numbers, and not as text
        self.lists = lists  # these key sets have a code for each value, and not for each row
        self._encoded, self.size, self.n_threads = encoded, size, n_threads

    def __getitem__(self, key_set: KeySet) -> Encoded:
        if key_set not in self._encoded:
            self._encoded[key_set] = cross([self[name,] for name in key_set])
        return self._encoded[key_set]

    def keys_in_use(self, name: str) -> Spans:
        codes, keys = self[name,]
        return keys.take(np.flatnonzero(np.bincount(codes, minlength=keys.size)))

    def for_each(self, key_sets: Sequence[KeySet], work: Callable[[KeySet], None]) -> None:
        """Work on threads. Key sets with many keys go first, so that the threads end together."""

        def most_keys(key_set: KeySet) -> int:
            return math.prod(self[name,].keys.size for name in key_set)

        map_threads(work, sorted(key_sets, key=most_keys, reverse=True), self.n_threads)
