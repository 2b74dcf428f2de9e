"""`subspan library`: index photos, name their faces, find people, and export the names."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from subspan.cli.error_handling import EXIT_BAD_INPUT, EXIT_NO_MATCH
from subspan.cli.options import ForceOption, JsonOption, NetworksOption
from subspan.cli.output_validation import validate_output_directory, validate_output_model
from subspan.cli.printing import (
    print_error,
    print_json,
    print_result,
    print_warning,
    track_progress,
)
from subspan.cli.recognizer_files import save_trained_recognizer
from subspan.exceptions import InvalidParameterError
from subspan.utils.extras import require_extra
from subspan.utils.path_guard import register_inputs

if TYPE_CHECKING:
    from subspan.library.photo_library import PhotoLibrary

DEFAULT_PATH = Path("faces.db")

LibraryOption = Annotated[
    Path, Option("--library", "-l", metavar="FILE", envvar="SUBSPAN_LIBRARY", help="The library.")
]
ConfirmedOption = Annotated[
    bool, Option("--confirmed", help="Omit the faces that only the recognizer has matched.")
]


def index_photos(
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="PHOTOS...", help="Directories or files. By default, all earlier ones."),
    ] = None,
    path: LibraryOption = DEFAULT_PATH,
    prune: Annotated[
        bool, Option("--prune", help="Erase the faces and names of deleted and removed files.")
    ] = False,
    networks: NetworksOption = None,
) -> int:
    """Add new and changed photos and videos. Exits with 2 if any cannot be read."""
    from subspan.data.dataset import format_count

    library = _open_library(path, networks)
    report = library.index_photos(*sources or (), prune=prune, progress=track_progress)
    for message in report.errors:
        print_error(message)
    print_result(
        f"Indexed {format_count(report.n_new, 'new file')} with "
        f"{format_count(report.n_faces, 'face')}; {report.n_known:,} were already in {path}."
    )
    if report.n_tags:
        print_result(f"Imported {format_count(report.n_tags, 'name')} from face tags.")
    if report.n_pruned:
        print_warning(f"Erased {format_count(report.n_pruned, 'missing file')}.")
    if report.n_missing:
        hint = "" if prune else " Index their new location, or erase them with --prune."
        print_warning(f"Hid {format_count(report.n_missing, 'missing file')}.{hint}")
    return EXIT_BAD_INPUT if report.errors else 0


def remove_photos(
    sources: Annotated[
        list[Path], Argument(metavar="PHOTOS...", help="Directories or files that were indexed.")
    ],
    path: LibraryOption = DEFAULT_PATH,
) -> None:
    """Remove directories from the library. No photo is deleted."""
    from subspan.data.dataset import format_count

    library = _open_library(path)
    print_result(f"Removed {format_count(library.remove_photos(*sources), 'file')} from {path}.")
    print_warning("To erase their faces and names too, run subspan library index --prune.")
    library.update_suggestions()


def review_library(
    path: LibraryOption = DEFAULT_PATH,
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 for any free one.")] = 0,
    min_size: Annotated[int, Option(min=1, help="The fewest faces that make a group.")] = 3,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
) -> None:
    """Name and correct faces on a local web page, until Ctrl-C."""
    library = _open_library(path)
    for module in ("flask", "waitress"):
        require_extra("library", module, "The review page")
    from subspan.library.server import serve_library

    def print_address(url: str) -> None:
        """Print the page's address, even if standard output is a pipe."""
        print(url, flush=True)
        print_warning("Every decision is saved at once. Press Ctrl-C to stop.")

    library.update_suggestions()
    serve_library(library.path, port, min_size, browser, print_address)


def name_face(
    photo: Annotated[Path, Argument(metavar="PHOTO", help="An indexed photo or video.")],
    name: Annotated[str, Option(help="A new or known person.")],
    face: Annotated[
        int | None,
        Option(metavar="N", help="The face's number from the left, if there are several."),
    ] = None,
    single: Annotated[bool, Option("--single", help="Do not name the face's group.")] = False,
    path: LibraryOption = DEFAULT_PATH,
) -> None:
    """Name a face, and its group."""
    from subspan.data.dataset import format_count

    library = _open_library(path)
    n_faces = library.name_face(photo, name, face=face, single=single)
    print_result(f"Named {format_count(n_faces, 'face')} as {name}.")
    library.update_suggestions()


