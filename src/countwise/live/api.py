"""`connect`, and the calls of a live featurizer."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from typing_extensions import Self

from countwise.core import modelfile
from countwise.core.arrays import Array
from countwise.core.atomic import PathLike
from countwise.core.listing import Listing
from countwise.core.params import BOOLEAN, number
from countwise.live import entries as log
from countwise.live.replica import LiveModel, Replica, history_of
from countwise.live.status import open_store
from countwise.live.worker import Worker
from countwise.loading import load_model
from countwise.protocol import Batch


def connect(
    store: PathLike, model: Any = None, *, durable: bool = True, timeout: float = 10.0
) -> "LiveFeaturizer":
    """Open a history that workers share, and that survives a crash.

    Parameters
    ----------
    store : str or path
        An SQLite file on a local disk, or the `redis://`, `rediss://` or `unix://` URL of a Redis
        or Valkey database.
    model : HistoryFeaturizer, TableFeaturizer or path, default=None
        A featurizer whose history has an `id`, or its model file. If the store is empty, the
        featurizer must be fitted, and is copied into it. Otherwise only its windows and features
        are used, and the events are the store's. By default they are those of the first model.
    durable : bool, default=True
        Have each change on disk before its call returns, and refuse a Redis that is not set up for
        that or that may evict keys. With False, a power cut can lose the latest changes.
    timeout : float, default=10.0
        The seconds to wait for a store that is locked or does not answer.

    Returns
    -------
    LiveFeaturizer
        It may be used by several threads, and after a fork.

    Raises
    ------
    StoreError
        If the store cannot be reached, is not durable, or is empty and there is no fitted model.

    Examples
    --------
    >>> import countwise.live
    >>> model = countwise.HistoryFeaturizer("card", time="at", id="tx", windows=[9])
    >>> model = model.fit({"tx": [1], "card": ["a"], "at": [1]})
    >>> first = countwise.live.connect("events.db", model)
    >>> second = countwise.live.connect("events.db")
    >>> _ = first.partial_fit_one({"tx": 2, "card": "a", "at": 2})
    >>> second.transform_one({"card": "a", "at": 3})[0].item()
    2.0
    """
    BOOLEAN.check("durable", durable)
    number(0.001, 1e6).check("timeout", timeout)
    given = None if model is None else _engine_model(model)
    names = given.feature_names() if given is not None and given.is_fitted else None
    opened = open_store(store, durable, timeout, create=names is not None)
    worker = Worker(opened, given and _without_counts(given), durable)
    with ExitStack() as on_failure:
        on_failure.callback(worker.close)
        if given is not None and given.is_fitted:
            worker.seed(given)
        live = LiveFeaturizer(worker)
        if names not in (None, list(live.get_feature_names_out())):
            raise ValueError(
                f"{opened.name} holds a model with other classes, terms or columns than this one, "
                "so its features would not line up with this model's. Start a new store."
            )
        worker.read(Replica.prepare)
        on_failure.pop_all()
    return live


class LiveFeaturizer:
    """A featurizer whose counts are in a store. `connect` makes one.

    Once a change has returned, it is in the next answer of every worker. Repeating a change does
    no harm. A bad event changes nothing, and raises `ValueError` as it does in the featurizer. A
    store that fails raises `StoreError`. As a context manager, it closes itself.

    The examples of the methods each start from the `live` of this one.

    Examples
    --------
    >>> import countwise.live
    >>> model = countwise.HistoryFeaturizer(
    ...     "card", time="at", id="tx", windows=[9], label_delay=0, classes=[0, 1],
    ...     features=["total", "counts"],
    ... ).fit({"tx": [1], "card": ["a"], "at": [1]})
    >>> live = countwise.live.connect("events.db", model)
    >>> live.transform_one({"card": "a", "at": 2}).tolist()
    [1.0, 0.0, 0.0]
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def transform_one(self, row: Mapping[str, Any]) -> Any:
        """Make the features of one event, without recording it.

        Parameters
        ----------
        row : dict
            The event, as `{column: value}`.

        Returns
        -------
        ndarray of shape (n_features,)
            What the featurizer's own `transform_one` returns: for a table, a matrix of one row.

        Examples
        --------
        >>> live.transform_one({"card": "a", "at": 2}).tolist()
        [1.0, 0.0, 0.0]
        """
        return self._worker.read(Replica.transform_one, row)

    def transform(self, X: Any) -> Any:
        """Make the features of events, without recording them. Each sees the earlier ones of `X`.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            What the featurizer's own `transform` returns by default.

        Examples
        --------
        >>> live.transform({"tx": [2, 3], "card": ["a", "b"], "at": [2, 2]})[:, 0].tolist()
        [1.0, 0.0]
        """
        return self._worker.read(lambda r: r.model.transform(Batch(X, n_threads=r.model.n_threads)))

    def as_of(self, X: Any) -> Any:
        """Look up keys at times. Each row is a query of its own, and sees only recorded events.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The keys and the time.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            What the featurizer's own `as_of` returns by default.

        Examples
        --------
        >>> live.as_of({"card": ["a", "a"], "at": [2, 3]})[:, 0].tolist()
        [1.0, 1.0]
        """
        return self._worker.read(lambda r: r.model.as_of(Batch(X, n_threads=r.model.n_threads)))

    def explain(self, row: Mapping[str, Any]) -> Listing:
        """Show what the history's features of one event are made from.

        Parameters
        ----------
        row : dict
            The event, as `{column: value}`.

        Returns
        -------
        Listing
            What `HistoryFeaturizer.explain` returns.

        Examples
        --------
        >>> len(live.explain({"card": "a", "at": 2})) > 0
        True
        """
        return self._worker.read(lambda replica: replica.history.explain(row))

    def get_feature_names_out(self) -> Array:
        """Return the names of the output columns.

        Returns
        -------
        ndarray of str
            One name for each column.

        Examples
        --------
        >>> live.get_feature_names_out()[0]
        'card_Total_9'
        """
        return np.array(self._worker.read(lambda replica: replica.model.feature_names()), object)

    def partial_fit_one(self, row: Mapping[str, Any], y: Any = None) -> Self:
        """Record one event. If its id is known, that changes nothing but its label.

        Parameters
        ----------
        row : dict
            The event, as `{column: value}`. Only the columns that the model counts are stored.
        y : label, default=None
            Its label, if that is known and is not in the column `label`.

        Returns
        -------
        self
            This featurizer.

        Examples
        --------
        >>> _ = live.partial_fit_one({"tx": 2, "card": "a", "at": 2})
        >>> live.transform_one({"card": "a", "at": 3}).tolist()
        [2.0, 0.0, 0.0]
        """
        self._worker.write(Replica.row_entry, log.EVENT, row, y)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Record events, all or none, in one write to the store.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events. Some may have been recorded before.
        y : array-like of shape (n_rows,), default=None
            Their labels, if they are not in the column `label`. A missing one is not known yet.

        Returns
        -------
        self
            This featurizer.

        Examples
        --------
        >>> _ = live.partial_fit({"tx": [1, 2], "card": ["a", "a"], "at": [1, 2]})
        >>> live.transform_one({"card": "a", "at": 3}).tolist()
        [2.0, 0.0, 0.0]
        """
        self._worker.write(Replica.batch_entry, log.EVENTS, X, y)
        return self

    def add_label_one(self, row: Mapping[str, Any], y: Any = None) -> Self:
        """Give a recorded event its label, or correct that.

        Parameters
        ----------
        row : dict
            The event's id and, if the model has a `label_time`, that time.
        y : label, default=None
            The label, if it is not in the column `label`.

        Returns
        -------
        self
            This featurizer.

        Examples
        --------
        >>> live.add_label_one({"tx": 1}, 1).transform_one({"card": "a", "at": 3}).tolist()
        [1.0, 0.0, 1.0]
        """
        self._worker.write(Replica.row_entry, log.LABEL, row, y)
        return self

    def add_labels(self, X: Any, y: Any = None) -> Self:
        """Give recorded events their labels, or correct those: all or none.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events' ids and, if the model has a `label_time`, those times.
        y : array-like of shape (n_rows,), default=None
            The labels, if they are not in the column `label`.

        Returns
        -------
        self
            This featurizer.

        Examples
        --------
        >>> live.add_labels({"tx": [1]}, [0]).transform_one({"card": "a", "at": 3}).tolist()
        [1.0, 1.0, 0.0]
        """
        self._worker.write(Replica.batch_entry, log.LABELS, X, y)
        return self

    def forget(self, X: Any) -> Self:
        """Take out events, as if they had never been recorded.

        Parameters
        ----------
        X : data frame, dict of columns or list of dicts
            The events' ids.

        Returns
        -------
        self
            This featurizer.

        Examples
        --------
        >>> live.forget({"tx": [1]}).transform_one({"card": "a", "at": 3}).tolist()
        [0.0, 0.0, 0.0]
        """
        self._worker.write(Replica.batch_entry, log.FORGET, X, None)
        return self

    def forget_keys(self, column: str, values: Any) -> Self:
        """Erase values of a key column from the workers, the log and the snapshot.

        It writes a snapshot before it returns, so pass many values at once.

        Parameters
        ----------
        column : str
            The name of a counted column.
        values : value or list of values
            What to erase.

        Returns
        -------
        self
            This featurizer.

        Examples
        --------
        >>> live.forget_keys("card", "a").transform_one({"card": "a", "at": 3}).tolist()
        [0.0, 0.0, 0.0]
        """
        self._worker.write(Replica.erasure_entry, column, values)
        self._worker.snapshot()
        return self

    def snapshot(self) -> None:
        """Write a snapshot and trim the log now. Workers also do that by themselves.

        Examples
        --------
        >>> live.snapshot()
        """
        self._worker.snapshot()

    def save(self, path: PathLike) -> None:
        """Write the present state as a model file, which `countwise.load` opens.

        Parameters
        ----------
        path : str or path
            The file to write. It has this worker's windows and features.

        Examples
        --------
        >>> live.partial_fit_one({"tx": 2, "card": "a", "at": 2}).save("now.cw")
        >>> countwise.load("now.cw").transform_one({"card": "a", "at": 3}).tolist()
        [2.0, 0.0, 0.0]
        """
        encoded = self._worker.read(lambda replica: replica.frozen(replica.model, canonical=True))
        modelfile.write(path, encoded()[0])

    def close(self) -> None:
        """Finish a snapshot that is under way, and let go of the store and of the memory.

        No change is lost without it, and the end of the program calls it too.

        Examples
        --------
        >>> live.close()
        """
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("A live featurizer cannot be pickled. Call connect in each process.")


def _engine_model(model: Any) -> LiveModel:
    if isinstance(model, str | os.PathLike):
        engine: Any = load_model(model)
    else:
        from countwise.estimators.base import is_our_class, model_of, unfitted_model_of

        if not (is_our_class(type(model)) and hasattr(model, "get_params")):
            raise TypeError(
                "A store holds data only, so the model must be countwise's own HistoryFeaturizer "
                f"or TableFeaturizer; got a {type(model).__name__}."
            )
        engine = (model_of if model.__sklearn_is_fitted__() else unfitted_model_of)(model)
    history_of(engine)
    return engine


def _without_counts(model: LiveModel) -> LiveModel:
    """A worker keeps only the parameters, so that it holds no second copy of the events."""
    return type(model)(**model.params.as_dict())
