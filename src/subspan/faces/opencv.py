"""Deferred access to OpenCV, which only the `photos` extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from subspan.exceptions import MissingExtraError


class OpenCVUnavailableError(MissingExtraError):
    """OpenCV is missing, or this build of it lacks a required module."""


def get_cv2() -> Any:
    """Import and return the `cv2` module, or raise `OpenCVUnavailableError`."""
    try:
        import cv2
        import cv2.data  # which only the wheels have
        import cv2.utils.logging
    except ImportError:
        raise OpenCVUnavailableError(
            "Face detection requires OpenCV. Install subspan's `photos` extra."
        ) from None
    return cv2


@contextmanager
def suppress_opencv_warnings() -> Iterator[None]:
    """Limit OpenCV's logging to errors inside the context."""
    log = get_cv2().utils.logging
    previous_level = log.setLogLevel(log.LOG_LEVEL_ERROR)
    try:
        yield
    finally:
        log.setLogLevel(previous_level)


@contextmanager
def divide_opencv_threads(n_callers: int) -> Iterator[None]:
    """Divide OpenCV's threads by `n_callers` inside the context, so that no core is contended."""
    previous_count = get_cv2().getNumThreads()
    get_cv2().setNumThreads(max(previous_count // n_callers, 1))
    try:
        yield
    finally:
        get_cv2().setNumThreads(previous_count)
