"""Counting on a Spark cluster, with the same result as on one machine.

The executors need countwise installed. docs/spark.md has the details.
"""

import os
import shutil
import warnings
from importlib.util import find_spec

if find_spec("pyspark") is None:
    raise ImportError(
        "countwise.spark needs PySpark. Install countwise with its spark extra, or run: "
        "pip install pyspark pandas"
    )

if not (
    shutil.which("java") or {"JAVA_HOME", "SPARK_ENV_LOADED", "SPARK_REMOTE"} & os.environ.keys()
):
    warnings.warn(
        "Spark needs Java, and there is none on PATH or in JAVA_HOME. Install Java 17 or 21, for "
        "example with: apt install openjdk-17-jre-headless. A client of Spark Connect needs none.",
        stacklevel=2,
    )

from countwise.spark.api import fit, fit_transform, transform

__all__ = ["fit", "fit_transform", "transform"]
