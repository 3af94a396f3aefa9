"""The page that `countwise report` writes. It has no scripts and fetches nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from countwise.categorical import CountFeaturizer
from countwise.categorical._summary import Column, ranked_columns
from countwise.cli._charts import Html, bar, log_log_curve, number, table, tag, value
from countwise.cli._console import counted
from countwise.table import TableFeaturizer
from countwise.text import HashingVectorizer

_TELLING_VALUES, _DETAILED_COLUMNS, _TOP_TERMS, _CURVE_POINTS = 8, 20, 15, 200

_STYLE = """
:root { color-scheme: light dark; --accent: #2f7dc4; --faint: #8883; --quiet: #6b7480; }
@media (prefers-color-scheme: dark) { :root { --quiet: #a3acb8; } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1, h2, h3 { line-height: 1.25; overflow-wrap: anywhere; }
h2 { margin: 2.5rem 0 .3rem; } h3 { margin: 1.5rem 0 .2rem; }
p { color: var(--quiet); margin: .2rem 0 .8rem; max-width: 48rem; }
table { border-collapse: collapse; width: 100%; }
th { color: var(--quiet); font-weight: 500; }
th, td { padding: .25rem .7rem .25rem 0; border-bottom: 1px solid var(--faint); text-align: left; }
td bdi { display: inline-block; min-width: 5rem; overflow-wrap: anywhere; }
.right { text-align: right; padding-right: 1.5rem; }
.number { font-variant-numeric: tabular-nums; white-space: nowrap; }
.scroll { overflow-x: auto; }
.bar { display: flex; align-items: center; gap: .6rem; min-width: 10rem; }
.bar .number { min-width: 3.6rem; text-align: right; }
.track { flex: 1; height: .7rem; background: var(--faint); position: relative; }
.fill { display: block; height: 100%; background: var(--accent); }
.mark { position: absolute; top: -.2rem; bottom: -.2rem; border-left: 2px solid; }
.pair { display: grid; gap: 2rem; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); }
svg line { stroke: var(--faint); } svg text { fill: var(--quiet); font-size: 13px; }
svg polyline { fill: none; stroke: var(--accent); stroke-width: 2.5; stroke-linecap: round; }
"""
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
    f"""style-src 'unsafe-inline'"><style>{_STYLE}</style>"""
)


def page(model: TableFeaturizer, title: str) -> str:
    body = [tag("h1", "Report on ", value(title))]
    if model.counter_ is not None:
        body += _categories(model.counter_, model.label)
    for name, vectorizer in model.vectorizers_.items():
        body += _text(name, vectorizer)
    head = tag("head", Html(_HEAD), tag("title", "countwise report"))
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _categories(counter: CountFeaturizer, label: str | None) -> Iterator[Html]:
    classes, totals = counter._table.classes, counter._table.totals[0]
    yield tag("h2", "The label", *((": ", value(label)) if label else ()))
    rows = counted(totals[-1], "row")
    if classes is None:
        yield tag("p", f"{rows} were counted. Their mean is {totals[1] / totals[0]:,.6g}.")
    else:
        yield tag("p", f"{rows} were counted.")
        shares = totals[:-1] / totals[:-1].sum()
        lines = [
            (f"Class{i:03d}", value(name), number(f"{totals[i]:,.0f}"), bar(share, f"{share:.1%}"))
            for i, (name, share) in enumerate(zip(classes, shares, strict=True))
        ]
        yield table(["In feature names", "Class", ">Count", "Share"], lines)
    if counter._table.sketch is not None:
        yield tag("h2", "Columns")
        yield tag("p", "A sketch cannot list its values. To rank them, build with --table exact.")
        return
    columns = ranked_columns(counter._describer(), _TELLING_VALUES)
    yield from _ranking(columns)
    yield from _coverage(columns, counter.garbage_bin_threshold)
    yield from _telling(columns, classes is None)


def _ranking(columns: list[Column]) -> Iterator[Html]:
    yield tag("h2", "Columns, ranked")
    yield tag(
        "p",
        "The gain is the share of the loss that a column removes when each row is predicted from "
        "the other rows of its value. A unique id gains nothing.",
    )
    best = columns[0].gain or 1
    lines = [
        (value(c.name), number(f"{c.distinct:,}"), bar(c.gain / best, f"{c.gain:.1%}"))
        for c in columns
    ]
    yield table(["Column", ">Distinct values", "Gain"], lines)


def _coverage(columns: list[Column], threshold: float) -> Iterator[Html]:
    yield tag("h2", "Rare values")
    rule = f"holds values with a count below {threshold:g}" if threshold else "is off (threshold 0)"
    yield tag(
        "p",
        f"The garbage bin {rule}. The share of rows whose value occurs once is also about the "
        "share of new rows that will bring an unseen value.",
    )
    lines = [
        (value(c.name), *(bar(share, f"{share:.1%}") for share in (c.bin_share, c.once_share)))
        for c in columns
    ]
    yield table(["Column", "Rows in the bin", "Rows whose value occurs once"], lines)


def _telling(columns: list[Column], numeric: bool) -> Iterator[Html]:
    shown = [column for column in columns if column.gain > 0 and column.telling][:_DETAILED_COLUMNS]
    yield tag("h2", "Telling values")
    if not shown:
        yield tag("p", "No column tells anything about the label.")
        return
    tick = "" if numeric else " The tick marks the class's share among all rows."
    yield tag("p", f"The values that differ most from the average, given their rows.{tick}")
    for column in shown:
        yield tag("h3", value(column.name))
        lines = [
            (value(v.value), number(f"{v.rows:,.0f}"))
            + (
                (number(f"{v.rate:,.6g}"), number(f"{v.rate - v.overall:+,.4g}"))
                if numeric
                else (value(v.label), bar(v.rate, f"{v.rate:.1%}", v.overall))
            )
            for v in column.telling
        ]
        headings = [">Mean", ">Against all rows"] if numeric else ["Points to", "Share of its rows"]
        yield table(["Value", ">Rows", *headings], lines)


def _text(name: str, vectorizer: Any) -> Iterator[Html]:
    yield tag("h2", "Text: ", value(name))
    if isinstance(vectorizer, HashingVectorizer):
        yield tag("p", f"Terms are hashed into {vectorizer.n_features:,} features, and not kept.")
        return
    columns, terms = vectorizer._columns(), vectorizer._table
    frequencies = terms.document_counts[columns.ids]
    yield tag(
        "p",
        f"{counted(terms.n_documents, 'row')} hold {counted(len(terms.document_counts), 'term')}, "
        f"of which {len(columns):,} are features.",
    )
    order = np.argsort(-frequencies, kind="stable")
    shares = frequencies / (terms.n_documents or 1)
    lines = [
        (
            value(columns.names[i]),
            number(f"{frequencies[i]:,.0f}"),
            bar(shares[i], f"{shares[i]:.1%}"),
        )
        for i in order[:_TOP_TERMS]
    ]
    ranks = np.unique(np.geomspace(1, len(order), _CURVE_POINTS).round().astype(int))
    points = [(float(rank), max(1.0, float(frequencies[order[rank - 1]]))) for rank in ranks]
    curve = log_log_curve(points, "Rank of the term", "Rows that hold the term")
    yield tag(
        "div",
        tag("div", tag("h3", "Top terms"), table(["Term", ">Rows", "Share of rows"], lines)),
        tag("div", tag("h3", "Document frequency"), curve),
        class_="pair",
    )
