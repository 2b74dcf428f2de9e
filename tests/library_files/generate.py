"""Write the library file of a new schema version: PYTHONPATH=tests python generate.py

Run it once, at the commit that releases the version. A committed file is never rewritten.
"""

import os
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from drawn_photos import ALBUM, get_face, patch_encoder, write_photo

from subspan import PhotoLibrary
from subspan.library.database import SCHEMA_VERSION, connect_database

if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(f"v{SCHEMA_VERSION}.db")
    assert not target.exists()
    patch_encoder()
    with TemporaryDirectory() as directory, chdir(directory):
        library = PhotoLibrary("faces.db")
        for name, people in ALBUM.items():
            write_photo(f"album/{name}.png", people)
        library.index_photos("album")
        library.name_face("album/a.png", "Ann", single=True)
        library.name_face("album/f.png", "Bob")
        library.reject_name([get_face(library, "d").id], "Ann")
        library.regroup_faces([get_face(library, "h").id])
        library.ignore_faces([get_face(library, "e", 2).id])
        library.update_suggestions()
        with connect_database(library.path) as database:
            for table in ("files", "sources"):  # /album/a.png, without the temporary directory
                query = f"UPDATE {table} SET path = substr(path, ?)"
                database.execute(query, [len(os.fsencode(Path.cwd())) + 1])
            database.execute("VACUUM")
        shutil.copyfile(library.path, target)
