"""Translation of projections and classifiers to ONNX. The tests compare each with its original."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from subspan.base.categories import count_indicators
from subspan.base.cloning import flatten_pipeline
from subspan.base.encoder import EncodeCategories
from subspan.classification.auto import AutoClassifier
from subspan.classification.base_learners import MIN_RELATIVE_DISTANCE, BaseLearner
from subspan.classification.class_model import ClassModel
from subspan.classification.conformal import MIN_ERROR_PROBABILITY, ConformalCalibrator
from subspan.classification.fitted_view import MIN_LANDMARK_DISTANCE_RATIO
from subspan.classification.gallery import TIE_BREAK_WEIGHT, TIE_TOLERANCE, Gallery
from subspan.classification.one_class import OneClassClassifier
from subspan.classification.panel import DISTANCE_OFFSET, PanelClassifier
from subspan.classification.subspace_classifier import SubspaceClassifier
from subspan.classification.views import MAIN_VIEW, ViewTransform
from subspan.core.linalg import TINY, solve_lower
from subspan.core.matrix.dispatch import to_numpy
from subspan.core.span.kernel import KernelMap
from subspan.exceptions import InvalidParameterError
from subspan.exporting.extractors import (
    compute_differences,
    compute_sqrt_fft_magnitude,
    translate_extractor,
)
from subspan.exporting.graph import OnnxOutput, OnnxTensor
from subspan.exporting.table_steps import STEP_TRANSLATORS
from subspan.preprocessing.normalization import UnitLength

type OnnxScores = tuple[OnnxTensor, list[OnnxTensor]]  # log odds, and log novelty distances


def build_outputs(steps: list[Any], X: OnnxTensor) -> dict[str, OnnxOutput]:
    """Translate the pipeline `steps`, applied to X, and return the graph's outputs by name."""
    *leading, last = steps
    if type(last) is OneClassClassifier:
        return _translate_one_class(last, _translate_transformers(leading, X))
    if type(last) is AutoClassifier:
        log_odds, distances = _translate_auto_classifier(last, _translate_transformers(leading, X))
        probabilities = (log_odds + last.log_class_weights_).softmax()
    elif type(last) is SubspaceClassifier:
        points = _translate_transformers([*leading, *flatten_pipeline(last.method_)], X)
        log_odds, distances = _translate_subspace_classifier(last, points)
        probabilities = log_odds.softmax()
    elif type(last) is PanelClassifier:
        log_odds, distances = _translate_panel(last, _translate_transformers(leading, X))
        probabilities = log_odds.softmax()
    else:
        shape = (getattr(last, "n_components_", None),)
        return {"coordinates": (_translate_transformers(steps, X), shape)}
    p_values = _compute_p_values(last.calibrator_, log_odds, distances).apply_op("Squeeze", [1])
    return {"probabilities": (probabilities, (len(last.classes_),)), "p_value": (p_values, ())}


def _translate_transformers(steps: list[Any], X: OnnxTensor) -> OnnxTensor:
    """Translate each step's `transform` to ONNX in turn, or raise if a step has no translation."""
    for step in steps:
        if type(step) is UnitLength:
            X = _normalize_rows(X - X.mean() if step.centre else X)
        elif type(step) is EncodeCategories:  # the graph's input already has the indicators
            inner = [] if step.numeric_ is None else flatten_pipeline(step.numeric_)
            n_indicators = count_indicators(step.categories_)
            X = _map_numeric_columns(partial(_translate_transformers, inner), X, n_indicators)
        elif type(step) in STEP_TRANSLATORS:
            X = STEP_TRANSLATORS[type(step)](step, X)
        elif getattr(step, "is_plain_map", False):
            values = X if step.kernel_ is None else _translate_kernel(step.kernel_, X)
            X = (values - step.mean_) @ step.components_.T
        else:
            raise InvalidParameterError(
                f"{type(step).__name__} cannot be written as ONNX. The supported preprocessing is "
                "UnitLength and the steps for tables. Apply any other step to X before fitting."
            )
    return X


def _map_numeric_columns(
    function: Callable[[OnnxTensor], OnnxTensor], X: OnnxTensor, n_indicators: int
) -> OnnxTensor:
    """Apply `function` to X without its last `n_indicators` columns, and append those."""
    if not n_indicators:
        return function(X)
    numbers = function(X.slice_columns(0, -n_indicators))
    return numbers.apply_op("Concat", X.slice_columns(-n_indicators), axis=1)


def _normalize_rows(X: OnnxTensor) -> OnnxTensor:
    """Scale each row of an ONNX tensor to unit L2 norm."""
    return X / X.compute_squared_norms().sqrt().clip_min(TINY)


