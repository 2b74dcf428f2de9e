"""Loading the pretrained networks, and the recognizer's use of them."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_files.generate import draw_photo
from PIL import ExifTags, Image
from samples import DATA, assert_states_match, make_blobs, make_faces, make_photo, needs_data

import subspan
from subspan import FaceEncoder, FaceRecognizer
from subspan.data.dataset import ignore_progress
from subspan.data.readers.images.decoding import to_grayscale
from subspan.exceptions import FileFormatError
from subspan.faces import pretrained_models
from subspan.faces.cross_validation import (
    GalleryFeatures,
    cross_validate_z_scores,
    fit_fusion_weights,
)
from subspan.faces.detection import yunet_detector
from subspan.faces.features.config import NETWORK_CONFIG
from subspan.faces.features.extractor import FeatureExtractor
from subspan.faces.training import fit_default_projection
from subspan.serialization import model_file

IMAGES, NAMES = make_faces(3, 3)
NETWORK_EXTRACTOR = FeatureExtractor(precomputed=True, config=NETWORK_CONFIG, uses_network=True)


@pytest.fixture
def statuses():
    return []


@pytest.fixture
def hub(tmp_path, monkeypatch, statuses):
    """Serve two stub network files on a loopback port, and yield the list of requested paths.

    The server first answers with each of the status codes in `statuses`.
    """
    requests, stubs = [], []
    for file in pretrained_models.NETWORK_FILES:
        path = tmp_path / "hub" / "opencv" / file.repository / "resolve" / "main" / file.name
        path.parent.mkdir(parents=True)
        path.write_text(file.repository)
        stubs.append(file._replace(sha256=hashlib.sha256(path.read_bytes()).hexdigest()))

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            return self.send_error(statuses.pop(0)) if statuses else super().do_GET()

        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "hub")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr("urllib3.Retry.get_backoff_time", lambda _: 0)
        monkeypatch.setattr(pretrained_models, "NETWORK_FILES", tuple(stubs))
        yield requests
        server.shutdown()


def test_download_networks_fetches_only_missing_or_corrupt_files(hub, tmp_path):
    directory = pretrained_models.download_networks(
        pretrained_models.download_networks(tmp_path / "cache")
    )
    assert len(hub) == 2
    name = pretrained_models.NETWORK_FILES[1].name
    (directory / name).write_text("truncated")
    assert (
        pretrained_models.download_networks(directory) / name
    ).read_text() == "face_recognition_sface"
    assert len(hub) == 3


def test_download_networks_discards_file_with_wrong_digest(hub, tmp_path):
    next((tmp_path / "hub").rglob(pretrained_models.NETWORK_FILES[0].name)).write_text(
        "something else"
    )
    with pytest.raises(ValueError, match="wrong digest"):
        pretrained_models.download_networks(tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


def test_download_networks_retries_while_server_is_busy(hub, statuses, tmp_path):
    statuses += [429, 503]
    assert len(list(pretrained_models.download_networks(tmp_path / "cache").iterdir())) == 2
    assert len(hub) == 4


@pytest.mark.parametrize(("status", "n_requests"), [(404, 1), (429, 5)])
def test_download_error_gives_status_code(status, n_requests, hub, statuses, tmp_path):
    statuses += [status] * 9
    with pytest.raises(OSError, match=f"HTTP status {status}"):
        pretrained_models.download_networks(tmp_path / "cache")
    assert len(hub) == n_requests


def test_download_error_lists_urls_and_directory(hub, tmp_path, monkeypatch):
    shutil.rmtree(tmp_path / "hub")
    monkeypatch.delenv("SUBSPAN_NETWORKS")
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    with pytest.raises(OSError, match="Cannot download") as error:
        FaceRecognizer(photos=True).fit(IMAGES, NAMES)
    urls = [file.url for file in pretrained_models.NETWORK_FILES]
    for part in (*urls, tmp_path / "cache", "SUBSPAN_NETWORKS"):
        assert str(part) in str(error.value)


def test_network_directory_is_verified_without_download(hub, tmp_path):
    with pytest.raises(FileNotFoundError, match="There is no face_detection"):
        FaceRecognizer(network=tmp_path).fit(IMAGES, NAMES)
    (tmp_path / pretrained_models.NETWORK_FILES[0].name).write_text("something else")
    with pytest.raises(FileFormatError, match="its SHA-256 digest differs"):
        FaceRecognizer(network=tmp_path).fit(IMAGES, NAMES)
    with pytest.raises(ValueError, match="network=True requires images"):
        FaceRecognizer(network=True).fit(*make_blobs())
    assert not hub


def test_model_file_stores_network_digests_and_directory(networks, tmp_path, monkeypatch):
    directory = shutil.copytree(networks, tmp_path / "networks")
    photo = draw_photo(np.random.default_rng(0), 0)
    model = FaceRecognizer(network=directory).fit([photo], "Ann")
    model.save(tmp_path / "m")
    with monkeypatch.context() as patch:
        patch.setenv("SUBSPAN_NETWORKS", str(tmp_path / "nothing"))
        assert subspan.load(tmp_path / "m").identify(photo)[0].label == "Ann"
    shutil.rmtree(directory)
    assert subspan.load(tmp_path / "m").identify(photo) == model.identify(photo)
    state, _ = model_file.read_state(tmp_path / "m")
    digests = state["model"]["fitted"]["network"]["digests"]
    assert list(digests.values()) == [file.sha256 for file in pretrained_models.NETWORK_FILES]
    digests[pretrained_models.NETWORK_FILES[1].name] = "0" * 64
    model_file.write_state(tmp_path / "other", state)
    with pytest.raises(ValueError, match="other face networks"):
        subspan.load(tmp_path / "other")


def test_remove_reverts_enroll_with_network(networks, tmp_path):
    patterns, names = make_faces(9, 2)
    images = list(FaceEncoder(False, min_quality=0).iter_detections(patterns))
    model = FaceRecognizer(network=True).fit(images[:16], names[:16])
    model.save(tmp_path / "expected")
    assert model.enroll(images[16:], "p8").predict(images[16]) == "p8"
    model.remove("p8").save(tmp_path / "removed")
    assert_states_match(
        *(model_file.read_state(tmp_path / name) for name in ("removed", "expected"))
    )


@given(st.complex_numbers(min_magnitude=0.1, max_magnitude=9), st.complex_numbers(max_magnitude=99))
def test_fit_similarity_transform_recovers_parameters(a, b):
    points = yunet_detector.ALIGNED_LANDMARKS
    actual = yunet_detector._fit_similarity_transform(points, a * points + b)
    assert actual == pytest.approx((a, b), abs=1e-6)


def test_network_projection_whitens_all_dimensions():
    X, y = make_blobs(24, 128, c=8)
    within = sum(np.outer(a - b, a - b) for a, i in zip(X, y, strict=True) for b in X[y == i])
    components = fit_default_projection(NETWORK_EXTRACTOR, X[:, None], y).components.astype(float)
    ridge = np.linalg.inv(components.T @ components) - within
    np.testing.assert_allclose(ridge, ridge[0, 0] * np.eye(128), atol=1e-3 * ridge[0, 0])


@pytest.mark.parametrize(("base", "network", "low", "high"), [(3, 0, 0, 0.6), (0, 3, 0.9, 1)])
def test_fusion_weights_favor_more_accurate_extractor(base, network, low, high):
    z_scores, extractors = [], [FeatureExtractor(precomputed=True), NETWORK_EXTRACTOR]
    for seed, (extractor, separation) in enumerate(zip(extractors, (base, network), strict=True)):
        X, y = make_blobs(60, 128, c=10, separation=separation / 6, seed=seed)
        features = GalleryFeatures(extractor, None, y, *extractor.extract_feature_sets(X))
        z_scores.append(cross_validate_z_scores(features, ignore_progress))
    assert low <= fit_fusion_weights(y, *z_scores)[1] <= high


@needs_data
def test_identify_is_invariant_to_photo_size_depth_and_orientation(networks):
    photo, (center,) = make_photo([to_grayscale(DATA / "orl" / "s3" / "1.pgm")])
    model, image = FaceRecognizer(photos=True).fit([photo], "Ann"), Image.fromarray(photo)
    rotated = image.transpose(Image.Transpose.ROTATE_90)
    rotated.getexif()[ExifTags.Base.Orientation] = 6
    uint16_photo = photo.astype(np.uint16) * 9
    large = image.resize((3200, 2400), Image.Resampling.BICUBIC).convert("RGB")
    for changed, scale in (
        (rotated, 1),
        (uint16_photo, 1),
        (np.dstack([photo / 255] * 3), 1),
        (large, 5),
    ):
        (match,) = next(model.identify_all([changed]))
        left, top, width, height = np.divide(match.box, scale)
        assert match.score > 0.85
        assert (left + width / 2, top + height / 2) == pytest.approx(center, abs=0.25 * width)
    for size in ((1, 1), (3, 900), (480, 640)):
        assert list(model.identify_all([np.zeros(size, np.uint8)])) == [[]]
