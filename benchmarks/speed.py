"""Fitting, transforming and comparing, beside scikit-learn and the bare matrix product."""

from functools import partial

import cv2
import numpy as np
from common import (
    load_dataset,
    load_fashion_mnist,
    load_images,
    make_blobs,
    make_overlapping_blobs,
    measure_peak_bytes,
    measure_seconds,
    print_table,
)
from scipy.linalg.blas import dsyrk
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLDA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from subspan import LDA, LMTS, NDP, AutoClassifier, Gabor, SubspaceClassifier, compare
from subspan.evaluation import random_splits
from subspan.evaluation.catalog import PRESETS, parse_projection
from subspan.preprocessing import gabor


def measure_fit_speed():
    """Time each fit at its defaults, beside the fastest baseline that takes the data."""
    baseline_seconds = {}

    def build_row(name, X, y, subject, baseline_entry, baseline):
        a = measure_seconds(lambda: subject.fit(X, y))
        b = baseline_seconds[name] = baseline_seconds.get(name) or measure_seconds(
            lambda: baseline.fit(X, y)
        )
        gram_seconds = measure_seconds(lambda: dsyrk(1.0, X.T, trans=len(X) < X.shape[1]), 3)
        memory = measure_peak_bytes(lambda: subject.fit(X, y)) / X.nbytes
        times = f"{gram_seconds:.3f} s", f"{a:.3f} s", baseline_entry, f"{b:.2f} s"
        return [f"`{subject}`", name, *times, f"{b / a:.2f}x", f"{memory:.1f}x"]

    def iter_rows():
        svd, eigen = (
            ("LDA", SklearnLDA()),
            ("LDA, eigen", SklearnLDA(solver="eigen", shrinkage=0.1)),
        )
        untuned = LMTS(n_within=4, ridge=0.3, outliers=None)
        wide = [LMTS(), untuned, LDA(), LDA(ridge=0.1), NDP()]
        svc, kernel = ("SVC", SVC()), [LMTS(kernel="rbf")]
        for name, data, baseline_entry, models in (
            ("ORL, 400 x 10,304", load_dataset("orl"), svd, wide),
            ("2,000 x 4,096", make_blobs(2000, 4096, 200), svd, wide),
            ("200,000 x 100", make_blobs(200_000, 100, 10), eigen, [LMTS(), LDA()]),
            ("3,000 x 200", make_blobs(3000, 200, 20), svc, kernel),
            ("4,000 x 200", make_blobs(4000, 200, 20), svc, kernel),
            ("4,001 x 200", make_blobs(4001, 200, 20), svc, kernel),
            ("3,000 x 200, overlapping", make_overlapping_blobs(3000, 200, 10), svc, kernel),
        ):
            for model in models:
                yield build_row(name, *data, model, *baseline_entry)
        yield build_row(
            "3,000 of Fashion-MNIST", *(a[:3000] for a in load_fashion_mnist()), *kernel, *svc
        )
        for model in LMTS(50), LDA():
            yield build_row("Fashion-MNIST", *load_fashion_mnist(), model, *eigen)

    header = [
        "Fit",
        "Data",
        "Gram product",
        "Time",
        "Baseline",
        "Baseline time",
        "Speed",
        "Peak memory",
    ]
    print_table("Fit speed, as a multiple of a scikit-learn baseline's", header, iter_rows())


def measure_method_speed():
    sets = [
        make_blobs(*size)
        for size in ((150, 20, 3), (500, 8000, 25), (3000, 200, 20), (40_000, 100, 20))
    ]

    def iter_cells(model):
        for (X, y), baseline_entry in zip(sets, baseline_times, strict=True):
            yield f"{measure_seconds(lambda X=X, y=y: model.fit(X, y), 3, 2) / baseline_entry:.2f}"

    def iter_rows():
        yield [
            "scikit-learn's LDA, in seconds",
            *(f"{baseline_entry:.3f}" for baseline_entry in baseline_times),
        ]
        for name in [*(n for n in PRESETS if n != "fisherfaces"), "lmts:kernel=rbf"]:
            yield [name, *iter_cells(parse_projection(name))]
        ratios = []
        for X, y in sets:
            model = LMTS().fit(X, y)
            subject = measure_seconds(lambda X=X, m=model: m.transform(X))
            ratios.append(subject / measure_seconds(lambda X=X, m=model: X @ m.components_.T))
        yield ["`transform`, over the bare product", *(f"{ratio:.1f}" for ratio in ratios)]

    baseline_times = [
        measure_seconds(lambda X=X, y=y: SklearnLDA().fit(X, y), 3, 3) for X, y in sets
    ]
    header = ["Method", *(f"{len(X):,} x {X.shape[1]:,}" for X, _ in sets)]
    print_table(
        "Every method at its defaults: fit time over that of scikit-learn's LDA",
        header,
        iter_rows(),
    )


