"""The commands that count data files: featurize, build and update."""

from pathlib import Path
from typing import Annotated

from typer import Option

from countwise.cli.console import Misuse, say
from countwise.cli.flags import (
    Columns,
    CountFlags,
    Data,
    FormulaFlags,
    Model,
    NewModel,
    OtherModel,
    OutputFlags,
    ReadFlags,
    TextFlags,
    TextOfVectorizer,
    factor_flag,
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
    from countwise.cli import destination as _destination
    from countwise.cli import inputs as _feeding
    from countwise.cli import models as _models
    from countwise.cli import outputs as _output
    from countwise.cli import settings as _settings
    from countwise.cli import training as _training

    if time is not None and (folds or group):
        raise Misuse("--time takes the place of folds, so leave out --folds and --group.")
    if time is None and time_format is not None:
        raise Misuse("--time-format needs --time.")
    files = _feeding.open_files(data, reading, time_format)
    model = _settings.new_model(files, columns, text_flags, counts, formula)
    if model.counter is not None:
        cv = "ordered" if time is not None else folds or model.counter.cv
        model.counter.set_params(cv=cv, random_state=seed)
    elif time or group or folds:
        raise Misuse("--time, --group and --folds need a --categorical column.")
    destination = _output.Output(output, writing, files, save)
    destination.include_label(model)
    if save is not None:
        _destination.check_destination(save, files.paths)
    if time is None:
        model = _training.by_folds(model, files, destination, group)
    else:
        model = _training.by_time(model, files, destination, time)
    if save is not None:
        with _destination.locked(save):
            _models.save(model, model, save)
    elif str(output) != "-":
        say("\n".join(f"  {line}" for line in _models.contents(model)))


def build(
    data: Data,
    output: NewModel,
    columns: Columns,
    text_flags: TextFlags,
    counts: CountFlags,
    formula: FormulaFlags,
    reading: ReadFlags,
) -> None:
    """Count data files and save the model.

    \b
    Examples:
      countwise build train.csv --text note --categorical shop --label fraud -o model.cw
      countwise build 'logs/*.parquet' --categorical ip --categorical site --cross ip,site \\
          --label click --table sketch -o model.cw
    """
    from countwise.cli import destination as _destination
    from countwise.cli import inputs as _feeding
    from countwise.cli import models as _models
    from countwise.cli import settings as _settings

    files = _feeding.open_files(data, reading)
    model = _settings.new_model(files, columns, text_flags, counts, formula)
    _destination.check_destination(output, files.paths)
    with _destination.locked(output):
        for batch in _feeding.Feed(files, model, labelled=True).batches("Counting"):
            model.partial_fit(batch.columns)
        _feeding.settle_classes(model)
        _models.save(model, model, output)


def update(
    model: Model,
    data: Data,
    *,
    decay: Annotated[float, factor_flag("Multiply the old counts by this first.")] = 1.0,
    output: OtherModel = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The label, if these files call it otherwise.")
    ] = None,
    text: TextOfVectorizer = None,
    reading: ReadFlags,
) -> None:
    """Add new rows to a model. After an error the model is as it was.

    \b
    Examples:
      countwise update model.cw today.csv
      countwise update model.cw today.csv --decay 0.95 -o tomorrow.cw
    """
    from countwise import load
    from countwise.cli import destination as _destination
    from countwise.cli import inputs as _feeding
    from countwise.cli import models as _models

    output = output or model
    with _destination.locked(output, model):
        saved = load(model)
        files = _feeding.open_files(data, reading)
        _destination.check_destination(output, files.paths)
        table = _models.as_table(saved, text)
        remembered = table.label
        if label is not None:
            (table.label,) = files.real_names([label])
        if table.counter_ is not None and table.label is None:
            raise Misuse("This model does not know its label column. Name it with --label.")
        feed = _feeding.Feed(files, table, labelled=True)
        known = feed.classes
        for batch in feed.batches("Counting"):
            table.partial_fit(batch.columns, decay=decay)
            decay = 1.0
        table.label = remembered or table.label
        if decay != 1:  # a day without rows ages the counts too
            saved = saved.merge(saved, decay, 0)
            table = _models.any_as_table(saved)
        _feeding.settle_classes(table, known)
        _models.save(saved, table, output)
        if known and len(feed.classes) > len(known):
            say("Note: there are new classes, so the feature columns have changed.")
