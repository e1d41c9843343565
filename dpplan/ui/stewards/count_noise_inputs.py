"""The inputs of the page "Noise in published counts"."""

import streamlit as st

from dpplan.display.formatting import listing
from dpplan.stewardship.variance.areas import first_formulas
from dpplan.stewardship.variance.example import simulated_counts
from dpplan.stewardship.variance.plan import Roles, VariancePlan
from dpplan.ui.shared.display import caption, download_csv
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.inputs import number_box, percent_box, radio, select, text_box
from dpplan.ui.stewards.files import StewardFile, file_input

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
    label = "Your areas, one row each"
    file = file_input(draft, label, "areas", needs, resets=resets, suited_to=first_formulas)
    frame = simulated_counts() if file.upload is None else file.readable()
    if frame is not None and file.upload is None:
        download_csv("The example, as a template", "areas.csv", frame)
    names = [] if frame is None else [str(name) for name in frame.columns]

    text_box("What predicts the true count", draft.bind("mean"), lines=True)
    text_box("What predicts its noise", draft.bind("variance"), lines=True)
    caption(
        "s2 stands for the noise's variance, as measured by a trial (demonstration) release "
        "against the true (reference) counts. "
        f"The columns: {listing(names, 15) or 'none yet'}."
    )
    with st.expander("Which column is which", key="roles"):
        for role in Roles.model_fields:
            field = draft.bind(("columns", role))
            options = dict.fromkeys([*names, *filter(None, [field.shown])])
            select(_ROLES[role], list(options), field, "Work it out")
        options = dict.fromkeys(["d", *names, draft.get("degrees")])
        select("Degrees of freedom of s2", list(options), draft.bind("degrees"))
    with st.expander("Model and intervals", key="model of counts"):
        radio("Model", _MODELS, draft.bind("model"))
        percent_box("Interval level", draft.bind("confidence"))
        if draft.get("model") != "counts":
            caption("The sampler is for the Fay-Herriot model, which suits survey estimates.")
            number_box("Chains", draft.bind("sampler.chains"), step=1)
            number_box("Draws a chain", draft.bind("sampler.draws"), step=500)
            number_box("Seed", draft.bind("sampler.seed"), step=1)
    return file
