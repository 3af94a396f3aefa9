"""What every estimator shares: it holds parameters as scikit-learn wants, and drives a model."""

import os
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning, NotFittedError
from typing_extensions import Self

from countwise import estimators, migrations
from countwise.core import modelfile
from countwise.core.arrays import Array
from countwise.core.atomic import PathLike
from countwise.core.file_lock import locked
from countwise.core.findings import Limits, as_listing
from countwise.core.listing import Listing
from countwise.core.params import ParameterError
from countwise.core.threads import thread_count
from countwise.model import AnyModel, Model, check_factors
from countwise.protocol import Batch, Spec

_Model = TypeVar("_Model", bound=AnyModel)
_STARTING = threading.RLock()


class ModelHolder(BaseEstimator, Generic[_Model]):
    """The base of the public classes. `_fitted` is the engine's model, once there is one."""

    _model_class: ClassVar[type[Any]]
    _fitted: _Model
    _checksums: dict[str, str] = {}  # noqa: RUF012  (of the files it was loaded from or saved to)
    _is_streamed = False  # its columns were chosen from the first batch of `partial_fit`

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a model file, which `countwise.load` opens.

        The file holds data only, so a function as a parameter is refused. An existing model file
        is replaced all at once or not at all.

        Parameters
        ----------
        path : str or path
            The file to write. By custom its name ends in `.cw`.

        Raises
        ------
        ValueError
            If the file holds something other than a model, or if it has changed since this
            estimator was loaded from it or saved to it.

        Examples
        --------
        >>> import countwise
        >>> countwise.CountVectorizer().fit(["fig yam"]).save("terms.cw")
        >>> countwise.load("terms.cw").vocabulary_
        {'fig': 0, 'yam': 1}
        """
        for part in (self, *self._inner_estimators()):
            if not is_our_class(type(part)):
                name = type(part).__name__
                raise ValueError(
                    f"A model file cannot hold the code of the subclass {name}; pickle it."
                )
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        target = os.path.realpath(path)
        with locked(path):  # so that threads which share this estimator see each other's saves
            last = bytes.fromhex(self._checksums.get(target, "")) or None
            checksum = self._model.replaced(output=output).save(path, last)
            self._checksums = self._checksums | {target: checksum.hex()}

    # Between the estimator and its model

    @property
    def _model(self) -> _Model:
        try:
            return self._fitted
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet: call fit first."
            ) from None

    def _unfitted(self) -> _Model:
        """A model with the present parameters."""
        return self._model_class(**{name: getattr(self, name) for name in self._param_names()})

    def _adopt(self, model: _Model) -> None:
        """Take a fitted model, and with it any parameter that it has changed."""
        self.__dict__.update(model.params.as_dict(), _fitted=model)

    def _refit(self, model: _Model) -> Self:
        """Take a model that has nothing to do with the one before."""
        self._adopt(model)
        for name in ("_checksums", "_is_streamed"):
            self.__dict__.pop(name, None)
        return self

    def _with_model(self, model: _Model) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        twin._adopt(model)
        return twin

    def _inner_estimators(self) -> list["Estimator[Any]"]:
        return []

    def _model_to_merge(self, other: Any) -> _Model:
        if type(other) is not type(self):
            ours, theirs = (
                f"{type(x).__module__.partition('.')[0]}.{type(x).__name__}" for x in (self, other)
            )
            raise ParameterError(f"Cannot merge a {ours} with a {theirs}.")
        return model_of(other)

    @classmethod
    def _param_names(cls) -> Collection[str]:
        return cls._model_class.params_class.names()

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes, untouched, as scikit-learn requires."""
        self.__dict__.update({name: arguments[name] for name in self._param_names()})

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if "_fitted" in vars(self) and name in self._param_names():
            self.__dict__["_fitted"] = self._fitted.with_params(**{name: value})

    # What the public methods of the subclasses share

    def _batch(self, X: Any, y: Any = None, weights: Any = None, **more: Any) -> Batch:
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected: pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return Batch(X, y, weights, thread_count(getattr(self, "n_jobs", -1)), **more)

    def _update(
        self, batch: Batch, decay: float, batch_id: Any, refresh: bool, spec: Spec | None = None
    ) -> Self:
        """The body of `partial_fit`."""
        check_factors(decay=decay)
        if not self._has_model():
            with _STARTING:  # of threads that bring a first batch at once, the others update
                if not self._has_model():
                    self._adopt(self._unfitted().started(batch, batch_id))
                    self._is_streamed = True
                    return self
        self._model.update(batch, decay, batch_id, refresh, spec)
        self._warn_of_waiting_terms(refresh)
        return self

    def _warn_of_waiting_terms(self, refresh: bool) -> None:
        """Whoever streams a corpus may not expect its first batch to settle the columns."""
        if self._is_streamed and not refresh and (n_waiting := self._model.n_waiting()):
            self._is_streamed = False
            warnings.warn(
                f"The first batch has set the feature columns, and {n_waiting:,} later terms have "
                "none. To get the columns of one fit on all rows, pass refresh=True, or call "
                "refresh() at the end. To keep them without this warning, start with fit.",
                stacklevel=4,
            )

    def _has_model(self) -> bool:
        return "_fitted" in vars(self)

    # For scikit-learn and pickle

    def __sklearn_is_fitted__(self) -> bool:
        return self._has_model()

    def __getstate__(self) -> dict[str, Any]:
        return self._pickled(self._model if "_fitted" in vars(self) else None)

    def _pickled(self, model: AnyModel | None) -> dict[str, Any]:
        """The plain attributes, and the state as a model file holds it."""
        pickled = {n: item for n, item in vars(self).items() if n != "_fitted"}
        pickled |= {"_format": modelfile.VERSION, "_state": model and model.state(False)}
        return pickled if model is None else pickled | {"_origins": sorted(model.table.origins)}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        pickled = dict(pickled)
        version = modelfile.known_version(pickled.pop("_format", 1), "The pickle")
        origins = pickled.pop("_origins", ())
        attributes, state = migrations.upgraded_pickle(self._model_class.name, pickled, version)
        defaults = self._model_class.params_class.defaults()  # for those newer than the pickle
        self.__dict__.update(defaults | attributes)
        if state is not None:
            self._adopt(self._unfitted().with_state(state))
            for origin in origins:
                self._fitted.table.add_origin(origin)


