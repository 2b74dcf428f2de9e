"""Files with one spectrum each, as two columns of text or as JCAMP-DX, read as one table."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from subspan.core.arrays import Array
from subspan.data import limits
from subspan.data.cell_values import parse_any_decimal
from subspan.data.dataset import Dataset, Options, format_list, get_natural_sort_key, normalize_text
from subspan.data.readers.directories import SPECTRUM_SUFFIX_PATTERN, iter_files
from subspan.data.readers.jcamp import parse_jcamp
from subspan.data.readers.text_files import read_utf8
from subspan.data.table import Table
from subspan.exceptions import FileFormatError, InvalidDataError
from subspan.utils import path_guard

AXIS_TOLERANCE = 0.05  # fraction of the median step by which equal axes may differ, from rounding
MIN_POINTS = 3  # fewer lines of two numbers may be part of a preamble
MAX_PROBED_BYTES = 1 << 22  # of a text file that may be one spectrum, and not a table

# Templates of a number with the decimal mark {0}, and of two numbers {0} with delimiters {1}.
_NUMBER = r"[+-]?+(?:[0-9]++{0}?+[0-9]*+|{0}[0-9]++)(?:[eE][+-]?[0-9]++)?+"
_MISSING = r"#?[Nn]/?[Aa][Nn]?"  # such as NA, nan, #N/A and #NaN
_PAIR = r" *+{0}(?:[ \t]*+[{1}][ \t]*+|[ \t]++)(?:{0}|" + _MISSING + ")"
_POINT_PAIR = _PAIR.format(_NUMBER.format(r"\."), ",;")
_COMMA_PAIR = _PAIR.format(_NUMBER.format(","), ";")
_JCAMP_REGEX = re.compile(r"(?im)^[ \t]*##(JCAMP.?DX|XYDATA) *=")
_PAIR_REGEX = re.compile(rf"(?m)^\t*+(?:{_POINT_PAIR}|{_COMMA_PAIR})")
# By decimal mark, a run of lines that have a pair of numbers or are blank.
_BLOCK_REGEXES = {
    mark: re.compile(rf"(?m)(?:^\t*+{pair}[ \t,;]*+\n(?:[ \t,;]*+\n)*+)++")
    for mark, pair in {".": _POINT_PAIR, ",": _COMMA_PAIR}.items()
}


class Spectrum(NamedTuple):
    """The ascending axis of a spectrum and its values, each of shape (n_points,)."""

    axis: Array
    values: Array


def read_spectra(path: Path, options: Options) -> Table:
    """Read the spectrum in the file `path`, or those under that directory, which share an axis."""
    files = _list_spectrum_files(path, options) if path.is_dir() else [path]
    spectra, skipped, n_values = dict[Path, Spectrum](), [], 0
    for file in files:
        if (spectrum := _read_spectrum(file, options.encoding)) is None:
            skipped.append(file.name)
        else:
            spectra[file], n_values = spectrum, n_values + len(spectrum.axis)
            limits.check_uncompressed_size(path, 8 * n_values)
    if not spectra:
        raise FileFormatError(
            f"{path} has no image, and no spectrum as two columns of numbers or as JCAMP-DX."
        )
    table = _build_table(path, spectra, options)
    if skipped:
        table.notes.append(f"Skipped the files that hold no spectrum: {format_list(skipped, 4)}.")
    return table


def probe_spectrum(path: Path, options: Options) -> Table | None:
    """Read a text file as one sample if it is a spectrum on a model's axis. Else return None."""
    expected = options.expected_names or ()
    if len(expected) < MIN_POINTS or options.samples or options.long:
        return None
    if None in map(parse_any_decimal, expected) or path.stat().st_size > MAX_PROBED_BYTES:
        return None
    try:
        return read_spectra(path, options)
    except FileFormatError:  # it is a table, whose reader reports any fault
        return None


def _list_spectrum_files(directory: Path, options: Options) -> list[Path]:
    """List the files with a spectrum's suffix in natural order, except any labels or metadata."""
    names = sorted(iter_files(directory), key=get_natural_sort_key)
    side_files = {Path(name).resolve() for name in (options.metadata, options.label) if name}
    files = [Path(name) for name in names if SPECTRUM_SUFFIX_PATTERN.search(name)]
    path_guard.register_inputs(files)
    return [file for file in files if file.resolve() not in side_files]


