from typing import Annotated

from countwise.cli.command import Argument
from countwise.cli.console import show_result
from countwise.cli.flags import (
    Model,
)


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
    from countwise.cli.models import as_table
    from countwise.cli.views.explanation import of_model, of_values
    from countwise.loading import load_model

    table = as_table(load_model(model))
    sections = of_values(table, values) if values else of_model(table)
    show_result("\n\n".join(sections))
