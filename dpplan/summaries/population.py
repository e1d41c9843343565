"""The rows that a statistic is about: a table's, or a described distribution's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dpplan.data.formula.coding import is_binary
from dpplan.data.formula.columns import (
    condition_values,
    evaluate_column,
    parse_condition,
    read_columns,
    select_rows,
)
from dpplan.data.formula.evaluate import evaluate
from dpplan.data.formula.intervals import Span
from dpplan.data.formula.matrix import FEWER_ROWS
from dpplan.data.formula.ranges import possible_range
from dpplan.data.formula.values import as_numbers, names_of
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import number, round_outwards, round_step
from dpplan.population.file_facts import FileFacts
from dpplan.population.marginal import Continuous, Marginal
from dpplan.population.planning_tables import PlanningTables
from dpplan.population.tails import UnseenTail, too_few_rows, unseen_tails
from dpplan.summaries.plan import MAX_BINS, Distribution, Statistic, StatisticPlan
from dpplan.support.errors import InputError
from dpplan.support.memory import need
from dpplan.support.types import Floats, Ints

_FEWEST_BEYOND_A_QUANTILE = 10  # a count of 10 has an error of a third
_BYTES_A_ROW = 200
# Wide enough for the fourth moment of the most skewed lognormal that a plan allows.
_SCORES = np.arange(-3000, 3001) / 200


@dataclass(frozen=True)
class StatisticPopulation:
    """A difference has two columns, the group's and the others'. A count has only the shares."""

    n: int
    columns: tuple[Marginal, ...]
    shares: tuple[float, ...]
    limits: tuple[float, float] = (0.0, 1.0)
    tails: tuple[Sequence[UnseenTail], ...] = ((), ())  # each column's
    categories: tuple[str, ...] = ()
    rows_missing: int = 0
    file: FileFacts = field(default_factory=FileFacts)
    too_few_rows: str = ""  # why the file is too small for a verdict, if it is
    exact_first_run: bool = False  # its rows are then the population itself, scaled to n

    @property
    def share_outside(self) -> float:
        """The share of rows beyond the limits."""
        lower, upper = map(np.array, self.limits)
        return sum(
            share * float(column.share_below(lower) + (1 - column.share_through(upper)))
            for column, share in zip(self.with_unseen().columns, self.shares, strict=True)
        )

    @property
    def groups(self) -> list[tuple[Marginal, float]]:
        """Each column, with the number of confidential rows that it stands for."""
        return [(c, share * self.n) for c, share in zip(self.columns, self.shares, strict=False)]

    def _unseen(self) -> Iterator[tuple[Marginal, list[tuple[Floats, Floats]]]]:
        """Each column, with the values and shares that each of its tails would add."""
        for (column, n), tails in zip(self.groups, self.tails, strict=False):
            yield column, [tail.values(n) for tail in tails]

    def with_unseen(self) -> "StatisticPopulation":
        def joined(column: Marginal, unseen: list[tuple[Floats, Floats]]) -> Marginal:
            values, weights = np.concatenate([(column.values, column.weights), *unseen], axis=1)
            order = np.argsort(values, kind="stable")
            return Marginal(values[order], weights[order])

        columns = tuple(joined(own, unseen) if unseen else own for own, unseen in self._unseen())
        return replace(self, columns=columns, tails=((), ()))

    def unseen_losses(self, power: int) -> list[list[float]]:
        """For each column and tail, what clipping takes from the mean of (value − mean)^power.

        A rehearsal is on the file itself, so it has none.
        """

        def loss(mean: float, values: Floats, shares: Floats) -> float:
            clipped = values.clip(*self.limits)
            return float(shares @ ((values - mean) ** power - (clipped - mean) ** power))

        return [
            [loss(column.mean, *tail) for tail in unseen if not self.exact_first_run]
            for column, unseen in self._unseen()
        ]

    @property
    def file_se(self) -> float:
        """Of a sample's own mean, or difference of means. It is 0 for a whole population."""
        if not self.file.is_sample:
            return 0.0
        rows = self.file.rows / self.n
        return math.sqrt(sum(c.variance / max(rows * n - 1, 1) for c, n in self.groups))

    def draw_counts(self, rng: np.random.Generator, shares: ArrayLike, runs: int) -> Ints:
        """How many of each run's n rows fall in each of the parts that have these shares."""
        counts = rng.multinomial(self.n, np.asarray(shares), runs)
        if self.exact_first_run:
            counts[0] = np.diff(np.rint(self.n * np.cumsum(shares)), prepend=0)
        return counts


