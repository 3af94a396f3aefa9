from dataclasses import dataclass
from typing import Annotated, Literal

from countwise.cli.command import Argument, Option
from countwise.cli.console import Misuse
from countwise.cli.flags import MatchFlags, ReadFlags, TermFlags, flag


@dataclass
class _NameFlags(TermFlags):
    analyzer: Literal["word", "char", "char_wb"] | None = flag(
        "What terms are. Default: char_wb, for names; documents need word.",
        metavar="word|char|char_wb",
    )
    ngram_range: tuple[int, int] | None = flag(
        "Sizes of terms. Default: 3 3 for characters, 1 1 for words.", metavar="MIN MAX"
    )


def match(
    left: Annotated[str, Argument(metavar="LEFT", help="The rows to find matches for.")],
    right: Annotated[
        str | None, Argument(metavar="[RIGHT]", help="The rows to choose from. Default: LEFT.")
    ] = None,
    *,
    k: Annotated[
        int | None,
        Option(
            "-k", min=1, metavar="N", help="Matches for a row. Default: 1, or all with --threshold."
        ),
    ] = None,
    matching: MatchFlags,
    right_text: Annotated[
        str | None, Option(metavar="COLUMN", help="In place of --text, for RIGHT alone.")
    ] = None,
    left_id: Annotated[
        str | None, Option(metavar="COLUMN", help="In place of --id, for LEFT alone.")
    ] = None,
    right_id: Annotated[
        str | None, Option(metavar="COLUMN", help="In place of --id, for RIGHT alone.")
    ] = None,
    terms: _NameFlags,
    reading: ReadFlags,
) -> None:
    """Match the names in two files, or find duplicates in one.

    Writes a line for each pair: both ids, both texts, and their cosine similarity from 0 to 1.
    Within one file, each pair comes once.

    \b
    Examples:
      countwise match invoices.csv suppliers.csv --text name --id id -o matches.csv
      countwise match suppliers.csv --text name --threshold 0.8
    """
    from countwise.cli.matches import Matches, Side, indexed
    from countwise.cli.settings import term_params

    if right is None and (right_text or right_id):
        raise Misuse("--right-text and --right-id need a second file.")
    params = {"ranking": "cosine"} | term_params(terms)
    if terms.analyzer != "word":
        params = {"analyzer": "char_wb", "ngram_range": (3, 3)} | params
    if k is None and matching.threshold is None:
        k = 1
    ours = theirs = Side(left, matching.text, left_id or matching.id, reading)
    if right is not None:
        theirs = Side(right, right_text or matching.text, right_id or matching.id, reading)
    matches = Matches(matching, "left_id", [*ours.paths, *theirs.paths])
    model, texts = indexed(theirs, params)
    if right is None:
        matches.write_pairs(model, texts, k)
    else:
        matches.write_matches(model, texts, ours, k)
