"""Download, verification and inference for OpenCV's two pretrained face networks.

YuNet (Wu, Peng and Yu 2023; MIT license) detects faces and five landmarks on each. SFace (Zhong et
al. 2021; Apache 2.0 license) maps an aligned face to a 128-dimensional embedding.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from subspan.core.arrays import Array
from subspan.exceptions import FileFormatError, InputError
from subspan.faces.opencv import get_cv2, suppress_opencv_warnings
from subspan.utils import path_guard
from subspan.utils.files import PathLike

HUB_URL, HUB_ENV_VAR = "https://huggingface.co", "HF_ENDPOINT"
MAX_RETRIES, TIMEOUT_SECONDS = 4, 30
RETRY_STATUS_CODES = 429, 500, 502, 503, 504
DIRECTORY_ENV_VAR = "SUBSPAN_NETWORKS"
EMBEDDING_SIZE = 128
MIN_CONFIDENCE = 0.5  # of any detection that YuNet returns


class NetworkFile(NamedTuple):
    """An ONNX file on the model hub, and its expected digest."""

    repository: str
    name: str
    sha256: str

    @property
    def url(self) -> str:
        """The download URL, on the mirror that $HF_ENDPOINT names if it is set."""
        hub_url = (os.environ.get(HUB_ENV_VAR) or HUB_URL).rstrip("/")
        return f"{hub_url}/opencv/{self.repository}/resolve/main/{self.name}"


NETWORK_FILES = (
    NetworkFile(
        "face_detection_yunet",
        "face_detection_yunet_2023mar_int8bq.onnx",
        "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
    ),
    NetworkFile(
        "face_recognition_sface",
        "face_recognition_sface_2021dec_int8bq.onnx",
        "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    ),
)


class _NetworkPool:
    """Instances of one network, which `create` loads whenever none is idle."""

    _lock = threading.Lock()  # also guards OpenCV's log level, which is global

    def __init__(self, create: Callable[[], Any]) -> None:
        self._create, self._idle = create, list[Any]()

    @contextmanager
    def acquire_network(self) -> Iterator[Any]:
        """Yield an instance that no other thread uses."""
        with self._lock, suppress_opencv_warnings():
            network = self._idle.pop() if self._idle else self._create()
        yield network
        self._idle.append(network)


class FaceNetworks:
    """YuNet and SFace. An OpenCV network stores its input, so each concurrent call gets its own."""

    def __init__(self, yunet: Array, sface: Array) -> None:
        cv2, no_config = get_cv2(), np.empty(0, np.uint8)
        self._yunets = _NetworkPool(
            lambda: cv2.FaceDetectorYN.create("onnx", yunet, no_config, (320, 320), MIN_CONFIDENCE)
        )
        # FaceRecognizerSF rejects this file, which lists its weights among its inputs.
        self._sfaces = _NetworkPool(lambda: cv2.dnn.readNetFromONNX(sface))

    def detect_faces(self, rgb: Array) -> Array:
        """Run YuNet, and return shape (n_faces, 15): a box, five (x, y) and the confidence."""
        bgr = get_cv2().cvtColor(rgb, get_cv2().COLOR_RGB2BGR)
        with self._yunets.acquire_network() as yunet:
            yunet.setInputSize(rgb.shape[1::-1])
            output = yunet.detect(bgr)[1]
        return np.empty((0, 15)) if output is None else output.astype(np.float64)

    def embed_face(self, aligned: Array) -> Array:
        """Run SFace on an aligned 112 x 112 RGB face, and return its unnormalized output."""
        blob = np.ascontiguousarray(aligned.transpose(2, 0, 1)[None], np.float32)
        with self._sfaces.acquire_network() as sface:
            sface.setInput(blob, "data")
            return sface.forward()[0].copy()

    def measure_quality(self, output: Array) -> float:
        """Compute the norm of the part of SFace's `output` that is orthogonal to that for noise.

        SFace maps noise and objects to short vectors of nearly one direction.
        """
        direction = self._noise_direction
        return float(np.linalg.norm(output - (output @ direction) * direction))

    @cached_property
    def _noise_direction(self) -> Array:
        """The unit vector along the sum of SFace's outputs for fine to coarse noise."""
        cv2, rng, total = get_cv2(), np.random.default_rng(0), np.zeros(EMBEDDING_SIZE)
        for std in (1, 2, 4, 8):
            noise = cv2.GaussianBlur(rng.random((112, 112)), (0, 0), std)
            noise = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX)
            total += self.embed_face(np.dstack([noise] * 3))
        return total / np.linalg.norm(total)


