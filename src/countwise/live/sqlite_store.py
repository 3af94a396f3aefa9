"""A store in an SQLite file, for the workers of one machine.

In WAL mode readers never wait for the writer, and `synchronous=FULL` puts each commit on disk
before it returns. Writers take turns by a lock on a file of their own, for two reasons. SQLite's
own wait sleeps for up to 100 ms at a time, and before version 3.51.3 a checkpoint that runs beside
another connection's write can damage the database.

That file is also shared memory, which holds the stamp of the log's last record, or 0 while that is
in doubt. A worker that has applied that record needs no query to know that it is up to date.
"""

import mmap
import os
import sqlite3
import sys
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from countwise.core.atomic import PathLike
from countwise.live.store import CHUNKS_TO_DELETE, Cursor, Record, Store, StoreError

if sys.platform != "win32":
    import fcntl

_APPLICATION_ID = int.from_bytes(b"CWLV", "big")
_PAGE_SIZE = 4096
# A chunk's padding moves all its data to pages of its own, which are zeroed when it is deleted.
_TABLES = f"""
    BEGIN IMMEDIATE;
    PRAGMA application_id = {_APPLICATION_ID};
    CREATE TABLE log (position INTEGER PRIMARY KEY, stamp INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE chunks (
        position INTEGER, stamp INTEGER, number INTEGER, padding BLOB, data BLOB NOT NULL,
        PRIMARY KEY (position, stamp, number)
    );
    CREATE TABLE snapshot (position INTEGER, stamp INTEGER, manifest BLOB NOT NULL);
    COMMIT;
"""
_IS_LOGGED = "EXISTS (SELECT 1 FROM log WHERE position = ?1 AND stamp = ?2)"
_IS_NEWER = "NOT EXISTS (SELECT 1 FROM snapshot WHERE position >= ?1)"
_READ = """SELECT position, stamp, CASE WHEN position > ?1 THEN body END
    FROM log WHERE position >= ?1 ORDER BY position LIMIT ?2"""
_APPEND = f"INSERT INTO log (stamp, body) SELECT ?3, ?4 WHERE {_IS_LOGGED}"
_DISCARD = f"""DELETE FROM chunks WHERE rowid IN (
    SELECT rowid FROM chunks WHERE (position < ?1 OR position = ?1 AND stamp = ?2)
    AND (position, stamp) NOT IN (SELECT position, stamp FROM snapshot) LIMIT {CHUNKS_TO_DELETE})"""
