from functools import partial
from pathlib import Path
from typing import Annotated, Any

from countwise.cli.command import Option
from countwise.cli.console import Misuse, flag_of, say
from countwise.cli.flags import (
    Columns,
    CountAgain,
    CountFlags,
    Data,
    FormulaFlags,
    HistoryFlags,
    OutputFlags,
    ReadFlags,
    TestFlags,
    TextFlags,
    given,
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
    seed: Annotated[
        int,
        Option(
            min=0, max=2**32 - 1, metavar="N", help="For folds, noise and the test set. Default: 0."
        ),
    ] = 0,
    count_again: CountAgain = False,
    test: TestFlags,
    text_flags: TextFlags,
    timing: HistoryFlags,
    counts: CountFlags,
    formula: FormulaFlags,
    reading: ReadFlags,
) -> None:
    """Write features for training rows. No row sees its own label.

    With just --label, each column gets its role from the data, and the command shows which.

    \b
    Examples:
      countwise featurize train.csv --label fraud -o train.parquet
      countwise featurize train.csv --text note --categorical shop --label fraud -o train.npz
      countwise featurize train.csv --categorical shop --label fraud --time paid_at \\
          --numeric amount -o train.parquet --test-size 0.2 --test-output test.parquet
      countwise featurize train.csv --history card --time paid_at --value amount \\
          --label fraud --label-delay 7d --keep 60d -o train.parquet --save model.cw
    """
    from countwise import passes
    from countwise.cli.destination import check_model_destination, writing_model
    from countwise.cli.holdout import Split, SplitRows
    from countwise.cli.inputs import FirstRows, open_files
    from countwise.cli.labels import remember_reading
    from countwise.cli.models import contents, history_of_all, with_history
    from countwise.cli.models import save as save_model
    from countwise.cli.outputs import Output
    from countwise.cli.settings import new_model
    from countwise.io.repeats.deduplication import Deduplicator
    from countwise.table.kinds import COUNTER

    time = timing.time
    if time is not None and (folds or group):
        raise Misuse("--time takes the place of folds, so leave out --folds and --group.")
    for name in given(reading).keys() & {"time_format", "skip_missing_times"}:
        if time is None:
            raise Misuse(f"{flag_of(name)} needs --time.")
    _check_test_flags(test, output)
    files = open_files(data, reading)
    unused = [*(writing.ids or ()), *filter(None, [group])]
    model = new_model(files, columns, text_flags, counts, formula, timing, unused)
    counter, history = model.params.counter, model.params.history
    if counter is not None:
        cv = "ordered" if time is not None else folds or counter.params.cv
        model = model.with_params(counter=counter.with_params(cv=cv, random_state=seed))
    elif folds or (((time and not timing.history) or group) and test.test_size is None):
        raise Misuse("--time, --group and --folds need a --categorical column.")
    if history is not None and save is None:
        model = model.with_params(history=history.for_features_only(len(files.paths) > 1))
    destination = Output(output, writing, files, model, save)
    test_destination = None
    if test.test_output is not None:
        test_destination = Output(test.test_output, writing, files, model, save, output)
    if save is not None:
        check_model_destination(save, files.paths)
    if time is not None and ((model.lacks_roles and not history) or COUNTER in model.new_parts()):
        say("Note: --time puts the rows in order, so they are all held in memory.")

    label, weight = model.outcome_columns
    source: Any = FirstRows
    if test.test_size is not None:
        strata = None if counts.target_type == "numeric" else label
        source = partial(SplitRows, Split(test.test_size, seed, group, time, strata))

    def deduplicator() -> Deduplicator | None:
        """One file can repeat nothing, unless a saved model is to know it later."""
        if len(files.paths) == 1 and save is None:
            return None
        return Deduplicator(count_again=count_again, may_overlap=bool(timing.event_id))

    rows, whole = source(files, label, weight, group, time, deduplicator()), None
    if test_destination is not None:
        all_rows = FirstRows(files, label, dedup=deduplicator())
        model, whole = history_of_all(model.with_roles_of(rows), all_rows)
    model, transformer = passes.fit_transform(model, rows)
    remember_reading(model, files, label)
    destination.write(model, transformer, rows)
    if test_destination is not None and isinstance(rows, SplitRows):
        rows.turn_to_test()
        tester = with_history(model, whole)
        test_destination.write(tester, tester.transformer(), rows)
    if save is not None:
        with writing_model(save):
            save_model(model, model, save)
    elif str(output) != "-":
        say("\n".join(f"  {line}" for line in contents(model)))


def _check_test_flags(test: TestFlags, output: Path) -> None:
    if (test.test_size is None) != (test.test_output is None):
        raise Misuse("--test-size and --test-output need each other.")
    if test.test_size is not None and not 0 < test.test_size < 1:
        raise Misuse("--test-size is a share of the rows, between 0 and 1, such as 0.2.")
    if test.test_output == output:
        raise Misuse("--test-output needs a file of its own.")
