"""The model behind TableFeaturizer: one part for each kind of column, side by side."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import starmap
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from typing_extensions import Self

from countwise.columns.frames import Frame, kind_of, values_at
from countwise.columns.sampling import RowsInMemory
from countwise.columns.times import read_times
from countwise.core.listing import Listing
from countwise.core.messages import Message, Setting, unknown_column
from countwise.core.modelfile import State, require
from countwise.definitions.term_scores import text_of
from countwise.features import Features
from countwise.model import Model, decode_model
from countwise.protocol import Batch, DataSource, Spec, Transformer, require_same
from countwise.protocol.exported import Block, ExportedModel, TermScores
from countwise.table.joined import (
    JoinedMonitor,
    JoinedSpec,
    JoinedTable,
    Joiner,
    frame_of,
    joined_transformer,
    naming_column,
)
from countwise.table.kinds import (
    COUNTER,
    HISTORY,
    KINDS,
    NUMBERS,
    READINGS,
    SCORES,
    PartId,
    is_of_kind,
)
from countwise.table.parts import Parts, TableParams, columns_of, listed, listed_parts
from countwise.table.roles import Roles

if TYPE_CHECKING:
    from countwise.categorical.model import CountModel
    from countwise.categorical.spec import CountSpec
    from countwise.history.model import HistoryModel
    from countwise.term_scores.model import TermScoreModel

_FEWEST_FOR_ROLES = 1_000  # rows, in the first batch of a stream


class TableModel(Model[TableParams, JoinedTable]):
    name, params_class = "TableFeaturizer", TableParams
    parts: Parts  # once it is fitted
    roles: Roles | None = None  # once they have been chosen from the data
    file_settings: dict[str, Any]  # what the commands remember about how to read its files
    _has_weights = False  # in its first rows. A history cannot count those for the categories

    @classmethod
    def around(cls, model: Any, text_column: str | None = None) -> Self:
        """The table whose one part is this fitted model. Updates of it reach that model."""
        template = type(model)(**model.params.as_dict())
        if is_of_kind(model, "counter"):
            columns = [keys[0] for keys in model.table.key_schema.key_sets if len(keys) == 1]
            return cls(categorical=columns, counter=template).with_parts({COUNTER: model})
        if is_of_kind(model, "history"):
            return cls(history=template, label=model.params.label).with_parts({HISTORY: model})
        if is_of_kind(model, "words"):
            table = cls(text=[text_column], vectorizer=template)
            return table.with_parts({PartId("words", text_column): model})
        part = model.with_params(missing="empty")
        return cls(text=[text_column]).with_parts({PartId("text", text_column): part})

    def with_parts(self, parts: Parts) -> Self:
        """The fitted model that has these fitted parts."""
        table = JoinedTable({at: part.table for at, part in parts.items()}, self._settings(parts))
        settings = vars(self).get("file_settings", {})
        return self.replaced(parts=parts, table=table, file_settings=settings)

    def with_table(self, table: JoinedTable) -> Self:
        model = self if self.roles else self.replaced(roles=table.roles)
        parts = model.parts if model.is_fitted else model.new_parts()
        fitted = {at: part.with_table(table.parts[at]) for at, part in parts.items()}
        return model.with_first_parts(fitted)

    def with_first_parts(self, parts: Parts) -> Self:
        """`with_parts`. For a linear model, a first fit also settles each feature's scale."""
        model = self.with_parts(parts)
        if self.roles is None or self.roles.sample is None:
            return model
        batch = Batch(frame_of(self.roles.sample))
        dense = [p.transform(_share(batch, at, p)) for at, p in parts.items() if at.kind != "text"]
        names = model.feature_names(dense_only=True)
        return model.replaced(roles=self.roles.with_moments(names, Features(dense).to_array()))

    @property
    def vectorizers(self) -> dict[str, Any]:
        return {str(at.column): part for at, part in self.parts.items() if at.kind == "text"}

    @property
    def scorers(self) -> dict[PartId, "TermScoreModel"]:
        return {at: part for at, part in self.parts.items() if at.kind in SCORES}

    @property
    def counter(self) -> "CountModel | None":
        return self.parts.get(COUNTER)

    @property
    def history(self) -> "HistoryModel | None":
        return self.parts.get(HISTORY)

    @property
    def numeric(self) -> list[str]:
        parts = self.parts if self.is_fitted else self.new_parts()
        if self.roles is not None:
            return [name for name, reading in self.roles.readings.items() if reading.is_numeric]
        return parts[NUMBERS].params.columns if NUMBERS in parts else []

    @property
    def outcome_columns(self) -> tuple[str | None, str | None]:
        history = self.params.history
        return self.params.label or (history and history.params.label), self.params.weight

    @property
    def n_threads(self) -> int:
        parts = self.parts if self.is_fitted else self.new_parts()
        return min((part.n_threads for part in parts.values()), default=super().n_threads)

    # From the parameters to the parts

    @property
    def lacks_roles(self) -> bool:
        self.params.validate()
        return self.roles is None and self.params.is_automatic

    def with_roles_of(self, data: DataSource, label_name: Any = None) -> Self:
        """Choose the roles from a sample, if that is asked for. `label_name` is that of `y`."""
        if not self.lacks_roles:
            return self
        from countwise.table.inference import infer_roles

        return self.replaced(roles=infer_roles(data, self.params, label_name))

    def with_roles_for(self, batch: Batch) -> Self:
        data = RowsInMemory(batch, batch.X.names, batch.groups)
        model = self.replaced(_has_weights=batch.weights is not None)
        return model.with_roles_of(data, getattr(batch.y, "name", None))

    def new_parts(self) -> Parts:
        """The unfitted parts. There are none yet while the roles are still to be chosen."""
        self.params.validate()
        if not self.params.is_automatic:
            has_counter = COUNTER in self.parts if self.is_fitted else self._has_weights or None
            return listed_parts(self.params, has_counter)
        from countwise.table.automatic import automatic_parts

        return {} if self.roles is None else automatic_parts(self.params, self.roles)

    def for_refresh(self) -> Self:
        """Each part takes the parameters of its template, which the user may have changed."""
        wanted, parts = self.new_parts(), dict(self.parts)
        require_same("refresh", self.table.settings, self._settings(wanted))
        for at, part in parts.items():
            if self.params.template_of(at):
                require_same("refresh", {at.kind: part.name}, {at.kind: wanted[at].name})
                parts[at] = part.replaced(params=wanted[at].params)
        if self.history is not None:
            parts[HISTORY] = parts[HISTORY].with_categories(wanted[HISTORY].categories)
        return self.with_parts(parts)

    def _settings(self, parts: Parts) -> dict[str, Any]:
        scores = (f"the {at.kind} of {at.column}" for at in parts if at.kind in SCORES)
        return {
            "term scores": sorted(scores),
            "numbers and dates": sorted(parts[READINGS].params.columns)
            if READINGS in parts
            else [],
            "text": sorted(str(at.column) for at in parts if at.kind == "text"),
            "categorical": sorted(listed(self.params.categorical)),
            "numeric": sorted(parts[NUMBERS].params.columns) if NUMBERS in parts else [],
            "the presence of counts": COUNTER in parts,
            "the presence of a history": HISTORY in parts,
        }

    # Counting

    def batch(self, X: Any, y: Any = None, weights: Any = None, is_update: bool = False) -> Batch:
        """Rows in memory. Labels and weights that are not given come from their columns."""
        frame, parts = frame_of(X), self.parts if self.is_fitted else self.new_parts()
        label, weight = self.outcome_columns
        label_is_to_come = is_update and HISTORY in parts and label not in frame.names
        is_supervised = not parts or any(at == COUNTER or at.kind in SCORES for at in parts)
        if y is None and (is_supervised or HISTORY in parts) and not label_is_to_come:
            if label:
                y = frame.column(label)
            elif is_supervised:
                what = "Categorical columns need" if COUNTER in parts else "These features need"
                raise ValueError(f"{what} a label: pass y, or name it with label=.")
        if is_supervised and y is not None and weights is None and weight:
            weights = frame.column(weight)
        return self._with_texts(Batch(frame, y, weights, self.n_threads), parts)

    def _with_texts(self, batch: Batch, parts: Parts) -> Batch:
        """A column that was found to be text may hold other values too, such as the title 1984."""
        frame, names = batch.X, {at.column for at in parts if at.kind == "text" and self.roles}

        def column_at(position: int) -> Any:
            column = frame.column_at(position)
            if frame.names[position] not in names or kind_of(column) == "text":
                return column
            return list(map(text_of, values_at(column, np.arange(frame.n_rows))))

        return batch._replace(X=Frame(frame.names, column_at, frame.n_rows)) if names else batch

    def spec(self, data: DataSource, *, training: bool = False) -> JoinedSpec:
        model = self.with_roles_of(data)
        parts, labels = model.new_parts(), cache(data.labels)
        specs = {
            at: part.spec(_Selection(data, columns_of(at, part), labels), training=training)
            for at, part in parts.items()
        }
        return JoinedSpec(specs, self._settings(parts), roles=model.roles)

    def first_spec(self, batch: Batch) -> JoinedSpec:
        spec = self.spec(RowsInMemory(batch, batch.X.names))
        if of_counter := spec.parts.get(COUNTER):
            cast("CountSpec", of_counter).for_first_batch()
        return spec

    def started(self, batch: Batch, batch_id: Any = None) -> Self:
        if not self.lacks_roles:
            model = self.with_roles_for(batch)
            return Model.started(model, self._with_texts(batch, model.new_parts()), batch_id)
        settled = {*self.params.given_roles, *self.outcome_columns}
        if batch.X.n_rows < _FEWEST_FOR_ROLES and not settled.issuperset(batch.X.names):
            raise ValueError(
                f"The first batch has {batch.X.n_rows:,} of the {_FEWEST_FOR_ROLES:,} rows that it "
                "takes to choose column roles, and those would stay through all updates. Start "
                "with a larger batch. To choose from these rows all the same, pass them to fit."
            )
        return self.with_roles_for(batch).started(batch, batch_id)

    def update_spec(self, data: DataSource | None = None) -> JoinedSpec:
        specs = {at: part.update_spec(data) for at, part in self.parts.items()}
        return JoinedSpec(specs, self.table.settings, self._rows_by_id(are_held=False))

    def forget_spec(self, data: DataSource | None = None) -> JoinedSpec:
        """`update_spec`, for rows that are to be taken out. A history needs only their ids."""
        specs = {at: part.forget_spec(data) for at, part in self.parts.items()}
        return JoinedSpec(specs, self.table.settings, self._rows_by_id(are_held=True))

    def _rows_by_id(self, are_held: bool) -> Callable[[Batch], Any] | None:
        """Beside a history with ids, the other parts count each event once too."""
        return partial(self.history.rows_by_id, are_held=are_held) if self.history else None

    def unlabelled_spec(self, data: DataSource | None = None) -> JoinedSpec:
        """`update_spec`, for rows whose labels are to come. Categories wait for those."""
        spec = self.update_spec(data)
        return replace(spec, parts={at: s for at, s in spec.parts.items() if at != COUNTER})

    def labels_spec(self, data: DataSource | None = None) -> JoinedSpec:
        """`update_spec`, for the labels of rows that were counted before."""
        if self.history is None:
            raise ValueError("Only a history takes labels apart from their rows; this has none.")
        specs: Parts = {COUNTER: self.counter.update_spec(data)} if self.counter else {}
        return JoinedSpec(specs | {HISTORY: self.history.labels_spec(data)}, self.table.settings)

    def fit(self, batch: Batch, parts: Parts | None = None) -> Self:
        """`parts` stand in for `new_parts()`."""
        if self.lacks_roles:
            return self.with_roles_for(batch).fit(batch)
        parts, fitted = parts or self.new_parts(), {}
        batch = self._with_texts(batch, parts)
        for at, part in parts.items():
            with naming_column(at.vectorized_column):
                fitted[at] = part.fit(_share(batch, at, part))
        return self.with_first_parts(fitted)

    def fit_transform(self, batch: Batch, parts: Parts | None = None) -> tuple[Self, Any]:
        if self.lacks_roles:
            return self.with_roles_for(batch).fit_transform(batch)
        parts, fitted, blocks = parts or self.new_parts(), {}, []
        batch = self._with_texts(batch, parts)
        if batch.times is None and COUNTER in parts and HISTORY in parts:
            time = parts[HISTORY].params.time
            batch = batch._replace(times=read_times(batch.X.column(time), time)[0])
        for at, part in parts.items():
            with naming_column(at.vectorized_column):
                fitted[at], features = part.fit_transform(_share(batch, at, part))
            blocks.append(features)
        model = self.with_first_parts(fitted)
        return model, model.joiner().matrix(blocks)

    def modify(self, **params: Any) -> Self:
        """A model whose categories, or else whose history, give features in another way.

        Beside categories, a history shares `prior_coefficient` and a text `dtype`.
        """
        if not (self.counter or self.history):
            raise ValueError(
                "This model has no categorical columns, so there are no counts to modify."
            )
        shared = {"history": {"prior_coefficient", "windows"}, "text": {"dtype"}}
        main, parts = COUNTER if self.counter else HISTORY, dict(self.parts)
        templates: dict[str, Any] = {}
        for at, part in self.parts.items():
            own = {
                name: v
                for name, v in params.items()
                if at == main or name in shared.get(at.kind, ())
            }
            if at == COUNTER and self.history:
                own.pop("windows", None)
            for name in sorted(own.keys() - part.params.names()):
                raise ValueError(Message(Setting(name), f" does not apply to a {at.kind}."))
            if own:
                parts[at] = part.with_params(**own) if at.column else part.modify(**own)
                template = type(part)(**parts[at].params.as_dict())
                if at == COUNTER and self.roles:  # its columns and crosses stay automatic
                    given = self.params.counter or self.params.default_template("counter")
                    template = given.with_params(**own)
                if at.column and isinstance(by_column := self.params.vectorizer, Mapping):
                    template = {**templates.get("vectorizer", by_column), at.column: template}
                templates["vectorizer" if at.column else at.kind] = template
        if self.history and self.history.categories.key_sets and "prior_coefficient" in params:
            coefficient, counter = (
                params["prior_coefficient"],
                self.params.counter or self.params.default_template("counter"),
            )
            templates["counter"] = counter.with_params(prior_coefficient=coefficient)
            categories = self.history.categories._replace(coefficient=float(coefficient))
            parts[HISTORY] = parts[HISTORY].with_categories(categories)
        return self.with_params(**templates).with_parts(parts)

    def check_mergeable(self, other: Any) -> None:
        super().check_mergeable(other)
        if self.roles and other.roles:
            self.roles.require_same(other.roles)
        ours, theirs = self.params.label, other.params.label
        if ours and theirs and (self.counter or self.history):
            require_same("merge", {"label": ours}, {"label": theirs})

    # Features

    def joiner(self) -> Joiner:
        if self.roles is None:
            return Joiner()
        scaling = (
            self.roles.scaling(self.feature_names(dense_only=True)) if self.roles.moments else None
        )
        return Joiner(not self.vectorizers, scaling)

    def transform(self, batch: Batch) -> Any:
        frame, history = frame_of(batch.X), self.history
        y, weights = (
            frame.column(name) if history and name in frame.names else None
            for name in self.outcome_columns
        )
        batch = self._with_texts(batch._replace(X=frame, y=y), self.parts)

        def features(at: PartId, part: Any) -> Any:
            share = _share(batch, at, part)
            if at == COUNTER and history and y is not None:
                from countwise.table.beside_history import counter_features

                return counter_features(part, history, batch._replace(weights=weights), share.X)
            return part.transform(share)

        return self.table.lock.read(
            lambda: self.joiner().matrix(list(starmap(features, self.parts.items())))
        )

    def as_of(self, batch: Batch) -> Any:
        """`transform`, with each row a query of its own to the history."""
        batch = self._with_texts(batch._replace(X=frame_of(batch.X)), self.parts)
        blocks = (
            (part.as_of if at == HISTORY else part.transform)(_share(batch, at, part))
            for at, part in self.parts.items()
        )
        return self.table.lock.read(lambda: self.joiner().matrix(list(blocks)))

    def in_service(self, data: DataSource, count: Callable[[Spec], Any], has_labels: bool) -> Self:
        if self.history is None:
            return self
        history = self.history.in_service(data, count, has_labels)
        return self.with_parts(self.parts | {HISTORY: history})

    def transform_one(self, row: Mapping[str, Any]) -> Any:
        if not hasattr(row, "keys"):
            raise TypeError(f"transform_one takes a dict of column: value; got {row!r:.60}.")
        if self.roles is not None:
            row = {str(name): row[name] for name in row.keys()}  # noqa: SIM118 (a Series has no other way)
            row |= {name: text_of(row[name]) for name in self.vectorizers if name in row}
        pieces = (part.transform_one(_cell(row, at.column)) for at, part in self.parts.items())
        return self.table.lock.read(lambda: self.joiner().row(list(pieces)))

    def transformer(self, training: Any = None) -> Transformer:
        transformers = {}
        for at, part in self.parts.items():
            with naming_column(at.vectorized_column):
                transformers[at] = part.transformer(training and training.parts[at])
        return joined_transformer(transformers, self.joiner())

    def feature_names(self, dense_only: bool = False) -> list[str]:
        def names() -> Iterator[str]:
            for at, part in self.parts.items():
                if not (dense_only and at.kind == "text"):
                    with naming_column(at.vectorized_column):
                        own, stem = part.feature_names(), stem_of(at)
                    yield from (f"{stem}{name}" for name in own)

        found: list[str] = self.table.lock.read(list, names())
        if self.roles is not None and len(set(found)) < len(found):
            ((name, _),) = Counter(found).most_common(1)
            raise ValueError(
                Message(
                    f"Two features would be called {name!r}. Rename the column of that name, or "
                    "drop it with ",
                    Setting("roles"),
                    ".",
                )
            )
        return found

    def require_columns(self) -> None:
        for at, part in self.parts.items():
            with naming_column(at.vectorized_column):
                part.require_columns()

    def n_waiting(self) -> int:
        return sum(part.n_waiting() for part in self.parts.values())

    def monitor(self) -> JoinedMonitor:
        """Of the parts that read one text, the first stands for all."""
        firsts = {at.column or at: at for at in reversed(self.parts)}.values()
        columns = self.roles.columns if self.roles else ()
        return JoinedMonitor(
            {at: part.monitor() for at, part in self.parts.items() if at in firsts},
            {column.name: column.missing for column in columns if column.missing is not None},
        )

    def summary(self) -> Listing:
        if self.roles is None:
            raise ValueError(
                "The columns were listed, so no roles were chosen. See counter_.summary()."
            )
        return self.roles.summary(self.params.label)

    def explain(self, row: Mapping[str, Any], n_terms: int) -> Listing:
        """The terms that drive the scores of each text and code in a row."""
        scorers = {at: part for at, part in self.scorers.items() if at.column in row}
        if not scorers:
            raise ValueError(
                "The row has no column with term scores, so there are no terms to show."
            )
        rows = [
            (at.column, at.kind, *entry.values())
            for at, part in scorers.items()
            for entry in part.explain(row[str(at.column)], n_terms)
        ]
        return Listing(["column", "part", "term", "documents", "weight", "towards"], rows)

    def forget_keys(self, column: str, values: Sequence[Any]) -> None:
        if self.roles is not None and any(at.column == column for at in self.parts):
            raise ValueError(
                f"The terms of {column!r} are counted, and erasing a value would leave those. "
                "Take its rows out with forget, or give the column the role category alone."
            )
        super().forget_keys(column, values)

    # Storing

    def exported(self) -> ExportedModel:
        def blocks() -> Iterator[Block]:
            for at, part in self.parts.items():
                for block in part.exported().blocks:
                    if isinstance(block, TermScores):
                        block = block._replace(names=[stem_of(at) + name for name in block.names])
                    yield block._replace(column=at.column) if at.column else block

        return self.table.lock.read(lambda: ExportedModel(list(blocks()), True, *self.joiner()))

    def state(self, canonical: bool) -> State:
        def parts() -> State:
            state: State = {
                "files": self.file_settings,
                "roles": self.roles and self.roles.encode(),
            }
            state |= {
                at.kind: p.encoded(canonical) for at, p in self.parts.items() if at.column is None
            }
            state["scores"] = [[*at, part.encoded(canonical)] for at, part in self.scorers.items()]
            return state | {
                "text": [[name, p.encoded(canonical)] for name, p in self.vectorizers.items()]
            }

        return self.table.lock.read(parts)

    def with_state(self, state: State) -> Self:
        stored = {PartId("text", column): part for column, part in state["text"]}
        stored |= {PartId(kind, column): part for kind, column, part in state.get("scores", ())}
        require(all(isinstance(at.column, str) for at in stored), "a column's name is not text")
        singles = COUNTER, HISTORY, NUMBERS, READINGS
        stored |= {at: state[at.kind] for at in singles if state.get(at.kind)}
        require(stored, "it has no columns")
        require(isinstance(state["files"], dict), "its file settings are malformed")
        parts = {at: decode_model(part, KINDS[at.kind]) for at, part in stored.items()}
        roles = Roles.decode(state["roles"]) if state.get("roles") else None
        return self.replaced(file_settings=state["files"], roles=roles).with_parts(parts)


class _Selection:
    """A data source that offers only some of its columns as features."""

    def __init__(self, data: DataSource, columns: Sequence[str], labels: Callable[[], Any]) -> None:
        self._data, self.columns, self.labels = data, columns, labels

    def __getattr__(self, name: str) -> Any:
        return getattr(self._data, name)


def stem_of(at: PartId) -> str:
    """What the names of a part's features start with."""
    if at.column is None:
        return ""
    return f"{at.column}__" if at.kind == "text" else f"{at.column}_{at.kind.title()}_"


def _share(batch: Batch, at: PartId, part: Any) -> Batch:
    """The batch as one part takes it: a column of documents, or a frame."""
    if at == COUNTER:  # its columns may be given by position, and its X is to have no others
        return batch._replace(X={name: batch.X.column(name) for name in columns_of(at, part)})
    return batch if at.column is None else batch._replace(X=batch.X.column(at.column))


def _cell(row: Mapping[str, Any], column: str | None) -> Any:
    """The row as one part takes it: a document, or all of it."""
    if column is not None and column not in row:
        raise ValueError(unknown_column(column, list(row.keys())))
    return row if column is None else row[column]
