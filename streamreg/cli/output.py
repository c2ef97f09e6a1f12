"""What commands print and write."""

from __future__ import annotations

import json
import math
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamreg.errors import OptionError
from streamreg.report.page import Grid, facts_text, number, printable

if TYPE_CHECKING:
    from streamreg.model import Model


def print_json(value: Any) -> None:
    click.echo(json.dumps(_strict(value), allow_nan=False, default=str))


def _strict(value: Any) -> Any:
    """JSON has text keys, and neither NaN nor infinity."""
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def described(model: Model) -> dict[str, Any]:
    """A multinomial's `coef` maps each class to its terms."""
    found = {"coef": model.coef.to_dict(), "stats": model.stats}
    for name in ("alpha", "alpha_min", "alpha_1se", "size"):
        if hasattr(model, name):
            found[name] = getattr(model, name)
    return found


def print_model(model: Model, as_json: bool) -> None:
    if as_json:
        print_json(described(model))
    else:
        click.echo(model.summary())


def print_mapping(values: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(values)
    else:
        click.echo(facts_text([(name, _cell(value)) for name, value in values.items()]))


def print_frame(frame: Any) -> None:
    rows = [[str(index), *map(_cell, row)] for index, *row in frame.itertuples(name=None)]
    click.echo(Grid([str(frame.index.name or ""), *frame.columns], rows).text())


def _cell(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    return number(value) if isinstance(value, int | float) else str(value)


def remark(text: str) -> None:
    click.echo(printable(text), err=True)


def require_writable(path: str, storage_options: Any = None) -> None:
    """Find out now, not after a long job, that its one output file cannot be written."""
    from streamreg.data.filesystem import is_url, redact, resolve

    filesystem, location = resolve(path, storage_options)
    try:
        if is_url(path):
            _probe_store(filesystem, location)
        else:
            _probe_disk(path, Path(location))
    except Exception as error:  # Each store has exceptions of its own.
        message = f"Cannot write {path} ({getattr(error, 'strerror', None) or error}). Choose another path."
        raise OptionError(redact(message, storage_options)) from None


def _probe_store(filesystem: Any, location: str) -> None:
    folder, _, name = location.rpartition("/")
    probe = f"{folder}/.{name}.{os.getpid()}.probe"
    filesystem.pipe_file(probe, b"")
    with suppress(PermissionError):
        filesystem.rm_file(probe)


def _probe_disk(written: str, path: Path) -> None:
    from streamreg.storage.places import LocalFile

    if path.is_dir() or written.endswith(os.sep):
        raise OSError("it is a folder")
    LocalFile(str(path)).require_replaceable()
    tempfile.TemporaryFile(dir=path.parent).close()


def require_picture(path: str) -> None:
    import matplotlib
    from matplotlib.backend_bases import FigureCanvasBase

    matplotlib.use("Agg")
    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}:
        raise OptionError(f"Cannot tell a picture format from {path!r}. End it in .png, .svg or .pdf.")


def save_picture(ax: Any, path: str, storage_options: Any = None) -> None:
    import io

    from matplotlib import pyplot

    from streamreg.data.filesystem import redact, resolve

    picture = io.BytesIO()
    ax.figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=150)
    pyplot.close(ax.figure)
    filesystem, location = resolve(path, storage_options)
    filesystem.pipe_file(location, picture.getvalue())
    remark(f"Saved the plot to {redact(path)}")
