"""The exceptions that subspan raises.

An `InputError` means that the caller's data, parameters or files are at fault, and the command
line exits with 2. Any other `ValueError` is an internal error, and exits with 3.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Base class of the errors that the caller can correct."""


class InvalidParameterError(InputError):
    """A parameter or option has an invalid value, or conflicts with another."""


class InvalidDataError(InputError):
    """Samples, labels or groups are invalid."""


class DegenerateDataError(InvalidDataError):
    """The data is valid, but has too few samples, classes or dimensions for the fit."""


class DimensionLimitError(DegenerateDataError):
    """The `requested` value of `parameter` exceeds the `limit` that the data supports."""

    def __init__(self, message: str, parameter: str = "", requested: object = None, limit: int = 0):
        super().__init__(message)
        self.parameter, self.requested, self.limit = parameter, requested, limit


class FileFormatError(InputError):
    """A file is corrupt, or is not in a supported format."""


class ModelFileError(FileFormatError):
    """A file is not a complete, unaltered model that this release can open."""


class SizeLimitError(InputError):
    """An input exceeds a documented size limit."""


class OutputPathError(InputError):
    """An output path is invalid, or writing to it would destroy data."""


class MissingExtraError(InputError):
    """An optional dependency is not installed."""


class ExternalEstimatorError(InputError):
    """An estimator from the user or another library rejected its data or its parameters."""


class NotFittedError(InputError, AttributeError):
    """A face recognizer was used before `fit`. It mirrors scikit-learn's, without importing it."""


class ResamplingWarning(UserWarning):
    """A DataFrame's wavelengths differ from a model's, and were matched or resampled."""


@contextmanager
def reraise_as(error_class: type[InputError]) -> Iterator[None]:
    """Convert a `ValueError` to `error_class`, around another library's call on user input."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise error_class(str(error)) from error


@contextmanager
def extend_error_message(prefix: str = "", suffix: str = "") -> Iterator[None]:
    """Add context to the message of an `InputError`, keeping its type."""
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}{error}{suffix}",)
        raise
