"""Covering numbers and the fat-shattering dimension (Lemma 17; Theorems 15, 18 and 19)."""

import math
from collections.abc import Callable

from bagwise._support.checks import check_number
from bagwise.theory._numbers import count, largest

Fat = float | Callable[[float], float]


def log_covering_upper_bound(
    fat: Fat, r: int, n_bags: int, gamma: float, *, span: float = 1.0, lipschitz: float = 1.0
) -> float:
    """Lemma 17 with Theorem 19: log₂ of how many bag rules cover all others to within `gamma`.

    A cover of the bags' ``m = r · n_bags`` instances at scale ``ε = γ / c`` covers the bags, so
    the bound is ``1 + d log(4eBm / dε) log(4B²m / ε²)`` with ``d = fat(ε / 4)``.

    Parameters
    ----------
    fat : callable or number
        The fat-shattering dimension of the instance hypotheses as a function of the scale, or
        one number that bounds it at every scale, such as their pseudo-dimension.
    r : int
        The size of the largest bag.
    n_bags : int
    gamma : float
        The scale γ.
    span : float, default=1
        Instance hypotheses take values in ``[0, span]`` (B).
    lipschitz : float, default=1
        The bag function's constant (c); see `BagFunction.lipschitz`.
    """
    _check_scales(gamma, span, lipschitz)
    n_instances, scale = count(r, "r") * count(n_bags, "n_bags"), gamma / lipschitz
    if scale >= span:
        return 0.0
    if (d := _dimension(fat, scale / 4)) == 0:
        return 1.0
    # Theorem 19 needs at least d points, and more points never need a smaller cover.
    points, steps = max(n_instances, d), span / scale
    return 1 + d * math.log2(4 * math.e * steps * points / d) * math.log2(4 * steps**2 * points)


def log_covering_lower_bound(fat: Fat, n_points: int, gamma: float) -> float:
    """Theorem 18: log₂ of the covering number is at least ``fat(16γ) · log(e) / 8``.

    `fat` is the fat-shattering dimension of the class to be covered, on bags or on instances,
    and must not overstate it. The theorem needs `n_points` of at least ``fat(16γ)``, where γ is
    the cover's scale `gamma`.
    """
    check_number(gamma, "gamma", above=0)
    d = _dimension(fat, 16 * gamma)
    count(n_points, "n_points, for Theorem 18,", at_least=max(d, 1))
    return d * math.log2(math.e) / 8


def fat_shattering_bound(
    fat: Fat, r: int, gamma: float, *, span: float = 1.0, lipschitz: float = 1.0
) -> int:
    """Theorem 15, solved: the γ-fat-shattering dimension of bag rules is at most this.

    The result is the largest F with ``F ≤ 6 · fat(γ / 64c) · log²(2048 B² c⁴ r F / γ²)``. The
    printed (11) replaces 16γ by γ on one side only; this is the form that its proof gives. That
    needs c ≥ 1, so a smaller `lipschitz` counts as 1. The parameters are those of
    `log_covering_upper_bound`.
    """
    _check_scales(gamma, span, lipschitz)
    r, c = count(r, "r"), max(lipschitz, 1.0)
    # No two values in [0, cB] lie γ above and γ below a third once 2γ exceeds cB.
    if 2 * gamma > c * span or (d := _dimension(fat, gamma / (64 * c))) == 0:
        return 0
    offset = 11 + 2 * math.log2(span / gamma) + 4 * math.log2(c) + math.log2(r)
    return largest(lambda size: size <= 6 * d * (offset + math.log2(size)) ** 2)


def _check_scales(gamma: float, span: float, lipschitz: float) -> None:
    check_number(gamma, "gamma", above=0)
    check_number(span, "span", above=0)
    check_number(lipschitz, "lipschitz", above=0)


def _dimension(fat: Fat, scale: float) -> int:
    value = fat(scale) if callable(fat) else fat
    check_number(value, f"fat, at the scale {scale:g},", at_least=0)
    return math.floor(value * (1 + 1e-12))  # A dimension is whole; 1 / 0.1**2 is not quite 100.
