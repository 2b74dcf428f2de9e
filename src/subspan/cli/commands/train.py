"""`subspan train`: train a face recognizer."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from subspan.cli.dataset_reader import DatasetReader, add_reader_options
from subspan.cli.options import (
    ForceOption,
    ModelOutputOption,
    NetworksOption,
    PreprocessOption,
    add_cwd_to_import_path,
)
from subspan.cli.output_validation import validate_output_model
from subspan.cli.printing import print_result, print_warning, track_progress
from subspan.cli.recognizer_files import can_add_network, save_trained_recognizer
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.utils.path_guard import register_inputs

if TYPE_CHECKING:
    from subspan.faces.review import Review

MAX_DETAILED_WARNINGS = 20  # mislabeled images that get a warning each
MIN_ACCURACY_WITHOUT_NETWORK = 0.7  # below this cross-validated accuracy, --network is suggested


@add_reader_options
def train_recognizer(
    reader: DatasetReader,
    model_path: ModelOutputOption,
    source: Annotated[
        Path | None,
        Argument(metavar="DIR", help="A subdirectory per person, a CSV list, or embeddings."),
    ] = None,
    empty: Annotated[
        bool, Option("--empty", help="Start with no people, in place of DIR, and enroll later.")
    ] = False,
    false_accept_rate: Annotated[
        float, Option("--false-accept-rate", "--far", help="Target fraction of impostor matches.")
    ] = 0.01,
    photos: Annotated[bool, Option("--photos", help="Detect faces in uncropped photos.")] = False,
    network: Annotated[
        bool | None,
        Option(
            help="Add OpenCV's pretrained networks, downloaded once. By default, with --photos.",
            show_default=False,
        ),
    ] = None,
    networks: NetworksOption = None,
    method: Annotated[str | None, Option(help="Replace LMTS, as in ndp or lda:ridge=0.1.")] = None,
    preprocess: PreprocessOption = "",
    force: ForceOption = False,
) -> None:
    """Train a face recognizer."""
    if empty == (source is not None):
        raise InvalidParameterError("Pass either DIR, to train on, or --empty.")
    register_inputs(filter(None, [source]))
    validate_output_model(model_path, is_recognizer=True, force=force)
    from subspan.data.labels import format_class_counts
    from subspan.evaluation.catalog import parse_projection
    from subspan.faces.features.config import DEFAULT_CONFIG
    from subspan.faces.recognizer import FaceRecognizer
    from subspan.faces.sources import read_labeled_inputs
    from subspan.preprocessing.registry import build_image_steps, parse_steps

    steps = parse_steps(preprocess)
    add_cwd_to_import_path()
    if networks is not None and network is False:
        raise InvalidParameterError("Pass --networks or --no-network, not both.")
    if any(step.name == "align" for step in steps):
        raise InvalidParameterError(
            "--preprocess align needs eye coordinates, which new faces lack. Use --photos to align."
        )
    recognizer = FaceRecognizer(
        false_accept_rate,
        method=None if method is None else parse_projection(method),
        features=build_image_steps(steps, (DEFAULT_CONFIG.side, DEFAULT_CONFIG.side)) or None,
        photos=photos,
        network=network if networks is None else networks,
    )
    inputs, labels, messages, _ = read_labeled_inputs(
        [source] if source else [],
        None,
        reader.build_options(),
        None,
        recognizer.encoder,
        track_progress,
    )
    if source:
        if not labels:
            raise InvalidDataError(f"There are no images in {source}.")
        print_warning(*messages, format_class_counts(str(source), labels))
    if getattr(inputs, "ndim", None) == 2:
        print_warning(
            "Treating the samples as face embeddings. To classify spectra, genes or any other "
            "table, use subspan fit DATA --classify -o MODEL, and then subspan predict."
        )
    recognizer.fit(inputs, labels, review=True, progress=track_progress)
    save_trained_recognizer(model_path, recognizer, force)
    review = recognizer.review()
    if source:
        _print_review(review)
    if review.named < MIN_ACCURACY_WITHOUT_NETWORK * review.tested and can_add_network(recognizer):
        print_warning("For faces in varied poses and lighting, train with --network.")


def _print_review(review: Review) -> None:
    """Print the cross-validated accuracy, and warn about mislabeled and unrecognized images."""
    from subspan.data.dataset import format_list

    if not review.tested:
        print_warning("With one sample of each person, the model cannot be cross-validated.")
        return
    print_result(f"Held out, {review.named} of {review.tested} samples are identified correctly.")
    for image, label, predicted in review.misfiled[:MAX_DETAILED_WARNINGS]:
        print_warning(f"{image} may be mislabeled: it is under {label}, but matches {predicted}.")
    if remaining := [suspect.image for suspect in review.misfiled[MAX_DETAILED_WARNINGS:]]:
        print_warning(f"These images may also be mislabeled: {format_list(remaining)}.")
    if review.unknown:
        print_warning(f"Rejected as unknown in cross-validation: {format_list(review.unknown)}.")
