from typing import Annotated

from countwise.cli.command import Option
from countwise.cli.console import Misuse, counted, say
from countwise.cli.flags import (
    CountAgain,
    Model,
    OptionalData,
    OtherModel,
    ReadFlags,
    Refresh,
    TextOfVectorizer,
    factor_flag,
)


def update(
    model: Model,
    data: OptionalData = None,
    *,
    decay: Annotated[float, factor_flag("Multiply the old counts by this first.")] = 1.0,
    refresh: Refresh = False,
    labels_only: Annotated[
        bool, Option("--labels-only", help="For a history: add labels to rows counted before.")
    ] = False,
    count_again: CountAgain = False,
    output: OtherModel = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label, if these files call it otherwise.")
    ] = None,
    text: TextOfVectorizer = None,
    reading: ReadFlags,
) -> None:
    """Add new rows to a model. Its feature columns stay as they are.

    Rows that it has counted are skipped, so a retry is safe and a growing log adds only its new
    rows. After an error the model is as it was.

    \b
    Examples:
      countwise update model.cw today.csv
      countwise update model.cw today.csv --decay 0.95 -o tomorrow.cw
      countwise update model.cw last_week.csv --labels-only
      countwise update model.cw --refresh -o retrain.cw
    """
    from countwise.cli.destination import check_destination, writing_model
    from countwise.cli.inputs import FileRows
    from countwise.cli.labels import remember_reading
    from countwise.cli.models import as_table, deduplicator_of, files_for, for_files, save
    from countwise.io.repeats.deduplication import Deduplicator, LabelDeduplicator
    from countwise.loading import load_model
    from countwise.model import check_factors
    from countwise.protocol import Change

    if not (data or refresh):
        raise Misuse("Name the DATA to add, or pass --refresh.")
    check_factors(decay=decay)
    output = output or model
    with writing_model(output, model):
        saved = load_model(model)
        table = for_files(saved, text) if data else as_table(saved)
        if not data:
            table.change_table(table.update_spec().empty(), Change("update", decay, refresh=True))
            return save(saved, table, output)
        files = files_for(table, data, reading)
        check_destination(output, files.paths)
        own_label, _ = table.outcome_columns
        label = own_label if label is None else files.real_names([label])[0]
        if table.history and label and not (labels_only or files.has(label)):
            say(
                f"Note: there is no column {label!r}, so the rows are added without labels. Add "
                "those with --labels-only or, if their column has another name, with --label."
            )
            label = None
        dedup = deduplicator_of(
            LabelDeduplicator if labels_only else Deduplicator, table, count_again
        )
        dedup.has_own_label = label == own_label
        rows = FileRows(files, label, table.params.weight, dedup=dedup)
        if labels_only:
            spec = table.labels_spec(rows)
        elif label is None and table.history:
            spec = table.unlabelled_spec(rows)
        else:
            spec = table.update_spec(rows)
        if label is None and (labels_only or spec.input_schema.needs_labels):
            raise Misuse("This model does not know its label column. Name it with --label.")
        added = rows.count(spec)
        is_retry = dedup.has_skipped and not rows.n_rows
        table.change_table(added, Change("update", 1.0 if is_retry else decay, refresh=refresh))
        if dedup.has_late_labels:
            late = FileRows(
                files, label, table.params.weight, dedup=deduplicator_of(LabelDeduplicator, table)
            )
            added = late.count(table.labels_spec(late))
            table.change_table(added, Change("update", refresh=refresh))
            if late.n_rows:
                say(f"Note: added the labels of {counted(late.n_rows, 'row')} that had none.")
                is_retry = False
        if is_retry and output == model and not refresh:
            return say(f"Nothing is new, so {model} is unchanged.")
        label = label if label is not None and files.has(label) else None
        if saved is table:
            saved = table = table.with_params(label=table.params.label or label)
        remember_reading(table, files, label)
        return save(saved, table, output)
