import csv
import hashlib
import io
import platform
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpplan
from dpplan import RegressionPlan, cli
from dpplan.display.charts.screen import to_plotly
from dpplan.display.charts.spec import Axis, Chart, Series
from dpplan.display.document import Picture, Table
from dpplan.display.export import to_csv
from dpplan.display.render import render
from dpplan.regression.report.evidence import curves_table
from dpplan.regression.report.methods import (
    REFERENCES,
    methods_paragraph,
    references_in,
    tolerances_in_words,
)
from dpplan.regression.report.script import reproduction_script
from dpplan.regression.report.sections import evidence_document, regression_document
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import curve
from dpplan.regression.views.charts import curve_chart, plan_mark
from dpplan.regression.views.tables import key_table
from tests.report.conftest import LEVELS, SCHOOLING, TITLE
from tests.report.reading import Html, Pdf

ROOT = Path(__file__).parents[2]
SMALL = RegressionPlan.from_dict({"n": 1000, "simulation": {"runs": 20}})


@pytest.fixture(scope="module")
def pdf(passing):
    return Pdf(render(evidence_document(passing), "pdf"))


def test_page_one_has_the_verdict_the_budget_in_parts_the_table_and_a_chart(passing, pdf):
    assert pdf.says(f"Passes {passing.result.verdict.sentence}", page=1)
    assert pdf.says("Total ε = 9.25: 7.25 for the regression, and 2 to", page=1)
    assert pdf.says(passing.solution.sentence, page=1)
    for row in key_table(passing.result).to_numpy():
        assert pdf.says(" ".join(row), page=1)
    blocks = evidence_document(passing).blocks
    assert pdf.says(next(b for b in blocks if isinstance(b, Picture)).caption, page=1)
    assert pdf.pages[1].startswith("Whatwouldlower")


def test_the_budget_to_request_is_the_least_that_passes_and_not_the_input(passing, pdf):
    least = float(re.search(r"BudgettorequestTotalε=([\d.]+)", pdf.pages[0])[1]) - 2
    assert least < 7.25
    for epsilon, passes in ((least, True), (0.7 * least, False)):
        plan = passing.plan.with_changes({"privacy.epsilon": epsilon})
        assert dpplan.simulate(plan).verdict.passes == passes


def test_page_one_is_an_exact_request_and_the_attached_plan_holds_it_too():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"year": rng.integers(2016, 2020, 400), "kind": ["b", "a"] * 200})
    table["pay"] = rng.normal(1000, 100, 400) + 50 * (table.year - 2016)
    table["rate"] = rng.uniform(0.1, 0.2, 400)
    data = {"formula": "reg pay year rate i.kind if rate < 0.19", "references": {"kind": "b"}}
    privacy = {"limits": {"rate": [0.0123456789, 0.1900001]}, "calibration": "tight"}
    plan = SMALL.with_changes({"scenario": None, "data": data, "privacy": privacy, "n": 10**5})
    plan = plan.with_changes({"effects.year": 40})
    pdf = Pdf(render(regression_document(plan, simulator=Simulator(table)), "pdf"))
    (attached,) = pdf.reader.attachments["plan.toml"]
    limits = RegressionPlan.from_toml(attached).privacy.limits
    assert limits["year"] == (2016, 2019)
    for words in (
        f"Regression {data['formula']}",
        f"400 rows, of which the model uses {(table.rate < 0.19).sum()}",
        "year: 2016 to 2019",
        "rate: 0.0123456789 to 0.1900001",
        "pay: {:g} to {:g}".format(*limits["pay"]),
        "Reference levels kind: b",
        "public bounds, tight calibration and bootstrap intervals at 95%",
        "Assumed effects year = 40",
        "The verdict can't see Outliers",
    ):
        assert pdf.says(words, page=1)
    assert pdf.says("Remedy Centre the variables")
    assert not pdf.says("2,020")


def test_the_report_holds_what_reproduces_it(passing, pdf):
    for words in (f"dpplan {dpplan.__version__}", "100 runs, from seed 5", "At most 5.0%"):
        assert pdf.says(words)
    (attached,) = pdf.reader.attachments["plan.toml"]
    assert RegressionPlan.from_toml(attached) == passing.plan


