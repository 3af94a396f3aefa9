from pathlib import Path
from typing import Annotated

from countwise.cli.console import say
from countwise.cli.flags import (
    Model,
    output_flag,
)


def export(
    model: Model,
    output: Annotated[Path, output_flag("A .parquet or .csv file.")],
) -> None:
    """Write the counts of the categorical columns as a plain table.

    \b
    Examples:
      countwise export model.cw -o counts.csv
      countwise export model.cw -o counts.parquet
    """
    from countwise import load
    from countwise.cli.destination import check_destination, has_columns, keep_unless
    from countwise.cli.models import as_table, counter_of

    check_destination(output, [model])
    keep_unless(lambda old: has_columns(old, ["feature"]), output, "counts")
    saved = load(model)
    counter_of(saved, "export").export_counts(output)
    say(f"Wrote {output}")
    if as_table(saved).vectorizers_:
        say("Note: the text columns are not part of an export.")
