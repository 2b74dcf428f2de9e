"""Generated data, and comparisons that several test files share."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial.distance import cdist, pdist

import subspan
from subspan.core.matrix import DataMatrix
from subspan.core.span import build_span
from subspan.core.training_set import TrainingSet

DATA = Path(os.environ.get("SUBSPAN_DATA", "no-data")).resolve()
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="SUBSPAN_DATA names no directory")

SHAPES = {"wide": (40, 70), "tall": (80, 12)}


def get_exported_methods():
    from subspan.methods.base import Subspace

    exported = [getattr(subspan, name) for name in subspan.__all__]
    return [cls for cls in exported if isinstance(cls, type) and issubclass(cls, Subspace)]


def make_span(X, y, search="exact"):
    return build_span(
        TrainingSet.from_matrix(DataMatrix(X), y), DataMatrix(X).compute_moments(y), None, search
    )


def make_blobs(n=60, d=10, c=4, separation=1.5, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % c
    return separation * rng.normal(size=(c, d))[y] + rng.normal(size=(n, d)), y


def make_train_test(n, d, c=4, separation=1.5, seed=0):
    X, y = make_blobs(2 * n, d, c, separation, seed)
    return X[:n], y[:n], X[n:], y[n:]


def predict_nearest(model, X, y, probes):
    return np.asarray(y)[cdist(model.transform(probes), model.transform(X)).argmin(axis=1)]


def assert_same_geometry(a, b, tolerance=1e-7):
    """Assert equal pairwise distances, which signs and rotations of components preserve."""
    a, b = pdist(np.asarray(a, float)), pdist(np.asarray(b, float))
    np.testing.assert_allclose(a, b, atol=tolerance * b.max())


def assert_equal_up_to_sign(a, b, tolerance=1e-7):
    """Assert that two matrices are equal up to the sign of each row."""
    signs = np.sign(np.sum(a * b, axis=1, keepdims=True))
    np.testing.assert_allclose(a * signs, b, atol=tolerance * np.abs(b).max())


def make_faces(people=8, each=6, size=(48, 40), seed=0):
    """Generate one smooth random pattern for each person, under changing light and noise."""
    rng = np.random.default_rng(seed)
    patterns = ndimage.gaussian_filter(rng.normal(size=(people, *size)), (0, 1.5, 1.5))
    images = np.repeat(patterns / patterns.std(), each, axis=0)
    images += 1.2 * ndimage.gaussian_filter(rng.normal(size=images.shape), (0, 1, 1))
    images = (128 + 30 * images) * rng.uniform(0.6, 1, (len(images), 1, 1))
    return images.clip(0, 255).astype(np.uint8), np.repeat([f"p{i}" for i in range(people)], each)


def write_image_directory(directory, images, names):
    paths = [directory / name / f"{i}.png" for i, name in enumerate(names)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


def make_photo(faces, seed=0, size=(480, 640)):
    """Paste shifted, scaled and rotated faces on a background; return it and their centers."""
    rng, centers = np.random.default_rng(seed), []
    clouds = ndimage.gaussian_filter(rng.normal(size=size), 12)
    photo = Image.fromarray((100 + 25 * clouds / clouds.std()).clip(0, 255).astype(np.uint8))
    for i, face in enumerate(faces):
        scale = rng.uniform(0.9, 1.8)
        patch = Image.fromarray(face).resize((round(92 * scale), round(112 * scale))).convert("LA")
        patch = patch.rotate(rng.uniform(-20, 20), Image.Resampling.BICUBIC, expand=True)
        x, y = (
            size[1] * (i + 0.5) / len(faces) + rng.uniform(-40, 40),
            size[0] / 2 + rng.uniform(-90, 90),
        )
        photo.paste(patch, (round(x - patch.width / 2), round(y - patch.height / 2)), patch)
        centers.append((x, y))
    return np.asarray(photo), centers


def assert_states_match(actual, expected):
    """Assert that stored states are equal, but for the float32 rounding of another batch."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_states_match(*pair)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)
    else:
        np.testing.assert_equal(actual, expected)
