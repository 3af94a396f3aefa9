"""Model files as the commands use them: whatever was saved, seen as a TableFeaturizer."""

from pathlib import Path
from typing import Any

from sklearn.base import clone

from countwise.categorical import CountFeaturizer
from countwise.cli.console import counted, say
from countwise.table import VECTORIZERS, TableFeaturizer
from countwise.text import HashingVectorizer


def as_table(model: Any, text_column: str | None = None) -> TableFeaturizer:
    """A TableFeaturizer whose parts are the model's own, so that changes reach the model."""
    if isinstance(model, VECTORIZERS):
        if text_column is None:
            raise ValueError("This model is a bare vectorizer. Name its column with --text.")
        table = TableFeaturizer([text_column])
        table.vectorizers_, table.counter_ = {text_column: model}, None
        return table
    if text_column is not None:
        raise ValueError("This model knows its columns, so leave out --text.")
    if isinstance(model, CountFeaturizer):
        columns = [source[0] for source in model._table.sources if len(source) == 1]
        table = TableFeaturizer(categorical=columns, counter=clone(model))
        table.vectorizers_, table.counter_ = {}, model
        return table
    if not isinstance(model, TableFeaturizer):
        raise ValueError(
            f"A {type(model).__name__} weighs a matrix, not a file. Use it from Python."
        )
    return model


def any_as_table(model: Any) -> TableFeaturizer:
    """The same, where no data is read and a bare vectorizer's column needs no real name."""
    return as_table(model, "text" if isinstance(model, VECTORIZERS) else None)


def counter_of(model: Any, action: str) -> CountFeaturizer:
    counter = model.counter_ if isinstance(model, TableFeaturizer) else model
    if not isinstance(counter, CountFeaturizer):
        raise ValueError(
            f"This model has no categorical columns, so there are no counts to {action}."
        )
    return counter


def terms_of(name: str, vectorizer: Any) -> str:
    """How many features a text column gives. Having none is an error that names the column."""
    if isinstance(vectorizer, HashingVectorizer):
        return f"{vectorizer.n_features:,} hashed features"
    try:
        n_terms = len(vectorizer._columns())
    except ValueError as error:
        raise ValueError(f"Column {name!r}: {error}") from error
    return f"{counted(n_terms, 'term')} from {counted(vectorizer._table.n_documents, 'row')}"


def contents(table: TableFeaturizer) -> list[str]:
    """What a model holds, one line for each column and one for the label."""
    lines = [f"{name}: {terms_of(name, part)}" for name, part in table.vectorizers_.items()]
    if table.counter_ is None:
        return lines
    counts = table.counter_._table
    for source, part in counts.counts.items():
        size = counted(
            part.stats.any(axis=(1, 2)).sum(), "sketch cell" if counts.sketch else "value"
        )
        lines.append(f"{' x '.join(source)}: {size}")
    target = "numeric" if counts.classes is None else counted(len(counts.classes), "class")
    return [
        *lines,
        f"{table.label or 'label'}: {target}, from {counted(counts.totals[0, -1], 'row')}",
    ]


def save(model: Any, table: TableFeaturizer, path: Path) -> None:
    """Refuse a model that could not give features. One class is fine: more may come."""
    lines, counter = contents(table), table.counter_  # fails for a text column without terms
    if counter is not None and len(counter._table.classes or ()) != 1:
        counter._describer()
    model.save(path)
    say("\n  ".join([f"Saved {path}", *lines]))
    if counter is not None and len(counter._table.classes or ()) == 1:
        say("Note: features need two classes, so this model needs an update or a merge first.")
