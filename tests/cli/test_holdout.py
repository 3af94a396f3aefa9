from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

BOTH = "--text note --categorical shop --numeric amount --label fraud --noise-scale 1 --id id"
SPLIT = "--test-size 0.2 -o train.parquet --test-output test.parquet"


@pytest.fixture
def split(run, orders):
    """The rows of orders.csv that went to each side."""

    def split(flags):
        run(f"featurize early.csv late.csv {flags} {SPLIT}")
        frame = pd.DataFrame(orders).set_index("id", drop=False)
        return [frame.loc[pd.read_parquet(f"{side}.parquet").id] for side in ("train", "test")]

    return split


@pytest.mark.parametrize("flags", ["", "--group zip", "--time day"])
def test_it_is_as_if_the_file_had_been_split_first(run, split, orders, small_batches, flags):
    small_batches()
    train, test = split(f"{BOTH} {flags}")
    assert sorted([*train.id, *test.id]) == orders["id"]
    train.to_csv("a.csv", index=False)
    test.to_csv("b.csv", index=False)
    run(f"featurize a.csv {BOTH} {flags} -o a.parquet --save model.cw")
    run("transform model.cw b.csv --id id -o b.parquet")
    assert_frame_equal(pd.read_parquet("train.parquet"), pd.read_parquet("a.parquet"))
    assert_frame_equal(pd.read_parquet("test.parquet"), pd.read_parquet("b.parquet"))


def test_the_seed_picks_the_rows_and_batches_do_not(split, small_batches):
    held_out = list(split(BOTH)[1].id)
    assert len(held_out) == 18
    assert list(split(f"{BOTH} --seed 1")[1].id) != held_out
    small_batches()
    assert list(split(BOTH)[1].id) == held_out


@pytest.mark.parametrize("columns", [BOTH, "--text note --id id"])
def test_groups_and_moments_stay_whole(split, columns):
    train, test = split(f"{columns} --group day")
    assert not set(train.day) & set(test.day)
    assert 14 <= len(test) <= 22
    train, test = split(f"{columns} --time day")
    assert train.day.max() < test.day.min()
    assert 14 <= len(test) <= 22


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--test-size 0.2", 2, "need each other"),
        ("--test-size 20 --test-output t.npz", 2, "between 0 and 1"),
        ("--test-size 0.2 --test-output x.npz", 2, "a file of its own"),
        ("--test-size 0.2 --test-output same.csv", 1, "in use as another file"),
        ("--test-size 0.2 --test-output t.npz --group zip", 1, "two different values in 'zip'"),
    ],
)
def test_mistakes(run, orders, write, flags, code, message):
    write("same.csv", orders | {"zip": ["1"] * 90})
    assert message in run(f"featurize same.csv {BOTH} -o x.npz {flags}", code=code).err
    assert not Path("x.npz").exists()


def test_a_class_may_fall_wholly_into_the_test_set(run, orders, write):
    write("rare.csv", orders | {"kind": [*orders["kind"][:-1], "audit"], "day": list(range(90))})
    flags = "--categorical shop --label kind --time day --test-size 0.2 --test-output test.svm"
    assert "which is written as 3" in run(f"featurize rare.csv {flags} -o train.svm").err
    assert Path("test.svm").read_text().splitlines()[-1].startswith("3 ")


def test_a_file_that_was_counted_in_part_cannot_be_forgotten(run, orders):
    run(f"featurize early.csv --categorical kind --label fraud {SPLIT} --save m.cw")
    run("update m.cw late.csv")
    assert "--test-size kept some" in run("forget m.cw early.csv", code=1).err
    assert "from 40 rows" in run("forget m.cw late.csv").err
