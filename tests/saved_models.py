"""One small fitted model of each kind, and a way to get features out of any of them.

`python tests/saved_models.py FOLDER` writes them as the fixtures of a new format version. The
fixtures of a released version are never written again.
"""

import datetime as dt
import json
import sys
from pathlib import Path

import scipy.sparse as sp

import countwise as cw

ROWS = {
    "note": ["Card lost in Zürich", "card OK", "", "ok ok, thanks", "lost again", "Москва card"],
    "shop": ["a", " a", None, "007", "a value that is longer than sixteen bytes", "a"],
    "till": [7, 7.0, 0.5, True, dt.date(2024, 3, 1), 7],
    "fraud": ["yes", "no", "no", "no", "yes", "maybe"],
    "amount": [1.5, -2, 3, 4, 5, 6],
}
MATRIX = sp.csr_matrix([[1, 0, 2], [0, 0, 3], [4, 1, 0]])


def fitted_models():
    note, keys = ROWS["note"], {name: ROWS[name] for name in ("shop", "till")}
    counter = cw.CountFeaturizer(
        crosses=[("shop", "till")], garbage_bin_threshold=2, strip=True, prior=[0.2, 0.5, 0.3]
    )
    sketch = cw.CountFeaturizer(crosses=2, table="sketch", sketch_depth=2, sketch_bits=4)
    tfidf = cw.TfidfVectorizer(ngram_range=(1, 2), max_df=2, stop_words=["in"])
    table = cw.TableFeaturizer(
        ["note"], ["shop", "till"], label="fraud", vectorizer=tfidf, counter=counter
    )
    return {
        "table": table.fit(ROWS),
        "sketch": sketch.fit(keys, ROWS["amount"]),
        "counts": cw.CountVectorizer(analyzer="char_wb", ngram_range=(2, 2), min_df=3)
        .fit(note)
        .compact(),
        "hashing": cw.HashingVectorizer(n_features=8),
        "tfidf": cw.TfidfTransformer(sublinear_tf=True).fit(MATRIX),
        "bm25": cw.BM25Transformer().fit(MATRIX),
    }


def features(model):
    kind = type(model).__name__
    data = MATRIX if "Transformer" in kind else ROWS["note"] if "Vectorizer" in kind else ROWS
    return sp.csr_matrix(model.transform(data)).toarray()


if __name__ == "__main__":
    folder, models = Path(sys.argv[1]), fitted_models()
    for name, model in models.items():
        model.save(folder / f"{name}.cw")
    models["table"].counter_.export_counts(folder / "counts.parquet")
    expected = {name: features(model).round(9).tolist() for name, model in models.items()}
    (folder / "features.json").write_text(json.dumps(expected) + "\n")
