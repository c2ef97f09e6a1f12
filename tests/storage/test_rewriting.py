"""A model file is replaced whole or not at all, and never over someone else's change."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamreg as sr
from streamreg.fitting.updating.updates import update
from streamreg.storage.model_file import rewriting
from streamreg.storage.places import RemoteFile
from tests.faults.examples import BASE, error_naming
from tests.object_store import SECRET


@pytest.fixture
def saved(tmp_path):
    sr.fit("y ~ x", BASE).save(tmp_path / "model.srm")
    return tmp_path / "model.srm"


def test_full_disk_leaves_the_old_file(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with error_naming("model.srm", "space", kind=sr.ModelFileError):
        sr.load(saved).update(BASE).save(saved)
    assert sr.load(saved).stats["n_rows"] == 5
    assert os.listdir(saved.parent) == ["model.srm"]


def test_kill_while_writing_leaves_the_old_file_and_no_lock(saved):
    script = (
        "import os, sys, zipfile\n"
        "from streamreg.storage.model_file import rewriting\n"
        "zipfile.ZipFile._write_end_record = lambda self: (self.fp.flush(), os.kill(os.getpid(), 9))\n"
        "with rewriting(sys.argv[1]) as file: file.replace(file.result)"
    )
    before = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before
    add_base(saved)
    assert sr.load(saved).stats["n_rows"] == 10


def add_base(path, **options):
    with rewriting(path, **options) as file:
        file.replace(update(file.result, BASE))


def test_updates_at_once_all_count(saved):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_base, [saved] * 8))
    assert sr.load(saved).stats["n_rows"] == 45


def test_rewrite_refuses_after_a_plain_save(saved):
    with error_naming("model.srm", "again"), rewriting(saved) as file:
        sr.fit("y ~ 1", BASE).save(saved)
        file.replace(file.result)
    assert sr.load(saved).formula == "y ~ 1"


def test_link_and_permissions_are_kept(saved):
    saved.chmod(0o600)
    (link := saved.with_name("current.srm")).symlink_to(saved)
    add_base(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o600
    assert sr.load(saved).stats["n_rows"] == 10


@pytest.mark.parametrize("name", ["absent/model.srm", "."])
def test_bad_destination_is_named(tmp_path, name):
    with error_naming(tmp_path.name, kind=sr.ModelFileError):
        sr.fit("y ~ x", BASE).save(tmp_path / name)


def test_second_of_two_updates_on_an_object_store_is_refused(s3, monkeypatch):
    options, rows = {"storage_options": s3.options}, s3.put("rows.parquet", BASE)
    url = rows.replace("rows.parquet", "model.srm")
    sr.fit("y ~ x", rows, **options).save(url, **options)
    assert not any(SECRET.encode() in content for content in s3.contents().values())
    with error_naming(url, "again"), rewriting(url, **options) as file:
        # The rival writes after the last look at the object, so only the store itself can refuse.
        stamps, stamp = [RemoteFile(url, s3.options).stamp()], RemoteFile.stamp
        add_base(url, **options)
        monkeypatch.setattr(RemoteFile, "stamp", lambda self: stamps.pop() if stamps else stamp(self))
        file.replace(file.result)
    assert sr.load(url, **options).update(rows, **options).stats["n_rows"] == 10


def test_a_model_is_never_saved_over_data(write):
    path = write({"x": [0.0, 1.0, 2.0], "y": [1.0, 3.0, 2.0]})
    model = sr.fit("y ~ x", path)
    with pytest.raises(sr.ModelFileError, match="Parquet"):
        model.save(path)
    assert sr.fit("y ~ x", path).coef.equals(model.coef)
