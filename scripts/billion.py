"""CV lasso and logistic regression on a folder larger than memory, and on a billion rows.

    python -m scripts.billion FOLDER [--only larger|billion] [--scale 0.01]

"larger" writes distinct rows of 100 columns until they take 1.1 times this machine's memory, so that every
pass reads the disk. "billion" writes 50 million rows of 5 columns, and links each file 20 times. Each fit
runs in a process of its own, and must recover the known coefficients. The data is deleted afterwards.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

import data_gen

FAMILIES = ("gaussian", "binomial")
STANDARD_ERRORS = 5  # How far an estimate may lie from the truth.


def write(spec: data_gen.Spec, folder: Path, copies: int) -> dict[str, Any]:
    """A share of the rows on each core, under the same coefficients."""
    cores = os.cpu_count() or 1
    share = replace(spec, rows=spec.n_rows // cores, files=max(1, spec.files // cores))
    specs = [replace(share, sample=number) for number in range(cores)]
    with ProcessPoolExecutor(cores) as pool:
        truth, *_ = pool.map(data_gen.write, specs, [folder / f"share-{one.sample}" for one in specs])
    for path in list(folder.rglob("*.parquet")):
        for copy in range(1, copies):
            path.with_stem(f"{path.stem}-{copy}").hardlink_to(path)
    return truth


def fit(folder: Path, truth: dict[str, Any], copies: int) -> dict[str, Any]:
    import pandas as pd

    import streamreg as sr

    lasso, began = truth["family"] == "gaussian", time.perf_counter()
    model = sr.fit(truth["formula"], folder, family=truth["family"], penalty=sr.Lasso() if lasso else None)
    seconds, peak = time.perf_counter() - began, peak_megabytes()
    # Copies of a row add no information. The lasso is meant to shrink, so least squares on its sums is held
    # to the truth, and the lasso to that: within a hundredth of the largest coefficient, in standard errors.
    plain = (model.refit(penalty=None) if lasso else model).table()
    known, error = pd.Series(truth["coef"]), plain["std_error"] * copies**0.5
    distance = float(((plain["estimate"] - known).abs() / error).max())
    shrinkage = (model.coef - plain["estimate"]).abs() / error
    near = shrinkage.max() <= max(STANDARD_ERRORS, (known.abs() / error).max() / 100)
    found = {"rows": model.stats["n_rows"], "passes": model.stats["passes"], "seconds": seconds, "peak": peak}
    return found | {"distance": distance, "right": bool(distance <= STANDARD_ERRORS and near)}


def peak_megabytes() -> int:
    """Linux's high-water mark of resident memory. `getrusage` would include the parent's."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) // 1024


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run(name: str, spec: data_gen.Spec, copies: int, parent: Path) -> bool:
    needed = 9 * spec.n_rows * (spec.n_columns + 2)
    if needed > shutil.disk_usage(parent).free:
        sys.exit(f"{name} needs {needed / 1e9:.0f} GB free in {parent}.")
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=parent) as place:
        folder, right = Path(place), True
        truths = write(spec, folder, copies)
        size = sum(path.stat().st_size for path in folder.rglob("*.parquet"))
        print(
            f"{name}: {size / 1e9:.1f} GB in {spec.n_columns} columns, each file {copies} time(s)", flush=True
        )
        for label, truth in zip(("CV lasso", "logistic"), truths.values()):
            found = in_new_process(fit, folder, truth, copies)
            line = "{rows:>15,} rows  {passes} passes {seconds:8.1f} s {peak:5} MB  worst {distance:.1f} SE"
            print(f"  {label:9}{line.format(**found)}  {'ok' if found['right'] else 'WRONG'}", flush=True)
            right &= found["right"]
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where to write the data")
    parser.add_argument("--only", choices=["larger", "billion"])
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the rows, for a trial")
    options, memory = parser.parse_args(), psutil.virtual_memory().total
    larger, distinct = int(1.1 * memory / 808 * options.scale), int(50_000_000 * options.scale)
    cases = {
        "larger": (data_gen.Spec("dense", larger, families=FAMILIES, files=1 + larger // 1_000_000), 1),
        "billion": (
            data_gen.Spec("tall", distinct, 5, families=FAMILIES, files=1 + distinct // 5_000_000),
            20,
        ),
    }
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"{os.cpu_count()} cores, {memory / 1e9:.1f} GB of memory")
    results = [
        run(name, *case, options.folder) for name, case in cases.items() if options.only in (None, name)
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
