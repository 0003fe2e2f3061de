"""`CalibratedClassifierCV`, which is how scikit-learn gives an SVM probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bagwise._models.stock.base import CannotFreeze, Frozen, floats
from bagwise._models.stock.predictors import normalised
from bagwise._support.saveable import expect_array, saveable
from bagwise._support.typing import Array


@saveable("frozen_calibrated")
@dataclass(frozen=True, repr=False)
class FrozenCalibrated(Frozen):
    """The mean of the members' calibrated probabilities.

    Each member has a curve for each class, or one for class 1 of two. A curve is Platt's pair
    ``[A, B]``, or an isotonic one as two rows of points.
    """

    members: list[Any]
    curves: list[list[Array]]
    classes_: Array

    _kind = "classifier"

    def __post_init__(self) -> None:
        expect_array(self.classes_, "classes_", "biufUSOMm", None)
        n_curves = 1 if len(self.classes_) == 2 else len(self.classes_)
        if not self.members or list(map(len, self.curves)) != [n_curves] * len(self.members):
            raise ValueError("the calibration curves do not match the classes")
        for curve in (curve for curves in self.curves for curve in curves):
            expect_array(curve, "curve", "f", *((2,) if curve.ndim == 1 else (2, None)))

    @property
    def n_features_in_(self) -> int:
        return self.members[0].n_features_in_

    def predict_proba(self, X: Any) -> Array:
        pairs = zip(self.members, self.curves, strict=True)
        return np.mean([_calibrated(member, curves, X) for member, curves in pairs], axis=0)

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _calibrated(member: Any, curves: list[Array], X: Any) -> Array:
    has_margins = hasattr(member, "decision_function")
    scores = member.decision_function(X) if has_margins else member.predict_proba(X)
    columns = scores.reshape(len(scores), -1).T[-len(curves) :]
    shares = np.column_stack(
        [
            expit(-(curve[0] * column + curve[1])) if curve.ndim == 1 else np.interp(column, *curve)
            for column, curve in zip(columns, curves, strict=True)
        ]
    )
    return np.hstack([1 - shares, shares]) if len(curves) == 1 else normalised(shares)


def freeze_calibrated(model: Any, freeze: Callable[[Any], Any]) -> FrozenCalibrated:
    """`CalibratedClassifierCV`, whose members go through `freeze`."""
    if model.method not in ("sigmoid", "isotonic"):
        raise CannotFreeze(f"a CalibratedClassifierCV with method={model.method!r}")
    folds = model.calibrated_classifiers_
    if any(len(fold.estimator.classes_) != len(model.classes_) for fold in folds):
        raise CannotFreeze("a CalibratedClassifierCV with a class missing from a fold")
    points = ("a_", "b_") if model.method == "sigmoid" else ("X_thresholds_", "y_thresholds_")
    curves = [
        [floats([getattr(curve, name) for name in points]) for curve in fold.calibrators]
        for fold in folds
    ]
    return FrozenCalibrated([freeze(fold.estimator) for fold in folds], curves, model.classes_)
