"""From a file of page views to preferences."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from dpplan.display.formatting import counted, listing, number
from dpplan.plan.fields import Flag, Text
from dpplan.stewardship.columns import Columns, FromFile, plain_name
from dpplan.stewardship.valuation import logit
from dpplan.stewardship.valuation.preferences import CONSTANT, NEST_TERM, Preferences
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

MAX_ROWS, MAX_TERMS = 500_000, 100
WEAK_F = 10  # Staiger and Stock's (1997) rule of thumb
_FIXED = ("market", "publication", "nest", "views", "visitors")


class Views(FromFile):
    """How to estimate. With no `file`, the page views are the simulated example."""

    characteristics: tuple[Text, ...] | None = None  # every other column of numbers
    instruments: tuple[Text, ...] | None = None  # every column with "instrument" in its name
    endogenous: tuple[Text, ...] = ()
    nest_size_instrument: Flag = False
    estimator: Literal["auto", "ols", "2sls"] = "auto"
    market_effects: Flag = False
    constant: Flag = True
    robust: Flag = True


def view_columns(frame: pd.DataFrame) -> Columns:
    return Columns(frame, "the page views", MAX_ROWS)


def numeric_columns(columns: Columns) -> list[str]:
    return [name for name in columns.others(_FIXED) if columns.has_numbers(name)]


def roles(columns: Columns, options: Views) -> tuple[list[str], list[str]]:
    """The characteristics and the instruments."""
    spare = numeric_columns(columns)
    chosen = [columns.need(name) for name in options.characteristics or ()]
    instruments = [name for name in spare if "instrument" in plain_name(name)]
    instruments = [name for name in instruments if name not in chosen]
    if options.instruments is not None:
        instruments = [columns.need(name) for name in options.instruments]
    if options.characteristics is None:
        chosen = [n for n in spare if n not in instruments and "instrument" not in plain_name(n)]
    return chosen, instruments


def _check_markets(market: "pd.Series[str]", columns: Columns) -> None:
    rows = pd.DataFrame({name: columns.numbers(name) for name in ("views", "visitors")})
    publication = columns.labels("publication")
    if (again := pd.concat([market, publication], axis=1).duplicated()).any():
        raise InputError(
            f'"{publication[again].iloc[0]}" appears twice in market "{market[again].iloc[0]}". '
            "Give each publication one row a market."
        )
    by_market = rows.groupby(market, sort=False)
    views = by_market["views"].sum()
    low, high = by_market["visitors"].min(), by_market["visitors"].max()
    for name in low.index[low != high][:1]:
        raise InputError(
            f'The visitors of market "{name}" differ between its rows, from {low[name]:,.10g} to '
            f"{high[name]:,.10g}. Give the whole site's visitors on every row of a market."
        )
    for name in views.index[views >= high][:1]:
        raise InputError(
            f'In market "{name}" the views add up to {views[name]:,.10g}, which '
            f"{'exceeds' if views[name] > high[name] else 'equals'} its {high[name]:,.10g} "
            "visitors. In this model each visitor views one publication or none, and some view "
            "none. Count unique views, or all of the site's visitors."
        )


def _check_independent(values: Floats, sizes: Floats, names: list[str], effects: bool) -> None:
    """`sizes` are the columns' lengths before any fixed effects were absorbed."""
    triangle = np.linalg.qr(values / np.where(sizes > 0, sizes, 1)).R
    # R's diagonal is what earlier columns leave unexplained of each, which has a length up to 1.
    for index in np.flatnonzero(np.abs(np.diag(triangle)) < 1e-7)[:1]:
        weights = np.abs(np.linalg.solve(triangle[:index, :index], triangle[:index, index]))
        others = [f'"{names[each]}"' for each in np.flatnonzero(weights > 1e-6)]
        others += ["the market fixed effects"] * effects
        cause = f"is collinear with {listing(others, 6)}" if others else "is 0 in every row"
        raise InputError(f'In the page views, "{names[index]}" {cause}. Leave one of them out.')


def _fit(
    y: Floats,
    x: pd.DataFrame,
    z: pd.DataFrame,
    endogenous: list[str],
    effects: Ints | None,
    robust: bool,
) -> logit.LogitFit:
    values, names = np.column_stack([x, z, y]), [*x.columns, *z.columns]
    sizes, absorbed = np.linalg.norm(values, axis=0), 0
    if effects is not None:
        values, absorbed = logit.within(values, effects), len(np.unique(effects))
    if len(y) <= len(names) + absorbed:
        raise InputError(
            f"The page views have {counted(len(y), 'row')} with views, too few for "
            f"{len(names) + absorbed} terms. Add markets, or use fewer characteristics."
        )
    _check_independent(values[:, :-1], sizes[:-1], names, effects is not None)
    terms, instruments, y = values[:, : x.shape[1]], values[:, x.shape[1] : -1], values[:, -1]
    regress = partial(logit.least_squares, robust=robust, absorbed=absorbed)
    if not endogenous:
        return regress(y, terms, terms)
    is_endogenous = x.columns.isin(endogenous)
    exogenous = np.column_stack([terms[:, ~is_endogenous], instruments])
    basis = np.linalg.qr(exogenous).Q
    predicted = basis @ (basis.T @ terms)
    if np.linalg.matrix_rank(predicted / sizes[: x.shape[1]], tol=1e-9) < x.shape[1]:
        raise InputError(
            f"2SLS needs a relevant instrument for each of {listing(endogenous)}, and has "
            f"{counted(z.shape[1], 'instrument')}. Add instruments, or use OLS."
        )
    stages = (regress(column, exogenous, exogenous) for column in terms[:, is_endogenous].T)
    weakest = min(logit.first_stage_f(stage, z.shape[1]) for stage in stages)
    return replace(regress(y, terms, predicted), first_stage_f=weakest)


