"""Kinds of column, and the few Arrow types in which they reach a batch."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa
from pyarrow import types

from streamreg.data.base import Kind
from streamreg.errors import DataError

_TEXT = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}
_TEXT_IDS = {text.id for text in _TEXT}
_PLAIN_IDS = {
    pa.type_for_alias(name).id
    for name in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "bool", "string", "null")
}
_FLOAT_IDS = {pa.float16().id, pa.float32().id, pa.float64().id}
HOLDS: dict[Kind, str] = {
    "number": "numbers",
    "boolean": "booleans",
    "text": "text",
    "temporal": "dates or times",
    "nested": "nested values",
    "null": "nulls",
}


def value_type(arrow_type: Any) -> Any:
    """The type of the values, whatever their encoding."""
    while True:
        if isinstance(arrow_type, pa.DictionaryType | pa.RunEndEncodedType):
            arrow_type = arrow_type.value_type
        elif isinstance(arrow_type, pa.BaseExtensionType):
            is_boolean = arrow_type.extension_name == "arrow.bool8"
            arrow_type = pa.bool_() if is_boolean else arrow_type.storage_type
        else:
            return pa.string() if arrow_type.id in _TEXT_IDS else arrow_type


def kind_of(arrow_type: Any) -> Kind:
    if arrow_type.id in _FLOAT_IDS:
        return "number"
    if getattr(arrow_type, "extension_name", "") == "pandas.period":
        return "temporal"
    values = value_type(arrow_type)
    if types.is_integer(values) or types.is_floating(values) or types.is_decimal(values):
        return "number"
    if types.is_string(values):
        return "text"
    if types.is_boolean(values):
        return "boolean"
    if types.is_temporal(values):
        return "temporal"
    return "null" if types.is_null(values) else "nested"


def is_bare(arrow_type: Any) -> bool:
    """Whether a type is text with no dictionary or extension around it."""
    return arrow_type.id in _TEXT_IDS


def width_of(kinds: Iterable[Kind]) -> int:
    """About how many bytes a decoded row takes."""
    return max(8, sum(24 if kind in ("text", "nested") else 8 for kind in kinds))


def index_columns(schema: Any) -> frozenset[str]:
    try:
        named = (schema.pandas_metadata or {}).get("index_columns", ())
    except ValueError:
        named = ()
    present = set(schema.names)
    unnamed = {"__index_level_0__", "__null_dask_index__"}
    return frozenset(name for name in (*named, *unnamed) if isinstance(name, str) and name in present)


def categorical(schema: Any) -> frozenset[str]:
    """Parquet gives a dictionary of numbers back as plain numbers, but pandas notes what it wrote."""
    try:
        described = (schema.pandas_metadata or {}).get("columns", ())
        noted = {column["name"] for column in described if column["pandas_type"] == "categorical"}
    except (ValueError, KeyError, TypeError):
        noted = set()
    found = zip(schema.names, schema.types)
    return frozenset(name for name, kind in found if name in noted or isinstance(kind, pa.DictionaryType))


def repeated(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name, count in Counter(names).items() if count > 1)


def require_unique(used: Iterable[str], repeats: Collection[str], origin: str) -> None:
    for name in used:
        if name in repeats:
            raise DataError(
                f"Column {name!r} occurs more than once in {origin}. Give the columns distinct names."
            )


def require_known(names: Iterable[str], known: Collection[str], origin: str = "the data") -> None:
    for name in names:
        if name not in known:
            raise DataError(f"There is no column {name!r} in {origin}. {suggest(name, known)}")


def suggest(name: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(name, known, 1):
        return f"Did you mean {close[0]!r}?"
    shown = ", ".join(map(repr, list(known)[:8]))
    return f"Its columns are {shown}{', ...' if len(known) > 8 else '.'}"


def normalise(column: Any, name: str, origin: str) -> Any:
    """A chunked array as one array of a type that `Batch` allows."""
    if column.type.id not in _PLAIN_IDS:
        try:
            chunks = [_normalise(chunk) for chunk in column.chunks]
        except pa.ArrowInvalid as error:
            raise DataError(
                f"Column {name!r} in {origin} holds bytes that are not text ({error}). Leave it out."
            ) from None
        return chunks[0] if len(chunks) == 1 else _concatenate(chunks)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _concatenate(chunks: list[Any]) -> Any:
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = [decode(chunk) for chunk in chunks]
    elif types.is_dictionary(kind := chunks[0].type):  # Joined dictionaries may outgrow narrow codes.
        chunks = [chunk.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered)) for chunk in chunks]
    return pa.concat_arrays(chunks)


def decode(array: Any) -> Any:
    return array.dictionary_decode() if types.is_dictionary(array.type) else array


def _normalise(array: Any) -> Any:
    kind = array.type
    if types.is_dictionary(kind):
        values = _normalise(array.dictionary)
        if values.null_count or not (kind.ordered or types.is_string(values.type)):
            return values.take(array.indices)
        if values.type == kind.value_type:
            return array
        return pa.DictionaryArray.from_arrays(array.indices, values, ordered=kind.ordered, safe=False)
    if types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return _normalise(pc.run_end_decode(array))
    if isinstance(kind, pa.BaseExtensionType) and kind_of(kind) not in ("nested", "temporal"):
        return _normalise(array.storage).cast(value_type(kind))
    return array.cast(pa.string()) if kind.id in _TEXT_IDS else array
