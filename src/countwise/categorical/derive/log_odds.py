"""From a value's statistics to its features.

One kernel serves `transform`, training rows and `transform_one`, so they cannot drift apart.
They differ only in their view: the rows that the statistics, the prior and the bin come from.

For a value with class counts n, total N, prior p and coefficient c, the oracle is

    rate = (n + c * p) / (N + c)
    log_odds = ln(rate / (1 - rate))
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from countwise.columns.labels import positions
from countwise.core.arrays import Array
from countwise.kernels.hashing import mix, uniform
from countwise.kernels.jit import kernel, step

FEATURES = ("counts", "log_odds", "backoff", "total", "rate")  # in the order of their columns
NO_NOISE = np.empty(0, np.int64)

_UNSEEN_CLASS = 0.5  # the rows that the empirical prior credits to a class without any
_SMALLEST_SHARE = 1e-15  # keeps 1 - p from rounding to zero


class Formula(NamedTuple):
    n_classes: int  # 0 for a numeric target
    coefficient: float
    threshold: float
    noise_scale: float
    # The first output column of each of FEATURES, or -1 if it is not wanted.
    counts: int
    log_odds: int
    backoff: int
    total: int
    rate: int


class Views(NamedTuple):
    """One row for each set of counted rows that some row is described from."""

    priors: Array  # the share of each class, or the mean of a numeric target
    pools: Array  # the statistics of the garbage bin
    scales: Array  # the factor for emitted counts


def layout(features: Sequence[str], classes: list[Any] | None) -> tuple[list[str], list[int]]:
    """The name endings of one source's output columns, and where each of FEATURES starts."""
    if classes is None:  # the smoothed mean stands in for the log-odds and the rate
        wants_mean = "log_odds" in features or "rate" in features
        features = [*(set(features) - {"rate"}), *["log_odds"] * wants_mean]
        endings = {"counts": ["Count"], "log_odds": ["Mean"]}
    else:
        each = [f"Class{i:03d}" for i in range(len(classes))]
        free = each[:1] if len(each) == 2 else each  # the second of two classes adds nothing
        endings = {
            "counts": [f"{name}_Count" for name in each],
            "log_odds": [f"{name}_LogOdds" for name in free],
            "rate": [f"{name}_Rate" for name in free],
        }
    endings |= {"backoff": ["IsBackoff"], "total": ["Total"]}
    names: list[str] = []
    starts = []
    for feature in FEATURES:
        starts.append(len(names) if feature in features else -1)
        names += endings[feature] if feature in features else []
    return names, starts


def priors_of(totals: Array, prior: Any, classes: list[Any] | None) -> Array:
    """The prior for each row of `totals`, which holds the statistics of one view."""
    if classes is None:
        if not isinstance(prior, str) or prior != "empirical":
            raise ValueError(
                'A numeric target is smoothed towards its mean: use prior="empirical".'
            )
        weights, sums = totals[:, :1], totals[:, 1:2]
        return np.divide(sums, weights, out=np.zeros(sums.shape), where=weights > 0)
    counts = totals[:, :-1]
    if not isinstance(prior, str):
        shares = np.tile(_given_shares(prior, classes), (len(totals), 1))
    elif prior == "uniform":
        shares = np.ones(counts.shape)
    else:
        shares = np.where(counts > 0, counts, _UNSEEN_CLASS)
    return np.clip(shares / shares.sum(axis=1, keepdims=True), _SMALLEST_SHARE, 1 - _SMALLEST_SHARE)


def _given_shares(prior: Any, classes: list[Any]) -> Array:
    shares = np.array(list(prior.values()) if isinstance(prior, Mapping) else prior, np.float64)
    if shares.shape != (len(classes),):
        raise ValueError(
            f"prior has {shares.size} shares for the {len(classes)} classes {classes!r:.200}. "
            "If some classes come later, declare them all with classes=[...]."
        )
    if not ((shares > 0).all() and math.isclose(shares.sum(), 1, abs_tol=0.011)):
        raise ValueError(f"The shares in prior must be above 0 and sum to 1; got {prior!r}.")
    if isinstance(prior, Mapping):
        return shares[np.argsort(positions(list(prior), classes))]
    return shares


@step
def weight_of(stats: Array, n_classes: int) -> float:
    weight = stats[0]
    for i in range(1, n_classes):
        weight += stats[i]
    return weight


@kernel
def apply_formula(
    evidence: Array, view_of: Array, noise: Array, views: Views, formula: Formula, out: Array
) -> None:
    """Turn each row of statistics into a row of `out`. The statistics are used up.

    `noise` holds a random word for each row, or is NO_NOISE.
    """
    for row in range(len(evidence)):
        stats, view, features = evidence[row], view_of[row], out[row]
        backs_off = _back_off(stats, views.pools[view], formula)
        if len(noise):
            _add_noise(stats, noise[row], views.priors[view], formula)
        if formula.counts >= 0:
            for i in range(max(formula.n_classes, 1)):
                features[formula.counts + i] = stats[i] * views.scales[view]
        if formula.n_classes:
            _write_shares(stats, views.priors[view], formula, features)
        elif formula.log_odds >= 0:
            smoothed_sum = stats[1] + formula.coefficient * views.priors[view, 0]
            features[formula.log_odds] = smoothed_sum / (stats[0] + formula.coefficient)
        if formula.backoff >= 0:
            features[formula.backoff] = backs_off
        if formula.total >= 0:
            features[formula.total] = stats[-1]


@step
def _back_off(stats: Array, pool: Array, formula: Formula) -> bool:
    """Give a rare or unseen value the bin's statistics. It keeps its own number of rows."""
    weight = weight_of(stats, formula.n_classes)
    if weight > 0 and weight >= formula.threshold:
        return False
    for i in range(len(stats) - 1):
        stats[i] = pool[i]
    return True


@step
def _add_noise(stats: Array, word: int, prior: Array, formula: Formula) -> None:
    mean = stats[1] / stats[0] if stats[0] > 0 else prior[0]
    for i in range(max(formula.n_classes, 1)):
        stats[i] = max(0.0, stats[i] + formula.noise_scale * _laplace(mix(word, i)))
    if formula.n_classes == 0:
        stats[1] = mean * stats[0]  # the count moves, and with it the strength of the smoothing


@step
def _laplace(word: int) -> float:
    centred = uniform(word) - 0.5
    return math.copysign(math.log(1 - 2 * abs(centred)), centred)


@step
def _write_shares(stats: Array, prior: Array, formula: Formula, features: Array) -> None:
    weight = weight_of(stats, formula.n_classes)
    for i in range(1 if formula.n_classes == 2 else formula.n_classes):
        of_class = stats[i] + formula.coefficient * prior[i]
        of_others = (weight - stats[i]) + formula.coefficient * (1 - prior[i])
        if formula.log_odds >= 0:
            features[formula.log_odds + i] = math.log(of_class / of_others)
        if formula.rate >= 0:
            features[formula.rate + i] = of_class / (weight + formula.coefficient)
