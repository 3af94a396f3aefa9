"""Events in service: ids, retries, corrections, stray times, erasure and bounded state."""

import copy
import sys
import uuid
import warnings
import weakref
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from history_oracle import EVERYTHING, random_events, row_of, take
from numpy.testing import assert_array_equal
from sklearn.base import clone

import countwise
from countwise import HistoryFeaturizer


def featurizer(**params):
    defaults = {"time": "at", "id": "tx", "windows": [7], "label_delay": 3, "classes": [0, 1]}
    return HistoryFeaturizer(["card", "shop"], **defaults | params)


def steady(n=2000, start=0):
    """Ten events in each unit of time."""
    rows = np.arange(start, start + n)
    X = {"tx": rows, "card": rows % 7, "shop": rows % 3, "at": rows // 10, "amount": rows % 11}
    return pd.DataFrame(X | {"y": (rows % 13 == 0).astype(int)})


def saved(history, path):
    path.unlink(missing_ok=True)
    history.save(path)
    return path.read_bytes()


def counts_at(history, *times):
    rows = {"card": ["a"] * len(times), "shop": [1] * len(times), "at": list(times)}
    return history.modify(features=["counts"]).as_of(rows)[:, :2].tolist()


EVENT = {"tx": 7, "card": "a", "shop": 1, "at": 10, "amount": 2.5}


@pytest.mark.parametrize(
    "forms",
    [
        [7, 7.0, "7", np.uint8(7), "7.0"],
        [-(2**63) + 1, str(-(2**63) + 1)],
        [2**63 - 1, str(2**63 - 1)],
        [2**63, str(2**63), np.uint64(2**63)],
        [uuid.UUID(int=5), str(uuid.UUID(int=5))],
    ],
)
def test_an_id_is_the_same_in_every_form(forms):
    history = featurizer(features=["total"])
    for tx in forms:
        history.partial_fit_one(EVENT | {"tx": tx})
        history.partial_fit(pd.DataFrame([EVENT | {"tx": tx}] * 2))
    others = ["007", "-0x7", "9" * 19, "9" * 20, "-" + "9" * 19, 2**64 + 7, "7 "]
    history.partial_fit([EVENT | {"tx": tx} for tx in others])
    assert history.transform_one(EVENT | {"at": 11})[0] == 1 + len(others)


@pytest.mark.parametrize(
    ("call", "cells", "message"),
    [
        ("partial_fit", {"tx": None}, "The id 'tx' in row . is missing"),
        ("partial_fit", {"tx": ""}, "The id 'tx' in row . is missing"),
        ("partial_fit", {"tx": 1999, "at": 199}, "event 1999 .* another event, whose 'card'"),
        ("partial_fit", row_of(steady(), 1999) | {"at": 198}, "event 1999 .* whose 'at' differs"),
        ("partial_fit", row_of(steady(), 1999) | {"amount": None}, "whose 'amount' differs"),
        ("partial_fit", row_of(steady(), 5), "event 5 .* may have been counted before: keep="),
        ("add_labels", {"tx": "nope"}, "label for the event nope .* no event with that id"),
        ("add_labels", row_of(steady(), 5), "label for the event 5 .* are compacted"),
        ("add_labels", {"tx": 1999}, "event 1999 .* another event"),
    ],
)
def test_bad_input_names_the_event_and_changes_nothing(call, cells, message, tmp_path):
    X, path = steady(), tmp_path / "history.cw"
    history, bad = featurizer(keep=20, values="amount").fit(X, X.y), EVENT | {"at": 200} | cells
    good = row_of(X, 1998) if call == "add_labels" else EVENT | {"tx": "new", "at": 200}
    before = saved(history, path)
    with pytest.raises(ValueError, match=message):
        getattr(history, call)([good, bad], [1, 1])
    with pytest.raises(ValueError, match=message):
        (history.add_label_one if call == "add_labels" else history.partial_fit_one)(bad, 1)
    assert saved(history, path) == before


def test_one_id_for_two_events_of_a_batch_or_a_merge():
    with pytest.raises(ValueError, match=r"event 7 in row 1 .* whose 'shop' differs"):
        featurizer().fit([EVENT, EVENT | {"shop": 2}])
    with pytest.raises(ValueError, match="event 7 at 11 in the other history"):
        featurizer().fit([EVENT]).merge(featurizer().fit([EVENT | {"at": 11}]))


def test_retries_and_merges_give_the_file_of_one_fit(tmp_path):
    X, y = random_events(0)
    whole = featurizer(values="amount", distinct="items", features=EVERYTHING).fit(X, y)
    rows = [*np.random.default_rng(0).integers(0, len(y), 3 * len(y)), *range(len(y))]
    retried = clone(whole).fit(take(X, rows), [y[i] for i in rows])
    early, late = (
        clone(whole).fit(take(X, some), [y[i] for i in some])
        for some in (range(80), range(40, 120))
    )
    for history in (
        retried,
        late.merge(early),
        whole.merge(whole),
        clone(whole).fit(X).partial_fit(X, y),
    ):
        assert saved(history, tmp_path / "a") == saved(whole, tmp_path / "b")
    features = clone(whole).fit_transform(take(X, rows), [y[i] for i in rows])
    assert_array_equal(features, whole.as_of(X)[rows])


def test_labels_need_a_time():
    for call in (
        featurizer(label_delay=None).fit,
        featurizer(label_delay=None).fit([EVENT]).add_labels,
    ):
        with pytest.raises(ValueError, match="pass label_delay=0"):
            call([EVENT], [1])
    with pytest.raises(ValueError, match="Say when labels become known"):
        featurizer(label_delay=None).fit([EVENT]).partial_fit_one(EVENT, 1)


def test_a_late_fraud_is_good_until_its_report():
    history = featurizer(label_time="known", default_label=0).fit([EVENT])
    assert counts_at(history, 13, 14, 19, 20) == [[0, 0], [1, 0], [1, 0], [0, 0]]
    history.add_label_one({"tx": 7, "known": 16}, 1)
    assert counts_at(history, 14, 16, 17, 22, 23) == [[1, 0], [1, 0], [0, 1], [0, 1], [0, 0]]
    history.add_label_one({"tx": 7, "known": None}, 1)
    assert counts_at(history, 13, 14, 17, 20) == [[0, 0], [0, 1], [0, 1], [0, 0]]


def test_a_retried_event_does_not_undo_its_chargeback():
    history = featurizer(label_time="known").fit([EVENT | {"known": None}], [0])
    history.add_label_one({"tx": 7, "known": 16}, 1).partial_fit_one(EVENT | {"known": None}, 0)
    assert counts_at(history, 14, 17) == [[1, 0], [0, 1]]


def test_a_correction_survives_a_merge_with_a_copy_that_missed_it():
    stale = featurizer().fit([EVENT], [0])
    corrected = copy.deepcopy(stale).add_label_one({"tx": 7}, 1)
    assert (
        counts_at(stale.merge(corrected), 14) == counts_at(corrected.merge(stale), 14) == [[0, 1]]
    )


def test_a_default_label_needs_no_ids():
    X = steady()
    history = featurizer(id=None, default_label=0).fit(X).add_labels(X[X.y == 1], X.y[X.y == 1])
    assert_array_equal(history.as_of(X), featurizer().fit_transform(X, X.y))


def test_forgetting_needs_ids_and_events_that_are_held():
    X = steady()
    history = featurizer(keep=20).fit(X, X.y).forget(X[-5:])
    with pytest.warns(UserWarning, match="no event 1995 in row 0 to forget, nor 4 more"):
        history.forget(X[-5:])
    with pytest.raises(ValueError, match=r"Cannot forget the event 3 .* has compacted"):
        history.forget({"tx": [1990, 3]})
    assert_array_equal(history.as_of(X[-50:]), featurizer().fit(X[:-5], X.y[:-5]).as_of(X[-50:]))


@pytest.mark.parametrize("id", ["tx", None])
@pytest.mark.parametrize("time", [208, 200_000, 10**12])
@pytest.mark.parametrize("route", ["fit", "batch", "one", "merge"])
def test_a_stray_time_harms_no_other_row(id, time, route):
    X, later = steady(), steady(600, 2000)
    stray = pd.DataFrame([{"tx": -1, "card": 99, "shop": 99, "at": time, "amount": 1, "y": 0}])
    history = featurizer(id=id, keep=7, label="y", features=["total", "counts", "since"])
    expected = clone(history).set_params(keep=None).fit_transform(pd.concat([X, later]))[2000:]
    history.fit(pd.concat([X, stray]) if route == "fit" else X)
    if route == "merge":
        history = history.merge(clone(history).fit(stray))
    elif route != "fit":
        history.partial_fit(stray if route == "batch" else stray.to_dict("records"))
    assert_array_equal(history.transform(later), expected)
    for row, features in zip(later.to_dict("records"), expected, strict=True):
        assert_array_equal(history.transform_one(row), features)
        history.partial_fit_one(row)
    assert history._model.table.history.size < 500


def test_compaction_goes_on_after_a_pause():
    X, after = steady(), steady(2000, 10**6)
    history = featurizer(keep=7).fit(X, X.y).partial_fit(after, after.y)
    assert history._model.table.history.size < 200


def test_a_missing_key_has_no_history():
    X = {"tx": [1, 2, 3], "card": [None, "N/A", None], "shop": [1] * 3, "at": [1, 2, 3]}
    history = featurizer(features=["total"], crosses=2)
    expected = [[np.nan, 0, np.nan], [0, 1, 0], [np.nan, 2, np.nan]]
    assert_array_equal(history.fit_transform(X), expected)
    assert_array_equal(history.as_of(pd.DataFrame(X)), expected)
    assert_array_equal(history.modify(fill_value=-1).transform_one(row_of(X, 2)), [-1, 2, -1])


@pytest.mark.parametrize("id", ["tx", None])
def test_an_erased_key_stays_erased_until_a_new_event(id, tmp_path):
    secret, path = EVENT | {"card": "secret"}, tmp_path / "history.cw"
    history = featurizer(id=id, distinct="card", crosses=2).fit([secret, secret | {"tx": 8}])
    stale = copy.deepcopy(history)
    history.forget_keys("card", "secret").add_label_one(secret, 1).add_labels(
        [secret | {"tx": 8}], [0]
    )
    if id:
        history = stale.merge(history.partial_fit_one(secret).partial_fit(pd.DataFrame([secret])))
    assert b"secret" not in saved(history, path)
    assert history.modify(features=["counts"]).transform_one(secret | {"at": 14})[:5].tolist() == [
        0,
        0,
        0,
        1,
        1,
    ]
    assert history.partial_fit_one(secret | {"tx": 9}).transform_one(secret | {"at": 14})[0] == 1


def test_erasures_before_and_after_a_merge_leave_the_other_keys_alone():
    params = {"keep": 20, "crosses": 2, "windows": ["all"], "features": ["total"]}
    early, late = steady(1000), steady(1000, 1000).assign(card=lambda X: (X.card + 3) % 9)
    other = featurizer(**params).fit(late)
    merged = featurizer(**params).fit(early).merge(other.forget_keys("card", [3, 4, 5]))
    queries = late[-9:].assign(card=range(9), at=999)
    expected = merged.as_of(queries)[:, 0]
    for card in range(9):
        if expected[card]:
            merged.forget_keys("card", card)
        expected[card] = 0
        assert_array_equal(merged.as_of(queries)[:, 0], expected)
        assert len(merged.check(late.assign(card="x"))) > 0


def test_keep_bounds_the_state_by_what_the_features_need(tmp_path):
    X = steady(20_000).assign(card=lambda X: X.tx)

    def size(**params):
        history = HistoryFeaturizer(
            "card", time="at", windows=[7], label_delay=1, values="amount", **params
        )
        return len(saved(history.fit(X, X.y), tmp_path / "history.cw"))

    assert size(keep=7, features=["total", "max", "log_odds"]) < size() / 50
    assert size(keep=7) < size()


def test_finite_sums_beside_compacted_half_lives():
    """Only the half-lives have totals. With bounds checks, this fails if the sums read any."""
    X, queries = steady().assign(card=lambda X: X.tx // 2), steady(9, 2000).assign(card=range(9))
    params = {"half_lives": 1000, "values": "amount", "features": ["total", "mean", "std"]}
    found = featurizer(keep=20, **params).fit(X).as_of(queries)
    np.testing.assert_allclose(found, featurizer(**params).fit(X).as_of(queries), rtol=1e-12)


def test_features_that_need_what_was_not_kept_are_refused():
    X = steady()
    history = featurizer(keep=20, values="amount").fit(X, X.y)
    wider = {"windows": [3, 15], "features": ["max", "std", "since", "rate"]}
    expected = featurizer(values="amount", **wider).fit_transform(X, X.y)[-20:]
    assert_array_equal(history.modify(**wider).as_of(X[-20:]), expected)
    for params in ({"windows": "all"}, {"features": ["first"]}):
        with pytest.raises(ValueError, match="look further back than keep="):
            history.modify(**params)


def test_a_merge_cannot_bring_back_what_the_other_did_not_keep():
    early, late = steady(), steady(2000, 2000)
    lean = featurizer(keep=20).fit(early, early.y)
    with pytest.raises(ValueError, match="look further back than keep="):
        featurizer(keep=20, windows="all").fit(late, late.y).merge(lean)


def test_a_replaced_history_is_freed_at_once():
    X = steady()
    history = featurizer().fit(X)
    history.transform_one(row_of(X, 9))
    history.add_label_one(row_of(X, 9), 1)
    before = weakref.ref(history._model.table.history)
    history.forget(X[:1])
    assert before() is None


def test_a_misspelt_label_column_is_refused():
    with pytest.raises(ValueError, match="'Y'"):
        featurizer(label="Y").fit_transform(steady())


def test_merging_what_was_compacted():
    X, late = steady(4000), steady(4000)[-30:]
    history = featurizer(keep=20, windows=[7, "all"], values="amount", features=EVERYTHING)
    expected = clone(history).fit_transform(X, X.y)[-30:]

    def of(rows):
        return clone(history).fit(rows, rows.y)

    months = of(X[:2000]), of(X[2000:])
    workers = [of(X[:3900]).partial_fit(X[3900 + i :: 2], X.y[3900 + i :: 2]) for i in range(2)]
    for one, other in (months, months[::-1], workers):
        assert_array_equal(one.merge(other).as_of(late), expected)
    with pytest.raises(ValueError, match="not known which they share"):
        of(X[::2]).merge(of(X[1::2]))


def test_check_finds_values_in_another_unit_and_labels_that_stopped():
    X, new = steady(), steady(500, 2000)

    def problems(history, rows):
        return [problem for found in history.check(rows) for problem in found["problems"]]

    for params in ({}, {"keep": 7}):
        history = featurizer(values="amount", **params).fit(X, X.y).partial_fit(new[:25])
        assert problems(history, new) == []
        assert "drift" in problems(history, new.assign(amount=100 * new.amount))[0]
        assert "labels have stopped arriving" in problems(history.partial_fit(new), new)[0]
    frauds = featurizer(default_label=0).fit(X, X.y.where(X.y == 1))
    assert problems(frauds, new) == []
    assert "labels have stopped" in problems(frauds.partial_fit(new), new)[0]


def test_wide_events_grow_in_step():
    """Arrays of different widths get different amounts of spare room."""
    values = {f"v{i}": 1.0 for i in range(40)}
    X = steady(50_000).assign(card=0, **values)
    history = featurizer(values=list(values), features=["sum"], windows="all")
    for start in range(0, len(X), 2500):
        history.partial_fit(X[start : start + 2500])
        assert set(history.transform_one({"card": 0, "shop": 0, "at": 10**6})[:40]) == {
            start + 2500
        }


@pytest.mark.parametrize("call", ["event", "label", "correction"])
def test_an_interrupt_anywhere_leaves_an_event_out_or_in(call):
    X = steady(60)
    start = featurizer(id="tx", values="amount", distinct="amount", features=EVERYTHING).fit(
        X[:59], X.y[:59].where(X.tx < 58)
    )
    row = row_of(X, {"event": 59, "label": 58, "correction": 57}[call])
    queries = X[-9:].assign(at=9)

    def change(history):
        return (history.partial_fit_one if call == "event" else history.add_label_one)(row, 1)

    old, new = start.as_of(queries), change(copy.deepcopy(start)).as_of(queries)
    for stop in count(0, {"event": 7, "label": 5, "correction": 47}[call]):
        history, lines = copy.deepcopy(start), count()
        history.as_of(queries)

        def trace(frame, event, _, stop=stop, lines=lines):
            is_ours = "countwise/history" in Path(frame.f_code.co_filename).as_posix()
            if is_ours and event == "line" and next(lines) == stop:
                raise KeyboardInterrupt
            return trace if is_ours else None

        sys.settrace(trace)
        try:
            change(history)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert any(np.array_equal(history.as_of(queries), f, equal_nan=True) for f in (old, new))
        assert_array_equal(change(history).as_of(queries), new)
    assert stop > 30


def test_a_batch_id_stands_for_its_rows():
    X = steady(20)
    history = featurizer(id=None).partial_fit(X, X.y, batch_id="day")
    with pytest.warns(UserWarning, match="counted before"):
        history.partial_fit(pa.table(X[::-1]), X.y[::-1], batch_id="day")
    with pytest.raises(ValueError, match="used before, for other rows"):
        history.partial_fit(X, 1 - X.y, batch_id="day")


def test_ids_take_at_most_24_bytes(tmp_path):
    X = steady(10_000).assign(tx=lambda X: [str(uuid.UUID(int=i)) for i in X.tx])
    with_ids, without = (featurizer(id=id).fit(X, X.y) for id in ("tx", None))
    assert len(saved(with_ids, tmp_path / "a")) - len(saved(without, tmp_path / "b")) < 17 * len(X)
    ids = countwise.load(tmp_path / "a")._model.table.history.ids
    assert sum(array.nbytes for array in ids.arrays) <= 24 * len(X)


def test_slips_in_the_settings_show_in_the_fit():
    X = steady(100)
    with pytest.raises(ValueError, match="another kind than the labels"):
        featurizer(default_label="ok", classes=None).fit(X, X.y)
    with pytest.raises(ValueError, match="times in 'at' are numbers"):
        featurizer(windows=["7d"]).fit(X, X.y)


def test_labels_cannot_come_without_the_column_of_their_times():
    X = steady(100).assign(reported=lambda X: X["at"] + 9)
    misspelt = featurizer(label_time="reportd")
    unlabelled, empty = clone(misspelt).fit(X), clone(misspelt).fit(X[:0])
    right = featurizer(label="y", label_time="reported").fit(X[:50])
    later = X[50:].rename(columns={"reported": "Reported"})
    for call in (
        lambda: misspelt.fit(X, X.y),
        lambda: misspelt.fit_transform(X, X.y),
        lambda: misspelt.partial_fit_one(row_of(X, 0), 1),
        lambda: empty.partial_fit(X, X.y),
        lambda: unlabelled.partial_fit_one(row_of(X, 0) | {"tx": -1}, 1),
        lambda: unlabelled.add_labels(X, X.y),
        lambda: unlabelled.add_label_one(row_of(X, 0), 1),
        lambda: right.transform(later),
        lambda: right.partial_fit(later),
        lambda: right.partial_fit(later[:1]),
        lambda: right.partial_fit_one(row_of(later, 50)),
        lambda: right.add_labels({"tx": [1, 2]}, [1, 1]),
        lambda: right.add_label_one({"tx": 1, "Reported": 99}, 1),
    ):
        with pytest.raises(ValueError, match=r"no column 'reporte?d'"):
            call()
    before, corrections = right.as_of(X), {"tx": [1, 2], "reported": [None, None]}
    assert not np.array_equal(right.add_labels(corrections, [1, 1]).as_of(X), before, True)


@pytest.mark.parametrize("keep", [None, 7])
@pytest.mark.parametrize("id", ["tx", None])
@pytest.mark.parametrize("times", [[10**6], [-(10**6)], [10**6, -(10**6), 10**9]])
def test_a_stray_time_among_unlabelled_rows_fails_no_other(id, keep, times):
    past, new = steady(), steady(30, 2000).drop(columns="y")
    strays = steady(len(times), 5000).drop(columns="y").assign(card=99, shop=99, at=times)
    history = featurizer(id=id, keep=keep).fit(past, past.y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = history.transform(pd.concat([new, strays]))
    assert_array_equal(found[:30], history.transform(new))
    assert_array_equal(found[30:, 0], 0)
    assert len(caught) == (id is not None or max(times) > 0)
    whole = featurizer(id=id).fit(past, past.y)
    assert_array_equal(history.as_of(strays.assign(card=1)), whole.as_of(strays.assign(card=1)))
    assert_array_equal(history.transform_one(row_of(strays, 0)), whole.as_of(strays)[0])


def test_the_empty_text_is_a_key_just_where_it_is_a_category():
    X, y = {"card": ["", "", None, None], "shop": [1] * 4, "at": range(4)}, [0, 1, 1, 1]
    for strip in (False, True):
        counter = countwise.CountFeaturizer(["card"], strip=strip).fit(X, y)
        is_missing = np.array_equal(*counter.transform(X)[1:3])
        totals = featurizer(id=None, strip=strip, features=["total"]).fit_transform(X)[:2, 0]
        assert is_missing == strip
        assert_array_equal(totals, [np.nan, np.nan] if is_missing else [0, 1])


def test_a_refused_call_leaves_no_key_behind():
    history = featurizer(features=["total"]).fit([EVENT | {"card": "x"}])
    with pytest.raises(ValueError, match="id of another event"):
        history.partial_fit([EVENT | {"tx": 99, "card": "00501"}, EVENT])
    history.partial_fit_one(EVENT | {"tx": 99, "card": 501})
    assert history.transform_one(EVENT | {"card": "501", "at": EVENT["at"] + 1})[0] == 1


def test_the_refusal_of_unlabelled_rows_shows_a_stray_time():
    new = steady(2, 100).drop(columns="y").assign(at=[5000, 5_000_000])
    with pytest.raises(ValueError, match="run from 5000 to 5000000"):
        featurizer(label="y").fit(steady(100)).transform(new)


def test_an_empty_column_of_labels_needs_a_default_label():
    past, new = steady(100), steady(100, 100)
    with pytest.raises(ValueError, match="would have had"):
        featurizer(label="y").fit(past).transform(new.assign(y=np.nan))
    history = featurizer(label="y", default_label=0).fit(past)
    assert_array_equal(history.transform(new.assign(y=np.nan)), history.transform(new.assign(y=0)))


def test_categories_beside_a_history_with_a_label_see_earlier_new_rows():
    X, history = steady(200), featurizer(id=None, label_delay=0, label="y")
    table = countwise.TableFeaturizer(categorical=["shop"], history=history, label="y")
    served = clone(table).fit(X[:100]).transform(X[100:])
    assert_array_equal(served.toarray(), table.fit_transform(X)[100:].toarray())


def test_a_fitted_table_keeps_its_counter_when_its_history_gets_a_label():
    X, history = steady(200), featurizer(id=None, label_delay=0)
    counter = countwise.CountFeaturizer(garbage_bin_threshold=2)
    table = countwise.TableFeaturizer(categorical=["shop"], counter=counter, history=history)
    table.fit(X[:100], X.y[:100]).set_params(counter__garbage_bin_threshold=0)
    table.set_params(history__label="y").partial_fit(X[100:], X.y[100:])
    assert table.counter_ is not None
