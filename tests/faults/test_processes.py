"""Peak memory, read-only installs, threads and forks. Each runs in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import streamreg as sr
from tests.faults.examples import BASE

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and fork")


def run(script, *arguments, **options):
    """Run a script that prints one JSON value."""
    command = [
        sys.executable,
        "-c",
        f"import json, sys\nimport streamreg as sr\n{script}",
        *map(str, arguments),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


PEAKS = """
import re
from pathlib import Path
from streamreg import limits

limits.READ_BYTES = 16 * limits.MB  # in proportion to the small data

def peak(job):
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    job()
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

out, *sources = sys.argv[1:]
model = sr.fit("y ~ .", sources[0])
model.predict(sources[0], out=f"{out}/warm")
print(json.dumps({
    "fit": [peak(lambda: sr.fit("y ~ .", source)) for source in sources],
    "predict": [peak(lambda: model.predict(source, out=f"{out}/{i}")) for i, source in enumerate(sources)],
}))
"""


@linux_only
def test_gaussian_memory_is_flat_in_rows_and_layout(write, tmp_path):
    rng = np.random.default_rng(0)
    table = pa.table({name: rng.random(6_000_000) for name in ["a", "b", "c", "y"]})
    plain = {"use_dictionary": False, "compression": "none"}
    sources = [
        write(table[:600_000], "data/tenth", files=4, **plain),
        write(table, "data/one-group.parquet", row_group_size=len(table), **plain),
        write(table, "data/small-files", files=600, **plain),
    ]
    try:
        peaks = run(PEAKS, tmp_path / "data", *sources)
    finally:
        shutil.rmtree(tmp_path / "data")
    for job, (tenth, *whole) in peaks.items():
        assert max(whole) <= 1.25 * tenth, (job, peaks)


def test_gaussian_fits_where_nothing_can_be_cached(write, tmp_path):
    # Permissions do not bind root, so a plain file stands wherever a cache folder would go.
    package = tmp_path / "site" / "streamreg"
    shutil.copytree(Path(sr.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    env = {
        name: value for name, value in os.environ.items() if name not in {"NUMBA_CACHE_DIR", "XDG_CACHE_HOME"}
    }
    script = "print(json.dumps([sr.__file__, list(sr.fit('y ~ x', sys.argv[1]).coef)]))"
    imported, coef = run(script, write(BASE), cwd=package.parent, env=env | {"HOME": str(tmp_path / "home")})
    assert Path(imported).parent == package
    assert coef == pytest.approx([1.4, 0.8])


THREADS = """
import threading
from concurrent.futures import ThreadPoolExecutor

together = threading.Barrier(4)

def fit(_):
    together.wait()
    return list(sr.fit("y ~ x", sys.argv[1]).coef)

with ThreadPoolExecutor(4) as pool:
    print(json.dumps(list(pool.map(fit, range(12)))))
"""


def test_gaussian_fits_from_four_threads_at_once(write):
    np.testing.assert_allclose(run(THREADS, write(BASE, files=3)), [[1.4, 0.8]] * 12)


FORK = """
import multiprocessing

def fit(_):
    return list(sr.fit("y ~ x", sys.argv[1]).coef)

before = fit(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    children = pool.map_async(fit, range(2)).get(timeout=60)
print(json.dumps([before, *children, fit(0)]))
"""


@linux_only
def test_gaussian_fits_after_a_fork(write):
    np.testing.assert_allclose(run(FORK, write(BASE, files=3)), [[1.4, 0.8]] * 4)
