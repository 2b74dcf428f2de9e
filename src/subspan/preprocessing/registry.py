"""Parsing the steps that `--preprocess` and `--fill` name, and building their transformers."""

import re
from dataclasses import replace
from itertools import compress, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from subspan.base.axis import find_axis_order
from subspan.base.categories import count_indicators, get_indicator_names
from subspan.core.protocols import Transformer
from subspan.data.dataset import Dataset, ImageShape, ImageSize, truncate_middle
from subspan.exceptions import InvalidParameterError, reraise_as
from subspan.utils.messages import format_parameter

if TYPE_CHECKING:
    from subspan.preprocessing.image_step import Step
    from subspan.preprocessing.table_step import TableStep

type AnyStep = Step | TableStep

RESIZING_STEPS = ("resize", "align")
IMAGE_STEPS = (*RESIZING_STEPS, "unit", "centre", "equalize", "tantriggs", "gabor")
TABLE_STEPS = (
    "snv", "msc", "savgol", "baseline", "range", "log", "sum", "pqn", "standard", "pareto"
)  # fmt: skip
_NUMBER_PATTERN = r"\d+(?:\.\d+)?"
_SCIENTIFIC_PATTERN = rf"{_NUMBER_PATTERN}(?:e-?\d+)?"
# For each step: the usage text of its arguments, and their regular expression.
_ARGUMENT_FORMATS = dict.fromkeys(IMAGE_STEPS + TABLE_STEPS, ("", "")) | {
    **dict.fromkeys(RESIZING_STEPS, ("[=HxW]", "")),  # parsed by `parse_size`
    "savgol": ("[=WINDOW:ORDER:DERIVATIVE]", r"(?:(\d{1,6})(?::(\d\d?))?(?::(\d\d?))?)?"),
    "range": ("=LOW-HIGH", rf"(-?{_NUMBER_PATTERN})[-:](-?{_NUMBER_PATTERN})"),
    "log": ("[=OFFSET]", rf"({_SCIENTIFIC_PATTERN})?"),
    "baseline": (
        "[=SMOOTHNESS:ASYMMETRY]",
        rf"(?:({_SCIENTIFIC_PATTERN})(?::({_SCIENTIFIC_PATTERN}))?)?",
    ),
}
_STEP_ALIASES = {
    "histeq": "equalize", "equalise": "equalize", "center": "centre", "totalsum": "sum",
    "tss": "sum", "quotient": "pqn", "autoscale": "standard", "standardize": "standard",
    "standardise": "standard", "als": "baseline", "asls": "baseline",
}  # fmt: skip


class StepSpec(NamedTuple):
    """A parsed step: its name, the upright output size if it resizes, and any other arguments."""

    name: str
    size: ImageSize = (64, 64)
    arguments: tuple[Any, ...] = ()


