"""Run a contender in a process of its own, from a clean environment, within limits of time and memory."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import psutil

from scripts.benchmark.task import Contender, Job

ROOT = Path(__file__).resolve().parents[2]
TUNING = ("OPENBLAS_", "OMP_", "MKL_", "MALLOC_", "NUMBA_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Runner:
    data: Path
    scale: float
    repeats: int
    timeout: float
    memory_gb: float
    peer_python: str

    def run(self, job: Job, contender: Contender) -> dict[str, Any]:
        """The contender's measurements, or an `error`. What it printed is kept in the data folder's logs."""
        log = self.data / "logs" / f"{job.name} {contender.name}.log"
        log.parent.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=self.data) as folder, log.open("w") as printed:
            out = Path(folder, "result.json")
            request: dict[str, Any] = {"job": job.name, "contender": contender.name, "out": str(out)}
            request |= {"data": str(self.data), "scale": self.scale, "repeats": self.repeats}
            python = sys.executable if contender.is_streamreg else self.peer_python
            process = subprocess.Popen(
                [python, "-m", "scripts.benchmark.worker", json.dumps(request)],
                cwd=ROOT,
                env=_environment(folder),
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                start_new_session=True,
            )
            stopped = self._watch(process)
            if out.exists():
                return dict(json.loads(out.read_text()))
        return {"error": stopped or f"failed: {_last_error(log)}"}

    def _watch(self, process: "subprocess.Popen[bytes]") -> str | None:
        deadline = monotonic() + self.timeout
        try:
            while monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
                    return None
                if _resident_gb(process.pid) > self.memory_gb:
                    return f"over {self.memory_gb:g} GB"
            return f"over {self.timeout:g} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _environment(temporary: str) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(TUNING)}
    return kept | {"TMPDIR": temporary, "SPARK_LOCAL_IP": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}


def _resident_gb(pid: int) -> float:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return float(
            sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]) / 2**30
        )
    return 0.0


def _last_error(log: Path) -> str:
    lines = [line for line in log.read_text(errors="replace").splitlines() if "Error" in line]
    return lines[-1][:160] if lines else f"see {log}"
