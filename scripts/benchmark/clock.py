"""Time and peak resident memory of one stretch of work (Linux)."""

import re
from pathlib import Path
from time import perf_counter

import psutil


class Clock:
    """The peak is the sum of VmHWM over this process and its living children, in units of 2**20 bytes."""

    seconds = 0.0
    peak_mb = 0.0

    def __enter__(self) -> None:
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak of the set-up
        self._start = perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds = perf_counter() - self._start
        me = psutil.Process()
        self.peak_mb = sum(_peak_mb(process.pid) for process in [me, *me.children(recursive=True)])


def _peak_mb(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0