def find_photos(
    names: Annotated[list[str], Argument(metavar="NAME...", help="People who appear together.")],
    match_any: Annotated[bool, Option("--any", help="One of the people is enough.")] = False,
    confirmed: ConfirmedOption = False,
    path: LibraryOption = DEFAULT_PATH,
    as_json: JsonOption = False,
) -> int:
    """Print the path of each photo of the people. Exits with 1 if there is none."""
    paths = _open_library(path).find_photos(*names, match_any=match_any, confirmed=confirmed)
    if as_json:
        print_json({"results": list(map(str, paths))})
    elif sys.stdout.isatty():
        for photo in paths:
            print_result(str(photo).replace("\n", r"\n"))
    else:  # as the file system's bytes, so that a script can open any name
        sys.stdout.buffer.writelines(os.fsencode(p).replace(b"\n", rb"\n") + b"\n" for p in paths)
    return 0 if paths else EXIT_NO_MATCH


def list_people(path: LibraryOption = DEFAULT_PATH, as_json: JsonOption = False) -> None:
    """List the named people, with their numbers of photos."""
    from subspan.data.dataset import format_count

    library = _open_library(path)
    people = library.list_people()
    if as_json:
        print_json({"results": [person._asdict() for person in people]})
        return
    for person in people:
        suggested = f", {person.n_suggested:,} suggested" if person.n_suggested else ""
        print_result(f"{person.name}  {format_count(person.n_photos, 'photo')}{suggested}")
    if groups := library.list_groups():
        print_warning(f"To name {format_count(len(groups), 'group')}, run subspan library review.")


def undo_decision(path: LibraryOption = DEFAULT_PATH) -> None:
    """Undo the last decision."""
    library = _open_library(path)
    print_result(f"Undone: {library.undo_decision()}.")
    library.update_suggestions()


def export_names(
    xmp: Annotated[
        bool, Option("--xmp", help="Write face regions to a sidecar per photo.")
    ] = False,
    links: Annotated[
        Path | None, Option(metavar="DIR", help="Keep a subdirectory of links for each person.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Train a model for subspan identify.")
    ] = None,
    confirmed: ConfirmedOption = False,
    force: ForceOption = False,
    path: LibraryOption = DEFAULT_PATH,
) -> int:
    """Export the names for other programs. Exits with 2 if any sidecar cannot be written."""
    if not (xmp or links or model):
        raise InvalidParameterError("Pass --xmp, --links DIR or --model FILE.")
    register_inputs([path])
    validate_output_directory(links)
    if model:
        validate_output_model(model, is_recognizer=True, force=force)
    from subspan.data.dataset import format_count

    library, errors = _open_library(path), []
    if xmp:
        report = library.export_xmp(confirmed=confirmed, progress=track_progress)
        for message in (errors := report.errors):
            print_error(message)
        print_result(f"Wrote {format_count(len(report.paths), 'sidecar')}.")
    if links:
        n_links = library.export_links(links, confirmed=confirmed)
        print_result(f"Wrote {links}: {format_count(n_links, 'link')}.")
    if model:
        save_trained_recognizer(model, library.train_recognizer(progress=track_progress), force)
    return EXIT_BAD_INPUT if errors else 0


def _open_library(path: Path, networks: Path | None = None) -> PhotoLibrary:
    """Return the library at `path`. Importing it here keeps the help fast."""
    from subspan.library.photo_library import PhotoLibrary

    return PhotoLibrary(path, network=networks)


LIBRARY_COMMANDS: dict[str, Callable[..., int | None]] = {
    "index": index_photos,
    "remove": remove_photos,
    "review": review_library,
    "name": name_face,
    "find": find_photos,
    "people": list_people,
    "undo": undo_decision,
    "export": export_names,
}
