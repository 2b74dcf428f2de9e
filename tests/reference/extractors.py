"""Slow, literal versions of the feature extractors, for one sample at a time."""

import numpy as np


def smooth_sequence(values, width):
    """Average each window of `width` values along the first axis, repeating the ends."""
    last = len(values) - 1
    windows = (
        [min(max(i - width // 2 + j, 0), last) for j in range(width)] for i in range(last + 1)
    )
    return np.array([np.mean(values[window], axis=0) for window in windows])


def compute_patch_responses(patch, bank):
    patch = patch - patch[len(patch) // 2]
    if bank.contrast_floor:
        patch = patch / (np.linalg.norm(patch) + bank.contrast_floor)
    return patch @ bank.kernels


def compute_sequence_convolutions(x, extractor):
    features = []
    for bank, order, biases in extractor.banks:
        values = smooth_sequence(np.diff(x / extractor.scale, order), bank.dilation)
        responses = []
        margin = 0 if bank.is_padded else 4 * bank.dilation
        for center in range(margin, len(values) - margin, bank.stride):
            taps = [min(max(center + j * bank.dilation, 0), len(values) - 1) for j in range(-4, 5)]
            responses.append(compute_patch_responses(values[taps], bank))
        features += [np.max(responses, axis=0), *(np.sum(responses > b, axis=0) for b in biases)]
    return np.concatenate(features)


def compute_image_convolutions(x, extractor):
    (height, width, _), features = extractor.shape, []
    for bank in extractor.banks:
        image = smooth_sequence(x.reshape(extractor.shape) / extractor.scale, bank.dilation)
        image = smooth_sequence(image.swapaxes(0, 1), bank.dilation).swapaxes(0, 1)
        rows, columns = range(0, height, bank.stride), range(0, width, bank.stride)
        responses, offsets = {}, bank.dilation * np.array([-1, 0, 1])
        for i, row in enumerate(rows):
            for j, column in enumerate(columns):
                taps = np.ix_(
                    (row + offsets).clip(0, height - 1), (column + offsets).clip(0, width - 1)
                )
                position = 4 * (i + 0.5) / len(rows) - 0.5, 4 * (j + 0.5) / len(columns) - 0.5
                responses[position] = compute_patch_responses(image[taps].ravel(), bank).clip(0)
        for a, b in np.ndindex(4, 4):
            weights = [max(1 - abs(u - a), 0) * max(1 - abs(v - b), 0) for u, v in responses]
            features.append(np.average(list(responses.values()), axis=0, weights=weights))
    return np.sqrt(np.concatenate(features) + 1e-4)


def compute_interval_quantiles(x):
    features = []
    for values in x, smooth_sequence(np.diff(x), 5), np.diff(x, 2), np.abs(np.fft.rfft(x)) ** 0.5:
        for level in range(6):
            if length := len(values) // 2**level:
                count = min(1 + (length - 1) // 4, 16)
                ranks = np.linspace(0, length - 1, count) if count > 1 else [length // 2]
                for start in np.linspace(0, len(values) - length, 2 * 2**level - 1):
                    interval = sorted(values[round(start) : round(start) + length])
                    for k, rank in enumerate(ranks):
                        features.append(interval[round(rank)] - k % 2 * np.mean(interval))
    return np.array(features)
