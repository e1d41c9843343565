"""Statistics, projects, notes, refusals and the command."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

import dpplan
from dpplan import InputError, Plan
from dpplan.cli import export
from dpplan.exporting.job import export_job
from tests.exporting.running import assert_gives, needs_r, regression, run_in_r, truth_of

EXAMPLES = Path(__file__).parents[2] / "examples"
STATISTICS = {
    "mean": {"column": "log(tenure + 1)"},
    "share": {"column": 'sex == "female"'},
    "codes": {"column": "as.numeric(region)"},
    "count": {"type": "count", "group": "tenure > 5"},
    "rows": {"type": "count"},
    "sd": {"type": "sd", "column": "wage"},
    "difference": {"type": "difference", "column": "wage", "group": "sex == 2"},
    "quantile": {"type": "quantile", "column": "educ", "quantile": 0.3},
    "bins": {"type": "histogram", "column": "tenure", "bins": 4},
    "edges": {"type": "histogram", "column": "age", "edges": [20, 30, 45, 60]},
    "one bin": {"type": "histogram", "column": "tenure", "bins": 1},
    "categories": {"type": "histogram", "column": "region"},
}


def statistic(settings):
    data = {"file": "people.dta", "where": "educ > 7", "missing": [9]}
    return {"kind": "statistic", "data": data, "statistic": settings, "simulation": {"runs": 20}}


def model(formula, **data):
    return {"kind": "regression", "data": {"file": "people.dta", "formula": formula, **data}}


def project(plans, folder, *others, **more):
    items = [*({"name": name, "plan": plan} for name, plan in plans.items()), *others]
    return Plan.from_dict({"kind": "project", "items": items, **more}, folder=folder)


@needs_r
def test_statistics_are_the_files(folder, coded, labelled, tmp_path):
    plans = {name: statistic(settings) for name, settings in STATISTICS.items()}
    script = export_job(project(plans, folder)).script
    tables = coded, labelled, labelled[:1], labelled[:0]
    *outputs, one_row, no_row = run_in_r([(script, table) for table in tables], tmp_path)
    for name, plan in plans.items():
        truth = sorted(dpplan.simulate(Plan.from_dict(plan, folder=folder)).summary.truth)
        for output in outputs:
            rows = output[output.analysis == name].set_index("group")
            found = sorted(rows.value)
            if name == "difference":
                found = [rows.value["in the group"] - rows.value["the rest"]]
            if name == "sd":
                found = list(rows.value * np.sqrt(1 - 1 / rows.n))
            assert found == pytest.approx(truth), name
    assert list(one_row.analysis.unique()) == list(no_row.analysis) == list(plans)
    assert list(outputs[0].query("analysis == 'edges'").group.sort_values()) == [
        *("30 to 45", "45 and over", "under 30")
    ]


@needs_r
def test_no_item_sees_anothers_steps_or_filters(folder, labelled, tmp_path):
    plans = {
        "changed": model(
            "reg wage educ z", steps="gen z = age\nreplace educ = 0 if half\nkeep if kids"
        ),
        "plain": model("reg wage educ", missing=[12]),
        "again": model("reg wage educ z if sex == 1", steps="gen z = tenure"),
    }
    (output,) = run_in_r([(export_job(project(plans, folder)).script, labelled)], tmp_path)
    for name, plan in plans.items():
        truth = truth_of(Plan.from_dict(plan, folder=folder))
        assert_gives(output[output.analysis == name], *truth)


def test_a_project_leaves_out_what_the_server_cannot_do(folder):
    plans = {
        "fine": model("reg wage educ, robust"),
        "2sls": model("ivregress 2sls wage (educ = age)"),
        "ids": model("areg wage educ, absorb(tenure)"),
        "misspelt": model("reg wage eduk"),
        "scenario": {"kind": "regression"},
        "mean": statistic({"column": "wage"}),
    }
    table, lost = (
        {"name": "table", "table": {"cells": 4}},
        {"name": "lost", "not_planned": "Line 7."},
    )
    job = export_job(project(plans, folder, table, lost))
    causes = {
        **{"2sls": "two-stage", "ids": "too many to enter as dummies", "misspelt": "eduk"},
        **{"scenario": "simulated scenario", "table": "table of counts", "lost": "Line 7."},
    }
    assert job.exported == ("fine", "mean")
    assert [name for name, _ in job.left_out] == list(causes)
    head = " ".join(job.script.split("run_analysis <-")[0].replace("#", "").split())
    for name, reason in job.left_out:
        assert causes[name] in reason and f"{name}: {reason}" in head
    assert job.notes[1].startswith('"fine": The command asks for robust')
    assert all(note in head for note in job.notes)


def test_a_rehearsed_item_is_exported_once_unless_it_was_deleted(folder):
    def entry(name, formula, **more):
        return {"batch": 1, "item": {"name": name, "epsilon": 1, "plan": model(formula)}, **more}

    rerun = {"name": "rerun", "rerun_of": "first", "plan": model("reg wage educ")}
    ledger = [entry("first", "reg wage educ"), entry("gone", "reg wage age", deleted=True)]
    job = export_job(project({}, folder, rerun, ledger=ledger))
    assert job.exported == ("first",)
    assert [name for name, _ in job.left_out] == ["gone", "rerun"]


def test_items_on_two_tables_get_a_note(folder):
    other = {"kind": "regression", "data": {"example": "nsw", "formula": "re78 ~ treat"}}
    job = export_job(project({"a": model("reg wage educ"), "b": other}, folder))
    assert "a job runs on one table" in job.notes[-1]


@pytest.mark.parametrize(
    ("formula", "data", "words"),
    [
        ("reg wage educ, cluster(firm)", {}, "asks for clustered standard errors"),
        ("reg wage educ\ntest educ", {}, 'leaves out "test educ"'),
        ("reg wage educ", {"unit": "year"}, "protects single rows"),
        ("areg wage educ, absorb(wave)", {}, "four statistics"),
        ("reg wage educ [fw = copies]", {}, "with all its repeats"),
        ("reg wage educ", {}, "not planned with MOS"),
    ],
)
def test_notes(formula, data, words, people):
    job = export_job(regression(formula, **data), lambda source: people)
    assert any(words in note for note in job.notes)


def test_a_plain_model_planned_with_mos_has_no_note(people):
    plan = regression("reg wage educ").with_changes({"privacy": {"mechanism": "mos"}})
    assert export_job(plan, lambda source: people).notes == ()


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"kind": "regression"}, "simulated scenario"),
        ({"kind": "statistic"}, "described distribution"),
        ({"kind": "project"}, "no item that the server takes"),
        ("instrument", "two-stage least squares"),
        ("panel", "can't absorb effects"),
        ("study", "this is a study plan"),
    ],
)
def test_refusals(plan, cause):
    plan = Plan.load(EXAMPLES / f"{plan}.toml") if isinstance(plan, str) else Plan.from_dict(plan)
    with pytest.raises(InputError, match=cause):
        export_job(plan)


def test_dummies_for_privacy_units_are_refused(people):
    with pytest.raises(InputError, match='"year" is the privacy unit'):
        export_job(regression("wage ~ educ | year", unit="Year"), lambda source: people)


def test_labels_that_are_other_codes_get_a_note(coded, tmp_path):
    labels = {"wave": {1: "0", 2: "1", 3: "2", 4: "3 or more"}}
    coded.to_stata(tmp_path / "waves.dta", write_index=False, value_labels=labels)
    job = export_job(regression("reg wage i.wave", tmp_path, file="waves.dta"))
    assert any("takes the server's file to hold the codes" in note for note in job.notes)
    assert 'read_numbers(conf_data, "wave")' in job.script


def test_a_missing_label_with_no_known_code_gets_a_note(people):
    plan = regression("reg wage region", column_missing={"region": ["abroad", "refused"]})
    notes = [note for note in export_job(plan, lambda source: people).notes if "label" in note]
    assert len(notes) == 1 and '"abroad"' in notes[0]


def test_the_command_writes_the_script_and_says_what_it_holds(tmp_path, capsys):
    plan, output = EXAMPLES / "project.toml", tmp_path / "new" / "job.R"
    export.main(Namespace(plan=plan, output=output))
    job, printed = export_job(Plan.load(plan)), capsys.readouterr().out
    assert output.read_text(encoding="utf-8") == job.script
    assert all(each in printed for each in (*job.exported, *job.left_out[0], *job.notes))


def test_the_command_overwrites_no_plan(tmp_path):
    with pytest.raises(InputError, match=r"End its name with \.R"):
        export.main(Namespace(plan=EXAMPLES / "logit.toml", output=tmp_path / "plan.toml"))


def test_a_job_holds_only_what_the_projects_server_gave_a_share(folder):
    plans = {
        "plain": model("reg wage educ"),
        "absorbing": model("areg wage educ, absorb(region)"),
        "mean": statistic(STATISTICS["mean"]),
        "sd": statistic(STATISTICS["sd"]),
    }
    job = export_job(project(plans, folder, server="urban-v2"))
    assert job.exported == ("plain", "mean")
    assert [reason[:19] for _, reason in job.left_out] == ["It was not planned."] * 2
    assert export_job(project(plans, folder)).exported == tuple(plans)