# A writer asks for the lock more often the longer it has waited, so that it is not starved.
_FIRST_PAUSE, _SHORTEST_PAUSE = 0.001, 0.0001
# A worker trusts its lock file for this long. Whoever makes a new one waits until all have noticed.
_LEASE_SECONDS = 0.01

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _connected(*, writes: bool) -> Callable[[_Method], _Method]:
    """Run a method with the database open and, if it writes, with the writers' lock."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def call(store: "SqliteStore", *arguments: Any) -> Any:
            try:
                store.open()
                return (
                    store.in_turn(method, store, *arguments)
                    if writes
                    else method(store, *arguments)
                )
            except StoreError:
                raise
            except (sqlite3.Error, OSError) as error:
                reason = getattr(error, "strerror", None) or error
                raise StoreError(f"Cannot use {store.name}: {reason}.") from error

        return cast(_Method, call)

    return decorate


class SqliteStore(Store):
    _db: sqlite3.Connection
    _lock_file: BinaryIO
    _head: memoryview

    def __init__(self, path: PathLike, durable: bool, timeout: float, create: bool) -> None:
        self.name, self._path = os.fspath(path), os.path.realpath(path)
        self._durable, self.timeout, self._create = durable, timeout, create
        self._inode: int | None = None  # of the file, while it is open
        self._trusted_until = 0.0

    def read(self, after: Cursor, limit: int) -> list[Record] | None:
        if time.monotonic() < self._trusted_until and self._head[0] in (0, after.stamp):
            if self._inode != _inode_of(self._path):
                self.close()
            elif self._head[0] == after.stamp:
                return []
        return self._read(after, limit)

    @_connected(writes=False)
    def _read(self, after: Cursor, limit: int) -> list[Record] | None:
        rows = self._db.execute(_READ, (after.position, limit + 1)).fetchall()
        if not rows or rows[0][:2] != after:
            return None
        return rows[1:]

    @_connected(writes=True)
    def append(
        self, after: Cursor, limit: int, stamp: int, body: bytes
    ) -> tuple[Cursor, list[Record]] | None:
        self._head[0] = 0
        done = self._db.execute(_APPEND, (*after, stamp, body))
        if not done.rowcount:
            return None
        self._head[0] = 0 if sys.platform == "win32" else stamp  # it needs the writers' lock
        return Cursor(done.lastrowid or 0, stamp), []

    @_connected(writes=True)
    def trim(self, before: int, limit: int) -> bool:
        query = "DELETE FROM log WHERE position < min(?, (SELECT min(position) FROM log) + ?)"
        return self._db.execute(query, (before, limit)).rowcount < limit

    @_connected(writes=True)
    def scrub(self) -> bool:
        """`secure_delete` zeroes deleted rows and freed pages, which leaves two kinds of copy.

        A page that is still in use may have old rows in its free space, so the log is made anew.
        And the WAL has earlier versions of pages, so it is emptied.
        """
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            rows = db.execute("SELECT * FROM log").fetchall()
            db.execute("DELETE FROM log")
            db.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)
        self._db.execute("PRAGMA busy_timeout = 50")  # all writers wait while it waits for readers
        try:
            return not self._value("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {round(1000 * self.timeout)}")

    @_connected(writes=False)
    def manifest(self) -> bytes | None:
        return self._value("SELECT manifest FROM snapshot")

    @_connected(writes=True)
    def put_chunk(self, snapshot: Cursor, index: int, data: bytes) -> bool:
        values = f"?1, ?2, ?3, zeroblob({_PAGE_SIZE}), ?4"
        query = f"INSERT INTO chunks SELECT {values} WHERE {_IS_NEWER}"
        return self._db.execute(query, (*snapshot, index, data)).rowcount > 0

    @_connected(writes=False)
    def get_chunk(self, snapshot: Cursor, index: int) -> bytes | None:
        query = "SELECT data FROM chunks WHERE position = ? AND stamp = ? AND number = ?"
        return self._value(query, *snapshot, index)

    @_connected(writes=True)
    def publish(self, snapshot: Cursor, n_chunks: int, manifest: bytes) -> bool:
        is_whole = "(SELECT count(*) FROM chunks WHERE position = ?1 AND stamp = ?2) = ?3"
        query = f"SELECT {_IS_NEWER} AND {is_whole} AND (?1 = 0 OR {_IS_LOGGED})"
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            if not self._value(query, *snapshot, n_chunks):
                return False
            db.execute("INSERT OR IGNORE INTO log VALUES (?, ?, x'')", snapshot)
            db.execute("DELETE FROM snapshot")
            db.execute("INSERT INTO snapshot VALUES (?, ?, ?)", (*snapshot, manifest))
        return True

    @_connected(writes=True)
    def discard(self, snapshot: Cursor) -> bool:
        return self._db.execute(_DISCARD, snapshot).rowcount < CHUNKS_TO_DELETE

    def size(self) -> int:
        files = (Path(self._path + suffix) for suffix in ("", "-wal"))
        return sum(file.stat().st_size for file in files if file.exists())

    def close(self) -> None:
        self._inode, self._trusted_until = None, 0.0
        vars(self).pop("_head", None)
        for name in ("_db", "_lock_file"):
            if name in vars(self):
                vars(self).pop(name).close()

    def open(self) -> None:
        """SQLite would go on with a file that was deleted or replaced, unseen by new workers."""
        if (now := time.monotonic()) < self._trusted_until:
            return
        if self._inode is None or (self._inode, self._lock_inode) != self._inodes():
            self._reopen()
        self._trusted_until = now + _LEASE_SECONDS

    def _inodes(self) -> tuple[int | None, int | None]:
        return _inode_of(self._path), _inode_of(self._path + "-lock")

    def _reopen(self) -> None:
        self.close()
        if not self._create and _inode_of(self._path) is None:
            raise self.empty()
        self._db = sqlite3.connect(
            self._path, self.timeout, isolation_level=None, check_same_thread=False
        )
        is_ours = self._is_ours()
        self._open_lock_file()
        self._db.executescript(
            f"""PRAGMA synchronous = {"FULL" if self._durable else "NORMAL"};
            PRAGMA fullfsync = ON;  -- macOS does not reach the disk without it
            PRAGMA secure_delete = ON;
            PRAGMA journal_size_limit = {2**23};"""
        )
        if not is_ours:
            self.in_turn(self._create_tables)
        self._inode, self._create = _inode_of(self._path), False

    def _open_lock_file(self) -> None:
        self._lock_file = file = Path(self._path + "-lock").open("a+b", buffering=0)  # noqa: SIM115
        status = os.fstat(file.fileno())
        if status.st_size < 8:
            time.sleep(_LEASE_SECONDS)
            file.write(bytes(8))
        self._lock_inode = status.st_ino
        self._head = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        self._head[0] = 0  # after a power cut it may be older than the log

    def in_turn(self, write: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function while no other worker writes. A killed worker's lock is released."""
        if sys.platform == "win32":
            return write(*arguments)
        try:
            if not self._try_lock():
                self._wait_for_lock()
            return write(*arguments)
        finally:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    def _wait_for_lock(self) -> None:
        """Waiting in `flock` could not time out."""
        deadline, pause = time.monotonic() + self.timeout, _FIRST_PAUSE
        while not self._try_lock():
            if time.monotonic() > deadline:
                raise StoreError(f"{self.name} has been locked for {self.timeout:g} s.")
            time.sleep(pause)
            pause = max(0.8 * pause, _SHORTEST_PAUSE)

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _is_ours(self) -> bool:
        """False for an empty database that may be made a store. Any other is refused."""
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        application, n_tables = self._db.execute(query).fetchone()
        if application == _APPLICATION_ID:
            return True
        if application or n_tables:
            raise StoreError(f"{self.name} is another program's database. Pick another name.")
        if not self._create:
            raise self.empty()
        return False

    def _create_tables(self) -> None:
        if self._is_ours():
            return
        self._db.execute(f"PRAGMA page_size = {_PAGE_SIZE}")
        if self._value("PRAGMA journal_mode = WAL") != "wal":
            raise StoreError(f"SQLite cannot use its WAL mode for {self.name}. Use a local disk.")
        self._db.executescript(_TABLES)

    def _value(self, query: str, *values: Any) -> Any:
        rows = self._db.execute(query, values).fetchall()
        return rows[0][0] if rows else None


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116
    except OSError:
        return None
