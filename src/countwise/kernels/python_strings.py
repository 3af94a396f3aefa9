"""Reading Python's strings where they lie.

Joining or encoding them takes longer than counting their words, and holds the GIL. So one short
kernel asks the interpreter where each string keeps its characters, and others read them from there
on any thread. That is safe because a string never changes, and `Texts` keeps it alive.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from countwise.core.arrays import Array
from countwise.kernels.jit import at, kernel, kernel_with_gil, step

_I64 = ir.IntType(64)


class Texts(NamedTuple):
    """Strings, and where their characters are."""

    strings: list[str]  # nobody else may hold this list
    addresses: Array
    widths: Array  # the bytes of a character: 1, 2 or 4
    offsets: Array  # where each would start if they were joined

    @classmethod
    def of(cls, strings: list[str]) -> "Texts":
        texts = cls.if_strings(strings)
        assert texts is not None
        return texts

    @classmethod
    def if_strings(cls, items: list[Any]) -> "Texts | None":
        """Take over a list. None unless all its items are plain `str`."""
        assert type(items) is list
        addresses, widths = np.empty((2, len(items)), np.int64)
        texts = cls(items, addresses, widths, np.zeros(len(items) + 1, np.int64))
        return texts if _locate(id(items), id(str), *texts[1:]) else None

    def part(self, start: int, end: int) -> "Texts":
        """Some of the strings. It keeps all of them alive."""
        offsets = self.offsets[start : end + 1] - self.offsets[start]
        return Texts(self.strings, self.addresses[start:end], self.widths[start:end], offsets)

    def widen(self, codes: Array) -> None:
        """Write the code points of the joined strings."""
        _widen(self.addresses, self.widths, self.offsets, codes)


@intrinsic
def _item(_: Any, list_id: Any, index: Any) -> Any:
    """`id(items[index])`, and the id of its type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        item = python.list_getitem(builder.inttoptr(args[0], python.pyobj), args[1])
        ids = [builder.ptrtoint(pointer, _I64) for pointer in (item, python.get_type(item))]
        return context.make_tuple(builder, signature.return_type, ids)

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), emit


@intrinsic
def _characters(_: Any, string_id: Any) -> Any:
    """The address, number and width of a string's characters, as Numba's own `str` gets them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        string = builder.inttoptr(args[0], python.pyobj)
        _, data, length, width, *_ = python.string_as_string_size_and_kind(string)
        found = [builder.ptrtoint(data, _I64), length, builder.zext(width, _I64)]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(types.int64, 3)(types.int64), emit


def _reader(bits: int) -> Any:
    @intrinsic
    def read(_: Any, address: Any, index: Any) -> Any:
        """Item `index` of the unsigned numbers at an address."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = builder.inttoptr(args[0], ir.IntType(bits).as_pointer())
            return builder.zext(builder.load(builder.gep(first, [args[1]])), _I64)

        return types.int64(types.int64, types.int64), emit

    return read


_read_8, _read_16, _read_32 = map(_reader, (8, 16, 32))


@kernel_with_gil
def _locate(list_id: int, str_id: int, addresses: Array, widths: Array, offsets: Array) -> bool:
    for i in range(len(addresses)):
        item, item_type = _item(list_id, i)
        if item_type != str_id:
            return False
        addresses[i], length, widths[i] = _characters(item)
        if not addresses[i]:
            return False
        offsets[i + 1] = offsets[i] + length
    return True


@step
def _widen_one(address: int, width: int, length: int, codes: Array, used: int) -> None:
    if width == 1:
        for i in range(length):
            codes[at(used + i)] = _read_8(address, i)
    elif width == 2:
        for i in range(length):
            codes[at(used + i)] = _read_16(address, i)
    else:
        for i in range(length):
            codes[at(used + i)] = _read_32(address, i)


@kernel
def _widen(addresses: Array, widths: Array, offsets: Array, codes: Array) -> None:
    for i in range(len(addresses)):
        _widen_one(addresses[i], widths[i], offsets[i + 1] - offsets[i], codes, offsets[i])
