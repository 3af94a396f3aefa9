import numpy as np
import pytest

import countwise
from countwise import CountFeaturizer

ROWS = np.arange(600)
X, Y = {"few": ROWS % 7, "many": ROWS // 2}, ROWS * ROWS // 11 % 3


@pytest.mark.parametrize("params", [{}, {"noise_scale": 1}, {"table": "sketch", "crosses": 2}])
def test_float32_is_float64_rounded_once(params):
    def outputs(featurizer):
        yield featurizer.fit_transform(X, Y, times=ROWS)
        yield featurizer.fit_transform(X, Y)
        yield featurizer.transform(X)
        yield featurizer.transform_one({"few": 1, "many": 2})

    narrow, wide = CountFeaturizer(dtype=np.float32, **params), CountFeaturizer(**params)
    for ours, expected in zip(outputs(narrow), outputs(wide), strict=True):
        np.testing.assert_array_equal(ours, expected.astype(np.float32), strict=True)


def test_it_is_saved_and_needs_no_recount(tmp_path):
    CountFeaturizer().fit(X, Y).modify(dtype="float32").save(tmp_path / "model.cw")
    assert countwise.load(tmp_path / "model.cw").transform(X).dtype == np.float32


@pytest.mark.parametrize("dtype", [int, np.float16, "narrow"])
def test_other_types_are_refused(dtype):
    with pytest.raises(ValueError, match=r"must be np\.float64 or np\.float32"):
        CountFeaturizer(dtype=dtype).fit(X, Y)
