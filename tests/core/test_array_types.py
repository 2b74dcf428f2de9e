"""Sparse, memory-make_memmap, Dask and array API input give the same fit as a NumPy array."""

import ast
import tracemalloc
from pathlib import Path

import array_api_strict as xp
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from samples import assert_same_geometry, make_blobs
from scipy import sparse

import subspan
from subspan import LDA, LMTS, NDP, NPE, SubspaceClassifier
from subspan.core.matrix import blocks, wrap_matrix
from subspan.core.matrix import dask as dask_matrix
from subspan.exceptions import InvalidDataError
from subspan.utils import threads


def make_memmap(X, directory):
    """Save X in `directory`, and return it as a read-only memory map."""
    np.save(directory / "X.npy", X)
    return np.load(directory / "X.npy", mmap_mode="r")


CONVERTERS = {
    "fortran": lambda X, directory: np.asfortranarray(X),
    "csr": lambda X, directory: sparse.csr_matrix(X),
    "coo": lambda X, directory: sparse.coo_array(X),
    "memmap": make_memmap,
    "dask": lambda X, directory: da.from_array(X, chunks=(17, 5)),
    "array api": lambda X, directory: xp.asarray(X, device=xp.Device("device1")),
}


def to_cpu_array(result):
    """Convert a result to NumPy, independently of the code under test."""
    return np.asarray(
        result.to_device(xp.Device("CPU_DEVICE")) if "strict" in str(type(result)) else result
    )


@pytest.mark.parametrize("array_type", CONVERTERS)
def test_fit_matches_numpy_for_every_method(method, shape, array_type, tmp_path, monkeypatch):
    X, y = make_blobs(*shape)
    X[np.abs(X) < 0.7] = 0
    expected = method().fit(X, y).transform(X)
    monkeypatch.setattr(blocks, "SIZE", 256)
    monkeypatch.setattr(dask_matrix, "_get_slab_bytes", lambda: 4000)
    converted = CONVERTERS[array_type](X, tmp_path)
    assert len(wrap_matrix(converted).make_batches()) > 1
    result = method().fit(converted, y).transform(converted)
    if array_type in ("dask", "array api"):
        assert type(result) is type(converted)
    assert_same_geometry(to_cpu_array(result), expected, 1e-6)


@pytest.mark.parametrize("array_type", CONVERTERS)
@pytest.mark.parametrize(
    "model",
    [LMTS(), LMTS(ridge="paper", outliers="weight"), NDP(pca=8), LDA(kernel="rbf", n_landmarks=20)],
    ids=repr,
)
def test_fit_with_options_and_outliers_matches_numpy(model, shape, array_type, tmp_path):
    X, y = make_blobs(*shape)
    X[:2] = np.random.default_rng(0).uniform(-60, 60, (2, shape[1]))
    expected, converted = model.fit(X, y).transform(X), CONVERTERS[array_type](X, tmp_path)
    assert_same_geometry(to_cpu_array(model.fit(converted, y).transform(converted)), expected, 1e-6)


@pytest.mark.parametrize("array_type", CONVERTERS)
def test_classifier_accepts_array_type(array_type, tmp_path):
    X, y = make_blobs()
    converted = CONVERTERS[array_type](X, tmp_path)
    assert SubspaceClassifier(LDA()).fit(converted, y).score(converted, y) > 0.95


@pytest.mark.parametrize("array_type", CONVERTERS)
def test_fit_reports_position_of_nan(array_type, tmp_path):
    X, y = make_blobs()
    X[33, 2] = np.nan
    with pytest.raises(InvalidDataError, match="NaN at row 33, column 2"):
        LMTS().fit(CONVERTERS[array_type](X, tmp_path), y)


def test_fit_does_not_densify_sparse_input():
    X = sparse.random_array((300, 200_000), density=2e-4, format="csr", rng=0)
    tracemalloc.start()
    LMTS(3).fit_transform(X, np.arange(300) % 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * 300 * 200_000


def test_fit_on_dask_cluster_matches_numpy():
    X, y = make_blobs(900, 15, separation=0.8)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        remote = da.from_array(X, chunks=(200, -1)).persist()
        for model in (LMTS(neighbors="exact"), NPE(), LMTS(neighbors="approximate")):
            result = model.fit(remote, da.from_array(y)).transform(remote).compute()
            assert_same_geometry(result, model.fit(X, y).transform(X), 1e-5)


def test_fit_on_torch_tensor_matches_numpy():
    torch = pytest.importorskip("torch")
    X, y = make_blobs()
    tensor = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    result = LMTS().fit(tensor, torch.tensor(y)).transform(tensor)
    assert result.dtype == torch.float32
    assert_same_geometry(result.numpy(), LMTS().fit_transform(X, y), 1e-4)


def test_fit_is_independent_of_thread_count(monkeypatch):
    X, y = make_blobs(1200, 10, separation=0.7)
    expected = LMTS().fit_transform(X, y)
    monkeypatch.setattr(blocks, "SIZE", 2048)
    monkeypatch.setattr(threads, "_get_thread_count", lambda: 3)
    assert_same_geometry(LMTS().fit_transform(X, y), expected)


def test_fit_is_accurate_for_sparse_feature_with_large_offset(shape):
    X, y = make_blobs(*shape)
    X[np.abs(X) < 1] = 0
    X[:, 0], X[:, 1] = 1.7e9 + X[:, 0], 1.7e9 + 0.1
    assert_same_geometry(
        NDP().fit_transform(sparse.csr_array(X), y), NDP().fit_transform(X, y), 1e-5
    )


def test_block_size_is_not_copied_at_import():
    """The tests above patch `blocks.SIZE`, which would not affect a module-level copy."""
    for path in Path(subspan.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module == blocks.__name__:
                assert "SIZE" not in [alias.name for alias in node.names], path
            if isinstance(node, ast.Assign):
                assert "blocks.SIZE" not in ast.unparse(node), path


def test_to_host_requests_cpu_export_through_dlpack():
    class MockGpuArray:
        """A mock that, like a CuPy array, exports only if the CPU is requested explicitly."""

        def __dlpack__(self, *, dl_device=None, **options):
            if dl_device != (1, 0):
                raise BufferError("The array is not on the CPU.")
            return np.arange(3.0).__dlpack__(**options)

    assert blocks.to_host(MockGpuArray()).tolist() == [0, 1, 2]
