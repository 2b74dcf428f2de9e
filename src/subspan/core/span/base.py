"""The interface through which a method accesses its training samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from subspan.core import linalg, primitives
from subspan.core.arrays import Array, ArrayFunction, Sparse, matmul, subsample_evenly
from subspan.core.forms import QuadraticForm, within_classes
from subspan.core.labels import build_indicator_matrix, count_groups_per_class
from subspan.core.matrix import Moments
from subspan.core.matrix.blocks import Block, to_host
from subspan.core.matrix.canonical_order import compute_canonical_order
from subspan.core.neighbors import Neighbors, NeighborsPair
from subspan.core.neighbors.exact import Candidates, NeighborCounts
from subspan.core.training_set import TrainingSet
from subspan.utils.memory import check_available_memory

type SearchResult = tuple[NeighborsPair, Array]

MIN_SUBSAMPLE_GROUPS, MAX_SUBSAMPLE_SIZE = 60, 2500
BYTES_PER_EDGE = 64  # for the neighbor lists, the graph and its Laplacian together
# Relative to a sample's squared norm: the largest tie-breaking offset, and the rounding error of a
# squared distance in float64 and in float32.
TIE_BREAK_SCALE, DISTANCE_TOLERANCE, FLOAT32_DISTANCE_TOLERANCE = 1e-9, 1e-13, 1e-6


class Span(ABC):
    """The centered, weighted training samples as coordinates Z in an orthonormal basis.

    Z has shape (n_samples, rank).

    Attributes:
        labels: Class codes from 0 to n_classes - 1, shape (n_samples,).
        counts: The number of samples in each class, shape (n_classes,).
        rank: The dimension of the subspace that the samples span.
        total_scatter: Z'Z, shape (rank, rank).
        dtype: The name of the dtype in which Z is known.
        allows_float32: Whether the solver may work in float32.
        is_approximate: Whether the neighbor search is approximate.
        is_default_space: Whether `LMTS()` would build the same span.
        parent: The span and the vectors from which `reduce_span` derived this one, or None.
        graph_subsample: The cached result of `subsample_for_graphs`, or None.
    """

    rank: int
    total_scatter: Array
    dtype = "float64"
    is_approximate = False
    is_default_space: bool | np.bool_ = False
    parent: tuple[Span, Array] | None = None
    graph_subsample: Span | None = None

    def __init__(
        self,
        training: TrainingSet,
        moments: Moments,
        weights: Array | None,
        search_mode: str,
        precision: str,
    ) -> None:
        self.training_set, self.moments, self.weights = training, moments, weights
        self.matrix = replace(training.matrix, mean=moments.mean, weights=weights)
        self.labels, self.counts = training.labels, np.bincount(training.labels)
        self.search_mode = search_mode
        is_useful = primitives.is_float32_useful(min(self.matrix.shape), self.total_trace)
        self.allows_float32 = precision == "auto" and is_useful
        self._neighbor_cache: dict[NeighborCounts, NeighborsPair] = {}
        self._working_matrix = self.matrix  # in the dtype of Z, if it is cached
        if self.allows_float32 and self.matrix.is_single_block:
            self._working_matrix = replace(self.matrix, dtype="float32")
        self._compute_coordinates(self.allows_float32)

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.counts)

    @property
    def root(self) -> Span:
        """The span of the original features, before any PCA step."""
        return self if self.parent is None else self.parent[0].root

    # Operations that each representation implements.

    @abstractmethod
    def _compute_coordinates(self, try_float32: bool) -> None:
        """Factorize `_working_matrix`, and set `rank`, `dtype` and the representation of Z."""

    @abstractmethod
    def compute_weighted_sums(self, weights: Sparse) -> Array:
        """Compute weights @ Z, shape (m, rank), for sparse (m, n_samples) with a small m."""

    @abstractmethod
    def project(self, vectors: Array) -> Array:
        """Compute Z @ vectors, shape (n_samples, k), for `vectors` of shape (rank, k)."""

    @abstractmethod
    def take_samples(self, indices: Array) -> Array:
        """Return the coordinates Z[indices], for a small array of sorted sample indices."""

    @abstractmethod
    def map_blocks(self, axes: Array, function: ArrayFunction, *arrays: Array, width: int) -> Array:
        """Apply `function` to each block of Z @ axes, and concatenate the results.

        Parameters:
            axes: Shape (rank, k). The blocks have its dtype.
            function: Called with a block and the corresponding slice of each of `arrays`.
            arrays: Additional per-sample arguments, each of length n_samples.
            width: The number of intermediate values per sample, which limits the block size.
        """

    @abstractmethod
    def map_local_grams(self, indices: Array, function: ArrayFunction, *arrays: Array) -> Array:
        """Apply `function` to the Gram matrices of the offsets from each sample to its neighbors.

        The parameters and the result are those of `DataMatrix.map_local_grams`.
        """

    @abstractmethod
    def to_scaled_features(self, vectors: Array) -> Array:
        """Convert (rank, k) vectors to (k, n_features) coefficients of the weighted features."""

    @abstractmethod
    def build_scatter(self, form: QuadraticForm, dtype: str) -> Block:
        """Compute a form's scatter matrix Z'LZ, shape (rank, rank), in `dtype` on X's device."""

    @abstractmethod
    def sum_scatter_products(self, terms: Sequence[tuple[QuadraticForm, Array]]) -> Array:
        """Sum Z'LZ @ V over pairs of a form and a few (rank, k) vectors, without forming Z'LZ."""

    @abstractmethod
    def _search_candidates(self, candidates: Candidates, counts: NeighborCounts) -> SearchResult:
        """Return neighbor lists of partial distances, and the squared norms that complete them."""

    def increase_precision(self) -> None:
        """Recompute Z in float64 if `dtype` is float32. The basis and the rank may change."""
        if self.dtype == "float32":
            self.dtype = "float64"
            for name in ("class_sums", "total_scatter"):
                vars(self).pop(name, None)
            self._compute_coordinates(try_float32=False)

    # Scatter matrices.

    @property
    def total_trace(self) -> float:
        """The trace of the total scatter Z'Z."""
        return self.compute_trace(self.moments.variance)

    def compute_trace(self, variances: Array) -> float:
        """Compute a scatter's trace, n sum_j variances_j weights_j^2, from unweighted variances."""
        weights = 1.0 if self.weights is None else self.weights
        return len(self.labels) * float(np.sum(variances * weights**2))

    @cached_property
    def class_sums(self) -> Array:
        """The sum of each class's coordinates, shape (n_classes, rank)."""
        return self.compute_weighted_sums(build_indicator_matrix(self.labels))

    def compute_scatter(self, form: QuadraticForm) -> Array:
        """Compute the scatter matrix Z'LZ of a form, as a new float64 array (rank, rank)."""
        return to_host(self.build_scatter(form, "float64"))

    def make_scatter_operator(self, form: QuadraticForm, dtype: str) -> Callable[[Block], Block]:
        """Return the function V -> Z'LZ @ V, for (rank, k) blocks in `dtype` on X's device."""
        return partial(primitives.matmul, self.build_scatter(form, dtype))

    def compute_centroid_scatter(self, form: QuadraticForm, centroids: Array) -> Array:
        """Compute a form's scatter matrix with each sample replaced by its class centroid.

        Parameters:
            form: Only its `adjacency` and `class_weights` terms are used.
            centroids: Shape (n_classes, k).

        Returns:
            Shape (k, k).
        """
        class_form = np.zeros((self.n_classes, self.n_classes))
        if (A := form.adjacency) is not None:
            indicator = build_indicator_matrix(self.labels)
            class_form += (indicator @ (A + A.T) @ indicator.T).toarray() / 2
        if form.class_weights is not None:
            class_form += np.diag(form.class_weights * self.counts**2)
        return matmul(centroids.T, matmul(class_form, centroids))

    @cached_property
    def within_null_space(self) -> Array:
        """A basis of the null space of the within-class scatter, shape (rank, nullity)."""
        within = self.compute_scatter(within_classes(self.labels))
        return linalg.compute_null_space(within, self.total_scatter.diagonal().max())

    def to_feature_space(self, vectors: Array) -> Array:
        """Convert (rank, k) vectors to (k, n_features) coefficients of the original features."""
        components = self.to_scaled_features(vectors)
        if self.weights is not None:
            components *= self.weights
        if self.parent is None:
            return components
        parent, basis = self.parent
        return parent.to_feature_space(matmul(basis, components.T))

    # Samples and their neighbors.

    @cached_property
    def squared_norms(self) -> Array:
        """Each sample's squared distance from the mean, shape (n_samples,)."""
        return self._working_matrix.compute_squared_norms().astype(np.float64, copy=False)

    @cached_property
    def canonical_order(self) -> Array:
        """A sample order that is invariant to permuting the input or renaming the classes."""
        return compute_canonical_order(self.matrix, self.moments, self.labels, self.squared_norms)

    @property
    def groups(self) -> Array:
        """Group codes, shape (n_samples,). Only replicates share a code."""
        groups = self.training_set.groups
        return np.arange(len(self.labels)) if groups is None else groups

    def replace_groups(self, groups: Array | None) -> Span:
        """Return a span with the same coordinates and the specified group codes."""
        if groups is self.training_set.groups:
            return self
        span = copy(self)
        span.training_set = replace(self.training_set, groups=groups)
        span.graph_subsample, span._neighbor_cache = None, {}
        return span

    def select_subsample(self, size: int, candidates: Array | None = None) -> Array:
        """Select about `size` samples as entire groups, evenly spaced in the canonical order.

        With groups, at least `MIN_SUBSAMPLE_GROUPS` are selected, and they are subsampled only
        beyond `MAX_SUBSAMPLE_SIZE` samples.

        Parameters:
            size: The target number of samples.
            candidates: The sorted sample indices to select from. The default is all.

        Returns:
            Sorted sample indices.
        """
        indices = np.arange(len(self.labels)) if candidates is None else candidates
        if len(indices) <= size:
            return indices
        order = self.canonical_order
        if candidates is not None:
            order = order[np.isin(order, candidates)]
        if self.training_set.groups is not None:
            groups = self.groups[order]
            codes = groups[np.sort(np.unique(groups, return_index=True)[1])]
            n_groups = max(size * len(codes) // len(indices), MIN_SUBSAMPLE_GROUPS)
            order = order[np.isin(groups, subsample_evenly(codes, n_groups))]
            size = MAX_SUBSAMPLE_SIZE
        return np.sort(subsample_evenly(order, size))

    def neighbors(
        self, n_within: int, n_between: int, *, among: Array | None = None, furthest: bool = False
    ) -> NeighborsPair:
        """Find each sample's nearest neighbors in its class, and in the other classes.

        Within-class neighbors exclude the sample's group, unless that group is the entire class.
        Ties are broken by the samples' values, and never by their indices in X.

        Parameters:
            n_within: The number of within-class neighbors, clipped to the largest class size - 1.
            n_between: The number of between-class neighbors, clipped to the most that exist.
            among: Mask of the samples that may be neighbors, shape (n_samples,).
            furthest: Find the furthest samples instead.

        Returns:
            The within-class and between-class `Neighbors`, with read-only arrays of shapes
            (n_samples, n_within) and (n_samples, n_between).
        """
        max_between = len(self.labels) - int(self.counts.min())
        counts = min(n_within, int(self.counts.max()) - 1), min(n_between, max_between)
        if among is not None or furthest:
            return self._find_neighbors(self.labels, counts, among, -1.0 if furthest else 1.0)
        if counts not in self._neighbor_cache:
            self._neighbor_cache[counts] = self._find_neighbors(self.labels, counts, None, 1.0)
        return self._neighbor_cache[counts]

    def nearest(self, k: int) -> Neighbors:
        """Find each sample's k nearest neighbors outside its group, regardless of class.

        Parameters:
            k: The number of neighbors, clipped to n_samples - 1.

        Returns:
            `Neighbors` with read-only arrays of shape (n_samples, k).
        """
        n = len(self.labels)
        groups = self.groups if np.ptp(self.groups) else np.arange(n)
        return self._find_neighbors(groups, (0, min(k, n - 1)), None, 1.0)[1]

    @property
    def _within_class_groups(self) -> Array:
        """`groups`, with each single-group class split into singletons so that it has neighbors."""
        if self.training_set.groups is None:
            return self.groups
        is_single = count_groups_per_class(self.labels, self.groups)[self.labels] == 1
        return np.where(is_single, self.groups.max() + 1 + np.arange(len(is_single)), self.groups)

    def _find_neighbors(
        self, labels: Array, counts: NeighborCounts, among: Array | None, sign: float
    ) -> NeighborsPair:
        """Run an uncached neighbor search, and convert its partial distances to squared distances.

        `sign` is 1 for the nearest samples and -1 for the furthest. See `neighbors` for the rest.
        """
        n, k = len(labels), sum(counts)
        task = f"A graph of {n:,} x {k:,} edges"
        check_available_memory(BYTES_PER_EDGE * n * k, task, "Use fewer neighbors.")
        bias, max_offset = np.empty(n), TIE_BREAK_SCALE * np.median(self.squared_norms)
        bias[self.canonical_order] = np.linspace(0, max_offset, n)  # breaks ties
        if among is not None:
            bias[~among] = np.inf
        candidates = Candidates(labels, self._within_class_groups, bias, -2 * sign)
        pair, norms = self._search_candidates(candidates, counts)
        is_float32 = self.is_approximate or self.dtype == "float32"
        tolerance = FLOAT32_DISTANCE_TOLERANCE if is_float32 else DISTANCE_TOLERANCE
        for indices, distances in pair:
            valid = np.isfinite(distances)
            query_norms = np.broadcast_to(norms[:, None], valid.shape)[valid]
            squared = sign * (distances[valid] - bias[indices[valid]]) + query_norms
            distances[valid] = np.where(squared > tolerance * query_norms, squared, 0.0)
            indices[~valid] = np.nonzero(~valid)[0]  # padding needs a valid index: the query's
            indices.flags.writeable = distances.flags.writeable = False
        return pair
