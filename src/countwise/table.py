"""TableFeaturizer: the text and categorical columns of one frame, as one sparse matrix."""

import copy
from collections.abc import Collection, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from countwise.categorical import CountFeaturizer
from countwise.columns.frames import Frame
from countwise.columns.sources import columns_of
from countwise.core.arrays import Array
from countwise.core.modelfile import State, require
from countwise.core.rules import NONE, Rule, instance
from countwise.estimator import Estimator, check_factors, decode_estimator, require_same
from countwise.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

VECTORIZERS = (CountVectorizer, HashingVectorizer, TfidfVectorizer)

_NAME = instance("a column name", str)
_NAMES = _NAME | Rule(
    "a list of names",
    lambda value: isinstance(value, Collection) and all(isinstance(name, str) for name in value),
)


class TableFeaturizer(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Features for a frame: the terms of its text columns, then the counts of its categories.

    Columns are picked by name and the rest are ignored. A missing text is an empty one.

    Parameters
    ----------
    text, categorical : list of column names
        Each text column gets a vocabulary of its own.
    label, weight : column name, optional
        Where to find `y` and `sample_weight` when they are not passed.
    vectorizer : TfidfVectorizer, CountVectorizer or HashingVectorizer, optional
        The settings for each text column; `TfidfVectorizer()` by default.
    counter : CountFeaturizer, optional
        The settings for the categorical columns; `CountFeaturizer()` by default.

    Attributes
    ----------
    vectorizers_ : dict
        The fitted vectorizer of each text column.
    counter_ : CountFeaturizer or None
        The fitted featurizer of the categorical columns.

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

    vectorizers_: dict[str, Any]
    counter_: CountFeaturizer | None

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
        frame, (vectorizers, counter) = frame_of(X), self._new_parts()
        for name, vectorizer in vectorizers.items():
            vectorizer.fit(frame.column(name))
        if counter is not None:
            counter.fit(*self._labelled(frame, counter, y, sample_weight))
        self.vectorizers_, self.counter_ = vectorizers, counter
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
        frame, (vectorizers, counter) = frame_of(X), self._new_parts()
        blocks = [part.fit_transform(frame.column(name)) for name, part in vectorizers.items()]
        if counter is not None:
            labelled = self._labelled(frame, counter, y, sample_weight)
            blocks.append(counter.fit_transform(*labelled, groups, times))
        self.vectorizers_, self.counter_ = vectorizers, counter
        return side_by_side(blocks)

    def transform(self, X: Any) -> sp.csr_matrix:
        """Describe new rows from the whole tables. For the training rows, use `fit_transform`."""
        check_is_fitted(self)
        blocks = self._text_blocks(X)
        if self.counter_ is not None:
            blocks.append(self.counter_.transform(self._categories(frame_of(X), self.counter_)))
        return side_by_side(blocks)

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, decay: float = 1.0
    ) -> Self:
        """Multiply the counts so far by `decay`, and add these rows. An error changes nothing."""
        check_factors(decay=decay)
        frame, fitted = frame_of(X), self.__sklearn_is_fitted__()
        vectorizers, counter = (self.vectorizers_, self.counter_) if fitted else self._new_parts()
        added = {n: clone(part).partial_fit(frame.column(n)) for n, part in vectorizers.items()}
        for name, part in vectorizers.items() if fitted else ():
            part._check_merge(added[name], decay, 1.0)
        if counter is not None:  # the last step that can fail
            counter.partial_fit(*self._labelled(frame, counter, y, sample_weight), decay=decay)
        for name, part in vectorizers.items() if fitted else ():
            if not isinstance(part, HashingVectorizer):
                part._table.scale(decay)
                part._absorb(added[name], 1.0)
        self.vectorizers_, self.counter_ = vectorizers if fitted else added, counter
        return self

    def merge(self, other: "TableFeaturizer", decay: float = 1.0, weight: float = 1.0) -> Self:
        """A new featurizer with these parameters and the counts `decay*self + weight*other`."""
        self._check_merge(other, decay, weight)
        merged = copy.copy(self)
        merged.vectorizers_ = {
            name: part.merge(other.vectorizers_[name], decay, weight)
            for name, part in self.vectorizers_.items()
        }
        if self.counter_ is not None and other.counter_ is not None:
            merged.counter_ = self.counter_.merge(other.counter_, decay, weight)
        return merged

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """`column__term` for each term, followed by the names that CountFeaturizer gives."""
        check_is_fitted(self)
        names = [
            f"{name}__{term}" for name, part in self.vectorizers_.items() for term in _terms(part)
        ]
        if self.counter_ is not None:
            names.extend(self.counter_.get_feature_names_out())
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "vectorizers_")

    def _new_parts(self) -> tuple[dict[str, Any], CountFeaturizer | None]:
        self._check_params()
        text, categorical = _listed(self.text), _listed(self.categorical)
        vectorizer = TfidfVectorizer() if self.vectorizer is None else self.vectorizer
        counter = None
        if categorical or (self.counter is not None and self.counter.crosses):
            counter = CountFeaturizer() if self.counter is None else clone(self.counter)
            counter.set_params(columns=categorical)
        elif not text:
            raise ValueError("Name at least one text or categorical column.")
        if len(set(text)) < len(text):
            raise ValueError(f"A text column is listed twice in {text!r}.")
        if self.label in (*text, *(counted_columns(counter) if counter else ())):
            raise ValueError(f"The label {self.label!r} cannot be a feature too: it would leak.")
        return {name: clone(vectorizer).set_params(missing="empty") for name in text}, counter

    def _text_blocks(self, X: Any) -> list[Any]:
        frame = frame_of(X)
        return [part.transform(frame.column(name)) for name, part in self.vectorizers_.items()]

    def _categories(self, frame: Frame, counter: CountFeaturizer) -> dict[str, Any]:
        return {name: frame.column(name) for name in counted_columns(counter)}

    def _labelled(
        self, frame: Frame, counter: CountFeaturizer, y: Any, sample_weight: Any
    ) -> tuple[dict[str, Any], Any, Any]:
        if y is None and self.label is None:
            raise ValueError("Categorical columns need a label: pass y, or name it with label=.")
        if sample_weight is None and self.weight is not None:
            sample_weight = frame.column(self.weight)
        y = frame.column(self.label) if y is None else y
        return self._categories(frame, counter), y, sample_weight

    def _check_merge(self, other: Any, decay: float, weight: float) -> None:
        super()._check_merge(other, decay, weight)
        ours, theirs = (
            {"text": sorted(side.vectorizers_), "categorical": sorted(_listed(side.categorical))}
            | {"the presence of counts": side.counter_ is not None}
            for side in (self, other)
        )
        require_same("merge", ours, theirs)
        if self.label and other.label and self.counter_ is not None:
            require_same("merge", {"label": self.label}, {"label": other.label})

    def _get_state(self) -> State:
        return {
            "text": [[name, part._encode()] for name, part in self.vectorizers_.items()],
            "counter": None if self.counter_ is None else self.counter_._encode(),
        }

    def _set_state(self, state: State) -> None:
        vectorizers = {name: decode_estimator(part, VECTORIZERS) for name, part in state["text"]}
        require(all(isinstance(name, str) for name in vectorizers), "a column's name is not text")
        require(vectorizers or state["counter"], "it has no columns")
        self.vectorizers_, self.counter_ = vectorizers, None
        if state["counter"] is not None:
            self.counter_ = decode_estimator(state["counter"], [CountFeaturizer])


