"""The job to submit to Urban's server, with what to know before submitting it."""

from collections.abc import Hashable

import streamlit as st

from dpplan.display.formatting import counted
from dpplan.exporting.job import export_job
from dpplan.population.planning_tables import Given
from dpplan.profiles.loading import built_in
from dpplan.profiles.serving import ServedPlan
from dpplan.server.hosted import hosted_server
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import caption, download, literal
from dpplan.ui.shared.work import compute

_LABEL = "R script for Urban's server"


def offer_r_script(
    plan: ServedPlan, tables: Given, table_key: Hashable, row: st.delta_generator.DeltaGenerator
) -> None:
    """The button goes in `row`, and its notes go here. `table_key` says which tables are given."""
    urban, hosted = built_in("urban-v2"), hosted_server()
    if hosted is not None and hosted.profile.mechanism != urban.mechanism:
        return
    try:
        key = "R script", plan.model_dump_json(), table_key
        job = compute(key, lambda _: export_job(plan, tables), "Writing the R script")
    except InputError as error:
        caption(f"There is no {_LABEL}. {error}")
        return
    with row:
        download(_LABEL, "job.R", lambda: job.script)
    if job.left_out or job.notes:
        is_elsewhere = plan.server is None or plan.server.mechanism != urban.mechanism
        parts = ["these figures are not for Urban's server"] * is_elsewhere
        parts += [f"it leaves out {counted(len(job.left_out), 'item')}"] * bool(job.left_out)
        parts += [f"it has {counted(len(job.notes), 'note')}"] * bool(job.notes)
        with st.expander(f"Before you submit the R script: {'; '.join(parts)}"):
            for name, why in job.left_out:
                st.markdown(f"**{literal(f'Left out: {name}.')}** {literal(why)}")
            for note in job.notes:
                st.markdown(literal(note))
