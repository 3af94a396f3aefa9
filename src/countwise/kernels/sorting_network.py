"""Sorting 32-bit keys by a bitonic network, sixteen at a time.

A network compares fixed pairs of places, whatever the keys are. So it runs on vectors and has no
branch to mispredict, which suits the many short rows of a sparse matrix. Two sorted runs merge by
comparing each place with its mirror image, and then with the one half as far away, and so on:

    1 4 6 7 | 2 3 5 8     mirrored:  1 4 3 2 | 7 6 5 8
                          2 apart:   1 2 3 4 | 5 6 7 8
                          1 apart:   1 2 3 4 | 5 6 7 8

The smaller key always goes first, so the places beyond the end need not exist.
"""

from typing import Any

from llvmlite import ir

from countwise.core.arrays import Array
from countwise.kernels.intrinsics import address_of, repeated
from countwise.kernels.jit import intrinsic, step, types

LANES = 16
LAST_KEY = 2**32 - 1

_VECTOR = ir.VectorType(ir.IntType(32), LANES)


def _ordered(builder: Any, left: Any, right: Any) -> tuple[Any, Any]:
    less = builder.icmp_unsigned("<", left, right)
    return builder.select(less, left, right), builder.select(less, right, left)


def _partners(builder: Any, vector: Any, flip: int) -> Any:
    """Lane i takes lane `i ^ flip`: with 4 that is the one 4 apart, and with 7 its mirror in 8."""
    return builder.shuffle_vector(vector, vector, _VECTOR([i ^ flip for i in range(LANES)]))


def _within(*flips: int) -> Any:
    @intrinsic
    def order(_: Any, keys: Any, at: Any) -> Any:
        """For each flip in turn, order each lane of one vector with its partner."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            address = address_of(context, builder, signature.args[0], args, _VECTOR, LANES)
            vector = builder.load(address, align=4)
            for flip in flips:
                least, most = _ordered(builder, vector, _partners(builder, vector, flip))
                lanes = [i if i < i ^ flip else LANES + i for i in range(LANES)]
                vector = builder.shuffle_vector(least, most, _VECTOR(lanes))
            builder.store(vector, address, align=4)

        return types.void(keys, types.int64), emit

    return order


def _between(flip: int) -> Any:
    @intrinsic
    def order(_: Any, keys: Any, low: Any, high: Any) -> Any:
        """Order each lane of one vector with its partner in a later one."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            low, high = (
                address_of(context, builder, signature.args[0], (args[0], at), _VECTOR, LANES)
                for at in args[1:]
            )
            partners = _partners(builder, builder.load(high, align=4), flip)
            least, most = _ordered(builder, builder.load(low, align=4), partners)
            builder.store(least, low, align=4)
            builder.store(_partners(builder, most, flip), high, align=4)

        return types.void(keys, types.int64, types.int64), emit

    return order


_sort_vector, _finish_vector = _within(1, 3, 1, 7, 2, 1, 15, 4, 2, 1), _within(8, 4, 2, 1)
_order_mirrored, _order_alike = _between(LANES - 1), _between(0)


@intrinsic
def _copy_vector(_: Any, source: Any, target: Any, at: Any, end: Any) -> Any:
    """Copy one vector, with LAST_KEY in the lanes from the place `end` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, target = (
            address_of(context, builder, signature.args[i], (args[i], args[2]), _VECTOR, LANES)
            for i in (0, 1)
        )
        left = builder.trunc(builder.sub(args[3], args[2]), _VECTOR.element)
        inside = builder.icmp_signed(
            "<", _VECTOR(list(range(LANES))), repeated(builder, left, _VECTOR)
        )
        padded = builder.select(inside, builder.load(source, align=4), _VECTOR([LAST_KEY] * LANES))
        builder.store(padded, target, align=4)

    return types.void(source, target, types.int64, types.int64), emit


@step
def copy_padded(source: Array, keys: Array, size: int) -> None:
    """`keys[:size] = source[:size]`, with the padding that `network_sort` needs."""
    for low in range(0, size, LANES):
        _copy_vector(source, keys, low, size)


@step
def network_sort(keys: Array, size: int) -> None:
    """Sort `keys[:size]`. LAST_KEY must follow them, up to a multiple of LANES."""
    for low in range(0, size, LANES):
        _sort_vector(keys, low)
    run = LANES
    while run < size:
        high = run
        while high < size:  # each vector in the second run of a pair
            _order_mirrored(keys, high ^ 2 * run - LANES, high)
            high = high + LANES | run
        apart = run >> 1
        while apart >= LANES:
            high = apart
            while high < size:
                _order_alike(keys, high - apart, high)
                high = high + LANES | apart
            apart >>= 1
        for low in range(0, size, LANES):
            _finish_vector(keys, low)
        run <<= 1
