"""Closed-form leave-one-group-out distances from each sample to each class.

Distances are in the metric M = (Sw + delta I)^-1, to each class's centroid and nearest sample.
One Cholesky factorization for each ridge gives them for every group, without refitting.

Scale the coordinates so that M = I. Let O, of shape (m, rank), hold the offsets of a group's m
samples from their centroids. Removing the group removes their outer products from Sw, and moves
the centroids of their classes, which leaves

    Sw - O'SO,  with S^-1 = I - 11'/k among the group's samples in each class of size k.

By the Woodbury identity (Sherman-Morrison, for one sample) the metric becomes

    I + O'HO,  with H = (S^-1 - OO')^-1,

and with H = CC', the squared norm of any v increases by |C'Ov|^2.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subspan.core import primitives
from subspan.core.arrays import Array, compute_gram, compute_squared_norms, matmul
from subspan.core.distances import compute_squared_distances
from subspan.core.forms import diagonal, within_classes
from subspan.core.labels import build_indicator_matrix
from subspan.core.linalg import EPS
from subspan.core.matrix import blocks
from subspan.core.matrix.blocks import Block, to_device, to_host
from subspan.core.solvers.generalized import compute_ridge_unit
from subspan.core.span import Span
from subspan.exceptions import DegenerateDataError

# Relative to the Frobenius norm of Sw:
MIN_FLOAT32_RIDGE = 1e-5  # from this ridge, distances use float32, and are accurate to 3 digits
MIN_RIDGE_EPSILONS = 30  # a ridge of fewer machine epsilons is lost in rounding error
# The floor on squared distances, relative to the mean squared distance to a sample's centroid.
MIN_RELATIVE_DISTANCE = 1e-4


class ProjectedSamples(NamedTuple):
    """The coordinates of samples, with their labels, groups, and whether each is in Sw."""

    coordinates: Array
    labels: Array
    groups: Array
    inlier_mask: Array

    def select_samples(self, indices: Array) -> ProjectedSamples:
        """Return the samples that an index array or a boolean mask selects."""
        return ProjectedSamples(*(values[indices] for values in self))


class ClassDistances(NamedTuple):
    """Squared distances to each class's centroid and nearest sample, shape (n_samples, n_classes).

    The distance is infinite to a class that has no sample outside the group.
    """

    to_centroids: Array
    to_nearest: Array

    def select_samples(self, indices: Array) -> ClassDistances:
        """Return the distances of the samples that an index array or a boolean mask selects."""
        return ClassDistances(self.to_centroids[indices], self.to_nearest[indices])

    def get_evaluable_mask(self, labels: Array) -> Array:
        """Return a mask of the samples whose class has another sample outside their group."""
        return np.isfinite(self.to_centroids[np.arange(len(labels)), labels])


@dataclass(frozen=True)
class ClassStatistics:
    """The classes in the whitened coordinates of one ridge, as sent with each block of samples.

    Attributes:
        counts: The number of inliers in each class.
        centroids: Shape (n_classes, rank).
        retained_fraction: About tr(Sw M) / rank: the fraction of the dimensions that the ridge
            does not suppress.
        references: The inliers that are nearest-neighbor candidates, sorted by class. With None,
            the distances to the centroids are used for both.
    """

    counts: Array
    centroids: Array
    retained_fraction: float
    references: ProjectedSamples | None

    @cached_property
    def _targets(self) -> Array:
        """The points that distances are measured to: the centroids, then the references."""
        if self.references is None:
            return self.centroids
        return np.vstack([self.centroids, self.references.coordinates])

    def compute_distances(self, samples: ProjectedSamples) -> ClassDistances:
        """Compute each whitened sample's squared distances to the classes, with its group left out.

        If a group extends beyond `samples`, only its part in `samples` leaves the metric.
        """
        c, references = len(self.counts), self.references
        Z, targets = samples.coordinates, self._targets

        # Measuring from the sample's centroid avoids cancellation when the classes are far apart.
        offsets = Z - targets[samples.labels]
        is_present = np.bincount(samples.labels) > 0
        classes, inverse = np.flatnonzero(is_present), is_present.cumsum()[samples.labels] - 1
        norms = compute_squared_norms(targets)
        cross = matmul(offsets, targets.T)
        cross -= cross[np.arange(len(Z)), samples.labels, None]  # offset . (target - centroid)
        inner = matmul(targets[classes], targets.T)
        squared = compute_squared_distances(inner, norms[classes, None], norms)[inverse]
        squared -= cross
        squared -= cross
        squared += compute_squared_norms(offsets)[:, None]

        counts = np.tile(self.counts, (len(Z), 1))
        if np.diff(np.sort(samples.groups)).all():
            self._downdate_single_samples(samples, offsets, cross, squared, counts)
        else:
            for batch in _batch_groups_by_size(samples.groups):
                self._downdate_distances(batch, samples, Z, offsets, cross, squared, counts)

        mean_distance = max(self.retained_fraction * Z.shape[1], 1) / float(self.counts.sum())
        floor = MIN_RELATIVE_DISTANCE * mean_distance
        # The expected squared distance to a mean of k samples is 1 + 1/k times that to the true
        # centroid, which would penalize small classes.
        to_centroids = np.maximum(squared[:, :c], floor) * (counts / (counts + 1))
        to_centroids[counts == 0] = np.inf
        if references is None:
            return ClassDistances(to_centroids, to_centroids)
        to_samples = squared[:, c:]
        np.copyto(to_samples, np.inf, where=samples.groups[:, None] == references.groups)
        sizes = np.bincount(references.labels)
        classes, starts = np.flatnonzero(sizes), (sizes.cumsum() - sizes)[sizes > 0]
        nearest = np.full(to_centroids.shape, np.inf)
        nearest[:, classes] = np.maximum(np.minimum.reduceat(to_samples, starts, axis=1), floor)
        # For a class with no reference, use the expected squared distance to one of its samples.
        return ClassDistances(to_centroids, np.where(np.isinf(nearest), 2 * to_centroids, nearest))

    def _downdate_single_samples(
        self, samples: ProjectedSamples, offsets: Array, cross: Array, squared: Array, counts: Array
    ) -> None:
        """Apply `_downdate_distances` to groups of one sample, for which O is a vector."""
        labels, inliers, indices = samples.labels, samples.inlier_mask, np.arange(len(offsets))
        sizes, leverages = self.counts[labels], compute_squared_norms(offsets)
        # Without the sample, its offset from the centroid is longer by the factor 1 / `shrinkage`.
        shrinkage = 1 - (inliers & (sizes > 1)) / sizes
        H = inliers / np.maximum(shrinkage - leverages, np.finfo(cross.dtype).eps)
        cross -= leverages[:, None]
        cross *= np.sqrt(H).astype(cross.dtype)[:, None]
        squared += np.square(cross, out=cross)
        squared[indices, labels] = leverages * (1 + H * leverages) / shrinkage**2
        counts[indices, labels] -= inliers

    def _downdate_distances(
        self,
        batch: Array,
        samples: ProjectedSamples,
        Z: Array,
        all_offsets: Array,
        cross: Array,
        squared: Array,
        remaining_counts: Array,
    ) -> None:
        """Correct the distances of a batch of groups in place, for leaving each group out.

        Parameters:
            batch: The sample indices of g groups of m samples, shape (g, m).
            samples: The samples that `batch` indexes.
            Z: Their whitened coordinates, shape (n_samples, rank).
            all_offsets: Z minus each sample's class centroid.
            cross: offset . (target - centroid), shape (n_samples, n_targets).
            squared: The squared distances to update, shape (n_samples, n_targets).
            remaining_counts: The class sizes to update, shape (n_samples, n_classes).
        """
        labels, inliers = samples.labels[batch], samples.inlier_mask[batch]
        offsets, counts = all_offsets[batch], self.counts[labels]
        removed = (labels[:, :, None] == labels[:, None]) & inliers[:, None]
        remaining = counts - removed.sum(axis=2)

        # Outliers are not in Sw, so they are not in O.
        inlier_pairs = inliers[:, :, None] & inliers[:, None]
        centering = (removed & inlier_pairs) * ((remaining > 0) / counts)[:, :, None]
        inverse_s = np.eye(batch.shape[1]) - centering
        values, vectors = np.linalg.eigh(inverse_s - inlier_pairs * (offsets @ offsets.mT))
        roots = np.sqrt(np.maximum(values, np.finfo(Z.dtype).eps))
        factor = ((vectors / roots[:, None]).mT * inliers[:, None]).astype(Z.dtype)  # C'

        # C'O (sample - centroid) and C'O (target - centroid), with the centroid of each offset.
        centroids = Z[batch] - offsets
        at_centroids = np.einsum("gar,gar->ga", offsets, centroids)[:, :, None]
        at_samples = factor @ (offsets @ Z[batch].mT - at_centroids)
        squared[batch] += _compute_column_distances(at_samples, factor @ cross[batch])

        # The centroids of the classes in the group also move.
        weights = (removed / np.maximum(remaining, 1)[:, :, None]).astype(Z.dtype)
        moved = centroids - weights @ offsets
        at_moved = factor @ (offsets @ moved.mT - at_centroids)
        origin = centroids[:, :1]
        to_moved = _compute_column_distances((Z[batch] - origin).mT, (moved - origin).mT)
        to_moved += _compute_column_distances(at_samples, at_moved)
        squared[batch[:, :, None], labels[:, None]] = to_moved
        remaining_counts[batch[:, :, None], labels[:, None]] = remaining[:, None]


class LeaveGroupOutModel:
    """The scatter Sw of the samples of `span` in `inlier_mask` (default: all), on X's device.

    Attributes:
        min_ridge: A smaller ridge is lost in rounding error.
    """

    def __init__(self, span: Span, inlier_mask: Array | None = None) -> None:
        if inlier_mask is None:
            inlier_mask = np.ones(len(span.labels), bool)
            sums, counts = span.class_sums, span.counts.astype(np.float64)
            within = span.build_scatter(within_classes(span.labels), span.dtype)
        else:
            sums = span.compute_weighted_sums(build_indicator_matrix(span.labels, inlier_mask))
            counts = np.bincount(span.labels, inlier_mask).astype(np.float64)
            scatter = span.compute_scatter(diagonal(inlier_mask))
            within = span.matrix.to_device(scatter - compute_gram(sums.T / np.sqrt(counts)))
        self.span, self.inlier_mask, self.counts = span, inlier_mask, counts
        unit = compute_ridge_unit(span, float(primitives.get_diagonal(within).sum()))
        within /= unit
        self._within, self._scale = within, unit**-0.5
        self._centroids = sums * (self._scale / counts[:, None])
        self._norm = float(np.sqrt(blocks.compute_squared_norms(within).sum()))
        # Sw may be a difference, whose rounding error follows the total scatter.
        eps, total = float(np.finfo(span.dtype).eps), span.total_trace / unit
        error = max(eps * self._norm, eps * total / span.rank**0.5, EPS * total)
        self.min_ridge = MIN_RIDGE_EPSILONS * error

    def take_samples(self, indices: Array) -> ProjectedSamples:
        """Read the training samples at a few sorted `indices`, in the units of the ridge."""
        span = self.span
        Z, labels = span.take_samples(indices) * self._scale, span.labels[indices]
        return ProjectedSamples(Z, labels, span.groups[indices], self.inlier_mask[indices])

    def whiten_samples(
        self, samples: ProjectedSamples, ridge: float, *, as_references: bool
    ) -> tuple[ProjectedSamples, ClassStatistics]:
        """Map the result of `take_samples` and the classes to coordinates in which M = I.

        With `as_references`, the inliers of `samples` become the nearest-neighbor candidates.
        """
        lower, n, dtype = self._factorize(ridge), len(samples.labels), self._get_dtype(ridge)
        points = np.concatenate([samples.coordinates, self._centroids], dtype=dtype)
        points = to_host(primitives.solve_lower(lower, self.span.matrix.to_device(points).T).T)
        Z, centroids = points[:n], points[n:]
        samples, references = samples._replace(coordinates=Z), None
        if as_references:
            inliers = np.flatnonzero(samples.inlier_mask)
            references = samples.select_samples(inliers[np.argsort(samples.labels[inliers])])
        # The pivots stand in for the eigenvalues of Sw + delta I, which would give tr(Sw M).
        retained = float(np.mean(1 - ridge / primitives.get_diagonal(lower) ** 2))
        return samples, ClassStatistics(self.counts, centroids, retained, references)

    def compute_whitening_axes(self, ridge: float) -> Array:
        """Compute the (rank, rank) matrix that applies `whiten_samples` to span coordinates."""
        lower = self._factorize(ridge)
        scaled_identity = to_device(self._scale * np.eye(self.span.rank), lower)
        return to_host(primitives.solve_lower(lower, scaled_identity, transpose=True))

    def _get_dtype(self, ridge: float) -> str:
        """Return "float32" if `ridge` is far above its rounding error, and otherwise "float64"."""
        return "float32" if ridge >= MIN_FLOAT32_RIDGE * self._norm else "float64"

    def _factorize(self, ridge: float) -> Block:
        """Compute the Cholesky factor of Sw + delta I, divided by the unit of the ridge."""
        within = primitives.cast(self._within, self._get_dtype(ridge))
        if (lower := primitives.factorize_shifted(within, ridge)) is None:
            raise DegenerateDataError(f"The within scatter is singular with ridge={ridge:g}.")
        return lower


def _batch_groups_by_size(groups: Array) -> list[Array]:
    """Return, for each group size m, the sample indices of all g groups of that size, as (g, m)."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    return [order[sizes[codes[order]] == m].reshape(-1, m) for m in np.unique(sizes)]


def _compute_column_distances(a: Array, b: Array) -> Array:
    """Compute batched squared distances between columns: (g, k, m) and (g, k, t) give (g, m, t)."""
    a_norms, b_norms = (np.einsum("gkm,gkm->gm", columns, columns) for columns in (a, b))
    return compute_squared_distances(a.mT @ b, a_norms[:, :, None], b_norms[:, None])
