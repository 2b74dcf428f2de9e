"""Validation of a recognizer's inputs: images or the user's embeddings, and their labels."""

import os
import warnings
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from PIL import Image

from subspan.core.arrays import Array, ArrayLike
from subspan.core.labels import encode_labels, to_label_array
from subspan.data.dataset import format_count, format_list
from subspan.exceptions import InvalidDataError, reraise_as
from subspan.faces.detection.results import DetectedFace, ImageDetections
from subspan.faces.encoder import FaceInputs
from subspan.utils.messages import format_parameter


def check_crops(detections: Sequence[ImageDetections], strict: bool) -> None:
    """Warn if any crop looks like a whole photo. If `strict`, raise when most certainly are.

    A moderate margin around the face counts only if `strict`, and if most of the crops have one.
    """
    suspects = [item for item in detections if item.resembles_photo]
    scenes = [item for item in detections if item.is_scene]
    n_certain = sum(item.resembles_photo for item in scenes)
    if strict and len(scenes) > len(detections) / 2:
        suspects = scenes
    if names := [item.name for item in suspects]:
        message = (
            f"Expected cropped faces, but these look like whole photos: {format_list(names, 3)}. "
            "The background would dominate the features. Crop them, or detect the faces: pass "
            "--photos to train or compare (photos=True in Python), use a model that was trained "
            "with it, or omit --crops."
        )
        if strict and n_certain > len(detections) / 2:
            raise InvalidDataError(message)
        warnings.warn(message, stacklevel=4)


def is_embedding_batch(items: FaceInputs) -> bool:
    """Return whether a batch of inputs consists of vectors rather than images."""
    if hasattr(items, "ndim"):
        return items.ndim == 2
    if not (isinstance(items, list | tuple) and items) or isinstance(items[0], bytearray):
        return False
    with reraise_as(InvalidDataError):  # np.ndim rejects a ragged list
        return np.ndim(items[0]) == 1


def iter_embeddings(
    items: FaceInputs, columns: list[str] | None, size: int | None
) -> Iterator[ImageDetections]:
    """Yield one embedding, or each of several, as a face. `size` defaults to that of the first.

    Of a table, the `columns` are selected by name.
    """
    if columns and hasattr(items, "columns"):
        if missing := [name for name in columns if name not in map(str, items.columns)]:
            raise InvalidDataError(f"The table lacks the model's columns {format_list(missing)}.")
        items = items.rename(columns=str)[columns]
    if isinstance(items, str | bytes | os.PathLike | Image.Image):
        items = [items]
    items = np.asarray(items) if hasattr(items, "ndim") else list(items)
    is_single = len(items) > 0 and np.isscalar(items[0]) and not isinstance(items[0], str)
    for index, item in enumerate([items] if is_single else items):
        if isinstance(item, ImageDetections):
            yield item
        else:
            vector = _validate_embedding(item, index, size)
            size = len(vector)
            yield ImageDetections(f"embedding {index}", [DetectedFace(vector)])


def select_single_face_items(
    detections: list[ImageDetections], names: ArrayLike
) -> tuple[list[ImageDetections], Array, list[tuple[str, str]]]:
    """Validate the labels, and select the inputs with exactly one face, warning about the others.

    Returns:
        The selected inputs, their labels, and (name, reason) for each skipped input.
    """
    n = len(detections)
    labels = validate_labels([names] * n if names is None or np.isscalar(names) else names, n)
    check_crops(detections, strict=True)
    counts = [(item.name, len(item.faces)) for item in detections]
    skipped = [(name, f"{k} faces" if k else "no face") for name, k in counts if k != 1]
    if skipped:
        examples = format_list(f"{name} ({reason})" for name, reason in skipped)
        count = format_count(len(skipped), "image")
        warnings.warn(f"Skipped {count} without exactly one face: {examples}.", stacklevel=3)
    usable = np.array([k == 1 for _, k in counts], bool)
    if n and not usable.any():
        message = f"None of the {n} images has exactly one face."
        if any(item.faces for item in detections):
            option = format_parameter("face", 1)
            message += f" To enroll from a group photo, pass the index from the left: {option}."
        raise InvalidDataError(message)
    if missing := sorted(set(labels.tolist()) - set(labels[usable].tolist())):
        warnings.warn(f"There is no usable image of {format_list(missing)}.", stacklevel=3)
    return list(compress(detections, usable)), labels[usable], skipped


def validate_labels(names: ArrayLike, n_images: int) -> Array:
    """Convert `names` to an array of `n_images` identity labels, or raise `InvalidDataError`."""
    labels = to_label_array(names)
    if labels.shape != (n_images,):
        raise InvalidDataError(
            f"Got {n_images} images but {labels.size} names. Expected one per image."
        )
    if "" in encode_labels(labels)[0].tolist():
        raise InvalidDataError("'names' contains an empty string. Each image requires a name.")
    return labels


def _validate_embedding(item: ArrayLike, index: int, size: int | None) -> Array:
    """Convert `item` to a finite float32 vector of length `size`, or raise `InvalidDataError`."""
    with reraise_as(InvalidDataError):
        vector = np.asarray(item)
    if vector.dtype.kind not in "biuf" or vector.shape != (size or vector.size or 1,):
        raise InvalidDataError(
            f"Expected embeddings of {size or 'one or more'} numbers. "
            f"Item {index} has shape {vector.shape} and dtype {vector.dtype}."
        )
    if not (np.abs(vector) <= np.finfo(np.float32).max).all():
        raise InvalidDataError(
            f"Embedding {index} contains NaN, infinity or a value too large for float32."
        )
    return vector.astype(np.float32)
