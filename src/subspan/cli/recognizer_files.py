"""Loading, editing and describing a face recognizer's model file, for the face commands."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from subspan.cli.output_validation import validate_output_model
from subspan.cli.printing import print_result, print_warning
from subspan.exceptions import InvalidParameterError, OutputPathError
from subspan.utils.files import lock_path
from subspan.utils.path_guard import register_output

if TYPE_CHECKING:
    from subspan.faces.matches import IdentityLabel, StoredFace
    from subspan.faces.recognizer import FaceRecognizer


def load_recognizer(
    path: Path, networks: Path | None = None, false_accept_rate: float | None = None
) -> FaceRecognizer:
    """Load a face recognizer, optionally overriding its network directory and false-accept rate."""
    from subspan.serialization.loading import read_model_file

    model_file = read_model_file(path)
    if not model_file.is_recognizer:
        raise InvalidParameterError(
            f"{path} is not a face recognizer. Use it with subspan transform or predict."
        )
    if networks is not None and model_file.model.gallery.has_network:
        model_file.model.network = networks
    if false_accept_rate is not None:
        model_file.model.false_accept_rate = false_accept_rate
    return model_file.model


@contextmanager
def edit_recognizer(path: Path, networks: Path | None = None) -> Iterator[FaceRecognizer]:
    """Yield the recognizer at `path` under a file lock, and save it unless the block raises."""
    from subspan.serialization.model_file import check_model_readable

    check_model_readable(path)
    register_output(path)
    with lock_path(path):
        recognizer = load_recognizer(path, networks)
        yield recognizer
        recognizer.save(path)
    print_recognizer_summary(path, recognizer)


def save_trained_recognizer(path: Path, recognizer: FaceRecognizer, force: bool) -> None:
    """Save a newly trained recognizer to `path`. Without `force`, no enrolled face may be lost."""
    with lock_path(path):  # another process may have changed the file during training
        validate_output_model(path, is_recognizer=True, force=force)
        if not force:
            _check_enrolled_faces_retained(path, recognizer)
        recognizer.save(path)
    print_recognizer_summary(path, recognizer)


def resolve_label(recognizer: FaceRecognizer, name: str) -> IdentityLabel:
    """Convert a typed `name` to the recognizer's label for it, or to a new label of that type."""
    from subspan.data.dataset import normalize_text

    name, classes = normalize_text(name), recognizer.classes_
    new_label: IdentityLabel = name
    if classes.dtype.kind in "iu" and re.fullmatch(r"-?[0-9]{1,20}", name):  # labels from Python
        new_label = int(name)
    return next((x for x in classes.tolist() if normalize_text(str(x)) == name), new_label)


def resolve_faces(recognizer: FaceRecognizer, items: list[str]) -> list[StoredFace]:
    """Return the stored faces that `items` select. Each is a name, a face ID or an image's path."""
    from subspan.data.dataset import format_list

    faces, selected = recognizer.list_faces(), []
    for item in items:
        label, path = resolve_label(recognizer, item), os.path.abspath(item)  # noqa: PTH100
        matches = [face for face in faces if face.label == label]
        if not (matches := matches or [f for f in faces if item == f.id or path == f.path]):
            raise InvalidParameterError(
                f"{item!r} is not in the model. Expected an ID or a path that subspan faces "
                f"lists, or a name: {format_list(recognizer.classes_) or 'it has none'}."
            )
        if len({face.label for face in matches}) > 1:  # a group photo, or a reused file name
            choices = format_list(f"{face.id} ({face.label})" for face in matches)
            raise InvalidParameterError(
                f"{item} has several people's faces. Pass an ID: {choices}."
            )
        selected += matches
    return list(dict.fromkeys(selected))


def print_recognizer_summary(path: Path, recognizer: FaceRecognizer) -> None:
    """Print the identity count, sample count and threshold of the recognizer saved to `path`."""
    counts = f"{len(recognizer.classes_)} people, {len(recognizer.gallery.labels)} samples"
    print_result(f"Wrote {path}: {counts}, threshold {recognizer.threshold_:.3f}.")
    if not recognizer.calibrated_:
        print_warning("With so few people, the threshold relies on typical impostor scores.")


def can_add_network(recognizer: FaceRecognizer) -> bool:
    """Return whether the recognizer takes images but was trained without the pretrained network."""
    return not (recognizer.gallery.has_network or recognizer.gallery.extractor.precomputed)


def _check_enrolled_faces_retained(path: Path, replacement: FaceRecognizer) -> None:
    """Raise if the model at `path` has enrolled faces that `replacement` lacks.

    The model file may be the only copy of such a face.
    """
    from subspan.data.dataset import format_list
    from subspan.serialization.model_file import read_format_version

    if read_format_version(path) is None:
        return
    faces = load_recognizer(path).gallery.faces
    lost_mask = faces.enrolled_mask & faces.is_missing_from(replacement.gallery.faces)
    if labels := sorted(set(faces.labels[lost_mask].tolist())):
        raise OutputPathError(
            f"{path} has enrolled faces of {format_list(labels)} that are not in the new training "
            "data, and may be their only copy. Use another output path, add to the model with "
            "enroll and refit, or pass --force to overwrite it."
        )
