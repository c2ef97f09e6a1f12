"""What limits a pass on a large cluster: work for each chunk, the bytes of its statistic, and the scheduler.

    python -m scripts.scaling [--chunks 100000]

Times are CPU seconds of each process, so other load on the machine matters little. The graph runs on a
cluster on loopback, whose scheduler has a process of its own. Its chunks are real ones, which read nothing.
"""

import argparse
import json
import operator
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import psutil

import data_gen
import streamreg as sr
from streamreg import limits
from streamreg.data import batches
from streamreg.data.base import Reading
from streamreg.data.sources import open_source
from streamreg.passes import tasks
from streamreg.passes.runner import Runner

SHAPES = {"tall": 1_000_000, "dense": 250_000, "mixed": 500_000, "wide": 16_000}  # Rows in the trial.
JOBS: dict[str, dict[str, Any]] = {
    "least squares": {},
    "CV lasso": {"penalty": sr.Lasso()},
    "logistic": {"family": "binomial"},
}


def measure_passes(folder: Path, formula: str, options: dict[str, Any]) -> list[str]:
    """For each pass of a fit on one chunk: CPU time scaled to a full chunk, bytes each way, and a merge."""
    run_chunk, rows = tasks.run_chunk, []

    def timed(job: tasks.Job, number: int, chunk: Any, needed: Any = None) -> tasks.Outcome:
        run_chunk(job, number, chunk, needed)  # Compiles, and warms the page cache.
        began = time.process_time()
        statistic, receipt = outcome = run_chunk(job, number, chunk, needed)
        read = time.process_time()
        job.merge(statistic, statistic)
        merging = time.process_time() - read
        full = batches.CHUNK_CELLS[1] / len(chunk.plan.selection.columns) / receipt.n_rows
        sent, back = (len(cloudpickle.dumps(one)) / 1e6 for one in (job.function, statistic))
        rows.append(f"{(read - began) * full:.2f} s | {sent:.3f} MB | {back:.3f} MB | {merging * 1e3:.1f} ms")
        return outcome

    with (
        mock.patch.object(tasks, "run_chunk", timed),
        mock.patch.object(batches, "chunk_rows", lambda *_: 2**40),
        mock.patch.object(limits, "KEEP_BYTES", 0),
        mock.patch.object(Runner, "threads", 1),
    ):
        sr.fit(formula, folder, **options)
    return rows


def statistics(parent: Path) -> None:
    print(
        "| Shape | Job, last pass | CPU for a full chunk | Sent | Statistic | One merge |\n"
        + "|---" * 6
        + "|"
    )
    for shape, n_rows in SHAPES.items():
        truth = data_gen.write(
            data_gen.Spec(shape, n_rows, families=("gaussian", "binomial")), parent / shape
        )
        for job, options in JOBS.items():
            formula = truth[f"y_{options.get('family', 'gaussian')}"]["formula"]
            if shape == "wide" and "family" in options:  # The trial has too few rows for its sample.
                continue
            print(f"| {shape} | {job} | {measure_passes(parent / shape, formula, options)[-1]} |", flush=True)


@dataclass(frozen=True)
class Unread:
    """A chunk that travels like a real one, and has no rows."""

    chunk: Any
    memory: int = 0

    def read(self, reading: Reading | None = None) -> Iterator[Any]:
        return iter(())


@contextmanager
def started(*words: str) -> Iterator[psutil.Process]:
    command = [
        sys.executable,
        "-m",
        "dask",
        *words,
        "--host",
        "127.0.0.1",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def graph(parent: Path, count: int) -> None:
    from distributed import Client

    scan, address = open_source(parent / "tall").scan(["x0", "x1"]), str(parent / "scheduler.json")
    real = pickle.dumps(scan.chunks[0])
    scan.chunks = [Unread(pickle.loads(real)) for _ in range(count)]
    with ExitStack() as stack:
        scheduler = stack.enter_context(started("scheduler", "--port", "0", "--scheduler-file", address))
        one = ("worker", "--scheduler-file", address, "--nthreads", "1", "--no-nanny")
        workers = [stack.enter_context(started(*one)) for _ in range(2)]
        client = stack.enter_context(Client(scheduler_file=address))
        client.wait_for_workers(2)
        roles = {"client": [psutil.Process()], "scheduler": [scheduler], "workers": workers}

        def cpu() -> dict[str, float]:
            return {role: sum(sum(one.cpu_times()[:2]) for one in some) for role, some in roles.items()}

        before, began = cpu(), time.perf_counter()
        assert Runner(client).run(scan, lambda _: 1, operator.add) == count
        used = {role: seconds - before[role] for role, seconds in cpu().items()}
        print(f"\n{count:,} chunks of {len(real):,} bytes each: {time.perf_counter() - began:.0f} s in all")
        print(
            "CPU ms for each chunk:",
            json.dumps({role: round(s / count * 1e3, 3) for role, s in used.items()}),
        )
        print(f"Scheduler memory at the end: {scheduler.memory_info().rss / 1e6:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--only", choices=["statistics", "graph"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="streamreg-") as folder:
        if options.only == "graph":
            data_gen.write(data_gen.Spec("tall", 250_000), Path(folder, "tall"))
        else:
            statistics(Path(folder))
        if options.only != "statistics":
            graph(Path(folder), options.chunks)


if __name__ == "__main__":
    main()
