"""Holding bags out: classes spread evenly, and each group kept whole."""

from dataclasses import dataclass

import numpy as np

from bagwise._bags.bags import Bags
from bagwise._models.task import Task
from bagwise._support.messages import note
from bagwise._support.typing import Array

N_FOLDS = 5
# Further folds are run until the rarest class has this many held-out bags, or the work is too much.
_ENOUGH_HELD_OUT = 500
_VALUES_FOR_ALL_FOLDS = 1 << 27


@dataclass(frozen=True)
class Dealer:
    """Deals units, which are groups or else bags, into folds in the order of their `strata`."""

    units: Array
    strata: Array

    @classmethod
    def of(cls, task: Task) -> "Dealer":
        """The dealer for a task of at least two bags."""
        units = np.arange(len(task.targets))
        if task.groups is not None:
            groups = np.unique(task.groups.astype(str), axis=0, return_inverse=True)[1].ravel()
            if groups.any():
                units = groups
            else:
                note("All bags are in one group, so the model's own held-out bags ignore it.")
        return cls(units, np.bincount(units, _strata(task)) / np.bincount(units))

    def deal(self, rng: np.random.Generator) -> list[Array]:
        """A mask of bags for each fold; there are fewer than five only if there are fewer units."""
        order = np.lexsort((rng.random(len(self.strata)), self.strata))
        folds = (np.argsort(order) % N_FOLDS)[self.units]
        return [folds == fold for fold in range(min(N_FOLDS, len(self.strata)))]


def held_out_folds(bags: Bags, task: Task) -> list[Array]:
    """Masks of the bags to hold out in turn: all five folds for small data, one for large."""
    rarest = len(bags)
    if task.kind != "regression":
        counts = np.minimum((task.targets > 0).sum(axis=0), (task.targets < 0).sum(axis=0))
        rarest = int(counts[counts > 0].min(initial=rarest))
    wanted = -(-N_FOLDS * _ENOUGH_HELD_OUT // rarest)
    affordable = _VALUES_FOR_ALL_FOLDS // max(1, bags._n_values)
    return Dealer.of(task).deal(task.rng)[: max(1, min(wanted, affordable))]


def _strata(task: Task) -> Array:
    if task.kind == "regression":
        return np.searchsorted(np.sort(task.y), task.y) // (4 * N_FOLDS)
    # A bag with several labels goes by its rarest.
    present = task.targets > 0
    return np.where(present.any(axis=1), (present / (1 + present.sum(axis=0))).argmax(axis=1), -1)
