"""The files of the stewards' pages."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import pandas as pd
import streamlit as st

from dpplan.data.tables.load import NOTES, sheet_names
from dpplan.plan import Plan
from dpplan.plan.base import value_at
from dpplan.stewardship.columns import FromFile
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import callout, caption, download, literal
from dpplan.ui.shared.draft import Changes, Draft
from dpplan.ui.shared.inputs import button, number_box, select
from dpplan.ui.shared.tab import undoable
from dpplan.ui.shared.uploads import Upload, table_for, upload_box

_AUTOMATIC = "Work it out"


@dataclass(frozen=True)
class StewardFile:
    """The file at one place in a plan, which holds its name alone.

    With a fingerprint in a link, anyone could test guesses at a small table's hidden cells.
    """

    draft: Draft[Any]
    section: tuple[str, ...]
    upload: Upload | None
    cleared: Changes  # the changes that go back to the example
    model: type[FromFile]  # which says how such a file is read

    @property
    def key(self) -> Hashable:
        return self.upload and self.upload.fingerprint

    def table(self) -> pd.DataFrame | None:
        """The visitor's table, or None for the example. Stops the page if a link needs a file."""
        name = self.draft.get((*self.section, "file"))
        if self.upload is None and name is not None:
            callout("This plan needs its file.", f"Plans never hold data. Upload {name} at left.")
            words = f"The example replaced {name}."
            button("Use the example", self.draft.replace, self.cleared, words)
            st.stop()
        if self.upload is None:
            return None
        reading = value_at(self.draft.last_valid.to_dict(), (*self.section, "data"), {})
        options = self.model(file=name, data=reading).source
        return table_for(options.model_copy(update={"fingerprint": self.key}))

    def readable(self) -> pd.DataFrame | None:
        """The table if it can be read, for inputs that list its columns."""
        try:
            return self.table() if self.upload else None
        except InputError:
            return None  # shown with the result, so that the inputs that can mend it stay

    def show_notes(self) -> None:
        if (frame := self.readable()) is not None:
            for note in frame.attrs.get(NOTES, ()):
                caption(note)


def _reading_options(draft: Draft[Any], at: tuple[str, ...], upload: Upload) -> None:
    try:
        sheets = sheet_names(upload.content, upload.name)
    except InputError:
        return
    choices = {"Sheet": ("sheet", sheets), "Decimal mark": ("decimal", [".", ","])}
    with st.expander("How to read the file", key=f"reading {at}"):
        for label, (name, options) in choices.items():
            if len(options) > 1:
                select(label, options, draft.bind((*at, name)), _AUTOMATIC)
        number_box("Header row", draft.bind((*at, "header_row")), blank=_AUTOMATIC, step=1)


def file_input(
    draft: Draft[Any],
    label: str,
    box: str,
    needs: str,
    section: tuple[str, ...] = (),
    resets: Mapping[Any, Any] = {},
    suited_to: Callable[[pd.DataFrame], Changes] = lambda table: {},
    model: type[FromFile] = FromFile,
) -> StewardFile:
    """An upload box. `needs` names its columns. Another file brings `resets`, then `suited_to`."""
    name_key, options_key = (*section, "file"), (*section, "data")
    cleared = {name_key: None, options_key: None, **resets}
    file = StewardFile(draft, section, None, cleared, model)

    def is_wanted(upload: Upload | None) -> bool:
        return upload is not None and upload.name == PurePath(draft.get(name_key) or "").name

    def take(upload: Upload) -> None:
        wanted = draft.get(name_key)
        with undoable(f"{upload.name} replaced {wanted}." if wanted else ""):
            draft.change(cleared | {name_key: upload.name})
            if (table := replace(file, upload=upload).readable()) is not None:
                with suppress(InputError):  # shown with the result
                    draft.change(suited_to(table))

    def on_upload(upload: Upload) -> None:
        """While the plan waits for its file, another one is taken for a slip."""
        if not is_wanted(upload) and (draft.get(name_key) is None or is_wanted(boxed)):
            take(upload)

    boxed = upload_box(label, box, on_upload)
    caption(needs)
    with st.container():
        if boxed is not None and is_wanted(boxed):
            _reading_options(draft, options_key, boxed)
        elif boxed is not None:
            if wanted := draft.get(name_key):
                caption(f"The plan was made with {wanted}. Another file starts it afresh.")
            button(f"Use {literal(boxed.name)}", take, boxed, key=f"use {box}")
    return replace(file, upload=boxed if is_wanted(boxed) else None)


def download_plan(plan: Plan) -> None:
    download("Plan, for dpplan run", f"{plan.kind}.toml", plan.to_toml)
