"""What a history holds, for `explain` and the report: in a key's windows, and in all."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from countwise.columns.key_sets import KeySet, columns_of
from countwise.columns.times import just_after
from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.core.messages import listing
from countwise.definitions.keys import SEPARATOR, value_of
from countwise.definitions.windows import ALL
from countwise.history.compaction import bulk_time
from countwise.history.history import History
from countwise.history.index import Stream
from countwise.history.one_event import OneEvent, require_row
from countwise.history.series import series_of, split


def explanation(one_event: OneEvent, row: Mapping[Any, Any]) -> Listing:
    """One line for each key and window, with the features that do not depend on the row itself."""
    history, layout, given = one_event.history, one_event.transformer.layout, dict(require_row(row))
    schema, columns = history.schema, columns_of([source.columns for source in layout.sources])
    named = [source for source in layout.sources if set(source.columns) <= set(given)]
    if not named:
        raise ValueError(f"Name a key to explain. The history has {listing(columns)}.")
    if (last := bulk_time(history, layout.recipe.reach)) is None:
        raise ValueError("The history has no events to explain.")
    cells = dict.fromkeys([*columns, *schema.values]) | given
    if not (np.isnan((recipe := layout.recipe).fill) and recipe.dtype is np.float64):
        one_event = OneEvent(history, recipe._replace(fill=np.nan, dtype=np.float64))
    numbers = one_event.features(cells, None if schema.time in given else just_after(last))
    found = dict(zip(layout.names, numbers.tolist(), strict=True))

    ratios = {f"{name}_Ratio" for name in schema.values}
    shown = (f for source in named for f in source.features if f.stem not in ratios)
    stems = list(dict.fromkeys(f.stem for f in sorted(shown, key=lambda f: f.span is None)))
    lines = []
    for name, key_set, _, features, is_category in named:
        key = given[key_set[0]] if len(key_set) == 1 else tuple(given[name] for name in key_set)
        for window in [ALL] if is_category else [span.name for span in layout.spans] or [""]:
            own = (f for f in features if f.span is None or f.span.name == window)
            by_stem = {f.stem: found[f"{name}_{f.ending}"] for f in own}
            lines.append([name, _plain(key), window, *(by_stem.get(s, np.nan) for s in stems)])
    return Listing(["column", "value", "window", *stems], lines)


def _plain(key: Any) -> Any:
    return key if key is None or isinstance(key, str | tuple) else str(key)


class Key(NamedTuple):
    value: Any
    rows: int
    labels: list[int]  # of each class; one number with a numeric target


class Overview(NamedTuple):
    """Compacted events count as far as the history has kept them."""

    key_set: KeySet
    n_keys: int
    busiest: list[Key]


def overviews(history: History, n_busiest: int) -> Iterator[Overview]:
    if not n_busiest:
        for key_set, codes in zip(history.schema.key_sets, history.keys_in_use(), strict=False):
            yield Overview(key_set, len(codes), [])
        return
    series, sizes = _sizes(history, Stream.EVENTS)
    key_sets, codes, _ = split(series)
    labels = _sizes(history, Stream.LABELS)
    for position, key_set in enumerate(history.schema.key_sets):
        own = np.flatnonzero(key_sets == position)
        top = own[np.argsort(-sizes[own], kind="stable")[:n_busiest]]
        names = history.keys[position].keys.take(codes[top]).to_bytes()
        values = [tuple(map(value_of, name.split(SEPARATOR))) for name in names]
        counts = zip(
            values, sizes[top].tolist(), _by_class(history, labels, series[top]), strict=True
        )
        busiest = [
            Key(value if len(key_set) > 1 else value[0], n, by_class)
            for value, n, by_class in counts
        ]
        yield Overview(key_set, len(own), busiest)


def labels_by_class(history: History) -> list[int]:
    """Each event counts with its latest label, which may be the default one."""
    return _by_class(history, _sizes(history, Stream.PRIOR), np.array([series_of(0, 0)]))[0]


def _sizes(history: History, stream: Stream) -> tuple[Array, Array]:
    """The series that have entries, and how many each has."""
    archive, lines = history.archives[stream], history.timelines({stream, Stream.PRIOR})
    held = [piece.series for piece in lines[stream].pieces(stream, len(history.schema.key_sets))]
    series, sizes = np.unique(np.concatenate([*held, archive.entries.series]), return_counts=True)
    sizes[series.searchsorted(archive.series)] += archive.totals.get("count", 0)
    return series, sizes


def _by_class(history: History, sizes: tuple[Array, Array], first_series: Array) -> list[list[int]]:
    series, counts = sizes
    n_slots = 1 if history.classes is None else len(history.classes)
    wanted = first_series[:, np.newaxis] + np.arange(n_slots)
    places = series.searchsorted(wanted)
    is_listed = np.append(series, -1)[places] == wanted
    return np.where(is_listed, np.append(counts, 0)[places], 0).tolist()
