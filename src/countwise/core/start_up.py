"""Keeping the start of a program short."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Importing and compiling make so many objects that the search for garbage adds a tenth."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled and not gc.get_freeze_count():
            gc.freeze()  # the two put all objects among the old, which spares their first search
            gc.unfreeze()
        if was_enabled:
            gc.enable()
