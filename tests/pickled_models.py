"""Every estimator in the states that users pickle, each with a way to get its features.

`python tests/pickled_models.py FOLDER` writes them as the fixtures of a new format version. The
fixtures of a released version are never written again.
"""

import json
import pickle
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from saved_models import MATRIX, ROWS, fitted_models
from sklearn.base import clone

import countwise as cw
from countwise.text import strip_accents_ascii

NOTES = [*ROWS["note"], "नमस्ते दुनिया"]
FRAMES = {
    "hindi": {"note": NOTES},
    "months": pd.DataFrame({"month": pd.PeriodIndex(["2024-01", "2024-01", "2024-02"], freq="M")}),
    "decimals": {"price": [Decimal("NaN"), Decimal("NaN"), Decimal("1.5")]},
    "numbered": pd.DataFrame({10: list("uuv"), 20: list("xyy")}),
}


class Shouting(cw.TfidfVectorizer):
    """A user's own subclass."""

    def build_preprocessor(self):
        return str.upper


def pickled_models():
    models = fitted_models()
    assigned = cw.TfidfVectorizer(norm=None)
    assigned.vocabulary_, assigned.idf_ = {"ok": 0, "card": 1}, [2.0, 5.0]
    reweighted = cw.TfidfTransformer()
    reweighted.idf_ = np.array([1.0, 2.0, 3.0])
    bigrams = cw.CountVectorizer(ngram_range=(1, 2), whole_words=True).build_analyzer()
    framed = cw.CountFeaturizer(["shop"]).set_output(transform="pandas")
    return models | {
        "terms": cw.TfidfVectorizer(max_features=4).fit(NOTES).partial_fit(NOTES[:2], decay=0.5),
        "listed": cw.TfidfVectorizer(vocabulary=["ok", "card", "never"]).fit(NOTES),
        "unfitted list": cw.CountVectorizer(vocabulary=["ok", "card"]),
        "assigned": assigned,
        "reweighted": reweighted,
        "functions": cw.CountVectorizer(preprocessor=strip_accents_ascii).fit(NOTES),
        "analyzer": cw.CountVectorizer(analyzer=bigrams).fit(NOTES),
        "subclass": Shouting().fit(NOTES),
        "framed": framed.fit(ROWS, ROWS["fraud"]),
        "hindi": cw.TableFeaturizer(["note"]).fit(FRAMES["hindi"]),
        **{
            name: cw.CountFeaturizer().fit(FRAMES[name], [0, 1, 1])
            for name in ("months", "decimals", "numbered")
        },
    }


def features(name, model):
    if name in FRAMES:
        data = FRAMES[name]
    elif isinstance(model, cw.CountFeaturizer | cw.TableFeaturizer):
        data = ROWS
    else:
        data = NOTES if hasattr(model, "build_analyzer") else MATRIX
    return sp.csr_matrix(model.transform(data)).toarray()


if __name__ == "__main__":
    import pickled_models as importable  # so that the subclass is not pickled under __main__

    folder, models = Path(sys.argv[1]), importable.pickled_models()
    unfitted = [clone(model) for model in fitted_models().values()]
    (folder / "estimators.pickle").write_bytes(pickle.dumps((models, unfitted), protocol=4))
    expected = {name: features(name, model).round(9).tolist() for name, model in models.items()}
    (folder / "pickled_features.json").write_text(json.dumps(expected) + "\n")
