import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import bagwise as bw
from bagwise._support.messages import Note

from support import planted


def quick(**settings):
    return bw.PooledClassifier(LogisticRegression(), **settings)


@pytest.mark.parametrize("aim", [{}, {"precision": 0.9}, {"recall": 0.95}])
def test_the_threshold_is_the_best_on_out_of_fold_scores_by_brute_force(aim):
    bags, y, _ = planted(90, shift=2.5, share=1 / 3)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(quick(), bags, y, cv=folds, method="predict_proba")[:, 1]

    def merit(said):
        precision, recall = precision_score(y, said), recall_score(y, said)
        if "precision" in aim:
            return recall * (precision >= 0.9)
        return precision * (recall >= 0.95) if aim else f1_score(y, said)

    model = bw.ThresholdClassifier(quick(), **aim).fit(bags, y)
    said = scores > model.threshold_
    assert merit(said) == pytest.approx(max(merit(scores >= cut) for cut in scores))
    assert model.recall_ == pytest.approx(recall_score(y, said))
    assert (model.predict(bags) == (model.predict_proba(bags)[:, 1] > model.threshold_)).all()


def test_a_positive_class_that_sorts_first_and_a_saved_model(tmp_path):
    bags, y, _ = planted(60, shift=2.0)
    labels = np.where(y == 1, "cancer", "normal")
    bw.save(bw.ThresholdClassifier(quick(), recall=1.0).fit(bags, labels), tmp_path / "model")
    model = bw.load(tmp_path / "model")
    said = model.predict(bags)
    assert (said[y == 1] == "cancer").all()
    assert (said == "cancer").sum() > (model.estimator_.predict(bags) == "cancer").sum()
    assert ((model.decision_function(bags) > 0) == (said == "normal")).all()


def test_each_label_gets_its_own_threshold(tmp_path):
    bags, y, _ = planted(60, n_classes=3)
    labels = np.column_stack([y == 1, y == 2]).astype(int)
    bw.save(bw.ThresholdClassifier(quick(), cv=3).fit(bags, labels), tmp_path / "model")
    model = bw.load(tmp_path / "model")
    assert model.threshold_.shape == (2,)
    assert (model.predict(bags) == labels).mean() > 0.95


def test_what_cannot_be_done_is_refused():
    bags, y, _ = planted(30, n_classes=3)
    with pytest.raises(ValueError, match="there are 3 classes"):
        bw.ThresholdClassifier(quick()).fit(bags, y)
    with pytest.raises(ValueError, match="only one"):
        bw.ThresholdClassifier(quick(), precision=0.5, recall=0.5).fit(bags, y > 0)
    with pytest.raises(ValueError, match="No threshold reaches a precision of 0.9"):
        bw.ThresholdClassifier(quick(), precision=0.9).fit(np.ones((30, 2, 2)), y == 1)


def test_a_precision_that_a_fold_cannot_reach_does_not_end_a_comparison():
    model, y = bw.ThresholdClassifier(quick(), precision=0.9, cv=2), np.arange(24) % 3 == 0
    with pytest.warns(Note, match="the most precise one was taken"):
        result = bw.evaluate({"m": model}, np.ones((24, 2, 2)), y, cv=2, baseline=False)
    assert result.models["m"].metrics["precision"].value == pytest.approx(1 / 3)


def test_the_positive_class_of_a_comparison_reaches_the_default_estimator():
    bags, y, _ = planted(40, shift=2.0)
    aim = {"recall": 1.0, "cv": 2}
    models = {
        "default": bw.ThresholdClassifier(**aim),
        "named": bw.ThresholdClassifier(bw.MILEAGE(), **aim),
    }
    labels = np.where(y == 1, "cat", "dog")
    found = bw.evaluate(models, bags, labels, cv=2, pos_label="cat", baseline=False).models
    assert (found["default"].scores == found["named"].scores).all()


def test_tuning_under_a_threshold_chooses_as_it_does_without():
    bags, y, _ = planted(48, shift=2.0)
    models = {"plain": quick(), "alert": bw.ThresholdClassifier(quick(), recall=1.0, cv=2)}
    found = bw.evaluate(models, bags, y, cv=2, tune=True, baseline=False).models
    assert found["alert"].parameters == found["plain"].parameters
