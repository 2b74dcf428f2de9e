"""`PhotoLibrary`, the Python interface of a library file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from subspan.data.dataset import Progress, format_list, ignore_progress
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.faces.encoder import FaceEncoder
from subspan.faces.recognizer import FaceRecognizer
from subspan.library import decisions, exports, queries
from subspan.library.database import begin_transaction, connect_database
from subspan.library.exports import SidecarReport
from subspan.library.indexing import IndexReport, index_files
from subspan.library.queries import DEFAULT_MIN_GROUP_SIZE, Group, LibraryFace, Person
from subspan.library.sources import (
    count_missing_photos,
    list_sources,
    prune_missing_files,
    remove_source,
)
from subspan.library.suggestions import read_training_faces, update_suggestions
from subspan.utils.directories import hash_file
from subspan.utils.extras import require_extra
from subspan.utils.files import PathLike, get_file_type
from subspan.utils.messages import format_parameter


class PhotoLibrary:
    """An index of the faces in photos and videos, with the names that the user gives them.

    Every method is atomic and durable, so threads and processes may share a library. A name is
    compared without regard to case. Photos are never changed. It requires the `library` extra.

    Parameters:
        path: The library's SQLite file, which `index_photos` creates.
        network: A directory that contains the pretrained networks. By default they are downloaded.
    """

    def __init__(self, path: PathLike, *, network: PathLike | None = None) -> None:
        require_extra("library", "lxml", "A photo library")
        self.path, self.network = Path(path).absolute(), network

    def __repr__(self) -> str:
        return f"PhotoLibrary({str(self.path)!r})"

    def index_photos(
        self, *sources: PathLike, prune: bool = False, progress: Progress = ignore_progress
    ) -> IndexReport:
        """Add the faces of new and changed files, import their tags, and update the groups.

        Parameters:
            sources: Directories, photos and videos. By default, all that were passed before.
            prune: Whether to erase the faces and decisions of deleted and removed files.
                Otherwise they are hidden until the file is indexed again, at any path. A source
                that is missing or empty may be an unmounted drive, and is not pruned.
            progress: Wraps each long loop, as `progress(items, total, description)`.
        """
        if missing := [source for source in sources if get_file_type(source) is None]:
            raise FileNotFoundError(f"There is no file or directory at {missing[0]}.")
        with connect_database(self.path, create=bool(sources)) as database:
            paths = [Path(source).resolve() for source in sources]
            if prune or not sources:  # a missing file may have moved to any source
                paths = sorted({*paths, *filter(Path.exists, list_sources(database))})
            encoder = FaceEncoder(network=self.network or True)
            report = index_files(database, paths, encoder, progress)
            if prune:
                prune_missing_files(database)
                report.n_pruned = report.n_missing - count_missing_photos(database)
                report.n_missing -= report.n_pruned
            update_suggestions(database, progress)
        return report

    def remove_photos(self, *sources: PathLike) -> int:
        """Stop indexing the directories or files `sources`, and return their number of files.

        No photo is deleted. Their decisions return if they are indexed again before a pruning.
        """
        with self._open_transaction() as database:
            return sum(remove_source(database, Path(source).resolve()) for source in sources)

    def find_photos(
        self, *names: str, match_any: bool = False, confirmed: bool = False
    ) -> list[Path]:
        """Return the sorted paths of the photos and videos that show all of `names`.

        Parameters:
            names: One or more people.
            match_any: Whether one of them is enough.
            confirmed: Whether to omit the recognizer's matches.
        """
        if not names:
            raise InvalidParameterError("find_photos requires at least one name.")
        with connect_database(self.path) as database:
            if not confirmed:
                update_suggestions(database)
            resolved = {decisions.resolve_name(database, name, must_exist=True) for name in names}
            return queries.find_files(
                database, resolved, 1 if match_any else len(resolved), confirmed
            )

    def list_people(self) -> list[Person]:
        """List the named people, by descending number of photos."""
        with self._open_current() as database:
            return queries.list_people(database)

    def list_groups(self, min_size: int = DEFAULT_MIN_GROUP_SIZE) -> list[Group]:
        """List the groups that have `min_size` unnamed faces or are manual, largest first."""
        with self._open_current() as database:
            return queries.list_groups(database, min_size)

    def list_faces(
        self, photo: PathLike | None = None, *, name: str | None = None, group: int | None = None
    ) -> list[LibraryFace]:
        """List all faces, or those that one parameter selects.

        Parameters:
            photo: An indexed photo or video.
            name: A person. Their matched and confirmed faces come before the suggested ones.
            group: The ID of a group, for its unnamed faces.
        """
        if sum(value is not None for value in (photo, name, group)) > 1:
            raise InvalidParameterError("Pass at most one of 'photo', 'name' and 'group'.")
        with self._open_current() as database:
            if photo is not None:
                return queries.list_faces(database, "photo", _find_photo_id(database, photo))
            if name is not None:
                name = decisions.resolve_name(database, name, must_exist=True)
                listings = (queries.list_faces(database, k, name) for k in ("person", "suggested"))
                return [face for listing in listings for face in listing]
            return queries.list_faces(database, "all" if group is None else "group", group)

    def name_face(
        self, photo: PathLike, name: str, *, face: int | None = None, single: bool = False
    ) -> int:
        """Name a face in a photo and, if it had no name, the unnamed faces of its group.

        Parameters:
            photo: An indexed photo or video.
            name: A new or known person.
            face: The face's 1-based index from the left, if there are several.
            single: Whether to name only that face.

        Returns:
            The number of faces that were named.
        """
        with self._open_current() as database, begin_transaction(database):
            selected = _select_face(database, photo, face)
            face_ids, name = {selected.id}, decisions.resolve_name(database, name)
            if not single and selected.group and selected.status in ("unnamed", "suggested"):
                face_ids.update(queries.list_group_members(database, selected.group, name))
            decisions.assign_name(database, face_ids, name)
        return len(face_ids)

    def assign_name(self, face_ids: Iterable[int], name: str) -> None:
        """Decide that the faces are the new or known person `name`."""
        with self._open_transaction() as database:
            decisions.assign_name(database, face_ids, name)

    def reject_name(self, face_ids: Iterable[int], name: str) -> None:
        """Decide that the faces are not `name`, who is then never suggested for them."""
        with self._open_transaction() as database:
            decisions.reject_name(database, face_ids, name)

    def ignore_faces(self, face_ids: Iterable[int]) -> None:
        """Hide the faces from all groups, suggestions and searches."""
        with self._open_transaction() as database:
            decisions.ignore_faces(database, face_ids)

    def restore_faces(self, face_ids: Iterable[int]) -> None:
        """Stop ignoring the faces."""
        with self._open_transaction() as database:
            decisions.restore_faces(database, face_ids)

    def regroup_faces(self, face_ids: Iterable[int]) -> None:
        """Make the faces one unnamed group. This splits a person or a group, or merges groups."""
        with self._open_transaction() as database:
            decisions.regroup_faces(database, face_ids)

    def rename_person(self, name: str, new_name: str) -> None:
        """Change a person's name. If `new_name` is another person's, the two are merged."""
        with self._open_transaction() as database:
            decisions.rename_person(database, [name], new_name)

    def undo_decision(self) -> str:
        """Undo the last decision that any program made, and return its description."""
        with self._open_transaction() as database:
            return decisions.undo_action(database).description

    def update_suggestions(self) -> None:
        """Train the recognizer on the latest decisions now, and not at the next search."""
        with connect_database(self.path) as database:
            update_suggestions(database)

    def export_xmp(
        self, *, confirmed: bool = False, progress: Progress = ignore_progress
    ) -> SidecarReport:
        """Write the names as MWG face regions in a sidecar beside each photo.

        Parameters:
            confirmed: Whether to omit the recognizer's matches.
            progress: As in `index_photos`.
        """
        with self._open_current() as database:
            return exports.export_sidecars(database, confirmed, progress)

    def export_links(self, directory: PathLike, *, confirmed: bool = False) -> int:
        """Update a subdirectory of symbolic links for each person, and return the link count.

        Parameters:
            directory: The output directory.
            confirmed: Whether to omit the recognizer's matches.
        """
        with self._open_current() as database:
            return exports.export_links(database, Path(directory), confirmed)

    def train_recognizer(self, *, progress: Progress = ignore_progress) -> FaceRecognizer:
        """Train a recognizer of photos on the confirmed faces, without reading any photo."""
        with connect_database(self.path) as database, begin_transaction(database, write=False):
            items, names = read_training_faces(database)
        if not names:
            raise InvalidDataError(f"{self.path} has no named face to train on. Name one first.")
        return FaceRecognizer(photos=True, network=self.network).fit(
            items, names, progress=progress
        )

    @contextmanager
    def _open_current(self) -> Iterator[Connection]:
        """Yield a connection, after updating any groups and suggestions that are outdated."""
        with connect_database(self.path) as database:
            update_suggestions(database)
            yield database

    @contextmanager
    def _open_transaction(self) -> Iterator[Connection]:
        """Yield a connection inside a write transaction."""
        with connect_database(self.path) as database, begin_transaction(database):
            yield database


def _find_photo_id(database: Connection, path: PathLike) -> int:
    """Return the ID of the indexed photo that has the content of the file at `path`."""
    query = "SELECT id FROM photos JOIN files ON id = photo_id WHERE digest = ? AND is_present"
    if (row := database.execute(query, [hash_file(Path(path))]).fetchone()) is None:
        raise InvalidParameterError(
            f"{path} is not in the library, or has changed. Index it first."
        )
    return row["id"]


def _select_face(database: Connection, photo: PathLike, number: int | None) -> LibraryFace:
    """Return the face of `photo` with that `number`, or its only face if `number` is None."""
    faces = queries.list_faces(database, "photo", _find_photo_id(database, photo))
    if not faces:
        raise InvalidDataError(f"No face was detected in {photo}.")
    if len(selected := [face for face in faces if number in (None, face.number)]) != 1:
        choices = format_list("{} (box {},{} {}x{})".format(f.number, *f.box) for f in faces)
        problem = f"{len(faces)} faces" if number is None else f"no face {number}"
        raise InvalidParameterError(
            f"{photo} has {problem}. Pass {format_parameter('face')} with one of {choices}."
        )
    return selected[0]
