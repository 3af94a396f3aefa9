from pathlib import Path
from typing import Annotated

from typer import Option

from countwise.cli.console import say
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
        bool, Option("--allow-counted", help="Describe a file that the model has counted.")
    ] = False,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="LABEL", help="For svmlight: each class, in order."),
    ] = None,
    writing: OutputFlags,
    text: TextOfVectorizer = None,
    reading: ReadFlags,
) -> None:
    """Write features for new rows.

    Rows that the model has counted would see their own labels, so their files are refused.

    \b
    Examples:
      countwise transform model.cw new.csv -o new.npz
      countwise transform model.cw 'new/*.csv' --id order_id -o new.parquet
    """
    from countwise import load
    from countwise.cli.inputs import FileRows, open_files
    from countwise.cli.models import for_files
    from countwise.cli.outputs import Output
    from countwise.protocol import labels_of

    table = for_files(load(model), text)
    files = open_files(data, reading, table.file_settings_)
    destination = Output(output, writing, files, table, model)
    rows, describer = FileRows(files), table.describer()
    counter, history = table.counter_, table.history_
    labelled = () if counter is None or allow_counted else counter.table_.batches
    fingerprints = rows.fingerprints(describer.reads) if labelled or history else {}
    for path, name in fingerprints.items():
        if name in labelled or labels_of(name) in labelled:
            raise ValueError(
                f"The model has already counted {path}, so these rows would see their own "
                "labels. For training rows use featurize. To go ahead, pass --allow-counted."
            )
    if history and not all(name in history.table_.batches for name in fingerprints.values()):
        say(
            "Note: the history has not counted these rows, so they do not see each other, as "
            "training rows do. For that, update first"
            + ", with a file that lacks their labels" * (counter is not None)
            + "."
        )
    destination.write(table, describer, rows, classes)
