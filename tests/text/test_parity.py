"""The same input and options give scikit-learn's results."""

import io
import random
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction import text as theirs
from text_samples import MICE, assert_close, assert_same_bits, plain_corpus, random_corpus

from countwise import text as ours

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ANALYSIS = {
    "analyzer": ["word", "word", "char", "char_wb"],
    "ngram_range": [(1, 1), (1, 1), (1, 2), (2, 2), (1, 3), (3, 5), (2, 14), (6, 6)],
    "lowercase": [True, True, False],
    "strip_accents": [None, None, "unicode", "ascii"],
    "stop_words": [None, None, "english", ["ok", "ab", "яя"]],
    "token_pattern": [r"(?u)\b\w\w+\b"] * 3 + [r"(?u)\b\w+\b", r"\w{2,}", r"\S+", r"(\w)\w*"],
    "preprocessor": [None] * 7 + [str.swapcase],
    "tokenizer": [None] * 7 + [lambda text: text.split(" ")],
    "binary": [False, False, True],
}
PRUNING = {"min_df": [1, 1, 2, 0.1], "max_df": [1.0, 1.0, 0.5, 10]}
WEIGHTS = {
    "norm": ["l2", "l1", None],
    "use_idf": [True, True, False],
    "smooth_idf": [True, False],
    "sublinear_tf": [False, True],
}
HASHING = {
    "n_features": [1, 7, 64, 1000, 2**20, 2**31 - 1],
    "alternate_sign": [True, False],
    "norm": ["l2", "l1", None],
}
FLOATS = {"dtype": [np.float64, np.float64, np.float32]}


def draw(seed, choices):
    rng = random.Random(seed)
    return {name: rng.choice(values) for name, values in choices.items()}


def compare(name, options, documents, unseen=()):
    mine, oracle = getattr(ours, name)(**options), getattr(theirs, name)(**options)
    try:
        expected = oracle.fit_transform(documents)
    except ValueError:
        with pytest.raises(ValueError, match=r"empty vocabulary|no terms remain"):
            mine.fit_transform(documents)
        return
    matrix = mine.fit_transform(documents)
    assert mine.vocabulary_ == oracle.vocabulary_
    assert mine.get_feature_names_out().tolist() == oracle.get_feature_names_out().tolist()
    assert_close(matrix, expected)
    assert_same_bits(mine.transform(documents), matrix)
    for row, document in enumerate(documents[:6]):
        assert_same_bits(mine.transform([document]), matrix[row])
    if unseen:
        assert_close(mine.transform(unseen), oracle.transform(unseen))


@pytest.mark.parametrize("seed", range(120))
def test_counts(seed):
    options = draw(seed, ANALYSIS | PRUNING | {"dtype": [np.int64, np.int32, np.float32]})
    documents = random_corpus(seed)
    compare("CountVectorizer", options, documents[:20], documents[20:])


@pytest.mark.parametrize("seed", range(1000, 1080))
def test_tfidf(seed):
    documents = random_corpus(seed)
    options = draw(seed, ANALYSIS | PRUNING | WEIGHTS | FLOATS)
    compare("TfidfVectorizer", options, documents[:20], documents[20:])


@pytest.mark.parametrize("seed", range(2000, 2080))
def test_hashing(seed):
    options = draw(seed, ANALYSIS | HASHING | FLOATS)
    documents = random_corpus(seed, surrogates=False)  # scikit-learn cannot hash those
    expected = theirs.HashingVectorizer(**options).transform(documents)
    vectorizer = ours.HashingVectorizer(**options)
    assert_close(vectorizer.transform(documents), expected)
    short = [document.encode("ascii", "ignore").decode()[:400] for document in documents[:4]]
    for document, row in zip(short, vectorizer.transform(short), strict=True):
        assert_same_bits(vectorizer.transform([document]), row)


@pytest.mark.parametrize("seed", range(3000, 3030))
def test_a_fixed_vocabulary(seed):
    options, documents = draw(seed, ANALYSIS), random_corpus(seed)
    analyze = theirs.CountVectorizer(**options).build_analyzer()
    terms = sorted({term for document in documents[:8] for term in analyze(document)} | {"never"})
    random.Random(seed).shuffle(terms)
    compare("TfidfVectorizer", options | {"vocabulary": terms}, documents[4:20], documents[20:])


@pytest.mark.parametrize("seed", range(4000, 4030))
def test_the_python_analyzer(seed):
    options = draw(seed, ANALYSIS)
    mine, oracle = (module.CountVectorizer(**options).build_analyzer() for module in (ours, theirs))
    for document in random_corpus(seed, 10):
        assert mine(document) == oracle(document)


@pytest.mark.parametrize("seed", range(12))
def test_the_transformer(seed):
    rng, options = np.random.default_rng(seed), draw(seed, WEIGHTS)
    counts = rng.poisson(0.6, (30, 9)).astype([np.int64, np.float32, np.float64][seed % 3])
    counts = [sp.csr_matrix, sp.csc_matrix, sp.coo_matrix, np.asarray][seed % 4](counts)
    expected = theirs.TfidfTransformer(**options).fit_transform(counts)
    assert_close(ours.TfidfTransformer(**options).fit_transform(counts), expected)


