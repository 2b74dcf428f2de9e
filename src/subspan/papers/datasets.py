"""Finding the papers' face data sets, and reading each with the LMTS paper's preprocessing."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from subspan.core.arrays import Array
from subspan.data import Dataset, Options, read_dataset
from subspan.data.dataset import ImageShape, ImageSize, Progress
from subspan.data.datasets.feret_frgc_pie import (
    PIE_PATTERN,
    list_feret,
    list_frgc,
    list_pie,
    select_first_images,
)
from subspan.data.datasets.orl import fetch_orl, has_original_pixels, list_orl
from subspan.data.readers.images.listing import ImageList, list_image_directory
from subspan.data.readers.images.reading import read_images
from subspan.data.reading import read_source
from subspan.evaluation.splits import Split, other_people
from subspan.exceptions import DegenerateDataError, FileFormatError, InvalidDataError
from subspan.papers.published import LMTS_TABLE_1
from subspan.preprocessing.illumination import equalize_histograms


@dataclass(frozen=True)
class DatasetConfig:
    """A data set's protocol in section 4.1 of the LMTS paper.

    Attributes:
        n_train_subjects: Number of subjects to train on. The others are test subjects.
        images_per_subject: For a test subject, half (rounded down) are gallery images.
        pca: The `pca` parameter of Table 2: a number of components, or a fraction of the variance.
        image_size: Height and width that the images are resized to.
        is_equalized: Whether histograms are equalized.
        uses_first_images: Whether each subject's first images are used, rather than random ones.
        has_ambiguous_order: Whether every subject has the same poses and lights, in an order that
            the paper does not give, so that any of them could be its gallery.
    """

    n_train_subjects: int
    images_per_subject: int
    pca: float
    image_size: ImageSize = (64, 64)
    is_equalized: bool = False
    uses_first_images: bool = True
    has_ambiguous_order: bool = False

    @property
    def gallery_size(self) -> int:
        """The number of gallery images of each test subject."""
        return self.images_per_subject // 2


DATASET_CONFIGS = {
    "FRGC": DatasetConfig(200, 10, 453),
    "FERET": DatasetConfig(100, 10, 0.98),
    "PIE": DatasetConfig(38, 10, 150, is_equalized=True, has_ambiguous_order=True),
    "ORL": DatasetConfig(20, 10, 0.98),
    "Yale B": DatasetConfig(20, 32, 0.98, (96, 84), is_equalized=True, uses_first_images=False),
    "PIE frontal": DatasetConfig(38, 10, 150, (32, 32), is_equalized=True, uses_first_images=False),
}
FERET_SUBSET_CONFIG = DatasetConfig(100, 7, 0.98, has_ambiguous_order=True)
_NAMES_BY_FILE_NAME = {
    "yaleb_32x32.mat": "Yale B",
    "pie_pose27.mat": "PIE frontal",
    "feret_32x32.mat": "FERET",
    "frgc.csv": "FRGC",
    "feret.csv": "FERET",
    "pie.csv": "PIE",
}
_NAMES_BY_GLOB = {
    "s1/1.pgm": "ORL",
    "yaleB[0-9][0-9]": "Yale B",
    "BEE_DIST": "FRGC",
    "signature_sets": "FRGC",
    "dvd[12]": "FERET",
}


@dataclass
class FaceBenchmark:
    """A preprocessed face data set with its protocol.

    Attributes:
        preprocessing: A description of the preprocessing steps.
        differences: A description of each known difference from the paper's data.
    """

    name: str
    data: Dataset
    y: Array
    config: DatasetConfig
    preprocessing: str
    differences: list[str]

    @property
    def image_shape(self) -> ImageShape:
        """The height and width of the preprocessed images."""
        return self.data.image_shape or self.config.image_size

    def make_splits(self, train: int, repeats: int, seed: int) -> list[Split]:
        """Return splits that train on `train` images of each of the first subjects.

        Where the paper fixes the test images, only the training images vary between splits. If
        those cannot vary either, there is one split.
        """
        config = self.config
        is_fixed = config.uses_first_images and train >= config.images_per_subject
        return other_people(
            self.y, config.n_train_subjects, config.gallery_size, train=train, seed=seed,
            probes=config.images_per_subject - config.gallery_size,
            repeats=1 if is_fixed else repeats, first_people=True,
            first_rows=config.uses_first_images,
        )  # fmt: skip

    def make_full_split(self, seed: int) -> Split:
        """Return one split with the paper's largest number of training images per subject."""
        return self.make_splits(self.config.images_per_subject, 1, seed)[0]


def find_datasets(root: Path) -> dict[str, Path]:
    """Return the path of each known face data set that `root` is or contains, by name.

    Files with a known name are also found up to two directories below `root`. Of two copies of a
    data set, a directory is preferred to a CSV list, and a list to a `.mat` file of small crops.
    """
    if not root.exists():
        raise FileNotFoundError(f"There is no file or directory at {root}.")
    candidates = [root]
    if not _detect_dataset_name(root):
        nested = sorted(root.glob("*/*")) + sorted(root.glob("*/*/*"))
        candidates = sorted(root.glob("*"))
        candidates += [path for path in nested if path.name.lower() in _NAMES_BY_FILE_NAME]
    paths: dict[str | None, Path] = {}
    for path in sorted(candidates, key=lambda path: (path.is_file(), _is_mat_file(path))):
        paths.setdefault(_detect_dataset_name(path), path)
    return {name: paths[name] for name in DATASET_CONFIGS if name in paths}


