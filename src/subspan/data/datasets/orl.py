"""The ORL (AT&T) faces, from Olivetti Research Laboratory; Samaria and Harter 1994."""

import hashlib
import shutil
import zipfile
from pathlib import Path

import numpy as np

from subspan.core.arrays import Array
from subspan.data.readers.images.decoding import to_grayscale
from subspan.data.readers.images.listing import ImageList
from subspan.exceptions import FileFormatError, InputError

URL = "https://www.cl.cam.ac.uk/Research/DTG/attarchive/pub/data/att_faces.zip"
PIXEL_SHA256 = "2e4844a9f4fa4397058f69d6208047170f2e9d399cda18b55c1e8d28f0a83431"
IMAGE_PATHS = [f"s{person}/{number}.pgm" for person in range(1, 41) for number in range(1, 11)]


def list_orl(directory: Path) -> ImageList:
    """List the 400 ORL images under `directory`, labeled s1 to s40."""
    labels = [name.partition("/")[0] for name in IMAGE_PATHS]
    return ImageList([str(directory / name) for name in IMAGE_PATHS], labels, is_explicit=True)


def has_original_images(directory: Path) -> bool:
    """Return whether `directory` contains all 400 ORL images, unaltered."""
    try:
        images = [to_grayscale(directory / name) for name in IMAGE_PATHS]
    except InputError:  # an image is missing or corrupt
        return False
    return len({image.shape for image in images}) == 1 and has_original_pixels(np.stack(images))


def has_original_pixels(images: Array) -> bool:
    """Return whether the pixels of `images` have the SHA-256 hash of the ORL dataset."""
    return hashlib.sha256(images.tobytes()).hexdigest() == PIXEL_SHA256


def fetch_orl(cache: Path | None = None, url: str = URL) -> Path:
    """Return the cached directory of the ORL images, downloading and verifying them if needed."""
    import pooch

    cache = Path(pooch.os_cache("subspan")) if cache is None else cache
    directory = cache / "orl"
    if has_original_images(directory):
        return directory
    hint = f"Unpack {URL} so that {directory / IMAGE_PATHS[0]} exists, or pass its directory."
    try:
        # Copies of the archive differ, so the pixels are checked and not the file.
        download = pooch.HTTPDownloader(timeout=30)
        archive = Path(pooch.retrieve(url, None, "orl.zip", cache, downloader=download))
    except OSError as error:
        raise OSError(f"Cannot download the ORL faces ({type(error).__name__}). {hint}") from None
    staging = cache / "orl.partial"
    try:
        _extract_images(archive, staging)
        if not has_original_images(staging):
            raise FileFormatError(f"The download is not ORL: its pixel hash differs. {hint}")
        shutil.copytree(staging, directory, dirs_exist_ok=True)
    finally:
        archive.unlink()
        shutil.rmtree(staging, ignore_errors=True)
    return directory


def _extract_images(archive: Path, directory: Path) -> None:
    """Extract the ORL images, and no other members, from a ZIP archive into `directory`."""
    if not zipfile.is_zipfile(archive):
        return
    with zipfile.ZipFile(archive) as members:
        for member in members.infolist():
            name = "/".join(member.filename.split("/")[-2:])
            if name in IMAGE_PATHS and member.file_size < 100_000:
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                (directory / name).write_bytes(members.read(member))
