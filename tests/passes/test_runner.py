import _thread
import multiprocessing
import operator
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import threadpoolctl
from distributed import Client, LocalCluster

from streamreg import limits
from streamreg.data import batches
from streamreg.data.base import Scan
from streamreg.data.sources import open_source
from streamreg.errors import ClusterError, DataError, LimitError, OptionError
from streamreg.passes.runner import Runner


@dataclass
class Numbers:
    number: int
    count: int
    memory: int

    def read(self, reading=None):
        for _ in range(self.count):
            yield SimpleNamespace(n_rows=1, number=self.number, threads=reading.threads)


class NumberScan(Scan):
    def __init__(self, n_chunks, count=1, memory=0):
        self.columns, self.n_rows = (), n_chunks * count
        self.chunks = [Numbers(number, count, memory) for number in range(n_chunks)]


def names(batches):
    return "".join(str(batch.number) for batch in batches)


def bracket(first, second):
    return f"({first} {second})"


def total(batches):
    return sum(float(np.sum(np.asarray(batch.columns["x"]))) for batch in batches)


def slowly(batches):
    return sum(time.sleep(0.02) or 1 for _ in batches)


def blas_threads(_=None):
    return {one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"}


def fail(batches):
    for batch in batches:
        if batch.number == 1:
            raise DataError("a bad row")
        time.sleep(0.02)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_merge_tree_is_fixed(threads):
    with dask.config.set(num_workers=threads):
        runner = Runner()
        assert runner.run(NumberScan(7), names, bracket) == "(((0 1) (2 3)) ((4 5) 6))"
        assert runner.run(NumberScan(1, count=0), names, bracket) == ""
        assert runner.each(NumberScan(3), lambda n, found: (n, names(found))) == [
            (0, "0"),
            (1, "1"),
            (2, "2"),
        ]
        assert runner.map([("map", 1), [2], "abc"], len) == [2, 1, 3]
        assert (runner.passes, runner.threads) == (3, threads)


def test_few_statistics_are_alive_at_once():
    class Statistic:
        def __init__(self, *_):
            alive.add(self)
            counts.append(len(alive))

    alive, counts = weakref.WeakSet(), []
    with dask.config.set(num_workers=2):
        Runner().run(NumberScan(512), Statistic, Statistic)
    assert max(counts) <= 20


def test_large_chunks_take_turns_and_get_the_spare_cores():
    def reduce(batches):
        return {(threading.get_ident(), batch.threads) for batch in batches}

    with dask.config.set(num_workers=2):
        ((_, cores),) = Runner().run(NumberScan(8, memory=limits.READ_BYTES), reduce, operator.or_)
        assert cores == 2
        assert {cores for _, cores in Runner().run(NumberScan(8), reduce, operator.or_)} == {1}


def test_blas_is_limited_in_overlapping_passes_and_then_restored():
    Runner().map([], len)
    before = blas_threads()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: Runner().run(NumberScan(n), blas_threads, operator.or_), [1, 5, 2, 9] * 2)
        assert list(found) == [{1}] * 8
    assert blas_threads() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_run_passes():
    def check():
        assert Runner().run(NumberScan(3), names, bracket) == "((0 1) 2)"

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("ending", [DataError, KeyboardInterrupt])
def test_an_error_or_an_interrupt_stops_the_other_tasks(ending):
    seen, both = [], threading.Barrier(2)

    def reduce(batches):
        if both.wait(30) == 0:
            raise ending("stop")
        seen.extend(time.sleep(0.01) for _ in batches)

    with dask.config.set(num_workers=2), pytest.raises(ending, match="stop"):
        Runner().run(NumberScan(2, count=10_000), reduce, bracket)
    assert len(seen) < 5000
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("streamreg")]


def test_an_interrupt_does_not_wait_for_a_chunk_to_end():
    seen = []

    def reduce(batches):
        for count, batch in enumerate(batches):
            if (batch.number, count) == (0, 5):
                _thread.interrupt_main()
            seen.append(time.sleep(0.01))

    with pytest.raises(KeyboardInterrupt):
        Runner().run(NumberScan(2, count=2000), reduce, bracket)
    assert len(seen) < 2000


def test_progress_goes_to_stderr_only_when_wanted(capsys):
    Runner().run(NumberScan(2), names, bracket, "quiet")
    runner = Runner(progress=True)
    runner.note("deviance 3")
    runner.run(NumberScan(2), names, bracket, "fitting")
    out, err = capsys.readouterr()
    assert out == "" and "fitting" in err and "deviance 3" in err and "quiet" not in err


def test_an_address_is_not_a_client():
    with pytest.raises(OptionError, match="distributed.Client"):
        Runner("tcp://127.0.0.1:8786")


LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    "silence_logs": 50,
}


@pytest.fixture(scope="module")
def cluster():
    environment = dict(os.environ)
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="800MiB", **LOOPBACK) as cluster:
        yield cluster
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        yield client