@pytest.mark.slow
def test_the_script_prints_the_reports_numbers(passing, own, own_plan, pdf):
    """Run as a user would: from another folder, with the table beside it."""
    script = own_plan.with_name("reproduce.py")
    script.write_text(reproduction_script(passing.plan, [own.plan]), encoding="utf-8")
    launch = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    run = subprocess.run(
        [sys.executable, "-c", launch, script], cwd=ROOT, capture_output=True, encoding="utf-8"
    )
    assert run.returncode == 0, run.stderr
    first, _, second = run.stdout.partition(TITLE)
    own_html = Html(render(evidence_document(own), "html"))
    for printed, report, terms in ((first, pdf, 6), (second, own_html, 5)):
        rows = re.findall(r"^.* (?:yes|no) +[✓△✗].*$", printed, re.MULTILINE)
        assert len(rows) == terms
        assert all(map(report.says, rows))
    assert pdf.says(re.search(r"The smallest ε.*", first)[0])


@pytest.mark.slow
def test_the_script_says_which_python_runs_it_and_when_a_version_differs(tmp_path):
    text, script = reproduction_script(SMALL), tmp_path / "reproduce.py"
    assert ".venv/bin/python reproduce.py" in text and platform.python_version() in text
    script.write_text(text.replace(repr(np.__version__), "'1.0'"), encoding="utf-8")
    launch = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    for options, says in (([], "The report used numpy 1.0"), (["-I", "-S"], "has no dpplan")):
        words = [sys.executable, *options, "-c", launch, script]
        assert says in subprocess.run(words, cwd=ROOT, capture_output=True, text=True).stderr


@pytest.mark.parametrize("varies", ["epsilon", "n"])
def test_a_plans_own_point_is_on_its_chart_however_wide_its_intervals(varies):
    privacy = {"epsilon": 0.3, "bounds": "public"}
    plan, simulator = SMALL.with_changes({"n": 100_000, "privacy": privacy}), Simulator()
    result, found = simulator.run(plan), curve(simulator, plan, varies)
    chart = curve_chart(found, "ci_ratio", ["x1"], (plan_mark(found, result),))
    assert 10 < result.summary["ci_ratio"][1] < chart.y.span[1]


@pytest.mark.parametrize("small", [2e-4, 3e-7, 5e-3])
@pytest.mark.parametrize("log", [False, True])
def test_no_axis_writes_a_small_number_with_a_prefix_such_as_micro(small, log):
    series = (Series("a", [1, 2], [small, 9 * small]),)
    axis = to_plotly(Chart("t", Axis("x"), Axis("y", log=log), series)).layout.yaxis
    assert axis.exponentformat in ("none", "e")


def test_a_table_with_long_accented_names_fits_page_one_and_keeps_its_text(own, own_plan):
    pdf = Pdf(render(evidence_document(own), "pdf"))
    assert pdf.says("runs that meet every tolerance.", page=1)
    assert pdf.says(TITLE, page=1)
    for name in (SCHOOLING, f"région[{LEVELS[0]}]", f"région[{LEVELS[1]}]"):
        assert pdf.says(name)
    digest = hashlib.sha256(own_plan.with_name("enquête.csv").read_bytes()).hexdigest()
    assert pdf.says(f"Data fingerprint sha256:{digest}")


def test_csv_files_hold_no_spreadsheet_formula(own):
    curves = curves_table([own.over_epsilon, own.over_n])
    for table in (own.result.summary, own.result.runs, curves):
        terms = {row["term"] for row in csv.DictReader(io.StringIO(to_csv(table)))}
        assert any("=1+1" in term for term in terms)
        assert not any(term.startswith("=") for term in terms)


def test_the_curves_table_agrees_with_the_result_and_hides_invalid_widths(passing):
    table = curves_table([passing.over_epsilon, passing.over_n])
    own = table.query("varies == 'epsilon' and epsilon == 7.25").reset_index()
    pd.testing.assert_series_equal(own["ess"], passing.result.summary["ess"])
    assert not table["valid"].all()
    assert table.loc[~table["valid"], ["ess", "ci_ratio"]].isna().all(axis=None)


def test_an_invalid_plan_gives_its_cause_and_no_width():
    document = regression_document(SMALL.with_changes({"privacy.epsilon": 1}))
    pdf = Pdf(render(document, "pdf"))
    assert pdf.says("Intervals invalid", page=1)
    assert pdf.says("Budget to request None: no ε up to 1,000 passes", page=1)
    assert not pdf.says("work like")
    assert pdf.pages[1].startswith("Whatwouldlower")
    for block in document.blocks:
        if isinstance(block, Table) and "ESS" in block.cells:
            assert set(block.cells["ESS"]) == set(block.cells["CI ratio"]) == {"–"}


