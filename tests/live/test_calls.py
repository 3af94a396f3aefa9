"""What the calls do, on both stores. Each connection stands for a worker."""

import itertools
import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date, datetime, timezone
from decimal import Decimal
from subprocess import run as run_process
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
from live.payments import assert_same, featurizer, fitted, payment, payments, status, stored_bytes
from live.servers import wait_until

import countwise
from countwise import CountFeaturizer, HistoryFeaturizer, TableFeaturizer
from countwise.core import modelfile
from countwise.live import StoreError
from countwise.live.entries import SNAPSHOT, Entry
from countwise.live.status import open_store


def test_a_change_is_in_every_workers_next_answer(store, connect):
    one, other, labels = connect(store, fitted()), connect(store), {}
    for number in range(10, 30):
        one.partial_fit_one(payment(number))
        labels[number - 3] = number % 2
        other.add_label_one({"tx": number - 3}, number % 2)
        assert_same(one, fitted(payments(number + 1), labels), number + 1)
        one, other = other, one


def test_batches_corrections_and_forgetting(store, connect):
    one, other = connect(store, fitted(label="fraud")), connect(store)
    one.partial_fit(pd.DataFrame(payments(5, 30)).assign(fraud=0))
    other.add_labels(pl.DataFrame({"tx": [6, 7], "fraud": [1, 1]}))
    one.add_label_one({"tx": 7, "fraud": 0})
    other.forget({"tx": [29]})
    expected = fitted(payments(29), dict.fromkeys(range(5, 29), 0) | {6: 1}, label="fraud")
    for live in (one, other, connect(store)):
        assert_same(live, expected, 30)
    later = [row | {"fraud": 1} for row in payments(30, 50)]
    np.testing.assert_array_equal(one.transform(later), expected.transform(later))
    assert str(one.explain(payment(30))) == str(expected.explain(payment(30)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda live: live.partial_fit_one(payment(3, amount=99)), "id of another event"),
        (lambda live: live.partial_fit_one(payment(50, at="soon")), "The time 'at'"),
        (lambda live: live.partial_fit_one(payment(50, tx=None)), "id 'tx' .* missing"),
        (lambda live: live.partial_fit_one(payment(50, amount="much")), "must be a number"),
        (lambda live: live.partial_fit_one(payment(50, card=["a"])), "category must be"),
        (lambda live: live.partial_fit_one({"tx": 50, "amount": 1, "Card": "a"}), "'card'.*'Card'"),
        (lambda live: live.partial_fit_one(payment(50), 7), "not among the classes"),
        (lambda live: live.partial_fit_one([1, 2]), "One row is a dict"),
        (lambda live: live.partial_fit([payment(50), payment(3, at=4)]), "id of another event"),
        (lambda live: live.add_label_one({"tx": 50}, 1), "no event with that id"),
        (lambda live: live.add_labels({"tx": [1]}), "needs the labels"),
        (lambda live: live.forget_keys("amount", 1), "not a column of categories"),
    ],
)
def test_a_bad_call_never_enters_the_log(tmp_path, connect, call, message):
    live = connect(store := str(tmp_path / "events.db"), fitted())
    with pytest.raises((ValueError, TypeError), match=message):
        call(live)
    assert status(store).n_entries == 0
    assert_same(live, fitted(), 60)


def test_a_retry_writes_nothing(store, connect):
    live = connect(store, fitted())
    for _ in range(3):
        live.partial_fit_one(payment(10)).add_label_one({"tx": 10}, 1)
    assert status(store).n_entries == 2


def test_of_two_events_with_one_id_just_one_is_taken(store, connect):
    workers, start = [connect(store, fitted()) for _ in range(2)], threading.Barrier(2)

    def send(which):
        taken = []
        for number in range(10, 70):
            start.wait()
            try:
                workers[which].partial_fit_one(row := payment(number, amount=which))
                taken.append(row)
            except ValueError as error:
                assert "id of another event" in str(error)
        return taken

    with ThreadPoolExecutor(2) as threads:
        taken = [row for rows in threads.map(send, (0, 1)) for row in rows]
    assert sorted(row["tx"] for row in taken) == list(range(10, 70))
    for live in (*workers, connect(store)):
        assert_same(live, fitted(payments(10) + taken), 70)


