"""One Gram matrix for a whole comparison.

Coordinates in the span of all samples preserve every distance and use no label, so nothing leaks
from the probes. A rotation-invariant method gives the same result on them, with n columns instead
of d. Each method declares that invariance through `for_shared_gram`.
"""

import numpy as np

from subspan.core.arrays import Array
from subspan.core.feature_weights import is_badly_scaled
from subspan.core.matrix import DataMatrix, Moments
from subspan.core.span import build_span
from subspan.core.training_set import TrainingSet
from subspan.evaluation.catalog import MethodsByTitle

MAX_GRAM_SAMPLES = 4000  # above this, the O(n^3) factorization costs more than it saves
MIN_FEATURES_PER_SAMPLE = 1.5  # below this, n columns instead of d save too little


def compute_gram_coordinates(
    matrix: DataMatrix, moments: Moments, methods: MethodsByTitle, metric: str, gram_cost: int
) -> tuple[Array | None, MethodsByTitle]:
    """Compute the samples' coordinates in their own span, and select the methods that can use them.

    `gram_cost` is the sum of n_train^2 over all fits of one method. The result is (None, {}) if
    the coordinates would save no time.
    """
    n, d = matrix.shape
    if n > MAX_GRAM_SAMPLES or d < MIN_FEATURES_PER_SAMPLE * n or is_badly_scaled(moments):
        return None, {}
    if gram_cost * len(_select_gram_methods(methods, metric, independent=True)) < n * n:
        return None, {}
    span = build_span(TrainingSet.from_matrix(matrix, np.zeros(n, np.intp)), moments)
    independent = span.rank == n - 1
    return span.take_samples(np.arange(n)), _select_gram_methods(methods, metric, independent)


def _select_gram_methods(methods: MethodsByTitle, metric: str, independent: bool) -> MethodsByTitle:
    """Return the methods that give the same result on Gram coordinates, configured for them."""
    selected: MethodsByTitle = {}
    for title, method in methods.items():
        if method is None:
            if metric == "euclidean":  # the coordinates are centered, which changes angles
                selected[title] = None
        elif hasattr(method, "for_shared_gram") and (copy := method.for_shared_gram(independent)):
            selected[title] = copy
    return selected
