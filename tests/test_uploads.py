import gc

import pytest

from dpplan.data.tables.source import TableSource
from dpplan.server.hosting import SHARED_VARIABLE
from dpplan.support import memory
from dpplan.support.errors import InputError
from dpplan.support.memory import MemoryBudget
from dpplan.ui.shared import uploads

UPLOAD = uploads.Upload("own.csv", b"y,x\n" + b"1.5,2.5\n3.5,0.5\n" * 5000, "")


def read():
    return uploads._read(UPLOAD, TableSource())


def test_a_shared_server_refuses_a_table_until_another_visitors_has_gone(monkeypatch):
    monkeypatch.setenv(SHARED_VARIABLE, "1")
    monkeypatch.setattr(uploads, "ROOM_TABLES_BYTES", 400_000)
    held = [read(), read()]
    with pytest.raises(InputError, match=r"free for tables\. Save only.*when others have left"):
        read()
    held.pop()
    gc.collect()
    assert read().shape == (10_000, 2)


def test_ones_own_computer_has_no_such_limit(monkeypatch):
    monkeypatch.delenv(SHARED_VARIABLE, raising=False)
    monkeypatch.setattr(uploads, "ROOM_TABLES_BYTES", 1)
    assert read().shape == (10_000, 2)


def test_a_file_that_would_take_too_much_to_read_is_refused_outside_the_queue_too(monkeypatch):
    monkeypatch.setattr(memory, "_outside_jobs", MemoryBudget(a_job=100_000))
    with pytest.raises(InputError, match=r"too large for a shared server.*Save only the columns"):
        read()
