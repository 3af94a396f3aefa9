"""The model behind CountFeaturizer: target encoding from per-class counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Self

from countwise.categorical.export import exported_counts
from countwise.categorical.monitor import CountMonitor
from countwise.categorical.one_row import RowTransformer
from countwise.categorical.parameters import NEED_NO_RECOUNT, SPLITS, CountParams
from countwise.categorical.spec import CountSpec
from countwise.categorical.spec_builder import SpecBuilder
from countwise.categorical.summary import summarize
from countwise.categorical.table import CountTable
from countwise.categorical.training import InBatches, InMemory, transform_ordered
from countwise.categorical.transformer import CountTransformer, layouts
from countwise.columns.key_sets import as_frame, key_set_name
from countwise.columns.labels import Labelling, Target
from countwise.core.arrays import Array
from countwise.core.atomic import PathLike, refuse_to_replace
from countwise.core.listing import Listing
from countwise.core.messages import listing
from countwise.core.modelfile import State
from countwise.definitions.classes import sorted_classes
from countwise.model import Model
from countwise.protocol import Batch, DataSource, InputSchema, Transformer
from countwise.protocol.exported import ExportedModel
from countwise.tables.statistics import Addends

if TYPE_CHECKING:
    from countwise.categorical.counts_file import Imported


class CountModel(Model[CountParams, CountTable]):
    name, params_class = "CountFeaturizer", CountParams

    @classmethod
    def of_counts(cls, imported: "Imported", **params: Any) -> Self:
        """The model of imported counts. `params` take the place of those in the file."""
        model, table = cls(**imported.params | params), imported.table
        strip = bool(model.params.strip) and table.key_schema.strip
        table.key_schema = table.key_schema._replace(strip=strip)
        table.add(model.replaced(table=table).update_spec().empty())  # for declared classes
        return model.with_table(table)

    def with_table(self, table: CountTable) -> Self:
        if len(table.totals) > 1:  # the folds of training rows
            table = table.collapsed(np.ones(len(table.totals), bool), self.n_threads)
        table.labelling = Labelling("classes")
        model, declared = super().with_table(table), self.params.classes
        if declared is not None and len(sorted_classes(declared)) < len(table.classes or ()):
            return model.with_params(classes=table.classes)  # a merge brought more
        return model

    @property
    def classes(self) -> list[Any] | None:
        return self.table.lock.read(getattr, self.table, "classes")

    # Counting

    def spec(self, data: DataSource, *, training: bool = False) -> CountSpec:
        spec, cv = self._spec_builder().for_data(data), self.params.cv
        if not training:
            return spec
        if isinstance(cv, str):
            return replace(spec, seed=self._seed(), in_order=True)
        if not isinstance(cv, Integral | None):
            raise ValueError(
                f"cv={cv!r} needs all rows in memory. For rows in batches, cv is a number of folds."
            )
        return replace(spec, seed=self._seed(), n_folds=int(cv or 1))

    def first_spec(self, batch: Batch) -> CountSpec:
        return self._spec_builder().in_memory(batch).for_first_batch()

    def update_spec(self, data: DataSource | None = None) -> CountSpec:
        is_typed = data is None or data.labels_are_typed
        return self._spec_builder().for_update(self.table, self.classes, is_typed)

    def fit(self, batch: Batch) -> Self:
        batch = batch._replace(X=as_frame(batch.X))
        spec = self._spec_builder().in_memory(batch)
        rows, target = spec.read(batch)
        _require_rows(target)
        table = spec.new_table(target.classes, 1)
        table.fill(rows, Addends.of(target.outcomes))
        return self.with_table(table)

    def fit_transform(self, batch: Batch) -> tuple[Self, Array]:
        framed = batch._replace(X=as_frame(batch.X))
        spec = replace(self._spec_builder().in_memory(framed), seed=self._seed())
        training = InMemory(spec, self.params, *spec.read(framed))
        _require_rows(training.target)
        table, features = training.fit_transform(batch)
        return self.with_table(table), features

    def modify(self, **params: Any) -> Self:
        """A model with a copy of the counts, and parameters that need no recount."""
        known = self.params.names()
        if refused := [name for name in params if name in known and name not in NEED_NO_RECOUNT]:
            raise ValueError(
                f"Changing {listing(refused)} needs a recount: fit a new featurizer. "
                f"modify can change {listing(NEED_NO_RECOUNT)}."
            )
        modified = self.merge().with_params(**params)
        modified.count_transformer()
        return modified

    # Features

    def count_transformer(self) -> CountTransformer:
        """What derives features from the table. Making it refuses parameters that do not suit."""
        make = partial(CountTransformer, self.table, self.params)
        return self.table.lock.read(self.cached, "transformer", make)

    def transform(self, batch: Batch) -> Array:
        table = self.table

        def transform() -> Array:
            transformer = self.count_transformer()
            rows = table.key_schema.rows(batch.X, batch.n_threads, table.values)
            return transformer.transform_batch(rows)

        return table.lock.read(transform)

    def transform_one(self, row: Mapping[Any, Any]) -> Array:
        return self.table.lock.read(self._transform_one, row)

    def transformer(self, training: Any = None) -> Transformer:
        table, width = self.table, self.count_transformer().n_features
        schema = InputSchema(table.key_schema.roles, classes=table.classes or ())
        transform: Callable[[Batch], Array] = self.transform
        if training is not None:
            schema = schema._replace(target="number" if table.classes is None else "label")
            if isinstance(self.params.cv, str):
                schema = schema._replace(at_once=True)
                transform = partial(transform_ordered, training, self.params)
            else:
                transform = InBatches(training, self.params).transform_batch
        dtype = self.params.dtype
        return Transformer(
            schema, transform, n_dense=width, gives_csr=False, holds_labels=True, dtype=dtype
        )

    def feature_names(self, input_features: Sequence[str] | None = None) -> list[str]:
        table = self.table
        names, key_sets = table.key_schema.inputs.renamed(input_features), table.key_schema.key_sets
        stems = [key_set_name(tuple(names[column] for column in key_set)) for key_set in key_sets]
        pairs = zip(stems, table.lock.read(layouts, table, self.params.features), strict=True)
        return [f"{stem}_{feature.ending}" for stem, layout in pairs for feature in layout]

    def prior_coefficients(self) -> dict[str, float]:
        by_split = self.count_transformer().by_split
        return {
            key_set_name(key_set): float(of.coefficients[0]) for key_set, of in by_split.items()
        }

    def summary(self, n_values: int) -> Listing:
        return self.table.lock.read(lambda: summarize(self.count_transformer(), n_values))

    def monitor(self) -> CountMonitor:
        return CountMonitor(self.table, self.table.key_schema)

    # Storing

    def exported(self) -> ExportedModel:
        return self.table.lock.read(
            lambda: ExportedModel([exported_counts(self.count_transformer(), self.feature_names())])
        )

    def export_counts(self, path: PathLike) -> None:
        from countwise.categorical.counts_file import write_counts
        from countwise.io.headings import columns_in

        refuse_to_replace(path, "counts", lambda old: "feature" in map(str.lower, columns_in(old)))
        self.table.lock.read(write_counts, path, self.table, self.saved_params())

    def saved_params(self) -> dict[str, Any]:
        params = super().saved_params()
        if SPLITS.allows(params["cv"]):  # these belong to the training rows, not to the table
            del params["cv"]
        if isinstance(params["random_state"], np.random.RandomState):
            params["random_state"] = None
        return params

    def encode_table(self, canonical: bool) -> State:
        return self.table.encode(canonical, self.n_threads)

    def decode_table(self, state: State) -> CountTable:
        return CountTable.decode(state)

    def _transform_one(self, row: Mapping[Any, Any]) -> Array:
        return self.cached(
            "one row", lambda: RowTransformer(self.count_transformer())
        ).transform_batch(row)

    def _spec_builder(self) -> SpecBuilder:
        self.params.validate()
        return SpecBuilder(self.params, self._seed)

    def _seed(self) -> int:
        state = self.params.random_state
        return int(state if isinstance(state, Integral) else (state or np.random).randint(2**31))


def _require_rows(target: Target) -> None:
    weights = target.outcomes.weights
    if not len(weights):
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to count.")
