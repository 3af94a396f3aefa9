"""From flags to an unfitted TableModel."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from countwise.cli.column_flags import column_params, parents_of, roles_of, with_their_columns
from countwise.cli.console import Misuse, flag_of
from countwise.cli.flags import (
    Columns,
    CountFlags,
    FormulaFlags,
    HistoryFlags,
    TermFlags,
    TextFlags,
    given,
)
from countwise.cli.models import check_vectorizer
from countwise.core.messages import listing
from countwise.definitions.classes import typed_classes
from countwise.definitions.windows import ALL
from countwise.io.options import DATE_AND_CLOCK
from countwise.io.read.data_files import DataFiles
from countwise.table.kinds import PART_CLASSES
from countwise.table.model import TableModel
from countwise.table.parts import automatic_counts
from countwise.table.roles import DROP

_SHARED = ("classes", "target_type", "prior_coefficient")  # by the categories and the history
_ALSO_OF_HISTORY = (*_SHARED, "cross", "all_pairs", "features")  # the last three if it is alone


def new_model(
    files: DataFiles,
    columns: Columns,
    text: TextFlags,
    counts: CountFlags,
    formula: FormulaFlags,
    timing: HistoryFlags,
    unused: Sequence[str] = (),
) -> TableModel:
    """Columns are named as the first file spells them. `unused` get no role unless one is given."""
    wants_roles = given(columns).keys() & {"roles", "learner"}
    columns = columns if wants_roles else with_their_columns(files, columns, counts, formula)
    crosses = [[name.strip() for name in next(csv.reader([c]), [])] for c in counts.cross or ()]
    if not timing.history:
        _refuse(sorted(given(timing).keys() - {"times"}), "needs a --history column")
    if columns.text or columns.categorical or columns.numeric:
        _refuse(sorted(wants_roles), "is for automatic roles, so list no other columns")
    elif wants_roles or (counts.auto if timing.history else not crosses):
        real_names = list(map(files.real_names, crosses))
        return _automatic(files, columns, text, counts, formula, timing, real_names, unused)
    has_counts = bool(columns.categorical or (crosses and not timing.history))
    if not (columns.text or has_counts or timing.history):
        raise Misuse(
            f"Name a column with --text, --categorical or --history: {listing(files.names)}."
        )
    if has_counts and columns.label is None:
        raise Misuse("Categories are counted for each class, so they need --label.")
    if counts.all_pairs and not crosses and len(columns.categorical or timing.history or ()) < 2:
        raise Misuse("--all-pairs needs at least two --categorical columns.")
    if not columns.text:
        _refuse(given(text), "needs a --text column")
    if not has_counts:
        allowed = _ALSO_OF_HISTORY if timing.history else ("dtype",)
        unused = [name for name in (*given(counts), *given(formula)) if name not in allowed]
        _refuse(unused, "needs a --categorical column")
        if formula.features is not None and timing.history_features is not None:
            raise Misuse("With no --categorical column, pass only --history-features.")
    names = [*(columns.text or ()), *(columns.categorical or ()), *(n for c in crosses for n in c)]
    names += filter(None, [*(columns.numeric or ()), columns.label, columns.weight])
    real = dict(zip(names, files.real_names(names), strict=True))
    real_crosses = [tuple(real[name] for name in cross) for cross in crosses]
    history = None
    if timing.history:
        shared = given(counts) | formula_params(formula)
        params = {name: shared[name] for name in _SHARED if name in shared}
        if not has_counts:
            params["crosses"] = 2 if counts.all_pairs else real_crosses or None
            params |= {name: shared[name] for name in shared.keys() & {"features"}}
        history = _history(files, timing, params)
    return TableModel(
        text=[real[name] for name in columns.text or ()],
        categorical=[real[name] for name in columns.categorical or ()],
        numeric=[real[name] for name in columns.numeric or ()],
        label=real.get(columns.label or ""),
        weight=real.get(columns.weight or ""),
        vectorizer=_vectorizer(text, formula.dtype) if columns.text else None,
        counter=_counter(files, counts, formula, real_crosses) if has_counts else None,
        history=history,
    )


def _automatic(
    files: DataFiles,
    columns: Columns,
    text: TextFlags,
    counts: CountFlags,
    formula: FormulaFlags,
    timing: HistoryFlags,
    crosses: list[Any],
    unused: Sequence[str],
) -> TableModel:
    terms, words = term_params(text), PART_CLASSES["TermFeaturizer"]()
    _refuse(sorted(terms.keys() - words.params.names()), "needs a --text column")
    if columns.label is None:
        raise Misuse(
            "Name the column to predict with --label. Without one, name a column with --text or "
            f"--history. The columns are {listing(files.names)}."
        )
    label, weight = (
        name and files.real_names([name])[0] for name in (columns.label, columns.weight)
    )
    shared = given(counts) | formula_params(formula)
    shared = {name: shared[name] for name in _SHARED if name in shared}
    history = _history(files, timing, shared) if timing.history else None
    return TableModel(
        history=history,
        roles=dict.fromkeys(files.real_names(unused), DROP) | roles_of(files, columns),
        learner=columns.learner or "trees",
        label=label,
        weight=weight,
        vectorizer=words.with_params(**terms) if terms else None,
        counter=_counter(
            files, counts, formula, list(map(tuple, crosses)), automatic_counts(history)
        ),
    )


def _refuse(names: Iterable[str], reason: str) -> None:
    for name in names:
        raise Misuse(f"{flag_of(name)} {reason}.")


def term_params(flags: TermFlags) -> dict[str, Any]:
    params = given(flags)
    if params.pop("keep_case", False):
        params["lowercase"] = False
    return params


def _vectorizer(flags: TextFlags, dtype: str | None) -> Any:
    params = term_params(flags)
    if dtype is not None:
        params["dtype"] = np.dtype(dtype).type
    kind = params.pop("vectorizer", "tfidf")
    for name in params.keys() & {"min_df", "max_df"}:
        params[name] = (
            int(params[name]) if params[name].isdecimal() else _number(name, params[name])
        )
    vectorizer = PART_CLASSES[f"{kind.title()}Vectorizer"](whole_words=True, split_cjk=True)
    _refuse(
        sorted(params.keys() - vectorizer.params.names()), f"does not apply to --vectorizer {kind}"
    )
    check_vectorizer(vectorizer := vectorizer.with_params(**params))
    return vectorizer


def _counter(
    files: DataFiles,
    counts: CountFlags,
    formula: FormulaFlags,
    crosses: list[Any],
    preset: Mapping[str, Any] = {},
) -> Any:
    from countwise.categorical.parameters import AUTO

    params = given(counts)
    if params.pop("cross", None) and counts.all_pairs:
        raise Misuse("Pass --cross or --all-pairs, not both.")
    params["crosses"] = 2 if params.pop("all_pairs", False) else crosses or None
    if counts.table != "sketch":
        _refuse(sorted(params.keys() & {"sketch_depth", "sketch_bits"}), "needs --table sketch")
    preset = AUTO if params.pop("auto", False) and not preset else preset
    params = {name: value for name, value in params.items() if value is not None}
    params.pop("edges", None)
    params |= formula_params(formula) | column_params(files, counts, formula)
    files.binned = list(params["bins"]) if "bins" in params else ()
    return PART_CLASSES["CountFeaturizer"](**{"strip": True, **preset, **params})


def _history(files: DataFiles, flags: HistoryFlags, shared: dict[str, Any]) -> Any:
    if flags.time is None:
        raise Misuse("--history needs --time, the column with each row's time.")
    params = given(flags)
    for name in params.keys() & {"history", "values", "distinct"}:
        params[name] = files.real_names(params[name])
    params["time"] = DATE_AND_CLOCK.join(files.real_names(params.pop("times")))
    for name in params.keys() & {"label_time", "event_id"}:
        (params[name],) = files.real_names([params[name]])
    params["id"], params["lookups"] = params.pop("event_id", None), _lookups(files, flags.lookups)
    if flags.history_features is not None:
        params["features"] = _feature_names(params.pop("history_features"))
    if flags.default_label is not None:
        params["default_label"] = _label(flags.default_label, shared.get("target_type"))
    for name in params.keys() & {"windows", "half_lives"}:
        params[name] = lengths_of(params[name])
    for name in params.keys() & {"label_delay", "keep"}:
        params[name] = _length(params[name])
    lengths = [*params.get("windows", ["1d"]), *params.get("half_lives", ())]
    is_dated = any(isinstance(length, str) and length.strip() != ALL for length in lengths)
    files.check_times(params["time"], params.get("label_time"), is_dated)
    columns = params.pop("history")
    return PART_CLASSES["HistoryFeaturizer"](columns=columns, strip=True, **params, **shared)


def _lookups(files: DataFiles, assignments: list[str] | None) -> dict[str, str] | None:
    pairs = [assignment.split("=") for assignment in assignments or ()]
    for pair in (pair for pair in pairs if len(pair) != 2):
        raise Misuse(f"--lookup takes COLUMN=KEY, as in payer=payee; got {'='.join(pair)!r}.")
    return {names[0]: names[1] for names in map(files.real_names, pairs)} or None


def _label(text: str, target_type: str | None) -> Any:
    return _number("default_label", text) if target_type == "numeric" else typed_classes([text])[0]


def lengths_of(flags: list[str]) -> list[Any]:
    return [_length(text) for texts in flags for text in texts.split(",")]


def _length(text: str) -> Any:
    """A plain number is for times that are numbers."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def formula_params(flags: FormulaFlags) -> dict[str, Any]:
    params = given(flags)
    if params.pop("studio", False):
        from countwise.categorical.parameters import STUDIO

        params = STUDIO | params
    if flags.prior_coefficient not in (None, "auto"):
        params["prior_coefficient"] = _number("prior_coefficient", params["prior_coefficient"])
    if flags.parents is not None:
        params["parents"] = parents_of(flags)
    if flags.features is not None:
        params["features"] = _feature_names(flags.features)
    if flags.prior is not None and "," in flags.prior:
        params["prior"] = [_number("prior", share) for share in flags.prior.split(",")]
    return params


def _feature_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip().replace("-", "_") for name in text.split(","))


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise Misuse(f"{text!r} in {flag_of(name)} is not a number.") from None