def test_threads_share_a_connection(store, connect):
    live = connect(store, fitted(), durable=False)

    def serve(number):
        live.transform_one(payment(number))
        live.partial_fit_one(payment(number))
        if number % 50 == 0:
            live.snapshot()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(serve, range(10, 300)))
    assert_same(connect(store), fitted(payments(300)), 300)


@pytest.mark.parametrize("seed", range(3))
def test_a_pile_of_entries_gives_what_they_gave_one_by_one(tmp_path, connect, seed):
    """A late worker applies batches. The writers do not see each other, so some entries lose."""
    rng, store = random.Random(seed), str(tmp_path / "events.db")
    settings = {"label_time": "reported", "default_label": 0 if seed else None, "distinct": "shop"}
    expected = fitted(**settings)
    writers = [connect(store, expected, durable=False) for _ in range(2)]
    for number in range(10, 700):
        old = rng.randrange(number)
        name, *arguments = rng.choices(
            [
                ("partial_fit_one", payment(number)),
                ("partial_fit_one", payment(number, card=None) | {"reported": None}, 1),
                ("partial_fit_one", payment(old) | {"reported": None}, rng.choice([None, 0, 1])),
                ("add_label_one", {"tx": old, "Reported": number}, 1),
                ("partial_fit_one", payment(number - 1, amount=-1)),
                ("add_label_one", {"tx": old, "reported": rng.choice([None, number])}, old % 2),
            ],
            [100, 10, 3, 1, 1, 40],
        )[0]
        outcomes = []
        for target in (expected, rng.choice(writers)):
            try:
                outcomes.append(getattr(target, name)(*arguments) is target)
            except ValueError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1]
    for live in (*writers, connect(store)):
        for until in (300, 700):
            assert_same(live, expected, until)


@pytest.mark.filterwarnings("ignore:.*to (erase|forget)")
def test_workers_agree_after_races_of_every_kind(store, connect, tmp_path):
    """Ids collide, and late events and labels race with compaction, erasure and forgetting."""
    model = fitted(windows=[20, "all"], keep=40, label_time="reported", distinct="shop")
    workers = [connect(store, model, durable=False) for _ in range(3)]
    idle, clock = connect(store), itertools.count(10)

    def send(which):
        rng, live = random.Random(which), workers[which]
        for _ in range(250):
            now = next(clock)
            old = rng.randrange(max(now - 80, 0), now + 1)
            name, *arguments = rng.choices(
                [
                    ("partial_fit_one", payment(now)),
                    ("partial_fit_one", payment(old, amount=rng.choice([which, old % 7 + 0.5]))),
                    ("add_label_one", {"tx": old, "reported": rng.choice([None, now])}, now % 2),
                    ("forget", {"tx": [old]}),
                    ("forget_keys", "card", payment(old)["card"]),
                    ("snapshot",),
                ],
                [60, 15, 20, 2, 1, 2],
            )[0]
            with suppress(ValueError):
                getattr(live, name)(*arguments)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(send, range(3)))
    files = [tmp_path / f"{n}.cw" for n in range(5)]
    for live, file in zip((*workers, idle, connect(store)), files, strict=True):
        live.save(file)
    assert len({file.read_bytes() for file in files}) == 1
    assert countwise.load(files[0])._model.table.history.compacted.n_events > 200


