import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from pickled_models import features
from saved_models import fitted_models
from sklearn.base import clone

FIXTURES = Path(__file__).parents[1] / "fixtures"

pytestmark = pytest.mark.filterwarnings("ignore:Words were cut")


@pytest.mark.parametrize("version", [1, 2])
def test_pickles_of_every_format_version_open(version):
    folder = FIXTURES / f"format-{version}"
    models, unfitted = pickle.loads((folder / "estimators.pickle").read_bytes())
    expected = json.loads((folder / "pickled_features.json").read_text())
    assert list(models) == list(expected)
    for name, model in models.items():
        assert_allclose(features(name, model), expected[name], atol=1e-8, err_msg=name)
        again = pickle.loads(pickle.dumps(model))
        assert_allclose(features(name, again), expected[name], atol=1e-8, err_msg=name)
    assert list(map(repr, unfitted)) == [repr(clone(model)) for model in fitted_models().values()]


@pytest.mark.parametrize("version", [1, 2])
def test_they_open_in_a_process_that_has_imported_nothing(version):
    path = FIXTURES / f"format-{version}" / "estimators.pickle"
    code = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))))"
    found = subprocess.check_output([sys.executable, "-c", code, path], cwd=FIXTURES.parent)
    assert found.strip() == b"2"
