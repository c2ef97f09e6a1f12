import pickle

import pytest

from streamreg.data import ranges, row_groups
from streamreg.data.listing import from_records, list_files
from streamreg.data.parquet import identify
from streamreg.data.sources import open_source
from streamreg.errors import DataError
from tests.data.reading import batches_of, random_columns, read, write
from tests.object_store import SECRET


def test_a_remote_folder_reads_like_a_local_one(s3, tmp_path):
    for name, size in (("d/k=1/a.parquet", 20_000), ("d/k=1/b.parquet", 5), ("d/k=San%20Juan/a.parquet", 7)):
        s3.put(name, random_columns(size), row_group_size=3000)
        write(tmp_path / name, random_columns(size), row_group_size=3000)
    for marker in ("d/_SUCCESS", "d/k=1/", "d/_temporary/a.parquet", "data/other"):
        s3.client.put_object(Bucket=s3.bucket, Key=marker, Body=b"")
    for url in ("d", "d/", "d/*/*.parquet", "d/k*"):
        assert read(f"s3://{s3.bucket}/{url}", storage_options=s3.options) == read(tmp_path / "d")
    scan = open_source(f"s3://{s3.bucket}/d", storage_options=s3.options).scan(["x1"])
    batches_of(scan)
    local = identify(list_files(tmp_path / "d"), ["x1"], None)
    assert [(one.keys, one.footer, one.checksum) for one in scan.files()] == [
        (one.keys, one.footer, one.checksum) for one in local
    ]
    assert identify(from_records(scan.files(), s3.options), ["x1"], None) == scan.files()
    assert (
        sum(batch.n_rows for chunk in scan.chunks for batch in pickle.loads(pickle.dumps(chunk)).read())
        == 20_012
    )
    assert SECRET not in repr((scan.files(), scan.chunks))


def test_ranges_are_merged_and_little_else_is_read(s3, monkeypatch):
    columns = random_columns(80_000, 10)
    url = s3.put("a.parquet", columns, row_group_size=40_000, use_dictionary=False)
    used = ["x1", "x2", "x3", "x7"]
    assert read(url, used, storage_options=s3.options)["x7"] == columns["x7"].tolist()
    assert len(s3.ranges) <= 6
    assert sum(s3.ranges) < 1.05 * 80_000 * 8 * len(used)
    monkeypatch.setattr(row_groups.Projection, "streams", lambda *_: True)
    assert read(url, used, storage_options=s3.options)["x7"] == columns["x7"].tolist()
    assert sum(s3.ranges) < 2 * 1.05 * 80_000 * 8 * len(used)


def test_merging_wastes_little():
    assert ranges.merge_spans([(100, 200), (0, 100), (205, 300), (400, 500)]) == [(0, 300), (400, 500)]


@pytest.mark.parametrize("streams", [False, True])
def test_failures_are_retried_a_bounded_number_of_times(s3, monkeypatch, streams):
    monkeypatch.setattr(row_groups.Projection, "streams", lambda *_: streams)
    columns, answers = random_columns(20_000), iter([True, True, False] * 100)
    url, s3.fails = s3.put("a.parquet", columns), lambda: next(answers)
    assert read(url, ["x0"], storage_options=s3.options)["x0"] == columns["x0"].tolist()
    scan, s3.fails = open_source(url, storage_options=s3.options).scan(["x0"]), lambda: True
    with pytest.raises(DataError, match="Cannot read s3://.*/a.parquet") as caught:
        batches_of(scan)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("n_rows", [10, 20_000])
def test_missing_and_replaced_objects_are_named(s3, n_rows):
    with pytest.raises(DataError, match=f"s3://{s3.bucket}/nothing does not exist"):
        open_source(f"s3://{s3.bucket}/nothing", storage_options=s3.options)
    scan = open_source(s3.put("a.parquet", random_columns(n_rows)), storage_options=s3.options).scan(["x0"])
    s3.put("a.parquet", random_columns(n_rows, seed=1))
    with pytest.raises(DataError, match="a.parquet changed"):
        batches_of(scan)


def test_a_signed_link_is_read_and_not_remembered(s3):
    columns = random_columns(20_000)
    s3.put("a.parquet", columns)
    link = s3.client.generate_presigned_url("get_object", {"Bucket": s3.bucket, "Key": "a.parquet"})
    assert read(link, ["x2"])["x2"] == columns["x2"].tolist()
    assert open_source(link).scan(["x2"]).files()[0].path == f"{s3.url}/{s3.bucket}/a.parquet"
