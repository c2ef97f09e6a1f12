"""Rebuild tests/reference/data and tests/reference/answers with R.

    python scripts/reference/regenerate.py [SCRIPT ...]

Needs R with glmnet, survival, nnet, sandwich, lmtest, MASS, car, statmod and jsonlite.
Name scripts (such as `lm`) to rebuild only their answers.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from tests.reference import datasets  # noqa: E402

SCRIPTS = ["lm", "glm", "multinomial", "conditional", "robust", "diagnose", "glmnet", "glmnet_hard"]


def run(script: str, *arguments: Path) -> None:
    print(script, flush=True)
    subprocess.run(["Rscript", "--vanilla", f"{script}.R", *map(str, arguments)], cwd=HERE, check=True)


def store_data(folder: Path) -> None:
    """Keep R's data sets as Parquet."""
    run("data", folder)
    for path in folder.glob("*.csv"):
        table = pyarrow.csv.read_csv(path)
        target = datasets.FOLDER / f"{path.stem}.parquet"
        pq.write_table(table, target, compression="zstd", store_schema=False)


def export_data(folder: Path) -> None:
    """Hand R the very rows that the tests will load. Arrow's CSV keeps every digit."""
    for name in datasets.names():
        pyarrow.csv.write_csv(datasets.load(name), folder / f"{name}.csv")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        store_data(folder)
        export_data(folder)
        for script in sys.argv[1:] or SCRIPTS:
            run(script, folder, datasets.FOLDER.parent / "answers" / f"{script}.json")


if __name__ == "__main__":
    main()
