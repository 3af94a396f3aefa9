"""ONNX converters for the vectorizers and TfidfTransformer.

Each hands an equivalent scikit-learn estimator to skl2onnx's own converter, so its options apply.
This module corrects the places where that graph would differ from the fitted estimator: case, the
token pattern, stop words, the parts of n-grams, and `sublinear_tf`.
"""

import re
from typing import Any

import numpy as np
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx.algebra import onnx_ops as ops
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from sklearn.feature_extraction import text as sklearn_text

from countwise.core.messages import listing
from countwise.definitions.tokenizer import UNSPACED, WORD_PATTERNS, has_unspaced_script
from countwise.estimators.transformers import TfidfTransformer
from countwise.estimators.vectorizers import CountVectorizer, TfidfVectorizer
from countwise.onnx.rewriting import FIRST_OPSET, WHITESPACE, Rewriter
from countwise.text.analyzers import warn

_WEIGHT_OPTIONS = {"nan": [True, False]}
_TERM_OPTIONS = dict.fromkeys(("tokenexp", "separators", "locale")) | {
    "keep_empty_string": [True, False],
    **_WEIGHT_OPTIONS,
}

# Python's character classes for RE2, in which they would know only ASCII.
_CLASSES = {"w": r"\p{L}\p{N}_", "d": r"\p{Nd}", "s": WHITESPACE}
_ESCAPE_OR_SET = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]])*\]", re.DOTALL)
_WHOLE_WORDS = re.compile(r"\\b((?:\\w)+(?:\+|\*|\{[0-9]+,\}))\\b")
# onnxruntime takes the longest match at each position, without seeing the text before it. With
# groups, anchors, alternatives or lazy repeats, that is not always the match that Python takes.
_UNSAFE_SYNTAX = re.compile(r"[()|^$]|[*+?}][?+]|\{,")


def _convert_counts(scope: Any, operator: Any, container: Any) -> None:
    counts = _counts(scope, operator, container, container.get_options(operator.raw_operator) or {})
    _finish(scope, operator, container, counts)


def _convert_tfidf(scope: Any, operator: Any, container: Any) -> None:
    options = (container.get_options(operator.raw_operator) or {}) | {"nan": False}
    counts = _counts(scope, operator, container, options)
    _finish(scope, operator, container, _weights(scope, operator, container, counts))


def _convert_weights(scope: Any, operator: Any, container: Any) -> None:
    _finish(scope, operator, container, _weights(scope, operator, container, operator.inputs[0]))


def _counts(scope: Any, operator: Any, container: Any, options: dict[str, Any]) -> Any:
    ours = operator.raw_operator
    twin = sklearn_text.CountVectorizer()
    twin.set_params(**{name: getattr(ours, name) for name in twin.get_params()})
    twin.vocabulary_ = dict(ours.vocabulary_)
    if ours.analyzer == "word":
        if ours.stemmer is not None:
            raise ValueError(
                "ONNX has no stemmer, so its features would differ. Fit with stemmer=None, or use "
                "a serving file."
            )
        if ours.ngram_range[1] == 1:
            twin.vocabulary_ = _without_stop_words(ours)
        elif ours.stop_words:
            raise ValueError(
                "ONNX finds no n-gram that reaches across a stop word, so its features would "
                "differ. Fit without stop_words, or with ngram_range=(1, 1)."
            )
        else:
            twin.vocabulary_, twin.ngram_range = _ngrams(ours)
        has_own_tokens = options.get("tokenexp") or options.get("separators")
        if not has_own_tokens and ours.tokenizer is None:
            options = options | {"tokenexp": _re2_pattern(ours)}
    elif ours.analyzer == "char":
        twin.analyzer, (twin.vocabulary_, twin.ngram_range) = "word", _ngrams(ours)
        options = options | {"tokenexp": options.get("tokenexp") or "(?s)."}
    return _step(scope, operator, container, twin, _texts(scope, operator, container), options)


def _texts(scope: Any, operator: Any, container: Any) -> Any:
    """The input, changed so that ONNX's steps treat it as Python would treat the original."""
    ours, source = operator.raw_operator, operator.inputs[0]
    if not (ours.lowercase or ours.analyzer == "char"):
        return source
    if container.target_opset < FIRST_OPSET:
        warn(
            f"Before target_opset={FIRST_OPSET}, ONNX gives other features for text with İ or a "
            'final Σ, and with analyzer="char" for runs of whitespace.'
        )
        return source
    rewriter = Rewriter(scope, container, source)
    if ours.lowercase:
        rewriter.lower_special_letters()
    if ours.analyzer == "char":
        rewriter.squeeze_whitespace()
    return rewriter.output()


def _without_stop_words(vectorizer: Any) -> dict[str, int]:
    """The vocabulary, with each stop word renamed so that its column stays zero."""
    stop_words = vectorizer.get_stop_words() or ()
    return {
        f"\U0010ffff stop word {term}" if term in stop_words else term: column
        for term, column in vectorizer.vocabulary_.items()
    }


class _Ngrams(dict[tuple[str, ...], int]):
    def __contains__(self, token: object) -> bool:
        """skl2onnx asks this to find a token for padding, which no n-gram may hold."""
        return any(token in ngram for ngram in self)


def _ngrams(vectorizer: Any) -> tuple[_Ngrams, tuple[int, int]]:
    """The vocabulary with each n-gram split into its tokens, and the range of their sizes."""
    (low, high), vocabulary = vectorizer.ngram_range, _Ngrams()
    tokenize = vectorizer.build_tokenizer() if vectorizer.analyzer == "word" else None
    for term, column in vectorizer.vocabulary_.items():
        if tokenize is None:
            vocabulary[tuple(term)] = column
        else:
            words = tokenize(term)
            vocabulary[tuple(words if " ".join(words) == term else term.split(" "))] = column
    sizes = sorted(set(map(len, vocabulary)))
    if sizes != list(range(max(low, sizes[0]), min(high, sizes[-1]) + 1)):
        raise ValueError(
            f"The terms have {listing(sizes)} {'words' if tokenize else 'characters'}. ONNX needs "
            "sizes within ngram_range, with none left out between them."
        )
    return vocabulary, (sizes[0], sizes[-1])


