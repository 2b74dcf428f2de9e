"""The five methods of the LMTS paper and its Gabor features, with their parameters."""

import math
from typing import Any

from subspan.data.dataset import ImageShape
from subspan.evaluation import Split
from subspan.methods.lda import LDA
from subspan.methods.lmts import LMTS
from subspan.methods.mfa import MFA
from subspan.methods.nda import NDA
from subspan.methods.nmmc import NMMC
from subspan.papers.datasets import FaceBenchmark
from subspan.preprocessing.images import Gabor

DIMENSIONS = range(10, 351, 5)
GABOR_IMAGE_SIDE = 64  # the size of the paper's images, to which the next three constants apply
GABOR_STEP = 6
# The paper omits these two. benchmarks/gabor_constants.py selects them on training people only.
GABOR_MAX_FREQUENCY = math.pi / math.sqrt(8)
GABOR_SIGMA = math.pi


def build_methods(pca: float | None) -> dict[str, Any]:
    """Return the paper's five unfitted methods by name.

    With a `pca` step they are those of Table 2. With None they are those of Table 3, which the
    paper's ridge (its delta) regularizes.
    """
    common: dict[str, Any] = {"pca": pca, "standardize": False, "replicates": None}
    ratio: dict[str, Any] = common | {"ridge": "paper" if pca is None else 1e-6, "scaling": "unit"}
    return {
        "LDA": LDA(**ratio),
        "NMMC": NMMC("all", **common),
        "NDA": NDA("all", **ratio),
        "MFA": MFA("all", **ratio),
        "LMTS": LMTS("all", outliers="weight", **ratio),
    }


def build_gabor(
    image_shape: ImageShape, max_frequency: float = GABOR_MAX_FREQUENCY, sigma: float = GABOR_SIGMA
) -> Gabor:
    """Build Table 3's Gabor step, with its wavelengths and grid scaled to the shorter image side.

    `max_frequency` is in radians per pixel of an image whose shorter side is `GABOR_IMAGE_SIDE`.
    """
    zoom = min(image_shape) / GABOR_IMAGE_SIDE
    step, frequency = round(GABOR_STEP * zoom), max_frequency / zoom
    return Gabor(step=step, sigma=sigma, max_frequency=frequency, image_shape=image_shape)


def get_pca_size(benchmark: FaceBenchmark, split: Split) -> float:
    """Return the paper's `pca` for a data set, capped at the training n_samples - n_classes."""
    return min(benchmark.config.pca, len(split.train) - benchmark.config.n_train_subjects)
