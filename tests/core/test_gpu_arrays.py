"""X, labels and groups on a device give the same results as NumPy arrays.

array-api-strict's mock device always runs. PyTorch and CuPy are skipped without a GPU.
"""

from functools import partial

import array_api_strict
import numpy as np
import pytest
from samples import assert_same_geometry, make_blobs

import subspan
from subspan import LDA, LMTS, NDP, AutoClassifier, SubspaceClassifier
from subspan.core import linalg, primitives
from subspan.core.matrix.dispatch import to_numpy


@pytest.fixture(params=["mock", "torch", "cupy"])
def to_device(request):
    """A function that copies a NumPy array to the device of one array library."""
    if request.param == "mock":
        return partial(array_api_strict.asarray, device=array_api_strict.Device("device1"))
    library = pytest.importorskip(request.param)
    if not library.cuda.is_available():
        pytest.skip("no GPU is available")
    return partial(library.asarray, device="cuda") if request.param == "torch" else library.asarray


@pytest.mark.parametrize(
    "model",
    [LMTS(), LMTS(ridge="paper", outliers="weight"), NDP(pca=8), LDA(kernel="rbf", n_landmarks=20)],
    ids=repr,
)
def test_fit_on_device_with_outliers_and_groups_matches_numpy(model, shape, to_device):
    X, y = make_blobs(*shape)
    X[:2] = np.random.default_rng(0).uniform(-60, 60, (2, shape[1]))
    groups = np.arange(len(y)) // 2
    expected = model.fit(X, y, groups).transform(X)
    X_device = to_device(X)
    result = model.fit(X_device, to_device(y), to_device(groups)).transform(X_device)
    assert (type(result), result.device) == (type(X_device), X_device.device)
    assert_same_geometry(to_numpy(result), expected, 1e-6)


@pytest.mark.parametrize("size", [(300, 400), (600, 260)], ids=str)
@pytest.mark.parametrize("model", [LMTS(8), LMTS(), LDA(), LMTS(8, precision="exact")], ids=repr)
def test_solver_on_device_matches_numpy(model, size, to_device, monkeypatch):
    X, y = make_blobs(*size, c=9, separation=0.5)
    expected, precision = model.fit(X, y).transform(X[:100]), model.precision_
    monkeypatch.delattr(linalg, "cholesky")  # the host's, so that the solve cannot use them
    monkeypatch.delattr(linalg, "solve_lower")
    model.fit(to_device(X), y)
    assert model.precision_ == precision
    assert_same_geometry(model.transform(X[:100]), expected, 1e-2)


def test_factorization_on_device_reports_indefinite_matrix(to_device):
    assert primitives.factorize_shifted(to_device(np.array([[1.0, 2], [2, 1]])), 0.5) is None


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_large_fit_on_device_matches_numpy_for_other_dtypes(dtype, to_device):
    X, y = make_blobs(12_000, 30)
    X = np.clip(128 + 10 * X, 0, 255).astype(dtype)
    expected = LMTS().fit_transform(X, y)
    result = to_numpy(LMTS().fit_transform(to_device(X), y))
    assert result.dtype == expected.dtype
    assert_same_geometry(result[:500], expected[:500], 1e-2)


@pytest.mark.parametrize("classifier_class", [SubspaceClassifier, AutoClassifier])
def test_classifier_fitted_on_device_matches_numpy_after_loading(
    classifier_class, to_device, tmp_path
):
    X, y = make_blobs()
    classifier_class().fit(to_device(X), to_device(y), to_device(np.arange(len(y)))).save(
        tmp_path / "model"
    )
    model = subspan.load(tmp_path / "model")
    expected = classifier_class().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(to_device(X)), expected, atol=1e-4)
    assert model.score(to_device(X), to_device(y)) > 0.95
