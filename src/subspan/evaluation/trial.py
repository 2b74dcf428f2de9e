"""Evaluation of one method on one split."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from subspan.core.arrays import Array
from subspan.core.linalg import EPS
from subspan.data.dataset import format_list
from subspan.evaluation import metrics
from subspan.evaluation.grid_search import Grid
from subspan.evaluation.predictors import (
    ClassifierPredictor,
    EvaluationData,
    Predictor,
    ProjectionPredictor,
    SplitIndices,
    fit_predictor,
    make_probe_batches,
)
from subspan.evaluation.shared_fit import SharedFit
from subspan.evaluation.splits import Split
from subspan.exceptions import DegenerateDataError

FALSE_ACCEPT_RATES = np.geomspace(1e-4, 1, 41)  # the x axis of the verification ROC curve
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)  # the x axis of the one-vs-rest ROC curve
MAX_IMPOSTOR_COSTS = 2_000_000  # above this, ROC curves use a subsample of the probes
MAX_ERROR_PAIRS = 2000  # stored per split, to show the most frequent confusions


@dataclass
class SplitResult:
    """One method's predictions and scores on one split, for the probes whose class is enrolled.

    Attributes:
        probe_indices: The sample indices of those probes.
        best_params: The parameters that a grid or a search selected.
        roc: True-accept rates, at the requested false-accept rate and then at `FALSE_ACCEPT_RATES`.
        open_set_costs: If there are impostor probes: each known probe's lowest cost, whether that
            is the cost of its true class, and each impostor probe's lowest cost.
        class_roc: Macro-averaged true-positive rates at `FALSE_POSITIVE_RATES`.
        single_class_scores: The class scores and the true-class mask, if the probes are of one
            class and so have no ROC curve, as in leave-one-out.
        dimension_scores: Accuracy by number of leading components.
        error_pairs: Sample indices of each misclassified probe and of a gallery sample of its
            predicted class, shape (n_errors, 2).
        positive_scores: For two classes, each probe's score for the positive class.
        threshold: The score from which a probe is positive, if a sensitivity was requested.
    """

    probe_indices: Array
    y_true: Array
    y_pred: Array
    best_params: dict[str, Any]
    fit_seconds: float
    total_seconds: float
    n_components: int | None
    cmc: Array
    roc: Array
    equal_error_rate: float
    open_set_costs: tuple[Array, Array, Array] | None
    auc: float | None
    class_roc: Array | None
    single_class_scores: tuple[Array, Array] | None
    log_loss: float | None
    dimension_scores: dict[int, float]
    error_pairs: Array
    positive_scores: Array | None
    threshold: float | None = None


def tune_and_fit_predictor(
    method: Any, data: EvaluationData, split: Split | SplitIndices
) -> tuple[Predictor, dict[str, Any]]:
    """Fit `method` on `split`, and return its predictor and the parameters a search selected."""
    if isinstance(method, SharedFit):
        return method.build_predictor(data, split), method.best_params
    if isinstance(method, Grid):
        params = method.choose(data, split)
        return fit_predictor(method.clone_with_params(params), data, split), params
    predictor = fit_predictor(method, data, split)
    return predictor, getattr(predictor.estimator, "best_params_", {})


def evaluate_split(
    method: Any,
    data: EvaluationData,
    split: Split,
    false_accept_rate: float,
    dimensions: bool | Sequence[int],
) -> SplitResult:
    """Fit `method` on `split`, and compute every metric on its probes."""
    y = data.y[split.probe]
    classes, first_indices = np.unique(data.y[split.gallery], return_index=True)
    if not (known := np.isin(y, classes)).any():
        raise DegenerateDataError(
            f"No probe's class is in the gallery: the probes have {format_list(np.unique(y), 4)}, "
            f"and the gallery has {format_list(classes, 4)}."
        )
    if len(classes) < 2:
        raise DegenerateDataError(f"The gallery holds one class, {classes[0]}; expected 2 or more.")
    true_codes = np.where(known, np.searchsorted(classes, y), -1)
    is_binary, positive = len(classes) == 2 and known.all(), data.positive_index
    stride = 1 if is_binary else len(y) * len(classes) // MAX_IMPOSTOR_COSTS + 1

    start_time = time.perf_counter()
    predictor, best_params = tune_and_fit_predictor(method, data, split)
    fit_seconds = time.perf_counter() - start_time
    ranks, true_costs, codes, min_costs, costs = _reduce_costs(predictor, true_codes, stride)
    if isinstance(predictor, ClassifierPredictor):  # `predict` takes precedence over the scores
        codes = np.searchsorted(classes, predictor.predictions)
        ranks = np.where(codes == true_codes, 1, np.maximum(ranks, 2))
    total_seconds = time.perf_counter() - start_time

    true_mask = true_codes[::stride, None] == np.arange(len(classes))
    scores = predictor.convert_to_scores(costs)
    genuine, impostor = true_costs[known], costs[~true_mask]
    if is_binary:
        true_mask, scores = (
            true_mask[:, [positive]],
            scores[:, [positive]] - scores[:, [1 - positive]],
        )
        if true_mask.any() and not true_mask.all():
            genuine, impostor = -scores[true_mask], -scores[~true_mask]
    auc, class_roc = metrics.mean_roc(scores, true_mask, FALSE_POSITIVE_RATES)

    rates = np.append(false_accept_rate, FALSE_ACCEPT_RATES)
    errors = np.flatnonzero(known & (ranks > 1))[:MAX_ERROR_PAIRS]
    matches = first_indices[codes[errors]]
    open_set, log_loss, n_components, dimension_scores = None, None, None, {}
    if not known.all():
        open_set = min_costs[known], ranks[known] == 1, min_costs[~known]
    if isinstance(predictor, ProjectionPredictor):
        n_components = predictor.probes.shape[1]
        dimension_scores = _score_by_dimension(predictor, true_codes, dimensions)
        if len(errors):
            matches = predictor.gallery.find_nearest_samples(predictor.probes[errors])
    elif hasattr(predictor.estimator, "predict_proba"):
        log_loss = float(-np.log(np.maximum(-true_costs[known], EPS)).mean())
    return SplitResult(
        probe_indices=split.probe[known],
        y_true=y[known],
        y_pred=classes[codes[known]],
        best_params=best_params,
        fit_seconds=fit_seconds,
        total_seconds=total_seconds,
        n_components=n_components,
        cmc=metrics.cmc(ranks[known], len(classes)),
        roc=metrics.true_accept_rates(genuine, impostor, rates),
        equal_error_rate=metrics.equal_error_rate(genuine, impostor),
        open_set_costs=open_set,
        auc=auc,
        class_roc=class_roc,
        single_class_scores=(scores, true_mask) if auc is None else None,
        log_loss=log_loss,
        dimension_scores=dimension_scores,
        error_pairs=np.column_stack([split.probe[errors], split.gallery[matches]]),
        positive_scores=scores[:, 0] if is_binary else None,
    )


def _reduce_costs(predictor: Predictor, true_codes: Array, stride: int) -> list[Array]:
    """Reduce the (n_probes, n_classes) cost matrix to per-probe statistics, one batch at a time.

    Returns:
        The rank and the cost of each probe's true class, the code and the cost of its nearest
        class, and all costs of every `stride`-th probe.
    """
    parts = []
    for batch in make_probe_batches(predictor):
        costs, codes = predictor.compute_costs(batch), true_codes[batch]
        ranks, true_costs = metrics.ranks(costs, codes), costs[np.arange(len(codes)), codes]
        subsample = costs[-batch.start % stride :: stride].copy()
        parts.append((ranks, true_costs, costs.argmin(axis=1), costs.min(axis=1), subsample))
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _score_by_dimension(
    predictor: ProjectionPredictor, codes: Array, dimensions: bool | Sequence[int]
) -> dict[int, float]:
    """Compute the accuracy by number of leading components, if the components are nested."""
    estimator = predictor.estimator
    final_step = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if dimensions is False or not getattr(final_step, "nested", False):
        return {}
    n_components, known = predictor.probes.shape[1], codes >= 0
    default = np.r_[1:41, np.geomspace(40, max(n_components, 40), 30).round()]
    requested = default if dimensions is True else dimensions
    sizes = np.unique(np.minimum(requested, n_components)).astype(int)
    matches = predictor.gallery.predict_by_dimension(predictor.probes[known], sizes) == codes[known]
    return dict(zip(sizes.tolist(), matches.mean(axis=1).tolist(), strict=True))
