"""Decoding, color conversion and geometric transforms of a single image."""

import bz2
import io
import math
import os
import re
from importlib.util import find_spec
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageSequence, UnidentifiedImageError

from subspan.core.arrays import Array, ArrayLike
from subspan.data import limits
from subspan.data.dataset import ImageSize
from subspan.exceptions import FileFormatError, InvalidDataError, reraise_as
from subspan.utils.files import PathLike

type ImageLike = PathLike | bytes | bytearray | Image.Image | Array

# Not every format that Pillow knows: EPS, for one, would start another program.
FORMATS = (
    "JPEG",
    "PNG",
    "PPM",
    "BMP",
    "GIF",
    "TIFF",
    "WEBP",
    "JPEG2000",
    "AVIF",
    "SUN",
    "PCX",
    "TGA",
)
HEIF_BRANDS = {b"ftyp" + kind for kind in b"heic heix heim heis hevc hevx mif1 msf1".split()}
MIN_PEAK_INTENSITY = 17  # 12-bit data that is scaled as 16-bit stays below this
_EXIF_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_METADATA_KEY_PATTERN = re.compile("exif|xmp")  # `Image.info` keys that may hold the orientation
GENERATED_IMAGE_COMMENT = "Drawn by subspan; not a sample."  # in figures and annotated copies
EYE_HEIGHT_FRACTION = 0.35  # of an aligned face's height, from the top
EYE_DISTANCE_FRACTION = 0.45  # of an aligned face's width


class CorruptImageError(FileFormatError):
    """A file that should be an image cannot be decoded."""


class NotAnImageError(CorruptImageError):
    """A file's content matches no supported image format."""


def open_image(
    source: PathLike | bytes | bytearray, min_size: ImageSize | None = None
) -> Image.Image:
    """Decode the first full frame of an image file or its bytes, and apply its EXIF orientation.

    A JPEG may be decoded at a reduced resolution that is still well above `min_size`. Every
    failure, including a missing file, raises `CorruptImageError`.
    """
    path = f"An image of {len(source):,} bytes" if isinstance(source, bytes | bytearray) else source
    try:
        with _open_stream(source) as stream:
            image = _open_with_pillow(stream)
            if image.format == "TIFF":
                _skip_tiff_previews(image)
            if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "PPM":
                _check_pnm_length(image, stream)
            elif image.format == "PNG":
                image.verify()  # checks the CRCs, which decoding skips
                image = Image.open(stream, formats=["PNG"])
            elif min_size:
                image.draft(image.mode, (4 * max(min_size),) * 2)
            is_16_bit = _is_16_bit_color(image)
            image.load()
            if is_16_bit:
                _check_intensity_range(image)
            return apply_exif_orientation(image)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CorruptImageError(f"{path}: {error.strerror}") from None
    except UnidentifiedImageError:
        raise NotAnImageError(f"{path}: corrupt, or in a format that needs conversion") from None
    except CorruptImageError as error:  # the helpers' messages lack the path
        raise CorruptImageError(f"{path}: {error}") from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        limit = f"{limits.MAX_IMAGE_PIXELS:,} pixels"
        raise CorruptImageError(f"{path}: over the limit of {limit}") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise CorruptImageError(f"{path}: corrupt ({error})") from None


def is_generated_image(image: Image.Image) -> bool:
    """Return whether `image` carries the comment that subspan writes into its output images."""
    comment = image.info.get("Comment", image.info.get("comment"))  # PNG's key, then JPEG's
    return comment in (GENERATED_IMAGE_COMMENT, GENERATED_IMAGE_COMMENT.encode())


def _open_stream(source: PathLike | bytes | bytearray) -> BinaryIO:
    """Open bytes or a file for binary reading, decompressing a file that ends in .bz2."""
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    path = os.fspath(source)
    if path.lower().endswith(".bz2"):  # as FERET is distributed
        with bz2.open(path) as compressed:
            return io.BytesIO(compressed.read(4 * limits.MAX_IMAGE_PIXELS))
    return open(path, "rb")  # noqa: PTH123


def _open_with_pillow(stream: BinaryIO) -> ImageFile.ImageFile:
    """Open `stream` in one of `FORMATS` or as HEIF, without decoding its pixels."""
    try:
        return Image.open(stream, formats=FORMATS)
    except UnidentifiedImageError:
        stream.seek(4)
        if stream.read(8) not in HEIF_BRANDS:
            raise
    if find_spec("pillow_heif") is None:
        raise CorruptImageError("HEIC needs pillow-heif. Install subspan's `photos` extra")
    import pillow_heif

    pillow_heif.register_heif_opener()
    return Image.open(stream, formats=["HEIF"])


