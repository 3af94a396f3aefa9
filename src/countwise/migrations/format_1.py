"""From format version 1 to 2.

Version 1 pickles hold an estimator's own attributes, under the names of private modules. Stand-ins
for those names turn them into version 1 states.
"""

import sys
from collections import namedtuple
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

State = dict[str, Any]


def unpickled_state(kind: str, pickled: State) -> State | None:
    """Take what was learned out of a pickle's attributes, and return it as a state."""
    names = pickled.keys() & _LEARNED.get(kind, ())
    return _state_1(kind, {name.strip("_"): pickled.pop(name) for name in names})


def upgrade(kind: str, state: State) -> State:
    added: dict[str, State] = {
        "CountFeaturizer": {"numbered": None, "shapes": []},
        "CountVectorizer": {"columns": None},
        "TfidfVectorizer": {"columns": None},
        "TableFeaturizer": {"files": {}},
    }
    return {"batches": [], "scaled": False} | added.get(kind, {}) | state


_OF_FRAMES = ("n_features_in_", "feature_names_in_")
_OF_TERMS = ("_table", "_counted_with", "_pruning", "_tfidf", "_idf", "fixed_vocabulary_")
_OF_WEIGHTS = ("_df", "_n_documents", "_total_length", "_dtype", "idf_", *_OF_FRAMES)
_LEARNED = {
    "CountFeaturizer": ("_table", "_inputs", "_stripped", "_derived", "classes_", *_OF_FRAMES),
    "CountVectorizer": _OF_TERMS,
    "TfidfVectorizer": _OF_TERMS,
    "TfidfTransformer": _OF_WEIGHTS,
    "BM25Transformer": (*_OF_WEIGHTS, "average_length_"),
}


def _state_1(kind: str, learned: State) -> State | None:
    import numpy as np  # here, so that importing countwise stays quick

    idf = {} if learned.get("idf") is None else {"idf": np.asarray(learned["idf"], np.float64)}
    if kind.endswith("Transformer") and (idf or "df" in learned):
        names = learned.get("feature_names_in")
        n_documents, length = learned.get("n_documents", 0.0), learned.get("total_length", 0)
        if (
            n_documents
            and learned.get("average_length", length / n_documents) != length / n_documents
        ):
            length = learned["average_length"] * n_documents  # it was set by hand
        return idf | {
            "df": learned["df"] if "df" in learned else np.zeros(len(idf["idf"])),
            "documents": n_documents,
            "length": float(length),
            "float32": bool(learned.get("dtype") == np.float32),
            "names": None if names is None else list(names),
        }
    if "table" not in learned:
        return None
    table, *sketch = learned["table"]
    if kind == "CountFeaturizer":
        inputs = {"inputs": list(learned["inputs"].names), "named": learned["inputs"].named}
        return inputs | {"stripped": learned["stripped"], "sketch": sketch[0], "table": table}
    settings = {name: learned.get(name) for name in ("pruning", "tfidf")}
    return idf | {"table": table} | {name: s and s._asdict() for name, s in settings.items()}


_Encoded = SimpleNamespace(decode=lambda *arguments: arguments)

# For each private module, its stand-ins, or else the module that now has its names.
_OLD_MODULES: dict[str, str | dict[str, Any]] = {
    "categorical._featurizer": "estimators",
    "categorical._rows": {"Inputs": namedtuple("Inputs", "names named")},
    "categorical._table": {"CountTable": _Encoded},
    "core.display": "core.listing",
    "text._hashing": "estimators",
    "text._reference": "definitions.tokenizer",
    "text._table": {"TermTable": _Encoded},
    "text._tfidf": {"Tfidf": namedtuple("Tfidf", "norm use_idf smooth_idf sublinear_tf")},
    "text._transformers": "estimators",
    "text._vectorizers": "estimators",
    "text._vocabulary": {"Pruning": namedtuple("Pruning", "min_df max_df max_features binary")},
}


class _OldModules:
    """An import hook, since unpickling imports the modules that a pickle names."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_old = name.startswith("countwise.") and name.partition(".")[2] in _OLD_MODULES
        return ModuleSpec(name, self) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = _OLD_MODULES[module.__name__.partition(".")[2]]
        if isinstance(names, str):
            home = import_module(f"countwise.{names}")
            names = {name: getattr(home, name) for name in getattr(home, "__all__", vars(home))}
        vars(module).update({name: item for name, item in names.items() if name[0] != "_"})


def open_old_pickles() -> None:
    sys.meta_path.append(_OldModules())
