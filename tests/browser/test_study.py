from playwright.sync_api import expect

from dpplan.plan.link import to_link
from tests.browser.driving import settle
from tests.browser.plans import plan_in
from tests.study.helpers import built_in, small_study, study


def open_study(page, url, plan=None):
    page.goto(f"{url}/study" + (f"?plan={to_link(plan)}" if plan else ""))


def click_point(page, index):
    """Plotly's own layer takes the mouse, so the click goes to the marker's place."""
    marker = page.locator(".js-plotly-plot").first.locator(".scatterlayer .point").nth(index)
    expect(marker).to_be_visible()
    settle(page)
    marker.scroll_into_view_if_needed()
    marker.hover(force=True)
    expect(page.locator(".hovertext").first).to_be_visible()
    marker.click(force=True)


def plan_in_the_planner(page):
    expect(page.get_by_role("heading", name="Will the private answer be usable?")).to_be_visible()
    # The address mirrors the study until the planner's own run has reached the browser.
    page.wait_for_function("JSON.parse(sessionStorage['dpplan workspace']).parts.regression")
    page.wait_for_url("**/?plan=*")
    return plan_in(page.url)


def test_published_stands_beside_ours_and_a_point_opens_in_the_planner(page, url):
    open_study(page, url)
    table = page.get_by_test_id("stTable").first
    expect(table.get_by_role("row").nth(1)).to_contain_text("16,483")
    ours = table.get_by_role("row").nth(2).get_by_role("cell").last.inner_text()
    ess, error = (float(part.replace(",", "")) for part in ours.split("±"))
    assert abs(ess / 16_483 - 1) < 0.05
    assert 0 < error < 100

    page.get_by_text("An omitted variable").click()
    expect(page.get_by_role("row").filter(has_text="coverage is lost")).to_contain_text("yes")
    click_point(page, 2)
    plan = plan_in_the_planner(page)
    assert (plan.scenario.omit_x2, plan.scenario.correlation) == (True, 0.5)
    assert (plan.privacy.mechanism, plan.privacy.epsilon) == ("gaussian", 1)


def test_a_point_that_pools_cells_asks_which_to_open(page, url):
    open_study(page, url, built_in("paper", "table-2", runs=40))
    click_point(page, 5)  # the first of the second line, past the first line's band
    page.get_by_role("dialog").get_by_role("button", name="SNR = 3").click()
    plan = plan_in_the_planner(page)
    assert (plan.privacy.mechanism, plan.privacy.epsilon, plan.scenario.snr) == ("laplace", 0.5, 3)


def test_the_needed_epsilon_is_charted_and_a_bar_opens_its_plan_at_that_epsilon(page, url):
    open_study(page, url, built_in("newton", runs=40))
    table = page.get_by_test_id("stTable")
    expect(table).to_contain_text("MOS (not formally private)", timeout=120_000)
    expect(page.get_by_text("No server is known to run").first).to_be_in_viewport()
    baseline = table.get_by_role("row").filter(has_text="Baseline")
    needed = float(baseline.get_by_role("cell").last.inner_text())
    bar = page.locator(".barlayer .trace").last.locator(".point").first
    settle(page)
    bar.scroll_into_view_if_needed()
    bar.hover(force=True)
    expect(page.locator(".hovertext").first).to_be_visible()
    bar.click(force=True)
    plan = plan_in_the_planner(page)
    assert (plan.privacy.mechanism, plan.privacy.epsilon) == ("newton", needed)


def test_a_visitors_study_runs_if_it_is_small_and_names_no_plugin(page, url):
    def upload(plan):
        file = {"name": "study.toml", "mimeType": "text/plain", "buffer": plan.to_toml().encode()}
        page.locator("input[type=file]").set_input_files(file)

    open_study(page, url, small_study(plugins=["AdaSSP"]))
    expect(page.get_by_text("is not loaded")).to_be_visible()
    page.get_by_text("Open a study file").click()
    upload(study({"epsilon": list(range(1, 101)), "seed": [1, 2, 3, 4]}))
    expect(page.get_by_text("400 cells, and this page runs at most 300")).to_be_visible()

    upload(small_study(title="*Mine*", charts=[{"y": "ess", "x": "epsilon"}]))
    expect(page.get_by_role("heading", name="*Mine*")).to_be_visible()
    cells = page.get_by_test_id("stDataFrame")
    expect(cells.locator("canvas").first).to_be_visible()
    settle(page)
    cells.click(position={"x": 30, "y": 88}, delay=100)  # the second row
    plan = plan_in_the_planner(page)
    assert (plan.n, plan.privacy.epsilon) == (1500, 50)