@pytest.mark.parametrize("options", [{}, {"strip_accents": "unicode"}, {"analyzer": "char_wb"}])
def test_every_assigned_plane(options):
    codes = [*range(0x20000), *range(0x2F800, 0x2FB00), *range(0xE0000, 0xE0200), sys.maxunicode]
    pages = (codes[start : start + 256] for start in range(0, len(codes), 256))
    documents = [" ".join(f"a{chr(code)}Σ" for code in page) for page in pages]
    compare("CountVectorizer", options, documents)


@pytest.mark.parametrize("letter", ["x", "Ж", "中", "𐐀"])
def test_words_at_every_offset_from_a_block_edge(letter):
    documents = [" " * gap + letter * size for gap in range(70) for size in (1, 2, 16, 63, 64, 65)]
    documents += ["Q" * gap + letter + "Z" * size for gap in range(70) for size in (0, 1, 40)]
    compare("CountVectorizer", {}, documents)


def test_very_long_tokens_that_differ_at_the_end():
    stem = "long" * 50_000
    compare("CountVectorizer", {"ngram_range": (1, 2)}, [f"{stem}b {stem} {stem}a", f"{stem}a"])


@pytest.mark.parametrize("longest", [3, 70, 700, 9000])
@pytest.mark.parametrize("options", [{}, {"ngram_range": (1, 2), "min_df": 2}])
def test_rows_of_every_length_over_many_blocks(longest, options):
    documents = plain_corpus(longest, min(200_000 // longest, 20_000), 100_000, longest)
    compare("TfidfVectorizer", options | {"sublinear_tf": True}, documents)


@pytest.mark.parametrize(
    "options",
    [{}, {"ngram_range": (1, 3), "stop_words": ["w1"]}, {"analyzer": "char_wb"}],
)
def test_one_document_larger_than_a_block(options):
    huge = " ".join(plain_corpus(0, 8000)) + " ΟΔΟΣ"
    compare("TfidfVectorizer", options, ["w1 w2", huge, "", "w3"])


def test_max_features_without_ties():
    documents = [" ".join(f"w{i}" for i in range(size)) for size in range(30)]
    compare("TfidfVectorizer", {"max_features": 12, "max_df": 0.9}, documents)


def test_ties_at_the_max_features_cut_go_to_the_first_term():
    vectorizer = ours.CountVectorizer(max_features=3).fit(["zz zz yy dd cc xx"])
    assert list(vectorizer.vocabulary_) == ["cc", "dd", "zz"]


@pytest.mark.parametrize("decode_error", ["ignore", "replace"])
def test_bytes(decode_error):
    documents = [b"caf\xc3\xa9 ab\xffcd", b"\xe4\xb8 half", "already text"]
    compare("CountVectorizer", {"decode_error": decode_error, "analyzer": "char"}, documents)


def test_files_and_file_names(tmp_path):
    expected = theirs.TfidfVectorizer().fit_transform(MICE)
    paths = [tmp_path / f"{i}.txt" for i in range(len(MICE))]
    for path, document in zip(paths, MICE, strict=True):
        path.write_text(document, "utf-16")
    by_name = ours.TfidfVectorizer(input="filename", encoding="utf-16")
    assert_close(by_name.fit_transform(paths), expected)
    assert_close(ours.TfidfVectorizer(input="file").fit_transform(map(io.StringIO, MICE)), expected)


@pytest.mark.parametrize(
    ("method", "function"),
    [
        ("build_preprocessor", str.upper),
        ("build_tokenizer", lambda text: text.split("e")),
        ("build_analyzer", lambda text: [text[:5], text[-5:]]),
        ("get_stop_words", {"mouse"}),
    ],
)
def test_subclasses_that_override_a_step(method, function):
    mine, oracle = (
        type("Own", (module.TfidfVectorizer,), {method: lambda _: function})(ngram_range=(1, 2))
        for module in (ours, theirs)
    )
    assert_close(mine.fit_transform(MICE), oracle.fit_transform(MICE))
    assert mine.vocabulary_ == oracle.vocabulary_


@pytest.mark.parametrize("terms", [[[10, 9, 9], [-1, 10]], [[(2, "b"), (10, "a")], [(2, "b")]]])
def test_terms_that_are_not_text(terms):
    mine, oracle = (module.CountVectorizer(analyzer=list) for module in (ours, theirs))
    assert_close(mine.fit_transform(terms), oracle.fit_transform(terms))
    assert mine.vocabulary_ == oracle.vocabulary_


def test_inverse_transform():
    mine, oracle = ours.CountVectorizer().fit(MICE), theirs.CountVectorizer().fit(MICE)
    matrix = mine.transform([*MICE, ""])
    rows = zip(mine.inverse_transform(matrix), oracle.inverse_transform(matrix), strict=True)
    assert all(left.tolist() == right.tolist() for left, right in rows)


def test_every_public_name_and_parameter_is_there():
    assert set(theirs.__all__) <= set(ours.__all__)
    for name in ("CountVectorizer", "TfidfVectorizer", "HashingVectorizer", "TfidfTransformer"):
        mine, oracle = getattr(ours, name)(), getattr(theirs, name)()
        assert oracle.get_params().items() <= mine.get_params().items()
        assert {name for name in dir(oracle) if name[0] != "_"} <= set(dir(mine))
