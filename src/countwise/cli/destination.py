"""The file that a command writes: whether it can be written, and by one command at a time."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from countwise.cli.console import say


def check_destination(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if str(output) == "-":
        raise ValueError("Only features can go to standard output. Name a file.")
    if not output.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(output.parent))
    if output.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(output))
    for path in inputs:
        same_file = output.exists() and path.exists() and output.samefile(path)
        if same_file or output.resolve() == path.resolve():
            raise ValueError(
                f"{output} is in use as another file of this command. Pick a new name."
            )


@contextmanager
def locked(model: Path, *inputs: Path) -> Iterator[None]:
    """Keep other commands from writing this model file between our reading and writing it."""
    for path in inputs:
        path.stat()  # a mistyped name leaves no lock file behind
    check_destination(model, [])
    target = model.resolve()
    if target.exists() and not target.is_file():  # a pipe or device holds nothing to lose
        yield
        return
    lock = FileLock(target.with_name(f".{target.name[:100]}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command to finish with {model}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
