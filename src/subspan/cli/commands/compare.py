"""`subspan compare`: evaluate several methods on the same splits."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from subspan.cli.dataset_reader import DatasetReader, add_reader_options
from subspan.cli.options import (
    GroupsOption,
    JsonOption,
    NetworksOption,
    PositiveOption,
    PreprocessOption,
    ReportDirectoryOption,
    SeedOption,
    SensitivityOption,
    add_cwd_to_import_path,
)
from subspan.cli.output_validation import (
    validate_distinct_outputs,
    validate_output_directory,
    validate_output_file,
)
from subspan.cli.printing import output_report, track_progress
from subspan.exceptions import InvalidParameterError, extend_error_message, reraise_as
from subspan.utils.extras import require_extra
from subspan.utils.messages import NO_GROUPS

if TYPE_CHECKING:
    from subspan.cli.split_options import SplitOptions
    from subspan.data import Dataset
    from subspan.evaluation import Comparison
    from subspan.preprocessing.registry import StepSpec

TABLE_NAMES = (
    "scores",
    "diagnostic",
    "out-of-fold",
    "differences",
    "recalls",
    "confusion",
    "hardest",
    "tuning",
    "importances",
    "open-set",
)


@add_reader_options
def compare_methods(
    sources: Annotated[
        list[str],
        Argument(
            metavar="DATA...",
            help="Tables, array files, directories or CSV lists of images, or digits or orl.",
        ),
    ],
    reader: DatasetReader,
    methods: Annotated[
        str,
        Option(
            help="Subspace methods; auto, plsda, svm, logistic or forest; for faces, recognizer, "
            "network or network+METHOD; or import paths. Each may have a title, parameters and "
            "grids, as in Tuned=lda:pca=20:ridge=0.01/0.1/1."
        ),
    ] = "raw,pca,lda,ndp,lmts",
    train: Annotated[
        str | None,
        Option(help="Training samples per class, a fraction, or a list: 3,5.  [default: 0.5]"),
    ] = None,
    folds: Annotated[int | None, Option(min=2, help="Cross-validate on this many folds.")] = None,
    repeats: Annotated[
        int | None,
        Option(min=1, help="Splits, rounds of folds, or episodes.  [default: 10; 1; 600]"),
    ] = None,
    test: Annotated[str | None, Option(help="Train on all of DATA, and test on this.")] = None,
    permutations: Annotated[int, Option(min=0, help="Label permutations for a p-value.")] = 0,
    seed: SeedOption = 0,
    splits: Annotated[Path | None, Option(help="Splits as a CSV or a .mat directory.")] = None,
    save_splits: Annotated[Path | None, Option(help="Write the splits to this CSV.")] = None,
    groups: GroupsOption = None,
    people: Annotated[
        int | None,
        Option("--train-people", min=2, help="Train on this many classes, and test on the others."),
    ] = None,
    gallery: Annotated[
        int | None,
        Option(min=1, help="With --train-people, gallery samples per class.  [default: 5]"),
    ] = None,
    strangers: Annotated[int, Option(min=0, help="Impostor classes, used only as probes.")] = 0,
    ways: Annotated[
        int | None, Option(min=2, help="Run few-shot episodes, each of this many unseen classes.")
    ] = None,
    shots: Annotated[
        int | None, Option(min=1, help="With --ways, gallery samples per class.  [default: 1]")
    ] = None,
    queries: Annotated[
        int | None, Option(min=1, help="With --ways, the most probes per class.  [default: 15]")
    ] = None,
    preprocess: PreprocessOption = "",
    photos: Annotated[
        bool, Option("--photos", help="The face methods detect each image's face in a whole photo.")
    ] = False,
    networks: NetworksOption = None,
    metric: Annotated[Literal["euclidean", "cosine"], Option(help="The distance.")] = "euclidean",
    rule: Annotated[
        Literal["nearest", "centre"], Option(help="Match the nearest sample or class centroid.")
    ] = "nearest",
    biometric: Annotated[
        bool | None,
        Option(help="Show CMC, EER and TAR instead of per-class results.  [default: for images]"),
    ] = None,
    false_accept_rate: Annotated[
        float | None,
        Option("--far", min=0, max=1, help="The false-accept rate for TAR.  [default: 0.01]"),
    ] = None,
    positive: PositiveOption = None,
    sensitivity: SensitivityOption = None,
    jobs: Annotated[int | None, Option(min=1, help="Workers.  [default: one per core]")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    as_json: JsonOption = False,
    output_directory: ReportDirectoryOption = None,
) -> None:
    """Compare methods on the same splits of one or more data sets."""
    table_files = [f"{name}.csv" for name in TABLE_NAMES]
    validate_output_directory(output_directory, "splits.csv", *table_files)
    validate_output_file(save_splits)
    if output_directory:
        validate_distinct_outputs(save_splits, *(output_directory / name for name in table_files))
    from subspan.cli.split_options import SplitOptions
    from subspan.evaluation import Study, write_splits
    from subspan.evaluation.catalog import resolve_methods
    from subspan.reports.comparison import build_comparison_report
    from subspan.reports.comparison.studies import build_study_report

    splitting = SplitOptions(
        train, folds, repeats, splits, test, people, gallery, strangers, seed, ways, shots, queries
    )
    splitting.validate_combination(len(sources))
    is_study = len(sources) > 1 or len(splitting.train_sizes) > 1
    if is_study and (save_splits or strangers or (biometric, false_accept_rate) != (None, None)):
        raise InvalidParameterError(
            "--save-splits, --strangers, --biometric and --far need one data set and one size."
        )
    if (positive, sensitivity) != (None, None):
        if is_study or biometric or false_accept_rate is not None or ways:
            raise InvalidParameterError(
                "--positive and --sensitivity need one data set and one size, and do not apply "
                "with --biometric, --far or --ways."
            )
        biometric = False
    add_cwd_to_import_path()
    options: dict[str, Any] = {
        "methods": resolve_methods([name.strip() for name in methods.split(",") if name.strip()]),
        "seed": seed, "metric": metric, "rule": rule, "permutations": permutations, "n_jobs": jobs,
        "dimensions": not is_study and output_directory is not None, "progress": track_progress,
        "positive": positive, "sensitivity": sensitivity,
    }  # fmt: skip
    _configure_face_methods(options["methods"], photos, networks)
    if false_accept_rate is not None:
        options["false_accept_rate"] = false_accept_rate
        biometric = biometric is not False

    inputs = [_read_samples(reader, source, splitting, preprocess, groups) for source in sources]
    names = [data.name for data, _, _ in inputs]
    if len(set(names)) < len(names):  # as with a/data.csv and b/data.csv
        names = sources
    if len(set(names)) < len(names):
        raise InvalidParameterError(f"A data set is named twice in {', '.join(names)}.")
    with nullcontext() if scheduler is None else _use_dask_scheduler(scheduler):
        comparisons = [_compare_train_sizes(*item, splitting, **options) for item in inputs]

    if is_study:
        sizes = splitting.train_sizes if len(splitting.train_sizes) > 1 else [None]
        by_size = zip(sizes, *comparisons, strict=True)
        studies = {size: Study(dict(zip(names, runs, strict=True))) for size, *runs in by_size}
        report = build_study_report(studies)
    else:
        report = build_comparison_report(comparisons[0][0], inputs[0][0], biometric)
    settings = {"data": ", ".join(names), "preprocess": preprocess or None, "groups": groups}
    report.settings |= settings | splitting.get_report_settings()
    if save_splits:
        write_splits(save_splits, comparisons[0][0].splits)
    output_report(report, as_json, output_directory)


def _configure_face_methods(methods: dict[str, Any], photos: bool, networks: Path | None) -> None:
    """Apply --photos and --networks to the face methods among `methods`, in place."""
    from subspan.evaluation.face_methods import get_face_estimator

    estimators = list(filter(None, map(get_face_estimator, methods.values())))
    if (photos or networks) and not estimators:
        raise InvalidParameterError(
            "--photos and --networks apply to the methods recognizer and network. Add one to "
            "--methods, or omit them."
        )
    for estimator in estimators:
        estimator.photos = estimator.photos or photos
        if networks and (estimator.photos if estimator.network is None else estimator.network):
            estimator.network = networks


def _read_samples(
    reader: DatasetReader, source: str, splitting: SplitOptions, preprocess: str, groups: str | None
) -> tuple[Dataset, list[StepSpec], int]:
    """Read the data set `source`, and append the samples of the --test file, if any.

    Returns:
        The data set, the preprocessing steps, and the number of samples from `source`.
    """
    import numpy as np

    from subspan.base.categories import count_indicators
    from subspan.base.resampling import ModelAxis, compute_axis_basis
    from subspan.cli.split_options import append_test_samples
    from subspan.data import Dataset
    from subspan.data.sources import is_file_reference

    data, steps = reader.read_with_steps(source, preprocess, groups=groups)
    n_train = data.X.shape[0]
    if (test := splitting.test) is not None:
        if is_file_reference(reader.label) and data.label_name == Dataset.label_name:
            raise InvalidParameterError(
                f"The label file {reader.label} applies only to DATA. For --test, put the labels "
                "in each data file, or those of both in one table for --metadata."
            )
        # Only a table has feature names, by which the test file's columns are matched.
        overrides: dict[str, Any] = {}
        if names := data.feature_names:
            numeric = names[: len(names) - count_indicators(data.categories)]
            overrides = {"label": data.label_name, "expected": numeric, "schema": data.schema}
            overrides["axis"] = ModelAxis.from_names(numeric, compute_axis_basis(data.X, numeric))
        elif data.file_shape:  # the test images get the channels of the training images
            overrides = {"expected": data.X.shape[1], "gray": len(data.image_shape or ()) == 2}
        test_data, _ = reader.read_with_steps(test, preprocess, groups=groups, **overrides)
        data = append_test_samples(data, test_data, bool(splitting.ways))
        if groups == NO_GROUPS:
            data.groups = np.arange(data.X.shape[0])
    return data, steps, n_train


def _compare_train_sizes(
    data: Dataset, steps: list[StepSpec], n_train: int, splits: SplitOptions, **options: Any
) -> list[Comparison]:
    """Compare the methods on one data set, once for each training size."""
    from subspan.evaluation import SplitWarning, compare
    from subspan.evaluation.face_methods import FaceImages
    from subspan.preprocessing.registry import apply_stateless_steps

    options["images"] = FaceImages.from_dataset(data)  # before any step, and cached for all sizes
    data, prepare = apply_stateless_steps(steps, data)
    with extend_error_message(f"{data.name}: "), warnings.catch_warnings():
        warnings.simplefilter("ignore", SplitWarning)  # the report's notes repeat it
        return [
            compare(data, prepare=prepare, **options, **splits.build_arguments(data, size, n_train))
            for size in splits.train_sizes
        ]


@contextmanager
def _use_dask_scheduler(address: str) -> Iterator[None]:
    """Run the block's joblib tasks on the Dask scheduler at `address`."""
    require_extra("dask", "distributed", "--scheduler")
    from distributed import Client
    from joblib import parallel_config

    with extend_error_message(f"--scheduler {address}: "), reraise_as(InvalidParameterError):
        client = Client(address, timeout=10)
    with client, parallel_config(backend="dask"):
        yield
