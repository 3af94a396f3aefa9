from pathlib import Path
from typing import Annotated, Literal

from countwise.cli.command import Option
from countwise.cli.console import Misuse, say
from countwise.cli.flags import Model, output_flag


def export(
    model: Model,
    output: Annotated[Path, output_flag("A .parquet, .csv or .cws file; for SQL, a folder.")],
    to: Annotated[
        Literal["counts", "serving", "postgresql", "duckdb"] | None,
        Option(
            metavar="TARGET", help="counts, serving, postgresql or duckdb. Default: by the name."
        ),
    ] = None,
    rows: Annotated[
        str | None, Option(metavar="TABLE", help="The table that the SQL reads. Default: rows.")
    ] = None,
    prefix: Annotated[
        str | None, Option(metavar="NAME", help="Of the SQL's own tables. Default: countwise.")
    ] = None,
    categories_only: Annotated[
        bool, Option("--categories-only", help="For SQL: leave out the model's other columns.")
    ] = False,
) -> None:
    """Write the counts as a plain table, or the model as a serving file or as SQL.

    \b
    Examples:
      countwise export model.cw -o counts.parquet
      countwise export model.cw -o model.cws
      countwise export model.cw --to postgresql --rows orders --categories-only -o sql
    """
    from countwise.cli.destination import check_destination
    from countwise.cli.models import as_table, counter_of
    from countwise.export.serving_file import write_serving_file
    from countwise.export.sql import write_sql
    from countwise.loading import load_model

    to = to or ("serving" if output.suffix.lower() == ".cws" else "counts")
    if to in ("postgresql", "duckdb"):
        saved = load_model(model)
        chosen = counter_of(saved, "export") if categories_only else saved
        write_sql(
            output, chosen.exported(), rows or "rows", prefix=prefix or "countwise", dialect=to
        )
    elif rows or prefix:
        raise Misuse("--rows and --prefix need --to postgresql or --to duckdb.")
    elif to == "serving":
        check_destination(output, [model])
        write_serving_file(output, load_model(model).exported())
    else:
        check_destination(output, [model])
        saved = load_model(model)
        counter_of(saved, "export").export_counts(output)
        if (table := as_table(saved)).vectorizers or table.scorers or table.history is not None:
            say("Note: the text columns and the history are not part of an export.")
    say(f"Wrote {output}")
