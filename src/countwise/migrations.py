"""What earlier releases stored, brought up to date."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "countwise.categorical._featurizer": "countwise.categorical.featurizer",
    "countwise.categorical._rows": "countwise.columns.sources",
    "countwise.categorical._table": "countwise.categorical.count.count_table",
    "countwise.text._hashing": "countwise.text",
    "countwise.text._reference": "countwise.definitions.tokenizer",
    "countwise.text._table": "countwise.text.count.term_table",
    "countwise.text._tfidf": "countwise.text.derive.idf",
    "countwise.text._transformers": "countwise.text",
    "countwise.text._vectorizers": "countwise.text",
    "countwise.text._vocabulary": "countwise.text.derive.vocabulary",
}


class PickledModules:
    """An import hook for the modules that pickles of version 1 name."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = vars(import_module(_MOVED[module.__name__]))
        vars(module).update({name: item for name, item in home.items() if name[0] != "_"})


def open_old_pickles() -> None:
    sys.meta_path.append(PickledModules())
