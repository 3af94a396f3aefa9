"""What CountFeaturizer's parameters may be."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Real

import numpy as np

from countwise.categorical.count.index import SKETCH_BITS, SKETCH_DEPTH
from countwise.categorical.read.folds import MAX_FOLDS
from countwise.core import rules
from countwise.core.names import listing
from countwise.core.rules import Rule
from countwise.definitions.log_odds import FEATURES

_LIST = Rule("a list", lambda value: isinstance(value, Collection) and not isinstance(value, str))
SPLITS = Rule(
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

RULES = {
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
    "cv": rules.integer(2, MAX_FOLDS) | SPLITS | rules.one_of("ordered", None),
    "random_state": rules.integer(0, 2**32 - 1)
    | rules.instance("a RandomState", np.random.RandomState)
    | rules.NONE,
    "n_jobs": rules.N_JOBS,
}

NEED_NO_RECOUNT = (
    "prior",
    "prior_coefficient",
    "garbage_bin_threshold",
    "noise_scale",
    "features",
    "cv",
    "random_state",
    "n_jobs",
)
