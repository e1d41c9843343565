"""Nothing here listens or connects beyond loopback: the machine's interfaces are stand-ins."""

import os
import socket
from types import SimpleNamespace

import pytest

from dpplan import cli
from dpplan.cli import serve
from dpplan.server import hosting
from dpplan.server.hosted import host, hosted_server
from dpplan.server.hosting import Site
from dpplan.support.errors import InputError

INTERFACES = {
    "lo": ["127.0.0.1", "::1"],
    "wifi": ["fe80::1%wifi", "2001:db8::7", "192.0.2.7"],
    "unplugged": ["192.0.2.99"],
}


@pytest.fixture
def network(monkeypatch):
    def entry(address):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return SimpleNamespace(family=family, address=address)

    addresses = {name: list(map(entry, own)) for name, own in INTERFACES.items()}
    states = {name: SimpleNamespace(isup=name != "unplugged") for name in INTERFACES}
    monkeypatch.setattr(hosting.psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(hosting.psutil, "net_if_stats", lambda: states)
    monkeypatch.setattr(hosting, "_try_binding", lambda address, port: None)
    return states


@pytest.fixture
def start(network, monkeypatch, capsys):
    """Runs `dpplan serve` up to the web server's start, and gives what it printed and chose."""
    seen = SimpleNamespace(warmed=False)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(serve, "run_server", lambda _, words: setattr(seen, "options", words))
    monkeypatch.setattr(serve, "prepare_for_a_room", lambda: setattr(seen, "warmed", True))

    def run(*words):
        seen.status = cli.main(["serve", "--no-browser", *words])
        seen.out, seen.err = capsys.readouterr()
        return seen

    return run


def test_by_default_only_this_computer_is_served_and_uploads_are_on(start):
    server = start()
    assert "http://127.0.0.1:8501, for this computer alone" in server.out
    assert "--server.address=127.0.0.1" in server.options
    assert [each for each in server.options if "allowedHosts" in each] == [
        "--server.allowedHosts=localhost",
        "--server.allowedHosts=127.0.0.1",
    ]
    assert hosting.uploads_allowed("127.0.0.1")
    assert not server.warmed


def test_a_room_is_told_the_address_to_join_and_uploads_are_off(start):
    server = start("--host", "--port", "9000")
    assert server.out.count("http://") == 1
    assert "http://192.0.2.7:9000/workshop" in server.out
    assert "uploads are off" in server.out
    assert {
        "--server.address=0.0.0.0",
        "--server.allowedHosts=192.0.2.7",
        "--server.maxUploadSize=2",
    } <= set(server.options)
    assert not hosting.uploads_allowed("0.0.0.0")
    assert server.warmed


def test_a_host_can_ask_for_uploads(start):
    server = start("--host", "--allow-uploads")
    assert "uploads are on, up to 25 MB" in server.out
    assert "--server.maxUploadSize=25" in server.options
    assert hosting.uploads_allowed("0.0.0.0")


def test_a_server_behind_a_proxy_is_shared_though_it_listens_on_loopback(start):
    server = start("--public-name", "DP.example.org")
    assert {"--server.address=127.0.0.1", "--server.allowedHosts=dp.example.org"} <= set(
        server.options
    )
    assert not hosting.uploads_allowed("127.0.0.1")


def test_an_ipv6_address_is_printed_in_brackets(start):
    assert "http://[2001:db8::7]:8501/workshop" in start("--host", "2001:db8::7").out


def test_a_host_on_no_network_is_told_so(start, network):
    network["wifi"].isup = False
    assert "nobody can join" in start("--host").out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--host", "192.0.2.99"], "one of its addresses: 192.0.2.7, 2001:db8::7"),
        (["--host", "http://192.0.2.7:80"], "Leave out http://"),
        (["--public-name", "*"], "not a host name"),
        (["--port", "70000"], "from 1 to 65535"),
    ],
)
def test_bad_options_are_refused_with_the_cause(start, words, cause):
    server = start(*words)
    assert server.status == 2
    assert cause in server.err


@pytest.mark.parametrize("address", [None, "", "0.0.0.0", "::", "192.0.2.7", "some-name"])
def test_uploads_are_off_however_the_server_was_opened_to_others(address, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert not hosting.uploads_allowed(address)


def test_a_taken_port_is_refused_if_named_and_otherwise_passed_over(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as free:
        port = taken.getsockname()[1]
        free.bind(("127.0.0.1", 0))
        spare = free.getsockname()[1]
        free.close()
        with pytest.raises(InputError, match=f"Port {port} is in use"):
            Site.find("127.0.0.1", port)
        monkeypatch.setattr(hosting, "USUAL_PORTS", [port, spare])
        assert Site.find("localhost").port == spare


PROFILE = """\
name = "Ours"
n = 50_000
[privacy]
mechanism = "laplace"
bounds = "public"
limits = { wage = [0, 900] }
[data]
file = "tables/public.csv"
column_missing = { age = [-9] }
"""


@pytest.fixture
def profile(tmp_path):
    """Writes the profile, with any words replaced, and its file."""
    (tmp_path / "tables").mkdir()
    rows = (f"{k},{1 + k % 7},{k % 40 + 20 if k else -9},{k * 37 % 800}" for k in range(300))
    (tmp_path / "tables/public.csv").write_text("\n".join(["id,weight,age,wage", *rows]))

    def write(old="", new=""):
        (tmp_path / "ours.toml").write_text(PROFILE.replace(old, new))
        return str(tmp_path / "ours.toml")

    yield write
    host(None)


def test_a_profile_is_hosted_with_its_table_and_without_its_folder(start, profile):
    server = start("--host", "--profile", profile())
    assert "Every plan is for Ours, with public.csv (300 rows)." in server.out
    assert "/workshop" not in server.out
    hosted = hosted_server()
    assert hosted.data["file"] == "public.csv"
    assert hosted.data["fingerprint"].startswith("sha256:")
    assert hosted.table["age"].isna().sum() == 1
    assert hosted.formula == "wage ~ age"


def test_a_built_in_profile_is_hosted_with_no_table(start, profile):
    assert "names no synthetic file" in start("--profile", "urban-v2").out
    assert hosted_server().table is None


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("n = 50_000", "n = 2", "n = 2"),
        ('"laplace"', '"laplas"', "privacy.mechanism"),
        ("public.csv", "absent.csv", "data.file"),
        ("{ age", "{ aeg", "data.file"),
        ("{ wage", "{ wages", "privacy.limits.wages"),
        ("[data]", '[data]\nfingerprint = "sha256:0"', "fingerprint"),
    ],
)
def test_a_bad_profile_is_one_error_that_names_the_key(start, profile, old, new, key):
    server = start("--profile", profile(old, new))
    assert (server.status, server.out, hasattr(server, "options")) == (2, "", False)
    assert "The profile ours.toml has a fault" in server.err
    assert key in server.err
    assert hosted_server() is None
