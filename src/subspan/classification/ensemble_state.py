"""Serialization of the views and base learners of `AutoClassifier`."""

import numpy as np
from scipy import sparse

from subspan.base.schema import (
    Field,
    NotRequired,
    Nullable,
    NumberRange,
    State,
    StateError,
    Tensor,
    check_schema,
    check_state,
    dump_fields,
    load_fields,
)
from subspan.classification.base_learners import LEARNER_KINDS, BaseLearner
from subspan.classification.ensemble import LearnerKey
from subspan.classification.fitted_view import FittedView
from subspan.classification.gallery import PointMatrix
from subspan.classification.views import VIEWS, ViewTransform
from subspan.exceptions import reraise_as

SCHEMA = {"landmarks": object, "views": [dict]}
_VIEW_SCHEMA = {
    "name": set(VIEWS),
    "mean": Tensor("width"),
    "weights": Tensor("width"),
    "members": [dict],
    "indicators": NotRequired(NumberRange(1, 10**9)),
    "extractor": NotRequired(dict),
}
_LEARNER_SCHEMA = {
    "kind": Field("kind", set(LEARNER_KINDS)),
    "coefficients": Field("coefficients", Tensor("m", "k")),
    "offset": Field("offset", Tensor("k")),
    "scale": Field("scale", float),
    "points": Field("points", Nullable(Tensor("n", "k"))),
    "point_classes": Field("point_classes", Nullable(Tensor("n", kinds="i"))),
    "factor": float,
    "share": float,
}
_CSR_SCHEMA = {
    "data": Tensor("entries", kinds="biuf"),
    "indices": Tensor("entries", kinds="i"),
    "indptr": Tensor("starts", kinds="i"),
}


def serialize_views(
    views: list[FittedView], coefficients: dict[LearnerKey, float], mix: dict[str, float]
) -> State:
    """Serialize `views`, with each base learner's logit coefficient and its weight in `mix`."""

    def serialize_view(view: FittedView) -> State:
        """Serialize the feature weights and the base learners of one view."""
        learners = [
            dump_fields(learner, _LEARNER_SCHEMA)
            | {"factor": coefficients[view.name, kind], "share": mix[f"{view.name} {kind}"]}
            for kind, learner in view.learners.items()
        ]
        state: State = {
            "name": view.name,
            "mean": view.mean,
            "weights": view.weights,
            "members": learners,
        }
        if n_indicators := view.transform.n_indicators:
            state["indicators"] = n_indicators
        if extractor := view.transform.extractor:
            state["extractor"] = extractor.get_state()
        return state

    if sparse.issparse(landmarks := views[0].landmarks):
        landmarks = {name: getattr(landmarks, name) for name in _CSR_SCHEMA}
    return {"landmarks": landmarks, "views": [serialize_view(view) for view in views]}


def deserialize_views(fitted: State) -> State:
    """Validate the stored views, and return `fitted` with the attributes that they encode."""
    landmarks = _deserialize_landmarks(fitted.pop("landmarks"), fitted["n_features_in"])
    views, coefficients, mix = [], {}, {}
    for view in fitted["views"]:
        check_schema(view, _VIEW_SCHEMA, "view")
        name, width, learners = view["name"], len(view["mean"]), {}
        transform = _deserialize_transform(view, landmarks.shape[1])
        with reraise_as(StateError):  # parameters that do not match the number of features
            expected = transform.apply(landmarks[:1]).shape[1]
        check_state(width == expected, f"view {name!r} has {width} features; expected {expected}")
        for state in view["members"]:
            learner = _deserialize_learner(state, landmarks.shape[0], len(fitted["classes"]))
            learners[learner.kind], coefficients[name, learner.kind] = learner, state["factor"]
            mix[f"{name} {learner.kind}"] = state["share"]
        views.append(FittedView(transform, view["mean"], view["weights"], landmarks, learners))
    mix = dict(sorted(mix.items(), key=lambda item: -item[1]))
    return fitted | {"views": views, "logit_coefficients": coefficients, "mix": mix}


def _deserialize_transform(view: State, n_features: int) -> ViewTransform:
    """Rebuild the transform of a stored `view`, after validating any extractor."""
    extractor = None
    if cls := VIEWS[view["name"]].extractor_class:
        check_schema(view.get("extractor"), cls.schema, "view.extractor")
        extractor = cls.from_state(view["extractor"], n_features)
    return ViewTransform(view["name"], view.get("indicators", 0), extractor)


def _deserialize_landmarks(state: object, n_features: int) -> PointMatrix:
    """Validate the stored landmarks, and return them as a dense array or a CSR matrix."""
    if not isinstance(state, dict):
        check_schema(state, Tensor("m", n_features, kinds="biuf"), "landmarks")
        return state
    check_schema(state, _CSR_SCHEMA, "landmarks")
    shape = len(state["indptr"]) - 1, n_features
    matrix = sparse.csr_array(tuple(state[name] for name in _CSR_SCHEMA), shape)
    matrix.check_format()
    return matrix


def _deserialize_learner(state: State, n_landmarks: int, n_classes: int) -> BaseLearner:
    """Build a base learner from its `state`, which must score exactly `n_classes` classes."""
    check_schema(state, _LEARNER_SCHEMA, "member", {"m": n_landmarks})
    learner = BaseLearner(**load_fields(state, _LEARNER_SCHEMA))
    codes = np.arange(len(learner.offset))
    if learner.kind == "nearest":
        codes = np.unique([] if learner.points is None else state["point_classes"])
    problem = f"a {learner.kind!r} learner does not match the {n_classes} classes"
    check_state(np.array_equal(codes, np.arange(n_classes)), problem)
    return learner
