"""The command line."""

import io
import json
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import streamreg as sr
from streamreg.cli import main

COMMAND = [sys.executable, "-m", "streamreg"]


@pytest.fixture(autouse=True)
def rows(write, tmp_path, monkeypatch):
    """Also in two files of the folder `data`, in the current folder."""
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=200), rng.choice(["a", "b", "c"], 200)
    y = np.exp(x / 2 + (g == "b") + rng.normal(size=200) / 2)
    frame = pd.DataFrame(
        {"x": x, "g": g, "y": y, "hit": rng.random(200) < y / 4, "k": np.arange(200) % 5 + 1}
    )
    frame["day"] = pd.date_range("2020-01-01", periods=200)
    write(frame, "data", files=2)
    monkeypatch.chdir(tmp_path)
    return frame


def run(line, code=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def answer(line):
    return json.loads(run(line + " --json").stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--penalty lasso --folds 4 --rule 1se --seed 3", {"penalty": sr.Lasso(), "cv": sr.CV(4, "1se", 3)}),
        (
            "--penalty elastic-net --alpha 0.3,0.1 --l1-ratio 0.2 --column k --factor x=0 --no-standardize",
            {
                "penalty": sr.ElasticNet([0.3, 0.1], 0.2, factors={"x": 0}, standardize=False),
                "cv": sr.CV(column="k"),
            },
        ),
        ("--penalty best-subset --size 1", {"penalty": sr.BestSubset(1)}),
        ("--weights k --weight-type frequency", {"weights": "k", "weight_type": "frequency"}),
        ("--cluster k", {"cov": sr.Cluster("k")}),
        ("--family tweedie --power 1.5 --offset log(k)", {"family": sr.Tweedie(1.5), "offset": "log(k)"}),
        ("--solver sgd --epochs 2 --batch-size 8 --seed 1", {"solver": sr.SGD(2, batch_size=8, seed=1)}),
    ],
)
def test_flags_are_the_options_of_fit(flags, options):
    printed, model = answer(f"fit y~x+g data {flags}"), sr.fit("y~x+g", "data", **options)
    assert printed["coef"] == model.coef.to_dict()
    assert printed["stats"] == {
        name: value if np.isfinite(value) else None for name, value in model.stats.items()
    }


def test_json_has_null_for_aliased_terms_and_a_map_for_each_class():
    assert answer("fit y~x+I(2*x) data")["coef"]["I(2*x)"] is None
    assert answer("fit k~x data --family multinomial")["coef"]["1"] == {"Intercept": 0, "x": 0}


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("--where 'x >= -0.5' --where \"g in ['a', 'b']\"", "x >= -0.5 and g != 'c'"),
        ("--where \"`g` = 'a' and k not in [1] & hit == true\"", "g == 'a' and k != 1 and hit"),
        ("--where 'day < 2020-02-01 and day > 2020-01-03T12:00'", "'2020-01-03' < day < '2020-02-01'"),
    ],
)
def test_where(rows, where, query):
    assert answer(f"fit y~1 data {where} -o m")["stats"]["n_rows"] == len(rows.query(query))
    assert not answer("update m data")["changed"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("fit y~x data --alpha 1", "--alpha"),
        ("fit y~x data --penalty lasso --l1-ratio 0", "--l1-ratio"),
        ("fit y~x data --penalty lasso --size 1", "--size"),
        ("fit y~x data --penalty lasso --alpha 1 --seed 0", "--seed"),
        ("fit y~x data --penalty lasso --alpha one", "--alpha"),
        ("fit y~x data --folds 5", "--folds"),
        ("fit y~x data --no-standardize", "--standardize"),
        ("fit y~x data --epochs 2", "--epochs"),
        ("fit y~x data --tol 0.1", "--tol"),
        ("fit y~x data --power 1.5", "--power"),
        ("fit y~x data --family tweedie", "--power"),
        ("fit y~x data --cov HC1 --cluster k", "--cov"),
        ("fit y~x data --storage-option hunter2", "KEY=VALUE"),
        ("fit y~x data --nonsense", "--nonsense"),
        ("predict m data --keep x", "--keep"),
        ("plot m cv --where x>1", "--where"),
    ],
)
def test_usage_errors(line, named):
    result = run(line, 2)
    assert named in result.stderr
    assert "hunter2" not in result.stderr
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 2)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("fit y~xx data", "'xx'"),
        ("fit y~x nowhere", "nowhere"),
        ("fit y~x data --where g==a", "quoted"),
        ("fit y~x nowhere -o absent/m.srm", "absent/m.srm"),
        ("fit y~x data -o data", "folder"),
        ("fit y~x data -o data/part-00000.parquet", "Parquet"),
        ("fit I(x>0)~x data --family binomial", "separation"),
        ("summary absent.srm", "absent.srm"),
        ("plot m cv -o cv.doc", ".png"),
    ],
)
def test_user_errors(line, named):
    result = run(line, 1)
    assert named in result.stderr
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)


