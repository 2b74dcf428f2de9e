"""Training augmentation, and the projection of flip-invariant features."""

from dataclasses import replace

import numpy as np
import pytest
from samples import DATA, assert_same_geometry, make_faces, needs_data

from subspan import LDA, LMTS, FaceRecognizer
from subspan.data import read_dataset
from subspan.faces.features import gabor_descriptor
from subspan.faces.features.config import DEFAULT_CONFIG
from subspan.faces.features.extractor import FeatureExtractor
from subspan.faces.training import fit_custom_projection, fit_default_projection

IMAGES, NAMES = make_faces(8, 3)
THUMBNAILS = np.array([gabor_descriptor.make_thumbnail(image) for image in IMAGES])
IDENTITIES = np.unique(NAMES, return_inverse=True)[1]
# With every pixel sampled, the grid is symmetric under a flip.
CONFIGS = [replace(DEFAULT_CONFIG, strides=(1, 1), cells_per_side=cells) for cells in (6, 5)]


@pytest.mark.parametrize("config", CONFIGS)
def test_flip_permutation_matches_features_of_flipped_image(config):
    expected = gabor_descriptor.extract_gabor_features(THUMBNAILS[:, :, ::-1], config=config)[:, 0]
    actual = FeatureExtractor(config=config).extract_gallery_views(THUMBNAILS)[:, 1]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_refilters_flips_extracts_features_of_flipped_image():
    extractor = FeatureExtractor(config=replace(DEFAULT_CONFIG, refilters_flips=True))
    expected = gabor_descriptor.extract_gabor_features(THUMBNAILS[:, :, ::-1])
    np.testing.assert_array_equal(extractor.extract_gallery_views(THUMBNAILS)[:, 1:], expected)


def test_default_projection_equals_lmts_on_flip_averaged_features():
    extractor = FeatureExtractor(config=replace(CONFIGS[0], min_components=20))
    features, _, _ = extractor.extract_feature_sets(THUMBNAILS)
    X, y = features.reshape(-1, features.shape[2]), np.repeat(IDENTITIES, features.shape[1])
    means = extractor.add_flips_by_permutation(X[:, None]).mean(axis=1)
    # Each value occurs twice in a sample, which doubles both the scatter and the ridge.
    lmts = LMTS(20, **DEFAULT_CONFIG.lmts_params).fit(means, y)
    projection = fit_default_projection(extractor, features, IDENTITIES)
    assert_same_geometry(
        (X - projection.mean) @ projection.components.T, lmts.transform(means), 1e-3
    )


@pytest.mark.parametrize("config", CONFIGS)
def test_default_projection_is_flip_invariant(config):
    extractor = FeatureExtractor(config=config)
    training, references, _ = extractor.extract_feature_sets(THUMBNAILS)
    embeddings = fit_default_projection(extractor, training, IDENTITIES).embed_features(references)
    np.testing.assert_allclose(embeddings[:, 0], embeddings[:, 1], atol=1e-4)


@needs_data
def test_predict_is_accurate_on_imbalanced_gallery():
    data, rng = read_dataset(DATA / "matlab" / "YaleB_32x32.mat"), np.random.default_rng(0)
    images, accuracies = np.array([data.picture(sample) for sample in data.X]), []
    for labels in rng.permutation(np.unique(data.y))[:30].reshape(3, 10):
        groups = [rng.permutation(np.flatnonzero(data.y == label)) for label in labels]
        train = np.concatenate([indices[: 40 if i < 4 else 2] for i, indices in enumerate(groups)])
        probes = np.concatenate([indices[2:] for indices in groups[4:]])
        model = FaceRecognizer().fit(images[train], data.y[train])
        accuracies.append(np.mean(model.predict(images[probes]) == data.y[probes]))
    assert np.mean(accuracies) > 0.87


def test_custom_projection_trains_on_flipped_features():
    extractor = FeatureExtractor(config=CONFIGS[0])
    training, _, _ = extractor.extract_feature_sets(THUMBNAILS)
    projection = fit_custom_projection(LDA(), extractor, training, IDENTITIES, is_subset=False)
    flipped = projection.mean[gabor_descriptor.get_flip_permutation(extractor.config)]
    np.testing.assert_allclose(projection.mean, flipped, atol=1e-6)


@pytest.mark.parametrize(
    ("target", "max_samples", "n_views"),
    [(1600, 4200, 6), (120, 4200, 5), (24, 4200, 4), (1600, 72, 3), (1600, 48, 2), (1600, 10, 1)],
)
def test_augmentation_decreases_with_gallery_size(target, max_samples, n_views, monkeypatch):
    monkeypatch.setattr("subspan.faces.features.extractor.TARGET_SAMPLE_COUNT", target)
    extractor = FeatureExtractor(config=replace(CONFIGS[0], max_augmented_samples=max_samples))
    training, references, probes = extractor.extract_feature_sets(THUMBNAILS)
    assert training.shape[:2] == (24, n_views)
    assert len(np.unique(training[0], axis=0)) == n_views
    np.testing.assert_allclose(references, extractor.extract_gallery_views(THUMBNAILS), atol=1e-6)
    np.testing.assert_allclose(probes, extractor.extract_probe_views(THUMBNAILS), atol=1e-6)
