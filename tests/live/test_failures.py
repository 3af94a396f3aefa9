"""Stores that are down, full, emptied, unsafe or foreign, and workers that fork."""

import json
import os
import shutil
import sqlite3
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from live.payments import assert_same, fitted, payment, payments, status, stored_bytes

from countwise.live import StoreError

posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs fork and flock.")


def assert_every_call_fails(live, message):
    calls = [lambda: live.transform_one(payment(99)), lambda: live.partial_fit_one(payment(99))]
    for call in [*calls, lambda: live.partial_fit_one(payment(1)), live.snapshot]:
        with pytest.raises(StoreError, match=message):
            call()


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_go_on_with_their_parent(store, connect):
    live, children = connect(store, fitted(), durable=False), []
    for start in range(10, 14):
        if not (child := os.fork()):
            try:
                for row in payments(start, 300, 5):
                    live.partial_fit_one(row)
                live.snapshot()
                live.close()
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)
        children.append(child)
    for row in payments(14, 300, 5):
        live.partial_fit_one(row)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
    assert_same(live, fitted(payments(300)), 300)


def test_ctrl_c_at_any_line_of_a_write_leaves_a_worker_right(store, connect):
    live, number = connect(store, fitted(), durable=False), 10
    other = connect(store, durable=False)

    def interrupt(frame, event, _):
        nonlocal n_lines
        if f"countwise{os.sep}live" not in frame.f_code.co_filename:
            return None
        # A `with` statement's own line, and a last `finally`, are where no signal is handled.
        if event == "line" and frame.f_code.co_name not in ("write", "in_turn"):
            n_lines -= 1
            if n_lines < 0:
                raise KeyboardInterrupt
        return interrupt

    n_lines = -1
    while n_lines < 0:
        other.partial_fit_one(payment(number))
        n_lines, tracer = number - 10, sys.gettrace()
        sys.settrace(interrupt)
        try:
            live.partial_fit_one(payment(number + 1))
        except KeyboardInterrupt:
            live.partial_fit_one(payment(number + 1))
        finally:
            sys.settrace(tracer)
        number += 2
    assert number > 60
    assert_same(live, fitted(payments(number)), number)


# SQLite


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.db"


def execute(path, query, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query, values).fetchall()


def test_a_full_disk_refuses_changes_and_loses_nothing(path, connect):
    live = connect(path, fitted())
    with live._worker._lock:
        live._worker._store._db.execute("PRAGMA max_page_count = 1")  # as many as it has
        with pytest.raises(StoreError, match="full"):
            for number in range(10, 1000):
                live.partial_fit_one(payment(number))
        with pytest.raises(StoreError, match="full"):
            live.snapshot()
        assert_same(live, fitted(payments(number)), number)
        live._worker._store._db.execute("PRAGMA max_page_count = 1000000")
    live.partial_fit_one(payment(number))
    assert_same(connect(path), fitted(payments(number + 1)), number + 1)


@pytest.mark.parametrize(("durable", "level"), [(True, 2), (False, 1)])
def test_a_durable_commit_is_synchronous(path, connect, durable, level):
    db = connect(path, fitted(), durable=durable)._worker._store._db
    assert db.execute("PRAGMA synchronous").fetchone() == (level,)
    assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@posix
def test_a_write_times_out_while_the_file_is_locked(path, connect):
    import fcntl

    live = connect(path, fitted(), timeout=0.05)
    with closing(sqlite3.connect(path)) as db, pytest.raises(StoreError, match="locked"):
        db.execute("BEGIN IMMEDIATE")
        live.partial_fit_one(payment(10))
    with Path(f"{path}-lock").open() as file, pytest.raises(StoreError, match="locked"):
        fcntl.flock(file, fcntl.LOCK_EX)
        live.partial_fit_one(payment(10))
    assert_same(live, fitted(), 11)


def test_an_erasure_says_when_a_reader_keeps_traces(path, connect):
    live = connect(path, fitted(), timeout=0.1).partial_fit_one(payment(10, card="erased-card"))
    with closing(sqlite3.connect(path)) as db:
        db.execute("BEGIN").execute("SELECT * FROM log").fetchall()
        with pytest.raises(StoreError, match="traces"):
            live.forget_keys("card", "erased-card")
        live.partial_fit_one(payment(11))
    live.snapshot()
    assert b"erased-card" not in stored_bytes(str(path))


def test_a_deleted_or_replaced_file_is_noticed(path, connect):
    live = connect(path, fitted())
    for file in path.parent.iterdir():
        file.unlink()
    assert_every_call_fails(live, "holds no live history")
    connect(path, fitted())
    assert_every_call_fails(live, "holds another history")


def test_workers_notice_a_new_lock_file(path, connect):
    old = connect(path, fitted(), durable=False).partial_fit_one(payment(10))
    Path(f"{path}-lock").unlink()
    new = connect(path, durable=False)
    for number, (writer, reader) in enumerate([(new, old), (old, new)] * 2, 11):
        writer.partial_fit_one(payment(number))
        assert_same(reader, fitted(payments(number + 1)), number + 1)


