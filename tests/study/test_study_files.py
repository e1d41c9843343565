import re
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpplan
from dpplan import InputError, Plan
from dpplan.cli import main
from dpplan.plan.link import from_link, to_link
from dpplan.study import StudyPlan, run_study
from dpplan.study.catalogue import exhibits_of
from tests.study.helpers import EXAMPLES, NoisyOLS, built_in, small_study, study

ONE_CHART = [{"y": "ess", "x": "epsilon"}]


def from_toml(text):
    return Plan.from_toml(f'kind = "study"\n{text}')


def test_a_cell_has_the_numbers_of_its_plan_run_alone():
    plan = study({"privacy.epsilon": [1, 5], "n": [5e4, 2e5]}, cases={"skewed": {"skew": 3}})
    summary = run_study(plan, workers=1).summary
    assert list(summary.columns[:3]) == ["case", "epsilon", "n"]
    assert len(summary) == 4 * 6
    alone = plan.base.with_changes({"privacy.epsilon": 1, "n": 200_000, "scenario.skew": 3})
    expected = dpplan.simulate(alone).summary
    cell = summary.query("epsilon == 1 and n == 200000").reset_index()
    pd.testing.assert_frame_equal(cell[expected.columns], expected, check_exact=True)


def test_a_key_may_be_short_dotted_quoted_or_a_section():
    spellings = [
        "[sweep]\nepsilon = [1, 5]",
        "[sweep]\nprivacy.epsilon = [1, 5]",
        '[sweep]\n"privacy.epsilon" = [1, 5]',
        "[sweep.privacy]\nepsilon = [1, 5]",
    ]
    assert len({from_toml(text).to_toml() for text in spellings}) == 1


@pytest.mark.parametrize("path", ["study.toml", "adassp/study.toml"])
def test_the_examples_survive_saving_and_links(path):
    plan = Plan.load(EXAMPLES / path)
    assert Plan.from_toml(plan.to_toml()).to_dict() == plan.to_dict()
    assert from_link(to_link(plan)).to_dict() == plan.to_dict()


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from([0.5, 1, 1.0, 5]), min_size=1, max_size=4),
    st.lists(st.sampled_from(["local", "group", "public"]), min_size=1, max_size=3),
)
def test_the_cells_are_every_distinct_combination(epsilons, bounds):
    plan = study({"epsilon": epsilons, "bounds": bounds})
    cells = [(c.plan.privacy.epsilon, c.plan.privacy.bounds) for c in plan.grid.cells(plan.base)]
    assert sorted(cells) == sorted({(e, b) for e in epsilons for b in bounds})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs values to sweep"),
        ("[sweep]\nprivacy.epsilom = [1]", 'Did you mean "epsilon"'),
        ("[sweep]\nepsilon = [1, -5]", "privacy.epsilon = -5 is not allowed"),
        ("[sweep]\nepsilon = 5", "a list in square brackets"),
        ("[sweep]\nepsilon = []", "has no values"),
        ("[sweep]\nprivacy = [{epsilon = 1}]", r"\[cases.NAME\]"),
        ("[sweep]\nepsilon = [1]\nprivacy.epsilon = [2]", "privacy.epsilon is given twice"),
        ("[base]\nn = 3\n[sweep]\nepsilon = [1]", "base has a fault. n = 3"),
        ("[sweep]\nsnr = [1]\n[cases.a]\nsnr = 2", "is swept"),
        ("[cases.a]\nsnr = -2", 'The case "a" has a fault'),
        ('[sweep]\nsnr = [1]\n[[charts]]\ny = "ess"\nx = "n"', "doesn't sweep"),
        ('builtin = "paper"\n[sweep]\nsnr = [1]', "has its own grid"),
        ('builtin = "paper"\n[base]\nn = 500', "has its own grid"),
        ('builtin = "paper"\nexhibits = ["figure-13"]', "has no exhibit"),
        ('[base]\nfocus = ["x2"]\n[sweep]\nomit_x2 = [false, true]', "x2"),
        ('[sweep]\nsnr = [1]\n[[charts]]\ny = "ess"\nx = "snr"\nterm = "x9"', "x9"),
        ('[base.simulation]\nengine = "rows"\n[sweep]\nn = [100, 1e8]', "too large for the rows"),
        ("[base.simulation]\nruns = 20000\n[sweep]\nextra_predictors = [0, 50]", "too many"),
    ],
)
def test_a_faulty_study_is_refused_before_any_cell_runs(text, cause):
    shares = []
    with pytest.raises(InputError, match=cause):
        run_study(from_toml(text), workers=1, progress=shares.append)
    assert not shares


def test_a_grid_past_the_limit_is_refused_without_being_listed():
    many = list(range(1, 101))
    with pytest.raises(InputError, match=r"1,000,000,000,000 cells, and the most allowed is 5,000"):
        study(dict.fromkeys(["epsilon", "snr", "seed", "skew", "bounds_epsilon", "n"], many))


