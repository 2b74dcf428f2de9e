"""Atomic file writes: a file is either complete or unchanged.

Callers pass bytes, and never receive a path or a descriptor: NumPy and Pillow, given one, can
report success after a short write.
"""

import errno
import glob
import os
import secrets
import stat
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from subspan.utils import path_guard
from subspan.utils.path_guard import PathLike

__all__ = ["PathLike", "acquire_flock", "get_file_type", "lock_path", "write_bytes", "write_chunks"]

_TOKEN_BYTES = 6  # length of the random part of a temporary file's name
_MAX_STEM_LENGTH = 50  # characters, which keep a temporary file's name within 255 bytes


def get_file_type(path: PathLike) -> int | None:
    """Return the type of the file at `path`, such as `stat.S_IFDIR`, or None if there is none.

    Unlike `Path.exists`, this raises `PermissionError` if a parent directory denies access.
    """
    try:
        return stat.S_IFMT(Path(path).stat().st_mode)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def write_bytes(path: PathLike, content: bytes, *, private: bool = False) -> None:
    """Write `content` to `path` atomically. With `private`, only the owner can read the file."""
    write_chunks(path, [content], private=private)


def write_chunks(path: PathLike, chunks: Iterable[bytes], *, private: bool = False) -> None:
    """Write `chunks` to a temporary file, sync it to disk, and atomically rename it to `path`.

    A `private` file is readable only by its owner, from its creation. Any other file inherits the
    permissions of the file that it replaces.
    """
    path_guard.register_output(path)
    target = Path(path).resolve()
    if get_file_type(target.parent) != stat.S_IFDIR:
        raise FileNotFoundError(f"Cannot write {path}: there is no directory {target.parent}.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a directory or a device. Specify a file name.")
    prefix, suffix = f".{target.stem[:_MAX_STEM_LENGTH]}.", f".partial{target.suffix}"
    for old in target.parent.glob(glob.escape(prefix) + "??" * _TOKEN_BYTES + glob.escape(suffix)):
        _remove_if_stale(old)
    temporary = target.with_name(prefix + secrets.token_hex(_TOKEN_BYTES) + suffix)
    try:
        mode = 0o600 if private or target.exists() else 0o666
        with _create_temporary_file(temporary, mode) as file:
            if target.exists() and not private:
                temporary.chmod(target.stat().st_mode)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # Windows cannot rename an open file
                file.close()
            temporary.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):  # it was renamed or never created, or the error above is the cause
            temporary.unlink()


def _create_temporary_file(path: Path, mode: int) -> BinaryIO:
    """Create and open `path` with a lock, which the system releases if the process is killed."""
    while True:
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        with suppress(OSError):  # the file system does not support locks
            acquire_flock(file.fileno(), wait=True)
        if path.exists():  # otherwise another writer removed it as stale just before the lock
            return file
        file.close()


def _remove_if_stale(path: Path) -> None:
    """Delete a temporary file unless a running writer holds its lock."""
    with suppress(OSError), path.open("rb") as file:
        acquire_flock(file.fileno(), wait=False)
        if sys.platform == "win32":  # Windows cannot delete an open file, which protects a writer's
            file.close()
        path.unlink()


def acquire_flock(descriptor: int, wait: bool) -> None:
    """Block for an exclusive lock if `wait` is set; otherwise take a shared lock or raise OSError.

    On Windows this does nothing.
    """
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)


def lock_path(path: PathLike) -> AbstractContextManager[object]:
    """Return an inter-process lock for `path`, to serialize read-modify-write operations on it."""
    from filelock import FileLock

    target = Path(path).resolve()
    # The empty lock file stays, and the next user who locks it must open it for writing.
    return FileLock(target.with_name(f".{target.name}.lock"), mode=0o666)
