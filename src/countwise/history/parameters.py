"""What HistoryFeaturizer's parameters may be, and what they come to."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np

from countwise.columns.key_sets import Inputs
from countwise.columns.labels import LARGEST_TARGET
from countwise.core import params as rules
from countwise.core.messages import Message, Setting, listing
from countwise.core.params import ParameterError, Params, Rule, parameter
from countwise.definitions.keys import is_missing, key_of, new_strip
from countwise.definitions.windows import ALL, Length, is_offset, length_of
from countwise.history.categories import Categories
from countwise.history.features import DEFAULT_FEATURES, FEATURES
from countwise.history.schema import Recipe, Schema

_MOST_SPANS = 100


def _is_duration(value: Any) -> bool:
    return isinstance(value, timedelta | np.timedelta64) or is_offset(value)


def _is_float_type(value: Any) -> bool:
    with suppress(TypeError):
        return np.dtype(value) in (np.float32, np.float64)
    return False


_LIST = Rule("a list", lambda value: isinstance(value, Collection) and not isinstance(value, str))
_NAME = rules.instance("a column name", str)
_NAMES = _NAME | Rule(
    "a list of names", lambda value: _LIST.allows(value) and all(map(_NAME.allows, value))
)
_LENGTH = Rule(
    "a length of time such as '7d'",
    lambda value: isinstance(value, str | Real) or _is_duration(value),
)
_LENGTHS = _LENGTH | Rule(
    f"a list of up to {_MOST_SPANS}",
    lambda value: _LIST.allows(value) and len(value) <= _MOST_SPANS,
)
_CROSSES = Rule(
    "a list of tuples of names",
    lambda value: _LIST.allows(value) and all(map(_NAMES.allows, value)),
)
_LOOKUPS = Rule(
    "a dict from a column to a key",
    lambda value: isinstance(value, Mapping) and _NAMES.allows([*value, *value.values()]),
)
_LABEL = Rule(
    "a label",
    lambda value: isinstance(value, str | Real | np.bool_) and not is_missing(value),
)


def _is_float(value: Any) -> bool:
    with suppress(OverflowError):
        return isinstance(value, Real) and isinstance(float(value), float)
    return False


@dataclass(frozen=True, eq=False, kw_only=True)
class HistoryParams(Params):
    """The public class documents each of these."""

    columns: Any = parameter(MISSING, _NAMES)
    time: Any = parameter(MISSING, _NAME)
    id: Any = parameter(None, _NAME | rules.NONE)
    windows: Any = parameter(("1d", "7d", "30d"), _LENGTHS)
    label: Any = parameter(None, _NAME | rules.NONE)
    label_delay: Any = parameter(None, _LENGTH | rules.NONE)
    label_time: Any = parameter(None, _NAME | rules.NONE)
    default_label: Any = parameter(None, _LABEL | rules.NONE)
    values: Any = parameter((), _NAMES)
    distinct: Any = parameter((), _NAMES)
    lookups: Any = parameter(None, _LOOKUPS | rules.NONE)
    half_lives: Any = parameter((), _LENGTHS)
    crosses: Any = parameter(None, _CROSSES | rules.integer(2) | rules.NONE)
    features: Any = parameter(
        DEFAULT_FEATURES,
        Rule(
            f"a list of some of {listing(FEATURES)}",
            lambda value: (
                _LIST.allows(value) and len(value) > 0 and all(f in FEATURES for f in value)
            ),
        ),
    )
    classes: Any = parameter(None, _LIST | rules.NONE)
    target_type: Any = parameter("auto", rules.one_of("auto", "classes", "numeric"))
    prior_coefficient: Any = parameter(
        1.0, rules.number(1e-100, 1e100)._replace(wording="a number above 0")
    )
    fill_value: Any = parameter(
        None, Rule("a number that a float can hold", _is_float) | rules.NONE
    )
    dtype: Any = parameter(np.float64, Rule("np.float64 or np.float32", _is_float_type))
    keep: Any = parameter(None, _LENGTH | rules.NONE)
    strip: Any = parameter(False, rules.BOOLEAN)
    n_jobs: Any = parameter(-1, rules.N_JOBS)


def settings_of(params: HistoryParams, categories: Categories) -> tuple[Schema, Recipe]:
    """It refuses parameters that do not go together, before anything is counted."""
    params.validate()
    schema = _schema_of(params)
    recipe = _recipe_of(params, schema, categories)
    schema = schema._replace(
        key_sets=tuple(dict.fromkeys(schema.key_sets + categories.key_sets)),
        categories=tuple(key_set for key_set in categories.key_sets if key_set not in schema.coded),
    )
    features = schema.roles(recipe, are_events=True).keys() - {schema.time}
    if schema.label_time in features:
        raise ParameterError(
            f"The label time {schema.label_time!r} cannot be a feature too: it is not known at the "
            "time."
        )
    if params.label in features:
        raise ParameterError(f"The label {params.label!r} cannot be a feature too: it would leak.")
    return schema, recipe


def _schema_of(params: HistoryParams) -> Schema:
    columns, crosses = _listed(params.columns), params.crosses
    members = (
        [name for cross in crosses for name in _listed(cross)] if _LIST.allows(crosses) else []
    )
    inputs = Inputs(tuple(dict.fromkeys([*columns, *members])), named=True)
    default = params.default_label
    schema = Schema(
        tuple(inputs.key_sets(columns, crosses)),
        params.time,
        params.id,
        _distinct_names(params.values, "values"),
        _distinct_names(params.distinct, "distinct"),
        params.label_time,
        None if params.label_delay is None else length_of(params.label_delay, "label_delay"),
        default.item() if isinstance(default, np.generic) else default,
        tuple(_spans(_listed(params.half_lives), "half_lives")),
        None if params.keep is None else _spans([params.keep], "keep")[0],
        new_strip(params.strip),
    )
    if default is not None:
        _check_default_label(params)
    for name in schema.distinct:
        if all(name in key_set for key_set in schema.key_sets):
            raise ParameterError(
                Message(Setting("distinct", name), " gives no feature: it is part of every key.")
            )
    return schema


def _check_default_label(params: HistoryParams) -> None:
    setting = Setting("default_label", params.default_label)
    if params.label_delay is None:
        reason = ", which says how long an event waits for another label."
        raise ParameterError(Message(setting, " needs ", Setting("label_delay"), reason))
    if params.target_type == "numeric":
        rules.number(-LARGEST_TARGET, LARGEST_TARGET).check("default_label", params.default_label)
    elif params.classes is not None and key_of(setting.value) not in map(key_of, params.classes):
        raise ParameterError(Message(setting, " is not among ", Setting("classes"), "."))


def _recipe_of(params: HistoryParams, schema: Schema, categories: Categories) -> Recipe:
    given = _listed(params.windows)
    is_all = [isinstance(window, str) and window.strip().lower() == ALL for window in given]
    finite = _spans([w for w, whole in zip(given, is_all, strict=True) if not whole], "windows")
    windows: list[Length | None] = [*finite]
    if any(is_all):
        windows.insert(is_all.index(True), None)
    keep = schema.keep
    for window in finite:
        if keep is not None and window.dated == keep.dated and window.size > keep.size:
            raise ParameterError(
                Message(Setting("keep", params.keep), f" is shorter than the window {window.name}.")
            )
    if schema.distinct and not windows:
        raise ParameterError(Message(Setting("distinct"), " needs a window; half-lives have none."))
    lookups = tuple((params.lookups or {}).items())
    for column, key in lookups:
        if (key,) not in schema.key_sets or column == key:
            raise ParameterError(
                Message(
                    Setting("lookups"),
                    f" looks {column!r} up in the history of {key!r}, which must be another column "
                    "and have a history.",
                )
            )
    fill = np.nan if params.fill_value is None else float(params.fill_value)
    coefficient = float(params.prior_coefficient)
    return Recipe(
        tuple(windows),
        frozenset(params.features),
        lookups,
        coefficient,
        fill,
        params.label,
        schema.key_sets,
        categories,
        np.dtype(params.dtype).type,
        params.n_jobs,
    )


def _distinct_names(given: Any, parameter: str) -> tuple[str, ...]:
    if len(set(names := _listed(given))) < len(names):
        raise ParameterError(f"A column is listed twice in {parameter}={names!r}.")
    return tuple(names)


def with_lengths_as_text(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters with "36h" in place of a timedelta, which a model file cannot hold."""

    def plain(value: Any) -> Any:
        if _LIST.allows(value) and any(_is_duration(item) for item in value):
            return list(map(plain, value))
        return length_of(value, "A parameter").name if _is_duration(value) else value

    return {name: plain(value) for name, value in params.items()}


def _spans(given: list[Any], parameter: str) -> list[Length]:
    lengths = [length_of(value, parameter) for value in given]
    if not all(length.size for length in lengths):
        raise ParameterError(f"{parameter} has a length of 0, which holds nothing.")
    if len({length.size for length in lengths}) < len(lengths):
        raise ParameterError(f"{parameter} has the same length twice: {listing(given)}.")
    return lengths


def _listed(value: Any) -> list[Any]:
    return list(value) if _LIST.allows(value) else [value]
