"""Hive partition keys: `year=2024/city=San%20Juan/`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

Keys = tuple[tuple[str, str | None], ...]

NULL = "__HIVE_DEFAULT_PARTITION__"
TEXT = pa.string()
# Among numbers or booleans these are missing too. DuckDB has long written the first.
_BLANKS = frozenset({"NULL", "NaN", "nan"})
_WHOLE = re.compile(r"-?[0-9]+")
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+([eE][-+]?[0-9]{1,2})?)?")


def key_folders(folder: str) -> list[str]:
    return [name for name in folder.split("/") if "=" in name[1:]]


def parse_keys(folders: Iterable[str]) -> Keys:
    pairs = (folder.split("=", 1) for folder in folders)
    return tuple({unquote(name): None if text == NULL else unquote(text) for name, text in pairs}.items())


def folder_of(keys: Keys) -> str:
    return "/".join(f"{quote(name, '')}={NULL if text is None else quote(text, '')}" for name, text in keys)


def infer_types(all_keys: Iterable[Keys]) -> dict[str, Any]:
    values: dict[str, set[str | None]] = {}
    for keys in all_keys:
        for name, text in keys:
            values.setdefault(name, set()).add(text)
    return {name: _infer({text for text in texts if text is not None}) for name, texts in values.items()}


def _infer(texts: set[str]) -> Any:
    """Numbers or booleans where all are, unless that would make two values one (01234 and 1234)."""
    if not texts:
        return pa.null()
    texts = texts - _BLANKS or texts
    if all(map(_WHOLE.fullmatch, texts)):
        numbers = set(map(int, texts))
        return pa.int64() if len(numbers) == len(texts) and max(map(abs, numbers)) < 2**63 else pa.string()
    if all(map(_DECIMAL.fullmatch, texts)) and len(set(map(float, texts))) == len(texts):
        return pa.float64()
    return pa.bool_() if {text.lower() for text in texts} <= {"true", "false"} else pa.string()


def key_values(texts: Sequence[str | None], arrow_type: Any) -> Any:
    if arrow_type == pa.null():
        return pa.nulls(len(texts))
    if arrow_type not in (TEXT, pa.large_string()):
        texts = [None if text in _BLANKS else text for text in texts]
    return pa.array(texts, TEXT).cast(arrow_type)


def key_column(texts: Sequence[str | None], counts: Sequence[int], arrow_type: Any) -> Any:
    """Each value repeated its count of times; text as a dictionary."""
    if arrow_type == pa.null():
        return pa.nulls(sum(counts))
    values = key_values(texts, arrow_type)
    if arrow_type == pa.string():
        encoded = values.dictionary_encode()
        return pa.DictionaryArray.from_arrays(
            _repeat(encoded.indices, counts), encoded.dictionary, safe=False
        )
    return _repeat(values, counts)


def _repeat(values: Any, counts: Sequence[int]) -> Any:
    if len(counts) == 1:
        return pa.repeat(values[0], counts[0])
    return values.take(np.repeat(np.arange(len(counts), dtype=np.int32), counts))
