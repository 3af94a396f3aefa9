"""The ONNX converter for CountFeaturizer: label-encode each value, and gather its features."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from onnx import TensorProto
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx.common import data_types as types

from countwise.columns.codes import members_of
from countwise.core.arrays import Array
from countwise.definitions.keys import MISSING, from_utf8, key_of
from countwise.definitions.spellings import MISSING_WORDS, NUMBER
from countwise.estimators.base import model_of
from countwise.estimators.counts import CountFeaturizer
from countwise.kernels.key_table import KeyTable
from countwise.protocol.exported import Categories, KeyedFeatures, counts_alone

# A string tensor has no missing value. onnxruntime turns Python's missing values into these.
_MISSING_TEXTS = ("", "None", "nan", "<NA>")
_TRUTHS = {b"true": 1, b"false": 0}
_as_number = re.compile(f"-?inf|(?=[^eE]*[0-9]){NUMBER}".encode()).fullmatch


def register() -> None:
    update_registered_converter(
        CountFeaturizer,
        "CountwiseCountFeaturizer",
        _set_shape,
        _convert,
        parser=_parse,
        options={"trimmed": [True, False]},
    )


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    """Take the inputs from before a ColumnTransformer's cast, which would change their keys."""
    for cast in scope.operators.values():
        if inputs[0].raw_name == "merged_columns" and inputs[0] in list(cast.outputs):
            inputs = list(cast.inputs)
    operator = scope.declare_local_operator(get_model_alias(CountFeaturizer), model)
    operator.inputs = inputs
    operator.outputs.append(scope.declare_local_variable("counts", types.FloatTensorType()))
    return list(operator.outputs)


def _set_shape(operator: Any) -> None:
    width = len(operator.raw_operator.get_feature_names_out())
    n_rows = operator.inputs[0].get_first_dimension()
    operator.outputs[0].type = types.FloatTensorType([n_rows, width])


