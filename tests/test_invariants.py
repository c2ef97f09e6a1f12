"""Properties that every family and penalty must have, on seeded data."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit, softmax

import streamreg as sr
from streamreg import limits
from streamreg.data import batches

FAMILIES = [
    "gaussian",
    "binomial",
    "poisson",
    "gamma",
    "tweedie",
    "multinomial",
    "conditional",
    "inverse_gaussian",
]
PENALTIES = {
    "plain": lambda: None,
    "lasso": lambda: sr.Lasso([0.05, 0.01, 0.002]),
    "ridge": lambda: sr.Ridge([1, 0.1, 0.01]),
    "elastic_net": lambda: sr.ElasticNet([0.1, 0.02, 0.004], l1_ratio=0.4),
    "subset": lambda: sr.BestSubset(2),
}
SHRINKING = ["lasso", "ridge", "elastic_net"]
FORMULA = "y ~ x + z + k + g"
ROWS, STRATUM = 600, 4


def over(penalties=PENALTIES):
    """Parametrise over every family with each of these penalties."""
    groups = {"gaussian": "", "multinomial": "", "conditional": ""}
    pairs = itertools.product(FAMILIES, penalties)
    chosen = [pytest.param(f, p, id=f"{groups.get(f, 'glm_')}{f}-{p}") for f, p in pairs]
    return pytest.mark.parametrize(("family", "penalty"), chosen)


def draw(family, link, rng):
    n = len(link)
    if family == "conditional":
        utility = (link + rng.gumbel(size=n)).reshape(-1, STRATUM)
        return (utility == utility.max(axis=1, keepdims=True)).ravel().astype(int)
    return {
        "gaussian": link + rng.normal(size=n),
        "binomial": (rng.logistic(size=n) < link).astype(int),
        "poisson": rng.poisson(np.exp(link)),
        "gamma": rng.gamma(2, np.exp(link) / 2),
        "tweedie": rng.gamma(rng.poisson(2 * np.exp(link / 2)), np.exp(link / 2) / 2),
        "multinomial": np.array(list("uvw"))[
            np.argmax(np.outer(link, [0, 1, -1]) + rng.gumbel(size=(n, 3)), 1)
        ],
        "inverse_gaussian": rng.wald(np.exp(link), 4),
    }[family]


@cache
def table_for(family, n=ROWS):
    """Numbers are multiples of 1/64, so that adding 1.7e12 to them is exact."""
    rng = np.random.default_rng(FAMILIES.index(family))
    x, noise = np.round(64 * rng.normal(size=(2, n))) / 64
    z, k, g = noise + x / 2, rng.integers(5, size=n), rng.choice(list("abc"), n, p=[0.5, 0.3, 0.2])
    y = draw(family, 0.6 * x - 0.4 * z + 0.03 * k + 0.3 * (g == "b") + 0.1 * x * (z + (g == "c")), rng)
    stratum = np.arange(n) // STRATUM
    columns = {"x": x, "z": z, "k": k, "g": g, "y": y, "set": stratum, "fold": stratum % 3}
    return pa.table(columns | {"w": rng.uniform(0.2, 3, n), "o": rng.normal(0, 0.2, n)})


def family_options(family):
    special = {"tweedie": {"family": sr.Tweedie(1.5)}, "conditional": {"family": family, "strata": "set"}}
    return special.get(family, {"family": family})


def fit(family, penalty, data, formula=FORMULA):
    cv = {"cv": sr.CV(column="fold")} if penalty in SHRINKING else {}
    return sr.fit(formula, data, penalty=PENALTIES[penalty](), **family_options(family), **cv)


@cache
def usual_fit(family, penalty, formula=FORMULA):
    """The fit that the others must equal: one Arrow table, kept in memory whichever test asks first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "KEEP_BYTES", 64 * limits.MB)
        return fit(family, penalty, table_for(family), formula)


def tolerance(family, penalty):
    """The promised accuracy in these data's units, where a standard error is about 0.05."""
    if family == "gaussian":
        return 1e-7 if penalty == "plain" else 1e-6
    return 5e-4 if penalty in SHRINKING else 5e-6


