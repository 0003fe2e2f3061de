"""VC dimension and pseudo-dimension of bag classes (Theorems 4 to 6 and 14), and sample sizes."""

import math

from bagwise.theory._numbers import check_probability, count, largest

_LOG_E = math.log2(math.e)


def log_labellings(d: int, n_points: int) -> float:
    """Sauer's lemma: log₂ of the most labellings of `n_points` by a class of VC dimension `d`."""
    return n_points if n_points <= d else min(n_points, d * (_LOG_E + math.log2(n_points / d)))


def vc_upper_bound(d: int, r: int, *, solved: bool = False) -> float:
    """Theorem 5: the VC dimension of bag rules grows at most logarithmically with bag size.

    The bound is ``max(2d(log r - log d + log e), 4d², 16)``, for any Boolean bag function.

    Parameters
    ----------
    d : int
        The VC dimension of the instance hypotheses.
    r : int
        The size of the largest bag.
    solved : bool, default=False
        Solve the proof's inequality ``2^m ≤ (e r m / d)^d`` for the largest m instead. That is
        never larger, and shows the cost of r even where ``4d²`` hides it in the closed form.
    """
    d, r = count(d, "d"), count(r, "r")
    if solved:
        return float(largest(lambda m: m <= log_labellings(d, r * m), start=d))
    return _closed_form(d, r, _LOG_E)


def pseudo_dimension_bound(d: int, r: int, *, printed: bool = False) -> float:
    """Theorem 14: the pseudo-dimension of bag rules under any nesting of max and min.

    The proof applies Theorem 5 to the thresholded hypotheses, so the bound is the same, with `d`
    the pseudo-dimension of the instance hypotheses and `r` the size of the largest bag.
    `printed` gives the paper's statement, which has 1 for ``log e`` and is not what it proves.
    """
    return _closed_form(count(d, "d"), count(r, "r"), 1.0 if printed else _LOG_E)


def _closed_form(d: int, r: int, constant: float) -> float:
    return float(max(2 * d * (math.log2(r) - math.log2(d) + constant), 4 * d * d, 16))


def heterogeneous_vc_lower_bound(d: int, r: int) -> int:
    """Theorem 4: with a hypothesis per position, the VC dimension is at least ``r (d - 2)``.

    `d` is the VC dimension of the instance hypotheses. The Boolean bag function must depend on
    each of its `r` operands.
    """
    return count(r, "r") * max(count(d, "d") - 2, 0)


def halfplane_vc_lower_bound(r: int) -> int:
    """Theorem 6: half-planes under OR shatter ``⌊log r⌋ + 1`` bags of size `r`."""
    return count(r, "r").bit_length()


def bags_needed(
    d: int, r: int, error: float, confidence: float = 0.95, *, separable: bool = False
) -> int:
    """A number of labelled bags that is enough, whatever their distribution.

    By Lemma 20, bag rules label m bags in at most ``Π(m) = (e r m / d)^d`` ways. The result is
    the least m with ``4 Π(2m) exp(-error² m / 8) ≤ 1 - confidence``, or in the separable case
    ``2 Π(2m) 2^(-error m / 2) ≤ 1 - confidence``. It is a worst case: far fewer usually do.

    Parameters
    ----------
    d : int
        The VC dimension of the instance hypotheses.
    r : int
        The size of the largest bag.
    error : float in (0, 1)
        With this many bags, every rule's true error is within `error` of its training error.
    confidence : float in (0, 1), default=0.95
    separable : bool, default=False
        Ask only that each rule without a training error has a true error below `error`.
    """
    d, r = count(d, "d"), count(r, "r")
    check_probability(error, "error")
    check_probability(confidence, "confidence")
    factor, rate = (2, error / 2) if separable else (4, _LOG_E * error**2 / 8)
    if rate < 1e-200:
        raise ValueError(f"An error of {error} needs more bags than can be counted: raise it.")
    allowed = math.log2((1 - confidence) / factor)
    return 1 + largest(lambda m: log_labellings(d, 2 * m * r) - rate * m > allowed)
