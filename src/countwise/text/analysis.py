"""The text analysis pipeline: normalize, tokenize, make n-grams, and hand them to a worker."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal, TypeVar

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.core.threads import PerThread, map_threads
from countwise.definitions.tokenizer import compose
from countwise.kernels.key_table import KeyTable
from countwise.kernels.python_strings import Texts
from countwise.kernels.sparse_rows import Rows, RowStore, check_entries
from countwise.kernels.strings import Spans
from countwise.text import tokenizer as _tokens
from countwise.text.character_cache import CharacterCache
from countwise.text.code_points import decoded
from countwise.text.documents import LongDocument, Reading, only_column, text_blocks, token_blocks
from countwise.text.interpreted import BUDGET
from countwise.text.matching import matches
from countwise.text.nfc import composed
from countwise.text.normalization import Normalized, Normalizer, Traits
from countwise.text.pattern import Pattern
from countwise.text.stem_cache import StemCache
from countwise.text.terms import pack_terms
from countwise.text.tokenizer import Groups
from countwise.text.unspaced import split_unspaced
from countwise.text.word_cache import WordCache

# Larger blocks fall out of the cache, and smaller ones have the threads queue for the GIL.
# Character n-grams are many per byte.
_WORD_BLOCK_SIZE = 2**18
_CHAR_BLOCK_SIZE = 2**16
_COST_OF_CHARACTERS = 4  # their n-grams in Python, as a multiple of that of words

_SEPARATORS = " \n\t,;，。、"  # where a long document may be cut, into words

_Block = Texts | Spans | Groups | LongDocument


class Worker:
    """One thread's counter: it gives each term an integer code, and makes rows of the codes."""

    def __init__(self, keeps_rows: bool = True) -> None:
        self.scratch, self.store = Scratch(), RowStore()
        self.word_cache: WordCache | None = None
        self.character_cache: CharacterCache | None = None
        self.stem_cache: StemCache | None = None
        self.keeps_rows = keeps_rows
        self.blocks: list[Rows] = []

    def encode(self, terms: Spans) -> Array:
        """An int32 for each term. A term gets the same one each time."""
        raise NotImplementedError

    def encode_phrases(self, words: Groups, low: int, high: int) -> tuple[Array, Array]:
        """The codes of each document's runs of `low` to `high` words, and their bounds."""
        if high > 1:
            spaced = _tokens.spaced(words, self.scratch)
            words = _tokens.ngrams(spaced, low, high, False, self.scratch)
        return self.encode(words.spans), words.bounds

    def take(self, codes: Array, bounds: Array) -> None:
        """Count one block. `codes` is scratch memory, and holds only until the next."""
        self._keep(self.rows(codes, bounds))

    def take_long(self, pieces: Callable[["Worker"], Iterable[Array]]) -> None:
        """Count one long document. `pieces` gives its codes, as made by the worker that it gets."""
        codes, counts = _distinct(pieces(self))
        self._keep(self.rows(codes, np.array([0, len(codes)]), counts))

    def rows(self, codes: Array, bounds: Array, counts: Array | None = None) -> Rows:
        """A block's rows, in room that `store` reserved. It may change `codes`.

        With `counts` there is one row, whose codes are distinct and occur that often.
        """
        raise NotImplementedError

    def _keep(self, rows: Rows) -> None:
        if self.keeps_rows:
            self.blocks.append(self.store.keep(rows))


def _distinct(pieces: Iterable[Array]) -> tuple[Array, Array]:
    """The distinct codes of some pieces, and how often each occurs."""
    tallies: list[tuple[Array, Array]] = []
    for piece in pieces:
        tallies.append(np.unique(piece, return_counts=True))
        if sum(len(codes) for codes, _ in tallies) > 2 * len(tallies[0][0]):
            tallies = [_summed(tallies)]
    return _summed(tallies)