def _natural_range(column: Marginal, tail: float) -> Span:
    """Limits that leave out at most the share `tail` of the rows at each end."""
    if not isinstance(column, Continuous):
        return float(column.values[0]), float(column.values[-1])
    lower, upper = column.quantile([tail, 1 - tail])
    return round_outwards(lower, upper, round_step((upper - lower) / 20))


def _with_limits(statistic: Statistic, population: StatisticPopulation) -> StatisticPopulation:
    # A histogram's end bins take in what lies beyond, so its range can be tighter. Other ranges
    # widen at a very large n, where the least bias would outgrow the sampling error.
    tail = 0.01 if statistic.type == "histogram" else min(1e-5, 10 / population.n)
    ends = [end for column in population.columns for end in _natural_range(column, tail)]
    for (_, n), tails in zip(population.groups, population.tails, strict=False):
        ends += [unseen.limit(n) for unseen in tails]
    lower, upper = statistic.range or (min(ends), max(ends))
    if statistic.type == "histogram" and statistic.edges:
        return replace(population, limits=(statistic.edges[0], statistic.edges[-1]))
    if lower == upper:
        raise InputError(
            f"Every row has the value {number(lower, 6)}, so the data suggest no range. State one."
        )
    if upper - lower < max(1e-10 * max(abs(lower), abs(upper)), 1e-30):
        raise InputError(
            "The range is too narrow for its limits to be told apart in sums. Widen it, or "
            "shift or rescale the column."
        )
    return replace(population, limits=(lower, upper))


def _described(distribution: Distribution, mean: float) -> Marginal:
    sd = distribution.sd
    match distribution.shape:
        case "binary":
            return Marginal(np.array([0.0, 1.0]), [1 - mean, mean])
        case "normal":
            return Continuous(_SCORES, mean + sd * _SCORES)
        case "uniform":
            return Continuous(_SCORES, mean + sd * math.sqrt(12) * (ndtr(_SCORES) - 0.5))
        case "lognormal":
            spread = math.log1p((sd / mean) ** 2)
            return Continuous(_SCORES, mean * np.exp(math.sqrt(spread) * _SCORES - spread / 2))


def _from_description(
    statistic: Statistic, distribution: Distribution, n: int
) -> StatisticPopulation:
    shares = (distribution.group_share, 1 - distribution.group_share)
    if statistic.type == "count":
        return StatisticPopulation(n, (), shares)
    if statistic.type != "difference":
        whole = (_described(distribution, distribution.mean),)
        return _with_limits(statistic, StatisticPopulation(n, whole, (1.0,)))
    if min(shares) == 0:
        raise InputError("One of the groups is empty. Give the group a share between 0 and 1.")
    columns = tuple(_described(distribution, mean) for mean in distribution.group_means)
    return _with_limits(statistic, StatisticPopulation(n, columns, shares))


def _of_categories(
    statistic: Statistic, values: pd.Series, n: int, missing: int
) -> StatisticPopulation:
    if statistic.type != "histogram":
        raise InputError(
            f'"{statistic.column}" holds categories, such as "{str(values.iloc[0])[:40]}", not '
            "numbers. Choose another column, or make a histogram or a count of this one."
        )
    counts = values.value_counts(sort=False)
    if len(counts) > MAX_BINS:
        raise InputError(
            f'"{statistic.column}" has {len(counts):,} categories, and a histogram may have '
            f"{MAX_BINS}. Choose another column."
        )
    column = Marginal(np.arange(len(counts), dtype=float), counts.to_numpy())
    names = tuple(map(str, counts.index))
    return StatisticPopulation(n, (column,), (1.0,), categories=names, rows_missing=missing)


