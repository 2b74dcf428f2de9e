"""The exception boundary between subspan and other libraries' file parsers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from subspan.data.dataset import truncate_middle
from subspan.exceptions import FileFormatError, InputError


@contextmanager
def reraise_as_format_error(path: Path, problem: str = "") -> Iterator[None]:
    """Convert the exception of another library's parser to a `FileFormatError` that names `path`.

    On corrupt bytes, parsers raise almost any type, from `zlib.error` to `UnboundLocalError`, so
    the block should contain only calls into the parser. `problem` replaces the default message.
    """
    try:
        yield
    except InputError, FileNotFoundError, PermissionError, MemoryError:
        raise
    except Exception as error:
        problem = problem or f"is corrupt, or is not a {path.suffix} file"
        raise FileFormatError(f"{path} {problem} ({truncate_middle(str(error))}).") from error
