"""The waits that every other browser test relies on."""

import pytest
from playwright.sync_api import expect

from tests.browser import driving
from tests.browser.driving import arrive, enter
from tests.browser.plans import EPSILON, QUICK, address, at, expect_answer

_SLOW_KEEPER = """() => {
  const update = dpplanKeeper.update.bind(dpplanKeeper);
  dpplanKeeper.update = (component) => setTimeout(update, 3000, component);
}"""


def test_a_reload_waits_until_the_work_on_the_screen_is_kept(page, url):
    arrive(page, address(url, QUICK, "report"))
    page.evaluate(_SLOW_KEEPER)
    enter(page, EPSILON, 4)
    expect_answer(page, at(4))
    page.reload()
    expect_answer(page, at(4))


def test_a_twin_is_waited_out_unless_it_stays(page, monkeypatch):
    page.set_content("<p>old twin</p><p>new twin</p>")
    with monkeypatch.context() as briefly, pytest.raises(AssertionError, match="2 elements"):
        briefly.setattr(driving, "PATIENCE_MS", 300)
        expect(page.get_by_text("twin")).to_be_visible()
    page.evaluate("setTimeout(() => document.querySelector('p').remove(), 1000)")
    assert page.get_by_text("twin").inner_text() == "new twin"
