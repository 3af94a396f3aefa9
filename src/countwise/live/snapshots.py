"""Snapshots: a model file, stored in chunks so that no single write holds up the workers."""

import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from countwise.core import modelfile
from countwise.core.modelfile import State
from countwise.live.store import FORMAT, Cursor, Store, StoreError

_CHUNK_SIZE = 2**18


class Manifest(NamedTuple):
    """What a store says about its snapshot."""

    origin: int  # the stamp of the store's first snapshot, which tells it from other stores
    cursor: Cursor
    size: int
    n_chunks: int
    unscrubbed: int | None  # the position of an erasure that the log may still have
    n_events: int
    time_column: str
    last_event: str | None  # its time

    def encoded(self) -> bytes:
        return json.dumps({"format": FORMAT} | self._asdict()).encode()


def read_manifest(store: Store) -> Manifest:
    if (text := store.manifest()) is None:
        raise store.empty()
    try:
        fields: dict[str, Any] = json.loads(text)
        if (version := fields.pop("format")) != FORMAT:
            raise StoreError(
                f"{store.name} has format version {version}, and this countwise reads only "
                f"version {FORMAT}. If a newer release wrote it, upgrade countwise."
            )
        fields["cursor"] = Cursor(*fields["cursor"])
        return Manifest(**fields)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(store, "the description of its snapshot is malformed") from error


def chunks_of(state: State) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in modelfile.serialized(state):
        for start in range(0, len(piece), _CHUNK_SIZE):
            chunk += piece[start : start + _CHUNK_SIZE]
            if len(chunk) >= _CHUNK_SIZE:
                yield bytes(chunk)
                chunk.clear()
    yield bytes(chunk)


def download(store: Store) -> tuple[Manifest, io.BytesIO]:
    """The published snapshot. It starts over if a newer one replaces it on the way."""
    while True:
        manifest, file = read_manifest(store), io.BytesIO()
        for index in range(manifest.n_chunks):
            if (chunk := store.get_chunk(manifest.cursor, index)) is None:
                break
            file.write(chunk)
        else:
            file.seek(0)
            return manifest, file
        if read_manifest(store) == manifest:
            raise damaged(store, "a part of its snapshot is missing")


def damaged(store: Store, problem: str) -> StoreError:
    return StoreError(
        f"{store.name} is damaged: {problem}. Restore it from a backup, or start a new store from "
        "a saved model."
    )
