"""Local Fisher discriminant analysis (Sugiyama 2007)."""

from dataclasses import dataclass

import numpy as np

from subspan.core.arrays import Array
from subspan.core.forms import QuadraticForm, diagonal, laplacian
from subspan.core.graphs import directed, get_max_within_neighbors, undirected
from subspan.core.neighbors import Neighbors
from subspan.core.span import Span
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import GraphRatio


@dataclass(repr=False, eq=False, kw_only=True)
class LFDA(GraphRatio):
    """Local Fisher discriminant analysis: LDA with same-class pairs weighted by an affinity H.

    Both scatter matrices are sums of w_ij (x_i - x_j)(x_i - x_j)' over pairs of the n samples. In
    a class of size m, a pair has the within-class weight H / m and the between-class weight
    H (1/n - 1/m). A pair from different classes has the between-class weight 1/n.

    Parameters:
        n_within: The rank of the same-class neighbor whose distance is the local scale s_i.
        affinity: "local" for H = exp(-d_ij^2 / (s_i s_j)), or "uniform" for H = 1, which is LDA.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import LFDA
        >>> X, y = load_wine(return_X_y=True)
        >>> LFDA(2, n_within=5).fit_transform(X, y).shape
        (178, 2)
    """

    n_within: int = 7
    affinity: str = "local"

    def forms(self, span: Span) -> FormPair:
        """Return the between-class and within-class forms, weighted by the local affinity."""
        neighbors = span.neighbors(max(get_max_within_neighbors(span), self.n_within), 0)[0]
        n, m = len(span.labels), span.counts[span.labels][:, None]
        affinity = self._compute_affinity(neighbors)
        within = laplacian(undirected(directed(neighbors, affinity / m)))
        same_class = laplacian(undirected(directed(neighbors, affinity * (1 / m - 1 / n))))
        class_term = QuadraticForm(class_weights=np.full(span.n_classes, 1 / n))
        other_class = diagonal(1 - m[:, 0] / n) + class_term  # all such pairs, with weight 1/n
        return other_class - same_class, within

    def _compute_affinity(self, neighbors: Neighbors) -> Array:
        """Compute the affinity H of each sample to each same-class neighbor, by local scaling."""
        squared = np.where(neighbors.found, neighbors.distances, 0)
        if self.affinity == "uniform":
            return np.ones(squared.shape)
        scales = np.sqrt(squared[:, : self.n_within].max(axis=1, initial=0))
        widths = scales[:, None] * scales[neighbors.rows]
        heat = np.exp(-squared / np.where(widths > 0, widths, 1))
        return np.where(widths > 0, heat, squared == 0)
