"""Where a server listens, and what it allows, which depends on who can reach it."""

import errno
import ipaddress
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from dpplan.support.errors import InputError
from dpplan.support.memory import MB, MemoryBudget

# How `dpplan serve` tells the pages what the host chose.
SHARED_VARIABLE = "DPPLAN_SHARED"
ALLOW_UPLOADS_VARIABLE = "DPPLAN_ALLOW_UPLOADS"

USUAL_PORTS = range(8501, 8601)
PLAN_UPLOAD_MEGABYTES = 2
ROOM_UPLOAD_MEGABYTES = 25
ROOM_JOB_SECONDS = 300
# With the 350 MB of an idle server, these four fit in 2 GB.
ROOM_JOB_MEMORY = MemoryBudget(total=1000 * MB, a_job=600 * MB, light=150 * MB)
ROOM_WORKINGS_BYTES = 280 * MB  # room for the samples of the largest plan allowed
ROOM_ANSWERS_BYTES = 100 * MB
ROOM_TABLES_BYTES = 250 * MB
# Workers come out of what a machine has beyond those 2 GB.
_ROOM_BYTES, _WORKER_BYTES = 2000 * MB, 250 * MB
WORKER_WORKINGS_BYTES = 30 * MB
# How long a visitor's connection may be down before they count as gone.
GRACE_SECONDS = 40.0
# How long a browser has to ask for a file built on a click. It is less than the grace, so that a
# visitor's downloads go with their session.
DOWNLOAD_SECONDS = 30.0

_HOST_NAME = re.compile(r"([a-z0-9][a-z0-9-]{0,62}\.)*[a-z][a-z0-9-]{0,62}", re.IGNORECASE)


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def declared_shared() -> bool:
    return os.environ.get(SHARED_VARIABLE) == "1"


def is_shared(address: str | None) -> bool:
    """Whether others reach a server listening on `address`, directly or through a proxy."""
    return declared_shared() or not is_loopback(address)


def uploads_allowed(address: str | None) -> bool:
    """Whether a server listening on `address` takes data files."""
    return not is_shared(address) or os.environ.get(ALLOW_UPLOADS_VARIABLE) == "1"


def workers_that_fit(memory: float) -> int:
    return max(int((memory - _ROOM_BYTES) // _WORKER_BYTES), 0)


def own_addresses() -> list[str]:
    """This machine's network addresses, IPv4 first, read from its interfaces."""
    states = psutil.net_if_stats()
    found = [
        ipaddress.ip_address(each.address)
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family in (socket.AF_INET, socket.AF_INET6) and name in states and states[name].isup
    ]
    reachable = [ip for ip in found if not (ip.is_loopback or ip.is_link_local)]
    return [str(ip) for ip in sorted(reachable, key=lambda ip: ip.version)]


def _checked(name: str, option: str) -> str:
    try:
        return str(ipaddress.ip_address(name.strip("[]")))
    except ValueError:
        if _HOST_NAME.fullmatch(name):
            return name.lower()
    raise InputError(
        f'{option} "{name}" is not a host name or an IP address. Leave out http:// and the port.'
    )


def _not_this_machine(host: str) -> InputError:
    own = ", ".join(own_addresses()) or "127.0.0.1"
    return InputError(
        f'--host "{host}" is not this machine. Give --host alone, or one of its addresses: {own}.'
    )


def _address_of(name: str) -> str:
    if name == "localhost":
        return "127.0.0.1"
    if not _HOST_NAME.fullmatch(name):
        return name
    try:
        return socket.gethostbyname(name)
    except OSError:
        raise _not_this_machine(name) from None


def _try_binding(address: str, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        if os.name != "nt":  # as the server will, so that it can restart at once
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((address, port))


def _free_port(address: str, wanted: int | None) -> int:
    if wanted is not None and not 1 <= wanted <= 65535:
        raise InputError(f"--port {wanted} is not allowed: it must be from 1 to 65535.")
    for port in USUAL_PORTS if wanted is None else [wanted]:
        try:
            _try_binding(address, port)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise InputError(
                    f"Can't listen on {address}: {error.strerror}. Choose another --host."
                ) from None
            cause = "in use" if error.errno == errno.EADDRINUSE else "reserved by the system"
        else:
            return port
    if wanted is None:
        raise InputError(f"Ports {USUAL_PORTS[0]} to {port} are all taken. Name one with --port.")
    raise InputError(f"Port {wanted} is {cause}. Choose another, or leave out --port.")


@dataclass(frozen=True)
class Site:
    """A place to listen, and the names by which visitors reach it.

    A site on loopback that has public names is behind a proxy or a tunnel on this machine.
    """

    address: str
    port: int
    names: tuple[str, ...]
    is_shared: bool

    @classmethod
    def find(cls, host: str, port: int | None = None, public_names: Sequence[str] = ()) -> "Site":
        """A free port on `host`, or InputError."""
        name = _checked(host, "--host")
        public = [_checked(each, "--public-name") for each in public_names]
        address = _address_of(name)
        if is_loopback(address):
            names = [] if public else [name]
        elif ipaddress.ip_address(address).is_unspecified:
            names = [each for each in own_addresses() if ":" in address or ":" not in each]
        elif address in own_addresses():
            names = [name]
        else:
            raise _not_this_machine(host)
        shared = bool(public) or not is_loopback(address)
        return cls(address, _free_port(address, port), (*public, *names), shared)

    def url(self, name: str) -> str:
        return f"http://{f'[{name}]' if ':' in name else name}:{self.port}"

    @property
    def allowed_hosts(self) -> list[str]:
        """Any other name is refused, so that no web page can pose as this server."""
        names = ["localhost", "127.0.0.1", self.address, *self.names]
        if not is_loopback(self.address):
            machine = socket.gethostname()
            names += [machine, f"{machine.partition('.')[0]}.local"]
        return list(dict.fromkeys(names))
