"""The inputs of the page "Noise in published counts"."""

from contextlib import suppress

import streamlit as st

from dpplan.errors import InputError
from dpplan.formatting import listing
from dpplan.stewardship.variance.areas import Roles, first_formulas
from dpplan.stewardship.variance.example import simulated_counts
from dpplan.stewardship.variance.plan import MAX_CHAINS, MAX_DRAWS, MIN_DRAWS, VariancePlan
from dpplan.ui.display import caption, download_csv
from dpplan.ui.draft import Draft
from dpplan.ui.steward_files import StewardFile, file_input

_ROLES = {
    "area": "Area code",
    "state": "State",
    "demonstration": "Demonstration counts",
    "reference": "Reference counts",
    "population": "Population, for the deciles",
}
_MODELS = {
    "auto": "Choose for me",
    "counts": "For counts",
    "fay-herriot": "Fay-Herriot, as in Irimata (2024)",
}


def count_noise_inputs(draft: Draft[VariancePlan]) -> StewardFile:
    default = VariancePlan().to_dict()
    resets = {key: default[key] for key in ("model", "mean", "variance", "degrees", "columns")}
    needs = "Columns: area, state, published, demonstration, reference, and any predictors."
    file = file_input(draft, "Your areas, one row each", "areas", needs, resets=resets)
    frame = simulated_counts() if file.upload is None else file.readable()
    if frame is not None and file.upload is None:
        download_csv("The example, as a template", "areas.csv", frame)
    if frame is not None and file.is_new:
        with suppress(InputError):  # shown with the result
            draft.change(first_formulas(frame))
    names = [] if frame is None else [str(name) for name in frame.columns]

    st.text_area("What predicts the true count", height="content", **draft.bind("mean"))
    st.text_area("What predicts its noise", height="content", **draft.bind("variance"))
    caption(
        "s2 stands for the noise's variance, as measured by a trial (demonstration) release "
        "against the true (reference) counts. "
        f"The columns: {listing(names, 15) or 'none yet'}."
    )
    with st.expander("Which column is which"):
        for role in Roles.model_fields:
            named = draft.get(("columns", role))
            options = list(dict.fromkeys([*names, *filter(None, [named])]))
            binding = draft.bind(("columns", role))
            st.selectbox(_ROLES[role], options, None, placeholder="Work it out", **binding)
        options = list(dict.fromkeys(["d", *names, draft.get("degrees")]))
        st.selectbox("Degrees of freedom of s2", options, **draft.bind("degrees"))
    with st.expander("Model and intervals"):
        st.radio("Model", list(_MODELS), format_func=_MODELS.__getitem__, **draft.bind("model"))
        st.number_input("Interval level", 0.5, 0.999, format="%g", **draft.bind("confidence"))
        if draft.get("model") != "counts":
            caption("The sampler is for the Fay-Herriot model, which suits survey estimates.")
            st.number_input("Chains", 2, MAX_CHAINS, **draft.bind("sampler.chains"))
            st.number_input(
                "Draws a chain", MIN_DRAWS, MAX_DRAWS, step=500, **draft.bind("sampler.draws")
            )
            st.number_input("Seed", 0, 2**53 - 1, **draft.bind("sampler.seed"))
    return file
