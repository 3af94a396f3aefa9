"""Categories beside a history must see only the labels that were known at each row's time.

The history itself gives their features, unless the counter has a setting that it cannot follow.
Then the counter does, with `cv="ordered"`, which is right only if each label is known at once.
"""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from countwise.categorical.folds import timeline
from countwise.categorical.formula import NO_NOISE
from countwise.categorical.model import CountModel
from countwise.categorical.ordered import ContinuedEncoder
from countwise.columns.frames import values_at
from countwise.columns.key_sets import Inputs
from countwise.columns.labels import Labelling, one_column, read_weights
from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting
from countwise.history.categories import Categories
from countwise.history.model import HistoryModel
from countwise.history.reader import rows_with_a_value
from countwise.protocol import Batch


def obstacle(counter: CountModel, history: HistoryModel, weight: str | None) -> Setting | None:
    """A setting of the counter that the history cannot follow."""
    params = counter.params
    is_plain = {
        "bins": not params.bins,
        "separators": not params.separators,
        "parents": not params.parents,
        "crosses": not isinstance(params.crosses, str),
        "prior": isinstance(params.prior, str) and params.prior == "empirical",
        "prior_coefficient": isinstance(params.prior_coefficient, Real),
        "garbage_bin_threshold": not params.garbage_bin_threshold,
        "noise_scale": not params.noise_scale,
        "table": params.table == "exact",
        "strip": history.params.strip or not params.strip,
        "weight": weight is None,
    }
    return next((Setting(name) for name, plain in is_plain.items() if not plain), None)


def with_categories(history: HistoryModel, counter: CountModel, weight: str | None) -> HistoryModel:
    """The history that gives the counter's features too."""
    params = counter.params
    params.validate()
    if (setting := obstacle(counter, history, weight)) is not None:
        raise ValueError(
            Message(
                "Categories beside a history with late labels, event ids or automatic roles are "
                "counted by its rule, which cannot go with ",
                setting,
                ". Leave that out.",
            )
        )
    crosses: Any = params.crosses
    members = (
        [name for cross in crosses for name in cross] if isinstance(crosses, Collection) else []
    )
    inputs = Inputs(tuple(dict.fromkeys([*params.columns, *members])), named=True)
    key_sets = inputs.key_sets(params.columns, crosses)
    if history.params.classes is None and history.params.target_type == "auto":
        history = history.with_params(classes=params.classes, target_type=params.target_type)
    return history.with_categories(
        Categories.of(key_sets, params.features, params.prior_coefficient)
    )


def counter_features(counter: CountModel, history: HistoryModel, batch: Batch, X: Any) -> Array:
    """As in service: the labelled rows that the history has not counted count for later ones.

    `X` has the counter's columns.
    """
    times, new = history.uncounted_rows(batch)
    y = one_column(batch.y, "y", len(times))
    new = np.intersect1d(new, rows_with_a_value(y))
    if not len(new) or times[new].min() == times.max():
        return counter.transform(batch._replace(X=X))
    table, weights = counter.table, np.zeros(len(times))
    weights[new] = read_weights(
        None if batch.weights is None else values_at(batch.weights, new), len(new)
    )
    labelling = Labelling("numeric" if table.classes is None else "classes", table.classes)
    labels = y.take(np.where(weights > 0, np.arange(len(times)), new[0]))  # none may be missing
    outcomes = labelling.read(labels, weights, len(times)).outcomes
    rows = table.key_schema.rows(X, batch.n_threads, table.values)
    encoder = ContinuedEncoder(
        counter.count_transformer(), rows, outcomes, timeline(times, len(times))
    )
    return encoder.transform_batch(NO_NOISE)
