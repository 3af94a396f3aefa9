"""The search for the crosses that add most to what is already counted.

It starts from pairs, and tries a larger cross only as a promising one with one more column. A
cross's gain mostly falls as others are chosen, so only the best of the old scores are renewed.
"""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

from countwise.categorical.residuals import Codes, Residuals
from countwise.columns.key_sets import KeySet

_MOST_MEMBERS, _PARTNERS = 4, 16  # of a cross, and the columns that may join one
_MOST_PAIRS, _ROWS_OF_ALL_PAIRS, _PAIRS_KEPT = 5_000, 50_000_000, 64
_SEEDS = 3  # the pairs that are extended even if they are not chosen
_GAIN_PER_CREDIT = 0.001
# Trees find a cross with few values by themselves, so it must gain more to be worth its columns.
_SMALL = 256
_LEAST_PROMISE = 4.0  # standard errors, which hundreds of pairs seldom reach by chance


class Budget(NamedTuple):
    """How far a search goes. The manual states these limits."""

    most_crosses: int
    most_columns: int
    most_trials: int
    most_credits: int  # see `_Search.choose`
    least_gain: float
    gain_of_small: float
    smoothings: tuple[float, ...]  # for single columns, so that no cross makes up for a poor one
    growth: float  # a cross must have over so many times the values of what is counted already
    # If it is given, a quick test picks so many pairs, and a quarter as many of each extension.
    shortlist: int | None = None


THOROUGH = Budget(24, _MOST_PAIRS, 1_500, 8, 1e-5, 0.01, (1.0, 0.2, 5.0), 1.0)
# Beside numbers and text, a cross with a slight gain does trees more harm than good.
CAUTIOUS = Budget(8, 24, 100, 0, 0.004, 0.03, (1.0,), 1.1, shortlist=8)


def best_crosses(
    columns: Mapping[str, Codes],
    residuals: Residuals,
    budget: Budget = THOROUGH,
    others: Sequence[Codes] = (),
) -> list[KeySet]:
    """In the order in which they were chosen. The members of each are in that of `columns`.

    `others` are part of no cross, but a cross gains nothing for what they tell.
    """
    gains = {name: residuals.gain(codes).share for name, codes in columns.items()}
    ranked = sorted(columns, key=lambda name: (-gains[name], name))[: budget.most_columns]
    for codes in others:
        residuals.learn(codes)
    for name in ranked:
        if not budget.shortlist or columns[name].limit > _SMALL:
            residuals.learn(columns[name].frequencies())
    for smoothing in budget.smoothings:
        for name in ranked:
            residuals.learn(columns[name], smoothing)
    for codes in others:
        residuals.learn(codes)
    search = _Search(columns, residuals, budget)
    strong_first = ((a, b) for i, b in enumerate(ranked) for a in ranked[:i])
    pairs: list[KeySet] = list(islice(strong_first, _MOST_PAIRS))
    search.offer(pairs if budget.shortlist else _promising_pairs(pairs, columns, residuals))
    leaders = search.leaders(_SEEDS)
    partners = list(dict.fromkeys([*(name for pair in leaders for name in pair), *ranked]))
    for pair in leaders:
        search.extend(pair, partners[:_PARTNERS])
    while len(search.chosen) < budget.most_crosses and (cross := search.choose()):
        search.extend(cross, partners[:_PARTNERS])
    return [tuple(name for name in columns if name in cross) for cross in search.chosen]


