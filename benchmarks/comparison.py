"""Whether `compare`'s intervals and p-values mean what they say, and what its shuffles cost."""

import warnings
from itertools import combinations

import numpy as np
from common import measure_seconds, print_table
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLDA
from sklearn.model_selection import permutation_test_score

from subspan import compare

DIGITS = load_digits()
N_DRAWS = 200  # data sets from each population
METHODS = ["raw", "lda:ridge=1", "pca:n_components=2"]
PROTOCOLS = {
    "A tenth": {"train": 0.1},
    "Half": {"train": 0.5},
    "Nine tenths": {"train": 0.9},
    "5 folds": {"folds": 5},
}


def make_gaussian_sampler(sizes, d, separation, replicates=1):
    """Return a function that draws X, y and groups from one population."""
    centers = separation * np.random.default_rng(1).normal(size=(len(sizes), d))
    specimens = np.repeat(np.arange(sum(sizes)), replicates)
    y = np.repeat(np.arange(len(sizes)), sizes)

    def draw_dataset(rng):
        X = centers[y] + rng.normal(size=(len(y), d)) * np.linspace(0.5, 1.5, d)
        return X[specimens] + 0.01 * rng.normal(size=(len(specimens), d)), y[specimens], specimens

    return draw_dataset


def sample_noisy_digits(rng):
    indices = np.concatenate(
        [rng.choice(np.flatnonzero(DIGITS.target == k), 20) for k in range(10)]
    )
    return (
        DIGITS.data[indices] + 3 * rng.normal(size=(200, 64)),
        DIGITS.target[indices],
        np.arange(200),
    )


def measure_interval_coverage():
    """Measure how often an interval contains the mean over all draws."""

    def compute_coverage(draw_dataset, protocol):
        rng, results = np.random.default_rng(0), []
        for seed in range(N_DRAWS):
            X, y, groups = draw_dataset(rng)
            run = compare(X, y, METHODS, groups=groups, seed=seed, n_jobs=1, **protocol)
            differences = [
                run.difference(*pair, balanced=True) for pair in combinations(METHODS, 2)
            ]
            intervals = [
                (run[m].balanced_accuracy, run.interval(m, balanced=True)) for m in METHODS
            ]
            results.append([(mean, *interval) for mean, interval in differences + intervals])
        means, lows, highs = np.moveaxis(results, 2, 0)
        inside = (lows <= means.mean(axis=0)) & (means.mean(axis=0) <= highs)
        return f"{100 * inside.mean(axis=0).min():.1f}"

    populations = {
        "Noise, 60 x 40": make_gaussian_sampler([30, 30], 40, 0),
        "Overlapping, 80 x 30": make_gaussian_sampler([40, 40], 30, 0.3),
        "Overlapping, 240 x 5": make_gaussian_sampler([80] * 3, 5, 0.7),
        "Far apart, 90 x 20": make_gaussian_sampler([30] * 3, 20, 0.9),
        "Classes of 20 and 140": make_gaussian_sampler([20, 140], 10, 0.5),
        "40 specimens, 3 times each": make_gaussian_sampler([20, 20], 20, 0.35, 3),
        "Noisy digits, 200 x 64": sample_noisy_digits,
    }
    rows = (
        [name, *(compute_coverage(draw_dataset, protocol) for protocol in PROTOCOLS.values())]
        for name, draw_dataset in populations.items()
    )
    title = "Coverage (%) of 95% intervals: the least over three methods and their differences"
    print_table(title, ["Population", *PROTOCOLS], rows)


def measure_false_positive_rate():
    def build_row(name, draw_dataset):
        rng, signals, p_values = np.random.default_rng(0), [], []
        for seed in range(N_DRAWS):
            X, y, _ = draw_dataset(rng)
            with warnings.catch_warnings(action="ignore"):
                signals.append(compare(X, y, seed=seed, n_jobs=1).beats_chance)
                run = compare(X, y, ["raw"], folds=5, seed=seed, permutations=99, n_jobs=1)
            p_values.append(run.best.p_value)
        rates = (f"{100 * np.mean(np.array(p_values) <= p):.1f}" for p in (0.05, 0.2, 0.5))
        ks_distance = stats.kstest(p_values, "uniform").statistic
        return [name, f"{100 * np.mean(signals):.1f}", *rates, f"{ks_distance:.2f}"]

    populations = {
        "60 x 100": make_gaussian_sampler([30, 30], 100, 0),
        "20 specimens, 3 times each, not named": make_gaussian_sampler([10, 10], 100, 0, 3),
        "Classes of 10 and 90": make_gaussian_sampler([10, 90], 5, 0),
    }
    header = ["Noise", "Above chance (%)", "p ≤ 0.05 (%)", "≤ 0.2", "≤ 0.5", "Kolmogorov distance"]
    print_table("Pure noise", header, (build_row(*item) for item in populations.items()))


def measure_permutation_speed():
    def build_row(separation, **protocol):
        X, y, _ = make_gaussian_sampler([50, 50], 5000, separation)(np.random.default_rng(0))
        runs = []
        elapsed = measure_seconds(
            lambda: runs.append(compare(X, y, ["lda"], permutations=999, **protocol)), 1
        )
        best = runs[0].best
        splits = "5 folds" if protocol else "10 halves"
        score, ratio = f"{100 * best.balanced_accuracy:.0f}", f"{baseline_seconds / elapsed:.1f}x"
        return [splits, score, f"{best.p_value:.3f}", f"{elapsed:.1f} s", ratio]

    X, y, _ = make_gaussian_sampler([50, 50], 5000, 0)(np.random.default_rng(0))
    baseline_seconds = measure_seconds(
        lambda: permutation_test_score(SklearnLDA(), X, y, n_permutations=999), 1
    )
    rows = (
        build_row(separation, **protocol)
        for protocol in ({"folds": 5}, {})
        for separation in (0, 0.04, 0.055, 0.1)
    )
    title = f"999 permutations, LDA, 100 x 5,000; scikit-learn takes {baseline_seconds:.0f} s"
    print_table(title, ["Splits", "Accuracy (%)", "p", "Time", "Faster by"], rows)


SECTIONS = {
    "coverage": measure_interval_coverage,
    "noise": measure_false_positive_rate,
    "shuffles": measure_permutation_speed,
}
