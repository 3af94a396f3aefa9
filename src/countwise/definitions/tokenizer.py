"""Text analysis in plain Python.

These functions define what a term is, without scikit-learn. The tests compare the compiled
analysis with them, and the serving file runs them.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

from countwise.definitions.stems import check_stemmer, stems

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"

# The patterns that the compiled tokenizer implements, with the length of their shortest word.
WORD_PATTERNS = {
    flag + edge + body + edge: shortest
    for flag in ("(?u)", "")
    for edge in (r"\b", "")
    for body, shortest in ((r"\w\w+", 2), (r"\w{2,}", 2), (r"\w+", 1), (r"\w{1,}", 1))
}

_Function = Callable[[Any], Any]

_JOINERS = "\u200c\u200d"  # they shape the letters within Persian and Indic words
_LAST_MARK = 0x1FFFF  # the later planes hold ideographs, tags and variation selectors
_TAGS = range(0xE0000, 0xE0200)  # and the variation selectors after them

# The scripts that are written without spaces between words, as a character class. Their digits
# are left out. Korean has spaces.
UNSPACED = (
    "\u0e01-\u0e4f\u0e81-\u0ecf\u0edc-\u0edf"  # Thai, Lao
    "\u1000-\u103f\u1050-\u108f\u109a-\u109f\u1780-\u17df"  # Myanmar, Khmer
    "\u3041-\u30ff\u3105-\u312f\u31f0-\u31ff\uff66-\uff9f"  # kana, Bopomofo
    "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
has_unspaced_script = re.compile(f"[{UNSPACED}]").search


def strip_accents_unicode(s: str) -> str:
    """Remove the accents from letters of any script.

    Parameters
    ----------
    s : str
        Any text.

    Returns
    -------
    str
        The text in Unicode's form NFKD, without its combining marks.

    Examples
    --------
    >>> from countwise.text import strip_accents_unicode
    >>> strip_accents_unicode("crème ἀρχή")
    'creme αρχη'
    """
    if s.isascii():
        return s
    return "".join(c for c in unicodedata.normalize("NFKD", s) if not unicodedata.combining(c))


def strip_accents_ascii(s: str) -> str:
    """Reduce letters to ASCII, and delete every character that has no ASCII form.

    Parameters
    ----------
    s : str
        Any text.

    Returns
    -------
    str
        The ASCII characters of the text's NFKD form.

    Examples
    --------
    >>> from countwise.text import strip_accents_ascii
    >>> strip_accents_ascii("crème ἀρχή")
    'creme '
    """
    return unicodedata.normalize("NFKD", s).encode("ascii", "ignore").decode()


def strip_tags(s: str) -> str:
    """Put a space in the place of each HTML or XML tag. It matches brackets and parses nothing.

    Parameters
    ----------
    s : str
        Any text.

    Returns
    -------
    str
        The text without its tags.

    Examples
    --------
    >>> from countwise.text import strip_tags
    >>> strip_tags("one<br/>two")
    'one two'
    """
    return re.sub(r"<[^>]+>", " ", s)


ACCENT_STRIPPERS = {"unicode": strip_accents_unicode, "ascii": strip_accents_ascii}


def is_mark(char: str) -> bool:
    """Whether a character is an accent or vowel sign, which `\\w` does not match."""
    return unicodedata.category(char) in ("Mn", "Mc") and (
        "VARIATION SELECTOR" not in unicodedata.name(char, "")
    )


def is_word_char(char: str, whole_words: bool) -> bool:
    return char.isalnum() or char == "_" or (whole_words and (is_mark(char) or char in _JOINERS))


@cache
def word_pattern(shortest: int, whole_words: bool) -> re.Pattern[str]:
    """Matches runs of `is_word_char`."""
    extra = mark_ranges() + _JOINERS if whole_words else ""
    return re.compile(rf"[\w{extra}]{{{shortest},}}")


def whole_words_in(shortest: int, text: str) -> list[str]:
    """ASCII has no marks, so it is spared the pattern that lists them.

    >>> whole_words_in(2, "a किताब")
    ['किताब']
    """
    return word_pattern(shortest, not text.isascii()).findall(text)


def split_unspaced_words(shortest: int, whole_words: bool, pairs: bool, text: str) -> list[str]:
    """Words, where each character of Chinese, Japanese or another UNSPACED script is one.

    A character keeps its marks. With `pairs`, each two neighbours are a term too. That is for
    `ngram_range=(1, 1)`, since longer n-grams find the neighbours themselves.

    >>> split_unspaced_words(2, True, True, "iPhone很好用, a 好")
    ['iPhone', '很', '很好', '好', '好用', '用', '好']
    """
    if not has_unspaced_script(text):
        return word_pattern(shortest, whole_words and not text.isascii()).findall(text)
    terms = []
    for word in word_pattern(1, whole_words).findall(text):
        previous = ""
        for character, other in _parts_of_word().findall(word):
            if pairs and previous and character:
                terms.append(previous + character)
            if character or len(other) >= shortest:
                terms.append(character or other)
            previous = character
    return terms


@cache
def _parts_of_word() -> re.Pattern[str]:
    return re.compile(f"([{UNSPACED}][{mark_ranges()}]*)|([^{UNSPACED}]+)")


@cache
def mark_ranges() -> str:
    """All marks, as the inside of a character class."""
    return _ranges(is_mark, range(_LAST_MARK + 1))


def is_cased(char: str) -> bool:
    """Python does not expose the two properties that decide a sigma, so watch it decide one."""
    return f"aΣ{char}".lower()[1] == "σ"


def is_ignored_by_case(char: str) -> bool:
    return not is_cased(char) and f"aΣ{char}a".lower()[1] == "σ"


@cache
def case_ranges() -> tuple[str, str]:
    """The characters that have case, and those that it ignores, as in `mark_ranges`."""
    codes = [*range(_LAST_MARK + 1), *_TAGS]
    return _ranges(is_cased, codes), _ranges(is_ignored_by_case, codes)


def _ranges(is_inside: Callable[[str], bool], codes: Sequence[int]) -> str:
    runs = (list(run) for inside, run in groupby(map(chr, codes), is_inside) if inside)
    return "".join(f"{run[0]}-{run[-1]}" for run in runs)


def compose(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def in_turn(steps: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    """Pass a value through functions. With `functools.partial` it pickles; a closure does not."""
    for function in steps:
        value = function(value)
    return value


def _windows(units: Sequence[Any], ngram_range: Sequence[int]) -> list[Any]:
    low, high = ngram_range
    sizes = range(low, min(high, len(units)) + 1)
    return [units[i : i + n] for n in sizes for i in range(len(units) - n + 1)]


def word_ngrams(
    ngram_range: Sequence[int],
    stop_words: Collection[str] | None,
    tokens: Sequence[str],
    stemmer: str | None = None,
) -> Sequence[str]:
    """Drop the stop words, stem the others, and join them into n-grams.

    >>> word_ngrams((1, 2), {"the"}, ["see", "the", "mouse"])
    ['see', 'mouse', 'see mouse']
    """
    if stop_words is not None:
        tokens = [token for token in tokens if token not in stop_words]
    if stemmer is not None:
        tokens = stems(stemmer, tokens)
    if ngram_range[1] == 1:
        return tokens
    return [" ".join(window) for window in _windows(list(tokens), ngram_range)]


def char_ngrams(ngram_range: Sequence[int], text: str) -> list[str]:
    """
    >>> char_ngrams((2, 2), "a  bc")
    ['a ', ' b', 'bc']
    """
    return _windows(re.sub(r"\s{2,}", " ", text), ngram_range)


def char_wb_ngrams(ngram_range: Sequence[int], text: str) -> list[str]:
    """N-grams within each word, with a space on either side. A word too short counts once.

    >>> char_wb_ngrams((4, 4), "a cat")
    [' a ', ' cat', 'cat ']
    """
    padded = (f" {word} " for word in text.split())
    return [gram for word in padded for gram in _windows(word, ngram_range) or [word]]


def build_preprocessor(lowercase: bool, strip_accents: Any, whole_words: bool) -> _Function:
    """The function that normalizes a text. The arguments are the vectorizer's parameters."""
    steps: list[_Function] = [compose] * bool(whole_words) + [str.lower] * bool(lowercase)
    strip_accents = ACCENT_STRIPPERS.get(strip_accents, strip_accents)
    return partial(in_turn, [*steps, strip_accents] if strip_accents else steps)


def build_tokenizer(
    token_pattern: str, whole_words: bool, split_cjk: bool, ngram_range: Sequence[int]
) -> _Function:
    """The function that finds the tokens of a normalized text."""
    shortest = WORD_PATTERNS.get(token_pattern)
    if shortest and split_cjk:
        return partial(split_unspaced_words, shortest, whole_words, ngram_range[1] == 1)
    if shortest and whole_words:
        return partial(whole_words_in, shortest)
    if (pattern := re.compile(token_pattern)).groups > 1:
        raise ValueError(
            "More than 1 capturing group in token pattern. Write the others as (?:...)."
        )
    return pattern.findall


def steps_to_terms(
    analyzer: str,
    ngram_range: Sequence[int],
    tokenizer: Callable[[], _Function],
    stop_words: Callable[[], Collection[str] | None],
    stemmer: str | None,
) -> list[_Function]:
    """The functions from a normalized text to its terms. Only "word" uses the last three."""
    check_stemmer(stemmer)
    if analyzer == "word":
        return [tokenizer(), partial(word_ngrams, ngram_range, stop_words(), stemmer=stemmer)]
    return [partial(char_ngrams if analyzer == "char" else char_wb_ngrams, ngram_range)]
