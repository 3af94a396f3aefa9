from pathlib import Path
from typing import Annotated

from countwise.cli.command import Option
from countwise.cli.flags import (
    Data,
    Model,
    OutputFlags,
    ReadFlags,
    TextOfVectorizer,
    output_flag,
)


def transform(
    model: Model,
    data: Data,
    *,
    output: Annotated[
        Path, output_flag("A .npz, .parquet, .csv or .svm file. Default: CSV on stdout.")
    ] = Path("-"),
    allow_counted: Annotated[
        bool, Option("--allow-counted", help="Transform rows that the model has counted.")
    ] = False,
    as_of: Annotated[
        bool, Option("--as-of", help="For a history: rows are queries, and do not see each other.")
    ] = False,
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="For a history: the label, if these files rename it."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="LABEL", help="For svmlight: each class, in order."),
    ] = None,
    writing: OutputFlags,
    text: TextOfVectorizer = None,
    reading: ReadFlags,
) -> None:
    """Write features for new rows.

    Rows that the model has counted would see their own labels, so their files are refused. A
    history has no such trouble, and lets new rows see the earlier ones among them, as in service.

    \b
    Examples:
      countwise transform model.cw new.csv -o new.npz
      countwise transform model.cw 'new/*.csv' --id order_id -o new.parquet
    """
    from countwise.cli.counted_rows import in_service, new_rows
    from countwise.cli.models import files_for, for_files
    from countwise.cli.outputs import Output
    from countwise.loading import load_model

    table = for_files(load_model(model), text)
    files = files_for(table, data, reading)
    destination = Output(output, writing, files, table, model)
    rows = new_rows(table, files, allow_counted)
    table = table if as_of else in_service(table, files, label)
    destination.write(table, table.transformer(), rows, classes)
