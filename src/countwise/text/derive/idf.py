"""The TF-IDF settings of a fitted estimator, and the IDF that follows from them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.core.arrays import Array
from countwise.core.modelfile import State, require, stored
from countwise.core.rules import BOOLEAN, one_of
from countwise.text.derive.matrix import Weighting

NORM = one_of("l1", "l2", None)
TFIDF_RULES = {"norm": NORM, "use_idf": BOOLEAN, "smooth_idf": BOOLEAN, "sublinear_tf": BOOLEAN}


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
        """`ln(n / df) + 1`. Smoothing adds one document that holds every term."""
        smooth = self.smooth_idf
        return (np.log((n_documents + smooth) / (df + smooth)) + 1).astype(dtype, copy=False)

    def encode_idf(self, idf: Array, df: Array, n_documents: float) -> State:
        """An IDF is saved only if the user set it to something that the counts do not give."""
        with np.errstate(all="ignore"):
            derived = np.array_equal(idf, self.idf(df, n_documents, idf.dtype))
        return {} if derived else {"idf": idf.astype(np.float64)}

    def weighting(self, idf: Array | None) -> Weighting:
        return Weighting(idf, self.sublinear_tf, self.norm)

    def require_idf(self) -> None:
        if not self.use_idf:
            raise AttributeError("There is no idf_ with use_idf=False.")

    def require_settable_idf(self) -> None:
        if not self.use_idf:
            raise ValueError("`idf_` cannot be set when `user_idf=False`. Pass use_idf=True.")


def checked_idf(idf: Any, n_columns: int | None) -> Array:
    idf = np.asarray(idf)
    if idf.ndim != 1 or n_columns not in (None, len(idf)):
        raise ValueError(
            f"idf length = {idf.size} must be equal to vocabulary size = {n_columns}; "
            "give idf_ one number for each column."
        )
    return np.ascontiguousarray(idf, np.float32 if idf.dtype == np.float32 else np.float64)


def decode_idf(state: State, n_columns: int) -> Array:
    idf = stored(state, "idf", "f8", n_columns)
    require(not np.isnan(idf).any(), "an idf is not a number")
    return idf
