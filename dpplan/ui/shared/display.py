"""Showing text, tables and charts. Users' text is never read as Markdown."""

import re
from collections.abc import Callable

import pandas as pd
import streamlit as st

from dpplan.display.charts.screen import to_plotly
from dpplan.display.charts.spec import Figure
from dpplan.display.document import Tone
from dpplan.display.export import to_csv

_BOXES = {
    "good": (st.success, ":material/check_circle:"),
    "caution": (st.warning, ":material/warning:"),
    "bad": (st.error, ":material/cancel:"),
    "neutral": (st.info, ":material/info:"),
}

# Streamlit turns addresses into links, ":name:" into icons and "->" into arrows even when they
# are escaped. An invisible word joiner breaks those patterns.
_REWRITTEN = re.compile(r"(:(?=\S)|@|(?<=www)(?=\.)|-(?=[->])|<(?=[-=])|[>~](?==))", re.IGNORECASE)


def literal(text: str) -> str:
    """Text that Streamlit's Markdown shows as it is, on one line."""
    unlinked = _REWRITTEN.sub("\\1\u2060", " ".join(text.split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", unlinked)


def callout(label: str, text: str, tone: Tone = "neutral") -> None:
    box, icon = _BOXES[tone]
    box(f"**{literal(label)}** {literal(text)}" if label else literal(text), icon=icon)


def refuse(error: Exception | str) -> None:
    st.error(literal(str(error)), icon=":material/error:")


def caption(text: str) -> None:
    st.caption(literal(text))


def show_chart(figure: Figure, key: str | None = None) -> None:
    st.markdown(f"**{literal(figure.title)}**")
    st.plotly_chart(to_plotly(figure), key=key, config={"displayModeBar": False})


def show_table(cells: pd.DataFrame) -> None:
    """A small table of formatted text, which wraps and which screen readers can read."""
    names, rows = map(str, cells.columns), cells.astype(str).to_numpy()
    safe = pd.DataFrame([[*map(literal, row)] for row in rows], columns=[*map(literal, names)])
    st.table(safe, hide_index=True, border="horizontal")


def download(label: str, name: str, content: Callable[[], str | bytes], key: str = "") -> None:
    """A button that builds its file on click and leaves the page as it is.

    `content` runs outside the page's script, so it can't read the session's state.
    """
    st.download_button(
        label, content, name, on_click="ignore", icon=":material/download:", key=key or name
    )


def download_csv(label: str, name: str, table: pd.DataFrame) -> None:
    # The byte-order mark makes Excel read accents right.
    download(label, name, lambda: to_csv(table).encode("utf-8-sig"))
