"""Fitted estimators to and from scikit-learn's classes of the same name."""

import copy
import inspect
from typing import Any

from sklearn.feature_extraction import text as sklearn_text
from sklearn.utils.validation import check_is_fitted
from typing_extensions import Self

from countwise.core.stored_params import is_our_class


class Convertible:
    """The parameters are copied here. A subclass hands over what was learned."""

    def to_sklearn(self) -> Any:
        """scikit-learn's own class, fitted, with the same columns and numbers."""
        if not is_our_class(type(self)):
            raise TypeError(
                f"Cannot convert the subclass {type(self).__name__}: its own code would be lost."
            )
        peer = getattr(sklearn_text, type(self).__name__)
        twin = peer(**_params(self, peer))
        self._give(twin)
        return twin

    @classmethod
    def from_sklearn(cls, fitted: Any) -> Self:
        """`countwise.from_sklearn`, for one class."""
        peer = getattr(sklearn_text, cls.__name__)
        if type(fitted) is not peer:
            raise TypeError(f"Expected scikit-learn's {cls.__name__}; got {fitted!r:.60}.")
        ours = cls(**_params(fitted, peer))
        ours._take(fitted)
        return ours

    def _give(self, twin: Any) -> None:
        """Fit scikit-learn's twin of this estimator."""

    def _take(self, fitted: Any) -> None:
        """Learn what scikit-learn's twin of this estimator has learned."""


def inner_transformer(fitted: Any) -> Any:
    """Where scikit-learn's TfidfVectorizer keeps its weighting as it was at the time of the fit."""
    check_is_fitted(fitted, "_tfidf")
    return vars(fitted)["_tfidf"]


def _params(estimator: Any, peer: type) -> dict[str, Any]:
    values = {name: getattr(estimator, name) for name in inspect.signature(peer).parameters}
    return {name: value if callable(value) else copy.copy(value) for name, value in values.items()}
