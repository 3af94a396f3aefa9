import numpy as np
import pytest

from countwise.kernels.python_strings import Texts


def test_strings_of_every_width_and_length():
    strings = [letter * size + "\0" * (size % 2) for letter in "aéЖ\ud800😀" for size in range(70)]
    texts = Texts.of(strings.copy()).part(3, 340)
    assert texts.code_points().tolist() == list(map(ord, "".join(strings[3:340])))
    assert np.diff(texts.offsets).tolist() == list(map(len, strings[3:340]))


@pytest.mark.parametrize("other", [None, b"bytes", 1.5, np.str_("subclass")])
def test_anything_else_is_refused(other):
    assert Texts.if_strings(["text", other]) is None


def test_only_ascii_is_joined():
    strings = ["", "a\0", "long" * 40, "\x7f"]
    data = Texts.of(strings.copy()).joined_ascii()
    assert data[:163].tobytes() == "".join(strings).encode()
    assert Texts.of([*strings, "é"]).joined_ascii() is None
