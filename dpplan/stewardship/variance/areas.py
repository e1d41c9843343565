"""From a file of areas and two formulas to the model's arrays."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpplan.data.tables.load import NOTES
from dpplan.data.tables.missing_codes import likely_codes
from dpplan.display.formatting import listing
from dpplan.stewardship.columns import Columns, plain_name
from dpplan.stewardship.variance import example
from dpplan.stewardship.variance.chain import Areas
from dpplan.stewardship.variance.codes import area_codes
from dpplan.stewardship.variance.formulas import formula_without, outcome_columns, read_area_formula
from dpplan.stewardship.variance.initial import deciles, floored, initial_variances
from dpplan.stewardship.variance.plan import ModelName, Roles, VariancePlan
from dpplan.stewardship.variance.whole_numbers import LARGEST_COUNT, are_whole
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats, Ints

MAX_AREAS = 500_000
# With fewer areas to spare, flat priors leave φ² and τ² with no posterior mean.
SPARE_AREAS = 5
# As the Census Bureau's and IPUMS's files name the state: STATEFP20, STUSAB, STATEA and the like.
_STATE_NAME = re.compile(
    r"(states?_?(fp|fips|fip|icp|a|ab|abbr|abbrev|id|name)?|st_?(fips|usps|usab)|fips_?state)"
    r"(_?code)?_?(\d\d|\d{4})?"
)
_ROLES = ("state", "demonstration", "reference", "population")
_DERIVED = ("s2", "d", "group_size", "decile", "mape")  # which formulas may use
_MANY_ZEROS = 0.05  # of the published figures
_CODE_GAP = 5  # times the gap between an area's counts that 99% of areas stay within
_LEAST_LONE_CODE = -99  # with no other counts to compare, only such a figure is taken for a code


@dataclass(frozen=True, eq=False)
class PreparedAreas:
    areas: Areas
    table: pd.DataFrame  # what is known of each area before the fit
    terms: tuple[tuple[str, ...], tuple[str, ...]]
    deciles: str  # what they are of, and among which areas
    model: ModelName  # never auto
    noise_groups: Ints | None  # areas that may share a level of noise, if it is to be learnt
    population: Floats | None  # if the bias may depend on it
    notes: tuple[str, ...]


def area_columns(frame: pd.DataFrame) -> Columns:
    return Columns(frame, "the areas", MAX_AREAS)


def first_formulas(frame: pd.DataFrame) -> dict[str, str]:
    """Formulas to start from with a new file."""
    columns = area_columns(frame)
    if all(name in columns for name in ("published", "survey", "population", "blocks")):
        return {"mean": example.MEAN, "variance": example.VARIANCE}
    names = "published", "y", "count", "estimate", "demonstration"
    return {"mean": f"{columns.find(*names) or names[0]} ~ 1", "variance": "s2 ~ 1"}


def _column_for(role: str, columns: Columns, roles: Roles) -> str | None:
    if (named := getattr(roles, role)) is not None:
        return columns.need(named)
    names = [role]
    if role == "state":  # where no state repeats, the states are themselves the areas
        alike = (name for name in columns.others(()) if _STATE_NAME.fullmatch(plain_name(name)))
        names += [name for name in alike if not columns.frame[name].is_unique]
    return columns.find(*names)


def _known_before(columns: Columns, parts: dict[str, str | None]) -> pd.DataFrame:
    """The reference counts, deciles and initial variances, as far as the file allows."""
    known = pd.DataFrame(index=columns.frame.index)
    reference, demonstration, state = parts["reference"], parts["demonstration"], parts["state"]
    if reference is None and demonstration is None:
        return known
    reference = reference or columns.need("reference")
    states = np.zeros(len(columns), dtype=np.int64)
    if state is not None:
        known["state"] = columns.labels(state)
        states = pd.factorize(known["state"])[0]
    truth = columns.numbers(reference, signed=demonstration is None)
    population = columns.numbers(parts["population"] or reference, signed=True)
    known = known.assign(reference=truth, decile=deciles(population, states))
    if demonstration is None:
        return known
    released = columns.numbers(demonstration, signed=True)
    initial = initial_variances(released, truth, population, states)
    return known.assign(demonstration=released, **{str(name): initial[name] for name in initial})


def _refuse_missing_codes(figures: dict[str, Floats], codes: "pd.Series[str]") -> None:
    """A real count may look like a code, but the area's other counts are then close to it."""
    for name, own in figures.items():
        is_code = np.isin(own, [*map(float, likely_codes(own))])
        if partners := [other for title, other in figures.items() if title != name]:
            gaps = np.abs(own - np.array(partners)).max(axis=0)
            is_code &= gaps > _CODE_GAP * (np.quantile(gaps[~is_code], 0.99) + 1)
        else:
            is_code &= own <= _LEAST_LONE_CODE
        for row in np.flatnonzero(is_code):
            raise InputError(
                f'The {name} figure is {own[row]:.15g} for area "{codes[row]}", which looks like a '
                f"code for missing. Correct or remove such areas: there are {is_code.sum():,}."
            )


