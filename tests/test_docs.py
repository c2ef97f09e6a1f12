"""The manual's examples run, and its links lead somewhere.

A page's Python blocks share their names, and run in order with its `streamreg` commands, in a folder that
holds what examples/write_flights.py writes. A block after the line `<!-- not run -->` is skipped.
"""

import re
import runpy
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import streamreg as sr
from streamreg.cli import main
from streamreg.families import families
from streamreg.families.base import Family

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ELSEWHERE = re.compile(r"--scheduler|Client\(['\"]|(?<!s3)://")


def steps(page):
    """Each Python block, padded so that tracebacks give the page's lines, and each command's arguments."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        skipped, language, code = block.groups()
        if not skipped and language in ("python", "py"):
            yield "\n" * text.count("\n", 0, block.start(3)) + code
        elif not skipped:
            for line in re.findall(r"^(?:\$ )?streamreg (.*)", code.replace("\\\n", " "), re.MULTILINE):
                yield shlex.split(line, comments=True)


def label(page):
    return page.relative_to(ROOT).as_posix()


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        example("write_flights")
    return folder


@pytest.fixture
def workplace(flights, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(flights, tmp_path / "work"))
    monkeypatch.setattr(Family, "known", dict(families()))  # A page defines a family of its own.
    yield
    plt.close("all")


def bucket(s3):
    """A loopback server stands in for the reader's bucket."""
    s3.put("december/part-0.parquet", pd.read_parquet("december"))
    return {"KEY": s3.options["key"], "SECRET": s3.options["secret"], "ENDPOINT": s3.url, "BUCKET": s3.bucket}


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=label)
def test_page_runs(page, workplace, request):
    names = {"__name__": "__main__"}
    for step in steps(page):
        assert not ELSEWHERE.search(str(step)), "An example that names a host is marked as not run."
        if isinstance(step, list):
            assert "://" not in str(step), "A command with a URL is marked as not run."
            done = CliRunner().invoke(main, step, catch_exceptions=False)
            assert done.exit_code == 0, f"streamreg {shlex.join(step)}\n{done.output}"
            continue
        if "s3://" in step:
            assert "ENDPOINT" in step, "An example with a bucket names its endpoint, or is marked as not run."
            names |= bucket(request.getfixturevalue("s3"))
        exec(compile(step, str(page), "exec"), names)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r'(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]', prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [label(page) for page in PAGES[1:] if f"({label(page)})" not in readme] == []


def test_every_member_of_a_model_is_documented():
    page = (ROOT / "docs" / "models.md").read_text("utf-8")
    assert [name for name in dir(sr.Model) if name[0] != "_" and not re.search(rf"`{name}[`(]", page)] == []


def test_monthly_updates_equal_a_fresh_fit():
    found = example("flight_delays")
    assert found["model"].stats["n_rows"] == 327_346
    assert found["gap"] < 1e-6


def test_monitoring_notices_the_shift_in_defaults():
    report = example("credit_default")["report"]
    assert report.index[report["alert"]].tolist() == [10, 11, 12]


def test_case_control_study_agrees_with_clogit():
    np.testing.assert_allclose(example("case_control")["model"].coef, [1.985876, 1.409012], atol=1e-6)


def test_growth_curve_follows_the_census():
    found = example("logistic_growth")
    known = found["known"]
    np.testing.assert_allclose(found["capacity"] * found["model"].predict(known), known.population, rtol=0.04)