class Estimator(ModelHolder[_Model]):
    """The base of the classes that make features from counts, which add up."""

    def merge(
        self, other: Self, decay: float = 1.0, weight: float = 1.0, *, refresh: bool = False
    ) -> Self:
        """Add the counts of another estimator to a copy of this one.

        Parameters
        ----------
        other : estimator
            A fitted estimator of the same class that counted other rows in the same way.
        decay : float, default=1.0
            The factor for the counts of this estimator.
        weight : float, default=1.0
            The factor for the counts of `other`.
        refresh : bool, default=False
            Choose the feature columns anew, as one fit on all the rows would.

        Returns
        -------
        estimator
            A new estimator with the parameters of this one and, unless `refresh` is set, its
            feature columns.

        Examples
        --------
        >>> from countwise import CountVectorizer
        >>> monday, tuesday = CountVectorizer().fit(["fig yam"]), CountVectorizer().fit(["ant"])
        >>> monday.merge(tuesday).vocabulary_
        {'fig': 0, 'yam': 1}
        >>> monday.merge(tuesday, refresh=True).vocabulary_
        {'ant': 0, 'fig': 1, 'yam': 2}
        """
        return self.merge_all([other], decay, weight, refresh=refresh)

    def merge_all(
        self,
        others: Iterable[Self],
        decay: float = 1.0,
        weight: float = 1.0,
        *,
        refresh: bool = False,
    ) -> Self:
        """Merge with any number of estimators, in time that is linear in their sizes.

        Parameters
        ----------
        others : iterable of estimators
            Fitted estimators of the same class that counted other rows in the same way.
        decay : float, default=1.0
            The factor for the counts of this estimator.
        weight : float, default=1.0
            The factor for the counts of each of the others.
        refresh : bool, default=False
            Choose the feature columns anew, as one fit on all the rows would.

        Returns
        -------
        estimator
            A new estimator, as from `merge`.

        Examples
        --------
        >>> from countwise import CountVectorizer
        >>> first, *others = (CountVectorizer().fit([text]) for text in ["yam", "fig", "ant"])
        >>> first.merge_all(others, refresh=True).vocabulary_
        {'ant': 0, 'fig': 1, 'yam': 2}
        """
        checksums: dict[str, str] = {}

        def models() -> Iterator[_Model]:
            for other in others:
                yield self._model_to_merge(other)
                checksums.update(other._checksums)

        merged = self._with_model(self._model.merge(models(), decay, weight, refresh))
        merged._checksums = checksums | self._checksums
        merged._warn_of_waiting_terms(refresh)
        return merged

    def refresh(self) -> Self:
        """Choose the feature columns anew, from all the counts and the present parameters.

        Columns may move, so train the classifier again afterwards.

        Returns
        -------
        estimator
            A new estimator with the same counts, and the columns that one fit on them gives.

        Examples
        --------
        >>> from countwise import CountVectorizer
        >>> vectorizer = CountVectorizer().fit(["fig yam"]).partial_fit(["ant"])
        >>> vectorizer.refresh().vocabulary_
        {'ant': 0, 'fig': 1, 'yam': 2}
        """
        return self.merge_all([], refresh=True)

    @property
    def batch_ids_(self) -> list[str]:
        """The ids of the batches, and the fingerprints of the files, that have been counted."""
        table = self._model.table
        return table.lock.read(lambda: sorted(table.batches))


