"""What each command does about rows that a model has seen: skip them, or refuse the file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from countwise.core.threads import map_threads, thread_count
from countwise.io.read.data_files import Column, DataFiles, FileBatch, Role
from countwise.io.read.header import folded
from countwise.io.repeats.filtering import RepeatFilter, Repeats, RowColumns
from countwise.io.repeats.fingerprint import Fingerprint
from countwise.io.repeats.matching import Index
from countwise.protocol import forgotten, labels_of, part_of

Batches = Mapping[str, str | None]  # of a model: their ids, with a fingerprint and its columns
_FORGOTTEN, _LABELS = forgotten(""), labels_of("")
_ANYWAY = "--count-again takes them anyway."


class Deduplicator:
    """For `build` and `update`: rows that the model or an earlier file has are left out.

    `features` are the columns by which the model knows rows, if not all that are being read.
    `may_overlap` is for a model that tells repeated rows by itself, as by an event id.
    """

    _done = "counted"
    _learns = True

    def __init__(
        self,
        batches: Mapping[str, str | None] = {},
        features: Mapping[str, Role] | None = None,
        count_again: bool = False,
        may_overlap: bool = False,
    ) -> None:
        self._batches, self._features = batches, features
        self._count_again, self._may_overlap = count_again, may_overlap
        self._filter: RepeatFilter | None = None
        self.has_own_label = True  # the files call the label what the model calls it
        self.has_skipped = False  # rows that the model has
        self.has_late_labels = False  # for some of those rows

    def attach(
        self,
        files: DataFiles,
        features: Mapping[str, Role],
        outcomes: Sequence[Column] = (),
        unhashed: Sequence[str | None] = (),
    ) -> None:
        """Say what the coming readings of the files are about."""
        files.real_names(sorted(features.keys() - _optional(features)))  # they choose a sheet
        known_by = self._features or features
        recorded = _recorded_columns(self._batches)
        if recorded.keys() > known_by.keys() - _optional(known_by) and all(
            map(files.all_have, recorded)
        ):
            known_by = {**known_by, **recorded}  # these counts were taken out of a larger model
        hashed = [
            (name, role)
            for name, role in sorted(known_by.items(), key=lambda column: folded(column[0]))
            if role != "optional time" and (name in features or files.all_have(name))
        ]
        columns = RowColumns(hashed, outcomes, [*known_by, *filter(None, unhashed)])
        if self._filter is None or self._filter.columns != columns:
            self._files = self._without_old_batches(files)
            known = {} if self._count_again else self._known()
            learns = self._learns and not self._count_again
            self._filter = RepeatFilter(
                self._files, columns, known, self._report, self._related(), learns
            )

    def file_batches(self, wanted: Sequence[Column], classes: Sequence[Any]) -> Iterator[FileBatch]:
        assert self._filter is not None
        return self._filter.batches(wanted, classes)

    def has_new_rows(self) -> bool:
        """It reads as far as the first one, and says nothing of the rows that it skips."""
        assert self._filter is not None
        found = next(self.file_batches(self._filter.columns.all, ()), None) is not None
        self._files.notes[:] = [note for note in self._files.notes if not note.endswith(_ANYWAY)]
        return found

    def new_batches(self) -> Batches:
        """What the model is to remember of the rows that were read."""
        assert self._filter is not None
        columns = json.dumps(dict(self._filter.columns.features))
        taken = self._filter.taken.items()
        return {self._id(name): f"{found.encoded()} {columns}" for name, found in taken}

    def _known(self) -> dict[str, Fingerprint]:
        return fingerprints_in(self._batches, "")

    def _related(self) -> list[dict[str, Fingerprint]]:
        return [fingerprints_in(self._batches, _FORGOTTEN)]

    def _id(self, name: str) -> str:
        return name.removeprefix(_FORGOTTEN)

    def _excuses(self, name: str) -> bool:
        """Whether a file may have only some rows of this batch, as its test rows."""
        return self._may_overlap or part_of(name) in self._batches

    def _report(self, repeats: Repeats) -> None:
        for start, name, cause in repeats.overlaps:
            if not self._excuses(name):
                raise ValueError(
                    f"{self._files.place(repeats.path, repeats.numbers[start])}: these rows "
                    f"repeat some that {self._owner(name)}, {cause}. Pass only the rows that are "
                    "new, or pass --count-again to take all rows anyway."
                )
        if not repeats.matches:
            return
        self.has_skipped |= any(match.name in self._batches for match in repeats.matches)
        self.has_late_labels |= any(match.adds_labels for match in repeats.matches)
        if not any(match.adds_labels for match in repeats.matches):
            some = f"{repeats.n_rows:,} of the {repeats.size:,} rows of "
            skipped = f"{some * (repeats.n_rows < repeats.size)}{repeats.path}"
            self._note_skipped(skipped, self._owner(repeats.matches[0].name))
        if any(part_of(match.name) in self._batches for match in repeats.matches):
            self._files.notes.append(
                f"the rows of {repeats.path} that --test-size held out are still not counted. To "
                "count all rows, build a new model."
            )

    def _owner(self, name: str) -> str:
        if name in self._batches or self._filter is None:
            return f"the model has already {self._done}"
        return f"{self._filter.sources[name]} also has"

    def _note_skipped(self, what: str, owner: str) -> None:
        self._files.notes.append(f"skipped {what}, since {owner} these rows. {_ANYWAY}")

    def _without_old_batches(self, files: DataFiles) -> DataFiles:
        """Models of version 0.2.0 and earlier know each of their files by its SHA-256."""
        self._files = files
        if self._count_again or not has_checksums(self._batches):
            return files
        checksums = map_threads(files.checksum, files.paths, thread_count(-1))
        pairs = zip(files.paths, checksums, strict=True)
        return files.only([path for path, sha in pairs if not self._skips_checksum(path, sha)])

    def _skips_checksum(self, path: Path, checksum: str) -> bool:
        if is_known := self._id(checksum) in self._batches or self._has_labels_of(checksum):
            self.has_skipped = True
            self._note_skipped(str(path), f"the model has already {self._done}")
        return is_known

    def _has_labels_of(self, checksum: str) -> bool:
        return labels_of(checksum) in self._batches


class LabelDeduplicator(Deduplicator):
    """For `update --labels-only`: labels that came with their rows or later are left out."""

    def _known(self) -> dict[str, Fingerprint]:
        batches = fingerprints_in(self._batches, "", _LABELS)
        return {name: found for name, found in batches.items() if found.in_order.labelled}

    def _related(self) -> list[dict[str, Fingerprint]]:
        return []

    def _id(self, name: str) -> str:
        return labels_of(name)

    def _has_labels_of(self, checksum: str) -> bool:
        return self.has_own_label and checksum in self._batches

    def _excuses(self, name: str) -> bool:
        return self._may_overlap or (name in self._batches and not name.startswith(_LABELS))


class ForgetDeduplicator(Deduplicator):
    """For `forget`: rows that were forgotten before are left out."""

    _done = "forgotten"

    def _known(self) -> dict[str, Fingerprint]:
        return fingerprints_in(self._batches, _FORGOTTEN)

    def _related(self) -> list[dict[str, Fingerprint]]:
        return [fingerprints_in(self._batches, prefix) for prefix in ("", _LABELS)]

    def _id(self, name: str) -> str:
        return forgotten(name)

    def _has_labels_of(self, checksum: str) -> bool:
        return False

    def new_batches(self) -> Batches:
        assert self._filter is not None
        names = dict(self._filter.sources)
        if has_checksums(self._batches):
            checksums = {self._files.checksum(path): path for path in self._files.paths}
            names |= {sha: path for sha, path in checksums.items() if sha in self._batches}
        for name, path in names.items():
            if part_of(name) in self._batches:
                raise ValueError(
                    f"Cannot forget {path}: --test-size kept some of its rows from being counted."
                )
        return {**dict.fromkeys(map(forgotten, names)), **super().new_batches()}


class LeakCheck(Deduplicator):
    """For `transform`: a file with rows that the model has counted is refused."""

    _learns = False

    def _known(self) -> dict[str, Fingerprint]:
        return fingerprints_in(self._batches, "", _LABELS)

    def _related(self) -> list[dict[str, Fingerprint]]:
        return []

    def _report(self, repeats: Repeats) -> None:
        overlaps = (overlap for overlap in repeats.overlaps if not self._excuses(overlap.name))
        if repeats.n_rows == repeats.size:
            raise leak(f"The model has already counted {repeats.path}")
        for start in [match.start for match in repeats.matches] + [o.start for o in overlaps]:
            place = self._files.place(repeats.path, repeats.numbers[start])
            raise leak(f"The model has already counted rows such as {place}")

    def _skips_checksum(self, path: Path, checksum: str) -> bool:
        if checksum in self._batches or self._has_labels_of(checksum):
            raise leak(f"The model has already counted {path}")
        return False


def leak(cause: str) -> ValueError:
    return ValueError(
        f"{cause}, so the rows would see their own labels. For training rows use featurize. "
        "To go ahead, pass --allow-counted."
    )


def fingerprints_in(batches: Batches, *prefixes: str) -> dict[str, Fingerprint]:
    """Those of a model's batches that came from files, and whose ids have one of the prefixes."""
    return {
        name: Fingerprint.decode(text.partition(" ")[0])
        for name, text in batches.items()
        if text and name.startswith(tuple(f"{prefix}rows:" for prefix in prefixes))
    }


def _recorded_columns(batches: Batches) -> dict[str, Role]:
    records = (text for name, text in batches.items() if text and name.startswith("rows:"))
    return json.loads(next(records, " {}").partition(" ")[2])


def _optional(features: Mapping[str, Role]) -> set[str]:
    """A label's time may come later than its row, so it is no part of what the row is known by."""
    return {name for name, role in features.items() if role == "optional time"}


def has_checksums(batches: Batches) -> bool:
    """Whether a model counted files before they were known by their rows."""
    return any(name.split(":")[-2:-1] == ["sha256"] for name in batches)


def share_rows(ours: Batches, theirs: Batches, roles: Sequence[str]) -> bool:
    """Whether two models have counted files that start with the same rows."""
    index = Index(fingerprints_in(ours, ""), roles)
    return any(map(index.overlapping, fingerprints_in(theirs, "").values()))
