"""The analysis parameters that all vectorizers share, and the choice of what runs compiled."""

import re
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from inspect import currentframe
from itertools import takewhile
from numbers import Integral
from operator import methodcaller
from pathlib import Path
from traceback import walk_stack
from typing import Any, ClassVar

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.utils import TransformerTags

from countwise.core.rules import (
    BOOLEAN,
    CALLABLE,
    N_JOBS,
    NONE,
    ParameterError,
    Rule,
    instance,
    one_of,
)
from countwise.definitions import tokenizer as reference
from countwise.estimator import Estimator
from countwise.kernels.threads import thread_count
from countwise.text.read.analysis import Analysis, stop_table
from countwise.text.read.documents import Reading, missing_document
from countwise.text.read.folding import Blanks, shared_folding
from countwise.text.read.pattern import Pattern, compiled_pattern

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"

# The patterns that the compiled tokenizer implements, with the length of their shortest word.
WORD_PATTERNS = {
    flag + edge + body + edge: shortest
    for flag in ("(?u)", "")
    for edge in (r"\b", "")
    for body, shortest in ((r"\w\w+", 2), (r"\w{2,}", 2), (r"\w+", 1), (r"\w{1,}", 1))
}

_LIBRARIES = ("countwise", "sklearn", "joblib")

_STRING = instance("a string", str)
_ANALYZER = one_of("word", "char", "char_wb") | CALLABLE
_STRIP_ACCENTS = one_of("ascii", "unicode", None) | CALLABLE
_STOP_WORDS = one_of("english", None) | Rule(
    "a collection of words", lambda value: isinstance(value, Collection) and type(value) is not str
)
_NGRAM_RANGE = Rule(
    "a pair of sizes, such as (1, 2)",
    lambda value: (
        isinstance(value, tuple | list)
        and len(value) == 2
        and all(isinstance(size, Integral) and int(size) >= 0 for size in value)
    ),
)
_DTYPE = Rule("a numeric type", lambda value: np.dtype(value).kind in "biuf")