def _membership(frame: pd.DataFrame, group: str) -> Floats:
    """A filter takes any number but 0 as true. As a group, that would compare 0 with the rest."""
    membership = condition_values(frame, group)
    if group.strip():
        node = parse_condition(group, frame)
        values = np.ravel(as_numbers(evaluate(node, read_columns(frame, [node])), node.label))
        if len(others := values[(values != 0) & (values != 1) & ~np.isnan(values)]):
            raise InputError(
                f'The group "{group}" is not a condition: it has values other than 0 and 1, such '
                f"as {others[0]:.15g}. Compare it with a value, as in "
                f"{node.spelling} >= {others[0]:.15g}."
            )
    return membership


def _possible(plan: StatisticPlan, source: TableSource, frame: pd.DataFrame) -> Span:
    """The ends that the filter puts on the statistic's column."""
    conditions = [parse_condition(source.where, frame)] if source.where.strip() else []
    return possible_range(conditions, plan.statistic.column.strip().strip("`"))


def _from_table(
    plan: StatisticPlan, source: TableSource, frame: pd.DataFrame, rows_of_file: int
) -> StatisticPopulation:
    statistic = plan.statistic.model_copy(update={"range": plan.stated_range})
    grouped = statistic.type == "difference"
    membership = _membership(frame, statistic.group)
    known = ~np.isnan(membership)
    if statistic.type != "count":
        values = evaluate_column(frame, statistic.column)
        known &= values.notna().to_numpy()
    rows, missing = int(known.sum()), int((~known).sum())
    if not rows:
        raise InputError("No row has a value for this statistic. Choose another column or filter.")
    inside, n = membership[known] == 1, plan.n or max(source.scaled(rows, rows_of_file), 1)
    shares: tuple[float, ...] = (float(inside.mean()), float((~inside).mean()))
    used = plan.columns_used(names_of(frame))
    facts = FileFacts.of(frame, known, source.is_sample, used, measured=[statistic.column])
    if statistic.type == "count":
        return StatisticPopulation(n, (), shares, rows_missing=missing, file=facts)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return replace(_of_categories(statistic, values[known], n, missing), file=facts)
    numbers = values.to_numpy(dtype=float)[known]
    if grouped and min(shares) == 0:
        raise InputError(
            f'{"Every" if inside.all() else "No"} row meets "{statistic.group}", so one of the '
            "two groups is empty. Choose a condition that splits the rows."
        )
    parts, shares = (
        ((numbers[inside], numbers[~inside]), shares) if grouped else ((numbers,), (1.0,))
    )
    # A histogram's end bins and a quantile's ranks don't depend on how far the tails reach.
    has_tails, possible = source.is_sample and statistic.is_clipped, _possible(plan, source, frame)
    tails = tuple(unseen_tails(part, possible) if has_tails else () for part in parts)
    columns = tuple(map(Marginal.of, parts))
    population = StatisticPopulation(
        n, columns, shares, tails=tails, rows_missing=missing, file=facts
    )
    population = _with_limits(statistic, population)
    if not source.is_sample or is_binary(numbers):
        return population
    return replace(population, too_few_rows=_too_few_rows(statistic, min(map(len, parts))))


def _too_few_rows(statistic: Statistic, count: int) -> str:
    if statistic.is_clipped:
        reason = too_few_rows(count)
        return f"One group's {reason}" if reason and statistic.type == "difference" else reason
    beyond = min(statistic.quantile, 1 - statistic.quantile) * count
    if statistic.type == "quantile" and beyond < _FEWEST_BEYOND_A_QUANTILE:
        return f"{count:,} usable rows are too few to tell where this quantile lies."
    return ""


def population_of(plan: StatisticPlan, data: pd.DataFrame | None = None) -> StatisticPopulation:
    """`data` stands in for the table that the plan names."""
    if plan.data is None:
        assert plan.distribution is not None and plan.n is not None
        return _from_description(plan.statistic, plan.distribution, plan.n)
    frame = PlanningTables(lambda source: data).get(plan.data, plan.folder, plan.columns_used)
    need(_BYTES_A_ROW * len(frame), FEWER_ROWS)
    selected = frame[select_rows(frame, plan.data.where)] if plan.data.where.strip() else frame
    return _from_table(plan, plan.data, selected, len(frame))