def counted_columns(counter: CountFeaturizer) -> list[str]:
    """The names of the columns that a featurizer reads."""
    if counter.__sklearn_is_fitted__():
        return columns_of(counter._table.sources)
    crosses = counter.crosses if isinstance(counter.crosses, Collection) else ()
    members = (name for cross in crosses if not isinstance(cross, str) for name in cross)
    return list(dict.fromkeys([*_listed(counter.columns), *members]))


def side_by_side(blocks: list[Any]) -> sp.csr_matrix:
    sparse = [block if sp.issparse(block) else _sparse(np.asarray(block)) for block in blocks]
    return sp.csr_matrix(sparse[0] if len(sparse) == 1 else sp.hstack(sparse, format="csr"))


def _sparse(dense: Array) -> sp.csr_matrix:
    """Several times faster than SciPy's conversion, which goes by way of coordinates."""
    n_rows, width = dense.shape
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    matrix = sp.csr_matrix((dense.ravel(), columns, np.arange(n_rows + 1) * width), dense.shape)
    matrix.eliminate_zeros()
    return matrix


def frame_of(X: Any) -> Frame:
    frame = Frame.of(X)
    if frame is None:
        raise TypeError(
            "TableFeaturizer picks columns by name, so it needs a data frame or a dict of columns; "
            f"got a {type(X).__name__}."
        )
    return frame


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _terms(vectorizer: Any) -> Iterable[Any]:
    if isinstance(vectorizer, HashingVectorizer):
        return range(vectorizer.n_features)
    return vectorizer.get_feature_names_out()
