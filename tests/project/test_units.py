"""Projects of models beyond OLS, and whom their guarantee protects."""

import re

import dp_accounting
import numpy as np
import pandas as pd
import pytest

from dpplan.plan import Plan
from dpplan.project import editing
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import result_document
from dpplan.project.workbench import Workbench
from dpplan.support.errors import InputError

PANEL = "xtset id year\nxtreg re trained i.year, fe vce(cluster id)"
PERSON = 'all the rows with one value of "id" (one person, if it identifies people)'
COUNTS = {"name": "counts", "table": {"cells": 4}}


def item(name, formula=PANEL, data=None, mechanism=None, **more):
    plan = {
        "kind": "regression",
        "n": 30_000,
        "data": {"example": "nsw-panel", "formula": formula, **(data or {})},
        "privacy": {"mechanism": mechanism} if mechanism else {},
        "simulation": {"runs": 50},
    }
    return {"name": name, "plan": plan, **more}


def project_of(*items, **budget):
    return ProjectPlan.from_dict({"budget": budget, "items": list(items)})


def split_by(*filters, formula="regress re educ", data=None, **more):
    data = {"unit": "id"} if data is None else data
    return project_of(
        *(
            item(where, formula, data | {"where": where}, partition="p", subgroup=where, **more)
            for where in filters
        )
    )


@pytest.mark.parametrize(
    ("formula", "example", "words"),
    [
        (PANEL, "nsw-panel", "fixed effects for id and errors clustered by id"),
        ("reg re78 educ age [pw = age]\nlincom educ - age\ntest educ age", "cps", "weights"),
        ("ivregress 2sls lwage exper (educ = nearc4)", "card", "two-stage least squares"),
        ("logit marr educ\nmargins, dydx(educ)", "nsw", "logit"),
        ("probit marr educ", "nsw", "probit"),
        ("poisson educ marr, robust", "nsw", "robust errors"),
    ],
)
def test_each_model_is_rehearsed_around_its_own_fit_and_reported(formula, example, words):
    project = project_of(item("m", formula, {"example": example}), COUNTS, epsilon=2e5)
    bench, alone = Workbench(), project.items[0].plan.run().term_summary
    rehearsed = bench.rehearse(project, ["m"])
    answers = rehearsed.ledger[0].answers
    assert [answer.term for answer in answers] == list(alone["term"])
    misses = np.array([answer.estimate for answer in answers]) - alone["truth"]
    assert (misses.abs() < 0.1 * alone["se"]).all()
    result = bench.assess(rehearsed)
    assert list(result.summary["epsilon"]) == [1e5, 1e5]
    assert words in repr(result_document(result).blocks)


def test_a_person_is_protected_where_every_item_protects_that_unit():
    stated = item("stated", "regress re educ", {"unit": "id"})
    result = project_of(item("by default"), stated, epsilon=3).run()
    claim = f"differential privacy at ε = 3, for adding or removing {PERSON}."
    assert not result.guarantee.warning
    assert claim in result.describe() and claim in repr(result_document(result).blocks)
    assert list(result.summary["unit"]) == ["id", "id"]


def test_clusters_protect_no_person_if_the_row_is_stated():
    result = project_of(item("rows", data={"unit": "row"}), COUNTS).run()
    assert str(result.guarantee).endswith("at ε = 10, for adding or removing one row.")
    assert "Protects" not in result.table()


def test_mixed_units_guarantee_only_a_row_and_charge_it_twice_for_a_person():
    result = project_of(item("panel", epsilon=3), COUNTS, epsilon=4).run()
    warning, text = result.guarantee.warning, result.guarantee.text
    assert warning in result.describe() and warning in repr(result_document(result).blocks)
    assert f'"panel" would protect {PERSON} at ε = 3;' in text
    assert '"counts" would protect one row at ε = 1.' in text
    assert "only for one row, at ε = 7:" in text
    assert list(result.table()["Protects"]) == ["Each id", "Each row"]


def test_two_units_guarantee_neither_and_gaussian_noise_faces_twice_the_sensitivity():
    items = (item(unit, "regress re marr", {"unit": unit}, "gaussian") for unit in ("id", "age"))
    result = project_of(*items, epsilon=2, delta=1e-6).run()
    sigma = dp_accounting.get_sigma_gaussian(2, 1e-6)
    stated = re.search(r"only for one row, at ε = ([\d.]+) and δ = 1e-06", result.guarantee.text)
    expected = dp_accounting.get_epsilon_gaussian(sigma / 2, 1e-6)
    assert float(stated[1]) == pytest.approx(expected, rel=1e-3)


def test_a_deleted_answer_still_counts_for_the_unit_that_it_protected():
    rehearsed = Workbench().rehearse(project_of(item("panel"), COUNTS), ["panel"])
    saved = Plan.from_toml(editing.remove(rehearsed, "panel").to_toml())
    assert saved.run().guarantee == rehearsed.run().guarantee
    assert "only for one row, at ε = 15:" in saved.run().guarantee.text


def test_beside_mos_gaussian_noise_guarantees_nothing():
    mos = item("mos", "regress re78 educ", {"example": "nsw"}, "mos")
    result = project_of(mos, item("noisy", mechanism="gaussian")).run()
    for text in (result.describe(), repr(result_document(result).blocks)):
        assert '"mos". The total is then bookkeeping, and no guarantee.' in text
        assert "guarantee holds" not in text and "differential privacy" not in text


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("regress re educ", {"unit": "id"}),
        ("regress re educ, cluster(id)", {}),
        ("feols(re ~ educ, cluster = ~id)", {}),
    ],
)
def test_years_share_no_budget_under_a_person(formula, data):
    result = split_by("year == 1974", "year == 1978", formula=formula, data=data).run()
    assert list(result.summary["epsilon"]) == [5, 5]
    assert "one person can have rows in two" in result.describe()
    with pytest.raises(InputError, match='445 values of "id" have rows in both'):
        split_by("year == 1974", "year == 1978", formula=formula, data=data, whole_units=True).run()


@pytest.mark.parametrize(
    "formula", ["xtreg re trained, fe i(id) robust", 'feols(re ~ trained | id, vcov = "cluster")']
)
def test_clusters_that_a_command_only_implies_share_no_budget_either(formula):
    assert not split_by("a", formula=formula, data={}).items[0].costs_only_its_subgroup


def test_subgroups_of_whole_people_share_a_budget_only_on_the_users_word():
    filters = "marr == 0", "marr == 1"
    assert list(split_by(*filters).run().summary["epsilon"]) == [5, 5]
    vouched = split_by(*filters, whole_units=True).run()
    assert list(vouched.summary["epsilon"]) == [10, 10]
    assert "rests on your word" in vouched.describe()


def test_large_clusters_share_a_budget_once_the_row_is_stated():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"re": rng.normal(size=2000), "educ": rng.normal(size=2000)})
    rows = rows.assign(state=rows.index % 20, late=rows.index // 1000)
    for unit, share in ((None, 5), ("row", 10)):
        data = {"example": None, "unit": unit}
        formula = "regress re educ, cluster(state)"
        result = split_by("late == 0", "late == 1", formula=formula, data=data).run(data=rows)
        assert list(result.summary["epsilon"]) == [share, share]
        assert ("clusters can become the privacy unit" in result.describe()) == (unit is None)


def test_a_filter_within_the_model_keeps_subgroups_apart():
    items = (
        item(side, f"regress re educ if year {side} 1975", partition="year", subgroup=side)
        for side in ("<", ">")
    )
    assert list(project_of(*items).run().summary["epsilon"]) == [10, 10]
