"""How often an interval finds an effect that isn't there."""

import pandas as pd

from dpplan.display.formatting import percent
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.views.charts import MOST_TERMS_DRAWN, drawn_terms
from dpplan.support.progress import Progress, silent, step


def false_positive_rates(
    simulator: Simulator, plan: RegressionPlan, progress: Progress = silent
) -> pd.DataFrame:
    """The share of significant runs for each coefficient behind the focus, were it really 0."""
    result = simulator.run(plan, step(progress, 0, 10))
    drawn = map(result.terms.index, drawn_terms(result))
    terms = result.setting.model.behind(drawn)[:MOST_TERMS_DRAWN]
    null = plan.with_changes({("effects", term): 0.0 for term in terms})
    ways: tuple[dict[str, object], ...] = (
        {"privacy.interval": "asymptotic"},
        {"privacy.interval": "bootstrap"},
        {"privacy.noisy_errors": True},
    )
    reported, corrected, by_p_value = (
        simulator.run(null.what_if(way), step(progress, index, 3))
        .summary.set_index("term")
        .loc[terms]
        for index, way in enumerate(ways)
    )
    return pd.DataFrame(
        {
            "reported": reported["power"],
            "reported_se": reported["power_se"],
            "p_value": by_p_value["p_value_power"],
            "with_noise": corrected["power"],
            "ols": reported["ols_power"],
        }
    ).reset_index()


def false_positive_table(rates: pd.DataFrame) -> pd.DataFrame:
    labels = {
        "p_value": "The released p-value",
        "reported": "Estimate over standard error",
        "with_noise": "With the noise counted",
        "ols": "Without privacy",
    }
    return pd.DataFrame(
        {"Term": rates["term"]}
        | {label: rates[name].map(percent) for name, label in labels.items()}
    )


def false_positive_sentence(rates: pd.DataFrame, privacy: Mechanism) -> str:
    worst = rates.iloc[int(rates["reported"].argmax())]
    promised = percent(1 - privacy.confidence)
    return (
        f"If {worst['term']} had no effect, a {privacy.label} server's released p-value would "
        f"call it significant in {percent(worst['p_value'])} of runs, where {promised} is "
        "promised. Its standard errors leave the noise out, so a test or an interval that you "
        f"build from them would do so in {percent(worst['reported'])}. Bootstrap intervals add the "
        "noise back."
    )