class CheckMixin:
    """For estimators whose tables hold keys or terms."""

    _model: Any

    def check(self, X: Any, *, max_drift: float = 0.25, max_rise: float = 0.1) -> Listing:
        """Look for drift and broken inputs, by comparing new rows with the counted ones.

        Parameters
        ----------
        X : data frame or documents
            New rows, as `transform` takes them. They need no labels.
        max_drift : float, default=0.25
            A higher population stability index is a problem.
        max_rise : float, default=0.1
            A larger rise in the share of unseen or of missing values is a problem.

        Returns
        -------
        Listing
            One entry for each column, with its measurements and a list of `problems`.

        Examples
        --------
        >>> from countwise import CountFeaturizer
        >>> featurizer = CountFeaturizer().fit({"shop": ["a", "b"] * 50}, [0, 0, 1, 1] * 25)
        >>> [entry["problems"][0] for entry in featurizer.check({"shop": [None] * 50})]
        ['100% missing, up from 0%']
        """
        check_factors(max_drift=max_drift, max_rise=max_rise)
        monitor = self._model.monitor()
        monitor.add(Batch(X, n_threads=self._model.n_threads))
        findings = monitor.findings()
        if not any(found.rows for found in findings):
            raise ValueError("There are no rows to check.")
        return as_listing(findings, Limits(max_drift, max_rise))


class ForgetKeysMixin:
    """For estimators that count by key."""

    _model: Any

    def forget_keys(self, column: str, values: Any) -> Self:
        """Erase values from a column and its crosses, as for a request to be forgotten.

        The values are then unseen, and a saved file no longer holds them. Their rows still count
        in the prior and in the other columns.

        Parameters
        ----------
        column : str
            The name of a counted column.
        values : value or list of values
            What to erase. A value that was never counted is ignored.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from countwise import CountFeaturizer
        >>> featurizer = CountFeaturizer(features=["total"]).fit({"shop": ["a", "b"]}, [0, 1])
        >>> featurizer.forget_keys("shop", "a").transform({"shop": ["a", "b"]}).tolist()
        [[0.0], [1.0]]
        """
        is_one = isinstance(values, str | bytes) or not isinstance(values, Iterable)
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        listed = [values] if is_one else values.to_pylist() if is_arrow else list(values)
        self._model.forget_keys(column, listed)
        return self


