"""The three functions of countwise.spark."""

from typing import Any

from pyspark.sql import DataFrame
from sklearn.base import clone

from countwise import passes
from countwise.estimators.base import estimator_of, model_of, unfitted_model_of
from countwise.model import AnyModel, Model
from countwise.spark.features import with_features
from countwise.spark.rows import SparkRows


def fit(
    estimator: Any,
    frame: DataFrame,
    label: str | None = None,
    *,
    weight: str | None = None,
    text: str | None = None,
    min_count: int = 0,
) -> Any:
    """Fit a copy of an estimator by counting on the Spark executors.

    Parameters
    ----------
    estimator : estimator
        A countwise vectorizer, `CountFeaturizer`, `HistoryFeaturizer` or `TableFeaturizer`. Only
        its parameters are used, and it is not changed.
    frame : pyspark.sql.DataFrame
        The rows to count.
    label : str, default=None
        The name of the label column. A `TableFeaturizer` can name its own.
    weight : str, default=None
        The name of a column of sample weights.
    text : str, default=None
        The column that a vectorizer reads. By default, the frame's only string column.
    min_count : int, default=0
        Terms and values in fewer rows than this stay on the executors, and the fitted estimator
        treats them as unseen.

    Returns
    -------
    estimator
        The fitted copy. It equals one fitted on a single machine, and does not need Spark.

    Examples
    --------
    >>> import countwise, countwise.spark
    >>> from pyspark.sql import SparkSession
    >>> spark = SparkSession.builder.getOrCreate()
    >>> orders = spark.range(100).selectExpr("id", "id % 2 AS shop", "id < 10 AS fraud")
    >>> counter = countwise.CountFeaturizer(["shop"], features=["counts"])
    >>> countwise.spark.fit(counter, orders, "fraud").transform_one({"shop": 1})
    array([45.,  5.])
    """
    model = _unfitted(estimator)
    model = passes.fit(model, SparkRows(model, frame, label, weight, text, min_count))
    return estimator_of(model, clone(estimator))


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
    """Fit a copy of an estimator, and add training features that do not leak the label.

    Categories are encoded by cross fitting, and history features are point-in-time. With a label,
    the frame is computed once and checkpointed, so it may hold random or changing values.

    Parameters
    ----------
    estimator : estimator
        A countwise vectorizer, `CountFeaturizer`, `HistoryFeaturizer` or `TableFeaturizer`. Only
        its parameters are used, and it is not changed.
    frame : pyspark.sql.DataFrame
        The rows to count.
    label : str, default=None
        The name of the label column. A `TableFeaturizer` can name its own.
    id : str, default=None
        The column whose hash chooses each row's fold, so rows with the same id share a fold. By
        default the fold comes from the row's content, which costs a shuffle.
    weight : str, default=None
        The name of a column of sample weights.
    text : str, default=None
        The column that a vectorizer reads. By default, the frame's only string column.
    min_count : int, default=0
        Terms and values in fewer rows than this stay on the executors, and the fitted estimator
        treats them as unseen.
    output : str, default=None
        The name of the new column of Spark ML vectors. By default it is "features", except that a
        `CountFeaturizer` or `HistoryFeaturizer` adds one named column for each feature instead.

    Returns
    -------
    model : estimator
        The fitted copy, as `fit` returns it.
    train : pyspark.sql.DataFrame
        The frame with the features added. Its rows may be in another order.

    Examples
    --------
    >>> import countwise, countwise.spark
    >>> from pyspark.sql import SparkSession
    >>> spark = SparkSession.builder.getOrCreate()
    >>> orders = spark.range(100).selectExpr("id", "id % 2 AS shop", "id < 10 AS fraud")
    >>> counter = countwise.CountFeaturizer(["shop"], features=["counts"])
    >>> model, train = countwise.spark.fit_transform(counter, orders, "fraud", id="id")
    >>> train.columns
    ['id', 'shop', 'fraud', 'shop_Class000_Count', 'shop_Class001_Count']
    """
    model = _unfitted(estimator)
    rows = SparkRows(model, frame, label, weight, text, min_count, id, training=True)
    model, transformer = passes.fit_transform(model, rows)
    return estimator_of(model, clone(estimator)), with_features(rows, model, transformer, output)


def transform(
    model: Any,
    frame: DataFrame,
    *,
    label: str | None = None,
    text: str | None = None,
    output: str | None = None,
    as_of: bool = False,
) -> DataFrame:
    """Add the features of a fitted estimator to a frame of rows that it has not counted.

    For the training rows use `fit_transform`, or their features would hold their own labels. With a
    history, rows that it has not counted see the earlier ones among them, as in service. Their
    events then come to the driver first.

    Parameters
    ----------
    model : estimator
        A fitted countwise vectorizer or featurizer. It may have been fitted without Spark.
    frame : pyspark.sql.DataFrame
        The rows to transform.
    label : str, default=None
        For a history, the column with the rows' labels, if the estimator does not name it.
    text : str, default=None
        The column that a vectorizer reads. By default, the frame's only string column.
    output : str, default=None
        The name of the new column of Spark ML vectors. By default it is "features", except that a
        `CountFeaturizer` or `HistoryFeaturizer` adds one named column for each feature instead.
    as_of : bool, default=False
        For a history, treat each row as a query of its own, as the method `as_of` does.

    Returns
    -------
    pyspark.sql.DataFrame
        The frame with the features added.

    Examples
    --------
    >>> import countwise, countwise.spark
    >>> from pyspark.sql import SparkSession
    >>> spark = SparkSession.builder.getOrCreate()
    >>> orders = spark.range(100).selectExpr("id", "id % 2 AS shop", "id < 10 AS fraud")
    >>> counter = countwise.CountFeaturizer(["shop"], features=["counts"])
    >>> model = countwise.spark.fit(counter, orders, "fraud")
    >>> new = spark.sql("SELECT 1 AS shop")
    >>> countwise.spark.transform(model, new, output="features").first()
    Row(shop=1, features=DenseVector([45.0, 5.0]))
    """
    _unfitted(model)  # it refuses what is not ours
    fitted = model_of(model)
    rows = SparkRows(fitted, frame, label, text=text)
    if not as_of:
        fitted = fitted.in_service(rows, rows.count, rows.has_labels)
    return with_features(rows, fitted, fitted.transformer(), output)


def _unfitted(estimator: Any) -> AnyModel:
    model = unfitted_model_of(estimator)
    if not (isinstance(model, Model) and model.takes_rows):
        raise TypeError(
            "countwise.spark takes a countwise vectorizer or featurizer; got a "
            f"{type(estimator).__module__}.{type(estimator).__name__}."
        )
    return model