def _re2_pattern(vectorizer: Any) -> str:
    """The token pattern for RE2, the regular expression engine of onnxruntime."""
    pattern = vectorizer.token_pattern
    if pattern in WORD_PATTERNS:
        return _word_pattern(vectorizer)
    pattern = pattern.removeprefix("(?u)")
    if whole_words := _WHOLE_WORDS.fullmatch(pattern):
        pattern = whole_words[1]  # a greedy run of word characters ends at a boundary anyway
    translated = _ESCAPE_OR_SET.sub(lambda match: _re2_atom(match[0]), pattern)
    unknown_escapes = set(re.findall(r"\\(.)", pattern)) & set("bBAZuUN0123456789")
    if (
        _UNSAFE_SYNTAX.search(_ESCAPE_OR_SET.sub("x", pattern))
        or unknown_escapes
        or set(re.findall(r"\\(.)", translated)) & set("WDS")
        or re.fullmatch(pattern, "")
    ):
        raise ValueError(
            f"ONNX would not find the same tokens with the token_pattern {pattern!r}: it takes "
            "only characters, sets and greedy repeats, without groups, anchors or alternatives. "
            "Fit with such a pattern, or give RE2's equivalent of yours as "
            'options={id(vectorizer): {"tokenexp": ...}}.'
        )
    return translated


def _word_pattern(vectorizer: Any) -> str:
    """The pattern for plain words, as `whole_words` and `split_cjk` change it."""
    letter, or_single = f"[{_CLASSES['w']}]", ""
    if vectorizer.split_cjk:
        if any(map(has_unspaced_script, vectorizer.vocabulary_)):
            raise ValueError(
                "ONNX cannot split text without spaces into characters and pairs. Fit with "
                "split_cjk=False, or use a serving file."
            )
        letter, or_single = rf"[^\P{{L}}{UNSPACED}]|[^\P{{N}}{UNSPACED}]|_", f"|[{UNSPACED}]"
    or_mark = r"|[\p{M}\x{200c}\x{200d}]" if vectorizer.whole_words else ""
    more = WORD_PATTERNS[vectorizer.token_pattern] - 1
    return f"(?:{letter})(?:{letter}{or_mark}){{{more},}}{or_single}"


def _re2_atom(atom: str) -> str:
    """An escape such as `\\w`, or a set in brackets, with its classes in Unicode."""
    if atom[0] == "[":
        return re.sub(r"\\(.)", lambda escape: _CLASSES.get(escape[1], escape[0]), atom)
    members = _CLASSES.get(atom[1].lower())
    return atom if members is None else f"[{'^' * atom[1].isupper()}{members}]"


def _weights(scope: Any, operator: Any, container: Any, counts: Any) -> Any:
    ours = operator.raw_operator
    twin = sklearn_text.TfidfTransformer(norm=ours.norm, use_idf=ours.use_idf)
    if ours.use_idf:
        twin.idf_ = ours.idf_
    if ours.sublinear_tf:  # skl2onnx would take ln(1 + count) for 1 + ln(count)
        dtype = np.float64 if isinstance(counts.type, DoubleTensorType) else np.float32
        (zero, one), version = np.array([[0], [1]], dtype), {"op_version": container.target_opset}
        logs = ops.OnnxAdd(ops.OnnxLog(counts, **version), one, **version)
        damped = scope.declare_local_variable("damped", _output_type(operator))
        is_used = ops.OnnxGreater(counts, zero, **version)
        ops.OnnxWhere(is_used, logs, zero, output_names=[damped], **version).add_to(
            scope, container
        )
        counts = damped
    options = {"nan": (container.get_options(ours) or {}).get("nan", False)}
    return _step(scope, operator, container, twin, counts, options)


def _step(scope: Any, operator: Any, container: Any, twin: Any, source: Any, options: Any) -> Any:
    """Add a scikit-learn estimator to the graph, and return its output variable."""
    step = scope.declare_local_operator(get_model_alias(type(twin)), twin)
    container.add_options(id(twin), options)
    step.inputs.append(source)
    step.outputs.append(scope.declare_local_variable("terms", _output_type(operator)))
    return step.outputs[0]


def _finish(scope: Any, operator: Any, container: Any, features: Any) -> None:
    node = ops.OnnxIdentity(
        features, op_version=container.target_opset, output_names=operator.outputs
    )
    node.add_to(scope, container)


def _output_type(operator: Any) -> Any:
    ours, source = operator.raw_operator, operator.inputs[0]
    width = len(ours.vocabulary_) if isinstance(ours, CountVectorizer) else ours.n_features_in_
    kind = DoubleTensorType if isinstance(source.type, DoubleTensorType) else FloatTensorType
    return kind([source.get_first_dimension(), width])


def _set_shape(operator: Any) -> None:
    operator.outputs[0].type = _output_type(operator)


def register() -> None:
    for cls, convert, options in (
        (CountVectorizer, _convert_counts, _TERM_OPTIONS),
        (TfidfVectorizer, _convert_tfidf, _TERM_OPTIONS),
        (TfidfTransformer, _convert_weights, _WEIGHT_OPTIONS),
    ):
        update_registered_converter(
            cls, f"Countwise{cls.__name__}", _set_shape, convert, options=options
        )
