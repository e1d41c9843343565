"""One browser tab: its workspace, and the order in which edits and actions change it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import streamlit as st

from dpplan.support.errors import InputError
from dpplan.workspace.workspace import Workspace

_TAB = "tab"
REFUSAL = "refusal"
SERVER_NEWS = "server"  # the one topic that outlasts a change of page


@dataclass
class _Box:
    key: str
    value: Any  # as the browser last had it
    edit: Callable[[Any], object]


@dataclass
class Tab:
    workspace: Workspace = field(default_factory=Workspace)
    # What the latest edit or action has to say, by topic. It lasts until the next, or a new page.
    news: dict[str, str] = field(default_factory=dict)
    notices: st.delta_generator.DeltaGenerator | None = None  # stays in view, above the page
    session: str = field(default_factory=lambda: secrets.token_hex(4))
    _boxes: dict[str, _Box] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=count)

    def new_key(self) -> str:
        """For a widget. A browser that outlives a restart still holds the last session's."""
        return f"{self.session}-{next(self._numbers)}"

    def box(self, name: str, shown: Any, edit: Callable[[Any], object]) -> dict[str, Any]:
        """Arguments for a widget whose default is `shown`, and whose edits go to `edit`.

        To show another value than the browser's, it becomes a new widget. Were the old one set
        instead, a message already on its way would bring its old value back as an edit.
        """
        box = self._boxes.get(name)
        if box is None or box.value != shown:
            box = self._boxes[name] = _Box(self.new_key(), shown, edit)
        box.edit = edit
        return {"key": box.key, "on_change": self.take_edits}

    def take_edits(self) -> None:
        """Apply what has changed in any box. Streamlit calls back in no useful order."""
        for name, box in list(self._boxes.items()):
            if box.key not in st.session_state:
                self._boxes.pop(name, None)
            elif (value := st.session_state[box.key]) != box.value:
                self._attempt(box.edit, value)
                box.value = value

    def act(self, action: Callable[..., object], *arguments: Any) -> None:
        """For a callback. The action sees every edit, and changes nothing if it is refused."""
        self.take_edits()
        self._attempt(action, *arguments)

    def _attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        before = self.workspace
        self.news.clear()
        try:
            action(*arguments)
        except InputError as error:
            self.workspace, self.news = before, {REFUSAL: str(error)}
        except BaseException:  # as when a later message stops the run, which then tries again
            self.workspace = before
            raise


def current_tab() -> Tab:
    if _TAB not in st.session_state:
        st.session_state[_TAB] = Tab()
    tab: Tab = st.session_state[_TAB]
    return tab


@contextmanager
def undoable(words: str) -> Iterator[None]:
    """If what is done within replaces any work, `words` say so, beside an Undo button."""
    tab = current_tab()
    before = tab.workspace
    yield
    if words:
        tab.workspace = tab.workspace.undoable(before, words)
