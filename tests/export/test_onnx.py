import random

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import countwise as cw
import countwise.onnx
from conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*whole_words")

OLD = ["The red fox, a red hen", "a Café for Ελένη", "fox and hen_2 and fox", "red red red किताब"]
NEW = ["red a fox red fox unseen", "", "CAFÉ for the ελένη hen_2", "किताब!", "red很fox red"]


def converted(pipeline, texts=NEW, opset=None, **options):
    options = {id(pipeline[0]): {"locale": "C.UTF-8"} | options}  # en_US may not be installed
    graph = to_onnx(
        pipeline,
        initial_types=[("text", StringTensorType([None, 1]))],
        options=options,
        target_opset=opset,
    )
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {"text": np.array(texts, object).reshape(-1, 1)})


@pytest.mark.parametrize(
    "steps",
    [
        [cw.TfidfVectorizer()],
        [cw.TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, norm="l1")],
        [cw.TfidfVectorizer(whole_words=True, stop_words="english", use_idf=False)],
        [cw.TfidfVectorizer(ngram_range=(1, 3), max_df=1)],
        [cw.CountVectorizer(ngram_range=(1, 2), vocabulary=["red fox", "for the"])],
        [cw.CountVectorizer(binary=True, token_pattern=r"\w+")],
        [cw.TfidfVectorizer(vocabulary=["the", "red", "for"], stop_words="english")],
        *(
            [cw.CountVectorizer(token_pattern=pattern)]
            for pattern in (r"(?u)\b\w{3,}\b", r"\S+", r"[\w,]+\d?", r"[^\s(|]{2,3}")
        ),
        [cw.CountVectorizer(split_cjk=True, ngram_range=(1, 2))],
        [cw.CountVectorizer(), cw.TfidfTransformer(sublinear_tf=True)],
    ],
)
def test_a_pipeline_predicts_the_same(steps):
    pipeline = make_pipeline(*steps, LogisticRegression()).fit(OLD, [0, 1, 0, 1])
    assert_allclose(converted(pipeline[:-1])[0], pipeline[:-1].transform(NEW).toarray(), atol=1e-6)
    labels, chances = converted(pipeline)
    assert labels.tolist() == pipeline.predict(NEW).tolist()
    assert_allclose([row[1] for row in chances], pipeline.predict_proba(NEW)[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"token_pattern": r"\S+", "ngram_range": (1, 2)},
        {"analyzer": "char"},
        {"analyzer": "char", "ngram_range": (1, 3)},
        {"analyzer": "char", "ngram_range": (2, 3), "lowercase": False},
    ],
)
def test_special_letters_and_runs_of_whitespace(options):
    rng, letters = random.Random(0), "ΣΣΣσςΑαİIiʰ'.1#\u00ad\u0301\u0345   \n\t\x1c\x85\u3000"
    texts = ["".join(rng.choices(letters, k=rng.randrange(9))) for _ in range(600)]
    pipeline = make_pipeline(cw.CountVectorizer(**options)).fit(texts[:400])
    for some in (texts, [""], ["", ""], ["ΟΔΟΣ"]):
        assert_allclose(converted(pipeline, some)[0], pipeline.transform(some).toarray())


def test_every_capital_is_lowered_as_in_python():
    capitals = [char for char in map(chr, range(0x20000)) if char != char.lower()]
    pipeline = make_pipeline(cw.CountVectorizer(analyzer="char")).fit(capitals)
    assert_allclose(converted(pipeline, capitals)[0], pipeline.transform(capitals).toarray())


def test_an_old_opset_gets_a_warning():
    pipeline = make_pipeline(cw.CountVectorizer()).fit(OLD)
    with pytest.warns(UserWarning, match="target_opset=20"):
        assert_allclose(converted(pipeline, opset=17)[0], pipeline.transform(NEW).toarray())


def test_the_options_of_skl2onnx_apply():
    pipeline = make_pipeline(cw.TfidfVectorizer(vocabulary=["red", "fox"])).fit(OLD)
    (features,) = converted(pipeline, tokenexp="r[a-z]+", nan=True)
    assert_allclose(features[0], [1, np.nan])


def test_what_onnx_cannot_match_is_said():
    pipeline = make_pipeline(cw.CountVectorizer(stop_words=["and"], ngram_range=(1, 2))).fit(OLD)
    with pytest.raises(ValueError, match="across a stop word"):
        converted(pipeline)
    gap = cw.CountVectorizer(ngram_range=(1, 3), vocabulary=["red", "the red fox"])
    with pytest.raises(ValueError, match="none left out"):
        converted(make_pipeline(gap).fit(OLD))
    with pytest.raises(ValueError, match="split_cjk=False"):
        converted(make_pipeline(cw.CountVectorizer(split_cjk=True)).fit(["很好"]))
    with pytest.raises(NotImplementedError, match="strip_accents"):
        converted(make_pipeline(cw.CountVectorizer(strip_accents="ascii")).fit(OLD))


