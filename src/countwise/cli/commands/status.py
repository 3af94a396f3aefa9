from contextlib import closing
from typing import Annotated

from countwise.cli.command import Argument
from countwise.cli.console import show_result

_TIMEOUT_SECONDS = 10


def status(
    store: Annotated[str, Argument(metavar="STORE", help="An SQLite file, or a redis:// URL.")],
) -> None:
    """Show a live store's size, last event and last snapshot.

    \b
    Examples:
      countwise status events.db
      countwise status redis://localhost:6379/0
    """
    from countwise.core.listing import printable
    from countwise.live.status import open_store, shown, status_of

    with closing(open_store(store, False, _TIMEOUT_SECONDS, create=False)) as opened:
        size, snapshot, n_entries, last_event, last_write = status_of(opened)
    lines = {
        "Store": opened.name,
        "Size": f"{size / 1e6:,.2f} MB",
        "Last event": "none" if last_event is None else last_event,
        "Last write": shown(last_write),
        "Last snapshot": f"{shown(snapshot.cursor.stamp)}, {snapshot.size / 1e6:,.2f} MB",
        "Events in it": f"{snapshot.n_events:,}",
        "Changes since": f"{n_entries:,}",
    }
    show_result("\n".join(printable(f"{name:15}{value}") for name, value in lines.items()))
