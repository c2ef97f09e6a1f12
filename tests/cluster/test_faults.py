"""What goes wrong on a cluster: the same answer, or an error that says why, and nothing left behind."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import streamreg as sr
from streamreg import limits
from streamreg.passes.runner import Runner
from tests.cluster.checks import TERMS, assert_idle, assert_same, eventually

LOGIT = {"formula": f"y_binomial ~ {TERMS}", "family": "binomial"}
CONDITIONAL = {"formula": f"y_conditional ~ {TERMS}", "family": "conditional", "strata": "stratum"}


def once(action, when):
    """For `s3.fails`: a request made while `when()` holds waits for the action, and then goes through."""
    first = threading.Lock()

    def hook():
        if when() and first.acquire(blocking=False):
            action()
        return False

    hook.fired = first.locked
    return hook


def after_pass(monkeypatch, label, action):
    """Act once, after the first pass with this label."""
    run, calls = Runner._pass, itertools.count()

    def watched(self, scan, function, merge, name, size):
        result = run(self, scan, function, merge, name, size)
        if name == label and not next(calls):
            action()
        return result

    monkeypatch.setattr(Runner, "_pass", watched)
    return calls


def kill_busiest(cluster):
    worker = max(cluster.scheduler.workers.values(), key=lambda worker: worker.nbytes)
    os.kill(cluster.workers[worker.name].pid, signal.SIGKILL)


def holds(cluster, prefix):
    return any(task.prefix.name == prefix and task.who_has for task in list(cluster.scheduler.tasks.values()))


def test_a_worker_dies_in_a_pass_and_another_joins(s3, url, folder, cluster, client, streamed):
    def replace_worker():
        known = set(cluster.scheduler.workers)
        kill_busiest(cluster)
        eventually(lambda: set(cluster.scheduler.workers) - known)

    s3.fails = once(replace_worker, lambda: holds(cluster, "read") or holds(cluster, "merge"))
    assert_same(
        sr.fit(data=url, **LOGIT, client=client, storage_options=s3.options), sr.fit(data=folder, **LOGIT)
    )
    assert s3.fails.fired()
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_regrouped_rows_are_computed_again_when_their_worker_dies(
    folder, cluster, client, streamed, monkeypatch
):
    def kill():
        assert holds(cluster, "bucket")
        kill_busiest(cluster)

    monkeypatch.setattr(limits, "BUCKET_BYTES", limits.MB // 2)
    expected = sr.fit(data=folder, **CONDITIONAL)
    calls = after_pass(monkeypatch, "fitting", kill)
    assert_same(sr.fit(data=folder, **CONDITIONAL, client=client), expected)
    assert next(calls) > 1
    assert_idle(client)


@pytest.mark.parametrize("job", [LOGIT, CONDITIONAL], ids=["logit", "conditional"])
@pytest.mark.parametrize("damage", ["truncated", "replaced"])
def test_a_file_that_changes_between_passes_is_named(
    damage, job, folder, client, streamed, tmp_path, monkeypatch
):
    first, *_, last = sorted(shutil.copytree(folder, tmp_path / "copy").rglob("*.parquet"))
    content = first.read_bytes() if damage == "replaced" else last.read_bytes()[:50_000]
    after_pass(monkeypatch, "reading", lambda: last.write_bytes(content))
    with pytest.raises(sr.StreamregError, match=last.name):
        sr.fit(data=tmp_path / "copy", **job, client=client)
    assert_idle(client)


def test_a_design_too_wide_for_the_workers_is_refused_before_reading(client, write):
    numbers = write({f"x{j}": [0.0, 1.0] for j in range(2500)})
    before = client.cluster.scheduler.n_tasks
    with pytest.raises(sr.StreamregError, match='MB.*unit="chunk"'):
        sr.fit("x0 ~ .", numbers, penalty=sr.Lasso(), client=client)
    assert client.cluster.scheduler.n_tasks == before


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_too_many_levels_for_the_workers_are_refused_and_kill_none(family, client, write):
    rng, workers = np.random.default_rng(0), set(client.nthreads())
    rows = {name: rng.integers(4500, size=40_000).astype(str) for name in "ab"}
    with pytest.raises(sr.StreamregError, match="MB.*(SGD|fewer|min_count)"):
        sr.fit("y ~ a + b", write(rows | {"y": rng.integers(2, size=40_000)}), family=family, client=client)
    assert set(client.nthreads()) == workers


def test_a_worker_near_its_limit_does_not_hang_the_job(folder, cluster, client):
    def fill(share, dask_worker):
        import psutil

        dask_worker.ballast = None
        free = share * dask_worker.memory_manager.memory_limit - psutil.Process().memory_info().rss
        dask_worker.ballast = np.ones(max(int(free), 0), np.uint8)

    address = min(cluster.scheduler.workers)
    client.run(fill, 0.85, workers=[address])
    try:
        eventually(lambda: cluster.scheduler.workers[address].status.name == "paused")
        assert_same(sr.fit(data=folder, **LOGIT, client=client), sr.fit(data=folder, **LOGIT))
    finally:
        client.run(fill, 0, workers=[address])


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_ctrl_c_cancels_a_job_and_leaves_nothing(command, s3, url, folder, cluster, client, tmp_path):
    """The store holds back a worker's request until the command has ended, so it cannot end by finishing."""
    model, work = tmp_path / "model.srm", tmp_path / "work"
    work.mkdir()
    sr.fit(data=folder, **LOGIT).save(model)
    words = {"fit": [f"y_gaussian ~ {TERMS}", url], "predict": [model, url]}[command]
    words += ["-o", work / "out", "--scheduler", client.scheduler.address]
    settings = {"TMPDIR": str(work), "FSSPEC_S3": json.dumps(s3.options)}
    client.run(use_store, s3.options)
    process = subprocess.Popen(
        [sys.executable, "-m", "streamreg", command, *words],
        env=os.environ | settings,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )

    def interrupt():
        process.send_signal(signal.SIGINT)
        process.wait(30)

    s3.fails = once(interrupt, lambda: cluster.scheduler.tasks)
    try:
        errors = process.communicate(timeout=60)[1].decode()
    finally:
        process.kill()
    assert s3.fails.fired(), errors
    assert process.returncode not in (0, -signal.SIGKILL)
    assert "Traceback" not in errors
    assert_idle(client)
    eventually(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.executing)).values()))
    client.run(use_store, {})
    assert [path for path in work.rglob("*") if path.is_file()] == []


def use_store(options):
    """As a worker started with FSSPEC_S3 in its environment would."""
    import fsspec

    fsspec.config.conf["s3"] = options
