"""Thresholds for a requested sensitivity in a comparison, which never depend on the probes."""

import numpy as np

from subspan.classification.threshold import select_threshold
from subspan.core.arrays import ArrayLike
from subspan.data.dataset import Progress
from subspan.evaluation.parallel import ComparisonJob, run_splits
from subspan.evaluation.splits import Split
from subspan.evaluation.trial import SplitResult
from subspan.model_selection.splitter import StratifiedGroupSplitter


def set_split_thresholds(
    job: ComparisonJob,
    splits: list[Split],
    trials: list[dict[str, SplitResult]],
    X: ArrayLike,
    sensitivity: float,
    n_jobs: int | None,
    progress: Progress,
) -> None:
    """Set the `threshold` of each of `trials`, by cross-validation within its split's gallery.

    X only orders the samples, so that the folds do not depend on their order in the input.
    """
    y, splitter = job.data.y, StratifiedGroupSplitter(limit_test_samples=True)
    groups = np.arange(len(y)) if job.data.groups is None else job.data.groups
    positive_mask = y == np.unique(y)[job.data.positive_index]
    for split, results in zip(splits, trials, strict=True):
        gallery = split.gallery
        folds = [
            Split(gallery[train], gallery[train], gallery[test])
            for train, test in splitter.split(X[gallery], y[gallery], groups[gallery])
        ]
        inner = run_splits(job, folds, 0, False, n_jobs, progress)
        tested = np.concatenate([gallery[:0], *(fold.probe for fold in folds)])
        for title, result in results.items():
            scores = np.concatenate([[], *(np.asarray(t[title].positive_scores) for t in inner)])
            result.threshold = select_threshold(
                scores, positive_mask[tested], groups[tested], sensitivity
            )
