"""Open-set curves and few-shot episodes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_blobs
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_curve, top_k_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from subspan import LDA, PCA, compare
from subspan.evaluation import (
    Episode,
    Grid,
    Split,
    draw_episodes,
    random_splits,
    read_splits,
    write_splits,
)
from subspan.exceptions import InputError

X, Y = make_blobs(120, 8, 12, separation=0.9)


def compute_class_distances(split):
    """Return the gallery's classes, and each probe's distance to the nearest sample of each."""
    classes, distances = np.unique(Y[split.gallery]), cdist(X[split.probe], X[split.gallery])
    return classes, np.column_stack([distances[:, Y[split.gallery] == c].min(1) for c in classes])


def test_open_set_curve_matches_literal_definition():
    """DIR and FAR as bob.measure documents them, at every threshold."""
    splits, curves = random_splits(Y, 4, 2, strangers=4), []
    comparison = compare(X, Y, ["raw"], splits=splits, false_accept_rate=0.2)
    rates, actual = comparison.best.open_set_curve
    for split in splits:
        classes, distances = compute_class_distances(split)
        probes, points = list(zip(Y[split.probe], -distances, strict=True)), []
        for threshold in [np.inf, *-distances.min(axis=1)]:
            alarms = [max(s) >= threshold for label, s in probes if label not in classes]
            hits = [
                s[classes == label][0] >= threshold
                and s[classes == label][0] > max(s[classes != label])
                for label, s in probes
                if label in classes
            ]
            points.append((np.mean(alarms), np.mean(hits)))
        curves.append([max(y for x, y in points if x <= rate + 1e-12) for rate in [*rates, 0.2]])
    np.testing.assert_allclose([*actual, comparison.best.open_set_rate], np.mean(curves, axis=0))
    assert 0 < actual[0] < actual[-1] == comparison.best.accuracy
    assert comparison.settings["strangers"] == comparison.to_frame()["strangers"].item() == 4


def test_episodes_share_one_open_set_threshold():
    episodes, known, impostors = draw_episodes(Y, 3, strangers=1, queries=5, repeats=30), [], []
    for episode in episodes:
        classes, distances = compute_class_distances(episode)
        for label, row in zip(Y[episode.probe], distances, strict=True):
            if label in classes:
                known.append(row.min() if classes[row.argmin()] == label else np.inf)
            else:
                impostors.append(row.min())
    result = compare(X, Y, ["raw"], splits=episodes, false_accept_rate=0.1).best
    assert result.n_impostor_probes == len(impostors) == 150
    assert result.open_set_rate == pytest.approx(np.mean(known < np.sort(impostors)[15]))
    assert np.interp(0.1, *result.open_set_curve) == pytest.approx(result.open_set_rate)
    assert 1 / 150 <= result.open_set_curve[0][0] < 0.01
    assert compare(X, Y, ["raw"], splits=episodes[:19]).best.open_set_rate is None


def test_closed_set_biometric_scores_match_scikit_learn():
    (split,) = random_splits(Y, 4, 1)
    comparison = compare(X, Y, ["raw"], splits=[split])
    result, (classes, distances) = comparison.best, compute_class_distances(split)
    same = (Y[split.probe, None] == classes).ravel()
    far, tar, _ = roc_curve(same, -distances.ravel(), drop_intermediate=False)
    np.testing.assert_allclose(result.roc[1], [tar[far <= x].max() for x in result.roc[0]])
    assert result.true_accept_rate == pytest.approx(tar[far <= 0.01].max())
    assert result.equal_error_rate == pytest.approx(np.interp(0, far + tar - 1, far))
    expected = top_k_accuracy_score(Y[split.probe], -distances, k=3)
    assert result.get_rank_accuracy(3) == pytest.approx(expected)
    assert not len(result.open_set_curve[0])
    assert comparison.settings["strangers"] is None


@given(st.integers(0, 99), st.integers(1, 4), st.integers(0, 2), st.sampled_from([1, 2, 60]))
def test_episodes_have_requested_shape_and_no_leak(seed, shots, strangers, grouping):
    groups = {1: np.arange(120), 2: Y + 12 * (np.arange(120) // 24), 60: np.arange(120) % 60}
    groups = groups[grouping]
    episodes = draw_episodes(
        Y, 3, shots, queries=4, people=5, repeats=3, seed=seed, groups=groups, strangers=strangers
    )
    for episode in episodes:
        np.testing.assert_array_equal(episode.train, episodes[0].train)
        assert np.unique_counts(Y[episode.train]).counts.tolist() == [10] * 5
        assert np.unique_counts(Y[episode.gallery]).counts.tolist() == [shots] * 3
        assert np.unique_counts(Y[episode.probe]).counts.tolist() == [4] * (3 + strangers)
        assert set(Y[episode.gallery]) <= set(Y[episode.probe]) - set(Y[episode.train])
        assert not set(groups[episode.train_and_gallery]) & set(groups[episode.probe])


def test_episodes_fit_each_method_once_and_match_refits(monkeypatch):
    episodes, calls = draw_episodes(Y, 3, 2, repeats=4), []
    methods = {"lda": LDA(), "grid": Grid(PCA(), {"n_components": [2, 4]}), "c": RidgeClassifier()}
    options = {"prepare": StandardScaler(), "dimensions": [1, 2], "n_jobs": 1}
    splits = [Split(e.train, e.gallery, e.probe) for e in episodes]
    expected = compare(X, Y, methods, splits=splits, **options)
    for cls in (LDA, StandardScaler):
        fit = cls.fit
        monkeypatch.setattr(cls, "fit", lambda m, X, y, f=fit: calls.append(len(X)) or f(m, X, y))
    actual = compare(X, Y, methods, splits=episodes, **options)
    # The steps for replicate detection; the steps and LDA; the steps for the report's own fit.
    assert calls == [120, 60, 60, 60]
    for title in methods:
        results = [run[title].to_dict() | {"seconds": 0} for run in (actual, expected)]
        assert results[0] == results[1]


def test_episode_accuracy_matches_scikit_learn_for_each_training_set():
    episodes = [e for seed in (0, 1) for e in draw_episodes(Y, 3, 2, repeats=2, seed=seed)]
    expected = []
    for e in episodes:
        Z = PCA(2).fit(X[e.train]).transform(X)
        expected.append(
            KNeighborsClassifier(1).fit(Z[e.gallery], Y[e.gallery]).score(Z[e.probe], Y[e.probe])
        )
    np.testing.assert_allclose(compare(X, Y, [PCA(2)], splits=episodes).best.accuracies, expected)


def test_split_file_lists_base_samples_once(tmp_path):
    splits = [*draw_episodes(Y, 3, repeats=3), *random_splits(Y, 2, 1)]
    write_splits(tmp_path / "splits.csv", splits)
    assert (tmp_path / "splits.csv").read_text().count("base") == 60
    assert repr(read_splits(tmp_path)) == repr(splits)
    assert isinstance(read_splits(tmp_path)[2], Episode)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: draw_episodes(Y, 7), "needs 7 classes .* but there are 6"),
        (lambda: draw_episodes(Y, 3, 10), "shots=10, but there are 0"),
        (lambda: draw_episodes(Y, people=12), "there are 0"),
        (lambda: draw_episodes(Y, base_indices=np.arange(60)), "60 test samples have labels of"),
        (lambda: draw_episodes(Y, groups=np.arange(120) // 12), "6 more shares a group"),
        (lambda: draw_episodes(Y, 1), "ways=1 must be >= 2"),
        (lambda: draw_episodes(Y, base_indices=[120]), "below 120"),
        (lambda: compare(X, Y, splits=draw_episodes(Y, repeats=1), permutations=9), "episodes"),
    ],
)
def test_invalid_episodes_raise_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
