"""One run from documents to terms: the steps that stay in Python, then the compiled ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeVar

from countwise.core.arrays import Scratch
from countwise.core.keytable import KeyTable
from countwise.core.strings import Spans
from countwise.core.threads import PerThread, map_threads
from countwise.text import _tokens
from countwise.text._documents import Reading, text_blocks, token_blocks
from countwise.text._folding import Folding
from countwise.text._terms import pack_terms
from countwise.text._tokens import Groups

_Result = TypeVar("_Result")

# Sized so that a block's terms stay in a core's own cache. Character n-grams are many per byte.
_WORD_BLOCK_BYTES = 2**18
_CHAR_BLOCK_BYTES = 2**16


@lru_cache(maxsize=16)
def stop_table(stop_words: frozenset[Any]) -> KeyTable:
    return KeyTable.of(pack_terms([word for word in stop_words if isinstance(word, str)]))


@dataclass
class Analysis:
    reading: Reading
    n_threads: int
    folding: Folding | None = None  # None when `reading` gives tokens and not text
    unit: Literal["word", "char", "char_wb"] = "word"
    drop_single_letters: bool = True
    stop_words: KeyTable | None = None
    ngram_range: tuple[int, int] = (1, 1)
    pack: Callable[[list[Any]], Spans] = pack_terms
    marks_cut_words: bool = False  # found out on the way

    def map(self, function: Callable[[Groups, Scratch], _Result], corpus: Any) -> list[_Result]:
        """Call `function` with the terms of each block of documents, on threads."""
        scratches = PerThread(Scratch)

        def work(block: Spans | Groups) -> _Result:
            scratch = scratches.get()
            return function(self._terms(block, scratch), scratch)

        return map_threads(work, self._blocks(corpus), self.n_threads)

    def _blocks(self, corpus: Any) -> Iterator[Spans | Groups]:
        if self.folding is None:
            return token_blocks(corpus, self.reading, self.pack)
        size = _WORD_BLOCK_BYTES if self.unit == "word" else _CHAR_BLOCK_BYTES
        return text_blocks(corpus, self.reading, size)

    def _terms(self, block: Spans | Groups, scratch: Scratch) -> Groups:
        if isinstance(block, Groups):
            return self._word_ngrams(block, scratch)
        assert self.folding is not None
        text, cut = self.folding(block, scratch)
        if self.unit == "word":
            if cut:
                self.marks_cut_words = True
            return self._word_ngrams(
                _tokens.words(text, self.drop_single_letters, scratch), scratch
            )
        if self.unit == "char":
            characters = _tokens.characters(_tokens.squeezed(text, scratch), 0, scratch)
            return _tokens.ngrams(characters, *self.ngram_range, False, scratch)
        words = _tokens.words(text, False, scratch)
        characters = _tokens.characters(words.spans, 1, scratch)
        grams = _tokens.ngrams(characters, *self.ngram_range, True, scratch)
        return Groups(grams.spans, grams.bounds[words.bounds])

    def _word_ngrams(self, tokens: Groups, scratch: Scratch) -> Groups:
        if self.stop_words is not None:
            tokens = _tokens.without(self.stop_words, tokens, scratch)
        if self.ngram_range == (1, 1):
            return tokens
        return _tokens.ngrams(_tokens.spaced(tokens, scratch), *self.ngram_range, False, scratch)
