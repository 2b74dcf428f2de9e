"""The library's SQLite file: its creation, its version, connections and transactions."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from sqlite3 import Connection

import numpy as np

from subspan.core.arrays import Array
from subspan.exceptions import FileFormatError
from subspan.faces.pretrained_models import EMBEDDING_SIZE
from subspan.utils.files import get_file_type

APPLICATION_ID = int.from_bytes(b"SSPL")
SCHEMA_VERSION = 1
LOCK_TIMEOUT_SECONDS = 60
EMBEDDING_DTYPE = np.dtype("<f4")

# The faces of the files that are present. A decision hides any suggestion that contradicts it, so
# it takes effect before the recognizer is trained again. `label` is the name that `find` uses.
_CURRENT_FACES_VIEW = """
    CREATE TEMP VIEW current_faces AS
    SELECT f.*, s.name AS suggestion, s.score,
        coalesce(f.name, iif(s.is_match AND ifnull(f.group_id, 0) >= 0, s.name, NULL)) AS label
    FROM faces f
    LEFT JOIN suggestions s ON s.face_id = f.id AND f.name IS NULL AND NOT f.is_ignored AND (
        f.rejected_names = '[]' OR s.name NOT IN (SELECT value FROM json_each(f.rejected_names))
    )
    WHERE EXISTS (SELECT 1 FROM files WHERE photo_id = f.photo_id AND is_present)
"""


@contextmanager
def connect_database(path: Path, *, create: bool = False) -> Iterator[Connection]:
    """Yield a connection in autocommit mode. With `create`, a missing library is created."""
    if create and get_file_type(path) is None:
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # SQLite's logs inherit the mode
    if get_file_type(path) is None:
        raise FileNotFoundError(f"There is no library at {path}. Index some photos to create it.")
    try:
        database = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, autocommit=True)
        with closing(database):
            database.row_factory = sqlite3.Row
            if create and not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
                _create_schema(database, path)
            _check_version(database, path)
            database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
            database.execute(_CURRENT_FACES_VIEW)
            yield database
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            raise FileFormatError(f"{path} is corrupt, or is not a photo library.") from None
        if isinstance(error, sqlite3.OperationalError) and code != "SQLITE_ERROR":  # not our SQL
            raise OSError(f"Cannot use the library {path}: {error}.") from None
        raise


@contextmanager
def begin_transaction(database: Connection, *, write: bool = True) -> Iterator[None]:
    """Run a block atomically. Writers wait for each other, and a reader sees one snapshot."""
    database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield
        database.execute("COMMIT")
    finally:
        if database.in_transaction:
            database.execute("ROLLBACK")


def invalidate_suggestions(database: Connection) -> None:
    """Record that the faces or their names have changed since the suggestions were computed."""
    database.execute("UPDATE revisions SET faces = faces + 1")


def encode_names(names: Iterable[str]) -> str:
    """Encode a set of names for a JSON column."""
    return json.dumps(sorted(set(names)))


def decode_embeddings(rows: Iterable[sqlite3.Row]) -> Array:
    """Stack the `vector` column of `rows`, shape (n_rows, 128)."""
    content = b"".join(row["vector"] for row in rows)
    return np.frombuffer(content, EMBEDDING_DTYPE).reshape(-1, EMBEDDING_SIZE)


def _create_schema(database: Connection, path: Path) -> None:
    """Create the tables in an empty file, unless another process does so first."""
    path.chmod(0o600)
    database.execute("PRAGMA journal_mode = WAL")  # readers and a writer do not block each other
    with begin_transaction(database):
        if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
            database.executescript(resources.read_text("subspan.library", "schema.sql"))
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _check_version(database: Connection, path: Path) -> None:
    """Raise `FileFormatError` unless the file is a library that this release can open."""
    query = "SELECT * FROM pragma_application_id, pragma_user_version"
    application_id, version = database.execute(query).fetchone()
    if application_id != APPLICATION_ID:
        raise FileFormatError(f"{path} is not a photo library.")
    if version > SCHEMA_VERSION:
        raise FileFormatError(
            f"{path} has schema version {version}, and this release reads up to {SCHEMA_VERSION}. "
            "Upgrade subspan."
        )
