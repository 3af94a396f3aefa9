from typing import Annotated

from countwise.cli.command import Option
from countwise.cli.console import Misuse, say
from countwise.cli.flags import (
    CountAgain,
    Model,
    OptionalData,
    OtherModel,
    ReadFlags,
    TextOfVectorizer,
)


def forget(
    model: Model,
    data: OptionalData = None,
    *,
    key: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Erase a value and its crosses. Repeatable."),
    ] = None,
    count_again: CountAgain = False,
    output: OtherModel = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label, if these files call it otherwise.")
    ] = None,
    text: TextOfVectorizer = None,
    reading: ReadFlags,
) -> None:
    """Take rows out of a model, or erase values from it.

    To correct labels, forget the rows as they were and update with the right ones.

    \b
    Examples:
      countwise forget model.cw mislabelled.csv
      countwise forget model.cw --key customer=c-1042
    """
    from countwise.cli.assignments import column_and_value
    from countwise.cli.destination import check_destination, writing_model
    from countwise.cli.inputs import FileRows
    from countwise.cli.models import as_table, deduplicator_of, files_for, for_files, save
    from countwise.io.repeats.deduplication import ForgetDeduplicator
    from countwise.loading import load_model
    from countwise.protocol import FORGET, forgotten

    if not (data or key):
        raise Misuse("Name the DATA to take out, or a --key to erase.")
    with writing_model(output or model, model):
        saved = load_model(model)
        table = for_files(saved, text) if data else as_table(saved)
        if data:
            files = files_for(table, data, reading)
            check_destination(output or model, files.paths)
            dedup = deduplicator_of(ForgetDeduplicator, table, count_again)
            label = None if table.history else label or table.params.label  # ids are enough
            rows = FileRows(files, label, table.params.weight, dedup=dedup)
            spec = table.forget_spec(rows)
            if spec.input_schema.needs_labels and not label:
                raise Misuse("This model does not know its label column. Name it with --label.")
            taken = rows.count(spec)
            is_unknown = set(map(forgotten, table.table.batches)).isdisjoint(taken.batches)
            if rows.n_rows and is_unknown and not table.history:
                say("Note: the model has counted no such file, so its rows must be from others.")
            table.change_table(taken, FORGET)
        erased: dict[str, list[str | None]] = {}
        for assignment in key or ():
            column, value = column_and_value(
                assignment, [*table.table.key_columns, *table.vectorizers]
            )
            erased.setdefault(column, []).append(value or None)
        for column, values in erased.items():
            table.forget_keys(column, values)
        save(saved, table, output or model)
