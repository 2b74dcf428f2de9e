"""Accuracy at the defaults and under label noise, which it plots to ./label-noise.svg."""

import warnings
from contextlib import suppress

import numpy as np
from benchmark_sets import iter_standard_sets, iter_suite_sets, iter_ucr_sets
from common import load_dataset, print_table
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as SklearnLDA
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from subspan import LDA, LMTS, MFA, NDA, Equalize, UnitLength, compare
from subspan.classification.gallery import Gallery
from subspan.evaluation import other_people, plots
from subspan.exceptions import InputError
from subspan.reports.figures import ReportFigure


def measure_default_accuracy():
    models = {
        "Raw": "raw",
        "scikit-learn's LDA": SklearnLDA(),
        "Shrinkage LDA": SklearnLDA(solver="eigen", shrinkage="auto"),
        "NCA": make_pipeline(
            StandardScaler(),
            decomposition.PCA(0.99),
            NeighborhoodComponentsAnalysis(random_state=0),
        ),
        "`LDA()`": LDA(),
        "`LMTS(outliers=None)`": LMTS(outliers=None),
        "`LMTS()`": LMTS(),
    }

    def compute_errors(benchmark):
        """Return each error, or NaN where a fit fails or would take hours."""
        errors, splits = [], benchmark.splits[: 2 if benchmark.X.shape[1] > 2000 else None]
        for name, model in models.items():
            errors.append(np.nan)
            if name != "NCA" or len(splits[0].train) <= 1000:
                with warnings.catch_warnings(action="ignore"), suppress(InputError):
                    errors[-1] = (
                        100
                        - 100
                        * compare(benchmark.X, benchmark.y, [model], splits=splits).best.accuracy
                    )
        return np.array(errors)

    def iter_rows():
        groups = {}
        for group, benchmarks in (
            ("The eight", iter_standard_sets(10)),
            ("Suite", iter_suite_sets(10)),
            ("UCR", iter_ucr_sets()),
        ):
            for benchmark in benchmarks:
                errors = compute_errors(benchmark)
                groups.setdefault(group + ", test" * benchmark.is_test_set, []).append(errors)
                yield [
                    benchmark.name + "*" * benchmark.is_test_set,
                    *(f"{error:.1f}" for error in errors),
                ]
        for group, errors in groups.items():
            # So that every mean is over the same sets, a missing result counts as raw distance.
            filled = np.where(np.isnan(errors), np.array(errors)[:, :1], errors)
            yield [
                f"**{group} ({len(errors)})**",
                *(f"{error:.2f}" for error in filled.mean(axis=0)),
            ]

    print_table(
        "Error (%) of Euclidean 1-NN, with no tuning; * marks a test set",
        ["Set", *models],
        iter_rows(),
    )


def measure_label_noise():
    rates, published_params = (
        [0, 0.1, 0.2, 0.3, 0.4],
        {"ridge": 0.1, "scaling": "unit", "standardize": False},
    )
    models = {
        "LDA": LDA(),
        'LDA(outliers="auto")': LDA(outliers="auto"),
        "NDA": NDA(),
        "MFA": MFA(),
        "The paper's LMTS": LMTS(100, outliers="weight", **published_params),
        "LMTS()": LMTS(),
    }

    def run_trial(X, y, split, rate, rng):
        def score_model(model, indices):
            model.fit(X[split.train][indices], labels[indices])
            gallery = Gallery(model.transform(X[split.gallery]), y[split.gallery], "cosine")
            return np.mean(
                y[split.gallery][gallery.find_nearest_samples(model.transform(X[split.probe]))]
                == y[split.probe]
            )

        labels = y[split.train].copy()
        redrawn = rng.random(len(labels)) < rate
        labels[redrawn] = rng.choice(np.unique(labels), redrawn.sum())
        noisy_mask, scores = (
            labels != y[split.train],
            [score_model(model, slice(None)) for model in models.values()],
        )
        flagged = models["LMTS()"].outliers_
        recall = flagged[noisy_mask].sum() / max(noisy_mask.sum(), 1)
        return [
            *scores,
            score_model(LMTS(outliers=None), ~noisy_mask),
            recall,
            flagged[~noisy_mask].mean(),
        ]

    results = {}
    for name, file in (("Yale B", "YaleB_32x32"), ("PIE", "PIE_pose27")):
        X, y = load_dataset(f"matlab/{file}.mat")
        X, rng = (
            UnitLength(centre=True).transform(Equalize().transform(X)),
            np.random.default_rng(0),
        )
        splits = other_people(y, 20, 5, train=32, repeats=5)
        results[name] = 100 * np.mean(
            [[run_trial(X, y, s, rate, rng) for rate in rates] for s in splits], axis=0
        )

    def draw_curves(*axes):
        for ax, (name, scores) in zip(axes, results.items(), strict=True):
            curves = {
                title: (100 * np.array(rates), scores[:, i]) for i, title in enumerate(models)
            }
            plots.plot_curves(
                dict(reversed(curves.items())),
                "Training labels redrawn (%)",
                "Accuracy on other people (%)",
                ax,
                marker="o",
            ).set_title(name)

    ReportFigure("noise", "", draw_curves, subplot_shape=(1, 2), size=(9, 3.6)).save_file(
        "label-noise.svg"
    )
    header = [
        "Set",
        *models,
        "Without the mislabeled samples",
        "Mislabeled samples flagged",
        "Correct samples flagged",
    ]
    rows = ([name, *(f"{v:.1f}" for v in scores[2])] for name, scores in results.items())
    print_table("Accuracy (%) with 20% of the training labels redrawn", header, rows)


SECTIONS = {"defaults": measure_default_accuracy, "wrong_labels": measure_label_noise}
