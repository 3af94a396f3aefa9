"""HistoryFeaturizer: counts as they stood at the time, for training and for serving."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import is_, itemgetter
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from typing_extensions import Self

from countwise.columns.labels import Labelling
from countwise.core.arrays import Array
from countwise.core.guard import Step
from countwise.core.listing import Listing
from countwise.core.modelfile import State
from countwise.estimator import Estimator, public
from countwise.history.count.history_table import CANNOT_FORGET, HistoryTable
from countwise.history.derive.describer import HistoryDescriber
from countwise.history.derive.explanation import explanation
from countwise.history.derive.features import DEFAULT_FEATURES, spans_of
from countwise.history.derive.in_order import InOrder
from countwise.history.derive.relay import HistoryRelay
from countwise.history.live import Live
from countwise.history.parameters import RULES, recipe_of, schema_of, with_lengths_as_text
from countwise.history.plan import HistoryPlan
from countwise.history.watch import HistoryWatch
from countwise.kernels.threads import thread_count
from countwise.protocol import Batch, Describer, Hold, Reads, Survey, labels_of, require_same

_params_of = itemgetter(*RULES)


@public("countwise")
class HistoryFeaturizer(TransformerMixin, Estimator[HistoryTable]):
    """Describe each event by what was known of its keys just before it.

    An event becomes known at its time, and its label at `time + label_delay` or at `label_time`.
    A row at time t, in a window w, sees what became known after t - w and before t. So no row
    sees itself or anything later, and `fit_transform(X, y)` equals `fit(X, y).transform(X)`.

    Parameters
    ----------
    columns : name, or list of names
        The keys, such as a card and a terminal. Each value has a history of its own.
    time : name
        The column of timestamps, dates, ISO text or numbers.
    windows : list of lengths
        Such as "15min", "12h", "7d", a timedelta, or "all"; numbers if the times are numbers.
    label_delay : length
        How long after its event a label is known.
    label_time : name, optional
        In place of `label_delay`, the column that says when each label became known.
    values : list of names
        Numeric columns to average, such as an amount. Missing values are left out.
    half_lives : list of lengths
        The statistics of a window, from all events, each counting half as much per half-life.
    crosses : list of tuples of names, or int, optional
        Combinations that are keys as well. 2 means every pair of `columns`.
    features : list of names
        Some of "total", "sum", "mean", "std", "ratio", "counts", "log_odds", "rate", "since".
    classes : list, optional
        Every class, where the first labels may lack some. Other labels are then refused.
    target_type : "auto", "classes" or "numeric"
        As in CountFeaturizer.
    prior_coefficient : float
        How many labels the prior is worth. The prior comes from all labels known before the row.
    fill_value : float, optional
        What to give in place of NaN, for a mean, ratio or time with nothing behind it.
    keep : length, optional
        Bounds the state: events this long before the latest fold into totals. It must cover the
        longest window, and a row that would need what was folded is refused.
    strip : bool
        Drop the spaces around text keys, and count an empty text as missing.
    n_jobs : int or None
        The number of threads; -1 is all cores. Results do not depend on it.

    Examples
    --------
    >>> X = {"card": ["a", "a", "a"], "at": [1, 2, 6], "amount": [10, 20, 60]}
    >>> history = HistoryFeaturizer("card", time="at", windows=[5], values=["amount"])
    >>> history.fit_transform(X).tolist()
    [[0.0, nan, nan, nan], [1.0, 10.0, 2.0, 1.0], [1.0, 20.0, 3.0, 4.0]]
    >>> history.get_feature_names_out().tolist()
    ['card_Total_5', 'card_amount_Mean_5', 'card_amount_Ratio_5', 'card_SinceLast']
    """

    _rules = RULES

    def __init__(
        self,
        columns: str | Sequence[str],
        *,
        time: str,
        windows: Any = ("1d", "7d", "30d"),
        label_delay: Any = 0,
        label_time: str | None = None,
        values: str | Sequence[str] = (),
        half_lives: Any = (),
        crosses: Sequence[Sequence[str]] | int | None = None,
        features: Sequence[str] = DEFAULT_FEATURES,
        classes: Sequence[Any] | None = None,
        target_type: str = "auto",
        prior_coefficient: float = 1.0,
        fill_value: float | None = None,
        keep: Any = None,
        strip: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the events. A missing label, or `y=None`, is one that is not known yet."""
        batch = self._batch(X, y)
        table = self._first_plan(batch).count(batch)
        table.hold_columns(Hold.FITTED)
        self._adopt(table)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Count the events, and describe each by those before it."""
        batch = self._batch(X, y)
        plan = self._first_plan(batch)
        events = plan.read(batch)
        table = plan.table_of(events, batch)
        features = self._describer_of(table).describe(table, events, is_all=True)
        table.hold_columns(Hold.SERVED)
        self._adopt(table.trimmed())
        return features

    def transform(self, X: Any) -> Array:
        """Describe rows by the counted events before each. They do not see each other."""
        return self._describe(self._batch(X))

    def transform_one(self, row: Mapping[Any, Any]) -> Array:
        """The features of one row, given as `{column: value}`, as a 1-D array.

        The numbers are those of `transform`, and the cost does not grow with a key's events.
        """
        table = self.table_
        return table.guard.read(self._serve, table, row)

    def partial_fit(
        self, X: Any, y: Any = None, *, batch_id: Any = None, refresh: bool = False
    ) -> Self:
        """Add events, of any times and in any order, whole or not at all.

        A `batch_id` that was counted before is skipped. After `fit`, or once features were given
        out, a new class is refused unless `refresh` is set.
        """
        if batch_id is None and self._record_quickly(*Live.only_row(X, y), with_row=True):
            return self
        return self._update(self._batch(X, y), 1.0, batch_id, refresh)

    def partial_fit_one(self, row: Mapping[Any, Any], y: Any = None) -> Self:
        """`partial_fit` for one event, given as `{column: value}`, and its label if known."""
        if self._record_quickly(row, y, with_row=True):
            return self
        return self._update(self._batch(Live.as_columns(row), [y]), 1.0, None, False)

    def add_labels(self, X: Any, y: Any, *, batch_id: Any = None, refresh: bool = False) -> Self:
        """Add the labels of events that were counted without them. `X` has their keys and times.

        Each label must be added once, after its event: a `batch_id` makes a retry harmless.
        """
        if y is None:
            raise ValueError("add_labels needs the labels: y is None.")
        if batch_id is None and self._record_quickly(*Live.only_row(X, y), with_row=False):
            return self
        batch = self._batch(X, y)
        return self._update(batch, 1.0, labels_of(batch_id), refresh, self.labels_plan())

    def add_label_one(self, row: Mapping[Any, Any], y: Any) -> Self:
        """`add_labels` for one event, given as `{column: value}`."""
        if self._record_quickly(row, y, with_row=False):
            return self
        return self.add_labels(Live.as_columns(row), [y])

    def forget(self, X: Any, y: Any = None, *, batch_id: Any = None) -> Self:
        """Refused, since folded totals cannot give an event back. See `forget_keys`."""
        raise ValueError(CANNOT_FORGET)

    def modify(self, **params: Any) -> Self:
        """A new featurizer with the same events and other windows, features or smoothing."""
        modified: Self = self.merge_all([]).set_params(**params)
        modified._live(modified.table_)  # refuses what needs a recount
        return modified

    def explain(self, row: Mapping[Any, Any]) -> Listing:
        """What each window of a row's keys held at its time, which is by default just after all.

        Keys that the row does not name are left out.
        """
        table = self.table_
        return table.guard.read(lambda: explanation(table, self._describer_of(table), row))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output columns."""
        table = self.table_
        return np.array(table.guard.read(self._describer_of, table).layout.names, object)

    @property
    def classes_(self) -> Array:
        classes = self.table_.classes
        if classes is None:
            raise AttributeError("A numeric target has no classes_.")
        return np.array(classes, object if len(set(map(type, classes))) > 1 else None)

    # For drivers

    def plan(self, survey: Survey, *, training: bool = False) -> HistoryPlan:
        plan = self._plan(survey.labels_are_typed)
        is_open = self.classes is None and self.target_type != "numeric"
        if is_open and (labels := survey.labels()) is not None:
            plan = replace(plan, labelling=plan.labelling.settled(labels))
        return replace(plan, folds=not training or survey.in_order(self.time))

    def update_plan(self, survey: Survey | None = None) -> HistoryPlan:
        table, plan = self.table_, self._plan(survey is None or survey.labels_are_typed)
        require_same(
            "use these parameters with the existing counts", plan.schema.settings, table.settings
        )
        classes = table.classes
        labelling = (
            Labelling("numeric") if classes is None else plan.labelling._replace(known=classes)
        )
        return replace(plan, labelling=labelling, counted=table)

    def labels_plan(self, survey: Survey | None = None) -> HistoryPlan:
        """`update_plan`, for the labels of rows that were counted before."""
        return replace(self.update_plan(survey), with_rows=False)

    def describer(self, training: Any = None) -> Describer:
        table = self.table_
        describer = table.guard.read(self._describer_of, table)
        table.hold_columns(Hold.SERVED)
        reads = Reads(table.schema.roles(True, with_labels=False), classes=table.classes or ())
        shape = Describer(
            reads, self._describe, n_dense=len(describer.layout.names), gives_csr=False
        )
        if training is None:
            return shape
        if not training.folds:
            return shape._replace(describe=partial(describer.describe_batch, training))
        kind = "numeric" if table.classes is None else "classes"
        plan = HistoryPlan(table.schema, Labelling(kind, table.classes))
        describe = partial(_training_features, InOrder(plan, describer))
        relay = HistoryRelay(plan, describer, table.history)
        return shape._replace(reads=plan.reads, describe=describe, relay=relay)

    @property
    def reads(self) -> Reads:
        return self._plan(typed=True).reads

    @property
    def has_late_labels(self) -> bool:
        schema = self._plan(typed=True).schema
        return schema.label_time is not None or schema.delay.size > 0

    @property
    def least_keep(self) -> Any:
        """The shortest `keep` that its windows allow, or None if it has no length to go by."""
        schema = self._plan(typed=True).schema
        longest = max(recipe_of(vars(self), schema).finite or schema.half_lives, default=None)
        return longest and (longest.name if longest.dated else longest.size)

    @property
    def span_names(self) -> list[str]:
        """Those of the windows and half-lives."""
        schema = self._plan(typed=True).schema
        return [span.name for span in spans_of(schema, recipe_of(vars(self), schema))]

    def watch(self) -> HistoryWatch:
        return HistoryWatch(self.table_)

    def saved_params(self) -> dict[str, Any]:
        return with_lengths_as_text(super().saved_params())

    def _batch(self, X: Any, y: Any = None) -> Batch:
        return Batch(X, y, n_threads=thread_count(self.n_jobs))

    def _first_plan(self, batch: Batch) -> HistoryPlan:
        return self._plan(typed=True)

    def _plan(self, typed: bool) -> HistoryPlan:
        self._validate()
        schema = schema_of(vars(self))
        recipe_of(vars(self), schema)  # refuses bad windows before any counting
        return HistoryPlan(schema, Labelling.of(self.target_type, self.classes, typed))

    def _adopt(self, table: HistoryTable) -> None:
        table = table if table.folds else table.trimmed()
        table.labelling = Labelling("classes")
        self._table = table

    def _describer_of(self, table: HistoryTable) -> HistoryDescriber:
        return self._live(table).describer()

    def _live(self, table: HistoryTable) -> Live:
        """What is worked out from the parameters. It is kept until one of them changes."""
        params, (made_with, live) = _params_of(vars(self)), table.derived.get("live", ((), None))
        if live is None or not all(map(is_, params, made_with)):
            schema = self._plan(typed=True).schema
            require_same(
                "use these parameters with the existing counts", schema.settings, table.settings
            )
            live = Live(table, schema, recipe_of(vars(self), schema))
            table.derived["live"] = params, live
        return live

    def _describe(self, batch: Batch) -> Array:
        table = self.table_

        def describe() -> Array:
            features = self._describer_of(table).describe_batch(table, batch)
            table.hold_columns(Hold.SERVED)
            return features

        return table.guard.read(describe)

    def _serve(self, table: HistoryTable, row: Mapping[Any, Any]) -> Array:
        features = self._describer_of(table).describe_one(table, row)
        table.hold_columns(Hold.SERVED)
        return features

    def _record_quickly(self, row: Any, y: Any, with_row: bool) -> bool:
        """Take the short road for one event, if it brings no first time and no new class."""
        if row is None or not self._has_table():
            return False
        table, steps = self._table, list[Step]()

        def stage() -> list[Step]:
            steps.extend(self._live(table).stage(row, y, with_row))
            return steps

        table.guard.write(stage)
        return bool(steps)

    def _encode_table(self, canonical: bool) -> State:
        return self.table_.encode()

    def _decode_table(self, state: State) -> HistoryTable:
        return HistoryTable.decode(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


def _training_features(in_order: InOrder, batch: Batch) -> Array:
    return in_order.describe(batch) if batch.relayed is None else batch.relayed
