"""The directories and files that a library covers: their listing, removal and pruning."""

import os
import warnings
from pathlib import Path
from sqlite3 import Connection

from subspan.data.readers.images.listing import IMAGE_SUFFIX_PATTERN, list_candidate_files
from subspan.exceptions import InvalidParameterError
from subspan.faces.video import is_video
from subspan.library.database import begin_transaction, invalidate_suggestions


def list_sources(database: Connection) -> list[Path]:
    """List the directories and files that were passed for indexing."""
    return [Path(os.fsdecode(path)) for (path,) in database.execute("SELECT path FROM sources")]


def list_media_files(sources: list[Path]) -> list[str]:
    """List the real path of each file in `sources`, and of each photo and video under them."""
    paths = []
    for source in sources:
        if source.is_dir():
            listing = list_candidate_files(source)
            paths += [p for p in listing.paths if IMAGE_SUFFIX_PATTERN.search(p) or is_video(p)]
            for note in listing.notes:
                warnings.warn(note, stacklevel=4)
        else:
            paths.append(str(source))
    return list(dict.fromkeys(map(os.path.realpath, paths)))


def count_missing_photos(database: Connection) -> int:
    """Count the photos that have indexed files, none of which is present."""
    query = "SELECT photo_id FROM files GROUP BY photo_id HAVING NOT max(is_present)"
    return len(database.execute(query).fetchall())


def remove_source(database: Connection, path: Path) -> int:
    """Delete the sources and the file entries under `path`, and return the number of the latter.

    Their faces and decisions remain until they are pruned. The caller holds a write transaction.
    """
    sources = list_sources(database)
    if path.exists() and (parents := set(sources) & set(path.parents)):
        raise InvalidParameterError(
            f"{path} is inside {min(parents)}, so indexing would add it again. "
            "Remove that directory, and index the parts of it to keep."
        )
    removed = [source for source in sources if source.is_relative_to(path)]
    files = {Path(os.fsdecode(file)) for (file,) in database.execute("SELECT path FROM files")}
    targets = set(map(Path, list_media_files(removed)))  # a link's target may be outside `path`
    files = {file for file in files if file.is_relative_to(path) or file in targets}
    if not (removed or files):
        raise InvalidParameterError(f"{path} is not in the library.")
    database.executemany("DELETE FROM sources WHERE path = ?", [[bytes(p)] for p in removed])
    database.executemany("DELETE FROM files WHERE path = ?", [[bytes(p)] for p in files])
    invalidate_suggestions(database)
    return len(files)


def prune_missing_files(database: Connection) -> None:
    """Erase the deleted and the removed files, with the faces and decisions that only they had.

    A missing file counts as deleted only if the nearest source above it is mounted. For a file
    that is a source itself, its directory must be.
    """
    sources, deleted, unmounted = set(list_sources(database)), [], set()
    with begin_transaction(database):
        for (path,) in database.execute("SELECT path FROM files WHERE NOT is_present").fetchall():
            file = Path(os.fsdecode(path))
            directory = next((parent for parent in file.parents if parent in sources), file.parent)
            if _is_mounted(directory):
                deleted.append([path])
            else:
                unmounted.add(directory)
        database.executemany("DELETE FROM sources WHERE path = ?", deleted)
        database.executemany("DELETE FROM files WHERE path = ?", deleted)
        database.executescript("""
            DELETE FROM photos WHERE id NOT IN (SELECT photo_id FROM files);
            DELETE FROM suggestions WHERE face_id NOT IN (SELECT id FROM faces);
            DELETE FROM actions WHERE id NOT IN (SELECT action_id FROM history);
        """)
    for directory in sorted(unmounted):
        warnings.warn(
            f"Did not prune {directory}: it is missing or empty, as on an unmounted drive. "
            "To erase its faces, run subspan library remove on it, and prune again.",
            stacklevel=3,
        )


def _is_mounted(directory: Path) -> bool:
    """Return whether `directory` has any entry. An unused mount point is missing or empty."""
    return next(directory.glob("*"), None) is not None
