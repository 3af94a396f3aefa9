import random

import pytest

from countwise.kernels.key_sort import sorted_order
from countwise.kernels.strings import Spans


def assert_sorts(keys, n_threads=1):
    order = sorted_order(Spans.from_bytes(keys), n_threads)
    assert order.tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("size", [0, 1, 2, 24, 25, 33, 65, 300, 5000, 70_000])
@pytest.mark.parametrize("alphabet", [b"\0\1", b"ab\x7f\x80\xff", bytes(range(256))])
def test_random_keys(size, alphabet):
    rng = random.Random(size)
    keys = (bytes(rng.choices(alphabet, k=rng.randrange(24))) for _ in range(size))
    assert_sorts(list(dict.fromkeys(keys)), n_threads=3)


@pytest.mark.parametrize("length", [6, 7, 8, 14, 15, 300])
def test_a_shared_prefix(length):
    assert_sorts([b"p" * length + b"%d" % (i * 7919 % 40_009) for i in range(40_009)], n_threads=2)


@pytest.mark.parametrize("byte", [b"\0", b"a", b"\xff"])
def test_keys_that_are_prefixes_of_each_other(byte):
    assert_sorts([byte * length for length in random.Random(0).sample(range(500), 500)])


def test_text_sorts_as_python_strings_do():
    texts = ["z", "é", "\uffff", "😀", "\ud800", "", "a\0", "a", "Z", "\ue000"]
    assert [texts[i] for i in sorted_order(Spans.from_texts(texts))] == sorted(texts)
