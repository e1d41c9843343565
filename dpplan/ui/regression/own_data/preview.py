"""The table as it was read, with the inputs that correct the reading."""

from contextlib import suppress
from typing import Any

import pandas as pd
import streamlit as st

from dpplan.data.tables.delimited import SEPARATORS
from dpplan.data.tables.load import ENCODING, NOTES, sheet_names
from dpplan.data.tables.profile import ColumnProfile, profile
from dpplan.display.formatting import listing
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import HOSTED_TABLE, RegressionDraft
from dpplan.ui.regression.own_data.table import CORRECTION_KEYS
from dpplan.ui.regression.runner import table_runner
from dpplan.ui.shared.display import caption, literal, refuse
from dpplan.ui.shared.draft import Field
from dpplan.ui.shared.file_facts import declare_missing
from dpplan.ui.shared.inputs import button, multiselect, number_box, select, text_box, toggle
from dpplan.ui.shared.uploads import Upload
from dpplan.ui.shared.work import compute

_AUTOMATIC = "Work it out"
_CHOICES = {
    "decimal": ("Decimal mark", {".": "Point: 1,234.5", ",": "Comma: 1.234,5"}),
    "separator": ("Separator", {sign: name.capitalize() for sign, name in SEPARATORS.items()}),
    "encoding": (
        "Encoding",
        {
            "utf-8-sig": "UTF-8",
            "utf-16": "UTF-16",
            "cp1252": "Windows, Western European",
            "cp1250": "Windows, Central European",
            "cp1251": "Windows, Cyrillic",
            "cp932": "Windows, Japanese",
            "gb18030": "Chinese (GB)",
            "mac-roman": "Mac Roman",
        },
    ),
}
_DOUBTS_SHOWN = 5
_ROWS_SHOWN, _COLUMNS_SHOWN = 20, 100

Reading = tuple[pd.DataFrame, list[ColumnProfile]]


def _read(data: dict[str, Any]) -> Reading:
    with st.spinner("Reading the file…"):
        runner = table_runner(data)
        frame = runner.simulator.table(runner.plan)
    assert runner.plan.data is not None
    key = ("profile", runner.plan.data.reading(), runner.plan.data.steps, runner.table_key)
    return frame, compute(key, lambda progress: profile(frame), "Looking at the columns")


def _sheet_input(draft: RegressionDraft, upload: Upload) -> None:
    sheets: list[str] = []
    with suppress(InputError):  # reading the table says what is wrong
        key = ("sheets", upload.fingerprint)
        sheets = compute(key, lambda progress: sheet_names(upload.content, upload.name), "Opening")
    stated = draft.get("data.sheet")
    options = list(dict.fromkeys([*sheets, *filter(None, [stated])]))
    if len(options) > 1 or stated:
        field = draft.field(
            "sheet", stated, lambda sheet: {"data.sheet": sheet, "data.header_row": None}
        )
        select("Sheet", options, field, _AUTOMATIC, width=400)


def _layout_inputs(draft: RegressionDraft) -> None:
    *columns, last = st.columns(4)
    for column, (key, (label, names)) in zip(columns, _CHOICES.items(), strict=True):
        if (stated := draft.get(("data", key))) is not None:
            names = {stated: repr(stated)} | names
        with column:
            select(label, names, draft.bind(("data", key)), _AUTOMATIC)
    with last:
        number_box("Header row", draft.bind("data.header_row"), blank=_AUTOMATIC, step=1)
    toggle("Read rows such as Total as data", draft.bind("data.keep_summary_rows"))


def _codes_input(draft: RegressionDraft, label: str, key: tuple[str, ...], seen: list[str]) -> None:
    multiselect(
        label,
        seen,
        draft.field(repr(key), draft.get(key), lambda chosen: {key: chosen or None}),
        accept_new_options=True,
        placeholder="Type one, such as -99",
        select_all=False,
    )


def _correction_inputs(draft: RegressionDraft, profiles: list[ColumnProfile]) -> None:
    """Columns that the plan corrects but the table lacks are offered too, to be undone."""
    corrected = [*draft.get("data.types", {}), *draft.get("data.column_missing", {})]
    suspects = {each.name: list(each.suspects) for each in profiles}
    names = list(dict.fromkeys([*suspects, *corrected]))
    which, kind, own, shared = st.columns(4)
    name = which.selectbox("Column", names, key="corrected column", persist_state="session")
    with kind:
        select("Its type", ["number", "category"], draft.bind(("data", "types", name)), _AUTOMATIC)
    with own:
        key = ("data", "column_missing", name)
        _codes_input(draft, "Its missing codes", key, suspects.get(name, []))
    with shared:
        _codes_input(draft, "Missing codes of every column", ("data", "missing"), [])


