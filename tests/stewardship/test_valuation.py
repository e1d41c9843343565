from importlib.metadata import distribution

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import minimize_scalar

from dpplan import InputError
from dpplan.project import editing
from dpplan.project.plan import ProjectPlan
from dpplan.stewardship.valuation.examples import simulated_views, talk_tables
from dpplan.stewardship.valuation.plan import ValuationPlan
from dpplan.stewardship.valuation.preferences import NEST_TERM, PUBLISHED
from dpplan.stewardship.valuation.views import Views, estimate_preferences

TRAITS = ["employment_status", "industry", "age", "bar_chart", "multiple_years", "current_year"]
VIEWS = simulated_views(20)


def estimate(views, **options):
    return estimate_preferences(views, Views(**options)).table.set_index("term")


def test_the_talks_tables_are_worth_what_the_talk_says():
    result = ValuationPlan().run()
    assert result.summary["valuation"].round(3).tolist() == [0.361, 0.639]
    assert result.summary["epsilon"].round(3).tolist() == [0.361, 0.639]
    # The talk's colour scale for cells runs from 0 to 5%.
    assert result.cells["valuation"].sum() == pytest.approx(1)
    assert result.cells["valuation"].max() == pytest.approx(0.05, abs=0.002)
    years = result.cell_grids["Age by year"]
    assert years.loc["20-34", "2021"] / years.loc["20-34", "2020"] == pytest.approx(np.exp(1.17))


# pyblp 1.3 on Nevo's (2000) fictional cereal data, by 2SLS with robust errors.
@pytest.mark.parametrize(
    ("nest", "price", "within"),
    [
        ("single", (-1.3293101, 0.40559505), (0.98246264, 0.01379161)),
        ("mushy", (-6.9044031, 0.49316589), (0.95372079, 0.019677553)),
    ],
)
def test_matches_pyblp_on_the_cereal_data(nest, price, within):
    cereal = pd.read_csv(distribution("pyblp").locate_file("pyblp/data/nevo_products.csv"))
    names = {"market_ids": "market", "product_ids": "publication", "shares": "views", nest: "nest"}
    views = cereal.assign(single=1, visitors=1).rename(columns=names)
    options = {"constant": False, "nest_size_instrument": True}
    table = estimate(views, characteristics=["prices"], endogenous=["prices"], **options)
    np.testing.assert_allclose(table, [price, within], rtol=1e-6)


@pytest.mark.parametrize("effects", [False, True])
@pytest.mark.parametrize("robust", [False, True])
def test_ols_matches_statsmodels(effects, robust):
    rows = VIEWS.copy()
    outside = rows["visitors"] - rows.groupby("market")["views"].transform("sum")
    rows["y"] = np.log(rows["views"] / outside)
    rows["w"] = np.log(rows["views"] / rows.groupby(["market", "nest"])["views"].transform("sum"))
    fit = smf.ols(f"y ~ {' + '.join(TRAITS)} + w" + " + C(market)" * effects, rows).fit()
    scale = np.sqrt(len(rows) / (len(rows) - 20 * effects))
    errors = fit.HC0_se * scale if robust else fit.bse
    table = estimate(VIEWS, estimator="ols", market_effects=effects, robust=robust)
    expected = pd.concat([fit.params, errors], axis=1).loc[[*TRAITS, "w"]]
    np.testing.assert_allclose(table.loc[[*TRAITS, NEST_TERM]], expected, rtol=1e-8)


@pytest.mark.slow
def test_2sls_recovers_a_simulated_truth_with_honest_errors():
    terms, runs = [*TRAITS, NEST_TERM], 40
    truth = PUBLISHED.table.set_index("term")["coefficient"][terms]
    scores, valuations = [], []
    for seed in range(runs):
        result = ValuationPlan(views=Views(market_effects=True)).run(
            views=simulated_views(40, seed), data=talk_tables()
        )
        table = result.preferences.table.set_index("term").loc[terms]
        scores.append((table["coefficient"] - truth) / table["se"])
        first = result.summary.iloc[0]
        valuations.append((first["valuation"] - 0.3613) / first["valuation_se"])
    scores = np.column_stack([scores, valuations])
    assert np.abs(scores.mean(axis=0)).max() < 3.5 / np.sqrt(runs)
    assert np.abs(scores.std(axis=0) - 1).max() < 3.5 / np.sqrt(2 * runs)


def test_ols_is_biased_and_says_so():
    found = estimate_preferences(simulated_views(), Views(estimator="ols", market_effects=True))
    _, nest, se = found.table.iloc[-1]
    assert nest - 0.358 > 3 * se
    assert "OLS overstates" in found.cautions[0]


def test_weak_instruments_and_unviewed_rows_are_reported():
    noise = np.random.default_rng(0).random(len(VIEWS))
    views = VIEWS.assign(chance=noise, views=VIEWS["views"].where(VIEWS.index != 3, 0))
    cautions = " ".join(estimate_preferences(views, Views(instruments=["chance"])).cautions)
    assert "instruments are weak" in cautions and "no views, and so no log: 1 row" in cautions


