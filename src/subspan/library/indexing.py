"""Incremental indexing. Each file is one transaction, so an interrupted run loses only those open.

Worker threads hash and decode the files, and the calling thread writes to the database.
"""

import json
import os
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from threading import Event
from typing import NamedTuple

from subspan.data.dataset import Progress
from subspan.exceptions import FileFormatError, InputError, InvalidDataError
from subspan.faces.encoder import FaceEncoder
from subspan.faces.video import is_video
from subspan.library import tags
from subspan.library.database import EMBEDDING_DTYPE, begin_transaction, invalidate_suggestions
from subspan.library.edits import find_originals, inherit_decisions
from subspan.library.media import FileContent, compute_signature, extract_content
from subspan.library.sources import count_missing_photos, list_media_files
from subspan.library.xmp import FaceRegion, Geometry, XmpPacket
from subspan.utils.directories import hash_file


@dataclass
class IndexReport:
    """What one indexing run did.

    Attributes:
        n_new: Files whose content was new, and was searched for faces.
        n_known: Files whose content was already indexed: unchanged, moved or duplicated.
        n_missing: Indexed files that no longer exist, and whose content is at no other path.
        n_pruned: Missing files that were erased, and are not counted in `n_missing`.
        n_faces: Faces detected in the new files.
        n_tags: Faces that were named from XMP tags.
        errors: A message for each file that could not be read.
    """

    n_new: int = 0
    n_known: int = 0
    n_missing: int = 0
    n_pruned: int = 0
    n_faces: int = 0
    n_tags: int = 0
    errors: list[str] = field(default_factory=list)


class _PendingFile(NamedTuple):
    """A file that is new or has changed. `digest` is known if only its sidecar has."""

    path: str
    signature: str
    sidecar: str | None
    sidecar_signature: str
    digest: str | None
    content: FileContent | None = None
    error: str | None = None


def index_files(
    database: Connection, sources: list[Path], encoder: FaceEncoder, progress: Progress
) -> IndexReport:
    """Index the photos and videos under `sources`, and update which known files are present."""
    database.execute("PRAGMA synchronous = NORMAL")  # a power failure may lose the last few files
    paths, report, stop = list_media_files(sources), IndexReport(), Event()
    with begin_transaction(database):
        query = "INSERT OR IGNORE INTO sources VALUES (?)"
        database.executemany(query, [[os.fsencode(source)] for source in sources])
    _update_presence(database)
    pending = list(_iter_pending_files(database, paths, report))
    digests = {digest for (digest,) in database.execute("SELECT digest FROM photos")}
    read_file = partial(_read_file, known_digests=digests, encoder=encoder, stop=stop)
    with closing(encoder.map_files(read_file, pending)) as results:
        try:
            for file in progress(results, len(pending), "Indexing"):
                report.errors += filter(None, [file.error])
                if file.digest is not None:
                    with begin_transaction(database):
                        _store_file(database, file, report)
                    digests.add(file.digest)
        finally:
            stop.set()
    report.n_missing = count_missing_photos(database)
    return report


def _update_presence(database: Connection) -> None:
    """Mark the indexed files that have disappeared or returned, which hides or shows faces."""
    rows = database.execute("SELECT path, is_present FROM files").fetchall()
    changes = [(not was, path) for path, was in rows if os.path.isfile(path) != was]  # noqa: PTH113
    if changes:
        with begin_transaction(database):
            database.executemany("UPDATE files SET is_present = ? WHERE path = ?", changes)
            invalidate_suggestions(database)


def _iter_pending_files(
    database: Connection, paths: list[str], report: IndexReport
) -> Iterator[_PendingFile]:
    """Yield the files that differ from the index or whose sidecars do, and count the others."""
    query = "SELECT path, signature, sidecar_signature, digest FROM files, photos ON photo_id = id"
    stored = {os.fsdecode(path): values for path, *values in database.execute(query)}
    find_sidecar = tags.make_sidecar_finder()
    for path in paths:
        try:
            sidecar = None if is_video(path) else find_sidecar(path)
            signature, sidecar_signature = compute_signature(path), compute_signature(sidecar)
        except OSError as error:
            report.errors.append(f"{error.filename}: {error.strerror}.")
            continue
        old_signature, old_sidecar_signature, digest = stored.get(path, (None, None, None))
        if (signature, sidecar_signature) == (old_signature, old_sidecar_signature):
            report.n_known += 1
        else:
            digest = digest if signature == old_signature else None
            yield _PendingFile(path, signature, sidecar, sidecar_signature, digest)


