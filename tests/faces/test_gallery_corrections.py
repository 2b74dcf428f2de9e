"""Listing and correcting a gallery, starting with an empty one, and the scikit-learn API."""

import io
import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import DATA, assert_states_match, make_blobs, make_faces, needs_data
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

import subspan
from subspan import LDA, FaceEncoder, FaceRecognizer
from subspan.exceptions import InvalidDataError, InvalidParameterError
from subspan.faces.detection.results import AlignedFace
from subspan.faces.detection.rotation import search_rotations
from subspan.faces.features.extractor import FeatureExtractor
from subspan.serialization import model_file

IMAGES, NAMES = make_faces(12, 3)
X, Y = make_blobs(60, 32, c=12)


@pytest.fixture(scope="module")
def trained():
    return FaceRecognizer().fit(IMAGES[:24], NAMES[:24])


@pytest.fixture
def model(trained):
    return copy(trained)


def read_state(model, path):
    model.save(path)
    return model_file.read_state(path)


def test_enrolled_face_matches_its_label_even_if_unlike_it(model):
    with pytest.warns(UserWarning, match="does not look like p1"):
        model.enroll(IMAGES[30:31], "p1")
    jpeg = io.BytesIO()
    Image.fromarray(IMAGES[30]).save(jpeg, "JPEG", quality=95)
    model.false_accept_rate = 1e-6
    for each in (model, copy(model).refit()):
        assert [m.label for m in each.identify([IMAGES[30], jpeg.getvalue()])] == ["p1", "p1"]


@given(st.lists(st.tuples(st.integers(0, 59), st.sampled_from("abc")), min_size=1, max_size=6))
def test_last_enrollment_of_each_face_wins(enrollments):
    model = FaceRecognizer(features="precomputed")
    with warnings.catch_warnings(action="ignore"):
        for index, label in enrollments:
            model.enroll(X[index], label)
    expected = dict(enrollments)
    assert [match.label for match in model.identify(X[list(expected)])] == list(expected.values())
    assert len(model.list_faces()) == len(expected)


def test_enroll_one_at_a_time_gives_scores_of_one_batch():
    batch, single = (FaceRecognizer().fit(X[Y < 8], Y[Y < 8]) for _ in range(2))
    with warnings.catch_warnings(action="ignore"):
        batch.enroll(X[Y >= 8], Y[Y >= 8])
        for index in np.flatnonzero(Y >= 8):
            single.enroll(X[index], Y[index])
    probes = X + np.random.default_rng(1).normal(size=X.shape)
    scores = [[match.score for match in each.identify(probes)] for each in (batch, single)]
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_enroll_extracts_features_of_few_faces_at_any_gallery_size(monkeypatch):
    images, names = make_faces(61, 1)
    model, counts, extract = (
        FaceRecognizer().enroll(images[1:], names[1:]),
        [],
        FeatureExtractor._extract_views,
    )

    def count_samples(self, samples, views):
        counts.append(len(samples))
        return extract(self, samples, views)

    monkeypatch.setattr(FeatureExtractor, "_extract_views", count_samples)
    model.enroll(images[0], names[0])
    assert 0 < sum(counts) < 15


@pytest.mark.parametrize("is_trained", [False, True])
def test_remove_faces_leaves_no_trace(model, is_trained, tmp_path):
    expected = read_state(model, tmp_path / "expected")
    model.enroll(IMAGES[24:30], NAMES[24:30])
    ids = [face.id for face in model.list_faces() if face.enrolled]
    if is_trained:
        model.refit()
    assert model.remove_faces(ids[0]).list_faces()[-1].id == ids[-1]
    assert_states_match(read_state(model.remove_faces(ids[1:]), tmp_path / "actual"), expected)
    with pytest.raises(InvalidParameterError, match=f"no face '{ids[0]}'"):
        model.remove_faces(ids[0])


def test_reassign_and_merge_equal_training_on_correct_labels(trained):
    names = ["p1", *NAMES[1:23], "duplicate"]
    model = FaceRecognizer().fit(IMAGES[:24], names)
    model.reassign(model.list_faces()[0].id, "p0").rename("duplicate", "p7", merge=True)
    assert model.identify(IMAGES, 2) == trained.identify(IMAGES, 2)


def test_rename_changes_only_label(model, trained):
    model.rename("p0", "zed")
    for actual, expected in zip(model.identify(IMAGES), trained.identify(IMAGES), strict=True):
        assert actual.nearest == expected.nearest.replace("p0", "zed")
        assert actual.score == pytest.approx(expected.score, abs=1e-5)
    assert model.threshold_ == trained.threshold_
    for names, message in (("p1", "p2"), "merge=True"), (("p0", "a"), "not in"), (("p1", 1), "mix"):
        with pytest.raises(ValueError, match=message):
            model.rename(*names)


