"""A table's parameters, and the unfitted models of the parts that they list."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from countwise.core.messages import Message, Setting, listing
from countwise.core.params import NONE, Params, Rule, instance, one_of, parameter
from countwise.table.kinds import COUNTER, HISTORY, KINDS, NUMBERS, PART_CLASSES, PartId, is_of_kind
from countwise.table.roles import ROLES_BY_COLUMN, as_roles

Parts = dict[PartId, Any]

NO_SCORES_BESIDE_HISTORY = "Term scores would show labels that the history does not know yet."
_NAME = instance("a column name", str)
_NAMES = _NAME | Rule(
    "a list of names",
    lambda value: isinstance(value, Collection) and all(isinstance(name, str) for name in value),
)
_VECTORIZER = Rule("a countwise vectorizer", lambda value: is_of_kind(value, "text", "words"))
_COUNTER = Rule("a CountFeaturizer", lambda value: is_of_kind(value, "counter"))
_HISTORY = Rule("a HistoryFeaturizer", lambda value: is_of_kind(value, "history"))
_VECTORIZERS = Rule(
    "a dict that gives columns one each",
    lambda value: isinstance(value, Mapping) and all(map(_VECTORIZER.allows, value.values())),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableParams(Params):
    """`vectorizer`, `counter` and `history` are unfitted models: the templates of the parts."""

    text: Any = parameter((), _NAMES)
    categorical: Any = parameter((), _NAMES)
    numeric: Any = parameter((), _NAMES)
    roles: Any = parameter(None, ROLES_BY_COLUMN | one_of("auto", None))
    learner: str = parameter("trees", one_of("trees", "linear"))
    target_type: str = parameter("auto", one_of("auto", "classes", "numeric"))
    label: str | None = parameter(None, _NAME | NONE)
    weight: str | None = parameter(None, _NAME | NONE)
    vectorizer: Any = parameter(None, _VECTORIZER | _VECTORIZERS | NONE)
    counter: Any = parameter(None, _COUNTER | NONE)
    history: Any = parameter(None, _HISTORY | NONE)

    @property
    def is_automatic(self) -> bool:
        """Whether roles are to be chosen from the data. A history alone lists its columns."""
        crosses = self.counter and self.counter.params.crosses
        has_own_columns = self.history or (crosses and not isinstance(crosses, str))
        lists = map(listed, (self.text, self.categorical, self.numeric))
        return not (any(lists) or (has_own_columns and self.roles is None))

    @property
    def given_roles(self) -> dict[str, tuple[str, ...]]:
        given = self.roles if isinstance(self.roles, Mapping) else {}
        return {str(name): as_roles(roles) for name, roles in given.items()}

    @property
    def wanted_target_type(self) -> str:
        """The counter or the history can say it too."""
        others = [part.params for part in (self.counter, self.history) if part]
        wishes = [p.target_type if p.classes is None else "classes" for p in others]
        return next((wish for wish in (self.target_type, *wishes) if wish != "auto"), "auto")

    def default_template(self, name: str) -> Any:
        """What stands in for a `vectorizer` or `counter` that is None."""
        if name == "counter":
            params = automatic_counts(self.history) if self.is_automatic else {}
            return PART_CLASSES["CountFeaturizer"](**params)
        if self.is_automatic:
            return tfidf_of_words() if self.history else PART_CLASSES["TermFeaturizer"]()
        return PART_CLASSES["TfidfVectorizer"](whole_words=True, split_cjk=True)

    def vectorizer_of(self, column: str | None) -> Any:
        return (
            self.vectorizer.get(column) if isinstance(self.vectorizer, Mapping) else self.vectorizer
        )

    def template_of(self, at: PartId) -> Any:
        """The model that the user gave for a part, if any."""
        if at.kind in ("text", "words"):
            template = self.vectorizer_of(at.column)
            return template if is_of_kind(template, at.kind) else None
        return getattr(self, at.kind, None)


def tfidf_of_words() -> Any:
    """The vectorizer for automatic roles. It has the words of term scores."""
    pattern = PART_CLASSES["TermFeaturizer"]().params.token_pattern
    return PART_CLASSES["TfidfVectorizer"](
        whole_words=True, split_cjk=True, sublinear_tf=True, token_pattern=pattern
    )


def automatic_counts(history: Any) -> dict[str, Any]:
    """The counter's parameters for automatic roles. A history can follow only plain ones."""
    from countwise.categorical.parameters import AUTO

    if history is None:
        return AUTO | {"bins": None, "strip": True}  # trees get the numbers themselves
    return {"features": AUTO["features"], "prior_coefficient": 8.0, "strip": history.params.strip}


