"""The base of the engine: a model is parameters and a table of counts.

Updating, merging, forgetting and saving are written here once, for every kind of model. The
estimators, the commands and Spark all drive these calls.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from typing_extensions import Self

from countwise.core import modelfile
from countwise.core.arrays import Array
from countwise.core.atomic import PathLike
from countwise.core.locking import Step
from countwise.core.messages import unknown_column
from countwise.core.modelfile import State, require
from countwise.core.params import ParameterError, Params, decode_params, encode_params, number
from countwise.core.threads import thread_count
from countwise.protocol import (
    FORGET,
    Batch,
    Change,
    DataSource,
    DriftMonitor,
    Spec,
    Table,
    Transformer,
    forgotten,
)
from countwise.protocol.exported import ExportedModel

_Params = TypeVar("_Params", bound=Params)
_Table = TypeVar("_Table", bound=Table)
_Value = TypeVar("_Value")


class Model(Generic[_Params, _Table]):
    """Parameters and, once it is fitted, a table.

    Only the table ever changes, by an update. Other parameters or another table make a new model.
    """

    name: ClassVar[str]  # of the public class, as a model file has it
    params_class: ClassVar[type[Any]]
    takes_rows: ClassVar[bool] = True  # as files and Spark hold them, and not a matrix
    output: str | None = None  # what scikit-learn's `set_output` chose, which a file keeps
    params: _Params
    table: _Table

    def __init__(self, **params: Any) -> None:
        self.params = self.params_class.of(params)

    @property
    def is_fitted(self) -> bool:
        return "table" in vars(self)

    @property
    def n_threads(self) -> int:
        return thread_count(getattr(self.params, "n_jobs", -1))

    def with_params(self, **changes: Any) -> Self:
        """A model with other parameters, which shares this one's table."""
        return self.replaced(params=self.params_class.of(self.params.as_dict() | changes))

    def with_table(self, table: Any) -> Self:
        """A model with these parameters that takes over a table, and freezes its columns."""
        table.freeze()
        return self.replaced(table=table)

    def replaced(self, **attributes: Any) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **attributes)
        return twin

    # What each kind of model defines

    def validate(self) -> None:
        self.params.validate()

    def spec(self, data: DataSource, *, training: bool = False) -> Spec:
        """What to count for a first fit. With `training`, so that the rows can be cross-fitted."""
        raise NotImplementedError

    def first_spec(self, batch: Batch) -> Spec:
        """`spec`, for rows in memory."""
        raise NotImplementedError

    def update_spec(self, data: DataSource | None = None) -> Spec:
        """What to count for an update. It refuses parameters that no longer suit the table."""
        raise NotImplementedError

    def forget_spec(self, data: DataSource | None = None) -> Spec:
        """What to count of rows that are to be taken out."""
        return self.update_spec(data)

    def fit(self, batch: Batch) -> Self:
        """A fitted model of these rows alone."""
        return self.with_table(self.first_spec(batch).count(batch))

    def fit_transform(self, batch: Batch) -> tuple[Self, Any]:
        """`fit`, and features for the same rows in which none sees its own label."""
        model = self.fit(batch)
        return model, model.transform(batch)

    def transform(self, batch: Batch) -> Any:
        """The features of new rows: a NumPy array or a CSR matrix."""
        raise NotImplementedError

    def transform_one(self, row: Any) -> Any:
        """The features of one row: a 1-D array, or a CSR matrix of one row."""
        raise NotImplementedError

    def transformer(self, training: Any = None) -> Transformer:
        """The transformer of new rows, or of the rows that were counted into `training`."""
        raise NotImplementedError

    def in_service(self, data: DataSource, count: Callable[[Spec], Any], has_labels: bool) -> Self:
        """The model whose `transformer` gives a driver's new rows what `transform` gives them.

        Where rows see each other, that takes a first pass over them with `count`.
        """
        return self

    def feature_names(self) -> Sequence[str] | Array:
        raise NotImplementedError

    @property
    def outcome_columns(self) -> tuple[str | None, str | None]:
        """The names of the label and weight columns, if the model knows them."""
        return None, None

    def monitor(self) -> DriftMonitor:
        raise NotImplementedError

    def exported(self) -> ExportedModel:
        """The look-up tables for a serving file, SQL or ONNX."""
        raise ValueError(f"Cannot export a {self.name}: only text, counts and numbers.")

    def require_columns(self) -> None:
        """Refuse a table that leaves no feature columns."""

    def n_waiting(self) -> int:
        """How many counted terms have no column, and would get one by a refresh."""
        return 0

    def for_refresh(self) -> Self:
        """The model whose parameters choose the columns in a refresh."""
        return self

    def encode_table(self, canonical: bool) -> State:
        """JSON values and arrays of their own. If `canonical`, equal counts give equal states."""
        return {}

    def decode_table(self, state: State) -> _Table:
        raise NotImplementedError

    # Changing the counts

    def started(self, batch: Batch, batch_id: Any = None) -> Self:
        """A model of a first batch. Unlike `fit`, it accepts rows that give no features yet."""
        return self.with_table(_counted(self.first_spec(batch), batch, batch_id))

    def update(
        self,
        batch: Batch,
        decay: float = 1.0,
        batch_id: Any = None,
        refresh: bool = False,
        spec: Spec | None = None,
    ) -> None:
        """Multiply the counts by `decay` and add these rows, whole or not at all."""
        check_factors(decay=decay)
        piece = _counted(spec or self.update_spec(), batch, batch_id)
        if not self.change_table(piece, Change("update", decay, refresh=refresh), batch_id):
            if refresh:
                self.change_table(self.update_spec().empty(), Change("update", refresh=True))
            message = f"The batch {str(batch_id)!r} was counted before, and is skipped."
            warnings.warn(message, stacklevel=4)

    def forget(self, batch: Batch, batch_id: Any = None) -> None:
        """Take out rows that were counted."""
        name = None if batch_id is None else forgotten(str(batch_id))
        if not self.change_table(_counted(self.forget_spec(), batch, name), FORGET, name):
            warnings.warn(f"The batch {str(batch_id)!r} was forgotten before.", stacklevel=3)

    def forget_keys(self, column: str, values: Sequence[Any]) -> None:
        """Erase some values of a column, wherever they occur."""
        table = self.table
        if column not in table.key_columns:
            raise ValueError(
                f"{column!r} is not a column of categories. "
                + unknown_column(column, list(table.key_columns)) * bool(table.key_columns)
            )
        table.lock.write(lambda: table.stage_erasure(column, values))

    def change_table(self, piece: Table, change: Change, batch_id: Any = None) -> bool:
        """Apply a change, whole or not at all. Returns False if the batch was applied before."""
        table, is_new = self.table, True

        def stage() -> list[Step]:
            nonlocal is_new
            is_new = batch_id is None or not table.has_batch(str(batch_id), piece)
            return table.stage(piece, change) if is_new else []  # type: ignore[arg-type]

        table.lock.write(stage)
        return is_new

    def merge(
        self,
        others: Iterable["Model[Any, Any]"] = (),
        decay: float = 1.0,
        weight: float = 1.0,
        refresh: bool = False,
    ) -> Self:
        """A new model with the counts `decay * self + weight * sum(others)`, and these columns."""
        check_factors(decay=decay, weight=weight)
        if decay == weight == 0:
            raise ValueError("decay=0 and weight=0 would leave no counts.")
        model = self.for_refresh() if refresh else self
        total = model.update_spec().empty()

        def add(table: Table, factor: float) -> None:
            table.lock.read(total.add, table, Change(weight=factor, refresh=refresh))

        add(self.table, decay)
        for other in others:
            self.check_mergeable(other)
            add(other.table, weight)
        return model.with_table(total)

    def check_mergeable(self, other: Any) -> None:
        if other.name != self.name:
            raise ParameterError(f"Cannot merge a {self.name} with a {other.name}.")

    def cached(self, name: str, make: Callable[[], _Value]) -> _Value:
        """What `make` derives from the table and the parameters, kept until either changes."""
        params, value = self.table.derived.get(name, (None, None))
        if params is not self.params:
            self.params.validate()
            value = make()
            self.table.derived[name] = self.params, value
        return value

    # Storing

    def save(self, path: PathLike, unless_changed_from: bytes | None = None) -> bytes:
        """Write the model file, and return its checksum. See `modelfile.write`."""
        checksum = modelfile.write(path, self.encoded(), unless_changed_from)
        self.table.add_origin(checksum.hex())
        return checksum

    def saved_params(self) -> dict[str, Any]:
        params = self.params.as_dict()
        params.pop("n_jobs", None)  # it describes a machine, not a model
        return params

    def encoded(self, canonical: bool = True) -> State:
        """The model as a model file holds it."""
        return {
            "class": self.name,
            "params": encode_params(self.saved_params()),
            "output": self.output,
            "state": self.state(canonical),
        }

    def state(self, canonical: bool) -> State:
        """All that was learned, for a model file or a pickle."""
        table = self.table
        return table.lock.read(lambda: self.encode_table(canonical) | table.encode_batches())

    def with_state(self, state: State) -> Self:
        """The fitted model that has this state, after checking all of it."""
        table = self.decode_table(state)
        table.decode_batches(state)
        return self.with_table(table)

    def __getstate__(self) -> dict[str, Any]:
        """For the way to Spark's workers."""
        attributes = dict(vars(self))
        return attributes | {"table": self.state(False)} if self.is_fitted else attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if self.is_fitted:
            vars(self).update(vars(self.with_state(vars(self).pop("table"))))


AnyModel = Model[Any, Any]


def decode_model(encoded: State, classes: Mapping[str, Callable[..., AnyModel]]) -> Any:
    """The model that `Model.encoded` described, if it is of one of these classes."""
    require(encoded["class"] in classes, f"it holds an unknown estimator, {encoded['class']!r}")
    require(encoded["output"] in (None, "default", "pandas", "polars"), "its output is unknown")
    model = classes[encoded["class"]](**decode_params(encoded["params"], classes))
    model.validate()
    model.output = encoded["output"]
    return model.with_state(encoded["state"])


def check_factors(**factors: float) -> None:
    for name, factor in factors.items():
        number(0).check(name, factor)


def _counted(spec: Spec, batch: Batch, batch_id: Any) -> Table:
    piece = spec.count(batch)
    if batch_id is not None and piece.n_rows:
        piece.remember({str(batch_id): piece.digest()})
    return piece
