"""Newton steps on real tables: the ε that they need, and how literal releases cover.

    python benchmarks/newton.py needed
    python benchmarks/newton.py coverage [RELEASES [WORD ...]]

`coverage` plans on a small guide, and then rehearses on samples of the whole table, which the plan
never saw. It takes about a quarter of an hour. A WORD picks the models whose names hold it.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import dpplan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.passing_epsilon import smallest_passing_epsilon

# A table of causaldata's, a command, and the term in focus.
SPECIFICATIONS = [
    ("abortion", "reg lnr repeal ur income if bf15==1, r", "ur"),
    ("adult_services", "reg lnw unsafe age schooling hot, r", "unsafe"),
    ("black_politicians", "reg responded i.leg_black##i.treat_out south, r", "south"),
    ("castle", "reg l_homicide post unemployrt poverty, r", "post"),
    ("close_college", "reg lwage educ c.exper##c.exper black south smsa", "educ"),
    ("close_college", "ivreg2 lwage exper black south smsa (educ = nearc4), r", "educ"),
    ("close_elections_lmb", "reg score democrat demvoteshare, r", "democrat"),
    ("cps_mixtape", "reg re78 re74 re75 educ age black, r", "educ"),
    ("credit_cards", "reg LateSept LateApril AGE BillApril, r", "AGE"),
    ("gapminder", "lm(lifeExp ~ log(gdpPercap) + continent)", "log(gdpPercap)"),
    ("gov_transfers", "reg Support c.Income_Centered##c.Participation, r", "Participation"),
    ("mortgages", "reg home_ownership vet_wwko nonwhite qob_minus_kw, r", "vet_wwko"),
    ("Mroz", "lm(lwg ~ wc + age + k5 + inc)", "inc"),
    ("nhefs_complete", "lm(wt82_71 ~ qsmk + age + I(age^2) + factor(sex) + wt71)", "qsmk"),
    ("nsw_mixtape", "reg re78 treat age educ black re75, r", "treat"),
    ("organ_donations", "reg Rate Quarter_Num, r", "Quarter_Num"),
    (
        "restaurant_inspections",
        "reg inspection_score NumberofLocations i.Year, r",
        "NumberofLocations",
    ),
    (
        "scorecard",
        "lm(log(earnings_med) ~ log(count_working) + factor(year))",
        "log(count_working)",
    ),
    ("social_insure", "reg takeup_survey intensive male age agpop, r", "age"),
    ("texas", "reg bmprison poverty ur income, r", "poverty"),
    ("thornton_hiv", "reg got any distvct age, r", "any"),
]

# A table, a command, the term in focus, and any column whose rows are sampled together.
MODELS = {
    "OLS": ("cps_mixtape", "reg re78 re75 educ c.age##c.age black", "educ", ""),
    "weights": ("close_elections_lmb", "reg score democrat lagdemocrat [pw=year]", "democrat", ""),
    "2SLS": ("close_college", "ivregress 2sls lwage (educ = nearc4) exper black, r", "educ", ""),
    "logit": ("credit_cards", "logit LateSept LateApril AGE BillApril, r", "AGE", ""),
    "probit": ("thornton_hiv", "probit got any distvct age\nmargins, dydx(any)", "dydx(any)", ""),
    "Poisson": ("nhefs_complete", "poisson smokeintensity age wt71 qsmk, r", "age", ""),
    "person effects": ("adult_services", "areg lnw unsafe llength hot, a(id) cl(id)", "hot", "id"),
    "shared effects": ("cps_mixtape", "areg re78 re75 age black, a(educ) r", "age", ""),
    "large clusters": ("cps_mixtape", "reg re78 re75 black, cl(block)", "re75", ""),
}
# The rows of each, and the share of each column that is shuffled.
GUIDES = {"good": (2000, 0.0), "poor": (400, 0.6)}
BLOCKS = 40  # stated in the plan, or a guide of 400 rows would make them look like small clusters
SIZES = [(20_000, 1), (100_000, 1), (20_000, 50), (50_000, 2000)]


def table_of(name: str) -> pd.DataFrame:
    return import_module(f"causaldata.{name}").load_pandas().data


def plan_of(command: str, term: str, n: int, **privacy: Any) -> dpplan.RegressionPlan:
    values = {"n": n, "focus": [term], "data": {"formula": command}, "privacy": privacy}
    return dpplan.RegressionPlan.from_dict(values)


def needed(name: str, command: str, term: str) -> list[float]:
    """Infinite where no ε up to 1,000 passes."""
    simulator = Simulator(table_of(name))
    plans = [plan_of(command, term, 10**6, mechanism=each) for each in ("laplace", "newton")]
    return [smallest_passing_epsilon(simulator, plan) or np.inf for plan in plans]


def sample(table: pd.DataFrame, n: int, unit: str, rng: np.random.Generator) -> pd.DataFrame:
    if not unit:
        drawn = table.iloc[rng.integers(len(table), size=n)]
        return drawn.assign(block=rng.integers(BLOCKS, size=n))
    members = list(table.groupby(unit).indices.values())
    picks = [members[k] for k in rng.integers(len(members), size=n * len(members) // len(table))]
    codes = np.arange(len(picks)).repeat([len(each) for each in picks])
    return table.iloc[np.concatenate(picks)].assign(**{unit: codes})


def coverage(model: str, kind: str, n: int, epsilon: float, releases: int) -> dict[str, Any]:
    (name, command, term, unit), (size, shuffled) = MODELS[model], GUIDES[kind]
    rng, plan = (
        np.random.default_rng(1),
        plan_of(command, term, n, mechanism="newton", epsilon=epsilon),
    )
    plan = plan.with_changes({"data.clusters": BLOCKS}) if "block" in command else plan
    table = table_of(name).assign(block=lambda rows: np.arange(len(rows)) % BLOCKS)
    table = table[Simulator(table).design(plan).kept]
    guide = sample(table, size, unit, rng).reset_index(drop=True)
    for column in guide.columns.drop(unit or []):
        moved = np.flatnonzero(rng.random(len(guide)) < shuffled)
        guide.loc[moved, column] = guide[column].to_numpy()[rng.permutation(moved)]
    planned = dpplan.simulate(plan, data=guide).summary.set_index("term").loc[term]
    answers = [
        dpplan.rehearse(plan, data=guide, rows=sample(table, n, unit, rng), seed=seed)
        for seed in range(releases)
    ]
    found = pd.concat(answers).query("term == @term")
    # A margin is averaged over the guide's rows, and so is its true value.
    exact = plan.with_changes({"privacy.epsilon": 1e6, "n": len(table)})
    truth = dpplan.rehearse(exact, data=guide, rows=table).set_index("term")["estimate"][term]
    return {
        **{"model": model, "guide": kind, "n": n, "ε": epsilon, "valid": planned["valid"]},
        "planned": planned["coverage"],
        "covers": ((found["low"] <= truth) & (truth <= found["high"])).mean(),
        "failed": found["estimate"].isna().mean(),
    }


def main() -> None:
    task, *rest = sys.argv[1:] or ["needed"]
    with ProcessPoolExecutor(2) as pool:
        if task == "needed":
            found = pd.DataFrame(pool.map(needed, *zip(*SPECIFICATIONS, strict=True)))
            found.columns, found.index = ["laplace", "newton"], [each[0] for each in SPECIFICATIONS]
            found["share"] = found["newton"] / found["laplace"]
            print(found.to_string(), found.median().rename("median").to_string(), sep="\n\n")
            return
        releases, words = int(rest[0]) if rest else 200, rest[1:]
        models = [each for each in MODELS if not words or any(word in each for word in words)]
        cases = [(*case[:2], *case[2], releases) for case in product(models, GUIDES, SIZES)]
        found = pd.DataFrame(pool.map(coverage, *zip(*cases, strict=True)))
    valid = found.query("valid")
    print(found.round(3).to_string(index=False))
    print(f"\n{len(valid)} of {len(found)} plans are valid. Their coverage, by guide and size:")
    print(valid.pivot_table("covers", "guide", ["n", "ε"], margins=True).round(3).to_string())
    print(valid.groupby("model")["covers"].mean().round(3).to_string())


if __name__ == "__main__":
    main()
