"""Formulas through `sr.fit`: names, coding, limits, and a brief fuzz."""

import random
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamreg as sr
from streamreg import limits

RNG = np.random.default_rng(0)
N = 120
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=N),
        "x": RNG.normal(size=N),
        "z": RNG.random(N) + 1,
        "g": RNG.choice(["b", "a", "c"], N),
        "k": RNG.choice([10, 9], N),
    }
)
TABLE = pa.table(FRAME)

pytestmark = pytest.mark.filterwarnings("ignore::streamreg.StreamregWarning")


def names(formula, data=TABLE):
    return list(sr.fit(formula, data).coef.index)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ x:z + x", "Intercept x x:z"),
        ("y ~ x*g - 1", "x g[a] g[b] g[c] x:g[T.b] x:g[T.c]"),
        ("y ~ x:g", "Intercept x:g[a] x:g[b] x:g[c]"),
        ("y ~ C(k) + log(z)", "Intercept k[T.10] log(z)"),
        ("y ~ C(g, ref='c')", "Intercept g[T.a] g[T.b]"),
        ("y ~ . - z + C(g, ref='c')", "Intercept x g[T.a] g[T.b] k"),
        ("y ~ (x + z + k)^2", "Intercept x z k x:z x:k z:k"),
        ("y ~ 0 + x + x", "x"),
    ],
)
def test_names_and_order(formula, expected):
    assert names(formula) == expected.split()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ (x - 1)", "outside the parentheses"),
        ("y ~ x^2", r"I\(\.\.\.\)"),
        ("y ~ (x)^2", r"I\(x\^2\)"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ g + C(g, ref='b')", "two ways"),
        ("y ~ np.log(z)", r"write log\(x\)"),
        ("y ~ factor(k)", r"write C\(x\)"),
        ("y ~ x + strata(k)", "`strata` option"),
        ("y ~ I(2 * C(k))", "inside an expression"),
        ("y ~ __import__('os')", "not available"),
    ],
)
def test_refusals(formula, words):
    with pytest.raises(sr.StreamregError, match=words):
        sr.fit(formula, TABLE)


def test_any_column_name_in_backticks():
    table = pa.table({"a b": FRAME.y, "Intercept": FRAME.x, "c`d": FRAME.z})
    model = sr.fit("`a b` ~ Intercept + `c``d`", table)
    assert list(model.coef.index) == ["Intercept", "`Intercept`", "c`d"]
    np.testing.assert_allclose(model.coef, sr.fit("y ~ x + z", TABLE).coef)


def test_a_dictionary_of_numbers_has_levels(tmp_path):
    frame = FRAME[["y", "x", "k"]].astype({"k": "category"})
    frame.to_parquet(tmp_path / "frame.parquet")
    coded = pa.table({"y": FRAME.y, "x": FRAME.x, "k": pa.array(FRAME.k).dictionary_encode()})
    for data in (frame, coded, tmp_path / "frame.parquet"):
        model = sr.fit("y ~ .", data)
        pd.testing.assert_series_equal(model.coef, sr.fit("y ~ x + C(k)", TABLE).coef)
    model.save(tmp_path / "model.srm")
    assert list(sr.load(tmp_path / "model.srm").refit(formula="y ~ k").coef.index) == ["Intercept", "k[T.10]"]
    assert names("y ~ I(k)", frame) == ["Intercept", "I(k)"]


def test_rare_and_missing_levels():
    levels = ["a"] * 4 + ["b"] * 3 + ["c", "d", None]
    table = pa.table({"g": levels, "y": [1.0] * 4 + [2.0] * 3 + [4.0, 6.0, 9.0]})
    model = sr.fit("y ~ C(g, min_count=2, missing=True)", table)
    np.testing.assert_allclose(model.predict(pa.table({"g": ["a", "b", "c", "new", None]})), [1, 2, 5, 5, 9])


def test_bins_do_not_depend_on_partitioning(write):
    x = np.where(RNG.random(N) < 0.1, np.nan, np.round(FRAME.x, 1))
    table = pa.table({"x": x, "y": FRAME.y})
    whole = sr.fit("y ~ bin(x, 5)", table)
    (edges,) = whole.bins.values()
    np.testing.assert_allclose(edges, np.nanquantile(x, [0.2, 0.4, 0.6, 0.8]))
    means = FRAME.y.groupby(np.where(np.isnan(x), -1, np.searchsorted(edges, x))).transform("mean")
    np.testing.assert_allclose(whole.predict(table), means)
    for files in (2, 7):
        cut = sr.fit("y ~ bin(x, 5)", write(table.sort_by("x"), files=files, row_group_size=5))
        pd.testing.assert_series_equal(cut.coef, whole.coef)


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(["x", "z", "k", "g", "0", "2", "1e308", "'a'", "True"])
    form = rng.choice(
        ["({} + {})", "{} / {}", "{} ** {}", "{} > {}", "{} == {}", "{} & {}", "log({})", "-{}"]
    )
    return form.format(random_expression(rng, depth - 1), random_expression(rng, depth - 1))


def random_formula(rng):
    forms = [
        "I({})",
        "C({})",
        "C({}, ref=1)",
        "C({}, min_count=50)",
        "bin({}, 3)",
        "bin({}, [0, 1])",
        "exp({})",
    ]
    text = rng.choice(["y", "y", "y", f"I({random_expression(rng, 2)})"]) + " ~ x"
    for _ in range(rng.randrange(3)):
        text += rng.choice("++-:*") + rng.choice([".", "g", "1", *forms]).format(random_expression(rng, 2))
    if rng.random() < 0.4:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", *"()[]`'~,.^%|\\\0é9", " in "]) + text[at + rng.randrange(2) :]
    return text


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_only_our_errors_come_out():
    rng, fitted = random.Random(0), 0
    for formula in (random_formula(rng) for _ in range(600)):
        try:
            model = sr.fit(formula, TABLE)
        except sr.StreamregError:
            continue
        assert np.isfinite(model.predict(TABLE)).all(), formula
        fitted += 1
    assert 100 < fitted < 500


WIDE = pa.table({"y": FRAME.y, **{f"x{j}": FRAME.x for j in range(40)}})
DEEP = limits.FORMULA_DEPTH + 1


@pytest.mark.parametrize(
    "right",
    [
        "x0+" * (limits.FORMULA_LENGTH // 3) + "x0",
        "(" * DEEP + "x0" + ")" * DEEP,
        "log(" * 5000 + "x0" + ")" * 5000,
        "I(" + "-" * 5000 + "x0)",
        "I(" + "x0**" * 5000 + "2)",
        "I(" + "!" * 5000 + "x0)",
        "*".join(f"x{j}" for j in range(40)),
        ".*.*.*.*.",
        ".^8",
    ],
    ids=lambda right: right[:12],
)
def test_past_a_limit_is_refused_in_little_memory(right):
    tracemalloc.start()
    try:
        with pytest.raises(sr.StreamregError, match="formula|interaction"):
            sr.fit("y ~ " + right, WIDE)
        assert tracemalloc.get_traced_memory()[1] < 100 * limits.MB
    finally:
        tracemalloc.stop()


def test_just_within_the_limits():
    depth = limits.FORMULA_DEPTH - 1
    assert len(names("y ~ " + "abs(" * depth + "x" + ")" * depth)) == 2
    assert len(names("y ~ I(" + "x+" * 5000 + "x)")) == 2
