"""Decides how a table's groups grow with n, and which of them is the privacy unit.

People and households are small groups: more data means more of them, and they are drawn whole.
States and years are large: more data means larger ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpplan.data.formula.absorbing import absorbed_rank, lies_within
from dpplan.data.formula.design import Design
from dpplan.data.formula.grouping import Grouping
from dpplan.display.formatting import number
from dpplan.population.rows import Rows
from dpplan.population.structure import Structure
from dpplan.population.units import names_a_place_or_period
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

# Panels of people seldom have more waves than this, or households more members.
MOST_ROWS_IN_A_SMALL_GROUP = 20
# With fewer, a clustered standard error is itself uncertain by over a quarter.
FEWEST_CLUSTERS = 10
MOST_SHARED_LEVELS = 100_000


@dataclass(frozen=True)
class GroupChoices:
    """What a plan says of its groups, besides its unit's column."""

    by_row: bool = False  # the row is the privacy unit, even with small clusters
    unit_rows: int | None = None
    clusters: int | None = None


def _count(grouping: Grouping) -> int:
    return int(grouping.codes.max()) + 1


def _mean_size(grouping: Grouping) -> float:
    return len(grouping.codes) / _count(grouping)


def _is_small(grouping: Grouping) -> bool:
    is_few = _mean_size(grouping) <= MOST_ROWS_IN_A_SMALL_GROUP
    return is_few and not names_a_place_or_period(grouping.name)


def _within(inner: Grouping | None, outer: Grouping | None) -> bool:
    return inner is not None and outer is not None and lies_within(inner.codes, outer.codes)


def _shares(grouping: Grouping, count: int | None = None) -> Floats:
    """Of the rows in each group; or in `count` groups whose sizes vary as these do."""
    sizes = np.bincount(grouping.codes)
    if count is not None:
        sizes = np.sort(sizes)[((np.arange(count) + 0.5) * len(sizes) / count).astype(int)]
    return np.asarray(sizes / sizes.sum())


def _check_count(grouping: Grouping, what: str, remedy: str) -> None:
    if (count := _count(grouping)) < FEWEST_CLUSTERS:
        raise InputError(
            f'Too few {what}: "{grouping.name}" has {count} in the rows used, and at least '
            f"{FEWEST_CLUSTERS} are needed. {remedy}"
        )


def _small_cluster(design: Design, choices: GroupChoices) -> Grouping | None:
    """The model's clusters, if they are to be drawn whole."""
    cluster, unit = design.cluster, design.unit
    if cluster is None or _within(cluster, unit):
        return cluster
    holds_units = unit is None or _within(unit, cluster)
    return cluster if holds_units and choices.clusters is None and _is_small(cluster) else None


def _drawn_group(design: Design, small: Grouping | None, choices: GroupChoices) -> Grouping | None:
    """The widest small group, so that the others lie within it."""
    group = design.unit if small is None or _within(small, design.unit) else small
    large = design.cluster if small is None else None
    for effect in sorted(design.absorbed, key=_mean_size):
        is_fixed = _within(large, effect) or (choices.clusters and design.cluster is None)
        if _is_small(effect) and not is_fixed and (group is None or _within(group, effect)):
            group = group if _within(effect, group) else effect
    return group


def _split_effects(design: Design, group: Grouping | None) -> tuple[list[Grouping], list[Grouping]]:
    """The absorbed effects within the groups, and the rest. One that another implies is dropped."""
    effects = sorted(design.absorbed, key=_mean_size)
    if len(effects) == 2 and _within(*effects):
        effects = effects[:1]
    nested = [effect for effect in effects if _within(effect, group)]
    if group is not None and len(nested) > 1:
        raise InputError(
            f'Both absorbed effects lie within "{group.name}", and cross each other there. Absorb '
            f"their combination, as in absorb({nested[0].name}#{nested[1].name}), or only one."
        )
    shared = [effect for effect in effects[::-1] if not _within(effect, group)]
    if shared and _count(shared[-1]) > MOST_SHARED_LEVELS:
        raise InputError(
            f'"{shared[-1].name}" has {_count(shared[-1]):,} levels, and an absorbed effect that '
            f"isn't within the privacy unit may have {MOST_SHARED_LEVELS:,}. Group its levels."
        )
    return nested, shared