def test_other_files_are_left_alone(path, connect):
    execute(path, "CREATE TABLE customers (name)")
    (text := path.with_name("events.csv")).write_text("tx,card\n" * 100)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    for file, message in ((path, "another program's"), (text, "not a database")):
        with pytest.raises(StoreError, match=message):
            connect(file, fitted())
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("UPDATE chunks SET data = substr(data, 1, 999)", "checksum does not match"),
        ("DELETE FROM chunks", "part of its snapshot is missing"),
        ("DELETE FROM log", "log is missing"),
        ("DELETE FROM log WHERE position = 1", "log has a gap"),
        ("UPDATE log SET body = x'5b' WHERE position = 1", "log cannot be read"),
        ("""UPDATE log SET body = CAST('["merge",1,2]' AS BLOB)""", "unknown kind 'merge'"),
        ("UPDATE snapshot SET manifest = x'5b5d'", "malformed"),
        (f"UPDATE snapshot SET manifest = '{json.dumps({'format': 2})}'", "format version 2"),
    ],
)
def test_damage_is_named(path, connect, damage, message):
    connect(path, fitted()).partial_fit_one(payment(10)).partial_fit_one(payment(11)).close()
    execute(path, damage)
    with pytest.raises(StoreError, match=message):
        connect(path)


def test_a_store_of_format_1_opens(path, connect):
    """The fixture is a snapshot of 20 events, and then a log with every kind of change."""
    shutil.copy(Path(__file__).parent.parent / "fixtures" / "live-1.db", path)
    expected = fitted(payments(39), {3: 1, 21: 0, 22: 1}).forget_keys("card", "card-4")
    assert_same(connect(path), expected, 40)


# Redis


def test_a_restart_of_redis_loses_nothing(server, connect):
    live = connect(server.url, fitted()).partial_fit(payments(10, 20))
    server.restart()
    live.partial_fit_one(payment(20))
    server.kill()
    assert_every_call_fails(live, "Cannot use unix://")
    server.start()
    for worker in (live, connect(server.url)):
        assert_same(worker, fitted(payments(21)), 21)


def test_a_flush_is_noticed(server, connect):
    live = connect(server.url, fitted())
    server.client.flushall()
    assert_every_call_fails(live, "holds no live history")
    connect(server.url, fitted())
    assert_every_call_fails(live, "holds another history")
    assert status(server.url).n_entries == 0


@pytest.mark.parametrize(
    ("key", "message"), [("log", "its log is missing"), ("state", "holds no live history")]
)
def test_an_evicted_key_is_noticed(server, connect, key, message):
    live = connect(server.url, fitted(), durable=False).partial_fit_one(payment(10))
    server.client.delete(f"countwise:{key}")
    with pytest.raises(StoreError, match=message):
        connect(server.url)
    with pytest.raises(StoreError):
        live.partial_fit_one(payment(11))


@pytest.mark.parametrize("durable", [True, False])
def test_a_log_that_lost_its_end_is_noticed(server, connect, durable, caplog):
    """As after a failover. Other events have taken the positions of the lost ones."""
    live = connect(server.url, fitted(), durable=durable)
    backup = {key: server.client.dump(key) for key in server.client.scan_iter()}
    with live._worker._lock:
        live.partial_fit_one(payment(10))
        for key, value in backup.items():
            server.client.restore(key, 0, value, replace=True)
        connect(server.url).partial_fit_one(payment(11)).partial_fit_one(payment(12))
    if durable:
        assert_every_call_fails(live, "lost events that it had acknowledged")
    else:
        assert_same(live, fitted(payments(10) + payments(11, 13)), 13)
        assert "lost events" in caplog.text


def test_a_full_redis_refuses_changes_and_still_answers(server, connect):
    live = connect(server.url, fitted())
    server.client.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory"):
        live.partial_fit_one(payment(10))
    assert_same(live, fitted(), 11)
    server.client.config_set("maxmemory", 0)
    assert_same(live.partial_fit_one(payment(10)), fitted(payments(11)), 11)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["--appendonly", "no"], "appendonly is no, and must be yes"),
        (["--appendfsync", "everysec"], "appendfsync is everysec"),
        (["--no-appendfsync-on-rewrite", "yes"], "no-appendfsync-on-rewrite is yes"),
        (["--maxmemory-policy", "allkeys-lru"], "maxmemory-policy is allkeys-lru"),
        (["--rename-command", "CONFIG", ""], "does not let CONFIG GET"),
    ],
)
def test_an_unsafe_redis_needs_consent(server, connect, settings, message):
    live = connect(server.url, fitted())
    server.restart(*settings)
    assert_every_call_fails(live, f"{message}.*durable=False")
    with pytest.raises(StoreError, match=message):
        connect(server.url, fitted())
    assert_same(connect(server.url, fitted(), durable=False), fitted(), 10)


@pytest.mark.parametrize(
    "url",
    [
        "unix://:hunter2@{socket}",
        "unix://{socket}?password=hunter2",
        "unix://ann:hunter2@{socket}-absent",
        "unix://:hunter2/x@{socket}",
        "unix://:hunter2#x@{socket}",
        "unix://{socket}?password=a&hunter2=b",
        "unix:/:hunter2@{socket}",
        "uinx://:hunter2@{socket}",
    ],
)
def test_no_message_shows_a_password(server, connect, run, url):
    url = url.format(socket=server.socket)
    server.client.config_set("requirepass", "right")
    with pytest.raises((StoreError, ValueError)) as caught:
        connect(url, fitted())
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "hunter2" not in run("status", url, code=1).err


def test_a_password_is_used(server, connect, run):
    server.client.config_set("requirepass", "hunter@2")
    url = f"unix://:hunter%402@{server.socket}"
    assert_same(connect(url, fitted()), fitted(), 10)
    assert "hunter" not in run("status", url).out
