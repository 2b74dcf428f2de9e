"""Baseline correction: against its equation, and on the command line."""

import numpy as np
import pandas as pd
import pytest

import subspan
from subspan import BaselineCorrection
from subspan.exceptions import InputError


def make_spectrum(n_points):
    t = np.linspace(0, 1, n_points)
    peaks = sum(np.exp(-(((t - center) / 0.015) ** 2)) for center in (0.2, 0.5, 0.8))
    return peaks, 5 + 3 * t - t**2


def subtract_baseline(x, smoothness, asymmetry):
    differences, weights = np.diff(np.eye(len(x)), 2, axis=0), np.ones(len(x))
    for _ in range(50):
        z = np.linalg.solve(
            np.diag(weights) + smoothness * differences.T @ differences, weights * x
        )
        weights = np.where(x > z, asymmetry, 1 - asymmetry)
    return x - z


@pytest.mark.parametrize(("smoothness", "asymmetry"), [(10, 0.01), (1e4, 0.1), (100, 0.99)])
def test_baseline_matches_dense_equation(smoothness, asymmetry):
    X = sum(make_spectrum(60)) + np.random.default_rng(0).normal(0, 0.05, (3, 60))
    expected = [subtract_baseline(x, smoothness, asymmetry) for x in X]
    actual = BaselineCorrection(smoothness, asymmetry).fit_transform(X)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize("n_points", [40, 1000, 30_000])
def test_default_baseline_recovers_peaks_at_any_sampling(n_points):
    peaks, background = make_spectrum(n_points)
    (corrected,) = BaselineCorrection().fit_transform([peaks + background])
    np.testing.assert_allclose(corrected, peaks, atol=0.1)


@pytest.mark.parametrize(
    ("step", "width"),
    [
        (BaselineCorrection(1e13), 9),
        (BaselineCorrection(asymmetry=1), 9),
        (BaselineCorrection(), 2),
    ],
)
def test_baseline_rejects_invalid_input(step, width):
    with pytest.raises(InputError):
        step.fit(np.ones((2, width)))


def test_baseline_step_is_saved_and_rejected_by_onnx(cli, tmp_path):
    X = sum(make_spectrum(40)) + np.random.default_rng(0).normal(0, 0.05, (8, 40))
    frame, path = pd.DataFrame(X, columns=map(str, range(400, 800, 10))), tmp_path / "model.subspan"
    frame.to_csv(tmp_path / "raman.csv", index=False)
    options = ["--method", "pca", "--preprocess", "als=1e2:0.05", "-o", path]
    assert cli("fit", tmp_path / "raman.csv", *options)[0] == 0
    expected = [subtract_baseline(x, 100, 0.05) for x in X]
    np.testing.assert_allclose(subspan.load(path)[0].transform(frame), expected, atol=1e-7)
    code, _, error = cli("export", path, "-o", tmp_path / "model.onnx")
    assert code == 2
    assert "Baseline correction cannot be written as ONNX" in error
