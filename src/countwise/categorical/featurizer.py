"""CountFeaturizer: the public face of learning with counts."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from typing_extensions import Self

from countwise.categorical.count.count_table import CountTable
from countwise.categorical.derive import summary as _summary
from countwise.categorical.derive.describer import Training
from countwise.categorical.derive.log_odds import layout
from countwise.categorical.derive.one_row import Server
from countwise.categorical.exchange import counts_file as _exchange
from countwise.categorical.plan import Counting
from countwise.categorical.read import folds as _folds
from countwise.columns.labels import Target, sorted_classes
from countwise.columns.sources import Rows, source_name
from countwise.core.arrays import Array
from countwise.core.atomic import PathLike
from countwise.core.listing import Listing
from countwise.core.names import listing
from countwise.estimator import check_factors

_NEED_NO_RECOUNT = (
    "prior",
    "prior_coefficient",
    "garbage_bin_threshold",
    "noise_scale",
    "features",
    "cv",
    "random_state",
    "n_jobs",
)


class CountFeaturizer(TransformerMixin, Counting):
    """Replace each category with how often it came with each class, and the log-odds of that.

    `fit_transform` describes each training row from the other folds only, so that a model cannot
    read the row's label in its features. `transform` uses the whole table.

    Parameters
    ----------
    columns : name, or list of names or positions, optional
        The columns to count; all by default. The rest are ignored.
    crosses : list of tuples of columns, or int, optional
        Combinations to count as well. 2 means every pair of `columns`, 3 every triple too.
    classes : list, optional
        Every class, where a batch may lack some. Other labels are then refused.
    target_type : "auto", "classes" or "numeric"
        "auto" takes fractions for a numeric target, and text, booleans and small integers for
        classes. About other whole numbers it warns or asks.
    prior : "empirical", "uniform", or shares as a dict or in the order of `classes_`
        What a value is assumed to be like before its own rows are seen.
    prior_coefficient : float
        How many rows the prior is worth.
    garbage_bin_threshold : float
        Values whose total is less than this are pooled, and unseen values join them.
    noise_scale : float
        The scale of Laplace noise on the counts of training rows. It gives no privacy.
    features : list of "counts", "log_odds", "backoff", "total", "rate"
        The output for each column, always in this order. With a numeric target, "log_odds" and
        "rate" both mean the smoothed mean.
    table : "exact" or "sketch"
        A count-min sketch has at most `sketch_depth * 2**sketch_bits` cells for each column. It
        may overcount and cannot list its values.
    sketch_depth, sketch_bits : int
        The sketch's number of rows, and the base-2 logarithm of their length.
    strip : bool
        Drop the spaces around text values, and count an empty text as missing.
    cv : int, splitter, list of splits, "ordered" or None
        The folds of `fit_transform`. With "ordered" a row sees only rows of earlier `times`. With
        None it sees its own label.
    random_state : int, RandomState or None
        The seed of folds and noise.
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

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"times": True}

    def __init__(
        self,
        columns: Sequence[str | int] | None = None,
        *,
        crosses: Sequence[Sequence[str | int]] | int | None = None,
        classes: Sequence[Any] | None = None,
        target_type: str = "auto",
        prior: str | Sequence[float] | Mapping[Any, float] = "empirical",
        prior_coefficient: float = 1.0,
        garbage_bin_threshold: float = 0,
        noise_scale: float = 0.0,
        features: Sequence[str] = ("counts", "log_odds", "backoff"),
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
    def studio(cls, columns: Sequence[str | int] | None = None, **params: Any) -> Self:
        """A featurizer with Azure ML Studio's defaults: threshold 10 and coefficient 42."""
        return cls(columns, **{"garbage_bin_threshold": 10, "prior_coefficient": 42.0, **params})

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Self:
        """Count the rows. `groups` and `times` matter to `fit_transform` alone."""
        inputs, table, rows, target = self._first_batch(X, y, sample_weight)
        _require_rows(target)
        table.add_rows(rows, target)
        self._adopt(inputs, table, self.strip)
        return self

    def fit_transform(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Array:
        """Count the rows, and describe each without its own label.

        Rows with the same `groups` value share a fold. `times` are for `cv="ordered"`.
        """
        inputs, table, rows, target = self._first_batch(X, y, sample_weight)
        _require_rows(target)
        if times is not None and not isinstance(self.cv, str):
            warnings.warn('times are ignored unless cv="ordered".', stacklevel=3)
        seed = self._seed()
        noise = self._noise(np.arange(rows.size), seed)
        if self.cv is None or isinstance(self.cv, str):
            timeline = None if self.cv is None else _folds.timeline(times, rows.size)
            table.add_rows(rows, target)
            describer = self._describer_of(table, np.ones((1, 1), bool), np.ones(1, bool))
            if timeline is None:
                as_new = Training(np.zeros(rows.size, np.int32), np.zeros(rows.size, bool), noise)
                features = describer.describe(rows, as_new)
            else:
                features = describer.describe_in_order(rows, target.outcomes, timeline, noise)
        else:
            folds = self._make_folds(X, y, target, groups, seed)
            table, features = self._out_of_fold(table, rows, target, folds, noise)
        self._adopt(inputs, table, self.strip)
        return features

    def _make_folds(self, X: Any, y: Any, target: Target, groups: Any, seed: int) -> _folds.Folds:
        slots = target.outcomes.slots
        if not isinstance(self.cv, Integral):
            rows = slots if isinstance(X, Mapping) else X  # a splitter would count a dict's keys
            splits = self.cv.split(rows, y, groups) if hasattr(self.cv, "split") else self.cv
            return _folds.listed_folds(splits, len(slots))
        if groups is not None:
            return _folds.group_folds(groups, len(slots), int(self.cv), seed)
        return _folds.stratified_folds(slots, int(self.cv), seed)

    def _out_of_fold(
        self, empty: CountTable, rows: Rows, target: Target, folds: _folds.Folds, noise: Array
    ) -> tuple[CountTable, Array]:
        """The table of all rows, and each row's features from the rows its fold learns from."""
        if folds.teachers is None:  # one layer for each fold, which sees all the others
            visible, whole = ~np.eye(folds.n_folds, dtype=bool), np.ones(folds.n_folds, bool)
            layers = [folds.of_row]
        else:  # one layer for what each fold sees, and a last one for all rows
            *views, whole = np.eye(folds.n_folds + 1, dtype=bool)
            visible = np.array(views)
            masks = [*folds.teachers, np.ones(rows.size, bool)]
            layers = [np.where(mask, i, -1).astype(np.int32) for i, mask in enumerate(masks)]
        table = CountTable(empty.sources, empty.classes, empty.sketch, len(whole))
        for layer_of_row in layers:
            table.add_rows(rows, target, layer_of_row)
        training = Training(folds.of_row, target.outcomes.weights > 0, noise)
        features = self._describer_of(table, visible, whole).describe(rows, training)
        return table.collapsed(whole, rows.n_threads), features

    def transform(self, X: Any) -> Array:
        """Describe new rows from the whole table. For the training rows, use `fit_transform`."""
        return self._describer().describe(self._rows(X))

    def transform_one(self, row: Mapping[Any, Any]) -> Array:
        """The features of one row, given as `{column: value}`, as a 1-D array.

        The numbers are those of `transform`. The cost does not grow with the table, and many
        threads may call at once as long as none updates the featurizer.
        """
        describer = self._describer()
        server = self._derived.get("server")
        if server is None or server.describer is not describer:
            server = self._derived["server"] = Server(describer, self._inputs, self._stripped)
        return server.describe(row)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, decay: float = 1.0) -> Self:
        """Multiply the counts so far by `decay`, and add these rows. An error changes nothing."""
        check_factors(decay=decay)
        self._add(X, y, sample_weight, decay)
        return self

    def merge(self, other: "CountFeaturizer", decay: float = 1.0, weight: float = 1.0) -> Self:
        """A new featurizer with these parameters and the counts `decay*self + weight*other`."""
        self._check_merge(other, decay, weight)
        merged = self._with_table(self._table.copy())
        merged._table.scale(decay)
        merged._absorb(other, weight)
        return merged

    def _absorb(self, other: "CountFeaturizer", weight: float) -> None:
        self._table.add(other._table, weight)
        if self.classes is not None and len(sorted_classes(self.classes)) < len(
            self._table.classes or ()
        ):
            self.classes = self._table.classes
        self._adopt(self._inputs, self._table, self._stripped)

    def modify(self, **params: Any) -> Self:
        """A new featurizer with the same counts and another prior, threshold, noise or output."""
        self._require_fitted()
        refused = [name for name in params if name in self._rules and name not in _NEED_NO_RECOUNT]
        if refused:
            raise ValueError(
                f"Changing {listing(refused)} needs a recount: fit a new featurizer. "
                f"modify can change {listing(_NEED_NO_RECOUNT)}."
            )
        modified = self._with_table(self._table.copy()).set_params(**params)
        modified._describer()  # refuses what does not suit the table
        return modified

    def _with_table(self, table: CountTable) -> Self:
        twin = copy.copy(self)
        twin._adopt(self._inputs, table, self._stripped)
        return twin

    def export_counts(self, path: PathLike) -> None:
        """Write the counts as a plain table. Parquet keeps the parameters; CSV does not."""
        self._require_fitted()
        _exchange.write_counts(path, self._table, self._inputs, self._saved_params())

    @classmethod
    def import_counts(cls, path: PathLike, **params: Any) -> Self:
        """A fitted featurizer from exported counts, or from your own in the same layout.

        `params` take the place of those in the file.
        """
        inputs, table, saved = _exchange.read_counts(path)
        featurizer = cls(**saved).set_params(**params)
        if featurizer.classes is not None:
            table.admit(list(featurizer.classes))
        featurizer._adopt(inputs, table, featurizer.strip)
        featurizer._check_params_suit_table()
        return featurizer

    def summary(self, n_values: int = 3) -> Listing:
        """The columns and crosses, ranked by how much they tell about the label.

        `gain` is the share of the loss that the column removes when each counted row is predicted
        from the others, so a unique id scores 0. `telling` lists its `n_values` strongest values.
        """
        return _summary.summarize(self._describer(), n_values)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """The names of the output columns."""
        self._require_fitted()
        names = self._inputs.renamed(input_features)
        endings, _ = layout(self.features, self._table.classes)
        stems = [source_name(tuple(names[c] for c in source)) for source in self._table.sources]
        return np.array([f"{stem}_{ending}" for stem in stems for ending in endings], object)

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
