"""TableFeaturizer: the text and categorical columns of one frame, as one sparse matrix."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from typing_extensions import Self

from countwise.categorical import CountFeaturizer
from countwise.columns.frames import Frame
from countwise.core.arrays import Array
from countwise.core.guard import Guard
from countwise.core.modelfile import State, require
from countwise.core.rules import NONE, Rule, instance
from countwise.estimator import Estimator, decode_estimator, public
from countwise.joined import (
    JoinedPlan,
    JoinedTable,
    Place,
    frame_of,
    joined_describer,
    naming_column,
    side_by_side,
)
from countwise.kernels.threads import thread_count
from countwise.protocol import Batch, Describer, Survey, require_same
from countwise.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

VECTORIZERS = (CountVectorizer, HashingVectorizer, TfidfVectorizer)

_NAME = instance("a column name", str)
_NAMES = _NAME | Rule(
    "a list of names",
    lambda value: isinstance(value, Collection) and all(isinstance(name, str) for name in value),
)


_COUNTER = Place("counter")

_Parts = dict[Place, Any]


class _SurveyOfPart(NamedTuple):
    """A survey with just the columns that a part was given."""

    columns: Sequence[str]
    labels_are_typed: bool = True
    labels: Any = lambda: None


@public("countwise")
class TableFeaturizer(TransformerMixin, Estimator[JoinedTable], auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Features for a frame: the terms of its text columns, then the counts of its categories.

    Columns are picked by name and the rest are ignored. A missing text is an empty one.

    Parameters
    ----------
    text, categorical : list of column names
        Each text column gets a vocabulary of its own.
    label, weight : column name, optional
        Where to find `y` and `sample_weight` when they are not passed.
    vectorizer : TfidfVectorizer, CountVectorizer or HashingVectorizer, optional
        The settings for each text column; `TfidfVectorizer(whole_words=True)` by default.
    counter : CountFeaturizer, optional
        The settings for the categorical columns; `CountFeaturizer()` by default.

    Attributes
    ----------
    vectorizers_ : dict
        The fitted vectorizer of each text column.
    counter_ : CountFeaturizer or None
        The fitted featurizer of the categorical columns.
    file_settings_ : dict
        What the commands remember about how to read its files.

    Examples
    --------
    >>> frame = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
    >>> table = TableFeaturizer(text=["note"], categorical=["shop"], label="fraud")
    >>> table.fit_transform(frame).shape
    (2, 7)
    >>> table.get_feature_names_out()[2:4].tolist()
    ['note__ok', 'shop_Class000_Count']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "text": _NAMES,
        "categorical": _NAMES,
        "label": _NAME | NONE,
        "weight": _NAME | NONE,
        "vectorizer": instance("a countwise vectorizer", *VECTORIZERS) | NONE,
        "counter": instance("a CountFeaturizer", CountFeaturizer) | NONE,
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"times": True}
    _not_pickled = frozenset({"_guard"})  # the parts pickle themselves

    vectorizers_: dict[str, Any]
    counter_: CountFeaturizer | None
    file_settings_: dict[str, Any]
    _guard: Guard

    def __init__(
        self,
        text: Sequence[str] = (),
        categorical: Sequence[str] = (),
        *,
        label: str | None = None,
        weight: str | None = None,
        vectorizer: CountVectorizer | HashingVectorizer | TfidfVectorizer | None = None,
        counter: CountFeaturizer | None = None,
    ) -> None:
        self._store(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> Self:
        """Count the rows. Weights apply to the categories only."""
        batch, parts = self._batch(X, y, sample_weight), self._new_parts()
        for place, part in parts.items():
            part.fit(*self._arguments(place, part, batch, groups, times))
        self._take(parts)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> sp.csr_matrix:
        """Count the rows, and describe each without its own label, as CountFeaturizer does."""
        batch, parts = self._batch(X, y, sample_weight), self._new_parts()
        blocks = [
            part.fit_transform(*self._arguments(place, part, batch, groups, times))
            for place, part in parts.items()
        ]
        self._take(parts)
        return side_by_side(blocks)

    def transform(self, X: Any) -> sp.csr_matrix:
        """Describe new rows from the whole tables. For the training rows, use `fit_transform`."""
        frame, parts = frame_of(X), self._parts()

        def blocks() -> list[Any]:
            return [part.transform(_share(place, part, frame)) for place, part in parts.items()]

        return side_by_side(self.table_.guard.read(blocks))

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        decay: float = 1.0,
        batch_id: Any = None,
        refresh: bool = False,
    ) -> Self:
        """Multiply the counts so far by `decay` and add these rows, whole or not at all.

        After `fit`, or once features were given out, the columns stay as they are unless `refresh`
        is set. A `batch_id` that was counted before is skipped.
        """
        return self._update(self._batch(X, y, sample_weight), decay, batch_id, refresh)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """`column__term` for each term, followed by the names that CountFeaturizer gives."""
        parts = self._parts()

        def names() -> list[str]:
            return [name for place, part in parts.items() for name in _names(place, part)]

        return np.array(self.table_.guard.read(names), object)

    # For drivers

    @classmethod
    def around(cls, model: Any, text_column: str | None = None) -> Self:
        """The featurizer whose one part is this fitted estimator itself, and not a copy."""
        if isinstance(model, CountFeaturizer):
            columns = [source[0] for source in model.table_.keying.sources if len(source) == 1]
            table, place = cls(categorical=columns, counter=clone(model)), _COUNTER
        else:
            table, place = cls([str(text_column)]), Place("text", text_column)
        table._take({place: model})
        return table

    @property
    def table_(self) -> JoinedTable:
        parts = self._parts()
        tables = {place: part.table_ for place, part in parts.items()}
        return JoinedTable(tables, self._settings(parts), self._guard)

    @property
    def outcome_columns(self) -> tuple[str | None, str | None]:
        return self.label, self.weight

    def plan(self, survey: Survey, *, training: bool = False) -> JoinedPlan:
        parts, plans = self._new_parts(), {}
        for place, part in parts.items():
            own = _SurveyOfPart(_columns(place, part), survey.labels_are_typed, survey.labels)
            plans[place] = part.plan(own, training=training)
        return JoinedPlan(plans, self._settings(parts))

    def update_plan(self, survey: Survey | None = None) -> JoinedPlan:
        parts = self._parts()
        plans = {place: part.update_plan(survey) for place, part in parts.items()}
        return JoinedPlan(plans, self._settings(parts))

    def describer(self, training: Any = None) -> Describer:
        describers = {}
        for place, part in self._parts().items():
            with naming_column(place.column):
                describers[place] = part.describer(training and training.parts[place])
        return joined_describer(describers)

    def check_columns(self) -> None:
        for place, part in self._parts().items():
            with naming_column(place.column):
                part.check_columns()

    def _parts(self) -> _Parts:
        if not self._has_table():
            raise NotFittedError("This TableFeaturizer instance is not fitted yet: call fit first.")
        parts: _Parts = {Place("text", name): part for name, part in self.vectorizers_.items()}
        return parts if self.counter_ is None else parts | {_COUNTER: self.counter_}

    def _new_parts(self) -> _Parts:
        self._validate()
        text, categorical = _listed(self.text), _listed(self.categorical)
        if len(set(text)) < len(text):
            raise ValueError(f"A text column is listed twice in {text!r}.")
        vectorizer = self.vectorizer or TfidfVectorizer(whole_words=True)
        parts: _Parts = {
            Place("text", name): clone(vectorizer).set_params(missing="empty") for name in text
        }
        if categorical or (self.counter is not None and self.counter.crosses):
            parts[_COUNTER] = clone(self.counter or CountFeaturizer()).set_params(
                columns=categorical
            )
        if not parts:
            raise ValueError("Name at least one text or categorical column.")
        if any(self.label in _columns(place, part) for place, part in parts.items()):
            raise ValueError(f"The label {self.label!r} cannot be a feature too: it would leak.")
        return parts

    def _take(self, parts: _Parts, file_settings: Mapping[str, Any] = {}) -> None:
        self.__dict__.update(
            vectorizers_={place.column: p for place, p in parts.items() if place.kind == "text"},
            counter_=parts.get(_COUNTER),
            file_settings_=dict(file_settings),
            _guard=JoinedTable({place: part.table_ for place, part in parts.items()}, {}).guard,
        )

    def _adopt(self, table: JoinedTable) -> None:
        parts = self._parts() if self._has_table() else self._new_parts()
        parts = {place: part.with_table(table.parts[place]) for place, part in parts.items()}
        self._take(parts, vars(self).get("file_settings_", {}))

    def _has_table(self) -> bool:
        return "vectorizers_" in vars(self)

    def _settings(self, parts: _Parts) -> dict[str, Any]:
        return {
            "text": sorted(str(place.column) for place in parts if place.kind == "text"),
            "categorical": sorted(_listed(self.categorical)),
            "the presence of counts": _COUNTER in parts,
        }

    def _check_mergeable(self, other: Any) -> None:
        super()._check_mergeable(other)
        if self.label and other.label and self.counter_ is not None:
            require_same("merge", {"label": self.label}, {"label": other.label})

    def _first_plan(self, batch: Batch) -> JoinedPlan:
        return self.plan(_SurveyOfPart(()))

    def _batch(self, X: Any, y: Any, weights: Any) -> Batch:
        frame, parts = frame_of(X), self._parts() if self._has_table() else self._new_parts()
        if _COUNTER in parts or _listed(self.categorical):
            if y is None and self.label is None:
                raise ValueError(
                    "Categorical columns need a label: pass y, or name it with label=."
                )
            y = frame.column(self.label) if y is None else y
            weights = frame.column(self.weight) if weights is None and self.weight else weights
        return Batch(frame, y, weights, min(thread_count(part.n_jobs) for part in parts.values()))

    def _arguments(
        self, place: Place, part: Any, batch: Batch, groups: Any, times: Any
    ) -> tuple[Any, ...]:
        """For a part's own `fit` or `fit_transform`, which a user's subclass may override."""
        X = _share(place, part, batch.X)
        return (X,) if place.kind == "text" else (X, batch.y, batch.weights, groups, times)

    def _encode_state(self, canonical: bool) -> State:
        return {
            "text": [[name, part.encoded()] for name, part in self.vectorizers_.items()],
            "counter": None if self.counter_ is None else self.counter_.encoded(),
            "files": self.file_settings_,
        }

    def _decode_state(self, state: State) -> None:
        parts = {Place("text", name): decode_estimator(p, VECTORIZERS) for name, p in state["text"]}
        require(all(isinstance(at.column, str) for at in parts), "a column's name is not text")
        if state["counter"] is not None:
            parts[_COUNTER] = decode_estimator(state["counter"], [CountFeaturizer])
        require(parts, "it has no columns")
        require(isinstance(state["files"], dict), "its file settings are malformed")
        self._take(parts, state["files"])

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        super().__setstate__(pickled)
        if self._has_table():
            self._take(self._parts(), pickled.get("file_settings_", {}))


def _columns(place: Place, part: Any) -> list[str]:
    """The names of the columns that a part reads."""
    if place.column is not None:
        return [place.column]
    if part.__sklearn_is_fitted__():
        return part.table_.keying.columns
    crosses = part.crosses if isinstance(part.crosses, Collection) else ()
    members = (name for cross in crosses if not isinstance(cross, str) for name in cross)
    return list(dict.fromkeys([*_listed(part.columns), *members]))


def _share(place: Place, part: Any, frame: Frame) -> Any:
    if place.column is not None:
        return frame.column(place.column)
    return {name: frame.column(name) for name in _columns(place, part)}


def _names(place: Place, part: Any) -> Iterable[str]:
    if place.column is None:
        return part.get_feature_names_out()
    with naming_column(place.column):
        is_hashed = isinstance(part, HashingVectorizer)
        terms = range(part.n_features) if is_hashed else part.get_feature_names_out()
    return (f"{place.column}__{term}" for term in terms)


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
