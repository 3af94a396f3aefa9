import hashlib
import json
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import ROWS, features, fitted_models
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import countwise as cw
from countwise.core import modelfile

FIXTURES = Path(__file__).parent / "fixtures"
NAMES = ["table", "sketch", "counts", "hashing", "tfidf", "bm25"]
ODD_VALUES = [None, True, -1, 0, 3, 2**31, 2**64, 1e308, float("nan"), "", "x", [], [[]], {}, ["x"]]


@pytest.fixture(scope="module")
def models():
    return fitted_models()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.cw"


def sealed(header, arrays=b"", version=modelfile.VERSION):
    """A file with a valid checksum, built from docs/file-format.md alone."""
    text = json.dumps(header).encode()
    body = b"\x89CWISE\r\n" + struct.pack("<QQ", version, len(text))
    body += text + bytes(-len(text) % 8) + arrays
    return body + hashlib.sha256(body).digest()


def opened(data):
    (size,) = struct.unpack_from("<Q", data, 16)
    return json.loads(data[24 : 24 + size]), data[24 + size + -size % 8 : -32]


@pytest.mark.parametrize("name", NAMES)
def test_a_round_trip_keeps_features_parameters_and_bytes(models, name, path):
    expected = features(models[name])
    models[name].save(path)
    first, loaded = path.read_bytes(), cw.load(path)
    assert_array_equal(features(loaded), expected)
    assert repr(loaded) == repr(models[name])
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("version", [1, 2])
def test_files_of_every_format_version_open(version, models):
    folder = FIXTURES / f"format-{version}"
    expected = json.loads((folder / "features.json").read_text())
    assert list(expected) == NAMES
    for name in NAMES:
        assert_allclose(features(cw.load(folder / f"{name}.cw")), expected[name], atol=1e-8)
    merged = cw.load(folder / "table.cw").merge(models["table"])
    assert_allclose(features(merged), features(fitted_models()["table"].merge(models["table"])))
    imported = cw.CountFeaturizer.import_counts(folder / "counts.parquet")
    assert_array_equal(features(imported), features(models["table"].counter_))


def test_bytes_do_not_depend_on_the_process_or_the_order_of_rows(models, tmp_path, path):
    script, environment = Path(__file__).with_name("saved_models.py"), {"PYTHONHASHSEED": "1"}
    subprocess.run([sys.executable, script, tmp_path], env=os.environ | environment, check=True)
    cw.TableFeaturizer(**models["table"].get_params(deep=False)).fit(
        {name: column[::-1] for name, column in ROWS.items()}
    ).save(path)
    assert path.read_bytes() == (tmp_path / "table.cw").read_bytes()


def test_a_newer_version_is_refused_with_advice(path):
    path.write_bytes(sealed({}, version=modelfile.VERSION + 1))
    with pytest.raises(ValueError, match="upgrade countwise"):
        cw.load(path)


def test_damaged_and_foreign_files_are_refused(models, path):
    models["table"].save(path)
    data, rng = path.read_bytes(), random.Random(0)
    cuts = [data[:size] for size in [*range(60), *rng.sample(range(len(data)), 100)]]
    places = [*range(24), *rng.sample(range(len(data)), 200)]
    flips = [data[:i] + bytes([data[i] ^ 1 << rng.randrange(8)]) + data[i + 1 :] for i in places]
    foreign = [b"shop,fraud\n", b"\x80\x04N.", data + b"\n", sealed([]), sealed({"class": "os"})]
    for damaged in (*cuts, *flips, *foreign):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="Cannot load"):
            cw.load(path)


def _places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from _places(node[key])


def _reads_the_sample(forged, original):
    """A forgery may be a sound model of other columns, or of millions of hashed features."""

    def inputs(model):
        counter = getattr(model, "counter_", model)
        names = getattr(counter, "feature_names_in_", ())
        return set(getattr(model, "vectorizers_", ())), set(names)

    fits = all(
        ours <= theirs for ours, theirs in zip(inputs(forged), inputs(original), strict=True)
    )
    return fits and getattr(forged, "n_features", 0) < 1000


def _has_a_usable_prior(model):
    """`fit` and `save` take any shares, since `modify` can put them right."""
    counter = getattr(model, "counter_", None)
    return counter is None or (counter.prior == [0.2, 0.5, 0.3] and hasattr(counter, "classes_"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_forged_files_are_refused_or_work(models, name, path):
    """With the checksum made right again, the checks of the contents stand alone."""
    models[name].save(path)
    original, rng, refused = path.read_bytes(), random.Random(1), 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 300))):
        header, arrays = opened(original)
        if arrays and rng.random() < 0.3:
            at = 8 * rng.randrange(len(arrays) // 8)
            word = rng.choice([struct.pack("<q", rng.choice([-1, 0, 99, 2**62])), rng.randbytes(8)])
            arrays = arrays[:at] + word + arrays[at + 8 :]
        else:
            node, key = rng.choice(list(_places(header)))
            node[key] = rng.choice(ODD_VALUES)
        path.write_bytes(sealed(header, arrays))
        try:
            model = cw.load(path)
        except ValueError:
            refused += 1
            continue
        if _reads_the_sample(model, models[name]) and _has_a_usable_prior(model):
            assert np.isfinite(features(model)).all(), header
    assert refused > 100


def test_a_failed_write_leaves_the_old_file(models, path, monkeypatch):
    path.write_bytes(b"old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        models["table"].save(path)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"old")]


def test_what_cannot_be_saved(path):
    with pytest.raises(ValueError, match=r"tokenizer=.*data only"):
        cw.CountVectorizer(tokenizer=str.split, token_pattern=None).fit(["a"]).save(path)
    with pytest.raises(NotFittedError):
        cw.CountFeaturizer().save(path)
    assert not path.exists()


def test_a_splitter_is_left_out(path):
    cw.TableFeaturizer([], ["shop"], label="fraud", counter=cw.CountFeaturizer(cv=KFold(2))).fit(
        ROWS
    ).save(path)
    assert cw.load(path).counter_.cv == 5


@pytest.mark.parametrize(
    "fit", ["CountFeaturizer().fit([['a'], ['b']], [0, 1])", "TfidfVectorizer().fit(['red fox'])"]
)
def test_a_model_can_be_saved_while_python_shuts_down(tmp_path, fit):
    code = f"import atexit, countwise as cw; atexit.register(cw.{fit}.save, 'late.cw')"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert not done.stderr
    assert len(cw.load(tmp_path / "late.cw").get_feature_names_out())
