"""The three functions of countwise.spark."""

from typing import Any

from pyspark.sql import DataFrame

from countwise.spark.columns import with_row_ids
from countwise.spark.features import Featurizing, with_features
from countwise.spark.job import Job


def fit(
    estimator: Any,
    frame: DataFrame,
    label: str | None = None,
    *,
    weight: str | None = None,
    text: str | None = None,
    min_count: int = 0,
) -> Any:
    """A fitted copy of a vectorizer, CountFeaturizer or TableFeaturizer, which needs no Spark.

    `label` and `weight` name columns. `text` names the column of a bare vectorizer, unless the
    frame has just one of strings. With `min_count`, terms and values in fewer rows stay on the
    executors, and the result treats them as unseen.
    """
    job = Job(estimator, frame, label, weight, text)
    return job.fitted(job.count(frame, min_count))


def fit_transform(
    estimator: Any,
    frame: DataFrame,
    label: str | None = None,
    *,
    id: str | None = None,
    weight: str | None = None,
    text: str | None = None,
    min_count: int = 0,
    output: str | None = None,
) -> tuple[Any, DataFrame]:
    """The fitted estimator, and the frame with features in which no row sees its own label.

    A row's fold is a hash of its `id` column, so rows with the same id share a fold. Without `id`
    it is a hash of the row's content, which costs a shuffle. The frame is read more than once and
    must give the same rows each time.
    """
    job = Job(estimator, frame, label, weight, text, id, in_folds=True)
    numbered = frame
    if job.folded is not None and id is None:
        outcomes = [name for name in (job.label, job.weight) if name is not None]
        numbered, job.id = with_row_ids(frame, outcomes, job.categorical)
    counted = job.count(numbered, min_count)
    model = job.fitted(counted)
    featurizing = Featurizing(model, job.text, counted.folded, job.id, job.weight)
    return model, with_features(numbered, frame.columns, featurizing, output)


def transform(
    model: Any, frame: DataFrame, *, text: str | None = None, output: str | None = None
) -> DataFrame:
    """The frame with the features of a fitted model added, for rows that it has not counted.

    The features are one ML vector in the column `output`, "features" by default. A CountFeaturizer
    without `output` adds one named column for each feature instead.
    """
    return with_features(frame, frame.columns, Featurizing.of(model, frame, text), output)