def _is_mat_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a MATLAB file."""
    return path.suffix.lower() == ".mat"


def _detect_dataset_name(path: Path) -> str | None:
    """Return the name of the known data set at `path`, from its layout or file name, or None."""
    if _is_mat_file(path):
        return _NAMES_BY_FILE_NAME.get(path.name.lower())
    for pattern, name in _NAMES_BY_GLOB.items():
        if any(path.glob(pattern)):
            return name
    if any(child.name.lower() in _NAMES_BY_FILE_NAME for child in path.glob("*")):
        return None  # the data set is that file, whatever its directory is named
    match = re.search(r"frgc|feret|(?<![a-z])pie(?![a-z])", path.stem.lower())
    return match[0].upper() if match and (path.is_dir() or path.suffix == ".csv") else None


def read_orl(root: Path | None, progress: Progress) -> Dataset:
    """Read the ORL faces at full size from `root`, or from the download cache if it is None."""
    directory = fetch_orl() if root is None else find_datasets(root).get("ORL")
    if directory is None:
        raise InvalidDataError(
            f"{root} does not contain the ORL faces. Expected s1/1.pgm to s40/10.pgm."
        )
    data = read_images(directory, list_orl(directory), Options(gray=True), progress)
    if not has_original_pixels(data.X):
        data.notes.append(f"The pixels in {directory} differ from those of the published ORL set.")
    return data


def read_benchmark(
    name: str, path: Path, pie_pattern: str | None, progress: Progress
) -> FaceBenchmark:
    """Read the data set `name` from `path`, with the LMTS paper's selection and preprocessing."""
    config, differences = DATASET_CONFIGS[name], []
    if _is_mat_file(path):
        data = read_dataset(path, Options(image_shape=(32, 32)))
        preprocessing = "32 x 32 crops"
        if name == "FERET":
            config = FERET_SUBSET_CONFIG
            _check_images_per_subject(data, config.images_per_subject)
            _drop_duplicate_subjects(data)
            differences.append("a subset with turned heads, where the paper's images are frontal")
    else:
        if name == "PIE" and path.is_file():
            differences.append("a list of images, whose cameras and flashes may not be the paper's")
        images = _list_dataset_images(name, path, pie_pattern)
        if config.uses_first_images:
            images = select_first_images(images, config.images_per_subject)
        if len(set(images.labels or [])) < 4:
            raise DegenerateDataError(
                f"{path} has fewer than 4 people with {config.images_per_subject} images each."
            )
        align = images.eyes is not None
        options = Options(size=config.image_size, align=align, gray=True)
        data = read_images(path, images, options, progress)
        action = "aligned by the eyes" if align else "resized"
        preprocessing = f"{action} to {config.image_size[0]} x {config.image_size[1]}"
    if config.is_equalized:
        data.X = 255 * equalize_histograms(data.X)
        preprocessing += ", histogram-equalized"
    y = np.asarray(data.y)
    if (n_subjects := len(np.unique(y))) < config.n_train_subjects + 2:
        data.notes.append(f"{name} has only {n_subjects} people here, so half are for training.")
        config = replace(config, n_train_subjects=n_subjects // 2)
    benchmark = FaceBenchmark(name, data, y, config, preprocessing, differences)
    benchmark.differences += _describe_size_differences(benchmark)
    return benchmark


def _check_images_per_subject(data: Dataset, expected: int) -> None:
    """Raise `InvalidDataError` unless every subject of `data` has `expected` images."""
    for subject, count in Counter(np.asarray(data.y).tolist()).items():
        if count != expected:
            raise InvalidDataError(
                f"Person {subject} of {data.name} has {count} images; expected {expected}. For "
                "another subset, give a CSV list of its images."
            )


def _drop_duplicate_subjects(data: Dataset) -> None:
    """Remove each subject who has a copy of an earlier subject's image from `data`, with a note."""
    y: Array = np.asarray(data.y)
    _, first_indices, codes = np.unique(data.X, axis=0, return_index=True, return_inverse=True)
    original_labels: Array = y[first_indices][codes]
    if len(duplicates := np.unique(y[y != original_labels])):
        unique_mask = ~np.isin(y, duplicates)
        data.X, data.y = data.X[unique_mask], y[unique_mask]
        data.notes.append(f"Skipped {len(duplicates)} people of {data.name} who occur twice.")


def _describe_size_differences(benchmark: FaceBenchmark) -> list[str]:
    """Describe how the number of images and their resolution differ from the paper's."""
    if benchmark.name not in LMTS_TABLE_1:
        return ["not one of the paper's data sets"]
    differences, data, split = [], benchmark.data, benchmark.make_full_split(seed=0)
    n_images = len(split.train) + len(split.gallery) + len(split.probe)
    if n_images != (expected := sum(LMTS_TABLE_1[benchmark.name][1])):
        differences.append(f"{n_images} images, not {expected}")
    shape, expected_shape = data.file_shape or data.image_shape, benchmark.config.image_size
    if shape and math.prod(shape) < math.prod(expected_shape):
        differences.append(
            "{} x {} pixels at the source, not {} x {}".format(*shape, *expected_shape)
        )
    return differences


def _list_dataset_images(name: str, path: Path, pie_pattern: str | None) -> ImageList:
    """List the images of the data set `name`, from its directory or from a CSV list."""
    if not path.is_dir():
        if (images := read_source(path, Options())[0]) is None:
            raise FileFormatError(f"{path} must list images: columns path, person and any eyes.")
        return images
    if name == "PIE":
        return list_pie(path, pie_pattern or PIE_PATTERN)
    listers = {"FRGC": list_frgc, "FERET": list_feret, "ORL": list_orl}
    return listers.get(name, list_image_directory)(path)
