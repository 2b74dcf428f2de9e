"""Implicit n x n matrices L, which define the scatter matrices X'LX of a method's criterion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from subspan.core.arrays import Array, Sparse
from subspan.core.labels import build_indicator_matrix

type FormTerm = Any  # one field of a form: a number, a sparse matrix, an array or None


@dataclass(frozen=True)
class QuadraticForm:
    """The matrix L = t I + (A + A') / 2 + R'R + sum_k w_k 1_k 1_k', which is never formed.

    1_k is the indicator vector of class k. Forms without `residuals` can be added, subtracted and
    multiplied by a number.

    Attributes:
        total: t, the weight of the total scatter sum_i x_i x_i'.
        adjacency: A, sparse (n_samples, n_samples), for the scatter sum_ij A_ij x_i x_j'.
        residuals: R, sparse (n_samples, n_samples), for the scatter of RX.
        class_weights: w, shape (n_classes,), for the scatter of the class sums.
    """

    total: float = 0.0
    adjacency: Sparse | None = None
    residuals: Sparse | None = None
    class_weights: Array | None = None

    def __add__(self, other: QuadraticForm) -> QuadraticForm:
        return QuadraticForm(*map(_add_terms, self._get_terms(), other._get_terms(), strict=True))

    def __rmul__(self, factor: float) -> QuadraticForm:
        terms: list[FormTerm] = [None if a is None else factor * a for a in self._get_terms()]
        return QuadraticForm(*terms)

    def __sub__(self, other: QuadraticForm) -> QuadraticForm:
        return self + -1.0 * other

    def _get_terms(self) -> list[FormTerm]:
        """Return the fields for a linear combination, in which `residuals` cannot take part."""
        if self.residuals is not None:
            raise ValueError("A QuadraticForm with residuals cannot be added or scaled.")
        return [self.total, self.adjacency, None, self.class_weights]

    @property
    def has_graph_term(self) -> bool:
        """Whether `adjacency` or `residuals` is set."""
        return self.adjacency is not None or self.residuals is not None

    @property
    def has_only_class_term(self) -> bool:
        """Whether the scatter factors as FF', where F holds the c weighted class sums."""
        if self.total or self.has_graph_term or self.class_weights is None:
            return False
        return bool(np.min(self.class_weights) >= 0)

    def multiply(self, vectors: Array, labels: Array) -> Array:
        """Compute L @ vectors, for `vectors` of shape (n_samples, k) and the samples' classes."""
        product = self.total * vectors
        if (A := self.adjacency) is not None:
            product += (A @ vectors + A.T @ vectors) / 2
        if (R := self.residuals) is not None:
            product += R.T @ (R @ vectors)
        if (weights := self.class_weights) is not None:
            product += (build_indicator_matrix(labels, weights[labels]) @ vectors)[labels]
        return product

    def build_graph_matrix(self, n_samples: int) -> Sparse:
        """Build the sparse symmetric matrix (A + A') / 2 + R'R."""
        A, R = self.adjacency, self.residuals
        matrix = sparse.csr_array((n_samples, n_samples)) if A is None else (A + A.T) / 2
        return matrix if R is None else matrix + R.T @ R


TOTAL = QuadraticForm(total=1.0)
"""The form of the total scatter St = sum_i x_i x_i' of the centered samples."""


def _add_terms(a: FormTerm, b: FormTerm) -> FormTerm:
    """Add two fields of quadratic forms, treating None as zero."""
    if a is None:
        return b
    return a if b is None else a + b


def laplacian(graph: Sparse) -> QuadraticForm:
    """Build the graph Laplacian form, whose scatter is sum_ij W_ij (x_i - x_j)(x_i - x_j)'.

    Parameters:
        graph: Edge weights W, sparse (n_samples, n_samples). It need not be symmetric.

    Returns:
        The form L = D - W - W', where D has `degrees(graph)` on its diagonal.
    """
    graph = sparse.csr_array(graph)
    # Inserting the diagonal directly is several times faster than sparse arithmetic on small data.
    starts, indices = graph.indptr[:-1], np.arange(len(graph.indptr))
    data = np.insert(-2.0 * graph.data, starts, degrees(graph))
    columns = np.insert(graph.indices, starts, indices[:-1])
    return QuadraticForm(
        adjacency=sparse.csr_array((data, columns, graph.indptr + indices), graph.shape)
    )


def degrees(graph: Sparse) -> Array:
    """Compute each sample's weighted in-degree plus out-degree, sum_j (W_ij + W_ji).

    Parameters:
        graph: Edge weights W, sparse (n_samples, n_samples).

    Returns:
        Shape (n_samples,).
    """
    graph, n = sparse.csr_array(graph), graph.shape[0]
    sources = np.repeat(np.arange(n), np.diff(graph.indptr))
    return np.bincount(graph.indices, graph.data, n) + np.bincount(sources, graph.data, n)


def diagonal(weights: Array) -> QuadraticForm:
    """Build the form of the weighted scatter sum_i w_i x_i x_i'.

    Parameters:
        weights: Sample weights w, shape (n_samples,).

    Returns:
        The form L = diag(w).
    """
    return QuadraticForm(adjacency=sparse.diags_array(np.asarray(weights, float), format="csr"))


def compute_mean_degree(form: QuadraticForm) -> float:
    """Compute the mean of a graph's `degrees` from its `laplacian` form."""
    adjacency: Sparse = form.adjacency
    return float(adjacency.diagonal().mean())


def between_classes(labels: Array) -> QuadraticForm:
    """Build the form of the between-class scatter Sb = sum_k n_k m_k m_k'.

    Class k has n_k centered samples, whose mean is m_k.

    Parameters:
        labels: Class codes from 0 to n_classes - 1, shape (n_samples,).

    Returns:
        The form L = sum_k 1_k 1_k' / n_k.
    """
    return QuadraticForm(class_weights=1 / np.bincount(labels))


def within_classes(labels: Array) -> QuadraticForm:
    """Build the form of the within-class scatter Sw = sum_i (x_i - m_i)(x_i - m_i)'.

    m_i is the mean of the class of sample i.

    Parameters:
        labels: Class codes from 0 to n_classes - 1, shape (n_samples,).

    Returns:
        The form `TOTAL - between_classes(labels)`.
    """
    return TOTAL - between_classes(labels)
