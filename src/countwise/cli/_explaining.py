"""The text that `countwise explain` prints."""

from collections.abc import Iterator

from countwise.categorical import CountFeaturizer
from countwise.categorical._formula import layout
from countwise.cli._models import contents
from countwise.core.display import Listing, printable, show
from countwise.core.names import unknown_column
from countwise.table import TableFeaturizer, counted_columns
from countwise.text import HashingVectorizer


def of_model(table: TableFeaturizer) -> Iterator[str]:
    yield "\n".join(map(printable, contents(table)))
    counter = table.counter_
    if counter is None:
        return
    counts = counter._table
    if counts.classes is not None:
        rows = enumerate(zip(counts.classes, counts.totals[0].tolist(), strict=False))
        yield repr(Listing(["class", "label", "count"], [(f"Class{i:03d}", *r) for i, r in rows]))
    names = ("features", "prior", "prior_coefficient", "garbage_bin_threshold", "noise_scale")
    yield "\n".join(f"{name}: {getattr(counter, name)}" for name in names)
    if counts.sketch is None and (counts.classes is None or len(counts.classes) > 1):
        yield repr(counter.summary())


def of_values(table: TableFeaturizer, assignments: list[str]) -> Iterator[str]:
    categorical = counted_columns(table.counter_) if table.counter_ else []
    names = list(dict.fromkeys([*table.vectorizers_, *categorical]))
    row = dict(_column_and_value(assignment, names) for assignment in assignments)
    for name, vectorizer in table.vectorizers_.items():
        if name in row and isinstance(vectorizer, HashingVectorizer):
            yield f"{printable(name)}: hashed, so there are no terms to show."
        elif name in row:
            yield f"{printable(name)}\n{vectorizer.explain(row[name])!r}"
    if table.counter_ is not None:
        yield from _of_categories(table.counter_, row)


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


def _of_categories(counter: CountFeaturizer, row: dict[str, str]) -> Iterator[str]:
    sources, classes = counter._table.sources, counter._table.classes
    endings, _ = layout(counter.features, classes)
    labels = {f"Class{i:03d}": show(label) for i, label in enumerate(classes or ())}
    features = counter.transform_one(dict.fromkeys(counted_columns(counter)) | row)
    for source, values in zip(sources, features.reshape(len(sources), -1).tolist(), strict=True):
        if row.keys() >= set(source):
            heading = ", ".join(f"{printable(name)} = {show(row[name])}" for name in source)
            lines = [
                (ending, value, labels.get(ending.partition("_")[0], "-"))
                for ending, value in zip(endings, values, strict=True)
            ]
            yield f"{heading}\n{Listing(['feature', 'value', 'class'], lines)!r}"
