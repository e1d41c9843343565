"""A write happens whole or not at all, and a saved plan that was cut short is never run."""

import errno
import itertools
import os
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplan import InputError, Plan
from dpplan.cli import main
from dpplan.project.example import EXAMPLE_PROJECT
from dpplan.project.workbench import Workbench
from dpplan.support.saving import write_file, write_together

resource = pytest.importorskip("resource")

ROOT = Path(__file__).parents[1]
NOBODY = 65534
OLD = {"first": b"old 1", "dropped": b"old 2", "last": b"old 3"}
NEW = {"first": b"new 1", "added": b"new 2", "last": b"new 3"}


@contextmanager
def file_size_limit(size):
    """A write past `size` fails part way, as on a full disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def fill(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def old_to_new(folder):
    return {folder / name: NEW.get(name) for name in ("first", "dropped", "added", "last")}


def python(code, *words, **options):
    return subprocess.run([sys.executable, "-c", code, *words], cwd=ROOT, **options)


@pytest.fixture(scope="module")
def project():
    return Workbench().rehearse(EXAMPLE_PROJECT, ["Mean income", "Sample counts"])


@pytest.fixture
def unprivileged_folder():
    """Root may write to anything, so it runs the test as another user."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
    finally:
        os.seteuid(user)


def test_a_project_saved_over_itself_on_a_full_disk_keeps_its_ledger(project, tmp_path):
    project.save(path := tmp_path / "project.toml")
    before = contents(tmp_path)
    with file_size_limit(1024), pytest.raises(InputError, match="File too large") as refusal:
        project.with_changes({"title": "Later"}).save(path)
    assert isinstance(refusal.value, OSError)
    assert contents(tmp_path) == before
    reopened = Plan.load(path)
    assert (len(reopened.all_items), len(reopened.ledger)) == (4, 2)


@settings(max_examples=40)
@given(st.none() | st.binary(max_size=30), st.binary(max_size=30), st.integers(0, 30))
def test_a_file_is_wholly_old_or_wholly_new(old, new, room):
    with tempfile.TemporaryDirectory() as name:
        before = {} if old is None else {"file": old}
        folder = fill(Path(name), before)
        if len(new) > room:
            with file_size_limit(room), pytest.raises(InputError, match="Make room"):
                write_file(folder / "file", new)
            assert contents(folder) == before
        else:
            with file_size_limit(room):
                write_file(folder / "file", new)
            assert contents(folder) == {"file": new}


@pytest.mark.parametrize("name", ["report.html", "report.pdf"])
def test_a_report_that_doesnt_fit_leaves_the_old_one(name, tmp_path, capsys):
    before = {"plan.toml": b'kind = "project"\n[[items]]\nname = "a"\ntable.cells = 4', name: b"x"}
    fill(tmp_path, before)
    with file_size_limit(1024):
        status = main(["report", str(tmp_path / "plan.toml"), "-o", str(tmp_path / name)])
    assert status == 2
    assert capsys.readouterr().err.endswith(
        f"dpplan: Can't write to {tmp_path / name}: File too large. Make room, or choose another "
        "place.\n"
    )
    assert contents(tmp_path) == before


def test_a_killed_write_leaves_the_old_file_and_the_next_one_tidies_up(tmp_path):
    kept = {f".dpplan-{os.getpid()}-{'0' * 16}.tmp": b"in use", ".dpplan-notes.tmp": b"mine"}
    fill(tmp_path, {"plan.toml": b"n = 500", **kept})
    code = (
        "import os, sys, dpplan; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "dpplan.Plan.from_toml('').save(sys.argv[1])"
    )
    assert python(code, tmp_path / "plan.toml").returncode == -9
    assert (tmp_path / "plan.toml").read_bytes() == b"n = 500"
    write_file(tmp_path / "plan.toml", b"n = 600")
    assert contents(tmp_path) == {"plan.toml": b"n = 600", **kept}


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_file_keeps_its_mode_and_owner_and_gets_a_new_time(mode, tmp_path):
    path = fill(tmp_path, OLD) / "first"
    path.chmod(mode)
    os.utime(path, (0, 0))
    if os.geteuid() == 0:
        os.chown(path, NOBODY, NOBODY)
    old = path.stat()
    write_file(path, b"")
    new = path.stat()
    assert (stat.S_IMODE(new.st_mode), new.st_uid, new.st_gid) == (mode, old.st_uid, old.st_gid)
    assert new.st_mtime > 0


def test_a_new_file_has_the_usual_mode_and_may_have_the_longest_name(tmp_path):
    write_file(path := tmp_path / ("n" * 255), b"new")
    assert path.stat().st_mode == (fill(tmp_path, OLD) / "first").stat().st_mode


