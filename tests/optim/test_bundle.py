"""The bundle method on problems with known minima, and against the paper's Theorems 1 and 2."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.svm import LinearSVC

from bagwise.optim import minimize_bundle
from bagwise.optim._planes import Planes

TARGET = np.array([3.0, -0.4, 0.0, -2.0, 0.9])


def distance_to_target(w):
    """With ½‖w‖², least at the target clipped to [-1, 1]."""
    return np.abs(w - TARGET).sum(), np.sign(w - TARGET)


def two_valleys(w):
    """Not convex: with ½‖w‖², each coordinate is least at -1 and at 1."""
    return 3 * np.abs(np.abs(w) - 1).sum(), 3 * np.sign(np.abs(w) - 1) * np.sign(w)


def bag_hinge(seed, C, n=20):
    rng = np.random.default_rng(seed)
    bags, signs = rng.normal(size=(n, 4, 3)), np.resize([1.0, -1.0], n)
    bags[signs > 0, 0, 0] += 3

    def loss(w):
        witnesses = bags[np.arange(n), (bags @ w).argmax(axis=1)]
        shortfall = 1 - signs * (witnesses @ w)
        return C * np.maximum(0, shortfall).sum(), -C * (signs * (shortfall > 0)) @ witnesses

    return loss, np.linalg.norm(bags, axis=2).max()


@pytest.mark.parametrize("line_search", [False, True])
@pytest.mark.parametrize(("schedule", "error"), [("adaptive", 1e-3), ("paper", 5e-2)])
def test_finds_known_minima(schedule, error, line_search):
    options = {"schedule": schedule, "line_search": line_search, "tol": 1e-8}
    convex = minimize_bundle(distance_to_target, np.zeros(5), **options)
    assert_allclose(convex.w, np.clip(TARGET, -1, 1), atol=error)
    valleys = minimize_bundle(two_valleys, [2.5, -0.3, 0.2, -4.0], **options)
    assert_allclose(np.abs(valleys.w), 1, atol=error)
    assert convex.converged
    assert valleys.converged
    assert (np.diff(valleys.history) <= 0).all()


@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_matches_liblinear_at_any_scale(C):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6))
    signs = np.sign(X[:, 0] + rng.normal(size=80))

    def loss(w):
        shortfall = 1 - signs * (X @ w)
        return C * np.maximum(0, shortfall).sum(), -C * (signs * (shortfall > 0)) @ X

    svm = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**7)
    w = svm.fit(X, signs).coef_[0]
    result = minimize_bundle(loss, np.zeros(6), tol=1e-6, max_planes=20)
    assert result.objective == pytest.approx(loss(w)[0] + w @ w / 2, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_dual_solves_problem_9_with_both_sets_of_planes(seed):
    rng = np.random.default_rng(seed)
    centre, gamma, planes = rng.normal(size=4), 0.7, Planes(4, 6)
    errors = np.array([0.0, 0.3, 1.0, -0.01, -0.05, 0.1])
    for plane, error in enumerate(errors):
        planes.add(centre, -error, rng.normal(size=4), is_centre=plane == 0)
    assert_allclose(planes.errors(centre, 0.0), errors, atol=1e-12)
    sides = np.where(errors >= 0, 1, -1)
    primal = minimize(
        lambda v: gamma * (v[4] + v[:4] @ v[:4] / 2) + np.square(v[:4] - centre).sum() / 2,
        np.append(centre, 0),
        constraints={
            "type": "ineq",
            "fun": lambda v: sides * (v[4] - planes.slopes @ (v[:4] - centre) + errors),
        },
        tol=1e-12,
    )
    assert_allclose(np.append(*planes.proximal_point(centre, errors, gamma)), primal.x, atol=1e-5)


@pytest.mark.parametrize("C", [0.05, 1.0, 30.0])
@pytest.mark.parametrize("seed", range(3))
def test_theorems_1_and_2(seed, C):
    loss, longest = bag_hinge(seed, C)
    visited = []
    result = minimize_bundle(lambda w: visited.append(w) or loss(w), np.zeros(3), schedule="paper")
    largest_slope = max(np.linalg.norm(loss(w)[1]) for w in visited)
    assert largest_slope <= 20 * C * longest
    assert result.subproblem_values.min() >= -(largest_slope**2) / 2 - 1e-9
    assert result.subproblem_values.max() <= max(w @ w / 2 for w in visited) + 1e-9
    assert (np.diff(result.gammas) <= 0).all()
    # Theorem 2 adds the steps that shrink γ to the long serious ones, each of which gains enough.
    shrinking = np.append(np.diff(result.gammas) < 0, True)
    assert shrinking.sum() <= np.ceil(np.log(0.01) / np.log(0.9))
    assert (-np.diff(result.history)[~shrinking] >= 0.1 * 0.01**2 / 2).all()
    assert (~shrinking).sum() <= 2 * (result.history[0] - result.objective) / (0.1 * 0.01**2)
    assert result.history[0] == pytest.approx(20 * C)
    assert result.converged


def test_each_way_to_stop_is_reported():
    assert (
        minimize_bundle(distance_to_target, np.zeros(5), schedule="paper").stopped_by
        == "stationarity"
    )
    assert not minimize_bundle(bag_hinge(0, 30.0)[0], np.zeros(3), max_iter=2).converged

    def misleading(w):
        return np.abs(w).sum(), np.ones(2)

    assert minimize_bundle(misleading, np.zeros(2), schedule="paper").stopped_by == "proximity"


def test_a_broken_oracle_is_refused():
    with pytest.raises(ValueError, match="finite"):
        minimize_bundle(lambda w: (np.nan, w), np.ones(2))
