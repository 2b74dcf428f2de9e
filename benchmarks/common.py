"""Timing, data and printing for the benchmarks."""

import gzip
import os
import time
import tracemalloc
from pathlib import Path

import numpy as np

from subspan.data import read_dataset

DATA_DIRECTORY = Path(os.environ.get("SUBSPAN_DATA", "data"))
FASHION_DIRECTORY = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


class MissingResourceError(Exception):
    """A data set that is not on this machine."""


def require_path(path):
    if not path.exists():
        raise MissingResourceError(path)
    return path


def load_dataset(name):
    """Load a set under SUBSPAN_DATA, as float64 samples and labels."""
    data = read_dataset(require_path(DATA_DIRECTORY / name))
    return data.X.astype(float), data.y


def load_images(name):
    data = read_dataset(require_path(DATA_DIRECTORY / name))
    identities = np.unique(data.y, return_inverse=True)[1]
    return np.array([data.picture(row) for row in data.X]), identities


def measure_seconds(function, repeats=5, budget=10.0):
    """Return the fastest of a few runs. The pause lets idle BLAS threads sleep."""
    time.sleep(0.3)
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_peak_bytes(function):
    """Return the peak memory that Python and NumPy allocate during the call."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def make_blobs(n, d, c, dtype=np.float64):
    """Generate Gaussian classes that differ, and mostly vary, in a few dozen directions."""
    rng, y = np.random.default_rng(0), np.arange(n) % c
    latent = min(d, 48)
    basis, centers = rng.normal(size=(latent, d)), rng.normal(size=(c, latent))
    X = np.empty((n, d), dtype)
    for start in range(0, n, 20_000):
        labels = y[start : start + 20_000]
        points = centers[labels] + rng.normal(size=(len(labels), latent))
        X[start : start + 20_000] = points @ basis + 4 * rng.normal(size=(len(labels), d))
    return X, y


def make_overlapping_blobs(n, d, c):
    """Generate overlapping spherical classes, so that most samples are an SVM's support vectors."""
    rng, y = np.random.default_rng(0), np.arange(n) % c
    return 0.2 * rng.normal(size=(c, d))[y] + rng.normal(size=(n, d)), y


def load_fashion_mnist(part="train"):
    def read_idx(name, offset):
        with gzip.open(require_path(FASHION_DIRECTORY) / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=offset)

    return read_idx("images-idx3", 16).reshape(-1, 784).astype(np.float32), read_idx(
        "labels-idx1", 8
    )


def print_table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