def _notes(design: Design, structure: Structure, choices: GroupChoices) -> tuple[str, ...]:
    notes, cluster, group = [], design.cluster, structure.group
    if cluster is not None and structure.cluster_shares is not None:
        has = "has" if choices.clusters else "has as many as the file:"
        notes.append(
            f'More data is taken to mean larger clusters, so "{cluster.name}" {has} '
            f"{len(structure.cluster_shares):,} at any n."
            + " If the confidential data have more, state the number of clusters."
            * (choices.clusters is None)
        )
    if group:
        overruled = not structure.unit_is_stated and (cluster is None or cluster.name == group)
        notes.append(
            f'More data {"also means" if notes else "is taken to mean"} more values of "{group}", '
            "each drawn whole with "
            f"{number(structure.group_rows, 2)} rows on average."
            + " If their number is fixed, as that of states is, state the number of clusters."
            * overruled
        )
    if choices.clusters and cluster is None and not design.absorbed:
        notes.append("The plan's number of clusters is not used, since its model has none.")
    return tuple(notes)


def arrange(design: Design, choices: GroupChoices) -> tuple[Structure, Rows]:
    """The file's rows keep their own clusters, whichever way these grow."""
    cluster = design.cluster
    if cluster is not None:
        remedy = "Cluster on a finer group, or control for this one and use robust errors."
        _check_count(cluster, "clusters", remedy)
    if design.unit is not None:
        _check_count(design.unit, "privacy units", "Name a column that identifies each person.")
    small = _small_cluster(design, choices)
    if small is not None and choices.clusters:
        raise InputError(
            f'The clusters of "{small.name}" lie within privacy units, which are drawn whole, so n '
            f"decides their number: {choices.clusters:,} of them have about "
            f"{round(choices.clusters * _mean_size(small)):,} rows. Remove clusters and set n, or "
            "remove the unit."
        )
    unit = design.unit or (None if choices.by_row else small)
    group = _drawn_group(design, small, choices)
    nested, shared = _split_effects(design, group)
    groups = len(design.rows) if group is None else _count(group)

    def codes(grouping: Grouping | None) -> np.ndarray | None:
        if grouping is None:
            return None
        is_same = group is not None and _count(grouping) == groups and _within(grouping, group)
        return group.codes if group is not None and is_same else grouping.codes

    rows = Rows(
        np.array(design.rows.T, order="C"),
        design.weights,
        codes(group),
        codes(unit),
        codes(cluster),
        codes(nested[0]) if nested else None,
        tuple(effect.codes for effect in shared),
    )
    nested_levels = _count(nested[0]) if nested else 0
    structure = Structure(
        design.method,
        is_weighted=design.weights is not None,
        repeats_rows=design.model.options.repeats_rows,
        unit=unit.name if unit else "",
        unit_is_stated=design.unit is not None,
        unit_rows=(choices.unit_rows or int(np.bincount(unit.codes).max())) if unit else 1,
        group=group.name if group else "",
        group_rows=len(rows) / groups,
        group_is_unit=rows.units is rows.groups,
        nested=nested[0].name if nested else "",
        nested_per_group=nested_levels / groups,
        shared=tuple(effect.name for effect in shared),
        shared_shares=tuple(map(_shares, shared)),
        shared_rank=absorbed_rank(rows.absorbed) - nested_levels,
        cluster=cluster.name if cluster else "",
        clusters_per_group=_count(small) / groups if small else 1.0,
        cluster_shares=_shares(cluster, choices.clusters) if cluster and not small else None,
    )
    return replace(structure, notes=_notes(design, structure, choices)), rows
