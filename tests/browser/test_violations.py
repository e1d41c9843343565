"""The scenario's boxes come when they matter, and reach the link and the comparison."""

from playwright.sync_api import expect

from dpplan.plan.link import to_link
from tests.browser.driving import arrive, box, choose, click, enter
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


def test_a_noisy_plan_offers_to_mend_its_model_in_one_click(page, url):
    plan = QUICK.with_changes({"scenario.endogeneity": 0.5, "privacy.epsilon": 1})
    arrive(page, address(url, plan))
    click(page, "Fit by 2SLS")
    expect_link(page, plan.with_changes({"scenario.estimator": "2sls"}))


def test_a_question_about_an_effect_waits_whole_while_its_term_is_out(page, url):
    plan = QUICK.with_changes({"solve": {"unknown": "effect", "term": "x2", "power": 0.9}})
    arrive(page, address(url, plan))
    page.get_by_text("Violations of the textbook case").click()
    page.get_by_text("Omit x2 from the model").click()
    expect_link(page, QUICK.with_changes({"scenario.omit_x2": True}))
    page.get_by_text("Omit x2 from the model").click()
    expect_link(page, plan)
