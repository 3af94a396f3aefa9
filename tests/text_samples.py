"""Seeded corpora, and comparisons of matrices and vectorizers."""

import random

import numpy as np

MICE = [
    "the cat see the mouse",
    "the house has a tiny little mouse",
    "the mouse ran away from the house",
    "the cat finally ate the mouse",
    "the end of the mouse story",
]

ALPHABETS = [
    "abAB",
    "abcXYZ019_'-.,",
    "ab\0\x01\x7f@[`{/:",
    "aéÉßẞſİıIǅŉĲªµ²¼",
    "ΣσςΑάaʰ'.:\u00ad\u0345\u0301",  # what a sigma becomes depends on its neighbours
    "яЯжЖёЁйЙѠ",
    "किताबน้ำe\u0300\u0327\u200c\u200d\ufe0f",
    "中文한국어ｶﾞＡ①㍿ﬃ\ufdfaȺⱥKÅ…",  # these change length when lowered or decomposed
    "𐐀𐐨𝐀𝟗😀𠀀\U0010ffff\U000e0100a",
    "a\ud800\udbff\udc00\udfff\uffff",
]
SEPARATORS = [" "] * 12 + [
    "  ",
    "\t",
    "\n",
    "\r\n",
    "\x1c",
    "\x85",
    "\xa0",
    "\u2003",
    "\u3000 ",
    "",
]


def random_word(rng, alphabet):
    size = rng.choice([1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64, 130])
    return "".join(rng.choices(alphabet, k=size))


def random_corpus(seed, n_documents=30, surrogates=True):
    """Documents in a few awkward alphabets, whose words repeat as they do in real text."""
    rng = random.Random(seed)
    alphabets = rng.sample(ALPHABETS if surrogates else ALPHABETS[:-1], rng.choice([1, 2, 4]))
    words = [random_word(rng, rng.choice(alphabets)) for _ in range(60)]
    words += ["the", "The", "of", "ok", "".join(rng.sample("".join(alphabets), 4))]
    weights = [1 / rank for rank in rng.sample(range(1, len(words) + 1), len(words))]

    def document():
        chosen = rng.choices(words, weights, k=rng.choice([0, 1, 2, 5, 20, 60]))
        return "".join(rng.choice(SEPARATORS) + word for word in chosen) + rng.choice(["", " "])

    return [document() for _ in range(n_documents)]


def plain_corpus(seed, n_documents, n_words=2000, longest=40):
    rng = np.random.default_rng(seed)
    ranks = (rng.zipf(1.2, size) % n_words for size in rng.integers(0, longest, n_documents))
    return [" ".join(f"w{rank}" for rank in row) for row in ranks]


def assert_close(ours, theirs):
    """The same type, shape and entries. Ours must come sorted."""
    theirs = theirs.sorted_indices()
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    tolerance = 1e-6 if ours.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(ours.data, theirs.data, rtol=tolerance, atol=0)


def assert_same_bits(left, right):
    assert (left.shape, left.dtype) == (right.shape, right.dtype)
    for name in ("indptr", "indices", "data"):
        assert getattr(left, name).tobytes() == getattr(right, name).tobytes()


def assert_same_model(left, right, documents):
    assert left.vocabulary_ == right.vocabulary_
    assert_same_bits(left.transform(documents), right.transform(documents))
