"""Machine operations that Numba has no spelling for.

They are plain LLVM, so they compile for any processor. A "word" is eight bytes in an int64, the
first byte lowest. With NUMBA_BOUNDSCHECK=1 the wide loads and stores are checked like any index.
"""

from functools import partial
from typing import Any

from llvmlite import ir

from countwise.kernels.jit import internals, intrinsic, types

_I8, _I32, _I64, _I128 = (ir.IntType(bits) for bits in (8, 32, 64, 128))
_FALSE = ir.IntType(1)(0)


def address_of(context: Any, builder: Any, array_type: Any, args: Any, kind: Any, size: int) -> Any:
    """`&array[index]` for the first two arguments, as a pointer to `size` items seen as `kind`."""
    array = context.make_array(array_type)(context, builder, args[0])
    if internals.config.BOUNDSCHECK:
        for index in (args[1], builder.add(args[1], _I64(size - 1))):
            internals.check_bounds(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [args[1]]), kind.as_pointer())


def repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.count)(None))


@intrinsic
def load_word(_: Any, data: Any, at: Any) -> Any:
    """The bytes `data[at : at + 8]` as a word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, signature.args[0], args, _I64, 8), align=1)

    return types.int64(data, types.int64), emit


@intrinsic
def store_word(_: Any, data: Any, at: Any, word: Any) -> Any:
    """Write a word to the bytes `data[at : at + 8]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[2], address_of(context, builder, signature.args[0], args, _I64, 8), align=1
        )

    return types.void(data, types.int64, types.int64), emit


def _compare_bytes(operator: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = ir.VectorType(_I8, 64)
    chunk = builder.load(address_of(context, builder, signature.args[0], args, vector, 64), align=1)
    results = builder.icmp_unsigned(operator, chunk, repeated(builder, args[2], vector))
    return builder.bitcast(results, _I64)


@intrinsic
def bytes_other_than(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """A mask whose bit i says that `data[at + i] != byte`, for 64 bytes."""
    return types.int64(data, types.int64, types.uint8), partial(_compare_bytes, "!=")


@intrinsic
def bytes_above(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """A mask whose bit i says that `data[at + i] > byte`, for 64 bytes."""
    return types.int64(data, types.int64, types.uint8), partial(_compare_bytes, ">")


def _compare_numbers(operator: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = ir.VectorType(args[2].type, 16)
    chunk = builder.load(address_of(context, builder, signature.args[0], args, vector, 16), align=1)
    compare = builder.fcmp_ordered if signature.args[2] == types.float64 else builder.icmp_signed
    results = compare(operator, chunk, repeated(builder, args[2], vector))
    return builder.zext(builder.bitcast(results, ir.IntType(16)), _I64)


@intrinsic
def numbers_below(_: Any, numbers: Any, at: Any, bound: Any) -> Any:
    """A mask whose bit i says that `numbers[at + i] < bound`, for 16 int64 or float64."""
    return types.int64(numbers, types.int64, numbers.dtype), partial(_compare_numbers, "<")


@intrinsic
def numbers_up_to(_: Any, numbers: Any, at: Any, bound: Any) -> Any:
    """A mask whose bit i says that `numbers[at + i] <= bound`, for 16 int64 or float64."""
    return types.int64(numbers, types.int64, numbers.dtype), partial(_compare_numbers, "<=")


@intrinsic
def bytes_with(_: Any, data: Any, at: Any, bits: Any) -> Any:
    """A mask whose bit i says that `data[at + i] & bits != 0`, for 64 bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 64)
        source = address_of(context, builder, signature.args[0], args, vector, 64)
        common = builder.and_(builder.load(source, align=1), repeated(builder, args[2], vector))
        return builder.bitcast(builder.icmp_unsigned("!=", common, vector(None)), _I64)

    return types.int64(data, types.int64, types.uint8), emit


@intrinsic
def common_prefix(_: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    """How many bytes from these two places on are the same, up to 32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 32)
        ours, theirs = (
            builder.load(
                address_of(context, builder, signature.args[i], args[i:], vector, 32), align=1
            )
            for i in (0, 2)
        )
        differing = builder.bitcast(builder.icmp_unsigned("!=", ours, theirs), _I32)
        return builder.zext(builder.cttz(differing, _FALSE), _I64)

    return types.int64(left, types.int64, right, types.int64), emit


@intrinsic
def store_narrowed(_: Any, data: Any, at: Any, values: Any, start: Any) -> Any:
    """`data[at : at + 64] = minimum(values[start : start + 64], 255)`, from uint32 to bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wide, narrow = ir.VectorType(_I32, 64), ir.VectorType(_I8, 64)
        source = address_of(context, builder, signature.args[2], args[2:], wide, 64)
        chunk, top = builder.load(source, align=4), wide([255] * 64)
        capped = builder.select(builder.icmp_unsigned("<", chunk, top), chunk, top)
        target = address_of(context, builder, signature.args[0], args, narrow, 64)
        builder.store(builder.trunc(capped, narrow), target, align=1)

    return types.void(data, types.int64, values, types.int64), emit


@intrinsic
def store_sums(_: Any, out: Any, at: Any, values: Any, start: Any, added: Any) -> Any:
    """`out[at : at + 4] = values[start : start + 4] + added`, for int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(_I64, 4)
        source = address_of(context, builder, signature.args[2], args[2:], vector, 4)
        sums = builder.add(builder.load(source, align=8), repeated(builder, args[4], vector))
        builder.store(
            sums, address_of(context, builder, signature.args[0], args, vector, 4), align=8
        )

    return types.void(out, types.int64, values, types.int64, types.int64), emit


def _prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = internals.declare_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # read, keep, data cache


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the item at a flat index into the cache. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        _prefetch(builder, builder.bitcast(builder.gep(data, [args[1]]), _I8.as_pointer()))

    return types.void(array, types.int64), emit


@intrinsic
def prefetch_address(_: Any, address: Any) -> Any:
    """`prefetch`, for memory that is no array's."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _prefetch(builder, builder.inttoptr(args[0], _I8.as_pointer()))

    return types.void(types.int64), emit


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The position of the lowest set bit; 64 for zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], _FALSE)

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    """One more than the position of the highest set bit; 0 for zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_I64(64), builder.ctlz(args[0], _FALSE))

    return types.int64(types.int64), emit


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """The sign, exponent and fraction of a float64, as a word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], _I64)

    return types.int64(types.float64), emit


@intrinsic
def reverse_bytes(_: Any, word: Any) -> Any:
    """The word with its first byte highest, which is the order that strings sort in."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bswap(args[0])

    return types.int64(types.int64), emit


@intrinsic
def folded_product(_: Any, left: Any, right: Any) -> Any:
    """The high half of the unsigned 128-bit product, xor its low half."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(builder.zext(args[0], _I128), builder.zext(args[1], _I128))
        return builder.trunc(builder.xor(product, builder.lshr(product, _I128(64))), _I64)

    return types.int64(types.int64, types.int64), emit
