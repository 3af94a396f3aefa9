"""The protocol by which workers share a history: state machine replication over a store's log.

Reading. A worker applies the entries that follow its cursor, and only then answers. If the log no
longer has its cursor, it starts again from the snapshot.

Writing. A worker checks an entry against its own copy, appends it, and applies the log up to and
including it. It holds no lock meanwhile, so another's entry may come first and make this one
invalid, as when both use one id. Every copy then refuses it, and its writer raises the error.

Snapshots. Any worker may take one, and any may be killed while it does. Whether one is due follows
from the log alone, so there is no leader and no lease. Snapshots and compaction work on a view of
the history while requests go on, and hold the worker's lock only for short steps.
"""

import atexit
import logging
import os
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakSet, ref

from countwise.core.arrays import Array
from countwise.core.locking import Step, run
from countwise.core.modelfile import State
from countwise.history.compaction import compaction_point
from countwise.history.history import History
from countwise.history.schema import Schema
from countwise.live import entries as log
from countwise.live.entries import Entry, decoded
from countwise.live.replica import LiveModel, Replica, history_of
from countwise.live.snapshots import Manifest, chunks_of, damaged, download, read_manifest
from countwise.live.store import PAGE, RECORDS_TO_DELETE, Cursor, Record, Store, StoreError
from countwise.loading import load_with_checksum

_POLL_SECONDS = 0.2
_PAUSE_SECONDS = 0.003  # between a snapshot's writes, so that requests get their turn
# A snapshot is due when the log since the last is this large, and this share of that one's size.
_SMALLEST_BACKLOG, _BACKLOG_SHARE = 2**18, 0.25
# Its writer is taken for dead after this long, and a second more for so many bytes.
_PATIENCE_SECONDS, _BYTES_A_SECOND = 3, 5e6

_Result = TypeVar("_Result")
_logger = logging.getLogger("countwise.live")
_random = random.Random()  # a program may seed the shared one


