"""Numba's disk cache, made safe across upgrades and damage.

Numba trusts a cached kernel as long as the kernel's own file is unchanged. Ours inline steps and
constants from other files, so after an upgrade it would serve the old release's code. Here an entry
is named after all the sources, and a cache that cannot be read or written only costs a compilation.
"""

from pathlib import Path
from typing import Any

from countwise.kernels.digest import digest_of_sources
from countwise.kernels.numba_internals import NamedCache


class KernelCache(NamedCache):
    def __init__(self, function: Any) -> None:
        self._kernel = f"{function.__module__}.{function.__qualname__}"
        self._release = f"{self._kernel}-{digest_of_sources()}"
        super().__init__(function, self._release, digest_of_sources())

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
