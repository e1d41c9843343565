"""dpplan run and dpplan solve, as a script sees them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpplan
from dpplan.cli import main
from tests.regression.plans import real_table

METRICS = [
    "ess",
    "ci_ratio",
    "coverage",
    "ols_coverage",
    "power",
    "ols_power",
    "bias",
    "relative_bias",
    "sign_match",
    "significance_match",
    "meets_error",
    "meets_ci_ratio",
    "meets_all",
    "escaped",
    "repaired",
    "failed",
]


@pytest.fixture
def command(tmp_path, capsys):
    def call(name, plan, *options):
        (tmp_path / "plan.toml").write_text(plan)
        status = main([name, str(tmp_path / "plan.toml"), *options])
        return status, *capsys.readouterr()

    return call


def test_run_prints_the_verdict_and_succeeds_whatever_it_is(command):
    status, output, _ = command("run", "n = 70_000")
    assert status == 0
    assert output.startswith("Intervals invalid.")
    assert "Total ε: 5 + 1 for bounds = 6" in output


def test_a_tables_doubts_and_lost_rows_are_told(command, tmp_path):
    rows = [f"{'yes' if i % 3 else 'no'},{i % 17 if i > 9 else -99}" for i in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["union,school", "no,", *rows]))
    plan = '[data]\nfile = "t.csv"\nformula = "union ~ school"'
    for text in (command("run", plan)[1], command("run", plan, "--csv")[2]):
        assert "1 as incomplete" in text
        assert '"-99" may stand for missing' in text
        assert 'The outcome is 1 where union is "yes"' in text


def test_csv_is_the_summary_and_nothing_else(command):
    table = pd.read_csv(io.StringIO(command("run", "", "--csv")[1]))
    errors = [f"{name}_se" for name in METRICS]
    errors += [f"{own}prediction_coverage{end}" for own in ("", "ols_") for end in ("", "_se")]
    errors += ["se", "private_se", "file_se", "detectable_effect"]
    assert set(table) == {"term", "truth", "total_epsilon", "valid", "passes", *METRICS, *errors}
    pd.testing.assert_frame_equal(table, dpplan.simulate(dpplan.RegressionPlan()).summary)


@pytest.mark.parametrize(
    "words",
    [
        ["run", "[privacy]\nepsilon = 0"],
        ["run", '[data]\nfile = "gone.csv"\nformula = "y ~ x"'],
        ["run", "", "--against", "gone.csv"],
        ["advise", 'kind = "statistic"'],
        ["solve", "", "--for", "delta"],
        ["solve", "", "--for", "effect"],
        ["solve", "", "--for", "n", "--power", "80"],
        ["solve", 'kind = "statistic"', "--for", "n"],
    ],
)
def test_refused_input_is_one_line_and_status_2(command, words):
    status, output, error = command(*words)
    assert (status, output, error.count("\n")) == (2, "", 1)


def test_against_judges_the_request_on_another_file_in_any_format(command, tmp_path):
    whole = real_table("visits")
    whole[::40].to_csv(tmp_path / "small.csv", index=False)
    whole.to_parquet(tmp_path / "whole.parquet")
    plan = 'n = 1_000_000\n[data]\nfile = "small.csv"\nformula = "mdvis ~ disea"\nseparator = ","'
    status, output, notes = command(
        "run", plan, "--against", str(tmp_path / "whole.parquet"), "--csv"
    )
    judged = dpplan.simulate(dpplan.Plan.load(tmp_path / "plan.toml"), against=whole)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), judged.summary)
    assert judged.summary["truth"][1] == pytest.approx(np.polyfit(whole.disea, whole.mdvis, 1)[0])
    assert status == 0 and "20,190 rows are the population" in notes


def test_advise_ranks_remedies_whose_plans_pass_at_the_epsilon_given(command):
    plan = "n = 70_000\n[simulation]\nruns = 100"
    answer = json.loads(command("advise", plan, "--json")[1])
    needs = [each["needed_epsilon"] for each in answer["remedies"] if each["needed_epsilon"]]
    assert not answer["passes"] and needs == sorted(needs)
    best = dpplan.Plan.from_dict(answer["remedies"][0]["plan"])
    rest = needs[0] - (best.privacy.total_epsilon - best.privacy.epsilon)
    assert dpplan.simulate(best.with_changes({"privacy.epsilon": rest})).verdict.passes
    assert f"1. {answer['remedies'][0]['title']}" in command("advise", plan)[1]


def test_a_missing_plan_is_named(capsys):
    assert main(["run", "nowhere.toml"]) == 2
    assert "nowhere.toml" in capsys.readouterr().err


def test_solve_prints_json(command):
    answer = json.loads(command("solve", "", "--for", "epsilon", "--json")[1])
    assert answer["reachable"]
    assert answer["low"] <= answer["value"] <= answer["high"]
    assert answer["total_epsilon"] == pytest.approx(answer["value"] + 1)


def test_unreachable_is_an_answer_and_not_an_error(command):
    status, output, _ = command("solve", "n = 50_000", "--for", "epsilon", "--json")
    answer = json.loads(output)
    assert (status, answer["reachable"], answer["value"]) == (0, False, None)
    assert "bound escapes" in answer["reason"]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "examples").glob("*.toml")), ids=lambda p: p.name
)
def test_every_example_loads(path):
    if path.name == "server.toml":
        plan = dpplan.Plan.from_dict({"server": path.name}, folder=path.parent)
    else:
        plan = dpplan.Plan.load(path)
    assert dpplan.Plan.from_toml(plan.to_toml(), folder=path.parent) == plan
