"""A bounded, disposable store of results on disk. Any fault in it costs only time."""

import hashlib
import os
import platform
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import MODE_RAW
from platformdirs import user_cache_path

SIZE_LIMIT = 512 * 2**20
_DIGEST_BYTES = 32


@cache
def code_fingerprint() -> str:
    """Changes with any file of the package, and with whatever else does the arithmetic."""
    libraries = map(version, ("numpy", "scipy", "pandas"))
    setting = " ".join([platform.python_version(), platform.machine(), *libraries])
    digest = hashlib.sha256(setting.encode())
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*")):
        if "__pycache__" not in path.parts:
            with suppress(OSError):  # a folder, or an editor's passing file
                digest.update(path.relative_to(package).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


class _BytesDisk(diskcache.Disk):  # type: ignore[misc]
    """Keeps bytes alone, and only in the database, where a write is all or nothing.

    diskcache's own class unpickles what it finds (CVE-2025-69872), and puts large values in
    files, which a kill would leave behind, outside the size limit.
    """

    def get(self, key: Any, raw: bool) -> Any:
        return key

    def store(self, value: bytes, read: bool, key: Any = None) -> tuple[int, int, None, bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> Any:
        return value

    def remove(self, file_path: str) -> None:
        """There are no files, so a name in the database is damage and must delete nothing."""


class ResultCache:
    """Bytes by key. A value is returned only if its checksum, which covers the key, is right."""

    def __init__(self, folder: Path | None = None) -> None:
        chosen = folder or os.environ.get("DPPLAN_CACHE_DIR") or user_cache_path("dpplan")
        self.folder = Path(chosen).expanduser() / "results"
        # Taken now: after an upgrade under a running server, the files are not the running code.
        self._code = code_fingerprint()

    def get(self, key: str) -> bytes | None:
        name = self._name(key)
        with self._mended_on_a_fault():
            if isinstance(stored := self._store.get(name), bytes):
                checksum, value = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
                return value if checksum == _digest(name + value) else None
        return None

    def set(self, key: str, value: bytes) -> None:
        """The oldest values make room."""
        name = self._name(key)
        with self._mended_on_a_fault():
            self._store.set(name, _digest(name + value) + value)
            self._store.cull()

    def _name(self, key: str) -> bytes:
        return _digest(f"{self._code} {key}".encode())

    @cached_property
    def _store(self) -> diskcache.Cache:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A mapped file that is cut short kills the process.
        return diskcache.Cache(
            self.folder, timeout=1, disk=_BytesDisk, size_limit=SIZE_LIMIT, sqlite_mmap_size=0
        )

    @contextmanager
    def _mended_on_a_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged store can raise almost anything
            with suppress(KeyError, sqlite3.Error):
                vars(self).pop("_store").close()
            # A full disk or a busy store leaves it sound.
            if not isinstance(error, sqlite3.OperationalError | diskcache.Timeout):
                with suppress(OSError):
                    for path in self.folder.glob("cache.db*"):
                        path.unlink()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
