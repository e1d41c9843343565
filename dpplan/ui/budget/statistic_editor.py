"""The sidebar in which the visitor edits a summary statistic."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any

import pandas as pd
import streamlit as st
from pandas.api.types import is_numeric_dtype

from dpplan.data.tables.examples import EXAMPLES
from dpplan.data.tables.load import load_table
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import exact_span
from dpplan.plan.base import value_at
from dpplan.plan.fields import MAX_N, MIN_N
from dpplan.server.hosted import hosted_server
from dpplan.summaries.plan import GROUPED_TYPES, Distribution, StatisticPlan
from dpplan.summaries.presets import JOB_TRAINING
from dpplan.summaries.result import TYPE_NAMES
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.server import ask_for_server
from dpplan.ui.shared.display import callout, caption, literal
from dpplan.ui.shared.draft import Draft, Field, adopt
from dpplan.ui.shared.file_facts import population_toggle
from dpplan.ui.shared.inputs import (
    button,
    limit_boxes,
    log_slider,
    log_steps,
    number_box,
    percent_box,
    select,
    text_box,
    toggle,
)
from dpplan.ui.shared.uploads import (
    Upload,
    find_upload,
    hosted_file,
    table_for,
    takes_uploads,
    upload_box,
)
from dpplan.workspace.servers import on_server

StatisticDraft = Draft[StatisticPlan]

_SOURCES = {
    "hosted": "The server's synthetic file",
    "described": "A described distribution",
    "cps": "Example: earnings (CPS)",
    "nsw": "Example: job training (NSW)",
    "nsw-panel": "Example: a panel (NSW)",
    "card": "Example: wages (Card)",
    "own": "Your own table",
}
_EXAMPLE_SUBJECTS = {
    "cps": {"column": "re78", "group": "marr == 1"},
    "nsw": {"column": "re78", "group": "treat == 1"},
    "nsw-panel": {"column": "re", "group": "treat == 1"},
    "card": {"column": "lwage", "group": "nearc4 == 1"},
}
_METHODS = {
    "noisy-n": "Private (M2)",
    "centred": "Private, with centred sums",
    "known-n": "Public (M1)",
}
_VARIANCES = {
    "assumed": "The planning data (free)",
    "private": "A private estimate (uses some ε)",
    "worst-case": "The most the range allows (free)",
}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SIZES = log_steps(MIN_N, MAX_N)
_EPSILONS = log_steps(0.001, 100)
_FORGET_THE_COLUMN = dict.fromkeys(
    ("statistic.range", "statistic.edges", "statistic.step", "statistic.effect", "tolerances.error")
)
_FORGET_THE_TABLE = _FORGET_THE_COLUMN | dict.fromkeys(("n", "statistic.column", "statistic.group"))
_OF_A_SHAPE = _FORGET_THE_COLUMN | dict.fromkeys(("distribution.mean", "distribution.group_gap"))
_OF_A_TYPE = dict.fromkeys(
    (
        "tolerances.error",
        "statistic.edges",
        "statistic.step",
        "statistic.quantile",
        "statistic.effect",
    )
)


def statistic_draft() -> StatisticDraft:
    return Draft(StatisticPlan())


def servers_range(plan: StatisticPlan) -> tuple[float, float] | None:
    """The limits that its server fixes for its column."""
    return plan.with_changes({"statistic.range": None}).stated_range if plan.server else None


def _source_of(data: dict[str, Any] | None) -> str:
    if data is None:
        return "described"
    is_hosted = (hosted := hosted_file()) and data.get("fingerprint") == hosted.fingerprint
    return "hosted" if is_hosted else str(data.get("example", "own"))


def _clears(draft: StatisticDraft, keys: Iterable[str], what: str) -> str:
    """The words beside Undo, if a new `what` would clear any of these that the visitor has set."""
    default = StatisticPlan().to_dict()
    is_set = any(draft.get(key) not in (None, value_at(default, key)) for key in keys)
    return f"The new {what} cleared the settings that belonged to the old one." * is_set


def _regressions_table() -> dict[str, Any]:
    """The file that the visitor's regression uses, with its reading options, if it has one."""
    data = RegressionDraft().table
    known = {key: value for key, value in data.items() if key in TableSource.model_fields}
    if data.get("steps"):  # a statistic has no steps, so the filter would mean something else
        known["where"] = ""
    return known if data.get("file") and _source_of(data) == "own" else {}


def _subject(kind: str, column: str | None, group: str | None) -> dict[str, Any]:
    """The column and group, each only if this type of statistic uses it."""
    return {
        "statistic.column": None if kind == "count" else column,
        "statistic.group": group if kind in GROUPED_TYPES else None,
    }


