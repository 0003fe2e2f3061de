"""Dimensions, covers and shattered sets, against enumeration and the defining inequalities."""

import math
import pickle
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bagwise import BagFunction, theory

dimensions, sizes = st.integers(1, 60), st.integers(1, 10**9)


def labellings(n):
    return product((-1, 1), repeat=n)


def parity(values):
    return np.prod(values)


@pytest.mark.parametrize("r", [1, 2, 3, 4, 7, 8, 33])
def test_theorem_6_every_labelling(r):
    shattered = theory.halfplane_shattered_set(r)
    n_bags = math.floor(math.log2(r)) + 1
    assert shattered.bags.shape == (n_bags, r, 2)
    assert theory.halfplane_vc_lower_bound(r) == n_bags <= theory.vc_upper_bound(3, r, solved=True)
    for labels in labellings(n_bags):
        ((*w, b),) = shattered.halfspaces(labels)
        distances = shattered.bags @ w - b
        assert np.sign(distances.max(axis=1)).tolist() == list(labels)
        assert np.abs(distances).min() > 1e-6
        assert tuple(map(shattered.rule(labels), shattered.bags)) == labels


def test_theorem_6_holds_in_floating_point_at_the_largest_size():
    shattered = theory.halfplane_shattered_set(1 << 16)
    for labels in 2 * np.eye(17)[[0, 16]] - 1:
        ((*w, b),) = shattered.halfspaces(labels)
        np.testing.assert_array_equal(np.sign((shattered.bags @ w - b).max(axis=1)), labels)


@pytest.mark.parametrize(
    "f",
    [
        np.max,
        np.min,
        parity,
        BagFunction.parse("at_least:2"),
        theory.Formula("max(x1, min(x2, x3))"),
        lambda x: max(-x[0], min(-x[1], x[2])),
    ],
)
@pytest.mark.parametrize("d", [3, 4])
def test_theorem_4_every_labelling(f, d):
    shattered = theory.heterogeneous_shattered_set(d, 3, f)
    assert len(shattered.bags) == theory.heterogeneous_vc_lower_bound(d, 3) == 3 * (d - 2)
    for labels in labellings(len(shattered.bags)):
        halfspaces = shattered.halfspaces(labels)
        assert not halfspaces[:, -1].any()  # Through the origin, so that their dimension is d.
        votes = np.sign((shattered.bags * halfspaces[:, :-1]).sum(axis=2))
        assert np.ravel([f(row) for row in votes]).tolist() == list(labels)
        assert tuple(map(shattered.rule(labels), shattered.bags)) == labels


def test_theorem_4_needs_a_boolean_function_of_every_operand():
    with pytest.raises(ValueError, match="ignores position 2"):
        theory.heterogeneous_shattered_set(3, 3, theory.Formula("max(x1, min(x1, x2), x3)"))
    with pytest.raises(ValueError, match="Boolean"):
        theory.heterogeneous_shattered_set(3, 3, "mean")


def test_closed_forms_by_hand():
    assert theory.vc_upper_bound(1, 2) == 16
    assert theory.vc_upper_bound(10, 1000) == 400
    assert theory.vc_upper_bound(2, 2**21) == pytest.approx(80 + 4 / math.log(2))
    assert theory.pseudo_dimension_bound(2, 2**21) == theory.vc_upper_bound(2, 2**21)
    assert theory.pseudo_dimension_bound(2, 2**21, printed=True) == 84


@given(dimensions, sizes)
def test_the_solved_bound_lies_between_sauers_count_and_the_closed_form(d, r):
    solved = int(theory.vc_upper_bound(d, r, solved=True))
    assert d <= solved <= theory.vc_upper_bound(d, r)
    assert sum(math.comb(r * (solved + 1), i) for i in range(d + 1)) < 2 ** (solved + 1)


@given(dimensions, sizes, st.floats(0.01, 0.5), st.booleans())
def test_bags_needed_is_the_least_number_that_meets_its_inequality(d, r, error, separable):
    def log_risk(m):
        growth = d * math.log(math.e * 2 * m * r / d)
        if separable:
            return math.log(2) + growth - error * m / 2 * math.log(2)
        return math.log(4) + growth - error**2 * m / 8

    m = theory.bags_needed(d, r, error, 0.9, separable=separable)
    assert log_risk(m) <= math.log(0.1) < log_risk(m - 1)


