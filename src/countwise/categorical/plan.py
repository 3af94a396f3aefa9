"""The machinery under CountFeaturizer: checking parameters, counting batches, and saving."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from countwise.categorical.count.count_table import SKETCH_BITS, SKETCH_DEPTH, CountTable, Sketch
from countwise.categorical.derive.describer import Describer
from countwise.categorical.derive.log_odds import FEATURES, NO_NOISE, Formula, layout
from countwise.categorical.read.folds import MAX_FOLDS
from countwise.columns.labels import (
    Target,
    positions,
    read_target,
    refuse_to_guess,
    sorted_classes,
)
from countwise.columns.sources import Inputs, Rows, as_frame, columns_of
from countwise.core import rules
from countwise.core.arrays import Array
from countwise.core.modelfile import State, require
from countwise.core.names import listing
from countwise.core.rules import Rule
from countwise.estimator import Estimator, require_same
from countwise.kernels.hashing import mixed
from countwise.kernels.threads import thread_count

_LIST = Rule("a list", lambda value: isinstance(value, Collection) and not isinstance(value, str))
_SPLITS = Rule(
    "a splitter or a list of splits",
    lambda value: (
        not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable))
    ),
)
_SHARES = Rule(
    "one share for each class",
    lambda value: (
        _LIST.allows(value)
        and all(
            isinstance(share, Real)
            for share in (value.values() if isinstance(value, Mapping) else value)
        )
    ),
)
_FEATURES = Rule(
    f"a list of some of {listing(FEATURES)}",
    lambda value: (
        _LIST.allows(value) and len(value) > 0 and all(name in FEATURES for name in value)
    ),
)
_NOISE_SALT = -1  # keeps a row's noise independent of its fold


class Counting(Estimator):
    _rules: ClassVar[dict[str, Rule]] = {
        "columns": _LIST | rules.instance("a name", str) | rules.NONE,
        "crosses": _LIST | rules.integer(2) | rules.NONE,
        "classes": _LIST | rules.NONE,
        "target_type": rules.one_of("auto", "classes", "numeric"),
        "prior": rules.one_of("empirical", "uniform") | _SHARES,
        "prior_coefficient": rules.number(1e-100, 1e100)._replace(wording="a number above 0"),
        "garbage_bin_threshold": rules.number(0),
        "noise_scale": rules.number(0, 1e100)._replace(wording="a number of at least 0"),
        "features": _FEATURES,
        "table": rules.one_of("exact", "sketch"),
        "sketch_depth": SKETCH_DEPTH,
        "sketch_bits": SKETCH_BITS,
        "strip": rules.BOOLEAN,
        "cv": rules.integer(2, MAX_FOLDS) | _SPLITS | rules.one_of("ordered", None),
        "random_state": rules.integer(0, 2**32 - 1)
        | rules.instance("a RandomState", np.random.RandomState)
        | rules.NONE,
        "n_jobs": rules.N_JOBS,
    }

    classes: Any
    _inputs: Inputs
    _table: CountTable
    _stripped: bool
    _derived: dict[str, Any]  # what is worked out from the table on first use

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_table")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This CountFeaturizer is not fitted yet: call fit first.")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_derived": {}} if "_derived" in state else state

    # Counting

    def _sketch(self) -> Sketch:
        return (int(self.sketch_depth), int(self.sketch_bits)) if self.table == "sketch" else None

    def _add(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        decay: float = 1.0,
        layers: Array | None = None,
        n_layers: int = 1,
    ) -> None:
        if self.__sklearn_is_fitted__():
            inputs, table = self._inputs, self._table
            rows, target = self._next_batch(X, y, sample_weight)
            table.check_scale(decay)
            table.scale(decay)
        else:
            inputs, table, rows, target = self._first_batch(X, y, sample_weight, n_layers)
        table.add_rows(rows, target, layers)
        self._adopt(inputs, table, self.strip)

    def _first_batch(
        self, X: Any, y: Any, sample_weight: Any, n_layers: int = 1
    ) -> tuple[Inputs, CountTable, Rows, Target]:
        """Read a batch, and make the empty table that it calls for."""
        self._check_params()
        frame = as_frame(X)
        inputs = Inputs.of(frame)
        sources = inputs.sources(self.columns, self.crosses)
        rows = Rows(frame, inputs, sources, self.strip, thread_count(self.n_jobs))
        target = self._read_target(y, sample_weight, rows.size, self.target_type)
        return inputs, CountTable(sources, target.classes, self._sketch(), n_layers), rows, target

    def _next_batch(self, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, Target]:
        """Read a batch that must suit the table. Once this returns, counting cannot fail."""
        self._check_params_suit_table()
        rows, classes = self._rows(X), self._table.classes
        target_type = "numeric" if classes is None else self.target_type
        target = self._read_target(y, sample_weight, rows.size, target_type)
        if classes is not None:
            if target.classes is None:
                raise ValueError(
                    "The table counts classes, and this y is numeric. To learn a mean, fit anew "
                    'with target_type="numeric".'
                )
            together = sorted_classes([*classes, *target.classes])  # refuses too many
            if target_type == "auto" and self.classes is None and len(together) > len(classes):
                refuse_to_guess(together)
        return rows, target

    def _check_params_suit_table(self) -> None:
        self._check_params()
        sources = self._inputs.sources(self.columns, self.crosses)
        wanted = _settings(sources, self._sketch(), self.strip)
        require_same("use these parameters with the existing counts", wanted, self._settings())

    def _read_target(self, y: Any, sample_weight: Any, n_rows: int, target_type: str) -> Target:
        if self.classes is None:
            return read_target(y, sample_weight, n_rows, target_type)
        if target_type == "numeric":
            raise ValueError('classes cannot be declared with target_type="numeric".')
        declared = sorted_classes(self.classes)
        target = read_target(y, sample_weight, n_rows, "classes")
        positions(target.classes or [], declared)  # refuses a label that was not declared
        return Target(declared, target.among(declared))

    def _rows(self, X: Any) -> Rows:
        n_threads = thread_count(self.n_jobs)
        return Rows(as_frame(X), self._inputs, self._table.sources, self._stripped, n_threads)

    def _settings(self) -> dict[str, Any]:
        return _settings(self._table.sources, self._table.sketch, self._stripped)

    def _adopt(self, inputs: Inputs, table: CountTable, stripped: bool) -> None:
        """Become the featurizer of this table. Call it again after changing the table."""
        self._inputs, self._table, self._stripped, self._derived = inputs, table, bool(stripped), {}
        for name in ("feature_names_in_", "classes_"):
            self.__dict__.pop(name, None)
        self.n_features_in_ = len(inputs.names)
        if inputs.named:
            self.feature_names_in_ = np.array(inputs.names, object)
        if table.classes is not None:
            mixed_types = len({type(label) for label in table.classes}) > 1
            self.classes_ = np.array(table.classes, object if mixed_types else None)

    def _check_merge(self, other: Any, decay: float, weight: float) -> None:
        super()._check_merge(other, decay, weight)
        ours, theirs = (
            side._settings()
            | {"the target": "numeric" if side._table.classes is None else "classes"}
            for side in (self, other)
        )
        require_same("merge", ours, theirs)
        self._table.check_scale(decay)
        other._table.check_scale(weight)

    # Describing

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _noise(self, row_ids: Array, seed: int) -> Array:
        return mixed(mixed(row_ids, _NOISE_SALT), seed) if self.noise_scale else NO_NOISE

    def _describer_of(self, table: CountTable, visible: Array, whole: Array) -> Describer:
        if table.classes is not None and len(table.classes) < 2:
            raise ValueError(
                f"Only {len(table.classes)} class has been counted ({listing(table.classes)}), and "
                "features need two. Count more rows, or declare them all with classes=[...]."
            )
        names, starts = layout(self.features, table.classes)
        formula = Formula(
            len(table.classes or ()),
            float(self.prior_coefficient),
            float(self.garbage_bin_threshold),
            float(self.noise_scale),
            *starts,
        )
        return Describer(table, formula, self.prior, len(names), visible, whole)

    def _describer(self) -> Describer:
        """The describer of new rows. It is kept until the table or a parameter changes."""
        self._require_fitted()
        params = (self.prior, self.prior_coefficient, self.garbage_bin_threshold, self.features)
        made_with, describer = self._derived.get("describer", ((), None))
        if describer is None or any(a is not b for a, b in zip(params, made_with, strict=True)):
            self._check_params()
            describer = self._describer_of(self._table, np.ones((1, 1), bool), np.ones(1, bool))
            self._derived["describer"] = params, describer
        return describer

    # Saving

    def _saved_params(self) -> dict[str, Any]:
        params = super()._saved_params()
        if _SPLITS.allows(self.cv):  # these belong to the training rows, not to the table
            del params["cv"]
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = None
        return params

    def _get_state(self) -> State:
        return {
            "inputs": list(self._inputs.names),
            "named": self._inputs.named,
            "stripped": self._stripped,
            "sketch": self._table.sketch,
            "table": self._table.encode(),
        }

    def _set_state(self, state: State) -> None:
        sketch = None
        if state["sketch"] is not None:
            depth, bits = sketch = tuple(state["sketch"])
            require(
                SKETCH_DEPTH.allows(depth) and SKETCH_BITS.allows(bits),
                "its sketch has an impossible size",
            )
        table = CountTable.decode(state["table"], sketch)
        names = tuple(state["inputs"])
        require(all(isinstance(name, str) for name in names), "a column's name is not text")
        require(set(columns_of(table.sources)) <= set(names), "it counts an unknown column")
        self._adopt(Inputs(names, bool(state["named"])), table, state["stripped"])


def _settings(sources: list[Any], sketch: Sketch, strip: bool) -> dict[str, Any]:
    """What must agree before counts can be added together."""
    depth, bits = sketch or (None, None)
    return {
        "columns": sorted(source[0] for source in sources if len(source) == 1),
        "crosses": sorted(source for source in sources if len(source) > 1),
        "table": "sketch" if sketch else "exact",
        "sketch_depth": depth,
        "sketch_bits": bits,
        "strip": bool(strip),
    }
