"""An event's labels: how a new one corrects them, and which classes there are.

An event has at most one label for each time at which one became known. A row at time t sees the
latest of them that was known before t.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from countwise.columns.labels import Labelling
from countwise.columns.times import Tick
from countwise.core.messages import Message, Setting

Classes = list[Any] | None  # sorted; None for a numeric target; empty while there is no label


class Labels(NamedTuple):
    """One event's labels. Each is a number, or the position of its class."""

    versions: tuple[tuple[Tick, float], ...] = ()  # when each became known, and the label
    # For merging with a copy that has missed a correction: how often a label was replaced, and the
    # times of those that are gone.
    revision: int = 0
    withdrawn: frozenset[Tick] = frozenset()

    def after(
        self, label: float, known: Tick | None, due: Tick | None, is_event: bool
    ) -> "Labels | None":
        """The labels after one more row, or None if nothing says when its label became known.

        `known` is the label's own time, and `due` the end of the delay. A label without its own
        time replaces the others, unless its row is a retry of the event.
        """
        if known is not None:
            return self.with_label(label, known)
        if due is None:  # it takes the time of the label that it corrects
            return self.with_label(label, self.versions[-1][0]) if self.versions else None
        return self if is_event and (due, label) in self.versions else self._revised({due: label})

    def with_label(self, label: float, known: Tick) -> "Labels":
        """With a label that has a time of its own. It replaces only a label of the same time."""
        return self._revised(dict(self.versions) | {known: label})

    def merged(self, other: "Labels") -> "Labels":
        older, newer = (other, self) if self.revision > other.revision else (self, other)
        versions = {known: label for known, label in older.versions if known not in newer.withdrawn}
        versions |= dict(newer.versions)
        withdrawn = (older.withdrawn | newer.withdrawn).difference(versions)
        return Labels(tuple(sorted(versions.items())), newer.revision, withdrawn)

    @property
    def is_plain(self) -> bool:
        """Whether the latest label tells all."""
        return len(self.versions) < 2 and not self.revision

    def renumbered(self, slots: Sequence[float]) -> "Labels":
        return self._replace(versions=tuple((t, slots[int(label)]) for t, label in self.versions))

    def _revised(self, versions: dict[Tick, float]) -> "Labels":
        if not self.versions:
            return Labels(tuple(versions.items()))
        is_replaced = any(versions.get(known) != label for known, label in self.versions)
        is_replaced |= not self.withdrawn.isdisjoint(versions)
        withdrawn = self.withdrawn.union(dict(self.versions)).difference(versions)
        return Labels(tuple(sorted(versions.items())), self.revision + is_replaced, withdrawn)


def joined_classes(
    ours: Classes, theirs: Classes, labelling: Labelling, frozen: Classes = None
) -> Classes:
    """The classes of two sets of labels. They must be among the `frozen` ones, if there are any."""
    if ours is not None and theirs is not None:
        return labelling.joined(ours, theirs, frozen)
    if ours or theirs:
        raise ValueError(
            Message(
                "One history has classes and the other a numeric target. To learn a mean, fit all "
                "with ",
                Setting("target_type", "numeric"),
                ".",
            )
        )
    return None


def require_same_kind(default: Any, classes: Sequence[Any]) -> None:
    """Refuse a word as the default among numbers, or the reverse: it would be a class too many."""
    kinds = set(map(_kind_of, classes))
    if (_kind_of(default), *kinds) in (("word", "number"), ("number", "word")):
        raise ValueError(
            Message(
                Setting("default_label", default),
                f" is of another kind than the labels, such as {classes[0]!r}, so it would be a "
                "class of its own. Write it as they are written.",
            )
        )


def _kind_of(label: Any) -> str | None:
    if isinstance(label, str):
        return "word" if label.isalpha() else None
    return None if isinstance(label, bool) else "number"


def no_label_delay() -> ValueError:
    return ValueError(
        Message(
            "Say when labels become known: with ",
            Setting("label_delay"),
            ", how long after its event, or with ",
            Setting("label_time"),
            ", the column that has the time. Labels that are seen too early in training give "
            "scores that a service cannot reach. If they really are known at once, pass ",
            Setting("label_delay", 0),
            ".",
        )
    )


def no_label_times(name: str) -> ValueError:
    return ValueError(
        Message(
            f"These rows have labels, but no column {name!r}, which ",
            Setting("label_time"),
            " names. Labels that came late would count too early, and leak. Check the name or, if "
            "they have no times of their own, add the column with None.",
        )
    )
