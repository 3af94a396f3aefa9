"""One writer at a time for a model file, among threads, processes and users."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from countwise.core.atomic import PathLike


@contextmanager
def locked(path: PathLike, on_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold `.NAME.lock` beside a file. A thread that holds it may take it again."""
    from filelock import FileLock, Timeout  # most programs write no model

    target = Path(path).resolve()
    is_device = target.exists() and not target.is_file()  # it holds nothing to lose
    if is_device or not os.access(target.parent, os.W_OK):  # the write will say what is wrong
        yield
        return
    lock_file = target.with_name(f".{target.name[:100]}.lock")
    if lock_file.exists() and not os.access(lock_file, os.W_OK):
        lock_file.unlink(missing_ok=True)  # another user's, left by release 0.1
    lock = FileLock(lock_file, mode=0o666, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_waiting()
        lock.acquire()
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                lock_file.unlink()  # whoever waits on it notices, and makes a new one
        lock.release()
