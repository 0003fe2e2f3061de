import json
import os
import re
import shutil
from importlib.util import find_spec

import pytest

from bagwise import InstanceClassifier
from bagwise._report.prediction import write_prediction_report

from support import planted

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="session")
def model():
    """A model for five features, whose instance score rises with the first."""
    bags, y, _ = planted(200, shift=7.0)
    return InstanceClassifier().fit(bags, y)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def report(path):
    """Write a prediction report, and give the data in it."""

    def write(model, X, title="new.csv", **options):
        write_prediction_report(path, model, X, title, **options)
        found = re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))
        return json.loads(found[1])

    return write


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None or find_spec("playwright") is None:
        if os.environ.get("BAGWISE_REQUIRE_BROWSER"):
            pytest.fail("Chromium or Playwright is missing")
        pytest.skip("needs Chromium and Playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser, path):
    """Open the report; any script error, dialog or request for another file fails the test."""
    page, faults = browser.new_page(timezone_id="Pacific/Auckland"), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    allowed = (path.as_uri(), "data:")
    page.on("request", lambda asked: asked.url.startswith(allowed) or faults.append(asked.url))

    def go():
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert faults == []
