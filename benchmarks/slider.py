"""From letting go of a slider to the new verdict, in Chromium, on the default plan.

The server is new, on loopback, with an empty cache, and each drag ends on a value that is new.
The page's own clock times it, up to the frame that shows the verdict.

    python benchmarks/slider.py
"""

import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from timing import show, yardstick

sys.path.insert(0, str(Path(__file__).parents[1]))  # first, or a library's own `tests` is found
from tests.browser.driving import arrive, launch, new_page, running_server, settle

TARGET_SECONDS = 0.5
PLACES = (0.9, 0.3, 0.8, 0.45, 0.7, 0.2, 0.6)  # along the slider
_WATCH = """() => {
    const box = '[data-testid=stMain] [data-testid=stAlert]';
    const verdict = () => document.querySelector(box)?.innerText;
    const before = verdict();
    window.waited = new Promise(done => document.addEventListener('pointerup', () => {
        const start = performance.now();
        const look = () => requestAnimationFrame(() =>
            verdict() && verdict() !== before ? done(performance.now() - start) : look());
        look();
    }, {once: true, capture: true}));
}"""


def drag(page: Page, label: str, place: float, waits_for_curves: bool) -> float:
    slider = page.get_by_test_id("stSlider").filter(has_text=f"{label}, on a log scale")
    track = slider.bounding_box()
    assert track is not None
    thumb = slider.get_by_test_id("stSliderThumbValue").bounding_box()
    assert thumb is not None
    height = thumb["y"] + thumb["height"] + 6
    page.mouse.move(thumb["x"] + thumb["width"] / 2, height)
    page.mouse.down()
    page.mouse.move(track["x"] + place * track["width"], height, steps=5)
    page.evaluate(_WATCH)
    page.mouse.up()
    seconds = float(page.evaluate("window.waited")) / 1000
    settle(page) if waits_for_curves else page.wait_for_timeout(700)
    return seconds


def main() -> None:
    yardstick()
    for waits_for_curves in (True, False):
        with tempfile.TemporaryDirectory() as cache, sync_playwright() as playwright:
            page = new_page(launch(playwright), viewport={"width": 1280, "height": 1000})
            with running_server(environment={"DPPLAN_CACHE_DIR": cache}) as dashboard:
                for label in ("Sample size n", "Privacy budget ε"):
                    arrive(page, dashboard.url)
                    waits = [drag(page, label, place, waits_for_curves) for place in PLACES]
                    name = label + ", while curves are drawn" * (not waits_for_curves)
                    show(f"{name}: median", statistics.median(waits), TARGET_SECONDS)
                    show(f"{name}: slowest", max(waits), TARGET_SECONDS)


if __name__ == "__main__":
    main()
