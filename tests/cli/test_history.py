"""The commands with a history: the numbers of HistoryFeaturizer, from files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import countwise
from countwise import HistoryFeaturizer
from countwise.history.spec import InOrder
from countwise.io.read import source

ROWS = pd.read_csv(Path(__file__).parents[2] / "examples" / "transactions.csv")
ROWS["paid_at"] = ROWS.paid_at.str[:13] + ":00:00"  # so that ties cross the ends of batches
FLAGS = "--history card --history terminal --time paid_at --value amount --label fraud"
LATE = f"{FLAGS} --window 1d --window 3d,all --label-delay 2d"


def expected(rows=ROWS, **params):
    params = {"windows": ["1d", "3d", "all"], "label_delay": "2d"} | params
    history = HistoryFeaturizer(["card", "terminal"], time="paid_at", values="amount", **params)
    return history.set_output(transform="pandas").fit_transform(rows, rows.fraud)


def assert_holds(path, features):
    found = pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path)
    assert_allclose(found[features.columns].to_numpy(float), features, rtol=1e-6)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(source, "BATCH_ROWS", 200)


@pytest.mark.parametrize("more", ["", "--save m.cw", "--save m.cw --keep 3d"])
@pytest.mark.parametrize("in_order", [True, False])
def test_training_features_in_any_order(run, more, in_order):
    rows = ROWS if in_order else ROWS.sample(frac=1, random_state=0)
    rows[:900].to_csv("a.csv", index=False)
    rows[900:].astype({"paid_at": "M8[ns]"}).to_parquet("b.parquet")
    said = run(f"featurize a.csv b.parquet {LATE} --half-life 5d -o out.parquet {more}").err
    assert ("not in order of paid_at" in said) != in_order
    assert_holds("out.parquet", expected(rows, half_lives="5d"))
    if more:
        horizon = countwise.load("m.cw").history_._model.table.history.compacted.watermark
        assert (horizon is None) == ("--keep" not in more)


def test_rows_in_order_are_not_held(run, monkeypatch):
    held, transform_batch = [], InOrder.transform_batch

    def noting(self, batch):
        held.append(self._table.history.size)
        return transform_batch(self, batch)

    monkeypatch.setattr(InOrder, "transform_batch", noting)
    ROWS.to_csv("a.csv", index=False)
    run(f"featurize a.csv {LATE} -o out.npz")
    assert len(held) > 10 and max(held) < 2 * len(ROWS) / 3


def test_the_daily_routine(run):
    past, today, tomorrow = ROWS[:2300], ROWS[2300:2400], ROWS[2400:2401]
    past.to_csv("past.csv", index=False)
    today.drop(columns="fraud").to_csv("today.csv", index=False)
    today.drop(columns="amount").to_csv("labels.csv", index=False)
    run(f"featurize past.csv {LATE} --keep 10d -o train.parquet --save m.cw")
    run("transform m.cw today.csv -o early.csv")
    assert_holds("early.csv", expected()[2300:2400])
    assert "no unlabelled event" in run("update m.cw labels.csv --labels-only", code=1).err
    assert "no column 'fraud'" in run("update m.cw today.csv").err
    assert "Nothing is new" in run("update m.cw today.csv").err
    run("transform m.cw today.csv -o today_out.csv")  # counted rows see only their past
    assert_holds("today_out.csv", expected()[2300:2400])
    assert "from 2,400 labels" in run("update m.cw labels.csv --labels-only").err
    assert "Nothing is new" in run("update m.cw labels.csv --labels-only").err
    later = tomorrow.assign(paid_at="2024-04-11 00:00:00")
    served = countwise.load("m.cw").transform_one(later.iloc[0].to_dict()).toarray()[0]
    assert_array_equal(served, expected(pd.concat([past, today, later])).iloc[-1])
    assert "--keep 10d has compacted" in run("transform m.cw past.csv -o old.csv", code=1).err
    assert (
        "no unlabelled event"
        in run("update m.cw labels.csv --labels-only --count-again", code=1).err
    )
    run("modify m.cw --prior-coefficient 9 -o smooth.cw")
    assert countwise.load("smooth.cw").history_.prior_coefficient == 9
    assert "--half-life" in run("update m.cw past.csv --count-again --decay 0.5", code=1).err


def test_the_daily_routine_with_categories(run):
    past, today = ROWS[:2300], ROWS[2300:2400]
    for name, rows in {"past": past, "labels": today, "today": today.drop(columns="fraud")}.items():
        rows.to_csv(f"{name}.csv", index=False)
    flags = f"{FLAGS} --label-delay 0 --window 1d --categorical terminal"
    run(f"build past.csv labels.csv {flags} -o whole.cw")
    run(f"build past.csv {flags} -o m.cw")
    counter = countwise.CountFeaturizer(["terminal"]).set_output(transform="pandas")
    before = counter.fit(past, past.fraud).transform(today)
    run("update m.cw today.csv")
    assert "Note" not in run("transform m.cw today.csv -o out.csv").err
    assert_holds("out.csv", expected(windows="1d", label_delay=0)[2300:2400].filter(like="Total"))
    assert_holds("out.csv", before)
    run("update m.cw labels.csv --labels-only")
    assert "Nothing is new" in run("update m.cw labels.csv --labels-only").err
    assert "Nothing is new" in run("update m.cw labels.csv").err
    run(f"featurize past.csv labels.csv {flags} -o training.csv")
    for name in ("labels.csv", "today.csv"):  # as when the whole job is run again
        run(f"transform m.cw {name} -o out.csv")
        assert_holds("out.csv", pd.read_csv("training.csv")[2300:].filter(like="terminal"))
    ours, whole = (countwise.load(path).transform(ROWS[2400:]) for path in ("m.cw", "whole.cw"))
    assert_array_equal(ours.toarray(), whole.toarray())


@pytest.mark.parametrize("in_order", [True, False])
def test_transform_gives_the_features_of_a_service(run, in_order):
    cut = ROWS.paid_at.searchsorted("2024-03-25")
    new = ROWS[cut:] if in_order else ROWS[cut:].sample(frac=1, random_state=0)
    ROWS[:cut].to_csv("past.csv", index=False)
    new.to_csv("new.csv", index=False)
    new.drop(columns="fraud").to_csv("bare.csv", index=False)
    new.rename(columns={"fraud": "verdict"}).to_csv("renamed.csv", index=False)
    run(f"build past.csv {LATE} --keep 4d -o m.cw")
    for files in ("new.csv", "renamed.csv --label verdict"):
        run(f"transform m.cw {files} -o out.csv")
        assert_holds("out.csv", expected().loc[new.index])
    assert "name it with --label. Or treat" in run("transform m.cw bare.csv", code=1).err
    run("transform m.cw bare.csv --as-of -o out.csv")
    history = countwise.load("m.cw").history_.set_output(transform="pandas")
    assert_holds("out.csv", history.as_of(new))


def test_events_with_ids(run):
    rows = ROWS.assign(tx=[f"t{i}" for i in ROWS.index], known=None)
    frauds = rows[rows.fraud == 1].assign(
        known=lambda r: pd.to_datetime(r.paid_at) + pd.Timedelta("3D")
    )
    rows[:1500].drop(columns=["fraud", "known"]).to_csv("a.csv", index=False)
    rows[1000:].assign(fraud=None).to_csv("b.csv", index=False)
    frauds[["tx", "known", "fraud"]].to_csv("frauds.csv", index=False)
    frauds[["tx"]][:3].to_csv("void.csv", index=False)
    flags = f"{LATE} --event-id tx --label-time known --default-label 0 --class 0 --class 1"
    flags += " --distinct terminal --lookup terminal=card --features total,max,last,counts"
    params = {"id": "tx", "label_time": "known", "default_label": 0, "distinct": "terminal"}
    params |= {"lookups": {"terminal": "card"}, "features": ["total", "max", "last", "counts"]}
    final = rows.assign(fraud=frauds.fraud, known=frauds.known)

    run(f"build b.csv {flags} -o m.cw")
    run("update m.cw a.csv")
    run("merge m.cw m.cw -o both.cw")
    for _ in range(2):
        run("update both.cw frauds.csv --labels-only")
    run("transform both.cw b.csv -o out.csv")
    assert_holds("out.csv", expected(final, **params)[1000:])
    run("forget both.cw void.csv")
    run("transform both.cw b.csv --as-of -o out.csv")
    assert_holds("out.csv", expected(final.drop(frauds.index[:3]), **params).loc[1000:])
    assert "event t" in run("update both.cw frauds.csv --labels-only", code=1).err
    assert "2,500 events" in run("update both.cw a.csv").err
    said = run("explain both.cw").out + run("explain both.cw card=c1").out
    assert "told apart by tx" in said and "terminal_Distinct" in said
    run("report both.cw -o m.html")

    retried = pd.concat([final, final[::7]]).sort_values("paid_at", kind="stable")
    retried.to_csv("retried.csv", index=False)
    run(f"featurize retried.csv {flags} -o out.csv")
    assert_holds("out.csv", expected(final, **params).loc[retried.index])
    rows[1200:1202].assign(amount=1).to_csv("other.csv", index=False)
    assert "event t1200 (other.csv, row 2) has the id" in run("update m.cw other.csv", code=1).err


def test_a_label_that_is_corrected_back_is_not_skipped(run):
    ROWS[:99].assign(tx=range(99)).to_csv("a.csv", index=False)
    run(f"build a.csv {LATE} --event-id tx --class 0 --class 1 -o m.cw")
    for label in (1, 0, 1):
        Path("label.csv").write_text(f"tx,fraud\n0,{label}\n")
        run("update m.cw label.csv --labels-only")
        last = countwise.load("m.cw").history_.modify(features=["last"])
        row = {**ROWS.iloc[0], "paid_at": "2024-03-03 00:00:01"}
        assert last.transform_one(row)[1] == label


def test_one_row_far_ahead_needs_no_keep(run):
    for row in (300, 599):
        rows = ROWS[:600].copy()
        rows.loc[row, "paid_at"] = "2024-08-01 00:00:00"
        rows.to_csv("a.csv", index=False)
        run(f"featurize a.csv {LATE} -o out.csv")
        assert_holds("out.csv", expected(rows))


def test_a_file_gives_its_labels_once(run):
    ROWS[:2000].to_csv("past.csv", index=False)
    ROWS[2000:].rename(columns={"fraud": "verdict"}).to_csv("new.csv", index=False)
    run(f"build past.csv {LATE} -o m.cw")
    assert "Nothing is new" in run("update m.cw past.csv --labels-only").err
    run("update m.cw new.csv")
    assert "from 2,500 labels" in run("update m.cw new.csv --labels-only --label verdict").err
    assert "Nothing is new" in run("update m.cw new.csv --labels-only --label verdict").err


def test_gaps_zones_and_label_times(run):
    rows = ROWS[:600].astype({"paid_at": "M8[s]", "fraud": "Int64"})
    rows["paid_at"] = rows.paid_at.dt.tz_localize("Asia/Tokyo")
    rows["known"] = rows.paid_at + pd.to_timedelta(np.arange(600) % 50, "h")
    rows.loc[(rows.index % 3 == 0) | (rows.index >= 400), ["fraud", "known"]] = None
    rows.loc[::7, "amount"] = None
    rows.to_csv("a.csv", index=False)
    run(f"featurize a.csv {FLAGS} --window 2d --label-time known -o out.csv --save m.cw")
    features = expected(rows, windows="2d", label_delay=None, label_time="known")
    assert_holds("out.csv", features)
    assert_array_equal(countwise.load("m.cw").history_.transform(rows), features)
    rows.drop(columns=["fraud", "known"]).to_csv("new.csv", index=False)
    assert "Nothing is new" in run("update m.cw new.csv").err
    assert "1,200 events" in run("update m.cw new.csv --count-again").err


def test_times_that_are_numbers_and_a_remembered_format(run):
    Path("a.csv").write_text("card,at\n" + "".join(f"a,{2**60 + i}\n" for i in range(3)))
    out = run("featurize a.csv --history card --time at --window 2 --features total -o -").out
    assert out.split()[1:] == ["0", "1", "1"]
    Path("b.csv").write_text("card,at\na,01/02/2024\n")
    Path("c.csv").write_text("card,at\na,02/02/2024\n")
    run("build b.csv --history card --time at --features since --time-format %d/%m/%Y -o m.cw")
    assert run("transform m.cw c.csv").out.split()[1:] == ["86400"]


def test_beside_other_columns_and_with_a_test_set(run):
    rows = ROWS.assign(fraud=[*ROWS.fraud[:-1], 2])  # a class that only a test row has
    rows.to_csv("a.csv", index=False)
    split = "--test-size 0.2 --test-output test.parquet"
    run(f"featurize a.csv {LATE} --numeric amount {split} -o train.parquet")
    size = len(pd.read_parquet("train.parquet", columns=["amount"]))
    assert_holds("train.parquet", expected(rows)[:size])
    assert_holds("test.parquet", expected(rows)[size:])


def test_categories_beside_a_history_see_no_more_than_it(run):
    ROWS.to_csv("a.csv", index=False)
    late = f"featurize a.csv {LATE} --categorical card -o out.parquet"
    assert "cannot go with --garbage-bin" in run(f"{late} --garbage-bin-threshold 3", code=1).err
    run(f"{late} --save m.cw")
    found = pd.read_parquet("out.parquet")
    assert_array_equal(found.card_Class000_LogOdds, found.card_Class000_LogOdds_all)
    assert_holds("out.parquet", expected())
    run("modify m.cw --prior-coefficient 9 --window all")
    run("transform m.cw a.csv -o again.parquet")
    found = pd.read_parquet("again.parquet")
    assert_array_equal(found.card_Class000_LogOdds, found.card_Class000_LogOdds_all)
    assert_holds("again.parquet", expected(windows="all", prior_coefficient=9))
    run(f"featurize a.csv {FLAGS} --label-delay 0 --window all --categorical card -o out.parquet")
    history = HistoryFeaturizer("card", time="paid_at", windows="all", label_delay=0)
    table = countwise.TableFeaturizer(categorical=["card"], history=history, label="fraud")
    in_memory = pd.DataFrame(
        table.fit_transform(ROWS).toarray(), None, table.get_feature_names_out()
    )
    for found in (pd.read_parquet("out.parquet"), in_memory):
        assert_array_equal(found.card_Class001_Count, found.card_Class001_Count_all)


def test_explain_report_and_merge(run):
    ROWS[::2].to_csv("a.csv", index=False)
    ROWS[1::2].replace({"card": {"c1": "<b>"}}).to_csv("b.csv", index=False)
    for name in "ab":
        run(f"build {name}.csv {LATE} --cross card,terminal -o {name}.cw")
    run("merge a.cw b.cw -o m.cw")
    out = run("explain m.cw").out
    assert "2,500 events from 2024-03-01" in out and "known 2d after" in out
    lines = run("explain m.cw terminal=t3 paid_at=2024-03-20").out.splitlines()
    n_before = ((ROWS.terminal == "t3") & (ROWS.paid_at < "2024-03-20")).sum()
    assert lines[-1].split()[:4] == ["terminal", "t3", "all", str(n_before)]
    run("report m.cw -o m.html")
    assert ROWS.terminal.value_counts().index[0] in Path("m.html").read_text()
    run(f"build b.csv {FLAGS} --label-delay 0 --cross card,terminal -o c.cw")
    assert "label_delay is '2d' in one" in run("merge a.cw c.cw -o n.cw", code=1).err


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--history card", 2, "--history needs --time"),
        ("--categorical card --label fraud --window 1d", 2, "--window needs a --history"),
        (FLAGS, 1, "pass --label-delay 0"),
        (f"{FLAGS} --lookup card", 2, "COLUMN=KEY"),
        (f"{FLAGS} --window 1m", 1, "minutes or months"),
        (f"{FLAGS} --keep 2d", 1, "--keep 2d is shorter than the window 7d"),
        (f"{FLAGS} --noise-scale 1", 2, "needs a --categorical"),
        (f"{FLAGS} --value fraud", 1, "it would leak"),
        ("--history card --time amount", 1, "are numbers"),
    ],
)
def test_mistakes(run, flags, code, message):
    ROWS[:50].to_csv("a.csv", index=False)
    assert message in run(f"featurize a.csv {flags} -o out.csv", code=code).err
    assert not Path("out.csv").exists()


def test_explain_takes_a_time_as_the_files_had_it(run):
    Path("a.csv").write_text("card,at\na,01/03/2024\na,02/03/2024\n")
    run("build a.csv --history card --time at --time-format %d/%m/%Y -o model.cw")
    as_typed, iso = (
        run(f"explain model.cw card=a at={at}").out for at in ("03/03/2024", "2024-03-03")
    )
    assert as_typed.partition("\n")[2] == iso.partition("\n")[2]


@pytest.mark.parametrize("files", ["a.csv", "a.csv a2.csv"])
def test_a_history_that_is_not_saved_says_and_refuses_the_same(run, files):
    rows = ROWS.assign(day=ROWS.paid_at.str[:10], copy=ROWS.fraud)
    rows.to_csv("a.csv", index=False), rows.to_csv("a2.csv", index=False)
    kept, dropped = (
        run(f"featurize {files} {LATE} -o out.npz {more}").err for more in ("--save m.cw", "")
    )
    assert kept.splitlines()[-2:] == dropped.splitlines()[-2:]
    assert ("skipped a2.csv" in dropped) == ("a2" in files)
    command = f"featurize {files} --history card --label fraud --label-delay 1d -o out.npz"
    assert "it would leak" in run(f"{command} --time paid_at --value copy", code=1).err
    assert "always empty" in run(f"{command} --time day").err
