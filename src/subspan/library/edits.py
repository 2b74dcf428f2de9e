"""The transfer of decisions from a photo to an edit of it. Callers hold a write transaction."""

import json
from sqlite3 import Connection, Row

import numpy as np

from subspan.library.database import decode_embeddings
from subspan.library.decisions import inherit_decision, record_tag_names
from subspan.library.tags import find_overlapping_face, read_faces
from subspan.library.xmp import FaceRegion

MIN_EDITED_SIMILARITY = 0.8  # between the embeddings of one face before and after an edit


def find_originals(database: Connection, path: bytes, photo_id: int) -> list[int]:
    """Return the IDs of the photos that `photo_id` may be an edit of.

    They are the previous content at its `path`, and any photo that differs only in its metadata,
    and so has an identical embedding.
    """
    query = """
        SELECT photo_id FROM files WHERE path = :path
        UNION SELECT old.photo_id FROM faces new
            JOIN embeddings a ON a.face_id = new.id
            JOIN embeddings b ON b.checksum = a.checksum AND b.vector = a.vector
            JOIN faces old ON old.id = b.face_id
            WHERE new.photo_id = :id
        EXCEPT SELECT :id
    """
    return [row[0] for row in database.execute(query, {"path": path, "id": photo_id})]


def inherit_decisions(
    database: Connection, original_id: int, photo_id: int, regions: list[FaceRegion]
) -> None:
    """Copy the decisions on an original's faces to the same faces in an edit of it.

    A face is identified by its embedding, or else by a tag in `regions` that its original had.
    A crop or a flip may have left that tag over something else. It is then recorded as imported,
    so that it names nothing, and the next export removes it.
    """
    originals, faces = read_faces(database, original_id), read_faces(database, photo_id)
    matches = {face["id"]: match for face in faces if (match := _find_same_face(originals, face))}
    for face in faces:
        if face["id"] in matches:
            inherit_decision(database, matches[face["id"]], face)
    vectors = {face["vector"] for face in faces} - {None}
    edited = [original for original in originals if original["vector"] not in vectors]
    for region in regions:
        tagged = [row for row in edited if region.name in json.loads(row["tag_names"])]
        target = find_overlapping_face(read_faces(database, photo_id), region.box)
        if tagged and target:
            original = find_overlapping_face(tagged, region.box) or tagged[0]
            if target["id"] in matches or original in matches.values():
                record_tag_names(database, target, [region.name])
            else:
                inherit_decision(database, original, target)


def _find_same_face(originals: list[Row], face: Row) -> Row | None:
    """Return the original most similar to `face`, if by at least `MIN_EDITED_SIMILARITY`."""
    detected = [original for original in originals if original["vector"]]
    if not (detected and face["vector"]):
        return None
    cosines = decode_embeddings(detected) @ decode_embeddings([face])[0]
    return detected[np.argmax(cosines)] if cosines.max() >= MIN_EDITED_SIMILARITY else None