def parse_size(text: str) -> ImageSize:
    """Parse an image size such as "64" or "96x84" into (height, width)."""
    match = re.fullmatch(r"([1-9]\d{0,3})(?:x([1-9]\d{0,3}))?", text.strip().lower())
    if not match:
        raise InvalidParameterError(f"An image size must be HxW, as in 96x84. Got {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def parse_steps(text: str, fill: str | None = None) -> list[StepSpec]:
    """Parse a list such as "resize=48x40,equalize,unit". A `fill` strategy precedes them."""
    specs = [_parse_step(item.strip().lower()) for item in text.split(",") if item.strip()]
    if fill is not None:
        spec = StepSpec("fill", arguments=(fill,))
        # Only "knn" reads other features than the one that it imputes.
        specs = [spec, *specs] if fill == "knn" else _insert_first(specs, spec)
    if any(spec.name == "align" for spec in specs[1:]):
        raise InvalidParameterError("align must be the first step: it needs the original image.")
    return specs


def _insert_first(specs: list[StepSpec], spec: StepSpec) -> list[StepSpec]:
    """Put `spec` before all `specs` but a leading range, outside which no feature is needed."""
    index = int(bool(specs) and specs[0].name == "range")
    return [*specs[:index], spec, *specs[index:]]


def _parse_step(item: str) -> StepSpec:
    """Parse one step, written as "name" or "name=arguments", resolving any alias."""
    name, _, arguments = re.sub("[:=]", "=", item, count=1).partition("=")
    name = re.sub("[-_]", "", name)
    name = _STEP_ALIASES.get(name, name)
    if name in RESIZING_STEPS:
        return StepSpec(name, parse_size(arguments or "64"))
    match = name in _ARGUMENT_FORMATS and re.fullmatch(_ARGUMENT_FORMATS[name][1], arguments)
    if not match:
        steps = ", ".join(step + usage for step, (usage, _) in _ARGUMENT_FORMATS.items())
        raise InvalidParameterError(
            f"There is no step {truncate_middle(item, 40)!r}. The steps are {steps}."
        )
    with reraise_as(InvalidParameterError):  # int() limits the number of digits
        numbers = [int(n) if n.isdecimal() else float(n) for n in match.groups() if n]
    return StepSpec(name, arguments=tuple(numbers))


def get_decode_time_step(specs: list[StepSpec]) -> StepSpec | None:
    """Return a leading resize or align step, which the image reader applies to save memory."""
    return specs[0] if specs and specs[0].name in RESIZING_STEPS else None


def build_image_steps(
    specs: list[StepSpec], shape: ImageShape | None, transposed: bool = False
) -> list[Step]:
    """Build the transformers for images of `shape`, except those that the reader has applied."""
    from subspan.preprocessing import images, normalization

    steps: list[Step] = []
    for name, size, _ in specs:
        if name not in IMAGE_STEPS:
            names = ", ".join(IMAGE_STEPS)
            raise InvalidParameterError(f"The step {name} is for tables. Use {names}.")
        if shape is None and name in ("resize", "tantriggs", "gabor"):
            raise InvalidParameterError(
                f"The step {name} needs images, but its input has no image shape. "
                f"If an array's samples are images, pass {format_parameter('image_shape')}."
            )
        output_shape = (*(size[::-1] if transposed else size), *(shape or ())[2:])
        if name == "align" or (name == "resize" and output_shape == shape):
            continue
        step = {
            "resize": images.Resize(output_shape, shape),
            "unit": normalization.UnitLength(),
            "centre": normalization.UnitLength(centre=True),
            "equalize": normalization.Equalize(shape),
            "tantriggs": images.TanTriggs(image_shape=shape),
            "gabor": images.Gabor(image_shape=shape),
        }[name]
        steps.append(step)
        shape = step.get_output_shape(shape)
    return steps


def build_dataset_steps(specs: list[StepSpec], data: Dataset) -> list[AnyStep]:
    """Build the unfitted image and table steps for `data`, except those the reader has applied."""
    steps: list[AnyStep] = []
    data = _drop_indicators(data)
    if data.X.shape[1] == 0:
        for spec in (spec for spec in specs if spec.name != "fill"):
            raise InvalidParameterError(
                f"The step {spec.name} needs numeric features, and {data.name} has none. Omit it."
            )
        return steps
    if find_axis_order(data.feature_names or ()) is not None:
        specs = _insert_first(specs, StepSpec("sort"))
    for spec in specs:
        for step in (
            build_image_steps([spec], data.image_shape, data.transposed)
            if spec.name in IMAGE_STEPS
            else [_build_table_step(spec, data)]
        ):
            steps.append(step)
            data = _update_metadata(step, data)
    return steps


def _build_table_step(spec: StepSpec, data: Dataset) -> TableStep:
    """Build the table step that `spec` names. A range reads wavelengths from the feature names."""
    from subspan.preprocessing import baseline, imputation, scaling, spectra

    if spec.name == "sort":
        return spectra.SortWavelengths(data.feature_names)
    if spec.name == "range":
        low, high = spec.arguments
        return spectra.WavelengthRange(low, high, spectra.parse_wavelengths(data.feature_names))
    step_classes: dict[str, type[TableStep]] = {
        "fill": imputation.Fill,
        "snv": spectra.SNV,
        "msc": spectra.MSC,
        "savgol": spectra.SavitzkyGolay,
        "baseline": baseline.BaselineCorrection,
        "log": scaling.Log,
        "sum": spectra.TotalSum,
        "pqn": spectra.PQN,
        "standard": scaling.StandardScale,
        "pareto": scaling.ParetoScale,
    }
    return step_classes[spec.name](*spec.arguments)


def _update_metadata(step: AnyStep, data: Dataset) -> Dataset:
    """Return `data` with the image shape and feature names that `step` outputs, but the same X."""
    from subspan.preprocessing.spectra import SortWavelengths, WavelengthRange

    names = data.feature_names
    if names and isinstance(step, WavelengthRange):
        names = list(compress(names, step.within(step.wavelengths)))
    if (
        names
        and isinstance(step, SortWavelengths)
        and (order := find_axis_order(names)) is not None
    ):
        names = [names[i] for i in order]
    return replace(data, image_shape=step.get_output_shape(data.image_shape), feature_names=names)


def _drop_indicators(data: Dataset) -> Dataset:
    """Return `data` with only its numeric features."""
    if not (n_indicators := count_indicators(data.categories)):
        return data
    names = data.feature_names and data.feature_names[:-n_indicators]
    return replace(data, X=data.X[:, :-n_indicators], feature_names=names, schema=None)


def apply_steps(steps: list[AnyStep], data: Dataset) -> Dataset:
    """Fit and apply each step in turn on all samples, and return the transformed dataset.

    The steps receive only the numeric features. Any indicator columns are copied.
    """
    if steps and data.categories:
        numeric = apply_steps(steps, _drop_indicators(data))
        X = np.hstack([numeric.X, data.X[:, -count_indicators(data.categories) :]])
        names = numeric.feature_names and numeric.feature_names + get_indicator_names(
            data.categories
        )
        return replace(data, X=X, feature_names=names)
    for step in steps:
        data = replace(_update_metadata(step, data), X=step.fit_transform(data.X))
    return data


def preprocess_dataset(specs: list[StepSpec], data: Dataset) -> Dataset:
    """Build the steps of `specs`, and fit and apply them on all samples.

    For cross-validation use `apply_stateless_steps`, which does not leak the test samples.
    """
    return apply_steps(build_dataset_steps(specs, data), data)


def apply_stateless_steps(
    specs: list[StepSpec], data: Dataset
) -> tuple[Dataset, Transformer | None]:
    """Apply the leading stateless steps to `data`, and return it with the remaining steps.

    Those form an unfitted Pipeline to fit on each training split, or None if there are none.
    """
    steps = build_dataset_steps(specs, data)
    stateless = list(takewhile(lambda step: not getattr(step, "is_stateful", False), steps))
    prepared, rest = apply_steps(stateless, data), steps[len(stateless) :]
    if not rest:
        return prepared, None
    from sklearn.pipeline import make_pipeline

    return prepared, make_pipeline(*rest)
