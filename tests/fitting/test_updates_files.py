"""No row counts twice, and no changed file is skipped in silence."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from streamreg.data import footers
from tests.faults.examples import error_naming


@pytest.fixture(params=[20, 6_000], ids=["small", "large"])
def rows(request):
    """Small files are hashed whole, and large ones by the columns read."""

    def rows(seed):
        x, y, z = np.random.default_rng(seed).normal(size=(3, request.param))
        return pa.table({"x": x, "y": y, "z": z})

    rows.n = request.param
    return rows


@pytest.fixture
def model(write, rows):
    for day in range(3):
        path = write(rows(day), f"days/{day}.parquet")
    return sr.fit("y ~ x + z", path.parent)


def counts(model, rows):
    return model.stats["n_rows"] / rows.n, len(model.files)


def test_only_new_files_are_opened(model, write, rows, monkeypatch):
    opened, read = [], footers.read_footer
    monkeypatch.setattr(footers, "read_footer", lambda entry: opened.append(entry.path) or read(entry))
    path = write(rows(3), "days/3.parquet")
    updated = model.update(path.parent)
    again = updated.update(path.parent)
    assert (set(opened), updated.stats["passes"], again.stats["passes"]) == ({str(path)}, 1, 0)
    assert counts(again, rows) == (4, 4)


def test_moved_renamed_and_touched_files_are_known(model, tmp_path, write, rows):
    moved = (tmp_path / "days").rename(tmp_path / "moved")
    (moved / "1.parquet").rename(moved / "one.parquet")
    os.utime(moved / "0.parquet", (1, 1))
    write(rows(3), "moved/3.parquet")
    updated = model.update(moved)
    assert counts(updated, rows) == (4, 4)
    assert sorted(updated.files) == sorted(map(str, moved.iterdir()))
    assert counts(updated.forget(shutil.copy(moved / "2.parquet", tmp_path)), rows) == (3, 3)


def test_equal_files_in_one_listing_each_count(model, tmp_path, rows):
    copy = shutil.copy(tmp_path / "days/0.parquet", tmp_path / "days/copy.parquet")
    assert counts(model.update(copy), rows) == (3, 3)
    shutil.copy(copy, tmp_path / "days/again.parquet")
    with pytest.warns(sr.StreamregWarning, match="is a copy of .*0.parquet"):
        assert counts(model.update(copy.parent).update(copy.parent), rows) == (5, 5)
    assert counts(sr.fit("y ~ x", copy.parent).update(copy.parent), rows) == (5, 5)


@pytest.mark.parametrize("folder", ["days", "moved"])
def test_rewritten_file_with_the_same_footer_is_named(model, tmp_path, write, rows, folder):
    (tmp_path / "days").rename(tmp_path / folder)
    y = rows(1)["y"].to_numpy().copy()
    y[[4, 5]] = y[[5, 4]]
    path = write(rows(1).set_column(1, "y", [y]), f"{folder}/1.parquet")
    with error_naming(path, "rewritten"):
        model.update(path.parent)
    with error_naming(path):
        model.forget(path)


def test_compacted_files_are_named(model, tmp_path, write, rows):
    for day in (0, 1):
        (tmp_path / f"days/{day}.parquet").unlink()
    assert counts(model.update(tmp_path / "days"), rows) == (3, 3)
    path = write(pa.concat_tables([rows(0), rows(1)]), "days/early.parquet")
    with error_naming("0.parquet", "early.parquet"):
        model.update(path.parent)
    assert counts(model.update(write(rows(7), "days/7.parquet")), rows) == (4, 4)


def test_partitions(tmp_path, write, rows):
    for month in (1, 2):
        write(rows(0), f"hive/month={month}/0.parquet")
    model = sr.fit("y ~ x + month", tmp_path / "hive", where=[("month", "!=", 9)])
    shutil.rmtree(tmp_path / "hive/month=1")
    for month in (3, 4, 9):
        write(rows(0), f"hive/month={month}/0.parquet")
    model = model.update(tmp_path / "hive", where=[("month", "<", 4)])
    assert counts(model, rows) == (3, 3)
    model = model.update(tmp_path / "hive/month=4").update(tmp_path / "hive")
    assert counts(model, rows) == (4, 4)
    assert counts(model.forget(tmp_path / "hive", where=[("month", ">", 2)]), rows) == (2, 2)


def test_partition_fitted_alone_is_known_from_above(tmp_path, write, rows):
    for month in (1, 2):
        write(rows(month), f"hive/month={month}/0.parquet")
    model = sr.fit("y ~ x", tmp_path / "hive/month=1")
    assert counts(model.update(shutil.copytree(tmp_path / "hive", tmp_path / "copy")), rows) == (2, 2)


def test_models_of_different_partitions_merge(tmp_path, write, rows):
    for month in (1, 2, 3):
        write(rows(month), f"hive/month={month}/0.parquet")
    merged = sr.merge(
        *(sr.fit("y ~ x", tmp_path / "hive", where=[("month", "=", month)]) for month in (1, 2))
    )
    write(rows(4), "hive/month=2/1.parquet")
    assert counts(merged.update(tmp_path / "hive"), rows) == (3, 3)


def test_file_held_in_part(model, tmp_path, write, rows):
    path, positive = write(rows(3), "days/3.parquet", row_group_size=1000), [("x", ">", 0)]
    model.update(path, where=positive).save(tmp_path / "part.srm")
    part = sr.load(tmp_path / "part.srm")
    assert part.update(path.parent, where=positive).stats["n_rows"] == part.stats["n_rows"]
    with error_naming("3.parquet", "where"):
        part.update(path.parent)
    np.testing.assert_allclose(part.forget(path).coef, model.coef, rtol=1e-9)
    less = model.update(path).forget(path, where=[("x", "<=", 0)])
    np.testing.assert_allclose(less.coef, part.coef, rtol=1e-9)
    os.utime(path, (1, 1))
    np.testing.assert_allclose(less.forget(path).coef, model.coef, rtol=1e-9)


def test_files_are_known_after_a_refit(model, tmp_path, write, rows):
    smaller = model.refit(formula="y ~ x").update(write(rows(3).drop_columns("z"), "days/3.parquet"))
    assert counts(smaller.update(shutil.copytree(tmp_path / "days", tmp_path / "copy")), rows) == (4, 4)
    with error_naming("0.parquet"):
        sr.merge(smaller, sr.fit("y ~ x", tmp_path / "copy/0.parquet"))


def test_empty_files_are_nobody_s(write, rows):
    first, second = (write([rows(0)[:0], rows(seed)]) for seed in (1, 2))
    model = sr.fit("y ~ x", first)
    assert (
        counts(model.update(second), rows)[0]
        == counts(sr.merge(model, sr.fit("y ~ x", second)), rows)[0]
        == 2
    )
    write(rows(3), f"{first.name}/part-00000.parquet")
    assert counts(model.update(first), rows) == (2, 2)


def test_rewrite_just_after_a_fit_is_seen(write):
    for _ in range(20):
        model = sr.fit("y ~ 1", write({"y": [1.0, 2, 3]}, "quick.parquet"))
        with error_naming("quick.parquet"):
            model.update(write({"y": [1.0, 3, 2]}, "quick.parquet"))


@pytest.mark.parametrize("pattern", ["days/*.parquet", "d*", "**/*.parquet"])
def test_a_glob_does_not_hide_a_compaction(model, write, rows, tmp_path, pattern):
    shutil.rmtree(tmp_path / "days")
    write(pa.concat_tables(map(rows, range(3))), "days/all.parquet")
    with error_naming("0.parquet", "all.parquet"):
        model.update(tmp_path / pattern)
    write(rows(3), "days/new.parquet")
    assert counts(model.update(tmp_path / "days/n*.parquet"), rows) == (4, 4)


def test_an_empty_update_keeps_robust_standard_errors(rows):
    model = sr.fit("y ~ x", rows(0), cov="HC1")
    assert model.update(rows(0)[:0]).cov.equals(model.cov)
