"""A history in words, for `explain` and for the lines that end a command, and in the report."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from countwise.cli.console import counted
from countwise.cli.views.html import Html, bar, number, table, tag, value
from countwise.core.listing import Listing, printable, show
from countwise.definitions.log_odds import class_name
from countwise.history.model import HistoryModel
from countwise.history.overview import labels_by_class, overviews

_BUSIEST, _CLASSES_SHOWN = 8, 6


def contents(history: HistoryModel, label: str | None) -> list[str]:
    state = history.table.history
    lines = [
        f"{' x '.join(key_set)}: "
        + (f"the history of {counted(n_keys, 'value')}" if history.is_kept else "a history")
        for key_set, n_keys, _ in overviews(history.table.history, 0)
    ]
    lines.append(f"{history.params.time}: {_period(history)}")
    if state.n_labels:
        target = "numeric" if state.classes is None else counted(len(state.classes), "class")
        lines.append(f"{label or 'label'}: {target}, from {counted(state.n_labels, 'label')}")
    return lines


def of_model(history: HistoryModel) -> Iterator[str]:
    if classes := history.table.classes:
        counts = zip(classes, labels_by_class(history.table.history), strict=True)
        lines = [(class_name(i), show(label), count) for i, (label, count) in enumerate(counts)]
        yield repr(Listing(["class", "label", "count"], lines))
    yield "\n".join(map(printable, _rule(history)))


def of_values(history: HistoryModel, row: dict[str, str], time_format: str | None) -> str:
    """What the windows of some keys held: at the time in `row`, or else after the last event."""
    cells: dict[str, Any] = {name: text or None for name, text in row.items()}
    for name in history.table.schema.values:
        cells.pop(name, None)
    if time := row.get(history.params.time):
        with suppress(ValueError):
            if time_format is not None:
                cells[history.params.time] = datetime.strptime(time, time_format)
            else:
                cells[history.params.time] = int(time) if time.isdecimal() else float(time)
    when = f"At {printable(time)}" if time else "Just after the last event"
    return f"{when}:\n{history.explain(cells)!r}"


def section(history: HistoryModel) -> Iterator[Html]:
    classes = history.table.classes
    yield tag("h2", "History")
    yield tag("p", f"{_period(history)}. {' '.join(_rule(history))}")
    if classes:
        counts = labels_by_class(history.table.history)
        lines = [
            (value(label), class_name(i), number(f"{n:,}"), bar(n / (sum(counts) or 1)))
            for i, (label, n) in enumerate(zip(classes, counts, strict=True))
        ]
        yield table(["Class", "In names", ">Labels", "=Share"], lines)
    headings = [">Labels"] if classes is None else [f">Class {show(c):.40}" for c in classes]
    for key_set, n_keys, busiest in overviews(history.table.history, _BUSIEST):
        rows = [
            [
                value(key.value),
                *(number(f"{n:,}") for n in [key.rows, *key.labels[:_CLASSES_SHOWN]]),
            ]
            for key in busiest
        ]
        yield tag("h3", value(" x ".join(key_set)))
        yield tag("p", f"{counted(n_keys, 'value')}. These have the most events.")
        yield table(["Value", ">Events", *headings[:_CLASSES_SHOWN]], rows)


def _period(history: HistoryModel) -> str:
    state = history.table.history
    text, clock = counted(state.n_events, "event"), state.clock
    if clock is not None and (period := state.period) is not None:
        text += f" from {clock.shown(period[0])} to {clock.shown(period[1])}"
        if state.compacted.watermark is not None:
            text += f", compacted up to {clock.shown(state.compacted.watermark)}"
    return text


def _rule(history: HistoryModel) -> Iterator[str]:
    schema = history.table.schema
    if names := history.span_names:
        yield f"Windows: {', '.join(names)}."
    if schema.values:
        yield f"Values: {', '.join(schema.values)}."
    if schema.distinct:
        yield f"Distinct counts: {', '.join(schema.distinct)}."
    for column, key in history.recipe.lookups:
        yield f"{column} is also looked up as {key}."
    if schema.id is not None:
        yield f"Events are told apart by {schema.id}."
    times = [f"at {schema.label_time}"] if schema.label_time is not None else []
    if schema.delay is not None:
        times.append(f"{schema.delay.name} after its event" if schema.delay.size else "at once")
    if times:
        yield f"A label is known {', or else '.join(times)}."
    if schema.default_label is not None:
        yield f"An event that has no label by then has the label {show(schema.default_label)}."
