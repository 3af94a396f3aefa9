"""Turning a file's cells into text, keys, labels and numbers."""

import unicodedata
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.frames import is_text
from countwise.files.read.source import Cells, first_true
from countwise.files.spreadsheet import PLAIN_NUMBER

_DECIMAL_COMMA = r"^([+-]?\d+),(\d+)$"
_LOOKALIKES = r"[\x{a0}\x{202f}\x{300}-\x{36f}]"


def to_text(cells: Cells) -> pa.Array:
    if is_text(cells.values.type):
        return cells.values
    try:
        return cells.values.cast(pa.string())
    except pa.ArrowException:
        raise wrong_type(cells, "text") from None


def to_keys(cells: Cells) -> pa.Array:
    """Strings are trimmed, and missing if nothing is left. Other types stay as they are."""
    if pa.types.is_nested(cells.values.type):
        raise wrong_type(cells, "single values")
    if not is_text(cells.values.type):
        return cells.values
    keys = trimmed(cells.values)
    data = (keys.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if not data.isascii() and pc.match_substring_regex(keys, _LOOKALIKES).true_count:
        cells.source.notes.append(
            f"{cells.source.path}: column {cells.name!r} has no-break spaces, or accents stored "
            "apart from their letters. Such a value differs from the same one typed plainly."
        )
    if b"," not in data:
        return keys
    if cells.source.options.decimal == ",":
        return pc.replace_substring_regex(keys, _DECIMAL_COMMA, r"\1.\2")
    if pc.match_substring_regex(keys, _DECIMAL_COMMA).true_count:
        cells.source.notes.append(
            f"{cells.source.path}: column {cells.name!r} has commas between digits, which were "
            "kept as text. If they are decimal commas, pass --decimal ','."
        )
    return keys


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


def to_ids(cells: Cells) -> pa.Array:
    """Ids as strings, without the padding around them."""
    return trimmed(to_text(cells)).cast(pa.string())


def trimmed(strings: pa.Array) -> pa.Array:
    strings = pc.utf8_trim_whitespace(strings)
    lengths = pc.binary_length(strings)
    if pc.min(lengths).as_py() != 0:
        return strings
    return pc.if_else(pc.equal(lengths, 0), pa.scalar(None, strings.type), strings)


def require(cells: Cells, values: pa.Array, what: str) -> None:
    index = first_true(pc.is_null(values, nan_is_null=True))
    if index is not None:
        raise cells.error(index, f"the {what} is missing. Fill it in or delete the row.")


def wrong_type(cells: Cells, expected: str) -> ValueError:
    return ValueError(
        f"{cells.source.path}: column {cells.name!r} holds {cells.values.type}, not {expected}."
    )


class Labels:
    """Reads labels, and remembers their spellings so that 'Yes' and 'yes' are not two classes."""

    def __init__(self, known: Iterable[object]) -> None:
        self._known = {label for label in known if isinstance(label, str)}
        self._spellings = {_caseless(label): label for label in sorted(self._known)}

    def __call__(self, cells: Cells) -> pa.Array:
        labels = to_keys(cells)
        require(cells, labels, "label")
        if not is_text(labels.type):
            return labels
        encoded = labels.dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        spelled = [self._spelling(label, labels, cells) for label in distinct]
        return labels if spelled == distinct else pa.array(spelled).take(encoded.indices)

    def _spelling(self, label: str, labels: pa.Array, cells: Cells) -> str:
        if label in self._known:
            return label
        if cells.source.options.lowercase_labels:
            lower = unicodedata.normalize("NFC", label.lower())
            return self._spellings.setdefault(_caseless(label), lower)
        first = self._spellings.setdefault(_caseless(label), label)
        if first != label:
            how = "case" if _nfc(first) != _nfc(label) else "how their accents are stored"
            raise cells.error(
                pc.index(labels, label).as_py(),
                f"the labels {label!r} and {first!r} differ only in {how}. "
                "Pass --lowercase-labels to read them as one class.",
            )
        return label


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _caseless(label: str) -> str:
    return _nfc(label.casefold())


def to_numbers(cells: Cells) -> pa.Array:
    """Finite float64 values, none of them missing."""
    values = cells.values
    if is_text(values.type):
        values = trimmed(values)
        require(cells, values, "number")
        numbers = _parsed(cells, values)
    else:
        require(cells, values, "number")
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
    decimal = cells.source.options.decimal
    if decimal == ".":
        try:
            return strings.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    strings = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "\N{MINUS SIGN}", "-")
    if decimal == ",":  # swap the marks, so that the rest is written for a decimal point
        for old, new in ((".", "\n"), (",", "."), ("\n", ",")):
            strings = pc.replace_substring(strings, old, new)
    grouped = pc.match_substring_regex(strings, r"^[+-]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?$")
    if decimal == ".":  # the default says nothing about the file, so 1,234 may be 1.234
        grouped = pc.and_not(grouped, pc.match_substring_regex(strings, _DECIMAL_COMMA))
    strings = pc.if_else(grouped, pc.replace_substring_regex(strings, "[, '’]", ""), strings)
    index = first_true(pc.invert(pc.match_substring_regex(strings, PLAIN_NUMBER)))
    if index is None:
        return strings.cast(pa.float64())
    problem = f"{cells.shown(index)} is not a number."
    if "," in strings[index].as_py():
        other = "," if decimal == "." else "."
        problem = (
            f"{cells.shown(index)} is not a plain number. If {other!r} is its decimal mark, pass "
            f"--decimal '{other}'. If it separates thousands, save the file without it."
        )
    raise cells.error(index, problem)
