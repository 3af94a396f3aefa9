"""HistoryFeaturizer: point-in-time rolling window features, for training and for serving."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.estimators.base import CheckMixin, Estimator, ForgetKeysMixin, class_array
from countwise.history.features import DEFAULT_FEATURES
from countwise.history.model import HistoryModel
from countwise.history.one_event import as_frame


class HistoryFeaturizer(TransformerMixin, CheckMixin, ForgetKeysMixin, Estimator[HistoryModel]):
    """Point-in-time features: what was known of each event's keys just before it.

    An event becomes known at its time, and its label at `label_time` or after `label_delay`. A row
    at time t, in a window w, sees what became known after t - w and before t. So no row sees itself
    or anything later, and a service gets the features that its classifier was trained on.

    Parameters
    ----------
    columns : str or list of str
        The keys, such as a card and a terminal. Each value has a history of its own. A row whose
        key is missing has none, and gets NaN.
    time : str
        The column of timestamps, dates, ISO text or numbers.
    id : str, default=None
        The column that tells events apart. With it, adding an event again changes nothing, a merge
        is a union, labels can be corrected and events forgotten.
    windows : list of lengths, default=("1d", "7d", "30d")
        Such as "15min", "12h", "7d", a timedelta, or "all"; numbers if the times are numbers.
    label : str, default=None
        The column of `X` that holds the labels. It lets `transform` show later rows the labels of
        earlier ones, as a `Pipeline` needs. `fit` takes it in place of `y`, and the calls that add
        events or labels take it where `y` is None.
    label_delay : length, default=None
        How long after its event a label is known. Labels need this or `label_time`. It is 0 if
        they are known at once.
    label_time : str, default=None
        The column that says when each label became known. Where that is missing, `label_delay`
        applies.
    default_label : label, default=None
        The label of an event that has none after `label_delay`, as when only frauds are reported.
    values : list of str, default=()
        Numeric columns to aggregate, such as an amount. Missing values are left out.
    distinct : list of str, default=()
        Columns whose distinct values are counted exactly, for each other key and each window.
    lookups : dict, default=None
        `{"payer": "payee"}` also gives each row the history of its payer as a payee.
    half_lives : list of lengths, default=()
        Like windows, but of all events, each counting half as much per half-life of its age.
    crosses : list of tuples of str, or int, default=None
        Combinations of columns that are keys as well. 2 means every pair of `columns`.
    features : list of str, default=("total", "mean", "ratio", "counts", "log_odds", "since")
        Also possible are "sum", "std", "min", "max", "rate", "first" and "last".
    classes : list, default=None
        Every class, where the first labels may lack some. Other labels are then refused.
    target_type : {"auto", "classes", "numeric"}, default="auto"
        Whether labels are classes to count or numbers to average, as in `CountFeaturizer`.
    prior_coefficient : float, default=1.0
        How many labels the prior is worth. The prior comes from all labels known before the row.
    fill_value : float, default=None
        What to give in place of NaN.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of the output. Features are worked out in float64, and then rounded.
    keep : length, default=None
        Bounds the state: events that lie this long behind the bulk of the others are compacted
        into what the features need. It must cover the longest window.
    strip : bool, default=False
        Trim and normalize text keys, and count an empty text as missing.
    n_jobs : int or None, default=-1
        The number of threads; -1 is all cores. Results do not depend on it.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of their features.
    batch_ids_ : list of str
        The ids of the batches that have been counted.

    Examples
    --------
    >>> X = {"card": ["a", "a", "a"], "at": [1, 2, 6], "amount": [10, 20, 60]}
    >>> history = HistoryFeaturizer("card", time="at", windows=[5], values=["amount"])
    >>> history.fit_transform(X).tolist()
    [[0.0, nan, nan, nan], [1.0, 10.0, 2.0, 1.0], [1.0, 20.0, 3.0, 4.0]]
    >>> history.get_feature_names_out().tolist()
    ['card_Total_5', 'card_amount_Mean_5', 'card_amount_Ratio_5', 'card_SinceLast']
    """

    _model_class = HistoryModel

    def __init__(
        self,
        columns: str | Sequence[str],
        *,
        time: str,
        id: str | None = None,
        windows: Any = ("1d", "7d", "30d"),
        label: str | None = None,
        label_delay: Any = None,
        label_time: str | None = None,
        default_label: Any = None,
        values: str | Sequence[str] = (),
        distinct: str | Sequence[str] = (),
        lookups: Mapping[str, str] | None = None,
        half_lives: Any = (),
        crosses: Sequence[Sequence[str]] | int | None = None,
        features: Sequence[str] = DEFAULT_FEATURES,
        classes: Sequence[Any] | None = None,
        target_type: str = "auto",
        prior_coefficient: float = 1.0,
        fill_value: float | None = None,
        dtype: DTypeLike = np.float64,
        keep: Any = None,
        strip: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count events, in any order.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events.
        y : array-like, default=None
            Their labels, if they are not in the column `label`. A missing one is not known yet.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], label_delay=2)
        >>> history.fit({"card": ["a", "b"], "at": [1, 2]}, [0, 1]).classes_.tolist()
        [0, 1]
        """
        return self._refit(self._unfitted().fit(self._batch(X, y)))

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Count events, and give each the features that it would have had in service.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events.
        y : array-like, default=None
            Their labels, if they are not in the column `label`. A missing one is not known yet.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The features, in the order of the rows.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> history.fit_transform({"card": ["a", "a", "a"], "at": [1, 2, 6]}).tolist()
        [[0.0], [1.0], [1.0]]
        """
        model, features = self._unfitted().fit_transform(self._batch(X, y))
        self._refit(model)
        return features

    def transform(self, X: Any) -> Array:
        """Give events the features that they would have in service. The history does not change.

        Rows that it has not counted see the earlier ones among them. They are those with an unknown
        id or, without `id`, those later than its last event.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events, with their labels in the column `label` if some are due within `X`.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The features, in the order of the rows.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> history = history.fit({"card": ["a"], "at": [1]})
        >>> history.transform({"card": ["a", "a"], "at": [2, 3]}).tolist()
        [[1.0], [2.0]]
        """
        return self._model.transform(self._batch(X))

    def as_of(self, X: Any) -> Any:
        """Look up keys at times. Each row is a query of its own, and sees only counted events.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The keys and the time. Values are needed only for the feature "ratio".

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The features, as a data frame if `set_output` asks for one.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> history = history.fit({"card": ["a"], "at": [1]})
        >>> history.as_of({"card": ["a", "a"], "at": [2, 3]}).tolist()
        [[1.0], [1.0]]
        """
        return _Features(self, self._model.as_of(self._batch(X))).transform(X)

    def transform_one(self, row: Mapping[Any, Any]) -> Array:
        """The features of one event, at a cost that does not grow with its windows.

        Parameters
        ----------
        row : dict
            The event, as `{column: value}`.

        Returns
        -------
        ndarray of shape (n_features,)
            The numbers that `transform` gives.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> history.fit({"card": ["a"], "at": [1]}).transform_one({"card": "a", "at": 2}).tolist()
        [1.0]
        """
        return self._model.transform_one(row)

    def partial_fit(
        self, X: Any, y: Any = None, *, batch_id: Any = None, refresh: bool = False
    ) -> Self:
        """Add events, of any times and in any order, whole or not at all.

        An event whose id is known changes nothing, but for setting its label.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events.
        y : array-like, default=None
            Their labels, if they are not in the column `label`. A missing one is not known yet.
        batch_id : str, default=None
            A name for these rows. A batch that was counted before is skipped.
        refresh : bool, default=False
            Accept a new class, which changes the feature columns.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", id="tx", windows=[5], features=["total"])
        >>> X = {"tx": [7], "card": ["a"], "at": [1]}
        >>> history.partial_fit(X).partial_fit(X).as_of({"card": ["a"], "at": [2]}).tolist()
        [[1.0]]
        """
        return self._update(self._batch(X, y), 1.0, batch_id, refresh)

    def partial_fit_one(self, row: Mapping[Any, Any], y: Any = None) -> Self:
        """Add one event.

        Parameters
        ----------
        row : dict
            The event, as `{column: value}`.
        y : label, default=None
            Its label, if that is known already.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> history = history.partial_fit_one({"card": "a", "at": 1})
        >>> history.transform_one({"card": "a", "at": 2}).tolist()
        [1.0]
        """
        if not self._has_model():
            return self._update(
                self._batch(as_frame(row), None if y is None else [y]), 1.0, None, False
            )
        self._model.update_one(row, y)
        return self

    def add_labels(
        self, X: Any, y: Any = None, *, batch_id: Any = None, refresh: bool = False
    ) -> Self:
        """Add the labels of counted events or, with `id`, correct them.

        A label with a `label_time` supersedes the one before from that time on. A label without
        one replaces the event's label.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The ids of the events or, without `id`, their keys and times; and any `label_time`.
        y : array-like, default=None
            The labels, if they are not in the column `label`.
        batch_id : str, default=None
            A name for these labels. A batch that was counted before is skipped.
        refresh : bool, default=False
            Accept a new class, which changes the feature columns.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> history = HistoryFeaturizer(
        ...     "card", time="at", id="tx", windows=[9], label_delay=2, features=["counts"]
        ... )
        >>> history = history.fit({"tx": [7, 8], "card": ["a", "a"], "at": [1, 2]}, [0, 1])
        >>> history.add_labels({"tx": [7]}, [1]).as_of({"card": ["a"], "at": [5]}).tolist()
        [[0.0, 2.0]]
        """
        self._model.add_labels(self._batch(X, y), batch_id, refresh)
        return self

    def add_label_one(self, row: Mapping[Any, Any], y: Any = None) -> Self:
        """Add or correct the label of one counted event, as `add_labels` does.

        Parameters
        ----------
        row : dict
            The id of the event or, without `id`, its keys and time; and any `label_time`.
        y : label, default=None
            The label, if it is not in the column `label`.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> history = HistoryFeaturizer(
        ...     "card", time="at", windows=[9], label_delay=2, classes=[0, 1], features=["counts"]
        ... )
        >>> event = {"card": "a", "at": 1}
        >>> history = history.partial_fit_one(event).add_label_one(event, 1)
        >>> history.transform_one({"card": "a", "at": 5}).tolist()
        [0.0, 1.0]
        """
        self._model.add_label_one(row, y)
        return self

    def forget(self, X: Any, y: Any = None, *, batch_id: Any = None) -> Self:
        """Take out events and their labels, as if they had never been added. It needs `id`.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The ids of the events. An unknown one gives a warning, and a compacted one is refused.
        y : ignored, default=None
            An event goes with whatever labels it has.
        batch_id : str, default=None
            A name for these rows. A batch that was forgotten before is skipped.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", id="tx", windows=[5], features=["total"])
        >>> history = history.fit({"tx": [7, 8], "card": ["a", "a"], "at": [1, 2]})
        >>> history.forget({"tx": [7]}).as_of({"card": ["a"], "at": [3]}).tolist()
        [[1.0]]
        """
        self._model.forget(self._batch(X), batch_id)
        return self

    def modify(self, **params: Any) -> Self:
        """Make other features from the same events, with no recount.

        Parameters
        ----------
        **params
            New values for `windows`, `features`, `lookups`, `prior_coefficient`, `fill_value`,
            `dtype` or `label`.

        Returns
        -------
        HistoryFeaturizer
            A new estimator.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> history = history.fit({"card": ["a"], "at": [1]}).modify(windows=[2, "all"])
        >>> history.get_feature_names_out().tolist()
        ['card_Total_2', 'card_Total_all']
        """
        return self._with_model(self._model.modify(**params))

    def explain(self, row: Mapping[Any, Any]) -> Listing:
        """Show what each window of some keys held at a time.

        Parameters
        ----------
        row : dict
            One or more keys, and perhaps the time. By default that is just after the last event.

        Returns
        -------
        Listing
            One entry for each key and window.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5], features=["total"])
        >>> list(history.fit({"card": ["a", "a"], "at": [1, 2]}).explain({"card": "a"}))
        [{'column': 'card', 'value': 'a', 'window': '5', 'Total': 2.0}]
        """
        return self._model.explain(row)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output columns.

        Parameters
        ----------
        input_features : ignored, default=None
            Columns are picked by name.

        Returns
        -------
        ndarray of str
            One name for each column.

        Examples
        --------
        >>> history = HistoryFeaturizer("card", time="at", windows=[5])
        >>> history.fit({"card": ["a"], "at": [1]}).get_feature_names_out().tolist()
        ['card_Total_5', 'card_SinceLast']
        """
        return np.array(self._model.feature_names(), object)

    @property
    def classes_(self) -> Array:
        """The classes, in the order of their features."""
        return class_array(self._model.table.classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


class _Features(TransformerMixin):
    """Gives finished features the container that `set_output` chose for `transform`."""

    def __init__(self, estimator: HistoryFeaturizer, features: Array) -> None:
        self._estimator, self._features = estimator, features
        self.set_output(transform=getattr(estimator, "_sklearn_output_config", {}).get("transform"))

    def transform(self, X: Any) -> Any:
        return self._features

    def get_feature_names_out(self) -> Array:
        return self._estimator.get_feature_names_out()