@pytest.mark.parametrize(
    "at",
    [
        lambda n: datetime(2024, 3, 1 + n),
        lambda n: date(2024, 3, 1 + n),
        lambda n: datetime(2024, 3, 1 + n, 0, 0, 10, tzinfo=timezone.utc),
        lambda n: pd.Timestamp(2024, 3, 1 + n, nanosecond=7, tz="Asia/Tokyo"),
        lambda n: np.datetime64("2024-03-01") + n,
    ],
)
def test_values_of_any_type_survive_the_log(tmp_path, connect, at):
    cards = [np.int32(7), "7", "\ud800\n", Decimal("1.50"), UUID(int=1), b"\xff", np.float32(0.1)]
    cards += [date(2024, 1, 1), True, pd.NA, np.nan, np.str_("x")]
    amounts = [np.float32(0.1), Decimal("0.1"), "3", None, np.int8(2), pd.NA] * 2
    rows = [
        {"tx": UUID(int=n), "card": card, "at": at(n), "amount": amount, "secret": object()}
        for n, (card, amount) in enumerate(zip(cards, amounts, strict=True))
    ]
    model = HistoryFeaturizer("card", time="at", id="tx", values="amount", windows="30d")
    live = connect(tmp_path / "events.db", model.fit(rows[:1]))
    for row in rows[1:]:
        live.partial_fit_one(row)
    live.partial_fit(rows)  # as retries, which must equal the events
    other, queries = connect(tmp_path / "events.db"), [row | {"at": at(20)} for row in rows]
    np.testing.assert_array_equal(other.as_of(queries), model.fit(rows).as_of(queries))


@pytest.mark.parametrize("text", [[], ["note"]])
def test_a_table_counts_each_event_once_in_all_its_parts(store, connect, text):
    def table(**settings):
        history = featurizer(**settings)
        return TableFeaturizer(text, ["town"], numeric=["amount"], label="fraud", history=history)

    rows = [
        row
        | {"town": f"town-{n % 5}", "note": f"word{n % 5} word{n * n % 7}", "fraud": n % 2}
        | {"payee": "card-1"}
        for n, row in enumerate(payments(140))
    ]
    one, other = connect(store, table().fit(rows[:20]), durable=False), connect(store)
    for row in rows[15:80]:
        one.partial_fit_one(row | {"fraud": None})
        other.add_label_one({"tx": row["tx"]}, 1 - row["fraud"])
    one.add_labels(rows[:80]).partial_fit(rows[70:]).forget(rows[-1:])
    new = {"windows": [9], "lookups": {"payee": "card"}}
    late = connect(store, table(**new))
    other.forget_keys("town", "town-1").partial_fit_one(rows[1])
    assert b"town-1" not in stored_bytes(store)
    for live, settings in ((one, {}), (other, {}), (late, new)):
        expected = table(**settings).fit(rows[:-1]).forget_keys("town", "town-1")
        assert list(live.get_feature_names_out()) == list(expected.get_feature_names_out())
        for call, X in (("transform_one", rows[-1]), ("as_of", rows)):
            found, wanted = (dense(getattr(model, call)(X)) for model in (live, expected))
            np.testing.assert_allclose(found, wanted)


def dense(features):
    return features.toarray() if hasattr(features, "toarray") else features


@pytest.mark.parametrize(
    "forms",
    [(501, "00501"), ("00501", 501), ("2024-03-01T10:00", "2024-03-01 10:00"), ("1.50", 1.5)],
)
def test_workers_agree_on_a_key_that_comes_in_two_spellings(tmp_path, connect, forms):
    """Whether they wrote it, refused it, replayed it alone or in a pile, or loaded a snapshot."""
    store, expected = tmp_path / "events.db", fitted()
    writers = [connect(store, expected, durable=False) for _ in range(2)]
    with pytest.raises(ValueError, match="id of another event"):
        writers[1].partial_fit([payment(10, card=forms[1]), payment(1, amount=0)])
    for number in range(10, 200):
        row = payment(number, card=forms[number % 2])
        writers[number % 2].partial_fit_one(row), expected.partial_fit_one(row)
    late = connect(store)
    late.snapshot()
    queries = [payment(200, card=form) for form in forms]
    for live in (*writers, late, connect(store)):
        for query in queries:
            np.testing.assert_array_equal(live.transform_one(query), expected.transform_one(query))


# Snapshots


