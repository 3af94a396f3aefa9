"""Builds the analysis for a vectorizer's parameters and hooks, choosing what runs compiled."""

import warnings
from functools import lru_cache, partial
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any

from countwise.core.messages import Message, Setting
from countwise.core.params import CALLABLE, one_of
from countwise.definitions.stems import check_stemmer
from countwise.definitions.tokenizer import DEFAULT_PATTERN, WORD_PATTERNS, in_turn
from countwise.text.analysis import Analysis, stop_table
from countwise.text.documents import Reading
from countwise.text.normalization import Blanks, shared_normalizer
from countwise.text.pattern import Pattern, compiled_pattern
from countwise.text.stem_cache import shared_stemmer

ANALYZER = one_of("word", "char", "char_wb") | CALLABLE
STRIP_ACCENTS = one_of("ascii", "unicode", None) | CALLABLE

_LIBRARIES = ("countwise", "sklearn", "joblib")
_TERM_HOOKS = ("build_analyzer", "_word_ngrams", "_char_ngrams", "_char_wb_ngrams")
# A subclass that overrides one of these has scikit-learn do its counting.
COUNTING_HOOKS = ("_count_vocab", "_limit_features", "_sort_features")
_WORD_HOOKS = ("decode", "build_preprocessor", "build_tokenizer", "get_stop_words")
ALL_HOOKS = (*_WORD_HOOKS, *_TERM_HOOKS, *COUNTING_HOOKS)


def overrides(vectorizer: Any, *methods: str) -> bool:
    """Whether the user has put code of their own under one of these names."""
    for owner in (vectorizer, *_users_classes(type(vectorizer))):  # type: ignore[arg-type]
        if not owner.__dict__.keys().isdisjoint(methods):
            return True
    return False


def altered(vectorizer: Any, **params: Any) -> Any:
    """A shallow copy of a vectorizer's parameters and hooks, with some parameters changed."""
    twin = object.__new__(type(vectorizer))
    vars(twin).update(vars(vectorizer), **params)
    return twin


@lru_cache(maxsize=64)
def _users_classes(cls: type) -> list[type]:
    known = (*_LIBRARIES, "builtins", "typing")
    return [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in known]


def shortest_plain_word(vectorizer: Any) -> int | None:
    """If the terms of an ASCII text are just its runs of word characters, their least length."""
    is_plain = (
        (vectorizer.analyzer, vectorizer.input, vectorizer.ngram_range)
        == ("word", "content", (1, 1))
        and vectorizer.preprocessor is vectorizer.tokenizer is vectorizer.stop_words is None
        and vectorizer.stemmer is None
        and vectorizer.strip_accents in ("ascii", "unicode", None)
        and not overrides(vectorizer, *ALL_HOOKS)
    )
    return WORD_PATTERNS.get(vectorizer.token_pattern) if is_plain else None


def runs_users_code(vectorizer: Any) -> bool:
    own = has_own_analyzer(vectorizer) or _has_own_preprocessor(vectorizer)
    methods = ("decode", "transform", "_count_vocab", "_get_hasher")
    return own or _has_own_tokenizer(vectorizer) or overrides(vectorizer, *methods)


def has_own_analyzer(vectorizer: Any) -> bool:
    return callable(vectorizer.analyzer) or overrides(vectorizer, *_TERM_HOOKS)


def has_own_tokens(vectorizer: Any) -> bool:
    """Whether its words are other than runs of word characters."""
    own = _has_own_tokenizer(vectorizer) or vectorizer.token_pattern not in WORD_PATTERNS
    return own and vectorizer.analyzer == "word"


def _has_own_tokenizer(vectorizer: Any) -> bool:
    return vectorizer.tokenizer is not None or overrides(vectorizer, "build_tokenizer")


def _has_own_preprocessor(vectorizer: Any) -> bool:
    own = vectorizer.preprocessor is not None or callable(vectorizer.strip_accents)
    return own or overrides(vectorizer, "build_preprocessor")


def _own_pattern(vectorizer: Any) -> Pattern | None:
    """The user's own token pattern, if it can run compiled."""
    by_pattern = has_own_tokens(vectorizer) and not _has_own_tokenizer(vectorizer)
    if by_pattern and vectorizer.token_pattern is not None:
        return compiled_pattern(vectorizer.token_pattern)
    return None


