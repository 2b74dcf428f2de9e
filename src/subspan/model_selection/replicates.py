"""Detection of replicates: samples of one class that are far closer together than is typical.

A sample's replicates are its nearest same-class neighbors, up to a gap in the distances d. For
randomly scattered samples, k log(d[k+1] / d[k]) has the same exponential distribution at each
neighbor rank k (Levina and Bickel 2004), so the median gap gives a p-value for each gap. Under the
Benjamini-Hochberg procedure, many samples with a gap make each one more credible.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import false_discovery_control

from subspan.core.arrays import Array
from subspan.core.distances import compute_squared_distances
from subspan.core.linalg import EPS
from subspan.core.matrix import blocks
from subspan.core.neighbors.lists import select_k_smallest
from subspan.core.span import Span
from subspan.core.span.base import DISTANCE_TOLERANCE

MAX_GROUP_SIZE = 32
# Ratios of squared distances, to that of a replicate: of a typical same-class sample, and of the
# next same-class neighbor.
MIN_CLOSENESS_RATIO, MIN_GAP_RATIO = 4, 1.5
MIN_GROUPS_PER_CLASS = 3  # two tight halves of a class are clusters, not replicates
MAX_FALSE_DISCOVERY_RATE = 0.02  # among the accepted gaps
MIN_REPLICATE_FRACTION = 0.2  # real data has a few tight clusters that are not replicates
MIN_PROBES, MAX_PROBES = 16, 64


def detect_replicates(span: Span) -> Array | None:
    """Return a group code for each sample, shared by its replicates, or None if there are none."""
    # One pass for a few probes shows whether a neighbor search for all samples is worthwhile.
    n, class_sizes = len(span.labels), span.counts[span.labels]
    probes = span.select_subsample(np.clip(16 * blocks.SIZE // n, MIN_PROBES, MAX_PROBES))
    to_same_class, to_other_class = _compute_probe_distances(span, probes)
    if not np.isfinite(to_same_class).any():
        return None
    median = float(np.median(to_same_class[np.isfinite(to_same_class)]))
    nearest = select_k_smallest(to_same_class, MAX_GROUP_SIZE)[1]
    counts = _count_replicates(nearest, to_other_class, class_sizes[probes], median)
    if np.mean(counts > 0) < MIN_REPLICATE_FRACTION:
        return None

    within, between = span.neighbors(MAX_GROUP_SIZE, 1)
    counts = _count_replicates(within.distances, between.distances, class_sizes, median)
    sources, ranks = np.nonzero(np.arange(within.rows.shape[1]) < counts[:, None])
    graph = sparse.csr_array((np.ones(len(ranks)), (sources, within.rows[sources, ranks])), (n, n))
    n_groups, groups = connected_components(graph.multiply(graph.T), directed=False)
    return groups if n_groups < n else None


def _compute_probe_distances(span: Span, probes: Array) -> tuple[Array, Array]:
    """Compute squared distances from the samples at the indices `probes` to the training samples.

    Returns:
        Those within the class, shape (n_probes, n_samples), infinite for the probe itself and for
        other classes; and that to the nearest sample of another class, shape (n_probes, 1).
    """
    norms, inner = span.squared_norms, span.project(span.take_samples(probes).T).T
    squared = compute_squared_distances(inner, norms[probes, None], norms)
    squared[squared <= DISTANCE_TOLERANCE * norms[probes, None]] = 0
    is_other_class = span.labels[probes, None] != span.labels
    to_other_class = squared.min(axis=1, where=is_other_class, initial=np.inf, keepdims=True)
    squared[is_other_class] = squared[np.arange(len(probes)), probes] = np.inf
    return squared, to_other_class


def _count_replicates(within: Array, between: Array, class_sizes: Array, median: float) -> Array:
    """Count how many of each sample's nearest same-class neighbors are its replicates.

    Parameters:
        within: Ascending squared distances to those neighbors, shape (n_samples, n_neighbors).
        between: Squared distance to the nearest sample of another class, shape (n_samples, 1).
        class_sizes: The size of each sample's class.
        median: The median squared distance between samples of one class.
    """
    near, far = within[:, :-1], within[:, 1:]
    ranks, is_finite = np.arange(1, within.shape[1]), np.isfinite(far)
    accepted = (far > MIN_GAP_RATIO * near) & (MIN_CLOSENESS_RATIO * near <= median) & is_finite
    accepted &= (MIN_GROUPS_PER_CLASS * (ranks + 1) <= class_sizes[:, None]) | (near == 0)
    # Binary and ordinal samples recur in every class. With one class, `between` has no column.
    accepted &= near < between.min(axis=1, keepdims=True, initial=np.inf)
    if accepted.any():
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = np.where(is_finite & (far > near), ranks * np.log(far / near), 0)
        measurable = gaps[(gaps > 0) & np.isfinite(gaps)]
        mean_gap = np.median(measurable) / np.log(2) if len(measurable) else EPS
        p_values = false_discovery_control(np.exp(-gaps[is_finite] / mean_gap))
        accepted[is_finite] &= p_values < MAX_FALSE_DISCOVERY_RATE
    return (accepted * ranks).max(axis=1, initial=0)
