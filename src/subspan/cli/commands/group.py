"""`subspan group`: cluster the faces in unlabeled photos by identity."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from subspan.cli.error_handling import EXIT_BAD_INPUT
from subspan.cli.options import JsonOption, NetworksOption
from subspan.cli.output_validation import validate_output_directory, validate_output_file
from subspan.cli.printing import (
    print_error,
    print_json,
    print_result,
    print_warning,
    track_progress,
)
from subspan.exceptions import InvalidDataError, OutputPathError
from subspan.utils.directories import is_unused_directory, stage_directory
from subspan.utils.path_guard import register_inputs
from subspan.utils.permissions import must_be_private

if TYPE_CHECKING:
    from subspan.faces.detection.results import ImageDetections
    from subspan.faces.grouping import GroupedFace

MinGroupSizeOption = Annotated[int, Option(min=1, help="Omit groups of fewer faces than this.")]


def group_photos(
    sources: Annotated[list[Path], Argument(metavar="PHOTOS...", help="Directories, or images.")],
    output: Annotated[
        Path | None,
        Option("--out", "-o", metavar="DIR", help="A new directory for per-person subdirectories."),
    ] = None,
    sheet: Annotated[Path | None, Option(help="A contact sheet to write, .png or .jpg.")] = None,
    likeness: Annotated[
        float | None,
        Option(help="Similarity threshold, 0 to 1. Raise it from 0.42 to split, lower to merge."),
    ] = None,
    min_size: MinGroupSizeOption = 2,
    crops: Annotated[bool, Option("--crops", help="Each image is one cropped face.")] = False,
    networks: NetworksOption = None,
    as_json: JsonOption = False,
) -> int:
    """Group unlabeled photos by person, as copies. Exits with 2 if any cannot be read."""
    register_inputs(sources)
    validate_output_directory(output)
    validate_output_file(sheet, ".png", ".jpg")
    if output and not is_unused_directory(output):
        raise OutputPathError(f"--out {output} is not empty, so groups would mix. Use a new one.")
    from subspan.data.dataset import format_count, format_list
    from subspan.faces.annotation import make_tile, write_contact_sheet
    from subspan.faces.clustering import DEFAULT_MIN_SIMILARITY
    from subspan.faces.encoder import FaceEncoder
    from subspan.faces.grouping import group_faces
    from subspan.faces.sources import iter_file_detections, list_image_files
    from subspan.faces.video import is_video

    listing = list_image_files(sources)
    print_warning(*listing.notes)
    encoder = FaceEncoder(not crops, network=networks or True)
    if videos := list(filter(is_video, listing.paths)):
        print_warning(f"Skipped videos, since only photos are grouped: {format_list(videos, 3)}.")
    photos: list[ImageDetections] = []
    failures: list[tuple[str, str]] = []
    tiles = {}

    def iter_photos() -> Iterator[ImageDetections]:
        """Yield each photo's detections, and record them and their contact sheet tiles."""
        for photo, image in iter_file_detections(listing, encoder, track_progress, failures):
            for face in photo.faces if sheet else ():
                tiles[len(photos), face.number] = make_tile(image, face.box)
            photos.append(photo)
            yield photo

    min_similarity = DEFAULT_MIN_SIMILARITY if likeness is None else likeness
    clusters = group_faces(iter_photos(), min_similarity, network=networks)
    for _, message in failures:
        print_error(message)
    if not clusters:
        raise InvalidDataError(f"No face was found in {format_list(sources)}.")
    if faceless := [photo.name for photo in photos if not photo.faces]:
        print_warning(f"No face was found in {len(faceless):,} images: {format_list(faceless, 3)}.")
    n_digits, paths = len(str(len(clusters))), [photo.name for photo in photos]
    groups = {f"person-{i:0{n_digits}}": faces for i, faces in enumerate(clusters, 1)}
    retained = {name: faces for name, faces in groups.items() if len(faces) >= min_size}
    if n_omitted := sum(len(faces) for faces in clusters if len(faces) < min_size):
        print_warning(
            f"Omitted {format_count(n_omitted, 'face')} in groups of fewer than {min_size}. "
            "To keep them, pass --min-size 1."
        )
    if sheet and retained:
        strips = {name: [tiles[f.image, f.face] for f in faces] for name, faces in retained.items()}
        write_contact_sheet(strips, sheet, paths)
    if output:
        with stage_directory(output, private=must_be_private(output, paths)) as staging:
            _copy_to_group_directories(retained, photos, staging)
    _print_groups(groups if as_json else retained, paths, as_json)
    return EXIT_BAD_INPUT if failures else 0


def _copy_to_group_directories(
    groups: dict[str, list[GroupedFace]], photos: list[ImageDetections], output_directory: Path
) -> None:
    """Copy each photo into the subdirectory of every group that has a face in it.

    A photo with several faces cannot be trained on, so each group also gets a crop of its face.
    """
    from subspan.data.readers.images.decoding import open_image
    from subspan.faces.annotation import encode_face_crop
    from subspan.faces.photo_sorting import copy_to_directory, write_to_directory

    targets_by_photo = defaultdict(list)
    for name, faces in groups.items():
        for face in faces:
            targets_by_photo[face.image].append((output_directory / name, face))
    for i, targets in track_progress(targets_by_photo.items(), len(targets_by_photo), "Copying"):
        source = Path(photos[i].name)
        for directory, _ in targets:
            copy_to_directory(directory, source)
        if len(photos[i].faces) > 1:
            image, boxes = open_image(source), {f.number: f.box for f in photos[i].faces if f.box}
            for directory, face in targets:
                box = boxes[face.face]
                crop = encode_face_crop(image, box, set(boxes.values()) - {box})
                write_to_directory(
                    directory, f"{source.stem}-face{face.face}", ".jpg", crop, source
                )


def _print_groups(groups: dict[str, list[GroupedFace]], paths: list[str], as_json: bool) -> None:
    """Print a JSON record for each face, or else a line for each group."""
    from subspan.data.dataset import format_list

    if as_json:
        records = [
            {"path": paths[face.image], "group": name, "box": face.box, "face": face.face}
            for name, faces in groups.items()
            for face in faces
        ]
        print_json({"results": records})
    else:
        for name, faces in groups.items():
            examples = format_list((paths[face.image] for face in faces), 3)
            print_result(f"{name}  {len(faces)}  {examples}".replace("\n", r"\n"))