def listed_parts(params: TableParams, has_counter: bool | None) -> Parts:
    """The parts of a table whose columns are listed.

    `beside_history` says when a history counts the categories. A fitted table keeps its way:
    `has_counter` says which that is, and is None before a fit.
    """
    for name in ("roles", "learner", "target_type"):
        if getattr(params, name) != params.defaults()[name]:
            raise ValueError(
                Message(
                    Setting(name),
                    " is for roles that are chosen from the data, so it cannot go with lists of "
                    "text, categorical or numeric columns. Leave those out, and give single "
                    "columns their roles with ",
                    Setting("roles"),
                    ". Beside a history, ask for automatic roles with ",
                    Setting("roles", "auto"),
                    ".",
                )
            )
    parts: Parts = {}
    for column in text_columns(params, _distinct(params.text, "text")):
        vectorizer = params.vectorizer_of(column) or params.default_template("vectorizer")
        if is_of_kind(vectorizer, "text"):
            parts[PartId("text", column)] = vectorizer.with_params(missing="empty")
        elif params.history is None:
            parts[PartId("words", column)] = vectorizer
        else:
            raise ValueError(NO_SCORES_BESIDE_HISTORY)
    numeric = _distinct(params.numeric, "numeric")
    counter, history = _listed_counter(params), params.history
    if counter is not None and history is not None:
        from countwise.table.beside_history import obstacle, with_categories

        is_preferred = has_counter is None and obstacle(counter, history, params.weight) is None
        is_needed = history.has_late_labels or history.params.id is not None
        if has_counter is False or is_preferred or is_needed:
            history, counter = with_categories(history, counter, params.weight), None
    numbers = numeric and PART_CLASSES["Numbers"](columns=numeric).replaced(looks_for_label=True)
    others = counter, history, numbers
    parts |= {at: p for at, p in zip((COUNTER, HISTORY, NUMBERS), others, strict=True) if p}
    if any(params.label in columns_of(at, part) for at, part in parts.items()):
        raise ValueError(f"The label {params.label!r} cannot be a feature too: it would leak.")
    return in_order(parts)


def columns_of(at: PartId, part: Any) -> list[str]:
    """The names of the columns that a part reads."""
    if at.column is not None:
        return [at.column]
    if at == HISTORY:
        return list(part.input_schema.columns)
    if at == COUNTER and part.is_fitted:
        return part.table.key_schema.columns
    crosses = getattr(part.params, "crosses", None)
    crosses = crosses if isinstance(crosses, Collection) else ()
    members = (name for cross in crosses if not isinstance(cross, str) for name in cross)
    return list(dict.fromkeys([*listed(part.params.columns), *members]))


def listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def in_order(parts: Parts) -> Parts:
    return dict(sorted(parts.items(), key=lambda item: list(KINDS).index(item[0].kind)))


def text_columns(params: TableParams, columns: list[str]) -> list[str]:
    """The text columns, among which must be those that have a vectorizer of their own."""
    own = params.vectorizer if isinstance(params.vectorizer, Mapping) else {}
    if others := [name for name in own if name not in columns]:
        raise ValueError(
            f"The vectorizer of {listing(others)} needs such a column with the role text. Check "
            "the name, and give it that role in roles, or list it in text."
        )
    return columns


def _listed_counter(params: TableParams) -> Any:
    columns, history = listed(params.categorical), params.history
    if not (columns or params.counter):
        return None
    counter = params.counter or params.default_template("counter")
    _refuse_unlisted(counter.params, columns)
    if not (columns or (counter.params.crosses and counter.params.crosses != "auto")):
        return None
    order = {} if history is None else {"cv": "ordered"}  # folds would show the future
    return counter.with_params(columns=columns, **order)


def _distinct(names: Any, what: str) -> list[str]:
    if len(set(names := listed(names))) < len(names):
        raise ValueError(f"A {what} column is listed twice in {names!r}.")
    return names


def _refuse_unlisted(counter: Any, categorical: list[str]) -> None:
    """`categorical` takes the place of the counter's own columns, which must not just vanish."""
    named = listed(counter.columns) if isinstance(counter.columns, Collection) else []
    if not (categorical or counter.crosses):
        settings = counter.bins, counter.parents, counter.separators
        named += [name for setting in settings if isinstance(setting, Mapping) for name in setting]
    if lost := [name for name in named if isinstance(name, str) and name not in categorical]:
        raise ValueError(f"The counter names {listing(lost)}. List its columns in categorical.")