def assert_same_model(model, family, penalty):
    usual, atol = usual_fit(family, penalty), tolerance(family, penalty)
    assert model.stats["n_rows"] == usual.stats["n_rows"]
    if penalty in SHRINKING:
        pd.testing.assert_frame_equal(model.path, usual.path, rtol=0, atol=atol)
        share = 1e-3 if family == "gaussian" else 0.02
        assert ((model.cv["mean"] - usual.cv["mean"]).abs() <= share * usual.cv["std_error"]).all()
    else:
        pd.testing.assert_frame_equal(pd.DataFrame(model.coef), pd.DataFrame(usual.coef), rtol=0, atol=atol)
    if penalty == "plain":
        relative = 1e-7 if family == "gaussian" else 1e-4
        np.testing.assert_allclose(model.table()["std_error"], usual.table()["std_error"], rtol=relative)


@over()
def test_layout_changes_nothing(write, budget, family, penalty):
    """Rows are shuffled and cut at random, one file is empty, and each has its own order of columns."""
    rng = np.random.default_rng([FAMILIES.index(family), list(PENALTIES).index(penalty), len(budget)])
    table = table_for(family).take(rng.permutation(ROWS))
    cuts = [0, 0, 1, *sorted(rng.integers(1, ROWS, size=3)), ROWS]
    parts = [table[a:b].select(rng.permutation(table.column_names)) for a, b in itertools.pairwise(cuts)]
    folder = write(parts, row_group_size=int(rng.integers(40, 200)))
    assert_same_model(fit(family, penalty, folder), family, penalty)


