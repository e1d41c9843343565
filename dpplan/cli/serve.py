"""dpplan serve"""

import os
import socket
import threading
import time
import webbrowser
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import dpplan
from dpplan.server import hosting
from dpplan.server.hosting import Site
from dpplan.ui.shell.internals import run_server
from dpplan.ui.shell.server import prepare_for_a_room


def _app_path() -> Path:
    beside_package = Path(dpplan.__file__).parent.parent
    in_checkout = (beside_package / "pyproject.toml").exists()
    return beside_package / ("app.py" if in_checkout else "dpplan_dashboard/app.py")


def _options(site: Site) -> list[str]:
    options = [
        f"--server.address={site.address}",
        f"--server.port={site.port}",
        "--server.headless=true",
        "--browser.gatherUsageStats=false",
        # To print its welcome, Streamlit would ask an outside service for this machine's address.
        "--logger.hideWelcomeMessage=true",
        *(f"--server.allowedHosts={name}" for name in site.allowed_hosts),
    ]
    if site.is_shared:
        tables = hosting.uploads_allowed(site.address)
        megabytes = hosting.ROOM_UPLOAD_MEGABYTES if tables else hosting.PLAN_UPLOAD_MEGABYTES
        options.append(f"--server.maxUploadSize={megabytes}")
    return options


def _where(site: Site, page: str) -> list[str]:
    if not site.is_shared:
        return [f"dpplan is at {site.url(site.names[0])}, for this computer alone."]
    if hosting.is_loopback(site.address):
        return [f"dpplan is at {site.url(site.address)}, for a proxy that serves {site.names[0]}."]
    if not site.names:
        return [
            "This computer is on no network, so nobody can join. Connect it and start again.",
            f"For now, dpplan is at {site.url('localhost')}",
        ]
    return [
        "dpplan is open to this network. To join, go to:",
        *(f"    {site.url(name)}/{page}" for name in site.names),
    ]


def _host_profile(name: str) -> str:
    """A line on what is hosted."""
    from dpplan.server.hosted import HostedServer, host  # without a profile, it starts sooner

    host(hosted := HostedServer.load(name))
    if hosted.table is None:
        return f"Every plan is for {hosted.profile.name}. Its profile names no synthetic file."
    table = hosted.data.get("file") or f"the example {hosted.data['example']}"
    return f"Every plan is for {hosted.profile.name}, with {table} ({len(hosted.table):,} rows)."


def _welcome(site: Site, hosted: str = "") -> str:
    lines = [*_where(site, "" if hosted else "workshop"), *filter(None, [hosted])]
    if site.is_shared:
        lines.append(
            f"Data uploads are on, up to {hosting.ROOM_UPLOAD_MEGABYTES} MB. Without an HTTPS "
            "proxy, they cross the network unencrypted."
            if hosting.uploads_allowed(site.address)
            else "Data uploads are off. To accept files, add --allow-uploads."
        )
    return "\n".join([*lines, "Press Ctrl+C to stop."])


def _open_browser_when_ready(site: Site) -> None:
    while True:
        with suppress(OSError), socket.create_connection((site.address, site.port), timeout=1):
            break
        time.sleep(0.1)
    webbrowser.open(site.url(site.names[0]))


def main(arguments: Namespace) -> None:
    hosted = "" if arguments.profile is None else _host_profile(arguments.profile)
    site = Site.find(arguments.host, arguments.port, arguments.public_name)
    if arguments.allow_uploads:
        os.environ[hosting.ALLOW_UPLOADS_VARIABLE] = "1"
    if site.is_shared:
        os.environ[hosting.SHARED_VARIABLE] = "1"
        prepare_for_a_room()
    print(_welcome(site, hosted), flush=True)
    if not (site.is_shared or arguments.no_browser):
        threading.Thread(target=_open_browser_when_ready, args=(site,), daemon=True).start()
    run_server(_app_path(), _options(site))
