"""The model-file container: a tree of JSON values and arrays, with a version and a checksum.

docs/file-format.md specifies it. The checksum catches damage; it does not prove that a file is
ours, so whoever decodes a state checks it with `stored` and `require` before a kernel sees it.
"""

import hashlib
import json
import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from countwise.core.arrays import Array
from countwise.core.atomic import PathLike, refuse_to_replace, replacing, starts_with
from countwise.core.file_lock import locked
from countwise.core.threads import read_ahead, thread_count

State = dict[str, Any]

VERSION = 3

_MAGIC = b"\x89CWISE\r\n"
_PREFIX = struct.Struct("<8sQQ")  # magic, version, length of the header
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_DTYPES = ("u1", "i4", "i8", "f4", "f8")
_ALIGNMENT = 8
_PIECE_BYTES, _PIECES_AHEAD = 4 << 20, 8  # one thread hashes them, while another writes

# Far above any real count, and far enough below the largest float that sums stay finite.
MAX_COUNT = 1e150


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def stored(state: State, name: str, dtype: str, *shape: int | None) -> Array:
    """A private copy of the array `state[name]`. None in `shape` allows any length."""
    array = state[name]
    require(isinstance(array, np.ndarray) and array.dtype == dtype, f"{name} has the wrong type")
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name} has the wrong shape")
    return np.array(array, order="C")


def stored_counts(state: State, name: str, *shape: int | None) -> Array:
    counts = stored(state, name, "f8", *shape)
    require(((counts >= 0) & (counts <= MAX_COUNT)).all(), f"{name} holds an impossible count")
    return counts


def write(path: PathLike, state: State, unless_changed_from: bytes | None = None) -> bytes:
    """Write a model file, in turn with other writers, and return its checksum.

    It replaces only another model file and, given a checksum, only the file that has it.
    """
    with locked(path), replacing(path) as file:
        check_replaceable(path, unless_changed_from)
        for piece in read_ahead(serialized(state), thread_count(-1), _PIECES_AHEAD):
            file.write(piece)
    return bytes(piece)


def serialized(state: State) -> Iterator[bytes | memoryview]:
    """The bytes of a model file, in pieces. The last one is the checksum."""
    arrays: list[Array] = []

    def set_aside(array: Array) -> State:
        arrays.append(np.asarray(array, array.dtype.newbyteorder("<"), order="C"))
        return {"$array": array.dtype.str[1:], "shape": array.shape}

    header = json.dumps(state, default=set_aside, sort_keys=True, separators=(",", ":")).encode()
    checksum = hashlib.sha256()
    parts: list[bytes | memoryview] = [_PREFIX.pack(_MAGIC, VERSION, len(header)), header]
    parts += [array.reshape(-1).view(np.uint8).data for array in arrays]
    for part in parts:
        pieces = [part[at : at + _PIECE_BYTES] for at in range(0, len(part), _PIECE_BYTES)]
        for piece in (*pieces, bytes(-len(part) % _ALIGNMENT)):
            checksum.update(piece)
            yield piece
    yield checksum.digest()


def check_replaceable(path: PathLike, checksum: bytes | None = None) -> None:
    refuse_to_replace(path, "a model", lambda old: old.suffix == ".cw" or starts_with(old, _MAGIC))
    if checksum is not None and Path(path).is_file():
        with Path(path).open("rb") as file:
            file.seek(max(Path(path).stat().st_size - _CHECKSUM_SIZE, 0))
            require(
                file.read() == checksum,
                f"{os.fspath(path)} has changed since this model was loaded from it or saved to "
                "it, and saving would lose that change. Load it again and repeat the update, or "
                "delete the file first.",
            )


def known_version(version: int, holder: str) -> int:
    require(
        1 <= version <= VERSION,
        f"{holder} has format version {version}, and this countwise reads only up to the older "
        f"version {VERSION}. If a newer release wrote it, upgrade countwise.",
    )
    return version


def read(path: PathLike) -> tuple[State, int, bytes]:
    """A file's state, version and checksum. Its arrays are views of the file's bytes."""
    with Path(path).open("rb") as file:
        return read_from(file)


def read_from(file: BinaryIO) -> tuple[State, int, bytes]:
    prefix = file.read(_PREFIX.size)
    require(prefix.startswith(_MAGIC), "it is not a countwise model file")
    require(len(prefix) == _PREFIX.size, "it is truncated")
    _, version, header_size = _PREFIX.unpack(prefix)
    known_version(version, "it")
    rest = memoryview(file.read())
    body = rest[:-_CHECKSUM_SIZE]
    checksum = hashlib.sha256(prefix)
    checksum.update(body)
    require(
        checksum.digest() == rest[-_CHECKSUM_SIZE:],
        "its checksum does not match, so it was truncated or altered",
    )
    return _parse(body, header_size), version, checksum.digest()


def _parse(body: memoryview, header_size: int) -> State:
    position = 0

    def take(size: int) -> memoryview:
        nonlocal position
        require(size <= len(body) - position, "it is shorter than its header says")
        start, position = position, position + size + -size % _ALIGNMENT
        return body[start : start + size]

    def fetch_array(node: State) -> State | Array:
        if "$array" not in node:
            return node
        require(node["$array"] in _DTYPES, "an array has an unknown type")
        dtype, shape = np.dtype("<" + node["$array"]), node["shape"]
        sizes = all(type(size) is int and size >= 0 for size in shape)
        require(sizes and len(shape) <= 3, "an array has an impossible shape")
        return np.frombuffer(take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    state = json.loads(bytes(take(header_size)), object_hook=fetch_array)
    require(position == len(body), "it is longer than its header says")
    return state
