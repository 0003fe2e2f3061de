"""Models that were saved from Python, on the command line."""

from click.testing import CliRunner
from sklearn.calibration import CalibratedClassifierCV

import bagwise as bw
from bagwise._cli import main

from support import planted


def test_a_calibrated_model_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bags, y, _ = planted()
    bw.write(bags, y, "bags.csv")
    bw.save(CalibratedClassifierCV(bw.MISVM(), cv=2).fit(bags, y), "model")
    result = CliRunner().invoke(
        main, ["predict", "model", "bags.csv", "--bag", "bag", "--label", "label"]
    )
    assert result.exit_code == 0, result.output
    predicted = [int(line.split(",")[1]) for line in result.stdout.splitlines()[1:]]
    assert predicted == bw.load("model").predict(bags).tolist()
