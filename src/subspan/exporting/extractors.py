"""Translation of the feature extractors to ONNX, with the sample axis first."""

import math
from functools import singledispatch

import numpy as np

from subspan.classification.extractors.base import FeatureExtractor, Shape
from subspan.classification.extractors.filter_bank import MAX_STANDARDIZED_VALUE, FilterBank
from subspan.classification.extractors.image_convolutions import (
    MIN_POOLED_RESPONSE,
    ImageConvolutions,
)
from subspan.classification.extractors.interval_quantiles import (
    SLOPE_WINDOW,
    IntervalQuantiles,
    iter_interval_levels,
)
from subspan.classification.extractors.sequence_convolutions import SequenceConvolutions
from subspan.exporting.graph import OnnxTensor


@singledispatch
def translate_extractor(extractor: FeatureExtractor, X: OnnxTensor, d: int) -> OnnxTensor:
    """Translate `extractor.transform` to ONNX, for X with d features."""
    raise NotImplementedError(type(extractor).__name__)


@translate_extractor.register
def _translate_sequence_convolutions(
    extractor: SequenceConvolutions, X: OnnxTensor, d: int
) -> OnnxTensor:
    """Translate the pooled responses of a sequence."""
    X, features = _standardize_samples(X, extractor.scale), []
    signals = X, compute_differences(X)
    for filters, order, biases in extractor.banks:
        responses = _compute_responses(filters, signals[order], (d - order,))
        features.append(responses.apply_op("ReduceMax", [1], keepdims=0))
        features += [(responses > bias).apply_op("ReduceSum", [1], keepdims=0) for bias in biases]
    return _concatenate_columns(features)


@translate_extractor.register
def _translate_image_convolutions(
    extractor: ImageConvolutions, X: OnnxTensor, d: int
) -> OnnxTensor:
    """Translate the pooled responses of an image."""
    X, means = _standardize_samples(X, extractor.scale), []
    for bank in extractor.banks:
        weights = X.graph.add_constant(extractor.build_pooling_matrix(bank))
        means.append(weights @ _compute_responses(bank, X, extractor.shape).clip_min(0))
    return (_concatenate_columns(means) + MIN_POOLED_RESPONSE).sqrt()


@translate_extractor.register
def _translate_interval_quantiles(
    extractor: IntervalQuantiles, X: OnnxTensor, d: int
) -> OnnxTensor:
    """Translate the bounded quantiles of each interval."""
    slopes, features = compute_differences(X), []
    representations = [
        (X, d),
        (_smooth_signal(slopes, (d - 1,), SLOPE_WINDOW), d - 1),
        (compute_differences(slopes), d - 2),
        (compute_sqrt_fft_magnitude(X), d // 2 + 1),
    ]
    for values, size in representations:
        for starts, length, ranks in iter_interval_levels(size):
            intervals = values.gather_columns(starts[:, None] + np.arange(length))
            quantiles = intervals.apply_op("TopK", [length], largest=0)
            is_centered = np.arange(len(ranks)) % 2.0
            selected = quantiles.apply_op("Gather", ranks, axis=2)
            features.append(selected - intervals.mean() * is_centered)
    return ((_concatenate_columns(features) - extractor.centers) / extractor.scales).tanh()


def compute_differences(X: OnnxTensor) -> OnnxTensor:
    """Compute the first differences along each row."""
    return X.slice_columns(1) - X.slice_columns(0, -1)


def compute_sqrt_fft_magnitude(X: OnnxTensor) -> OnnxTensor:
    """Compute the square root of each row's FFT magnitudes."""
    spectrum = X.apply_op("Unsqueeze", [2]).apply_op("DFT", axis=1, onesided=1)
    return spectrum.compute_squared_norms().apply_op("Squeeze", [2]).sqrt().sqrt()


def _concatenate_columns(tensors: list[OnnxTensor]) -> OnnxTensor:
    """Flatten each tensor after its sample axis, and concatenate the results."""
    first, *others = (tensor.apply_op("Flatten") for tensor in tensors)
    return first.apply_op("Concat", *others, axis=1)


def _standardize_samples(X: OnnxTensor, scale: float) -> OnnxTensor:
    """Translate the arithmetic of `build_signal`."""
    standardized = ((X - X.mean()) / scale).clip_min(-MAX_STANDARDIZED_VALUE)
    return standardized.apply_op("Min", MAX_STANDARDIZED_VALUE)


def _smooth_signal(X: OnnxTensor, shape: Shape, width: int) -> OnnxTensor:
    """Translate SciPy's `uniform_filter` with repeated borders, for samples of `shape`."""
    values = X.apply_op("Reshape", [0, *shape])
    for axis, size in enumerate(shape[:2], 1):
        indices = np.clip(np.arange(size + width) - width // 2 - 1, 0, size - 1)
        sums = values.apply_op("Gather", indices, axis=axis).apply_op("CumSum", np.array(axis))
        upper, lower = (sums.apply_op("Slice", [i], [i + size], [axis]) for i in (width, 0))
        values = (upper - lower) / width
    return values.apply_op("Reshape", [0, math.prod(shape)])


def _compute_responses(bank: FilterBank, X: OnnxTensor, shape: Shape) -> OnnxTensor:
    """Translate `FilterBank.iter_responses`, to shape (n_samples, n_patches, n_kernels)."""
    values, indices = _smooth_signal(X, shape, bank.dilation), bank.get_patch_indices(shape).T
    patches = values.gather_columns(indices)
    patches = patches - patches.apply_op("Gather", [indices.shape[1] // 2], axis=2)
    if bank.contrast_floor:
        patches = patches / (patches.compute_squared_norms().sqrt() + bank.contrast_floor)
    return patches @ bank.kernels