def _read_spectrum(path: Path, encoding: str) -> Spectrum | None:
    """Read the spectrum in a file, or return None if it has only other text, as a README does."""
    # Only ASCII characters are used, so by default the preamble may have any 8-bit encoding.
    text = read_utf8(path, "latin-1" if encoding == Options.encoding else encoding).decode()
    if not (text := text.removeprefix("\xef\xbb\xbf").rstrip("\x1a")).strip():
        raise FileFormatError(f"{path} is empty.")
    if _JCAMP_REGEX.search(text):
        axis, values = parse_jcamp(path, text)
    elif _PAIR_REGEX.search(text := text.replace('"', "") + "\n"):
        axis, values = _parse_columns(path, text)
    else:
        return None
    steps = np.diff(axis)
    if not np.isfinite(axis).all() or not ((steps >= 0).all() or (steps <= 0).all()):
        raise FileFormatError(
            f"{path} is not one spectrum: its first column neither ascends nor descends."
        )
    return Spectrum(axis, values) if axis[0] <= axis[-1] else Spectrum(axis[::-1], values[::-1])


def _parse_columns(path: Path, text: str) -> tuple[Array, Array]:
    """Return the columns of the one block of lines that have two numbers, amid any other text."""
    blocks = {mark: regex.findall(text) for mark, regex in _BLOCK_REGEXES.items()}
    mark = max(blocks, key=lambda mark: sum(map(len, blocks[mark])))
    table = str.maketrans(",;", "  " if mark == "." else ". ")
    numbers = [re.sub(_MISSING, "nan", block).translate(table).split() for block in blocks[mark]]
    numbers = [block for block in numbers if len(block) >= 2 * MIN_POINTS]
    if len(numbers) != 1:
        raise FileFormatError(
            f"{path} is not one spectrum: expected two columns of numbers, with no other line "
            "among them. Correct it, or move it out of the directory."
        )
    axis, values = np.array(numbers[0], float).reshape(-1, 2).T
    return axis, values


def _build_table(path: Path, spectra: dict[Path, Spectrum], options: Options) -> Table:
    """Stack `spectra`, with the axis as feature names, and annotate them with their paths."""
    names = _format_axis(_select_common_axis(spectra), options)
    root = os.path.commonpath([file.absolute().parent for file in spectra])
    paths = [file.absolute().relative_to(root) for file in spectra]
    are_names_unique = len({file.name for file in paths}) == len(paths)
    columns = {"file": [file.name if are_names_unique else file.as_posix() for file in paths]}
    depth = max(len(file.parent.parts) for file in paths)
    for level in range(depth):  # of which only a single one is the default label
        name = (
            Dataset.label_name if depth == 1 and not options.metadata else f"directory{level + 1}"
        )
        columns[name] = ["".join(file.parent.parts[level : level + 1]) for file in paths]
    annotations = {n: np.array([*map(normalize_text, c)], object) for n, c in columns.items()}
    return Table(path, np.array([values for _, values in spectra.values()]), names, annotations)


def _select_common_axis(spectra: dict[Path, Spectrum]) -> Array:
    """Return the most frequent axis. Raise if that of a file differs by more than rounding."""
    counts = Counter(axis.tobytes() for axis, _ in spectra.values())
    reference = max(spectra, key=lambda file: counts[spectra[file].axis.tobytes()])
    expected = spectra[reference].axis
    tolerance = _get_tolerance(expected)
    for file, (axis, _) in spectra.items():
        if len(axis) != len(expected):
            actual, common = (
                f"{len(a):,} points from {a[0]:g} to {a[-1]:g}" for a in (axis, expected)
            )
        elif (deviations := np.abs(axis - expected)).max() > tolerance:
            actual, common = (f"a point at {a[deviations.argmax()]:.10g}" for a in (axis, expected))
        else:
            continue
        raise InvalidDataError(
            f"The axis of {file} has {actual}, where that of {reference} has {common}. Resample "
            "the spectra to one axis, or remove that file."
        )
    return expected


def _format_axis(axis: Array, options: Options) -> list[str]:
    """Name each point by its number, or as a model does that has all of them in other rounding."""
    names, tolerance = [f"{point:.10g}" for point in axis.tolist()], _get_tolerance(axis)
    renamed = list(names)
    for name in options.required_names:
        if (point := parse_any_decimal(name)) is not None:
            index = np.searchsorted(axis, point - tolerance)
            if index == len(axis) or axis[index] > point + tolerance:
                return names
            renamed[index] = name
    return renamed


def _get_tolerance(axis: Array) -> float:
    """Return the distance within which a point equals one of the ascending `axis`."""
    return AXIS_TOLERANCE * float(np.median(np.diff(axis))) if len(axis) > 1 else 0.0
