"""The library file: its versions, and its durability when processes are killed."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from drawn_photos import write_photo

from subspan import PhotoLibrary
from subspan.exceptions import FileFormatError
from subspan.library.database import SCHEMA_VERSION

TESTS = Path(__file__).parent.parent

# Forking, where a new interpreter would take a second, keeps fifty kills quick.
KILL_SCRIPT = """
import itertools, os, random, signal, time
import drawn_photos, faiss, subspan

drawn_photos.patch_encoder()
library, rng = subspan.PhotoLibrary("faces.db"), random.Random(0)

def name_faces(run):
    for step in itertools.count():
        library.assign_name([face_id := 1 + step % 13], name := f"{run} {step}")
        os.write(1, f'[{face_id}, "{name}"]\\n'.encode())
        time.sleep(0.003)

for run in range(50):
    pids = []
    for job in (lambda: library.index_photos("new"), lambda: name_faces(run)):
        if not (pid := os.fork()):
            job()
            os._exit(0)
        pids.append(pid)
    time.sleep(rng.uniform(0.01, 0.05) if run else 1)  # the first run certainly makes progress
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
"""


def run_sql(path, query):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_fifty_kills_during_indexing_and_naming_lose_no_decision(library):
    for index in range(60):
        write_photo(f"new/{index}.png", [4, 5])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])}
    process = subprocess.run(
        [sys.executable, "-c", KILL_SCRIPT], capture_output=True, env=environment
    )
    assert (process.returncode, process.stderr) == (0, b"")
    acknowledged = {tuple(json.loads(line)) for line in process.stdout.splitlines()}
    query = "SELECT id, name FROM faces UNION SELECT face_id, name FROM history"
    assert set() < acknowledged <= set(run_sql(library.path, query))
    assert run_sql(library.path, "PRAGMA integrity_check") == [("ok",)]
    assert library.index_photos("new").n_known > 0
    assert [group.n_faces for group in library.list_groups(10)] == [60, 60]


def test_version_1_file_opens_with_the_same_results(tmp_path):
    library = PhotoLibrary(shutil.copy(TESTS / "library_files/v1.db", tmp_path))
    assert [person[:4] for person in library.list_people()] == [("Bob", 4, 4, 0), ("Ann", 3, 1, 2)]
    assert library.find_photos("Ann", "Bob") == [Path("/album/b.png"), Path("/album/c.png")]
    assert [group.n_faces for group in library.list_groups()] == [2, 1]
    assert library.undo_decision() == "Ignored 1 face"
    assert len(library.find_photos("Ann")) == 4  # from the stored embeddings, less the rejection
    assert library.train_recognizer().classes_.tolist() == ["Ann", "Bob"]


def test_schema_equals_that_of_the_committed_file(library):
    """A change to the schema needs a new version, a migration and a new file."""
    committed = shutil.copy(TESTS / f"library_files/v{SCHEMA_VERSION}.db", "committed.db")
    query = """
        SELECT t.name, c.* FROM sqlite_schema t, pragma_table_info(t.name) c ORDER BY t.name, cid
    """
    assert run_sql(library.path, query) == run_sql(committed, query)


def test_other_files_are_rejected_and_unchanged(library):
    run_sql("other.db", "CREATE TABLE accounts (name)")
    run_sql(library.path, f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    Path("cut.db").write_bytes(library.path.read_bytes()[:5000])
    messages = {"album/a.png": "not a photo library", "other.db": "not a photo library"}
    for path, message in (messages | {"faces.db": "Upgrade subspan", "cut.db": "corrupt"}).items():
        before = Path(path).read_bytes()
        with pytest.raises(FileFormatError, match=message):
            PhotoLibrary(path).index_photos("album")
        assert Path(path).read_bytes() == before
    with pytest.raises(FileNotFoundError, match="There is no library"):
        PhotoLibrary("absent.db").find_photos("Ann")
    assert not Path("absent.db").exists()
