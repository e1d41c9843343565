"""A script meets rows that the planning table doesn't have: subsets, and the confidential data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from dpplan import InputError
from dpplan.exporting.job import export_job
from tests.exporting.running import estimates, needs_r, regression, run_in_r, script_of

pytestmark = needs_r


def fitted(formula, rows):
    return pytest.approx(list(smf.ols(formula, rows).fit().params))


@pytest.fixture(scope="module")
def outputs(people, coded, labelled, tmp_path_factory):
    def script(formula, frame=people, **data):
        return script_of(regression(formula, **data), frame)

    by_region = script("wage ~ region + educ")
    without_west = people[people.region != "west"]
    without_west = without_west.assign(region=without_west.region.cat.remove_unused_categories())
    lacks_west = script("wage ~ region + educ", without_west)
    an_empty_cell = people[(people.wave != 3) | (people.half == 0) | (people.flag == "F")]
    women = labelled[labelled.flag == "F"]
    jobs = {
        "no reference": (by_region, labelled[labelled.region != "north"]),
        "one level": (by_region, labelled[labelled.region == "east"]),
        "a level less": (by_region, labelled[labelled.region != "south"]),
        "a new label": (lacks_west, labelled),
        "a new code": (lacks_west, coded),
        "a new label in a filter": (
            script("wage ~ educ", without_west, where="region != 1"),
            labelled,
        ),
        "a new label as a number": (script("reg wage region", without_west), labelled),
        "new text": (script("wage ~ sector", people[people.sector != "shop"]), labelled),
        "a new absorbed level": (script("wage ~ educ | wave", people[people.wave < 4]), labelled),
        "a new cell": (script("wage ~ factor(wave) * flag", an_empty_cell), labelled),
        "no longer constant": (script("wage ~ educ + half", people[people.half == 0]), labelled),
        "F alone": (script("wage ~ educ", where='flag == "F" & zip == "01"'), women),
        "a log of 0": (
            script("log(wage) ~ educ"),
            labelled.assign(wage=labelled.wage * labelled.half),
        ),
        "no column": (script("wage ~ educ"), labelled.rename(columns={"educ": "education"})),
        "stray text": (script("wage ~ educ"), labelled.assign(educ="$1,200")),
        "negative weights": (script("reg wage educ [aw = w]"), labelled.assign(w=-1)),
        "an outcome of 2": (script("glm(union ~ age, binomial)"), labelled.assign(union=coded.sex)),
    }
    return dict(zip(jobs, run_in_r(jobs.values(), tmp_path_factory.mktemp("r")), strict=True))


def test_without_its_reference_level_no_dummy_keeps_its_name(outputs, coded):
    for case, rows in (("no reference", coded.region != 1), ("one level", coded.region == 3)):
        found = pd.Series(estimates(outputs[case])).dropna()
        assert [term for term in found.index if "(not identified)" not in term] == ["educ"]
        slope = smf.ols("wage ~ C(region) + educ", coded[rows]).fit().params["educ"]
        assert found["educ"] == pytest.approx(slope)


def test_without_another_level_the_rest_mean_the_same(outputs, coded):
    found = estimates(outputs["a level less"])
    assert np.isnan(found.pop("region[south]"))
    assert list(found) == ["Intercept", "region[east]", "region[west]", "region[refused]", "educ"]
    assert list(found.values()) == fitted("wage ~ C(region) + educ", coded[coded.region != 2])


def test_an_unseen_level_is_left_out_and_does_not_join_the_reference(outputs, coded):
    for case in ("a new label", "a new code"):
        found = list(estimates(outputs[case]).values())
        assert found == fitted("wage ~ C(region) + educ", coded[coded.region != 5])
    assert set(outputs["new text"].n) == {coded.sector.isin(["farm", "Mill"]).sum()}
    assert set(outputs["a new absorbed level"].n) == {(coded.wave < 4).sum()}


def test_the_notes_say_so(people):
    notes = export_job(regression("wage ~ region"), lambda source: people).notes
    assert any("any other level is left out" in note for note in notes)


def test_an_unseen_label_differs_from_every_code_and_has_no_size(outputs, coded):
    assert set(outputs["a new label in a filter"].n) == {(coded.region != 1).sum()}
    assert "stands for no known number" in outputs["a new label as a number"]


def test_a_term_that_only_the_planning_table_cannot_estimate_comes_back(outputs, coded):
    cells = smf.ols("wage ~ C(wave) * flag", coded).fit().params
    assert sorted(estimates(outputs["a new cell"]).values()) == pytest.approx(sorted(cells))
    found = estimates(outputs["no longer constant"])
    assert list(found.values()) == fitted("wage ~ educ + half", coded)


def test_text_that_r_takes_for_false_or_a_number_keeps_its_spelling(outputs, coded):
    assert set(outputs["F alone"].n) == {((coded.flag == "F") & (coded.zip == "01")).sum()}


def test_a_row_with_an_undefined_value_is_left_out(outputs, coded):
    assert set(outputs["a log of 0"].n) == {coded.half.sum()}


def test_data_that_the_command_would_refuse_stop_the_job(outputs):
    assert "no column educ" in outputs["no column"]
    assert "educ holds text" in outputs["stray text"]
    assert "a weight is negative" in outputs["negative weights"]
    assert "can't take" in outputs["an outcome of 2"]


def test_codes_that_r_would_merge_are_refused(people):
    frame = people.assign(zip=people.zip.replace("10", "1"))
    with pytest.raises(InputError, match='read "zip" as numbers'):
        script_of(regression("wage ~ zip"), frame)
