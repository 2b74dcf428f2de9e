"""The parameters of a recognizer's feature extraction, training and templates."""

from dataclasses import dataclass, field
from typing import Any

from subspan.base.schema import Field, NumberRange


@dataclass(frozen=True, eq=False)
class FeatureConfig:
    """Feature and training parameters. Model files store them, so changes affect only new models.

    Attributes:
        side: The side of the square thumbnail, in pixels.
        log_offset: Added to intensities in [0, 1] before the logarithm, to limit noise in shadows.
        n_orientations: The number of Gabor wavelet orientations.
        strides: For each scale, the spacing in pixels at which its response is sampled.
        cells_per_side: The side of the grid on which the magnitudes are pooled.
        window_std: The standard deviation of a cell's Gaussian window, in cells.
        norm_floor: Added to the norm of a cell's features, so that a uniform cell stays small.
        refilters_flips: Whether a flipped image is filtered again. Otherwise its features are a
            permutation of the original's, which differs only by one pixel in the sampling grid.
        probe_shift: The shift of a probe's pooling grid, as a fraction of `side`.
        training_shift: The same for the shifted and zoomed training copies.
        training_gammas: Exponents of the gamma-darkened training copies. These simulate harsh
            light, which leaves only a face's highlights.
        max_augmented_samples: Training copies are added up to this total number of samples.
        min_components: Components to keep if n_identities - 1 is fewer, for later enrollment.
        lmts_params: The parameters of the default LMTS. An image's nearest neighbors are its
            copies, so `n_within` is above LMTS's default, and grows with the images per identity.
        max_template_axes: The maximum number of axes in an identity's template.
        template_damping: The squared singular value at which a template axis has half its weight.
    """

    side: int = 64
    log_offset: float = 0.02
    n_orientations: int = 8
    strides: tuple[int, ...] = (2, 2, 4, 4, 4)
    cells_per_side: int = 8
    window_std: float = 0.45
    norm_floor: float = 1e-3
    refilters_flips: bool = False
    probe_shift: float = 0.06
    training_shift: float = 0.08
    training_gammas: tuple[float, ...] = (3.0,)
    max_augmented_samples: int = 4200
    min_components: int = 120
    lmts_params: dict[str, Any] = field(
        default_factory=lambda: {
            "n_within": 15,
            "ridge": 0.3,
            "scaling": "whiten",
            "outliers": None,
            "standardize": False,
            "replicates": None,
        }
    )
    max_template_axes: int = 12
    template_damping: float = 0.5

    @property
    def n_features(self) -> int:
        """The length of the built-in feature vector."""
        return len(self.strides) * self.n_orientations * self.cells_per_side**2


DEFAULT_CONFIG = FeatureConfig()
# For SFace's embeddings: all components, mild whitening, and one template axis per identity.
NETWORK_CONFIG = FeatureConfig(
    min_components=128,
    lmts_params=DEFAULT_CONFIG.lmts_params | {"n_within": 4, "ridge": 2.0},
    max_template_axes=1,
)

# The ranges are far wider than any use. They prevent unbounded memory use and division by zero.
SCHEMA = {
    "side": Field("side", NumberRange(8, 512)),
    "log_offset": Field("log_offset", NumberRange(1e-6, 1.0)),
    "orientations": Field("n_orientations", NumberRange(1, 32)),
    "steps": Field("strides", [NumberRange(1, 512)]),
    "cells": Field("cells_per_side", NumberRange(1, 32)),
    "window": Field("window_std", NumberRange(0.1, 10.0)),
    "norm_floor": Field("norm_floor", NumberRange(1e-9, 1.0)),
    "filters_mirrors": Field("refilters_flips", bool),
    "probe_shift": Field("probe_shift", NumberRange(0.0, 0.5)),
    "training_shift": Field("training_shift", NumberRange(0.0, 0.5)),
    "training_gammas": Field("training_gammas", [NumberRange(0.1, 10.0)]),
    "training_rows": Field("max_augmented_samples", NumberRange(0, 10**9)),
    "directions": Field("min_components", NumberRange(1, 10**6)),
    "method": Field("lmts_params", dict),
    "template_axes": Field("max_template_axes", NumberRange(1, 10**3)),
    "template_damping": Field("template_damping", NumberRange(1e-6, 1e6)),
}
