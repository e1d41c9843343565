from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.driving import CHROMIUM, launch, new_page, running_server


@pytest.fixture(scope="session")
def browser():
    if CHROMIUM is None:
        pytest.skip("No chromium on PATH.")
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="session")
def url(browser):
    with running_server() as server:
        yield server.url


@pytest.fixture
def page(browser):
    """A new visitor. Every test that uses it also checks that no request leaves loopback."""
    page = new_page(browser)
    requested = []
    page.context.on("request", lambda request: requested.append(request.url))
    page.on("websocket", lambda socket: requested.append(socket.url))
    yield page
    page.context.close()
    assert {urlsplit(address).hostname for address in requested} <= {"127.0.0.1", None}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Playwright's snapshot of a page runs to hundreds of lines, which bury the one that failed."""
    try:
        return (yield)
    except AssertionError as error:
        failure, snapshot, _ = str(error).partition("Aria snapshot:")
        if snapshot and "page" in item.funcargs:
            news = item.funcargs["page"].locator("h1, .stAlert, .stProgress").all_inner_texts()
            error.args = (f"{failure}The page's title, alerts and progress bars: {news}",)
        raise