def test_page_views_alone_value_their_own_publications():
    summary = ValuationPlan().run(views=VIEWS).summary
    assert len(summary) == 28 and summary["epsilon"].sum() == pytest.approx(1)


def test_the_least_error_split_is_the_minimum():
    tables = [
        {"name": "A", "cells": 200, "sensitivity": 2, "characteristics": {"Age": 1}},
        {"name": "B", "cells": 6, "characteristics": {"gender": 1}},
    ]
    summary = ValuationPlan(tables=tables, epsilon=3, rule="least-error").run().summary
    a, b = np.exp([-0.525, 0.069])
    best = minimize_scalar(lambda e: a * 200 * 4 / e**2 + b * 6 / (3 - e) ** 2, bounds=(0.1, 2.9))
    assert summary["epsilon"].tolist() == pytest.approx([best.x, 3 - best.x], abs=1e-4)

    noise = np.random.default_rng(0).laplace(0, 2 / best.x, 400_000)
    assert summary["noise_sd"][0] == pytest.approx(noise.std(), rel=0.006)
    assert (abs(noise) < summary["margin_95"][0]).mean() == pytest.approx(0.95, abs=0.0012)


@pytest.mark.parametrize("rule", ["proportional", "least-error"])
def test_a_project_splits_its_budget_as_the_valuation_does(rule):
    result = ValuationPlan(rule=rule, epsilon=2).run()
    project = editing.add(ProjectPlan(), result.project_items())
    project = project.with_changes({"budget.split": "weight", "budget.epsilon": 2})
    np.testing.assert_allclose(project.run().summary["epsilon"], result.summary["epsilon"], 1e-3)


def test_a_plans_own_coefficient_values_a_new_characteristic():
    cells = pd.DataFrame({"table": ["A", "B"], "Has map": ["yes", "no"]})
    summary = ValuationPlan(coefficients={"has_map": np.log(3)}).run(data=cells).summary
    assert summary["valuation"].tolist() == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("views", "options", "cause"),
    [
        (VIEWS.assign(visitors=1000), {}, 'market "1".*exceeds its 1,000 visitors'),
        (VIEWS.assign(visitors=VIEWS.index + 10**6), {}, "visitors of market .* differ"),
        (VIEWS.iloc[[0, *range(99)]], {}, "appears twice in market"),
        (
            VIEWS.assign(young=1 - VIEWS["age"]),
            {},
            '"young" is collinear with "Constant" and "age"',
        ),
        (VIEWS.assign(t=VIEWS["market"]), {"market_effects": True}, '"t".*market fixed effects'),
        (VIEWS.assign(nest=1), {"market_effects": True}, "need several nests"),
        (VIEWS, {"estimator": "2sls", "instruments": []}, "needs a relevant instrument"),
        (VIEWS.head(5), {}, "too few"),
        (VIEWS.assign(views=0), {}, "no views"),
        (VIEWS.rename(columns={"visitors": "visitor"}), {}, 'Did you mean "visitor"'),
    ],
)
def test_bad_page_views_are_refused_with_the_cause(views, options, cause):
    with pytest.raises(InputError, match=cause):
        estimate(views, **options)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (talk_tables().rename(columns={"age": "ages"}), 'Did you mean "age"'),
        (talk_tables()[["table", "row", "col"]], "no characteristics"),
        (talk_tables().assign(industry=75), r'"industry" is outside 0 to 1.*\(75\)'),
        (talk_tables().assign(industry=-1), "outside 0 to 1"),
        (talk_tables().assign(occupaton=["Y", "N"] * 20), 'Did you mean "occupation"'),
        (talk_tables().assign(gendr="by sex"), 'Did you mean "gender"'),
        (talk_tables().assign(has_map=["x", None] * 20), '"has_map" has no coefficient'),
        (talk_tables().assign(sensitivity=0), "must be above 0"),
    ],
)
def test_bad_candidates_are_refused_with_the_cause(cells, cause):
    with pytest.raises(InputError, match=cause):
        ValuationPlan().run(data=cells)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"coefficients": {"curent_year": 3}}, 'change nothing. Did you mean "current_year"'),
        ({"tables": [{"name": "A", "characteristics": {"age": 75}}]}, "outside 0 to 1"),
        ({"tables": [{"name": "A", "characteristics": {"age": 75}}], "views": {}}, "outside 0"),
        (
            {
                "tables": [{"name": "A", "characteristics": {"year": 2021}}, {"name": "B"}],
                "coefficients": {"year": 1},
            },
            "worth nothing",
        ),
    ],
)
def test_mistakes_in_a_plan_are_refused_with_the_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        ValuationPlan.from_dict(options).run()


def test_notes_and_a_characteristic_on_its_own_scale_are_accepted():
    cells = pd.DataFrame({"table": ["A", "B"], "age": [100, 0], "notes": ["draft", None]})
    in_percent = ValuationPlan().run(data=cells, views=VIEWS.assign(age=VIEWS["age"] * 100))
    in_shares = ValuationPlan().run(data=cells.assign(age=[1, 0]), views=VIEWS)
    np.testing.assert_allclose(in_percent.summary["valuation"], in_shares.summary["valuation"])
