"""Work on made-up rows that reaches every kernel, so that all get compiled and cached.

Some kernels run only on large tables or on several threads, so the rows are not few.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from countwise.categorical.folds import hashed_folds
from countwise.estimators import (
    BM25Transformer,
    CountFeaturizer,
    CountVectorizer,
    HashingVectorizer,
    HistoryFeaturizer,
    SearchIndex,
    TableFeaturizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from countwise.estimators.base import model_of
from countwise.history.features import FEATURES
from countwise.io.read.dialect import Dialect
from countwise.io.read.splitter import Records
from countwise.io.repeats.hashing import RowHashes

_ROWS = np.arange(40_000)


def _text() -> None:
    documents = [f"The word w{row} and cre\u0300me {row % 7} 很好" for row in _ROWS.tolist()]
    choices: list[dict[str, Any]] = [
        {"stop_words": "english"},
        {"ngram_range": (1, 2), "min_df": 2},
        {"ngram_range": (1, 2), "dtype": np.float32},
        {"token_pattern": r"\S+"},
        {"analyzer": "char"},
        {"analyzer": "char_wb"},
    ]
    for params in choices:
        vectorizer = TfidfVectorizer(whole_words=True, split_cjk=True, n_jobs=2, **params)
        vectorizer.fit_transform(documents)
        vectorizer.get_feature_names_out()
        vectorizer = pickle.loads(pickle.dumps(vectorizer.partial_fit(documents[:9])))
        vectorizer.transform(pa.array(documents[:9]))
        vectorizer.transform(documents[:1])
    for n_features in (2**10, 2**31 - 1):
        HashingVectorizer(n_features=n_features).transform(["red fox", "red hen"])
    HashingVectorizer().transform(["red fox"])
    counts = CountVectorizer().fit(["red fox", "red hen"]).transform(["red fox"])
    for transformer in (TfidfTransformer(), BM25Transformer()):
        transformer.fit_transform(counts)


def _categories() -> None:
    X, y = {"id": _ROWS, "shop": [f"s{row % 9}" for row in _ROWS.tolist()]}, _ROWS // 3 % 2
    choices: list[dict[str, Any]] = [
        {"crosses": 2, "garbage_bin_threshold": 2, "noise_scale": 1},
        {"dtype": np.float32},
        {"crosses": "auto", "prior_coefficient": "auto"},
        {"table": "sketch", "sketch_bits": 8},
        {},
    ]
    for params in choices:
        featurizer = CountFeaturizer(**params)
        featurizer.fit_transform(X, y, times=_ROWS)
        featurizer.fit_transform(X, y)
        featurizer = pickle.loads(pickle.dumps(featurizer.partial_fit(X, y)))
        featurizer.transform(X)
        featurizer.transform_one({"id": 1, "shop": "s1"})
    featurizer.summary()
    CountFeaturizer(crosses="auto", prior_coefficient="auto").fit_transform(X, y)
    CountFeaturizer(target_type="classes").fit(X, _ROWS % 70).transform(X)
    mean = CountFeaturizer(garbage_bin_threshold=2, prior_coefficient="auto")
    mean.fit_transform(X, y / 2)
    mean.partial_fit(X, y / 2, decay=0.9).transform(X)
    for section in model_of(featurizer).table.sections():  # as Spark's shuffle does
        section.add(section.get())


def _history() -> None:
    numbers = _ROWS[:410]
    for times, length in ((numbers, 5), (numbers.astype("M8[D]"), "5d")):  # each has its kernels
        rows = {"card": numbers % 3, "at": times, "amount": numbers % 7, "shop": numbers % 5}
        rows |= {"tx": numbers.astype(str), "known": times + numbers % 9}
        X, y = {name: column[:400] for name, column in rows.items()}, numbers[:400] % 2
        params: dict[str, Any] = {
            "windows": [length, "all"],
            "half_lives": [length],
            "keep": length,
        }
        for dtype in (np.float64, np.float32):  # these features need no index
            shared: dict[str, Any] = {
                "time": "at",
                "windows": length,
                "label_delay": length,
                "dtype": dtype,
            }
            plain = HistoryFeaturizer("card", values="amount", **shared)
            plain.fit_transform(X, y)
            plain.transform({name: column[400:404] for name, column in rows.items()})
        params |= {"label_delay": length, "label_time": "known", "default_label": 0}
        params |= {"values": "amount", "distinct": "shop", "features": FEATURES, "time": "at"}
        for id in ("tx", None):
            history = HistoryFeaturizer("card", id=id, **params)
            history.fit_transform(X, y)
            for row in range(400, 410):
                event = {name: column[row] for name, column in rows.items()}
                history.transform_one(event)
                history.partial_fit_one(event)
                history.add_label_one(event | {"known": event["known"] + 9}, 1)
            pickle.loads(pickle.dumps(history)).partial_fit(
                X | {"tx": X["tx"].astype(int) + 999, "at": X["at"] + 400}, batch_id=1
            )


def _search() -> None:
    index = SearchIndex(ranking="cosine").fit(["red fox", "red hen"]).add(["red owl"])
    index.search("fox")
    index.search_many(["fox", "hen"])


def _table() -> None:
    rows = _ROWS[:2000]
    X = {
        "note": [f"word w{row} of row" for row in rows],
        "code": [f"{row % 9}-{row}" for row in rows],
    }
    X |= {"day": rows.astype("M8[D]").tolist(), "size": (rows % 50).tolist()}
    X |= {"floor": (rows % 5).tolist(), "month": (rows % 12).tolist()}
    for y in (rows // 3 % 2, rows % 7 / 2):
        table = TableFeaturizer()
        table.fit_transform(X, y)
        table.partial_fit(X, y).transform(X)


def _files() -> None:
    (shops,) = Records(b"north\n", Dialect(",", "double"), 1).columns([0])
    RowHashes.of([(shops, "key")], ())
    hashed_folds(_ROWS, 5, 0)


SCENES: dict[str, Callable[[], None]] = {
    "text": _text,
    "categories": _categories,
    "history": _history,
    "search": _search,
    "table": _table,
    "files": _files,
}
