"""What the summary says, and that names stay text."""

import numpy as np
import pandas as pd
import pytest

import streamreg as sr


def text(model, **options):
    return " ".join(str(model.summary(**options)).split())


def test_it_reports_the_data_and_its_faults(rows):
    rows = rows[["y", "x", "z", "g"]].assign(
        twice=2 * rows.x, near=rows.z + rows.w / 100, day=pd.Timestamp(0)
    )
    rows.loc[:2, "g"] = None
    said = text(sr.fit("y ~ .", rows))
    for part in ["Rows 297", "3 rows with missing values: g (3)", "Skipped day", "g = a", "twice aliased"]:
        assert part in said
    assert "near (" in said.partition("Collinear")[2]
    assert "Collinear" not in text(sr.fit("y ~ x + z + g", rows))


def test_it_names_the_event_and_the_baseline(rows):
    rows["two"] = np.where(rows["hit"], "yes", "no")
    assert "Event two = no" in text(sr.fit("two ~ x", rows, family="binomial", event="no"))
    assert "the baseline is lo" in text(sr.fit("label ~ x", rows, family="multinomial"))


def test_it_reports_cross_validation(rows):
    said = text(sr.fit("y ~ x + z + w", rows, penalty=sr.Lasso([0.5, 0.2]), cv=sr.CV(folds=4)))
    for part in ["lasso at alpha 0.2", "4 folds", "at an end", "weakest", "1 coefficient at zero"]:
        assert part in said
    assert " w " not in said.partition("estimate")[2]


def test_long_tables_keep_the_strongest_terms(rows):
    rows["many"] = [f"level{number % 100:02}" for number in range(len(rows))]
    rows.loc[rows["many"] == "level77", "y"] += 50
    model = sr.fit("y ~ many", rows)
    assert text(model).count("many[") == 59
    assert "many[T.level77]" in text(model, max_terms=2)
    assert "98 coefficients" in text(model, max_terms=2)
    assert text(model, max_terms=None).count("many[") == 99


def test_names_stay_text(rows):
    name = "<b>&\x1b[2J\u202e"
    rows = rows.assign(**{name: rows["g"].replace({"a": "<i>\n", "b": "<script>\r"})})
    model = sr.fit(f"y ~ `{name}`", rows)
    page = model.summary()._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<b>", "<i>", "<script>"))
    for shown in (page, str(model.summary()), repr(model)):
        assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x", "y ~ g - 1", "I(0 * y) ~ x"])
@pytest.mark.parametrize("n", [1, 2, 30])
def test_degenerate_fits_have_a_summary(rows, formula, n):
    assert f"Rows {n}," in text(sr.fit(formula, rows[:n]))
