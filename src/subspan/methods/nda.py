"""Nonparametric discriminant analysis (Fukunaga 1990), as eqs. 5 to 7 of the LMTS paper give it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from subspan.core.arrays import Array, compute_squared_norms
from subspan.core.distances import compute_squared_distances
from subspan.core.forms import QuadraticForm, within_classes
from subspan.core.graphs import compute_norm_fractions, directed
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import GraphRatio


@dataclass(repr=False, eq=False, kw_only=True)
class NDA(GraphRatio):
    """Nonparametric discriminant analysis: S_B v = lambda (Sw + delta I) v, with a local S_B.

    S_B is the sum of w_i (x_i - m_i)(x_i - m_i)' (eq. 5 of the LMTS paper), where m_i is the mean
    of the nearest neighbors of x_i in other classes (eq. 6). Sw is the within-class scatter matrix.

    Parameters:
        n_between: Number of other-class neighbors in that mean.
        power: The exponent beta in the weights w_i (eq. 7), which favor samples near a boundary.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import NDA
        >>> X, y = load_wine(return_X_y=True)
        >>> NDA(2, n_between=5).fit_transform(X, y).shape
        (178, 2)
    """

    n_between: int = 8
    power: float = 2

    def forms(self, span: Span) -> FormPair:
        """Return the weighted form of offsets to local other-class means, and the form of Sw."""
        neighbors = span.neighbors(0, self.n_between)[1]
        averaging = neighbors.found / neighbors.found.sum(axis=1, keepdims=True)
        offsets = sparse.eye_array(len(averaging)) - directed(neighbors, averaging)  # eq. 6

        to_local_mean = span.map_local_grams(neighbors.rows, _compute_mean_square_norms, averaging)
        distances = _compute_centroid_distances(span), to_local_mean
        smaller, larger = np.minimum(*distances), np.maximum(*distances)
        weights = compute_norm_fractions(span, smaller, larger, self.power)  # eq. 7
        residuals = (sparse.diags_array(np.sqrt(weights)) @ offsets).tocsr()  # eq. 5
        return QuadraticForm(residuals=residuals), within_classes(span.labels)


def _compute_mean_square_norms(grams: Array, weights: Array) -> Array:
    """Compute w'Gw, the squared norm of a weighted mean of neighbor offsets, for each sample."""
    return np.einsum("ijk,ij,ik->i", grams, weights, weights)


def _compute_centroid_distances(span: Span) -> Array:
    """Compute the squared distance from each sample to the centroid of its class."""
    means, labels = span.class_sums / span.counts[:, None], span.labels
    inner = span.map_blocks(
        means.T, lambda block, y: block[np.arange(len(y)), y], labels, width=span.n_classes
    )
    mean_norms = compute_squared_norms(means)[labels]
    return compute_squared_distances(inner, span.squared_norms, mean_norms)
