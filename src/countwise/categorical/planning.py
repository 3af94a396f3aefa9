"""From a CountFeaturizer's parameters to its plan, with a look at the rows if need be."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from countwise.categorical.count.count_table import CountTable
from countwise.categorical.derive.parents import lineages
from countwise.categorical.plan import CountPlan
from countwise.categorical.search.crosses import best_crosses
from countwise.categorical.search.measurements import edges_if_measured
from countwise.categorical.search.sample import SAMPLE_ROWS, Sample
from countwise.columns.bins import as_numbers
from countwise.columns.labels import Labelling
from countwise.columns.sources import (
    Inputs,
    Keying,
    Source,
    about_column,
    as_frame,
    columns_of,
    source_name,
)
from countwise.columns.survey import RowsInMemory
from countwise.core.messages import Message, Setting
from countwise.definitions.bins import Edges, as_edges, quantile_edges
from countwise.protocol import Batch, Survey, require_same


class Planner(NamedTuple):
    """The parameters that say what is counted."""

    seed: Callable[[], int]
    columns: Any
    crosses: Any
    bins: Any
    parents: Any
    separators: Any
    strip: bool
    table: str
    sketch_depth: int
    sketch_bits: int
    target_type: str
    classes: Any

    def in_memory(self, batch: Batch, groups: Any) -> CountPlan:
        frame = as_frame(batch.X)
        inputs = Inputs.of(frame)
        survey = RowsInMemory(batch._replace(X=frame), inputs.names, groups)
        plan = self._plan(inputs, True, survey.holds_lists)
        if self._looks and frame.n_rows > SAMPLE_ROWS:  # an error then names the right row
            plan.labelling.read(batch.y, batch.weights, frame.n_rows)
        return replace(self._chosen(plan, survey), takes_all_columns=self.columns is None)

    def for_survey(self, survey: Survey) -> CountPlan:
        plan = self._plan(
            Inputs(tuple(survey.columns), named=True), survey.labels_are_typed, survey.holds_lists
        )
        is_open = self.classes is None and self.target_type != "numeric"
        if is_open and (labels := survey.labels()) is not None:
            plan = replace(plan, labelling=plan.labelling.settled(labels))
        return self._chosen(plan, survey)

    def for_update(self, table: CountTable, classes: list[Any] | None, typed: bool) -> CountPlan:
        """What was chosen at the first fit stays."""
        held = table.keying
        plan = self._plan(held.inputs, typed, held.lists.__contains__)
        if classes is None or self.target_type == "numeric":
            labelling = Labelling("numeric")
        else:
            labelling = plan.labelling._replace(known=classes)
        bins = {name: held.bins.get(name, ()) for name in self._quantiles(held.inputs)}
        wanted = plan.keying._replace(
            sources=(*plan.keying.sources, *(held.crosses if _is_auto(self.crosses) else ())),
            bins=held.bins if _is_auto(self.bins) else {**plan.keying.bins, **bins},
        )
        settings = replace(plan, keying=wanted, labelling=labelling).empty().settings
        require_same("use these parameters with the existing counts", settings, table.settings)
        return replace(plan, keying=held, labelling=labelling, counted=table)

    @property
    def _looks(self) -> bool:
        """Whether anything is chosen from a sample."""
        sizes = self.bins.values() if isinstance(self.bins, Mapping) else ()
        has_quantiles = any(isinstance(size, Integral) for size in sizes)
        return _is_auto(self.crosses) or _is_auto(self.bins) or has_quantiles

    def _plan(self, inputs: Inputs, typed: bool, holds_lists: Callable[[str], bool]) -> CountPlan:
        """The plan without what is chosen from a sample."""
        keying, bins = self._keying(inputs, holds_lists), _by_name(self.bins, inputs)
        _require_counted("bins", bins, keying)
        for name in sorted(keying.lists.keys() & {*bins, *columns_of(keying.crosses)}):
            raise ValueError(
                f"{name!r} has several values in a cell, so it cannot be binned or crossed."
            )
        lineages(self.parents, keying)  # refuses them before any rows are counted
        edges = {n: as_edges(map(float, b)) for n, b in bins.items() if not isinstance(b, Integral)}
        sketch = (int(self.sketch_depth), int(self.sketch_bits)) if self.table == "sketch" else None
        labelling = Labelling.of(self.target_type, self.classes, typed)
        return CountPlan(keying._replace(bins=edges), labelling, sketch)

    def _keying(self, inputs: Inputs, holds_lists: Callable[[str], bool]) -> Keying:
        sources = inputs.sources(self.columns, None if _is_auto(self.crosses) else self.crosses)
        keying = Keying(inputs, tuple(sources), bool(self.strip))
        separators = _by_name(self.separators, inputs)
        _require_counted("separators", separators, keying)
        lists = dict.fromkeys(filter(holds_lists, keying.columns)) | separators
        if isinstance(self.crosses, Integral):  # all crosses means all that there can be
            sources = [s for s in sources if len(s) == 1 or lists.keys().isdisjoint(s)]
        return keying._replace(sources=tuple(sources), lists=lists)

    def _quantiles(self, inputs: Inputs) -> dict[str, int]:
        bins = _by_name(self.bins, inputs)
        return {name: int(size) for name, size in bins.items() if isinstance(size, Integral)}

    def _chosen(self, plan: CountPlan, survey: Survey) -> CountPlan:
        if not (self._looks and _of_single_values(plan.keying)):
            return plan
        seed, roles = self.seed(), plan.keying.roles
        wanted = {name: roles[name] for name in _of_single_values(plan.keying)}
        batch = survey.sample(plan.reads._replace(columns=wanted), SAMPLE_ROWS, seed)
        if batch is None or not (sample := Sample(batch, plan.labelling, seed)).size:
            raise ValueError(
                "Crosses and bins need rows to be chosen from: there are none, or every sample "
                "weight is zero."
            )
        keying = plan.keying
        keying = keying._replace(bins={**keying.bins, **self._bins(keying, sample, survey)})
        if _is_auto(self.crosses):
            keying = keying._replace(sources=(*keying.sources, *_searched(keying, sample)))
        return replace(plan, keying=keying)

    def _bins(self, keying: Keying, sample: Sample, survey: Survey) -> dict[str, Edges]:
        bins = {}
        for name, n_bins in self._quantiles(keying.inputs).items():
            with about_column(name):
                bins[name] = quantile_edges(as_numbers(sample.column(name)), n_bins)
        for name in _of_single_values(keying) if _is_auto(self.bins) else ():
            with about_column(name):
                if edges := edges_if_measured(sample, name, survey.labels_are_typed):
                    bins[name] = edges
        return bins


def _searched(keying: Keying, sample: Sample) -> list[Source]:
    names = _of_single_values(keying)
    if len(names) < 2:
        return []
    columns, residuals = sample.shuffled(
        [keying.encode(n, sample.column(n)) for n in sorted(names)]
    )
    by_name = dict(zip(sorted(names), columns, strict=True))
    found = best_crosses({name: by_name[name] for name in names}, residuals)
    by_stem = {source_name(cross): cross for cross in found}  # features need distinct names
    return [cross for stem, cross in by_stem.items() if stem not in keying.columns]


def _of_single_values(keying: Keying) -> list[str]:
    return [name for name in keying.columns if name not in keying.lists]


def _is_auto(value: Any) -> bool:
    return isinstance(value, str)


def _by_name(given: Any, inputs: Inputs) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {}
    return {inputs.name_of(column): value for column, value in given.items()}


def _require_counted(parameter: str, names: Mapping[str, Any], keying: Keying) -> None:
    for name in names:
        if name not in keying.columns:
            raise ValueError(
                Message(Setting(parameter), f" names {name!r}, which is not a counted column.")
            )
