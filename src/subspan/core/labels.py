"""Encoding of class labels and groups as integer codes, and operations on those codes."""

import numpy as np

from subspan.core.arrays import Array, ArrayLike, Sparse
from subspan.exceptions import InvalidDataError, reraise_as


def to_label_array(labels: ArrayLike) -> Array:
    """Convert labels to a NumPy array without changing any value. A masked label becomes None."""
    if np.ma.is_masked(labels):
        return np.where(labels.mask, np.array(None), labels.data.astype(object))
    with reraise_as(InvalidDataError):  # ragged lists
        array = np.asarray(labels)
    if not isinstance(labels, list | tuple):
        return array
    # NumPy coerces [1, "a"] to strings, and [2**63, 1] to floats.
    is_coerced = array.dtype.kind in "Uf" and array.ndim == 1 and array.tolist() != list(labels)
    return np.fromiter(labels, dtype=object) if is_coerced else array


def encode_labels(labels: Array) -> tuple[Array, Array]:
    """Return the sorted unique labels and each sample's class code. Reject continuous labels."""
    classes, codes = _factorize_values(labels, "label")
    for code, label in enumerate(classes.tolist() if classes.dtype.kind in "fO" else []):
        if isinstance(label, float) and not label.is_integer():
            raise InvalidDataError(
                f"Unknown label type: continuous. Sample {np.argmax(codes == code)} has the label "
                f"{label}, but class labels must be integers or strings."
            )
    return classes, codes


def encode_groups(groups: ArrayLike, n_samples: int) -> Array | None:
    """Validate group identifiers of any type and return their integer codes, or None for None."""
    if groups is None:
        return None
    values = to_label_array(groups)
    if values.size != n_samples or len(values) != n_samples:
        raise InvalidDataError(f"'groups' must have shape ({n_samples},). Got {values.shape}.")
    return _factorize_values(values.ravel(), "group")[1]


def _factorize_values(values: Array, noun: str) -> tuple[Array, Array]:
    """Return the sorted unique values and their codes. Reject missing values and mixed types.

    `noun` names the values in error messages.
    """
    for index, value in enumerate(values.tolist() if values.dtype.kind in "fOmM" else []):
        if value is None or str(value) == "<NA>" or value != value:
            problem = f"The {noun} of sample {index} is missing ({values[index]})."
            raise InvalidDataError(f"{problem} Fill it in, or drop the sample.")
    try:
        return np.unique(values, return_inverse=True)
    except TypeError:
        types = " and ".join(sorted({type(value).__name__ for value in values}))
        raise InvalidDataError(f"The {noun}s mix {types}. Use only strings or numbers.") from None


def build_indicator_matrix(labels: Array, weights: Array | None = None) -> Sparse:
    """Build the sparse class indicator matrix, whose product with X gives the class sums.

    Parameters:
        labels: Class codes, shape (n_samples,).
        weights: Sample weights, shape (n_samples,). The default is 1.

    Returns:
        Shape (n_classes, n_samples), with weights[i] at (labels[i], i).
    """
    from scipy import sparse  # deferred, so that a saved recognizer starts faster

    n = len(labels)
    values = np.ones(n) if weights is None else weights.astype(np.float64)
    return sparse.csc_array((values, labels, np.arange(n + 1)), (labels.max() + 1, n))


def split_indices_by_label(codes: Array) -> list[Array]:
    """Return the sorted sample indices of each code that occurs, in ascending code order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def count_groups_per_class(labels: Array, groups: Array) -> Array:
    """Count the distinct group codes among the samples of each class."""
    n_classes = labels.max(initial=0) + 1
    return np.bincount(np.unique(groups * n_classes + labels) % n_classes)
