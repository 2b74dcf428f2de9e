"""A stratified subsample of a large data set, on which graph methods build their graphs.

A graph's scatter is a mean over its edges, and converges long before all samples contribute. So a
graph method needs only a few passes over X, and a neighbor search of fixed size.
"""

from dataclasses import replace

import numpy as np

from subspan.core.arrays import Array, compute_gram
from subspan.core.matrix import DataMatrix
from subspan.core.span.base import Span
from subspan.core.span.covariance import CovarianceSpan

MIN_SAMPLES, SAMPLES_PER_DIMENSION = 4000, 16
MIN_SAMPLES_PER_CLASS = 20  # so that each sample has enough within-class candidates
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples modulo 1 are a low-discrepancy sequence


def subsample_for_graphs(span: Span) -> Span:
    """Return a cached stratified subsample of a large span whose neighbor search is approximate.

    Any other span is returned unchanged.
    """
    if not isinstance(span, CovarianceSpan) or not span.is_approximate:
        return span
    if span.graph_subsample is None:
        mask = _select_stratified_samples(span, max(MIN_SAMPLES, SAMPLES_PER_DIMENSION * span.rank))
        if mask.all():
            return span
        span.graph_subsample = SubsampleSpan(span, mask)
    return span.graph_subsample


class SubsampleSpan(CovarianceSpan):
    """The samples of the span `full` that `mask` selects, in host memory and in the same basis.

    The within-class scatter and the class means are still those of all samples. `total_scatter`
    and `class_sums` are derived from them, scaled to the size of the subsample.
    """

    is_approximate = True

    def __init__(self, full: CovarianceSpan, mask: Array) -> None:
        training = full.training_set.drop_samples(~mask)
        raw = replace(training.matrix, dtype="float32" if full.matrix.is_float32 else "float64")
        training = replace(training, matrix=DataMatrix(raw.take_samples(np.arange(raw.shape[0]))))
        super().__init__(training, full.moments, full.weights, "approximate", "exact")
        if full.allows_float32:
            self.allows_float32, self._working_matrix = True, self._float32_matrix
        self.rank, self._basis, self.parent = full.rank, full._basis, full.parent

        means = full.class_sums / full.counts[:, None]
        within = full.total_scatter - compute_gram(means.T * np.sqrt(full.counts))
        self.total_scatter = within * mask.mean() + compute_gram(means.T * np.sqrt(self.counts))
        self.class_sums = means * self.counts[:, None]

    def _compute_coordinates(self, try_float32: bool) -> None:
        """Skip the factorization, since the subsample uses the basis of the full span."""


def _select_stratified_samples(span: Span, size: int) -> Array:
    """Return a mask of about `size` samples, stratified by class and invariant to sample order.

    Groups are ignored: a few large groups, selected entirely, would be confounded with the classes.
    """
    n, labels = len(span.labels), span.labels
    keys = np.empty(n)
    keys[span.canonical_order] = np.arange(n) * _INVERSE_GOLDEN_RATIO % 1
    sorted_keys = keys[np.argsort(2 * labels + keys)]  # by class, and then by key
    quotas = np.maximum(size * span.counts // n, MIN_SAMPLES_PER_CLASS).clip(max=span.counts)
    thresholds = sorted_keys[np.cumsum(span.counts) - span.counts + quotas - 1]
    return keys <= thresholds[labels]
