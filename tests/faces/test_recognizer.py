"""Training, enrollment, identification and verification with `FaceRecognizer`."""

import numpy as np
import pytest
from PIL import Image
from samples import DATA, make_blobs, make_faces, needs_data
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import subspan
from subspan import LDA, NDP, FaceRecognizer, Gabor, Resize, TanTriggs
from subspan.data import read_dataset
from subspan.evaluation import random_splits
from subspan.exceptions import ExternalEstimatorError, InvalidDataError
from subspan.serialization import model_file

IMAGES, NAMES = make_faces(14, 5)
KNOWN, FIRST = np.arange(70) < 50, np.arange(70) % 5 < 3
TRAIN, PROBES = KNOWN & FIRST, KNOWN & ~FIRST


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "recognizer.subspan"
    FaceRecognizer().fit(IMAGES[TRAIN], NAMES[TRAIN]).save(path)
    return path


@pytest.fixture
def recognizer(model_path):
    return subspan.load(model_path)


def get_labels(matches):
    return [match.label for match in matches]


def test_identify_accepts_known_and_rejects_impostors(recognizer):
    assert get_labels(recognizer.identify(IMAGES[PROBES])) == NAMES[PROBES].tolist()
    assert get_labels(recognizer.identify(IMAGES[~KNOWN])).count(None) >= 19
    assert set(recognizer.predict(IMAGES[~KNOWN])) <= set(NAMES[KNOWN])
    scores = [score for _, score in recognizer.identify(IMAGES[3], top=3)[0].candidates]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) == 3


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: image / 255,
        lambda image: image / 127.5 - 1,
        lambda image: image.astype(np.uint16) * 257,
        lambda image: np.dstack([image] * 3),
        lambda image: np.dstack([image / 255] * 3),
        lambda image: (
            Image.fromarray(image).resize((200, 240), Image.Resampling.BICUBIC).convert("RGBA")
        ),
    ],
)
def test_identify_is_invariant_to_range_depth_color_and_size(recognizer, transform):
    original, changed = recognizer.identify([IMAGES[3], transform(IMAGES[3])])
    assert (changed.label, changed.score) == ("p0", pytest.approx(original.score, abs=0.02))


def test_recognizer_rejects_blank_images_and_invalid_inputs(recognizer):
    assert recognizer.identify(np.zeros((30, 30)))[0].label is None
    with pytest.raises(ValueError, match="NaN"):
        recognizer.identify(np.full((30, 30), np.nan))
    with pytest.raises(ValueError, match="2 images but 1 names"):
        recognizer.enroll(IMAGES[:2], ["a"])
    with pytest.raises(ValueError, match="mix int and str"):
        recognizer.enroll(IMAGES[:1], [7])
    assert len(recognizer.classes_) == 10


def test_verify_handles_unseen_identities(recognizer):
    assert recognizer.verify(IMAGES[60], IMAGES[61])
    assert not recognizer.verify(IMAGES[60], IMAGES[66])
    assert recognizer.verify(IMAGES[60], IMAGES[66]).score == pytest.approx(
        recognizer.verify(IMAGES[66], IMAGES[60]).score
    )


def test_enroll_keeps_projection_and_raises_threshold(recognizer):
    components, threshold = recognizer.gallery.projection.components, recognizer.threshold_
    recognizer.enroll(IMAGES[~KNOWN & FIRST], NAMES[~KNOWN & FIRST])
    assert recognizer.gallery.projection.components is components
    assert recognizer.threshold_ > threshold
    np.testing.assert_array_equal(recognizer.predict(IMAGES[~FIRST]), NAMES[~FIRST])
    expected = FaceRecognizer().fit(IMAGES[FIRST], NAMES[FIRST])
    assert recognizer.refit().identify(IMAGES[4]) == expected.identify(IMAGES[4])


def test_enroll_warns_of_duplicate_identity_and_keeps_accuracy(recognizer):
    recognizer.enroll(IMAGES[50:53], "Ann")
    with pytest.warns(UserWarning, match="ann looks like Ann"):
        recognizer.enroll(IMAGES[53:55], "ann")
    assert get_labels(recognizer.identify(IMAGES[PROBES])) == NAMES[PROBES].tolist()


def test_remove_equals_training_without_identity(recognizer, tmp_path):
    remaining = TRAIN & (NAMES != "p3")
    recognizer.remove("p3").save(tmp_path / "removed")
    FaceRecognizer().fit(IMAGES[remaining], NAMES[remaining]).save(tmp_path / "expected")
    removed, expected = (model_file.read_state(tmp_path / name) for name in ("removed", "expected"))
    np.testing.assert_equal(removed, expected)
    with pytest.raises(ValueError, match="'p3' is not in the model"):
        recognizer.remove("p3")


