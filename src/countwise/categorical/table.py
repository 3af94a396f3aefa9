"""The count table: raw statistics for every column and cross, and nothing derived from them."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from typing_extensions import Self

from countwise.categorical.counted_values import counted_values
from countwise.columns.codes import encode_with, members_of
from countwise.columns.key_sets import Encoder, Inputs, KeySchema, KeySet, Rows, key_set_name
from countwise.columns.labels import Labelling, statistics_per_cell
from countwise.columns.spellings import CountedValues, shapes_of
from countwise.columns.stored_schema import encode_reading, with_reading
from countwise.core.arrays import Array
from countwise.core.locking import Step, assign
from countwise.core.messages import InPython
from countwise.core.modelfile import State, require
from countwise.core.threads import map_threads
from countwise.definitions.classes import positions, sorted_classes
from countwise.definitions.keys import MISSING, key_of, merged_strip, stored_strip
from countwise.definitions.spellings import FROM_NUMBERS
from countwise.kernels.hashing import hashes_of, mixed
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans
from countwise.protocol import Change, Part, Section, Table, digest_of, require_same
from countwise.tables.counts import Counts
from countwise.tables.index import SKETCH_BITS, SKETCH_DEPTH, ExactIndex, Sketch
from countwise.tables.shuffled import as_part, sums_of_part
from countwise.tables.statistics import Addends, are_in_range, remainder, scaled, without_negligible
from countwise.tables.sums import DenseSums, Sums, decode_sums, rearranged, zeros

_HOW_TO_AGREE = (
    " Pieces that choose their own crosses or bins choose differently. Update one model with the "
    "other rows, or build them all with the settings of the first, which countwise explain lists",
    InPython(" and crosses_ and bins_ hold"),
    ".",
)


class CountTable(Table):
    features_grow = True

    def __init__(
        self, key_schema: KeySchema, classes: list[Any] | None, sketch: Sketch, n_folds: int = 1
    ) -> None:
        super().__init__()
        n_stats = statistics_per_cell(classes)
        self.key_schema, self.classes, self.sketch = key_schema, classes, sketch
        self.overall = zeros((1, n_folds, n_stats))  # one cell, of all rows
        self.counts = {key_set: Counts(sketch, n_folds, n_stats) for key_set in key_schema.key_sets}
        # Noted while counting: which columns came as numbers, and for a sketch, which cannot look
        # at its keys again, their shapes.
        self.shapes: dict[str, set[str]] = {name: set() for name in key_schema.columns}
        # How its rows were read. They matter only until it has been added to another table.
        self.labelling, self.seed, self.n_threads = Labelling("classes"), 0, 1

    @property
    def settings(self) -> dict[str, Any]:
        depth, bits = self.sketch or (None, None)
        return self.key_schema.settings | {
            "table": "sketch" if self.sketch else "exact",
            "sketch_depth": depth,
            "sketch_bits": bits,
            "the target": "numeric" if self.classes is None else "classes",
        }

    @property
    def totals(self) -> Array:
        """The statistics of all rows, with a row of floats for each fold."""
        return self.overall.floats()[0]

    @property
    def n_rows(self) -> float:
        return float(self.totals[:, -1].sum())

    @property
    def largest_count(self) -> float:
        return float(np.abs(self.totals).max())

    @cached_property
    def values(self) -> dict[str, CountedValues]:
        """What has been counted of each column."""
        return counted_values(self.key_schema.columns, self.counts, self.shapes)

    @property
    def is_plain(self) -> bool:
        """Whether the counts are one array of floats, which add whole numbers without rounding."""
        return isinstance(self.overall, DenseSums) and not self.overall.n_exact

    def encoders(self, grow: bool) -> dict[str, Encoder]:
        """While rows are counted in batches, each column's own keys serve as its dictionary."""
        return {
            name: partial(encode_with, counts.index.table, grow)
            for (name, *others), counts in self.counts.items()
            if isinstance(counts.index, ExactIndex)
            and not (others or name in self.key_schema.lists)
        }

    def fill(self, rows: Rows, addends: Addends) -> None:
        """Count rows into a new table, or whole numbers into a plain one that nobody else sees."""
        self.n_threads = rows.n_threads
        one_cell, codes = np.zeros((1, 1), np.int32), np.zeros(rows.size, np.int32)
        self.overall = self.overall.plus(addends.summed(one_cell, codes, self.overall.shape))

        def work(key_set: KeySet) -> None:
            (codes, keys), lists = rows[key_set], rows.lists.get(key_set)
            own = addends if lists is None else addends.take(lists.row_of)
            self.counts[key_set].count(keys, codes, own)

        rows.for_each(self.key_schema.key_sets, work)
        for name in rows.numbers:
            self.shapes[name].add(FROM_NUMBERS)
        for name in self.shapes if self.sketch else ():
            self.shapes[name] |= shapes_of(rows.keys_in_use(name))

    def stage(self, other: Self, change: Change) -> list[Step]:
        ours, theirs = self.settings, other.settings
        chosen = {name: ours[name] for name in ("crosses", "bins")}
        if ours["columns"] == theirs["columns"]:
            require_same(change.action, chosen, theirs, _HOW_TO_AGREE)
        return super().stage(other, change)

    def _stage_counts(self, other: Self, change: Change, keeper: Self | None) -> list[Step]:
        if change.action == "forget":
            return self._stage_removal(other)
        self.derived = {}  # it has views of buffers that grow here, even if the change then fails
        classes = self._joined_classes(other, change, keeper)
        ours = partial(_converted, self.classes, classes, change.decay)
        theirs = partial(_converted, other.classes, classes, change.weight)
        stays = change.decay == 1 and classes == self.classes

        def stage(key_set: KeySet) -> tuple[Counts, list[Step]]:
            counts = self.counts[key_set].tidied() if change.decay < 1 else self.counts[key_set]
            return counts, counts.stage(other.counts[key_set], None if stays else ours, theirs)

        staged = dict(
            zip(self.counts, map_threads(stage, self.counts, other.n_threads), strict=True)
        )
        strip = merged_strip(self.key_schema.strip, other.key_schema.strip)
        return [
            assign(self, key_schema=self.key_schema._replace(strip=strip)),
            *(step for _, steps in staged.values() for step in steps),
            *self._stage_swap({key_set: counts for key_set, (counts, _) in staged.items()}),
            *(partial(self.shapes[name].update, {*new}) for name, new in other.shapes.items()),
            assign(self, classes=classes, overall=self._overall_with(other, change, classes)),
        ]

    def _overall_with(self, other: Self, change: Change, classes: Any) -> Sums:
        ours = _converted(self.classes, classes, change.decay, self.overall, prunes=False)
        return ours.plus(_converted(other.classes, classes, change.weight, other.overall, False))

    def _joined_classes(self, other: Self, change: Change, keeper: Self | None) -> Any:
        if self.classes is None or other.classes is None:
            return None
        is_update = change.action == "update"
        labelling = other.labelling if is_update else Labelling("classes")
        held = None if keeper is None else keeper.classes
        classes = self.labelling.with_types(labelling.joined(self.classes, other.classes, held))
        if held is not None or not (is_update or change.refresh):
            return classes
        # As in one fit, a class that was not declared needs rows. It may have been forgotten.
        is_kept = self._overall_with(other, change, classes).floats()[0].sum(axis=0) > 0
        is_kept[positions((other if is_update else self).labelling.classes or [], classes)] = True
        return list(compress(classes, is_kept))

    def _stage_swap(self, counts: dict[KeySet, Counts]) -> list[Step]:
        if counts == self.counts:
            return []
        values = counted_values(self.key_schema.columns, counts, self.shapes)
        return [assign(self, counts=counts, values=values)]

    def _stage_removal(self, other: Self) -> list[Step]:
        if self.classes is not None:
            positions(other.classes or [], self.classes)  # refuses a label that was never counted

        def left(what: str, counted: Sums, taken: Sums) -> Sums:
            taken = _converted(other.classes, self.classes, 1, taken)
            return remainder(counted, taken, self.classes is None, what)

        steps = [assign(self, overall=left("the label", self.overall, other.overall))]
        for key_set, counts in self.counts.items():
            what = f"a value of {key_set_name(key_set)!r}"
            steps += counts.stage_removal(other.counts[key_set], partial(left, what))
        return steps

    @property
    def key_columns(self) -> list[str]:
        return self.key_schema.columns

    def stage_erasure(self, column: str, values: Sequence[Any]) -> list[Step]:
        if self.sketch is not None:
            raise ValueError(
                "A sketch holds no values, only cells that they share: it cannot erase one."
            )
        if column in self.key_schema.bins:
            raise ValueError(
                f"The column {column!r} is counted in bins, so it has no value to erase."
            )
        erased = self.values[column].keys_for(values, self.key_schema.strip)
        kept = dict(self.counts)
        for key_set, counts in self.counts.items():
            if column in key_set:
                cells = counts.cells_in_use()
                members = members_of(counts.index.names(cells), key_set.index(column))
                kept[key_set] = counts.only(cells[erased.find(members) == ABSENT])
        return [*self._stage_swap(kept), assign(self, derived={})]

    def sections(self) -> list[Section]:
        def add_totals(part: Part) -> None:
            self.overall = self.overall.plus(sums_of_part(part, *self.overall.shape[1:]))

        totals = Section(lambda: as_part(Spans.from_bytes([b""]), self.overall), add_totals)
        counts = [counts.section() for counts in self.counts.values()]
        return [totals, *counts, *map(_section_of_texts, self.shapes.values())]

    def digest(self) -> str:
        """It reads only the counts that occur, where `sections` would spread out many classes."""
        names = ["weight", "sum", "squares"] if self.classes is None else self.classes
        statistics = hashes_of(Spans.from_bytes([*map(key_of, names), MISSING]), 0)

        def part(keys: Array, sums: Sums) -> Part:
            cells, of_entry, entries = sums.entries()
            words = mixed(keys[cells], statistics[of_entry])
            return Part(Spans.from_rows(words), entries.values[:, :, 0])

        parts = [part(np.zeros(1, np.int64), self.overall)]
        for counts in self.counts.values():
            cells = counts.cells_in_use()
            parts.append(part(hashes_of(counts.index.names(cells), 0), counts.take(cells)))
        return digest_of(parts)

    def collapsed(self, is_summed: Array, n_threads: int = 1) -> "CountTable":
        """A table of one fold, the sum of those that this mask picks. The two share their keys."""
        flat = CountTable(self.key_schema._replace(key_sets=()), self.classes, self.sketch)
        flat.key_schema, flat.shapes = self.key_schema, self.shapes
        flat.overall = self.overall.over_folds(is_summed)
        summed = map_threads(lambda c: c.collapsed(is_summed), self.counts.values(), n_threads)
        flat.counts = dict(zip(self.counts, summed, strict=True))
        flat.remember(self.batches)
        return flat

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way to Spark's workers."""
        return CountTable.decode, (self.encode(in_order=False), len(self.totals))

    def encode(self, in_order: bool, n_threads: int = 1) -> State:
        def encode(key_set: KeySet) -> State:
            counts = self.counts[key_set]
            cells = counts.cells_in_order(n_threads) if in_order else counts.cells_in_use()
            index, sums = counts.index.encode(cells), counts.take(cells).encode()
            return {"columns": list(key_set), "index": index, **sums}

        encoded = map_threads(encode, self.counts, n_threads)
        names, named, numbered = self.key_schema.inputs
        return {
            "inputs": list(names),
            "named": named,
            "numbered": numbered,
            "stripped": self.key_schema.strip,
            **encode_reading(self.key_schema),
            "sketch": self.sketch and list(self.sketch),
            "shapes": [sorted(shapes) for shapes in self.shapes.values()],
            "table": {"classes": self.classes, "totals": self.overall.encode(), "sources": encoded},
        }

    @classmethod
    def decode(cls, state: State, n_folds: int = 1) -> "CountTable":
        counted, classes = state["table"], state["table"]["classes"]
        require(
            classes is None or classes == sorted_classes(classes), "its classes are in disorder"
        )
        table = cls(_decoded_key_schema(state), classes, _decoded_sketch(state["sketch"]), n_folds)
        table.overall = table.checked(decode_sums(counted["totals"], table.overall.shape))
        for counts, entry in zip(table.counts.values(), counted["sources"], strict=True):
            counts.index.restore(entry["index"])
            counts.sums = table.checked(decode_sums(entry, counts.shape))
        for shapes, saved in zip(table.shapes.values(), state["shapes"], strict=False):
            shapes.update(map(str, saved))
        return table

    def checked(self, sums: Sums) -> Sums:
        require(are_in_range(sums, self.classes is None), "a count is impossible")
        return sums


