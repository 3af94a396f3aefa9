"""Exact sums of floats, as sums of their digits (a fixed-point accumulator).

A window's sum is the difference of two prefix sums. In floats that loses a cent that follows a
trillion, and depends on the order of the rows. So each float is cut into digits of base 2**28, at
places that are the same for all floats, and each place is summed as an integer, without carrying.
In base 10 it would be:

    900.5 + 0.7 + 0.9 -> (9, 0, 0, 21)        900.5 -> (9, 0, 0, 5)
    the last two alone:  (0, 0, 0, 16) = 1.6

Only the places that the values use are kept: three for amounts of money. A place has room for 17
billion values of one key.
"""

import math

import numpy as np

from countwise.core.arrays import Array
from countwise.kernels.calls import Call, Calls, bindable
from countwise.kernels.intrinsics import bit_length, float_bits, trailing_zeros
from countwise.kernels.jit import at, kernel, step

LARGEST = 1e100  # of a value, so that sums of squares stay finite
N_PLACES = 66  # enough for the square of LARGEST
_NO_BITS = 2000, -2000  # the lowest and the highest bit of no values at all

_BITS = 28
_DIGIT = 2**_BITS - 1
_LOWEST_BIT = -1068  # of place 0. It puts cents and millions into the same three places.
_UNITS = np.ldexp(1.0, _LOWEST_BIT + _BITS * np.arange(N_PLACES))
# The product of digits at the places p and q counts 1/16 of a digit at the place p + q - 38.
_PRODUCT_PLACES, _PRODUCT_BITS = divmod(-_LOWEST_BIT, _BITS)


def _places_of(low: int, high: int) -> range:
    """The places that hold the bits with these exponents, and those between."""
    if low > high:
        return range(0)
    return range(max(low - _LOWEST_BIT, 0) // _BITS, max(high - _LOWEST_BIT, 0) // _BITS + 1)


def spanning(one: range, other: range) -> range:
    if not one or not other:
        return one or other
    return range(min(one.start, other.start), max(one.stop, other.stop))


@step
def _parts(value: float) -> tuple[int, int]:
    """The integers with `abs(value) == mantissa * 2**exponent`. NaN counts as 0."""
    bits = float_bits(value)
    biased, fraction = bits >> 52 & 0x7FF, bits & (2**52 - 1)
    mantissa = fraction | 2**52 if biased else fraction << 1
    return 0 if biased == 0x7FF else mantissa, biased - 1075


class BitRange:
    """The lowest and the highest bit of the values that it has checked, which settle the places."""

    def __init__(self) -> None:
        self._bits = np.array(_NO_BITS)

    @classmethod
    def of(cls, values: Array, column: int) -> "BitRange":
        bits = cls()
        Calls([bits.checker(values, column)]).run()
        return bits

    def checker(self, values: Array, column: int) -> Call:
        """The call that takes in a column of values, and stops if they widen the range."""
        return _widen(values, column, self._bits)

    @property
    def places(self) -> range:
        return _places_of(*self._bits.tolist())

    @property
    def square_places(self) -> range:
        low, high = self._bits.tolist()
        return _places_of(2 * low, 2 * high + 2)


@bindable
def _widen(values: Array, column: int, bits: Array) -> bool:
    low, high = bits[0], bits[1]
    for row in range(len(values)):
        mantissa, exponent = _parts(values[row, column])
        low = min(low, exponent + trailing_zeros(mantissa) if mantissa else low)
        high = max(high, exponent + bit_length(mantissa) - 1 if mantissa else high)
    is_wider, bits[0], bits[1] = low < bits[0] or high > bits[1], low, high
    return is_wider


@step
def digit(value: float, place: int) -> int:
    """One digit of a value, with the value's sign."""
    mantissa, exponent = _parts(value)
    shift = _LOWEST_BIT + _BITS * place - exponent
    moved = mantissa >> min(max(shift, 0), 63) << min(max(-shift, 0), _BITS)
    return -(moved & _DIGIT) if value < 0 else moved & _DIGIT


@step
def exact_square(value: float) -> tuple[float, float]:
    """The rounded square, and what rounding took from it (Dekker's product)."""
    scaled = value * (2**27 + 1)
    high = scaled - (scaled - value)
    low, rounded = value - high, value * value
    return rounded, ((high * high - rounded) + high * low + low * high) + low * low


@kernel
def write_digits(values: Array, place: int, of_squares: bool, out: Array) -> None:
    for i in range(len(values)):
        value, rest = exact_square(values[i]) if of_squares else (values[i], 0.0)
        out[i] = digit(value, place) + digit(rest, place)


@step
def unit_of(place: int) -> float:
    return _UNITS[at(place)]


@step
def difference(ends: Array, starts: Array, first_place: int) -> float:
    """One sum minus another, as a float. High digits go first, where they cancel without loss."""
    total = 0.0
    for i in range(len(ends) - 1, -1, -1):
        total += (ends[at(i)] - starts[at(i)]) * unit_of(first_place + i)
    return total


@step
def _carry(digits: Array) -> None:
    """Leave every digit between 0 and the base, but for the last, which has the sign."""
    for i in range(len(digits) - 1):
        digits[i + 1] += digits[i] >> _BITS
        digits[i] &= _DIGIT


def std_work_space(sums: range, squares: range) -> tuple[int, int, int]:
    """The digits that `deviation` needs for the sum and for the spread, and the latter's place."""
    products = range(2 * sums.start, 2 * (sums.stop + 2))
    squared = range(squares.start + _PRODUCT_PLACES, squares.stop + _PRODUCT_PLACES + 3)
    both = spanning(products, squared) if squares else products
    return len(sums) + 2, len(both), both.start


@step
def square_position(first_square_place: int, spread_place: int) -> int:
    """Where the digits of a sum of squares go in the spread."""
    return first_square_place + _PRODUCT_PLACES - spread_place


@step
def deviation(count: int, total: Array, total_place: int, spread: Array, place: int) -> float:
    """The sample standard deviation, from the digits of a sum and, in `spread`, a sum of squares.

    `count * squares - sum**2` cancels nearly all its digits when values lie close together, so it
    is worked out exactly, by long multiplication. Both arrays are used up.
    """
    _carry(total)
    _carry(spread)
    for i in range(len(spread)):
        spread[i] *= count
    _carry(spread)
    for i in range(len(spread)):
        spread[i] <<= _PRODUCT_BITS
    products = spread[2 * total_place - place :]
    for i in range(len(total)):
        for j in range(len(total)):
            products[i + j] -= total[i] * total[j]
    _carry(spread)
    top = len(spread) - 1
    while top and not spread[at(top)]:
        top -= 1
    leading = 0.0
    for i in range(top, top - 3, -1):
        leading = leading * 2.0**_BITS + (spread[at(i)] if i >= 0 else 0)
    exponent = _LOWEST_BIT + _BITS // 2 * (place + top - 2)
    return math.ldexp(math.sqrt(max(leading, 0.0) / count / (count - 1)), exponent)
