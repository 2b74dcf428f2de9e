"""Copying or linking of photos into a directory per identity. No original is changed."""

import filecmp
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, count, filterfalse
from pathlib import Path

from subspan.data.dataset import Progress, normalize_name
from subspan.faces.matches import IdentityLabel
from subspan.utils import files
from subspan.utils.directories import (
    MANIFEST_NAME,
    Manifest,
    create_directory,
    hash_file,
    read_manifest,
    remove_unmodified_files,
    write_manifest,
)
from subspan.utils.permissions import must_be_private

type SortedNames = Mapping[Path, Collection[str]]  # the subdirectories of each source file

UNKNOWN_DIRECTORY = "unknown"
MAX_NAME_BYTES = 200  # leaves room for a numeric suffix within any file system's limit
CHUNK_BYTES = 1 << 20

# Characters that some system treats as a path or a hidden file, or strips from a name.
_UNSAFE_CHARACTER_PATTERN = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$')
_DEVICE_NAME_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def build_directory_names(labels: Iterable[IdentityLabel]) -> dict[IdentityLabel, str]:
    """Map each label, and None for impostors, to a safe directory name, unique ignoring case."""
    names: dict[IdentityLabel, str] = {None: UNKNOWN_DIRECTORY}
    used = {UNKNOWN_DIRECTORY}
    for label in labels:
        truncated = str(label).encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
        safe = _UNSAFE_CHARACTER_PATTERN.sub("_", truncated)
        if _DEVICE_NAME_PATTERN.fullmatch(safe) or not safe.strip():
            safe = f"_{safe}"
        names[label] = next(n for n in _iter_numbered_names(safe) if normalize_name(n) not in used)
        used.add(normalize_name(names[label]))
    return names


def sort_copies(directory: Path, names_by_source: SortedNames, progress: Progress) -> None:
    """Copy each source file into the subdirectories that it maps to.

    An earlier call's unmodified copy of a source is removed from any other subdirectory.
    """
    if not names_by_source:
        return
    previous, current = read_manifest(directory), set[tuple[str, str]]()
    try:
        for source, names in progress(names_by_source.items(), len(names_by_source), "Copying"):
            digest = hash_file(source)
            for name in names:
                current.add((f"{name}/{copy_to_directory(directory / name, source).name}", digest))
        digests = {digest for _, digest in current}
        stale = {entry for entry in previous - current if entry[1] in digests}
        remove_unmodified_files(directory, stale)
        _remove_empty_parents(directory, stale)
        previous -= stale
    finally:
        if current:
            private = must_be_private(directory / MANIFEST_NAME, names_by_source)
            write_manifest(directory, previous | current, private)


def sort_links(directory: Path, names_by_source: SortedNames) -> None:
    """Link to each source file from the subdirectories that it maps to.

    All other links that an earlier call made are removed. A link to a private file gives no access
    to it, but the directory's names say who is in it, so they are no more readable than it is.
    """
    private = must_be_private(directory, names_by_source)
    create_directory(directory, private=private)
    requested = {(name, str(path)) for path, names in names_by_source.items() for name in names}
    current, stale = set[tuple[str, str]](), set[tuple[str, str]]()
    for name, target in read_manifest(directory):
        link = directory / name
        is_inside = link.parent.resolve().parent == directory.resolve()
        if is_inside and link.is_symlink() and str(link.readlink()) == target:
            (current if (link.parent.name, target) in requested else stale).add((name, target))
    for name, _ in stale:
        (directory / name).unlink()
    _remove_empty_parents(directory, stale)
    used, missing = {name for name, _ in current}, set[tuple[str, str]]()
    for name, target in sorted(requested - {(Path(n).parent.name, t) for n, t in current}):
        source = Path(target)
        paths = _prepare_output_paths(directory / name, source.stem, source.suffix, private)
        candidates = (f"{name}/{path.name}" for path in filterfalse(os.path.lexists, paths))
        used.add(link_name := next(filterfalse(used.__contains__, candidates)))
        missing.add((link_name, target))
    if private:  # an earlier call may have created them for public files
        for name in {name for name, _ in requested}:
            (directory / name).chmod(0o700)
    write_manifest(directory, current | missing, private)  # first, in case of a kill
    for name, target in missing:
        (directory / name).symlink_to(target)


def copy_to_directory(directory: Path, source: Path) -> Path:
    """Copy `source` into `directory` under an unused name, unless an identical copy is there.

    The copy keeps the timestamps, and is no more readable than `source`. Its path is returned.
    """
    private = must_be_private(directory / source.name, [source])
    for target in _prepare_output_paths(directory, source.stem, source.suffix, private):
        if not os.path.lexists(target):
            break
        if target.is_file() and filecmp.cmp(source, target, shallow=False):
            return target
    status = source.stat()
    with source.open("rb") as file:
        chunks = iter(partial(file.read, CHUNK_BYTES), b"")
        files.write_chunks(target, chunks, private=private)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    return target


def write_to_directory(
    directory: Path, stem: str, suffix: str, content: bytes, source: Path
) -> None:
    """Write `content` under an unused name in `directory`, no more readable than its `source`."""
    private = must_be_private(directory / source.name, [source])
    paths = _prepare_output_paths(directory, stem, suffix, private)
    files.write_bytes(next(filterfalse(os.path.lexists, paths)), content, private=private)


def _remove_empty_parents(directory: Path, entries: Manifest) -> None:
    """Remove each subdirectory of `directory` that only had the removed `entries`."""
    for name in {Path(name).parent.name for name, _ in entries} - {"", ".."}:
        with suppress(OSError):  # it has other files
            (directory / name).rmdir()


def _prepare_output_paths(directory: Path, stem: str, suffix: str, private: bool) -> Iterator[Path]:
    """Create the output `directory`, and return an endless iterator of numbered paths in it."""
    create_directory(directory, private=private)
    return (directory / f"{name}{suffix}" for name in _iter_numbered_names(stem))


def _iter_numbered_names(name: str) -> Iterator[str]:
    """Yield `name`, `name-2`, `name-3`, and so on."""
    return chain([name], (f"{name}-{number}" for number in count(2)))