@pytest.mark.filterwarnings("ignore::streamreg.StreamregWarning")
@pytest.mark.parametrize("source", ["files", "stream"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
def test_tiny_batches_change_nothing(write, budget, monkeypatch, family, source):
    """With every kind of term, and gaps. Sorting by level leaves most batches without most levels."""
    rng = np.random.default_rng([FAMILIES.index(family), len(source), len(budget)])
    frame = table_for(family).to_pandas().sort_values(["g", "k"], ignore_index=True)
    for name in ("x", "g", "w"):
        frame[name] = frame[name].mask(rng.random(ROWS) < 0.05)
    table = pa.table(frame.assign(w=frame.w.round(), rare=frame["set"] % 40 // 9))
    formula = "y ~ x * C(g, missing=True) + bin(z, 3) + C(rare, min_count=100) + log1p(k):z"
    options = {"family": family, "weights": "w", "weight_type": "frequency", "cov": "HC1"}
    whole = sr.fit(formula, table, **options)
    expected = whole.predict(table)

    monkeypatch.setattr(batches, "CHUNK_CELLS", (400, 400))
    monkeypatch.setattr(batches, "FEW_ROWS", 1)
    size = int(rng.integers(5, 30))
    folder = write(table, files=4, row_group_size=size)
    stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(size))
    model = sr.fit(formula, folder if source == "files" else stream, **options)
    assert (model.bins, model.stats["n_dropped"]) == (whole.bins, whole.stats["n_dropped"])
    close = 1e-9 if family == "gaussian" else 1e-4
    columns = ["estimate", "std_error"]
    pd.testing.assert_frame_equal(model.table()[columns], whole.table()[columns], rtol=close, atol=close / 10)
    np.testing.assert_allclose(whole.predict(folder), expected, rtol=1e-12)


def as_source(kind, table, write):
    if kind == "pandas":
        return table.to_pandas().astype({"g": "category"})
    if kind == "polars":
        return pytest.importorskip("polars").from_arrow(table)
    if kind == "stream":
        return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(170))
    if kind == "duckdb":
        return pytest.importorskip("duckdb").connect().from_arrow(table)
    if kind == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(table.to_pandas(), npartitions=3)
    return pytest.importorskip("pyarrow.dataset").dataset(write(table, files=2))


@pytest.mark.parametrize("kind", ["pandas", "polars", "stream", "duckdb", "dask", "dataset"])
@over(["plain", "lasso"])
def test_kind_of_source_changes_nothing(write, streamed, family, penalty, kind):
    assert_same_model(fit(family, penalty, as_source(kind, table_for(family), write)), family, penalty)


def write_with(writer, table, path):
    frame = table.to_pandas()
    if writer == "pandas":
        frame.sample(frac=1, random_state=0).to_parquet(path)  # stores an index column
    elif writer == "pandas_categorical":
        frame.astype({"g": pd.CategoricalDtype(["c", "unused", "a", "b"]), "k": "Int64"}).to_parquet(path)
    elif writer == "pandas_partitioned":
        frame.to_parquet(path, partition_cols=["g", "k"])
    elif writer.startswith("polars"):
        by = "g" if writer.endswith("partitioned") else None
        pytest.importorskip("polars").from_arrow(table).write_parquet(path, partition_by=by)
    elif writer.startswith("duckdb"):
        options = {"partition_by": ["g"]} if writer.endswith("partitioned") else {}
        pytest.importorskip("duckdb").connect().from_arrow(table).write_parquet(str(path), **options)
    else:
        by = ["g"] if writer.endswith("partitioned") else None
        pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3).to_parquet(
            path, partition_on=by
        )


@pytest.mark.parametrize("family", ["gaussian", pytest.param("binomial", id="glm")])
@pytest.mark.parametrize(
    "writer",
    [f"{name}{way}" for name in ["pandas", "polars", "duckdb", "dask"] for way in ["", "_partitioned"]]
    + ["pandas_categorical"],
)
def test_writer_changes_nothing(tmp_path, writer, family):
    write_with(writer, table_for(family).select(["x", "z", "k", "g", "y"]), tmp_path / "written")
    coef, usual = fit(family, "plain", tmp_path / "written", "y ~ .").coef, usual_fit(family, "plain").coef
    assert coef.to_dict() == pytest.approx(usual.to_dict(), abs=tolerance(family, "plain"))


def changed(family, **changes):
    table = table_for(family)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return columns | {name: change(columns[name]) for name, change in changes.items()}


def slopes(model, penalty):
    """A row for each term but the intercept, and a column for each alpha or class."""
    frame = model.path.T if penalty in SHRINKING else pd.DataFrame(model.coef)
    return frame[frame.index.get_level_values(-1) != "Intercept"]


def assert_same_inference(model, usual, terms, family):
    tables = [each.table() for each in (model, usual)]
    ours, theirs = (table[table.index.get_level_values(-1).isin(terms)] for table in tables)
    relative = 1e-6 if family == "gaussian" else 2e-4
    np.testing.assert_allclose(ours["statistic"], theirs["statistic"], rtol=relative, atol=relative)
    np.testing.assert_allclose(ours["p_value"], theirs["p_value"], atol=relative)
    assert model.stats["deviance"] == pytest.approx(usual.stats["deviance"], rel=1e-9)
    assert not model.aliased


@over()
def test_shifts_and_units_change_nothing(write, budget, family, penalty):
    rows = changed(family, x=lambda x: x + 1.7e12, z=lambda z: z * 1e-12, k=lambda k: k * 1e12)
    model, usual = fit(family, penalty, write(rows, files=3)), usual_fit(family, penalty)
    found = slopes(model, penalty)
    units = [{"z": 1e-12, "k": 1e12}.get(term, 1) for term in found.index.get_level_values(-1)]
    np.testing.assert_allclose(
        found.mul(units, axis=0), slopes(usual, penalty), atol=tolerance(family, penalty)
    )
    if penalty == "plain":
        assert_same_inference(model, usual, ["x", "z", "k", "g[T.b]", "g[T.c]"], family)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [("y ~ x * z", ["x", "x:z"]), ("y ~ x * g", ["x", "x:g[T.b]", "x:g[T.c]"])],
    ids=["by_number", "by_text"],
)
@over(["plain"])
def test_shift_inside_an_interaction_changes_no_slope(write, budget, family, penalty, formula, terms):
    """Only the terms that hold `x` keep their meaning; the others describe x = 0, which has moved."""
    model = fit(family, penalty, write(changed(family, x=lambda x: x + 1.7e12), files=3), formula)
    usual = usual_fit(family, penalty, formula)
    np.testing.assert_allclose(model.coef.loc[terms], usual.coef.loc[terms], atol=tolerance(family, penalty))
    assert_same_inference(model, usual, terms, family)


