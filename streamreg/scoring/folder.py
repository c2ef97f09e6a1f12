"""A folder of predictions, which appears whole or not at all.

Tasks write to a hidden folder inside it, under names that no other run or attempt uses. Once all have
finished, the files that they report are moved into place.
"""

import os
import posixpath
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamreg.data.filesystem import Options, Store, concurrently, redact, resolve
from streamreg.data.listing import FileList
from streamreg.errors import DataError, OptionError, StreamregError, warn

SUCCESS = "_SUCCESS"
_STAGING = re.compile(r"_streamreg-[0-9a-f]{12}/")
_PART = re.compile(r"([^/]+=[^/]*/)*part-[0-9]+-[0-9]+-[0-9a-f]{12}\.streamreg\.parquet")


def _token() -> str:
    return uuid.uuid4().hex[-12:]


class Part(NamedTuple):
    partition: str
    name: str

    @staticmethod
    def new(partition: str, chunk: int, number: int) -> "Part":
        return Part(partition, f"part-{chunk:07}-{number:05}-{_token()}.streamreg.parquet")


@dataclass(frozen=True)
class Folder:
    store: Store
    root: str  # Within the store's filesystem.
    token: str = field(default_factory=_token)

    @staticmethod
    def at(out: Any, storage_options: Options) -> "Folder":
        url = os.fspath(out) if isinstance(out, str | os.PathLike) else None
        if not isinstance(url, str) or not url or "\0" in url:
            raise OptionError(f"`out` is the path or URL of a folder; got {out!r}.")
        root = resolve(url, storage_options)[1].replace(os.sep, "/")
        return Folder(Store(url, storage_options), root.rstrip("/") or "/")

    @property
    def shown(self) -> str:
        return redact(self.store.url, self.store.options)

    @property
    def _is_local(self) -> bool:
        return bool(getattr(self.store.filesystem, "local_file", False))

    @property
    def _has_folders(self) -> bool:
        """Object stores have none, and asking for one would create a misspelt bucket."""
        return not self.store.filesystem.async_impl

    def _path(self, *names: str) -> str:
        return posixpath.join(self.root, *names)

    def _staged(self, name: str = "") -> str:
        return self._path(f"_streamreg-{self.token}", name).rstrip("/")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except StreamregError:
            raise
        except Exception as error:  # Each store has exceptions of its own.
            message = (
                f"Cannot write predictions to {self.shown} ({type(error).__name__}: {error}). "
                "Check the path, its permissions and free space, and that every worker can reach it."
            )
            raise DataError(redact(message, self.store.options)) from None

    # Before anything is written.

    def check(self, overwrite: bool, inputs: FileList | None) -> None:
        with self.explained():
            names = self._names()
            if self.store.filesystem.isfile(self.root):
                raise OptionError(f"{self.shown} is a file. Give `out` a new or empty folder.")
        if inputs is not None:
            self._check_apart(inputs, bool(names))
        if names and not overwrite:
            raise OptionError(
                f"{self.shown} is not empty. "
                "Choose another folder, or replace earlier predictions with overwrite=True."
            )
        for name in names:
            if not (_is_ours(name) or posixpath.basename(name).startswith(".")):
                raise OptionError(
                    f"{self.shown} holds {name!r}, and `overwrite` replaces only earlier predictions. "
                    "Choose another folder, or move that file."
                )

    def _names(self) -> list[str]:
        filesystem = self.store.filesystem
        filesystem.invalidate_cache()
        found = (path[len(self.root) :].lstrip("/") for path in filesystem.find(self.root))
        return [name for name in found if name and not name.endswith("/")]

    def _check_apart(self, inputs: FileList, occupied: bool) -> None:
        local = self._is_local
        real: Callable[[str], str] = os.path.realpath if local else str
        root = real(self.root)
        for entry in inputs.entries if occupied else ():
            if local == (entry.store is None) and _within(real(entry.location), root):
                raise OptionError(f"{self.shown} holds the input {entry.path}. Give `out` another folder.")
        mine = root if local else self.shown.rstrip("/")
        for folder in map(real, inputs.roots):
            if _within(mine, folder) and not re.search(r"[/\\][_.]", mine[len(folder) :]):
                warn(f"{self.shown} lies inside the input folder, so later jobs will take it for data.")

    # In the tasks.

    def open(self, part: Part) -> Any:
        return self.store.filesystem.open(self._staged(part.name), "wb")

    def remove_if_abandoned(self, part: Part) -> None:
        """On a cluster, a task can finish a file after its job has failed and tidied up."""
        filesystem = self.store.filesystem
        filesystem.invalidate_cache(self._staged())
        if not filesystem.exists(self._staged("_running")):
            self._remove(self._staged(part.name))

    # Around the pass.

    @contextmanager
    def staging(self) -> Iterator[None]:
        """However it is left, only what `publish` put in place remains."""
        made: list[str] = []
        try:
            with self.explained():
                made = self._missing_folders()
                self._make(self._staged())
                self.store.filesystem.pipe_file(self._staged("_running"), b"")
            yield
        finally:
            with suppress(Exception):  # Failing to tidy up must not hide why the job failed.
                self._remove_staging()
            self._remove_empty(made)

    def publish(self, parts: Sequence[Part]) -> None:
        with self.explained():
            earlier = [
                n for n in self._names() if _is_ours(n) and not self._path(n).startswith(self._staged())
            ]
            try:
                self._remove(self._path(SUCCESS))
                self._apply(self._place, parts)
            except BaseException:
                self._remove_all([posixpath.join(*part) for part in parts])
                if SUCCESS in earlier:
                    self.store.filesystem.pipe_file(self._path(SUCCESS), b"")
                raise
            try:
                self._finish(earlier)
            except KeyboardInterrupt:  # The earlier predictions are no longer whole: there is no way back.
                self._finish(earlier)
                raise

    def _finish(self, earlier: list[str]) -> None:
        self._remove_all(earlier)
        self._remove_staging()
        self.store.filesystem.pipe_file(self._path(SUCCESS), b"")

    def _place(self, part: Part) -> None:
        self._make(self._path(part.partition))
        filesystem = self.store.filesystem
        move = filesystem.mv if self._has_folders else filesystem.cp_file
        move(self._staged(part.name), self._path(*part))

    def _apply(self, action: Any, items: Sequence[Any]) -> None:
        list(map(action, items) if self._has_folders else concurrently(action, items))

    def _make(self, path: str) -> None:
        if self._has_folders:
            self.store.filesystem.makedirs(path, exist_ok=True)

    def _missing_folders(self) -> list[str]:
        missing, path = [], self.root
        while self._has_folders and path.strip("/") and not self.store.filesystem.exists(path):
            missing.append(path)
            path = posixpath.dirname(path)
        return missing

    def _remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.store.filesystem.rm_file(path)

    def _remove_all(self, names: Sequence[str]) -> None:
        self._apply(self._remove, [self._path(name) for name in names])
        folders = {name[:place] for name in names for place, letter in enumerate(name) if letter == "/"}
        self._remove_empty([self._path(folder) for folder in sorted(folders, reverse=True)])

    def _remove_empty(self, folders: Sequence[str]) -> None:
        for folder in folders if self._has_folders else ():
            with suppress(OSError):
                self.store.filesystem.rmdir(folder)

    def _remove_staging(self) -> None:
        filesystem = self.store.filesystem
        self._remove(self._staged("_running"))
        for _ in range(3):  # A task that is being cancelled may still add a file.
            filesystem.invalidate_cache()
            self._apply(self._remove, filesystem.find(self._staged()))
            self._remove_empty([self._staged()])
            if not filesystem.exists(self._staged()):
                return


def _is_ours(name: str) -> bool:
    return name == SUCCESS or bool(_STAGING.match(name) or _PART.fullmatch(name))


def _within(path: str, folder: str) -> bool:
    return f"{path}/".replace(os.sep, "/").startswith(f"{folder.replace(os.sep, '/').rstrip('/')}/")
