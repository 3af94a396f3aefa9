"""From the roles that were chosen for the columns to the unfitted models of a table's parts."""

from collections.abc import Collection
from numbers import Integral

from countwise.categorical.parameters import CountParams
from countwise.table.kinds import COUNTER, HISTORY, READINGS, PartId
from countwise.table.parts import (
    NO_SCORES_BESIDE_HISTORY,
    Parts,
    TableParams,
    in_order,
    text_columns,
    tfidf_of_words,
)
from countwise.table.readings import ReadingsModel
from countwise.table.roles import Roles
from countwise.term_scores.model import TermScoreModel

WORDS = TermScoreModel()
CHARACTERS = TermScoreModel(analyzer="char_wb", ngram_range=(4, 4))
STYLE = TermScoreModel(analyzer="char", ngram_range=(1, 1), lowercase=False, smoothing=20.0)
PREFIXES = TermScoreModel(analyzer="prefix", ngram_range=(1, 12))

MANY_CLASSES = 32  # with more, crosses and style are left out: each gives a column for each class


def automatic_parts(params: TableParams, roles: Roles) -> Parts:
    """The parts that these roles call for."""
    counter = params.counter or params.default_template("counter")
    counter = counter.with_params(target_type=roles.target_type)
    parts = _text_parts(params, roles, counter.params)
    categories = roles.named("category", "list")
    if isinstance(counter.params.crosses, str):
        counter = counter.with_params(crosses=roles.crosses or None)
    if categories or (counter.params.crosses and isinstance(counter.params.crosses, Collection)):
        parts[COUNTER] = counter.with_params(columns=categories)
    if (history := params.history) is not None:
        if history.params.classes is None:
            history = history.with_params(target_type=roles.target_type)
        if COUNTER in parts:
            from countwise.table.beside_history import with_categories

            history = with_categories(history, parts.pop(COUNTER), params.weight)
        parts[HISTORY] = history
    if roles.readings:
        parts[READINGS] = ReadingsModel.of(roles.readings)
    return in_order(parts)


def _text_parts(params: TableParams, roles: Roles, of_counter: CountParams) -> Parts:
    """Term scores take the label, and cross fit, as the categories do."""
    cv, seed = of_counter.cv, of_counter.random_state
    shared = {"target_type": roles.target_type, "classes": of_counter.classes}
    shared |= {"cv": cv} if isinstance(cv, str) else {}
    defaults = shared | {"n_jobs": of_counter.n_jobs}
    defaults |= {n: v for n, v in (("cv", cv), ("random_state", seed)) if isinstance(v, Integral)}
    texts, categories = (
        text_columns(params, roles.named("text", "short text")),
        roles.named("category"),
    )
    styled = [] if roles.n_classes > MANY_CLASSES else [n for n in texts if n not in categories]
    wanted = {
        "words": (WORDS, texts),
        "characters": (CHARACTERS, roles.named("short text")),
        "style": (STYLE, styled),
        "prefixes": (PREFIXES, roles.named("code")),
    }
    parts: Parts = {}
    for kind, (model, names) in wanted.items():
        for at in (PartId(kind, name) for name in names):
            own = params.template_of(at)
            if params.history is None:
                parts[at] = own.with_params(**shared) if own else model.with_params(**defaults)
            elif own or kind == "prefixes":
                raise ValueError(NO_SCORES_BESIDE_HISTORY)
    for at in (PartId("text", name) for name in texts):
        if (vectorizer := params.template_of(at)) or params.learner == "linear" or params.history:
            parts[at] = (vectorizer or tfidf_of_words()).with_params(missing="empty")
    return parts