def _chosen(model: ModelName, known: pd.DataFrame, published: Floats) -> ModelName:
    are_counts = "reference" not in known or are_whole(known["reference"].to_numpy())
    are_counts &= bool(np.abs(published).max() < LARGEST_COUNT)
    # A survey's figures may be whole too, as incomes are, but few of them are 0.
    are_sparse = are_whole(published) and np.mean(published == 0) >= _MANY_ZEROS
    is_likely = are_counts and ("demonstration" in known or are_sparse)
    if model == "counts" and not are_counts:
        raise InputError(
            "The model for counts needs reference counts that are whole numbers, and counts under "
            'a trillion. For rates or amounts, set model = "fay-herriot".'
        )
    return model if model != "auto" else "counts" if is_likely else "fay-herriot"


def _check_size(formula: str, terms: int, count: int, which: str = "") -> None:
    if count < terms + SPARE_AREAS:
        raise InputError(
            f"There are too few areas: the {formula} formula needs at least "
            f"{terms + SPARE_AREAS}, which is {SPARE_AREAS} more than its terms, and there are "
            f"{count}{which}. Add areas or drop covariates."
        )


def _check_degrees(z: Floats, has_degrees: Bools) -> None:
    which = "" if has_degrees.all() else " with degrees of freedom above 0"
    _check_size("variance", z.shape[1], int(has_degrees.sum()), which)
    if which and np.linalg.matrix_rank(z[has_degrees] / np.linalg.norm(z, axis=0)) < z.shape[1]:
        raise InputError(
            "A term of the variance formula rests only on areas with 0 degrees of freedom, such "
            "as a state with one area, so nothing is known of it. Remove the term."
        )


def prepare(frame: pd.DataFrame, plan: VariancePlan) -> PreparedAreas:
    columns, roles = area_columns(frame), plan.columns
    mean, variance, degrees = plan.mean, plan.variance, plan.degrees
    words = set(re.findall(r"[\w.]+", f"{mean} {variance}".casefold()))
    if len(columns) <= SPARE_AREAS:
        raise InputError(
            f"There are too few areas: the model needs at least {SPARE_AREAS + 1}, and the file "
            f"has {len(columns)}."
        )
    parts = {role: _column_for(role, columns, roles) for role in _ROLES}
    in_use = words | {name.casefold() for name in (degrees, *parts.values()) if name}
    codes, notes = area_codes(columns, roles.area, in_use)
    notes = [*frame.attrs.get(NOTES, ()), *notes]
    known = _known_before(columns, parts)
    derived = [name for name in _DERIVED if name in known and name not in columns]
    frame = columns.frame.join(known[derived])
    if "s2" not in columns and "s2" not in known and "s2" in words:
        raise InputError(
            'The areas need either the columns "demonstration" and "reference", from which the '
            'initial variances are worked out, or those variances in "s2" and their degrees of '
            'freedom in "d".'
        )
    y, x, mean_terms = read_area_formula(frame, mean, "mean", parts["reference"])
    s2, z, variance_terms = read_area_formula(frame, variance, "variance")
    d = area_columns(frame).numbers(degrees)
    releases = {
        name: known[name].to_numpy() for name in ("demonstration", "reference") if name in known
    }
    _refuse_missing_codes({"published": y, **releases}, codes)
    if (s2 < 0).any():
        raise InputError(f'Area "{codes[s2.argmin()]}" has a negative variance. Correct it.')
    _check_size("mean", x.shape[1], len(y))

    model, groups, population = _chosen(plan.model, known, y), None, None
    if model == "counts":
        # An area's own count among the noise's covariates would come back as its own prior.
        counts = outcome_columns(frame, mean)
        counts |= {name for name in (parts["demonstration"], parts["reference"]) if name}
        by_population = parts["population"] not in (None, *counts)
        barred = counts if by_population else counts | set(derived)
        fewer, dropped = formula_without(frame, variance, barred)
        if dropped:
            _, z, variance_terms = read_area_formula(frame, fewer, "variance")
            notes.append(
                f"The variance formula is used without {listing(dropped)}: in the model for "
                "counts, the noise's covariates can't be the counts themselves."
            )
        if "s2" in derived and np.array_equal(s2, known["s2"]):  # no variances were given
            states = pd.factorize(known["state"])[0] if parts["state"] else np.zeros(len(y), int)
            groups = pd.factorize(100 * states + known["decile"] * by_population)[0]
            if parts["population"] and by_population:
                population = columns.numbers(parts["population"], signed=True)
    _check_degrees(z, (d > 0) | (groups is not None))

    table = known.assign(area=codes, published=y, s2=s2, degrees=d)
    table["floored"] = (s2 == 0) & (groups is None)
    ranked = "Population decile" if parts["population"] else "Decile of the reference count"
    among = "within the state" if parts["state"] else "over all areas"
    areas, terms = Areas(y, floored(s2, d), d, x, z), (mean_terms, variance_terms)
    return PreparedAreas(
        areas, table, terms, f"{ranked} {among}", model, groups, population, tuple(notes)
    )
