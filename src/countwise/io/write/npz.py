"""Writing a sparse matrix as SciPy's .npz, without holding it in memory."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from countwise.io.write.rows import Rows, flat

MAX_INT32 = 2**31 - 1
MAX_NAME_BYTES = 256 << 20
MAX_ID_LENGTH = 1000
_CHUNK_BYTES = 8 << 20
_MOST_HELD = 2**22  # numbers of a column: about as many as one batch of text gives
_NUMBER_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)


class _Spool:
    """A column of numbers, kept because an .npy header needs the length, which is known last.

    A short one stays in memory, and a longer one goes to disk.
    """

    def __init__(self, file: IO[bytes], dtype: DTypeLike) -> None:
        self.file = file
        self.dtype = np.dtype(dtype)
        self.length = 0
        self._held: list[NDArray[Any]] = []

    def add(self, values: NDArray[Any]) -> None:
        self._held.append(np.ascontiguousarray(values, self.dtype))
        self.length += len(values)
        while self._held and self.length > _MOST_HELD:
            self.file.write(self._held.pop(0).data)

    def chunks(self) -> Iterator[NDArray[Any]]:
        self.file.seek(0)
        while data := self.file.read(_CHUNK_BYTES):
            yield np.frombuffer(data, self.dtype)
        yield from self._held


class _OutcomeSpool(_Spool):
    """Labels or weights in their own type, or as floats with NaN if some are missing."""

    def __init__(self, file: IO[bytes], kind: pa.DataType) -> None:
        super().__init__(file, pa.array([], kind).to_numpy(zero_copy_only=False).dtype)
        self._writer = pa.ipc.new_stream(file, pa.schema([("values", kind)]))

    def add(self, values: pa.Array) -> None:
        if values.null_count:
            self.dtype = np.dtype(np.float64)
        self._writer.write_batch(pa.record_batch([values], ["values"]))

    def chunks(self) -> Iterator[NDArray[Any]]:
        self._writer.close()
        self.file.seek(0)
        for batch in pa.ipc.open_stream(self.file):
            values = batch[0].cast(pa.from_numpy_dtype(self.dtype), safe=False)
            yield values.to_numpy(zero_copy_only=False)


class _TextSpool:
    """A column on disk: integers if it has nothing else, and otherwise text."""

    def __init__(self, file: IO[bytes], name: str, kind: pa.DataType) -> None:
        self._file, self._name, self._kind = file, name, kind
        self._writer = pa.ipc.new_stream(file, pa.schema([(name, pa.large_string())]))
        self._whole = pa.types.is_integer(kind)
        self._longest = 1

    def add(self, ids: pa.Array) -> None:
        self._whole &= ids.type == self._kind and not ids.null_count
        text = ids.cast(pa.large_string()).fill_null("")
        self._longest = max(self._longest, pc.max(pc.utf8_length(text)).as_py() or 0)
        if self._longest > MAX_ID_LENGTH:
            raise ValueError(
                f"The column {self._name!r} has a value of {self._longest:,} characters, and "
                f"the limit in an npz file is {MAX_ID_LENGTH:,}. Use --output-format parquet."
            )
        self._writer.write_batch(pa.record_batch([text], [self._name]))

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._whole:
            return np.dtype(np.uint64 if self._kind == pa.uint64() else np.int64)
        return np.dtype(f"U{self._longest}")

    def chunks(self) -> Iterator[NDArray[Any]]:
        self._writer.close()
        self._file.seek(0)
        for batch in pa.ipc.open_stream(self._file):
            if self._whole:
                yield batch[0].cast(pa.from_numpy_dtype(self.dtype)).to_numpy()
            else:
                yield from _padded(batch[0].to_pylist(), self.dtype)


def write_npz(
    file: IO[bytes],
    names: Sequence[str],
    batches: Iterable[Rows],
    scratch: Path | None,
) -> None:
    with ExitStack() as stack:

        def spare() -> IO[bytes]:
            return stack.enter_context(TemporaryFile(dir=scratch))

        archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        _add_names(stack.enter_context(archive), names)  # meanwhile the next batches are made
        data = _Spool(spare(), np.float64)
        indices = _Spool(spare(), np.int32 if len(names) <= MAX_INT32 else np.int64)
        indptr = _Spool(spare(), np.int64)
        indptr.add(np.zeros(1))
        copied: dict[str, _Spool | _TextSpool] = {}
        for features, ids, _, labels, weights in batches:
            matrix = features.entries()
            if indptr.length == 1:
                data.dtype = matrix.dtype
            indptr.add(matrix.indptr[1:].astype(np.int64) + data.length)
            data.add(matrix.data)
            indices.add(matrix.indices)
            columns = {f"id_{name}": (name, flat(name, column)) for name, column in ids.items()}
            columns |= {"label": ("label", labels), "weight": ("weight", weights)}
            for key, (name, column) in columns.items():
                if column is None:
                    continue
                if key not in copied:
                    kind = column.type
                    numeric = any(is_kind(kind) for is_kind in _NUMBER_TYPES)
                    copied[key] = (
                        _OutcomeSpool(spare(), kind)
                        if numeric and key in ("label", "weight")
                        else _TextSpool(spare(), name, kind)
                    )
                copied[key].add(column)

        rows = indptr.length - 1
        index = np.int32 if max(rows, len(names), data.length) <= MAX_INT32 else np.int64
        _add(archive, "format", "S3", (), [np.array([b"csr"])])
        _add(archive, "shape", np.int64, (2,), [np.array([rows, len(names)])])
        _add(archive, "data", data.dtype, (data.length,), data.chunks())
        _add(archive, "indices", index, (indices.length,), indices.chunks())
        _add(archive, "indptr", index, (indptr.length,), indptr.chunks())
        for key, spool in copied.items():
            _add(archive, key, spool.dtype, (rows,), spool.chunks())


def _add_names(archive: zipfile.ZipFile, names: Sequence[str]) -> None:
    # NumPy pads every string to the longest, so one huge term would make the array huge.
    text = np.dtype(f"U{max(map(len, names), default=1)}")
    if text.itemsize * len(names) <= MAX_NAME_BYTES:
        _add(archive, "feature_names", text, (len(names),), _padded(names, text))
    with _member(archive, "feature_names.json", is_compressed=True) as member:
        member.write(json.dumps(list(names)).encode())


def _padded(strings: Sequence[str], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    step = max(1, _CHUNK_BYTES // dtype.itemsize)
    for start in range(0, len(strings), step):
        yield np.array(strings[start : start + step], dtype)


def _member(archive: zipfile.ZipFile, name: str, is_compressed: bool) -> IO[bytes]:
    """Either way it is dated 1980, so the bytes do not depend on the clock."""
    return archive.open(name if is_compressed else zipfile.ZipInfo(name), "w", force_zip64=True)


def _add(
    archive: zipfile.ZipFile,
    name: str,
    dtype: DTypeLike,
    shape: tuple[int, ...],
    chunks: Iterable[NDArray[Any]],
) -> None:
    kind = np.dtype(dtype)
    with _member(archive, f"{name}.npy", is_compressed=kind.kind == "U") as member:
        header = {"descr": kind.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        for chunk in chunks:
            member.write(np.ascontiguousarray(chunk, kind).view(np.uint8).data)
