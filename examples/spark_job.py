"""spark-submit examples/spark_job.py examples/orders.csv model.cw"""

import sys

from pyspark.ml.classification import LogisticRegression
from pyspark.sql import SparkSession

import countwise.spark
from countwise import TableFeaturizer

spark = SparkSession.builder.getOrCreate()
orders = spark.read.csv(sys.argv[1], header=True)
orders = orders.withColumn("fraud", orders.fraud.cast("int"))

featurizer = TableFeaturizer(text=["note"], categorical=["shop", "zip"], label="fraud")
model, train = countwise.spark.fit_transform(featurizer, orders, id="order_id")
classifier = LogisticRegression(labelCol="fraud", maxIter=10).fit(train)

model.save(sys.argv[2])
print(f"Trained on {classifier.numFeatures} features.")