def test_empty_gallery_is_saved_and_knows_nobody(model, tmp_path):
    empty = FaceRecognizer().fit([], [])
    expected = read_state(empty, tmp_path / "empty")
    np.testing.assert_equal(read_state(model.remove(model.classes_), tmp_path / "m"), expected)
    loaded = subspan.load(tmp_path / "empty")
    assert loaded.identify(IMAGES[0]) == [subspan.Match(None, 0)]
    assert (loaded.list_faces(), loaded.review().tested) == ([], 0)
    with pytest.raises(InvalidDataError, match="gallery is empty"):
        loaded.predict(IMAGES[0])
    assert loaded.enroll(IMAGES[0], 7).identify(IMAGES[0])[0].label == 7


def test_recognizer_works_with_model_selection():
    model = FaceRecognizer(0.05, method=LDA(ridge=0.1)).fit(X, Y)
    cloned = clone(model).set_params(false_accept_rate=0.1, method__ridge=0.2)
    assert (cloned.false_accept_rate, cloned.method.ridge, model.method.ridge) == (0.1, 0.2, 0.1)
    assert not hasattr(cloned, "classes_")
    with pytest.raises(InvalidParameterError, match="no parameter 'rate'"):
        model.set_params(rate=0.1)
    assert cross_val_score(FaceRecognizer(), IMAGES[:9], NAMES[:9], cv=3).tolist() == [1, 1, 1]
    assert GridSearchCV(model, {"method__ridge": [0.1, 1]}, cv=2).fit(X, Y).score(X, Y) == 1


def test_stored_faces_do_not_match_impostors_by_chance_in_few_dimensions():
    X, y = make_blobs(3000, 32, c=100)
    model = FaceRecognizer(method=LDA()).fit(X[y < 3], y[y < 3])  # two dimensions, 90 faces
    gallery, impostors = model.gallery, X[y >= 3].astype(np.float32)
    scores = [
        each.score_faces(impostors, impostors[:, :0]).max(axis=1)
        for each in (gallery, replace(gallery, is_legacy=True))
    ]
    with_faces, without = np.mean(np.greater(scores, np.quantile(scores[1], 0.98)), axis=1)
    assert with_faces < 1.3 * without


def test_gallery_that_starts_with_enroll_matches_columns_by_name():
    frame = pd.DataFrame(X).add_prefix("e")
    model = FaceRecognizer().enroll(frame, Y)
    assert model.predict(frame.iloc[:, ::-1]).tolist() == model.predict(frame).tolist()
    assert FaceRecognizer().enroll(X, Y).gallery.extractor.precomputed


def test_copies_of_one_face_have_distinct_ids():
    with pytest.warns(UserWarning, match="several names"):
        model = FaceRecognizer().fit(X[[0, 1, 0]], ["a", "b", "c"])
    model.remove_faces(model.list_faces()[2].id)
    assert model.classes_.tolist() == ["a", "b"]


def test_tracking_follows_gallery_changes(monkeypatch):
    model = FaceRecognizer().fit(IMAGES[:6], NAMES[:6])
    [face] = model.encoder.detect_faces(IMAGES[0])
    monkeypatch.setattr(FaceEncoder, "detect_faces", lambda *_: [face._replace(box=(0, 0, 9, 9))])
    model.photos = True
    stream = model.track_faces([[0.0, IMAGES[0]], [0.1, IMAGES[0]]])
    assert next(stream)[0].match.label == NAMES[0]
    model.remove(NAMES[0])
    [appearance] = next(stream)
    assert (appearance.match.nearest != NAMES[0], appearance.track) == (True, 2)


def test_rotated_face_does_not_hide_upright_one():
    def detect(image):
        box, confidence = ((0, 0, 9, 9), 0.85) if image.width == 60 else ((5, 5, 9, 9), 0.95)
        return [AlignedFace(pixels=None, box=box, confidence=confidence, landmarks=None)]

    assert [angle for angle, _ in search_rotations(detect, Image.new("L", (60, 40)))] == [90, 0]


def test_path_of_several_people_is_rejected(cli, tmp_path):
    model, path = FaceRecognizer(), tmp_path / "new.png"
    for image, name in (IMAGES[0], "a"), (IMAGES[5], "b"):
        Image.fromarray(image.astype(np.uint8)).save(path)
        model.enroll(path, name)
    model.save(tmp_path / "m")
    exit_code, _, errors = cli("remove", tmp_path / "m", path)
    assert (exit_code, "Pass an ID" in errors) == (2, True)


@needs_data
def test_enrolling_more_images_of_trained_people_keeps_false_accept_rate():
    directories = sorted((DATA / "CroppedYale").glob("yaleB*"))[:22]
    paths = [sorted(directory.glob("*P00A*E*.pgm"))[::8][:7] for directory in directories]
    model = FaceRecognizer().fit([p for each in paths[:12] for p in each[:2]], np.arange(24) // 2)
    with warnings.catch_warnings(action="ignore"):
        model.enroll([p for each in paths[:12] for p in each[2:]], np.arange(60) // 5)
    assert (
        np.mean(list(map(bool, model.identify([p for each in paths[12:] for p in each])))) <= 0.03
    )
