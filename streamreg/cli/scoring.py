"""The commands that read a model and leave it as it is."""

import math
from typing import Any

import click

import streamreg as sr
from streamreg.cli import output
from streamreg.cli.access import (
    connected,
    data_argument,
    json_flag,
    model_argument,
    reading_flags,
    refuse,
    source,
    storage_flag,
)
from streamreg.cli.remedies import as_flags
from streamreg.report.page import counted, number, p_value, printable, wrapped

_unseen_flag = click.option(
    "--unseen", type=click.Choice(["raise", "nan", "reference"]), default="raise", show_default=True,
    help="What to do with a level that the fit never saw.",
)  # fmt: skip


@click.command()
@model_argument
@click.option("--all", "everything", is_flag=True, help="Do not abridge a long table.")
@json_flag
@storage_flag
def summary(model: str, everything: bool, as_json: bool, storage_options: Any) -> None:
    """Print a saved MODEL. With --json, its table is included."""
    if everything and as_json:
        raise click.UsageError("--all applies only without --json, which is never abridged.")
    fitted = sr.load(model, storage_options=storage_options)
    if as_json:
        output.print_json(
            output.described(fitted) | {"table": fitted.table().reset_index().to_dict("records")}
        )
    else:
        click.echo(fitted.summary(None) if everything else fitted.summary())


@click.command()
@model_argument
@data_argument
@click.option("-o", "--out", metavar="FOLDER", help="Stream Parquet to this folder. [default: CSV on stdout]")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Write this column too. Repeatable.")
@click.option("--overwrite", is_flag=True, help="Replace earlier predictions in the folder.")
@click.option(
    "--kind", type=click.Choice(["response", "link", "class"]), default="response", show_default=True
)
@click.option("--interval", type=click.Choice(["confidence", "prediction"]), help="Add a 95% interval.")
@_unseen_flag
@json_flag
@reading_flags
def predict(
    model: str, data: tuple[str, ...], out: str | None, keep: tuple[str, ...], overwrite: bool, kind: str,
    interval: str | None, unseen: str, as_json: bool, **access: Any,
) -> None:  # fmt: skip
    """Predict each row of DATA. Without --out, the predictions must fit in memory."""
    if out is None:
        refuse({"keep": keep, "overwrite": overwrite or None}, "--out")
    fitted = sr.load(model, storage_options=access["storage_options"])
    found = fitted.predict(
        source(data), kind, interval, unseen, out=out, keep=list(keep) or None, overwrite=overwrite,
        **connected(**access),
    )  # fmt: skip
    if out is None:
        names = _prediction_names(fitted, found.ndim, interval)
        _print_predictions(dict(zip(names, found.reshape(len(found), len(names)).T)), as_json)
    elif as_json:
        output.print_json(found)
    else:
        click.echo(
            f"Wrote {counted(int(found['n_rows']), 'prediction')}: {found['n_missing']:,} with a missing "
            f"input, {found['n_unseen']:,} with an unseen level."
        )


def _prediction_names(model: Any, dimensions: int, interval: str | None) -> list[Any]:
    if interval is None:
        return ["prediction"] if dimensions == 1 else list(model.classes)
    parts = ["fit", "low", "high"]
    return parts if dimensions == 2 else [f"{part}_{label}" for label in model.classes for part in parts]


def _print_predictions(columns: dict[Any, Any], as_json: bool) -> None:
    import pandas as pd

    if as_json:
        output.print_json(columns)
        return
    frame = pd.DataFrame(columns).rename(columns=printable)
    if frame.dtypes.iloc[0].kind == "O":
        frame = frame.map(printable, na_action="ignore")
    for start in range(0, max(len(frame), 1), 100_000):
        click.echo(frame[start : start + 100_000].to_csv(index=False, header=not start), nl=False)


@click.command()
@model_argument
@data_argument
@click.option("--by", metavar="COLUMN", help="Give a row for each value of this column.")
@click.option("--unweighted", is_flag=True, help="Count each row once, whatever the fit did.")
@_unseen_flag
@json_flag
@reading_flags
def evaluate(
    model: str, data: tuple[str, ...], by: str | None, unweighted: bool, unseen: str, as_json: bool,
    **access: Any,
) -> None:  # fmt: skip
    """Measure how well a MODEL predicts DATA."""
    fitted = sr.load(model, storage_options=access["storage_options"])
    found = fitted.evaluate(source(data), by, unseen, weighted=not unweighted, **connected(**access))
    if by is None:
        output.print_mapping(found, as_json)
    elif as_json:
        output.print_json(found.to_dict("index"))
    else:
        output.print_frame(found)


@click.command()
@model_argument
@data_argument
@json_flag
@reading_flags
def diagnose(model: str, data: tuple[str, ...], as_json: bool, **access: Any) -> None:
    """Test a MODEL's assumptions on DATA."""
    fitted = sr.load(model, storage_options=access["storage_options"])
    tests: Any = fitted.diagnose(source(data), **connected(**access)).to_dict("index")
    if as_json:
        output.print_json(tests)
        return
    for name, test in tests.items():
        p = "" if math.isnan(test["p_value"]) else f", p {p_value(test['p_value'])}"
        click.echo(f"{name}: {number(test['statistic'])}{p}\n{wrapped('    ', as_flags(test['reading']))}")


@click.command()
@model_argument
@click.argument("kind")
@click.argument("data", nargs=-1)
@click.option("-o", "--out", metavar="PICTURE", help="A .png, .svg or .pdf file. [default: KIND.png]")
@reading_flags
def plot(model: str, kind: str, data: tuple[str, ...], out: str | None, **access: Any) -> None:
    """Draw a picture of a MODEL.

    KIND is cv, path, coef or loss; or, with DATA, residuals, qq, roc or calibration.
    """
    storage = access["storage_options"]
    if not data:
        refuse({name: access[name] for name in ("where", "scheduler", "progress")}, "DATA")
    out = f"{kind}.png" if out is None else out
    output.require_picture(out)
    output.require_writable(out, storage)
    fitted = sr.load(model, storage_options=storage)
    output.save_picture(
        fitted.plot(kind, source(data) if data else None, **connected(**access)), out, storage
    )