class Vectorizer(Estimator):
    _rules: ClassVar[dict[str, Rule]] = {
        "input": one_of("content", "filename", "file"),
        "encoding": _STRING,
        "decode_error": one_of("strict", "ignore", "replace"),
        "strip_accents": _STRIP_ACCENTS,
        "lowercase": BOOLEAN,
        "preprocessor": CALLABLE | NONE,
        "tokenizer": CALLABLE | NONE,
        "stop_words": _STOP_WORDS,
        "token_pattern": _STRING | NONE,
        "ngram_range": _NGRAM_RANGE,
        "analyzer": _ANALYZER,
        "binary": BOOLEAN,
        "dtype": _DTYPE,
        "whole_words": BOOLEAN,
        "missing": one_of("error", "empty"),
        "n_jobs": N_JOBS,
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    def decode(self, doc: Any) -> Any:
        """The text of a document: read as `input` says, and decoded if it is bytes."""
        if self.input == "filename":
            doc = Path(doc).read_bytes()
        elif self.input == "file":
            doc = doc.read()
        if doc is np.nan:
            raise missing_document("The document", doc)
        return doc.decode(self.encoding, self.decode_error) if isinstance(doc, bytes) else doc

    def build_preprocessor(self) -> Callable[[Any], Any]:
        """The function that lower-cases a text and strips its accents, or the user's own."""
        if self.preprocessor is not None:
            return self.preprocessor
        _STRIP_ACCENTS.check("strip_accents", self.strip_accents or None)
        steps: list[Callable[[Any], Any]] = [reference.compose] if self.whole_words else []
        if self.lowercase:
            steps.append(methodcaller("lower"))
        if self.strip_accents:
            strip = self.strip_accents
            steps.append(strip if callable(strip) else reference.ACCENT_STRIPPERS[strip])
        return partial(reference.in_turn, steps)

    def build_tokenizer(self) -> Callable[[Any], Any]:
        """The function that splits a preprocessed text into tokens."""
        if self.tokenizer is not None:
            return self.tokenizer
        if self.token_pattern is None:
            raise ParameterError("token_pattern=None needs a tokenizer; pass one or the other.")
        if self.whole_words and self.token_pattern in WORD_PATTERNS:
            return partial(reference.whole_words_in, WORD_PATTERNS[self.token_pattern])
        pattern = re.compile(self.token_pattern)
        if pattern.groups > 1:
            raise ValueError(
                f"More than 1 capturing group in token pattern {self.token_pattern!r}. "
                "Write the groups that are not the token as (?:...)."
            )
        return pattern.findall

    def get_stop_words(self) -> frozenset[str] | None:
        """The words that are left out, or None."""
        _STOP_WORDS.check("stop_words", self.stop_words)
        if isinstance(self.stop_words, str):
            return ENGLISH_STOP_WORDS
        return None if self.stop_words is None else frozenset(self.stop_words)

    def build_analyzer(self) -> Callable[[Any], Any]:
        """The function from a document to its terms, in plain Python."""
        _ANALYZER.check("analyzer", self.analyzer)
        if callable(self.analyzer):
            return partial(reference.in_turn, [self.decode, self.analyzer])
        steps = [self.decode, self.build_preprocessor()]
        if self.analyzer == "word":
            steps.append(self.build_tokenizer())
            steps.append(partial(reference.word_ngrams, self.ngram_range, self.get_stop_words()))
        else:
            ngrams = reference.char_ngrams if self.analyzer == "char" else reference.char_wb_ngrams
            steps.append(partial(ngrams, self.ngram_range))
        return partial(reference.in_turn, steps)

    def _term_settings(self) -> dict[str, Any]:
        """What decides the terms of a document. Only counts made alike can be added."""
        names = ("analyzer", "lowercase", "strip_accents", "token_pattern", "whole_words")
        return {name: getattr(self, name) for name in (*names, "preprocessor", "tokenizer")} | {
            "ngram_range": tuple(self.ngram_range),
            "stop_words": self.get_stop_words(),
        }

    def _overrides(self, *methods: str) -> bool:
        return any(
            name in vars(self) or getattr(type(self), name) is not getattr(Vectorizer, name)
            for name in methods
        )

    def _has_own_analyzer(self) -> bool:
        return callable(self.analyzer) or self._overrides("build_analyzer")

    def _has_own_tokenizer(self) -> bool:
        own = self.tokenizer is not None or self._overrides("build_tokenizer")
        return self.analyzer == "word" and (own or self.token_pattern not in WORD_PATTERNS)

    def _compiled_pattern(self) -> Pattern | None:
        """The user's own token pattern, if it can run compiled."""
        by_pattern = self.tokenizer is None and not self._overrides("build_tokenizer")
        if by_pattern and self._has_own_tokenizer() and self.token_pattern is not None:
            return compiled_pattern(self.token_pattern)
        return None

    def _has_own_preprocessor(self) -> bool:
        own = self.preprocessor is not None or callable(self.strip_accents)
        return own or self._overrides("build_preprocessor")

    def _analysis(self) -> Analysis:
        """Leave in Python only the user's own code and the steps that come before it."""
        _ANALYZER.check("analyzer", self.analyzer)
        n_threads, (low, high) = thread_count(self.n_jobs), self._checked_ngram_range()
        if self._has_own_analyzer() or low == 0:
            return Analysis(self._reading([self.build_analyzer()]), n_threads)

        pattern = self._compiled_pattern()
        blanks = "nothing" if pattern else self._blanks()
        if self._has_own_tokenizer() and not pattern:
            steps = [self.decode, self.build_preprocessor(), self.build_tokenizer()]
            analysis = Analysis(self._reading(steps), n_threads)
        elif self._has_own_preprocessor():
            reading = self._reading([self.decode, self.build_preprocessor()])
            analysis = Analysis(reading, n_threads, shared_folding(False, None, blanks))
        else:
            _STRIP_ACCENTS.check("strip_accents", self.strip_accents)
            folding = shared_folding(self.lowercase, self.strip_accents, blanks)
            as_is = self.input == "content" and not self._overrides("decode")
            analysis = Analysis(self._reading([self.decode], as_is), n_threads, folding)
            analysis.composes = self.whole_words

        analysis.unit, analysis.ngram_range = self.analyzer, (low, high)
        analysis.pattern = pattern
        analysis.drop_single_letters = WORD_PATTERNS.get(self.token_pattern) == 2
        if self.analyzer == "word" and (stop_words := self.get_stop_words()):
            analysis.stop_words = stop_table(frozenset(stop_words))
        return analysis

    def _reading(self, steps: list[Any], strings_are_ready: bool = False) -> Reading:
        user_first = not strings_are_ready and (
            self._has_own_analyzer() or self._has_own_preprocessor() or self._overrides("decode")
        )
        prepare = partial(reference.in_turn, steps)
        return Reading(prepare, strings_are_ready, self.missing == "empty", user_first)

    def _blanks(self) -> Blanks:
        if self.analyzer == "word":
            return "outside whole words" if self.whole_words else "outside words"
        return "nothing" if self.analyzer == "char" else "whitespace"

    def _checked_ngram_range(self) -> tuple[int, int]:
        low, high = map(int, self.ngram_range)
        if low > high:
            raise ValueError(
                f"Invalid value for ngram_range={self.ngram_range} lower boundary larger than the "
                f"upper boundary. Did you mean ({high}, {low})?"
            )
        return low, high

    def _check_before_fitting(self) -> None:
        self._check_params()
        self._checked_ngram_range()
        for name, reason in self._unused_params():
            warn(f"The parameter {name!r} will not be used since {reason}.")
        if self.analyzer == "word" and not self._overrides("build_analyzer"):
            self._check_stop_words()

    def _unused_params(self) -> Iterable[tuple[str, str]]:
        if self.tokenizer is not None and self.token_pattern is not None:
            yield "token_pattern", "'tokenizer' is not None"
        if callable(self.analyzer):
            if self.preprocessor is not None:
                yield "preprocessor", "'analyzer' is callable"
            if tuple(self.ngram_range) != (1, 1):
                yield "ngram_range", "'analyzer' is callable"
        if self.analyzer != "word":
            if self.token_pattern not in (None, DEFAULT_PATTERN):
                yield "token_pattern", "'analyzer' != 'word'"
            for name in ("stop_words", "tokenizer"):
                if getattr(self, name) is not None:
                    yield name, "'analyzer' != 'word'"

    def _check_stop_words(self) -> None:
        if not (stop_words := self.get_stop_words()):
            return
        preprocess, tokenize = self.build_preprocessor(), self.build_tokenizer()
        try:
            tokens = {token for word in stop_words for token in tokenize(preprocess(word))}
        except Exception:  # the user's functions may take something other than text
            return
        if strays := sorted(tokens.difference(stop_words)):
            warn(
                "Your stop_words may be inconsistent with your preprocessing. Tokenizing the stop "
                f"words generated tokens {strays!r} not in stop_words. Add those to leave them out."
            )


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in a pipeline the call is."""
    packages = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(currentframe()))
    inside = takewhile(lambda name: name.partition(".")[0] in _LIBRARIES, packages)
    warnings.warn(message, UserWarning, stacklevel=len(list(inside)) + 1)


def warn_of_cut_words(analysis: Analysis) -> None:
    if analysis.marks_cut_words:
        warn(
            "Words were cut at combining marks (accents or vowel signs), as in scikit-learn. "
            "Pass whole_words=True to keep them in one piece."
        )
