"""The commands that change a saved model."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import streamreg as sr
from streamreg.cli import output
from streamreg.cli.access import (
    connected,
    data_argument,
    json_flag,
    model_argument,
    reading_flags,
    running_flags,
    source,
)

if TYPE_CHECKING:
    from streamreg.model import Model

_out_flag = click.option("-o", "--out", metavar="MODEL", help="Save here, and leave MODEL as it is.")
_approximate_flag = click.option(
    "--approximate", is_flag=True, help="Accept an inexact answer if the held files are gone."
)


@click.command()
@model_argument
@data_argument
@_out_flag
@_approximate_flag
@json_flag
@reading_flags
def update(
    model: str, data: tuple[str, ...], out: str | None, approximate: bool, as_json: bool, **access: Any
) -> None:
    """Add the new files of DATA to a MODEL. It is safe to run twice."""
    access = connected(**access)
    _revise(
        model, out, as_json, access["storage_options"],
        lambda old: old.update(source(data), approximate=approximate, **access),
    )  # fmt: skip


@click.command()
@model_argument
@data_argument
@_out_flag
@json_flag
@reading_flags
def forget(model: str, data: tuple[str, ...], out: str | None, as_json: bool, **access: Any) -> None:
    """Take the files of DATA out of a Gaussian MODEL."""
    access = connected(**access)
    _revise(model, out, as_json, access["storage_options"], lambda old: old.forget(source(data), **access))


def _revise(
    path: str, out: str | None, as_json: bool, storage: Any, change: Callable[[Model], Model]
) -> None:
    from streamreg.report.changes import changes, describe
    from streamreg.storage.model_file import rewriting

    if out is None or out == path:
        with rewriting(path, storage_options=storage) as file:
            old = sr.Model(file.result)
            output.require_writable(path, storage)
            new = change(old)
            found = changes(old._result, new._result)
            if found["changed"]:
                file.replace(new._result)
    else:
        old = sr.load(path, storage_options=storage)
        output.require_writable(out, storage)
        new = change(old)
        found = changes(old._result, new._result)
        new.save(out, storage_options=storage)
    if as_json:
        output.print_json(found | output.described(new))
    else:
        click.echo(describe(found, old._result, new._result))


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("-o", "--out", metavar="MODEL", required=True, help="Save the merged model to this file.")
@_approximate_flag
@json_flag
@running_flags
def merge(models: tuple[str, ...], out: str, approximate: bool, as_json: bool, **access: Any) -> None:
    """Combine MODELS of one formula that were fitted on separate data."""
    storage = access["storage_options"]
    output.require_writable(out, storage)
    parts = [sr.load(path, storage_options=storage) for path in models]
    merged = sr.merge(*parts, approximate=approximate, **connected(**access))
    merged.save(out, storage_options=storage)
    output.print_model(merged, as_json)
