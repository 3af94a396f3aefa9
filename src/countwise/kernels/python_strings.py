"""Reading Python's strings where they lie.

Joining or encoding them takes longer than counting their words, and holds the GIL. So one short
kernel asks the interpreter where each string keeps its characters, and others read them from there
on any thread. That is safe because a string never changes, and `Texts` keeps it alive.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from countwise.core.arrays import Array
from countwise.kernels.intrinsics import address_of, prefetch_address
from countwise.kernels.jit import at, internals, intrinsic, kernel, kernel_with_gil, step, types
from countwise.kernels.strings import PADDING

_I64 = ir.IntType(64)
_CACHE_LINE = 64
_LOOK_AHEAD = 16
ASCII = 0  # in the place of a width of 1, for a string that is known to hold nothing else


class Texts(NamedTuple):
    """Where the characters of some strings are."""

    owner: Any  # what keeps them alive
    addresses: Array
    widths: Array  # the bytes of a character: 1, 2 or 4, or ASCII
    offsets: Array  # where each string would start if they were joined

    @classmethod
    def of(cls, strings: list[str]) -> "Texts":
        texts = cls.if_strings(strings)
        assert texts is not None
        return texts

    @classmethod
    def if_strings(cls, items: list[Any]) -> "Texts | None":
        """Take over a list, which must not change. None unless its items are all plain `str`."""
        assert type(items) is list
        addresses, widths = np.empty((2, len(items)), np.int64)
        texts = cls(items, addresses, widths, np.zeros(len(items) + 1, np.int64))
        return texts if _locate(id(items), id(str), *texts[1:]) else None

    @property
    def size(self) -> int:
        return len(self.addresses)

    def part(self, start: int, end: int) -> "Texts":
        offsets = self.offsets[start : end + 1] - self.offsets[start]
        return Texts(self.owner, self.addresses[start:end], self.widths[start:end], offsets)

    def code_points(self) -> Array:
        """Those of the joined strings."""
        codes = np.empty(self.offsets[-1], np.uint32)
        _widen_all(self.addresses, self.widths, self.offsets, codes)
        return codes

    def joined_ascii(self) -> Array | None:
        """The bytes of the joined strings, with PADDING. None unless all are ASCII."""
        if (self.widths != ASCII).any():
            return None
        data = np.empty(self.offsets[-1] + PADDING, np.uint8)
        _join_ascii(self.addresses, self.offsets, data)
        return data


@intrinsic
def list_item(_: Any, list_id: Any, index: Any) -> Any:
    """`id(items[index])`, and the id of its type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        item = python.list_getitem(builder.inttoptr(args[0], python.pyobj), args[1])
        ids = [builder.ptrtoint(pointer, _I64) for pointer in (item, python.get_type(item))]
        return context.make_tuple(builder, signature.return_type, ids)

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), emit


@intrinsic
def string_characters(_: Any, string_id: Any) -> Any:
    """The address and number of a string's characters, and the bytes of each, or 0 for ASCII."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        string = builder.inttoptr(args[0], python.pyobj)
        _, data, length, width, is_ascii, _ = python.string_as_string_size_and_kind(string)
        is_other = builder.icmp_unsigned("==", is_ascii, is_ascii.type(0))
        width = builder.select(is_other, width, width.type(0))
        found = [builder.ptrtoint(data, _I64), length, builder.zext(width, _I64)]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(types.int64, 3)(types.int64), emit


@intrinsic
def copy_ascii(_: Any, data: Any, at: Any, address: Any, length: Any) -> Any:
    """Copy the bytes at an address to `data[at:]`, which has at least one more."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte = ir.IntType(8)
        target = address_of(context, builder, signature.args[0], args, byte, 1)
        end = builder.add(args[1], args[3])
        address_of(context, builder, signature.args[0], (args[0], end), byte, 1)  # for its check
        internals.copy_memory(builder, target, builder.inttoptr(args[2], target.type), args[3], 1)

    return types.void(data, types.int64, types.int64, types.int64), emit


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
        later, _ = list_item(list_id, min(i + _LOOK_AHEAD, len(addresses) - 1))
        prefetch_address(later + _CACHE_LINE // 2)  # a string's header may span two lines
        item, item_type = list_item(list_id, i)
        if item_type != str_id:
            return False
        addresses[i], length, widths[i] = string_characters(item)
        if not addresses[i]:
            return False
        offsets[i + 1] = offsets[i] + length
    return True


@kernel
def _join_ascii(addresses: Array, offsets: Array, data: Array) -> None:
    for i in range(len(addresses)):
        copy_ascii(data, offsets[i], addresses[i], offsets[i + 1] - offsets[i])


@step
def prefetch_characters(address: int) -> None:
    """Those of a short string. In a longer one the processor takes over."""
    for line in range(4):
        prefetch_address(address + line * _CACHE_LINE)


@step
def widen(address: int, width: int, length: int, codes: Array, used: int) -> None:
    """Write one string's code points to `codes[used:]`."""
    if width <= 1:
        for i in range(length):
            codes[at(used + i)] = _read_8(address, i)
    elif width == 2:
        for i in range(length):
            codes[at(used + i)] = _read_16(address, i)
    else:
        for i in range(length):
            codes[at(used + i)] = _read_32(address, i)


@kernel
def _widen_all(addresses: Array, widths: Array, offsets: Array, codes: Array) -> None:
    for i in range(len(addresses)):
        widen(addresses[i], widths[i], offsets[i + 1] - offsets[i], codes, offsets[i])
