"""Parameters as JSON. What JSON lacks becomes an object of one entry, which names the type."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


def is_our_class(cls: type) -> bool:
    """Whether it is one of countwise's, and not a user's subclass."""
    return cls.__module__.partition(".")[0] == "countwise"


def encode_params(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _encode(name, value) for name, value in params.items()}


def decode_params(encoded: Mapping[str, Any], classes: Iterable[type] = ()) -> dict[str, Any]:
    """`classes` are the estimators that a parameter may be."""
    return {name: _decode(value, classes) for name, value in encoded.items()}


def _encode(name: str, value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if name == "dtype":
        return {"dtype": np.dtype(value).name}
    if isinstance(value, Mapping):
        return {"dict": [_encode(name, list(pair)) for pair in value.items()]}
    if is_our_class(type(value)):
        return {"estimator": [type(value).__name__, encode_params(value.saved_params())]}
    if callable(value) or isinstance(value, bytes) or not isinstance(value, Iterable):
        raise ValueError(
            f"Cannot save {name}={value!r}: a model file holds data only. Use pickle to keep it."
        )
    items = [_encode(name, item) for item in value]
    if isinstance(value, set | frozenset):
        items.sort(key=json.dumps)  # a set's own order changes from process to process
    return next(
        ({tag: items} for tag, cls in _COLLECTIONS.items() if isinstance(value, cls)), items
    )


def _decode(value: Any, classes: Iterable[type] = ()) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "dtype":
        return np.dtype(content).type
    if tag == "estimator":
        name, params = content
        return {cls.__name__: cls for cls in classes}[name](**decode_params(params))
    return (dict if tag == "dict" else _COLLECTIONS[tag])(_decode(content))