def _skip_tiff_previews(image: ImageFile.ImageFile) -> None:
    """Seek to the first frame of a TIFF that is not marked as a reduced-resolution preview."""
    for frame in ImageSequence.Iterator(image):
        if not frame.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1:
            return
    raise CorruptImageError(
        "a raw photo (such as DNG or NEF), of which only the preview can be read. "
        "Convert it to JPEG or TIFF"
    )


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    """Rotate or flip `image` upright as its EXIF orientation tag specifies, and drop the tag.

    Pillow's `exif_transpose` rewrites all the tags, which fails if one has the wrong type.
    """
    if image.format in ("JPEG", "PPM") and "exif" not in image.info:
        return image
    image.load()  # applies a TIFF's orientation
    operation = _EXIF_TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if operation is None:
        return image
    upright = image.transpose(operation)
    upright.info = {k: v for k, v in image.info.items() if not _METADATA_KEY_PATTERN.search(str(k))}
    return upright


def _is_16_bit_color(image: ImageFile.ImageFile) -> bool:
    """Return whether an image, not yet loaded, has several channels of 16 bits each."""
    return len(image.getbands()) > 1 and any(
        re.search(r";16[BLN]|, 65535\)", str(tile.args)) for tile in image.tile[:1]
    )


def _check_intensity_range(image: Image.Image) -> None:
    """Reject a 16-bit color image whose upper 8 bits, which Pillow keeps, are nearly all zero."""
    if 0 < np.asarray(image.convert("RGB")).max() < MIN_PEAK_INTENSITY:
        raise CorruptImageError(
            "it uses under 13 bits of 16-bit color, of which only the upper 8 can be read. "
            "Save it as 16-bit grayscale, or stretch it to the full range"
        )


def _check_pnm_length(image: ImageFile.ImageFile, stream: BinaryIO) -> None:
    """Reject a binary PGM or PPM file with converted line endings, which Pillow would misread."""
    stream.seek(0)
    header = stream.read(image.tile[0].offset)
    if header[:2] not in (b"P5", b"P6"):
        return
    depth = 2 if int(header.split()[-1]) > 255 else 1
    stream.seek(image.width * image.height * len(image.getbands()) * depth, os.SEEK_CUR)
    extra = stream.read(2)
    if extra not in (b"", b"P5", b"P6") and (extra != b"\n" or b"\r" in header):
        raise CorruptImageError("longer than its header says, as if its line ends were converted")


def to_grayscale(image: ImageLike) -> Array:
    """Convert an image file, a PIL image or an array to grayscale, shape (height, width).

    The dtype is uint8, or float32 if the source has a higher precision. Files are scaled to 0-255.
    """
    if isinstance(image, str | os.PathLike | bytes | bytearray):
        return _convert_pillow_to_gray(open_image(image))
    if isinstance(image, Image.Image):
        return _convert_pillow_to_gray(apply_exif_orientation(image))
    return _convert_array_to_gray(np.asarray(image))


def to_color(image: ImageLike) -> Array:
    """Convert an image file, a PIL image or an array to RGB, shape (height, width, 3).

    The dtype and the scale are those of `to_grayscale`.
    """
    if isinstance(image, str | os.PathLike | bytes | bytearray):
        image = open_image(image)
    if isinstance(image, Image.Image):
        return expand_channels(to_native_channels(apply_exif_orientation(image)))
    gray, array = to_grayscale(image), np.asarray(image)  # the former validates it
    if array.ndim == 2 or array.shape[2] < 3:
        return expand_channels(gray)
    if array.dtype == np.uint8:
        return np.asarray(convert_to_rgb(Image.fromarray(array)))
    return array[:, :, :3].astype(np.float32)


def to_native_channels(image: Image.Image) -> Array:
    """Convert an upright PIL image to RGB if any pixel has color, and otherwise to grayscale."""
    if Image.getmodebase(image.mode) != "L":
        with reraise_as(CorruptImageError):
            rgba = image.convert("RGBA") if image.has_transparency_data else image
            pixels = np.asarray(convert_to_rgb(rgba))
        if (pixels[:, :, 1:] != pixels[:, :, :1]).any():
            return pixels
    return _convert_pillow_to_gray(image)


def expand_channels(pixels: Array) -> Array:
    """Repeat a grayscale image in three channels, and return an RGB image unchanged."""
    return pixels if pixels.ndim == 3 else np.repeat(pixels[:, :, None], 3, axis=2)


