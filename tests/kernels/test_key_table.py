import pickle
import random

import numpy as np
import pytest

from countwise.kernels import key_table as keytable
from countwise.kernels.key_merge import merge_sorted
from countwise.kernels.key_table import ABSENT, KeyTable, encode_keys
from countwise.kernels.strings import Spans


def random_keys(seed, size):
    """Keys that repeat, share long prefixes, and differ only in trailing zero bytes."""
    rng = random.Random(seed)
    stems = [rng.randbytes(length) for length in (0, 0, 6, 7, 14, 15, 16, 31, 200)]
    return [
        rng.choice(stems) + bytes(rng.choices(b"\0\1a\xff", k=rng.randrange(7)))
        for _ in range(size)
    ]


def check_against_a_dict(batches):
    table, ids = KeyTable(), {}
    for keys in batches:
        spans = Spans.from_bytes(keys)
        assert table.find(spans).tolist() == [ids.get(key, ABSENT) for key in keys]
        assert table.add(spans).tolist() == [ids.setdefault(key, len(ids)) for key in keys]
        assert len(table) == len(ids)
    assert table.keys.to_bytes() == list(ids)


@pytest.mark.parametrize("seed", range(5))
def test_it_numbers_keys_as_a_dict_does(seed):
    check_against_a_dict(random_keys(seed, size) for size in (0, 1, 50, 3000, 40_000))


def test_one_key_is_found_as_in_a_batch():
    table, asked = KeyTable.of(Spans.from_bytes(random_keys(0, 2000))), random_keys(0, 4000)
    assert [table.find_one(key) for key in asked] == table.find(Spans.from_bytes(asked)).tolist()


def sorted_table(keys):
    return KeyTable.of_sorted(*Spans.from_bytes(sorted(set(keys))).pack_padded())


@pytest.mark.parametrize("sizes", [(0, 0), (0, 64), (500, 0), (3000, 2000), (10, 9000)])
def test_merging_sorted_keys(sizes):
    left, right = (sorted(set(random_keys(0, size)[size // 3 :])) for size in sizes)
    merged, left_ids, right_ids = merge_sorted(Spans.from_bytes(left), Spans.from_bytes(right))
    keys = sorted({*left, *right})
    assert merged.keys.to_bytes() == keys
    assert [keys[i] for i in left_ids] == left
    assert [keys[i] for i in right_ids] == right


@pytest.mark.parametrize("size", [0, 1, 64, 3000])
def test_a_sorted_table_finds_and_grows_like_any(size):
    table = sorted_table(random_keys(0, size))
    plain, more = KeyTable.of(table.keys), Spans.from_bytes(random_keys(0, 5000))
    assert table.find(more).tolist() == plain.find(more).tolist()
    assert table.is_sorted
    assert table.add(more).tolist() == plain.add(more).tolist()
    assert not table.is_sorted


def test_too_many_keys(monkeypatch):
    monkeypatch.setattr(keytable, "_MAX_KEYS", 600)
    full = KeyTable()
    full.add(Spans.from_rows(np.arange(600)))
    with pytest.raises(OverflowError, match="at most 600"):
        full.add(Spans.from_bytes([b"one more"]))
    with pytest.raises(OverflowError, match="at most 600"):
        merge_sorted(sorted_table(full.keys.to_bytes()).keys, Spans.from_bytes([b"one more"]))


def test_keys_with_one_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(keytable, "_SECRETS", [1, 1, 0])  # the last is a factor of every hash
    check_against_a_dict(random_keys(0, size) for size in (100, 2000))


def test_a_key_larger_than_the_table():
    check_against_a_dict([[b"a"], [b"x" * 10**6, b"x" * 10**6 + b"\0", b"a"]] * 2)


def test_a_pickle_works_under_another_seed(monkeypatch):
    table = KeyTable.of(Spans.from_bytes(random_keys(0, 500)))
    pickled = pickle.dumps(table)
    monkeypatch.setattr(keytable, "_SECRETS", [12345, 67, 89])
    assert pickle.loads(pickled).find(table.keys).tolist() == list(range(len(table)))


@pytest.mark.parametrize(
    ("lengths", "problem"),
    [([2, 2], "twice"), ([1, 2], "fill"), ([-1, 5], "impossible"), ([2**62] * 4, "impossible")],
)
def test_decoding_checks_the_keys(lengths, problem):
    state = encode_keys(Spans.from_bytes([b"abab"])) | {"lengths": np.array(lengths)}
    with pytest.raises(ValueError, match=problem):
        KeyTable.decode(state)
