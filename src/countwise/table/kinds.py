"""The kinds of part that a table may have, and the model classes of each.

Classes go by their public names, so that a command imports only the engines that its columns need.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from countwise.model import Model


class PartId(NamedTuple):
    """Which part of the whole something belongs to."""

    kind: str
    column: str | None = None  # of a text

    @property
    def vectorized_column(self) -> str | None:
        """The column of a vectorizer. Any other part may fail for the label, not its column."""
        return self.column if self.kind == "text" else None


def lazy_class(place: str) -> Callable[..., Any]:
    """Stands for a class of countwise, which it imports when it is first called."""
    return lambda **params: resolve_name(f"countwise.{place}")(**params)


COUNTER, HISTORY, NUMBERS, READINGS = map(PartId, ("counter", "history", "numbers", "readings"))
SCORES = ("words", "characters", "style", "prefixes")  # the kinds of part that hold term scores
# In the order of their features: the sparse kind comes first.
KINDS = {
    "text": {
        "CountVectorizer": lazy_class("text.model:TermModel"),
        "TfidfVectorizer": lazy_class("text.model:TfidfModel"),
        "HashingVectorizer": lazy_class("text.model:HashingModel"),
    },
    **{kind: {"TermFeaturizer": lazy_class("term_scores.model:TermScoreModel")} for kind in SCORES},
    "counter": {"CountFeaturizer": lazy_class("categorical.model:CountModel")},
    "history": {"HistoryFeaturizer": lazy_class("history.model:HistoryModel")},
    "numbers": {"Numbers": lazy_class("table.numeric:NumbersModel")},
    "readings": {"Readings": lazy_class("table.readings:ReadingsModel")},
}
PART_CLASSES = {name: cls for classes in KINDS.values() for name, cls in classes.items()}


def is_of_kind(model: Any, *kinds: str) -> bool:
    return isinstance(model, Model) and any(model.name in KINDS[kind] for kind in kinds)
