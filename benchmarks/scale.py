"""Many samples, sparse data and a cluster. Each memory figure comes from a process of its own."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from common import load_fashion_mnist, make_blobs, measure_peak_bytes, measure_seconds, print_table
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLDA
from sklearn.preprocessing import FunctionTransformer

from subspan import LDA, LMTS, NDP, PCA
from subspan.classification.gallery import Gallery


def measure_fashion_mnist():
    (X, y), (probes, y_test) = load_fashion_mnist(), load_fashion_mnist("t10k")

    def build_row(name, model, repeats=2):
        elapsed = measure_seconds(lambda: model.fit(X, y), repeats)
        predictions = y[
            Gallery(model.transform(X), y).find_nearest_samples(model.transform(probes))
        ]
        memory = measure_peak_bytes(lambda: model.fit(X, y)) / X.nbytes if repeats > 1 else None
        return [
            name,
            f"{elapsed:.1f} s",
            f"{np.mean(predictions == y_test):.1%}",
            f"{memory:.1f}x" if memory else "",
        ]

    models = [
        ("Raw pixels", FunctionTransformer(), 1),
        ("`PCA(50)`", PCA(50)),
        ("scikit-learn's LDA, eigen", SklearnLDA(solver="eigen", shrinkage=0.1)),
        ("`LMTS(50)`", LMTS(50)),
        ('`LMTS(50, neighbors="exact")`', LMTS(50, neighbors="exact"), 1),
        ("`NDP(50)`", NDP(50), 1),
        ("`LDA()`", LDA()),
    ]
    header = ["Model", "Fit", "1-NN", "Extra memory"]
    print_table(
        "Fashion-MNIST, 60,000 x 784 in float32", header, (build_row(*model) for model in models)
    )


def _make_tall_problem():
    return LMTS(), *make_blobs(1_000_000, 128, 1000)


def _make_sparse_problem():
    rng, y = np.random.default_rng(0), np.arange(5000) % 20
    words = (
        rng.zipf(1.1, (5000, 200)) + (rng.random((5000, 200)) < 0.1) * 997 * y[:, None]
    ) % 200_000
    entries = np.repeat(np.arange(5000), 200), words.ravel()
    return LMTS(50), sparse.csr_array((np.ones(words.size), entries), (5000, 200_000)), y


def _measure_fit(make_problem):
    model, X, y = make_problem()
    elapsed = measure_seconds(lambda: model.fit(X, y), 1)
    return (
        f"{elapsed:.0f} s",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB",
    )


def measure_large_fits():
    def iter_rows():
        for name, make_problem in (
            ("`LMTS()`, 1,000,000 x 128 in float64, 1,000 classes", _make_tall_problem),
            ("`LMTS(50)`, sparse 5,000 x 200,000", _make_sparse_problem),
        ):
            with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
                yield [name, *pool.submit(_measure_fit, make_problem).result()]

    print_table("Large fits", ["Fit", "Time", "Peak memory, with the data"], iter_rows())


def _make_chunk(labels, centers, block_id):
    return centers[labels] + np.random.default_rng(block_id[0]).normal(size=(len(labels), 400))


def measure_dask_cluster():
    import dask.array as da
    from distributed import Client, LocalCluster

    y, centers = np.arange(400_000) % 10, 0.2 * np.random.default_rng(0).normal(size=(10, 400))
    X = da.from_array(y, 5000).map_blocks(
        _make_chunk, centers, new_axis=1, chunks=(5000, 400), dtype=float
    )

    def build_row(model):
        elapsed = measure_seconds(lambda: model.fit(X, y), 1)
        points = model.transform(X[:4000]).compute()
        memory = measure_peak_bytes(lambda: model.fit(X, y)) / len(y)
        predictions = y[Gallery(points[:2000], y[:2000]).find_nearest_samples(points[2000:])]
        accuracy = np.mean(predictions == y[2000:4000])
        return [f"`{model}`", f"{elapsed:.0f} s", f"{accuracy:.1%}", f"{memory:.0f}"]

    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}
    with LocalCluster(host="127.0.0.1", dashboard_address=None, **workers) as local, Client(local):
        title = f"Dask: {X.nbytes / 1e9:.2f} GB of data on two workers of 1 GB"
        print_table(
            title,
            ["Model", "Fit", "1-NN", "The client's bytes per sample"],
            map(build_row, (LDA(), LMTS())),
        )


SECTIONS = {
    "fashion_mnist": measure_fashion_mnist,
    "large": measure_large_fits,
    "cluster": measure_dask_cluster,
}
