"""Count features in SQL: look-up tables, and one query that joins them to a table of rows.

The query spells each value as `definitions/keys.py` does. One text serves PostgreSQL and DuckDB.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from countwise.core.atomic import PathLike, replacing
from countwise.core.rules import one_of
from countwise.definitions.bins import bin_keys
from countwise.definitions.keys import RESPELLINGS, SEPARATOR, value_of
from countwise.definitions.spellings import MISSING_WORDS, NUMBER, TIME
from countwise.finished import Categories, Finished, KeyedFeatures, counts_alone

_ROWS_PER_INSERT = 1000
_LONGEST_NAME, _MOST_COLUMNS = 63, 1600  # in PostgreSQL
_SPACES = " || ".join(f"CHR({i})" for i in range(0x3001) if chr(i).isspace())

# From the text that a database makes of a number or a timestamp, to the one that Python makes.
_TYPED_TEXT = r"""CASE
            WHEN {kind} NOT IN ('nume', 'deci', 'doub', 'real', 'floa', 'time') THEN {text}
            WHEN LOWER({text}) IN ('nan', '-nan') THEN NULL
            WHEN {text} LIKE '%e+%' THEN CAST(CAST({text} AS DECIMAL(38, 0)) AS TEXT)
            ELSE REGEXP_REPLACE(LOWER({text}), '(\.[0-9]*[1-9])0+$|( 00:00:00|inity)$', '\1')
        END"""


def write_sql(
    folder: PathLike,
    model: Finished,
    rows: str,
    prefix: str = "countwise",
    dialect: str = "postgresql",
) -> None:
    one_of("postgresql", "duckdb").check("dialect", dialect)
    counts = counts_alone(model, "SQL", has_bins=True)
    tables = [f"{prefix}_{number}" for number in range(1, len(counts.sources) + 1)]
    _check_times(counts)
    if dialect == "postgresql":
        _check_postgresql(counts, [*tables, *rows.split(".")])
    query = _query(counts, tables, rows)
    Path(folder).mkdir(exist_ok=True)
    with (
        replacing(Path(folder, "query.sql")) as query_file,
        replacing(Path(folder, "tables.sql")) as file,
    ):
        query_file.write(query.encode())
        file.write(b"BEGIN;\n")
        for table, source in zip(tables, counts.sources, strict=True):
            file.writelines(statement.encode() for statement in _statements(_name(table), source))
        file.write(b"COMMIT;\n")


def _statements(table: str, source: KeyedFeatures) -> Iterator[str]:
    """A missing value is `is_missing` and an empty text, so that plain equality joins it."""
    members = range(1, len(source.columns) + 1)
    fields = [f"value_{i} TEXT NOT NULL, is_missing_{i} BOOLEAN NOT NULL" for i in members]
    fields += [f"feature_{i + 1} DOUBLE PRECISION NOT NULL" for i in range(len(source.names))]
    yield f"DROP TABLE IF EXISTS {table};\nCREATE TABLE {table} ({', '.join(fields)});\n"
    keys, rows = source.lookup
    for start in range(0, keys.size, _ROWS_PER_INSERT):
        some = slice(start, start + _ROWS_PER_INSERT)
        entries = map(_entry, keys.take(some).to_bytes(), rows[some].tolist())
        yield f"INSERT INTO {table} VALUES\n" + ",\n".join(entries) + ";\n"


def _entry(key: bytes, features: list[float]) -> str:
    values = map(value_of, key.split(SEPARATOR))
    cells = [f"{_text(value or '')}, {'TRUE' if value is None else 'FALSE'}" for value in values]
    # As a bare literal, a number would be rounded to a decimal on its way.
    return f"({', '.join([*cells, *(_text(repr(number)) for number in features)])})"


def _query(counts: Categories, tables: Sequence[str], rows: str) -> str:
    keys = {column: f"key_{i}" for i, column in enumerate(counts.shapes, 1)}
    texts = [f"{_key_text(c, counts)} AS {key}" for c, key in keys.items()]
    spelled = [f"{_spelled(f'typed.{key}', counts.strip)} AS {key}" for key in keys.values()]
    features, joins = ["r.*"], []
    for number, (table, source) in enumerate(zip(tables, counts.sources, strict=True), 1):
        for i, (name, unseen) in enumerate(
            zip(source.names, source.unseen.tolist(), strict=True), 1
        ):
            default = f"CAST('{unseen!r}' AS DOUBLE PRECISION)"
            features.append(f"COALESCE(t{number}.feature_{i}, {default}) AS {_name(name)}")
        matches = (
            f"t{number}.value_{i} = COALESCE(spelled.{key}, '') "
            f"AND t{number}.is_missing_{i} = (spelled.{key} IS NULL)"
            for i, key in enumerate(map(keys.get, source.columns), 1)
        )
        joins.append(f"LEFT JOIN {_name(table)} AS t{number}\n    ON " + "\n    AND ".join(matches))
    lines = [
        "SELECT\n    " + ",\n    ".join(features),
        f"FROM {'.'.join(map(_name, rows.split('.')))} AS r",
        "CROSS JOIN LATERAL (\n    SELECT\n        " + ",\n        ".join(texts) + "\n) AS typed",
        "CROSS JOIN LATERAL (\n    SELECT\n        "
        + ",\n        ".join(spelled)
        + "\n) AS spelled",
        *joins,
    ]
    return "\n".join(lines) + "\n"


def _key_text(column: str, counts: Categories) -> str:
    if column not in counts.bins:
        return _as_text(column, counts.shapes[column])
    # By way of text, a REAL is the number that it prints as.
    number = f"CAST(CAST(r.{_name(column)} AS TEXT) AS DOUBLE PRECISION)"
    edges = (f"CAST('{edge!r}' AS DOUBLE PRECISION)" for edge in counts.bins[column])
    *keys, last, _ = (_text(value_of(key) or "") for key in bin_keys(counts.bins[column]))
    cases = [f"WHEN {number} IS NULL OR {number} = CAST('NaN' AS DOUBLE PRECISION) THEN NULL"]
    cases += [f"WHEN {number} < {edge} THEN {key}" for edge, key in zip(edges, keys, strict=True)]
    return "\n            ".join(["CASE", *cases, f"ELSE {last}\n        END"])


def _as_text(column: str, shapes: Sequence[str]) -> str:
    value = f"r.{_name(column)}"
    masks = (shape for shape in set(shapes) - MISSING_WORDS if re.fullmatch(NUMBER, shape))
    if not all(re.fullmatch(r"0(\.0+)?e-0+", mask) for mask in masks):  # as a small float prints
        return f"SUBSTR({value}, 1)"  # a number would have lost its zeros, so let that be an error
    kind = f"LEFT(CAST(PG_TYPEOF({value}) AS TEXT), 4)"
    return _TYPED_TEXT.format(kind=kind, text=f"CAST({value} AS TEXT)")


def _spelled(text: str, strip: bool) -> str:
    if strip:
        text = f"NULLIF(TRIM(BOTH {_SPACES} FROM {text}), '')"
    for pattern, spelling in RESPELLINGS:
        text = f"REGEXP_REPLACE({text}, '^(?:{pattern})$', '{spelling}')"
    return text


def _check_times(counts: Categories) -> None:
    for column, shapes in counts.shapes.items():
        if any(re.fullmatch(TIME, shape) and shape != "0000-00-00 00:00:00" for shape in shapes):
            raise ValueError(
                f"Cannot export {column!r} to SQL: databases spell its times in other ways. Count "
                "them without a zone or a fraction of a second, or as dates."
            )


def _check_postgresql(counts: Categories, tables: list[str]) -> None:
    names = [name for source in counts.sources for name in source.names]
    problems = [
        f"the name {n!r} is too long" for n in (*tables, *names) if len(n.encode()) > _LONGEST_NAME
    ]
    problems += [f"{len(names):,} features are too many"] * (len(names) > _MOST_COLUMNS)
    if problems:
        raise ValueError(
            f'Cannot export to PostgreSQL: {problems[0]}. DuckDB takes it with dialect="duckdb".'
        )


def _name(name: str) -> str:
    return _quoted(name, '"')


def _text(text: str) -> str:
    return _quoted(text, "'")


def _quoted(text: str, quote: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"Cannot export {text!r:.60} to SQL, whose text cannot hold all of it.")
    return quote + text.replace(quote, 2 * quote) + quote
