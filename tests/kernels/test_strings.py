import numpy as np
import pyarrow as pa
import pytest

from countwise.core.arrays import Scratch, frozen, inverse, offsets_of, with_room
from countwise.definitions.keys import from_utf8
from countwise.kernels.strings import PADDING, Spans

TEXTS = ["", "a", "nul\0", "é中😀", "x" * 16, "y" * 17, "z" * 500, ""]


def assert_holds(spans, texts):
    assert list(map(from_utf8, spans.to_bytes())) == texts
    assert spans.ends.max(initial=0) + PADDING <= len(spans.data)
    assert not any(array.flags.writeable for array in spans)


@pytest.mark.parametrize(
    "texts", [[], [""], TEXTS, 50 * TEXTS, [*TEXTS, "\ud800"], 200 * ["\udc00"]]
)
def test_from_texts(texts):
    assert_holds(Spans.from_texts(texts), texts)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()])
@pytest.mark.parametrize("part", [slice(None), slice(2, 4), slice(5, None), slice(3, 3)])
def test_from_a_slice_of_arrow(kind, part):
    assert_holds(Spans.from_arrow(pa.array(TEXTS).cast(kind)[part]), TEXTS[part])


def test_take():
    which = np.array([6, 1, 1, 0, 3])
    assert_holds(Spans.from_texts(TEXTS).take(which), [TEXTS[i] for i in which])


@pytest.mark.parametrize("rows", [np.arange(5), np.arange(12, dtype=np.int32).reshape(3, 4).T])
def test_from_rows(rows):
    assert Spans.from_rows(rows).to_bytes() == [row.tobytes() for row in rows]


def test_with_room_keeps_the_rows_and_adds_zeros():
    array = np.ones((2, 3))
    assert with_room(array, 2) is array
    assert with_room(array, 3).tolist() == [[1] * 3] * 2 + [[0] * 3] * 2


def test_offsets_and_inverse():
    assert offsets_of(np.array([2**31 - 1, 0, 5], np.int32)).tolist()[2:] == [2**31 - 1, 2**31 + 4]
    assert inverse(np.array([2, 0, 1])).tolist() == [1, 2, 0]


def test_freezing_leaves_the_original_writable():
    array = np.zeros(1)
    assert (frozen(array).flags.writeable, array.flags.writeable) == (False, True)


def test_scratch_reuses_a_buffer_by_name():
    scratch = Scratch()
    assert np.shares_memory(scratch("a", 100), scratch("a", 50))
    assert not np.shares_memory(scratch("a", 100), scratch("b", 100))
    assert len(scratch("a", 1000)) == 1000
