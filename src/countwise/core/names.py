"""Messages about column names. Light enough for the command line to import at once."""

import difflib
from collections.abc import Sequence
from typing import Any

_MOST_LISTED = 50


def listing(items: Sequence[Any], most: int = _MOST_LISTED) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


def unknown_column(name: Any, names: Sequence[Any]) -> str:
    folded = {str(known).casefold(): known for known in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return f"There is no column {name!r}.{hint} The columns are {listing(names)}."
