"""How long an applicant waits, in Chromium, between a do-file of ten models and its PDF request.

Each flow has a new server on loopback, with an empty cache. The clock runs from the first click on
the planner until the PDF is saved, and the clicks themselves take next to no time.

    python benchmarks/do_file.py
"""

import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from timing import show, yardstick

sys.path.insert(0, str(Path(__file__).parents[1]))  # first, or a library's own `tests` is found
from tests.browser import ten_models
from tests.browser.driving import launch, new_page, running_server

TARGET_SECONDS = 60


def waiting(server: str | None) -> tuple[float, int]:
    """The seconds and the clicks."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        table, page = ten_models.stata_file(folder), new_page(launch(playwright))
        with running_server(environment={"DPPLAN_CACHE_DIR": f"{folder}/cache"}) as dashboard:
            ten_models.open_the_planner(page, dashboard.url)
            hand, start = ten_models.Hand(page), time.perf_counter()
            ten_models.request_from_the_planner(hand, table, server)
            return time.perf_counter() - start, hand.clicks


def main() -> None:
    yardstick()
    for name, server in (("no server", None), ("urban-v2", ten_models.URBAN)):
        took, clicks = waiting(server)
        show(f"Ten models to a PDF request, {name}, {clicks} clicks", took, TARGET_SECONDS)


if __name__ == "__main__":
    main()
