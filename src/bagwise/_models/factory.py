"""Unfitted estimators from their names in the catalog."""

from typing import Any

from sklearn.svm import LinearSVC

import bagwise
from bagwise._models.catalog import MODELS
from bagwise._support.checks import nearest

# What makes the wrappers the MILEAGE paper's two baselines, besides a linear SVM.
_BASELINES: dict[str, dict[str, Any]] = {
    "svm-b": {"features": "global", "adjust_threshold": False},
    "svm-i": {"pooling": "max", "adjust_threshold": False},
}


def make_model(name: str, regression: bool = False) -> Any:
    """The estimator that `name` stands for, with its defaults."""
    if name not in MODELS:
        known = ", ".join(nearest(str(name), MODELS) or MODELS)
        raise ValueError(f"There is no model named {name!r}: try {known}.")
    class_name = MODELS[name][1] if regression else MODELS[name][0]
    if class_name is None:
        known = ", ".join(other for other, (_, regressor) in MODELS.items() if regressor)
        raise ValueError(f"The model {name!r} predicts classes only: for numbers, use {known}.")
    cls = getattr(bagwise, class_name)
    if name in _BASELINES:
        # The primal solver converges in a few steps where the dual one stalls on noisy labels.
        return cls(LinearSVC(dual=False), **_BASELINES[name])
    return cls()
