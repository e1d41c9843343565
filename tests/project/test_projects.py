"""Splitting a budget, judging its items, rehearsing and reporting."""

import io
import math
from pathlib import Path

import dp_accounting
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from causaldata import nsw_mixtape
from pypdf import PdfReader
from scipy import stats

from dpplan.cli import main
from dpplan.display.render import render
from dpplan.plan import Plan
from dpplan.project import editing
from dpplan.project.allocation import allocate
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import project_document, result_document
from dpplan.project.workbench import Workbench
from dpplan.support.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "examples" / "project.toml"
REGRESSION = {"kind": "regression", "simulation": {"runs": 200}}


def table(name, needs=1.0, **more):
    return {"name": name, "table": {"cells": 12, "error": math.log(20) / needs}, **more}


def statistic(name, plan=None, **more):
    return {"name": name, "plan": {"kind": "statistic", **(plan or {})}, **more}


def project_of(*items, **budget):
    return ProjectPlan.from_dict({"budget": budget, "items": list(items)})


def shares(project):
    return list(project.run().summary["epsilon"])


def test_even_and_weighted_splits_leave_the_reserve():
    items = table("a"), table("b", weight=3)
    assert shares(project_of(*items, epsilon=10, reserve=0.2)) == [4, 4]
    weighted = project_of(*items, epsilon=10, reserve=0.2, split="weight").run()
    assert list(weighted.summary["epsilon"]) == [2, 6]
    assert weighted.remains() == 2


def test_a_lock_redistributes_the_others():
    project = project_of(table("a"), table("b"), table("c"), epsilon=9)
    assert shares(editing.edit(project, "b", {"epsilon": 5})) == [2, 5, 2]


def test_targets_take_what_they_need_or_are_cut_in_proportion():
    items = table("a", needs=1), table("b", needs=3)
    roomy = project_of(*items, epsilon=10, split="target").run()
    assert (list(roomy.summary["epsilon"]), roomy.remains()) == ([1, 3], 6)
    tight = project_of(*items, epsilon=2, split="target").run()
    assert list(tight.summary["epsilon"]) == [0.5, 1.5]
    assert (tight.verdict.passes, tight.smallest_total) == (False, 4)


def test_private_bounds_are_paid_before_the_split():
    project = project_of({"name": "r", "plan": REGRESSION}, table("t"), epsilon=5)
    assert allocate(project, {}) == {"r": 2, "t": 2}
    assert allocate(project.with_changes({"budget.epsilon": 0.8}), {}) == {"t": 0.8}


def test_disjoint_subgroups_each_get_the_whole_share():
    women = table("w", partition="sex", subgroup="women")
    men = table("m", partition="Sex ", subgroup="men")
    assert shares(project_of(table("all"), women, men, epsilon=2)) == [1, 1, 1]
    assert shares(project_of(women, women | {"name": "w2", "subgroup": "Women"})) == [5, 5]


def test_subgroups_that_share_rows_are_refused():
    def mean(name, where):
        plan = {"data": {"example": "nsw", "where": where}, "statistic": {"column": "re78"}}
        return statistic(name, plan, partition="age", subgroup=name)

    assert shares(project_of(mean("young", "age < 25"), mean("old", "age >= 25"))) == [10, 10]
    with pytest.raises(InputError, match="rows are in both"):
        project_of(mean("young", "age <= 25"), mean("old", "age >= 25")).run()


def subgroups_of(folder, one, other):
    items = [
        statistic(
            name, {"data": data, "statistic": {"column": "x"}}, partition="sex", subgroup=name
        )
        for name, data in (("women", one), ("men", other))
    ]
    return ProjectPlan.from_dict({"items": items}, folder=folder)


