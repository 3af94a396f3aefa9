"""The spelling of keys in SQL, as `definitions/keys.py` has it. PostgreSQL and DuckDB read both."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from countwise.definitions.bins import bin_keys, narrow_twins
from countwise.definitions.keys import RESPELLINGS, key_of, value_of
from countwise.definitions.spellings import MISSING_WORDS, NUMBER, TIME, other_keys

_SPACES = " || ".join(f"CHR({i})" for i in range(0x3001) if chr(i).isspace())
_TYPES = "('nume', 'deci', 'doub', 'real', 'floa', 'time')"  # as their names begin
_OTHER_TYPES = (
    "('inte', 'bigi', 'smal', 'tiny', 'huge', 'uint', 'ubig', 'usma', 'utin', 'uhug', "
    "'bool', 'date')"
)

# From the text that a database makes of a number or a timestamp, to the one that Python makes.
_TYPED_TEXT = r"""CASE
            WHEN LEFT({kind}, 4) NOT IN {types} THEN {text}
            WHEN {kind} LIKE '%with time zone'
                THEN CAST(CAST('no zones: ' || {text} AS INT) AS TEXT)
            WHEN LOWER({text}) IN ('nan', '-nan') THEN NULL
            WHEN {text} LIKE '%e+%' THEN CAST(CAST({text} AS DECIMAL(38, 0)) AS TEXT)
            ELSE REGEXP_REPLACE(LOWER({text}), '(\.[0-9]*[1-9])0+$|( 00:00:00|inity)$', '\1')
        END"""


def as_text(column: str) -> str:
    text = f"CAST(r.{sql_name(column)} AS TEXT)"
    return _TYPED_TEXT.format(kind=_kind(column), types=_TYPES, text=text)


def is_typed(column: str) -> str:
    return f"(LEFT({_kind(column)}, 4) IN {_TYPES} OR LEFT({_kind(column)}, 4) IN {_OTHER_TYPES})"


def _kind(column: str) -> str:
    return f"CAST(PG_TYPEOF(r.{sql_name(column)}) AS TEXT)"


def binned(column: str, edges: tuple[float, ...]) -> str:
    # By way of text, a REAL is the number that it prints as.
    number = f"CAST(NULLIF(TRIM(CAST(r.{sql_name(column)} AS TEXT)), '') AS DOUBLE PRECISION)"
    *keys, last, _ = (sql_text(value_of(key) or "") for key in bin_keys(edges))
    cases = [f"WHEN {number} IS NULL OR {number} = CAST('NaN' AS DOUBLE PRECISION) THEN NULL"]
    for edge, twin, key in zip(edges, narrow_twins(edges), keys, strict=False):
        but_twin = "" if math.isnan(twin) else f" AND {number} <> {_double(twin)}"
        cases.append(f"WHEN {number} < {_double(edge)}{but_twin} THEN {key}")
    return "\n            ".join(["CASE", *cases, f"ELSE {last}\n        END"])


def _double(number: float) -> str:
    return f"CAST('{number!r}' AS DOUBLE PRECISION)"


def spelled(text: str, strip: bool) -> str:
    if strip:
        text = f"NULLIF(TRIM(BOTH {_SPACES} FROM {text}), '')"
    for pattern, spelling in RESPELLINGS:
        text = f"REGEXP_REPLACE({text}, '^(?:{pattern})$', '{spelling}')"
    return text


def aliases(column: str, texts: Collection[str], shapes: Sequence[str]) -> dict[str, list[str]]:
    """What a typed column gives for each counted text that it would spell in another way.

    >>> aliases("zip", {"00501", "9.90", "7", "007"}, ["000"])
    {'501': ['00501'], '9.9': ['9.90']}
    """
    if any((time := re.fullmatch(TIME, shape)) and time[2] for shape in shapes):
        raise ValueError(
            f"Cannot export {column!r} to SQL: how a database spells a time with a zone depends on "
            "its settings. Count times without one, or dates."
        )
    has_odd_keys = any(re.match(r"[+.0]", shape) for shape in set(shapes) - MISSING_WORDS)
    found = defaultdict(list)
    for text in sorted(texts if has_odd_keys else {"t", "f"}.intersection(texts)):
        for spelling in set(_typed_spellings(text)):
            if spelling not in texts:
                found[spelling].append(text)
    return dict(sorted(found.items()))


def _typed_spellings(text: str) -> Iterator[str]:
    if text in ("t", "f"):  # as PostgreSQL dumps them
        yield "true" if text == "t" else "false"
    elif re.fullmatch(TIME, text):
        own = [*other_keys(text, ()), text.encode()][0].decode()
        yield own.rstrip("0") if "." in own else own
    elif (
        re.fullmatch(f"(?=[^eE]*[0-9]){NUMBER}", text)
        and abs((number := Decimal(text)).adjusted()) < 38
    ):
        yield key_of(number).decode()
        if number != number.to_integral_value():
            yield repr(float(number))


def sql_name(name: str) -> str:
    return _quoted(name, '"')


def sql_text(text: str) -> str:
    return _quoted(text, "'")


def _quoted(text: str, quote: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"Cannot export {text!r:.60} to SQL, whose text cannot hold all of it.")
    return quote + text.replace(quote, 2 * quote) + quote
