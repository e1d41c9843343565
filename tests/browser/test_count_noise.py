import pandas as pd
from playwright.sync_api import expect

from dpplan import Plan
from dpplan.stewardship.variance.example import simulated_counts
from tests.browser.driving import arrive, click, downloaded, shows
from tests.browser.plans import kept


def give(page, table):
    content = table.to_csv(index=False).encode()
    box = page.get_by_test_id("stFileUploader").locator("input")
    box.set_input_files({"name": "areas.csv", "mimeType": "text/csv", "buffer": content})


def test_the_example_then_a_stewards_tracts_under_both_models(page, url):
    arrive(page, f"{url}/count_noise")
    shows(page, "The model for counts")
    shows(page, "A simulated example")
    areas = pd.read_csv(downloaded(page, "Each area's estimate"), dtype={"area": str})
    assert len(areas) == 1200 and areas["area"][0] == "01000001" and "reference" not in areas

    codes = [f"{number:04}.10" for number in range(101, 301)]
    own = simulated_counts(200)[["demonstration", "reference"]].assign(tract_id=codes)
    give(page, own.iloc[[0, *range(200)]])
    shows(page, 'The area code "0101.10" is repeated')
    give(page, own)
    shows(page, "fitted to the release that gave the initial variances")
    shows(page, 'The area codes are those in "tract_id"')
    expect(page.get_by_text("A simulated example")).to_have_count(0)
    page.get_by_test_id("stDataFrame").scroll_into_view_if_needed()
    expect(page.get_by_test_id("stDataFrame").locator("td").first).to_have_text("0101.10")
    assert (
        pd.read_csv(downloaded(page, "Each area's estimate"), dtype=str)["area"].tolist() == codes
    )
    assert pd.read_csv(downloaded(page, "Errors by decile"))["areas"].sum() == 200

    page.get_by_text("Model and intervals").click()
    page.get_by_text("Fay-Herriot, as in Irimata (2024)").click()
    expect(page.get_by_role("radio", name="Fay-Herriot")).to_be_checked()
    shows(page, "draws converged")
    assert Plan.load(downloaded(page, "Plan, for dpplan run")).model == "fay-herriot"

    settings = kept(page).slots["variance"].plan
    click(page, "Remove areas.csv")
    shows(page, "This plan needs its file")
    assert kept(page).slots["variance"].plan == settings
    give(page, own)
    shows(page, "draws converged")
