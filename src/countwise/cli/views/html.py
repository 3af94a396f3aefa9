"""The building blocks of the report. Users' text is escaped here, and nowhere else."""

import html
import math
from collections.abc import Sequence
from typing import Any

from countwise.core.listing import show

_LONGEST_CELL = 120


class Html(str):
    """Markup that this module made. Any other string is text."""


def tag(name: str, /, *content: Any, **attributes: Any) -> Html:
    """An element. In an attribute's name, `class_` is class and `text_anchor` is text-anchor."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(part if isinstance(part, Html) else html.escape(str(part)) for part in content)
    return Html(f"<{name}{settings}>{inside}</{name}>")


def value(item: Any) -> Html:
    """A user's value or name, kept from turning the text around it right to left."""
    text = " × ".join(map(show, item)) if isinstance(item, tuple) else show(item)
    return tag("bdi", text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…")


def number(text: str) -> Html:
    return tag("span", text, class_="number")


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def bar(end: float, caption: str = "", mark: float | None = None, start: float = 0) -> Html:
    """A bar between two shares of its track, with a tick at `mark` to compare it with."""
    extent = f"margin-left:{min(start, end):.2%};width:{abs(end - start):.2%}"
    parts = [tag("span", class_="fill", style=extent)]
    if mark is not None:
        parts.append(tag("span", class_="mark", style=f"left:{mark:.2%}"))
    return tag(
        "div", number(caption or percent(end)), tag("span", *parts, class_="track"), class_="bar"
    )


def table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> Html:
    """A heading that starts with ">" stands over numbers, and one with "=" over bars."""
    kinds = [{">": "numbers", "=": "bars"}.get(heading[0], "words") for heading in headings]
    head = (tag("th", h.lstrip(">="), class_=kind) for h, kind in zip(headings, kinds, strict=True))
    body = (
        tag("tr", *(tag("td", cell, class_=kind) for cell, kind in zip(row, kinds, strict=True)))
        for row in rows
    )
    whole = tag("table", tag("thead", tag("tr", *head)), tag("tbody", *body))
    return tag("div", whole, class_="scroll")


def log_log_curve(points: Sequence[tuple[float, float]], x_title: str, y_title: str) -> Html:
    """A line through points whose coordinates are at least 1."""
    left, right, top, bottom = 76, 430, 12, 290
    x_decades, y_decades = (
        max(1, math.ceil(math.log10(max(axis)))) for axis in zip(*points, strict=True)
    )

    def x_at(x: float) -> float:
        return round(left + (right - left) * math.log10(x) / x_decades, 1)

    def y_at(y: float) -> float:
        return round(bottom - (bottom - top) * math.log10(y) / y_decades, 1)

    parts = []
    for x in (10**i for i in range(x_decades + 1)):
        parts.append(tag("line", x1=x_at(x), x2=x_at(x), y1=top, y2=bottom))
        parts.append(tag("text", _short(x), x=x_at(x), y=bottom + 18, text_anchor="middle"))
    for y in (10**i for i in range(y_decades + 1)):
        parts.append(tag("line", x1=left, x2=right, y1=y_at(y), y2=y_at(y)))
        parts.append(tag("text", _short(y), x=left - 8, y=y_at(y) + 4, text_anchor="end"))
    upright = f"translate(20 {(top + bottom) / 2}) rotate(-90)"
    parts += [
        tag("text", x_title, x=(left + right) / 2, y=bottom + 40, text_anchor="middle"),
        tag("text", y_title, transform=upright, text_anchor="middle"),
        tag("polyline", points=" ".join(f"{x_at(x)},{y_at(y)}" for x, y in points)),
    ]
    label = f"{y_title} against {x_title}"
    return tag("svg", *parts, viewBox="0 0 460 340", role="img", aria_label=label)


def _short(power_of_ten: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if power_of_ten >= size:
            return f"{power_of_ten // size}{letter}"
    return str(power_of_ten)
