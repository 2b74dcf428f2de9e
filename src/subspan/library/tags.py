"""Import and export of names as XMP face regions. Callers hold a write transaction.

A face records each name that was imported or exported for it. Such a tag is never imported again,
so it cannot revert a correction, and an export may replace it. Any other tag is left as it is.
"""

import json
import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from sqlite3 import Connection, Row

import numpy as np

from subspan.data.dataset import normalize_name
from subspan.data.readers.images.decoding import open_image
from subspan.exceptions import InputError, extend_error_message
from subspan.faces.detection.results import Box
from subspan.library.decisions import (
    Decision,
    record_tag_names,
    resolve_name,
    validate_name,
    write_decisions,
)
from subspan.library.media import encode_tile
from subspan.library.xmp import FaceRegion, Geometry, XmpPacket

MIN_OVERLAP = 0.2  # intersection over union; programs draw the same face with different margins
MAX_SIDECAR_BYTES = 32 << 20


def make_sidecar_finder() -> Callable[[str], str | None]:
    """Return a function that finds a photo's existing sidecar, and lists each directory once.

    The sidecar of a.jpg is a.jpg.xmp, or else a.xmp unless that may belong to another file.
    """

    @cache
    def list_directory(directory: str) -> tuple[dict[str, str], Counter[str]]:
        """Return the sidecars' paths by stem, and the number of files with each stem."""
        parts = [(*os.path.splitext(e.name), e.path) for e in os.scandir(directory)]  # noqa: PTH122
        sidecars = {stem: path for stem, suffix, path in parts if suffix.lower() == ".xmp"}
        return sidecars, Counter(stem for stem, _, _ in parts)

    def find_sidecar(path: str) -> str | None:
        """Return the path of the sidecar of the photo at `path`, or None."""
        directory, name = os.path.split(path)
        (sidecars, counts), stem = list_directory(directory), name.rpartition(".")[0]
        return sidecars.get(name) or (sidecars.get(stem) if counts[stem] == 2 else None)

    return find_sidecar


def read_sidecar(path: str | None, geometry: Geometry) -> XmpPacket:
    """Parse the sidecar at `path`, or return an empty packet if `path` is None."""
    if path is None:
        return XmpPacket(b"", geometry)
    with extend_error_message(f"{path}: ", "."):
        if (size := Path(path).stat().st_size) > MAX_SIDECAR_BYTES:
            raise InputError(f"{size:,} bytes, over the limit of {MAX_SIDECAR_BYTES:,}")
        return XmpPacket(Path(path).read_bytes(), geometry)


def list_valid_regions(packet: XmpPacket) -> list[FaceRegion]:
    """List the packet's regions whose names are valid, with those names normalized."""
    regions = []
    for region in packet.list_regions():
        with suppress(InputError):
            regions.append(region._replace(name=validate_name(region.name)))
    return regions


def read_faces(database: Connection, photo_id: int) -> list[Row]:
    """Read a photo's faces with their embeddings, which are NULL for a face that a tag added."""
    query = """
        SELECT faces.*, vector FROM faces LEFT JOIN embeddings ON face_id = id WHERE photo_id = ?
    """
    return database.execute(query, [photo_id]).fetchall()


def find_overlapping_face(faces: Sequence[Row], box: Box) -> Row | None:
    """Return the face whose box overlaps `box` most, if by at least `MIN_OVERLAP`."""
    if not faces:
        return None
    corners, sizes = np.hsplit(np.array([json.loads(face["box"]) for face in faces]), 2)
    extents = np.minimum(corners + sizes, np.add(box[:2], box[2:])) - np.maximum(corners, box[:2])
    intersections = extents.clip(0).prod(axis=1)
    overlaps = intersections / (sizes.prod(axis=1) + box[2] * box[3] - intersections)
    return faces[overlaps.argmax()] if overlaps.max() >= MIN_OVERLAP else None


def add_tagged_faces(
    database: Connection, photo_id: int, path: str, regions: list[FaceRegion]
) -> None:
    """Add a face with no embedding for each region in which the detector found none."""
    open_cached_image = cache(open_image)
    for region in regions:
        if not find_overlapping_face(faces := read_faces(database, photo_id), region.box):
            query = "INSERT INTO faces (photo_id, number, box) VALUES (?, ?, ?)"
            cursor = database.execute(query, [photo_id, len(faces) + 1, json.dumps(region.box)])
            jpeg = encode_tile(open_cached_image(path), region.box)
            database.execute("INSERT INTO thumbnails VALUES (?, NULL, ?)", [cursor.lastrowid, jpeg])


def import_tags(database: Connection, photo_id: int, regions: list[FaceRegion]) -> int:
    """Name the faces that `regions` mark, unless a decision conflicts, and return their number."""
    n_named = 0
    for region in regions:
        face = find_overlapping_face(read_faces(database, photo_id), region.box)
        if face is None or region.name in json.loads(face["tag_names"]):
            continue
        decision, name = Decision.from_row(face), resolve_name(database, region.name)
        if not (decision.name or decision.is_ignored or name in decision.rejected_names):
            write_decisions(database, {face["id"]: decision.assign_name(name)})
            # Undoing an earlier action would discard the name, and an export then its region.
            database.execute("DELETE FROM history WHERE face_id = ?", [face["id"]])
            n_named += 1
        elif decision.name != name:
            continue
        record_tag_names(database, face, [region.name])
    return n_named


def update_regions(
    database: Connection, photo_id: int, packet: XmpPacket, confirmed: bool, path: Path
) -> bool:
    """Make the regions of `packet` show the names of a photo's faces, and return if it changed.

    With `confirmed`, the recognizer's matches count as unnamed. `path` is for warnings.
    """
    faces = database.execute(
        "SELECT * FROM current_faces WHERE photo_id = ?", [photo_id]
    ).fetchall()
    names = {face["id"]: face["name" if confirmed else "label"] for face in faces}
    tagged_ids, is_changed = set(), False
    for region in list_valid_regions(packet):
        if (face := find_overlapping_face(faces, region.box)) is None:
            continue
        if normalize_name(region.name) == normalize_name(names[face["id"]] or ""):
            tagged_ids |= {face["id"]} if region.is_mwg else set()
        elif region.name in json.loads(face["tag_names"]) + json.loads(face["rejected_names"]):
            packet.remove_region(region)
            is_changed = True
        elif name := names[face["id"]]:
            message = f"{path}: another program has tagged {name} as {region.name}. Both are kept."
            warnings.warn(message, stacklevel=2)
    for face in faces:
        if name := names[face["id"]]:
            record_tag_names(database, face, [name])
            if face["id"] not in tagged_ids:
                packet.add_region(name, json.loads(face["box"]))
                is_changed = True
    return is_changed
