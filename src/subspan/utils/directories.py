"""Output directories: their creation, and the removal of what an earlier run wrote in them.

A run lists its files with their SHA-256 digests in a hidden manifest. A later run removes a file
only if it still has the listed digest, so nothing that the user added or edited is ever removed.
"""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from subspan.exceptions import OutputPathError
from subspan.utils import path_guard
from subspan.utils.files import acquire_flock, write_bytes

MANIFEST_NAME = ".subspan-manifest.json"
STAGING_NAME = ".subspan-partial"  # exists until `stage_directory` has completed

type Manifest = set[tuple[str, str]]  # the relative path and the digest of each file


def create_directory(directory: Path, *, private: bool) -> None:
    """Create an output `directory` and its missing parents, for their owner only if `private`."""
    path_guard.register_output(directory)
    for path in (*reversed(directory.parents), directory):
        if not path.is_dir():
            path.mkdir(0o700 if private else 0o777, exist_ok=True)


def replace_files(directory: Path, files: Mapping[str, bytes], *, private: bool) -> None:
    """Write `files` to `directory`, and remove the other files that the previous call wrote there.

    Parameters:
        directory: The output directory, which is created if necessary.
        files: The contents by file name.
        private: Whether only the owner can read the files, and any directory that is created.
    """
    for name in (*files, MANIFEST_NAME):  # check all paths first, so that an error changes nothing
        path_guard.register_output(directory / name)
    create_directory(directory, private=private)
    previous = read_manifest(directory)
    current = {(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()}
    write_manifest(directory, previous | current, private)  # valid wherever the process is killed
    for name, content in files.items():
        write_bytes(directory / name, content, private=private)
    remove_unmodified_files(directory, (entry for entry in previous if entry[0] not in files))
    write_manifest(directory, current, private)


def is_unused_directory(directory: Path) -> bool:
    """Return whether `directory` is absent or empty, or `stage_directory` was interrupted in it."""
    is_empty = not (directory.exists() and any(directory.iterdir()))
    return is_empty or (directory / STAGING_NAME).is_dir()


@contextmanager
def stage_directory(directory: Path, *, private: bool) -> Iterator[Path]:
    """Yield a hidden directory, whose subdirectories are moved to `directory` after the block.

    The files of an interrupted call are removed first. If `directory` still has a subdirectory
    then, this raises `OutputPathError`. `private` applies to the directories that it creates.
    """
    create_directory(directory, private=private)
    staging = directory / STAGING_NAME
    with _lock_directory(directory):
        if staging.is_dir():
            _discard_interrupted_output(directory)
        if other := next((p for p in directory.iterdir() if p.is_dir() and p != staging), None):
            raise OutputPathError(f"{directory} already contains {other.name}. Write elsewhere.")
        create_directory(staging, private=private)
        yield staging
        paths = filter(Path.is_file, staging.rglob("*"))
        manifest = {(path.relative_to(staging).as_posix(), hash_file(path)) for path in paths}
        write_manifest(staging, manifest, private)
        for subdirectory in list(filter(Path.is_dir, staging.iterdir())):
            subdirectory.rename(directory / subdirectory.name)
        shutil.rmtree(staging)


def _discard_interrupted_output(directory: Path) -> None:
    """Remove the files that `stage_directory` has moved to `directory`, and those still staged."""
    staging = directory / STAGING_NAME
    moved = read_manifest(staging)
    remove_unmodified_files(directory, moved)
    for path in staging.rglob("*"):
        path_guard.register_output(path)  # raises for an input
    for subdirectory in filter(Path.is_dir, list(directory.iterdir())):
        if any(name.startswith(f"{subdirectory.name}/") for name, _ in moved):
            with suppress(OSError):  # it has a user's file
                subdirectory.rmdir()
    shutil.rmtree(staging)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, where the system supports one."""
    with ExitStack() as stack:
        if sys.platform != "win32":  # Windows cannot open a directory
            stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            with suppress(OSError):  # the file system does not support locks
                acquire_flock(descriptor, wait=True)
        yield


def remove_unmodified_files(directory: Path, entries: Iterable[tuple[str, str]]) -> None:
    """Delete each file of `entries` that has its digest, unless the running command uses it."""
    root = directory.resolve()
    for name, digest in entries:
        path = root / name
        is_inside = path.is_file() and path == path.resolve() and path.is_relative_to(root)
        if is_inside and not path_guard.is_registered(path) and hash_file(path) == digest:
            path.unlink()


def hash_file(path: Path) -> str:
    """Compute the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest of `directory`. One that is absent or malformed lists no file."""
    try:
        entries = json.loads((directory / MANIFEST_NAME).read_bytes())
        return {(str(name), str(digest)) for name, digest in entries}
    except FileNotFoundError, ValueError, TypeError:
        return set()


def write_manifest(directory: Path, manifest: Manifest, private: bool) -> None:
    """Write the manifest of `directory`, readable only by its owner if `private`."""
    write_bytes(directory / MANIFEST_NAME, json.dumps(sorted(manifest)).encode(), private=private)