def analysis_of(vectorizer: Any, n_threads: int) -> Analysis:
    """Leave in Python only the user's own code and the steps that come before it."""
    ANALYZER.check("analyzer", vectorizer.analyzer)
    low, high = ngram_sizes(vectorizer)
    if has_own_analyzer(vectorizer) or low == 0:
        return Analysis(reading_of(vectorizer, [vectorizer.build_analyzer()]), n_threads)

    pattern, decode = _own_pattern(vectorizer), vectorizer.decode
    blanks = "nothing" if pattern else _blanks(vectorizer)
    if has_own_tokens(vectorizer) and not pattern:
        steps = [decode, vectorizer.build_preprocessor(), vectorizer.build_tokenizer()]
        analysis = Analysis(reading_of(vectorizer, steps), n_threads)
    elif _has_own_preprocessor(vectorizer):
        reading = reading_of(vectorizer, [decode, vectorizer.build_preprocessor()])
        analysis = Analysis(reading, n_threads, shared_normalizer(False, None, blanks))
    else:
        STRIP_ACCENTS.check("strip_accents", vectorizer.strip_accents)
        normalizer = shared_normalizer(vectorizer.lowercase, vectorizer.strip_accents, blanks)
        as_is = vectorizer.input == "content" and not overrides(vectorizer, "decode")
        analysis = Analysis(reading_of(vectorizer, [decode], as_is), n_threads, normalizer)
        analysis.composes = vectorizer.whole_words
        analysis.build_analyzer = vectorizer.build_analyzer if as_is else None

    analysis.unit, analysis.ngram_range = vectorizer.analyzer, (low, high)
    analysis.pattern, analysis.splits_unspaced = pattern, vectorizer.split_cjk
    analysis.drop_single_letters = WORD_PATTERNS.get(vectorizer.token_pattern) == 2
    if vectorizer.analyzer == "word" and (stop_words := vectorizer.get_stop_words()):
        analysis.stop_words = stop_table(frozenset(stop_words))
    if vectorizer.analyzer == "word" and vectorizer.stemmer is not None:
        check_stemmer(vectorizer.stemmer)
        analysis.stemmer = shared_stemmer(vectorizer.stemmer, n_threads)
    return analysis


def reading_of(vectorizer: Any, steps: list[Any], strings_are_ready: bool = False) -> Reading:
    user_first = not strings_are_ready and (
        has_own_analyzer(vectorizer)
        or _has_own_preprocessor(vectorizer)
        or overrides(vectorizer, "decode")
    )
    prepare = partial(in_turn, steps)
    return Reading(prepare, strings_are_ready, vectorizer.missing == "empty", user_first)


def _blanks(vectorizer: Any) -> Blanks:
    if vectorizer.analyzer == "word":
        return "outside whole words" if vectorizer.whole_words else "outside words"
    return "nothing" if vectorizer.analyzer == "char" else "whitespace"


def ngram_sizes(vectorizer: Any) -> tuple[int, int]:
    low, high = map(int, vectorizer.ngram_range)
    if low > high:
        raise ValueError(
            Message(
                "Invalid value for ",
                Setting("ngram_range", vectorizer.ngram_range),
                f" lower boundary larger than the upper boundary. Did you mean ({high}, {low})?",
            )
        )
    return low, high


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in a pipeline the call is."""
    packages = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(currentframe()))
    inside = takewhile(lambda name: name.partition(".")[0] in _LIBRARIES, packages)
    warnings.warn(message, UserWarning, stacklevel=len(list(inside)) + 1)


def warn_of_unused_params(vectorizer: Any) -> None:
    """Name the parameters that were set in vain. The reasons are worded as scikit-learn's are."""
    unused = {}
    if vectorizer.tokenizer is not None and vectorizer.token_pattern is not None:
        unused["token_pattern"] = "'tokenizer' is not None'"
    if callable(vectorizer.analyzer):
        defaults = {"preprocessor": None, "ngram_range": (1, 1)}
        changed = [name for name in defaults if getattr(vectorizer, name) != defaults[name]]
        unused |= dict.fromkeys(changed, "'analyzer' is callable'")
    if vectorizer.analyzer != "word":
        of_words = ["stop_words", "tokenizer", "stemmer"]
        changed = [name for name in of_words if getattr(vectorizer, name) is not None]
        changed += ["token_pattern"] * (vectorizer.token_pattern not in (None, DEFAULT_PATTERN))
        unused |= dict.fromkeys(changed, "'analyzer' != 'word'")
    for name, reason in unused.items():
        warn(f"The parameter {name!r} will not be used since {reason}. Leave it out.")


def warn_of_poor_words(analysis: Analysis) -> None:
    """Name the parameter for text that scikit-learn's word pattern does not suit."""
    if analysis.left_cjk_whole:
        warn(
            Message(
                "Chinese and Japanese have no spaces between their words, so each phrase "
                "became one term, as in scikit-learn. Pass ",
                Setting("split_cjk", True),
                " to count single characters and pairs.",
            )
        )
    if analysis.marks_cut_words:
        warn(
            Message(
                "Words were cut at combining marks (accents or vowel signs), as in scikit-learn. "
                "Pass ",
                Setting("whole_words", True),
                " to keep them in one piece.",
            )
        )
