"""The page that `countwise report` writes. It has no scripts and fetches nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from countwise.categorical.model import CountModel
from countwise.categorical.summary import Column, Value, obstacle_to_ranking, ranked_columns
from countwise.categorical.table import CountTable
from countwise.cli.console import counted, with_flags
from countwise.cli.views import history
from countwise.cli.views.html import Html, bar, log_log_curve, number, percent, table, tag, value
from countwise.core.listing import Listing, show
from countwise.definitions.log_odds import class_name
from countwise.table.kinds import PartId
from countwise.table.model import TableModel
from countwise.term_scores.keywords import class_keywords
from countwise.term_scores.model import TermScoreModel
from countwise.text.model import HashingModel

_TELLING_VALUES, _DETAILED_COLUMNS, _TOP_TERMS, _CURVE_POINTS = 8, 20, 15, 200
_KEYWORDS = 8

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
th { vertical-align: bottom; overflow-wrap: break-word; }
td bdi { display: inline-block; min-width: 5rem; overflow-wrap: anywhere; }
.numbers { text-align: right; padding-right: 1.5rem; }
.bars { width: 36%; } .pair .bars { width: 55%; }
.number { font-variant-numeric: tabular-nums; white-space: nowrap; }
.scroll { overflow-x: auto; }
.bar { display: flex; align-items: center; gap: .6rem; }
.bar .number { min-width: 4.2rem; text-align: right; }
.track { flex: 1; height: .7rem; background: var(--faint); position: relative; }
.fill { display: block; height: 100%; background: var(--accent); }
.mark { position: absolute; top: -.2rem; bottom: -.2rem; border-left: 2px solid; }
.pair { display: grid; gap: 2rem; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); }
svg line { stroke: var(--faint); } svg text { fill: var(--quiet); font-size: 13px; }
svg polyline { fill: none; stroke: var(--accent); stroke-width: 2.5; stroke-linecap: round; }
svg { max-width: 30rem; }
@media (max-width: 40rem) {
  body { font-size: 13px; margin: 1rem auto; padding: 0 .7rem; }
  th, td, .numbers { padding-right: .5rem; }
  .bar { flex-direction: column; align-items: stretch; gap: .15rem; min-width: 4rem; }
  .bar .number { text-align: left; } .track { flex: none; } .bars { width: 28%; }
}
"""
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
    f"""style-src 'unsafe-inline'"><style>{_STYLE}</style>"""
)


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (".html", ".htm") or file.read(9).lower() == b"<!doctype"


def page(model: TableModel, title: str) -> str:
    body = [tag("h1", "Report on ", value(title))]
    if model.roles is not None:
        body += _roles(model.summary())
    if model.counter is not None:
        body += _categories(model.counter, model.params.label)
    if model.history is not None:
        body += history.section(model.history)
    for name, vectorizer in model.vectorizers.items():
        body += _text(name, vectorizer)
    for at, scorer in model.scorers.items():
        body += _term_scores(at, scorer.summary(_TOP_TERMS))
        if at.kind == "words" and scorer.table.classes is not None:
            body += _keywords(scorer)
    head = tag("head", Html(_HEAD), tag("title", f"Report on {show(title)}"))
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _roles(summary: Listing) -> Iterator[Html]:
    yield tag("h2", "Column roles")
    yield tag(
        "p",
        "They were chosen from a sample of the first rows that were counted. The gain is the share "
        "of the label's variance that a column explains by itself, in rows that it has not seen.",
    )
    lines = [
        (value(name), role, "" if np.isnan(gain) else bar(gain), tag("bdi", reason))
        for name, role, gain, reason in (entry.values() for entry in summary)
    ]
    yield table(["Column", "Role", "=Gain", "Reason"], lines)


def _term_scores(at: PartId, terms: Listing) -> Iterator[Html]:
    yield tag("h2", f"The {at.kind} of ", value(at.column))
    yield tag("p", "These terms have the largest weights, so they move a row's scores the most.")
    lines = [
        (value(term), number(f"{rows:,.0f}"), number(_rounded(weight)), value(towards))
        for term, rows, weight, towards in (entry.values() for entry in terms)
    ]
    yield table(["Term", ">Rows", ">Weight", "Towards"], lines)


def _keywords(scorer: TermScoreModel) -> Iterator[Html]:
    yield tag("h3", "Keywords of the classes")
    yield tag(
        "p",
        "The terms that most set each class apart from the others, best first. They are ranked by "
        "the z-score of their log-odds ratio, so a term must be both typical and frequent.",
    )
    lines = [
        (value(label), value(", ".join(term for term, _ in keywords)))
        for label, keywords in class_keywords(scorer, _KEYWORDS).items()
        if keywords
    ]
    yield table(["Class", "Keywords"], lines)


