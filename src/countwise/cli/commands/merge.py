from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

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
    """Add models together. The result has the settings of the first.

    It keeps the feature columns of a model that is in use, or that it replaces.

    \b
    Examples:
      countwise merge north.cw south.cw -o all.cw
      countwise merge history.cw today.cw --decay 0.95 -o history.cw
    """
    from countwise import load
    from countwise.cli.destination import writing_model
    from countwise.cli.models import as_table, save
    from countwise.core.messages import Message, message_of
    from countwise.protocol import Hold

    if len(models) < 2:
        raise Misuse("Name at least two models.")
    current = models[0]

    def loaded() -> Iterator[Any]:
        nonlocal current
        for current in models:
            model = load(current)
            table = as_table(model).table_
            if output.exists() and output.samefile(current):
                table.hold_columns(Hold.SERVED)
            yield model

    with writing_model(output, *models):
        each = loaded()
        first = next(each)
        try:
            merged = first.merge_all(each, decay, weight, refresh=refresh)
        except (ValueError, TypeError) as error:
            raise ValueError(Message(f"{current}: ", message_of(error))) from error
        save(merged, as_table(merged), output)
