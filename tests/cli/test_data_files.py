"""Files as users have them give the features of the clean file."""

import bz2
import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

MANUAL = Path(__file__).parents[2] / "docs/data-files.md"
COLUMNS = "--text note --categorical shop --label fraud"


@pytest.fixture
def frame(orders):
    return pd.DataFrame({name: orders[name] for name in ("fraud", "shop", "note")})


def test_each_form_gives_the_same_features(frame, features):
    expected = features(f"featurize orders.csv {COLUMNS}")
    frame.to_csv("bare.tsv", sep="\t", header=False, index=False)
    frame.to_csv("packed.csv.zip")
    frame.to_json("array.json", orient="records", indent=1)
    frame.assign(part=frame.index // 30).to_parquet("folder", partition_cols=["part"])
    frame.astype({"fraud": float}).to_csv("floats.csv", float_format="%E")
    Path("sums.csv.bz2").write_bytes(bz2.compress(frame.to_csv().encode() + b"Total,45,,\n"))
    for arguments in (
        "bare.tsv --no-header --text 3 --categorical 2 --label 1",
        f"bare.tsv --names fraud,shop,note --quote none {COLUMNS}",
        *(f"{name} {COLUMNS}" for name in ("packed.csv.zip", "array.json", "folder")),
        *(f"{name} {COLUMNS}" for name in ("floats.csv", "sums.csv.bz2")),
    ):
        assert_array_equal(features(f"featurize {arguments}"), expected, arguments)


def test_standard_input(orders, run, start):
    expected = run(f"featurize orders.csv {COLUMNS} -o -").out
    process = start(f"featurize - {COLUMNS} -o -", stdin=subprocess.PIPE)
    assert process.communicate(Path("orders.csv").read_text("utf-8"))[0] == expected


def test_libsvm_has_labels_and_counts_from_one(orders, run, features):
    run(f"featurize orders.csv {COLUMNS} -o out.libsvm")
    matrix, labels = load_svmlight_file("out.libsvm", zero_based=False)
    assert_array_equal(matrix.toarray(), features(f"featurize orders.csv {COLUMNS}"))
    assert labels.tolist() == orders["fraud"]


def test_the_manual_gives_the_ids_back_from_csv(run, write):
    ids = ["-xK9f", "@bob", "'tis", "''", "=1+1", "-5", "007", "NA"]
    write("in.csv", {"order_id": ids, "note": ["ok"] * len(ids)})
    run("featurize in.csv --text note --id order_id -o features.csv")
    found = {}
    exec(re.search(r"(?s)```python\n(import pandas.*?)```", MANUAL.read_text("utf-8"))[1], found)
    assert found["frame"]["order_id"].tolist() == ids


def test_parquet_of_many_hashed_features_opens(run):
    name = "the_text_of_a_review_" * 50  # long names reach the limit with fewer features
    Path("in.jsonl").write_text(json.dumps({name: "red fox"}))
    run(f"featurize in.jsonl --text {name} --vectorizer hashing --n-features 131072 -o f.parquet")
    assert len(pq.read_table("f.parquet")["term_indices"][0]) == 2
    assert pq.read_metadata("f.parquet").metadata[b"countwise.term_count"] == b"131072"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["build", "featurize --output-format npz"])
def test_a_failed_write_names_the_file(orders, run, command):
    error = run(f"{command} orders.csv {COLUMNS} -o /dev/full", code=1).err
    assert "/dev/full: No space left" in error


def test_a_column_of_lists_may_start_with_nulls(run):
    nulls, lists = '{"tags": null, "y": 0}\n' * 2000, '{"tags": ["a", "b"], "y": 1}\n'
    for name, text in {"a": nulls, "b": lists, "both": nulls + lists}.items():
        Path(f"{name}.jsonl").write_text(text)
    shown = set()
    for files in ("a.jsonl b.jsonl", "b.jsonl a.jsonl", "both.jsonl"):
        run(f"build {files} --categorical tags --label y -o model.cw")
        shown.add(run("transform model.cw b.jsonl --allow-counted").out)
    assert len(shown) == 1 and "tags_Size" in shown.pop()
