"""The vectorizer without a table: a term's column is its MurmurHash3, as in scikit-learn."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import TransformerMixin, clone
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.core.modelfile import State
from countwise.core.rules import BOOLEAN, Rule, integer
from countwise.estimator import require_same
from countwise.kernels.intrinsics import load_word
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.sparse_rows import Rows, arrange
from countwise.kernels.strings import Spans, to_utf8
from countwise.text.derive.idf import NORM
from countwise.text.derive.matrix import MAX_INT32, Weighting, assemble
from countwise.text.read.analysis import Worker
from countwise.text.vectorizer import DEFAULT_PATTERN, Vectorizer, warn_of_cut_words

_Function = Callable[[Any], Any]


class HashingVectorizer(TransformerMixin, Vectorizer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn documents into a sparse matrix with a fixed number of columns, without fitting.

    It takes CountVectorizer's parameters for finding terms. Terms that share one of the
    `n_features` columns add up; with `alternate_sign`, half of all terms count as -1, so that
    collisions tend to cancel.

    >>> HashingVectorizer(n_features=4, norm=None).transform(["red red fox"]).toarray()
    array([[ 0.,  0.,  0., -3.]])
    """

    _rules: ClassVar[dict[str, Rule]] = Vectorizer._rules | {
        "n_features": integer(1, MAX_INT32),
        "norm": NORM,
        "alternate_sign": BOOLEAN,
    }

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | _Function | None = None,
        lowercase: bool = True,
        preprocessor: _Function | None = None,
        tokenizer: _Function | None = None,
        stop_words: str | Collection[str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | _Function = "word",
        n_features: int = 2**20,
        binary: bool = False,
        norm: str | None = "l2",
        alternate_sign: bool = True,
        dtype: DTypeLike = np.float64,
        whole_words: bool = False,
        missing: str = "error",
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn."""
        self._check_before_fitting()
        if isinstance(X, str):
            self.transform(X)  # for its error
        return self

    def partial_fit(self, X: Any, y: Any = None, *, decay: float = 1.0) -> Self:
        """The same as `fit`."""
        return self.fit(X)

    def merge(self, other: Self, decay: float = 1.0, weight: float = 1.0) -> Self:
        """A copy, if both vectorizers give the same columns."""
        self._check_merge(other, decay, weight)
        return clone(self)

    def transform(self, X: Any) -> Any:
        """A CSR matrix with a row for each document."""
        self._check_params()
        analysis = self._analysis()
        analysis.pack = _pack_features
        blocks = analysis.rows(partial(_Hasher, int(self.n_features), bool(self.alternate_sign)), X)
        warn_of_cut_words(analysis)
        weighting, dtype = Weighting(norm=self.norm) if self.norm else None, np.dtype(self.dtype)
        if weighting and dtype != np.float32:
            dtype = np.dtype(np.float64)
        return assemble(blocks, self.n_features, dtype, self.binary, weighting, analysis.n_threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _term_settings(self) -> dict[str, Any]:
        hashing = {"n_features": self.n_features, "alternate_sign": self.alternate_sign}
        return super()._term_settings() | hashing

    def _check_merge(self, other: Any, decay: float, weight: float) -> None:
        super()._check_merge(other, decay, weight)
        require_same("merge", self._term_settings(), other._term_settings())

    def _get_state(self) -> State:
        return {}

    def _set_state(self, state: State) -> None:
        self._term_settings()  # refuses damaged parameters, which are all there is


class _Hasher(Worker):
    """A term's code is its hash."""

    def __init__(self, n_features: int, alternate_sign: bool) -> None:
        super().__init__()
        self._n_features, self._alternate_sign = n_features, alternate_sign

    def encode(self, terms: Spans) -> Array:
        hashes = self.scratch("murmur", terms.size, np.int32)
        _hash_terms(terms, hashes)
        return hashes

    def rows(self, codes: Array, bounds: Array) -> Rows:
        signs = self.scratch("signs", len(codes), np.int32)
        _split_hashes(codes, self._n_features, self._alternate_sign, signs)
        rows = self.store.reserve(len(bounds) - 1, len(codes))
        arrange(Rows(bounds, codes, signs), rows, self._n_features, self.scratch)
        return rows


def _pack_features(terms: list[Any]) -> Spans:
    if set(map(type, terms)) <= {str}:
        return Spans.from_texts(terms)
    for term in terms:
        if not isinstance(term, str | bytes):
            raise TypeError(f"feature names must be strings; the analyzer gave {term!r}.")
    return Spans.from_bytes([to_utf8(term) if isinstance(term, str) else term for term in terms])


_LOW_32 = 2**32 - 1


@step
def _rotate(word: int, bits: int) -> int:
    word &= _LOW_32
    return (word << bits | word >> 32 - bits) & _LOW_32


@step
def _scramble(block: int) -> int:
    return _rotate(block * 0xCC9E2D51, 15) * 0x1B873593 & _LOW_32


@step
def _murmur3(data: Array, start: int, end: int) -> int:
    """Austin Appleby's 32-bit MurmurHash3 with seed 0, as a signed number."""
    state, position = 0, start
    while position + 4 <= end:
        state = _rotate(state ^ _scramble(load_word(data, position)), 13) * 5 + 0xE6546B64
        position += 4
    tail = load_word(data, position) & (1 << 8 * (end - position)) - 1
    state = (state ^ _scramble(tail) ^ end - start) & _LOW_32
    state = (state ^ state >> 16) * 0x85EBCA6B & _LOW_32
    state = (state ^ state >> 13) * 0xC2B2AE35 & _LOW_32
    return (state ^ state >> 16) << 32 >> 32


@kernel
def _hash_terms(terms: Spans, hashes: Array) -> None:
    for i in range(len(terms.starts)):
        hashes[i] = _murmur3(terms.data, terms.starts[i], terms.ends[i])


@kernel
def _split_hashes(hashes: Array, n_features: int, alternate_sign: bool, signs: Array) -> None:
    """Turn each hash into its column, in place, and its sign."""
    for i in range(len(hashes)):
        hashed = np.int64(hashes[i])
        hashes[i] = at(abs(hashed)) % at(n_features)
        signs[i] = 1 - 2 * (alternate_sign & (hashed < 0))