class _Graph:
    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container

    def node(self, kind: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or self._scope.get_unique_variable_name(kind.lower())
        if kind == "LabelEncoder":
            attributes |= {"op_domain": "ai.onnx.ml", "op_version": 2}
        name = self._scope.get_unique_operator_name(kind)
        self._container.add_node(kind, list(inputs), output, name=name, **attributes)
        return output

    def constant(self, value: Any, float_type: int = TensorProto.FLOAT) -> str:
        array, name = np.asarray(value), self._scope.get_unique_variable_name("constant")
        kind = float_type if array.dtype.kind == "f" else TensorProto.INT64
        self._container.add_initializer(name, kind, list(array.shape), array.ravel())
        return name

    def look_up(self, values: str, kind: str, places: dict[Any, int], default: int) -> str:
        """`places.get(value, default)` for each value. The operator wants at least one entry."""
        places = places or {"" if kind == "strings" else 0 if kind == "int64s" else 0.0: default}
        keys: Any = {f"keys_{kind}": list(places), "values_int64s": list(places.values())}
        return self.node("LabelEncoder", values, default_int64=default, **keys)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    counts, graph = (
        counts_alone(model_of(operator.raw_operator).exported(), "ONNX"),
        _Graph(scope, container),
    )
    strip = counts.strip and not (container.get_options(operator.raw_operator) or {}).get("trimmed")
    members = {name: _members(counts, name) for name in counts.shapes}
    numbered = {
        name: _numbered(graph, name, column, kind, members[name].keys.to_bytes(), strip)
        for name, column, kind in _columns(graph, counts, operator.inputs)
    }
    blocks = [_features(graph, key_set, members, numbered) for key_set in counts.key_sets]
    graph.node("Concat", *blocks, axis=1, output=operator.outputs[0].full_name)


def _members(counts: Categories, name: str) -> KeyTable:
    members = KeyTable()
    for key_set in counts.key_sets:
        if name in key_set.columns:
            members.add(members_of(key_set.lookup.keys, key_set.columns.index(name)))
    return members


def _columns(graph: _Graph, counts: Categories, inputs: Sequence[Any]) -> Iterator[Any]:
    """Each counted column's name, its tensor of one dimension, and its type."""
    places = [
        (v, i) for v in inputs for i in range(v.type.shape[1] if len(v.type.shape) > 1 else 1)
    ]
    by_name = {variable.raw_name: (variable, i) for variable, i in places}
    if len(places) > len(inputs) or not by_name.keys() >= counts.shapes.keys():
        if len(places) != len(counts.inputs):
            raise ValueError(
                f"The graph's inputs have {len(places)} columns, and the featurizer was fitted on "
                f"{len(counts.inputs)}. Give it all, or an input named after each counted one."
            )
        by_name = dict(zip(counts.inputs, places, strict=True))
    for name in counts.shapes:
        variable, place = by_name[name]
        column = variable.full_name
        if len(variable.type.shape) > 1:
            column = graph.node("Gather", column, graph.constant(place), axis=1)
        yield name, column, variable.type


def _numbered(
    graph: _Graph, name: str, column: str, kind: Any, keys: list[bytes], strip: bool
) -> str:
    """Label-encode a column: each value's place among the keys, or `len(keys)` if unseen."""
    unseen = len(keys)
    if isinstance(kind, types.StringTensorType):
        if strip:
            raise ValueError(
                f"Cannot export {name!r} to ONNX, which cannot do strip=True. If you trim and "
                'normalize the inputs yourself, pass options={id(featurizer): {"trimmed": True}}.'
            )
        return graph.look_up(column, "strings", _by_text(keys), unseen)
    if not isinstance(kind, types.FloatTensorType | types.DoubleTensorType):
        is_truth = isinstance(kind, types.BooleanTensorType)
        places = {_TRUTHS[key]: i for i, key in enumerate(keys) if key in _TRUTHS}
        places = places if is_truth else _by_number(name, keys, _as_int64)
        return graph.look_up(
            graph.node("Cast", column, to=TensorProto.INT64), "int64s", places, unseen
        )
    narrow = graph.node("Cast", column, to=TensorProto.FLOAT)
    places = _by_number(name, keys, _as_float32)
    found = graph.look_up(narrow, "floats", places, unseen)
    if isinstance(kind, types.DoubleTensorType):
        is_same = _is_counted_double(graph, column, found, keys, places)
        found = graph.node("Where", is_same, found, graph.constant(unseen))
    missing = graph.constant(_place_of_nan(name, keys))
    return graph.node("Where", graph.node("IsNaN", narrow), missing, found)


def _is_counted_double(
    graph: _Graph, column: str, found: str, keys: list[bytes], places: dict[Any, int]
) -> str:
    """Whether each double is the value that its float32 found. LabelEncoder takes no doubles.

    As in `transform`, a counted 0.1 is also found by the float32 0.1 widened to a double.
    """
    exact, widened = np.full((2, len(keys) + 1), np.nan)
    for narrow, place in places.items():
        exact[place] = float(keys[place])
        if float(str(np.float32(narrow))) == exact[place]:
            widened[place] = narrow
    tables = (graph.constant(numbers, TensorProto.DOUBLE) for numbers in (exact, widened))
    matches = (graph.node("Equal", column, graph.node("Gather", table, found)) for table in tables)
    return graph.node("Or", *matches)


def _place_of_nan(name: str, keys: list[bytes]) -> int:
    """NaN is the missing value or, if none was counted, the one counted word such as `N/A`."""
    if MISSING in keys:
        return keys.index(MISSING)
    words = [place for place, key in enumerate(keys) if from_utf8(key) in MISSING_WORDS]
    if len(words) > 1:
        raise ValueError(
            f"Cannot export {name!r} to ONNX as floats: NaN would stand for several counted "
            "values. Give it an input of text."
        )
    return words[0] if words else len(keys)


def _by_text(keys: list[bytes]) -> dict[str, int]:
    places = dict.fromkeys(_MISSING_TEXTS, keys.index(MISSING)) if MISSING in keys else {}
    for place, key in enumerate(keys):
        if key != MISSING:
            text = from_utf8(key)
            spellings = (text, f"{text}.0", text.title(), text.upper())
            places |= {spelling: place for spelling in spellings if key_of(spelling) == key}
    return places


def _by_number(name: str, keys: list[bytes], convert: Callable[[Decimal], Any]) -> dict[Any, int]:
    """The key that each number finds: its own, or else the one other spelling of it."""
    spellings = defaultdict(list)
    for place, key in enumerate(keys):
        if _as_number(key) and (number := convert(Decimal(key.decode()))) is not None:
            spellings[number].append(place)
    for number, places in spellings.items():
        values = {Decimal(keys[place].decode()) for place in places}
        own = [place for place in places if keys[place] == key_of(number)]
        if len(places) > 1 and not (own and len(values) == 1):
            raise ValueError(
                f"Cannot export {name!r} to ONNX as numbers: {number} would stand for several "
                "counted values. Give it an input of text, or of integers."
            )
        places[:] = own or places
    return {number: places[0] for number, places in spellings.items()}


def _as_int64(number: Decimal) -> int | None:
    return int(number) if abs(number) < 2**63 and number == int(number) else None


def _as_float32(number: Decimal) -> float | None:
    if number.is_finite() and abs(number) >= 2**24 and number == int(number):
        raise ValueError(
            f"Cannot export the id {number} to ONNX as a float. Give it as an integer."
        )
    return float(np.float32(number))


def _features(
    graph: _Graph, key_set: KeyedFeatures, members: dict[str, KeyTable], numbered: dict[str, str]
) -> str:
    """Gather the features of a column or cross. A cross's places form one mixed-radix number."""
    keys, rows = key_set.lookup
    if math.prod(len(members[name]) + 1 for name in key_set.columns) >= 2**63:
        raise ValueError(f"Cannot export {' x '.join(key_set.columns)!r} to ONNX: it is too large.")
    codes: Array = np.zeros(keys.size, np.int64)
    code = graph.constant(0)
    for place, name in enumerate(key_set.columns):
        base = len(members[name]) + 1
        codes = codes * base + members[name].find(members_of(keys, place))
        code = graph.node("Add", graph.node("Mul", code, graph.constant(base)), numbered[name])
    row = graph.look_up(code, "int64s", {c: i for i, c in enumerate(codes.tolist())}, keys.size)
    return graph.node("Gather", graph.constant(np.vstack([rows, key_set.unseen])), row, axis=0)
