from pathlib import Path
from typing import Annotated

from countwise.cli.command import Argument, Option
from countwise.cli.flags import (
    FormulaFlags,
    NewModel,
    ReadFlags,
)


def import_(
    counts: Annotated[
        Path, Argument(metavar="COUNTS", help="An export, or any data file of counts.")
    ],
    output: NewModel,
    *,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label column of later updates.")
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="COLUMN", help="The weight column of later updates.")
    ] = None,
    formula: FormulaFlags,
    reading: ReadFlags,
) -> None:
    """Make a model from exported counts, or from your own.

    Your own file has the columns feature, value, label and count.

    \b
    Examples:
      countwise import counts.parquet -o model.cw
      countwise import from_sql.csv --label fraud --studio -o model.cw
    """
    from countwise.cli.destination import check_model_destination, writing_model
    from countwise.cli.imported_counts import counter_from
    from countwise.cli.models import as_table, save
    from countwise.cli.settings import formula_params

    check_model_destination(output, [counts])
    table = as_table(counter_from(counts, reading, formula_params(formula)))
    table = table.with_params(label=label, weight=weight)
    if reading.lowercase_labels:
        table.file_settings["lowercase_labels"] = True
    with writing_model(output):
        save(table, table, output)
