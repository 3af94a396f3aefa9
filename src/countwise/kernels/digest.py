"""What tells the kernels of one release from those of another."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any


@cache
def digest_of_sources() -> str:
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
