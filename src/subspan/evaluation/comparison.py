"""Comparison of several methods on the same splits."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, check_array

from subspan.base.categories import count_indicators, count_input_features
from subspan.base.cloning import clone_and_fit, flatten_pipeline
from subspan.base.encoder import EncodeCategories
from subspan.base.feature_layout import apply_feature_layout
from subspan.base.frames import to_mixed_frame
from subspan.classification.gallery import MATCHING_RULES, METRICS
from subspan.classification.threshold import find_positive_index
from subspan.core.arrays import ArrayLike
from subspan.core.labels import encode_groups, encode_labels, to_label_array
from subspan.core.matrix import wrap_matrix
from subspan.core.matrix.validation import compute_checked_moments
from subspan.core.protocols import Transformer
from subspan.data.dataset import Dataset, Progress, ignore_progress
from subspan.data.id_groups import describe_groups, iter_id_candidates
from subspan.data.readers.images.decoding import ImageLike
from subspan.data.table_schema import TableSchema
from subspan.evaluation.catalog import DEFAULT_METHODS, MethodSpec, describe_method, resolve_methods
from subspan.evaluation.face_methods import EmbeddingMethod, FaceImages, encode_method_inputs
from subspan.evaluation.parallel import ComparisonJob, run_permutation_tests, run_splits
from subspan.evaluation.predictors import EvaluationData, transform_to_array
from subspan.evaluation.results import Comparison, Result
from subspan.evaluation.shared_gram import compute_gram_coordinates
from subspan.evaluation.split_validation import SplitWarning, check_splits, format_group_warning
from subspan.evaluation.splits import (
    Episode,
    Split,
    check_parameter,
    find_episode_batches,
    fold_splits,
    random_splits,
)
from subspan.evaluation.thresholds import set_split_thresholds
from subspan.exceptions import (
    DegenerateDataError,
    InvalidDataError,
    InvalidParameterError,
    extend_error_message,
    reraise_as,
)
from subspan.model_selection.groups import resolve_groups
from subspan.preprocessing.image_step import Step
from subspan.preprocessing.numeric_columns import NumericColumnsStep
from subspan.preprocessing.table_step import TableStep
from subspan.utils.messages import NO_GROUPS, format_parameter


def compare(
    X: ArrayLike | Dataset,
    y: ArrayLike = None,
    methods: Mapping[str, MethodSpec] | Sequence[MethodSpec] = DEFAULT_METHODS,
    *,
    splits: Sequence[Split] | Callable[..., Sequence[Split]] | None = None,
    train: float = 0.5,
    folds: int | None = None,
    repeats: int | None = None,
    strangers: int = 0,
    seed: int = 0,
    groups: ArrayLike = None,
    prepare: Transformer | None = None,
    images: Sequence[ImageLike] | FaceImages | None = None,
    metric: str = "euclidean",
    rule: str = "nearest",
    false_accept_rate: float = 0.01,
    positive: object = None,
    sensitivity: float | None = None,
    dimensions: bool | Sequence[int] = False,
    permutations: int = 0,
    n_jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> Comparison:
    """Fit each method on the training samples of each split, and score it on the probes.

    Parameters:
        X: Samples, shape (n_samples, n_features); or a `Dataset` from `read_dataset`, which
            supplies labels, groups and ID columns. A DataFrame may have categorical columns.
        y: Class labels, shape (n_samples,).
        methods: Names such as "lmts" or "svm"; scikit-learn transformers, classifiers and searches;
            or `Grid`s. A dict gives each a title. An estimator with `transform` is scored by
            matching probes to the gallery, and any other by `predict`. "raw" matches X itself.
            The face methods are a `FaceRecognizer` ("recognizer"), a `FaceEncoder` ("network"), and
            a Pipeline that starts with one ("network+lmts"). Each image is encoded only once.
        splits: The splits to run, such as those of `draw_episodes`; or a function that draws them
            as `splits(y, groups=groups)`, and so respects any detected replicates. The default is
            `random_splits`, or `fold_splits` with `folds`.
        train: For random splits, the training samples per class, or below 1 their fraction.
        folds: Number of cross-validation folds.
        repeats: Number of random splits (default 10), or of cross-validation rounds (default 1).
        strangers: For random splits, the number of impostor classes, which are probes only.
        seed: Seed of the splits and the permutations.
        groups: Group labels, shape (n_samples,). No group may be on both sides of a split, and
            methods that accept groups receive them. By default replicates are detected; "none"
            declares the samples independent.
        prepare: A transformer that is fitted on each split's training samples, before every method.
            X may then have missing values. subspan's steps apply to the numeric features only. Any
            other transformer receives a DataFrame unchanged.
        images: The image of each sample, for the face methods. The default is the files of a
            `Dataset`, or else its samples if they are images. `prepare` does not apply to them.
        metric: "euclidean" or "cosine".
        rule: Match the "nearest" gallery sample, or the nearest class centroid ("centre").
        false_accept_rate: Operating point of the true-accept and open-set identification rates.
        positive: For two classes, the one that a diagnostic test detects.
        sensitivity: With `positive`, the sensitivity for which each method's threshold is selected,
            by five-fold cross-validation inside each split's training samples.
        dimensions: Also score the leading components: a list of dimensions, or True for a range.
        permutations: Maximum number of label permutations that test each balanced accuracy.
        n_jobs: Number of splits to run in parallel, on threads unless `joblib.parallel_config`
            selects a backend. The default is one per core.
        progress: Wraps an iterable to report progress, as `progress(items, total, description)`.

    Returns:
        A `Result` for each method, with the splits, the settings and any warnings.
    """
    is_builtin = all(
        isinstance(step, Step | TableStep | None) for step in flatten_pipeline(prepare)
    )
    dataset = _validate_dataset(X, y, groups, keep_frame=not is_builtin)
    estimators = resolve_methods(methods)
    check_parameter("metric", metric, metric in METRICS, f"one of {METRICS}")
    check_parameter("rule", rule, rule in MATCHING_RULES, f"one of {MATCHING_RULES}")
    check_parameter(
        "false_accept_rate", false_accept_rate, 0 <= false_accept_rate <= 1, "in [0, 1]"
    )
    check_parameter("permutations", permutations, permutations >= 0, ">= 0")
    if (splits is not None) + (folds is not None) + (strangers > 0) > 1:
        raise InvalidParameterError(
            f"Pass only one of splits, folds and strangers. Got {folds=} and {strangers=}."
        )
    X, y = dataset.X, np.asarray(dataset.y)
    if not isinstance(images, FaceImages):
        images = FaceImages.from_dataset(dataset) if images is None else FaceImages(list(images))
    if images and len(images.images) != len(y):
        raise InvalidDataError(
            f"X has {len(y)} samples but 'images' has {len(images.images)}. Pass one per sample."
        )
    if prepare is not None and is_builtin and dataset.categories:
        n_numeric = X.shape[1] - count_indicators(dataset.categories)
        prepare = NumericColumnsStep(prepare, n_numeric) if n_numeric else None
    classes, labels = encode_labels(y)
    positive_index = None
    if positive is not None or sensitivity is not None:
        positive_index = find_positive_index(classes, positive, sensitivity)
    if prepare is not None:  # fitted to all samples: for replicate detection and plots, not scores
        prepared = transform_to_array(clone_and_fit(prepare, X, y, None), X)
        dataset = replace(dataset, X=prepared, schema=dataset.schema if is_builtin else None)
        if prepared.shape != X.shape:
            dataset.feature_names = dataset.image_shape = None
    layout = dataset.feature_layout
    estimators = {title: apply_feature_layout(m, layout) for title, m in estimators.items()}
    matrix = wrap_matrix(dataset.X)
    moments = compute_checked_moments(matrix, np.zeros(len(y), np.intp))

    candidates = list(iter_id_candidates(dataset, labels))
    resolved = resolve_groups(labels, encode_groups(dataset.groups, len(y)), dataset.X, candidates)
    groups, is_detected = resolved.optional_codes, resolved.status == "detected"
    if splits is None:
        options: dict[str, Any] = {"seed": seed} | ({} if repeats is None else {"repeats": repeats})
        if folds is None:
            splits = partial(random_splits, train=train, strangers=strangers, **options)
        else:
            splits = partial(fold_splits, folds=folds, **options)
    with extend_error_message(suffix=f" {describe_groups(resolved)}" if is_detected else ""):
        splits = list(splits(y, groups=groups) if callable(splits) else splits)
    if permutations and any(isinstance(split, Episode) for split in splits):
        raise InvalidParameterError(
            f"{format_parameter('permutations', permutations)} does not apply to episodes. Omit "
            "it, and compare their confidence intervals with chance."
        )
    notes = check_splits(splits, matrix, y, dataset.groups)
    if is_detected:
        dataset.groups, notes = groups, [format_group_warning(resolved, splits), *notes]
    for note in notes:
        warnings.warn(note, SplitWarning, stacklevel=2)

    gram_cost = sum(len(split.train) ** 2 for split in splits) * (1 + permutations)
    coordinates, gram_methods = compute_gram_coordinates(
        matrix, moments, estimators if prepare is None else {}, metric, gram_cost
    )
    inputs: dict[str, Any] = encode_method_inputs(estimators, images, progress)
    if inputs and images:
        notes += images.notes
    inputs |= dict.fromkeys(gram_methods, coordinates)
    inner = {k: m.method for k, m in estimators.items() if isinstance(m, EmbeddingMethod)}
    uses_X = len(inputs) < len(estimators)  # otherwise the workers do not need it
    data = EvaluationData(X if uses_X else None, y, groups, metric, rule)
    if positive_index is not None:
        data = replace(data, positive_index=positive_index)
    job = ComparisonJob(
        estimators | gram_methods | inner, data, prepare if uses_X else None, inputs
    )
    trials = run_splits(job, splits, false_accept_rate, dimensions, n_jobs, progress)
    if sensitivity is not None:
        set_split_thresholds(job, splits, trials, dataset.X, sensitivity, n_jobs, progress)
    episode_batches = find_episode_batches(splits)
    results = [
        Result(title, [trial[title] for trial in trials], None, false_accept_rate, episode_batches)
        for title in estimators
    ]
    for trial in (t[title] for t in trials for title in gram_methods if estimators[title] is None):
        trial.n_components = matrix.shape[1]  # for "raw", not the width of the Gram coordinates
    if permutations:
        seeds = np.random.SeedSequence([seed, 1]).spawn(permutations)  # independent of the splits
        run_permutation_tests(job, splits, results, seeds, n_jobs, progress)

    n_features = count_input_features(matrix.shape[1], dataset.categories)
    settings = {
        "samples": len(y), "features": n_features, "classes": len(classes),
        "splits": len(splits), "metric": metric, "rule": rule,
        "false_accept_rate": false_accept_rate, "permutations": permutations or None,
        "methods": {k: "raw" if m is None else describe_method(m) for k, m in estimators.items()},
    }  # fmt: skip
    if positive_index is not None:
        settings |= {"positive": classes.tolist()[positive_index], "sensitivity": sensitivity}
    comparison = Comparison(results, splits, settings, notes, dataset, estimators, prepare)
    if prepare is not None and (indices := comparison.shared_training_indices) is not None:
        fitted = clone_and_fit(prepare, _safe_indexing(X, indices), y[indices], None)
        dataset.X = transform_to_array(fitted, X)  # so that no probe affects a report's own fit
    settings["strangers"] = int(comparison.stranger_counts.max()) or None
    return comparison


def _validate_dataset(
    X: ArrayLike | Dataset, y: ArrayLike, groups: ArrayLike, keep_frame: bool
) -> Dataset:
    """Validate X, y and groups, and return them as arrays in a new `Dataset`.

    With `keep_frame`, a DataFrame is returned unchanged. Otherwise its categories are encoded.
    """
    data = X if isinstance(X, Dataset) else Dataset("the data", X)
    if not keep_frame and (frame := to_mixed_frame(data.X)) is not None:
        encoder = EncodeCategories().fit(frame)
        names, schema = encoder.encoded_names, TableSchema({}, encoder.categories_)
        data = replace(data, X=encoder.encode(frame), feature_names=names, schema=schema)
    if is_frame := hasattr(data.X, "columns"):
        data = replace(data, feature_names=list(map(str, data.X.columns)))
    y, groups = data.y if y is None else y, data.groups if groups is None else groups
    if y is None:
        raise InvalidDataError("A comparison needs labels, but y is None. Pass y.")
    X = data.X
    if not (keep_frame and is_frame):
        with reraise_as(InvalidDataError):
            X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
    if len(y := to_label_array(y).ravel()) != X.shape[0]:
        raise InvalidDataError(
            f"X has {X.shape[0]} samples but y has {len(y)} labels. Pass one label per sample."
        )
    if len(classes := encode_labels(y)[0]) < 2:
        raise DegenerateDataError(f"y has only one class, {classes.item()!r}; expected 2 or more.")
    if isinstance(groups, str) and groups == NO_GROUPS:
        groups = np.arange(len(y))
    groups = None if groups is None else to_label_array(groups).ravel()
    return replace(data, X=X, y=y, groups=groups)
