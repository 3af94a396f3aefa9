"""What a live history needs of a database: an ordered log, and room for one snapshot.

A store knows nothing of what the bytes mean. It serves one thread at a time, and connects on first
use and again after `close`. Each call happens whole or not at all.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

FORMAT = 1
PAGE = 10_000  # the records that one call should read
# Deleting holds up every writer, so one call deletes only this many records or chunks.
RECORDS_TO_DELETE, CHUNKS_TO_DELETE = 1000, 2


class StoreError(OSError):
    """The store is unreachable, full, empty, unsafe or damaged.

    A change that raised it may or may not have been recorded. Repeating the call is safe.

    Examples
    --------
    >>> import countwise.live
    >>> try:
    ...     countwise.live.connect("nowhere.db")
    ... except countwise.live.StoreError as error:
    ...     print(error)
    nowhere.db holds no live history. To start one, pass a fitted model to connect.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)


class Cursor(NamedTuple):
    """A place in the log. The stamp tells it from the same place in a log that was lost."""

    position: int  # they count up from 0, without gaps
    stamp: int  # when the entry was written, in nanoseconds whose last digits are random


Record = tuple[int, int, bytes]  # a cursor's two fields, and a body that has no line break


class Store(ABC):
    name: str  # for messages, so without a password
    timeout: float  # in seconds

    # The log

    @abstractmethod
    def read(self, after: Cursor, limit: int) -> list[Record] | None:
        """The records that follow a cursor, or None if the log does not have that cursor."""

    @abstractmethod
    def append(
        self, after: Cursor, limit: int, stamp: int, body: bytes
    ) -> tuple[Cursor, list[Record]] | None:
        """Add a record at the end, unless the log does not have the cursor `after`.

        Returns its cursor and, if that saves a round trip, the first records that follow `after`.
        """

    @abstractmethod
    def trim(self, before: int, limit: int) -> bool:
        """Delete some of the records before a position. Returns whether that was the last."""

    @abstractmethod
    def scrub(self) -> bool:
        """Overwrite what is left of deleted data. Returns False if a reader is in the way."""

    # Snapshots, each named by the cursor up to which it has applied the log

    @abstractmethod
    def manifest(self) -> bytes | None:
        """That of the published snapshot, or None if the store is empty."""

    @abstractmethod
    def put_chunk(self, snapshot: Cursor, index: int, data: bytes) -> bool:
        """Store a piece of a snapshot, unless one that is as new has been published."""

    @abstractmethod
    def get_chunk(self, snapshot: Cursor, index: int) -> bytes | None: ...

    @abstractmethod
    def publish(self, snapshot: Cursor, n_chunks: int, manifest: bytes) -> bool:
        """Replace the snapshot, if this one is newer, is complete and has its cursor in the log.

        One at position 0 starts the log of an empty store.
        """

    @abstractmethod
    def discard(self, snapshot: Cursor) -> bool:
        """Delete some unpublished chunks, of this snapshot or older. Returns True when done."""

    @abstractmethod
    def size(self) -> int:
        """The bytes that it takes on disk, or in a server's memory."""

    @abstractmethod
    def close(self) -> None: ...

    def empty(self) -> StoreError:
        return StoreError(
            f"{self.name} holds no live history. To start one, pass a fitted model to connect."
        )
