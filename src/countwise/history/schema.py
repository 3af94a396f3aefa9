"""A history's settings: which columns make an event, and which features are made of them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from countwise.columns.key_sets import Inputs, KeySchema, KeySet, columns_of
from countwise.columns.times import Clock, Tick
from countwise.core.modelfile import State, require
from countwise.definitions.keys import Strip, key_of, stored_strip
from countwise.definitions.windows import LIMIT, SECOND, Length, spelled
from countwise.history.aggregates.base import Request
from countwise.history.categories import Categories
from countwise.history.index import SUPERSEDED_OF, Stream
from countwise.protocol import Role

_SMOOTHED = frozenset({"log_odds", "rate"})


class Schema(NamedTuple):
    """The settings that cannot change without a recount."""

    key_sets: tuple[KeySet, ...]
    time: str
    id: str | None
    values: tuple[str, ...]
    distinct: tuple[str, ...]
    label_time: str | None
    delay: Length | None
    default_label: Any
    half_lives: tuple[Length, ...]
    keep: Length | None
    strip: Strip
    missing_is_key: bool = False  # as it was in 0.2.0
    categories: tuple[KeySet, ...] = ()  # the key sets that are categories and nothing else

    @property
    def settings(self) -> dict[str, Any]:
        """What two tables must agree on. '1w' and '7d' agree."""
        return {
            "columns": [key_set[0] for key_set in self.key_sets if len(key_set) == 1],
            "crosses": [key_set for key_set in self.key_sets if len(key_set) > 1],
            "time": self.time,
            "id": self.id,
            "values": list(self.values),
            "distinct": list(self.distinct),
            "label_time": self.label_time,
            "label_delay": self.delay and _plain(self.delay),
            "default_label": None
            if self.default_label is None
            else key_of(self.default_label).decode(),
            "half_lives": list(map(_plain, self.half_lives)),
            "keep": self.keep and _plain(self.keep),
            "strip": bool(self.strip),
        }

    @property
    def coded(self) -> tuple[KeySet, ...]:
        """What an event has a code for: its keys, and then its other `distinct` columns."""
        return tuple(dict.fromkeys([*self.key_sets, *((name,) for name in self.distinct)]))

    @property
    def distinct_positions(self) -> list[int]:
        return [self.coded.index((name,)) for name in self.distinct]

    @property
    def delay_ticks(self) -> Tick:
        return 0 if self.delay is None else self.delay.size

    @property
    def key_schema(self) -> KeySchema:
        return self.key_schema_of(self.key_sets)

    def counts_missing(self, key_set: KeySet) -> bool:
        """Whether a key with a missing member is a key like any other."""
        return self.missing_is_key or key_set in self.categories

    def key_schema_of(self, key_sets: Sequence[KeySet]) -> KeySchema:
        inputs = Inputs(tuple(columns_of(key_sets)), named=True)
        return KeySchema(inputs, tuple(key_sets), self.strip)

    def roles(self, recipe: "Recipe | None", are_events: bool) -> dict[str, Role]:
        """The columns that a driver reads for events, or else for queries."""
        looked_up = [(column,) for column, _ in recipe.lookups] if recipe else []
        roles = self.key_schema_of(
            [*(self.coded if are_events else self.key_sets), *looked_up]
        ).roles
        if are_events or (recipe and "ratio" in recipe.features):
            for name in self.values:
                roles.setdefault(name, "optional number")
        return roles | {self.time: "time"}

    def check_clock(self, clock: Clock) -> None:
        check_lengths("label_delay", [self.delay] if self.delay else [], self.time, clock)
        check_lengths("half_lives", self.half_lives, self.time, clock)
        check_lengths("keep", [self.keep] if self.keep else [], self.time, clock)

    def encode(self) -> State:
        lengths = {"delay": self.delay and list(self.delay), "keep": self.keep and list(self.keep)}
        return self._asdict() | lengths | {"half_lives": list(map(list, self.half_lives))}

    @classmethod
    def decode(cls, state: State) -> "Schema":
        schema = cls(
            tuple(map(tuple, state["key_sets"])),
            state["time"],
            state["id"],
            tuple(state["values"]),
            tuple(state["distinct"]),
            state["label_time"],
            state["delay"] and _decoded(state["delay"]),
            state["default_label"],
            tuple(map(_decoded, state["half_lives"])),
            state["keep"] and _decoded(state["keep"]),
            stored_strip(state["strip"]),
            bool(state["missing_is_key"]),
            tuple(map(tuple, state.get("categories", ()))),
        )
        names = [schema.time, *schema.values, *columns_of(schema.coded)]
        names += [name for name in (schema.id, schema.label_time) if name is not None]
        require(all(isinstance(name, str) for name in names), "a column's name is not text")
        require(schema.key_sets and all(schema.key_sets), "it counts no column")
        require(all(half_life.size for half_life in schema.half_lives), "a half-life is zero")
        return schema


class Recipe(NamedTuple):
    """The settings that can change without a recount."""

    windows: tuple[Length | None, ...]  # None is all time
    features: frozenset[str]
    lookups: tuple[tuple[str, str], ...]  # a column, and the key whose history its value looks up
    coefficient: float
    fill: float
    label: str | None  # the column that holds the labels
    key_sets: tuple[KeySet, ...]  # those of the schema that have these features
    categories: Categories  # and those that have a CountFeaturizer's
    dtype: type = np.float64
    n_jobs: int | None = 1  # for building the indexes

    @property
    def finite(self) -> list[Length]:
        return [window for window in self.windows if window is not None]

    @property
    def needs(self) -> tuple[Any, ...]:
        """Recipes that agree in this can share their indexes."""
        return self.windows, self.features, self.categories.key_sets

    @property
    def reach(self) -> Tick:
        """How far back a query needs entries one by one."""
        return max((window.size for window in self.finite), default=0)


def requests_of(
    schema: Schema, recipe: Recipe, classes: Sequence[Any] | None, clock: Clock | None
) -> dict[Stream, Request]:
    """What the features need of each stream. A stream that they do not need is left out."""
    dtype, n_values = np.int64 if clock is None else clock.dtype, len(schema.values)
    events = Request(
        recipe.features | ({"mean"} if "ratio" in recipe.features else set()),
        range(n_values),
        range(n_values, n_values + len(schema.distinct)),
        np.array([window.size for window in recipe.finite], dtype),
        None in recipe.windows,
        np.array([half_life.size for half_life in schema.half_lives], np.float64),
        float(SECOND if clock is not None and clock.dated else 1),
    )
    requests, is_numeric = {Stream.EVENTS: events}, classes is None
    if not is_numeric and not classes:
        return requests
    has_categories = bool(recipe.categories.key_sets)
    is_counted = has_categories or recipe.features & {*_SMOOTHED, "counts"}
    wanted = {"total", "sum"} if is_counted else set()
    wanted |= {"since", "last"} if "last" in recipe.features else recipe.features & {"since"}
    labels = events._replace(numbers=range(is_numeric), categories=range(0))
    if wanted:  # a decayed mean is NaN until there is a label, which only all time can tell
        all_time = events.all_time or has_categories or (is_numeric and bool(schema.half_lives))
        requests[Stream.LABELS] = labels._replace(features=frozenset(wanted), all_time=all_time)
    requests[Stream.PRIOR] = labels._replace(
        features=frozenset({"total", "sum"}),
        windows=events.windows[:0],
        all_time=True,
        half_lives=events.half_lives[:0],
    )
    if schema.label_time is not None:
        requests |= {SUPERSEDED_OF[s]: requests[s] for s in SUPERSEDED_OF if s in requests}
    return requests


def check_lengths(parameter: str, lengths: Iterable[Length], time: str, clock: Clock) -> None:
    """Refuse lengths that cannot be measured on this clock."""
    for size, dated, name in lengths:
        if size and dated and not clock.dated:
            raise ValueError(
                f"{parameter} has {name!r}, but the times in {time!r} are numbers, whose unit is "
                "unknown. If they stand for dates, as 20240130 and Unix times do, convert them, as "
                f"with pandas.to_datetime. Otherwise give {parameter} as numbers in their unit."
                + " The default windows are days, and an empty list gives none."
                * (parameter == "windows")
            )
        if size and clock.dated and not dated:
            raise ValueError(
                f"{parameter} has the number {name}, but the times in {time!r} are dates. "
                f"Give it a unit, as in '{name}d'."
            )
        if size % 1 and clock is Clock.INTEGER:
            raise ValueError(f"{parameter} has {name}, and must be whole as the times are.")


def _plain(length: Length) -> Any:
    return spelled(int(length.size)) if length.dated and length.size else length.size


def _decoded(fields: list[Any]) -> Length:
    size, dated, name = fields
    fits = isinstance(size, int if dated else int | float) and 0 <= size < LIMIT
    require(fits and isinstance(name, str), "a length of time is impossible")
    return Length(size, bool(dated), name)