def test_a_thousand_times_the_bag_size_costs_under_twice_the_bags():
    assert 1 < theory.bags_needed(10, 1000, 0.1) / theory.bags_needed(10, 1, 0.1) < 2


@given(dimensions, sizes, st.floats(0.01, 0.5), st.floats(1, 4))
def test_the_fat_shattering_bound_is_the_largest_solution(d, r, gamma, c):
    def right_side(size):
        return 6 * d * math.log2(2048 * 2**2 * c**4 * r * size / gamma**2) ** 2

    asked = []
    size = theory.fat_shattering_bound(
        lambda scale: asked.append(scale) or d, r, gamma, span=2, lipschitz=c
    )
    assert asked == [pytest.approx(gamma / (64 * c))]
    assert size <= right_side(size)
    assert all(larger > right_side(larger) for larger in (size + 1, 2 * size, 1000 * size))


def test_nothing_is_shattered_by_a_constant_class_or_beyond_the_range():
    assert theory.fat_shattering_bound(0, 10, 0.1) == theory.fat_shattering_bound(5, 10, 0.6) == 0


def test_covering_bounds_enclose_a_cover_found_by_brute_force():
    # All 0/1 functions on three instances, under max on three bags.
    functions = np.array(list(product((0, 1), repeat=3)))
    rules = functions[:, [[0, 0], [1, 1], [2, 2]]].max(axis=2)
    close = np.abs(rules[:, None] - rules).max(axis=2) <= 1 / 32
    least = next(
        k
        for k in range(1, 9)
        if any(close[list(cover)].any(axis=0).all() for cover in combinations(range(8), k))
    )

    def fat(scale):
        return 3 * (scale <= 0.5)

    lower = theory.log_covering_lower_bound(fat, 3, 1 / 32)
    assert 0 < lower <= math.log2(least) <= theory.log_covering_upper_bound(fat, 2, 3, 1 / 32)


def test_lemma_17_trades_bag_size_for_points_and_the_constant_for_scale():
    bound = theory.log_covering_upper_bound(2, 4, 8, 0.5, span=2, lipschitz=2)
    assert bound == theory.log_covering_upper_bound(2, 1, 32, 0.25, span=2)
    assert 2**bound == pytest.approx(2 * 8192 ** (2 * math.log2(512 * math.e)))


@given(st.lists(st.floats(-1, 1), min_size=9, max_size=9))
def test_a_formula_is_lipschitz_and_commutes_with_thresholds(numbers):
    formula = theory.Formula("min(max(x1, x2), max(x3, min(x4, x1)))")
    a, b, level = np.array(numbers[:4]), np.array(numbers[4:8]), numbers[8]
    assert formula(a) == min(max(a[0], a[1]), max(a[2], min(a[3], a[0])))
    assert abs(formula(a) - formula(b)) <= formula.lipschitz * np.abs(a - b).max()
    assert np.sign(formula(a) - level) == formula(np.sign(a - level))
    assert pickle.loads(pickle.dumps(formula))([a, b]).tolist() == [formula(a), formula(b)]


def test_only_the_heterogeneous_operator_sees_position():
    same = theory.homogeneous("all", np.sign)
    ordered = theory.heterogeneous("all", [np.sign, lambda x: -np.sign(x)])
    assert [same(bag) for bag in ([2, 3], [2, -3], [-3, 2])] == [1, -1, -1]
    assert [ordered(bag) for bag in ([2, 3], [2, -3], [-3, 2])] == [-1, 1, -1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.vc_upper_bound(0, 5), "d must be"),
        (lambda: theory.vc_upper_bound(3, 2.5), "r must be"),
        (lambda: theory.bags_needed(3, 5, 0.1, 95), "confidence must be a fraction"),
        (lambda: theory.fat_shattering_bound(lambda scale: -1, 5, 0.1), "fat, at the scale"),
        (lambda: theory.log_covering_lower_bound(9, 8, 0.1), "n_points"),
        (lambda: theory.Formula("max(x0, x1)"), "Cannot read 'x0'"),
        (lambda: theory.Formula("max(x1"), "Cannot read"),
        (lambda: theory.Formula("x1 + x2"), "only max, min"),
        (lambda: theory.Formula("x3")([1, 2]), "at least 3"),
        (lambda: theory.heterogeneous("max", [abs])([1, 2]), "has 2 instances"),
        (lambda: theory.halfplane_shattered_set(2).rule([0, 1]), "-1 or 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
