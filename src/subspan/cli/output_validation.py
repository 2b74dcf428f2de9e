"""Validation of a command's output paths, before it starts its work.

Each path is also registered with the path guard, which raises if it is, or is inside, an input.
A path of None, for an option that was not passed, is skipped.
"""

import stat
from pathlib import Path

from subspan.exceptions import ModelFileError, OutputPathError
from subspan.utils.files import get_file_type
from subspan.utils.path_guard import register_output


def validate_output_file(path: Path | None, *suffixes: str) -> None:
    """Raise if `path` is an invalid output file, is a model, or has a suffix not in `suffixes`."""
    if path is not None:
        _validate_file_path(path)
        if _read_model_version(path) is not None:
            raise OutputPathError(f"{path} is a model file. Use another output path.")
        if suffixes and path.suffix.lower() not in suffixes:
            raise OutputPathError(f"The suffix of {path} must be {' or '.join(suffixes)}.")


def validate_output_figure(path: Path | None) -> None:
    """Raise unless `path` is a valid output file whose suffix is a supported figure format."""
    if path is not None:
        from subspan.reports.figures import METADATA_BY_FORMAT

        validate_output_file(path, *(f".{name}" for name in METADATA_BY_FORMAT))


def validate_output_directory(path: Path | None, *file_names: str) -> None:
    """Raise unless `path` is absent or a directory, and `file_names` in it overwrite no input."""
    if path is not None:
        if path.exists() and not path.is_dir():
            raise OutputPathError(f"The output {path} must be a directory, but it is a file.")
        for output in (path, *(path / name for name in file_names)):
            register_output(output)


def validate_output_report(path: Path | None, *file_names: str) -> None:
    """Raise unless `path` is a valid .html file, or a valid directory for `file_names`."""
    if path is not None:
        from subspan.reports.report import is_page_path

        if is_page_path(path):
            validate_output_file(path)
        else:
            validate_output_directory(path, *file_names)


def validate_output_model(path: Path, *, is_recognizer: bool, force: bool) -> None:
    """Raise unless a model may be saved to `path`.

    Without `force`, it may overwrite only an empty file, or a model that this release can read
    and that is of the same kind (a face recognizer or not).
    """
    from subspan.serialization.loading import read_model_file
    from subspan.serialization.model_file import FORMAT_VERSION

    _validate_file_path(path)
    if force or not path.exists() or not path.stat().st_size:
        return
    hint = "Use another output path, or pass --force to overwrite it."
    version = _read_model_version(path)
    if version is not None and version > FORMAT_VERSION:
        raise OutputPathError(f"{path} is a model of a newer release (format {version}). {hint}")
    try:
        if version is None or read_model_file(path).is_recognizer != is_recognizer:
            raise OutputPathError(f"{path} exists and is not a model of this kind. {hint}")
    except ModelFileError as error:
        raise OutputPathError(f"{error} {hint}") from None


def validate_distinct_outputs(path: Path | None, *other_paths: Path | None) -> None:
    """Raise if `path` resolves to the same location as any of `other_paths`."""
    if path and path.resolve() in {other.resolve() for other in other_paths if other}:
        raise OutputPathError(f"Two outputs are both named {path}. Use a different path for each.")


def _validate_file_path(path: Path) -> None:
    """Raise if `path` is an input or a directory, or if its parent directory does not exist."""
    register_output(path)
    if path.is_dir():
        raise OutputPathError(f"The output {path} must be a file, but it is a directory.")
    if get_file_type(path.parent) != stat.S_IFDIR:
        raise OutputPathError(f"Cannot write {path}: there is no directory {path.parent}.")


def _read_model_version(path: Path) -> int | None:
    """Return the format version of the model file at `path`, or None if it is not one."""
    from subspan.serialization.model_file import read_format_version

    return read_format_version(path)