def _categories(counter: CountModel, label: str | None) -> Iterator[Html]:
    classes, totals = counter.table.classes, counter.table.totals[0]
    yield tag("h2", "The label", *((": ", value(label)) if label else ()))
    rows = counted(totals[-1], "row")
    if classes is None:
        yield tag(
            "p", f"{rows} were counted. Their mean is {_rounded(totals[1] / (totals[0] or 1))}."
        )
    else:
        yield tag("p", f"{rows} were counted.")
        shares = totals[:-1] / (totals[:-1].sum() or 1)
        lines = [
            (value(name), class_name(i), number(f"{totals[i]:,.0f}"), bar(share))
            for i, (name, share) in enumerate(zip(classes, shares, strict=True))
        ]
        yield table(["Class", "In names", ">Count", "=Share"], lines)
    if obstacle := obstacle_to_ranking(counter.table):
        yield tag("h2", "Columns")
        yield tag("p", with_flags(obstacle))
        return
    columns = ranked_columns(counter.count_transformer(), _TELLING_VALUES)
    yield from _ranking(columns)
    yield from _coverage(columns, counter.params.garbage_bin_threshold)
    yield from _telling(columns, counter.table)


def _ranking(columns: list[Column]) -> Iterator[Html]:
    yield tag("h2", "Columns, ranked")
    yield tag(
        "p",
        "The gain is the share of the loss that a column removes when each row is predicted from "
        "the other rows of its value. A unique id gains nothing. Bars are relative to the best.",
    )
    best = columns[0].gain or 1
    lines = [
        (value(c.name), number(f"{c.distinct:,}"), bar(c.gain / best, percent(c.gain)))
        for c in columns
    ]
    yield table(["Column", ">Distinct values", "=Gain"], lines)


def _coverage(columns: list[Column], threshold: float) -> Iterator[Html]:
    yield tag("h2", "Rare values")
    rule = f"holds values with a count below {threshold:g}" if threshold else "is off"
    yield tag(
        "p",
        f"The garbage bin {rule}. The share of rows whose value occurs once is also about the "
        "share of new rows that will bring an unseen value.",
    )
    width = 3 if threshold else 2
    lines = [(value(c.name), bar(c.once_share), bar(c.bin_share))[:width] for c in columns]
    yield table(["Column", "=Rows whose value occurs once", "=Rows in the bin"][:width], lines)


def _telling(columns: list[Column], counts: CountTable) -> Iterator[Html]:
    shown = [column for column in columns if column.gain > 0 and column.telling]
    yield tag("h2", "Telling values")
    if not shown:
        yield tag("p", "No column tells anything about the label.")
        return
    some = f" of the first {_DETAILED_COLUMNS} columns" * (len(shown) > _DETAILED_COLUMNS)
    yield tag(
        "p",
        f"The values{some} that differ most from the average, given how many rows they have. "
        "The tick marks the average of all rows.",
    )
    for column in shown[:_DETAILED_COLUMNS]:
        headings, cells = _evidence(column.telling, counts)
        lines = [
            (value(v.value), number(f"{v.rows:,.0f}"), *rest)
            for v, rest in zip(column.telling, cells, strict=True)
        ]
        yield tag("h3", value(column.name))
        yield table(["Value", ">Rows", *headings], lines)


def _evidence(values: list[Value], counts: CountTable) -> tuple[list[str], list[list[Html]]]:
    """The headings and cells that show what each value says about the label."""
    if counts.classes is None:
        span = 2 * max(abs(v.rate - v.overall) for v in values)
        ends = [0.5 + (v.rate - v.overall) / span for v in values]
        pairs = zip(values, ends, strict=True)
        return ["=Mean"], [[bar(end, _rounded(v.rate), 0.5, start=0.5)] for v, end in pairs]
    if len(counts.classes) > 2:
        cells = [[value(v.label), bar(v.rate, mark=v.overall)] for v in values]
        return ["Points to", "=Share of that class"], cells
    rarer = counts.classes[int(counts.totals[0, 1] <= counts.totals[0, 0])]
    return [f"=Share of class {show(rarer):.40}"], [
        [bar(v.rate, mark=v.overall) if v.label == rarer else bar(1 - v.rate, mark=1 - v.overall)]
        for v in values
    ]


def _rounded(amount: float) -> str:
    return f"{amount:,.0f}" if 1000 <= abs(amount) < 1e9 else f"{amount:.4g}"


def _text(name: str, vectorizer: Any) -> Iterator[Html]:
    yield tag("h2", "Text: ", value(name))
    if isinstance(vectorizer, HashingModel):
        yield tag(
            "p", f"Terms are hashed into {vectorizer.params.n_features:,} features, and not kept."
        )
        return
    columns, terms = vectorizer.table.columns(), vectorizer.table.counts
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
            bar(shares[i]),
        )
        for i in order[:_TOP_TERMS]
    ]
    ranks = np.unique(np.geomspace(1, len(order), _CURVE_POINTS).round().astype(int))
    points = [(float(rank), max(1.0, float(frequencies[order[rank - 1]]))) for rank in ranks]
    curve = log_log_curve(points, "Rank of the term", "Rows that hold the term")
    yield tag(
        "div",
        tag("div", tag("h3", "Top terms"), table(["Term", ">Rows", "=Share of rows"], lines)),
        tag("div", tag("h3", "Document frequency"), curve),
        class_="pair",
    )