def _compute_cosines(X: OnnxTensor, Y: OnnxTensor) -> OnnxTensor:
    """Compute the cosine similarity between each row of X and each row of Y."""
    return _normalize_rows(X) @ _normalize_rows(Y).transpose()


def _compute_squared_distances(X: OnnxTensor, Y: OnnxTensor, inner: OnnxTensor) -> OnnxTensor:
    """Compute the squared distances between the rows of X and of Y, given `inner` = XY'."""
    norms = X.compute_squared_norms() + Y.compute_squared_norms().transpose()
    return (norms - inner * 2).clip_min(0)


def _translate_kernel(kernel: KernelMap, X: OnnxTensor) -> OnnxTensor:
    """Translate a kernel map to ONNX, and return the kernel values of X with its landmarks."""
    X = X if kernel.mean is None else X - kernel.mean
    X = X if kernel.weights is None else X * kernel.weights
    if kernel.kind == "precomputed":
        return X.gather_columns(kernel.landmarks)
    landmarks = X.graph.add_constant(kernel.landmarks)
    if kernel.kind == "cosine":
        return _compute_cosines(X, landmarks)
    inner = X @ landmarks.transpose()
    if kernel.kind == "poly":
        return (inner * kernel.gamma + 1) ** kernel.degree
    return (_compute_squared_distances(X, landmarks, inner) * -kernel.gamma).exp()


def _compute_dissimilarities(gallery: Gallery, probes: OnnxTensor) -> tuple[OnnxTensor, Any]:
    """Compute the squared Euclidean or the cosine distance from each probe to each gallery point.

    Also return the centered probes' squared norms (1 for cosine), which scale the tie tolerance.
    """
    points = probes.graph.add_constant(gallery.points)
    if gallery.origin is None:
        return (-_compute_cosines(probes, points) + 1).clip_min(0), 1
    X = probes - gallery.origin
    return _compute_squared_distances(X, points, X @ points.transpose()), X.compute_squared_norms()


def _translate_subspace_classifier(model: SubspaceClassifier, probes: OnnxTensor) -> OnnxScores:
    """Translate the matching of projected `probes` to ONNX, including the votes that break ties."""
    gallery = model._build_gallery()
    values, squared_norms = _compute_dissimilarities(gallery, probes)
    values = values if gallery.factors is None else values * gallery.factors
    minimums = values.reduce_by_class(gallery.class_indices, "min")
    log_votes = minimums * 0
    if model.rule == "nearest":
        best = minimums.min()
        limit = best * (1 + TIE_TOLERANCE) + squared_norms * TIE_TOLERANCE**2
        tied = minimums <= limit
        # The second term excludes the classes that do not tie.
        masked = _compute_dissimilarities(gallery.centroid_gallery, probes)[0] + (-tied + 1) / TINY
        tie_break = (masked <= masked.min()) * TIE_BREAK_WEIGHT
        counts = (values <= limit).reduce_by_class(gallery.class_indices, "add") + tie_break
        log_votes = counts.clip_min(1).log() * (-tied.sum() <= -2)
        minimums = minimums + (best - minimums) * tied
    floor = model.floor(model.points_)
    logs = (minimums if model.metric == "cosine" else minimums.sqrt()).clip_min(floor).log()
    return log_votes - logs * model.sharpness_, [logs.min() - np.log(floor)]


def _translate_panel(model: PanelClassifier, X: OnnxTensor) -> OnnxScores:
    """Translate a panel to ONNX, and return the log odds and the novelty distance of X."""
    Z = (X.gather_columns(model.panel_) - model.mean_) @ model.whitening_
    centroids = X.graph.add_constant(model.centroids_)
    distances = _compute_squared_distances(Z, centroids, Z @ centroids.transpose()).sqrt()
    log_odds = distances * -model.inverse_temperature_ + model.log_priors_
    return log_odds, [(distances.min() + DISTANCE_OFFSET).log()]


