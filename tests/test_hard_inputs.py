"""Data on which a good ranking is not enough: the default threshold must be right too."""

import pytest
from sklearn.metrics import recall_score

import bagwise as bw

from estimators import CLASSIFIERS
from support import planted

pytestmark = pytest.mark.filterwarnings("ignore::bagwise._support.messages.Note")


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(
    "shape",
    [{"n_bags": 120, "size": 50}, {"n_bags": 300, "size": 6, "share": 0.05}],
    ids=["one witness among 50", "5% positive bags"],
)
def test_accuracy_and_recall_at_the_default_threshold(name, shape):
    model = getattr(bw, name)().fit(*planted(shift=6.0, **shape)[:2])
    bags, y, _ = planted(shift=6.0, seed=1, **shape)
    predicted = model.predict(bags)
    assert (predicted == y).mean() >= 0.85
    assert recall_score(y, predicted) >= 0.75
