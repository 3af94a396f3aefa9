from countwise.cli.console import Misuse, flag_of
from countwise.cli.flags import (
    FormulaFlags,
    Model,
    OtherModel,
)


def modify(model: Model, *, output: OtherModel = None, formula: FormulaFlags) -> None:
    """Change how counts become features, with no recount.

    \b
    Examples:
      countwise modify model.cw --prior-coefficient 20 --garbage-bin-threshold 5
      countwise modify model.cw --features log_odds,total -o lean.cw
    """
    from sklearn.base import clone

    from countwise import TableFeaturizer, load
    from countwise.cli.destination import writing_model
    from countwise.cli.models import as_table, counter_of, save
    from countwise.cli.settings import formula_params

    params = formula_params(formula)
    if not params:
        raise Misuse("Name a setting to change, such as --prior-coefficient.")
    with writing_model(output or model, model):
        saved = load(model)
        table = as_table(saved)
        if table.history_ is not None and (table.counter_ is None or "prior_coefficient" in params):
            is_alone = table.counter_ is None
            own = params if is_alone else {"prior_coefficient": params["prior_coefficient"]}
            for name in sorted(own.keys() - {"features", "prior_coefficient"}):
                raise Misuse(f"{flag_of(name)} does not apply to a history.")
            history = table.history_.modify(**own)
            if saved is table:
                saved.history_, saved.history = history, clone(history)
            else:
                saved = history
            if is_alone:
                save(saved, as_table(saved), output or model)
                return
        counter = counter_of(saved, "modify").modify(**params)
        if isinstance(saved, TableFeaturizer):
            saved.counter_, saved.counter = counter, clone(counter)
            if "dtype" in params:  # the output is as wide as its widest part
                for vectorizer in filter(None, [saved.vectorizer, *saved.vectorizers_.values()]):
                    vectorizer.set_params(dtype=params["dtype"])
        else:
            saved = counter
        save(saved, as_table(saved), output or model)
