"""`subspan identify`: match the faces in images, videos or embeddings against a gallery."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from subspan.cli.error_handling import EXIT_BAD_INPUT, EXIT_NO_MATCH
from subspan.cli.options import (
    CsvOption,
    FalseAcceptRateOption,
    JsonOption,
    ModelArgument,
    NetworksOption,
)
from subspan.cli.output_validation import validate_output_directory
from subspan.cli.printing import (
    print_error,
    print_json,
    print_result,
    print_warning,
    track_progress,
)
from subspan.cli.recognizer_files import load_recognizer
from subspan.exceptions import InputError, InvalidDataError, InvalidParameterError
from subspan.utils.directories import create_directory
from subspan.utils.path_guard import register_inputs
from subspan.utils.permissions import must_be_private

if TYPE_CHECKING:
    from PIL.Image import Image

    from subspan.core.arrays import ArrayLike
    from subspan.data.readers.images.listing import ImageList
    from subspan.faces.matches import Match
    from subspan.faces.recognizer import FaceRecognizer

_CSV_COLUMNS = ("path", "status", "label", "score", "left", "top", "width", "height")

type Record = dict[str, Any]  # one face, or one appearance in a video, as --json prints it
type Failures = list[tuple[str, str]]  # the path and the error message of each unreadable input


def identify_faces(
    model_path: ModelArgument,
    sources: Annotated[
        list[Path], Argument(metavar="IMAGES...", help="Images, videos, directories or embeddings.")
    ],
    top: Annotated[int, Option("--top", "-k", min=1, help="Candidates to list for each face.")] = 1,
    false_accept_rate: FalseAcceptRateOption = None,
    annotate: Annotated[Path | None, Option(help="A directory for annotated copies.")] = None,
    sort: Annotated[
        Path | None, Option(metavar="DIR", help="Copy the files into a subdirectory per person.")
    ] = None,
    networks: NetworksOption = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 unless every image is identified.")
    ] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> int:
    """Identify the faces in images and videos. Exits with 2 if any cannot be read."""
    register_inputs([model_path, *sources])
    validate_output_directory(annotate)
    validate_output_directory(sort)
    recognizer = load_recognizer(model_path, networks, false_accept_rate)
    records: list[Record] = []
    failures: Failures = []
    # Listing comes first, so that the path guard knows every input before anything is written.
    inputs = list(_iter_inputs(recognizer, sources, failures))
    if sort and any(array is not None for _, array in inputs):
        raise InvalidParameterError("--sort copies image and video files, not samples of an array.")
    file_paths = [path for listing, array in inputs if array is None for path in listing.paths]
    for directory in filter(None, (annotate, sort)):
        if must_be_private(directory, file_paths):  # even if a public file is copied first
            create_directory(directory, private=True)
    for listing, array in inputs:
        if array is None:
            records += _identify_files(recognizer, listing, top, annotate, failures)
        else:
            results = recognizer.identify_all(array, top)
            for path, matches in zip(listing.paths, results, strict=True):
                records += _build_records(path, matches)
    if not records and not failures:
        raise InvalidDataError(f"There are no images in {' or '.join(map(str, sources))}.")
    for path, message in failures:
        print_error(message)
        records.append(_build_record(path, "unreadable"))
    if as_json:
        print_json({"results": records, "threshold": recognizer.threshold_})
    elif as_csv:
        _print_csv(records)
    else:
        print_result(*(_format_record(record, top) for record in records))
    if sort:
        _copy_by_identity(records, recognizer, sort)
    if failures:
        return EXIT_BAD_INPUT
    return EXIT_NO_MATCH if strict and any(r["status"] != "named" for r in records) else 0


def _iter_inputs(
    recognizer: FaceRecognizer, sources: list[Path], failures: Failures
) -> Iterator[tuple[ImageList, ArrayLike | None]]:
    """Yield each source's listing, with its array of images or embeddings if it is an array.

    An unreadable or empty source is appended to `failures`, and does not stop the others.
    """
    from subspan.data import Options
    from subspan.faces.sources import list_inputs

    for source in sources:
        try:
            listing, array = list_inputs(source, Options(labelled=False), recognizer.gallery)
        except (InputError, OSError) as error:
            failures.append((str(source), str(error)))
            continue
        if array is None:
            register_inputs(listing.paths)
            print_warning(*listing.notes)
        if listing.paths:
            yield listing, array
        else:
            failures.append((str(source), f"There are no images in {source}."))


def _identify_files(
    recognizer: FaceRecognizer,
    listing: ImageList,
    top: int,
    annotation_directory: Path | None,
    failures: Failures,
) -> Iterator[Record]:
    """Yield the records of the listed images, then of the videos, adding errors to `failures`.

    A recognizer of cropped faces skips the videos in a directory.
    """
    from subspan.faces.recognizer import BATCH_SIZE
    from subspan.faces.sources import iter_file_detections
    from subspan.faces.video import is_video

    indices = [i for i, path in enumerate(listing.paths) if not is_video(path)]
    images = listing.select_images(indices)
    detections = iter_file_detections(images, recognizer.encoder, track_progress, failures)
    if annotation_directory:  # one image at a time, since they may be large
        for item, image in detections:
            matches = next(recognizer.identify_all([item], top))
            yield from _build_records(item.name, matches)
            if matches:
                _write_annotated(image, matches, Path(item.name), annotation_directory)
    while batch := [item for item, _ in islice(detections, BATCH_SIZE)]:
        for item, matches in zip(batch, recognizer.identify_all(batch, top), strict=True):
            yield from _build_records(item.name, matches)
    if recognizer.photos or listing.is_explicit:
        for path in filter(is_video, listing.paths):
            if annotation_directory:
                print_warning("--annotate applies to photos only, not to videos.")
            try:
                yield from _identify_video(recognizer, path, top)
            except (InputError, OSError) as error:
                failures.append((path, str(error)))


def _identify_video(recognizer: FaceRecognizer, path: str, top: int) -> list[Record]:
    """Return a record for each appearance of a face in a video, with its start and end times."""
    appearances = recognizer.identify_video(path, top)
    records = _build_records(path, [appearance.match for appearance in appearances])
    for record, appearance in zip(records, appearances, strict=False):
        record |= {"start": round(appearance.start, 3), "end": round(appearance.end, 3)}
    return records


def _write_annotated(image: Image, matches: list[Match], source: Path, directory: Path) -> None:
    """Write the image of `source` to an unused name in `directory`, with its faces labeled."""
    from subspan.faces.annotation import encode_annotated_image
    from subspan.faces.photo_sorting import write_to_directory

    suffix = ".jpg" if source.suffix.lower() in (".jpg", ".jpeg", ".heic", ".heif") else ".png"
    content = encode_annotated_image(image, matches, suffix)
    write_to_directory(directory, source.stem, suffix, content, source)


def _copy_by_identity(records: list[Record], recognizer: FaceRecognizer, directory: Path) -> None:
    """Copy each file to a subdirectory for each person identified in it, or else to "unknown"."""
    from subspan.faces.photo_sorting import build_directory_names, sort_copies

    names, labels_by_path = build_directory_names(recognizer.classes_.tolist()), defaultdict(set)
    for record in records:
        if record["score"] is not None:
            labels_by_path[record["path"]].add(record["label"])
    n_sorted, n_files = len(labels_by_path), len({record["path"] for record in records})
    names_by_source = {
        Path(path): [names[label] for label in labels - {None} or {None}]
        for path, labels in labels_by_path.items()
    }
    sort_copies(directory, names_by_source, track_progress)
    print_warning(f"Sorted the {n_sorted:,} of {n_files:,} files with a face into {directory}.")


def _build_records(path: str, matches: list[Match]) -> list[Record]:
    """Return an output record for each match in a file, or one "no face" record."""
    records = [_build_record(path, "named" if match else "unknown", match) for match in matches]
    return records or [_build_record(path, "no face")]


def _build_record(path: str, status: str, match: Match | None = None) -> Record:
    """Return the output record of one face. Without a `match`, the other fields are empty."""
    candidates = getattr(match, "candidates", [])
    return {
        "path": path,
        "status": status,
        "label": getattr(match, "label", None),
        "score": getattr(match, "score", None),
        "candidates": [{"label": label, "score": score} for label, score in candidates],
        "box": getattr(match, "box", None),
        "face": getattr(match, "face", None),
    }


def _format_record(record: Record, top: int) -> str:
    """Format a face's record as one line of text, with its candidates if `top` exceeds 1."""
    outcome = record["label"] if record["status"] == "named" else record["status"]
    parts = [record["path"], str(outcome)]
    parts += [f"{record['score']:.3f}"] if record["candidates"] else []
    parts += ["box {},{} {}x{}".format(*record["box"])] if record["box"] else []
    if "start" in record:
        parts.append(f"from {_format_time(record['start'])} to {_format_time(record['end'])}")
    elif record["face"]:
        parts.append(f"face {record['face']}")
    if top > 1:
        parts.append(", ".join(f"{c['label']} {c['score']:.3f}" for c in record["candidates"]))
    return "  ".join(parts).replace("\n", r"\n")


def _print_csv(records: list[Record]) -> None:
    """Print the face records to standard output as CSV, with two columns for each candidate."""
    from subspan.reports.tables import encode_csv

    n_ranks = max(len(record["candidates"]) for record in records)
    ranked = [f"{name}{i + 1}" for i in range(n_ranks) for name in ("candidate", "score")]
    # Optional columns come last, so that the others always have the same indices.
    optional = [k for k in ("face", "start", "end") if any(r.get(k) is not None for r in records)]
    rows: list[list[Any]] = [[*_CSV_COLUMNS, *ranked, *optional]]
    for r in records:
        result = [r["path"], r["status"], r["label"], r["score"], *(r["box"] or [None] * 4)]
        candidates = [x for c in r["candidates"] for x in c.values()] or [None] * len(ranked)
        rows.append([*result, *candidates, *map(r.get, optional)])
    sys.stdout.buffer.write(encode_csv(rows))


def _format_time(seconds: float) -> str:
    """Format a time in seconds as minutes, seconds and tenths, such as 1:05.3."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"
