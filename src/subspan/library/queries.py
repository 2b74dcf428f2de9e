"""Listings of the library's people, groups, faces and photos."""

import json
import os
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Literal, NamedTuple

from subspan.data.dataset import normalize_name
from subspan.exceptions import InvalidParameterError
from subspan.faces.detection.results import Box

type FaceStatus = Literal["confirmed", "matched", "suggested", "unnamed", "ignored"]

DEFAULT_MIN_GROUP_SIZE = 3

_UNNAMED = "label IS NULL AND NOT is_ignored"
_STATUS = """
    CASE WHEN name NOTNULL THEN 'confirmed' WHEN label NOTNULL THEN 'matched'
        WHEN suggestion NOTNULL THEN 'suggested' WHEN is_ignored THEN 'ignored' ELSE 'unnamed' END
"""
_PATH = "(SELECT min(path) FROM files WHERE photo_id = current_faces.photo_id AND is_present)"
# The condition and the order of each listing of faces. Each takes the parameter :value.
_LISTINGS = {
    "all": ("TRUE", "id"),
    "photo": ("photo_id = :value", "number"),
    "group": (f"group_id = :value AND {_UNNAMED}", "id"),
    "person": ("label = :value", "score IS NULL, score, id DESC"),  # the least certain first
    "album": (
        "id IN (SELECT min(id) FROM current_faces WHERE label = :value GROUP BY photo_id)",
        "path",
    ),
    "suggested": ("suggestion = :value AND label IS NULL", "score DESC"),
    "ignored": ("is_ignored", "id"),
    "ungrouped": (
        f"""{_UNNAMED} AND ifnull(group_id, 0) >= 0 AND ifnull(group_id, 0) NOT IN (
            SELECT group_id FROM current_faces WHERE {_UNNAMED} AND group_id > 0
            GROUP BY +group_id HAVING count(*) >= :value
        )""",
        "group_id, id",
    ),
}


class LibraryFace(NamedTuple):
    """One face in a library.

    Attributes:
        id: Identifies it in decisions.
        path: Its photo or video; the first by name, if there are duplicates.
        number: Its 1-based index: from the left in a photo, and by first appearance in a video.
        box: Its (left, top, width, height), in pixels of the upright photo.
        time: The time of its frame in seconds, or None in a photo.
        status: "confirmed" by the user or a tag, "matched" or only "suggested" by the recognizer,
            "unnamed" or "ignored".
        name: The confirmed, matched or suggested name, or None.
        score: The recognizer's score for a matched or suggested name, or None.
        group: The ID of its group, or None.
    """

    id: int
    path: Path
    number: int
    box: Box
    time: float | None
    status: FaceStatus
    name: str | None
    score: float | None
    group: int | None


class Person(NamedTuple):
    """A named person.

    Attributes:
        name: Their name.
        n_photos: The photos and videos in which they are confirmed or matched.
        n_confirmed: Their confirmed faces.
        n_matched: The faces that the recognizer has matched to them.
        n_suggested: The doubtful faces, which count only once they are confirmed.
        face_id: The ID of their first confirmed face.
    """

    name: str
    n_photos: int
    n_confirmed: int
    n_matched: int
    n_suggested: int
    face_id: int


class Group(NamedTuple):
    """A group of unnamed faces: its `id`, and `n_faces`."""

    id: int
    n_faces: int


def list_faces(
    database: Connection, listing: str, value: object = None, limit: int = -1, offset: int = 0
) -> list[LibraryFace]:
    """List up to `limit` faces of one of the `_LISTINGS` for `value`, from the index `offset`."""
    if listing not in _LISTINGS:
        raise InvalidParameterError(f"'listing' must be one of {list(_LISTINGS)}. Got {listing!r}.")
    condition, order = _LISTINGS[listing]
    query = f"""
        SELECT id, {_PATH} AS path, number, box, time, {_STATUS}, ifnull(name, suggestion), score,
            group_id
        FROM current_faces WHERE {condition} ORDER BY {order} LIMIT :limit OFFSET :offset
    """
    rows = database.execute(query, {"value": value, "limit": limit, "offset": offset})
    return [
        LibraryFace(face_id, Path(os.fsdecode(path)), number, tuple(json.loads(box)), *rest)
        for face_id, path, number, box, *rest in rows
    ]


def list_people(database: Connection) -> list[Person]:
    """List the people who have a confirmed face, by descending number of photos."""
    query = """
        SELECT ifnull(name, suggestion) AS person,
            count(DISTINCT iif(label NOTNULL, photo_id, NULL)),
            count(name), count(label) - count(name), count(*) - count(label),
            min(iif(name NOTNULL, id, NULL))
        FROM current_faces WHERE person NOTNULL GROUP BY person HAVING count(name)
    """
    people = [Person(*row) for row in database.execute(query)]
    return sorted(people, key=lambda person: (-person.n_photos, normalize_name(person.name)))


def list_groups(database: Connection, min_size: int) -> list[Group]:
    """List the manual groups, and the others with `min_size` unnamed faces, largest first."""
    query = f"""
        SELECT group_id, count(*) AS size FROM current_faces WHERE {_UNNAMED} AND +group_id NOTNULL
        GROUP BY +group_id HAVING size >= ? OR group_id < 0 ORDER BY size DESC, group_id
    """
    return [Group(*row) for row in database.execute(query, [min_size])]


def list_group_members(database: Connection, group_id: int, name: str | None = None) -> list[int]:
    """List the IDs of a group's unnamed faces, except those marked as not `name`."""
    query = f"""
        SELECT id FROM current_faces WHERE group_id = ? AND {_UNNAMED}
            AND NOT EXISTS (SELECT 1 FROM json_each(rejected_names) WHERE value = ?)
    """
    return [row["id"] for row in database.execute(query, [group_id, name])]


def count_faces(database: Connection) -> dict[str, Any]:
    """Count the photos that have a face, and the faces: all, the unnamed and the ignored."""
    query = f"""
        SELECT count(DISTINCT photo_id) AS n_photos, count(*) AS n_faces,
            count(*) FILTER (WHERE {_UNNAMED}) AS n_unnamed,
            count(*) FILTER (WHERE is_ignored) AS n_ignored
        FROM current_faces
    """
    return dict(database.execute(query).fetchone())


def find_files(
    database: Connection, names: set[str], min_names: int, confirmed: bool
) -> list[Path]:
    """Return the sorted paths of the files that show at least `min_names` of `names`."""
    column = "name" if confirmed else "label"
    query = f"""
        SELECT path FROM files WHERE is_present AND photo_id IN (
            SELECT photo_id FROM current_faces WHERE {column} IN (SELECT value FROM json_each(?))
            GROUP BY photo_id HAVING count(DISTINCT {column}) >= ?
        ) ORDER BY path
    """
    rows = database.execute(query, [json.dumps(list(names)), min_names])
    return [Path(os.fsdecode(path)) for (path,) in rows]
