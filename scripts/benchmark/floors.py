"""What no fit can beat: decoding the used columns on two threads, and adding one X'X to that."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from scripts.benchmark.clock import Clock
from scripts.benchmark.task import Contender, Outcome, Task

THREADS = 2
TILE_ROWS = 2_048


def decode(task: Task, clock: Clock, syrk: bool = False) -> Outcome:
    tile = np.asfortranarray(np.random.default_rng(0).random((TILE_ROWS, task.spec.n_columns + 1)))
    files = task.files

    def share(thread: int) -> None:
        by_file = len(files) >= 4 * THREADS
        for path in files[thread::THREADS] if by_file else files:
            file = pq.ParquetFile(path, read_dictionary=task.spec.texts)
            pieces = [(group, name) for name in task.columns for group in range(file.num_row_groups)]
            for group, name in sorted(pieces if by_file else pieces[thread::THREADS]):
                file.read_row_group(group, [name], use_threads=False)
        for _ in range(round(task.spec.n_rows / THREADS / TILE_ROWS) if syrk else 0):
            tile.T @ tile  # NumPy calls syrk for this, without the GIL

    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool, clock:
        list(pool.map(share, range(THREADS)))
    return Outcome()


FLOORS = {"decode": Contender("decode", decode), "syrk": Contender("syrk", decode, {"syrk": True})}
