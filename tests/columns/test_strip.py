"""With `strip`, text that looks the same has the same key, on every path."""

import random
import unicodedata

import numpy as np
import pytest

from countwise.columns.codes import encode
from countwise.definitions.keys import MISSING, NORMALIZE, key_of, stripped_key

PIECES = [
    "a",
    "é",
    "e\u0301",
    "\u00a0",
    "\u202f",
    "\u3000",
    " ",
    "\t",
    "7",
    ".0",
    "한",
    "\u1112\u1161",
    "\u212b",
]


@pytest.mark.parametrize("strip", [True, NORMALIZE])
def test_a_column_gets_the_keys_of_its_values(strip):
    rng = random.Random(0)
    texts = ["".join(rng.choices(PIECES, k=rng.randrange(5))) for _ in range(2000)]
    for column in (texts, [*texts, None], np.array([text.encode() for text in texts])):
        codes, keys = encode(column, strip)
        assert keys.take(codes).to_bytes() == [stripped_key(key_of(v), strip) for v in column]


def test_every_kind_of_space_is_a_space():
    spaces = [chr(i) for i in range(0x10000) if unicodedata.category(chr(i)) == "Zs"]
    assert {stripped_key(f"a{space}b".encode(), NORMALIZE) for space in spaces} == {b"a b"}
    assert stripped_key("".join(spaces).encode()) == MISSING


def test_all_white_space_is_trimmed_from_either_end():
    spaces = [c for c in map(chr, range(0x10000)) if c.isspace()]
    column = [text for space in spaces for text in (f"{space}語", f"語{space}")]
    assert encode(column, True).keys.to_bytes() == ["語".encode()]
