"""`subspan refit`: retrain a recognizer on its gallery."""

from subspan.cli.options import ModelArgument
from subspan.cli.printing import track_progress
from subspan.cli.recognizer_files import edit_recognizer


def refit_recognizer(model_path: ModelArgument) -> None:
    """Retrain a face recognizer on all of its samples, including enrolled ones."""
    with edit_recognizer(model_path) as recognizer:
        recognizer.refit(progress=track_progress)