def wait_until_idle(client):
    for _ in range(300):
        busy = client.run(lambda dask_worker: len(dask_worker.state.tasks))
        if not any(busy.values()):
            return True
        time.sleep(0.1)
    return False


def test_a_cluster_gives_the_local_answer(client, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(batches, "CHUNK_CELLS", (10_000, 10_000))
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50_000)})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=5000)
    stream = pa.table(frame).to_reader
    for data in (lambda: tmp_path, lambda: frame, lambda: dd.from_pandas(frame, npartitions=3), stream):
        here, there = (open_source(data(), where=[("x", ">", 0)]).scan(["x"]) for _ in range(2))
        expected = Runner().run(here, total, operator.add)
        assert Runner(client, progress=True).run(there, total, operator.add, "summing") == expected
        assert expected == pytest.approx(frame.x[frame.x > 0].sum())
        assert there.files() == here.files()
    assert "summing" in capsys.readouterr().err


def test_the_active_client_and_its_persisted_frames_are_used(cluster):
    with Client(cluster):
        assert os.getpid() not in Runner().each(NumberScan(2), lambda *_: os.getpid())
        frame = dd.from_pandas(pd.DataFrame({"x": [1.0, 2, 3, 4]}), npartitions=2).persist()
        scan = open_source(frame).scan(["x"])
        assert (Runner().run(scan, total, operator.add), scan.peek().n_rows) == (10, 2)


def test_errors_and_interrupts_cancel_cluster_tasks(client):
    with pytest.raises(DataError, match="^a bad row$"):
        Runner(client).run(NumberScan(2, count=10_000), fail, bracket)
    assert wait_until_idle(client)
    runner = Runner(client)
    runner.run(NumberScan(1), names, bracket)
    threading.Timer(1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        runner.run(NumberScan(6, count=10_000), slowly, operator.add)
    assert wait_until_idle(client)


@pytest.mark.parametrize(("n_chunks", "n_tasks"), [(2, 2), (4, 2), (7, 2), (10, 10), (23, 6)])
def test_tasks_are_few_and_evenly_shared_and_keep_the_merge_tree(n_chunks, n_tasks, client):
    runner, scan = Runner(client), NumberScan(n_chunks)
    assert runner.run(scan, names, bracket) == Runner().run(scan, names, bracket)
    assert -(-n_chunks // runner.cluster.span(n_chunks, 0)) == n_tasks
    assert runner.cluster.span(n_chunks, None) == runner.cluster.span(n_chunks, 50 * limits.MB) == 1
    assert len(set(runner.each(scan, lambda *_: os.getpid()))) == 2


def test_worker_memory_sets_the_budget(client):
    assert 50 * limits.MB < Runner(client).statistic_budget < 200 * limits.MB
    with pytest.raises(LimitError, match="limited to 800 MB"):
        Runner(client).run(NumberScan(2, memory=1000 * limits.MB), names, bracket)


def test_another_version_is_named(client):
    def pretend(version):
        import streamreg.version

        streamreg.version.__version__, version = version, streamreg.version.__version__
        return version

    (address, real), *_ = client.run(pretend, "0.0.1", workers=list(client.nthreads())[:1]).items()
    try:
        with pytest.raises(ClusterError, match=f"{address} has streamreg 0.0.1"):
            Runner(client).run(NumberScan(2), names, bracket)
    finally:
        client.run(pretend, real, workers=[address])


def test_a_worker_without_the_package_is_named(client):
    def swap(other):
        from sys import modules

        modules["streamreg.version"], modules[other] = modules.get(other), modules["streamreg.version"]

    client.run(swap, "hidden")
    try:
        with pytest.raises(ClusterError, match="lacks streamreg"):
            Runner(client).run(NumberScan(2), names, bracket)
    finally:
        client.run(swap, "hidden")


def test_paused_workers_do_not_hang_the_job(client):
    def pause_at(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    client.run(pause_at, 0.001)
    try:
        with dask.config.set({"streamreg.patience": 0.5}), pytest.raises(ClusterError, match="paused"):
            Runner(client).run(NumberScan(100, count=20), slowly, operator.add)
    finally:
        client.run(pause_at, 0.8)


@pytest.mark.usefixtures("cluster")  # It restores the environment, which starting a cluster changes.
def test_no_workers():
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"streamreg.patience": 0.5}),
        pytest.raises(ClusterError, match="no workers"),
    ):
        Runner(client).run(NumberScan(2), names, bracket)


def test_a_killed_worker_is_survived_once_and_reported_when_it_recurs(cluster, client, tmp_path):
    def die_once(batches):
        found = names(batches)
        if found == "3" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return found

    assert Runner(client).run(NumberScan(6), die_once, bracket) == "(((0 1) (2 3)) (4 5))"
    cluster.scheduler.allowed_failures = 0
    with pytest.raises(ClusterError, match="Workers died"):
        Runner(client).run(NumberScan(1), lambda _: os._exit(1), bracket)
