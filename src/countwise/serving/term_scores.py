"""The term scores of one text: a look-up of each term's weights."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from countwise.core.arrays import Array
from countwise.definitions.keys import to_utf8
from countwise.definitions.term_scores import document_scores, prefixes, text_of
from countwise.definitions.tokenizer import in_turn
from countwise.serving.mapped import MappedFile, MappedLookup
from countwise.serving.terms import steps_to_terms


class ServedTermScores:
    dtype = np.dtype(np.float64)

    def __init__(self, file: MappedFile, entry: Mapping[str, Any]) -> None:
        settings, self._column, self._names = entry["settings"], entry["column"], entry["names"]
        self._lookup, self._n_scores = MappedLookup(file, entry["lookup"]), entry["lookup"]["width"]
        self._steps = [text_of, *steps_to_terms(settings)]
        if settings["analyzer"] == "prefix":
            self._steps[-1] = partial(prefixes, settings["ngram_range"])
        self.columns, self.width = [self._column] if self._column else [], len(self._names)

    def names(self) -> list[str]:
        return self._names

    def dense(self, row: Any) -> Array:
        terms = sorted(set(in_turn(self._steps, row[self._column] if self._column else row)))
        known = list(filter(None, (self._lookup.get(to_utf8(term)) for term in terms)))
        weights = np.frombuffer(b"".join(known), "<f8").reshape(-1, self._n_scores).T
        return document_scores(weights, len(terms))
