import numpy as np
import pytest

from bagwise import datasets

SMALL = [
    lambda **options: datasets.make_planted(40, (1, 9), 3, **options),
    lambda **options: datasets.make_digit_bags(40, (1, 9), **options),
    lambda **options: datasets.make_gaussian_bags(40, **options),
]


def witness_counts(bags):
    return np.add.reduceat(bags.instance_info["label"].astype(int), bags.offsets[:-1])


@pytest.mark.parametrize("make", SMALL)
def test_every_second_bag_is_positive_and_only_those_hold_witnesses(make):
    bags, y = make()
    assert y.tolist() == [0, 1] * 20
    assert np.array_equal(witness_counts(bags) > 0, y)


@pytest.mark.parametrize("make", SMALL)
def test_the_seed_fixes_the_data(make):
    first, again, other = (make(random_state=seed)[0].instances for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_planted_witnesses_share_one_shift_across_seeds():
    shifts = []
    for seed in (0, 1):
        bags, y = datasets.make_planted(2000, 10, 6, random_state=seed)
        witness = bags.instance_info["label"] == 1
        assert bags.instances.dtype == np.float32
        assert set(witness_counts(bags)[y == 1]) == {1, 2, 3, 4, 5}
        assert np.allclose(witness.reshape(-1, 10).mean(axis=0), 0.15, atol=0.03)
        assert np.allclose(bags.instances[~witness].mean(axis=0), 0, atol=0.05)
        assert np.allclose(bags.instances[~witness].std(axis=0), 1, atol=0.05)
        shifts.append(bags.instances[witness].mean(axis=0))
    assert np.linalg.norm(shifts[0]) == pytest.approx(4, abs=0.1)
    assert np.allclose(*shifts, atol=0.1)


def test_planted_share():
    assert datasets.make_planted(100, 2, 1, positive_share=0.29)[1].sum() == 29


def test_digit_splits_share_no_picture():
    train, test = (datasets.make_digit_bags(split=split)[0] for split in ("train", "test"))
    assert not set(map(bytes, train.instances)) & set(map(bytes, test.instances))
    assert np.array_equal(test.instance_info["digit"] == 9, test.instance_info["label"])
    assert np.array_equal(test.instance_info["image"].reshape(-1, 64), test.instances)


@pytest.mark.parametrize(("overlap", "spread"), [("low", 0.3), ("high", 1.0)])
def test_gaussian_ratio_and_overlap(overlap, spread):
    bags, y = datasets.make_gaussian_bags(positive_ratio=0.3, overlap=overlap)
    assert np.array_equal(witness_counts(bags), 3 * y)
    positives = bags.instances[bags.instance_info["label"] == 1]
    assert np.allclose(positives.mean(axis=0), 1, atol=0.06)
    assert np.allclose(positives.std(axis=0), spread, rtol=0.06)


@pytest.mark.parametrize(
    "options", [{"n_bags": 0}, {"bag_size": (5, 2)}, {"witnesses": 0}, {"positive_share": 2}]
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        datasets.make_planted(**options)