@pytest.mark.parametrize(
    ("n_identities", "n_images"), [(1, 1), (1, 3), (2, 1), (4, 3), (5, 1), (10, 1)]
)
@pytest.mark.parametrize("method", [None, LDA()])
def test_uncalibrated_recognizer_rejects_impostors(n_identities, n_images, method):
    mask = (np.arange(70) < 5 * n_identities) & (np.arange(70) % 5 < n_images)
    model = FaceRecognizer(method=method).fit(IMAGES[mask], NAMES[mask])
    assert get_labels(model.identify(IMAGES[~KNOWN])).count(None) >= 19
    np.testing.assert_array_equal(model.predict(IMAGES[mask]), NAMES[mask])
    if method is None:
        assert model.identify(IMAGES[0])[0].label == "p0"


@pytest.mark.parametrize(
    "options",
    [
        {"method": NDP(9)},
        {"method": LDA(kernel="rbf")},
        {"features": [Resize((32, 32)), TanTriggs(), Gabor(step=4)]},
    ],
)
def test_custom_method_and_features_survive_save_and_load(options, tmp_path):
    model = FaceRecognizer(**options).fit(IMAGES[TRAIN], NAMES[TRAIN])
    model.save(tmp_path / "model")
    loaded = subspan.load(tmp_path / "model")
    assert loaded.identify(IMAGES) == model.identify(IMAGES)
    assert np.mean(loaded.refit().predict(IMAGES[PROBES]) == NAMES[PROBES]) > 0.9


def test_external_method_fits_but_cannot_be_saved(tmp_path):
    model = FaceRecognizer(method=PCA(20)).fit(IMAGES[TRAIN], NAMES[TRAIN])
    assert model.predict(IMAGES[3]) == "p0"
    with pytest.raises(ValueError, match=r"Cannot save sklearn.*PCA"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"method": PCA(5000)}, {"features": StandardScaler()}])
def test_fit_reports_external_value_error_as_input_error(options):
    with pytest.raises(ExternalEstimatorError):
        FaceRecognizer(**options).fit(IMAGES[:10], NAMES[:10])


@pytest.mark.parametrize("embedding", [[1e300, 0], [np.nan, 0], [[1], [2, 3]], ["a", "b"], []])
def test_fit_rejects_invalid_embedding(embedding):
    with pytest.raises(InvalidDataError):
        FaceRecognizer(features="precomputed").fit([embedding, embedding], ["a", "b"])


def test_recognizer_accepts_embeddings_and_large_integer_labels(tmp_path):
    X, y = make_blobs(800, 64, c=80)
    train, names = (np.arange(800) < 400) & (y < 40), 10**17 + y
    FaceRecognizer().fit(X[train], names[train]).save(tmp_path / "model")
    predictions = np.array(get_labels(subspan.load(tmp_path / "model").identify(X[400:])))
    assert np.mean(predictions[y[400:] < 40] == names[400:][y[400:] < 40]) > 0.9
    assert np.mean(predictions[y[400:] >= 40] != None) < 0.03  # noqa: E711
    with pytest.raises(ValueError, match="embeddings of 64 numbers"):
        subspan.load(tmp_path / "model").identify(X[:, :9])


def load_dataset(name):
    data = read_dataset(DATA / name)
    return np.array([data.picture(sample) for sample in data.X]), data.y


@needs_data
@pytest.mark.parametrize(
    ("name", "train", "max_error"),
    [("orl", 3, 0.139 / 4), ("CroppedYale", 5, 0.333 / 4), ("matlab/PIE_pose27.mat", 2, 0.19 / 4)],
)
def test_predict_error_is_under_quarter_of_opencv_baseline(name, train, max_error):
    images, y = load_dataset(name)
    errors = [
        np.mean(
            FaceRecognizer().fit(images[s.train], y[s.train]).predict(images[s.probe]) != y[s.probe]
        )
        for s in random_splits(y, train, 2)
    ]
    assert np.mean(errors) < max_error


@needs_data
def test_identify_meets_open_set_rates_on_orl(tmp_path):
    (images, y), accepted, correct = load_dataset("orl"), [], []
    for split in random_splits(y, 5, 6, strangers=10):
        model = FaceRecognizer().fit(images[split.train], y[split.train])
        predictions = np.array(get_labels(model.identify(images[split.probe])))
        known = np.isin(y[split.probe], y[split.train])
        accepted.append(np.mean(predictions[~known] != None))  # noqa: E711
        correct.append(np.mean((predictions == y[split.probe])[known]))
    assert np.mean(accepted) <= 0.03
    assert np.mean(correct) >= 0.9
    FaceRecognizer().fit(images[::2], y[::2]).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 5e6
