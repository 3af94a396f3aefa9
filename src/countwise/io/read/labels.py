"""Turning a file's cells into labels, so that a spelling or a gap never becomes a class."""

import re
import unicodedata
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.frames import is_text
from countwise.io.read.source import Cells
from countwise.io.read.values import require, to_values
from countwise.io.spreadsheet import PLAIN_NUMBER
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans

# What programs write for a missing value. The second kind is also a region, a language or a grade.
_NEVER_A_CLASS = re.compile(r"NaN|NaT|<NA>|\\N|#N/A|#NAME\?|#(DIV/0|NULL|NUM|REF|VALUE)!")
_MAYBE_MISSING = re.compile(r"n/?a|n\.a\.|nan|null|none|nil|\(null\)|[?.]|-+", re.IGNORECASE)
_NUMBER_OR_ANSWER = re.compile(f"{PLAIN_NUMBER}|true|false|yes|no", re.IGNORECASE)
_SCIENTIFIC = re.compile(r"[+-]?[0-9](\.[0-9]+)?[eE][+-][0-9]{1,2}")  # 1E+00, but not the code 1E5


class Labels:
    """Reads one label column, and remembers what it held. `known` classes stay as they are."""

    def __init__(self, known: Iterable[object]) -> None:
        known = list(known)
        self._known = {label for label in known if isinstance(label, str)}
        self._spellings = {_caseless(label): label for label in sorted(self._known)}
        self._gap: ValueError | None = None  # for the first label that may be a missing one
        self._has_numbers = self._has_words = False
        for label in map(str, known):
            self._remember(label)

    def __call__(self, cells: Cells) -> pa.Array:
        labels = to_values(cells)
        require(cells, labels, "label")
        if not is_text(labels.type):
            self._has_numbers = True
            self._refuse_gaps([], labels, cells)
            return labels
        table = KeyTable()
        codes = table.add(Spans.from_arrow(labels))
        distinct = [label.decode() for label in table.keys.to_bytes()]
        self._refuse_gaps([label for label in distinct if label not in self._known], labels, cells)
        spelled = [self._spelling(label, labels, cells) for label in distinct]
        return labels if spelled == distinct else pa.array(spelled).take(codes)

    def _remember(self, label: str) -> None:
        if _NUMBER_OR_ANSWER.fullmatch(label):
            self._has_numbers = True
        elif not _MAYBE_MISSING.fullmatch(label):
            self._has_words = True

    def _refuse_gaps(self, new: list[str], labels: pa.Array, cells: Cells) -> None:
        """`NA` is a missing label among numbers, and a class among words."""

        def missing(label: str) -> ValueError:
            return cells.error(
                pc.index(labels, label).as_py(),
                f"the label is missing ({label!r}). Fill it in or delete the row. If it is a "
                "class, declare the classes with --class.",
            )

        for label in new:
            if _NEVER_A_CLASS.fullmatch(label):
                raise missing(label)
            if self._gap is None and _MAYBE_MISSING.fullmatch(label):
                self._gap = missing(label)
            self._remember(label)
        if self._gap and self._has_numbers and not self._has_words:
            raise self._gap

    def _spelling(self, label: str, labels: pa.Array, cells: Cells) -> str:
        if label in self._known:
            return label
        if _SCIENTIFIC.fullmatch(label):
            return repr(float(label) + 0.0).removesuffix(".0")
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
