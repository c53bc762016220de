import os
import shutil
import tempfile

import pytest
from hypothesis import settings

# Set before thawrec is imported and inherited by the commands that tests start: never the developer's own cache.
_cache = tempfile.TemporaryDirectory(prefix="thawrec-tests-")
os.environ["THAWREC_CACHE"] = _cache.name
os.environ.setdefault("OMP_NUM_THREADS", "1")  # test processes already fill the cores

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _remove_cache():
    yield
    _cache.cleanup()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