@pytest.mark.parametrize("touches_old", [False, True])
def test_changes_go_on_while_a_compaction_or_a_snapshot_is_made(tmp_path, connect, touches_old):
    settings = {"keep": 100, "label_time": "reported", "default_label": 0, "windows": [20, "all"]}
    expected = fitted(payments(600), **settings | {"keep": None})
    store = tmp_path / "events.db"
    live = connect(store, fitted(**settings), durable=False).partial_fit(payments(10, 600))

    def change(start):
        for target in (live, expected):
            for row in payments(start, start + 9):
                target.partial_fit_one(row | {"card": f"new-{row['tx'] % 4}"})
                target.add_label_one({"tx": row["tx"] - 30, "reported": row["at"]}, row["tx"] % 2)
            target.add_labels({"tx": [start - 30, start + 1], "reported": [None] * 2}, [1, 1])

    worker = live._worker
    with worker._lock:  # which stops its background thread
        worker._mark(Entry(SNAPSHOT, 400))
        replica = worker._replica
        change(600)
        prepared = (compaction := replica.compaction).prepared(replica.history.recipe)
        change(610)
        assert replica.compaction is compaction
        if touches_old:
            with pytest.raises(ValueError, match="no event with that id"):
                live.add_label_one({"tx": 7, "reported": None}, 1)
        replica.adopt(compaction, prepared)
        live.save(tmp_path / "before.cw")
        encoded = replica.frozen(replica.model, canonical=True)
        change(620)
        for target in (live, expected):
            target.forget_keys("card", "new-1")
        modelfile.write(tmp_path / "frozen.cw", encoded()[0])
    assert (tmp_path / "frozen.cw").read_bytes() == (tmp_path / "before.cw").read_bytes()
    assert countwise.load(tmp_path / "before.cw")._model.table.history.compacted.n_events == 396
    for each in (live, connect(store)):
        assert_same(each, expected, 640)


def test_a_worker_behind_the_trimmed_log_loads_the_snapshot(store, connect):
    live, behind = connect(store, fitted()), connect(store)
    with behind._worker._lock:  # which stops its background thread
        for start in (10, 20, 30):
            live.partial_fit(payments(start, start + 10)).snapshot()
        behind.partial_fit_one(payment(40))
    assert_same(behind, fitted(payments(41)), 41)


def test_snapshots_at_once_have_names_of_their_own(store, connect):
    workers, names = [connect(store, fitted(keep=100), durable=False) for _ in range(2)], []
    workers[0].partial_fit(payments(10, 600))
    both_compacted = threading.Barrier(2)
    for worker in (live._worker for live in workers):

        def compact(original=worker._compact):
            original()
            if threading.current_thread().name != "countwise.live":
                both_compacted.wait()

        def upload(state, manifest, original=worker._upload):
            names.append(manifest.cursor)
            return original(state, manifest)

        worker._compact, worker._upload = compact, upload
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda live: live.snapshot(), workers))
    assert len(set(names)) == 2
    assert_same(connect(store), fitted(payments(600)), 600)


def test_the_store_stays_bounded_by_itself(store, connect):
    live, other, sizes = connect(store, fitted(keep=100)), connect(store), []
    first = status(store).snapshot.cursor
    for start in range(10, 24_000, 12_000):
        live.partial_fit(payments(start, start + 12_000))
        wait_until(lambda: status(store).n_entries == 0)
        sizes.append(status(store).snapshot.size)
    assert max(sizes) < 20_000
    expected = fitted(payments(24_010))
    for worker in (live, other, connect(store)):
        assert_same(worker, expected, 24_010)
        with pytest.raises(ValueError, match="compacted"):
            worker.partial_fit_one(payment(500))
    with closing(open_store(store, False, 10, create=False)) as opened:
        wait_until(lambda: opened.read(first, 1) is None)


def test_the_saved_state_is_an_ordinary_model(store, connect, tmp_path):
    connect(store, fitted()).partial_fit(payments(10, 30))
    connect(store).save(tmp_path / "now.cw")
    assert_same(countwise.load(tmp_path / "now.cw"), fitted(payments(30)), 30)
    assert_same(connect(tmp_path / "new.db", tmp_path / "now.cw"), fitted(payments(30)), 30)