def get_digests() -> dict[str, str]:
    """Return the expected SHA-256 digest of each network file, by file name."""
    return {file.name: file.sha256 for file in NETWORK_FILES}


def has_network_files(directory: PathLike) -> bool:
    """Return whether `directory` contains both network files, without verifying them."""
    return all(Path(directory, file.name).is_file() for file in NETWORK_FILES)


def load_networks(directory: PathLike | None = None) -> FaceNetworks:
    """Load the networks from `directory`, else from $SUBSPAN_NETWORKS, else from the user cache."""
    get_cv2()  # fail before a download if OpenCV is missing
    if not (directory := directory or os.environ.get(DIRECTORY_ENV_VAR)):
        return _load_from_user_cache()
    path_guard.register_inputs(Path(directory, file.name) for file in NETWORK_FILES)
    return _load_from_directory(Path(directory).resolve())


def download_networks(directory: Path) -> Path:
    """Download each network file that `directory` lacks, or contains with a wrong digest."""
    import pooch

    for file in NETWORK_FILES:
        try:
            pooch.retrieve(file.url, file.sha256, file.name, directory, downloader=_download_file)
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            reason = f"HTTP status {status}" if status else type(error).__name__
            problem = f"Cannot download {file.name} ({reason})."
            raise OSError(f"{problem} {_format_download_hint(directory)}") from None
        except ValueError:
            problem = f"The download of {file.name} has the wrong digest, and was discarded."
            raise InputError(f"{problem} {_format_download_hint(directory)}") from None
    return directory


def _download_file(url: str, path: str, _: object) -> None:
    """Download `url` to `path`, as a pooch downloader that retries while the server is busy."""
    from requests import Session
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    retry = Retry(
        MAX_RETRIES,
        connect=1,
        backoff_factor=1,
        status_forcelist=RETRY_STATUS_CODES,
        raise_on_status=False,
    )
    with Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        response = session.get(url, timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    Path(path).write_bytes(response.content)


@cache
def _load_from_user_cache() -> FaceNetworks:
    """Load the networks from the user's cache directory, downloading them if necessary."""
    import pooch

    return _load_from_directory(download_networks(Path(pooch.os_cache("subspan")) / "networks"))


@cache
def _load_from_directory(directory: Path) -> FaceNetworks:
    """Load the networks from their verified files in `directory`, once per process."""
    return FaceNetworks(*(_read_verified_file(file, directory) for file in NETWORK_FILES))


def _read_verified_file(file: NetworkFile, directory: Path) -> Array:
    """Read a network file as a uint8 array, or raise if it is missing or has a wrong digest."""
    path, hint = directory / file.name, _format_download_hint(directory)
    if not path.is_file():
        raise FileNotFoundError(f"There is no {file.name} in {directory}. {hint}")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise FileFormatError(f"{path} is not OpenCV's file: its SHA-256 digest differs. {hint}")
    return np.frombuffer(content, np.uint8)


def _format_download_hint(directory: Path) -> str:
    """Return instructions for downloading the network files to `directory` manually."""
    urls = "".join(f"\n  {file.url}" for file in NETWORK_FILES)
    return f"Put these files in {directory}, or set {DIRECTORY_ENV_VAR} to their directory:{urls}"
