"""How the own-data page treats settings. tests/browser/test_data.py drives it in a browser."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from dpplan.ui.shared.display import literal

FORMULA = "Or write a formula, or paste a Stata line"
FOCUS = "Which coefficient do you care about?"

_rng = np.random.default_rng(1)
TABLE = pd.DataFrame(
    {
        "pay": _rng.normal(50, 10, 300).round(2),
        "age": _rng.integers(20, 60, 300),
        "grade": _rng.integers(1, 4, 300),
        "region": _rng.choice(["east", "south", "west"], 300),
    }
)


class Page:
    def __init__(self):
        script = Path(__file__).parents[2] / "pages" / "data.py"
        self.app = AppTest.from_file(script, default_timeout=120).run()

    def widget(self, label):
        [found] = [each for each in self.app.main if getattr(each, "label", None) == label]
        return found

    def _run(self):
        self.app.run()
        assert not self.app.exception

    def set(self, label, value):
        self.widget(label).set_value(value)
        self._run()

    def click(self, label):
        self.widget(label).click()
        self._run()

    def upload(self, table, name="t.csv"):
        content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
        self.app.file_uploader[0].set_value((name, content, "text/csv"))
        self._run()

    def texts(self, *kinds):
        found = (each.value for kind in kinds for each in self.app.get(kind))
        return " ".join(found).replace("\\", "").replace("\u2060", "")

    @property
    def plan(self):
        return self.app.session_state["tab"].workspace.slots["regression"].plan.to_dict()

    def change(self, changes):
        tab = self.app.session_state["tab"]
        tab.workspace = tab.workspace.with_slot(tab.workspace.slots["regression"].edited(changes))

    @property
    def has_verdict(self):
        return len(self.app.metric) == 3


@pytest.fixture
def page(monkeypatch):
    monkeypatch.setattr(st, "page_link", lambda *page, **options: None)  # there is no menu here
    monkeypatch.setattr("dpplan.ui.shared.uploads.uploads_allowed", lambda address: True)
    monkeypatch.setattr("dpplan.regression.solving.limit_trade._RUNS", 20)
    return Page()


def modelled(page, formula="pay ~ age + region"):
    page.upload(TABLE)
    page.change({"simulation.runs": 20})
    page.set(FORMULA, formula)
    assert page.has_verdict


def test_pickers_write_the_formula_and_keep_a_stata_lines_filter(page):
    modelled(page, "reg pay age grade if age >= 30")
    assert page.widget("Predictors").value == ["age", "grade"]
    page.set("Numbers that are really categories", ["grade"])
    page.set("Take its log", True)
    assert page.plan["data"]["formula"] == "log(pay) ~ age + factor(grade)"
    assert page.plan["data"]["where"] == "is.na(age) | age >= 30"
    assert f"Left out: {(TABLE.age < 30).sum()} by the filter" in page.texts("caption")


def test_a_bad_model_gets_one_message_and_loses_no_setting(page):
    modelled(page)
    page.set("Reference level of region", "west")
    page.set(FOCUS, ["region[south]"])
    page.set("Effect of age", 0.5)
    page.set("Upper limit", 70.0)
    before = page.plan
    for formula, message in (
        ("pay ~ age + regoin", 'Did you mean "region"'),
        ("qreg pay age", "Quantile regression is not supported"),
        ("reg pay age\nreg age grade", "wo models"),
    ):
        page.set(FORMULA, formula)
        assert len(page.app.error) == 1
        assert message in page.texts("error")
        assert (page.widget(FORMULA).value, page.plan) == (formula, before)
    page.set(FORMULA, "pay ~ age + region")
    assert page.plan == before
    assert page.has_verdict


def test_settings_of_what_left_the_model_are_set_aside_in_view_and_return_with_it(page):
    modelled(page, "pay ~ age + factor(grade)")
    page.set("Reference level of grade", "3")
    page.set(FOCUS, ["age", "grade[1]"])
    page.set(FORMULA, "pay ~ age + grade")
    assert "the reference level of grade and the focus on grade[1]" in page.texts("warning")
    page.set("Variable", "grade")
    page.set("Upper limit", 2.0)
    page.set(FORMULA, "pay ~ age + factor(grade)")
    assert "the limits of grade" in page.texts("warning")
    assert page.plan["focus"] == ["age", "grade[1]"]
    assert (page.plan["data"]["references"], page.plan["privacy"]["limits"]) == ({"grade": "3"}, {})
    assert page.has_verdict


def test_an_effect_waits_aside_while_it_would_mean_something_else(page):
    modelled(page)
    effects = {"age": 0.5, "region[south]": 2.0}
    for term, size in effects.items():
        page.set(f"Effect of {literal(term)}", size)
    page.set("Take its log", True)
    assert page.plan["effects"] == {}
    page.set("Take its log", False)
    assert page.plan["effects"] == effects
    page.set("Reference level of region", "west")
    assert page.plan["effects"] == {"age": 0.5}
    page.set("Reference level of region", "east")
    assert page.plan["effects"] == effects


def test_one_click_beside_the_verdict_declares_a_likely_missing_code(page):
    page.upload(TABLE.assign(age=TABLE.age.mask(TABLE.index < 5, 99)))
    page.change({"simulation.runs": 20})
    page.set(FORMULA, "pay ~ age")
    assert '"99" may stand for missing' in page.texts("markdown")
    page.app.button("declare beside the verdict age").click().run()
    assert page.plan["data"]["column_missing"] == {"age": ["99"]}
    assert "5 as incomplete" in page.texts("caption")
    assert "may stand for missing" not in page.texts("markdown")


def test_the_verdict_asks_for_an_effect_that_the_file_does_not_show(page):
    modelled(page, "pay ~ age")
    assert "The file can't tell the effect of age" in page.texts("markdown")
    page.set("Assume an effect of age", 0.5)
    assert page.plan["effects"] == {"age": 0.5}
    assert "can't tell the effect" not in page.texts("markdown")


def test_a_stata_level_follows_the_line_and_survives_the_pickers(page):
    modelled(page, "reg pay age, level(90)")
    page.set("Take its log", True)
    assert page.plan["privacy"]["confidence"] == 0.9


def test_a_second_file_is_judged_and_changes_no_setting(page):
    modelled(page, "pay ~ age")
    before = page.plan
    for table, kind, words in (
        (TABLE.assign(pay=TABLE.pay + TABLE.age / 9), "markdown", "On second.csv:"),
        (TABLE.drop(columns="age"), "error", 'no column "age"'),
    ):
        content = table.to_csv(index=False).encode()
        page.app.file_uploader[1].set_value(("second.csv", content, "text/csv")).run()
        assert words in page.texts(kind, "error", "warning", "success")
    assert page.plan == before


def test_bad_limits_stay_editable(page):
    modelled(page)
    page.set("Lower limit", 500.0)
    assert "The lower limit must be below the upper one" in page.texts("error")
    page.set("Upper limit", 600.0)
    assert 'would clip all of "pay"' in page.texts("error")
    page.click("Use the default limits")
    assert page.has_verdict


def test_a_sheet_and_a_decimal_mark_are_asked_for(page):
    file = io.BytesIO()
    with pd.ExcelWriter(file) as book:
        TABLE.to_excel(book, sheet_name="Men", index=False)
        TABLE[:100].to_excel(book, sheet_name="Women", index=False)
    page.upload(file.getvalue(), "t.xlsx")
    assert "Choose a sheet" in page.texts("error")
    page.set("Sheet", "Women")
    assert "100 rows and 4 columns" in page.texts("caption")
    page.upload(b"a;b\n1.234;1\n2.500;2\n")
    assert '"1.234" in "a" is either' in page.texts("error")
    page.set("Decimal mark", ",")
    assert page.app.dataframe[0].value["Range or categories"][0] == "1234 to 2500"


def test_a_correction_that_fails_can_be_undone(page):
    page.upload(TABLE.assign(age=TABLE.age.astype(str).mask(TABLE.index < 7, "refused")))
    page.set("Column", "region")
    page.set("Its type", "number")
    assert '"region" can\'t be a number' in page.texts("error")
    page.set("Its type", "Work it out")
    page.click("Declare missing")
    age = page.app.dataframe[0].value.iloc[1]
    assert (age["Type"], age["Missing"]) == ("number", 7)


def test_a_corrected_file_keeps_the_settings_and_an_unrelated_one_starts_afresh(page):
    modelled(page)
    page.set("Confidential records, n", 5000)
    page.upload(TABLE[:200], "mended.csv")
    assert (page.plan["n"], page.plan["data"]["file"]) == (5000, "mended.csv")
    assert "uses 200 rows" in page.texts("caption")
    page.upload(TABLE.add_prefix("other "), "other.csv")
    assert "n" not in page.plan
    assert page.plan["data"]["formula"] == ""


def test_a_look_at_another_plan_loses_nothing(page):
    modelled(page)
    page.set("Confidential records, n", 5000)
    own = page.plan
    page.app.file_uploader[0].set_value(None).run()
    page.click("Try an example table")
    assert "uses 15,992 rows" in page.texts("caption")
    page.upload(TABLE)
    assert page.plan == own


def test_a_category_too_rare_for_n_is_named(page):
    page.upload(TABLE.assign(region=TABLE.region.mask(TABLE.index == 0, "island")))
    page.set(FORMULA, "pay ~ age + region")
    page.set("Confidential records, n", 100)
    assert "too rare for this n: region[island]" in page.texts("markdown")


def test_the_pickers_go_beyond_least_squares(page):
    page.upload(TABLE.assign(firm=TABLE.index // 4, tenure=TABLE.age // 3 + TABLE.grade))
    page.change({"simulation.runs": 20})
    page.set(FORMULA, "reg pay age [aw=grade], level(90)")
    assert page.widget("Weights").value == "grade"
    page.set("Standard errors", ("clustered", ("firm",)))
    page.set("Absorbed effects", [("region",)])
    page.set("Endogenous predictors", ["age"])
    assert "unidentified" in page.texts("error")
    page.set("Instruments", ["tenure"])
    page.set("Privacy unit", "firm")
    page.set("Most rows that a unit counts for", 3.0)
    data = page.plan["data"]
    assert data["formula"] == (
        "feols(pay ~ 1 | region | age ~ tenure, cluster = ~firm, weights = ~grade)"
    )
    assert (data["unit"], data["unit_rows"], page.plan["privacy"]["confidence"]) == ("firm", 3, 0.9)
    assert page.widget("Kind of model").disabled
    assert page.has_verdict


def test_the_pickers_are_off_where_they_would_lose_a_line(page):
    modelled(page, "reg pay age grade\nlincom age - grade")
    assert page.widget("Outcome").disabled
    assert "the lines after this model" in page.texts("caption")


def test_the_mechanism_follows_the_model_and_comes_back(page):
    modelled(page, "grade ~ age")
    page.change({"privacy.mechanism": "gaussian"})
    page.set("Kind of model", "poisson")
    assert page.plan["data"]["formula"] == "glm(grade ~ age, family = poisson)"
    assert page.plan["privacy"]["mechanism"] != "gaussian"
    assert "The mechanism is now" in page.texts("markdown", "warning", "info")
    assert page.has_verdict
    page.set("Kind of model", "linear")
    assert page.plan["privacy"]["mechanism"] == "gaussian"


def test_newton_steps_ask_how_faithful_the_file_is_and_for_no_limits(page):
    def labels():
        return {getattr(each, "label", None) for each in page.app.main}

    fidelity = "Faithfulness of the synthetic file (%)"
    bounds = {"Upper limit", "Most rows that a unit counts for"}
    modelled(page, "grade ~ age")
    page.set("Upper limit", 9)
    assert bounds <= labels() and fidelity not in labels()
    page.set("Kind of model", "poisson")
    page.set(fidelity, 40)
    assert page.plan["privacy"]["fidelity"] == 0.4
    assert not bounds & labels()
    assert "limits" not in page.texts("markdown", "warning", "info", "success", "error")
