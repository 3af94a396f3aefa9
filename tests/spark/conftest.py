import os
import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A cluster of two executor processes. Only outside CI may a missing Java skip the tests."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME") or os.environ.get("CI")):
        pytest.skip("Spark needs Java 17 or 21")
    from pyspark.sql import SparkSession

    os.environ.update(
        PYSPARK_PYTHON=sys.executable,
        SPARK_LOCAL_IP="127.0.0.1",
        # Jobs this small are over before Java's optimizing compiler has paid for itself.
        JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        SPARK_WORKER_DIR=str(tmp_path_factory.mktemp("workers")),
    )
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    settings = {
        "spark.driver.maxResultSize": "100m",
        "spark.python.daemon.module": "quick_daemon",
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "50",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    )
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()
