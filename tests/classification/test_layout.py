"""How `AutoClassifier` decides whether its features are a sequence or an image."""

import numpy as np
import pandas as pd
import pytest
from samples import make_blobs
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from subspan import AutoClassifier, LabelAudit, load
from subspan.base.state import serialize_model
from subspan.classification.layout import resolve_shape
from subspan.exceptions import InvalidParameterError, ModelFileError


def detect_shape(X, y=None):
    indices = np.arange(len(X))
    return resolve_shape("auto", X, indices % 2 if y is None else y, indices, indices)


def make_patterns_in_noise(n, seed=0):
    """Generate white noise with one short pattern of the sample's class, at a random position."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    X, patterns = rng.normal(size=(n, 200)), 3 * np.array([[1, 1, 0, -1, -1], [1, -1, 0, 1, -1]])
    for x, label in zip(X, y, strict=True):
        start = rng.integers(195)
        x[start : start + 5] += patterns[label]
    return X, y


def test_auto_classifier_finds_pattern_in_white_noise():
    X, y = make_patterns_in_noise(300)
    model = AutoClassifier().fit(X[:80], y[:80])
    assert model.feature_layout_ == "sequence"
    assert model.score(X[80:], y[80:]) > 0.85


def test_short_series_is_detected_by_held_out_evidence():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    X = rng.random((120, 3, 5))
    X[np.arange(120), y] = rng.random((120, 1)) + 0.1 * rng.normal(size=(120, 5)).cumsum(axis=1)
    assert detect_shape(X.reshape(120, 15), y) == (15,)


@pytest.mark.parametrize("separation", [0, 1])
def test_independent_features_are_rarely_taken_for_a_sequence(separation):
    shapes = [detect_shape(*make_blobs(60, 30, separation=separation, seed=i)) for i in range(10)]
    assert shapes.count(()) >= 9


@pytest.mark.parametrize("shape", [(12, 20, 1), (16, 10, 3)])
def test_image_shape_is_detected_from_flat_samples(shape):
    images = gaussian_filter(np.random.default_rng(0).normal(size=(50, *shape)), (0, 2, 2, 0))
    assert detect_shape(images.reshape(50, -1)) == shape


def test_periodic_sequence_is_no_image():
    rng = np.random.default_rng(0)
    X = np.sin(np.arange(400) * np.pi / 10 + rng.uniform(0, 7, (50, 1)))
    assert detect_shape(X + 0.2 * rng.normal(size=X.shape)) == (400,)


def test_image_view_improves_accuracy_and_round_trips(tmp_path):
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = X[:1200:12], X[1200:], y[:1200:12], y[1200:]
    model = AutoClassifier(feature_layout=(8, 8)).fit(X_train, y_train)
    unordered = AutoClassifier(feature_layout="unordered").fit(X_train, y_train)
    assert model.feature_layout_ == (8, 8, 1)
    assert model.score(X_test, y_test) > unordered.score(X_test, y_test)
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict_proba(X_test), model.predict_proba(X_test), atol=1e-9)


@pytest.mark.parametrize("key", ["dilation", "kernels"])
def test_corrupt_extractor_state_raises(key):
    state = serialize_model(AutoClassifier(None, "sequence").fit(*make_patterns_in_noise(40)))
    [view] = [view for view in state["fitted"]["views"] if view["name"] == "convolutions"]
    view["extractor"]["banks"][0][key] = 10**8 if key == "dilation" else np.ones((3, 24))
    with pytest.raises(ModelFileError):
        AutoClassifier._from_state(state)


def test_order_of_named_features_changes_nothing():
    X, y = make_blobs(80, 26, separation=0.5)
    names = [f"lipid_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    frame = pd.DataFrame(X.cumsum(axis=1), columns=names)
    shuffled = frame.sample(frac=1, axis=1, random_state=0)
    expected, actual = (
        AutoClassifier().fit(f[:40], y[:40]).predict_proba(f) for f in (frame, shuffled)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert AutoClassifier(feature_layout="sequence").fit(frame, y).feature_layout_ == "sequence"


@pytest.mark.parametrize("estimator_class", [AutoClassifier, LabelAudit])
@pytest.mark.parametrize("layout", ["image", (5, 5), (0, 3), [20], True])
def test_invalid_feature_layout_raises(estimator_class, layout):
    with pytest.raises(InvalidParameterError, match="feature_layout"):
        estimator_class(feature_layout=layout).fit(*make_blobs(30, 20))