class ServingMixin:
    """For estimators whose features can be looked up by key."""

    _model: Any

    def export_serving(self, path: PathLike) -> None:
        """Write a serving file, which `countwise.serving.load` opens with NumPy alone.

        Parameters
        ----------
        path : str or path
            The file to write. By custom its name ends in `.cws`.

        Examples
        --------
        >>> import countwise
        >>> featurizer = countwise.CountFeaturizer(features=["total"])
        >>> featurizer.fit({"shop": ["a", "a", "b"]}, [0, 1, 1]).export_serving("shops.cws")
        >>> countwise.serving.load("shops.cws").transform_one({"shop": "a"}).tolist()
        [2.0]
        """
        from countwise.export.serving_file import write_serving_file

        write_serving_file(path, self._model.exported())


class SqlMixin:
    """For estimators that count categories."""

    _model: Any

    def export_sql(
        self,
        folder: PathLike,
        rows: str = "rows",
        *,
        prefix: str = "countwise",
        dialect: str = "postgresql",
    ) -> None:
        """Write SQL that adds the count features to a table in a database.

        Parameters
        ----------
        folder : str or path
            Where to write `tables.sql`, which loads the look-up tables, and `query.sql`.
        rows : str, default="rows"
            The name of the table that the query reads.
        prefix : str, default="countwise"
            The start of the names of the look-up tables.
        dialect : {"postgresql", "duckdb"}, default="postgresql"
            The database that is to run the scripts.

        Examples
        --------
        >>> import os
        >>> from countwise import CountFeaturizer
        >>> CountFeaturizer().fit({"shop": ["a", "b"]}, [0, 1]).export_sql("sql", rows="orders")
        >>> sorted(os.listdir("sql"))
        ['query.sql', 'tables.sql']
        """
        from countwise.export.sql import write_sql

        write_sql(folder, self._model.exported(), rows, prefix=prefix, dialect=dialect)


def class_array(classes: list[Any] | None) -> Array:
    """The attribute `classes_`."""
    if classes is None:
        raise AttributeError("A numeric target has no classes_.")
    return np.array(classes, object if len(set(map(type, classes))) > 1 else None)


def is_our_class(cls: type) -> bool:
    """Whether it is one of countwise's, and not a user's subclass."""
    return cls.__module__.partition(".")[0] == "countwise"


# For the drivers that take and give estimators


def model_of(estimator: ModelHolder[_Model]) -> _Model:
    """The engine's model of a fitted estimator."""
    return estimator._model


def unfitted_model_of(estimator: Any) -> Any:
    """A model with an estimator's parameters. Anything else is left for validation to refuse."""
    if isinstance(estimator, dict):  # such as a table's vectorizers, by column
        return {name: unfitted_model_of(item) for name, item in estimator.items()}
    return estimator._unfitted() if isinstance(estimator, ModelHolder) else estimator


def estimator_of(model: AnyModel, like: Estimator[Any] | None = None) -> Any:
    """The estimator of a model. It has the class and the other attributes of `like`, if given."""
    if like is not None:
        return like._with_model(model)
    estimator = getattr(estimators, model.name)(**_with_estimators(model.params.as_dict()))
    if model.is_fitted:
        estimator._adopt(model)
    return estimator if model.output is None else estimator.set_output(transform=model.output)


def _with_estimators(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_estimators(item) for name, item in value.items()}
    return estimator_of(value) if isinstance(value, Model) else value


def load(path: PathLike) -> Any:
    """Open a model file that `save` or a command wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path
        The model file, from this release or any earlier one.

    Returns
    -------
    estimator
        A fitted estimator of the class that was saved. The commands save a `TableFeaturizer`.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or comes from a newer release.

    Examples
    --------
    >>> import countwise
    >>> countwise.TfidfVectorizer(min_df=2).fit(["fig yam", "fig"]).save("terms.cw")
    >>> countwise.load("terms.cw")
    TfidfVectorizer(min_df=2)
    """
    from countwise.loading import load_with_checksum  # it imports every model

    model, checksum = load_with_checksum(path)
    estimator = estimator_of(model)
    estimator._checksums = {os.path.realpath(path): checksum.hex()}
    return estimator
