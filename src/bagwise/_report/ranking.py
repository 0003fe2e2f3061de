"""What a model says about each bag, in one form for every kind of target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bagwise._evaluation.predictions import predict_both
from bagwise._evaluation.wrappers import class_names, fitted_layers
from bagwise._support.checks import check_choice
from bagwise._support.typing import Array


@dataclass(frozen=True)
class Ranking:
    """Predictions, and the value by which bags are ranked.

    Attributes
    ----------
    values : array of shape (n_bags,)
        The probability of `positive`, else the highest one; for regression, the prediction.
    marks, probabilities : arrays of shape (n_bags, len(names))
        `marks` holds the predicted class or labels. Regression has no columns.
    positive : int or None
        The positive one of two classes, or the class or label that was asked for.
    """

    kind: str
    names: list[str]
    values: Array
    marks: Array
    probabilities: Array
    positive: int | None = None

    @classmethod
    def of(cls, model: Any, X: Any, target: Any = None) -> "Ranking":
        """Score `X`."""
        predictions, probabilities = predict_both(model, X)
        if probabilities is None:
            nothing = np.zeros((len(predictions), 0), bool)
            return cls("regression", [], predictions, nothing, nothing)
        estimator, names = fitted_layers(model)[-1], class_names(model)
        kind, positive = estimator.target_kind_, None
        marks = predictions == 1 if kind == "multilabel" else predictions[:, None] == model.classes_
        if kind == "binary":
            positive = model.classes_.tolist().index(estimator.positive_class_)
        if target is not None:
            check_choice(str(target), "target", names if positive is None else [names[positive]])
            positive = names.index(str(target))
        values = probabilities.max(axis=1) if positive is None else probabilities[:, positive]
        return cls(kind, names, values, marks, probabilities, positive)

    @property
    def has_columns(self) -> bool:
        """Whether instances have a score for each class or label."""
        return self.kind in ("multiclass", "multilabel")

    @cached_property
    def ranks(self) -> Array:
        """Each bag's place from 1, by falling value."""
        return np.argsort(np.argsort(-self.values, kind="stable")) + 1

    @cached_property
    def order(self) -> Array:
        """The bags by their claim to room: by rank, with several classes taking turns.

        Otherwise one easy class could fill a page that cannot hold every bag.
        """
        by_rank = np.argsort(self.ranks)
        if not self.has_columns or self.positive is not None:
            return by_rank
        likeliest = self.probabilities.argmax(axis=1)[by_rank]
        turns = np.empty(len(by_rank), np.int64)
        for column in np.unique(likeliest):
            turns[likeliest == column] = np.arange(np.count_nonzero(likeliest == column))
        return by_rank[np.argsort(turns, kind="stable")]

    def columns(self, bag: int) -> list[int]:
        """The columns of instance scores that explain a bag, the likeliest first."""
        if not self.has_columns:
            return [0]
        if self.positive is not None:
            return [self.positive]
        by_odds = np.argsort(-self.probabilities[bag], kind="stable")
        return by_odds[self.marks[bag, by_odds]].tolist() or [int(by_odds[0])]
