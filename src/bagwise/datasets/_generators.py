"""Generated bags whose true instance labels are known."""

from typing import Any, TypeAlias

import numpy as np

from bagwise._bags.bags import Bags
from bagwise._bags.matrices import expand_ranges, offsets_of
from bagwise._support.checks import check_choice, check_number
from bagwise._support.memory import require_memory
from bagwise._support.typing import Array

Count: TypeAlias = int | tuple[int, int]

_DIRECTION_SEED = 2013
_ROWS_AT_ONCE = 4096
_POSITIVE_CENTRE = (1.0, 1.0)
_NEGATIVE_CENTRES = ((-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0))
_SPREADS = {"low": 0.3, "high": 1.0}


def make_planted(
    n_bags: int = 20_000,
    bag_size: Count = 50,
    n_features: int = 100,
    *,
    witnesses: Count = (1, 5),
    shift: float = 4.0,
    positive_share: float = 0.5,
    random_state: Any = 0,
) -> tuple[Bags, Array]:
    """Standard normal bags, of which the positive ones hold a few shifted instances.

    The direction of the shift depends on `n_features` alone, so another `random_state` gives
    test bags for the same problem.

    Parameters
    ----------
    n_bags, n_features : int
    bag_size : int or (low, high)
        A pair is a range that includes both ends.
    witnesses : int or (low, high)
        How many instances of a positive bag are shifted, at most all of them.
    shift : float
        The length of the shift, in standard deviations.
    positive_share : float
        Positive bags are spread evenly: by default every second bag.
    random_state : int, NumPy generator or None

    Returns
    -------
    bags : Bags
        Of float32 instances, with 1 for each witness in ``bags.instance_info["label"]``.
    y : array of 0 and 1
    """
    check_number(n_features, "n_features", at_least=1, whole=True)
    check_number(shift, "shift")
    rng = np.random.default_rng(random_state)
    y, offsets, witness = _layout(n_bags, bag_size, witnesses, positive_share, rng)
    require_memory(4 * len(witness) * n_features, "Generating these bags", "ask for fewer")
    instances = rng.standard_normal((len(witness), n_features), dtype=np.float32)
    direction = np.random.default_rng(_DIRECTION_SEED).standard_normal(n_features)
    step = (shift * direction / np.linalg.norm(direction)).astype(np.float32)
    rows = np.flatnonzero(witness)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        instances[rows[start : start + _ROWS_AT_ONCE]] += step
    return Bags(instances, offsets, instance_info={"label": witness}), y


def make_digit_bags(
    n_bags: int = 200,
    bag_size: Count = 10,
    *,
    digit: int = 9,
    witnesses: Count = (1, 2),
    positive_share: float = 0.5,
    split: str = "all",
    random_state: Any = 0,
) -> tuple[Bags, Array]:
    """Bags of scikit-learn's handwritten digits, positive when they hold a 9.

    Pictures are drawn with replacement, so the same one turns up in several bags. For an honest
    test, fit on ``split="train"`` and score on ``split="test"``, which share no picture.

    Parameters
    ----------
    n_bags : int
    bag_size, witnesses : int or (low, high)
        The pictures in a bag, and how many of a positive bag's show `digit`.
    digit : int
    positive_share : float
    split : {"all", "train", "test"}
        Every third picture of each digit belongs to the test part, whatever the seed.
    random_state : int, NumPy generator or None

    Returns
    -------
    bags : Bags
        With 64 pixels from 0 to 16 as features. ``bags.instance_info`` holds ``label`` (1 for
        the digit sought), ``digit`` and the 8 by 8 ``image``.
    y : array of 0 and 1
    """
    from sklearn.datasets import load_digits

    check_number(digit, "digit", at_least=0, at_most=9, whole=True)
    check_choice(split, "split", ("all", "train", "test"))
    rng = np.random.default_rng(random_state)
    y, offsets, witness = _layout(n_bags, bag_size, witnesses, positive_share, rng)
    source = load_digits()
    pool = np.argsort(source.target, kind="stable")
    if split != "all":
        pool = pool[(np.arange(len(pool)) % 3 == 0) == (split == "test")]
    sought = source.target[pool] == digit
    drawn = rng.choice(pool[~sought], len(witness))
    drawn[witness == 1] = rng.choice(pool[sought], np.count_nonzero(witness))
    info = {
        "label": witness,
        "digit": source.target[drawn],
        "image": source.images[drawn].astype(np.uint8),
    }
    bags = Bags(source.data[drawn], offsets, feature_names=source.feature_names, instance_info=info)
    return bags, y


def make_gaussian_bags(
    n_bags: int = 2000,
    bag_size: int = 10,
    *,
    positive_ratio: float = 0.1,
    overlap: str = "low",
    random_state: Any = 0,
) -> tuple[Bags, Array]:
    """The synthetic experiment of Zhang and others (2013, section 4.1), in the plane.

    Positive instances come from one Gaussian and negative ones from three others. The paper's
    text gives no coordinates: here the centres are the corners (±1, ±1), with the positive one
    at (1, 1). Every second bag is positive.

    Parameters
    ----------
    n_bags, bag_size : int
    positive_ratio : float
        The share of positive instances in a positive bag, rounded to at least one instance.
    overlap : {"low", "high"}
        A standard deviation of 0.3 or of 1.
    random_state : int, NumPy generator or None

    Returns
    -------
    bags : Bags
        With 1 for each positive instance in ``bags.instance_info["label"]``.
    y : array of 0 and 1
    """
    check_number(bag_size, "bag_size", at_least=1, whole=True)
    check_number(positive_ratio, "positive_ratio", above=0, at_most=1)
    check_choice(overlap, "overlap", _SPREADS)
    rng = np.random.default_rng(random_state)
    witnesses = max(1, round(positive_ratio * bag_size))
    y, offsets, witness = _layout(n_bags, bag_size, witnesses, 0.5, rng)
    centres = rng.choice(_NEGATIVE_CENTRES, len(witness))
    centres[witness == 1] = _POSITIVE_CENTRE
    instances = rng.normal(centres, _SPREADS[overlap])
    return Bags(instances, offsets, instance_info={"label": witness}), y


def _layout(
    n_bags: int, bag_size: Count, witnesses: Count, share: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Bag labels, offsets and instance labels, with the witnesses at random places."""
    check_number(n_bags, "n_bags", at_least=1, whole=True)
    check_number(share, "positive_share", at_least=0, at_most=1)
    y = np.diff(np.floor(np.arange(n_bags + 1) * share + 1e-9)).astype(np.int64)
    sizes = _counts(bag_size, "bag_size", n_bags, rng)
    counts = np.minimum(_counts(witnesses, "witnesses", n_bags, rng), sizes) * y
    offsets = offsets_of(sizes)
    witness = np.zeros(offsets[-1], np.int8)
    witness[expand_ranges(offsets[:-1], counts)] = 1
    for bag in np.flatnonzero(y):
        rng.shuffle(witness[offsets[bag] : offsets[bag + 1]])
    return y, offsets, witness


def _counts(count: Count, name: str, n_bags: int, rng: np.random.Generator) -> Array:
    ends: Any = count if isinstance(count, tuple | list) and len(count) == 2 else (count, count)
    check_number(ends[0], name, at_least=1, whole=True)
    check_number(ends[1], f"The upper end of {name}", at_least=ends[0], whole=True)
    return rng.integers(ends[0], ends[1], n_bags, endpoint=True)
