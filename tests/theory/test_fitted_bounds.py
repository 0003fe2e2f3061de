"""Bounds for fitted models: their values, and when they may be called guarantees."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from bagwise import MILEAGE, MISVM, Bags, MILearnBoost, theory

from support import planted

FIXED = {"positive_ratio": 0.2, "standardize": False}


def test_theorem_3_as_printed_is_false_and_the_valid_form_holds():
    # A unit vector e_T for each subset T of the bags; a bag holds e_T if it is a member of T.
    n = 9
    members = np.array(list(product((0, 1), repeat=n)))
    units = sparse.identity(len(members), format="csr")
    bags = Bags.from_list([units[members[:, i] == 1] for i in range(n)])
    model = MISVM(standardize=False).fit(bags, np.arange(n) % 2)
    scorer = model.scorers_[0]

    def correlation(subset):
        """(2/n) Σ σ_i f(bag i) under w = e_T, where T is the bags whose σ is +1."""
        model.scorers_ = [replace(scorer, w=np.eye(1, len(scorer.w), subset)[0])]
        return 2 * np.mean((2 * members[subset] - 1) * model.decision_function(bags))

    at_least = np.mean([correlation(subset) for subset in range(len(members))])
    printed, valid = (theory.mileage_complexity(model, bags, printed=p) for p in (True, False))
    assert at_least == pytest.approx(printed.norm) == 1
    assert printed.mixed == pytest.approx(2 * math.sqrt(2 / n))  # The bias makes K(x, x) = 2.
    assert printed.mixed < at_least <= valid.mixed


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_mileage_terms_against_a_naive_twin(layout):
    dense, y, _ = planted()
    bags = Bags(layout(dense.instances), dense.offsets)
    model = MILEAGE(mu=2.0, **FIXED).fit(bags, y)
    n, mixing = len(y), expit(2.0 * (1 - 2 * 0.2))
    norm = np.linalg.norm([*model.coef_[0], *model.intercept_])
    lengths = [(bag**2).sum(axis=1) + 1 for bag in dense]
    whole = (1 - mixing) * math.sqrt(sum((bag.mean(axis=0) ** 2).sum() + 1 for bag in dense))
    margins = (2 * y - 1) * model.decision_function(bags)

    printed = theory.mileage_bound(model, bags, y, 0.9, printed=True)
    local = mixing * math.sqrt(sum(map(max, lengths)))
    assert printed.value == pytest.approx(
        np.maximum(0, 1 - margins).mean()
        + 2 * norm / n * (local + whole)
        + 3 * math.sqrt(math.log(20) / (2 * n))
    )
    assert not printed.is_guarantee

    valid = theory.mileage_bound(model, bags, y, 0.9)
    per_norm = 2 / n * (mixing * math.sqrt(2 * sum(map(sum, lengths))) + whole)
    assert theory.mileage_complexity(model, bags).mixed == pytest.approx(norm * per_norm)
    assert norm <= valid.complexity / per_norm < max(norm, 1) * 2**0.25
    assert valid.deviation > printed.deviation
    assert valid.is_guarantee


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"positive_ratio": "svm"}, "estimated with w"),
        ({"standardize": True}, "scaling was learnt"),
        ({"kernel": "rbf", "n_components": 20}, "kernel map"),
    ],
)
def test_what_was_learnt_from_the_bags_voids_the_guarantee(change, reason):
    bags, y, _ = planted()
    bound = theory.mileage_bound(MILEAGE(**FIXED | change).fit(bags, y), bags, y)
    assert not bound.is_guarantee
    assert len(bound.caveats) == 1
    assert str(bound).startswith("Not a guarantee")
    assert reason in str(bound)


@pytest.mark.parametrize("printed", [False, True])
def test_theorem_5(printed):
    bags, y, _ = planted()
    verdicts = set()
    for options in (FIXED, {"mu": 0.1}, {"mu": 1.0}, {"mu": 10.0}):
        found = theory.mileage_complexity(MILEAGE(**options).fit(bags, y), bags, printed=printed)
        verdicts.add(found.theorem_5_applies)
        if found.theorem_5_applies:
            assert found.mixed <= max(found.local_only, found.global_only)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("model", "bound_of"),
    [
        (MILEAGE(C=0.01, **FIXED), theory.mileage_bound),
        (MILearnBoost(n_estimators=10, n_prototypes=0), theory.boosting_bound),
    ],
    ids=["MILEAGE", "MILearnBoost"],
)
def test_vacuous_on_few_bags_and_true_on_many(model, bound_of):
    def draw(n_bags, seed):
        bags, y, _ = planted(n_bags, size=3, n_features=2, shift=6.0, seed=seed)
        return bags, np.array(["yes", "zero"])[1 - y]

    few = bound_of(model.fit(*draw(20, 0)), *draw(20, 0))
    assert few.is_vacuous
    assert "vacuous" in str(few)
    many = bound_of(model.fit(*draw(10_000, 0)), *draw(10_000, 0))
    assert many.is_guarantee
    assert 1 - model.score(*draw(10_000, 1)) <= many.value < 0.5
    assert "vacuous" not in str(many)


def test_the_boosting_bound_counts_the_class_that_the_model_drew_from():
    bags, y, _ = planted(n_bags=200, shift=3.0)

    def log_count(**options):
        model = MILearnBoost(n_estimators=5, **options).fit(bags, y)
        bound = theory.boosting_bound(model, bags, y, d=6)
        return (bound.complexity * bound.margin / 2) ** 2 * len(y) / 2

    unsigned = log_count(signed=False, n_prototypes=0)
    assert unsigned == pytest.approx(math.log(2 * 5 * 200 + 2))
    assert log_count(n_prototypes=0) == pytest.approx(unsigned + math.log(2))
    for d, options in ((11, {}), (6, {"estimator": LogisticRegression()})):
        sauer = d * math.log(math.e * bags.n_instances / d)
        assert log_count(**options) == pytest.approx(sauer + math.log(2))


def test_bad_input():
    bags, y, _ = planted()
    model = MILearnBoost(estimator=LogisticRegression(), n_estimators=2)
    with pytest.raises(ValueError, match="not fitted"):
        theory.boosting_bound(model, bags, y)
    with pytest.raises(ValueError, match="give d"):
        theory.boosting_bound(model.fit(bags, y), bags, y)
    with pytest.raises(ValueError, match="labels that the model knows"):
        theory.boosting_bound(model, bags, y + 1, d=6)
    with pytest.raises(ValueError, match="for a fitted MILEAGE or MISVM"):
        theory.mileage_bound(model, bags, y)
    bags, y, _ = planted(n_classes=3)
    with pytest.raises(ValueError, match="two classes"):
        theory.mileage_complexity(MILEAGE().fit(bags, y), bags)