def _read_file(
    file: _PendingFile, known_digests: set[str], encoder: FaceEncoder, stop: Event
) -> _PendingFile:
    """Hash a file, and extract its content unless the digest is known.

    A corrupt file gets an empty content, so that it is not decoded again until it changes.
    """
    try:
        file = file._replace(digest=file.digest or hash_file(Path(file.path)))
        if file.digest not in known_digests:
            file = file._replace(content=extract_content(file.path, encoder, stop))
    except FileFormatError as error:
        file = file._replace(content=FileContent(), error=str(error))
    except InvalidDataError as error:  # such as NaN pixels; the message has no path
        file = file._replace(content=FileContent(), error=f"{file.path}: {error}")
    except OSError as error:
        return file._replace(digest=None, error=f"{file.path}: {error.strerror or error}.")
    if file.content and not (
        Path(file.path).exists() and compute_signature(file.path) == file.signature
    ):
        return file._replace(digest=None, error=f"{file.path} changed while it was being indexed.")
    return file


def _store_file(database: Connection, file: _PendingFile, report: IndexReport) -> None:
    """Store a file's content if it is new, its path, and the names in its tags."""
    path = os.fsencode(file.path)
    query = "SELECT 1 FROM files JOIN faces USING (photo_id) WHERE path = ?"
    if file.error and database.execute(query, [path]).fetchone():
        return  # perhaps a partial write, whose complete version must inherit the decisions
    query = "SELECT * FROM photos WHERE digest = ?"
    if is_new := database.execute(query, [file.digest]).fetchone() is None:
        if file.content is None:  # another process has pruned it; the next run adds it again
            return
        _insert_content(database, file.digest, file.content)
        report.n_faces += len(file.content.faces)
    report.n_new += is_new and not file.error
    report.n_known += not is_new and not file.error
    photo_id, _, *geometry = database.execute(query, [file.digest]).fetchone()
    regions = _read_regions(file, Geometry(*geometry), report)
    tags.add_tagged_faces(database, photo_id, file.path, regions)
    for original_id in find_originals(database, path, photo_id):
        inherit_decisions(database, original_id, photo_id, regions)
    report.n_tags += tags.import_tags(database, photo_id, regions)
    values = path, photo_id, file.signature, file.sidecar_signature
    database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, TRUE)", values)
    invalidate_suggestions(database)


def _insert_content(database: Connection, digest: str | None, content: FileContent) -> None:
    """Insert a photo with its faces, their embeddings and their thumbnails."""
    query = "INSERT INTO photos VALUES (NULL, ?, ?, ?, ?)"
    photo_id = database.execute(query, [digest, *content.geometry]).lastrowid
    for number, (face, jpeg, time) in enumerate(content.faces, 1):
        query = "INSERT INTO faces (photo_id, number, time, box) VALUES (?, ?, ?, ?)"
        face_id = database.execute(query, [photo_id, number, time, json.dumps(face.box)]).lastrowid
        vector, sample = face.embedding.astype(EMBEDDING_DTYPE).tobytes(), face.sample.tobytes()
        database.execute(
            "INSERT INTO embeddings VALUES (?, ?, ?)", [face_id, zlib.crc32(vector), vector]
        )
        database.execute("INSERT INTO thumbnails VALUES (?, ?, ?)", [face_id, sample, jpeg])


def _read_regions(file: _PendingFile, geometry: Geometry, report: IndexReport) -> list[FaceRegion]:
    """Read the face regions of a file's sidecar, and then those that are embedded in it."""
    regions = []
    try:
        if file.sidecar:
            regions += tags.list_valid_regions(tags.read_sidecar(file.sidecar, geometry))
    except (InputError, OSError) as error:
        report.errors.append(str(error))
    try:
        if file.content and file.content.xmp:
            regions += tags.list_valid_regions(XmpPacket(file.content.xmp, geometry))
    except FileFormatError as error:
        warnings.warn(f"Skipped the XMP tags in {file.path}: {error}.", stacklevel=5)
    return regions
