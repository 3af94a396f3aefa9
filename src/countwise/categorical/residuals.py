"""What is still unexplained about each row's label, and how much of that a column explains.

This is boosting with one look-up table in each round. The rows stand in a random order, and a row's
correction comes from the earlier rows of its value, outside its group. So nothing that a row is
predicted from has seen its label, and every gain is one on unseen rows. To let each row learn from
all the others, the whole is done twice: forwards and backwards.
"""

import math
from typing import NamedTuple

import numpy as np

from countwise.columns.labels import Target
from countwise.core.arrays import Array
from countwise.kernels.jit import at, kernel
from countwise.kernels.word_table import distinct_words

_SMOOTHING = 10.0  # rows
_LONGEST_STEP = 1.5
_MOST_CLASSES = 6  # the most frequent ones, each against the rest
_SCATTER = 0x2545F4914F6CDD1D  # an odd factor, for multiplicative hashing
_NOISE = 3.0  # standard errors


class Codes(NamedTuple):
    """Rows with the same code have the same value."""

    of_row: Array  # int32
    limit: int

    @property
    def n_distinct(self) -> int:
        return int(np.count_nonzero(np.bincount(self.of_row)))

    def crossed(self, other: "Codes") -> "Codes":
        limit = self.limit * other.limit
        if limit <= 2 * len(self.of_row):
            return Codes(self.of_row * other.limit + other.of_row, limit)
        codes, pairs = distinct_words(self.of_row.astype(np.int64) * other.limit + other.of_row)
        return Codes(codes, len(pairs))

    def frequencies(self) -> "Codes":
        """Values that are about equally frequent, as one. It is what the feature "total" tells."""
        sizes = np.maximum(np.bincount(self.of_row), 1)
        levels = (2 * np.log2(sizes)).astype(np.int32)
        return Codes(levels.take(self.of_row), int(levels.max()) + 1)

    def take(self, rows: Array | slice) -> "Codes":
        return Codes(self.of_row[rows], self.limit)


class Gain(NamedTuple):
    share: float  # roughly, of the loss that there was at the start
    z_score: float  # in standard errors

    @property
    def is_significant(self) -> bool:
        return self.z_score > _NOISE


class Residuals:
    """A running prediction of each row: log-odds for classes, or the number itself.

    Its arrays have the axes class, direction and row. The rows of a group must stand together.
    """

    def __init__(self, target: Target, groups: Array, most_classes: int = _MOST_CLASSES) -> None:
        slots, weights, values = target.outcomes
        self._groups, self._is_numeric = groups, target.classes is None
        self._weights = weights / weights.mean()
        if self._is_numeric:
            truths = values[None] - np.quantile(values, 0.5, method="lower")  # without any offset
        else:
            frequent = np.argsort(-np.bincount(slots), kind="stable")[:most_classes]
            truths = 1.0 * (slots == frequent[: 1 if len(frequent) == 2 else None, None])
        means = np.average(truths, axis=1, weights=weights)
        if not self._is_numeric:
            means = -np.log(1 / means.clip(1e-9, 1 - 1e-9) - 1)
        self._truths = truths[:, None]
        self._scores = np.tile(means[:, None, None], (1, 2, len(slots)))
        self._corrections = np.empty(self._scores.shape)
        self._cells = np.empty((2 ** len(slots).bit_length() * 2, 2), np.float32)  # for `promise`
        self._update()
        self._smoothing = _SMOOTHING * self._curvatures.mean(axis=(1, 2))
        self._loss = float(np.square(self._slopes).sum() / self._curvatures.mean())

    def gain(self, codes: Codes, smoothing: float = 1.0) -> Gain:
        """What a look-up table of these values would add. They may be those of the first rows."""
        return self._try(codes, smoothing)[0]

    def learn(self, codes: Codes, smoothing: float = 1.0) -> None:
        if step := self._try(codes, smoothing)[1]:
            self._scores += step * self._corrections
            self._update()

    def promise(self, first: Codes, second: Codes) -> float:
        """Roughly the best z-score of their cross, at a tenth of the cost of its gains."""
        cells = self._cells[: first.limit * second.limit]
        return max(
            _promise(first.of_row, second.of_row, second.limit, slopes, cells)
            for slopes in self._slopes[:, 0]
        )

    def _try(self, codes: Codes, smoothing: float) -> tuple[Gain, float]:
        """The gain, and the multiple of the corrections that gives it."""
        slope, curvature, variance = _correct(
            codes.of_row, self._groups, self._slopes, self._curvatures,
            smoothing * self._smoothing, np.empty((codes.limit, 2)), self._corrections,
        )  # fmt: skip
        if slope <= 0 or not (curvature and variance and self._loss):
            return Gain(0.0, 0.0), 0.0
        step = min(slope / curvature, _LONGEST_STEP)
        # The two directions compare the same pairs of rows, which doubles the variance.
        return Gain(slope * step / self._loss, slope / math.sqrt(2 * variance)), step

    def _update(self) -> None:
        if self._is_numeric:
            predicted, spread = self._scores, np.ones(self._scores.shape)
        else:
            predicted = 1 / (1 + np.exp(np.minimum(-self._scores, 700)))
            spread = np.maximum(predicted * (1 - predicted), 1e-12)
        self._slopes = self._weights * (self._truths - predicted)
        self._curvatures = self._weights * spread