def measure_growth():
    """Time each estimator at a usual size, and at ten times the samples, features and classes."""
    sizes = ((800, 90, 8), (8000, 90, 8), (800, 900, 8), (800, 90, 80), (15_000, 20, 5000))
    sets = [make_blobs(*size) for size in sizes]
    models = {"scikit-learn's LDA": SklearnLDA(), "`SubspaceClassifier`": SubspaceClassifier()}
    models |= {name: parse_projection(name) for name in [*PRESETS, "lmts:kernel=rbf"]}

    def iter_cells(model):
        for X, y in sets:
            seconds = measure_seconds(partial(model.fit, X, y), 2, 0.5)
            yield f"{seconds:.3f}"
        yield f"{measure_peak_bytes(partial(model.fit, *sets[-1])) / 1e6:.0f}"

    header = ["Model", *(f"{n:,} x {d}, {c:,} classes" for n, d, c in sizes), "Its peak MB"]
    rows = ([name, *iter_cells(model)] for name, model in models.items())
    print_table("Fit time in seconds, as the data grows", header, rows)


def measure_mixed_precision():
    """Time default fits, and compare their eigenvalues with the exact solve's."""
    X, y = load_dataset("CroppedYale")
    rng = np.random.default_rng(0)
    indices = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:45] for c in np.unique(y)])

    def build_row(name, X, y, model, baseline):
        repeats = 200 if X.size < 10_000 else 3
        a, b = (measure_seconds(partial(m.fit, X, y), repeats, 4) for m in (model, baseline))
        exact = clone(model).set_params(precision="exact").fit(X, y)
        errors = np.abs(model.eigenvalues_ / exact.eigenvalues_ - 1)[: len(model.classes_) - 1]
        return [
            f"`{model}`",
            name,
            f"{a:.3g} s",
            f"{b:.3g} s",
            f"{b / a:.2f}x",
            f"{errors.max():.0e}",
        ]

    rows = (
        ("2,000 x 4,096", *make_blobs(2000, 4096, 200), LMTS(), SklearnLDA()),
        ("Yale B, 1,710 x 8,064", X[indices], y[indices], LMTS(), SklearnLDA()),
        ("ORL, 400 x 10,304", *load_dataset("orl"), LMTS(), SklearnLDA()),
        ("150 x 20", *make_blobs(150, 20, 3), LMTS(), SklearnLDA()),
        ("4,000 x 200", *make_blobs(4000, 200, 20), LMTS(kernel="rbf"), SVC()),
    )
    header = ["Fit", "Data", "Time", "Baseline", "Speed", "Error of the leading c - 1 eigenvalues"]
    print_table("Mixed precision, beside LDA or SVC", header, (build_row(*row) for row in rows))


def measure_task_speed():
    def build_row(name, subject, baseline):
        a, b = (measure_seconds(task, 2, np.inf) for task in (subject, baseline))
        return [name, f"{a:.3f} s", f"{b:.2f} s", f"{b / a:,.1f}x"]

    def run_sklearn_splits():
        for s in splits:
            for model in (
                KNeighborsClassifier(1),
                make_pipeline(SklearnLDA(), KNeighborsClassifier(1)),
            ):
                model.fit(X[s.train], y[s.train]).score(X[s.probe], y[s.probe])

    def filter_with_opencv():
        bank = gabor.build_filter_bank(
            images.shape[1:], 4, 4, 6, 2 * np.pi, gabor.STANDARD_FREQUENCY
        )
        kernels = [
            (np.float32(k.real), np.float32(k.imag)) for s in bank for k in s.build_kernels()
        ]
        for image in np.float32(images):
            for parts in kernels:
                np.hypot(*(cv2.filter2D(image, -1, part)[1::6, 1::6] for part in parts))

    def iter_rows():
        yield build_row(
            "50 splits of LDA and raw 1-NN on ORL",
            lambda: compare(X, y, ["raw", "lda"], splits=splits),
            run_sklearn_splits,
        )
        yield build_row(
            "The Gabor bank on 400 images, and `filter2D`",
            lambda: Gabor().transform(images),
            filter_with_opencv,
        )
        genes = load_dataset("matlab/TOX-171.mat")
        shrinkage = SklearnLDA(solver="eigen", shrinkage="auto")
        yield build_row(
            "`LDA()` on TOX-171, and shrinkage LDA",
            lambda: LDA().fit(*genes),
            lambda: shrinkage.fit(*genes),
        )
        large_data, auto, svc = make_blobs(50_000, 200, 10), AutoClassifier(), SVC()
        yield build_row(
            "`AutoClassifier` on 50,000 x 200, and one untuned `SVC`",
            lambda: auto.fit(*large_data),
            lambda: svc.fit(*large_data),
        )
        yield build_row(
            "Predicting those samples with each",
            lambda: auto.predict(large_data[0]),
            lambda: svc.predict(large_data[0]),
        )

    X, y = load_dataset("orl")
    splits = random_splits(y, 5, 50)
    images = np.array([cv2.resize(image, (64, 64)) for image in load_images("orl")[0]])
    print_table("Whole tasks", ["Task", "subspan", "Baseline", "Faster by"], iter_rows())


SECTIONS = {
    "fit": measure_fit_speed,
    "methods": measure_method_speed,
    "precision": measure_mixed_precision,
    "growth": measure_growth,
    "tasks": measure_task_speed,
}
