from typing import Annotated

from countwise.cli.command import Option
from countwise.cli.console import show_result
from countwise.cli.flags import Data, Model, ReadFlags, TextOfVectorizer

_FOUND_PROBLEMS = 3


def check(
    model: Model,
    data: Data,
    *,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    max_drift: Annotated[
        float | None, Option(min=0, metavar="PSI", help="More drift is a problem. Default: 0.25.")
    ] = None,
    max_rise: Annotated[
        float | None,
        Option(
            min=0, metavar="SHARE", help="So is this much more unseen or missing. Default: 0.1."
        ),
    ] = None,
    text: TextOfVectorizer = None,
    reading: ReadFlags,
) -> None:
    """Compare new rows with the counted ones. The exit code is 3 if there is a problem.

    \b
    Examples:
      countwise check model.cw today.csv
      countwise check model.cw today.csv --max-drift 0.1 --json
    """
    from countwise.cli.inputs import FileRows
    from countwise.cli.models import files_for, for_files
    from countwise.cli.views.findings import as_json_text, as_table_text
    from countwise.core.findings import Limits
    from countwise.loading import load_model
    from countwise.model import check_factors

    given = {"max_drift": max_drift, "max_rise": max_rise}
    limits = Limits(**{name: limit for name, limit in given.items() if limit is not None})
    check_factors(**limits._asdict())
    table = for_files(load_model(model), text)
    rows, monitor = FileRows(files_for(table, data, reading)), table.monitor()
    for chunk in rows.chunks(monitor.input_schema, "Checking"):
        rows.apply(monitor.add, chunk)
    if not rows.n_rows:
        raise ValueError("There are no rows to check.")
    findings = monitor.findings()
    show_result((as_json_text if as_json else as_table_text)(findings, limits))
    if any(any(found.problems(limits)) for found in findings):
        raise SystemExit(_FOUND_PROBLEMS)
