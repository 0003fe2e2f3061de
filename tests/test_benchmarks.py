"""The paper's reproduction runs from end to end in its quick mode."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "paper.py"


def test_the_quick_reproduction(tmp_path):
    command = [sys.executable, "-X", "utf8", SCRIPT, "--quick", "--pictures", tmp_path]
    assert "MILEAGE" in subprocess.check_output(command, encoding="utf-8")
    assert (tmp_path / "figure2.png").stat().st_size > 5000
