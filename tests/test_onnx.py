import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import countwise as cw
import countwise.onnx

pytestmark = pytest.mark.filterwarnings("ignore:.*whole_words")

OLD = ["The red fox, a red hen", "a Café for Ελένη", "fox and hen_2 and fox", "red red red किताब"]
NEW = ["red a fox red fox unseen", "", "CAFÉ for the ελένη hen_2", "किताब!"]


def converted(pipeline, **options):
    options = {id(pipeline[0]): {"locale": "C.UTF-8"} | options}  # en_US may not be installed
    graph = to_onnx(
        pipeline, initial_types=[("text", StringTensorType([None, 1]))], options=options
    )
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {"text": np.array(NEW, object).reshape(-1, 1)})


@pytest.mark.parametrize(
    "steps",
    [
        [cw.TfidfVectorizer()],
        [cw.TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, norm="l1")],
        [cw.TfidfVectorizer(whole_words=True, stop_words="english", use_idf=False)],
        [cw.CountVectorizer(binary=True, token_pattern=r"\w+")],
        [cw.CountVectorizer(), cw.TfidfTransformer(sublinear_tf=True)],
    ],
)
def test_a_pipeline_predicts_the_same(steps):
    pipeline = make_pipeline(*steps, LogisticRegression()).fit(OLD, [0, 1, 0, 1])
    assert_allclose(converted(pipeline[:-1])[0], pipeline[:-1].transform(NEW).toarray(), atol=1e-6)
    labels, chances = converted(pipeline)
    assert labels.tolist() == pipeline.predict(NEW).tolist()
    assert_allclose([row[1] for row in chances], pipeline.predict_proba(NEW)[:, 1], atol=1e-6)


def test_the_options_of_skl2onnx_apply():
    pipeline = make_pipeline(cw.TfidfVectorizer(vocabulary=["red", "fox"])).fit(OLD)
    (features,) = converted(pipeline, tokenexp="r[a-z]+", nan=True)
    assert_allclose(features[0], [1, np.nan])


def test_what_onnx_cannot_match_is_said():
    pipeline = make_pipeline(cw.CountVectorizer(stop_words=["and"], ngram_range=(1, 2))).fit(OLD)
    with pytest.raises(ValueError, match="across a stop word"):
        converted(pipeline)
    with pytest.raises(NotImplementedError, match="strip_accents"):
        converted(make_pipeline(cw.CountVectorizer(strip_accents="ascii")).fit(OLD))
