from pathlib import Path
from typing import Annotated

from countwise.cli.command import Argument
from countwise.cli.console import Misuse
from countwise.cli.flags import (
    NewModel,
    Refresh,
    factor_flag,
)


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more model files.")],
    output: NewModel,
    decay: Annotated[float, factor_flag("Multiply the first model's counts by this.")] = 1.0,
    weight: Annotated[float, factor_flag("Multiply the others' counts by this.")] = 1.0,
    refresh: Refresh = False,
) -> None:
    """Add models together.

    The result has the settings and feature columns of the model that it replaces, or else of the
    first. To merge shards into what one build gives, pass --refresh.

    \b
    Examples:
      countwise merge north.cw south.cw --refresh -o all.cw
      countwise merge history.cw today.cw --decay 0.95 -o history.cw
    """
    from countwise.cli.destination import writing_model
    from countwise.cli.merging import merged
    from countwise.cli.models import as_table, save

    if len(models) < 2:
        raise Misuse("Name at least two models.")
    with writing_model(output, *models):
        model = merged(models, output, decay, weight, refresh)
        table = as_table(model)
        save(model, table, output)