def _summed(tallies: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    check_entries(sum(int(counts.sum()) for _, counts in tallies))
    every = np.concatenate([codes for codes, _ in tallies])
    every.sort()
    distinct = every[np.append(True, every[1:] != every[:-1])[: len(every)]]
    sums = np.zeros(len(distinct), np.int32)
    for codes, counts in tallies:
        sums[np.searchsorted(distinct, codes)] += counts
    return distinct, sums


_Worker = TypeVar("_Worker", bound=Worker)
_Item = TypeVar("_Item")


def in_turns(turns: list[int], piles: list[list[_Item]]) -> list[_Item]:
    """Interleave lists: the next item of list i for each i in `turns`. Empty if all are."""
    items = [iter(pile) for pile in piles]
    return [next(items[i]) for i in turns] if any(piles) else []


@lru_cache(maxsize=16)
def stop_table(stop_words: frozenset[Any]) -> KeyTable:
    return KeyTable.of(pack_terms([word for word in stop_words if isinstance(word, str)]))


@dataclass
class Analysis:
    reading: Reading
    n_threads: int
    normalizer: Normalizer | None = None  # None when `reading` gives tokens and not text
    unit: Literal["word", "char", "char_wb"] = "word"
    drop_single_letters: bool = True
    stop_words: KeyTable | None = None
    stemmer: Callable[[Spans], Spans] | None = None
    ngram_range: tuple[int, int] = (1, 1)
    pack: Callable[[list[Any]], Spans] = pack_terms
    pattern: Pattern | None = None  # None when `normalizer` leaves just words and spaces
    composes: bool = False  # NFC comes first
    splits_unspaced: bool = False  # the parameter `split_cjk`
    build_analyzer: Callable[[], Any] | None = None  # all of this in Python, for ready strings
    # What a run found, for warnings:
    marks_cut_words: bool = False
    left_cjk_whole: bool = False

    @property
    def spaces_sort_first(self) -> bool:
        """Whether the terms are made of words whose every character sorts after a space."""
        our_words = self.normalizer is not None and self.unit == "word"
        return our_words and (self.pattern is None or self.pattern.sorts_after_space())

    def in_python(self, corpus: Any) -> list[Counter[str]] | None:
        """Each document's counts by term, or None if the kernels are to do the work."""
        if self.build_analyzer is None or BUDGET.left <= 0:
            return None
        low, high = self.ngram_range
        cost = (high - low + 1) * (high if self.unit == "word" else _COST_OF_CHARACTERS)
        if (documents := BUDGET.documents(only_column(corpus, self.reading), cost)) is None:
            return None
        if self.normalizer is not None and self.unit == "word" and self.pattern is None:
            text = " ".join(documents)
            self._note(self.normalizer.traits(compose(text) if self.composes else text))
        return list(map(Counter, map(self.build_analyzer(), documents)))

    def run(self, make: Callable[[], _Worker], corpus: Any) -> tuple[list[_Worker], list[int]]:
        """Analyze the corpus on threads. Returns the workers, and which of them took each block."""
        workers = PerThread(make)

        def work(block: _Block) -> _Worker:
            worker = workers.get()
            if isinstance(block, LongDocument):
                worker.take_long(partial(self._codes_of_pieces, block))
            else:
                worker.take(*self._codes_of_block(block, worker))
            return worker

        takers = map_threads(work, self._blocks(corpus), self.n_threads)
        return workers.all(), list(map(workers.all().index, takers))

    def rows(self, make: Callable[[], Worker], corpus: Any) -> list[Rows]:
        workers, turns = self.run(make, corpus)
        return in_turns(turns, [worker.blocks for worker in workers])

    def _blocks(self, corpus: Any) -> Iterator[_Block]:
        if self.normalizer is None:
            return token_blocks(corpus, self.reading, self.pack)
        return text_blocks(corpus, self.reading, self._block_size)

    @property
    def _block_size(self) -> int:
        return _CHAR_BLOCK_SIZE if self.unit == "char" else _WORD_BLOCK_SIZE

    def _units(self, block: Texts | Spans | Groups, scratch: Scratch) -> Groups:
        """Each document's words without the stop words, or for "char" its characters."""
        if isinstance(block, Groups):
            words = block
        elif self.unit == "word":
            words = self._words(self._normalized(block, scratch), scratch)
        elif self.unit == "char_wb":
            return _tokens.words(self._normalized(block, scratch).documents, False, scratch)
        else:
            return _tokens.characters(self._squeezed(block, scratch), scratch)
        if self.stop_words is None:
            return words
        return _tokens.without(self.stop_words, words, scratch)

    def _normalized(self, block: Texts | Spans, scratch: Scratch) -> Normalized:
        assert self.normalizer is not None
        documents = block if isinstance(block, Texts) else decoded(block, scratch)
        text = self.normalizer(documents, scratch)
        if self.composes and text.traits.may_compose and (strings := composed(documents)):
            return self.normalizer(Texts.of(strings), scratch)
        return text

    def _squeezed(self, block: Texts | Spans, scratch: Scratch) -> Spans:
        return _tokens.squeezed(self._normalized(block, scratch).documents, scratch)

    def _words(self, text: Normalized, scratch: Scratch) -> Groups:
        if self.pattern is not None:
            return matches(self.pattern, text.documents, scratch)
        self._note(text.traits)
        if text.traits.has_unspaced and self.splits_unspaced:
            words = _tokens.words(text.documents, False, scratch)
            shortest, pairs = 1 + self.drop_single_letters, self.ngram_range[1] == 1
            return split_unspaced(words, shortest, pairs, scratch)
        return _tokens.words(text.documents, self.drop_single_letters, scratch)

    def _note(self, traits: Traits) -> None:
        if traits.cuts_words:
            self.marks_cut_words = True
        if traits.has_cjk and not self.splits_unspaced:
            self.left_cjk_whole = True

    def _codes_of_block(self, block: Texts | Spans | Groups, worker: Worker) -> tuple[Array, Array]:
        if isinstance(block, Groups) or (self.unit, self.ngram_range) != ("char", (1, 1)):
            return self._codes(self._units(block, worker.scratch), worker)
        worker.character_cache = cache = worker.character_cache or CharacterCache()
        return cache.codes(self._squeezed(block, worker.scratch), worker.encode, worker.scratch)

    def _codes(self, units: Groups, worker: Worker) -> tuple[Array, Array]:
        """The codes of the n-grams of some units, and their bounds by document."""
        if self.unit == "char":
            terms = _tokens.ngrams(units, *self.ngram_range, False, worker.scratch)
            return worker.encode(terms.spans), terms.bounds
        if self.unit == "char_wb":
            worker.word_cache = worker.word_cache or WordCache(self.ngram_range)
            return worker.word_cache.codes(units, worker.encode, worker.scratch)
        if self.stemmer is not None:
            worker.stem_cache = worker.stem_cache or StemCache(self.stemmer)
            if self.ngram_range[1] == 1:
                return worker.stem_cache.codes(units.spans, worker.encode), units.bounds
            units = Groups(worker.stem_cache.stems(units.spans), units.bounds)
        return worker.encode_phrases(units, *self.ngram_range)

    def _codes_of_pieces(self, document: LongDocument, worker: Worker) -> Iterator[Array]:
        """The codes of each piece's n-grams, and of those that start in an earlier piece."""
        low, high = self.ngram_range
        reach, joiner = 0 if self.unit == "char_wb" else high - 1, b" " * (self.unit == "word")
        before: list[bytes] = []
        for piece in document.pieces(self._cut_pattern(), self._block_size):
            units = self._units(piece, worker.scratch)
            if reach:
                head, tail = (
                    units.spans.take(ends) for ends in (slice(reach), slice(-reach, None))
                )
                if self.stemmer is not None:
                    head, tail = self.stemmer(head), self.stemmer(tail)
                seam = before + head.to_bytes()
                across = [
                    joiner.join(seam[start:end])
                    for start in range(len(before))
                    for end in range(max(start + low, len(before) + 1), len(seam) + 1)
                    if end - start <= high
                ]
                before = (before + tail.to_bytes())[-reach:]
                yield worker.encode(Spans.from_bytes(across))
            yield self._codes(units, worker)[0]

    def _cut_pattern(self) -> str:
        """Where a document can be cut without changing its normalized text or its units."""
        if self.unit == "char":  # never within a run of whitespace
            return r"(?<=[!-~])[ \n]"
        if self.unit == "char_wb":
            return r"[ \n\t]"
        if self.pattern is None:
            assert self.normalizer is not None
            return "|".join(filter(self.normalizer.makes_space, _SEPARATORS))
        outside = [char for char in " \n\t,;" if not self.pattern.kind_of[ord(char)]]
        return "|".join(outside) or "(?!)"
