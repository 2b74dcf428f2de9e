"""The summary of a model file that `subspan info` prints."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from subspan.base.state import stores_training_data
from subspan.serialization.loading import read_model_file
from subspan.utils.files import PathLike

if TYPE_CHECKING:
    from subspan.faces.recognizer import FaceRecognizer

_METHOD_ATTRIBUTES = ("n_features_in", "n_components", "standardize", "ridge", "scaling", "solver")
_CLASSIFIER_ATTRIBUTES = ("held_out_accuracy", "chance_accuracy", "calibrated", "mix")


def describe_model_file(path: PathLike) -> dict[str, Any]:
    """Load a model file, and summarize its model as a JSON-serializable dict."""
    file = read_model_file(path)
    summary: dict[str, Any] = {"kind": type(file.model).__name__, "format_version": file.version}
    if file.is_recognizer:
        return summary | _describe_recognizer(file.model)
    from subspan.base.cloning import flatten_pipeline
    from subspan.base.encoder import expand_steps
    from subspan.serialization.dataset_pipeline import DatasetPipeline, infer_input_schema

    summary["model"] = _format_single_line(file.model)
    pipeline = DatasetPipeline(file.model, file.input_schema or infer_input_schema(file.model))
    summary |= _get_fitted_attributes(pipeline.transform_steps[-1], _METHOD_ATTRIBUTES)
    if categories := pipeline.input_schema.categories:
        summary["n_features_in"] = expand_steps(file.model)[0].n_features_in_
        summary["categorical_features"] = {name: len(keys) for name, keys in categories.items()}
    if hasattr(classifier := flatten_pipeline(file.model)[-1], "predict"):
        summary["classes"] = [str(name) for name in classifier.classes_]
        summary |= _get_fitted_attributes(classifier, _CLASSIFIER_ATTRIBUTES)
        if (index := getattr(classifier, "positive_index_", None)) is not None:
            summary["positive"] = summary["classes"][index]
            summary |= _get_fitted_attributes(classifier, ("threshold", "requested_sensitivity"))
        if hasattr(classifier, "reject"):
            summary["reject"] = classifier.reject
        if hasattr(classifier, "panel_"):
            names = pipeline.get_feature_names(pipeline.transform_steps[-1].n_features_in_)
            summary["panel"] = [names[i] for i in classifier.panel_]
    return summary | {"holds_training_rows": stores_training_data(file.model)}


def _get_fitted_attributes(model: object, names: tuple[str, ...]) -> dict[str, Any]:
    """Return each fitted attribute in `names` that `model` has, keyed without the underscore."""
    return {name: getattr(model, f"{name}_") for name in names if hasattr(model, f"{name}_")}


def _describe_recognizer(model: FaceRecognizer) -> dict[str, Any]:
    """Summarize a face recognizer's configuration, thresholds and gallery."""
    from subspan.faces.pretrained_models import get_digests

    gallery, extractor, scorer = model.gallery, model.gallery.extractor, model.gallery.scorers[-1]
    image_type = "photos" if model.photos else "cropped faces"
    default = "LMTS" if gallery.projection.is_fitted else "none, for want of people"
    return {
        "input": "embeddings" if extractor.precomputed else image_type,
        "features": "built in" if extractor.is_builtin else _format_single_line(model.features),
        "method": default if model.method is None else _format_single_line(model.method),
        "network": {"share": scorer.weight, **get_digests()} if gallery.has_network else None,
        "dimensions": gallery.templates.axes.shape[1],
        "false_accept_rate": model.false_accept_rate,
        "threshold": model.threshold_,
        "verify_threshold": model.verify_threshold_,
        "calibrated": model.calibrated_,
        "samples": len(gallery.labels),
        "samples_not_trained_on": int((~gallery.faces.trained_mask).sum()),
        "people": dict(sorted(Counter(gallery.labels.tolist()).items())),
    }


def _format_single_line(value: object) -> str:
    """Format `value` as a string, with each run of whitespace collapsed to one space."""
    return " ".join(str(value).split())
