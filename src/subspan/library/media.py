"""The library's use of image and video files: their faces, their metadata and their previews."""

import io
import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from subspan.core.labels import split_indices_by_label
from subspan.data.readers.images.decoding import convert_to_rgb, is_generated_image, open_image
from subspan.faces.clustering import cluster_embeddings
from subspan.faces.detection.results import Box, DetectedFace
from subspan.faces.encoder import FaceEncoder
from subspan.faces.video import is_video, iter_sampled_frames
from subspan.library.xmp import Geometry
from subspan.utils.directories import hash_file

TILE_SIDE, TILE_MARGIN = 144, 0.2  # pixels; and on each side, as a fraction of the face's size
JPEG_QUALITY = 85
VIDEO_FRAME_RATE = 1  # frames that are searched per second


class ExtractedFace(NamedTuple):
    """A detected face with its JPEG tile, and its time in seconds if it is in a video."""

    detection: DetectedFace
    jpeg: bytes
    time: float | None = None


class FileContent(NamedTuple):
    """What indexing extracts from one file. `xmp` is its embedded XMP packet, or empty."""

    geometry: Geometry = Geometry(0, 0)
    faces: tuple[ExtractedFace, ...] = ()
    xmp: bytes = b""


def compute_signature(path: str | Path | None) -> str:
    """Return a text that changes whenever the file at `path` does; "" if `path` is None."""
    if path is None:
        return ""
    status = os.stat(path)  # noqa: PTH116 (faster than Path.stat, for thousands of files)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def is_unchanged(path: Path, signature: str, digest: str) -> bool:
    """Return whether the file at `path` still has the content that was indexed."""
    return path.is_file() and (compute_signature(path) == signature or hash_file(path) == digest)


def extract_content(path: str, encoder: FaceEncoder, stop: Event) -> FileContent:
    """Decode a photo or a video, and detect its faces. `stop` abandons a video."""
    if is_video(path):
        return _extract_video(path, encoder, stop)
    image = open_image(path)
    if is_generated_image(image):
        return FileContent()
    orientation, xmp = _read_metadata(path, image)
    image = convert_to_rgb(image)
    faces = sorted(encoder.detect_faces(image), key=lambda face: face.number or 0)
    return FileContent(Geometry(*image.size, orientation), tuple(_add_tiles(image, faces)), xmp)


def encode_tile(image: Image.Image, box: Box, rotation: int = 0) -> bytes:
    """Encode a square, upright JPEG of the face in `box`, shifted to lie inside the image."""
    side = min(max(box[2:]) * (1 + 2 * TILE_MARGIN), *image.size)
    left, top = (
        round(np.clip(box[i] + (box[i + 2] - side) / 2, 0, image.size[i] - side)) for i in (0, 1)
    )
    crop = convert_to_rgb(image.crop((left, top, left + int(side), top + int(side))))
    tile = crop.resize((TILE_SIDE, TILE_SIDE), Image.Resampling.BILINEAR, reducing_gap=2)
    return _encode_jpeg(tile.rotate(rotation))


def encode_preview(path: Path, time: float | None, max_side: int) -> bytes:
    """Encode a JPEG of at most `max_side` pixels: of a photo, or of a video's frame at `time`."""
    if time is None:
        image = convert_to_rgb(open_image(path, (max_side // 4, max_side // 4)))
    else:
        _, image = next(iter_sampled_frames(path, start=time))
    image.thumbnail((max_side, max_side))
    return _encode_jpeg(image)


def _extract_video(path: str, encoder: FaceEncoder, stop: Event) -> FileContent:
    """Cluster the faces in a video's frames, and keep the most typical face of each cluster."""
    faces, size = list[ExtractedFace](), (0, 0)
    frames = iter_sampled_frames(path, VIDEO_FRAME_RATE)
    upright_encoder = FaceEncoder(network=encoder.network, rotate=False)
    for time, frame in takewhile(lambda _: not stop.is_set(), frames):
        faces += _add_tiles(frame, upright_encoder.detect_faces(frame), time)
        size = frame.size
    embeddings = np.array([face.detection.embedding for face in faces])
    typical = [
        indices[np.argmax(embeddings[indices] @ embeddings[indices].mean(axis=0))]
        for indices in (split_indices_by_label(cluster_embeddings(embeddings)) if faces else [])
    ]
    return FileContent(Geometry(*size), tuple(faces[index] for index in typical))


def _add_tiles(
    image: Image.Image, faces: list[DetectedFace], time: float | None = None
) -> Iterator[ExtractedFace]:
    """Yield each face of `image` with its tile."""
    for face in faces:
        assert face.box is not None
        yield ExtractedFace(face, encode_tile(image, face.box, face.rotation), time)


def _read_metadata(path: str, image: Image.Image) -> tuple[int, bytes]:
    """Return the EXIF orientation and the XMP packet of the file that `image` was decoded from."""
    orientation = image.info.get("original_orientation")  # which a HEIF decoder has applied
    if image.format in (None, "TIFF"):  # making it upright has dropped both
        with Image.open(path) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation)
    xmp = image.info.get("xmp") or b""
    return orientation or 1, xmp.encode() if isinstance(xmp, str) else bytes(xmp)


def _encode_jpeg(image: Image.Image) -> bytes:
    """Encode an RGB image as a JPEG with none of its metadata."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=JPEG_QUALITY, comment=b"", xmp=b"")
    return buffer.getvalue()
