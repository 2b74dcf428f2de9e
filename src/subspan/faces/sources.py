"""Reading of faces or embeddings from the files and directories that a user names."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from subspan.core.arrays import ArrayLike
from subspan.data import Options
from subspan.data.dataset import Progress, normalize_text
from subspan.data.readers.images.decoding import CorruptImageError
from subspan.data.readers.images.listing import (
    IMAGE_SUFFIX_PATTERN,
    ImageList,
    list_candidate_files,
    parse_filename_labels,
)
from subspan.data.readers.images.reading import iter_images, open_listed_image
from subspan.data.reading import read_source
from subspan.data.sources import detect_format
from subspan.exceptions import InvalidDataError
from subspan.faces.detection.results import DetectedFace, ImageDetections
from subspan.faces.encoder import FaceEncoder, FaceInputs
from subspan.faces.gallery import FaceGallery
from subspan.utils import path_guard
from subspan.utils.messages import format_parameter


class LabeledFaceInputs(NamedTuple):
    """Inputs and labels for `fit` or `enroll`.

    Attributes:
        messages: The readers' messages for the user.
        inferred_labels: Labels taken from the name of a directory, which may hold several people.
    """

    items: FaceInputs
    labels: list[str | int]
    messages: list[str]
    inferred_labels: set[str]

    @property
    def detections(self) -> list[ImageDetections]:
        """The items that came from image files."""
        return [item for item in self.items if isinstance(item, ImageDetections)]

    def group_faces_by_label(self) -> dict[str | int, list[DetectedFace]]:
        """Return the faces for each label, from the image files that have exactly one face."""
        faces: dict[str | int, list[DetectedFace]] = {}
        for item, label in zip(self.items, self.labels, strict=False):
            if isinstance(item, ImageDetections) and len(item.faces) == 1:
                faces.setdefault(label, []).extend(item.faces)
        return faces


def list_inputs(
    path: Path, options: Options, gallery: FaceGallery | None = None
) -> tuple[ImageList, ArrayLike | None]:
    """List the inputs at `path`, and raise unless they are of the type that `gallery` takes.

    Returns:
        The image files and None; or the sample names (IDs or row numbers) and an array of images
        or embeddings.
    """
    if gallery is not None:
        options = replace(options, expected=gallery.extractor.columns or gallery.embedding_size)
    listing, data = _list_source(path, options)
    is_embedding = data is not None and data.ndim == 2
    if gallery is not None and is_embedding != gallery.extractor.precomputed:
        expected, actual = ("images", "embeddings") if is_embedding else ("embeddings", "images")
        raise InvalidDataError(f"This model takes {expected}, but {path} contains {actual}.")
    return listing, data


def _list_source(path: Path, options: Options) -> tuple[ImageList, ArrayLike | None]:
    """Return the image files at `path` and None, or the sample names and data of an array file."""
    if not path.is_dir() and detect_format(path) is None:
        path_guard.register_inputs([path])
        label = options.pattern and parse_filename_labels(options.pattern, [path.name])[0]
        return ImageList([str(path)], [label] if label else None, is_explicit=True), None
    listing, table = read_source(path, replace(options, categorical=False))
    if listing is not None:
        return listing, None
    data: ArrayLike = table.X.toarray() if hasattr(table.X, "toarray") else np.asarray(table.X)
    if table.image_shape and options.expected is None:
        data = np.array([table.picture(sample) for sample in data])
    elif table.feature_names:
        import pandas as pd

        columns = options.expected if isinstance(options.expected, list) else table.feature_names
        data = pd.DataFrame(data, columns=columns)
    names = next(iter(table.ids.values()), [f"{path}:{index}" for index in range(len(data))])
    labels = None if table.y is None else table.y.tolist()
    return ImageList(list(names), labels, notes=table.notes), data


def read_labeled_inputs(
    sources: list[Path],
    name: str | None,
    options: Options,
    gallery: FaceGallery | None,
    encoder: FaceEncoder,
    progress: Progress,
) -> LabeledFaceInputs:
    """Read faces or embeddings with their labels, for training or for enrollment in `gallery`.

    `name`, if not None, is the label of every sample.
    """
    result, size = LabeledFaceInputs([], [], [], set()), encoder.min_decode_size
    for source in sources:
        _check_path_exists(source)
        is_inferred = gallery and not (name or options.pattern)
        label = _infer_directory_label(source) if is_inferred else name
        if label is not None and name is None:
            result.inferred_labels.add(normalize_text(label))
        listing, data = list_inputs(source, replace(options, labelled=label is None), gallery)
        labels = listing.labels if label is None else [normalize_text(label)] * len(listing.paths)
        if labels is None or "" in labels:
            raise InvalidDataError(f"{source} has no label. Pass {format_parameter('name')}.")
        if data is None:
            for i, image in iter_images(listing, options.skip_damaged, progress, size):
                result.items.append(encoder.encode_image(image, listing.paths[i]))
                result.labels.append(labels[i])
        elif len(sources) == 1:  # not split into samples, so that a table keeps its column names
            return LabeledFaceInputs(data, list(labels), listing.notes, set())
        else:
            result.items.extend(np.asarray(data))
            result.labels.extend(labels)
        result.messages.extend(listing.notes)
    return result


def list_image_files(sources: list[Path]) -> ImageList:
    """List the files in `sources`, searching directories recursively, without duplicates."""
    paths: dict[Path, str] = {}
    notes = []
    for source in sources:
        _check_path_exists(source)
        listing = list_candidate_files(source) if source.is_dir() else ImageList([str(source)])
        notes += listing.notes
        for path in listing.paths:
            paths.setdefault(Path(path).resolve(), path)
    path_guard.register_inputs(paths)
    return ImageList(list(paths.values()), notes=notes)


def iter_file_detections(
    listing: ImageList, encoder: FaceEncoder, progress: Progress, errors: list[tuple[str, str]]
) -> Iterator[tuple[ImageDetections, Image.Image]]:
    """Yield (detections, image) for each file; append (path, reason) to `errors` if corrupt."""

    def detect_file(path: str) -> tuple[ImageDetections, Image.Image] | CorruptImageError | None:
        """Decode one file and detect its faces. Return None if it is not an image."""
        try:
            image = open_listed_image(listing, path, encoder.min_decode_size)
        except CorruptImageError as error:
            return error
        return None if image is None else (encoder.encode_image(image, path), image)

    results = zip(listing.paths, encoder.map_files(detect_file, listing.paths), strict=True)
    for path, result in progress(results, len(listing.paths), "Finding faces"):
        if isinstance(result, CorruptImageError):
            errors.append((path, str(result)))
        elif result is not None:
            yield result


def _check_path_exists(path: Path) -> None:
    """Raise `FileNotFoundError` unless `path` exists."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or directory at {path}.")


def _infer_directory_label(source: Path) -> str | None:
    """Return the name of a directory of images as their label; None if it has subdirectories."""
    if not source.is_dir():
        return None
    paths = [Path(path) for path in list_candidate_files(source).paths]
    if all(path.parent == source for path in paths):
        return source.resolve().name
    if any(path.parent == source and IMAGE_SUFFIX_PATTERN.search(path.name) for path in paths):
        raise InvalidDataError(
            f"{source} contains both images and subdirectories. "
            f"If all show one person, pass {format_parameter('name')}."
        )
    return None
