"""Writes files all or nothing. Every file that dpplan saves for a user goes through here.

New content goes to a hidden file beside its destination, and takes the real name only when whole.
"""

import errno
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from dpplan.support.errors import InputError

_SPARE_NAME = re.compile(r"\.dpplan-(?P<process>[0-9]{1,9})-[0-9a-f]{16}\.tmp")
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(InputError, OSError):
    """The system refused a write."""


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Puts the system's refusal in plain words."""
    try:
        yield
    except OSError as error:
        if error.errno in _OUT_OF_ROOM:
            remedy = "Make room"
        elif isinstance(error, PermissionError):
            remedy = "Close it if it is open, check that you may change both it and its folder"
        else:
            remedy = "Check the path"
        raise WriteError(
            f"Can't write to {path}: {error.strerror}. {remedy}, or choose another place."
        ) from None


def write_file(path: Path, content: bytes) -> None:
    """At every moment, `path` holds either all of its old content or all of the new."""
    with writing_to(path), ExitStack() as tidying:
        if (destination := _destination(path)) is None:
            path.write_bytes(content)
        else:
            _remove_leftovers(destination.parent)
            _staged(destination, content, tidying).replace(destination)


def write_together(files: Mapping[Path, bytes | None]) -> None:
    """Replace a set of files, or else leave them all as they were. None removes a file.

    No system renames several files in one step. So the old ones all leave, last first, before the
    new ones arrive in order. A kill in between leaves the start of one set, and never a mix.
    """
    for folder in {path.parent for path in files}:
        _remove_leftovers(folder)
    with ExitStack() as tidying:
        staged: dict[Path, Path | None] = {}
        for path, content in files.items():
            with writing_to(path):
                if content is None:
                    staged[path] = None
                elif (destination := _destination(path)) is None:
                    path.write_bytes(content)
                else:
                    staged[destination] = _staged(destination, content, tidying)
        _swap(staged)


def _swap(staged: Mapping[Path, Path | None]) -> None:
    retired = {path: _spare_name(path) for path in reversed(list(staged))}
    # Each step's undoing is noted before the step, as an interrupt can come between the two.
    with ExitStack() as undoing:
        for path, old in retired.items():
            undoing.callback(_put_back, old, path)
            with writing_to(path), suppress(FileNotFoundError):
                path.replace(old)
        for path, new in staged.items():
            if new is not None:
                undoing.callback(_discard, path)
                with writing_to(path):
                    new.replace(path)
        undoing.pop_all()
    for old in retired.values():
        _discard(old)


def _destination(path: Path) -> Path | None:
    """The file that `path` leads to. None for what can't be replaced, such as a pipe."""
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(path.stat().st_mode):
            return None
    # /dev/stdout may lead to a plain file, but one that the shell has open and goes on using.
    while path.parent.resolve() != Path("/dev/fd").resolve():
        if not path.is_symlink():
            return path
        path = path.parent / path.readlink()
    return None


def _staged(destination: Path, content: bytes, tidying: ExitStack) -> Path:
    """A hidden file that is ready to take the place of `destination`."""
    if replacing := destination.exists():
        os.close(os.open(destination, os.O_WRONLY))  # a rename would pass over a read-only file
    spare = _spare_name(destination)
    tidying.callback(_discard, spare)
    mode = 0o600 if replacing else 0o666
    with open(spare, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if replacing:
            _copy_access(destination, spare)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # a network drive may report a full disk only now
    return spare


def _copy_access(old: Path, new: Path) -> None:
    """As far as the system allows: only root gives a file away, and some drives have no modes."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new)


def _spare_name(beside: Path) -> Path:
    return beside.with_name(f".dpplan-{os.getpid()}-{secrets.token_hex(8)}.tmp")


def _put_back(old: Path, path: Path) -> None:
    with writing_to(path), suppress(FileNotFoundError):
        old.replace(path)


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_leftovers(folder: Path) -> None:
    """Hidden files of a process that was killed while it wrote."""
    for path in folder.glob(".dpplan-*.tmp"):
        name = _SPARE_NAME.fullmatch(path.name)
        if name and not psutil.pid_exists(int(name["process"])):
            _discard(path)
