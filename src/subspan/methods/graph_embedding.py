"""Graph embedding with user-defined graphs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from subspan.base.state import Saveable
from subspan.core.arrays import ArrayLike, Sparse
from subspan.core.forms import between_classes, laplacian, within_classes
from subspan.core.span import Span
from subspan.core.training_set import TrainingSet
from subspan.exceptions import InvalidParameterError, reraise_as
from subspan.methods.base import LinearMap
from subspan.methods.base.fit_steps import FormPair
from subspan.methods.ratio import Ratio

type GraphSpec = ArrayLike | Callable[[ArrayLike, ArrayLike], ArrayLike] | None


@dataclass(repr=False, eq=False, kw_only=True)
class GraphEmbedding(Ratio):
    """Graph embedding: S(between) v = lambda (S(within) + delta I) v, for any two graphs.

    S(G) is the sum of G[i, j] (x_i - x_j)(x_i - x_j)'. A symmetric matrix counts each pair twice.

    Parameters:
        between: The graph whose scatter is maximized: a sparse or dense matrix of weights, shape
            (n_samples, n_samples), or a function of the training X and y that returns one, which
            also works under cross-validation. None uses LDA's between-class scatter.
        within: The graph whose scatter is minimized, in the same format. None uses LDA's
            within-class scatter.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from subspan import GraphEmbedding
        >>> X, y = load_wine(return_X_y=True)
        >>> model = GraphEmbedding(2, within=lambda X, y: y[:, None] == y)
        >>> model.fit_transform(X, y).shape
        (178, 2)
    """

    between: GraphSpec = None
    within: GraphSpec = None

    def forms(self, span: Span) -> FormPair:
        """Return the Laplacians of the `between` and `within` graphs, or LDA's form for None."""
        between, within = between_classes(span.labels), within_classes(span.labels)
        if self.between is not None:
            between = laplacian(_resolve_graph(self.between, "between", span.training_set))
        if self.within is not None:
            within = laplacian(_resolve_graph(self.within, "within", span.training_set))
        return between, within

    def _needs_features(self, independent: bool) -> bool:
        """Return True, since a callable may build its graph from the original features."""
        return True

    def _to_serializable(self) -> Saveable:
        """Return the object to save: a `LinearMap` if either graph is set, or else this model."""
        # A callable is code, and a matrix would reveal the training labels.
        if (self.between is not None or self.within is not None) and self.is_plain_map:
            return LinearMap.from_method(self)
        return super()._to_serializable()


def _resolve_graph(spec: GraphSpec, name: str, training: TrainingSet) -> Sparse:
    """Evaluate and validate the graph parameter `name`, and restrict it to the included samples."""
    n, original = len(training.included_mask), training.original_input
    with reraise_as(InvalidParameterError):
        matrix = spec(original.X, original.y) if callable(spec) else spec
        graph = sparse.csr_array(matrix, dtype=float)
    if graph.shape != (n, n):
        raise InvalidParameterError(f"The {name} graph has shape {graph.shape}; expected {(n, n)}.")
    if not (np.isfinite(graph.data) & (graph.data >= 0)).all():
        raise InvalidParameterError(f"The {name} graph must have finite, non-negative weights.")
    indices = np.flatnonzero(training.included_mask)
    return graph[indices][:, indices]
