"""Checks for the optional dependencies that the package's extras install."""

from importlib.util import find_spec

from subspan.exceptions import MissingExtraError


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Raise `MissingExtraError`, naming `extra` and `purpose`, unless `module` is installed."""
    if find_spec(module) is None:
        raise MissingExtraError(f"{purpose} needs {module}. Install subspan's `{extra}` extra.")
