"""Replacing a file all at once."""

import os
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_SYNC_SECONDS = 0.05

PathLike = str | os.PathLike[str]


def refuse_to_replace(path: PathLike, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Keep a file of another kind: after a slip such as `-o *.csv`, it is somebody's data."""
    old = Path(path)
    if old.is_file() and old.stat().st_size and not is_of_kind(old):
        raise ValueError(
            f"{old} exists and does not hold {kind}, so it is not replaced. Pick another name, "
            "or delete the file first."
        )


def starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """The system reports a failed write without the file's name. Put it in."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(path)
        raise


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` once it is complete and on disk.

    After an error, a full disk or a kill, `path` still holds what it held before.
    """
    if Path(path).exists() and not Path(path).is_file():  # a pipe or device cannot be replaced
        with naming(path), Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()  # write through a symbolic link
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with naming(path), draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            with _syncing(file):
                yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _syncing(file: BinaryIO) -> Iterator[None]:
    """Have the disk take a large file while it is being made, and not only afterwards."""
    is_done, errors = threading.Event(), []

    def sync() -> None:
        try:
            while not is_done.wait(_SYNC_SECONDS):
                os.fsync(file.fileno())
        except OSError as error:
            errors.append(error)

    thread = threading.Thread(target=sync, name="countwise", daemon=True)
    with suppress(RuntimeError):  # no thread can start while Python shuts down
        thread.start()
    try:
        yield
    finally:
        is_done.set()
        if thread.is_alive():
            thread.join()
    if errors:
        raise errors[0]  # the system tells of a failed write only once
