"""Data, models and predictions in an object store that the client and the workers reach for themselves."""

import io
import itertools
import json

import pandas as pd
import pytest
from click.testing import CliRunner

import streamreg as sr
from tests.cluster.checks import TERMS, assert_close, assert_same, on_workers
from tests.object_store import KEYS_PER_PAGE, SECRET

FORMULA = f"y_gaussian ~ {TERMS} + part"


def test_fit_save_load_update_and_predict(s3, url, folder, client):
    access = {"client": client, "storage_options": s3.options}
    with on_workers(client):
        first = sr.fit(FORMULA, f"{url}/*/data-0*.parquet", penalty=sr.Lasso(), **access)
    first.save(f"s3://{s3.bucket}/model.srm", storage_options=s3.options)
    s3.pages = 0
    model = sr.load(f"s3://{s3.bucket}/model.srm", storage_options=s3.options).update(url, **access)
    assert s3.pages >= len(model.files) / KEYS_PER_PAGE > 2
    local = sr.fit(FORMULA, folder, penalty=sr.Lasso())
    assert_close(model.cv.reset_index(), local.cv.reset_index())
    assert_close(model.coef, local.coef)

    with on_workers(client):
        model.predict(url, out=f"s3://{s3.bucket}/scores", **access)
    written = s3.contents("scores")
    assert written.pop("scores/_SUCCESS") is not None
    scores = pd.concat([pd.read_parquet(io.BytesIO(content)) for content in written.values()])
    assert_close(scores["prediction"].to_numpy(), local.predict(folder))
    assert not any(SECRET.encode() in content for content in s3.contents().values())
    assert SECRET not in f"{model.summary()} {model.files} {model._result}"


def test_a_store_that_fails_some_requests(s3, url, folder, client, streamed):
    def conditional(data, **access):
        return sr.fit(f"y_conditional ~ {TERMS}", data, family="conditional", strata="stratum", **access)

    count = itertools.count(1)
    s3.fails = lambda: next(count) % 9 == 0
    s3.most_refusals = 3  # Among concurrent requests, one could be the ninth at each of its four tries.
    assert_same(conditional(url, client=client, storage_options=s3.options), conditional(folder))
    assert next(count) > 27


def test_a_store_that_fails_the_workers_for_good(s3, url, client):
    s3.fails = lambda: bool(client.cluster.scheduler.tasks)
    with pytest.raises(sr.StreamregError, match=f"Cannot read {url}/part=") as caught:
        sr.fit(FORMULA, url, client=client, storage_options=s3.options)
    assert SECRET not in str(caught.getrepr(style="native"))


def test_the_command_line_takes_a_scheduler(folder, client, tmp_path):
    from streamreg.cli import main

    def run(*words):
        with on_workers(client):
            done = CliRunner().invoke(main, [*map(str, words), "--scheduler", client.scheduler.address])
        assert done.exit_code == 0, done.output
        return done.stdout

    local = sr.fit(FORMULA, folder)
    printed = run("fit", FORMULA, folder, "-o", tmp_path / "model.srm", "--json")
    assert_close(pd.Series(json.loads(printed)["coef"]), local.coef)
    run("predict", tmp_path / "model.srm", folder, "-o", tmp_path / "scores")
    assert_close(pd.read_parquet(tmp_path / "scores")["prediction"].to_numpy(), local.predict(folder))
