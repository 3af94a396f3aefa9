"""Model files as the commands use them: whatever was saved, seen as a TableModel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from countwise import passes
from countwise.cli.console import counted, say
from countwise.cli.flags import ReadFlags
from countwise.cli.inputs import open_files
from countwise.io.read.data_files import DataFiles
from countwise.io.repeats.deduplication import Deduplicator, has_checksums
from countwise.protocol import NoCounts, forgotten
from countwise.table.joined import naming_column
from countwise.table.kinds import HISTORY, is_of_kind
from countwise.table.model import TableModel

_MOST_HASHED_FEATURES = 1 << 24
_Deduplicator = TypeVar("_Deduplicator", bound=Deduplicator)


def as_table(model: Any, text_column: str = "text") -> TableModel:
    """A TableModel on the model's own tables, so that changes reach the model."""
    if model.name == "SearchIndex":
        raise ValueError("This is a search index. Use it with countwise search, or from Python.")
    if is_of_kind(model, "text", "words", "counter", "history"):
        return TableModel.around(model, text_column)
    if not isinstance(model, TableModel):
        raise ValueError(f"A {model.name} weighs a matrix, not a file. Use it from Python.")
    return model


def for_files(model: Any, text_column: str | None) -> TableModel:
    """`as_table`, for a model that is to read files."""
    table = as_table(model, text_column or "")
    is_bare = is_of_kind(model, "text", "words")
    if is_bare and text_column is None:
        raise ValueError("This model is a bare vectorizer. Name its column with --text.")
    if not is_bare and text_column is not None:
        raise ValueError("This model knows its columns, so leave out --text.")
    if table.counter is not None:
        _, named, numbered = table.counter.table.key_schema.inputs
        if not (named or numbered):
            raise ValueError(
                "This model was fitted on columns without names, so they cannot be found in a "
                "file. Fit it on a data frame, or use it from Python."
            )
    for vectorizer in table.vectorizers.values():
        check_vectorizer(vectorizer)
    if has_checksums(table.table.batches):  # it has the keys and times that 0.2.0 read
        table.file_settings["stored_parquet_types"] = True
    return table


def files_for(table: TableModel, patterns: Sequence[str], flags: ReadFlags) -> DataFiles:
    """Data files, to be read as the model's earlier ones were."""
    files = open_files(patterns, flags, table.file_settings)
    files.binned = table.counter.table.key_schema.bins if table.counter else ()
    return files


def deduplicator_of(
    kind: type[_Deduplicator], table: TableModel, count_again: bool = False
) -> _Deduplicator:
    """What tells which rows of a file the model has.

    With event ids a repeat does no harm, and skipping it could lose a correction. Only events are
    then skipped, as their ids may be compacted, and only as long as none was forgotten.
    """
    schema, batches = table.update_spec().input_schema, table.table.batches
    if schema.id is not None:
        count_again |= kind is not Deduplicator or any(
            name.startswith(forgotten("")) for name in batches
        )
    return kind(batches, schema.columns, count_again, schema.id is not None)


def tells_rows_apart(table: TableModel) -> bool:
    """Whether a row that comes twice counts once, as in a history with event ids."""
    parts = (part.table for part in table.parts.values())
    return all(part.merges_by_union or isinstance(part, NoCounts) for part in parts)


def history_of_all(model: TableModel, all_rows: passes.Driver) -> tuple[TableModel, Any]:
    """The history for test rows: in service, a row sees those just before it too.

    The model comes back with its classes, so that training and test rows get the same columns.
    """
    if (template := model.params.history) is None:
        return model, None
    history = passes.fit(model.new_parts()[HISTORY].with_params(keep=None), all_rows)
    classes = history.table.classes
    told = {"target_type": "numeric"} if classes is None else {"classes": classes or None}
    return model.with_params(history=template.with_params(**told)), history


def with_history(model: TableModel, history: Any) -> TableModel:
    return model if history is None else model.with_parts(model.parts | {HISTORY: history})


def check_vectorizer(vectorizer: Any) -> None:
    if vectorizer.params.input != "content":  # a cell is a text, never the name of a file to open
        raise ValueError(
            f"This model has input={vectorizer.params.input!r}, and cells are texts. "
            'Save it with input="content", or use it from Python.'
        )
    if getattr(vectorizer.params, "n_features", 0) > _MOST_HASHED_FEATURES:
        raise ValueError(
            f"--n-features is {vectorizer.params.n_features:,}. Feature files name every feature, "
            f"so the limit is {_MOST_HASHED_FEATURES:,}."
        )


def counter_of(model: Any, action: str) -> Any:
    counter = model.counter if isinstance(model, TableModel) else model
    if not is_of_kind(counter, "counter"):
        raise ValueError(
            f"This model has no categorical columns, so there are no counts to {action}."
        )
    return counter


def contents(table: TableModel) -> list[str]:
    """What a model holds, one line for each column and one for the label."""
    lines = [f"{name}: {_terms_of(name, part)}" for name, part in table.vectorizers.items()]
    if table.roles is not None:
        return [
            *repr(table.summary()).splitlines(),
            *(line for line in lines if "--refresh" in line),
        ]
    lines += [
        f"{at.column}: scores from {counted(part.table.n_rows, 'row')}"
        for at, part in table.scorers.items()
    ]
    lines += [f"{name}: a number" for name in table.numeric]
    if table.history is not None:
        from countwise.cli.views import history

        lines += history.contents(table.history, table.params.label)
    if table.counter is None:
        return lines
    counts = table.counter.table
    for key_set, part in counts.counts.items():
        size = counted(len(part.cells_in_use()), "sketch cell" if counts.sketch else "value")
        lines.append(f"{' x '.join(key_set)}: {size}")
    target = "numeric" if counts.classes is None else counted(len(counts.classes), "class")
    return [
        *lines,
        f"{table.params.label or 'label'}: {target}, from {counted(counts.n_rows, 'row')}",
    ]


def _terms_of(name: str, vectorizer: Any) -> str:
    if vectorizer.name == "HashingVectorizer":
        return f"{vectorizer.params.n_features:,} hashed features"
    table = vectorizer.table
    with naming_column(name):
        line = f"{counted(len(table.columns()), 'term')} from {counted(table.n_rows, 'row')}"
    if n_waiting := len(table.waiting()):
        line += f"; {counted(n_waiting, 'new term')} wait{'s' * (n_waiting == 1)} for --refresh"
    return line


def save(model: Any, table: TableModel, path: Path) -> None:
    """Refuse a model that could not give features. One class is fine: more may come."""
    lines, counter = contents(table), table.counter  # fails for a text column without terms
    has_one_class = counter is not None and len(counter.table.classes or ()) == 1
    if counter is not None and not has_one_class:
        counter.count_transformer()
    if table.history is not None:
        has_one_class |= len(table.history.table.classes or ()) == 1
    model.save(path)
    say("\n  ".join([f"Saved {path}", *lines]))
    if has_one_class:
        say("Note: features need two classes, so this model needs an update or a merge first.")
