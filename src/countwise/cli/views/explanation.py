"""The text that `countwise explain` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from countwise.categorical.model import CountModel
from countwise.categorical.summary import obstacle_to_ranking, ranked_columns
from countwise.cli.assignments import column_and_value
from countwise.cli.column_flags import as_flags
from countwise.cli.console import counted
from countwise.cli.models import check_vectorizer, contents
from countwise.cli.views import history
from countwise.columns.key_sets import KeySchema, KeySet
from countwise.core.arrays import Array
from countwise.core.listing import Listing, printable, show
from countwise.definitions.keys import value_of
from countwise.definitions.lists import values_in
from countwise.definitions.log_odds import FEATURES, class_name, layout
from countwise.definitions.readings import Reading, Readings
from countwise.table.model import TableModel
from countwise.text.model import HashingModel

_TELLING_VALUES, _TELLING_TERMS = 3, 10


def of_model(table: TableModel) -> Iterator[str]:
    yield "\n".join(map(printable, contents(table)))
    if table.history is not None:
        yield from history.of_model(table.history)
    for at, scorer in table.scorers.items():
        terms = scorer.summary(_TELLING_TERMS)
        yield f"The {at.kind} of {show(at.column)}: the terms with the largest weights\n{terms!r}"
    counter = table.counter
    if counter is None:
        return
    counts = counter.table
    if counts.classes is not None:
        rows = enumerate(zip(counts.classes, counts.totals[0].tolist(), strict=False))
        lines = [(class_name(i), show(label), count) for i, (label, count) in rows]
        yield repr(Listing(["class", "label", "count"], lines))
    yield "\n".join(_settings(counter))
    if not obstacle_to_ranking(counts) and (counts.classes is None or len(counts.classes) > 1):
        ranking = [
            (c.name, c.gain, c.bin_share, [value.value for value in c.telling] or "")
            for c in ranked_columns(counter.count_transformer(), _TELLING_VALUES)
        ]
        yield repr(Listing(["column", "gain", "share in bin", "telling values"], ranking))


def _settings(counter: CountModel) -> Iterator[str]:
    """What `modify` can change, and then how columns are crossed and read, as flags."""
    yield f"--features {','.join(counter.params.features)}"
    prior = counter.params.prior
    yield printable(f"--prior {','.join(map(str, prior)) if isinstance(prior, list) else prior}")
    for name in ("prior_coefficient", "garbage_bin_threshold", "noise_scale"):
        value = getattr(counter.params, name)
        yield f"--{name.replace('_', '-')} {value if isinstance(value, str) else f'{value:g}'}"
    yield from map(printable, as_flags(counter))


def of_values(table: TableModel, assignments: list[str]) -> Iterator[str]:
    categorical = table.counter.table.key_schema.columns if table.counter else []
    numeric = [] if table.roles else table.numeric
    keys = table.history.table.schema.key_schema.columns if table.history else []
    time = [table.history.params.time] if table.history else []
    scored = [str(at.column) for at in table.scorers]
    readings = table.roles.readings if table.roles else Readings()
    names = [*table.vectorizers, *scored, *categorical, *keys, *time, *numeric, *readings]
    names = list(dict.fromkeys(names))
    pairs = [column_and_value(assignment, names, may_be_bare=True) for assignment in assignments]
    for row in [dict(pairs)] if len(dict(pairs)) == len(pairs) else [dict([p]) for p in pairs]:
        sections = [
            _of_text(name, vectorizer, row[name])
            for name, vectorizer in table.vectorizers.items()
            if name in row
        ]
        sections += [
            f"The {at.kind} of {printable(name)} = {show(row[name])}\n"
            f"{scorer.explain(row[name], _TELLING_TERMS)!r}"
            for name, (at, scorer) in zip(scored, table.scorers.items(), strict=True)
            if name in row
        ]
        sections += [
            _of_reading(name, readings[name], row[name]) for name in readings if name in row
        ]
        if table.counter is not None:
            sections += _of_categories(table.counter, row)
        if table.history is not None and row.keys() & {*keys, *time}:
            time_format = table.file_settings.get("time_format")
            sections.append(history.of_values(table.history, row, time_format))
        sections += [
            f"{printable(name)}: a number, passed as it is." for name in numeric if name in row
        ]
        if not sections:
            raise ValueError(
                "These columns are counted in crosses only. Give a value for each part."
            )
        yield from sections


def _of_text(name: str, vectorizer: Any, text: str) -> str:
    if isinstance(vectorizer, HashingModel):
        return f"{printable(name)}: hashed, so there are no terms to show."
    check_vectorizer(vectorizer)
    return f"{printable(name)} = {show(text)}\n{vectorizer.explain(text)!r}"


def _of_reading(name: str, reading: Reading, text: str) -> str:
    one = Readings({name: reading._replace(is_one_hot=False, knots=())})
    features = zip(one.names(), one.of_row({name: text}).tolist(), strict=True)
    return f"{printable(name)} = {show(text)}\n{Listing(['feature', 'value'], list(features))!r}"


def _of_categories(counter: CountModel, row: dict[str, str]) -> Iterator[str]:
    """Shows every kind of feature, whichever of them the model writes."""
    table = counter.table
    full, lists = counter.with_params(features=FEATURES), table.key_schema.lists
    kinds = np.array([feature.kind for feature in layout(FEATURES, table.classes)])
    values = dict.fromkeys(table.key_schema.columns) | {k: v or None for k, v in row.items()}
    for key_set, place in full.count_transformer().places.items():
        for case in _cases(key_set[0], values, lists) if row.keys() >= set(key_set) else ():
            numbers = full.transform_one(case | {name: [case[name]] for name in lists})[place]
            if key_set[0] in lists:  # the average over its one value
                numbers = numbers[:-1:3]
            of_kind = {kind: numbers[kinds == kind] for kind in FEATURES}
            heading = ", ".join(_assignment(table.key_schema, name, case[name]) for name in key_set)
            yield f"{heading}\n{_standing(full, key_set, of_kind)}\n{_by_class(full, of_kind)!r}"


def _cases(name: str, values: dict[str, Any], lists: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The row once for each value in its cell of this column."""
    if lists.get(name) is None:
        return [values]
    parts = dict.fromkeys(filter(None, values_in(name, values[name], lists[name])))
    return [values | {name: part} for part in parts or [None]]


