from pathlib import Path
from typing import Annotated

from typer import Option

from countwise.cli.console import Misuse, say
from countwise.cli.flags import (
    Columns,
    CountAgain,
    CountFlags,
    Data,
    FormulaFlags,
    OutputFlags,
    ReadFlags,
    TextFlags,
    output_flag,
)


def featurize(
    data: Data,
    output: Annotated[Path, output_flag("A .npz, .parquet, .csv or .svm file; - for stdout.")],
    columns: Columns,
    writing: OutputFlags,
    *,
    save: Annotated[
        Path | None, Option(metavar="MODEL", help="Also save the model, for new rows.")
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, max=1000, metavar="N", help="The number of folds. Default: 5.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep rows with the same value in one fold.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="Let each row see earlier rows only.")
    ] = None,
    time_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Such as %d/%m/%Y, for --time.")
    ] = None,
    seed: Annotated[
        int,
        Option(min=0, max=2**32 - 1, metavar="N", help="The seed of folds and noise. Default: 0."),
    ] = 0,
    count_again: CountAgain = False,
    text_flags: TextFlags,
    counts: CountFlags,
    formula: FormulaFlags,
    reading: ReadFlags,
) -> None:
    """Write features for training rows. No row sees its own label.

    \b
    Examples:
      countwise featurize train.csv --text note --categorical shop --label fraud -o train.npz
      countwise featurize train.csv --categorical shop --label fraud --time paid_at \\
          --id order_id --id fraud -o train.parquet --save model.cw
    """
    from countwise import passes
    from countwise.cli.destination import check_model_destination, writing_model
    from countwise.cli.inputs import FirstRows, open_files
    from countwise.cli.label_numbers import remember_labels
    from countwise.cli.models import contents
    from countwise.cli.models import save as save_model
    from countwise.cli.outputs import Output
    from countwise.cli.settings import new_model

    if time is not None and (folds or group):
        raise Misuse("--time takes the place of folds, so leave out --folds and --group.")
    if time is None and time_format is not None:
        raise Misuse("--time-format needs --time.")
    files = open_files(data, reading, time_format=time_format)
    model = new_model(files, columns, text_flags, counts, formula)
    if model.counter is not None:
        cv = "ordered" if time is not None else folds or model.counter.cv
        model.counter.set_params(cv=cv, random_state=seed)
    elif time or group or folds:
        raise Misuse("--time, --group and --folds need a --categorical column.")
    destination = Output(output, writing, files, model, save)
    if save is not None:
        check_model_destination(save, files.paths)
    if time is not None:
        say("Note: --time puts the rows in order, so they are all held in memory.")

    rows = FirstRows(files, model.label, model.weight, group, time, skips_repeats=not count_again)
    model, describer = passes.fit_transform(model, rows)
    remember_labels(model, rows.files, model.label)
    destination.write(model, describer, rows, model.label)
    if save is not None:
        with writing_model(save):
            save_model(model, model, save)
    elif str(output) != "-":
        say("\n".join(f"  {line}" for line in contents(model)))
