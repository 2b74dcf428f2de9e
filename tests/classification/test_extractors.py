"""The feature extractors against literal versions, and their invariances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import extractors as reference

from subspan.classification.extractors import base, filter_bank
from subspan.classification.extractors.image_convolutions import ImageConvolutions
from subspan.classification.extractors.interval_quantiles import IntervalQuantiles
from subspan.classification.extractors.sequence_convolutions import SequenceConvolutions

parametrize_extractors = pytest.mark.parametrize(
    ("extractor_class", "shape"),
    [(SequenceConvolutions, (72,)), (IntervalQuantiles, (72,)), (ImageConvolutions, (8, 9, 1))],
)


def make_walks(n_features, seed=0):
    return np.random.default_rng(seed).normal(size=(10, n_features)).cumsum(axis=1)


@pytest.mark.parametrize("length", [8, 15, 300])
def test_sequence_convolutions_match_literal_version(length):
    extractor = SequenceConvolutions.from_samples(make_walks(length), (length,))
    probes = make_walks(length, seed=1)
    expected = reference.compute_sequence_convolutions(probes[3], extractor)
    np.testing.assert_allclose(extractor.transform(probes)[3], expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 11, 1), (12, 9, 3)])
def test_image_convolutions_match_literal_version(shape, monkeypatch):
    monkeypatch.setattr(filter_bank, "MAX_CHUNK_POSITIONS", 20)
    X = make_walks(np.prod(shape))
    extractor = ImageConvolutions.from_samples(X, shape)
    expected = reference.compute_image_convolutions(X[3], extractor)
    np.testing.assert_allclose(extractor.transform(X)[3], expected, atol=1e-4)


@pytest.mark.parametrize("length", [8, 15, 300])
def test_interval_quantiles_match_literal_version(length):
    X = make_walks(length)
    quantiles = np.array([reference.compute_interval_quantiles(x) for x in X])
    deviations = quantiles - np.median(quantiles, axis=0)
    expected = np.tanh(deviations / np.abs(deviations).mean(axis=0))
    actual = IntervalQuantiles.from_samples(X, (length,)).transform(X)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@parametrize_extractors
@settings(max_examples=5)
@given(exponent=st.integers(-200, 200))
def test_extractor_is_invariant_to_units(extractor_class, shape, exponent):
    X, factor = make_walks(72), 4.0**exponent
    expected = extractor_class.from_samples(X, shape).transform(X)
    actual = extractor_class.from_samples(factor * X, shape).transform(factor * X)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@parametrize_extractors
def test_extractor_is_independent_of_block_size(extractor_class, shape, monkeypatch):
    X = make_walks(72)
    extractor = extractor_class.from_samples(X, shape)
    expected = extractor.transform(X)
    monkeypatch.setattr(base, "MAX_BLOCK_SAMPLES", 1)
    np.testing.assert_allclose(extractor.transform(X), expected, atol=1e-5)


@parametrize_extractors
def test_extractor_gives_finite_features_for_constant_and_huge_values(extractor_class, shape):
    for X in make_walks(72), np.ones((5, 72)):
        extractor = extractor_class.from_samples(X, shape)
        assert np.isfinite(extractor.transform(np.vstack([0 * X, 1e100 * make_walks(72)]))).all()


def test_sequence_convolutions_count_more_than_255_patches():
    X = make_walks(2000)
    assert SequenceConvolutions.from_samples(X, (2000,)).transform(X[:1]).max() > 1500
