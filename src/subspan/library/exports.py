"""Export of the library's names as XMP sidecars, and as directories of links."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection, Row

from subspan.data.dataset import Progress
from subspan.exceptions import InputError, InvalidDataError
from subspan.faces.photo_sorting import build_directory_names, sort_links
from subspan.library import tags
from subspan.library.database import begin_transaction
from subspan.library.media import is_unchanged
from subspan.library.xmp import Geometry
from subspan.utils.files import write_bytes
from subspan.utils.permissions import must_be_private


@dataclass
class SidecarReport:
    """The `paths` of the sidecars that an export wrote, and `errors` for any that failed."""

    paths: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def export_sidecars(database: Connection, confirmed: bool, progress: Progress) -> SidecarReport:
    """Update the sidecar of each photo that has a named face, or that had one."""
    query = """
        SELECT * FROM files JOIN photos ON id = photo_id WHERE is_present AND photo_id IN (
            SELECT photo_id FROM current_faces WHERE time IS NULL AND (
                label NOTNULL OR tag_names != '[]' OR rejected_names != '[]'
            )
        ) ORDER BY path
    """
    files, report = database.execute(query).fetchall(), SidecarReport()
    find_sidecar = tags.make_sidecar_finder()
    for file in progress(files, len(files), "Writing sidecars"):
        try:
            sidecar = find_sidecar(os.fsdecode(file["path"]))
            report.paths += filter(None, [_write_sidecar(database, file, sidecar, confirmed)])
        except (InputError, OSError) as error:
            report.errors.append(str(error))
    return report


def export_links(database: Connection, directory: Path, confirmed: bool) -> int:
    """Link to each photo from a subdirectory for each person in it, and count the links."""
    column = "name" if confirmed else "label"
    query = f"""
        SELECT {column} AS person, min(path) FROM current_faces JOIN files USING (photo_id)
        WHERE is_present AND person NOTNULL GROUP BY person, photo_id
    """
    rows, names_by_source = database.execute(query).fetchall(), defaultdict(list)
    directory_names = build_directory_names(dict.fromkeys(name for name, _ in rows))
    for name, path in rows:
        names_by_source[Path(os.fsdecode(path))].append(directory_names[name])
    sort_links(directory, names_by_source)
    return len(rows)


def _write_sidecar(
    database: Connection, file: Row, existing: str | None, confirmed: bool
) -> Path | None:
    """Update the `existing` sidecar of `file` or create one, and return its path if it changed."""
    path = Path(os.fsdecode(file["path"]))
    if not is_unchanged(path, file["signature"], file["digest"]):
        raise InvalidDataError(f"{path} has changed or moved. Index it again.")
    packet = tags.read_sidecar(
        existing, Geometry(file["width"], file["height"], file["orientation"])
    )
    with begin_transaction(database):  # first, so that an exported match is never imported
        tags.import_tags(database, file["id"], tags.list_valid_regions(packet))
        if not tags.update_regions(database, file["id"], packet, confirmed, path):
            return None
    sidecar = Path(existing or f"{path}.xmp")
    is_restricted = existing is not None and must_be_private(sidecar, [sidecar])  # keeps its mode
    private = must_be_private(sidecar, [path]) and not is_restricted
    write_bytes(sidecar, packet.encode_document(), private=private)
    return sidecar
