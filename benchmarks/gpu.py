"""Fits on a GPU, beside scikit-learn's LDA with array API dispatch on the same tensors.

This needs PyTorch with CUDA, and SCIPY_ARRAY_API=1 for scikit-learn.
"""

from importlib.util import find_spec

import numpy as np
import sklearn
from common import MissingResourceError, make_blobs, measure_seconds, print_table
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLDA

from subspan import LDA, LMTS

SIZES = ((400, 10_304, 40), (2000, 4096, 200), (6000, 12_000, 200), (200_000, 100, 10))


def measure_gpu_speed():
    if find_spec("torch") is None:
        raise MissingResourceError("PyTorch")
    import torch

    if not torch.cuda.is_available():
        raise MissingResourceError("CUDA device")

    def measure_fit(model, X, y):
        return measure_seconds(lambda: (model.fit(X, y), torch.cuda.synchronize()), 3, 10)

    def iter_rows():
        for n, d, c in SIZES:
            for dtype in (np.float32, np.float64):
                X, y = (torch.asarray(a, device="cuda") for a in make_blobs(n, d, c, dtype))
                with sklearn.config_context(array_api_dispatch=True):
                    baseline = measure_fit(SklearnLDA(), X, y)
                times = [measure_fit(model, X, y) for model in (LMTS(), LDA())]
                cells = [f"{seconds:.3f} s, {baseline / seconds:.2f}x" for seconds in times]
                yield [f"{n:,} x {d:,}, {dtype.__name__}", f"{baseline:.3f} s", *cells]

    header = ["Data", "scikit-learn's LDA", "`LMTS()`", "`LDA()`"]
    print_table(f"Fit time on {torch.cuda.get_device_name()}", header, iter_rows())


SECTIONS = {"gpu": measure_gpu_speed}
