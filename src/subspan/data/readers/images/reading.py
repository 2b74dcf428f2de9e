"""Decoding a list of image files into a dataset. Each file is decoded once."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from subspan.core.arrays import Array
from subspan.data import limits
from subspan.data.dataset import Dataset, ImageSize, Options, Progress, format_count, format_list
from subspan.data.labels import make_label_array
from subspan.data.readers.images import decoding
from subspan.data.readers.images.listing import IMAGE_SUFFIX_PATTERN, ImageList
from subspan.exceptions import InvalidDataError, InvalidParameterError, SizeLimitError
from subspan.utils import path_guard
from subspan.utils.messages import format_parameter

ALIGNED_SIZE = (64, 64)
MAX_REPORTED_ERRORS = 4  # corrupt images in one message
FIRST_SIZE_CHECK_BYTES = 64 << 20  # decoded bytes at which the total size is first extrapolated


def open_listed_image(listing: ImageList, path: str, size: ImageSize | None) -> Image.Image | None:
    """Decode one listed file, or return None for a non-image or subspan's output in a directory.

    A JPEG may be decoded at a reduced resolution that is still well above `size`.
    """
    try:
        image = decoding.open_image(path, size)
    except decoding.NotAnImageError:
        if listing.is_explicit or IMAGE_SUFFIX_PATTERN.search(path):
            raise
        return None
    return None if decoding.is_generated_image(image) and not listing.is_explicit else image


def iter_images(
    listing: ImageList, skip_corrupt: bool, progress: Progress, min_size: ImageSize | None = None
) -> Iterator[tuple[int, Image.Image]]:
    """Yield (index, image) for each readable file, then report the corrupt ones together.

    They raise `CorruptImageError`, or with `skip_corrupt` are added to `listing.notes`.
    """
    path_guard.register_inputs(listing.paths)
    errors, indices = [], []
    for i, path in progress(enumerate(listing.paths), len(listing.paths), "Reading images"):
        try:
            image = open_listed_image(listing, path, min_size)
        except decoding.CorruptImageError as error:
            errors.append(f"\n  {error}")
            continue
        if image is None:
            listing.n_skipped += 1
        else:
            indices.append(i)
            yield i, image
    details = "".join(errors[:MAX_REPORTED_ERRORS])
    if len(errors) > MAX_REPORTED_ERRORS:
        details += f"\n  and {len(errors) - MAX_REPORTED_ERRORS:,} more"
    if errors and not skip_corrupt:
        raise decoding.CorruptImageError(
            f"{len(errors)} of the images cannot be read:{details}\n"
            f"Replace or remove them, or pass {format_parameter('skip_damaged', True)}."
        )
    if not indices:
        raise InvalidDataError(f"No image was found among the files.{details}")
    if errors:
        listing.notes.append(f"Skipped {len(errors)} of the images:{details}")
    if empty := set(listing.labels or []) - set(listing.select_images(indices).labels or []):
        listing.notes.append(f"No image could be read of {format_list(sorted(empty))}.")
    if listing.n_skipped:
        listing.notes.append(f"Skipped {format_count(listing.n_skipped, 'non-sample file')}.")


def read_images(source: Path, listing: ImageList, options: Options, progress: Progress) -> Dataset:
    """Decode the listed images into a dataset of flattened images of one size.

    If any image has color, all get three channels. An `options.expected` number of features that
    fits one or three channels overrides that.
    """
    if options.align and listing.eyes is None:
        raise InvalidParameterError(
            f"Aligning needs eye coordinates, and {source} has none: give a CSV list."
        )
    size = options.size or (ALIGNED_SIZE if options.align else None)
    is_gray = options.gray or options.align
    indices, images, n_bytes, next_check = [], [], 0, FIRST_SIZE_CHECK_BYTES
    shapes: Counter[ImageSize] = Counter()
    for i, image in iter_images(listing, options.skip_damaged, progress):
        pixels = decoding.to_grayscale(image) if is_gray else decoding.to_native_channels(image)
        shapes[image.height, image.width] += 1
        if size and options.align and listing.eyes is not None:
            pixels = decoding.align_by_eyes(pixels, listing.eyes[i], size)
        pixels = decoding.resize_image(pixels, size) if size else pixels
        indices.append(i)
        images.append(pixels)
        n_bytes += pixels.nbytes
        if n_bytes > next_check:  # extrapolate the total before memory runs out
            total_bytes = round(n_bytes / (i + 1) * len(listing.paths))
            _check_dataset_size(source, size or shapes.most_common(1)[0][0], total_bytes)
            next_check = 4 * n_bytes
    file_shape = max(shapes, key=lambda shape: (shapes[shape], -shape[0] * shape[1], shape))
    shape = size or file_shape
    if size is None and len(shapes) > 1:
        listing.notes.append(
            f"Resized {len(images) - shapes[shape]:,} of the images to the most common size, "
            f"{shape[0]} high and {shape[1]} wide."
        )
    n_pixels, n_color = math.prod(shape), sum(image.ndim == 3 for image in images)
    is_color = options.expected == 3 * n_pixels or (n_color and options.expected != n_pixels)
    if is_color and (total_bytes := 3 * n_pixels * len(images)) > FIRST_SIZE_CHECK_BYTES:
        _check_dataset_size(source, shape, total_bytes)
    if is_color and options.expected is None:
        listing.notes.append(
            f"{n_color:,} of the {len(images):,} images have color, so each pixel gives three "
            f"features. For one, pass {format_parameter('gray', True)}."
        )
    convert = decoding.expand_channels if is_color else _reduce_channels
    X = np.stack([decoding.resize_image(convert(image), shape).ravel() for image in images])
    decoded = listing.select_images(indices)
    y = None if decoded.labels is None else make_label_array(decoded.labels)
    return Dataset(
        source.name,
        X,
        y,
        ids={"path": np.array(decoded.paths, dtype=object)},
        image_shape=(*shape, 3) if is_color else shape,
        file_shape=file_shape,
        notes=listing.notes,
        aligned=options.align,
    )


def _reduce_channels(pixels: Array) -> Array:
    """Convert an RGB image to grayscale, and return a grayscale image unchanged."""
    return pixels if pixels.ndim == 2 else decoding.to_grayscale(pixels)


def _check_dataset_size(source: Path, shape: ImageSize, total_bytes: int) -> None:
    """Raise an error if the image `shape` or the dataset's `total_bytes` exceeds its limit."""
    hint = f"Resize them on reading, as with {format_parameter('preprocess', 'resize=128x128')}"
    if shape[0] * shape[1] > limits.MAX_PIXELS_PER_SAMPLE:
        raise SizeLimitError(
            f"The images of {source} are {shape[0]} x {shape[1]}, over the limit of "
            f"{limits.MAX_PIXELS_PER_SAMPLE:,} pixels per sample. {hint}"
        )
    limits.check_uncompressed_size(source, total_bytes, 2, hint)
