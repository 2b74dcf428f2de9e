"""The base class of all of subspan's scikit-learn estimators."""

from copy import copy
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from subspan.base.docstrings import merge_inherited_docstrings
from subspan.base.parameters import Constraint, check_parameters
from subspan.base.schema import Dimension, NotRequired, Schema, State, Tensor, check_state
from subspan.base.state import Saveable, merge_inherited_dicts, serialize_model


class Estimator(Saveable, BaseEstimator):
    """An estimator with parameter validation, and fitted attributes that are set atomically.

    A subclass's `_constraints` add to or override `PARAMETER_CONSTRAINTS`.
    """

    _constraints: ClassVar[dict[str, list[Constraint]]] = {}
    _state_schema: ClassVar[dict[str, Schema]] = {
        "n_features_in": Dimension("d"),
        "feature_names_in": NotRequired(Tensor("d", kinds="O")),
        "axis_basis": NotRequired(Tensor("axis_components", "axis_features")),
        # With an encoder, the stored features are its outputs, and it stores the input columns.
        "encoder": NotRequired(Saveable),
    }

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = merge_inherited_docstrings(cls)

    def _check_parameters(self) -> None:
        """Raise InvalidParameterError unless every parameter is valid."""
        check_parameters(self, merge_inherited_dicts(type(self), "_constraints"))

    def _set_fitted_attributes(self, attributes: dict[str, Any]) -> Self:
        """Replace all fitted attributes at once, so that a failed fit leaves the previous model."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.__dict__.update(attributes)
        return self

    def _remove_encoder(self) -> Self:
        """Return a shallow copy without `encoder_`, which takes that encoder's output."""
        model = copy(self)
        model.n_features_in_ = len(model.__dict__.pop("encoder_").encoded_names)
        for name in ("feature_names_in_", "axis_basis_"):
            model.__dict__.pop(name, None)
        return model

    def _get_fitted_state(self) -> State:
        """Return the fitted attributes to save, with any `encoder_` as a nested model."""
        if not hasattr(self, "encoder_"):
            return super()._get_fitted_state()
        state = Saveable._get_fitted_state(self._remove_encoder())
        return state | {"encoder": serialize_model(self.encoder_)}

    def _restore_state(self, fitted: State) -> None:
        """Restore the fitted attributes, taking the input columns from any stored encoder."""
        super()._restore_state(fitted)
        if (encoder := fitted.get("encoder")) is not None:
            names, d = getattr(encoder, "encoded_names", []), fitted["n_features_in"]
            check_state(len(names) == d, f"the encoder has {len(names)} outputs; expected {d}")
            self.__dict__.update(get_input_attributes(encoder))

    def _is_fitted(self) -> bool:
        """Return whether `fit` has set `n_features_in_`."""
        return hasattr(self, "n_features_in_")

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()


def get_input_attributes(estimator: BaseEstimator) -> dict[str, Any]:
    """Return the attributes that describe the input of a fitted `estimator`, by name."""
    names = ("n_features_in_", "feature_names_in_", "axis_basis_")
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
