"""Numba's disk cache, made safe across upgrades and damage.

Numba trusts a cached kernel as long as the kernel's own file is unchanged. Ours inline steps and
constants from other files, so after an upgrade it would serve the old release's code. Here an entry
is named after all the sources, and a cache that cannot be read or written only costs a compilation.
"""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from countwise.kernels.numba_internals import NamedCache


class KernelCache(NamedCache):
    def __init__(self, function: Any) -> None:
        self._kernel = f"{function.__module__}.{function.__qualname__}"
        self._release = f"{self._kernel}-{_digest_of_sources()}"
        super().__init__(function, self._release, _digest_of_sources())

    def after_saving(self) -> None:
        """Delete this kernel's entries from other releases."""
        for path in Path(self.cache_path).glob(f"{self._kernel}-*"):
            if not path.name.startswith(self._release):
                path.unlink()


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    try:
        return Path(KernelCache(cache_folder).cache_path).parent
    except RuntimeError:
        raise OSError(
            "No folder for compiled code is writable. Set NUMBA_CACHE_DIR to one that is."
        ) from None


@cache
def _digest_of_sources() -> str:
    digest = hashlib.sha256()
    for source in _sources(resources.files("countwise")):
        digest.update(hashlib.sha256(source).digest())
    return digest.hexdigest()[:16]


def _sources(folder: Any) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


_digest_of_sources()  # at once: a later upgrade must not lend its name to this process's kernels
