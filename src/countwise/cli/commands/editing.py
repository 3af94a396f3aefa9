"""The commands that work on counts without data: merge, modify, export and import."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from countwise.cli.console import Misuse, say
from countwise.cli.flags import (
    FormulaFlags,
    Model,
    NewModel,
    OtherModel,
    ReadFlags,
    factor_flag,
    output_flag,
)


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more model files.")],
    output: NewModel,
    decay: Annotated[float, factor_flag("Multiply the first model's counts by this.")] = 1.0,
    weight: Annotated[float, factor_flag("Multiply the others' counts by this.")] = 1.0,
) -> None:
    """Add models together. The result has the settings of the first.

    \b
    Examples:
      countwise merge north.cw south.cw -o all.cw
      countwise merge history.cw today.cw --decay 0.95 -o history.cw
    """
    from countwise import load
    from countwise.cli import destination as _destination
    from countwise.cli import models as _models

    if len(models) < 2:
        raise Misuse("Name at least two models.")
    with _destination.locked(output, *models):
        merged = load(models[0])
        _models.any_as_table(merged)
        for path in models[1:]:
            other = load(path)
            try:
                merged, decay = merged.merge(other, decay, weight), 1.0
            except (ValueError, TypeError) as error:
                raise ValueError(f"{path}: {error}") from error
        _models.save(merged, _models.any_as_table(merged), output)


def modify(model: Model, *, output: OtherModel = None, formula: FormulaFlags) -> None:
    """Change how counts become features, with no recount.

    \b
    Examples:
      countwise modify model.cw --prior-coefficient 20 --garbage-bin-threshold 5
      countwise modify model.cw --features log_odds,total -o lean.cw
    """
    from sklearn.base import clone

    from countwise import TableFeaturizer, load
    from countwise.cli import destination as _destination
    from countwise.cli import models as _models
    from countwise.cli import settings as _settings

    params = _settings.formula_params(formula)
    if not params:
        raise Misuse("Name a setting to change, such as --prior-coefficient.")
    with _destination.locked(output or model, model):
        saved = load(model)
        counter = _models.counter_of(saved, "modify").modify(**params)
        if isinstance(saved, TableFeaturizer):
            saved.counter_, saved.counter = counter, clone(counter)
        else:
            saved = counter
        _models.save(saved, _models.as_table(saved), output or model)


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
    from countwise.cli import destination as _destination
    from countwise.cli import models as _models

    _destination.check_destination(output, [model])
    saved = load(model)
    _models.counter_of(saved, "export").export_counts(output)
    say(f"Wrote {output}")
    if _models.as_table(saved).vectorizers_:
        say("Note: the text columns are not part of an export.")


def import_(
    counts: Annotated[
        Path, Argument(metavar="COUNTS", help="An export, or any data file of counts.")
    ],
    output: NewModel,
    *,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label column of later updates.")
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
    from countwise.cli import destination as _destination
    from countwise.cli import imported_counts as _importing
    from countwise.cli import models as _models
    from countwise.cli import settings as _settings

    _destination.check_destination(output, [counts])
    counter = _importing.counter_from(counts, reading, _settings.formula_params(formula))
    table = _models.as_table(counter).set_params(label=label)
    with _destination.locked(output):
        _models.save(table, table, output)
