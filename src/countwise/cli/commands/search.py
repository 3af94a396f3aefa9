from pathlib import Path
from typing import Annotated, Literal

from countwise.cli.command import Argument, Option
from countwise.cli.console import Misuse, flag_of, say
from countwise.cli.flags import MatchFlags, ReadFlags, TermFlags, given


def search(
    data: Annotated[
        str, Argument(metavar="DATA", help="A data file, folder or glob; or a saved index, *.cw.")
    ],
    queries: Annotated[
        list[str] | None, Argument(metavar="QUERY...", help="What to look for, in quotes.")
    ] = None,
    *,
    k: Annotated[int, Option("-k", min=1, metavar="N", help="The most hits for a query.")] = 10,
    ranking: Annotated[
        Literal["bm25", "cosine"] | None, Option(metavar="bm25|cosine", help="Default: bm25.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Save the index, to search it again.")
    ] = None,
    matching: MatchFlags,
    terms: TermFlags,
    reading: ReadFlags,
) -> None:
    """Find the rows of a file that best match a query.

    Writes a line for each hit, best first: the query, the row's id and text, and the score.

    \b
    Examples:
      countwise search reviews.csv 'slow delivery' --text review --stemmer english
      countwise search reviews.csv --text review --id review_id --save reviews.cw
      countwise search reviews.cw 'slow delivery' 'wrong size' -k 3
    """
    from countwise.cli.destination import check_model_destination
    from countwise.cli.matches import Matches, Side, indexed, saved_index
    from countwise.cli.settings import term_params

    if not queries and save is None:
        raise Misuse("Give a query to look for, or --save the index.")
    params = term_params(terms) | ({"ranking": ranking} if ranking else {})
    if data.endswith(".cw"):
        of_data = given(terms) | {"text": matching.text, "id": matching.id, "save": save}
        for name in (name for name, value in of_data.items() if value is not None):
            raise Misuse(f"{flag_of(name)} applies to a data file, and {data} is a saved index.")
        matches = Matches(matching, "query", [Path(data)])
        model, texts = saved_index(data).with_params(**params), None
    else:
        side = Side(data, matching.text, matching.id, reading)
        matches = Matches(matching, "query", [*side.paths, *filter(None, [save])])
        if save is not None:
            check_model_destination(save, side.paths)
        model, texts = indexed(side, params)
        if save is not None:
            model.save(save)
            say(f"Saved {save}")
    if queries:
        matches.write_hits(model, texts, queries, k)
