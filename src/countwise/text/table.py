"""A vectorizer's table: the counts of all terms, and which of them are its columns."""

import copy
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.core.locking import Step, assign, run
from countwise.core.modelfile import State, require, stored
from countwise.definitions.tokenizer import has_unspaced_script
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import KeyTable
from countwise.protocol import Change, Part, Section, Table
from countwise.text.idf import Idf, Tfidf
from countwise.text.term_table import TermTable
from countwise.text.vocabulary import Pruning, Vocabulary


class VocabularyTable(Table):
    """Term counts and columns. Without `pruning`, it holds just the columns' terms, in order."""

    def __init__(
        self,
        counts: TermTable,
        settings: dict[str, Any],
        pruning: Pruning | None,
        tfidf: Tfidf | None,
    ) -> None:
        super().__init__()
        self.counts, self._settings, self.pruning, self.tfidf = counts, settings, pruning, tfidf
        self.chosen: Vocabulary | None = None  # on first use

    @property
    def settings(self) -> dict[str, Any]:
        return self._settings

    @property
    def n_rows(self) -> float:
        return self.counts.n_documents

    @property
    def has_terms(self) -> bool:
        """False if it only holds an IDF that was assigned before any terms."""
        return bool(self.pruning or len(self.counts.terms))

    def assign_idf(self, tfidf: Tfidf, values: Any) -> None:
        self.tfidf = tfidf
        if values is not None:
            self.derived["idf"] = Idf.given(values)

    def vocabulary(self, n_threads: int = 1) -> Vocabulary:
        """The columns. There may be none."""
        if self.chosen is None:
            self.chosen = self._choose(n_threads)
        return self.chosen

    def columns(self, n_threads: int = 1) -> Vocabulary:
        """The columns. Raises an error that says why if there are none."""
        if not len(vocabulary := self.vocabulary(n_threads)) and self.pruning is not None:
            raise ValueError(self.pruning.why_empty(self.counts, self._settings["ngram_range"]))
        return vocabulary

    def waiting(self) -> Vocabulary:
        """The terms that have no column, and would get one by a refresh."""
        if len(self.vocabulary()) == len(self.counts.terms):
            return Vocabulary(self.counts.terms, self.vocabulary().ids[:0])
        ids = self._choose(1).ids
        return Vocabulary(self.counts.terms, ids[~np.isin(ids, self.vocabulary().ids)])

    def idf(self, dtype: DTypeLike) -> Idf:
        if "idf" not in self.derived:
            self.derived["idf"] = self.idf_from_counts(dtype)
        return self.derived["idf"]

    def idf_from_counts(self, dtype: DTypeLike) -> Idf:
        columns, counts, tfidf = self.columns(), self.counts, self.tfidf
        assert tfidf is not None

        def of_columns(some: Array | slice) -> Array:
            df = counts.counts.take(columns.ids[some], axis=0)[:, 0]
            return tfidf.idf(df, counts.n_documents, dtype)

        return Idf(of_columns, len(columns), columns.spare)

    def compact(self) -> "VocabularyTable":
        small = VocabularyTable(
            self.counts.subset(self.columns().ids), self._settings, None, self.tfidf
        )
        if "idf" in self.derived and (idf := self.derived["idf"].values) is not None:
            small.derived["idf"] = Idf.given(idf.copy())
        small.remember(self.batches)
        return small

    def require_all_counts(self, action: str) -> None:
        if self.pruning is None and self._settings["vocabulary"] is None:
            raise ValueError(
                f"Cannot {action} a compact vectorizer, or one whose terms were assigned: the "
                "counts of its other terms are gone. Keep the full one for that."
            )

    def stage(self, other: Self, change: Change) -> list[Step]:
        """`split_cjk` need not agree if it made no difference to the counts that are added."""
        ours = self.settings["split_cjk"]
        if ours != other.settings["split_cjk"] and not other.has_unspaced_words():
            other = copy.copy(other)
            other._settings = other.settings | {"split_cjk": ours}  # noqa: SLF001
        return super().stage(other, change)

    def has_unspaced_words(self) -> bool:
        text = self.counts.terms.keys.pack()[0].tobytes().decode(errors="ignore")
        return self.settings["analyzer"] == "word" and bool(has_unspaced_script(text))

    def _choose(self, n_threads: int) -> Vocabulary:
        if self.pruning is None:
            return Vocabulary.whole(self.counts.terms)
        return self.pruning.select(self.counts, n_threads)

    def _stage_counts(self, other: Self, change: Change, keeper: Self | None) -> list[Step]:
        other.require_all_counts(change.action)
        is_listed = self.pruning is None
        held = self.chosen if is_listed else None
        if keeper is not None and not is_listed:
            held = keeper.vocabulary() or None  # without columns there is nothing to hold
        counts = self.counts
        if change.action == "forget":
            return [*counts.stage_removal(other.counts, not is_listed), assign(self, chosen=held)]
        if change.decay < 1 and not is_listed:
            counts = counts.tidied(held.ids if held and held.terms is counts.terms else [])
        steps = counts.stage(other.counts, change.decay, change.weight, not is_listed)
        if held is not None and held.terms is not counts.terms:
            held = Vocabulary(counts.terms, counts.terms.find(held.keys))
        newest = other if change.action == "update" else self
        settings = {"pruning": newest.pruning, "tfidf": newest.tfidf}
        return [*steps, assign(self, counts=counts, chosen=held, **settings)]

    def sections(self) -> list[Section]:
        counts = self.counts

        def add_documents(part: Part) -> None:
            counts.n_documents += part.numbers.item()

        def add_terms(part: Part) -> None:
            terms = TermTable(KeyTable.of_distinct(*part.keys.pack_padded()), part.numbers)
            run(counts.stage(terms, 1.0, 1.0, admits=self.pruning is not None))

        def terms() -> Part:
            return Part(counts.terms.keys, counts.counts).take(np.flatnonzero(counts.occurrences))

        return [
            Section(lambda: Part.of_totals(counts.n_documents), add_documents),
            Section(terms, add_terms, counts.counts.nbytes, lambda numbers: numbers[:, 0]),
        ]

    def encode(self, canonical: bool) -> State:
        ids, columns = np.arange(len(self.counts.terms)), None
        if self.pruning is not None:
            held = self.vocabulary() or None
            is_kept = self.counts.occurrences > 0
            is_kept[[] if held is None else held.ids] = True
            ids = ids[is_kept]
            if canonical and not self.counts.terms.is_sorted:  # ids depend on the threads
                ids = ids[sorted_order(self.counts.terms.keys.take(ids))]
            columns = held and Vocabulary(self.counts.terms, ids).column_of[held.ids]
        return {
            "table": self.counts.encode(ids),
            "columns": columns,
            "pruning": self.pruning and self.pruning.encode(),
            "tfidf": self.tfidf and self.tfidf.encode(),
        }

    @classmethod
    def decode(cls, state: State, settings: dict[str, Any]) -> "VocabularyTable":
        pruning, tfidf = state["pruning"], state.get("tfidf")
        table = cls(
            TermTable.decode(state["table"]),
            settings,
            None if pruning is None else Pruning.decode(pruning),
            None if tfidf is None else Tfidf.decode(tfidf),
        )
        if state["columns"] is not None:
            ids, terms = stored(state, "columns", "i4", None), table.counts.terms
            inside = pruning is not None and ((ids >= 0) & (ids < len(terms))).all()
            require(inside and len(ids), "a column has no term")
            table.chosen = Vocabulary(terms, ids)
            require((table.chosen.column_of >= 0).sum() == len(ids), "a term has two columns")
        return table
