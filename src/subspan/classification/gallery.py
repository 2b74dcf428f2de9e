"""Distances from probes to the classes of a gallery, in a learned subspace."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from subspan.core.arrays import Array, ArrayLike, compute_squared_norms, make_batches, matmul
from subspan.core.distances import compute_squared_distances
from subspan.core.labels import build_indicator_matrix
from subspan.core.linalg import TINY
from subspan.core.matrix import blocks
from subspan.utils import threads

METRICS = ("euclidean", "cosine")
MATCHING_RULES = ("nearest", "centre")
MIN_PROBES_PER_BLOCK = 128  # regardless of the gallery's size
# Squared distances tie within this relative tolerance, which allows for float32 coordinates, plus
# its square times the probe's squared norm, which allows for rounding in the inner products.
TIE_TOLERANCE = 1e-6
TIE_BREAK_WEIGHT = 1e-3  # the extra vote of the tied class with the nearest centroid

type PointMatrix = ArrayLike  # shape (n, k): a NumPy array, or a sparse matrix of raw features


def normalize_rows(X: PointMatrix) -> PointMatrix:
    """Scale each row of a dense or sparse matrix to unit L2 norm. Zero rows stay zero."""
    norms = np.sqrt(_compute_squared_norms(X))
    return _scale_rows(X, 1 / np.where(norms > 0, norms, 1))


class Gallery:
    """A nearest-neighbor or nearest-centroid index of labeled points, dense or sparse.

    If points of several classes tie for nearest, they vote, and the nearest centroid breaks a tied
    vote. So a prediction never depends on the order of the labels.

    With `weights`, a distance is divided by weight ** (1 / max(inverse_temperature, 1)), which
    multiplies the point's probability by its weight. A centroid is then a weighted mean, of mean
    weight. Ties are broken without the weights.

    Attributes:
        classes: The sorted distinct labels, in the order of the columns of every result.
        origin: The mean of dense points under the Euclidean metric; otherwise None.
        points: The points or the centroids, sorted by class, minus any `origin`.
        factors: The factor on the squared Euclidean or cosine distance to each point, or None.
        had_ties: Whether any probe so far has needed a vote.
    """

    def __init__(
        self,
        points: PointMatrix,
        labels: Array,
        metric: str = "euclidean",
        rule: str = "nearest",
        weights: Array | None = None,
        inverse_temperature: float = 1.0,
    ) -> None:
        self._constructor_args, self._rule, self.had_ties = (points, labels, metric), rule, False
        self._is_cosine, self._is_dense = metric == "cosine", isinstance(points, np.ndarray)
        order = np.argsort(labels, kind="stable")
        self.classes, offsets, counts = np.unique(
            labels[order], return_index=True, return_counts=True
        )
        points = points[order].astype(np.float64)
        point_weights = np.ones(len(order)) if weights is None else weights[order]
        if rule == "centre":
            order, offsets = order[offsets], np.arange(len(counts))
            indicator = build_indicator_matrix(np.repeat(offsets, counts))
            points = normalize_rows(points) if self._is_cosine else points
            totals = indicator @ point_weights
            points = _scale_rows(indicator @ _scale_rows(points, point_weights), 1 / totals)
            point_weights = totals / counts
        # A temperature above 1 would overflow the factors.
        exponent = (1 if self._is_cosine else 2) / max(inverse_temperature, 1)
        self.factors = None if weights is None else point_weights**-exponent
        self._sample_indices, self._class_offsets = order, offsets
        self._probes_per_block = max(blocks.SIZE // len(order), MIN_PROBES_PER_BLOCK)
        self.origin = points.mean(axis=0) if self._is_dense and not self._is_cosine else None
        self.points = self._center_points(points)

    def match_probes(self, probes: PointMatrix) -> tuple[Array, Array]:
        """Compute the distance from each probe to each class, and the tie-breaking votes.

        Returns:
            The Euclidean or cosine distances, and the votes, each of shape (n_probes, n_classes).
            Tied classes have the same distance. Every other class has one vote.
        """
        values, votes = np.moveaxis(self._map_probe_blocks(probes, self._reduce_by_class), 1, 0)
        return values if self._is_cosine else np.sqrt(values), votes

    def compute_distances(self, probes: PointMatrix) -> Array:
        """Compute probe-to-class distances, perturbed so that the votes break any ties."""
        distances, votes = self.match_probes(probes)
        if len(tied := np.flatnonzero((votes != 1).any(axis=1))):
            values = distances[tied]
            best = values.min(axis=1, keepdims=True)
            second = np.where(values > best, values, best + 1).min(axis=1, keepdims=True)
            step = TIE_TOLERANCE * (second - best)
            distances[tied] = np.where(values == best, best + step / votes[tied], values)
        return distances

    def find_nearest_samples(self, probes: PointMatrix) -> Array:
        """Return the index of each probe's nearest sample; for a centroid, its class's first."""
        nearest = self._map_probe_blocks(probes, lambda values, _: values.argmin(axis=1))
        return self._sample_indices[nearest]

    def predict_by_dimension(self, probes: Array, dimensions: Array) -> Array:
        """Predict each probe's class from only the first k columns, for each k in `dimensions`.

        Returns:
            Indices into `classes`, shape (len(dimensions), n_probes).
        """
        if self.had_ties or self._rule == "centre":  # neither accumulates over the dimensions
            X, labels, metric = self._constructor_args
            distances = (
                Gallery(X[:, :k], labels, metric, self._rule).compute_distances(probes[:, :k])
                for k in dimensions
            )
            return np.array([values.argmin(axis=1) for values in distances])
        nearest = np.empty((len(dimensions), len(probes)), np.intp)
        P, starts = self.points.T, [0, *dimensions[:-1]]
        norms = np.cumsum(P**2, axis=0)[dimensions - 1]
        # An extra row, multiplied by a column of ones, subtracts half of each squared norm.
        shifts = np.diff(0 * norms if self._is_cosine else -norms / 2, axis=0, prepend=0)
        parts = [np.vstack([P[a:b], s]) for a, b, s in zip(starts, dimensions, shifts, strict=True)]
        # The blocks are small, since their products are traversed once per dimension.
        for batch in make_batches(len(probes), self._probes_per_block // 8):
            block = self._center_points(probes[batch])
            products, ones = np.zeros((len(block), len(self.points))), np.ones((len(block), 1))
            for i, part in enumerate(parts):
                products += matmul(np.hstack([block[:, starts[i] : dimensions[i]], ones]), part)
                scores = products / np.sqrt(norms[i] + TINY) if self._is_cosine else products
                nearest[i, batch] = scores.argmax(axis=1)
        return self.class_indices[nearest]

    def _reduce_by_class(self, values: Array, probes: PointMatrix) -> Array:
        """Compute each class's minimum dissimilarity and votes, shape (n_probes, 2, n_classes)."""
        offsets = self._class_offsets
        minimums = np.maximum(np.minimum.reduceat(values, offsets, axis=1), 0)
        best, votes = minimums.min(axis=1, keepdims=True), np.ones(minimums.shape)
        norm = 1 if self._is_cosine else _compute_squared_norms(self._center_points(probes))
        limit = best * (1 + TIE_TOLERANCE) + TIE_TOLERANCE**2 * np.reshape(norm, (-1, 1))
        tied = np.flatnonzero((minimums <= limit).sum(axis=1) > 1)
        if len(tied) and self._rule == "nearest":
            self.had_ties = True
            counts = np.add.reduceat(values[tied] <= limit[tied], offsets, axis=1, dtype=float)
            distances = self.centroid_gallery.match_probes(probes[tied])[0]
            distances = np.where(counts > 0, distances, np.inf)
            counts += TIE_BREAK_WEIGHT * (distances == distances.min(axis=1, keepdims=True))
            minimums[tied] = np.where(counts > 0, best[tied], minimums[tied])
            votes[tied] = np.maximum(counts, 1)
        return np.stack([minimums, votes], axis=1)

    @property
    def class_indices(self) -> Array:
        """The index in `classes` of each row of `points`."""
        return np.searchsorted(self._class_offsets, np.arange(self.points.shape[0]), "right") - 1

    @cached_property
    def centroid_gallery(self) -> Gallery:
        """The gallery of the class centroids, which breaks tied votes."""
        return Gallery(*self._constructor_args, rule="centre")

    def _center_points(self, X: PointMatrix) -> PointMatrix:
        """Convert X to float64 and subtract any `origin`, so that an offset loses no precision."""
        return X.astype(np.float64, copy=False) if self.origin is None else X - self.origin

    @cached_property
    def _matmul_operand(self) -> PointMatrix:
        """The matrix whose transpose multiplies each block of probes."""
        if self._is_cosine:
            return normalize_rows(self.points)
        if not self._is_dense:
            return self.points
        # |x - p|^2 = (x, 1, |x|^2) . (-2p, |p|^2, 1): one product, with no further pass over it.
        return np.column_stack([-2 * self.points, self._squared_norms, np.ones(len(self.points))])

    @cached_property
    def _squared_norms(self) -> Array:
        """The squared norm of each row of `points`."""
        return _compute_squared_norms(self.points)

    def _compute_dissimilarities(self, probes: PointMatrix) -> Array:
        """Compute the squared Euclidean or the cosine distance from each probe to each point."""
        block, operand = self._center_points(probes), self._matmul_operand
        if self._is_cosine:
            return 1 - _compute_inner_products(normalize_rows(block), operand)
        norms = _compute_squared_norms(block)[:, None]
        if self._is_dense:
            return _compute_inner_products(np.hstack([block, np.ones(norms.shape), norms]), operand)
        inner = _compute_inner_products(block, operand)
        return compute_squared_distances(inner, norms, self._squared_norms)

    def _map_probe_blocks(
        self, probes: PointMatrix, function: Callable[[Array, PointMatrix], Array]
    ) -> Array:
        """Concatenate `function(dissimilarities, block)` over parallel blocks of `probes`."""

        def map_block(batch: slice) -> Array:
            """Apply `function` to the weighted dissimilarities of `probes[batch]`."""
            values = self._compute_dissimilarities(probes[batch])
            return function(
                values if self.factors is None else values * self.factors, probes[batch]
            )

        batches = make_batches(probes.shape[0], self._probes_per_block)
        return np.concatenate(threads.parallel_map(map_block, batches))


def _compute_inner_products(X: PointMatrix, Y: PointMatrix) -> Array:
    """Compute XY' as a dense array, for dense or sparse operands."""
    return matmul(X, Y.T) if isinstance(Y, np.ndarray) else (X @ Y.T).toarray()


def _compute_squared_norms(X: PointMatrix) -> Array:
    """Compute the squared L2 norm of each row of a dense or sparse matrix."""
    if isinstance(X, np.ndarray):
        return compute_squared_norms(X)
    return np.asarray(X.power(2).sum(axis=1)).ravel()


def _scale_rows(X: PointMatrix, factors: Array) -> PointMatrix:
    """Multiply each row of a dense or sparse matrix by its entry of `factors`."""
    column = factors[:, None]
    return X * column if isinstance(X, np.ndarray) else X.multiply(column).tocsr()