def test_a_plugins_cells_count_towards_the_limit(tmp_path):
    plan = study({"epsilon": list(range(1, 101)), "seed": list(range(26))})
    with pytest.raises(InputError, match="5,200 cells"):
        run_study(plan, plugins=[NoisyOLS], output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_study_on_a_table_resumes_only_while_the_table_is_the_same(tmp_path):
    (tmp_path / "study.toml").write_text(
        'kind = "study"\n[base]\nn = 5000\nsimulation.runs = 20\n'
        '[base.data]\nfile = "rows.csv"\nformula = "y ~ x"\n'
        '[sweep]\nprivacy.limits.y = [[0, 50], [0, 500]]\n[[charts]]\ny = "ess"\n'
        'x = "privacy.limits.y"'
    )

    def run(slope):
        rows = pd.DataFrame({"x": [1, 1, 2, 2, 3, 3] * 20, "error": [-1, 1] * 60})
        rows.assign(y=5 + slope * rows["x"] + rows["error"]).to_csv(tmp_path / "rows.csv")
        return run_study(Plan.load(tmp_path / "study.toml"), workers=1, output=tmp_path / "out")

    results = [run(2), run(2), run(3)]
    assert [each.resumed for each in results] == [0, 2, 0]
    assert results[2].summary.query("term == 'x'")["truth"].tolist() == pytest.approx([3, 3])


def test_the_command_writes_a_summary_figures_and_a_report(tmp_path, capsys):
    name = "=<b>1</b>"
    small_study(cases={name: {}}, charts=ONE_CHART).save(tmp_path / "study.toml")
    command = ["study", str(tmp_path / "study.toml"), "-o", str(tmp_path), "--workers", "1"]
    assert main(command) == 0
    assert "2 cells" in capsys.readouterr().out
    first = (tmp_path / "summary.csv").read_bytes()
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert {"epsilon", "term", "ess", "ess_se", "coverage", "verdict"} <= set(summary)
    assert set(summary["case"]) == {f"'{name}"}
    (figure,) = (tmp_path / "figures").iterdir()
    assert "<svg" in figure.read_text(encoding="utf-8")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "=&lt;b&gt;1" in report
    assert name not in report

    (tmp_path / "figures" / "mine.svg").write_text("mine")
    assert main(command) == 0
    assert "2 cells were already done" in capsys.readouterr().err
    assert (tmp_path / "summary.csv").read_bytes() == first
    assert (tmp_path / "figures" / "mine.svg").read_text() == "mine"


def test_a_built_in_study_writes_published_beside_ours(tmp_path):
    run_study(built_in("slides", "epsilon", runs=20), workers=1, output=tmp_path)
    published = pd.read_csv(tmp_path / "published.csv")
    assert published.query("metric == 'ess'")["published"].iloc[0] == 16_483
    assert "16,483" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_study_never_replaces_files_that_it_didnt_write(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match=r"already holds summary\.csv"):
        run_study(small_study(), output=tmp_path)
    with pytest.raises(InputError, match="Can't write to"):
        run_study(small_study(), output=tmp_path / "summary.csv")
    assert (tmp_path / "summary.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["papr"], 'Did you mean "paper"'),
        ([str(EXAMPLES / "job-training.toml")], "a study plan is needed"),
        (["slides", "--workers", "0"], "workers = 0"),
        (["slides", "--workers", "2", "--scheduler", "unused"], "not both"),
    ],
)
def test_the_command_refuses_in_one_line(words, cause, tmp_path, capsys):
    assert main(["study", *words, "-o", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_scripts_own_mechanism_resumes_until_its_code_changes(tmp_path):
    script = """
from dpplan.support.cache import ResultCache
from dpplan.study import Estimates, StudyPlan, run_study

WIDTH = 1

class Flat:
    def fit(self, x, y, bounds, budget, rng):
        return Estimates([0] * 6, [-WIDTH] * 6, [WIDTH] * 6)

def resumed():
    plan = StudyPlan.from_dict({"base": {"simulation": {"runs": 20}}, "sweep": {"n": [100]}})
    print(run_study(plan, plugins=[Flat], workers=1, cache=ResultCache("store")).resumed)

resumed()
WIDTH = 2
resumed()
"""
    (tmp_path / "script.py").write_text(script)
    outputs = [
        subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True).split()
        for _ in range(2)
    ]
    assert outputs == [["0", "1"], ["2", "2"]]


def test_a_study_plan_is_simulated_like_any_other():
    plan = StudyPlan.from_toml(small_study().to_toml())
    assert dpplan.simulate(plan).summary["epsilon"].unique().tolist() == [5, 50]


def test_the_manuals_examples_work():
    manual = (EXAMPLES.parent / "docs" / "studies.md").read_text(encoding="utf-8")
    files = re.findall(r'```toml\n(kind = "study".*?)```', manual, re.DOTALL)
    own, chosen, units = map(Plan.from_toml, files)
    assert units.run().cell_count == 6
    assert len(own.grid.cells(own.base)) == 12
    assert [exhibit.name for exhibit in exhibits_of(chosen)] == ["table-2", "figure-5"]