def convert_to_rgb(image: Image.Image | Array) -> Image.Image:
    """Convert an image to 8-bit RGB. Higher bit depths are rescaled to span 0..255."""
    if isinstance(image, Image.Image):
        if image.mode == "RGB":
            return image
        if image.mode[0] not in "IF" and image.mode != "LAB":
            white = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    pixels = to_grayscale(image)  # also validates an array
    if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] >= 3:
        pixels = image[:, :, :3]
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(np.float32) - pixels.min()
        pixels = np.rint(pixels * (255 / (pixels.max() or 1))).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def _convert_pillow_to_gray(image: Image.Image) -> Array:
    """Convert a PIL image to a grayscale array, compositing any transparency over white."""
    if image.mode.startswith(("I", "F")):
        pixels, tags = _scale_high_bit_depth(image), getattr(image, "tag_v2", {})
        # Pillow inverts only those WhiteIsZero images that have up to 8 bits.
        return 255 - pixels if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else pixels
    with reraise_as(CorruptImageError):
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(background, image.convert("RGBA"))
        if image.mode != "L":
            image = image.getchannel("L") if image.mode == "LAB" else image.convert("L")
    return np.asarray(image)


def _scale_high_bit_depth(image: Image.Image) -> Array:
    """Scale an integer or float image to 0-255: an integer file by bit depth, not by its peak."""
    pixels, tags = _convert_array_to_gray(np.asarray(image)), getattr(image, "tag_v2", {})
    if image.mode == "F":
        return 255 * pixels if pixels.max() <= 1 else pixels
    if image.mode == "I" and image.format is None and pixels.max() < 256:
        return pixels
    bits = min(tags.get(ExifTags.Base.BitsPerSample, (16,))[0], 16)
    if image.mode == "I" and tags.get(ExifTags.Base.BitsPerSample) == (16,):  # signed
        pixels += 2**15
    return pixels / ((2**bits - 1) / 255)


def _convert_array_to_gray(array: Array) -> Array:
    """Validate an image array, and reduce any color channels to ITU-R 601 luma."""
    has_channels = array.ndim == 3 and array.shape[2] <= 4
    if not (array.ndim == 2 or has_channels) or array.dtype.kind not in "biuf" or not array.size:
        raise InvalidDataError(
            "An image must be numbers of shape (height, width) or (height, width, channels). "
            f"Got {array.dtype} of shape {array.shape}."
        )
    if array.dtype == np.uint8:
        squeezed = array.squeeze(2) if array.shape[2:] == (1,) else array
        return _convert_pillow_to_gray(Image.fromarray(squeezed))
    if not np.isfinite(array).all():
        raise InvalidDataError("An image contains NaN or infinity.")
    pixels = array.astype(np.float32)
    if has_channels:
        weights = [0.299, 0.587, 0.114] if array.shape[2] > 2 else [1.0]
        pixels = (pixels[:, :, : len(weights)] * np.array(weights, np.float32)).sum(axis=2)
    return pixels


def resize_image(image: Array, size: ImageSize) -> Array:
    """Resize `image` to (height, width) with antialiased bicubic resampling, keeping its dtype."""
    if image.shape[:2] == tuple(size):
        return image
    if image.ndim == 3 and image.dtype != np.uint8:  # Pillow has no floating-point color mode
        return np.dstack([resize_image(channel, size) for channel in np.moveaxis(image, 2, 0)])
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BICUBIC))


def align_by_eyes(image: Array, eyes: ArrayLike, size: ImageSize) -> Array:
    """Rotate, scale and crop `image` to `size`, so that the eyes land at fixed positions.

    `eyes` is (x, y, x, y) in pixels, with either eye first.
    """
    eyes = np.asarray(eyes, dtype=float).reshape(2, 2)
    if not np.isfinite(eyes).all() or (eyes[0] == eyes[1]).all():
        raise InvalidDataError(f"The eyes must be two different points. Got {eyes.tolist()}.")
    # Pillow's origin is the corner of a pixel, not its center.
    left, right = (complex(*eye) for eye in eyes[np.argsort(eyes[:, 0])] + 0.5)
    step = (right - left) / (EYE_DISTANCE_FRACTION * size[1])
    corner = (left + right) / 2 - step * complex(size[1] / 2, EYE_HEIGHT_FRACTION * size[0])
    return warp_image(image, corner, step, size)


def warp_image(image: Array, corner: complex, step: complex, size: ImageSize) -> Array:
    """Apply a similarity transform: output point z = x + iy samples `image` at corner + step z."""
    supersampling = min(max(math.ceil(abs(step)), 1), 8)  # prevents aliasing
    step /= supersampling
    warped = Image.fromarray(image).transform(
        (size[1] * supersampling, size[0] * supersampling),
        Image.Transform.AFFINE,
        (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag),
        Image.Resampling.BILINEAR,
        fillcolor=int(image[::8, ::8].mean()),
    )
    return np.asarray(warped.reduce(supersampling))