@pytest.mark.parametrize("write", [write_file, lambda path, new: write_together({path: new})])
@pytest.mark.parametrize("name", ["first", "absent"])
def test_a_write_goes_through_links(write, name, tmp_path):
    real = fill(tmp_path / "real", OLD)
    (real / "near").symlink_to(name)
    (link := tmp_path / "far").symlink_to("real/near")
    write(link, b"new")
    assert link.is_symlink()
    assert contents(real) == OLD | {name: b"new", "near": b"new"}


@pytest.mark.parametrize(("locked", "mode"), [("last", 0o444), (".", 0o555)])
def test_a_read_only_file_or_folder_is_refused(locked, mode, unprivileged_folder):
    folder = fill(unprivileged_folder / "folder", OLD)
    (folder / locked).chmod(mode)
    with pytest.raises(InputError, match="last: Permission denied"):
        write_file(folder / "last", b"new")
    with pytest.raises(InputError, match="Permission denied"):
        write_together(old_to_new(folder))
    assert contents(folder) == OLD


@pytest.mark.parametrize("name", [".", "absent/plan.toml", "first/plan.toml", "loop"])
def test_an_impossible_path_is_refused(name, tmp_path):
    (fill(tmp_path, OLD) / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="Check the path"):
        write_file(tmp_path / name, b"new")
    assert contents(tmp_path) == OLD


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file(pipe, b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_standard_output_may_be_a_pipe_or_a_file(tmp_path):
    code = "import dpplan; dpplan.Plan.from_toml('').save('/dev/stdout')"
    expected = Plan.from_toml("").to_toml().encode()
    assert python(code, stdout=subprocess.PIPE).stdout == expected
    with (tmp_path / "out").open("w+b") as redirected:
        python(code, stdout=redirected)
        redirected.seek(0)
        assert redirected.read() == expected


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("fault", [OSError(errno.EIO, "Input/output error"), KeyboardInterrupt()])
def test_a_set_of_files_survives_a_fault_at_any_step(call, fault, tmp_path, monkeypatch):
    real = getattr(os, call)
    for failing_step in itertools.count():
        steps = itertools.count()

        def faulty(*arguments, steps=steps, failing_step=failing_step):
            failing = next(steps) == failing_step
            if failing and isinstance(fault, OSError):
                raise fault
            try:
                real(*arguments)
            finally:
                if failing:  # an interrupt is noticed just after a call
                    raise fault

        monkeypatch.setattr(os, call, faulty)
        try:
            write_together(old_to_new(fill(tmp_path, OLD)))
        except (InputError, KeyboardInterrupt):
            assert contents(tmp_path) == OLD
        else:
            break
    assert failing_step >= len(NEW)
    assert contents(tmp_path) == NEW


def test_a_kill_at_any_step_leaves_no_mix_of_old_and_new(tmp_path, monkeypatch):
    real, seen = os.replace, []

    def watched(*paths):
        real(*paths)
        seen.append([each for each in contents(tmp_path).items() if each[0] in OLD | NEW])

    monkeypatch.setattr(os, "replace", watched)
    write_together(old_to_new(fill(tmp_path, OLD)))
    assert len(seen) == len(OLD) + len(NEW)
    for files in seen:
        starts = [dict(list(whole.items())[: len(files)]) for whole in (OLD, NEW)]
        assert dict(files) in starts


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_saved_project_that_is_cut_anywhere_is_refused(project, line_end):
    text = project.with_changes({"title": "ε für 学校"}).to_toml()
    content = text.replace("\n", line_end).encode().rstrip()
    for length in range(len("# S"), len(content)):
        with pytest.raises(InputError, match="cut short"):
            Plan.from_toml(content[:length])


def test_a_download_that_was_never_filled_in_is_refused(project):
    content = project.to_toml().encode("utf-8-sig")
    with pytest.raises(InputError, match="cut short"):
        Plan.from_toml(content[:1024].ljust(len(content), b"\0"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("epsilon = 5.0", "epsilon = 5  # as agreed"),
        lambda text: text.replace("\n", "  \r\n").encode("utf-8-sig"),
        lambda text: text.rstrip(),
        lambda text: f"# Mine\n{text}\n# More of mine",
        lambda text: text.replace("[effects]\n", "") + "[effects]\n",
        lambda text: "\n".join(text.splitlines()[1:]),
        lambda text: "\n".join(text.splitlines()[1:-1]),
    ],
)
def test_a_saved_plan_may_be_edited(edit):
    plan = Plan.from_toml("n = 1234\nprivacy.epsilon = 5")
    edited = edit(plan.to_toml())
    assert edited != plan.to_toml()
    assert Plan.from_toml(edited) == plan


def test_files_without_the_marks_open_as_they_are(project):
    assert Plan.from_toml(tomli_w.dumps(project.to_dict())) == project
    for empty in (b"", b"\xef\xbb\xbf", b"\n", b"#", b"# Saved by dpplan, then emptied"):
        assert Plan.from_toml(empty) == Plan.from_dict({})
