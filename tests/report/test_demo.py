"""``bagwise demo``, and the commands that it suggests."""

import csv
import json
import re
import shlex
import sys

import pytest
from click.testing import CliRunner

from bagwise._cli import main
from bagwise._cli.demo import _prepare


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def read(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_demo_finds_the_nines_and_its_suggestions_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A report that used pyplot could open a window.
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    out = tmp_path / "my demo"
    printed = run("demo", "--out", "my demo").stdout
    assert "mileage is better than the pooled baseline" in printed
    holding, found = map(int, re.search(r"(\d+) hold a 9, and in (\d+)", printed).groups())
    assert found >= 0.85 * holding > 0

    page = (out / "report.html").read_text("utf-8")
    data = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert {detail["panels"][0]["kind"] for detail in data["details"]} == {"pictures"}
    assert 'id="curves"' in page

    rows = read(out / "digits.csv") + read(out / "new.csv")
    pictures = {tuple(value for name, value in row.items() if "pixel" in name) for row in rows}
    assert len(pictures) == len(rows)

    commands = re.findall(r"^  bagwise (.*)$", printed, re.MULTILINE)
    assert len(commands) == 3
    for command in commands:
        run(*shlex.split(command.replace("\\", "/")))
    scores = {row["bag"]: float(row["probability"]) for row in read(out / "scores.csv")}
    assert scores == pytest.approx({row["id"]: row["value"] for row in data["rows"]}, rel=1e-5)
    assert 'id="bags"' in (out / "scores.html").read_text("utf-8")
    assert str(out / "report.html") in _prepare(out), "a second run may replace these files"


@pytest.mark.parametrize("name", ["model.bagwise", "digits.csv"])
def test_the_demo_leaves_the_users_files_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "another folder" in run("demo", "--out", str(tmp_path), status=2).stderr
    assert "it is a file" in run("demo", "--out", str(tmp_path / name), status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