def test_pinned_plans_are_compared_under_their_own_letters(passing):
    pin = dpplan.simulate(passing.plan.with_changes({"privacy.epsilon": 2, "solve": None}))
    html = Html(render(evidence_document(replace(passing, pinned=(pin,))), "html"))
    assert html.says("Plan B is the plan of this report")
    assert html.says("ε for the regression 2 ≠ 7.25")


@pytest.mark.parametrize(
    ("privacy", "says", "omits"),
    [
        ({"mechanism": "gaussian", "delta": 1e-9}, "δ = 1e-09", "Laplace"),
        ({"mechanism": "mos", "mos_fraction": 0.5}, "not formally private", "clipped"),
        ({"bounds": "local"}, "which is not private", "further ε"),
        ({"bounds": "dp-adaptive", "epsilon": 0.123456}, "a total of 1.123456", "99.9%"),
        ({"bounds": "public", "interval": "asymptotic"}, "leave out the privacy", "bootstrap"),
    ],
)
def test_the_methods_paragraph_follows_the_plan_and_its_citations_are_listed(privacy, says, omits):
    plan = SMALL.with_changes({"privacy": privacy})
    paragraph = methods_paragraph(dpplan.simulate(plan))
    assert says in paragraph
    assert omits not in paragraph
    cited = set(re.findall(r"(\w+)(?: et al\.| and \w+) \(?(\d{4})", paragraph))
    listed = {
        re.match(r"(\w+),.*?\((\d{4})\)", each).groups()
        for each in references_in(paragraph, plan.privacy)
    }
    assert cited == listed
    assert len(listed) < len(REFERENCES) + len(plan.privacy.references)


def test_a_tolerance_is_given_as_it_was_set_even_at_100_percent():
    plan = RegressionPlan.from_dict({"tolerances": {"sign_mismatch": 1, "assurance": 0.975}})
    assert "each in 97.5% of runs; another sign in at most 100% of runs" in tolerances_in_words(
        plan
    )


def test_a_release_that_is_not_private_says_so_on_page_one():
    plan = SMALL.with_changes({"privacy.mechanism": "mos", "privacy.mos_fraction": 0.5, "n": 2000})
    pdf = Pdf(render(regression_document(plan), "pdf"))
    assert pdf.says("Guarantee None: this release is not formally private", page=1)
    assert pdf.says("False positives")


PLANS = {
    "regression": "[data]\nexample = 'nsw'\nformula = 're78 ~ treat'\n[simulation]\nruns = 20",
    "project": "kind = 'project'\n[[items]]\nname = 'Counts'\ntable = {cells = 4}",
    "study": "kind = 'study'\nbase = {n = 200, simulation.runs = 20}\nsweep.n = [200]",
}


@pytest.mark.parametrize(
    ("kind", "name", "read"),
    [("regression", "a/b.HTML", Html), ("project", "b.pdf", Pdf), ("study", "c.html", Html)],
)
def test_the_command_reports_on_each_kind_in_the_format_named(tmp_path, kind, name, read):
    (tmp_path / "plan.toml").write_text(f"title = 'Étude 7'\n{PLANS[kind]}", encoding="utf-8")
    assert cli.main(["report", str(tmp_path / "plan.toml"), "-o", str(tmp_path / name)]) == 0
    assert read((tmp_path / name).read_bytes()).says("Étude 7")


@pytest.mark.parametrize(
    ("plan", "name", "cause"),
    [
        ("", "report.docx", ".pdf or .html"),
        ("kind = 'variance'", "report.pdf", "this is a variance plan. Use dpplan run"),
        ("focus = ['x9']", "report.pdf", "x9"),
        ("[data]\nfile = 'absent.csv'\nformula = 'y ~ x'", "report.pdf", "absent.csv"),
        (PLANS["project"], "plan.toml/report.html", "Can't write"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_an_earlier_report(tmp_path, capsys, plan, name, cause):
    (tmp_path / "plan.toml").write_text(plan)
    (tmp_path / "report.pdf").write_text("earlier")
    assert cli.main(["report", str(tmp_path / "plan.toml"), "-o", str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "report.pdf").read_text() == "earlier"
