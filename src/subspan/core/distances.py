"""Euclidean distances from inner products."""

from subspan.core.arrays import Array


def compute_squared_distances(inner: Array, row_norms: Array, column_norms: Array) -> Array:
    """Compute |x - y|^2 = |x|^2 + |y|^2 - 2 x . y. Rounding can make a result slightly negative.

    Parameters:
        inner: The inner products x . y, of any shape.
        row_norms: The squared norms |x|^2.
        column_norms: The squared norms |y|^2. The two must broadcast to the shape of `inner`.

    Returns:
        A new array with the shape of `inner`.
    """
    # Halving is exact, and saves a temporary array of the size of `inner`.
    squared = row_norms / 2 + column_norms / 2
    squared -= inner
    squared *= 2
    return squared
