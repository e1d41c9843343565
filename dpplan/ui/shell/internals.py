"""Every reach into Streamlit and Starlette beyond their public interfaces.

requirements.txt pins both from above, and tests/test_internals.py fails when one of these moves.
"""

import time
from pathlib import Path

from starlette.formparsers import MultiPartParser
from streamlit import net_util, runtime
from streamlit.runtime import media_file_manager
from streamlit.runtime.media_file_manager import MediaFileMetadata
from streamlit.runtime.media_file_storage import MediaFileKind
from streamlit.web import cli


def run_server(script: Path, options: list[str]) -> None:
    """`streamlit run`, in this process."""
    cli.main(["run", str(script), *options], standalone_mode=False)


def keep_address_private() -> None:
    # When a page of another site tries to connect, Streamlit asks an outside service for this
    # machine's address before it refuses. No setting turns that off.
    for lookup in ("get_external_ip", "get_internal_ip"):
        setattr(net_util, lookup, lambda: None)


def keep_uploads_off_the_disk() -> None:
    # Starlette moves any upload over 1 MB to a temporary file. Zero means never; Streamlit's own
    # maxUploadSize still bounds the memory.
    MultiPartParser.spool_max_size = 0


def keep_new_downloads(seconds: float) -> None:
    # A file built on a click belongs to no session, so Streamlit marks it at one sweep and deletes
    # it at the next, fetched or not. Anyone's run of a page sweeps, and anyone's leaving.
    class Kept(MediaFileMetadata):
        def __init__(self, kind: MediaFileKind = MediaFileKind.MEDIA) -> None:
            super().__init__(kind)
            self._kept_until = time.monotonic() + seconds

        @property
        def is_marked_for_delete(self) -> bool:
            return super().is_marked_for_delete and time.monotonic() >= self._kept_until

    media_file_manager.MediaFileMetadata = Kept  # type: ignore[misc]


def absent_sessions() -> list[str]:
    """The sessions that Streamlit keeps in case their browser reconnects."""
    server = runtime.get_instance()
    sessions = [each.session.id for each in server._session_mgr.list_sessions()]
    return [session for session in sessions if not server.is_active_session(session)]


def end_session(session: str) -> None:
    """Drop its state, uploads and downloads. Call this on the server's event loop."""
    server = runtime.get_instance()
    if (found := server._session_mgr.get_session_info(session)) is None:
        return
    server.close_session(session)
    # A variable in Streamlit's main loop keeps the last session that it served, so empty this one.
    found.session.session_state.clear()
    found.session._fragment_storage.clear()
    server.media_file_mgr.remove_orphaned_files()  # closing only marks a download for removal
