"""The scenario's boxes come when they matter, and reach the link and the comparison."""

from playwright.sync_api import expect

from dpplan.plan.link import to_link
from tests.browser.driving import arrive, box, choose, enter
from tests.browser.plans import QUICK, address, alert, expect_answer, expect_link

STRENGTH = "Strength of the instrument"


def test_the_instrument_and_clusters_are_asked_for_only_when_they_matter(page, url):
    arrive(page, address(url, QUICK))
    expect(box(page, "Endogeneity")).to_have_count(0)
    page.get_by_text("Violations of the textbook case").click()
    expect(box(page, "Endogeneity")).to_be_visible()
    for label in (STRENGTH, "Clusters", "z, lower"):
        expect(box(page, label)).to_have_count(0)

    choose(page, "Estimator", "2SLS")
    enter(page, STRENGTH, 0.8)
    choose(page, "Standard errors", "Clustered")
    enter(page, "Clusters", 20)
    enter(page, "z, lower", -3)
    scenario = {"estimator": "2sls", "instrument": 0.8, "errors": "clustered", "clusters": 20}
    plan = QUICK.with_changes({"scenario": scenario, "privacy.limits": {"z": [-3, 4]}})
    expect_link(page, plan)
    expect_answer(page, plan)

    choose(page, "Estimator", "OLS")
    expect(alert(page, "the limits of z")).to_be_visible()
    expect(box(page, STRENGTH)).to_have_count(0)


def test_ols_and_2sls_can_be_compared(page, url):
    ols = QUICK.with_changes({"scenario.endogeneity": 0.5})
    instrumented = ols.with_changes({"scenario.estimator": "2sls"})
    arrive(page, f"{address(url, instrumented, 'compare')}&pin={to_link(ols)}")
    expect(page.get_by_role("row", name="Estimator")).to_contain_text("≠ 2SLS")
