import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.record_factories import open_writer

expect.set_options(timeout=30_000)


@pytest.fixture(name="store")
def create_store(tmp_path):
    with contextlib.closing(open_writer(tmp_path / "data", publish=True)) as writer:
        yield writer


@pytest.fixture(name="browser", scope="module")
def launch_browser():
    """A headless Chromium that cannot resolve any host name."""
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("neither chromium nor google-chrome is installed")
    with sync_playwright() as playwright:
        offline_flag = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=executable, args=[offline_flag])


@pytest.fixture(name="page")
def open_page(browser):
    """A page that fails the test on a script error or a content security policy violation."""
    errors = []

    def record_policy_violation(message):
        if "Security Policy" in message.text:
            errors.append(message.text)

    with browser.new_context(locale="en-GB", timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", record_policy_violation)
        yield page
    assert not errors