def _carry_subject(draft: StatisticDraft, kind: str) -> dict[str, Any]:
    """What the new type doesn't use leaves the plan, and returns with a type that does."""
    if (data := draft.get("data")) is None:
        return {}
    example = data.get("example")
    note = f"subject of {example or data.get('file')}"
    kept = dict(draft.note(note, _EXAMPLE_SUBJECTS[example] if example else {}))
    old = draft.get("statistic.type")
    if old != "count":
        kept["column"] = draft.get("statistic.column")
    if old in GROUPED_TYPES:
        kept["group"] = draft.get("statistic.group")
    draft.remember(note, kept)
    return _subject(kind, kept.get("column") or _first_column(data), kept.get("group"))


def _first_column(data: dict[str, Any]) -> str | None:
    """Of an uploaded table, if it is here and can be read."""
    source = TableSource(**data)
    with suppress(InputError):
        if find_upload(source) and (frame := table_for(source)) is not None:
            return str([*frame.select_dtypes("number").columns, *frame.columns][0])
    return None


def _on_table(draft: StatisticDraft, data: dict[str, Any]) -> dict[str, Any]:
    subject = _subject(draft.get("statistic.type"), _first_column(data), None)
    return {"distribution": None, "data": data, **_FORGET_THE_TABLE, **subject}


def _switch_source(draft: StatisticDraft, source: str) -> dict[str, Any]:
    if source == "own":
        return _on_table(draft, _regressions_table())
    if source == "hosted" and (hosted := hosted_server()):
        return _on_table(draft, hosted.data)
    changes: dict[str, Any] = {"distribution": None, "data": None, **_FORGET_THE_TABLE}
    if source != "described":
        changes["data"] = {"example": source}
        changes |= _subject(draft.get("statistic.type"), **_EXAMPLE_SUBJECTS[source])
    return changes


def _take(draft: StatisticDraft, upload: Upload, was_awaited: bool = False) -> None:
    """The file that the plan waits for, or a corrected copy of it, keeps the plan's settings."""
    named, old = {"file": upload.name, "fingerprint": upload.fingerprint}, draft.get("data", {})
    if PurePath(old.get("file", "")).name == upload.name or (
        old.get("fingerprint") == upload.fingerprint
    ):
        draft.change({"data": old | named})
    elif not old.get("file"):
        draft.change(_on_table(draft, named))
    elif not was_awaited:
        draft.replace(_on_table(draft, named), f"{upload.name} replaced {old['file']}.")


def _own_table(draft: StatisticDraft) -> pd.DataFrame | None:
    """None while the plan's file is not here."""
    source, other = TableSource(**draft.get("data")), _regressions_table()
    found = find_upload(source) if source.file else None
    label = "A synthetic or public table"
    upload = upload_box(label, "statistic", lambda new: _take(draft, new, found is None))
    if upload and found is None:
        button(f"Use {literal(upload.name)}", _take, draft, upload)
    if other and TableSource(**other).reading() != source.reading():
        button(
            "Use the regression's table",
            lambda: draft.replace(_on_table(draft, other), "The regression's table is now in use."),
        )
    if found is None:
        return None
    if found != upload:
        caption(f"Using {found.name}.")
    try:
        return table_for(source)
    except InputError as error:
        raise InputError(
            f'{error} To say how the file is read, upload it on the "Use your own data" page, and '
            "then use the regression's table here."
        ) from None


def _table_inputs(draft: StatisticDraft, frame: pd.DataFrame, kind: str) -> None:
    names = [str(name) for name in frame.columns]
    if kind != "count":
        column = draft.get("statistic.column")
        select(
            "Column",
            dict.fromkeys([*names, *filter(None, [column])]).keys(),
            draft.field(
                "column",
                column,
                lambda new: {"statistic.column": new} | _FORGET_THE_COLUMN,
                undo=_clears(draft, _FORGET_THE_COLUMN, "column"),
            ),
            accept_new_options=True,
            help="Pick one, or type a transform such as `log(income)`.",
        )
    if kind in GROUPED_TYPES:
        label = "Rows to count" if kind == "count" else "Group, to compare with the rest"
        text_box(label, draft.bind("statistic.group", ""), placeholder="age >= 65")
    if kind == "difference":
        number_box(
            "Assumed effect",
            draft.bind("statistic.effect"),
            blank="As in the table",
            help="The true difference to find. An empty box takes the table's own.",
        )
    text_box("Row filter", draft.bind("data.where", ""), placeholder="All rows")


def _holds_categories(frame: pd.DataFrame | None, column: str) -> bool:
    return frame is not None and column in frame and not is_numeric_dtype(frame[column])


