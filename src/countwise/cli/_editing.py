"""The commands that work on counts without data: merge, modify, export and import."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from countwise.cli._console import say
from countwise.cli._options import FormulaFlags, Model, NewModel, OtherModel


def merge(
    models: Annotated[list[Path], Argument(help="Two or more model files.", show_default=False)],
    output: NewModel,
    decay: Annotated[float, Option(min=0, help="The factor for the first model's counts.")] = 1.0,
    weight: Annotated[float, Option(min=0, help="The factor for the others' counts.")] = 1.0,
) -> None:
    """Add models together. The result has the settings of the first.

    \b
    Examples:
      countwise merge north.cw south.cw -o all.cw
      countwise merge history.cw today.cw --decay 0.95 -o history.cw
    """
    from countwise import load
    from countwise.cli import _models

    if len(models) < 2:
        raise BadParameter("name at least two models.")
    with _models.locked(output):
        merged = load(models[0])
        _models.any_as_table(merged)
        for path in models[1:]:
            other = load(path)
            try:
                merged, decay = merged.merge(other, decay, weight), 1.0
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from error
        _models.save(merged, _models.any_as_table(merged), output)


def modify(model: Model, *, output: OtherModel = None, formula: FormulaFlags) -> None:
    """Change how counts become features, with no recount.

    \b
    Examples:
      countwise modify model.cw --prior-coefficient 20 --garbage-bin-threshold 5
      countwise modify model.cw --features log_odds,total -o lean.cw
    """
    from countwise import load
    from countwise.cli import _models, _settings

    params = _settings.formula_params(formula)
    if not params:
        raise BadParameter("name a setting to change, such as --prior-coefficient.")
    with _models.locked(output or model):
        saved = load(model)
        counter = _models.counter_of(saved, "modify").modify(**params)
        if saved is not _models.as_table(saved):
            saved = counter
        else:
            saved.counter_, saved.counter = counter, type(counter)(**counter.get_params())
        _models.save(saved, _models.as_table(saved), output or model)


def export(
    model: Model,
    output: Annotated[Path, Option("-o", "--output", help="A .parquet or .csv file.")],
) -> None:
    """Write the counts of the categorical columns as a plain table.

    \b
    Examples:
      countwise export model.cw -o counts.csv
      countwise export model.cw -o counts.parquet
    """
    from countwise import load
    from countwise.cli import _models

    _models.check_destination(output, [model])
    saved = load(model)
    _models.counter_of(saved, "export").export_counts(output)
    say(f"Wrote {output}")
    if _models.as_table(saved).vectorizers_:
        say("Note: the text columns are not part of an export.")


def import_(
    counts: Annotated[Path, Argument(help="A .parquet or .csv file.", show_default=False)],
    output: NewModel,
    *,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label column of later updates.")
    ] = None,
    formula: FormulaFlags,
) -> None:
    """Make a model from exported counts, or from your own.

    Your own file has the columns feature, value, label and count.

    \b
    Examples:
      countwise import counts.parquet -o model.cw
      countwise import from_sql.csv --label fraud --studio -o model.cw
    """
    from countwise import CountFeaturizer
    from countwise.cli import _models, _settings

    _models.check_destination(output, [counts])
    counter = CountFeaturizer.import_counts(counts, strip=True, **_settings.formula_params(formula))
    counter._describer()  # refuses settings that do not suit the counts
    table = _models.as_table(counter).set_params(label=label)
    with _models.locked(output):
        _models.save(table, table, output)