def test_a_warning_is_one_line(rows, write):
    write(rows.assign(x=rows["x"].shift(50)), "gaps.parquet")
    (line,) = run("fit y~x gaps.parquet").stderr.splitlines()
    assert line.startswith("Warning: 50 rows")


def test_a_saved_model_is_scored(rows):
    assert run("fit y~x+g data -o m").stdout == run("summary m").stdout
    model = sr.load("m")
    assert [row["p_value"] for row in answer("summary m")["table"]] == list(model.table()["p_value"])
    printed = pd.read_csv(io.StringIO(run("predict m data --interval confidence").stdout))
    np.testing.assert_allclose(printed[["fit", "low", "high"]], model.predict(rows, interval="confidence"))
    assert answer("predict m data -o scores --keep k")["n_rows"] == 200
    np.testing.assert_allclose(pd.read_parquet("scores")["prediction"], model.predict(rows))
    assert answer("evaluate m data")["r2"] == pytest.approx(model.stats["r2"])
    assert answer("evaluate m data --by k")["5"]["n_rows"] == 40
    assert "rmse" in run("evaluate m data").stdout
    assert len(run("evaluate m data --by k").stdout.splitlines()) == 7
    assert all(name in run("diagnose m data").stdout for name in answer("diagnose m data"))
    run("plot m coef")
    run("plot m qq data -o qq.svg")
    assert Path("coef.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("qq.svg").read_text()


def test_update_forget_and_merge():
    first, whole = answer("fit y~x+g data/part-00000.parquet -o m"), answer("fit y~x+g data")
    run("fit y~x+g data/part-00001.parquet -o other")
    assert answer("merge m other -o both")["coef"] == pytest.approx(whole["coef"])
    moves = (pd.Series(whole["coef"]) - pd.Series(first["coef"])).abs() / sr.load("m").table()["std_error"]
    assert answer("update m data -o copy")["largest_move"]["std_errors"] == pytest.approx(moves.max())
    said = run("update m data").stdout
    assert "Added 100 rows from 1 file" in said
    assert f"Largest move: {moves.idxmax()}" in said
    stamp = Path("m").stat()
    assert "Nothing new" in run("update m data").stdout
    assert (Path("m").stat().st_mtime_ns, Path("m").stat().st_ino) == (stamp.st_mtime_ns, stamp.st_ino)
    assert "Removed 100 rows" in run("forget m data/part-00001.parquet").stdout
    assert answer("summary m")["coef"] == pytest.approx(first["coef"])


def test_demo():
    printed = run("demo").stdout
    assert all(part in printed for part in ("10 folds", "dep_delay", "nycflights13"))
    assert Path("streamreg-demo-cv.png").read_bytes().startswith(b"\x89PNG")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--penalty" in done.stdout
    assert not {"numpy", "pandas", "pyarrow"} & set(done.stderr.split())


def test_an_interrupt_is_one_word(monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("streamreg.api.fit", interrupted)
    assert run("fit y~x data -o m", 130).stderr.strip() == "Interrupted."
    assert not Path("m").exists()


def test_a_closed_pipe_is_quiet():
    run("fit y~x data -o m")
    with subprocess.Popen([*COMMAND, "summary", "m"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.close()
        assert job.stderr.read() == b""


def test_a_scheduler_runs_the_passes():
    from distributed import LocalCluster

    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        printed = answer(f"fit y~x+g data --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    assert printed["coef"] == pytest.approx(answer("fit y~x+g data")["coef"], rel=1e-10)


def test_an_unreachable_scheduler():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        command = [*COMMAND, "fit", "y~x", "data", "--scheduler", address]
        done = subprocess.run(command, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, address in line) == (1, True)


def test_multinomial_intervals_are_printed_by_class(rows):
    run("fit g~x data --family multinomial -o m")
    printed = answer("predict m data --interval confidence")
    np.testing.assert_allclose(printed["low_b"], sr.load("m").predict(rows, interval="confidence")[:, 1, 1])


def test_remedies_are_flags():
    run("fit y~g data --where \"g != 'c'\" -o m")
    assert "Use --unseen nan or --unseen reference" in run("predict m data", 1).stderr
    assert "such as --penalty ridge" in run("fit I(x>0)~x data --family binomial", 1).stderr
    assert "compared with text" in run("fit y~x data --where \"day > '2020-02-01'\"", 1).stderr


def test_pythons_spellings_are_taken():
    spelled = answer("fit y~x+g data --penalty ElasticNet --alpha 0.1 --l1_ratio 0.2")
    assert spelled == answer("fit y~x+g data --penalty elastic-net --alpha 0.1 --l1-ratio 0.2")


def test_evaluate_offers_and_takes_unweighted(rows, write):
    run("fit 'y ~ x' data --weights k -o m.srm")
    write(rows.drop(columns="k"), "bare.parquet")
    assert "--unweighted" in run("evaluate m.srm bare.parquet", 1).stderr
    assert answer("evaluate m.srm bare.parquet --unweighted")["mean_observed"] == pytest.approx(rows.y.mean())