def _cautions(fit: logit.LogitFit, nested: bool, unseen: int) -> list[str]:
    cautions = []
    if nested and fit.first_stage_f is None:
        cautions.append(
            "OLS overstates the nest's coefficient and shrinks the others, since a publication's "
            "share of its nest moves with its own views. Instruments remove that bias."
        )
    if fit.first_stage_f is not None and fit.first_stage_f < WEAK_F:
        cautions.append(
            f"The instruments are weak (F is under {WEAK_F}), so the estimates and their errors "
            "are unreliable."
        )
    if nested and not -2 * fit.covariance[-1, -1] ** 0.5 <= fit.estimates[-1] < 1:
        cautions.append(
            f"The nest's coefficient is {number(fit.estimates[-1])}, outside 0 to 1, which doesn't "
            "fit users who choose what they like best. Try other nests or instruments."
        )
    if unseen:
        cautions.append(f"Left out for having no views, and so no log: {counted(unseen, 'row')}.")
    return cautions


def estimate_preferences(frame: pd.DataFrame, options: Views) -> Preferences:
    columns = view_columns(frame)
    market = columns.labels("market")
    _check_markets(market, columns)
    characteristics, instruments = roles(columns, options)
    if not 0 < len(characteristics) <= MAX_TERMS - len(instruments):
        raise InputError(
            f"The page views need at least one column of numbers that describes the publications, "
            f"such as industry with 1 or 0, and at most {MAX_TERMS} with the instruments."
        )
    seen = columns.numbers("views") > 0
    if not seen.any():
        raise InputError("The page views have no views in any row. Check that column.")
    nest = columns.labels("nest" if "nest" in columns else "publication")
    markets = pd.factorize(market)[0][seen]
    nests = pd.factorize(pd.MultiIndex.from_arrays([market, nest]))[0][seen]
    views, visitors = columns.numbers("views")[seen], columns.numbers("visitors")[seen]
    y, log_within = logit.invert_shares(views, visitors, markets, nests)

    def read(names: list[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {name: columns.numbers(name, signed=True)[seen] for name in names}, index=range(len(y))
        )

    x, z = read(characteristics), read(instruments)
    if options.constant and not options.market_effects:
        x.insert(0, CONSTANT, 1.0, allow_duplicates=True)
    if nested := bool(log_within.any()):
        x[NEST_TERM] = log_within
    if nested and options.market_effects and len(set(nests)) == len(set(markets)):
        raise InputError(
            "Market fixed effects need several nests in a market: with one, the share within the "
            "nest explains the views exactly. Turn them off, or divide the publications into nests."
        )
    if options.nest_size_instrument:
        z["nest size"] = logit.group_totals(np.ones(len(y)), nests)
    endogenous = [columns.need(name) for name in options.endogenous] + [NEST_TERM] * nested
    for name in set(endogenous) - set(x.columns):
        raise InputError(f'"{name}" is listed as endogenous, so it must be a characteristic too.')
    if options.estimator == "ols" or (options.estimator == "auto" and z.empty):
        endogenous = []
    effects = markets if options.market_effects else None
    fit = _fit(y, x, z if endogenous else z.iloc[:, :0], endogenous, effects, options.robust)

    se = np.sqrt(np.diag(fit.covariance))
    table = pd.DataFrame({"term": x.columns, "coefficient": fit.estimates, "se": se})
    method = "OLS"
    if fit.first_stage_f is not None:
        strength = f"first-stage F {number(fit.first_stage_f)}"
        method = f"2SLS ({counted(z.shape[1], 'instrument')}, {strength})"
    origin = (
        f"The coefficients are a {'nested' if nested else 'plain'} logit by {method} on "
        f"{len(y):,} rows in {counted(len(set(markets)), 'market')}, with "
        f"{'market fixed effects and ' * options.market_effects}"
        f"{'robust' if options.robust else 'classical'} standard errors."
    )
    cautions = _cautions(fit, nested, int((~seen).sum()))
    if options.characteristics is None:
        unused = columns.others([*_FIXED, *numeric_columns(columns)])
        cautions += [f"Left out for holding no numbers: {listing(unused)}."] * bool(unused)
    shares = frozenset(
        plain_name(name)
        for name in characteristics
        if (abs(columns.numbers(name, signed=True) - 0.5) <= 0.5).all()
    )
    return Preferences(table, origin, tuple(cautions), fit.covariance, shares)


def publications(frame: pd.DataFrame, preferences: Preferences) -> pd.DataFrame:
    """The viewed publications as candidates, each with its mean characteristics."""
    columns = view_columns(frame)
    known = [name for name in preferences.coefficients if name in columns]
    rows = pd.DataFrame({name: columns.numbers(name, signed=True) for name in known})
    tables = columns.labels("publication").rename("table")
    return rows.groupby(tables, sort=False).mean().reset_index()
