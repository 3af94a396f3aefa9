"""The TF-IDF settings of a fitted estimator, and the IDF that follows from them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.core.arrays import Array
from countwise.core.modelfile import State, require, stored
from countwise.core.params import BOOLEAN, one_of
from countwise.core.threads import map_threads
from countwise.definitions import idf as formulas
from countwise.text.matrix import Weighting

NORM = one_of("l1", "l2", None)
TFIDF_RULES = {"norm": NORM, "use_idf": BOOLEAN, "smooth_idf": BOOLEAN, "sublinear_tf": BOOLEAN}

_COLUMNS_PER_TASK = 2**17
_COST_OF_A_CALL = 2000  # in columns


class Tfidf(NamedTuple):
    norm: str | None
    use_idf: bool
    smooth_idf: bool
    sublinear_tf: bool

    @classmethod
    def of(cls, owner: Any) -> "Tfidf":
        return cls.decode({name: getattr(owner, name) for name in cls._fields})

    @classmethod
    def decode(cls, state: State) -> "Tfidf":
        for name, rule in TFIDF_RULES.items():
            rule.check(name, state[name])
        return cls(state["norm"], *(bool(state[name]) for name in cls._fields[1:]))

    def encode(self) -> State:
        return self._asdict()

    def idf(self, df: Array, n_documents: float, dtype: DTypeLike) -> Array:
        return formulas.idf(df, n_documents, self.smooth_idf).astype(dtype, copy=False)

    def weighting(self, idf: Array | None) -> Weighting:
        return Weighting(idf, self.sublinear_tf, self.norm)

    def require_idf(self) -> None:
        if not self.use_idf:
            raise AttributeError("There is no idf_ with use_idf=False.")

    def require_settable_idf(self) -> None:
        if not self.use_idf:
            raise ValueError("`idf_` cannot be set when `user_idf=False`. Pass use_idf=True.")


class Idf:
    """The IDF of each column, for one state of a table.

    Every update changes all of it. So that a few rows after a small update do not pay for a million
    columns, only theirs are worked out, until that has cost as much as working out all.
    """

    def __init__(
        self, of_columns: Callable[[Any], Array] | None, size: int, spare: dict[Any, Array]
    ) -> None:
        self._of_columns, self._size, self._spare = of_columns, size, spare
        self._spent, self._is_finite = 0, False
        self.values: Array | None = None  # the user may have set or changed them

    @classmethod
    def given(cls, values: Any) -> "Idf":
        values = np.asarray(values)
        idf = cls(None, values.size, {})
        idf.values = np.asarray(values, np.float32 if values.dtype == np.float32 else np.float64)
        return idf

    @property
    def is_given(self) -> bool:
        return self._of_columns is None

    @classmethod
    def decode(cls, state: State, n_columns: int | None) -> "Idf":
        values = stored(state, "idf", "f8", n_columns)
        require(not np.isnan(values).any(), "an idf is not a number")
        return cls.given(values)

    def encode(self, derived: "Idf | None") -> State:
        """An IDF is saved only if the user made it something that the counts do not give."""
        if self.values is None:
            return {}
        with np.errstate(all="ignore"):
            is_derived = derived is not None and np.array_equal(self.values, derived.all())
        return {} if is_derived else {"idf": self.values.astype(np.float64)}

    def all(self, n_threads: int = 1) -> Array:
        if self.values is None:
            assert self._of_columns is not None
            starts = range(0, max(self._size, 1), _COLUMNS_PER_TASK)
            parts = [slice(start, start + _COLUMNS_PER_TASK) for start in starts]
            self.values = np.concatenate(map_threads(self._of_columns, parts, n_threads))
        return self.values

    def require_length(self, n_columns: int) -> None:
        if self.values is not None and self.values.shape != (n_columns,):
            raise ValueError(
                f"idf length = {self.values.size} must be equal to vocabulary size = {n_columns}; "
                "give idf_ one number for each column."
            )

    def covering(self, used: Sequence[Array], n_columns: int, n_threads: int = 1) -> Array:
        """An array with a place for each column, which is right at least for those in `used`."""
        self.require_length(n_columns)
        if self.values is None:
            self._spent += _COST_OF_A_CALL + sum(map(len, used))
            if self._of_columns is not None and used and 4 * self._spent < self._size:
                columns = np.concatenate(used)
                some = _finite(self._of_columns(columns), columns)
                if some.dtype not in self._spare:
                    self._spare[some.dtype] = np.zeros(self._size, some.dtype)
                (spare := self._spare[some.dtype])[columns] = some
                return spare
        values = self.all(n_threads)
        self._is_finite = self._is_finite or bool(np.isfinite(values).all())
        for columns in () if self._is_finite else used:
            _finite(values[columns], columns)
        return np.ascontiguousarray(values)


def _finite(values: Array, columns: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            f"Input contains infinity: no counted document holds the term of column "
            f"{columns[np.isfinite(values).argmin()]}, so it has no idf. Use smooth_idf=True."
        )
    return values
