"""The two tables of Segarra's (2024) talk, and simulated page views."""

import numpy as np
import pandas as pd

from dpplan.stewardship.valuation.preferences import PUBLISHED

_AGES = ("Under 20", "20-34", "35-54", "55 and over")
_BY_YEAR = {"2019": (2, 29, 51, 49), "2020": (3, 27, 46, 43), "2021": (8, 34, 55, 57)}
_BY_INDUSTRY = {
    "Construction": (4, 15, 29, 31),
    "Manufacturing": (3, 9, 15, 12),
    "Trade": (1, 10, 11, 14),
}


def _with_margins(name: str, columns: dict[str, tuple[int, int, int, int]]) -> pd.DataFrame:
    grid = pd.DataFrame(columns, index=list(_AGES))
    grid["Total"] = grid.sum(axis=1)
    grid.loc["Total"] = grid.sum()
    rows = [(name, row, col, grid.loc[row, col]) for row in grid.index for col in grid.columns]
    return pd.DataFrame(rows, columns=["table", "row", "col", "value"])


def talk_tables() -> pd.DataFrame:
    """The talk's synthetic fatalities, one row a cell. Counts of 1 to 3 are sensitive."""
    years = _with_margins("Age by year", _BY_YEAR)
    industries = _with_margins("Age by industry", _BY_INDUSTRY)
    cells = pd.concat([years, industries], ignore_index=True)
    by_year, inner = cells["table"] == "Age by year", cells["col"] != "Total"
    return cells.assign(
        protection=pd.Series(1, cells.index, dtype="Int64").where(cells["value"] <= 3),
        age=(cells["row"] != "Total").astype(int),
        industry=(~by_year & inner).astype(int),
        current_year=(~cells["col"].isin(["2019", "2020"])).astype(int),
        multiple_years=(by_year & ~inner).astype(int),
    )


def simulated_views(markets: int = 60, seed: int = 0) -> pd.DataFrame:
    """Views of 28 publications in 4 nests, by users with the talk's coefficients."""
    rng = np.random.default_rng(seed)
    names = ["employment_status", "industry", "age", "bar_chart", "multiple_years", "current_year"]
    market, publication = np.divmod(np.arange(markets * 28), 28)
    traits = pd.DataFrame((rng.random((28, len(names))) < 0.4)[publication] * 1, columns=names)
    traits["current_year"] = rng.integers(0, 2, len(traits))
    rows = pd.DataFrame({"market": market + 1, "publication": publication + 1})
    rows["nest"] = publication % 4 + 1
    online = rng.random(len(rows)) < 0.7
    rows, traits = rows[online], traits[online]

    season = rng.normal(-3.3, 0.3, markets)[market[online]]
    utility = PUBLISHED.utility(traits) + season + rng.normal(0, 0.3, len(rows))
    sigma = 0.358  # the talk's coefficient for the nest
    weight = pd.Series(np.exp(utility / (1 - sigma)), rows.index)
    nests = [rows["market"], rows["nest"]]
    # Nested logit: a share is w·D^(−σ) / (1 + Σ D^(1−σ)), where D sums w over a nest.
    relative = weight * weight.groupby(nests).transform("sum") ** -sigma
    share = relative / (1 + relative.groupby(rows["market"]).transform("sum"))
    rows = rows.assign(views=(share * 200_000).round().astype(int), visitors=200_000).join(traits)
    # What else is in a nest shifts a publication's share of it, but not its own appeal.
    rows["instrument_rivals"] = weight.groupby(nests).transform("size") - 1
    for name in ("current_year", "employment_status"):
        rivals = traits[name].groupby(nests).transform("sum") - traits[name]
        rows[f"instrument_rivals_{name}"] = rivals
    return rows.reset_index(drop=True)