def _distribution_inputs(draft: StatisticDraft, kind: str) -> None:
    default = Distribution()

    def reshape(shape: str) -> None:
        changes: dict[str, Any] = {"distribution.shape": shape}
        words = ""
        if "binary" in (shape, draft.get("distribution.shape")):  # which has other units
            words = _clears(draft, _OF_A_SHAPE, "shape")
            mean = {"distribution.mean": 0.5} if shape == "binary" else {}
            changes |= _OF_A_SHAPE | mean
        draft.replace(changes, words)

    if kind != "count":
        shape = draft.get("distribution.shape", default.shape)
        shapes = ["lognormal", "normal", "uniform", "binary"]
        select(
            "Shape",
            {shape: shape.capitalize() for shape in shapes},
            Field("shape", shape, reshape),
            help="Lognormal is skewed, as incomes are. Binary is 0 or 1.",
        )
        left, right = st.columns(2)
        with left:
            number_box("Mean", draft.bind("distribution.mean", default.mean), step=1)
        if shape != "binary":
            with right:
                number_box("SD", draft.bind("distribution.sd", default.sd), step=1)
    if kind in GROUPED_TYPES:
        share = draft.bind("distribution.group_share", default.group_share)
        percent_box("Rows in the group", share)
    if kind == "difference":
        gap = draft.bind("distribution.group_gap", 0)
        number_box("The group's mean less the others'", gap, step=1)


def _range_inputs(draft: StatisticDraft, kind: str) -> None:
    if (fixed := servers_range(draft.last_valid)) is not None:
        caption(f"Limits: {exact_span(fixed)}, fixed by the server.")
        return
    limit_boxes(draft, "statistic.range", ("Lower limit", "Upper limit"), blank="Automatic")
    if kind == "histogram":
        caption("Values beyond the limits count in the end bins. More bins hold fewer rows each.")
    elif kind == "quantile":
        caption("The answer is chosen from this range, which must hold the quantile.")
    else:
        caption("Values are clipped to this range. A narrow one means less noise, and more bias.")


def parse_edges(text: str) -> list[float | str]:
    """What isn't a number is kept, so that the plan can name it."""

    def parse(word: str) -> float | str:
        try:
            return float(word.replace(",", "") if _THOUSANDS.fullmatch(word) else word)
        except ValueError:
            return word

    # Commas separate the edges only where nothing else does.
    words = re.split(r",?[\s;]+", text.strip(" ,;[]"))
    return [parse(word) for word in (words if len(words) > 1 else words[0].split(",")) if word]


def _shape_inputs(draft: StatisticDraft, kind: str) -> None:
    if kind == "quantile":
        quantile = draft.bind("statistic.quantile", 0.5)
        number_box("Quantile", quantile, step=0.05, help="0.5 is the median.")
    edges = draft.get("statistic.edges", []) if kind == "histogram" else []
    takes_range = kind == "histogram" or not draft.last_valid.privacy.is_observed
    if kind != "count" and takes_range and not edges:
        _range_inputs(draft, kind)
    if kind == "histogram":
        number_box("Bins", draft.bind("statistic.bins", 10), step=1, disabled=bool(edges))
        shown = " ".join(edge if isinstance(edge, str) else f"{edge:.12g}" for edge in edges)
        key = "statistic.edges"
        field = draft.field("edges", shown, lambda text: {key: parse_edges(text)}, key)
        text_box("Or your own bin edges", field, placeholder="0 10000 25000 100000")


def _mechanism_inputs(draft: StatisticDraft, kind: str) -> None:
    privacy = draft.last_valid.privacy
    noises = {"laplace": "Laplace", "gaussian": "Gaussian"}
    mechanisms = {"exponential": "Exponential", **noises} if kind == "quantile" else noises
    mechanism = draft.bind("privacy.mechanism")
    if draft.is_fixed("privacy.mechanism"):
        caption(f"Mechanism: {privacy.label}, fixed by the server.")
    else:
        mechanisms |= {privacy.mechanism: privacy.label} if privacy.is_observed else {}
        select("Mechanism", mechanisms, mechanism, help="Gaussian noise also needs a δ.")
    if privacy.uses_delta and not draft.is_fixed("privacy.delta"):
        number_box("δ", draft.bind("privacy.delta"), step=1e-7)
    if privacy.is_observed and not draft.is_fixed("privacy.mos_fraction"):
        percent_box("Rows sampled for sensitivity", draft.bind("privacy.mos_fraction"))


