"""A count table with its features worked out, for exports."""

from collections.abc import Sequence

import numpy as np

from countwise.categorical.derive.describer import CountDescriber
from countwise.categorical.derive.log_odds import NO_NOISE
from countwise.columns.codes import members_of
from countwise.columns.sources import Source
from countwise.definitions.log_odds import Smoothing, layout
from countwise.finished import Categories, KeyedFeatures, Lookup
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans


def finished_counts(describer: CountDescriber, names: Sequence[str]) -> Categories:
    table, width = describer.table, describer.width
    sources = [
        _source(describer, source, list(names[i * width : (i + 1) * width]))
        for i, source in enumerate(table.counts)
    ]
    shapes = {name: sorted(values.shapes()) for name, values in table.values.items()}
    members = {name: _members(name, sources) for name in shapes if (name,) not in table.counts}
    return Categories(*table.keying.inputs, table.keying.strip, sources, shapes, members)


def _source(describer: CountDescriber, source: Source, names: list[str]) -> KeyedFeatures:
    table, views = describer.table, describer.views[source]
    counts = table.counts[source]
    cells = counts.cells_in_order()
    keys, stats = counts.index.names(cells), np.zeros((len(cells) + 1, table.totals.shape[1]))
    stats[:-1] = counts.stats[cells, 0]  # the last row is that of an unseen value
    if table.sketch is None:
        rows = describer.apply(stats, np.zeros(len(stats), np.int32), NO_NOISE, views)
        return KeyedFeatures(source, names, Lookup(keys, rows[:-1]), rows[-1])
    smoothing = Smoothing(
        list(dict.fromkeys(f.kind for f in layout(describer.recipe.features, table.classes))),
        views.priors[0].tolist(),
        views.pools[0].tolist(),
        describer.formula.coefficient,
        describer.formula.threshold,
    )
    return KeyedFeatures(
        source, names, Lookup(keys, stats[:-1]), stats[-1], smoothing, table.sketch
    )


def _members(name: str, sources: list[KeyedFeatures]) -> Spans:
    cross = next(source for source in sources if name in source.columns)
    if cross.sketch:
        raise ValueError(
            f"Cannot export {name!r}: it is counted only in the crosses of a sketch, which cannot "
            "tell how its values were spelled. Count it as a column too."
        )
    return KeyTable.of(members_of(cross.lookup.keys, cross.columns.index(name))).keys
