"""CountFeaturizer: the public face of learning with counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from operator import is_
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, check_random_state
from typing_extensions import Self

from countwise.categorical.count.count_table import CountTable
from countwise.categorical.derive.describer import CountDescriber, Recipe, layouts
from countwise.categorical.derive.one_row import Server
from countwise.categorical.derive.summary import summarize
from countwise.categorical.exchange.counts_file import Imported, read_counts, write_counts
from countwise.categorical.finishing import finished_counts
from countwise.categorical.parameters import AUTO, NEED_NO_RECOUNT, RULES, SPLITS
from countwise.categorical.plan import CountPlan
from countwise.categorical.planning import Planner
from countwise.categorical.training import InBatches, InMemory, describe_in_order
from countwise.categorical.watch import CountWatch
from countwise.columns.labels import Labelling, Target
from countwise.columns.sources import as_frame, source_name
from countwise.core.arrays import Array
from countwise.core.atomic import PathLike
from countwise.core.listing import Listing
from countwise.core.modelfile import State
from countwise.core.names import listing
from countwise.core.rules import Rule
from countwise.definitions.classes import sorted_classes
from countwise.estimator import Estimator, public
from countwise.kernels.threads import thread_count
from countwise.protocol import Batch, Describer, Hold, Reads, Survey
from countwise.protocol.finished import Finished


@public("countwise")
class CountFeaturizer(TransformerMixin, Estimator[CountTable]):
    """Replace each category with how often it came with each class, and the log-odds of that.

    `fit_transform` describes each training row from the other folds only, so that a model cannot
    read the row's label in its features. `transform` uses the whole table.

    Parameters
    ----------
    columns : name, or list of names or positions, optional
        The columns to count; all by default. The rest are ignored.
    crosses : list of tuples of columns, int or "auto", optional
        Combinations to count as well. 2 means every pair of `columns`, 3 every triple too, and
        "auto" those that a search at the first fit finds useful.
    bins : dict or "auto", optional
        For columns of numbers: how many bins of equal size, or their edges. "auto" bins the
        columns that hold measurements. The edges stay as the first fit set them.
    parents : dict, optional
        `{"zip": "state"}` smooths each ZIP code towards its state's rate, in place of the prior.
    separators : dict, optional
        `{"tags": "|"}` splits text into several values. A column of lists needs no mention.
    classes : list, optional
        Every class, where a batch may lack some. Other labels are then refused.
    target_type : "auto", "classes" or "numeric"
        "auto" takes fractions for a numeric target, and text, booleans and small integers for
        classes. About other whole numbers it asks.
    prior : "empirical", "uniform", or shares as a dict or in the order of `classes_`
        What a value is assumed to be like before its own rows are seen.
    prior_coefficient : float or "auto"
        How many rows the prior is worth. "auto" estimates that for each column and cross.
    garbage_bin_threshold : float
        Values whose total is less than this are pooled, and unseen values join them.
    noise_scale : float
        The scale of Laplace noise on the counts of training rows. It gives no privacy.
    features : list of "counts", "log_odds", "backoff", "total", "rate", "log_counts"
        The output for each column, always in this order. With a numeric target, "log_odds" and
        "rate" both mean the smoothed mean.
    dtype : np.float64 or np.float32
        The type of the features. float32 halves their memory; counts are kept in full either way.
    table : "exact" or "sketch"
        A count-min sketch has at most `sketch_depth * 2**sketch_bits` cells for each column. It
        may overcount and cannot list its values.
    sketch_depth, sketch_bits : int
        The sketch's number of rows, and the base-2 logarithm of their length.
    strip : bool
        Drop the spaces around text values, and count an empty text as missing.
    cv : int, splitter, list of splits, "ordered" or None
        The folds of `fit_transform`. Given `times`, which "ordered" insists on, a row sees earlier
        rows only. With None it sees its own label.
    random_state : int, RandomState or None
        The seed of folds, noise, and the sample that crosses and bins are chosen from.
    n_jobs : int or None
        The number of threads; -1 is all cores. Results do not depend on it.

    Examples
    --------
    >>> X, y = {"shop": list("AAABBBB")}, [0, 0, 1, 0, 1, 1, 1]
    >>> featurizer = CountFeaturizer(prior="uniform").fit(X, y)
    >>> featurizer.get_feature_names_out().tolist()
    ['shop_Class000_Count', 'shop_Class001_Count', 'shop_Class000_LogOdds', 'shop_IsBackoff']
    >>> featurizer.transform({"shop": ["A", "B", "new"]}).round(3).tolist()
    [[2.0, 1.0, 0.511, 0.0], [1.0, 3.0, -0.847, 0.0], [0.0, 0.0, 0.0, 1.0]]
    """

    _rules: ClassVar[dict[str, Rule]] = RULES
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"times": True}

    def __init__(
        self,
        columns: Sequence[str | int] | None = None,
        *,
        crosses: Sequence[Sequence[str | int]] | int | str | None = None,
        bins: Mapping[Any, int | Sequence[float]] | str | None = None,
        parents: Mapping[Any, str | int] | None = None,
        separators: Mapping[Any, str | None] | None = None,
        classes: Sequence[Any] | None = None,
        target_type: str = "auto",
        prior: str | Sequence[float] | Mapping[Any, float] = "empirical",
        prior_coefficient: float | str = 1.0,
        garbage_bin_threshold: float = 0,
        noise_scale: float = 0.0,
        features: Sequence[str] = ("counts", "log_odds", "backoff"),
        dtype: DTypeLike = np.float64,
        table: str = "exact",
        sketch_depth: int = 4,
        sketch_bits: int = 20,
        strip: bool = False,
        cv: Any = 5,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())

    @classmethod
    def auto(cls, columns: Sequence[str | int] | None = None, **params: Any) -> Self:
        """A featurizer for gradient boosting, which chooses its crosses, bins and smoothing."""
        return cls(columns, **AUTO | params)

    @classmethod
    def studio(cls, columns: Sequence[str | int] | None = None, **params: Any) -> Self:
        """A featurizer with Azure ML Studio's defaults: threshold 10 and coefficient 42."""
        return cls(columns, **{"garbage_bin_threshold": 10, "prior_coefficient": 42.0, **params})

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Self:
        """Count the rows. Only a search for crosses or bins uses `groups`; `times` are ignored."""
        batch = self._batch(as_frame(X), y, sample_weight)
        plan = self._first_plan(batch, groups)
        rows, target = plan.read(batch)
        _require_rows(target)
        table = plan.new_table(target.classes, 1)
        table.count(rows, target.outcomes)
        table.hold_columns(Hold.FITTED)
        self._adopt(table)
        return self

    def fit_transform(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Array:
        """Count the rows, and describe each without its own label.

        Rows with the same `groups` value share a fold. With `times`, a row sees earlier rows only.
        """
        batch = self._batch(as_frame(X), y, sample_weight)
        plan = replace(self._first_plan(batch, groups), seed=self._seed())
        training = InMemory(plan, self.recipe, *plan.read(batch))
        _require_rows(training.target)
        table, features = training.as_asked(self.cv, batch._replace(X=X), groups, times)
        table.hold_columns(Hold.SERVED)
        self._adopt(table)
        return features

    def transform(self, X: Any) -> Array:
        """Describe new rows from the whole table. For the training rows, use `fit_transform`."""
        return self._describe(self._batch(X))

    def transform_one(self, row: Mapping[Any, Any]) -> Array:
        """The features of one row, given as `{column: value}`, as a 1-D array.

        The numbers are those of `transform`, and the cost does not grow with the table.
        """
        table = self.table_
        return table.guard.read(self._serve, table, row)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        decay: float = 1.0,
        batch_id: Any = None,
        refresh: bool = False,
    ) -> Self:
        """Multiply the counts so far by `decay` and add these rows, whole or not at all.

        A `batch_id` that was counted before is skipped. After `fit`, or once features were given
        out, a new class is refused unless `refresh` is set.
        """
        return self._update(self._batch(X, y, sample_weight), decay, batch_id, refresh)

    def forget(self, X: Any, y: Any, sample_weight: Any = None, *, batch_id: Any = None) -> Self:
        """Take out rows that were counted, as if they had never been.

        Rows that cannot have been counted are refused. A `batch_id` makes a retry harmless.
        """
        return self._forget(self._batch(X, y, sample_weight), batch_id)

    def modify(self, **params: Any) -> Self:
        """A new featurizer with the same counts and another prior, threshold, noise or output."""
        refused = [name for name in params if name in RULES and name not in NEED_NO_RECOUNT]
        if refused:
            raise ValueError(
                f"Changing {listing(refused)} needs a recount: fit a new featurizer. "
                f"modify can change {listing(NEED_NO_RECOUNT)}."
            )
        modified: Self = self.merge_all([]).set_params(**params)
        modified.count_describer()
        return modified

    def export_counts(self, path: PathLike) -> None:
        """Write the counts as a plain table. Parquet keeps the parameters; CSV does not."""
        self.table_.guard.read(write_counts, path, self.table_, self.saved_params())

    @classmethod
    def import_counts(cls, path: PathLike, **params: Any) -> Self:
        """A fitted featurizer from exported counts, or from your own in the same layout.

        `params` take the place of those in the file.
        """
        return cls.of_counts(read_counts(path), **params)

    @classmethod
    def of_counts(cls, imported: Imported, **params: Any) -> Self:
        """`import_counts`, for a file that has been read."""
        featurizer: Self = cls(**imported.params).set_params(**params)
        table = imported.table
        table.keying = table.keying._replace(strip=bool(featurizer.strip))
        featurizer._adopt(table)
        table.add(featurizer.update_plan().empty())  # for declared classes that the file lacks
        table.hold_columns(imported.hold)
        return featurizer

    def summary(self, n_values: int = 3) -> Listing:
        """The columns and crosses, ranked by how much they tell about the label.

        `gain` is the share of the loss that the column removes when each counted row is predicted
        from the others, so a unique id scores 0. `telling` lists its `n_values` strongest values.
        """
        table = self.table_
        return table.guard.read(lambda: summarize(self._describer_of(table), n_values))

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """The names of the output columns."""
        table = self.table_
        names, sources = table.keying.inputs.renamed(input_features), table.keying.sources
        stems = [source_name(tuple(names[column] for column in source)) for source in sources]
        pairs = zip(stems, table.guard.read(layouts, table, self.features), strict=True)
        return np.array([f"{stem}_{f.ending}" for stem, layout in pairs for f in layout], object)

    @property
    def classes_(self) -> Array:
        classes = self._classes()
        if classes is None:
            raise AttributeError("A numeric target has no classes_.")
        return np.array(classes, object if len(set(map(type, classes))) > 1 else None)

    @property
    def crosses_(self) -> list[tuple[Any, ...]]:
        """The crosses that are counted, as `crosses` takes them. A search lists the best first."""
        keying = self.table_.keying
        return [tuple(map(keying.inputs.label_of, cross)) for cross in keying.crosses]

    @property
    def bins_(self) -> dict[Any, list[float]]:
        """The edges of each binned column, as `bins` takes them."""
        keying = self.table_.keying
        return {keying.inputs.label_of(name): list(edges) for name, edges in keying.bins.items()}

    @property
    def prior_coefficients_(self) -> dict[str, float]:
        """The coefficient with which each column and cross describes new rows."""
        views = self.count_describer().views
        return {source_name(source): float(view.coefficients[0]) for source, view in views.items()}

    @property
    def n_features_in_(self) -> int:
        return len(self.table_.keying.inputs.names)

    @property
    def feature_names_in_(self) -> Array:
        inputs = self.table_.keying.inputs
        if not inputs.named:
            raise AttributeError("X had no column names, so there are no feature_names_in_.")
        return np.array(inputs.names, object)

    # For drivers

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            self.features,
            self.prior,
            self.prior_coefficient,
            self.garbage_bin_threshold,
            self.noise_scale,
            self.parents,
            self.dtype,
        )

    def plan(self, survey: Survey, *, training: bool = False) -> CountPlan:
        plan = self._planner().for_survey(survey)
        if not training:
            return plan
        if isinstance(self.cv, str):
            return replace(plan, seed=self._seed(), in_order=True)
        if not isinstance(self.cv, Integral | None):
            raise ValueError(
                f"cv={self.cv!r} needs all rows in memory. For rows in batches, cv is a number "
                "of folds."
            )
        return replace(plan, seed=self._seed(), n_folds=int(self.cv or 1))

    def update_plan(self, survey: Survey | None = None) -> CountPlan:
        table, is_typed = self.table_, survey is None or survey.labels_are_typed
        return self._planner().for_update(table, self._classes(), is_typed)

    def describer(self, training: Any = None) -> Describer:
        table = self.table_
        width = self.count_describer().n_features
        table.hold_columns(Hold.SERVED)
        reads = Reads(table.keying.roles, classes=table.classes or ())
        describe: Callable[[Batch], Array] = self._describe
        if training is not None:
            reads = reads._replace(target="number" if table.classes is None else "label")
            if isinstance(self.cv, str):
                reads = reads._replace(at_once=True)
                describe = partial(describe_in_order, training, self.recipe)
            else:
                describe = InBatches(training, self.recipe).describe
        return Describer(
            reads, describe, n_dense=width, gives_csr=False, holds_labels=True, dtype=self.dtype
        )

    def finished(self) -> Finished:
        table = self.table_

        def finish() -> Finished:
            counts = finished_counts(
                self._describer_of(table), self.get_feature_names_out().tolist()
            )
            table.hold_columns(Hold.SERVED)
            return Finished([counts])

        return table.guard.read(finish)

    def watch(self) -> CountWatch:
        return CountWatch(self.table_, self.table_.keying)

    def count_describer(self) -> CountDescriber:
        """What derives features from the table. Making it refuses a recipe that does not suit."""
        table = self.table_
        return table.guard.read(self._describer_of, table)

    def saved_params(self) -> dict[str, Any]:
        params = super().saved_params()
        if SPLITS.allows(self.cv):  # these belong to the training rows, not to the table
            del params["cv"]
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None
        return params

    def _batch(self, X: Any, y: Any = None, weights: Any = None) -> Batch:
        return Batch(X, y, weights, thread_count(self.n_jobs))

    def _first_plan(self, batch: Batch, groups: Any = None) -> CountPlan:
        return self._planner().in_memory(batch, groups)

    def _planner(self) -> Planner:
        self._validate()
        return Planner(self._seed, **{name: getattr(self, name) for name in Planner._fields[1:]})

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _adopt(self, table: CountTable) -> None:
        if len(table.totals) > 1:  # the folds of training rows
            table = table.collapsed(np.ones(len(table.totals), bool), thread_count(-1))
        if self.classes is not None and len(sorted_classes(self.classes)) < len(
            table.classes or ()
        ):
            self.classes: Any = table.classes  # a merge brought more
        table.labelling = Labelling("classes")
        self._table = table

    def _classes(self) -> list[Any] | None:
        table = self.table_
        return table.guard.read(getattr, table, "classes")

    def _describer_of(self, table: CountTable) -> CountDescriber:
        """The describer of new rows. It is kept until the table or a parameter changes."""
        describer, recipe = table.derived.get("describer"), self.recipe
        if describer is None or not all(map(is_, recipe, describer.recipe)):
            self._validate()
            describer = table.derived["describer"] = CountDescriber(table, recipe)
        return describer

    def _describe(self, batch: Batch) -> Array:
        table = self.table_

        def describe() -> Array:
            describer = self._describer_of(table)
            rows = table.keying.rows(batch.X, batch.n_threads, table.values)
            table.hold_columns(Hold.SERVED)
            return describer.describe(rows)

        return table.guard.read(describe)

    def _serve(self, table: CountTable, row: Mapping[Any, Any]) -> Array:
        describer, server = self._describer_of(table), table.derived.get("server")
        if server is None or server.describer is not describer:
            server = table.derived["server"] = Server(describer)
            table.hold_columns(Hold.SERVED)
        return server.describe(row)

    def _encode_table(self, canonical: bool) -> State:
        return self.table_.encode(in_order=canonical)

    def _decode_table(self, state: State) -> CountTable:
        return CountTable.decode(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags


def _require_rows(target: Target) -> None:
    weights = target.outcomes.weights
    if not len(weights):
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to count.")