@pytest.mark.parametrize(
    "other",
    [
        {"file": "./t.csv"},
        {"file": "inner/../t.csv"},
        {"file": "inner/copy.csv"},
        {"file": "inner/copy.csv", "missing": [7], "types": {"y": "category"}},
    ],
)
def test_an_overlap_is_found_however_the_table_is_named(tmp_path, other):
    (tmp_path / "inner").mkdir()
    for name in ("t.csv", "inner/copy.csv"):
        pd.DataFrame({"x": range(100), "y": 1}).to_csv(tmp_path / name, index=False)
    with pytest.raises(InputError, match="100 rows are in both"):
        subgroups_of(tmp_path, {"file": "t.csv"}, other).run()


def test_subgroups_in_different_tables_of_one_shape_are_disjoint(tmp_path):
    for name, start in (("w.csv", 0), ("m.csv", 1)):
        pd.DataFrame({"y": 1, "x": range(start, start + 100)}).to_csv(tmp_path / name, index=False)
    assert shares(subgroups_of(tmp_path, {"file": "w.csv"}, {"file": "m.csv"})) == [10, 10]


def test_subgroups_that_read_one_table_to_different_lengths_are_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,1\nx,y\n" + "1,2\n3,4\n" * 50)
    with pytest.raises(InputError, match="different numbers of rows"):
        subgroups_of(tmp_path, {"file": "t.csv"}, {"file": "./t.csv", "header_row": 3}).run()


@pytest.mark.parametrize(
    ("rerun", "remains", "note"),
    [
        (None, 0.5, "is held back for reruns or later analysts. What remains includes it."),
        (0.2, 0.3, "Of that, 0.2 is now spent or allocated, and 0.3 remains."),
        (0.5, 0, "All of it is now spent or allocated."),
    ],
)
def test_the_note_on_the_reserve_agrees_with_what_remains(rerun, remains, note):
    project = Workbench().rehearse(project_of(table("a"), epsilon=1, reserve=0.5), ["a"])
    result = (editing.rerun(project, "a", rerun) if rerun else project).run()
    assert result.remains() == pytest.approx(remains)
    assert any(each.endswith(note) for each in result.notes)


def test_bounds_that_do_not_fit_leave_the_rest_to_be_shared():
    items = table("a"), table("hopeless"), {"name": "r", "plan": REGRESSION}
    project = project_of(*items, epsilon=0.9, split="target")
    given = allocate(project, {"a": 0.1, "hopeless": None, "r": 2})
    assert given == pytest.approx({"a": 0.1, "hopeless": 0.8})


@pytest.mark.parametrize(
    ("item", "budget", "cause"),
    [
        (table("b"), {"epsilon": 1}, "Nothing is left"),
        ({"name": "b", "plan": REGRESSION}, {"epsilon": 1.5}, "its bounds, which alone cost ε = 1"),
        (table("b"), {"epsilon": 2, "reserve": 0.5}, "What remains is held back"),
        (table("b"), {"epsilon": 2.5, "submission_epsilon": 1}, "another batch's fee"),
        (table("b"), {"epsilon": 5, "release_epsilon": 1}, "release budget has no room"),
    ],
)
def test_an_item_with_no_budget_is_told_the_cause(item, budget, cause):
    spent = Workbench().rehearse(project_of(table("a", epsilon=1), **budget), ["a"])
    verdict = editing.add(spent, [item]).run().lines[1].verdict
    assert verdict.label == "No budget." and cause in verdict.text


def test_the_readers_notes_reach_the_terminal_and_the_report_once(tmp_path):
    rows = pd.DataFrame({"x": [-99, *range(1, 200)], "y": [-9, *[1, 2, 5] * 66, 4]})
    rows.to_csv(tmp_path / "t.csv", index=False)
    mean = {"data": {"file": "t.csv"}, "statistic": {"column": "x"}}
    regression = REGRESSION | {"data": {"file": "t.csv", "formula": "y ~ x"}}
    items = [statistic("a", mean), statistic("b", mean), {"name": "r", "plan": regression}]
    result = ProjectPlan.from_dict({"items": items}, folder=tmp_path).run()
    for text in (result.describe(), repr(result_document(result).blocks)):
        assert text.count('t.csv: In "x", "-99" may stand for missing') == 1
        assert text.count('t.csv: In "y", "-9" may stand for missing') == 1


