"""The format of a model file: an uncompressed zip of JSON and raw arrays. See docs/model-file.md."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

import numpy as np

from streamreg.errors import ModelFileError
from streamreg.result import Result
from streamreg.stats.moments import Moments
from streamreg.storage.decoding import Decoding, Invalid, UnknownPart, require
from streamreg.storage.encoding import Encoding
from streamreg.storage.validation import validate
from streamreg.version import __version__

FORMAT = "streamreg model"
VERSION = 1
DOCUMENT, ARRAYS = "model.json", "arrays.bin"

# MIGRATIONS[n] turns the "result" of a version n document into that of version n + 1.
MIGRATIONS: dict[int, Callable[[Any], Any]] = {}


def write(result: Result, file: IO[bytes]) -> None:
    """The same model always gives the same bytes."""
    encoding = Encoding()
    content = encoding.value(_with_moments(result, _unpadded))
    document = {"format": FORMAT, "version": VERSION, "release": __version__, "result": content}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(DOCUMENT), json.dumps(document, allow_nan=False, separators=(",", ":")))
        with archive.open(_member(ARRAYS), "w", force_zip64=encoding.n_bytes > 2**30) as member:
            for array in encoding.arrays:
                member.write(array.reshape(-1).view(np.uint8))


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.create_system, member.external_attr = 3, 0o644 << 16
    return member


def read(file: IO[bytes], name: str) -> Result:
    try:
        with zipfile.ZipFile(file) as archive:
            document = json.loads(_content(archive, DOCUMENT))
            require(document["format"] == FORMAT, "it is something else")
            return _result(document, archive, name)
    except ModelFileError:
        raise
    except Exception as error:  # Whatever a damaged file provokes, in any library or constructor.
        reason = f" ({error})" if isinstance(error, Invalid) else ""
        raise ModelFileError(
            f"{name} is not a streamreg model, or is damaged or cut short{reason}. "
            "Check the path, or save it again."
        ) from error


def _content(archive: zipfile.ZipFile, name: str) -> bytes:
    """Without compression, a file cannot unfold into more memory than its size suggests."""
    require(archive.getinfo(name).compress_type == zipfile.ZIP_STORED, "it was compressed")
    return archive.read(name)


def _result(document: Any, archive: zipfile.ZipFile, name: str) -> Result:
    version, release = document["version"], f"{document.get('release')!r:.40}"
    require(type(version) is int and version > 0, "it has no version")
    if version > VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, from streamreg {release}, but this is "
            f"streamreg {__version__}, which reads up to version {VERSION}. Upgrade streamreg."
        )
    content = document["result"]
    for step in range(version, VERSION):
        content = MIGRATIONS[step](content)
    try:
        result = Decoding(_content(archive, ARRAYS)).value(content, Result)
    except UnknownPart as part:
        raise ModelFileError(
            f"{name}, from streamreg {release}, holds {part}, which streamreg {__version__} lacks. "
            "Upgrade streamreg."
        ) from None
    validate(result)
    return _with_moments(result, _padded)


def _with_moments(result: Result, change: Callable[[Moments], Moments]) -> Result:
    if result.moments is None:
        return result
    return replace(result, moments={fold: change(moments) for fold, moments in result.moments.items()})


def _unpadded(moments: Moments) -> Moments:
    """The padding suits the kernels of one release."""
    return replace(moments, crossed=[table[:, : len(moments.dense) + 1] for table in moments.crossed])


def _padded(moments: Moments) -> Moments:
    tables = [Moments.empty(moments.anchor, [size]).crossed[0] for size in moments.sizes]
    for table, stored in zip(tables, moments.crossed):
        table[:, : stored.shape[1]] = stored
    return replace(moments, crossed=tables)