def _decoded_key_schema(state: State) -> KeySchema:
    names = tuple(state["inputs"])
    key_sets = tuple(tuple(entry["columns"]) for entry in state["table"]["sources"])
    require(all(isinstance(name, str) for name in names), "a column's name is not text")
    require(key_sets and all(key_sets), "a table has no column")
    require(len(set(key_sets)) == len(key_sets), "a column occurs twice")
    inputs = Inputs(names, bool(state["named"]), state["numbered"] and True)
    key_schema = KeySchema(inputs, key_sets, stored_strip(state["stripped"]))
    require(set(key_schema.columns) <= set(names), "it counts an unknown column")
    return with_reading(key_schema, state)


def _decoded_sketch(size: Any) -> Sketch:
    if size is None:
        return None
    depth, bits = size
    require(
        SKETCH_DEPTH.allows(depth) and SKETCH_BITS.allows(bits), "its sketch size is impossible"
    )
    return depth, bits


def _converted(
    classes: list[Any] | None, wanted: Any, factor: float, sums: Sums, prunes: bool = True
) -> Sums:
    """A multiple of the sums of some classes, laid out for the classes that are wanted."""
    sums = scaled(sums, factor, classes is None)
    if classes is not None and classes != wanted:
        place_of = {key_of(label): place for place, label in enumerate(wanted)}
        places = [place_of.get(key_of(label), -1) for label in classes]
        sums = rearranged(sums, np.array([*places, len(wanted)]), len(wanted) + 1)
    return without_negligible(sums, classes is None) if prunes and factor < 1 else sums


def _section_of_texts(texts: set[str]) -> Section:
    return Section(
        lambda: Part(Spans.from_texts(sorted(texts)), np.ones((len(texts), 1))),
        lambda part: texts.update(key.decode() for key in part.keys.to_bytes()),
    )
