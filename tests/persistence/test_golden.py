"""Files written by earlier versions must load and predict as they did, for good."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from golden import make

import bagwise as bw
from bagwise._support.saveable import SAVEABLE

FILES = sorted(Path(make.__file__).parent.glob("v*/*.bagwise"))
HINT = "add a case to tests/golden/make.py if need be, and run it"


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_golden_file_predicts_as_it_did(path):
    found = make.results(path.stem, bw.load(path))
    with np.load(path.with_suffix(".npz")) as expected:
        assert expected.files
        for method, values in expected.items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(found[method], values, rtol=1e-5, atol=1e-5)
            else:
                np.testing.assert_array_equal(found[method], values)


def test_every_case_and_every_saveable_class_has_a_golden_file():
    assert not make.cases().keys() - {path.stem for path in FILES}, HINT
    covered = set()
    for path in FILES:
        with zipfile.ZipFile(path) as archive:
            covered |= set(re.findall(r'"class":"(\w+)"', archive.read("manifest.json").decode()))
    assert not SAVEABLE.keys() - covered, HINT