# Erasure


def test_an_erased_key_is_nowhere(store, connect, tmp_path):
    rows = [payment(n, card="erased-card" if n % 9 == 0 else f"card-{n}") for n in range(400)]
    rows[18]["shop"] = None
    live, idle = connect(store, fitted(rows[:10], crosses=[("card", "shop")])), connect(store)
    for row in rows[10:]:
        live.partial_fit_one(row)
        if row["tx"] % 150 == 0:
            live.snapshot()
    assert b"erased-card" in stored_bytes(store)
    live.forget_keys("card", "erased-card")
    assert b"erased-card" not in stored_bytes(store)

    idle.partial_fit_one(rows[9], 1).add_label_one(rows[18], 1)  # late retries and labels
    live.partial_fit(rows[:30]).add_labels(rows[27:29], [1, 0])
    idle.save(tmp_path / "now.cw")
    assert b"erased-card" not in stored_bytes(store) + (tmp_path / "now.cw").read_bytes()
    expected = fitted(rows, {9: 1, 18: 1, 27: 1, 28: 0}, crosses=[("card", "shop")])
    expected.forget_keys("card", "erased-card")
    for worker in (live, idle, connect(store)):
        np.testing.assert_array_equal(worker.as_of(rows), expected.as_of(rows))


@pytest.mark.parametrize("seed", [19, 25])
def test_no_page_keeps_a_key_that_was_erased_among_other_writes(tmp_path, connect, seed):
    """With these seeds, trimming moves rows between pages and SQLite leaves copies behind."""
    rng, numbers, store = random.Random(seed), itertools.count(10), str(tmp_path / "events.db")
    live, other = (connect(store, fitted(), durable=False) for _ in range(2))
    trim = live._worker._store.trim

    def secret():
        return payment(next(numbers), card="secret0x")

    def trim_among_writes(before, _):
        for _ in range(rng.choice([0, 1, 5, 60])):
            other.partial_fit_one(payment(next(numbers)))
        return trim(before, rng.choice([7, 100, 10_000]))

    live._worker._store.trim = trim_among_writes
    for _ in range(rng.choice([3, 40, 150])):
        if rng.random() < 0.03:
            live.partial_fit([secret() for _ in range(rng.choice([3, 50, 300]))])
        else:
            live.partial_fit_one(secret() if rng.random() < 0.7 else payment(next(numbers)))
    live.partial_fit_one(secret())
    if rng.random() < 0.5:
        live.snapshot()
    live.forget_keys("card", "secret0x")
    assert b"secret0x" not in stored_bytes(store)


def test_others_finish_an_erasure_whose_worker_died(store, connect):
    live, other = connect(store, fitted()), connect(store)
    live.partial_fit_one(payment(10, card="erased-card"))
    with other._worker._lock:
        live._worker.write(lambda replica: replica.erasure_entry("card", "erased-card"))
        live.close()
        other.partial_fit_one(payment(10, card="erased-card"), 1)  # it has not heard of it
    wait_until(lambda: b"erased-card" not in stored_bytes(store))
    assert other.transform_one(payment(11, card="erased-card"))[0] == 0


def test_only_counted_columns_are_stored(store, connect):
    live = connect(store, fitted(lookups={"email": "card"}))
    live.partial_fit_one(payment(10, email="ann@example.org", note="ann@home"))
    assert b"ann@" not in stored_bytes(store)


# Connecting, and rolling out a model


def test_first_calls_at_once_agree_on_one_seed(store, connect):
    models = [fitted(payments(10 + n)) for n in range(4)]
    with ThreadPoolExecutor(4) as threads:
        workers = list(threads.map(lambda model: connect(store, model), models))
    for live in workers:
        assert_same(live, models[status(store).snapshot.n_events - 10], 20)


def test_the_given_model_stays_as_it_was(store, connect):
    connect(store, model := fitted()).partial_fit(payments(10, 20))
    assert_same(model, fitted(), 20)


