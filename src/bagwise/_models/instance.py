"""Any scikit-learn classifier on instances that inherit their bag's label."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bagwise._bags.bags import Bags
from bagwise._bags.functions import BagFunction
from bagwise._bags.matrices import dense, stack_columns
from bagwise._models.base import Traits
from bagwise._models.classifier import BagClassifier
from bagwise._models.scorer import Scorer
from bagwise._models.task import Task
from bagwise._models.wrapping import Head, check_estimator, code_labels, fit_head, prepared
from bagwise._support.checks import check_number
from bagwise._support.parameters import parameters
from bagwise._support.saveable import saveable
from bagwise._support.typing import Array, Matrix

_N_FOLDS = 3
# With this many instances per weight, a linear model scores its training bags like new ones.
_INSTANCES_PER_WEIGHT = 20


@saveable("instance_scorer")
@dataclass(frozen=True)
class InstanceScorer(Scorer):
    """``slope * score + offset`` for a stock model's instance scores and for their pooled value."""

    head: Head
    pooling: BagFunction
    slope: float
    offset: float

    def bag_scores(self, bags: Bags) -> Array:
        return self.slope * self.pooling(self.head(_rows(bags)), bags.offsets) + self.offset

    def instance_scores(self, bags: Bags) -> Array:
        return self.slope * self.head(_rows(bags)) + self.offset

    def contributions(self, instances: Matrix) -> Matrix | None:
        weights = getattr(self.head.model, "coef_", None)
        if weights is None or self.head.response == "probabilities":
            return None
        weights = self.slope * dense(weights).ravel()[: instances.shape[1]]
        return (
            instances.multiply(weights).tocsr()
            if sparse.issparse(instances)
            else instances * weights
        )


def _rows(bags: Bags) -> Matrix:
    """The instances, each followed by its bag's features."""
    if bags.bag_features is None:
        return bags.instances
    extra = np.repeat(bags.bag_features.astype(bags.instances.dtype), bags.sizes, axis=0)
    return stack_columns([bags.instances, extra])


@saveable("InstanceClassifier")
@parameters
class InstanceClassifier(BagClassifier):
    """Any scikit-learn classifier on instances, each labelled like its bag.

    A bag's score pools those of its instances. With a linear SVM and ``threshold=0`` this is
    SVM-I: a bag is positive if the SVM calls any of its instances positive.

    Parameters
    ----------
    estimator : classifier, default LogisticRegression(max_iter=1000)
        It is cloned, and any `random_state` in it that is None is set from ours. It sees each
        instance followed by any bag features, and one class against the rest at a time.
    pooling : str or BagFunction, default "max"
    threshold : "auto" or float, default "auto"
        The pooled margin or log-odds above which a bag is positive. Most instances of a positive
        bag are mislabelled, so the estimator's own threshold of 0 tends to call every large bag
        positive. ``"auto"`` fits a logistic curve to the pooled scores of the training bags:
        out of three folds, unless the estimator is linear and has ample instances.
    standardize : bool, default True
    class_weight : dict or "balanced", optional
        Like `sample_weight`, it needs an estimator whose `fit` takes sample weights.
    pos_label : label, optional
        Which of two classes holds the witnesses.
    n_jobs : int, optional
    random_state : int or None, default 0

    Attributes
    ----------
    estimator_ : classifier
        The fitted model, whose class 1 is `positive_class_`; or a list of one per class or label.
    """

    estimator: Any = field(default=None, kw_only=False)
    pooling: str | BagFunction = "max"
    threshold: str | float = "auto"
    standardize: bool = True

    _traits: ClassVar[Traits] = Traits(scaling="copy")

    @property
    def estimator_(self) -> Any:
        """The fitted wrapped model, or a list of one per class or label."""
        check_is_fitted(self)
        models = [s.head.model if isinstance(s, InstanceScorer) else None for s in self.scorers_]
        return models[0] if len(models) == 1 else models

    def _default_estimator(self) -> Any:
        return LogisticRegression(max_iter=1000)

    def _check_parameters(self) -> None:
        check_estimator(self.estimator, regression=False)
        BagFunction.parse(self.pooling)
        if self.threshold != "auto":
            check_number(self.threshold, "threshold, unless it is 'auto',")

    def _fit_binary(self, bags: Bags, task: Task) -> Scorer:
        chosen = self._default_estimator() if self.estimator is None else self.estimator
        model = prepared(chosen, task.rng, code_labels(self, task))
        scorer = self._fit_instances(model, bags, task)
        if self.threshold != "auto":
            return replace(scorer, offset=-float(self.threshold))
        scores = scorer.bag_scores(bags)
        if _can_memorise(scorer.head.model, bags):
            for train, test in _folds(task):
                fitted = self._fit_instances(model, bags[train], task.subset(train))
                scores[test] = fitted.bag_scores(bags[test])
        slope, offset = _logistic_curve(scores, task)
        return replace(scorer, slope=slope, offset=offset)

    def _fit_instances(self, model: Any, bags: Bags, task: Task) -> InstanceScorer:
        codes, weights = np.repeat(task.codes, bags.sizes), np.repeat(task.weights, bags.sizes)
        head = fit_head(clone(model), _rows(bags), codes, weights, n_classes=2)
        return InstanceScorer(head, BagFunction.parse(self.pooling), 1.0, 0.0)

    def _finish(self, scorers: list[Scorer], bags: Bags, task: Task) -> None:
        if self.threshold == "auto":
            self.slopes_ = np.ones(task.targets.shape[1])
        else:
            super()._finish(scorers, bags, task)


def _can_memorise(model: Any, bags: Bags) -> bool:
    while isinstance(model, Pipeline):
        model = model.steps[-1][1]
    weights = getattr(model, "coef_", None)
    return weights is None or bags.n_instances < _INSTANCES_PER_WEIGHT * weights.shape[-1]


def _folds(task: Task) -> list[tuple[Array, Array]]:
    """Splits whose training parts hold both classes; none if a class has too few groups."""
    groups = np.arange(len(task.y)) if task.groups is None else task.groups
    if min(len(np.unique(groups[task.codes == code])) for code in (0, 1)) < _N_FOLDS:
        return []
    splits = StratifiedGroupKFold(_N_FOLDS).split(task.y, task.codes, groups)
    return [(train, test) for train, test in splits if len(test) and np.ptp(task.y[train]) > 0]


def _logistic_curve(scores: Array, task: Task) -> tuple[float, float]:
    """Platt's slope and offset from scores to log-odds; the slope stays positive."""
    weights, positive = task.weights / task.weights.mean(), task.y > 0
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    wanted = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    center, spread = np.average(scores, weights=weights), scores.std()
    spread = spread if spread > 1e-9 * max(1.0, abs(center)) else 1.0
    # A soft target is the same bag once in each class, with its weight divided between them.
    curve = LogisticRegression(C=1e3, solver="newton-cholesky", tol=1e-8).fit(
        np.tile((scores - center) / spread, 2)[:, None],
        np.repeat([1, 0], len(scores)),
        sample_weight=np.concatenate([weights * wanted, weights * (1 - wanted)]),
    )
    slope, offset = curve.coef_[0, 0], curve.intercept_[0]
    if slope < 1e-3:  # The scores say nothing: keep their order, and the odds of the classes.
        slope, offset = 1e-3, np.log(n_positive / n_negative)
    return float(slope / spread), float(offset - slope * center / spread)
