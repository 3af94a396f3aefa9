"""A count table with its features worked out, for exports."""

from collections.abc import Sequence

import numpy as np

from countwise.categorical.derive.describer import CountDescriber
from countwise.categorical.derive.log_odds import NO_NOISE
from countwise.columns.codes import members_of
from countwise.columns.sources import Source
from countwise.definitions.log_odds import Smoothing, layout
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans
from countwise.protocol.finished import Categories, KeyedFeatures, Lookup


def finished_counts(describer: CountDescriber, names: Sequence[str]) -> Categories:
    table = describer.table
    sources = [
        _source(describer, source, list(names[place])) for source, place in describer.places.items()
    ]
    shapes = {name: sorted(values.shapes()) for name, values in table.values.items()}
    members = {name: _members(name, sources) for name in shapes if (name,) not in table.counts}
    keying, dtype = table.keying, np.dtype(describer.recipe.dtype).name
    return Categories(
        *keying.inputs,
        keying.strip,
        sources,
        shapes,
        members,
        dtype=dtype,
        bins=keying.bins,
        lists=keying.lists,
    )


def _source(describer: CountDescriber, source: Source, names: list[str]) -> KeyedFeatures:
    table, views = describer.table, describer.views[source]
    counts = table.counts[source]
    cells = counts.cells_in_order()
    keys, stats = counts.index.names(cells), np.zeros((len(cells) + 1, table.totals.shape[1]))
    stats[:-1] = counts.stats[cells, 0]  # the last row is that of an unseen value
    ancestors = describer.ancestors.get(source)
    is_parent = any(source in elders for elders in describer.ancestors.values())
    if table.sketch is None and not (ancestors or is_parent):
        rows = describer.apply(stats, np.zeros(len(stats), np.int32), NO_NOISE, views)
        return KeyedFeatures(source, names, Lookup(keys, rows[:-1]), rows[-1])
    smoothing = Smoothing(
        list(dict.fromkeys(f.kind for f in layout(describer.recipe.features, table.classes))),
        views.priors[0].tolist(),
        views.pools[0].tolist(),
        float(views.coefficients[0]),
        describer.formula.threshold,
    )
    lookup, parent = Lookup(keys, stats[:-1]), ancestors[-1][0] if ancestors else None
    return KeyedFeatures(source, names, lookup, stats[-1], smoothing, table.sketch, parent)


def _members(name: str, sources: list[KeyedFeatures]) -> Spans:
    cross = next(source for source in sources if name in source.columns)
    if cross.sketch:
        raise ValueError(
            f"Cannot export {name!r}: it is counted only in the crosses of a sketch, which cannot "
            "tell how its values were spelled. Count it as a column too."
        )
    return KeyTable.of(members_of(cross.lookup.keys, cross.columns.index(name))).keys