def test_gaussian_items_share_the_budget_by_exact_composition():
    plan = {"privacy": {"mechanism": "gaussian", "delta": 0.5}}
    project = project_of(*(statistic(name, plan) for name in "abcd"), epsilon=2, delta=1e-6)
    result = project.run()
    sigma = dp_accounting.get_sigma_gaussian(result.lines[0].epsilon, 1e-6)
    assert dp_accounting.get_epsilon_gaussian(sigma / 2, 1e-6) == pytest.approx(2)
    # The item is judged at the project's δ, and not at its own.
    changes = {"privacy.epsilon": result.lines[0].epsilon, "privacy.delta": 1e-6}
    assert result.lines[0].verdict == project.items[0].plan.with_changes(changes).run().verdict


def test_shares_are_held_to_the_release_budget():
    assert shares(project_of(table("a"), table("b"), epsilon=100, release_epsilon=3)) == [1.5, 1.5]


def test_everything_passes_at_the_smallest_total_and_not_well_below_it():
    gaussian = statistic("g", {"privacy": {"mechanism": "gaussian"}})
    items = {"name": "r", "plan": REGRESSION}, statistic("m"), gaussian, table("t", epsilon=0.1)
    bench = Workbench()
    first = bench.assess(project_of(*items, epsilon=2, reserve=0.1))
    assert not first.verdict.passes
    enough = first.at_smallest_total()
    assert bench.assess(enough).verdict.passes
    less = enough.with_changes({"budget.epsilon": 0.98 * first.smallest_total})
    assert not bench.assess(less).verdict.passes


def test_an_item_that_no_epsilon_satisfies_is_named_and_starves_nobody():
    clipped = statistic("clipped", {"statistic": {"range": [0, 20_000]}})
    result = project_of(clipped, table("t", needs=2), epsilon=3, split="target").run()
    assert list(result.summary["epsilon"]) == [1, 2]
    assert result.smallest_total is None
    assert 'No total is enough for "clipped"' in result.verdict.text
    assert "Widen the range" in result.describe()


def test_an_item_that_is_not_formally_private_voids_the_guarantee():
    local = {"name": "r", "plan": REGRESSION | {"privacy": {"bounds": "local"}}}
    assert 'Not formally private: "r"' in project_of(local).run().describe()


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (statistic("m", {"statistic": {"method": "known-n"}}), "Use the noisy-n method"),
        (statistic("m", {"privacy": {"epsilom": 1}}), '"m" has a fault.*Did you mean "epsilon"'),
        (statistic("m", {"data": {"example": "nsw"}, "statistic": {"column": "x"}}), "no column"),
        (statistic("m", {"data": {"file": "t.csv"}, "statistic": {"column": "x"}}), "not opened"),
        ({"name": "m", "plan": {"kind": "project"}}, "needs a plan with kind"),
        ({"name": "m"}, "either a plan or a table"),
        (table("m", subgroup="women"), "both a partition and a subgroup"),
        (table("m", rerun_of="other"), "not in the ledger"),
        (table("first"), "Two items are named"),
    ],
)
def test_refusals_name_the_item_and_the_cause(item, message):
    with pytest.raises(InputError, match=message):
        project_of(table("first"), item).run()


def test_rehearsed_noise_has_the_scale_of_the_share_and_is_fresh_each_time():
    count = {"statistic": {"type": "count"}, "distribution": {"group_share": 1}, "n": 1000}
    project = project_of(*(statistic(f"{i}", count) for i in range(150)), epsilon=15)
    after = Workbench().rehearse(project, [item.name for item in project.items])
    noise = [entry.answers[0].estimate - 1000 for entry in after.ledger]
    assert stats.kstest(noise, stats.laplace(0, 10).cdf).pvalue > 1e-3
    assert after.spent == pytest.approx(15)


def on_nsw(name, **settings):
    plan = {"data": {"example": "nsw"}, "statistic": {"column": "re78", **settings}}
    return statistic(name, plan)


