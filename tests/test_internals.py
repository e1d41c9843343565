"""Each reach into Streamlit or Starlette still has its effect. Nothing here uses the network."""

import ast
import asyncio
import re
import runpy
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from packaging.requirements import Requirement
from starlette.formparsers import MultiPartParser
from starlette.requests import Request
from streamlit import net_util
from streamlit.runtime import Runtime, RuntimeConfig, media_file_manager
from streamlit.runtime.memory_media_file_storage import MemoryMediaFileStorage
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.uploaded_file_manager import UploadedFileRec

from dpplan.server import hosting
from dpplan.ui.shell import internals, server

ROOT = Path(__file__).parents[1]


def run(coroutine):
    """On a thread of its own, since after a browser test Playwright's loop runs on this one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


@pytest.fixture
def start_dashboard(monkeypatch):
    """Runs what app.py asks for at the server's start, and undoes it afterwards."""
    monkeypatch.setattr(MultiPartParser, "spool_max_size", 1024)
    monkeypatch.setattr(media_file_manager, "MediaFileMetadata", internals.MediaFileMetadata)
    for lookup in ("get_external_ip", "get_internal_ip"):
        monkeypatch.setattr(net_util, lookup, lambda: pytest.fail("It asked."))
    monkeypatch.setattr("streamlit.App", lambda main, lifespan: lifespan)
    monkeypatch.setattr(server.heap, "share_between_threads", lambda: None)

    async def start():
        async with runpy.run_path(str(ROOT / "app.py"))["app"](None):
            pass

    return lambda: run(start())


def test_the_server_never_asks_the_outside_for_its_address(start_dashboard):
    from streamlit.web.server.server_util import is_url_from_allowed_origins

    with pytest.raises(pytest.fail.Exception, match="It asked"):
        is_url_from_allowed_origins("https://elsewhere.example")
    start_dashboard()
    assert not is_url_from_allowed_origins("https://elsewhere.example")


def test_a_large_upload_is_never_moved_to_a_temporary_file(start_dashboard):
    head = b'--b\r\nContent-Disposition: form-data; name="f"; filename="t.csv"\r\n\r\n'

    async def receive():
        return {"type": "http.request", "body": head + b"1,2\n" * 500_000 + b"\r\n--b--\r\n"}

    async def is_on_disk():
        headers = [(b"content-type", b"multipart/form-data; boundary=b")]
        async with Request({"type": "http", "headers": headers}, receive).form() as form:
            return form["f"].file.name is not None

    assert run(is_on_disk())
    start_dashboard()
    assert not run(is_on_disk())


def test_a_new_download_outlasts_sweeps_but_not_its_visitor(start_dashboard, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(internals, "time", clock)

    def is_there_after(seconds):
        storage = MemoryMediaFileStorage("/down")
        files = media_file_manager.MediaFileManager(storage)
        files.execute_deferred(files.add_deferred(lambda: b"1,2", "text/csv", "1"))
        later = clock.monotonic() + seconds
        clock.monotonic = lambda: later
        for _ in range(2):  # as when a session ends
            files.remove_orphaned_files()
        return bool(storage._files_by_id)

    assert not is_there_after(0)
    start_dashboard()
    assert is_there_after(0)
    assert is_there_after(hosting.DOWNLOAD_SECONDS - 1)
    assert not is_there_after(hosting.GRACE_SECONDS)


def test_a_disconnected_session_is_found_and_ending_it_drops_its_files(monkeypatch):
    monkeypatch.setattr(Runtime, "_instance", None)
    uploads, downloads = MemoryUploadedFileManager("/up"), MemoryMediaFileStorage("/down")

    async def visit():
        runtime = Runtime(
            RuntimeConfig(
                script_path=str(ROOT / "app.py"),
                media_file_storage=downloads,
                uploaded_file_manager=uploads,
            )
        )
        await runtime.start()
        stays, leaves = (runtime.connect_session(SimpleNamespace(), {}) for _ in range(2))
        uploads.add_file(leaves, UploadedFileRec("id", "t.csv", "text/csv", b"1,2"))
        session = runtime._session_mgr.get_session_info(leaves).session  # as the main loop holds it
        session.session_state["table"] = pd.DataFrame()
        table = weakref.ref(session.session_state["table"])
        monkeypatch.setattr("streamlit.runtime.media_file_manager._get_session_id", lambda: leaves)
        runtime.media_file_mgr.add(b"3,4", "text/csv", "1", is_for_static_download=True)
        assert internals.absent_sessions() == []
        runtime.disconnect_session(leaves)
        assert internals.absent_sessions() == [leaves]
        assert table() is not None
        assert uploads.get_files(leaves, ["id"])
        assert downloads._files_by_id
        internals.end_session(leaves)
        assert internals.absent_sessions() == []
        assert table() is None
        assert not uploads.get_files(leaves, ["id"])
        assert not downloads._files_by_id
        assert runtime.is_active_session(stays)
        runtime.stop()
        await runtime.stopped

    run(visit())


def test_no_other_module_imports_from_inside_streamlit_or_starlette():
    reaching = set()
    for path in [ROOT / "app.py", *ROOT.glob("pages/*.py"), *ROOT.glob("dpplan/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                words = ast.unparse(node)
                inside = re.search(r"\b(streamlit|starlette)\b", words)
                if inside and not re.match(r"import streamlit as st$|.*streamlit\.typing", words):
                    reaching.add(path.relative_to(ROOT).as_posix())
    assert reaching == {"dpplan/ui/shell/internals.py"}


@pytest.mark.parametrize("name", ["streamlit", "starlette"])
def test_the_library_is_pinned_below_its_next_minor_version(name):
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    (allowed,) = (Requirement(line).specifier for line in lines if line.startswith(name))
    assert version(name) in allowed
    assert any(each.operator == "<" and "." in each.version for each in allowed)
