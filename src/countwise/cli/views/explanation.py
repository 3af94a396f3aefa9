"""The text that `countwise explain` prints."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from countwise.categorical import CountFeaturizer
from countwise.categorical.derive.summary import obstacle_to_ranking, ranked_columns
from countwise.cli.assignments import column_and_value
from countwise.cli.console import counted
from countwise.cli.models import check_vectorizer, contents
from countwise.cli.views import history
from countwise.core.arrays import Array
from countwise.core.listing import Listing, printable, show
from countwise.definitions.log_odds import FEATURES, class_name, layout, log_odds, priors_of, rates
from countwise.table import TableFeaturizer
from countwise.text import HashingVectorizer

_TELLING_VALUES = 3


def of_model(table: TableFeaturizer) -> Iterator[str]:
    yield "\n".join(map(printable, contents(table)))
    if table.history_ is not None:
        yield from history.of_model(table.history_)
    counter = table.counter_
    if counter is None:
        return
    counts = counter.table_
    if counts.classes is not None:
        rows = enumerate(zip(counts.classes, counts.totals[0].tolist(), strict=False))
        lines = [(class_name(i), show(label), count) for i, (label, count) in rows]
        yield repr(Listing(["class", "label", "count"], lines))
    yield "\n".join(_settings(counter))
    if not obstacle_to_ranking(counts) and (counts.classes is None or len(counts.classes) > 1):
        ranking = [
            (c.name, c.gain, c.bin_share, [value.value for value in c.telling] or "")
            for c in ranked_columns(counter.count_describer(), _TELLING_VALUES)
        ]
        yield repr(Listing(["column", "gain", "share in bin", "telling values"], ranking))


def _settings(counter: CountFeaturizer) -> Iterator[str]:
    """What `modify` can change, as its flags."""
    yield f"--features {','.join(counter.features)}"
    prior = counter.prior
    yield printable(f"--prior {','.join(map(str, prior)) if isinstance(prior, list) else prior}")
    for name in ("prior_coefficient", "garbage_bin_threshold", "noise_scale"):
        yield f"--{name.replace('_', '-')} {getattr(counter, name):g}"


def of_values(table: TableFeaturizer, assignments: list[str]) -> Iterator[str]:
    categorical = table.counter_.table_.keying.columns if table.counter_ else []
    numeric = table.numbers_.columns if table.numbers_ else []
    keys = table.history_.table_.schema.keying.columns if table.history_ else []
    time = [table.history_.time] if table.history_ else []
    names = list(dict.fromkeys([*table.vectorizers_, *categorical, *keys, *time, *numeric]))
    pairs = [column_and_value(assignment, names, may_be_bare=True) for assignment in assignments]
    for row in [dict(pairs)] if len(dict(pairs)) == len(pairs) else [dict([p]) for p in pairs]:
        sections = [
            _of_text(name, vectorizer, row[name])
            for name, vectorizer in table.vectorizers_.items()
            if name in row
        ]
        if table.counter_ is not None:
            sections += _of_categories(table.counter_, row)
        if table.history_ is not None and row.keys() & {*keys, *time}:
            sections.append(history.of_values(table.history_, row))
        sections += [
            f"{printable(name)}: a number, passed as it is." for name in numeric if name in row
        ]
        if not sections:
            raise ValueError(
                "These columns are counted in crosses only. Give a value for each part."
            )
        yield from sections


def _of_text(name: str, vectorizer: Any, text: str) -> str:
    if isinstance(vectorizer, HashingVectorizer):
        return f"{printable(name)}: hashed, so there are no terms to show."
    check_vectorizer(vectorizer)
    return f"{printable(name)} = {show(text)}\n{vectorizer.explain(text)!r}"


def _of_categories(counter: CountFeaturizer, row: dict[str, str]) -> Iterator[str]:
    """Shows every kind of feature, whichever of them the model writes."""
    table = counter.table_
    kinds = np.array([feature.kind for feature in layout(FEATURES, table.classes)])
    values = dict.fromkeys(table.keying.columns) | {k: v or None for k, v in row.items()}
    features = counter.with_table(table).set_params(features=FEATURES).transform_one(values)
    for source, numbers in zip(table.counts, features.reshape(-1, len(kinds)), strict=True):
        if row.keys() >= set(source):
            of_kind = {kind: numbers[kinds == kind] for kind in FEATURES}
            heading = ", ".join(f"{printable(name)} = {show(values[name])}" for name in source)
            yield f"{heading}\n{_standing(counter, of_kind)}\n{_by_class(counter, of_kind)!r}"


def _standing(counter: CountFeaturizer, of_kind: dict[str, Array]) -> str:
    rows, sketched = of_kind["total"].item(), counter.table_.sketch is not None
    seen = f"Seen in {'at most ' * sketched}{counted(rows, 'row')}" if rows else "Never seen"
    if not of_kind["backoff"].item():
        return f"{seen}."
    if rows:
        seen += f", with a count below the threshold of {counter.garbage_bin_threshold:g}"
    pooled = of_kind["counts"].any()
    return f"{seen}, so it gets {'the counts of the garbage bin' if pooled else 'the prior'}."


def _by_class(counter: CountFeaturizer, of_kind: dict[str, Array]) -> Listing:
    classes, counts = counter.table_.classes, of_kind["counts"]
    if classes is None:
        return Listing(["count", "smoothed mean"], [(counts.item(), of_kind["log_odds"].item())])
    prior = priors_of(counter.table_.totals, counter.prior, classes)[0]
    shares = (formula(counts, prior, counter.prior_coefficient) for formula in (rates, log_odds))
    numbers = np.stack([counts, *shares], axis=1).tolist()
    lines = [(class_name(i), *numbers[i], show(label)) for i, label in enumerate(classes)]
    return Listing(["class", "count", "rate", "log-odds", "label"], lines)