def test_a_rehearsal_with_hardly_any_noise_gives_the_tables_own_answers():
    rows = nsw_mixtape.load_pandas().data.astype({"re78": float})
    regression = REGRESSION | {"data": {"example": "nsw", "formula": "re78 ~ treat + educ"}}
    expected = {
        "mean": [rows.re78.mean()],
        "sd": [rows.re78.std(ddof=0)],
        "difference": [rows.groupby("treat").re78.mean().diff().iloc[1]],
        "count": [185],
        "histogram": [(rows.re78 < 5000).sum(), (rows.re78 >= 5000).sum()],
        "quantile": [round(rows.re78.median() / 50) * 50],
    }
    keys = {
        "difference": {"group": "treat == 1"},
        "count": {"group": "treat == 1", "column": ""},
        "histogram": {"edges": [0, 5000, 70_000]},
    }
    items = [on_nsw(kind, type=kind, **keys.get(kind, {})) for kind in expected]
    expected["ols"] = list(smf.ols("re78 ~ treat + educ", rows).fit().params)
    project = project_of(*items, {"name": "ols", "plan": regression}, epsilon=1e6)
    for entry in Workbench().rehearse(project, list(expected)).ledger:
        estimates = [answer.estimate for answer in entry.answers]
        allowed = 10 if entry.item.name == "ols" else 0.1
        assert estimates == pytest.approx(expected[entry.item.name], abs=allowed)


def test_a_rehearsed_item_that_fails_still_shows_what_a_rerun_needs():
    spent = Workbench().rehearse(project_of(table("a", needs=3), epsilon=4, reserve=0.75), ["a"])
    assert list(spent.run().table().iloc[0]) == ["a", "Rehearsed", "1", "3", "Too noisy"]
    assert editing.rerun(spent, "a", 3).run().verdict.passes


def test_what_rounding_leaves_over_funds_nothing():
    spent = Workbench().rehearse(project_of(*map(table, "abc"), epsilon=1000), "abc")
    assert editing.add(spent, [table("d")]).run().lines[-1].verdict.label == "No budget."


def test_rehearsing_with_nothing_left_is_refused():
    spent = Workbench().rehearse(project_of(table("a"), epsilon=1), ["a"])
    project = editing.add(spent, [table("b")])
    assert project.run().lines[1].verdict.label == "No budget."
    with pytest.raises(InputError, match='overspend: no budget is left for "b"'):
        Workbench().rehearse(project, ["b"])


def test_a_project_on_a_file_is_rehearsed_saved_and_run_again(tmp_path, capsys):
    pd.DataFrame({"x": range(1000)}).to_csv(tmp_path / "t.csv", index=False)
    mean = statistic("=mean", {"data": {"file": "t.csv"}, "statistic": {"column": "x"}})
    path = tmp_path / "project.toml"
    project_of(mean, {"name": "r", "plan": REGRESSION}, table("t"), epsilon=16).save(path)
    rehearsed = Workbench().rehearse(Plan.load(path), ["=mean", "r"])
    assert rehearsed == Workbench().rehearse(Plan.load(path), ["=mean", "r"])
    assert rehearsed.ledger[0].answers[0].estimate == pytest.approx(499.5, abs=40)
    assert [answer.term for answer in rehearsed.ledger[1].answers][:2] == ["Intercept", "x1"]
    rehearsed.save(path)
    assert Plan.load(path) == rehearsed

    assert main(["run", str(path), "--csv"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(printed["name"]) == ["'=mean", "r", "t"]
    assert list(printed["status"]) == ["rehearsed", "rehearsed", "planned"]
    assert list(printed["total_epsilon"]) == [5, 6, 5]


def test_the_example_passes_and_exports_as_one_report():
    project = Workbench().rehearse(Plan.load(EXAMPLE), ["Median earnings"])
    pdf = PdfReader(io.BytesIO(render(project_document(project), "pdf")))
    text = " ".join(" ".join(page.extract_text() for page in pdf.pages).split())
    assert "Everything passes" in text
    assert "not a way to publish confidential data" in text
    assert all(item.name in text for item in project.all_items)
