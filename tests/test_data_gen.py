import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner

import data_gen
from data_gen import Population, Spec, ordering, population
from data_gen.__main__ import main
from data_gen.families import FAMILIES

SMALL = Spec("mixed", rows=20_000, columns=6, levels=(3, 12))
LOG = sm.families.links.Log()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(population, "BLOCK_VALUES", 24_000)
    monkeypatch.setattr(ordering, "BUCKET_BYTES", 100_000)
    monkeypatch.setattr(ordering, "FAN_OUT", 4)


def frame_and_truth(spec):
    frame = data_gen.table(spec).to_pandas()
    return frame.astype(dict.fromkeys(spec.numbers, float)), Population(spec).truth()["y"]


def assert_recovered(estimates, errors, coef):
    assert set(estimates.index) == set(coef)
    assert ((estimates - pd.Series(coef)) / errors).abs().max() < 4


@pytest.mark.parametrize(
    ("family", "number_type", "reference"),
    [
        *[
            ("gaussian", kind, sm.families.Gaussian())
            for kind in ("float32", "integer", "boolean", "decimal")
        ],
        ("binomial", "float64", sm.families.Binomial()),
        ("poisson", "float64", sm.families.Poisson()),
        ("gamma", "float64", sm.families.Gamma(LOG)),
        ("tweedie", "float64", sm.families.Tweedie(LOG, var_power=1.5)),
    ],
)
def test_statsmodels_recovers_the_truth(family, number_type, reference):
    frame, truth = frame_and_truth(replace(SMALL, families=(family,), number_type=number_type))
    fit = smf.glm(truth["formula"], frame, family=reference).fit()
    assert_recovered(fit.params, fit.bse, truth["coef"])
    assert fit.scale == pytest.approx(truth.get("dispersion", 1), rel=0.05)


def test_multinomial_truth_is_relative_to_the_first_class():
    frame, truth = frame_and_truth(replace(SMALL, levels=(3,), families=("multinomial",)))
    fit = smf.mnlogit(truth["formula"], frame).fit(disp=False)
    assert list(truth["coef"]) == ["1", "2", "3", "4"]
    for k, coef in enumerate(truth["coef"].values()):
        assert_recovered(fit.params[k], fit.bse[k], coef)


@pytest.mark.parametrize(("cases", "controls"), [(1, 1), (1, 3), (2, 2), (3, 1)])
def test_matched_sets_follow_the_exact_conditional_likelihood(cases, controls):
    spec, sets = Spec("matched", cases=cases, controls=controls), 40_000
    eta = np.array([0.3, -1.0, 1.2, 0.0])[: spec.set_size]
    drawn = FAMILIES["conditional"].draw(np.tile(eta, sets)[None], spec, np.random.default_rng(0))
    drawn = drawn.reshape(sets, -1)
    choices = [list(choice) for choice in combinations(range(spec.set_size), cases)]
    weights = np.exp([eta[choice].sum() for choice in choices])
    assert (drawn.sum(axis=1) == cases).all()
    seen = [drawn[:, choice].all(axis=1).mean() for choice in choices]
    assert seen == pytest.approx(weights / weights.sum(), abs=0.01)


def test_pairs_recover_the_truth():
    spec = Spec("matched", rows=20_000, controls=1)
    frame, truth = frame_and_truth(spec)
    first, second = (frame[start::2].set_index("stratum") for start in (0, 1))
    fit = sm.Logit(first["y"], (first - second)[spec.numbers]).fit(disp=False)
    assert_recovered(fit.params, fit.bse, truth["coef"])


@pytest.mark.parametrize(
    ("layout", "groups"),
    [
        ({"row_group_size": 7_000, "codec": "zstd"}, [3]),
        ({"row_group_size": 0, "files": 2}, [1, 1]),
        ({"files": 7, "partitions": 3}, [1] * 7),
    ],
)
def test_layout_leaves_the_rows_alone(tmp_path, layout, groups):
    spec = replace(SMALL, **layout)
    truth = data_gen.write(spec, tmp_path)
    files = [pq.ParquetFile(path) for path in sorted(tmp_path.rglob("*.parquet"))]
    assert [file.num_row_groups for file in files] == groups
    assert files[0].metadata.row_group(0).column(0).compression == spec.codec.upper()
    assert len(list(tmp_path.glob("part=*"))) == spec.partitions
    assert pa.concat_tables(file.read() for file in files).equals(data_gen.table(SMALL))
    assert json.loads((tmp_path / "_truth.json").read_text())["targets"] == truth


@pytest.mark.parametrize("family", ["gaussian", "binomial", "tweedie"])
def test_sorting_keeps_the_rows_and_leaves_no_spill(tmp_path, family):
    spec = replace(SMALL, families=(family,))
    data_gen.write(replace(spec, order="sorted"), tmp_path)
    rows = pq.read_table(tmp_path)
    assert (np.diff(rows["y"].to_numpy()) >= 0).all()
    assert rows.sort_by("x0").equals(data_gen.table(spec).sort_by("x0"))
    assert [path.name for path in tmp_path.glob("_*")] == ["_truth.json"]


def test_scattered_sets_stay_whole():
    frame = data_gen.table(Spec("matched", rows=5_000, cases=2, controls=3, order="scattered")).to_pandas()
    assert (frame.groupby("stratum")["y"].agg(["size", "sum"]) == [5, 2]).all(axis=None)
    assert (frame["stratum"].diff() == 0).mean() < 0.01


def test_shares_of_nulls_and_events_and_the_correlation():
    spec = replace(SMALL, rows=100_000, families=("binomial",), nulls=0.1, event_rate=0.01)
    frame, _ = frame_and_truth(spec)
    assert frame.isna().any(axis=1).mean() == pytest.approx(0.1, rel=0.05)
    assert frame["y"].mean() == pytest.approx(0.01, rel=0.15)
    assert frame["x2"].corr(frame["x3"]) == pytest.approx(0.5, abs=0.01)


def test_seed_sample_and_extra_targets():
    both = data_gen.table(replace(SMALL, families=("binomial", "gaussian")))
    assert both["y_gaussian"].equals(data_gen.table(SMALL)["y"])
    assert not both["x0"].equals(data_gen.table(replace(SMALL, sample=1))["x0"])
    assert Population(replace(SMALL, sample=1)).truth() == Population(SMALL).truth()
    assert Population(replace(SMALL, seed=1)).truth() != Population(SMALL).truth()


def test_command_line_writes_once_and_explains_mistakes(tmp_path):
    arguments = ["tall", str(tmp_path), "--rows", "100", "--family", "poisson", "--family", "gamma"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert pq.read_table(tmp_path).column_names[-2:] == ["y_poisson", "y_gamma"]
    assert "is not empty" in CliRunner().invoke(main, arguments).output
    assert "multiple of 5" in CliRunner().invoke(main, ["matched", str(tmp_path), "--rows", "12"]).output