def _assignment(key_schema: KeySchema, name: str, value: str | None) -> str:
    said = f"{printable(name)} = {show(value)}"
    if name not in key_schema.bins:
        return said
    codes, keys = key_schema.encode(name, [value])
    return f"{said} in the bin {value_of(keys.to_bytes()[codes[0]]) or 'of missing numbers'}"


def _standing(counter: CountModel, key_set: KeySet, of_kind: dict[str, Array]) -> str:
    rows, sketched = of_kind["total"].item(), counter.table.sketch is not None
    seen = f"Seen in {'at most ' * sketched}{counted(rows, 'row')}" if rows else "Never seen"
    ancestors = counter.count_transformer().ancestors.get(key_set)
    parent = ancestors and f"the rate of its {printable(ancestors[-1][0])}"
    if not of_kind["backoff"].item():
        return f"{seen}, and smoothed towards {parent}." if parent else f"{seen}."
    if rows:
        seen += f", with a count below the threshold of {counter.params.garbage_bin_threshold:g}"
    pooled = of_kind["counts"].any()
    source_of_rates = "the counts of the garbage bin" if pooled else parent or "the prior"
    return f"{seen}, so it gets {source_of_rates}."


def _by_class(counter: CountModel, of_kind: dict[str, Array]) -> Listing:
    classes, counts = counter.table.classes, of_kind["counts"]
    if classes is None:
        return Listing(["count", "smoothed mean"], [(counts.item(), of_kind["log_odds"].item())])
    rates, log_odds = of_kind["rate"], of_kind["log_odds"]
    if len(classes) == 2:  # the features hold the first class only
        rates, log_odds = np.append(rates, 1 - rates), np.append(log_odds, 0.0 - log_odds)
    numbers = np.stack([counts, rates, log_odds], axis=1).tolist()
    lines = [(class_name(i), *numbers[i], show(label)) for i, label in enumerate(classes)]
    return Listing(["class", "count", "rate", "log-odds", "label"], lines)