def _method_inputs(draft: StatisticDraft, kind: str) -> None:
    select(
        "The number of rows is",
        _METHODS,
        draft.bind("statistic.method"),
        help="M2 divides a noisy sum by a noisy count, and hides who is in the data. M1 divides "
        "by the true n, and hides only their values. Centring the sums on the range cuts M2's "
        "noise.",
    )
    if kind == "difference" and draft.get("statistic.method") != "known-n":
        toggle(
            "Split ε between the groups",
            draft.bind("statistic.split_groups"),
            help="Some servers do, though disjoint groups may each use all of it.",
        )
    if kind in ("mean", "difference"):
        select(
            "Intervals take the variance from",
            _VARIANCES,
            draft.bind("statistic.variance"),
            help="An interval needs the column's variance, which is confidential too.",
        )
    if kind == "quantile":
        help_text = "The answer is a multiple of this."
        number_box("Step", draft.bind("statistic.step"), blank="Automatic", help=help_text)


def _expert_inputs(draft: StatisticDraft, kind: str) -> None:
    _mechanism_inputs(draft, kind)
    plan = draft.last_valid
    # MOS has no method, but a project refuses a public n, so that choice must stay in reach.
    if not plan.privacy.is_observed or plan.statistic.n_is_public:
        _method_inputs(draft, kind)
    if not draft.is_fixed("privacy.confidence"):
        percent_box("Confidence", draft.bind("privacy.confidence"))
    if draft.get("data") is not None:
        population_toggle(draft)


def _load_example(draft: StatisticDraft) -> None:
    adopt(on_server(JOB_TRAINING, draft.last_valid.server), "The example replaced your statistic.")


def edit_statistic() -> tuple[StatisticPlan, pd.DataFrame | None]:
    """The visitor's plan, and its table if that was uploaded."""
    draft = statistic_draft()

    def retype(kind: str) -> dict[str, Any]:
        changes = _OF_A_TYPE | {"statistic.type": kind} | _carry_subject(draft, kind)
        if kind == "difference" and draft.get("distribution") == Distribution().model_dump():
            changes["distribution.group_gap"] = 5000.0  # so that there is a difference to find
        if "quantile" in (kind, draft.get("statistic.type")):
            changes["privacy.mechanism"] = "exponential" if kind == "quantile" else "laplace"
        return changes

    kind, data = draft.get("statistic.type"), draft.get("data")
    source = _source_of(data)
    is_offered = {"hosted": hosted_file() is not None, "own": takes_uploads() or not hosted_file()}
    sources = {k: words for k, words in _SOURCES.items() if is_offered.get(k, True) or k == source}
    with st.sidebar:
        ask_for_server(draft)
        undo = _clears(draft, _OF_A_TYPE, "statistic")
        select("Statistic", TYPE_NAMES, draft.field("type", kind, retype, undo=undo))
        undo = _clears(draft, [*_FORGET_THE_TABLE, "distribution", "data"], "data")
        switch = partial(_switch_source, draft)
        select("Data", sources, draft.field("source", source, switch, undo=undo))
        uploaded = _own_table(draft) if source == "own" else None
        uploaded = table_for(TableSource(**data)) if source == "hosted" else uploaded
        frame = load_table(TableSource(example=source), None) if source in EXAMPLES else uploaded
    if source == "own" and frame is None:
        wanted = draft.get("data.file", "a table")
        callout(
            f"Upload {wanted} on the left.", "Use synthetic or public data, never confidential."
        )
        st.stop()
    with st.sidebar:
        about = "More of it buys less noise."
        log_slider("Privacy budget ε", draft.bind("privacy.epsilon"), _EPSILONS, 0.5, about)
        with st.container():
            if frame is None:
                _distribution_inputs(draft, kind)
                n_help = "The number of rows in the confidential data."
                if draft.is_fixed("n"):
                    caption(f"n = {draft.get('n'):,}, fixed by the server.")
                else:
                    log_slider("Sample size n", draft.bind("n", 10_000), _SIZES, 10_000, n_help)
            else:
                _table_inputs(draft, frame, kind)
                whole = draft.get("data.confidential_rows")
                number_box(
                    "Sample size n",
                    draft.bind("n", name="n of a table"),
                    blank=f"Its share of {whole:,}" if whole else "As in the table",
                    disabled=draft.is_fixed("n"),
                    step=1000,
                    help="The confidential data's rows, after the filter.",
                )
            if kind != "histogram" or not _holds_categories(frame, draft.get("statistic.column")):
                _shape_inputs(draft, kind)
        percent_box(
            "Target: relative error",
            draft.bind("tolerances.relative_error"),
            help="How far the private answer may be from the non-private one.",
            disabled=draft.get("tolerances.error") is not None,
        )
        number_box(
            "Or an absolute error",
            draft.bind("tolerances.error"),
            blank="None",
            help="In the statistic's own units. It replaces the relative target.",
        )
        with st.expander("Mechanism and intervals", key="statistic options"):
            _expert_inputs(draft, kind)
        button("Load the job-training example", _load_example, draft)
        if source in EXAMPLES:
            caption(EXAMPLES[source].credit)
    return draft.plan(), uploaded
