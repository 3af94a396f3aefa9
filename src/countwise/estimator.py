"""What every countwise estimator shares: checked parameters, saving, and the rules of a merge."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from countwise.core import modelfile
from countwise.core.atomic import PathLike
from countwise.core.modelfile import State, require
from countwise.core.rules import ParameterError, Rule, number


class Estimator(BaseEstimator):
    _rules: ClassVar[dict[str, Rule]] = {}

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a file that `countwise.load` opens.

        The file holds data only, so a callable parameter is refused. An existing file is replaced
        all at once, or not at all.
        """
        modelfile.write(path, self._encode())

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes, untouched, as scikit-learn requires."""
        self.__dict__.update({name: arguments[name] for name in self._rules if name in arguments})

    def _check_params(self) -> None:
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name))

    def _saved_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        params.pop("n_jobs", None)  # it describes a machine, not a model
        return params

    def _get_state(self) -> State:
        """What fitting learned, as JSON values and arrays."""
        raise NotImplementedError

    def _set_state(self, state: State) -> None:
        """Take on a state from a file, checking all of it."""
        raise NotImplementedError

    def _encode(self) -> State:
        name = type(self).__name__
        if not type(self).__module__.startswith("countwise."):
            raise ValueError(
                f"A model file cannot hold the code of the subclass {name}; pickle it."
            )
        check_is_fitted(self)
        params = {key: encode_param(key, value) for key, value in self._saved_params().items()}
        return {"class": name, "params": params, "state": self._get_state()}

    def _check_merge(self, other: Any, decay: float, weight: float) -> None:
        if type(other) is not type(self):
            raise ParameterError(
                f"Cannot merge a {type(self).__name__} with a {type(other).__name__}."
            )
        check_is_fitted(self)
        check_is_fitted(other)
        check_factors(decay=decay, weight=weight)
        if decay == weight == 0:
            raise ValueError("decay=0 and weight=0 would leave no counts.")


def check_factors(**factors: float) -> None:
    for name, factor in factors.items():
        number(0).check(name, factor)


def require_same(action: str, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    """Refuse to combine counts that were made with different settings, naming each difference."""
    differences = [
        f"{name} is {_brief(value)} in one and {_brief(theirs[name])} in the other"
        for name, value in ours.items()
        if value != theirs[name]
    ]
    if differences:
        raise ValueError(f"Cannot {action}: {'; '.join(differences)}.")


def _brief(value: Any) -> str:
    text = repr(sorted(value, key=str) if isinstance(value, frozenset) else value)
    return text if len(text) <= 100 else f"{text[:97]}..."


def decode_estimator(encoded: State, classes: Iterable[type[Estimator]]) -> Any:
    """The estimator that `_encode` described, if it is of one of these classes."""
    by_name = {cls.__name__: cls for cls in classes}
    require(encoded["class"] in by_name, f"it holds an unknown estimator, {encoded['class']!r}")
    params = {name: decode_param(value, classes) for name, value in encoded["params"].items()}
    estimator = by_name[encoded["class"]](**params)
    estimator._check_params()
    estimator._set_state(encoded["state"])
    return estimator


_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


def encode_param(name: str, value: Any) -> Any:
    """A parameter as JSON. What JSON lacks becomes a one-entry object that names the type."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if name == "dtype":
        return {"dtype": np.dtype(value).name}
    if isinstance(value, Estimator) and type(value).__module__.startswith("countwise."):
        params = {key: encode_param(key, item) for key, item in value._saved_params().items()}
        return {"estimator": [type(value).__name__, params]}
    if isinstance(value, Mapping):
        return {"dict": [encode_param(name, list(pair)) for pair in value.items()]}
    if callable(value) or isinstance(value, bytes) or not isinstance(value, Iterable):
        raise ValueError(
            f"Cannot save {name}={value!r}: a model file holds data only. Use pickle to keep it."
        )
    items = [encode_param(name, item) for item in value]
    if isinstance(value, set | frozenset):
        items.sort(key=json.dumps)  # a set's own order changes from process to process
    return next(
        ({tag: items} for tag, cls in _COLLECTIONS.items() if isinstance(value, cls)), items
    )


def decode_param(value: Any, classes: Iterable[type[Estimator]] = ()) -> Any:
    if isinstance(value, list):
        return [decode_param(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "dtype":
        return np.dtype(content).type
    if tag == "estimator":
        name, params = content
        cls = {cls.__name__: cls for cls in classes}[name]
        return cls(**{key: decode_param(item) for key, item in params.items()})
    return (dict if tag == "dict" else _COLLECTIONS[tag])(decode_param(content))
