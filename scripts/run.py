"""Set up a virtual environment with nothing but Python, and run something in it.

    python3 scripts/run.py demo [ARGUMENTS]    fit a cross-validated lasso to real flights
    python3 scripts/run.py test [ARGUMENTS]    run the tests; arguments go to pytest
    python3 scripts/run.py lint                check style, types and layers

The environment is .venv in the checkout, or the folder that STREAMREG_VENV names.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = Path(os.environ.get("STREAMREG_VENV") or ROOT / ".venv").resolve()
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")


def call(*command: object, folder: Path = ROOT) -> None:
    """Exit with the command's status if it fails."""
    if status := subprocess.call(list(map(str, command)), cwd=folder):
        sys.exit(status)


def install(extra: str = "") -> None:
    """Once for each extra and each version of pyproject.toml."""
    version = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    stamp = VENV / f"installed-{extra}-{version}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}. This takes a minute or two, once.", file=sys.stderr, flush=True)
    if not any(PROGRAMS.glob("pip*")):
        call(sys.executable, "-m", "venv", VENV)
    target = f".[{extra}]" if extra else "."
    call(PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", target)
    stamp.touch()


def demo(*arguments: str) -> None:
    install()
    call(PROGRAMS / "streamreg", "demo", *arguments, folder=Path.cwd())


def test(*arguments: str) -> None:
    install("test")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    call(PROGRAMS / "python", "-m", "pytest", "-n", "2", *arguments)


def lint(*arguments: str) -> None:
    install("dev")
    call(PROGRAMS / "ruff", "check", *arguments)
    call(PROGRAMS / "ruff", "format", "--check", *arguments)
    call(PROGRAMS / "mypy", "--strict", "streamreg")
    call(PROGRAMS / "lint-imports")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (demo, test, lint)}
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"streamreg needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    try:
        jobs[sys.argv[1]](*sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(130)
