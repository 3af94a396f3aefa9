"""Opening a store by its address, and looking into it without loading its model."""

import re
from datetime import datetime, timezone
from typing import Any, NamedTuple

from countwise.core.atomic import PathLike
from countwise.live import entries as log
from countwise.live.snapshots import Manifest, damaged, read_manifest
from countwise.live.sqlite_store import SqliteStore
from countwise.live.store import PAGE, Cursor, Store

_URL = re.compile(r"\s*[A-Za-z+]{2,}:/|.*://")  # a mistyped one must not be shown as a path


def open_store(address: PathLike, durable: bool, timeout: float, create: bool) -> Store:
    if address in ("", ":memory:") or str(address).startswith("sqlite:"):
        raise ValueError("A store is the plain path of an SQLite file, or a redis:// URL.")
    if isinstance(address, str) and _URL.match(address):
        from countwise.live.redis_store import RedisStore

        return RedisStore(address, durable, timeout)
    return SqliteStore(address, durable, timeout, create)


class Status(NamedTuple):
    size: int
    snapshot: Manifest
    n_entries: int  # since the snapshot
    last_event: Any  # the time of the one that was logged last, or else of the snapshot's latest
    last_write: int  # the stamp of the last change


def status_of(store: Store) -> Status:
    manifest = read_manifest(store)
    cursor, n_entries, last_event = manifest.cursor, 0, manifest.last_event
    while records := store.read(cursor, PAGE):
        cursor = Cursor(*records[-1][:2])
        for kind, X, _ in log.decoded(body for _, _, body in records):
            n_entries += kind not in (log.SCRUB, log.SNAPSHOT, log.TRIMMED)
            if kind == log.EVENT:
                last_event = X[manifest.time_column]
            elif kind == log.EVENTS and X[manifest.time_column]:
                last_event = X[manifest.time_column][-1]
    if records is not None:
        return Status(store.size(), manifest, n_entries, last_event, cursor.stamp)
    if read_manifest(store) == manifest:
        raise damaged(store, "its log is missing")
    return status_of(store)


def shown(stamp: int) -> str:
    return f"{datetime.fromtimestamp(stamp / 1e9, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
