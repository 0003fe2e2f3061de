import csv

import numpy as np
import pytest
from click.testing import CliRunner

from bagwise._cli import main

from support import planted


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a scratch folder, and require its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BAGWISE_TRACEBACK", raising=False)

    def invoke(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return invoke


@pytest.fixture
def write(tmp_path):
    """Write a list of dicts as CSV."""

    def to_csv(name, rows):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    return to_csv


@pytest.fixture
def visits(write):
    """The rows of visits.csv, in which an ill patient has one visit with a high dose."""
    bags, y, _ = planted(30, n_features=3, shift=7.0)
    rows = [
        {"patient": f"p{bag}", "outcome": ["no", "yes"][y[bag]], "dose": a, "pulse": b, "temp": c}
        for bag in range(30)
        for a, b, c in np.round(bags[bag], 3)
    ]
    write("visits.csv", rows)
    return rows