@kernel
def _correct(
    codes: Array,
    groups: Array,
    slopes: Array,
    curvatures: Array,
    smoothing: Array,
    sums: Array,
    corrections: Array,
) -> tuple[float, float, float]:
    """Give each row Newton's step from the earlier groups' rows of its value.

    With one value, slopes 2 4 6, curvatures 1 and smoothing 1, the steps forwards are 0, 2/2 and
    6/3. Returns the slope and curvature of the loss along all the steps, and the slope's variance.
    """
    slope = curvature = variance = 0.0
    for k in range(len(slopes)):
        for backwards in range(2):
            g, h, steps = slopes[k, backwards], curvatures[k, backwards], corrections[k, backwards]
            for code in range(len(sums)):
                sums[code, 0], sums[code, 1] = 0.0, smoothing[k]
            row, end, onward = (len(codes) - 1, -1, -1) if backwards else (0, len(codes), 1)
            while row != end:
                first, of_group = row, 0.0
                while row != end and groups[at(row)] == groups[at(first)]:
                    code = at(codes[at(row)])
                    steps[at(row)] = step = sums[code, 0] / sums[code, 1]
                    of_group += g[at(row)] * step
                    curvature += h[at(row)] * step * step
                    row += onward
                slope += of_group
                variance += of_group * of_group
                while first != row:
                    sums[at(codes[at(first)]), 0] += g[at(first)]
                    sums[at(codes[at(first)]), 1] += h[at(first)]
                    first += onward
    return slope, curvature, variance


@kernel
def _promise(first: Array, second: Array, limit: int, slopes: Array, cells: Array) -> float:
    """How well a slope is told by the earlier ones of its pair of codes, or by there being none.

    If there are too few cells for all pairs, their number is a power of 2, and pairs share them.
    """
    for cell in range(len(cells)):
        cells[cell, 0] = cells[cell, 1] = 0
    along = variance = of_new = n_new = total = squares = 0.0
    for row in range(len(first)):
        pair, slope = np.int64(first[row]) * limit + second[row], slopes[row]
        cell = at(pair if pair < len(cells) else (pair * _SCATTER >> 32) & (len(cells) - 1))
        earlier, n = cells[cell, 0], cells[cell, 1]
        cells[cell, 0], cells[cell, 1] = earlier + np.float32(slope), n + np.float32(1)
        product, is_new = slope * (earlier / (n + np.float32(_SMOOTHING))), n == 0
        along, variance = along + product, variance + product * product
        of_new, n_new = of_new + slope * is_new, n_new + is_new
        total, squares = total + slope, squares + slope * slope
    share = n_new / len(first)
    of_rarity = abs(of_new - share * total) / math.sqrt(squares * share * (1 - share) + 1e-300)
    return max(along / math.sqrt(variance + 1e-300), of_rarity)
