from typing import Annotated

from countwise.cli.command import Option
from countwise.cli.console import Misuse
from countwise.cli.flags import (
    FormulaFlags,
    Model,
    OtherModel,
)


def modify(
    model: Model,
    *,
    output: OtherModel = None,
    windows: Annotated[
        list[str] | None,
        Option("--window", metavar="LENGTH", help="For a history: its new windows. Repeatable."),
    ] = None,
    formula: FormulaFlags,
) -> None:
    """Change how counts become features, with no recount.

    \b
    Examples:
      countwise modify model.cw --prior-coefficient 20 --garbage-bin-threshold 5
      countwise modify model.cw --features log_odds,total -o lean.cw
      countwise modify model.cw --window 1h --window 7d
    """
    from countwise.cli.destination import writing_model
    from countwise.cli.models import as_table, save
    from countwise.cli.settings import formula_params, lengths_of
    from countwise.loading import load_model

    params = formula_params(formula) | ({"windows": lengths_of(windows)} if windows else {})
    if not params:
        raise Misuse("Name a setting to change, such as --prior-coefficient.")
    with writing_model(output or model, model):
        saved = load_model(model)
        modified = as_table(saved).modify(**params)
        if saved.name != modified.name:  # it was saved as a bare featurizer, and stays one
            (saved,) = modified.parts.values()
        else:
            saved = modified
        save(saved, modified, output or model)