@pytest.mark.parametrize(
    "pattern", [r"(\w)\w*", r"\b[a-z]{3}\b", r"r|red", r"\w+?", r"^\w+", r"[^\W\d]+", r"\w*"]
)
def test_a_token_pattern_that_onnx_reads_in_another_way_is_refused(pattern):
    with pytest.raises(ValueError, match="tokenexp"):
        converted(make_pipeline(cw.CountVectorizer(token_pattern=pattern)).fit(OLD))


def run(model, sample, inputs):
    session = onnxruntime.InferenceSession(to_onnx(model, sample).SerializeToString())
    return session.run(None, inputs)


def test_a_pipeline_of_counts_predicts_the_same():
    orders = pd.read_csv(ROOT / "examples" / "orders.csv", dtype={"zip": str})
    X = pd.DataFrame(
        {"shop": orders.shop, "zip": orders.zip.where(orders.index % 9 > 0)}, dtype=object
    )
    X = X.assign(
        n=orders.index % 7,
        x=(orders.index % 5 / 10).where(orders.index % 4 > 0),
        ok=X.index % 3 > 0,
    )
    counter = cw.CountFeaturizer(
        crosses=[("shop", "n"), ("x", "zip", "ok")], features=["rate", "backoff"]
    )
    pipeline = make_pipeline(counter, LogisticRegression()).fit(X[:1000], orders.fraud[:1000])
    inputs = {name: X[[name]].to_numpy() for name in X}
    assert_allclose(run(counter, X[:2], inputs)[0], counter.transform(X), rtol=1e-6)
    labels, chances = run(pipeline, X[:2], inputs)
    assert labels.tolist() == pipeline.predict(X).tolist()
    assert_allclose([row[1] for row in chances], pipeline.predict_proba(X)[:, 1], atol=1e-5)


@pytest.mark.parametrize("columns", [["shop", "new", "price"], ["id", "price", "new"], ["shop"]])
def test_a_column_transformer_leaves_each_column_its_type(columns):
    X = pd.DataFrame({"shop": list("aabb")}, dtype=object).assign(
        new=[True, False, True, True], price=[9.95, 0.3, np.nan, 9.95], id=[2**40, 1, 1, 2]
    )
    model = ColumnTransformer([("counts", cw.CountFeaturizer(), columns)]).fit(X, [1, 0, 1, 1])
    (found,) = run(model, X[:1], {name: X[[name]].to_numpy() for name in X})
    assert_allclose(found, model.transform(X), rtol=1e-6)


@pytest.mark.parametrize(
    "new", [np.array([[501, 7], [9, 8]]), np.array([["00501", "7.0"], ["501", "8"]], object)]
)
def test_one_tensor_holds_all_columns(new):
    counter = cw.CountFeaturizer(crosses=2).fit([["00501", 7], ["00501", 8], ["x", 7]], [0, 1, 1])
    assert_allclose(run(counter, new, {"X": new})[0], counter.transform(new), rtol=1e-6)


def test_doubles_that_are_equal_as_float32_stay_apart():
    values = ["0.1", "0", "7", "0.123456789", "inf", "N/A"]
    counted = [[value] for i, value in enumerate(values) for _ in range(i + 1)]
    counter = cw.CountFeaturizer(features=["total"]).fit(counted, np.arange(21) % 2)
    new = [0.1, np.float32(0.1), 0.1 + 1e-12, 1e-60, 7, 7 + 1e-9, 0.123456789, 0.123456788]
    new = np.array([*new, np.inf, np.nan])[:, None]
    found = run(counter, new, {"X": new})[0]
    assert found.ravel().tolist() == [1, 1, 0, 0, 3, 0, 4, 0, 5, 6]
    assert_allclose(found, counter.transform(new))


def test_a_model_of_the_commands_converts_for_trimmed_inputs():
    counter, new = (
        cw.CountFeaturizer(strip=True).fit([[" a"], [""]], [0, 1]),
        np.array([["a"], [""]]),
    )
    graph = to_onnx(counter, new, options={id(counter): {"trimmed": True}}).SerializeToString()
    found = onnxruntime.InferenceSession(graph).run(None, {"X": new})[0]
    assert_allclose(found, counter.transform(new), rtol=1e-6)


@pytest.mark.parametrize(
    ("params", "values", "sample", "message"),
    [
        ({"table": "sketch"}, ["a", "b"], ["a"], "'0_0' to ONNX: it is in a sketch"),
        ({"strip": True}, ["a", "b"], ["a"], "strip=True"),
        ({}, ["07", "007"], [7], "several counted values"),
        ({}, [2**24, 5], [5.0], "as an integer"),
    ],
)
def test_counts_that_onnx_cannot_express(params, values, sample, message):
    counter = cw.CountFeaturizer(**params).fit([[value] for value in values], [0, 1])
    with pytest.raises(ValueError, match=message):
        to_onnx(counter, np.array([sample]))
