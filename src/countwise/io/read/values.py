"""Turning a file's cells into text, keys and numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.codes import may_be_trimmed
from countwise.columns.frames import holds_lists, is_text
from countwise.core.arrays import Array
from countwise.definitions.numbers import NO_NUMBER
from countwise.definitions.readings import Reading
from countwise.io.read.source import Cells, first_true
from countwise.io.spreadsheet import PLAIN_NUMBER
from countwise.kernels.strings import Spans, arrow_buffers

_DECIMAL_COMMA = r"^([+-]?\d+),(\d+)$"
_GROUPED_DIGITS = r"^[+-]?[1-9](\d{0,2}([, '’]\d{3})+|\d?(,\d\d)+,\d{3})(\.\d*)?$"  # or in lakhs
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč)"


def to_text(cells: Cells) -> pa.Array:
    if is_text(cells.values.type):
        return cells.values
    try:
        return cells.values.cast(pa.string())
    except pa.ArrowException:
        raise wrong_type(cells, "text") from None


def to_keys(cells: Cells) -> pa.Array:
    cells.source.check_codes(cells)
    return to_values(cells)


def to_values(cells: Cells) -> pa.Array:
    """Strings are trimmed, and missing if nothing is left. Other types stay as they are."""
    if pa.types.is_nested(cells.values.type):
        raise wrong_type(cells, "single values")
    if not is_text(cells.values.type):
        return cells.values
    keys = trimmed(cells.values)
    if not (bytes_of(keys) == ord(",")).any():
        return keys
    if cells.source.options.decimal == ",":
        return pc.replace_substring_regex(keys, _DECIMAL_COMMA, r"\1.\2")
    if cells.source.options.decimal is None and cells.source.is_sheet:
        _refuse_decimal_commas(cells, keys)
    return keys


def _refuse_decimal_commas(cells: Cells, keys: pa.Array) -> None:
    """In a column that is mostly numbers, `1,5` may be the key 1.5. Among texts it is a text."""
    commas = pc.match_substring_regex(keys, _DECIMAL_COMMA)
    index = first_true(commas)
    if index is None:
        return
    numbers = commas.true_count + pc.match_substring_regex(keys, r"^[+-]?\d+$").true_count
    if 2 * numbers > len(keys) - keys.null_count:
        raise cells.error(
            index,
            f"{cells.shown(index)} may be a number with a decimal comma. Pass --decimal ',' if it "
            "is, or --decimal '.' to keep it as it is written.",
        )


def to_exact_keys(cells: Cells) -> pa.Array:
    """Keys for a model in which spaces count: a padded cell, or an empty text, stays as it is."""
    keys, values = to_keys(cells), cells.values
    if not is_text(values.type):
        return keys
    padded = pc.not_equal(pc.utf8_trim_whitespace(values), values)
    if padded.true_count:
        cells.source.notes.append(
            f"{cells.source.path}: column {cells.name!r} has cells with spaces around them, which "
            "were kept because the model was fitted without strip=True."
        )
    return pc.if_else(padded, values, pc.coalesce(keys, values))


def to_number_keys(cells: Cells) -> pa.Array:
    """Keys that go into bins. They are read as numbers are, and stay text if they were."""
    if not is_text(cells.values.type):
        return to_keys(cells)
    values = trimmed(cells.values)
    data = bytes_of(values).tobytes()
    if cells.source.options.decimal != "," and not data.translate(None, b"0123456789.-"):
        return values
    return _parsed(cells, _without_gaps(values)).cast(pa.string())


def to_lists(cells: Cells) -> pa.Array:
    """Lists as they are, or cells that may hold several values between separators."""
    if holds_lists(cells.values):
        return cells.values
    cells.source.check_codes(cells)
    return trimmed(to_text(cells))


def to_ids(cells: Cells) -> pa.Array:
    """Ids as strings, without the padding around them."""
    cells.source.check_codes(cells)
    return trimmed(to_text(cells)).cast(pa.string())


def trimmed(strings: pa.Array) -> pa.Array:
    """Without white space around them, and null if nothing is left. Mostly there is none."""
    if bytes_of(strings).min(initial=127) <= ord(" "):  # bytes outside ASCII are negative
        suspects = may_be_trimmed(Spans.from_arrow(strings))
        if strings.take(suspects).null_count == len(suspects):
            return strings
        strings = pc.utf8_trim_whitespace(strings)
    offsets, _ = arrow_buffers(strings)
    is_empty = offsets[1:] == offsets[:-1]
    if strings.null_count:
        is_empty &= strings.is_valid().to_numpy(zero_copy_only=False)
    return (
        pc.if_else(is_empty, pa.scalar(None, strings.type), strings) if is_empty.any() else strings
    )


def bytes_of(strings: pa.Array) -> Array:
    """The strings end to end. Their buffer may hold more."""
    offsets, data = arrow_buffers(strings)
    return data[offsets[0] : offsets[-1]].view(np.int8)


def require(cells: Cells, values: pa.Array, what: str, fix: str = "delete the row") -> None:
    index = first_true(pc.is_null(values, nan_is_null=True))
    if index is not None:
        raise cells.error(index, f"the {what} is missing. Fill it in or {fix}.")


def wrong_type(cells: Cells, expected: str) -> ValueError:
    return ValueError(
        f"{cells.source.path}: column {cells.name!r} holds {cells.values.type}, not {expected}."
    )


def to_numbers(cells: Cells) -> pa.Array:
    """Finite float64 values, none of them missing."""
    values = cells.values
    if is_text(values.type):
        values = trimmed(values)
    require(cells, values, "number")
    return _finite(cells, values)


def to_optional_numbers(cells: Cells) -> pa.Array:
    """Finite float64 values, and null for an empty cell, NaN, `NA` and the like."""
    values = cells.values
    if is_text(values.type):
        values = trimmed(values)
    numbers = _finite(cells, _without_gaps(values))
    if numbers.null_count:
        cells.source.notes.append(
            f"{cells.source.path}: column {cells.name!r} has missing numbers. They are NaN in the "
            "features, which boosted trees take and linear models do not."
        )
    return numbers


def _without_gaps(values: pa.Array) -> pa.Array:
    """With null for NaN, `NA` and the like."""
    if not is_text(values.type):
        is_gap = pc.is_null(values, nan_is_null=True)
    else:  # no such word ends in a digit, and the pattern takes longer than reading a number
        data, _, ends = Spans.from_arrow(values)
        if not values.filter(pa.array(data[ends - 1] - ord("0") > 9)).drop_null():
            return values
        is_gap = pc.match_substring_regex(values, f"^{NO_NUMBER.pattern}$")
    return pc.if_else(is_gap, pa.scalar(None, values.type), values)


def to_loose_numbers(cells: Cells) -> pa.Array:
    """`to_optional_numbers`, with null for infinity and for a stray cell that is no number."""
    if is_text(cells.values.type):
        try:
            numbers = _parsed(cells, trimmed(cells.values))
        except ValueError:
            numbers = _parsed(cells, _without_strays(cells, trimmed(cells.values)))
    else:
        numbers = cells.values
    if pa.types.is_floating(numbers.type):
        numbers = pc.if_else(pc.is_finite(numbers), numbers, None)
    return to_optional_numbers(replace(cells, values=numbers))


def _without_strays(cells: Cells, strings: pa.Array) -> pa.Array:
    """A cell such as 1,5 is no stray: it stays, and is refused with the flag that reads it."""
    is_number = pc.match_substring_regex(
        _with_points(cells, strings), rf"{PLAIN_NUMBER}|^[-\d.,]*\d$"
    )
    found = strings.filter(pc.invert(is_number)).value_counts().to_pylist()
    strays = {entry["values"]: entry["counts"] for entry in found}
    Reading("number").check_layout(cells.name, strays, is_number.true_count)
    return pc.if_else(is_number, strings, None)


def gaps_in(values: pa.Array, words: Sequence[str]) -> pa.Array:
    """Which cells are null, NaN or one of `words`."""
    is_gap = pc.is_null(values, nan_is_null=True)
    if not is_text(values.type):
        return is_gap
    return pc.or_(is_gap, pc.is_in(pc.utf8_trim_whitespace(values), pa.array(words, values.type)))


def with_gaps(convert: Callable[[Cells], pa.Array], words: list[str], cells: Cells) -> pa.Array:
    """Convert the cells that hold something. A null, NaN or one of `words` becomes null."""
    values, is_gap = cells.values, gaps_in(cells.values, words)
    if not is_gap.true_count:
        return convert(cells)
    is_filled = ~is_gap.to_numpy(zero_copy_only=False)
    if not is_filled.any():
        return pa.nulls(len(values))
    filled = convert(replace(cells, values=values.filter(is_filled), rows=cells.rows[is_filled]))
    return filled.take(pa.array(is_filled.cumsum() - 1, mask=~is_filled))


def _finite(cells: Cells, values: pa.Array) -> pa.Array:
    if is_text(values.type):
        numbers = _parsed(cells, values)
    else:
        try:
            numbers = values.cast(pa.float64(), safe=False)
        except pa.ArrowException:
            raise wrong_type(cells, "numbers") from None
    index = first_true(pc.invert(pc.is_finite(numbers)))
    if index is not None:
        raise cells.error(index, f"{cells.shown(index)} is not a finite number.")
    return numbers


def to_weights(cells: Cells) -> pa.Array:
    weights = to_numbers(cells)
    index = first_true(pc.less(weights, 0))
    if index is not None:
        raise cells.error(index, f"{cells.shown(index)} is negative. It must be 0 or more.")
    return weights


def _parsed(cells: Cells, strings: pa.Array) -> pa.Array:
    decimal = cells.source.options.decimal_mark
    if decimal == ".":
        try:
            return strings.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    strings = _with_points(cells, strings)
    index = first_true(pc.invert(pc.match_substring_regex(strings, PLAIN_NUMBER)))
    if index is None:
        return strings.cast(pa.float64())
    problem = f"{cells.shown(index)} is not a number."
    if "," in strings[index].as_py():
        flag = "'.' if '.' is its decimal mark"
        if decimal == ".":
            flag = "',' if ',' is its decimal mark, or --decimal '.' if it separates thousands"
        problem = f"{cells.shown(index)} is not a plain number. Pass --decimal {flag}."
    raise cells.error(index, problem)


def _with_points(cells: Cells, strings: pa.Array) -> pa.Array:
    """Numbers as programs write them: with a decimal point, and no currency or grouping."""
    strings = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "\N{MINUS SIGN}", "-")
    strings = _without_currency(cells, strings)
    if cells.source.options.decimal_mark == ",":
        # swap the marks, so that the rest is written for a decimal point
        for old, new in ((".", "\n"), (",", "."), ("\n", ",")):
            strings = pc.replace_substring(strings, old, new)
    grouped = pc.match_substring_regex(strings, _GROUPED_DIGITS)
    if cells.source.options.decimal is None:
        # the default says nothing about the file, so 1,234 may be 1.234
        grouped = pc.and_not(grouped, pc.match_substring_regex(strings, _DECIMAL_COMMA))
    return pc.if_else(grouped, pc.replace_substring_regex(strings, "[, '’]", ""), strings)


def _without_currency(cells: Cells, strings: pa.Array) -> pa.Array:
    """Amounts such as `- $220.00`, `($220.00)` and `18,06 €`, as a sign and a number."""
    signs = pc.extract_regex(strings, f"(?P<sign>{_CURRENCY})")
    signs = pc.struct_field(signs, "sign")
    for sign in signs.drop_null().unique().to_pylist():
        if sign != (first := cells.source.currencies.setdefault(cells.name, sign)):
            index = pc.index(signs, sign).as_py()
            raise cells.error(
                index,
                f"{cells.shown(index)} is in another currency than the amounts in {first} above "
                "it. Convert them to one.",
            )
    if cells.source.options.decimal is None:
        has_three_decimals = pc.match_substring_regex(strings, r"^\D*[1-9]\d{0,2}\.\d{3}\D*$")
        if (index := first_true(pc.and_(has_three_decimals, signs.is_valid()))) is not None:
            raise cells.error(
                index,
                f"the point in {cells.shown(index)} may separate thousands. Pass --decimal ',' if "
                "it does, or --decimal '.' if it is the decimal mark.",
            )
    for pattern, plain in (
        (rf"^{_CURRENCY} *-$|^- *{_CURRENCY}$", "0"),  # as accounting formats show zero
        (rf"^([-+(]?) *{_CURRENCY} *|^([-+(]?[\d., '’]*\d\)?) *{_CURRENCY}(\)?)$", r"\1\2\3"),
        (r"^\((\d.*)\)$|^(\d[\d., ]*)-$", r"-\1\2"),
        (r"^([-+]) +", r"\1"),
    ):
        strings = pc.replace_substring_regex(strings, pattern, plain, max_replacements=1)
    return strings
