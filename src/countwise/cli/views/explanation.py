"""The text that `countwise explain` prints."""

from collections.abc import Iterator
from typing import Any

from countwise.categorical import CountFeaturizer
from countwise.categorical.derive.log_odds import FEATURES, layout
from countwise.categorical.derive.summary import obstacle_to_ranking, ranked_columns
from countwise.cli.console import counted
from countwise.cli.inputs import require_content
from countwise.cli.models import contents
from countwise.core.listing import Listing, printable, show
from countwise.core.names import unknown_column
from countwise.table import TableFeaturizer, counted_columns
from countwise.text import HashingVectorizer

_TELLING_VALUES = 3


def of_model(table: TableFeaturizer) -> Iterator[str]:
    yield "\n".join(map(printable, contents(table)))
    counter = table.counter_
    if counter is None:
        return
    counts = counter._table
    if counts.classes is not None:
        rows = enumerate(zip(counts.classes, counts.totals[0].tolist(), strict=False))
        lines = [(f"Class{i:03d}", show(label), count) for i, (label, count) in rows]
        yield repr(Listing(["class", "label", "count"], lines))
    yield "\n".join(_settings(counter))
    if not obstacle_to_ranking(counts) and (counts.classes is None or len(counts.classes) > 1):
        ranking = [
            (c.name, c.gain, c.bin_share, [value.value for value in c.telling] or "")
            for c in ranked_columns(counter._describer(), _TELLING_VALUES)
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
    categorical = counted_columns(table.counter_) if table.counter_ else []
    names = list(dict.fromkeys([*table.vectorizers_, *categorical]))
    pairs = [_column_and_value(assignment, names) for assignment in assignments]
    for row in [dict(pairs)] if len(dict(pairs)) == len(pairs) else [dict([p]) for p in pairs]:
        sections = [
            _of_text(name, vectorizer, row[name])
            for name, vectorizer in table.vectorizers_.items()
            if name in row
        ]
        if table.counter_ is not None:
            sections += _of_categories(table.counter_, row)
        if not sections:
            raise ValueError(
                "These columns are counted in crosses only. Give a value for each part."
            )
        yield from sections


def _column_and_value(assignment: str, names: list[str]) -> tuple[str, str]:
    """Both a name and a value may hold "=", so look for the name. A lone column needs none."""
    for cut in (i for i, char in enumerate(assignment) if char == "="):
        typed = assignment[:cut].strip()
        matches = [name for name in names if name.casefold() == typed.casefold()]
        if matches:
            return typed if typed in matches else matches[0], assignment[cut + 1 :]
    if len(names) == 1:
        return names[0], assignment
    raise ValueError(f"Write COLUMN=VALUE. {unknown_column(assignment.partition('=')[0], names)}")


def _of_text(name: str, vectorizer: Any, text: str) -> str:
    if isinstance(vectorizer, HashingVectorizer):
        return f"{printable(name)}: hashed, so there are no terms to show."
    require_content(vectorizer)
    return f"{printable(name)} = {show(text)}\n{vectorizer.explain(text)!r}"


def _of_categories(counter: CountFeaturizer, row: dict[str, str]) -> Iterator[str]:
    """Shows every kind of feature, whichever of them the model writes."""
    sources, classes = counter._table.sources, counter._table.classes
    endings, _ = layout(FEATURES, classes)
    values = dict.fromkeys(counted_columns(counter)) | {k: v or None for k, v in row.items()}
    features = counter.modify(features=FEATURES).transform_one(values).reshape(len(sources), -1)
    for source, numbers in zip(sources, features.tolist(), strict=True):
        if row.keys() >= set(source):
            named = dict(zip(endings, numbers, strict=True))
            heading = ", ".join(f"{printable(name)} = {show(values[name])}" for name in source)
            yield f"{heading}\n{_standing(counter, named)}\n{_by_class(named, classes)!r}"


def _standing(counter: CountFeaturizer, features: dict[str, float]) -> str:
    rows, sketched = features["Total"], counter._table.sketch is not None
    seen = f"Seen in {'at most ' * sketched}{counted(rows, 'row')}" if rows else "Never seen"
    if not features["IsBackoff"]:
        return f"{seen}."
    if rows:
        seen += f", with a count below the threshold of {counter.garbage_bin_threshold:g}"
    pooled = any(number for name, number in features.items() if name.endswith("Count"))
    return f"{seen}, so it gets {'the counts of the garbage bin' if pooled else 'the prior'}."


def _by_class(features: dict[str, float], classes: list[Any] | None) -> Listing:
    if classes is None:
        return Listing(["count", "smoothed mean"], [(features["Count"], features["Mean"])])
    lines = []
    for i, label in enumerate(classes):
        name = f"Class{i:03d}"
        # The second of two classes has no features of its own: it mirrors the first.
        rate = features.get(f"{name}_Rate", 1 - features["Class000_Rate"])
        log_odds = features.get(f"{name}_LogOdds", 0 - features["Class000_LogOdds"])
        lines.append((name, features[f"{name}_Count"], rate, log_odds, show(label)))
    return Listing(["class", "count", "rate", "log-odds", "label"], lines)
