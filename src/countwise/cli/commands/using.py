"""The commands that read a model and leave it as it is: transform, explain and report."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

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
    writing: OutputFlags,
    text: TextOfVectorizer = None,
    reading: ReadFlags,
) -> None:
    """Write features for new rows.

    Rows that the model has counted would see their own labels: use featurize for those.

    \b
    Examples:
      countwise transform model.cw new.csv -o new.npz
      countwise transform model.cw 'new/*.csv' --id order_id -o new.parquet
    """
    from countwise import load
    from countwise.cli import inputs as _feeding
    from countwise.cli import models as _models
    from countwise.cli import outputs as _output

    table = _models.as_table(load(model), text)
    files = _feeding.open_files(data, reading)
    destination = _output.Output(output, writing, files, model)
    if table.label and _feeding.has_column(files, table.label):
        destination.include_label(table)
    feed = _feeding.Feed(files, table, False, destination.columns)
    batches = feed.batches("Writing")
    destination.write(table, batches, lambda batch: table.transform(batch.columns))


def explain(
    model: Model,
    values: Annotated[
        list[str] | None,
        Argument(metavar="[COLUMN=VALUE]...", help="Values to work through."),
    ] = None,
) -> None:
    """Show what a model holds, or how it treats some values.

    \b
    Examples:
      countwise explain model.cw
      countwise explain model.cw shop=north-7 'note=card reported lost'
    """
    from countwise import load
    from countwise.cli import models as _models
    from countwise.cli.views import explanation as _explaining

    table = _models.any_as_table(load(model))
    sections = _explaining.of_values(table, values) if values else _explaining.of_model(table)
    encoding = sys.stdout.encoding
    print("\n\n".join(sections).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def report(
    model: Model,
    output: Annotated[Path, output_flag("The HTML file to write.")],
) -> None:
    """Write one self-contained web page about a model.

    \b
    Example:
      countwise report model.cw -o report.html
    """
    from countwise import load
    from countwise.cli import destination as _destination
    from countwise.cli import models as _models
    from countwise.cli.views import report as _report
    from countwise.core.atomic import replacing

    _destination.check_destination(output, [model])
    page = _report.page(_models.any_as_table(load(model)), model.name)
    with replacing(output) as file:
        file.write(page.encode())
    say(f"Wrote {output}")
