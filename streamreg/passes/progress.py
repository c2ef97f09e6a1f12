"""The progress bar of a pass, on stderr."""

import sys
import threading
from typing import Any


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook."""
    stream = sys.stderr
    return stream is not None and (type(stream).__module__.startswith("ipykernel") or stream.isatty())


class Bar:
    """Counts rows, or chunks where the number of rows is not known. Any thread may advance it."""

    def __init__(self, label: str, total: int | None, unit: str, note: str, delay: float) -> None:
        from tqdm import tqdm

        self._lock = threading.Lock()
        self._bar: Any = tqdm(
            desc=label,
            total=total,
            unit=f" {unit}",
            unit_scale=unit == "rows",
            postfix=note or None,
            file=sys.stderr,
            leave=False,
            delay=delay,
            dynamic_ncols=True,
        )

    def advance(self, count: int) -> None:
        with self._lock:
            self._bar.update(count)

    def note(self, text: str) -> None:
        self._bar.set_postfix_str(text, refresh=False)

    def close(self) -> None:
        self._bar.close()
