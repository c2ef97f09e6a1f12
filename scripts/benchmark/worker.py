"""Time one contender at one job in this process: python -m scripts.benchmark.worker REQUEST_JSON."""

import gc
import json
import sys
import warnings
from pathlib import Path
from typing import Any

from scripts.benchmark.clock import Clock
from scripts.benchmark.floors import FLOORS
from scripts.benchmark.grid import GRID
from scripts.benchmark.jobs import JOBS
from scripts.benchmark.task import Contender, Job, Outcome, Task, cached, scaled, warm_up

ALL_JOBS = {job.name: job for job in [*JOBS, *GRID]}


def entrants(job: Job) -> dict[str, Contender]:
    return {
        each.name: each for each in [job.ours, *job.peers, *job.usual, *(FLOORS[name] for name in job.floors)]
    }


def tasks(job: Job, contender: Contender, data: Path, scale: float) -> list[Task]:
    """The warm-up and the real task, with their data written."""
    spec = contender.data or job.data
    return [Task(job, each, cached(each, data)) for each in (warm_up(spec), scaled(spec, scale))]


def measure(contender: Contender, small: Task, task: Task, repeats: int) -> dict[str, Any]:
    for rung in contender.ladder:
        options = {**contender.options, **rung}
        contender.run(small, Clock(), **options)
        clocks = [Clock() for _ in range(1 if contender.once else repeats)]
        for clock in clocks:
            outcome = Outcome()  # free the last one first
            gc.collect()
            outcome = contender.run(task, clock, **options)
        answer = _answer(task, outcome)
        if task.job.goal is None or answer is None or answer[0] <= task.job.goal:
            break
    return {
        "seconds": min(clock.seconds for clock in clocks),
        "peak_mb": clocks[0].peak_mb,
        "passes": outcome.passes,
        "settings": rung,
        "answer": answer,
    }


def _answer(task: Task, outcome: Outcome) -> list[float] | None:
    from scripts.benchmark.answers import answer  # its imports must not count towards the peak

    return answer(task, outcome)


def main(job: str, contender: str, data: str, scale: float, repeats: int, out: str) -> None:
    warnings.simplefilter("ignore")
    chosen = entrants(ALL_JOBS[job])[contender]
    small, task = tasks(ALL_JOBS[job], chosen, Path(data), scale)
    try:
        result = measure(chosen, small, task, repeats)
    except ModuleNotFoundError as error:
        result = {"error": f"missing ({error.name})"}
    Path(out).write_text(json.dumps(result))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
