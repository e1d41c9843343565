"""However a study is run, interrupted or resumed, its numbers are the same to the last bit."""

import socket
import sys

import pytest

from dpplan import InputError
from dpplan.display.export import to_csv
from dpplan.study import run_study, tasks, workers
from dpplan.support.cache import ResultCache
from tests.study.helpers import Crashes, NoisyOLS, study

pytestmark = pytest.mark.slow

LOOPBACK = "127.0.0.1"
PLAN = study({"n": [800, 3000], "epsilon": [1, 5], "snr": [0.5, 3]}, runs=30)
TABLE_PLAN = study(
    {"n": [20_000, 50_000]},
    runs=20,
    base={"data": {"example": "nsw", "formula": "re78 ~ treat + age"}},
)


def csv_of(plan=PLAN, marker=None, **options):
    return to_csv(run_study(plan, plugins=[NoisyOLS(marker)], **options).summary)


@pytest.fixture(scope="module")
def expected():
    return csv_of(workers=1)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        host=LOOPBACK,
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    ) as running:
        yield running.scheduler_address


class Interrupted(Exception):
    pass


def stop_half_way(share):
    if share >= 0.5:
        raise Interrupted


def test_two_processes(expected):
    shares = []
    assert csv_of(workers=2, progress=shares.append) == expected
    assert shares == sorted(shares)
    assert len(set(shares)) > 4
    assert shares[-1] == 1


def test_two_processes_of_which_one_is_killed(expected, tmp_path):
    assert csv_of(marker=tmp_path / "killed", workers=2) == expected
    assert (tmp_path / "killed").exists()


def test_a_dask_cluster(expected, cluster):
    assert csv_of(scheduler=cluster) == expected


def test_a_dask_cluster_is_sent_the_table(cluster):
    assert csv_of(TABLE_PLAN, scheduler=cluster) == csv_of(TABLE_PLAN, workers=1)


def test_a_study_stopped_in_one_place_resumes_in_another(expected, cluster, tmp_path):
    for index, (first, second) in enumerate(
        [({"workers": 1}, {"scheduler": cluster}), ({"scheduler": cluster}, {"workers": 1})]
    ):
        store = ResultCache(tmp_path / str(index))
        with pytest.raises(Interrupted):
            csv_of(cache=store, progress=stop_half_way, **first)
        result = run_study(PLAN, plugins=[NoisyOLS()], cache=store, **second)
        assert 0 < result.resumed < result.cell_count
        assert to_csv(result.summary) == expected


def test_a_cluster_with_other_versions_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(tasks, "versions", lambda: "NumPy 0.1")
    with pytest.raises(InputError, match="Install the same versions on every worker"):
        csv_of(scheduler=cluster)
    monkeypatch.setattr(workers, "__version__", "0.0")
    with pytest.raises(InputError, match=r"Install dpplan 0\.0 on the Dask scheduler"):
        csv_of(scheduler=cluster)


def test_a_dask_worker_is_killed(expected, cluster, tmp_path):
    assert csv_of(marker=tmp_path / "killed", scheduler=cluster) == expected
    assert (tmp_path / "killed").exists()


def test_a_plugin_that_always_crashes_its_process_ends_the_study(monkeypatch):
    monkeypatch.setattr(workers, "_MOST_DEATHS_IN_A_ROW", 1)
    with pytest.raises(InputError, match="Workers keep dying"):
        run_study(study({"n": [100]}, runs=20), plugins=[Crashes], workers=2)


def test_a_scheduler_that_doesnt_answer(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            csv_of(scheduler=f"tcp://{LOOPBACK}:{deaf.getsockname()[1]}")


def test_without_dask_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"dpplan\[cluster\]"):
        csv_of(scheduler="unused")