def _show_doubts(draft: RegressionDraft, profiles: list[ColumnProfile]) -> None:
    """A survey can have hundreds, so the model's own columns come first."""
    formula = draft.get("data.formula", "").casefold()
    doubts = [each for each in profiles if each.doubt]
    doubts.sort(key=lambda each: each.name.casefold() not in formula)
    for each in doubts[:_DOUBTS_SHOWN]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f":material/warning: {literal(f'In {each.name}, {each.doubt}.')}")
            key = f"declare {each.name}"
            button("Declare missing", declare_missing, draft, each.name, each.suspects, key=key)
    if rest := [each.name for each in doubts[_DOUBTS_SHOWN:]]:
        caption(f"There are such values in {listing(rest)} too.")


def _show_table(draft: RegressionDraft, frame: pd.DataFrame, found: list[ColumnProfile]) -> None:
    def corrections(name: str) -> str:
        codes = [*draft.get(("data", "column_missing", name), []), *draft.get("data.missing", [])]
        kind = draft.get(("data", "types", name))
        parts = [f"as {kind}" if kind else "", f"missing: {', '.join(codes)}" if codes else ""]
        return "; ".join(filter(None, parts))

    overview = pd.DataFrame(
        [(c.name, c.kind, c.values, c.missing, corrections(c.name)) for c in found],
        columns=["Column", "Type", "Range or categories", "Missing", "Your corrections"],
    )
    by_column, by_row = st.tabs(["Columns", "First rows"])
    by_column.dataframe(
        overview, hide_index=True, row_height=28, height=min(len(found), 9) * 28 + 38
    )
    # As text: Streamlit would log the values of a column that it can't convert.
    first = frame.iloc[:_ROWS_SHOWN, :_COLUMNS_SHOWN].astype("str").fillna("")
    by_row.dataframe(first, hide_index=True, row_height=28, height=290)


def _encoding_note(frame: pd.DataFrame) -> list[str]:
    if (encoding := frame.attrs.get(ENCODING)) is None:
        return []
    names = {"ascii": "ASCII", "utf-8": "UTF-8", **_CHOICES["encoding"][1]}
    return [f"The encoding is {names.get(encoding, encoding)}."]


def _steps_input(draft: RegressionDraft, steps: str) -> None:
    title = "Make new columns or drop rows first, with Stata lines"
    with st.expander(title, bool(steps), key="steps"):
        text_box(
            "Steps that prepare the table",
            Field("model steps", steps, lambda text: draft.state_model(steps=text)),
            lines=True,
            placeholder="gen lwage = ln(wage)\nkeep if age >= 25",
            help="One `generate`, `replace`, `keep if` or `drop if` on each line. They run in "
            "order, row by row, before the model.",
        )


def show_preview(draft: RegressionDraft, upload: Upload | None) -> Reading:
    """The table after any steps, and its columns. If there is none, the page says why and stops."""
    has_layout = draft.source != HOSTED_TABLE  # the operator says how their file is read
    with st.container():
        if upload is not None and has_layout:
            _sheet_input(draft, upload)
    steps = draft.typed_model.get("steps", draft.get("data.steps", ""))
    data, reading, fault = draft.table | {"steps": ""}, None, None
    with st.container():
        try:
            reading = _read(data)
        except InputError as error:
            refuse(fault := error)
            if any(data.get(key) for key in CORRECTION_KEYS):
                with suppress(InputError):  # a correction may be the fault, and must stay in view
                    reading = _read({k: v for k, v in data.items() if k not in CORRECTION_KEYS})
    prepared, bad_step = reading, None
    if reading is not None and fault is None and steps.strip():
        try:
            prepared = _read(data | {"steps": steps})
        except InputError as error:
            bad_step = error
    with st.container():
        if reading is not None and prepared is not None:
            frame, profiles = reading
            size = f"{len(frame):,} rows and {len(profiles):,} columns."
            if prepared is not reading:
                size += f" After the steps below, {len(prepared[0]):,} and {len(prepared[1]):,}."
            caption(" ".join([size, *_encoding_note(frame), *frame.attrs.get(NOTES, ())]))
            _show_table(draft, *prepared)
            _show_doubts(draft, profiles)
    with st.expander(
        "Correct a type, declare missing codes, or change how the file is read", bool(fault)
    ):
        if reading is not None:
            _correction_inputs(draft, reading[1])
        if has_layout:
            _layout_inputs(draft)
    _steps_input(draft, steps)
    with st.container():
        if bad_step is not None:
            refuse(bad_step)
    if prepared is None or fault or bad_step:
        st.stop()
    return prepared
