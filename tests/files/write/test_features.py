import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix, load_npz
from sklearn.datasets import load_svmlight_file

from countwise.files.options import OUTPUT_FORMATS
from countwise.files.write import features as writing
from countwise.files.write import npz as _npz
from countwise.files.write.features import check_output, write_features

NAMES = ["café", '=a,"b"', "count"]
DENSE = np.array([[0.1, 0, -1 / 3], [0, 0, 0], [1e-300, 2, 1e22], [0, 5, 0]])
IDS = {"id": ["007", "=1+1", None, "a,\nb"], "row": [1, 2, 3, 2**60]}
LABELS = np.array([0, 1, 2, 1])


def batches(ids=IDS, dense=DENSE):
    for part in (slice(0, 1), slice(1, 1), slice(1, 4)):
        columns = {name: pa.array(values)[part] for name, values in ids.items()}
        yield csr_matrix(dense[part]), columns, LABELS[part]


@pytest.fixture(autouse=True, params=["whole", "in pieces"])
def any_slice_size(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(writing, "_CELLS_AT_ONCE", 4)
        monkeypatch.setattr(_npz, "_CHUNK_BYTES", 16)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_npz(tmp_path, dtype):
    path = tmp_path / "x.npz"
    assert write_features(path, NAMES, batches(dense=DENSE.astype(dtype))) == 4
    assert_array_equal(load_npz(path).toarray(), DENSE.astype(dtype), strict=True)
    with np.load(path) as archive:
        assert archive["feature_names"].tolist() == NAMES
        assert json.loads(archive["feature_names.json"]) == NAMES
        assert archive["id_id"].tolist() == ["007", "=1+1", "", "a,\nb"]
        assert archive["id_row"].tolist() == IDS["row"]


def test_parquet(tmp_path):
    write_features(tmp_path / "x.parquet", NAMES, batches())
    features = dict(zip(NAMES, DENSE.T.tolist(), strict=True))
    assert pq.read_table(tmp_path / "x.parquet").to_pydict() == IDS | features


def test_parquet_stores_terms_sparsely(tmp_path):
    path = tmp_path / "x.parquet"
    write_features(path, NAMES, batches({}), dense_from=2)
    assert pq.read_table(path).to_pydict() == {
        "term_indices": [[0], [], [0, 1], [1]],
        "term_values": [[0.1], [], [1e-300, 2], [5]],
        "count": DENSE[:, 2].tolist(),
    }
    assert json.loads(pq.read_metadata(path).metadata[b"countwise.terms"]) == NAMES[:2]


def test_csv_keeps_numbers_exact_and_text_as_text(tmp_path):
    write_features(tmp_path / "x.csv", NAMES, batches())
    with (tmp_path / "x.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "row", "café", '\'=a,"b"', "count"]
    assert [row[0] for row in rows] == ["007", "'=1+1", "", "a,\nb"]
    assert [int(row[1]) for row in rows] == IDS["row"]
    assert [list(map(float, row[2:])) for row in rows] == DENSE.tolist()


def test_svmlight(tmp_path):
    write_features(tmp_path / "x.svm", NAMES, batches({}))
    matrix, labels = load_svmlight_file(tmp_path / "x.svm", n_features=3, zero_based=True)
    assert_array_equal(matrix.toarray(), DENSE)
    assert_array_equal(labels, LABELS)


@pytest.mark.parametrize("format", ["csv", "svmlight"])
def test_standard_output_gets_the_same_bytes(tmp_path, capsysbinary, format):
    write_features(tmp_path / "x", NAMES, batches({}), format)
    write_features("-", NAMES, batches({}), format)
    assert capsysbinary.readouterr().out == (tmp_path / "x").read_bytes()


def test_no_rows(tmp_path):
    for format in OUTPUT_FORMATS:
        assert write_features(tmp_path / f"x.{format}", NAMES, []) == 0
    assert load_npz(tmp_path / "x.npz").shape == (0, 3)
    assert pq.read_table(tmp_path / "x.parquet").shape == (0, 3)
    assert len((tmp_path / "x.csv").read_bytes().splitlines()) == 1
    assert not (tmp_path / "x.svmlight").read_bytes()


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_an_interruption_leaves_the_old_file(tmp_path, format):
    def interrupted():
        yield from batches({})
        raise KeyboardInterrupt

    path = tmp_path / f"x.{format}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_features(path, NAMES, interrupted())
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "names", "ids", "message"),
    [
        ("x.xlsx", NAMES, {}, "--output-format"),
        ("x.svm", NAMES, IDS, "no place for ids"),
        ("x.csv", NAMES, {"count": [1] * 4}, "name of a feature"),
        ("x.csv", NAMES, {"id": [[1]] * 4}, "only --output-format parquet"),
        ("x.npz", NAMES, {"id": ["x" * 1001] * 4}, "limit in an npz file is 1,000"),
        ("x.csv", list(range(16_385)), {}, "too many for CSV"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, names, ids, message):
    with pytest.raises(ValueError, match=message):
        write_features(tmp_path / name, names, batches(ids, np.ones((4, len(names)))))
    assert not list(tmp_path.iterdir())


def test_a_bad_destination_is_refused_before_any_work(tmp_path):
    with pytest.raises(FileNotFoundError, match="No such folder"):
        check_output(tmp_path / "missing" / "x.npz")
    with pytest.raises(IsADirectoryError):
        check_output(tmp_path, "csv")
    with pytest.raises(ValueError, match="standard output"):
        check_output("-", "npz")