def _translate_auto_classifier(model: AutoClassifier, X: OnnxTensor) -> OnnxScores:
    """Translate the ensemble to ONNX, and return the log odds and novelty distances of X."""
    landmarks = model.views_[0].landmarks
    m, d = landmarks.shape
    X.graph.check_size_limit(m * d)
    Y = X.graph.add_constant(to_numpy(landmarks) * 1.0)
    log_odds = X.graph.add_constant(model.log_priors_)
    for view in model.views_:
        Z = (translate_view(view.transform, X, d) - view.mean) * view.weights
        if view.transform.extractor:  # too costly to repeat for the landmarks at every load
            L = X.graph.add_constant(view.landmark_matrix.read_block())
        else:
            L = (translate_view(view.transform, Y, d) - view.mean) * view.weights
        inner = Z @ L.transpose()
        distances = _compute_squared_distances(Z, L, inner).sqrt()
        for kind, learner in view.learners.items():
            scores = _translate_learner(learner, inner, distances)
            log_odds = log_odds + scores * model.logit_coefficients_[view.name, kind]
            if (view.name, kind) == (MAIN_VIEW, "nearest"):
                scale = np.sqrt(view.landmark_squared_norms.mean()) + TINY
                ratios = (distances.min() / scale).clip_min(MIN_LANDMARK_DISTANCE_RATIO)
                log_distances = [-scores.max(), ratios.log()]
    return log_odds, log_distances


def translate_view(transform: ViewTransform, X: OnnxTensor, n_features: int) -> OnnxTensor:
    """Translate `transform.apply` to ONNX, for X with `n_features` columns."""
    d = n_features - transform.n_indicators
    X = X.slice_columns(0, d) if transform.n_indicators else X
    if transform.extractor:
        return translate_extractor(transform.extractor, X, d)
    match transform.name:
        case "roots":
            return _normalize_rows(X.apply_op("Sign") * X.abs().sqrt())
        case "slopes":
            return compute_differences(X)
        case "frequencies":
            return compute_sqrt_fft_magnitude(X)
        case "levels":
            return X.apply_op("TopK", [d], largest=0)
    return X


def _translate_learner(model: BaseLearner, inner: OnnxTensor, distances: OnnxTensor) -> OnnxTensor:
    """Translate `BaseLearner.compute_scores` to ONNX, given the landmark products and distances."""
    values = (distances / -model.scale).exp() if model.kind == "kernel" else inner
    outputs = values @ model.coefficients - model.offset
    if model.kind != "nearest":
        return outputs
    squares, _ = _compute_dissimilarities(model.gallery, outputs)
    minimums = squares.reduce_by_class(model.gallery.class_indices, "min")
    return -(minimums.sqrt() / model.scale).clip_min(MIN_RELATIVE_DISTANCE).log()


def _compute_p_values(
    calibrator: ConformalCalibrator | None, log_odds: OnnxTensor, log_distances: list[OnnxTensor]
) -> OnnxTensor:
    """Compute conformal p-values in ONNX, shape (n_samples, 1), or NaN without a calibrator."""
    log_errors = (-log_odds.softmax().max() + 1).clip_min(MIN_ERROR_PROBABILITY).log()
    if calibrator is None:
        return log_errors * np.nan
    return _translate_calibrator(calibrator, [log_errors, *log_distances])


def _translate_calibrator(
    calibrator: ConformalCalibrator, features: list[OnnxTensor]
) -> OnnxTensor:
    """Translate `compute_p_values` of the columns `features` to ONNX, shape (n_samples, 1)."""
    columns = features[0].apply_op("Concat", *features[1:], axis=1)
    scores = ((columns - calibrator.minimums).clip_min(0) / calibrator.stds).sum()
    reference = calibrator.calibration_scores
    n_at_least, excess = (scores <= reference).sum(), (scores - reference[-1]).clip_min(0)
    return (n_at_least + 1) / (len(reference) + 1) * (excess / -calibrator.tail_scale).exp()


def _translate_one_class(model: OneClassClassifier, X: OnnxTensor) -> dict[str, OnnxOutput]:
    """Translate `model.answer(X)` to ONNX, and return the graph's outputs by name."""
    first, *others = (_translate_class(item, X, model.n_features_in_) for item in model.models_)
    p_values = first.apply_op("Concat", *others, axis=1)
    highest = p_values.max().apply_op("Squeeze", [1])
    return {"class_p_values": (p_values, (len(model.classes_),)), "p_value": (highest, ())}


def _translate_class(model: ClassModel, X: OnnxTensor, n_features: int) -> OnnxTensor:
    """Translate the model of one class to ONNX, and return the p-values of X."""
    features = []
    for distance in model.distances:
        view = distance.view
        X.graph.check_size_limit(int(np.prod(view.landmark_matrix.shape)))
        basis = solve_lower(distance.cholesky_factor, view.landmark_matrix.read_block())
        Z = (translate_view(view.transform, X, n_features) - view.mean) * view.weights
        squared = Z.compute_squared_norms() - (Z @ basis.T).compute_squared_norms()
        features.append(
            (squared / distance.unit).clip_min(MIN_LANDMARK_DISTANCE_RATIO**2).log() / 2
        )
    return _translate_calibrator(model.calibrator, features)
