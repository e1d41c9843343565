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
