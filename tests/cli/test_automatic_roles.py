"""The commands with no columns listed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from raw_rows import ROLES, raw_rows

import countwise as cw

ROWS, NEW = raw_rows(), raw_rows(300, seed=1)


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    ROWS.to_csv("rows.csv", index=False)
    ROWS.to_parquet("rows.parquet")
    NEW.to_csv("new.csv", index=False)


def features_in(path):
    return pd.read_parquet(path).drop(columns="fraud")


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_file_gets_the_roles_and_features_of_a_frame(run, name):
    for _ in range(2):  # the second run replaces the first one's output
        said = run(f"featurize {name} --label fraud -o train.parquet --save model.cw").err
    assert "row number" in said
    in_memory = cw.TableFeaturizer(label="fraud").fit(ROWS)
    assert repr(cw.load("model.cw").summary()) == repr(in_memory.summary())
    assert list(features_in("train.parquet")) == in_memory.get_feature_names_out().tolist()
    run("transform model.cw new.csv -o new.parquet")
    assert_allclose(features_in("new.parquet"), in_memory.transform(NEW), atol=1e-12)
    run("update model.cw new.csv")
    expected = in_memory.partial_fit(NEW).transform(ROWS)
    assert_allclose(cw.load("model.cw").transform(ROWS), expected, atol=1e-12)


@pytest.mark.parametrize("order", ["", "--time paid"])
def test_no_row_sees_its_own_label(run, order):
    text = ROWS[["note", "ip", "paid", "fraud"]]
    text.to_csv("a.csv", index=False)
    text.assign(fraud=text.fraud ^ (text.index == 0)).to_csv("b.csv", index=False)
    for name in "ab":
        run(f"featurize {name}.csv --label fraud {order} -o {name}.parquet")
    is_same = np.isclose(features_in("a.parquet"), features_in("b.parquet")).all(axis=1)
    assert is_same[0] and not is_same.all()
    assert not order or is_same[ROWS.paid <= ROWS.paid[0]].all()


def test_counted_rows_are_refused_by_term_scores_alone(run):
    ROWS[["note", "fraud"]].to_csv("notes.csv", index=False)
    run("build notes.csv --label fraud -o model.cw")
    assert "already counted" in run("transform model.cw notes.csv -o x.csv", code=1).err


def test_roles_are_overridden_and_ids_are_no_features(run):
    flags = "--role store=category --role NOTE=drop --role shop=category+code --id price"
    run(f"featurize rows.csv --label fraud {flags} --learner linear -o train.csv --save model.cw")
    changes = {"store": "category", "note": "drop", "shop": ("category", "code"), "price": "drop"}
    assert cw.load("model.cw").roles_ == ROLES | changes
    assert not pd.read_csv("train.csv").isna().any(axis=None)


def test_text_flags_apply_to_the_scores_of_words(run):
    run("build rows.csv --label fraud --stemmer english --ngram-range 1 1 --keep-case -o model.cw")
    words = cw.TermFeaturizer(stemmer="english", ngram_range=(1, 1), lowercase=False)
    expected = cw.TableFeaturizer(label="fraud", vectorizer=words).fit(ROWS).transform(NEW)
    assert_allclose(cw.load("model.cw").transform(NEW), expected, atol=1e-12)
    plain = cw.TableFeaturizer(label="fraud").fit(ROWS).transform(NEW)
    assert not np.allclose(plain, expected, equal_nan=True)


def test_nested_columns_and_late_words_do_not_stop_it(run):
    rows = pd.DataFrame({"size": np.arange(30_000) % 999 / 4, "fraud": np.arange(30_000) % 7 // 6})
    rows = rows.astype({"size": str}).assign(about=[{"a": 1}] * len(rows))
    rows.loc[29_990, "size"] = "unknown"
    rows.to_parquet("odd.parquet")
    said = run("featurize odd.parquet --label fraud -o train.parquet").err
    assert "nested" in said and "'unknown'" in said
    assert features_in("train.parquet")["size"].isna().sum() == 1


def test_explain_and_report_show_roles_and_terms(run):
    ROWS.rename(columns={"ip": "<b>ip"}).to_csv("named.csv", index=False)
    run("build named.csv --label fraud -o model.cw")
    assert "their beginnings tell" in run("explain model.cw").out
    said = run("explain model.cw 'note=so lost' sent=25/12/2023").out
    assert "lost" in said and "sent_Weekday" in said
    run("report model.cw -o report.html")
    page = Path("report.html").read_text("utf-8")
    assert "Column roles" in page and "&lt;b&gt;ip" in page and "<b>" not in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--label"),
        ("--label fraud --role shop=drop --text note", "--role is for automatic roles"),
        ("--label fraud --role shop", "then = and its setting"),
        ("--label fraud --role shop=kind", "--role must be"),
        ("--label fraud --min-df 2", "needs a --text column"),
    ],
)
def test_mistakes_are_named(run, flags, message):
    code = 1 if "kind" in flags else 2
    assert message in run(f"featurize rows.csv {flags} -o train.csv", code=code).err


@pytest.mark.parametrize("flags", ["--categorical shop", "--auto --role note=drop"])
def test_test_rows_get_the_categories_that_a_history_counts(run, flags):
    ROWS.sort_values("paid").to_csv("rows.csv", index=False)
    history = (
        f"featurize rows.csv --history store --time paid --label fraud --label-delay 1d {flags}"
    )
    run(f"{history} -o train.parquet --test-size 0.2 --test-output test.parquet")
    run(f"{history} -o all.parquet")
    whole, test = features_in("all.parquet"), features_in("test.parquet")
    assert "shop_Class000_LogOdds" in test
    assert ("paid_Hour" in test) == ("--auto" in flags)
    assert_allclose(test, whole[-len(test) :])


def test_a_stray_word_in_a_later_file_is_missing(run):
    run("build rows.csv --label fraud -o model.cw")
    NEW.assign(amount=["unknown", "inf", "12 kg", *NEW.amount[3:]]).to_csv("new.csv", index=False)
    run("transform model.cw new.csv -o new.parquet")
    assert_allclose(features_in("new.parquet").amount, [np.nan] * 3 + [*NEW.amount[3:]])
    NEW.assign(amount=NEW.shop).to_csv("new.csv", index=False)
    assert "which is no number" in run("transform model.cw new.csv -o new.parquet", code=1).err


def test_a_column_that_is_named_as_a_feature_is_refused(run):
    ROWS.assign(paid_Month=ROWS.paid.dt.month).to_csv("rows.csv", index=False)
    command = "featurize rows.csv --label fraud -o train.parquet"
    assert "Two features would be called 'paid_Month'" in run(command, code=1).err
    run(f"{command} --role paid_Month=drop")