def loss_slope(family, y, link):
    """The derivative of each row's negative log-likelihood in its link, a column for each class."""
    if family == "multinomial":
        return softmax(link, axis=1) - (y == np.unique(y))
    if family == "conditional":
        return softmax(link.reshape(-1, STRATUM), axis=1).reshape(-1, 1) - y
    if family in {"gaussian", "binomial"}:
        return (link if family == "gaussian" else expit(link)) - y
    power = {"poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}[family]
    return (np.exp(link) - y) * np.exp((1 - power) * link)


@over(SHRINKING)
def test_path_is_optimal_on_all_rows(write, budget, family, penalty):
    """Check the subgradient conditions of the documented objective, with weights, offset and factors."""
    n = 24_000  # more than the streamed fit's sample
    frame = table_for(family, n).to_pandas()
    extras = {"conditional": {}, "multinomial": {"weights": "w"}}.get(family, {"weights": "w", "offset": "o"})
    l1_ratio = {"lasso": 1, "ridge": 0, "elastic_net": 0.4}[penalty]
    arguments = {"alpha": [0.1, 0.03, 0.01, 0.001], "factors": {"z": 0.5, "g": 2}}
    chosen = {"lasso": sr.Lasso, "ridge": sr.Ridge}.get(penalty)
    chosen = chosen(**arguments) if chosen else sr.ElasticNet(**arguments, l1_ratio=l1_ratio)
    rows = write(table_for(family, n), files=4)
    model = sr.fit(FORMULA, rows, penalty=chosen, cv=sr.CV(folds=3), **family_options(family), **extras)

    x = np.column_stack([frame.x, frame.z, frame.k, frame.g == "b", frame.g == "c"])
    w = frame.w.to_numpy() if "weights" in extras else np.ones(n)
    offset = frame[["o"]].to_numpy() if "offset" in extras else 0
    centred = x - np.average(x, axis=0, weights=w)
    s = np.sqrt(np.average(centred**2, axis=0, weights=w))[:, None]
    f = np.array([[1], [0.5], [1], [2], [2]])
    # A coefficient off by a hundredth of a standard error moves the gradient by about 0.01 / sqrt(n).
    allowed = 1e-6 if family == "gaussian" else 1e-2 / np.sqrt(n)
    assert list(model.path.index) == arguments["alpha"]
    for alpha in arguments["alpha"]:
        coef = pd.DataFrame(model.at(alpha).coef)
        b = coef.drop("Intercept", errors="ignore").to_numpy()
        link = x @ b + offset + coef.reindex(["Intercept"], fill_value=0).to_numpy()
        slope = loss_slope(family, frame[["y"]].to_numpy(), link) * w[:, None] / w.sum()
        pull, limit = centred.T @ slope / s + alpha * f * (1 - l1_ratio) * s * b, alpha * f * l1_ratio
        assert np.abs(slope.sum(axis=0)).max() <= allowed
        assert np.where(b == 0, np.abs(pull) - limit, np.abs(pull + limit * np.sign(b))).max() <= allowed


def deviance_of(family, x, y):
    """By Newton's method; one step is exact for least squares."""
    x = np.column_stack([np.ones(len(y)), x])
    if family == "gaussian":
        return np.sum((y - x @ np.linalg.solve(x.T @ x, x.T @ y)) ** 2)
    b = np.zeros(x.shape[1])
    for _ in range(8):
        p = expit(x @ b)
        b += np.linalg.solve(x.T @ (x * (p * (1 - p))[:, None]), x.T @ (y - p))
    return 2 * np.sum(np.logaddexp(0, x @ b) - y * (x @ b))


@cache
def exhaustive_search(family, terms):
    """Rows in which a decoy leads greedy search astray, and the best deviance and terms of each size."""
    rng = np.random.default_rng(terms)
    x = rng.normal(size=(300, terms)) + rng.normal(size=(300, 1))
    x[:, 2] = x[:, 0] - x[:, 1] + 0.7 * rng.normal(size=300)
    y = draw(family, x[:, 0] - x[:, 1] + x[:, 3:] @ rng.normal(0, 0.15, terms - 3), rng)
    names = np.array([f"x{j}" for j in range(terms)])
    best = {}
    for size in range(1, terms + 1):
        subsets = map(list, itertools.combinations(range(terms), size))
        deviance, columns = min((deviance_of(family, x[:, subset], y), subset) for subset in subsets)
        best[size] = deviance, list(names[columns])
    return dict(zip(names.tolist(), x.T)) | {"y": y}, best


@pytest.mark.parametrize(("family", "terms"), [("gaussian", 15), pytest.param("binomial", 10, id="glm-10")])
def test_best_subset_equals_exhaustive_search(write, budget, family, terms):
    rows, best = exhaustive_search(family, terms)
    folder = write(rows, files=3)
    for size, (deviance, names) in best.items():
        model = sr.fit("y ~ .", folder, family=family, penalty=sr.BestSubset(size))
        coef = model.coef.drop("Intercept")
        assert list(coef.index[coef != 0]) == names
        assert model.stats["deviance"] == pytest.approx(deviance, rel=1e-7)
        assert (model.size, model.stats["exact"]) == (size, True)
