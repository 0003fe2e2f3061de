"""MILEAGE's λ: how much a bag's score rests on its instances rather than on its global vector."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bagwise._models.linear.views import Views
from bagwise._support.typing import Array

# The paper's objective falls without bound at 0 and 1 when a Beta parameter is under 1.
EDGE = 1e-3


def expected_mixing(ratio: Array, mu: float) -> Array:
    """The prior mean of λ for bags with these positive ratios."""
    return expit(mu * (1 - 2 * ratio))


@dataclass(frozen=True)
class MixingPrior:
    """Each bag's Beta prior, whose density is ``λ^a (1 - λ)^b`` up to a constant."""

    a: Array
    b: Array

    @classmethod
    def from_ratio(cls, ratio: Array, gamma: float, mu: float) -> "MixingPrior":
        """The paper's ``Beta(γ exp(-μ r), γ exp(-μ (1 - r)))``."""
        return cls(gamma * np.exp(-mu * ratio) - 1, gamma * np.exp(-mu * (1 - ratio)) - 1)

    def penalty(self, mixing: Array) -> Array:
        """Each bag's negative log density."""
        return -(self.a * np.log(mixing) + self.b * np.log(1 - mixing))

    def best_mixing(self, views: Views, signs: Array, costs: Array) -> Array:
        """The exact solution of problem (4).

        A bag's loss is ``max(0, shortfall - gain * λ)`` plus its penalty, so the minimum lies at
        an end, at the kink, or where one of the two pieces is flat.
        """
        shortfall = costs * (1 - signs * views.whole)
        gain = costs * signs * (views.local - views.whole)
        with np.errstate(divide="ignore", invalid="ignore"):
            # The sloped piece is flat where gain λ² - middle λ - a = 0.
            middle = gain - self.a - self.b
            root = np.sqrt(middle * middle + 4 * gain * self.a)
            half = 0.5 * (middle + np.copysign(root, middle))
            inner = [self.a / (self.a + self.b), shortfall / gain, half / gain, -self.a / half]
        best, lowest = np.empty_like(gain), np.full_like(gain, np.inf)
        for candidate in (*inner, np.float64(EDGE), np.float64(1 - EDGE)):
            mixing = np.fmin(np.fmax(candidate, EDGE), 1 - EDGE)
            value = np.maximum(0, shortfall - gain * mixing) + self.penalty(mixing)
            best, lowest = np.where(value < lowest, mixing, best), np.minimum(value, lowest)
        return best