def _promising_pairs(
    pairs: list[KeySet], columns: Mapping[str, Codes], residuals: Residuals
) -> list[KeySet]:
    """Where there are many pairs, those that do best on a part of the rows."""
    if len(pairs) <= _PAIRS_KEPT:
        return pairs
    part = {name: c.take(slice(_ROWS_OF_ALL_PAIRS // len(pairs))) for name, c in columns.items()}
    pairs.sort(key=lambda pair: -residuals.gain(part[pair[0]].crossed(part[pair[1]])).share)
    return pairs[:_PAIRS_KEPT]


class _Search:
    def __init__(self, columns: Mapping[str, Codes], residuals: Residuals, budget: Budget) -> None:
        self.chosen: list[KeySet] = []
        self._columns, self._residuals, self._budget = columns, residuals, budget
        self._stems: dict[KeySet, Codes] = {}  # of the crosses that were extended
        self._counted = [(codes, codes.n_distinct) for codes in columns.values()]
        self._offered: set[frozenset[str]] = set()
        # Minus the gain, the cross, how many had been learned by then, and if it is significant.
        self._queue: list[tuple[float, KeySet, int, bool]] = []
        self._n_trials, self._n_learned, self._credits = 0, 0, 0.0

    def offer(self, crosses: Iterable[KeySet]) -> None:
        new = [cross for cross in crosses if frozenset(cross) not in self._offered]
        if new and (n := self._budget.shortlist):
            promise = {
                c: self._residuals.promise(self._codes(c[:-1]), self._codes(c[-1:])) for c in new
            }
            best = heapq.nlargest(n if len(new[0]) == 2 else n // 4, new, key=promise.__getitem__)
            new = [cross for cross in best if promise[cross] > _LEAST_PROMISE]
        for cross in new:
            self._offered.add(frozenset(cross))
            self._score(cross)

    def extend(self, cross: KeySet, partners: list[str]) -> None:
        if len(cross) < _MOST_MEMBERS:
            self._stems[cross] = self._codes(cross)
            self.offer((*cross, name) for name in partners if name not in cross)

    def leaders(self, n: int) -> list[KeySet]:
        return [cross for _, cross, *_ in heapq.nsmallest(n, self._queue)]

    def choose(self) -> KeySet | None:
        """Learn the best cross, unless what it adds is noise or the budget is spent.

        Large significant gains show that the columns interact. In proportion to those gains, some
        crosses are then accepted although their own gain is not significant.
        """
        while self._queue and self._n_trials < self._budget.most_trials:
            minus_gain, cross, n_learned, is_significant = heapq.heappop(self._queue)
            if n_learned < self._n_learned:
                self._score(cross)
            elif is_significant or self._credits >= 1:
                for codes in self._aspects(cross):
                    self._residuals.learn(codes)
                self._n_learned += 1
                is_worth = -minus_gain >= self._budget.gain_of_small or codes.n_distinct > _SMALL
                if is_worth and not self._is_counted(codes):
                    earned = min(-minus_gain / _GAIN_PER_CREDIT, self._budget.most_credits)
                    self._credits += earned if is_significant else -1
                    self.chosen.append(cross)
                    self._counted.append((codes, codes.n_distinct))
                return cross
        return None

    def _is_counted(self, codes: Codes) -> bool:
        """Whether a column or a chosen cross groups the rows alike, as (zip, state) does zip."""
        size = codes.n_distinct
        alike = ((o, self._budget.growth * min(n, size), n) for o, n in self._counted)
        return any(max(n, size) <= most >= o.crossed(codes).n_distinct for o, most, n in alike)

    def _score(self, cross: KeySet) -> None:
        self._n_trials += 1
        gains = list(map(self._residuals.gain, self._aspects(cross)))
        share, is_significant = (
            sum(gain.share for gain in gains),
            any(gain.is_significant for gain in gains),
        )
        if share >= self._budget.least_gain:
            heapq.heappush(self._queue, (-share, cross, self._n_learned, is_significant))

    def _aspects(self, cross: KeySet) -> list[Codes]:
        """Its frequencies, if it has so many values that being rare may tell; then its values."""
        codes = self._codes(cross)
        return [codes.frequencies(), codes] if codes.n_distinct > _SMALL else [codes]

    def _codes(self, cross: KeySet) -> Codes:
        if cross in self._stems:
            return self._stems[cross]
        if cross[:-1] in self._stems:
            return self._stems[cross[:-1]].crossed(self._columns[cross[-1]])
        return reduce(Codes.crossed, (self._columns[name] for name in cross))
