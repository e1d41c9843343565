import tomllib

from playwright.sync_api import expect

from tests.browser.driving import box, choose, enter, settle


def metric(page, label):
    return page.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")


def test_accuracy_and_epsilon_convert_both_ways_and_survive_a_reload(page, url):
    page.goto(f"{url}/statistics")
    expect(page.get_by_test_id("stPlotlyChart")).to_have_count(4)
    page.get_by_role("button", name="Use the range with the least error").click()
    expect(box(page, "Lower limit")).to_have_value("0")

    choose(page, "Statistic", "Count")
    expect(metric(page, "True value")).to_have_text("5,000")
    settle(page)
    enter(page, "Or an absolute error", 10)
    expect(page.get_by_text("Too noisy.")).to_be_visible()
    page.get_by_role("button", name="Use ε = 0.3").click()  # ln(20) / 10
    expect(page.get_by_text("Passes.")).to_be_visible()
    settle(page)
    page.reload()
    expect(page.get_by_test_id("stAlert")).to_contain_text("Passes. At ε = 0.3 ")


def test_the_job_training_example_runs_and_stays_out_of_a_project(page, url):
    page.goto(f"{url}/statistics")
    page.get_by_role("button", name="Load the job-training example").click()
    expect(metric(page, "True value")).to_have_text("-11.45")
    expect(metric(page, "Power")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Add to project").click()
    expect(page.get_by_text("treats n as known (M1)")).to_be_visible()
    expect(page.get_by_role("link", name="Open the project")).to_have_count(0)
    choose(page, "Statistic", "Mean")
    expect(metric(page, "True value")).to_have_text("2,102")


def test_a_column_of_an_upload_is_transformed_binned_and_saved(page, url, tmp_path):
    table = tmp_path / "pay.csv"
    table.write_text("pay;sector\n" + "10;farm\n1000;mine\n" * 100 + "101000;Total\n")
    page.goto(f"{url}/statistics")
    choose(page, "Data", "Your own table")
    page.get_by_test_id("stSidebar").locator("input[type=file]").set_input_files(table)
    expect(metric(page, "True value")).to_have_text("505")
    expect(page.get_by_test_id("stCaptionContainer").filter(has_text="Total")).to_be_visible()
    settle(page)

    column = page.get_by_test_id("stSelectbox").filter(has_text="Column").get_by_role("combobox")
    column.fill("log10(pay)")
    page.get_by_role("option", name="log10(pay)").click()
    expect(metric(page, "True value")).to_have_text("2")

    choose(page, "Statistic", "Count")
    expect(metric(page, "True value")).to_have_text("200")
    settle(page)
    enter(page, "Rows to count", "pay > 10")
    expect(metric(page, "True value")).to_have_text("100")
    settle(page)

    choose(page, "Statistic", "Histogram")
    expect(metric(page, "Average bin")).to_have_text("20")
    settle(page)
    enter(page, "Or your own bin edges", "0 2 four")
    expect(page.get_by_text("“four” is not a number")).to_be_visible()
    enter(page, "Or your own bin edges", "0, 2, 4")
    expect(metric(page, "Average bin")).to_have_text("100")
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save the plan").click()
    saved = tomllib.loads(download.value.path().read_text(encoding="utf-8"))
    assert (saved["data"]["file"], saved["statistic"]["edges"]) == ("pay.csv", [0, 2, 4])
    assert (saved["statistic"]["column"], saved["statistic"]["group"]) == ("log10(pay)", "")
