"""HashingVectorizer: the vectorizer that learns nothing."""

from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.feature_extraction import text as sklearn_text
from typing_extensions import Self

from countwise.definitions.tokenizer import DEFAULT_PATTERN
from countwise.estimators.text_base import Vectorizer, as_configured
from countwise.text.analyzers import overrides
from countwise.text.model import HashingModel

_Function = Callable[[Any], Any]


class HashingVectorizer(  # type: ignore[call-arg]
    Vectorizer[HashingModel], sklearn_text.HashingVectorizer, auto_wrap_output_keys=None
):
    r"""Turn documents into a sparse matrix with a fixed number of columns (the hashing trick).

    A drop-in replacement for scikit-learn's class of the same name, with the same columns and
    numbers. A term's column is its hash, so there is no vocabulary and no need to fit.

    Parameters
    ----------
    input : {"content", "filename", "file"}, default="content"
        What each document is: the text itself, a path, or an open file.
    encoding : str, default="utf-8"
        The encoding of documents that come as bytes or files.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        Whether bytes that do not decode raise an error, are dropped, or become U+FFFD.
    strip_accents : {"ascii", "unicode"} or callable, default=None
        "unicode" removes the accents from letters of any script. "ascii" also deletes every
        character that has no ASCII form.
    lowercase : bool, default=True
        Convert the text to lower case.
    preprocessor : callable, default=None
        A function from text to text, which replaces `lowercase` and `strip_accents`.
    tokenizer : callable, default=None
        A function from text to a list of words, which replaces `token_pattern`.
    stop_words : "english" or collection of str, default=None
        Words to drop before word n-grams are made.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        The regular expression that finds words, with at most one capturing group. The default takes
        runs of two or more letters, digits and underscores.
    ngram_range : tuple of two int, default=(1, 1)
        The shortest and longest n-gram, in words or characters.
    analyzer : {"word", "char", "char_wb"} or callable, default="word"
        What n-grams are made of: words, characters, or characters within a word that has a space on
        either side. A function takes a document and returns its terms.
    n_features : int, default=2**20
        The number of columns. Terms that share one add up.
    binary : bool, default=False
        Count a term at most once in each document.
    norm : {"l2", "l1"} or None, default="l2"
        Scale each row so that its squares (l2) or absolute values (l1) sum to 1.
    alternate_sign : bool, default=True
        Count half of all terms as -1, so that collisions tend to cancel.
    dtype : dtype, default=numpy.float64
        The type of the matrix. With a `norm` it is float64, unless float32 is asked for.
    stemmer : str, default=None
        A Snowball language, such as "english". Words are cut to their stems after the stop words
        are dropped, and before n-grams are made. It needs `pip install "countwise[stem]"`.
    whole_words : bool, default=False
        Compose the text (Unicode NFC), and keep accents and vowel signs inside their words. Hindi
        and Thai need this.
    split_cjk : bool, default=False
        Count Chinese, Japanese, Thai, Lao, Khmer and Myanmar text as single characters and pairs of
        neighbours. With longer n-grams, each character is a word. It does not apply to your own
        `token_pattern` or `tokenizer`.
    missing : {"error", "empty"}, default="error"
        Whether a document that is None or NaN raises an error or gives a row of zeros.
    n_jobs : int or None, default=-1
        The number of threads: -1 is all cores. The result does not depend on it.

    Examples
    --------
    >>> from countwise import HashingVectorizer
    >>> HashingVectorizer(n_features=4, norm=None).transform(["red red fox"]).toarray()
    array([[ 0.,  0.,  0., -3.]])
    """

    _model_class = HashingModel

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | _Function | None = None,
        lowercase: bool = True,
        preprocessor: _Function | None = None,
        tokenizer: _Function | None = None,
        stop_words: str | Collection[str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | _Function = "word",
        n_features: int = 2**20,
        binary: bool = False,
        norm: str | None = "l2",
        alternate_sign: bool = True,
        dtype: DTypeLike = np.float64,
        stemmer: str | None = None,
        whole_words: bool = False,
        split_cjk: bool = False,
        missing: str = "error",
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn.

        Parameters
        ----------
        X : iterable of documents
            Ignored, since nothing is counted.
        y : None, default=None
            Ignored. It is there for pipelines.

        Returns
        -------
        self
            This vectorizer.

        Examples
        --------
        >>> from countwise import HashingVectorizer
        >>> HashingVectorizer(n_features=4).fit(["red fox"])
        HashingVectorizer(n_features=4)
        """
        self._checked_model()
        if isinstance(X, str):
            self.transform(X)  # for its error
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        decay: float = 1.0,
        batch_id: Any = None,
        refresh: bool = False,
    ) -> Self:
        """Check the parameters, as `fit` does.

        Parameters
        ----------
        X : iterable of documents
            Ignored, since nothing is counted.
        y : None, default=None
            Ignored. It is there for pipelines.
        decay : float, default=1.0
            Ignored.
        batch_id : str or int, default=None
            Ignored.
        refresh : bool, default=False
            Ignored.

        Returns
        -------
        self
            This vectorizer.

        Examples
        --------
        >>> from countwise import HashingVectorizer
        >>> HashingVectorizer(n_features=4).partial_fit(["red fox"])
        HashingVectorizer(n_features=4)
        """
        return self.fit(X)

    def transform(self, X: Any) -> Any:
        """Hash the terms of each document.

        Parameters
        ----------
        X : iterable of documents
            A list, an iterator, a NumPy, pandas, Polars or Arrow column, or a frame of one column.

        Returns
        -------
        scipy.sparse.csr_matrix
            A row for each document, and `n_features` columns.

        Examples
        --------
        >>> from countwise import HashingVectorizer
        >>> HashingVectorizer(n_features=16).transform(["red fox"]).shape
        (1, 16)
        """
        if overrides(self, "_get_hasher"):
            return sklearn_text.HashingVectorizer.transform(self, X)
        try:
            model = self._with_hooks(_model_for(*map(self.__getattribute__, self._param_names())))
        except TypeError:  # a parameter cannot be hashed, such as a list of stop words
            model = self._unfitted()
        return as_configured(model.transform(self._batch(X)))

    @property
    def _model(self) -> HashingModel:
        if self._has_model():
            return self._with_hooks(self._fitted)
        model = self._unfitted()
        return model.with_table(model.spec().empty())

    def __sklearn_is_fitted__(self) -> bool:
        return True


@lru_cache(maxsize=16, typed=True)
def _model_for(*values: Any) -> HashingModel:
    """Making a model and checking its parameters would add a third to one document's time."""
    return HashingModel(**dict(zip(HashingModel.params_class.names(), values, strict=True)))
