"""A study's folder holds the results of one run, and whatever its owner put there."""

import pytest

from dpplan import InputError
from dpplan.study import run_study
from dpplan.study.output import write_files
from tests.study.helpers import built_in, small_study
from tests.test_saving import contents, file_size_limit

OWN_FILES = {"notes.txt": b"mine", "figures/mine.svg": b"mine too"}


def run(folder, metric, epsilons):
    plan = small_study({"epsilon": epsilons}, charts=[{"y": metric, "x": "epsilon"}])
    return run_study(plan, workers=1, output=folder)


def results_in(folder):
    return {name: each for name, each in contents(folder).items() if "cache.db" not in name}


@pytest.fixture
def used(tmp_path):
    folder = tmp_path / "used"
    run(folder, "ess", [5, 50])
    for name, content in OWN_FILES.items():
        (folder / name).write_bytes(content)
    return folder


def test_a_full_disk_leaves_the_old_results_and_the_study_resumes(used, tmp_path):
    before, fresh = results_in(used), tmp_path / "fresh"
    result = run(fresh, "power", [1, 5, 50])
    room = (fresh / "report.html").stat().st_size - 1  # enough for every other file
    with file_size_limit(room), pytest.raises(InputError, match=r"report\.html: File too large"):
        write_files(result, used)
    assert results_in(used) == before
    assert run(used, "power", [1, 5, 50]).resumed == 2
    assert results_in(used) == results_in(fresh) | OWN_FILES


def test_a_folder_in_the_reports_place_changes_nothing(used):
    (used / "report.html").unlink()
    (used / "report.html").mkdir()
    before = results_in(used)
    with pytest.raises(InputError, match=r"Can't write to .*report\.html"):
        run(used, "power", [1, 5])
    assert results_in(used) == before


def test_published_figures_are_removed_only_if_a_study_wrote_them(tmp_path):
    published = tmp_path / "published.csv"
    run_study(built_in("slides", "epsilon", runs=20), workers=1, output=tmp_path)
    assert published.exists()
    result = run(tmp_path, "ess", [5, 50])
    assert not published.exists()
    assert len(list((tmp_path / "figures").iterdir())) == 1
    published.write_text("paper,estimate\nmine,1\n")
    write_files(result, tmp_path)
    assert published.read_text() == "paper,estimate\nmine,1\n"
