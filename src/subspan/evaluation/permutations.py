"""The label permutation test of a score (Ojala and Garriga 2010), with early stopping."""

from dataclasses import replace
from typing import Any

import numpy as np

from subspan.core.arrays import Array
from subspan.core.protocols import Transformer
from subspan.evaluation.predictors import EvaluationData
from subspan.evaluation.splits import Split
from subspan.evaluation.trial import tune_and_fit_predictor

# After this many permutations reach the observed score, more would only refine a large p-value.
TARGET_EXCEEDANCES = 50
SCORE_TOLERANCE = 1e-9


def draw_permutation(y: Array, groups: Array | None, rng: np.random.Generator) -> Array:
    """Draw, for each sample, the index of the sample whose label and split roles it receives.

    Roles move with the labels, so that the splits stay stratified. Single-class groups are permuted
    as units. Within a group of several classes, such as a patient's healthy and diseased samples,
    the classes are permuted.
    """
    if groups is None:
        return rng.permutation(len(y))
    labels = np.unique(y, return_inverse=True)[1]
    # A unit is the samples of one class in one group. Units are exchangeable within a block.
    (unit_groups, _), representatives, units = np.unique(
        [groups, labels], axis=1, return_index=True, return_inverse=True
    )
    blocks = np.where(np.bincount(unit_groups)[unit_groups] > 1, unit_groups, -1)
    sources = np.empty_like(representatives)
    sources[np.argsort(blocks)] = representatives[np.lexsort([rng.random(len(blocks)), blocks])]
    return sources[units]


def reaches_observed_score(
    method: Any,
    steps: Transformer | None,
    data: EvaluationData,
    splits: list[Split],
    observed: float,
    seed: np.random.SeedSequence,
) -> bool:
    """Return whether `method` reaches the `observed` balanced accuracy on one label permutation.

    The remaining splits are skipped as soon as the outcome is certain.
    """
    sources = draw_permutation(data.y, data.groups, np.random.default_rng(seed))
    data = replace(data, y=data.y[sources])
    labels = np.unique(data.y, return_inverse=True)[1]
    splits = [
        Split(*(np.flatnonzero(np.isin(sources, role)) for role in (s.train, s.gallery, s.probe)))
        for s in splits
    ]
    known_masks = [np.isin(data.y[split.probe], data.y[split.gallery]) for split in splits]
    known_probes = [split.probe[mask] for split, mask in zip(splits, known_masks, strict=True)]
    counts = np.bincount(labels[np.concatenate(known_probes)])
    score = error = 0.0
    for split, mask, probes in zip(splits, known_masks, known_probes, strict=True):
        predictor, _ = tune_and_fit_predictor(method, data.apply_steps(steps, split), split)
        is_correct = predictor.predictions[mask] == data.y[probes]
        weights = 1 / (counts[labels[probes]] * np.count_nonzero(counts))
        score, error = score + weights @ is_correct, error + weights @ ~is_correct
        if not score < observed - SCORE_TOLERANCE <= 1 - error:
            break
    return bool(score >= observed - SCORE_TOLERANCE)


def compute_p_value(exceedances: list[bool]) -> float:
    """Compute the sequential p-value from whether each permutation reached the observed score.

    The p-value is exact in spite of early stopping (Besag and Clifford 1991).
    """
    if len(indices := np.flatnonzero(exceedances)) >= TARGET_EXCEEDANCES:
        return float(TARGET_EXCEEDANCES / (indices[TARGET_EXCEEDANCES - 1] + 1))
    return (len(indices) + 1) / (len(exceedances) + 1)
