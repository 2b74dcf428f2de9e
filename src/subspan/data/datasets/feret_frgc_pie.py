"""Image lists with identities and eye coordinates for the licensed FERET, FRGC 2.0 and CMU PIE.

The layouts are those that public loaders describe. They are untested on the original media.
"""

import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from subspan.data.file_errors import reraise_as_format_error
from subspan.data.readers.images.listing import (
    IMAGE_SUFFIX_PATTERN,
    ImageList,
    compile_pattern,
    list_candidate_files,
)
from subspan.exceptions import FileFormatError, InvalidParameterError, reraise_as

PIE_PATTERN = r"(?P<label>\d+)_(?P<camera>\d+)_(?P<flash>\d+)\."
_FERET_NAME_PATTERN = re.compile(r"(\d{5})(?:_\d{6}_)?(?:fa|fb|ba|bj|bk)", re.IGNORECASE)
_FERET_EYE_PATTERN = re.compile(r"(?:left|right)_eye_coord(?:s|inates)\s*=\s*(\d+)\s+(\d+)")
type ImageEntry = tuple[str, str, list[float]]  # path, identity, eye coordinates


def list_feret(directory: Path) -> ImageList:
    """List the frontal images of gray or color FERET that have eye coordinates."""
    annotations = {p.stem: p for p in directory.rglob("*") if p.suffix.lower() in (".gnd", ".txt")}
    entries: dict[str, ImageEntry] = {}
    for path in _list_image_files(directory):
        stem = path.name.partition(".")[0]
        # The color release has downscaled copies, to which the eye coordinates do not apply.
        is_copy = {"smaller", "thumbnails"} & set(path.parts[-3:])
        if (match := _FERET_NAME_PATTERN.match(stem)) and stem in annotations and not is_copy:
            text = annotations[stem].read_text(encoding="latin-1")
            eyes = [float(value) for eye in _FERET_EYE_PATTERN.findall(text) for value in eye]
            if len(eyes) == 4:
                entries[stem] = str(path), match[1], eyes
    # The color release also includes the gray one, which has the same photos under other names.
    stems = [stem for stem in entries if stem[5] == "_"] or entries
    return _build_image_list(directory, "FERET", [entries[stem] for stem in sorted(stems)])


def list_frgc(directory: Path) -> ImageList:
    """List the query images of FRGC 2.0 experiment 4 that have eye coordinates."""
    eyes = {}
    for recording in _read_xml_elements(directory, "FRGC_2.0_Metadata.xml", "Recording"):
        centers = [recording.find(f"{{*}}{side}EyeCenter") for side in ("Left", "Right")]
        with reraise_as_format_error(directory, "has an invalid eye coordinate in its metadata"):
            values = [float(c.attrib[axis]) for c in centers if c is not None for axis in "xy"]
        eyes[recording.get("recording_id")] = values
    files = {path.stem.lower(): path for path in _list_image_files(directory)}
    entries = []
    for person in _read_xml_elements(directory, "FRGC_Exp_2.0.4_Query.xml", "biometric-signature"):
        for image in person.iterfind(".//{*}presentation"):
            name = image.attrib["file-name"]
            if len(values := eyes.get(image.get("name"), [])) == 4:
                path = files.get(Path(name).stem.lower(), directory / name)
                entries.append((str(path), person.attrib["name"], values))
    return _build_image_list(directory, "FRGC", entries)


def list_pie(directory: Path, pattern: str = PIE_PATTERN) -> ImageList:
    """List the PIE images of cameras 27, 05, 29, 09 and 07 under flashes 03 and 11.

    `pattern` is a regular expression for the relative paths. PIE has no eye coordinates.
    """
    regex = compile_pattern(pattern)
    if not {"label", "camera", "flash"} <= set(regex.groupindex):
        raise InvalidParameterError(
            f"The pattern {pattern!r} needs the groups label, camera and flash: {PIE_PATTERN}"
        )
    cameras, keyed_paths = [27, 5, 29, 9, 7], []
    for path in list_candidate_files(directory).paths:
        if match := regex.search(Path(path).relative_to(directory).as_posix()):
            with reraise_as(InvalidParameterError):  # the pattern may capture non-digits
                camera = int(match["camera"])
                if camera in cameras and (flash := int(match["flash"])) in (3, 11):
                    keyed_paths.append((match["label"], cameras.index(camera), flash, path))
    entries: list[ImageEntry] = [(path, label, []) for label, _, _, path in sorted(keyed_paths)]
    return _build_image_list(directory, "PIE", entries)


def select_first_images(listing: ImageList, count: int) -> ImageList:
    """Select the first `count` images of each identity that has that many, as in the LMTS paper."""
    totals, seen, indices = Counter(listing.labels), Counter[str](), []
    for index, label in enumerate(listing.labels or []):
        seen[label] += 1
        if seen[label] <= count <= totals[label]:
            indices.append(index)
    return listing.select_images(indices)


def _list_image_files(directory: Path) -> list[Path]:
    """List the files under `directory` that have an image suffix, in natural order."""
    paths = list_candidate_files(directory).paths
    return [Path(path) for path in paths if IMAGE_SUFFIX_PATTERN.search(path)]


def _read_xml_elements(directory: Path, name: str, tag: str) -> list[ElementTree.Element]:
    """Find the XML file `name` under `directory`, and return its `tag` elements."""
    if (path := next(directory.rglob(name), None)) is None:
        raise FileNotFoundError(f"{directory} has no {name}, which is part of FRGC 2.0.")
    with reraise_as_format_error(path):
        return ElementTree.parse(path).findall(f".//{{*}}{tag}")


def _build_image_list(directory: Path, name: str, entries: list[ImageEntry]) -> ImageList:
    """Convert (path, identity, eyes) entries to an `ImageList`. Raise if there are none."""
    if not entries:
        raise FileFormatError(f"{directory} has no images in the layout of {name}. Use a CSV list.")
    paths, labels, eyes = map(list, zip(*entries, strict=True))
    return ImageList(paths, labels, np.array(eyes) if eyes[0] else None, is_explicit=True)
