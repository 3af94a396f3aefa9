"""TableFeaturizer: the columns of one frame, each in its role, as one matrix of features."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.estimators.base import (
    CheckMixin,
    Estimator,
    ForgetKeysMixin,
    ServingMixin,
    SqlMixin,
    estimator_of,
    is_our_class,
    model_of,
    unfitted_model_of,
)
from countwise.estimators.counts import CountFeaturizer
from countwise.estimators.hashing import HashingVectorizer
from countwise.estimators.history import HistoryFeaturizer
from countwise.estimators.term_scores import TermFeaturizer
from countwise.estimators.vectorizers import CountVectorizer, TfidfVectorizer
from countwise.migrations import upgraded_file
from countwise.model import decode_model
from countwise.protocol import Batch, labels_of
from countwise.table.joined import frame_of
from countwise.table.kinds import COUNTER, HISTORY, PART_CLASSES, PartId
from countwise.table.model import TableModel
from countwise.table.parts import Parts, in_order
from countwise.table.roles import Roles

_Vectorizer = CountVectorizer | HashingVectorizer | TfidfVectorizer | TermFeaturizer
# The parameter that is the template of each kind of part that has a public class.
_TEMPLATES = {"text": "vectorizer", "counter": "counter", "history": "history"}


class TableFeaturizer(
    TransformerMixin,
    CheckMixin,
    ForgetKeysMixin,
    ServingMixin,
    SqlMixin,
    Estimator[TableModel],
):
    """A raw table in, model features out: numbers, dates, categories, codes, lists and text.

    With no columns listed, it chooses each column's roles from a sample and gives a dense array
    for tree models. Categories, codes and text are target encoded, by cross fitting in
    `fit_transform`. `summary` shows what was chosen and why. If you list columns in `text`,
    `categorical` or `numeric`, it uses just those and gives a sparse matrix.

    This is also the class of the models that the commands save.

    Parameters
    ----------
    text : list of str, default=()
        The columns of text. Each gets a vocabulary of its own, and a missing text is an empty one.
    categorical : list of str, default=()
        The columns to encode from per-class counts.
    numeric : list of str, default=()
        The columns of numbers to pass through as they are. A missing number is NaN.
    roles : dict or "auto", default=None
        The roles of some columns, while the others stay automatic: "number", "date", "category",
        "code", "list", "text", "short text", a list of these, or "drop". "auto" leaves them all
        automatic, which needs saying only beside a `history`.
    learner : {"trees", "linear"}, default="trees"
        What the features of automatic roles are for. "linear" adds TF-IDF, scales the dense
        features and fills in missing values. With text, its output is sparse.
    target_type : {"auto", "classes", "numeric"}, default="auto"
        With automatic roles, whether the label holds classes or amounts. "auto" takes up to 20
        different whole numbers as classes, and more as amounts.
    label : str, default=None
        The column that holds the labels, for calls that are given no `y`.
    weight : str, default=None
        The column that holds the weights, for calls that are given no `sample_weight`.
    vectorizer : vectorizer, TermFeaturizer or dict, default=None
        The settings for all text columns, or for each by its name. Listed columns get
        `TfidfVectorizer(whole_words=True, split_cjk=True)` by default. Automatic ones get
        `TermFeaturizer()`, and any vectorizer's features as well.
    counter : CountFeaturizer, default=None
        The settings for the categorical columns. By default they are `CountFeaturizer()` for listed
        columns, and `CountFeaturizer.auto(bins=None, strip=True)` for automatic ones.
    history : HistoryFeaturizer, default=None
        Point-in-time features, which follow those of the categories. It names its own columns, and
        the others are used only if they are listed or `roles` is given.

    Attributes
    ----------
    roles_ : dict
        The roles that were chosen for each column.
    target_type_ : {"classes", "numeric"}
        What the label was taken for, when the roles were chosen.
    vectorizers_ : dict
        The fitted vectorizer of each text column.
    counter_ : CountFeaturizer or None
        The fitted featurizer of the categorical columns, unless a history counts them.
    history_ : HistoryFeaturizer or None
        The fitted history.
    batch_ids_ : list of str
        The ids of the batches, and the fingerprints of the files, that have been counted.

    Examples
    --------
    >>> orders = {"shop": ["a", "b", "c"] * 2, "paid": ["2024-03-01", "2024-03-09"] * 3}
    >>> table = TableFeaturizer()
    >>> table.fit_transform(orders, [0, 0, 1, 1, 0, 1]).shape
    (6, 7)
    >>> table.roles_
    {'shop': 'category', 'paid': 'date'}

    With listed columns:

    >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
    >>> table = TableFeaturizer(text=["note"], categorical=["shop"], label="fraud")
    >>> table.fit_transform(rows).shape
    (2, 7)
    >>> table.get_feature_names_out()[2:4].tolist()
    ['note__ok', 'shop_Class000_Count']
    """

    _model_class = TableModel
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"times": True}

    vectorizers_: dict[str, Any]
    counter_: CountFeaturizer | None
    history_: HistoryFeaturizer | None
    _inner_parts: Parts  # the models of the parts that have no public class
    _file_settings: dict[str, Any]
    _roles: Roles | None = None

    def __init__(
        self,
        text: Sequence[str] = (),
        categorical: Sequence[str] = (),
        *,
        numeric: Sequence[str] = (),
        roles: Mapping[str, str | Sequence[str]] | Literal["auto"] | None = None,
        learner: Literal["trees", "linear"] = "trees",
        target_type: Literal["auto", "classes", "numeric"] = "auto",
        label: str | None = None,
        weight: str | None = None,
        vectorizer: _Vectorizer | Mapping[str, _Vectorizer] | None = None,
        counter: CountFeaturizer | None = None,
        history: HistoryFeaturizer | None = None,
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
        """Count the rows, in place of any earlier counts.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The rows. Columns are picked by name, and the rest are ignored.
        y : array-like of shape (n_rows,), default=None
            The label of each row. By default it is the column that `label` names.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts in target encoding. By default it is the column that `weight`
            names, or else 1.
        groups : array-like of shape (n_rows,), default=None
            Rows that share an outcome. Only the choice of roles, crosses and bins uses them.
        times : array-like of shape (n_rows,), default=None
            Ignored. It is accepted so that `fit` takes what `fit_transform` takes.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
        >>> table = TableFeaturizer(["note"], ["shop"], label="fraud").fit(rows)
        >>> table.vectorizers_["note"].vocabulary_
        {'card': 0, 'lost': 1, 'ok': 2}
        """
        model = self._unfitted()
        batch = model.batch(X, y, sample_weight)._replace(groups=groups, times=times)
        model = model.with_roles_for(batch)
        return self._refit(model.fit(batch, self._new_parts(model)))

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> Any:
        """Count the training rows, and encode each one without its own label.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The rows. Columns are picked by name, and the rest are ignored.
        y : array-like of shape (n_rows,), default=None
            The label of each row. By default it is the column that `label` names.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts in target encoding. By default it is the column that `weight`
            names, or else 1.
        groups : array-like of shape (n_rows,), default=None
            Rows with the same value share a fold, such as the orders of one card.
        times : array-like of shape (n_rows,), default=None
            The time of each row. Each row is then encoded from strictly earlier rows, in place
            of folds.

        Returns
        -------
        ndarray or scipy.sparse.csr_matrix of shape (n_rows, n_features)
            The features, as `get_feature_names_out` names them.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
        >>> TableFeaturizer(["note"], ["shop"], label="fraud").fit_transform(rows).shape
        (2, 7)
        """
        model = self._unfitted()
        batch = model.batch(X, y, sample_weight)._replace(groups=groups, times=times)
        model = model.with_roles_for(batch)
        model, features = model.fit_transform(batch, self._new_parts(model))
        self._refit(model)
        return self._unwrapped_if_sparse(features)

    def transform(self, X: Any) -> Any:
        """Encode new rows from all the counts. For the training rows, use `fit_transform`.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The rows. Columns are picked by name, and the rest are ignored.

        Returns
        -------
        ndarray or scipy.sparse.csr_matrix of shape (n_rows, n_features)
            The features, as `get_feature_names_out` names them.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
        >>> table = TableFeaturizer(["note"], ["shop"], label="fraud").fit(rows)
        >>> table.transform({"note": ["lost"], "shop": ["a"]}).toarray().round(1).tolist()
        [[0.0, 1.0, 0.0, 0.0, 1.0, -1.1, 0.0]]
        """
        model = self._model
        return self._unwrapped_if_sparse(model.transform(Batch(X, n_threads=model.n_threads)))

    def as_of(self, X: Any) -> Any:
        """Like `transform`, but each row is a query of its own to the history.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The rows. They do not see each other, and need no labels.

        Returns
        -------
        ndarray or scipy.sparse.csr_matrix of shape (n_rows, n_features)
            The features, as `get_feature_names_out` names them.

        Examples
        --------
        >>> from countwise import HistoryFeaturizer
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> table = TableFeaturizer(history=history).fit({"card": ["a"], "at": [1]})
        >>> table.as_of({"card": ["a", "a"], "at": [2, 3]}).toarray().tolist()
        [[1.0], [1.0]]
        """
        model = self._model
        return model.as_of(Batch(X, n_threads=model.n_threads))

    def transform_one(self, row: Mapping[str, Any]) -> Any:
        """Encode one row, with the numbers of `transform` at a fraction of its cost.

        Parameters
        ----------
        row : dict
            The value of each column that the table reads, by name. A value may be None.

        Returns
        -------
        ndarray of shape (n_features,) or scipy.sparse.csr_matrix of shape (1, n_features)
            The features: dense if those of `transform` are.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
        >>> table = TableFeaturizer(["note"], ["shop"], label="fraud").fit(rows)
        >>> table.transform_one({"note": "lost", "shop": None}).shape
        (1, 7)
        """
        return self._model.transform_one(row)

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
        """Add rows to the counts, whole or not at all.

        The feature columns stay as they are, so a classifier that was trained on them goes on
        working. With a history, the labels may be left out and come later, by `add_labels`.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The rows. Columns are picked by name, and the rest are ignored.
        y : array-like of shape (n_rows,), default=None
            The label of each row. By default it is the column that `label` names.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts in target encoding. By default it is the column that `weight`
            names, or else 1.
        decay : float, default=1.0
            The factor by which the counts so far are multiplied first.
        batch_id : str or int, default=None
            A name for these rows. A retry under the same name is skipped.
        refresh : bool, default=False
            Choose the feature columns anew. By default new terms wait, and a new class is refused.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
        >>> table = TableFeaturizer(["note"], ["shop"], label="fraud").fit(rows)
        >>> table.partial_fit({"note": ["new"], "shop": ["a"], "fraud": [0]}, batch_id=7).batch_ids_
        ['7']
        """
        if not self._has_model():
            return self._update(
                self._unfitted().batch(X, y, sample_weight), decay, batch_id, refresh
            )
        model = self._model.for_refresh() if refresh else self._model
        batch = model.batch(X, y, sample_weight, is_update=True)
        spec = model.unlabelled_spec() if batch.y is None else model.update_spec()
        self._update(batch, decay, batch_id, refresh, spec)
        if refresh:
            self._adopt(model)
        return self

    def forget(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, batch_id: Any = None
    ) -> Self:
        """Take out rows that were counted, as if they had never been.

        Rows that cannot have been counted are refused, and so is a table that has been decayed.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The rows. Columns are picked by name, and the rest are ignored.
        y : array-like of shape (n_rows,), default=None
            The label of each row. By default it is the column that `label` names.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts in target encoding. By default it is the column that `weight`
            names, or else 1.
        batch_id : str or int, default=None
            A name for these rows, so that a retry takes out no more.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
        >>> table = TableFeaturizer(["note"], ["shop"], label="fraud").fit(rows)
        >>> table = table.forget({"note": ["card ok"], "shop": ["b"], "fraud": [0]})
        >>> table.counter_.transform_one({"shop": "b"})[:2].tolist()
        [0.0, 0.0]
        """
        self._model.forget(self._model.batch(X, y, sample_weight, is_update=True), batch_id)
        return self

    def add_labels(
        self, X: Any, y: Any = None, *, batch_id: Any = None, refresh: bool = False
    ) -> Self:
        """Add the labels of events that the history has counted without them.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The rows. Columns are picked by name, and the rest are ignored.
        y : array-like of shape (n_rows,), default=None
            The label of each row. By default it is the column that `label` names.
        batch_id : str or int, default=None
            A name for these labels. A retry under the same name is skipped.
        refresh : bool, default=False
            Accept new classes, which change the feature columns.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from countwise import HistoryFeaturizer
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], label_delay=1)
        >>> events = {"card": ["a", "a"], "at": [1, 2]}
        >>> table = TableFeaturizer(history=history).fit(events).add_labels(events, [0, 1])
        >>> table.history_.classes_.tolist()
        [0, 1]
        """
        spec, frame = self._model.labels_spec(), frame_of(X)
        label, _ = self._model.outcome_columns
        if y is None and label is None:
            raise ValueError("add_labels needs the labels: pass y, or name them with label=.")
        batch = self._model.batch(frame, frame.column(label) if y is None else y)
        return self._update(batch, 1.0, labels_of(batch_id), refresh, spec)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : list of str, default=None
            Ignored, since columns are picked by name.

        Returns
        -------
        ndarray of str
            `column__term` for each term, and then the names that the other parts give.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"], "shop": ["a", "b"], "fraud": [1, 0]}
        >>> table = TableFeaturizer(["note"], ["shop"], label="fraud").fit(rows)
        >>> table.get_feature_names_out()[:2].tolist()
        ['note__card', 'note__lost']
        """
        return np.array(self._model.feature_names(), object)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. One such as `vectorizer__min_df` starts from the default template.

        Parameters
        ----------
        **params : dict
            New values, by the names of the parameters.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> TableFeaturizer(categorical=["shop"]).set_params(counter__cv=3).counter
        CountFeaturizer(cv=3)
        """
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        nested = {name: value for name, value in params.items() if "__" in name}
        for name in {key.partition("__")[0] for key in nested} & {"vectorizer", "counter"}:
            if getattr(self, name) is None:
                setattr(self, name, estimator_of(self._unfitted().params.default_template(name)))
        return super().set_params(**nested)

    def summary(self) -> Listing:
        """Show the role of each column, the reason for it, and how much the column tells.

        Returns
        -------
        Listing
            The label, and then the columns from the most telling down. `gain` is the share of the
            label's variance that a column explains by itself, in rows that it has not seen.

        Examples
        --------
        >>> rows = {"shop": ["a", "b", "c"] * 40, "site": ["eu"] * 120}
        >>> table = TableFeaturizer().fit(rows, [0, 0, 0, 1] * 30)
        >>> [(entry["column"], entry["role"]) for entry in table.summary()]
        [('y', 'label: classes'), ('shop', 'category'), ('site', 'drop')]
        """
        return self._model.summary()

    def explain(self, row: Mapping[str, Any], n_terms: int = 10) -> Listing:
        """Show the terms that drive the scores of a row's texts and codes.

        Parameters
        ----------
        row : dict
            The values of some columns, by name.
        n_terms : int, default=10
            The most terms to show for each kind of score.

        Returns
        -------
        Listing
            Each term, the documents that had it, its weight, and the class that it points towards.

        Examples
        --------
        >>> rows = {"note": ["card lost", "card ok"] * 3}
        >>> table = TableFeaturizer(roles={"note": "text"}).fit(rows, ["fraud", "fine"] * 3)
        >>> [(entry["term"], entry["towards"]) for entry in table.explain({"note": "lost"}, 1)]
        [('lost', 'fraud'), ('l', 'fraud')]
        """
        return self._model.explain(row, n_terms)

    @property
    def roles_(self) -> dict[str, Any]:
        """The roles that were chosen for each column, as the parameter `roles` takes them."""
        return self._chosen().by_column()

    @property
    def target_type_(self) -> str:
        """Whether the label was taken as "classes" or as "numeric", when the roles were chosen."""
        return self._chosen().target_type

    def _chosen(self) -> Roles:
        if (roles := self._model.roles) is None:
            raise AttributeError("This table's columns were listed, so no roles were chosen.")
        return roles

    def _unwrapped_if_sparse(self, features: Any) -> Any:
        """A data frame cannot hold sparse features, so the global wish for one passes them by."""
        wants_frames = get_config()["transform_output"] != "default"
        if wants_frames and sp.issparse(features) and not hasattr(self, "_sklearn_output_config"):
            self.set_output(transform="default")
        return features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # columns are picked by name
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        is_listed = len(self.text) or len(self.numeric) or self.history is not None
        is_listed = is_listed and self.roles is None
        tags.target_tags.required = self.label is None and bool(
            len(self.categorical) or not is_listed
        )
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def _model(self) -> TableModel:
        """It is put together on each call, since the user may change or replace a public part."""
        if not self._has_model():
            raise NotFittedError("This TableFeaturizer instance is not fitted yet: call fit first.")
        parts = {
            at: model_of(part) if is_our_class(type(part)) else _Subclassed(part)
            for at, part in self._public_parts().items()
        }
        model = self._unfitted().replaced(file_settings=self._file_settings, roles=self._roles)
        return model.with_parts(in_order(parts | self._inner_parts))

    def _unfitted(self) -> TableModel:
        return TableModel(**{n: unfitted_model_of(getattr(self, n)) for n in self._param_names()})

    def _new_parts(self, model: TableModel) -> Parts:
        parts = model.new_parts()
        for at, part in parts.items():
            if (template := self._template(at)) and not is_our_class(type(template)):
                parts[at] = _Subclassed(_with_params_of(part, template))
        return parts

    def _template(self, at: PartId) -> Any:
        template = getattr(self, _TEMPLATES[at.kind]) if at.kind in _TEMPLATES else None
        return template.get(at.column) if isinstance(template, Mapping) else template

    def _public_parts(self) -> Parts:
        parts: Parts = {PartId("text", name): part for name, part in self.vectorizers_.items()}
        others = {COUNTER: self.counter_, HISTORY: vars(self).get("history_")}
        return parts | {at: part for at, part in others.items() if part is not None}

    def _adopt(self, model: TableModel) -> None:
        def public(at: PartId, part: Any) -> Any:
            if isinstance(part, _Subclassed):
                return part.estimator
            template = self._template(at)
            is_subclass = template is not None and not is_our_class(type(template))
            return estimator_of(part, _with_params_of(part, template) if is_subclass else None)

        parts = {at: public(at, p) if at.kind in _TEMPLATES else p for at, p in model.parts.items()}
        self._keep(parts, model.file_settings)
        self._roles = model.roles

    def _keep(self, parts: Parts, file_settings: dict[str, Any]) -> None:
        self.__dict__.update(
            _inner_parts={at: part for at, part in parts.items() if at.kind not in _TEMPLATES},
            _file_settings=file_settings,
            counter_=parts.get(COUNTER),
            history_=parts.get(HISTORY),
            vectorizers_={at.column: part for at, part in parts.items() if at.kind == "text"},
        )

    def _has_model(self) -> bool:
        return "vectorizers_" in vars(self)

    def _inner_estimators(self) -> list[Any]:
        return list(self._public_parts().values()) if self._has_model() else []

    def __getstate__(self) -> dict[str, Any]:
        """The parts are read together here. Left to pickle, an update could come between them."""

        def parts() -> list[Any]:
            public = self._public_parts().items()
            inner = [[*at, part.encoded()] for at, part in self._inner_parts.items()]
            return [*([*at, [type(part), part.__getstate__()]] for at, part in public), *inner]

        pickled = super().__getstate__()
        if self._has_model():
            pickled["_parts_state"] = self._model.table.lock.read(parts)
            pickled["file_settings_"] = pickled.pop("_file_settings")
            pickled["_roles"] = self._roles and self._roles.encode()
            for name in ("vectorizers_", "counter_", "history_", "_inner_parts"):
                del pickled[name]
        return pickled

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        def unpickled(kind: str, stored: Any) -> Any:
            if kind not in _TEMPLATES:
                return decode_model(upgraded_file(stored, pickled["_format"]), PART_CLASSES)
            cls, state = stored
            (part := cls.__new__(cls)).__setstate__(state)
            return part

        super().__setstate__(pickled)
        if roles := pickled.get("_roles"):
            self._roles = Roles.decode(roles)
        stored = self.__dict__.pop("_parts_state", ())
        parts = {PartId(kind, column): unpickled(kind, part) for kind, column, part in stored}
        if parts or self._has_model():  # format version 1 has the parts as attributes
            self._keep(parts or self._public_parts(), self.__dict__.pop("file_settings_", {}))


class _Subclassed:
    """The model of a part whose class is the user's, which runs that class's public methods."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> Any:
        if name == "estimator":  # while it is being unpickled
            raise AttributeError(name)
        is_fitted = self.estimator.__sklearn_is_fitted__()
        return getattr((model_of if is_fitted else unfitted_model_of)(self.estimator), name)

    def fit(self, batch: Batch) -> Self:
        self.estimator.fit(*self._arguments(batch))
        return self

    def fit_transform(self, batch: Batch) -> tuple[Self, Any]:
        return self, self.estimator.fit_transform(*self._arguments(batch))

    def transform(self, batch: Batch) -> Any:
        return self.estimator.transform(batch.X)

    def transform_one(self, row: Any) -> Any:
        one = getattr(self.estimator, "transform_one", None)
        return self.estimator.transform([row]) if one is None else one(row)

    def _arguments(self, batch: Batch) -> tuple[Any, ...]:
        if isinstance(self.estimator, CountFeaturizer):
            return batch.X, batch.y, batch.weights, batch.groups, batch.times
        return batch.X, batch.y


def _with_params_of(part: Any, template: Any) -> Any:
    """An unfitted copy of the user's estimator, with the parameters that the table gave a part."""
    estimator = clone(template)
    estimator.__dict__.update(part.params.as_dict())
    return estimator
