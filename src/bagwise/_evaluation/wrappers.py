"""Seeing through pipelines, searches and other wrappers to the estimator that scores bags."""

from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from bagwise._bags.bags import Bags, as_bags
from bagwise._models.base import BagEstimator
from bagwise._support.typing import Array


def unwrap(model: Any, X: Any) -> tuple[Bags, Any]:
    """The bags that a fitted model's innermost estimator gets for `X`, and that estimator."""
    *outer, estimator = fitted_layers(model)
    for layer in outer:
        X = transformed(layer, X)
    return as_bags(X), estimator


def fitted_layers(model: Any) -> list[Any]:
    """A fitted model and each one inside it, from the outside in."""
    check_is_fitted(model)
    layers = [model]
    while (inner := _fitted_inside(layers[-1])) is not None:
        layers.append(inner)
    return layers


def _fitted_inside(model: Any) -> Any:
    if isinstance(model, BagEstimator):
        return None
    if isinstance(model, Pipeline):
        return model[-1]
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, CalibratedClassifierCV):
        return model.calibrated_classifiers_[0].estimator
    return getattr(model, "best_estimator_", getattr(model, "estimator_", None))


def transformed(model: Any, X: Any) -> Any:
    """`X` after all but the last step of a fitted pipeline; other models leave it as it is."""
    for _, step in model.steps[:-1] if isinstance(model, Pipeline) else ():
        if step not in (None, "passthrough"):
            X = step.transform(X)
    return X


def last_step(model: Any) -> Any:
    """The last step of a pipeline, or any other model itself."""
    return model[-1] if isinstance(model, Pipeline) else model


def innermost(model: Any) -> tuple[str, Any]:
    """The prefix of the parameters of the estimator inside an unfitted model, and the estimator."""
    prefix = ""
    while not isinstance(model, BagEstimator):
        if isinstance(model, Pipeline):
            name, model = model.steps[-1]
        elif getattr(model, "estimator", None) is not None:
            name, model = "estimator", model.estimator
        else:
            break
        prefix += f"{name}__"
    return prefix, model


def leading_steps(model: Any) -> list[tuple[str, Any]]:
    """The steps that an unfitted model applies to its input before the innermost estimator."""
    if isinstance(model, Pipeline):
        return [*model.steps[:-1], *leading_steps(model[-1])]
    if isinstance(model, BagEstimator) or getattr(model, "estimator", None) is None:
        return []
    return leading_steps(model.estimator)


def fit_model(model: Any, X: Any, y: Any, groups: Array | None, **details: Any) -> Any:
    """Fit `model`, passing on `groups` if its last step takes them, and any other `details`."""
    prefix, last = "", model
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last[-1]
    splits_itself = hasattr(getattr(last, "cv", None), "split")
    if has_fit_parameter(last, "groups") or splits_itself:
        details["groups"] = groups
    given = {prefix + name: value for name, value in details.items() if value is not None}
    return model.fit(X, y, **given)


def take(X: Any, bags: Array) -> Any:
    """Some of the examples in `X`, which may be anything that a builder takes."""
    return X[bags] if isinstance(X, Bags) else _safe_indexing(X, bags)


def class_names(model: Any) -> list[str]:
    """A name for each column of a fitted classifier's probabilities."""
    remembered = getattr(model, "data_options_", {}).get("label_names")
    return [str(name) for name in remembered or model.classes_.tolist()]
