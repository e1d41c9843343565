import streamlit as st

from dpplan.display.formatting import number, percent
from dpplan.stewardship.peak_memory import run_in_room
from dpplan.stewardship.variance.plan import VariancePlan
from dpplan.ui.shared.display import callout, caption, download_csv, show_chart, show_table
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.work import compute
from dpplan.ui.stewards.count_noise_inputs import count_noise_inputs
from dpplan.ui.stewards.files import download_plan

st.title("Noise in published counts")

draft = Draft(VariancePlan())
with st.sidebar:
    file = count_noise_inputs(draft)

areas, plan = file.table(), draft.plan()
result = compute(
    (plan, file.key), lambda progress: run_in_room(plan, progress, data=areas), "Fitting the model"
)

callout("", result.headline)
if result.simulated:
    caption(
        f"A simulated example: {len(result.summary):,} areas' counts of a small group, with "
        "discrete Gaussian noise, no negative counts and exact state totals."
    )
if (overall := result.overall) is not None:
    published, model, coverage = st.columns(3)
    published.metric("Error of the published counts (RMSE)", number(overall["rmse_published"]))
    model.metric("Error of the model's estimates (RMSE)", number(overall["rmse_model"]))
    label = f"{plan.confidence * 100:g}% intervals that hold the reference"
    coverage.metric(label, percent(overall["coverage"]))
for caution in result.cautions:
    callout("", caution, "caution")
show_chart(result.chart())

with st.container(horizontal=True):
    download_csv("Each area's estimate", "area-estimates.csv", result.summary)
    if result.by_decile is not None:
        download_csv("Errors by decile", "deciles.csv", result.by_decile)
    download_csv("Parameters", "parameters.csv", result.parameters)
    download_plan(plan)

if result.by_decile is not None:
    st.subheader("By decile")
    show_table(result.shown_deciles)
    caption(
        f"{result.deciles}. MAPE is the demonstration release's mean absolute percent error, over "
        "areas whose reference count isn't 0. RMSE is the root mean squared error against the "
        "reference counts. The last row is the 5% of areas with the largest reference counts."
    )

st.subheader("Each area")
caption(
    "estimate is the true count's posterior mean, with its sd and its interval from lower to "
    "upper. variance is that of the noise in the published count, and s2 the first guess at it."
)
columns = ["area", "published", "estimate", "sd", "lower", "upper", "variance", "s2"]
columns += ["floored"] * bool(result.summary["floored"].any())
for note in result.file_notes:
    caption(note)
st.dataframe(result.summary[columns].head(5000).round(3), hide_index=True, height=300)
if len(result.summary) > 5000:
    caption("These are the first 5,000 areas. The download has them all.")

st.subheader("The model")
caption(result.account)
show_table(result.shown_parameters)
