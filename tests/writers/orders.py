"""A small table with the types that writers disagree on. Run this file to have Spark write it again."""

import os
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

SPARK = Path(__file__).parent / "spark"
CITIES = ["Lima", "San Juan", "a/b=c", "Zürich"]  # Folder names must escape three of them.


def order(i):
    """By arithmetic, so that the rows never depend on a library's random numbers."""
    return {
        "y": (i * 37 % 101) / 7 + i % 4,
        "size": None if i == 5 else i * 13 % 17,
        "share": (i * 7 % 23) / 16,
        "price": Decimal(i * 311 % 997) / 100,
        "paid": i % 3 == 0,
        "city": None if i == 9 else CITIES[i % 4],
        "placed": datetime(2024, 1, 1) + timedelta(hours=i * i % 211),
        "tags": [i, i + 1],
    }


TYPES = [
    pa.float64(), pa.int32(), pa.float32(), pa.decimal128(9, 2), pa.bool_(), pa.string(), pa.timestamp("us"),
    pa.list_(pa.int64()),
]  # fmt: skip
ORDERS = pa.Table.from_pylist([order(i) for i in range(60)], pa.schema(zip(order(0), TYPES)))


def write_with_spark():
    """With Spark's defaults: INT96 timestamps, `_SUCCESS` and hidden checksum files."""
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {"spark.ui.enabled": "false", "spark.sql.session.timeZone": "UTC"}
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        frame = spark.createDataFrame(ORDERS)
        frame.repartition(2).write.parquet(str(SPARK / "plain"), mode="overwrite")
        frame.coalesce(1).write.parquet(str(SPARK / "partitioned"), mode="overwrite", partitionBy="city")


if __name__ == "__main__":
    write_with_spark()
