"""Numba's disk cache, made safe across upgrades and damage.

Numba trusts a cached kernel as long as the kernel's own file is unchanged. Ours inline steps and
constants from other files, so after an upgrade it would serve the old release's code. Here an entry
is named after all the sources, and a cache that cannot be read or written only costs a compilation.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from numba import config
from numba.core.caching import FunctionCache, IndexDataCacheFile


class KernelCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._kernel = f"{function.__module__}.{function.__qualname__}"
        self._release = f"{self._kernel}-{_digest_of_sources()}"
        # A bounds-checked kernel is other code, and Numba does not tell the two apart either.
        name = f"{self._release}-{self._impl.filename_base.rpartition('.')[2]}"
        name += "-checked" if config.BOUNDSCHECK else ""
        self._cache_file = IndexDataCacheFile(self.cache_path, name, _digest_of_sources())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            loaded = super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile at once can leave the index pointing to another signature's code.
        return loaded if loaded is None or tuple(loaded.signature.args) == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or an index that could not be mended
            super().save_overload(sig, data)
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
