"""`AutoClassifier` on many samples or classes, with its limits scaled down."""

import numpy as np
import pytest
from samples import make_blobs

from subspan import AutoClassifier
from subspan.base.validation import check_weighted_samples
from subspan.classification import auto, preparation, training_data, view_screening
from subspan.classification.extractors.image_convolutions import ImageConvolutions


def make_stripes(n):
    """Generate noisy 8 x 8 images whose class is the direction of stripes of a random phase."""
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    waves = np.sin(2 * np.arange(8) + rng.uniform(0, 7, (n, 1)))
    images = np.where(y[:, None, None], waves[:, None, :], waves[:, :, None])
    return images.reshape(n, 64) + 1.5 * rng.normal(size=(n, 64)), y


@pytest.fixture
def small_pilot(monkeypatch):
    monkeypatch.setattr(view_screening, "MIN_SCREENED_SAMPLES", 300)
    monkeypatch.setattr(view_screening, "N_PILOT_SAMPLES", 200)
    monkeypatch.setattr(auto, "MIN_LEARNER_WEIGHT", 0)


@pytest.mark.usefixtures("small_pilot")
def test_screening_keeps_only_the_views_that_lower_the_loss():
    model = AutoClassifier(feature_layout=(8, 8)).fit(*make_stripes(300))
    names = {view.name for view in model.views_}
    assert "roots" not in names
    assert names & {"textures", "frequencies"}


def test_extractor_features_are_computed_in_blocks_beyond_the_landmarks(monkeypatch):
    monkeypatch.setattr(preparation, "MAX_LANDMARKS", 50)
    monkeypatch.setattr(training_data.blocks, "SIZE", 50 * 60)
    sizes, transform = [], ImageConvolutions.transform

    def record_size(self, X):
        sizes.append(len(X))
        return transform(self, X)

    monkeypatch.setattr(ImageConvolutions, "transform", record_size)
    X, y = make_stripes(240)
    samples, _ = check_weighted_samples(AutoClassifier(), X, y, None)
    data = preparation.prepare_training_data(samples, (8, 8))
    view, training = data.build_view("textures")
    assert max(sizes) == 60
    for actual, expected in zip(training.gram, view.compute_gram(X), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-2)


def test_scores_without_landmarks_match_scores_from_the_gram_matrix(monkeypatch):
    monkeypatch.setattr(auto, "MIN_LEARNER_WEIGHT", 0)
    X, y = make_stripes(60)
    view = AutoClassifier(feature_layout=(8, 8)).fit(X[:40], y[:40]).views_[1]
    actual, expected = (
        view.compute_scores(X[40:]),
        view.compute_scores(X[40:], view.compute_gram(X[40:])),
    )
    assert list(actual) == ["linear", "nearest"]
    for kind, scores in actual.items():
        np.testing.assert_allclose(scores, expected[kind], atol=1e-6)


def test_fewer_samples_are_tested_with_many_classes(monkeypatch):
    monkeypatch.setattr(training_data, "MAX_SCORES", 3000)
    monkeypatch.setattr(training_data, "MIN_TEST_SAMPLES", 10)
    model = AutoClassifier().fit(*make_blobs(150, 6, c=50, separation=4))
    assert len(model.out_of_fold_.indices) == 60
    assert model.held_out_accuracy_ > 0.8
