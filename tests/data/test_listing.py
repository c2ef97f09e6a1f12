import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

from streamreg.data.filesystem import redact
from streamreg.data.listing import from_records, list_files
from streamreg.data.sources import open_source
from streamreg.errors import DataError, StreamregWarning
from tests.data.reading import batches_of, read, write


@pytest.fixture
def years(tmp_path):
    root = tmp_path / "run=7" / "data [1] #%é"
    write(root / "year=2022" / "part-10.parquet", {"y": [3]})
    write(root / "year=2022" / "part-2.parquet", {"y": [1]})
    write(root / "year=2024" / "part-0.parquet", {"y": [5, 7]})
    for marker in ("_SUCCESS", "year=2022/.part-2.parquet.crc"):
        (root / marker).write_text("marker")
    return root


def test_every_way_to_name_a_folder_gives_the_same_rows(years):
    folders = [years / "year=2022", str(years / "year=2024")]
    dataset = ds.dataset(years, partitioning="hive")
    for data in (years, f"file://{years}", f"{years}/*/*.parquet", f"{years}/**", f"{years}/y*", folders):
        assert read(data) == {"y": [1, 3, 5, 7], "year": [2022, 2022, 2024, 2024]}
    assert read(dataset) == {"y": [3, 1, 5, 7], "year": [2022, 2022, 2024, 2024]}
    assert len(list_files(dataset).entries) == 3
    assert read(dataset.filter(pc.field("y") > 3)) == {"y": [5, 7], "year": [2024, 2024]}


def test_keys_above_the_root_count_only_when_named(years):
    assert read(years / "year=2024") == {"y": [5, 7]}
    assert read(list_files(years / "year=2024", keys=["year"])) == {"y": [5, 7], "year": [2024, 2024]}


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["San%20Juan", "__HIVE_DEFAULT_PARTITION__", "a+b%2F"], ["San Juan", None, "a+b/"]),
        (["01234", "1234"], ["01234", "1234"]),
        (["01", "3000000000"], [1, 3_000_000_000]),
        (["1.5", "2"], [1.5, 2.0]),
        (["False", "true"], [False, True]),
        (["2024-01-01"], ["2024-01-01"]),
        (["__HIVE_DEFAULT_PARTITION__"], [None]),
    ],
)
def test_key_types(tmp_path, folders, values):
    for folder in folders:
        write(tmp_path / f"_k={folder}" / "a.parquet", {"y": [1]})
    assert read(tmp_path)["_k"] == values


def test_a_column_in_the_file_wins_over_its_key(tmp_path):
    write(tmp_path / "k=7" / "a.parquet", {"k": ["7"], "y": [1]})
    assert read(tmp_path, where=[("k", "==", "7")]) == {"y": [1], "k": ["7"]}


def test_a_selection_keeps_the_key_types_of_the_listing(tmp_path):
    for key in ("1", "a"):
        write(tmp_path / f"k={key}" / "a.parquet", {"y": [1]})
    listing = list_files(tmp_path)
    assert listing.roots == (str(tmp_path),)
    assert read(listing.select(listing.entries[:1]))["k"] == ["1"]


def test_batches_by_partition(years):
    batches = batches_of(open_source(years).scan(["y"], by_partition=True))
    assert [(batch.partition, batch.n_rows) for batch in batches] == [("year=2022", 2), ("year=2024", 2)]


def test_records_lead_back_to_their_files(years):
    records = open_source(years).scan(["y"]).files()
    assert read(from_records(records)) == read(years)
    (years / "year=2024" / "part-0.parquet").unlink()
    with pytest.raises(DataError, match="part-0.parquet does not exist"):
        from_records(records)


def test_links_are_followed_but_not_in_circles(tmp_path):
    write(tmp_path / "elsewhere" / "a.parquet", {"y": [1]})
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "data")
    assert read(tmp_path / "data") == {"y": [1]}


def test_wrong_inputs_are_named(tmp_path):
    file = write(tmp_path / "good" / "a.parquet", {"y": [1]})
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "cut.parquet").write_bytes(file.read_bytes()[:-20])
    (tmp_path / "good" / "zero.parquet").touch()
    for data, message in [
        (tmp_path / "empty", "no Parquet files in .*empty"),
        (tmp_path / "*.pq", "no Parquet files"),
        (tmp_path / "wrong", "wrong does not exist"),
        (tmp_path / "a.csv", "a.csv is not Parquet. Convert it"),
        (tmp_path / "cut.parquet", "cut.parquet is cut short"),
        (tmp_path / "good", "zero.parquet is cut short"),
        ([file, file], "given twice"),
        ([], "empty"),
        ("", "not a path"),
        (3, "type int"),
        ([pa.table({"y": [1]})], "type list"),
        ("nosuchstore://user:hunter2@bucket/a", "Cannot open nosuchstore://bucket/a"),
    ]:
        with pytest.raises(DataError, match=message):
            open_source(data)


def test_redaction():
    text = "at s3://id:se/cret@bucket/a and https://token@host/b?X-Sig=abc&c=d, with hunter2"
    options = {"client_kwargs": {"aws_secret_access_key": "hunter2", "region_name": "host"}}
    assert redact(text, options) == "at s3://bucket/a and https://host/b with ***"
    for plain in ("abfs://container@account.net/a", "http://127.0.0.1:80/a@b", "s3://b/part-?/year=1"):
        assert redact(plain) == plain


def test_null_among_numeric_keys_is_missing(tmp_path):
    for folder in (tmp_path / "k=1/g=1a", tmp_path / "k=NULL/g=NULL"):
        write(folder / "rows.parquet", {"y": [1.0]})
    assert read(tmp_path, ["k", "g"]) == {"k": [1, None], "g": ["1a", "NULL"]}


def test_a_delta_table_is_not_read_in_silence(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    write(tmp_path / "rows.parquet", {"y": [1.0]})
    with pytest.warns(StreamregWarning, match="Delta table"):
        read(tmp_path, ["y"])
