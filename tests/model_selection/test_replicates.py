"""Replicates, with explicit or detected groups."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import DATA, make_blobs, make_span, needs_data, predict_nearest
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import subspan
from subspan import LDA, LMTS, SubspaceClassifier, compare
from subspan.data import Options, read_dataset


def make_replicates(n_groups=48, group_size=8, d=12, noise=0.15, separation=4, seed=0):
    """Generate 3 classes that differ in 2 low-variance directions, among high-variance noise."""
    rng, groups = np.random.default_rng(seed), np.arange(n_groups * group_size) // group_size
    centers = rng.normal(size=(n_groups, d)) * np.r_[1, 1, [3] * (d - 2)]
    centers[:, :2] += separation * np.array([[0, 0], [1, 0], [0, 1]])[np.arange(n_groups) % 3]
    rotation = np.linalg.qr(np.random.default_rng(9).normal(size=(d, d)))[0]
    X = (centers[groups] + noise * rng.normal(size=(len(groups), d))) @ rotation
    return X, groups % 3, groups


@pytest.mark.parametrize("has_groups", [True, False])
def test_lmts_matches_lda_accuracy_on_replicates(has_groups):
    (X, y, groups), (X_test, y_test, _) = make_replicates(), make_replicates(600, 1, seed=1)
    lmts, lda = (cls().fit(X, y, groups if has_groups else None) for cls in (LMTS, LDA))
    np.testing.assert_array_equal(lmts.groups_, groups)
    accuracies = [np.mean(predict_nearest(m, X, y, X_test) == y_test) for m in (lmts, lda)]
    assert accuracies[0] > accuracies[1] - 0.03 > 0.85


@pytest.mark.parametrize("d", [5, 100])
def test_fit_accepts_groups_of_any_type(method, d):
    X, y, groups = make_replicates(18, 3, d)
    expected = method().fit_transform(X, y, groups=groups)
    for names in (groups + 0.5, [f"jar {g}" for g in groups]):
        np.testing.assert_array_equal(method().fit_transform(X, y, groups=names), expected)
    for codes in (y, 0 * y, np.arange(54) % 2):  # groups equal to classes, constant, or crossed
        assert np.isfinite(method().fit_transform(X, y, groups=codes)).all()


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_within_neighbors_exclude_replicates(search):
    X, y, groups = make_replicates()
    within = make_span(X, y, search).replace_groups(groups).neighbors(4, 8)[0]
    assert (y[within.rows] == y[:, None]).all()
    assert (groups[within.rows] != groups[:, None]).all()


@pytest.mark.parametrize(
    "data",
    [
        make_blobs(300, 2),
        make_blobs(60, 500),
        load_wine(return_X_y=True),
        load_digits(return_X_y=True),
        make_moons(400, noise=0.05, random_state=0),
        (make_blobs(80, 10, separation=9)[0], np.arange(80) % 2),
    ],
)
def test_detection_finds_no_replicates_in_independent_data(data):
    np.testing.assert_array_equal(LMTS().fit(*data).groups_, np.arange(len(data[1])))


@pytest.mark.parametrize(
    "options", [{"replicates": None}, {"ridge": "paper"}, {"outliers": "weight"}]
)
def test_published_settings_disable_replicate_detection(options):
    X, y, _ = make_replicates()
    assert len(set(LMTS(**options).fit(X, y).groups_)) == len(y)


@pytest.mark.parametrize("method", [None, make_pipeline(StandardScaler(), LDA()), StandardScaler()])
@pytest.mark.parametrize("has_groups", [True, False])
def test_classifier_has_low_confidence_on_replicated_noise(method, has_groups):
    (X, y, groups), (X_test, _, _) = (
        make_replicates(60, 3, 30, separation=0, seed=s) for s in (0, 1)
    )
    model = SubspaceClassifier(method).fit(X, y, groups if has_groups else None)
    assert model.predict_proba(X_test).max(axis=1).mean() < 0.5


@pytest.mark.parametrize(
    "model", [SubspaceClassifier(), make_pipeline(LMTS(), SubspaceClassifier(make_pipeline(LDA())))]
)
def test_metadata_routing_passes_groups(model):
    X, y, groups = make_replicates(noise=5)
    with sklearn.config_context(enable_metadata_routing=True):
        cv_results = cross_validate(
            model, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    fitted = cv_results["estimator"][0]
    assert len(set((fitted[0] if hasattr(fitted, "steps") else fitted.method_).groups_)) == 24


def test_fit_and_audit_commands_accept_groups(cli, tmp_path):
    X, y, groups = make_replicates(noise=5)
    pd.DataFrame(X).add_prefix("f").assign(label=y, jar=groups).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert cli("fit", tmp_path / "t.csv", "--groups", "jar", "-o", tmp_path / "m")[0] == 0
    expected = LMTS().fit(X, y, groups).components_
    np.testing.assert_allclose(subspan.load(tmp_path / "m").components_, expected, atol=1e-9)
    assert cli("audit", tmp_path / "t.csv", "--groups", "jar")[0] == 0


@needs_data
def test_auto_ridge_is_not_biased_by_replicates():
    oils = read_dataset(DATA / "mayonnaise.csv", Options(label="oil", groups="jar"))
    methods = ["lda", "lmts", "lda:ridge=1e-5"]
    *automatic, best = compare(oils.X, oils.y, methods, train=0.75, groups=oils.groups).results
    assert min(result.accuracy for result in automatic) > best.accuracy - 0.03
