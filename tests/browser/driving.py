"""Starts the real server and drives it in Chromium."""

import inspect
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path

from playwright.sync_api import Error, Locator, LocatorAssertions, expect
from playwright.sync_api import TimeoutError as PlaywrightTimeout

ROOT = Path(__file__).parents[2]
PATIENCE_MS = 90_000
HELD_MS = 100
_GLANCE_MS = 6000
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


def _outlasting_a_redraw(method):
    """An element that moves is there twice until the run ends, and Playwright gives up at once."""

    @wraps(method)
    def patient(*arguments, **options):
        __tracebackhide__ = True
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while True:
            try:
                return method(*arguments, **options)
            except (AssertionError, Error) as error:
                if "strict mode violation" not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    return patient


expect.set_options(timeout=PATIENCE_MS)
for _kind in (Locator, LocatorAssertions):
    for _name, _method in inspect.getmembers(_kind, inspect.isfunction):
        if not _name.startswith("_"):
            setattr(_kind, _name, _outlasting_a_redraw(_method))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(process, port):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert process.poll() is None, "the server stopped"
        assert time.monotonic() < deadline, "the server didn't start"
        time.sleep(0.1)


@contextmanager
def running_server(*options, command=None, environment=None, folder=ROOT, output=None, port=None):
    """Yields the server's process, with its address in `url`."""
    port = port or free_port()
    command = command or [sys.executable, "-m", "dpplan"]
    process = subprocess.Popen(
        [*command, "serve", "--no-browser", "--port", str(port), *options],
        cwd=folder,
        env=os.environ | (environment or {}),
        stdout=output,
        stderr=output,
    )
    process.url = f"http://127.0.0.1:{port}"
    try:
        wait_for_port(process, port)
        yield process
    finally:
        process.kill()
        process.wait()


def launch(playwright):
    return playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


def _once_kept(page, leave):
    """No hand leaves a page between its drawing and the keeper's storing it, but a test can."""

    def later(*arguments, **options):
        page.wait_for_function("window.isKept?.() ?? true")
        return leave(*arguments, **options)

    return later


def new_page(browser, **options):
    """A page in a context of its own, as a separate visitor has."""
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 720}, **options})
    context.set_default_timeout(PATIENCE_MS)
    context.add_init_script(path=Path(__file__).with_name("watching.js"))
    page = context.new_page()
    for name in ("goto", "reload", "go_back", "go_forward"):
        setattr(page, name, _once_kept(page, getattr(page, name)))
    return page


def settle(page):
    """Wait until the page's script has finished, and check that it didn't crash."""
    page.wait_for_timeout(400)
    page.wait_for_function("isAtRest()")
    assert page.get_by_test_id("stException").all_inner_texts() == []


def shows(page, text):
    expect(page.get_by_test_id("stMain").get_by_text(text).first).to_be_visible()
    settle(page)


def arrive(page, link):
    page.goto(link)
    expect(page.get_by_role("heading").first).to_be_visible()
    page.wait_for_function("window.dpplanKeeper?.session")
    settle(page)


def box(page, label):
    """The number or text box with this label."""
    boxes = page.locator("input:not([type=range]), textarea").filter(visible=True)
    return page.get_by_label(label, exact=True).and_(boxes)


def type_in(page, label, value):
    """Leaves the text in its box, with no Enter and the focus still there."""
    box(page, label).fill("")
    page.keyboard.type(str(value))


def enter(page, label, value):
    box(page, label).fill(str(value))
    box(page, label).press("Tab")


def button(page, name):
    """By its words, whatever icon comes before them."""
    words = name if isinstance(name, re.Pattern) else re.compile(rf"{re.escape(name)}$")
    return page.get_by_role("button", name=words).first


def click(page, name):
    """As a hand does: the button is held for a moment."""
    button(page, name).click(delay=HELD_MS)


def downloaded(page, name):
    with page.expect_download() as download:
        click(page, name)
    return download.value.path()


def open_and_click(opener, option):
    """A scroll, or a page still being drawn, closes an open list. Then open it again."""
    for _ in range(PATIENCE_MS // _GLANCE_MS):
        if not option.is_visible():
            opener.click()
        with suppress(PlaywrightTimeout):
            return option.click(timeout=_GLANCE_MS)
    raise AssertionError(f"The list never offered {option}.")


def choose(page, label, option):
    """Pick from the select box with this label."""
    opener = page.get_by_test_id("stSelectbox").filter(has_text=label).get_by_role("combobox")
    open_and_click(opener, page.get_by_role("option", name=option).first)


def go_to(page, group, title):
    """Switch pages by the menu, which keeps the session."""
    page.get_by_test_id("stHeader").get_by_text(group).locator("visible=true").first.click()
    page.get_by_role("menuitem", name=title).click()
