"""A whole plan as text that fits in a web address."""

import base64
import json
import zlib

from dpplan.plan.base import FORMAT, MAX_PLAN_BYTES, Plan
from dpplan.support.errors import InputError

# The web server refuses request headers much longer than twice this.
MAX_LINK_CHARACTERS = 30_000


def to_link(plan: Plan) -> str:
    """The format version, a dot, then the plan as compressed JSON with a checksum."""
    packed = zlib.compress(json.dumps(plan.to_dict(), separators=(",", ":")).encode(), level=9)
    return f"{FORMAT}.{base64.urlsafe_b64encode(packed).decode().rstrip('=')}"


def from_link(text: str) -> Plan:
    """The plan in a link. It has no folder, so it can't make the server read a file."""
    # Mail breaks long lines, and a sentence's last marks get copied with an address.
    version, dot, body = "".join(text.split()).rstrip(".,;)>").partition(".")
    if not (dot and version.isdecimal()):
        raise InputError("This link is damaged: its plan doesn't start with a format version.")
    if version != str(FORMAT):
        raise InputError(
            f"This link has format {version[:9]}, and this dpplan reads format {FORMAT}. "
            "Open it in a later dpplan."
        )
    unpacker = zlib.decompressobj()
    try:
        packed = base64.b64decode(body + "=" * (-len(body) % 4), altchars=b"-_", validate=True)
        content = unpacker.decompress(packed, MAX_PLAN_BYTES)
        values = json.loads(content) if unpacker.eof else None
        json.dumps(values, ensure_ascii=False).encode()  # JSON can spell half a character
    except (ValueError, RecursionError, zlib.error):
        values = None
    if not isinstance(values, dict):
        raise InputError(
            "This link is damaged: part of it is missing or changed, as happens when a mail "
            "program cuts a long line. Copy the whole address again."
        )
    try:
        return Plan.from_dict(values)
    except InputError as error:
        raise InputError(f"This link holds a plan that can't be used. {error}") from None
