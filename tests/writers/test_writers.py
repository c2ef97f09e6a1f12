"""The same table from each writer, and each file of parquet-testing, fitted and checked against NumPy."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamreg as sr
from tests.faults.examples import error_naming
from tests.writers.orders import CITIES, ORDERS, SPARK

pytestmark = pytest.mark.filterwarnings("ignore::streamreg.StreamregWarning")

FILES = sorted((Path(__file__).parents[3] / "shared/data/parquet-testing").glob("*.parquet"))
# pyarrow misreads that file's far dates, so it is no reference for them.
OTHER_WRITERS = [path for path in FILES if path.stem != "int96_from_spark"]


def by_pandas(path, by):
    ORDERS.to_pandas().sample(frac=1, random_state=0).to_parquet(path, partition_cols=by)


def by_polars(path, by):
    pytest.importorskip("polars").from_arrow(ORDERS).write_parquet(path, partition_by=by)


def by_duckdb(path, by):
    options = {"partition_by": by} if by else {}
    pytest.importorskip("duckdb").connect().from_arrow(ORDERS).write_parquet(str(path), **options)


def by_dask(path, by):
    frame = ORDERS.to_pandas(types_mapper=pd.ArrowDtype)
    if by:  # Dask leaves its folder names unescaped.
        frame["city"] = frame.city.str.replace("/", "%2F").str.replace("=", "%3D")
    pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3).to_parquet(path, partition_on=by)


def by_pyarrow(path, by):
    pq.write_to_dataset(ORDERS, path, partition_cols=by)


def by_spark(path, by):
    path.symlink_to(SPARK / ("partitioned" if by else "plain"))


@pytest.mark.parametrize("by", [None, ["city"]], ids=["plain", "partitioned"])
@pytest.mark.parametrize("writer", [by_pandas, by_polars, by_duckdb, by_dask, by_pyarrow, by_spark])
def test_every_writer_gives_the_same_fit(tmp_path, writer, by):
    writer(tmp_path / "orders", by)
    model = sr.fit("y ~ . + I(days(placed))", tmp_path / "orders")

    rows = ORDERS.to_pandas().dropna()
    days = (rows.placed - pd.Timestamp(0)) / pd.Timedelta(days=1)
    x = rows[["size", "share", "price", "paid"]].assign(**{"I(days(placed))": days - days.mean()})
    x = x.assign(**{f"city[T.{city}]": rows.city == city for city in sorted(CITIES)[1:]}, Intercept=1)
    expected = pd.Series(np.linalg.lstsq(x.astype(float), rows.y)[0], x.columns)
    expected["Intercept"] -= days.mean() * expected["I(days(placed))"]
    assert model.coef.to_dict() == pytest.approx(expected.to_dict(), rel=1e-8)
    assert (model.stats["n_rows"], model.stats["n_dropped"]) == (58, 2)


def as_term(name, column):
    """A formula for the column's mean, and the numbers that it stands for, or None if it has none."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        ticks = pd.Timedelta(days=1) / pd.Timedelta(1, kind.unit)
        return f"I(days(`{name}`))", column.cast(pa.int64()).to_numpy() / ticks
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        first = column.drop_null()[0].as_py()
        numbers = [np.nan if text is None else text == first for text in column.to_pylist()]
        return f'I(`{name}` == "{first if isinstance(first, str) else first.decode()}")', np.array(numbers)
    if pa.types.is_fixed_size_binary(kind):
        return f"`{name}`", None
    return f"`{name}`", np.array([np.nan if value is None else float(value) for value in column.to_pylist()])


def test_the_far_dates_that_spark_tables_end_on(write):
    rows = {"until": [datetime(9999, 12, 31)]}
    path = write(rows, use_deprecated_int96_timestamps=True, store_schema=False)
    assert sr.fit("I(days(until)) ~ 1", path).coef["Intercept"] == 2_932_896


@pytest.mark.parametrize("path", OTHER_WRITERS, ids=lambda path: path.stem)
def test_each_column_of_other_writers_is_fitted_or_named(path):
    table = pq.read_table(path, coerce_int96_timestamp_unit="us")
    for name, column in zip(table.column_names, table.columns):
        term, numbers = as_term(name, column)
        if numbers is None or np.isinf(numbers).any() or np.isnan(numbers).all():
            with error_naming(name):
                sr.fit(f"{term} ~ 1", path)
            continue
        model, usable = sr.fit(f"{term} ~ 1", path), numbers[~np.isnan(numbers)]
        assert model.stats["n_rows"] == len(usable), name
        assert model.coef["Intercept"] == pytest.approx(usable.mean(), abs=1e-9 * np.abs(usable).max()), name
