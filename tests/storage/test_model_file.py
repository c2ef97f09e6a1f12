"""What a model file keeps, and what the loader refuses."""

import copy
import datetime
import decimal
import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamreg as sr
from streamreg.families import Family, families
from streamreg.families.poisson import Poisson
from streamreg.storage import archive
from tests.faults.examples import BASE, base, error_naming

SAVED = Path(__file__).parent / "saved" / f"version-{archive.VERSION}"
DAYS = [datetime.date(2024, 1, day) for day in range(1, 6)]


def reloaded(model, folder, **options):
    model.save(folder / "model.srm", **options)
    return sr.load(folder / "model.srm")


def unpacked(path):
    with zipfile.ZipFile(path) as zipped:
        return json.loads(zipped.read(archive.DOCUMENT)), zipped.read(archive.ARRAYS)


def pack(path, document, arrays, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as zipped:
        zipped.writestr(archive.DOCUMENT, json.dumps(document))
        zipped.writestr(archive.ARRAYS, arrays)
    return path


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.srm")), ids=lambda path: path.stem)
def test_saving_again_gives_the_same_bytes(tmp_path, path):
    sr.load(path).save(tmp_path / "first.srm")
    sr.load(tmp_path / "first.srm").save(tmp_path / "second.srm")
    assert (tmp_path / "first.srm").read_bytes() == (tmp_path / "second.srm").read_bytes()


@pytest.mark.parametrize(
    "levels",
    [[1, 2**62 + 1, None], [0.1, 2.0, None], [True, False, None], ["1", 'é\n"', None]],
    ids=["int", "float", "bool", "str"],
)
def test_levels_keep_their_types(tmp_path, levels):
    rows = pa.table({"g": levels * 4, "h": list("ab") * 6, "y": np.arange(12.0) ** 2})
    model = sr.fit("y ~ C(g, missing=True) * h", rows)
    loaded = reloaded(model, tmp_path)
    assert repr(loaded._result.layout.levels) == repr(model._result.layout.levels)
    assert repr(loaded._result.census.cells) == repr(model._result.census.cells)
    assert loaded.update(rows).table().equals(model.update(rows).table())


@pytest.mark.parametrize(
    "where",
    [
        [("day", ">", DAYS[0])],
        [[("day", "in", set(DAYS[1:3]))], [("x", ">", 2), ("x", "<", float("inf"))]],
        [("time", ">", datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC))],
        [("price", ">", decimal.Decimal("0.50"))],
        [("x", "in", np.arange(1.0, 5))],
        (pc.field("x") > 0) & pc.field("day").isin(DAYS),
    ],
)
def test_filter_is_kept(tmp_path, where):
    times = pa.array(DAYS).cast(pa.timestamp("us")).cast(pa.timestamp("us", "UTC"))
    rows = base(day=DAYS, time=times, price=[decimal.Decimal(f"{n}.25") for n in range(5)])
    assert reloaded(sr.fit("y ~ x", rows, where=where), tmp_path).update(rows).stats["n_rows"] == 8


def test_nan_is_kept(tmp_path):
    assert np.isnan(reloaded(sr.fit("y ~ 1", BASE[:1]), tmp_path).stats["sigma"])


def test_model_without_statistics_says_what_it_lacks(tmp_path, write):
    model = reloaded(sr.fit("y ~ x", write(BASE, "secret.parquet")), tmp_path, statistics=False)
    assert b"secret" not in (tmp_path / "model.srm").read_bytes()
    for job in [model.update, model.forget, lambda _: model.refit(formula="y ~ 1"), lambda _: model.vif()]:
        with error_naming("statistics"):
            job(BASE)


def test_later_format_names_both_versions(tmp_path):
    document, arrays = unpacked(SAVED / "gaussian.srm")
    with error_naming("later.srm", 73, archive.VERSION, kind=sr.ModelFileError):
        sr.load(pack(tmp_path / "later.srm", document | {"version": 73}, arrays))
    document["result"]["novelty"] = 1
    with error_naming("later.srm", "novelty", "Upgrade", kind=sr.ModelFileError):
        sr.load(pack(tmp_path / "later.srm", document, arrays))


def test_older_file_gets_defaults_and_migrations(tmp_path, monkeypatch):
    document, arrays = unpacked(SAVED / "gaussian.srm")
    del document["result"]["notes"], document["result"]["spec"]["missing"]
    monkeypatch.setattr(archive, "MIGRATIONS", {archive.VERSION: lambda result: result | {"passes": 9}})
    monkeypatch.setattr(archive, "VERSION", archive.VERSION + 1)
    result = sr.load(pack(tmp_path / "older.srm", document, arrays))._result
    assert (result.notes, result.spec.missing, result.passes) == ((), "drop", 9)


def test_file_cannot_claim_more_memory_than_it_has(tmp_path):
    document, arrays = unpacked(SAVED / "gaussian.srm")
    with error_naming("packed.srm", "compressed"):
        sr.load(pack(tmp_path / "packed.srm", document, arrays, zipfile.ZIP_DEFLATED))
    document["result"]["coef"]["shape"] = [10**6, 10**6]
    with error_naming("huge.srm", kind=sr.ModelFileError):
        sr.load(pack(tmp_path / "huge.srm", document, arrays))


def test_flipped_bits_never_change_a_model(tmp_path):
    rng, content = random.Random(0), (SAVED / "ill_conditioned.srm").read_bytes()
    expected = sr.load(SAVED / "ill_conditioned.srm").coef
    for _ in range(300):
        damaged = bytearray(content)
        damaged[rng.randrange(-300, len(content)) if rng.random() < 0.5 else -rng.randrange(200)] ^= (
            1 << rng.randrange(8)
        )
        (tmp_path / "flipped.srm").write_bytes(damaged)
        try:
            assert sr.load(tmp_path / "flipped.srm").coef.equals(expected)
        except sr.ModelFileError as error:
            assert "flipped.srm" in str(error)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def mutated(document, rng):
    document = copy.deepcopy(document)
    found = list(places(document))
    (node, key), (other, name) = rng.choices(found, k=2)
    value = node[key]
    near = (
        [value + 1, value - 1] * 3
        if type(value) is int
        else [value[1:], value * 2] * 3
        if type(value) is list
        else []
    )
    if rng.random() < 0.1:
        del node[key]
    else:
        node[key] = rng.choice(
            [None, True, -1, 0, 2**70, 0.5, "x", [], {}, copy.deepcopy(other[name]), *near]
        )
    return document


@pytest.mark.filterwarnings("ignore")
def test_mutated_documents_are_refused_or_usable(tmp_path):
    rng, rows, refused = random.Random(0), pq.read_table(SAVED / "rows.parquet")[:20], 0
    originals = [unpacked(path) for path in sorted(SAVED.glob("*.srm"))]
    for _ in range(600):
        document, arrays = rng.choice(originals)
        try:
            model = sr.load(pack(tmp_path / "mutated.srm", mutated(document, rng), arrays))
        except sr.ModelFileError as error:
            refused += "mutated.srm" in str(error)
            continue
        try:
            assert len(model.predict(rows)) == len(rows)
        except sr.StreamregError:
            refused += 1
    assert 300 < refused < 600


def test_a_family_defined_after_a_fit_is_saved_and_named(tmp_path, monkeypatch):
    sr.fit("y ~ x", base())
    monkeypatch.setattr(Family, "known", dict(families()))

    class Late(Poisson):
        name = "late"

    sr.fit("y ~ x", base(), family="late").save(tmp_path / "late.srm")
    assert sr.load(tmp_path / "late.srm").coef.equals(sr.fit("y ~ x", base(), family="poisson").coef)