class Worker:
    """`wanted` has the parameters to answer with, if not the store's."""

    def __init__(self, store: Store, wanted: LiveModel | None, durable: bool) -> None:
        self._store, self._wanted, self._durable = store, wanted, durable
        self._replica: Replica | None = None  # None if it has to be loaded from the snapshot
        self._cursor, self._origin = Cursor(0, 0), 0
        # In bytes: the snapshot, the log since, and the part of that before the last SNAPSHOT.
        self._snapshot_size = self._backlog = self._claimed_backlog = 0
        self._unscrubbed: int | None = None  # the position of an erasure that is still in the log
        self._claimed_at = 0  # the stamp of a snapshot that somebody is working on
        self._is_closed, self._last_problem = False, ""
        self._thread: threading.Thread | None = None
        self._reset_threading()
        with _REGISTRY_LOCK:
            _WORKERS.add(self)

    # Requests

    def read(self, answer: Callable[..., _Result], *arguments: Any) -> _Result:
        """Answer from a copy that has every change that was acknowledged before this call."""
        with self._lock:
            self._start()
            return answer(self._catch_up(), *arguments)

    def write(self, make_entry: Callable[..., Entry], *arguments: Any) -> None:
        """Record the change that `make_entry(replica, *arguments)` describes."""
        with self._lock:
            self._start()
            replica, is_fresh = self._replica or self._catch_up(), False
            entry = make_entry(replica, *arguments)
            if entry.kind not in (log.EVENT, log.LABEL):  # only those are worth saving a read
                replica, is_fresh = self._catch_up(), True
            while True:
                try:
                    steps = replica.stage(entry)
                except ValueError:
                    if is_fresh:
                        raise
                    steps = []
                if is_fresh and not steps:  # a retry, of what the log has already
                    return
                if steps and self._append(replica, entry, steps):
                    return
                replica, is_fresh = self._catch_up(), True  # an old copy's refusal does not count

    def close(self) -> None:
        """Finish a snapshot that is under way or due, and let go of the store."""
        self._stop.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()
        with self._lock:
            self._is_closed, self._replica = True, None
            self._store.close()

    # Following the log

    def _catch_up(self) -> Replica:
        while True:
            replica = self._replica or self._load()
            records = self._store.read(self._cursor, PAGE)
            if records is None:
                self._lose_place()
                continue
            if records:
                self._replay(replica, records)
            if len(records) < PAGE:
                return replica

    def _replay(self, replica: Replica, records: Sequence[Record]) -> None:
        if records[-1][0] != self._cursor.position + len(records):
            raise damaged(self._store, "its log has a gap")
        self._replica = None  # if this is interrupted, the copy and the cursor may disagree
        try:
            entries = decoded([body for _, _, body in records])
            replica.replay(entries)
            for record, entry in zip(records, entries, strict=True):
                self._backlog += len(record[2])
                if entry.kind not in log.WITH_ROWS:
                    self._note(Cursor(*record[:2]), entry)
            self._cursor = Cursor(*records[-1][:2])
        except (ValueError, LookupError, TypeError) as error:
            raise damaged(self._store, f"its log cannot be read ({error})") from error
        self._replica = replica

    def _append(self, replica: Replica, entry: Entry, steps: Sequence[Step] = ()) -> bool:
        """Log an entry and apply it. Returns False if the log was trimmed under this copy."""
        logged, checked_at = replica.redacted(entry), self._cursor.position
        body = logged.encoded()
        if not (appended := self._store.append(self._cursor, PAGE, _new_stamp(), body)):
            return False
        cursor, missed = appended
        if missed:
            self._replay(replica, missed)
        while (n_missed := cursor.position - 1 - self._cursor.position) > 0:
            if not (records := self._store.read(self._cursor, min(n_missed, PAGE))):
                return False
            self._replay(replica, records)
        self._replica, refusal = None, None
        if steps and logged is entry and cursor.position == checked_at + 1:
            run(steps)
        else:
            try:
                replica.apply(logged)
            except ValueError as error:
                refusal = error
        self._cursor, self._backlog = cursor, self._backlog + len(body)
        if logged.kind not in log.WITH_ROWS:
            self._note(cursor, logged)
        self._replica = replica
        if (self._unscrubbed or 0) > checked_at and replica.redacted(logged) != logged:
            self._append(replica, Entry(log.SCRUB))  # its key was erased while it was on its way
        if refusal is not None:
            raise refusal
        return True

    def _note(self, cursor: Cursor, entry: Entry) -> None:
        """Keep track of what makes a snapshot due."""
        if entry.kind in (log.ERASE, log.SCRUB):
            self._unscrubbed = cursor.position
        if entry.kind == log.ERASE:  # its writer goes on to take a snapshot
            self._claimed_at = cursor.stamp
        elif entry.kind == log.SNAPSHOT:
            self._claimed_at, self._claimed_backlog = cursor.stamp, self._backlog
        elif entry.kind == log.TRIMMED:
            position, self._snapshot_size = entry.X, entry.y
            self._backlog, self._claimed_backlog = self._backlog - self._claimed_backlog, 0
            if self._unscrubbed is None or self._unscrubbed < position:
                self._unscrubbed, self._claimed_at = None, 0

    def _load(self) -> Replica:
        manifest, file = download(self._store)
        self._require_same_store(manifest)
        try:
            stored: Any = load_with_checksum(f"the snapshot in {self._store.name}", file)[0]
        except ValueError as error:
            raise StoreError(str(error)) from error
        replica = Replica(stored, self._wanted)
        self._origin, self._cursor = manifest.origin, manifest.cursor
        self._snapshot_size, self._backlog, self._claimed_backlog = manifest.size, 0, 0
        self._unscrubbed, self._claimed_at = manifest.unscrubbed, manifest.cursor.stamp
        self._replica = replica
        return replica

    def _lose_place(self) -> None:
        """The log lacks the cursor. That is in order only if a later snapshot has replaced it."""
        self._require_same_store(manifest := read_manifest(self._store))
        if manifest.cursor == self._cursor:
            raise damaged(self._store, "its log is missing")
        if manifest.cursor.position <= self._cursor.position:
            problem = f"{self._store.name} has lost events that it had acknowledged."
            if self._durable:
                raise StoreError(f"{problem} Connect again to go on without them.")
            _logger.warning("%s Going on without them.", problem)
        self._replica = None

    def _require_same_store(self, manifest: Manifest) -> None:
        if self._origin not in (0, manifest.origin):
            raise StoreError(f"{self._store.name} holds another history now. Connect again.")

    # Snapshots

    def seed(self, model: LiveModel) -> None:
        """Make a model the first snapshot of an empty store. Of several that try, one succeeds."""
        if self._locked(self._store.manifest) is None:
            cursor = Cursor(0, _new_stamp())
            history = history_of(model).table.history
            self._upload(model.encoded(False), _manifest_of(history, cursor.stamp, cursor, None))

    def snapshot(self) -> None:
        """Store the model as it is now, and delete the log that this makes needless.

        The entry SNAPSHOT tells other workers that the job is taken, and with a time it has every
        copy compact. TRIMMED tells them that it is done; without it one of them will do it again.
        """
        with self._snapshot_lock:
            if (until := compaction_point(*self.read(_times_and_schema))) is not None:
                self._locked(self._mark, Entry(log.SNAPSHOT, until))
            self._compact()
            with self._lock:  # it is taken at this worker's own entry, so no other has its name
                replica = self._mark(Entry(log.SNAPSHOT))
                encoded = replica.frozen(replica.stored, canonical=False)
                place = self._origin, self._cursor, self._unscrubbed
                previous = read_manifest(self._store).cursor
            state, history = encoded()
            manifest = _manifest_of(history, *place)
            del encoded, history
            published, position = self._upload(state, manifest), manifest.cursor.position
            del state
            self._require_same_store(published)
            if published.cursor.position < position:
                raise StoreError(f"{self._store.name} lost a snapshot while it was being written.")
            # Workers that lag a little are spared a reload, unless the log has an erased key.
            kept = position if manifest.unscrubbed else min(previous.position, position)
            while not self._locked(self._store.trim, kept, RECORDS_TO_DELETE):
                time.sleep(_PAUSE_SECONDS)
            if manifest.unscrubbed:
                self._scrub()
            self._locked(self._mark, Entry(log.TRIMMED, position, published.size))

    def _compact(self) -> None:
        """Do the work of any compaction that the log has asked for."""
        with self._compaction_lock:
            replica: Replica = self.read(lambda replica: replica)
            if (compaction := replica.compaction) is not None:
                prepared = compaction.prepared(replica.history.recipe)
                with self._lock:
                    if replica is self._replica:
                        self._replica = None  # if this is interrupted, the copy is unfinished
                        replica.adopt(compaction, prepared)
                        self._replica = replica

    def _scrub(self) -> None:
        deadline = time.monotonic() + self._store.timeout
        while not self._locked(self._store.scrub):
            if time.monotonic() > deadline:
                raise StoreError(
                    f"The keys are erased, but the files of {self._store.name} have traces of them "
                    "until another program stops reading it."
                )
            time.sleep(_POLL_SECONDS)

    def _mark(self, entry: Entry) -> Replica:
        while not self._append(replica := self._catch_up(), entry):
            pass
        return replica

    def _upload(self, state: State, manifest: Manifest) -> Manifest:
        """Returns the manifest of the published snapshot, which may be another worker's."""
        store, cursor, sizes = self._store, manifest.cursor, []
        try:
            for index, chunk in enumerate(chunks_of(state)):
                if not self._locked(store.put_chunk, cursor, index, chunk):
                    break
                sizes.append(len(chunk))
                time.sleep(_PAUSE_SECONDS)
            else:
                manifest = manifest._replace(size=sum(sizes), n_chunks=len(sizes))
                self._locked(store.publish, cursor, len(sizes), manifest.encoded())
        finally:
            with suppress(StoreError):  # a full store needs the room
                self._discard(cursor)
        self._discard(cursor)  # an erasure must not pass for done if that has failed
        return self._locked(read_manifest, store)

    def _discard(self, snapshot: Cursor) -> None:
        while not self._locked(self._store.discard, snapshot):
            time.sleep(_PAUSE_SECONDS)

    def _is_snapshot_due(self) -> bool:
        limit = max(_SMALLEST_BACKLOG, _BACKLOG_SHARE * self._snapshot_size)
        patience = _PATIENCE_SECONDS + self._snapshot_size / _BYTES_A_SECOND
        is_claimed = abs(time.time_ns() - self._claimed_at) < patience * 1e9
        return (self._backlog > limit or self._unscrubbed is not None) and not is_claimed

    def _locked(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        with self._lock:
            return function(*arguments)

    # The background thread, and forks

    def maintain(self, is_closing: bool) -> None:
        """Follow the log while there are no requests, and take a snapshot if one is due."""
        try:
            if not is_closing:
                self.read(Replica.prepare)
                self._compact()
            if self._is_snapshot_due() and not self._snapshot_lock.locked():
                self.snapshot()
        except Exception as error:
            if str(error) != self._last_problem:
                _logger.warning("Background work has failed, and will be tried again: %s", error)
            self._last_problem, self._claimed_at = str(error), time.time_ns()
        else:
            self._last_problem = ""

    def _start(self) -> None:
        if self._is_closed:
            raise ValueError(f"The connection to {self._store.name} is closed.")
        if self._thread is None:
            self._thread = threading.Thread(
                target=_maintain, args=(ref(self), self._stop), name="countwise.live", daemon=True
            )
            self._thread.start()

    def _reset_threading(self) -> None:
        self._lock, self._snapshot_lock = threading.RLock(), threading.Lock()
        self._compaction_lock, self._stop, self._thread = threading.Lock(), threading.Event(), None

    def before_fork(self) -> None:
        """A child must find the copy between two changes, and must not inherit a connection."""
        self._lock.acquire()
        self._store.close()

    def after_fork(self, is_child: bool) -> None:
        if is_child:
            self._reset_threading()
        else:
            self._lock.release()


def _maintain(reference: "ref[Worker]", stop: threading.Event) -> None:
    """It holds the worker only while it works, so that one that was dropped can be freed."""
    while True:
        is_closing = stop.wait(_POLL_SECONDS)
        if (worker := reference()) is not None:
            worker.maintain(is_closing)
        if worker is None or is_closing:
            return
        del worker


def _times_and_schema(replica: Replica) -> tuple[Array, Schema]:
    """Times are only appended, so another thread may read these."""
    history = replica.history.table.history
    return history.events.times, history.schema


def _new_stamp() -> int:
    return time.time_ns() ^ _random.getrandbits(20)


def _manifest_of(history: History, origin: int, cursor: Cursor, unscrubbed: int | None) -> Manifest:
    last = history.clock.shown(history.latest) if history.clock and history.latest else None
    return Manifest(origin, cursor, 0, 0, unscrubbed, history.n_events, history.schema.time, last)


_WORKERS: WeakSet[Worker] = WeakSet()
_REGISTRY_LOCK = threading.RLock()
_forking: list[Worker] = []


def _before_fork() -> None:
    _REGISTRY_LOCK.acquire()
    for worker in list(_WORKERS):
        worker.before_fork()
        _forking.append(worker)


def _after_fork(is_child: bool) -> None:
    _random.seed()
    while _forking:
        _forking.pop().after_fork(is_child)
    _REGISTRY_LOCK.release()


@atexit.register
def _close_all() -> None:
    for worker in list(_WORKERS):
        worker.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(is_child=False),
        after_in_child=lambda: _after_fork(is_child=True),
    )
