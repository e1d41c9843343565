from playwright.sync_api import expect

from dpplan.workshop.course import LESSONS
from tests.browser.driving import go_to, settle
from tests.browser.plans import QUICK, address, alert, expect_answer, kept, link_of


def expect_lesson(page, number):
    title = f"Lesson {number}: {LESSONS[number - 1].title}"
    expect(page.get_by_role("heading", name=title)).to_be_visible()


def press(page, label):
    page.get_by_role("button", name=label).click()


def test_reset_mends_a_damaged_link_and_each_lesson_explains_itself_on_a_projector(page, url):
    page.goto(f"{url}/workshop?lesson=3&epsilon=abc")
    expect(alert(page, "the workshop has no epsilon “abc”")).to_be_visible()
    press(page, "Reset")
    for number, lesson in enumerate(LESSONS, 1):
        expect_lesson(page, number)
        expect(page.get_by_text("Make your prediction")).to_be_visible()
        expect(page.get_by_text("Why.", exact=True)).to_have_count(0)
        page.get_by_text(next(iter(lesson.guesses)), exact=True).click()
        expect(alert(page, "Not quite.")).to_be_visible()
        expect(page.locator("p", has_text="Why.")).to_be_in_viewport(ratio=1)
        expect(page.get_by_test_id("stPlotlyChart")).to_be_in_viewport(ratio=1)
        if lesson is not LESSONS[-1]:
            press(page, "Next lesson")
    press(page, "Reset")
    expect_lesson(page, 1)
    expect(alert(page, "At ε = 0.5")).to_be_visible()


def test_a_refresh_keeps_the_visitors_place_and_plan_and_a_lesson_opens_in_the_planner(page, url):
    page.goto(address(url, QUICK, "report"))
    expect_answer(page, QUICK)
    go_to(page, "Learn", "Workshop")
    press(page, "Next lesson")
    page.get_by_text("About 7×", exact=True).click()
    expect(alert(page, "Right.")).to_be_visible()
    press(page, "Draw again")
    expect(page.get_by_text("In draw 6")).to_be_visible()
    page.get_by_role("slider").press("ArrowRight")
    expect(alert(page, "At ε = 1,")).to_be_visible()
    settle(page)
    before = page.get_by_text("In draw 6").inner_text()
    page.reload()
    expect(page.get_by_text("In draw 6")).to_have_text(before)
    assert kept(page).slots["regression"].plan == QUICK
    assert "lesson=2" in link_of(page)
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open in the planner").click()
    expect_answer(opened.value, LESSONS[1].plan({"epsilon": 1}))
