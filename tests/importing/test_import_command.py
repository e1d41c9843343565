"""dpplan import"""

from pathlib import Path

import pytest

from dpplan.cli import main
from dpplan.data.tables.load import fingerprint, load_table
from dpplan.exporting.job import export_job
from dpplan.project.plan import ProjectPlan
from dpplan.project.workbench import run_project

PROFILE = 'name = "Ours"\n[privacy]\nmechanism = "laplace"\n[data]\nfile = "workers.csv"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, numbers):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    numbers.to_csv("data/workers.csv", index=False)
    Path("data/server.toml").write_text(PROFILE)
    lines = "use workers\nsum\ngen lw = ln(wage)\nreg lw educ\negen m = mean(age)\nreg lw m\n"
    Path("main.do").write_text(lines)


def test_it_saves_a_project_that_finds_its_table_and_says_what_it_did(capsys):
    assert main(["import", "main.do", "--data", "data/workers.csv", "-o", "out/p.toml"]) == 0
    project = ProjectPlan.load("out/p.toml")
    data = project.items[0].plan.data
    assert data.file == "../data/workers.csv"
    assert data.fingerprint == fingerprint(Path("data/workers.csv").read_bytes())
    assert len(load_table(data, project.folder)) == 600
    printed = capsys.readouterr().out
    for words in ("Planned (1)", "Line 6: reg lw m", "It depends on line 5", "Line 2: sum"):
        assert words in printed


@pytest.mark.parametrize(("server", "planned"), [("urban-v2", 2), ("paper", 1)])
def test_what_the_server_refuses_is_listed_as_the_project_lists_it(capsys, server, planned):
    lines = ["reg wage educ", "areg wage educ, absorb(age)", "poisson educ age"]
    Path("main.do").write_text("\n".join([*lines, "ivregress 2sls wage (educ = age)"]))
    words = ["--data", "data/workers.csv", "--server", server, "--n", "1e6", "-o", "p.toml"]
    assert main(["import", "main.do", *words]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert f"Planned ({planned})" in printed and f"Not planned ({4 - planned})" in printed
    for line in run_project(ProjectPlan.load("p.toml")).unplanned:
        assert f"Line {line.item.line}: {line.item.command} {line.verdict.text}" in printed


def test_a_model_that_cant_be_run_is_neither_listed_as_planned_nor_exported(capsys):
    Path("main.do").write_text("reg wage educ\nreg wage educ, cluster(female)")
    assert main(["import", "main.do", "--data", "data/workers.csv", "-o", "p.toml"]) == 0
    assert "Not planned (1)" in capsys.readouterr().out
    project = ProjectPlan.load("p.toml")
    (line,), ((name, reason),) = run_project(project).unplanned, export_job(project).left_out
    assert name == line.item.name and "Too few clusters" in reason


def test_a_servers_own_table_and_a_stated_n():
    words = ["import", "main.do", "--server", "data/server.toml", "--n", "1e5", "-o", "out/p.toml"]
    assert main(words) == 0
    project = ProjectPlan.load("out/p.toml")
    data = project.items[0].plan.data
    assert project.server.name == "Ours"
    assert data.file == project.server.data.file == "../data/workers.csv"
    assert data.confidential_rows == 100_000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("main.do --data data/workers.csv -o main.do", "overwrite"),
        ("main.do --data data/workers.csv -o data/../data/workers.csv", "overwrite"),
        ("main.do --server data/server.toml -o data/server.toml", "overwrite"),
        ("main.do --server data/server.toml -o data/workers.csv", "overwrite"),
        ("main.do --data data/workers.csv -o cleaning.do", ".toml"),
        ("main.do --server paper -o p.toml", "--data"),
        ("main.do --data absent.csv -o p.toml", "absent.csv"),
        ("absent.do --data data/workers.csv -o p.toml", "Can't read the do-file"),
        ("main.do --data data/workers.csv --n 0.5 -o p.toml", "0.5"),
    ],
)
def test_a_refusal_changes_no_file(capsys, words, cause):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    assert main(["import", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert contents() == before
