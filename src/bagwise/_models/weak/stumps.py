"""Exact decision stumps: for instances as in the paper, or for the best edge on the bags."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bagwise._bags.bags import Bags
from bagwise._bags.matrices import dense, stack_columns
from bagwise._models.weak.levels import Steps, bag_levels, picks_one
from bagwise._models.weak.table import ALWAYS, Cut, SortedColumns
from bagwise._models.weak.vote import Choice, Record, Settings, Vote, WeakLearner, smooth_step
from bagwise._support.checks import check_number
from bagwise._support.memory import require_memory
from bagwise._support.saveable import expect_array, expect_indices, saveable
from bagwise._support.typing import Array, Matrix

_VALUES_AT_ONCE = 1 << 20
# Both directions of a feature, each with its value twice, its row and a mark.
_BYTES_PER_LEVEL = 2 * (8 + 8 + 4 + 1)


@saveable("stump_vote")
@dataclass(frozen=True)
class StumpVote(Vote):
    """Stump t says +1 where ``directions[t] * x[features[t]] > thresholds[t]``.

    Features from `n_features` on are bag features. An infinite threshold makes a constant.
    """

    n_features: int
    n_bag_features: int
    features: Array
    directions: Array
    thresholds: Array
    widths: Array

    def __post_init__(self) -> None:
        check_number(self.n_features, "n_features", at_least=1, whole=True)
        check_number(self.n_bag_features, "n_bag_features", at_least=0, whole=True)
        expect_indices(self.features, "features", self.n_features + self.n_bag_features)
        for name in ("directions", "thresholds", "widths"):
            expect_array(getattr(self, name), name, "f", len(self.features))
        if np.isnan(self.thresholds).any() or (np.abs(self.directions) != 1).any():
            raise ValueError("a stump needs a threshold and a direction of 1 or -1")
        if not (np.isfinite(self.widths) & (self.widths > 0)).all():
            raise ValueError("a stump needs a positive width")
        self._check_size(len(self.features))

    def votes(self, bags: Bags) -> Iterator[tuple[slice, Array]]:
        self._check_width(bags.n_features, _n_bag_features(bags))
        steps = Steps.of(self.pooling, bags.sizes)
        levels = _with_bag_features(bag_levels(bags, self.pooling), bags, steps.bag)
        columns = _column_of(self.features, self.directions, self.n_features, self.n_bag_features)
        for part, values in _few_columns(levels, columns):
            if self.graded:
                yield part, smooth_step((values - self.thresholds[part]) / self.widths[part])
            else:
                yield part, steps.votes(values > self.thresholds[part])

    def instance_scores(self, bags: Bags) -> Array:
        scores = np.zeros(bags.n_instances)
        for stumps, steps in self._instance_steps(bags.instances):
            scores += steps @ self.record.shares[stumps]
        return scores

    def contributions(self, instances: Matrix) -> Matrix:
        parts = sparse.csr_matrix(instances.shape)
        for stumps, steps in self._instance_steps(instances):
            entries = (self.record.shares[stumps], (np.arange(len(stumps)), self.features[stumps]))
            to_features = sparse.csr_matrix(entries, shape=(len(stumps), self.n_features))
            parts += sparse.csr_matrix(steps) @ to_features
        return parts if sparse.issparse(instances) else parts.toarray()

    def _instance_steps(self, instances: Matrix) -> Iterator[tuple[Array, Array]]:
        """The smooth steps of the stumps that tell instances apart, a few stumps at a time."""
        self._check_width(instances.shape[1], self.n_bag_features)
        local = np.flatnonzero((self.features < self.n_features) & np.isfinite(self.thresholds))
        for part, values in _few_columns(instances, self.features[local]):
            stumps = local[part]
            distances = values * self.directions[stumps] - self.thresholds[stumps]
            yield stumps, smooth_step(distances / self.widths[stumps])

    def _check_width(self, *widths: int) -> None:
        if widths != (self.n_features, self.n_bag_features):
            raise ValueError("The stumps were fitted on another number of features: fit again.")


class StumpLearner(WeakLearner):
    """The best stump of all, or with `one_sided` the best that passes no negative.

    Without edge-raising the search is over the paper's instance sample, where it meets condition
    (7), or (5) if one-sided. With it the search is over the bags' levels and reaches γ*, or γ*₊.
    """

    always = ALWAYS

    def __init__(self, bags: Bags, signs: Array, settings: Settings, one_sided: bool) -> None:
        super().__init__(bags, signs, settings)
        per_bag = settings.raise_edge and picks_one(settings.pooling)
        require_memory(
            _BYTES_PER_LEVEL
            * min(bags._n_values, len(bags) * bags.n_features if per_bag else np.inf),
            "Sorting the features for exact stumps",
            "use MILEAGE" if per_bag else "keep raise_edge=True and pooling='max', or use MILEAGE",
        )
        if settings.raise_edge:
            self._steps = Steps.of(settings.pooling, bags.sizes)
            owners, rows = self._steps.bag, bag_levels(bags, settings.pooling)
        else:
            owners, instances = (
                np.repeat(np.arange(len(bags)), bags.sizes),
                bags._loaded().instances,
            )
            rows = stack_columns([instances, -instances])
        self._row_signs = signs[owners]
        barred = self._row_signs < 0 if one_sided else None
        self._table = SortedColumns(_with_bag_features(rows, bags, owners), barred)

    def _propose(self, weights: Array, rng: np.random.Generator | None) -> Choice:
        table, settings = self._table, self.settings
        if settings.raise_edge:
            row_weights = weights[self._steps.bag] * self._steps.height / 2
        else:
            row_weights = self._instance_weights(weights)
        columns = None if rng is None else self._sample(table.usable, rng)
        cut = table.best(
            row_weights * self._row_signs / row_weights.sum(), columns, settings.signed
        )
        above = table.column(cut.column) > cut.threshold
        if settings.raise_edge:
            return self._choice(cut, self._steps.votes(above), weights)
        return self._choice(cut, settings.pooling(2.0 * above - 1, self.bags.offsets), weights)

    def assemble(self, hypotheses: list[Cut], record: Record, graded: bool = False) -> Vote:
        width, extra = self.bags.n_features, _n_bag_features(self.bags)
        columns = np.array([cut.column for cut in hypotheses])
        of_bag = columns >= 2 * width
        negated, place = np.divmod(columns - 2 * width * of_bag, np.where(of_bag, extra, width))
        return StumpVote(
            record,
            self.settings.pooling,
            graded,
            n_features=width,
            n_bag_features=extra,
            features=place + width * of_bag,
            directions=1.0 - 2 * negated,
            thresholds=np.array([cut.threshold for cut in hypotheses]),
            widths=np.array([cut.width for cut in hypotheses]),
        )


def _n_bag_features(bags: Bags) -> int:
    return 0 if bags.bag_features is None else bags.bag_features.shape[1]


def _with_bag_features(rows: Matrix, bags: Bags, owners: Array) -> Matrix:
    """`rows`, then their bags' features, then those negated."""
    if bags.bag_features is None:
        return rows
    return stack_columns([rows, bags.bag_features[owners], -bags.bag_features[owners]])


def _column_of(features: Array, directions: Array, width: int, extra: int) -> Array:
    """Where each stump's values are in the layout of `_with_bag_features`."""
    of_bag = features >= width
    return (
        features.astype(np.int64)
        + width * of_bag
        + (directions < 0) * np.where(of_bag, extra, width)
    )


def _few_columns(matrix: Matrix, columns: Array) -> Iterator[tuple[slice, Array]]:
    """These columns as dense arrays, few enough at a time to stay small."""
    if sparse.issparse(matrix):
        matrix, columns = matrix[:, columns].tocsc(), np.arange(len(columns))
    step = max(1, _VALUES_AT_ONCE // matrix.shape[0])
    for start in range(0, len(columns), step):
        part = slice(start, start + step)
        yield part, dense(matrix[:, columns[part]])