def test_models_with_other_windows_share_a_store(store, connect):
    first, second = {"windows": [20, "all"], "keep": 100}, {"windows": [3, 90], "keep": 100}
    old, new = connect(store, fitted(**first)), connect(store, featurizer(**second))
    old.partial_fit(payments(10, 300))
    new.partial_fit(payments(300, 600)).snapshot()  # it must keep what "all" needs
    for live in (old, connect(store)):
        assert_same(live, fitted(payments(600), windows=[20, "all"]), 600)
    for live in (new, connect(store, fitted(**second))):
        assert_same(live, fitted(payments(600), windows=[3, 90]), 600)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: featurizer(keep=100, windows=["all"]), "look further back than keep"),
        (lambda: featurizer(keep=100, label_delay=9), "label_delay is 9"),
        (lambda: fitted(keep=100, classes=[0, 1, 2]), "classes"),
        (lambda: fitted(id=None), "needs id="),
        (lambda: CountFeaturizer(), "got a CountFeaturizer"),
        (lambda: type("Mine", (HistoryFeaturizer,), {})("card", time="at"), "data only"),
    ],
)
def test_a_model_that_does_not_suit_is_refused(tmp_path, connect, model, message):
    connect(tmp_path / "events.db", fitted(keep=100))
    with pytest.raises((ValueError, TypeError), match=message):
        connect(tmp_path / "events.db", model())


@pytest.mark.parametrize("model", [None, featurizer()])
def test_an_empty_store_needs_a_fitted_model(store, connect, model, tmp_path):
    with pytest.raises(StoreError, match="pass a fitted model"):
        connect(store, model)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", [":memory:", "sqlite:///events.db"])
def test_sqlite_takes_a_plain_path(connect, address):
    with pytest.raises(ValueError, match="plain path"):
        connect(address, fitted())


def test_a_store_may_start_without_events(store, connect):
    live = connect(store, featurizer().fit({name: [] for name in payment(0)}))
    for row in payments(120):
        live.partial_fit_one(row, 1)
    assert_same(connect(store), fitted(payments(120), dict.fromkeys(range(120), 1)), 120)


def test_a_new_class_needs_a_new_store(tmp_path, connect):
    live = connect(tmp_path / "events.db", fitted(labels={1: 0, 2: 1}, classes=None))
    with pytest.raises(ValueError, match=r"labels 7 .* start a new store"):
        live.add_label_one({"tx": 5}, 7)


def test_first_labels_may_not_add_columns(tmp_path, connect):
    live = connect(tmp_path / "events.db", fitted(classes=None))
    with pytest.raises(ValueError, match="classes="):
        live.add_label_one({"tx": 1}, 0)
    live.partial_fit(payments(10, 12), [None, np.nan])
    assert_same(live, fitted(payments(12), classes=None), 12)


def test_it_is_neither_pickled_nor_used_after_closing(tmp_path, connect):
    with connect(tmp_path / "events.db", fitted()) as live, pytest.raises(TypeError, match="each"):
        pickle.dumps(live)
    with pytest.raises(ValueError, match="is closed"):
        live.transform_one(payment(10))


def test_a_worker_needs_no_scikit_learn(tmp_path, connect):
    connect(tmp_path / "events.db", fitted())
    code = f"""import sys, countwise
countwise.live.connect("events.db").partial_fit_one({payment(10)}).transform_one({payment(11)})
print("sklearn" in sys.modules, "redis" in sys.modules)"""
    done = run_process([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False False\n", "")


def test_the_status_command(store, connect, run):
    connect(store, fitted()).partial_fit(payments(10, 20)).partial_fit_one(payment(77))
    shown = dict(line.split("  ", 1) for line in run("status", store).out.splitlines())
    wanted = {"Store": store, "Last event": "77", "Events in it": "10", "Changes since": "2"}
    assert {name: shown[name].strip() for name in wanted} == wanted
    assert "MB" in shown["Size"] and "UTC" in shown["Last snapshot"]
    assert "holds no live history" in run("status nowhere.db", code=1).err
