"""Given rows as a mechanism takes them, coded by the planning file or the scenario alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from dpplan.checking.rehearse.cells import GivenColumn
from dpplan.checking.rehearse.groups import GivenGroups, Listed, ids_of
from dpplan.data.formula.columns import read_columns
from dpplan.data.formula.matrix import MAX_CELLS, UNREPEATED
from dpplan.data.formula.recoding import Recoded, can_be_fitted, expressions_of
from dpplan.data.formula.values import names_of, quoted, resolve
from dpplan.data.tables.source import TableSource
from dpplan.population.base import Population, PublicLimits
from dpplan.population.rows import Rows
from dpplan.population.table import TablePopulation
from dpplan.regression.plan import RegressionData
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

SCENARIO_CLUSTER = "cluster"
_LEAST_WEIGHT = 1e-12  # of the largest, where the limits would take a weight to 0 or below


def _read(frame: pd.DataFrame, names: Iterable[str], source: TableSource) -> dict[str, GivenColumn]:
    wanted, known = list(dict.fromkeys(names)), names_of(frame)
    if lacking := [name for name in wanted if resolve(name, known) not in known]:
        raise InputError(
            f"rows has no column {quoted(lacking, 12)}. This plan needs {quoted(wanted, 12)}."
        )
    if repeated := [name for name in wanted if known.count(resolve(name, known)) > 1]:
        raise InputError(f'rows has more than one column named "{repeated[0]}". Rename one.')
    return {name: GivenColumn(frame, name, source) for name in wanted}


class GivenRows(ABC):
    """The usable ones, which are at `picks` in the frame."""

    def __init__(
        self, columns: Floats, weights: Floats | None, groups: GivenGroups, picks: Ints
    ) -> None:
        self._columns, self._weights, self._groups, self.picks = columns, weights, groups, picks

    @abstractmethod
    def _clipped(self, limits: PublicLimits) -> tuple[Floats, Floats | None]:
        """A copy of all the frame's columns, and its weights, with any sources clipped."""

    @cached_property
    def unclipped(self) -> Rows:
        return self._groups.onto(self._picked(self._columns, self._weights), self.picks)

    def within(self, limits: PublicLimits) -> Rows:
        clipped, most = self._picked(*self._clipped(limits)), limits.largest_weight
        columns, weights = clipped.columns, clipped.weights
        columns.clip(limits.lower[:, None], limits.upper[:, None], out=columns)
        if weights is not None:
            weights = np.where(weights > 0, np.minimum(weights, most), _LEAST_WEIGHT * most)
        rows = replace(self.unclipped, columns=columns, weights=weights)
        return rows.with_units_of(self._groups.structure.unit_rows)

    def _picked(self, columns: Floats, weights: Floats | None) -> Rows:
        rows = Rows(columns, weights)
        return rows if np.array_equal(self.picks, np.arange(len(rows))) else rows.take(self.picks)


class ScenarioRows(GivenRows):
    def __init__(self, frame: pd.DataFrame, population: Population) -> None:
        names, structure = population.column_names[1:], population.structure
        clusters = [SCENARIO_CLUSTER] * structure.has_large_clusters
        given = _read(frame, [*names, *clusters], TableSource())
        columns = np.array([np.ones(len(frame)), *(given[name].numbers() for name in names)])
        cluster = given.get(SCENARIO_CLUSTER)
        listed = None if cluster is None else Listed(cluster.ids(), 0)
        groups = GivenGroups(structure, {}, (), listed)
        usable = can_be_fitted(columns, population.variables) & groups.usable(len(frame))
        super().__init__(columns, None, groups, np.flatnonzero(usable))

    def _clipped(self, limits: PublicLimits) -> tuple[Floats, Floats | None]:
        return self._columns.copy(), None


class TableRows(GivenRows):
    def __init__(
        self,
        frame: pd.DataFrame,
        population: TablePopulation,
        table: pd.DataFrame,
        source: RegressionData,
    ) -> None:
        """`table` is the planning file."""
        design, header = population.design, names_of(table)
        own, options = read_columns(table, expressions_of(design)), design.model.options
        named = filter(None, [*own, *options.group_columns, source.unit_column])
        in_file = {name: resolve(name, header) for name in named}
        read = _read(frame, in_file.values(), source)
        given = {name: read[column] for name, column in in_file.items()}
        values = {name: given[name].like(column) for name, column in own.items()}
        self._recoded = recoded = Recoded(design, own, values, len(frame))
        groups = _groups_of(given, population, table, source)
        picks, weights = np.flatnonzero(recoded.usable & groups.usable(len(frame))), recoded.weights
        if options.repeats_rows and weights is not None:
            picks, weights = _repeated(picks, weights[picks], population.width), None
        super().__init__(recoded.columns, weights, groups, picks)

    def _clipped(self, limits: PublicLimits) -> tuple[Floats, Floats | None]:
        return self._recoded.clipped(limits.of_sources)


def _repeated(picks: Ints, copies: Floats, width: int) -> Ints:
    if (total := copies.sum()) > (most := MAX_CELLS // width):
        raise InputError(
            f"The frequency weights in rows stand for {total:,.0f} records, and this model may "
            f"use {most:,}. {UNREPEATED}"
        )
    return picks.repeat(copies.astype(np.int64))


def _groups_of(
    given: dict[str, GivenColumn],
    population: TablePopulation,
    table: pd.DataFrame,
    source: RegressionData,
) -> GivenGroups:
    design, structure = population.design, population.structure
    options = design.model.options
    listed = {*structure.shared, *[structure.cluster] * structure.has_large_clusters}
    groupings = zip(
        (*design.absorbed, design.cluster, design.unit),
        (*options.absorbed, options.cluster, (source.unit_column,)),
        strict=True,
    )
    ids: dict[str, Ints] = {}
    lists: dict[str, Listed] = {}
    for grouping, names in groupings:
        if grouping is None or grouping.name in (*ids, *lists):
            continue
        columns = [given[name] for name in names]
        if grouping.name not in listed or grouping.name in (structure.group, structure.nested):
            ids[grouping.name] = ids_of(columns)
        if grouping.name in listed:
            examples = np.empty(grouping.count, dtype=np.int64)
            examples[grouping.codes] = np.flatnonzero(design.kept).repeat(design.copies)
            own = [GivenColumn(table, name, TableSource()) for name in names]
            lists[grouping.name] = Listed.after(own, examples, columns)
    large = lists[structure.cluster] if structure.has_large_clusters else None
    shared = [lists[name] for name in structure.shared]
    return GivenGroups(structure, ids, shared, large)
