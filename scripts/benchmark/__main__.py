"""python -m scripts.benchmark [JOB]..."""

import json
import signal
import sys
from fnmatch import fnmatch
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import click
import psutil
from filelock import FileLock

from scripts.benchmark import report
from scripts.benchmark.jobs import JOBS
from scripts.benchmark.runner import Runner
from scripts.benchmark.task import Job
from scripts.benchmark.worker import ALL_JOBS, entrants, tasks

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("patterns", metavar="[JOB]...", nargs=-1)
@click.option("--list", "action", flag_value="list", help="List the jobs and their peers.")
@click.option("--generate", "action", flag_value="generate", help="Only write the data.")
@click.option("--report", "action", flag_value="report", help="Only print the stored results.")
@click.option(
    "--only", metavar="NAME", help="Run contenders whose name starts so, or `peers`; reuse the rest."
)
@click.option(
    "--data", type=FOLDER, default=Path(gettempdir(), "streamreg-benchmark"), help="Data and results."
)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the rows.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Best of this many; slow peers run once.")
@click.option("--timeout", default=1800.0, help="Seconds for one contender.")
@click.option(
    "--memory-gb", default=round(0.75 * psutil.virtual_memory().total / 2**30, 1), help="Cap on each."
)
@click.option("--peer-python", default=sys.executable, help="The Python that has the peers.")
def main(patterns: tuple[str, ...], action: str | None, only: str | None, **options: Any) -> None:
    """Time streamreg beside its peers, from Parquet on disk to a fitted model, and print a Markdown table.

    JOB is a name or a glob; the default is all but 'grid-*'. Exits with 1 when a target is missed.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running contender is stopped too
    jobs, runner = _select(patterns), Runner(**options)
    if action == "list":
        for job in jobs:
            click.echo(f"{job.name:34} {'; '.join(peer.name for peer in job.peers)}")
    elif action == "generate":
        for job in jobs:
            for contender in entrants(job).values():
                tasks(job, contender, runner.data, runner.scale)
    else:
        click.echo(report.HEADER)
        met = [_benchmark(job, runner, [] if action == "report" else _chosen(job, only)) for job in jobs]
        if only or action:
            click.echo(f"\n{report.STORED}")
        sys.exit(not all(met))


def _select(patterns: tuple[str, ...]) -> list[Job]:
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in ALL_JOBS):
            raise click.UsageError(f"no job matches {pattern!r}: see --list '*'")
    return [job for name, job in ALL_JOBS.items() if any(fnmatch(name, each) for each in patterns)] or JOBS


def _chosen(job: Job, only: str | None) -> list[str]:
    if only == "peers":
        return [name for name, each in entrants(job).items() if not each.is_streamreg]
    return [name for name in entrants(job) if name.startswith(only or "")]


def _benchmark(job: Job, runner: Runner, names: list[str]) -> bool:
    store, key = runner.data / "results.json", f"{job.name} at scale {runner.scale:g}"
    for name in names:
        contender = entrants(job)[name]
        tasks(job, contender, runner.data, runner.scale)
        _store(store, key, name, runner.run(job, contender))
    line, met = report.row(job, _load(store).get(key, {}), set(names))
    click.echo(line)
    return met


def _load(path: Path) -> dict[str, report.Results]:
    return json.loads(path.read_text()) if path.exists() else {}


def _store(path: Path, key: str, name: str, result: dict[str, Any]) -> None:
    with FileLock(path.with_suffix(".lock")):
        stored = _load(path)
        stored.setdefault(key, {})[name] = result
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps(stored))
        draft.replace(path)


if __name__ == "__main__":
    main()
