"""A user's table as a population: runs resample its complete rows, or whole groups of them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dpplan.data.formula.absorbing import lies_within
from dpplan.data.formula.design import Design
from dpplan.data.formula.intervals import Span
from dpplan.data.formula.variables import INTERCEPT, Variable
from dpplan.population.base import Population, PublicLimits, term_index
from dpplan.population.cluster_effects import ClusterEffects
from dpplan.population.covariance import stated_covariance
from dpplan.population.estimands import Estimands
from dpplan.population.estimator import Estimator
from dpplan.population.file_facts import FileFacts
from dpplan.population.freedom import Freedom
from dpplan.population.grouping import GroupChoices, arrange
from dpplan.population.leverage import check_leverage
from dpplan.population.marginal import Marginal
from dpplan.population.rows import Rows
from dpplan.population.units import PER_ROW
from dpplan.population.unseen import ModelTails, UnseenRows
from dpplan.support.errors import InputError
from dpplan.support.memo import Memo
from dpplan.support.types import Floats, Ints


class TablePopulation(Population):
    pool_is_exact = True

    def __init__(
        self,
        design: Design,
        effects: Mapping[str, float],
        file: FileFacts,
        estimator: type[Estimator],
        choices: GroupChoices,
    ) -> None:
        structure, rows = arrange(design, choices)
        method, variables = design.method, design.variables
        check_leverage(rows, method)
        estimator.check_fits(rows, method, design.column_names)
        on_file = estimator.of_pool(estimator.working_rows(rows, method), method)
        pool, fitted = on_file.pool, on_file.coefficients
        freedom = Freedom.of(rows, method, len(fitted))
        covariance = stated_covariance(on_file, rows, freedom)
        as_on_file = Estimands.of(design, on_file)
        file = replace(file, shaky=on_file.doubts(rows, design.column_names))

        truth = fitted.copy()
        for term, effect in effects.items():
            if term in as_on_file.terms[len(fitted) :]:
                raise InputError(
                    f'"{term}" is worked out from the coefficients, so no effect can be assumed '
                    "for it. Assume one for a coefficient."
                )
            truth[term_index(design.terms, term, "effects")] = effect
        if method.has_intercept and INTERCEPT not in effects and (truth != fitted).any():
            truth[0] = estimator.intercept_for(rows, fitted, truth)
        self._added = np.zeros(len(pool) - 1)  # to a linear model's outcome, for each column
        self._is_moved = bool((truth != fitted).any())
        as_read = rows
        if self._is_moved:
            rows = estimator.with_coefficients(rows, method, fitted, truth)
            pool = estimator.working_rows(rows, method, truth)
            self._added[on_file.columns] = (truth - fitted) * (method.family == "linear")
            # An outcome of 0 and 1 has other values once an effect is added to it.
            variables = (*variables[:-1], Variable(design.outcome, (len(pool) - 1,), True))

        super().__init__(
            design.terms, variables, truth, pool, on_file.weights, estimator, structure
        )
        self.design, self.rows, self.column_names = design, rows, design.column_names
        self.estimands = Estimands.of(design, self.estimator) if self._is_moved else as_on_file
        self.file, self.file_freedom = file, freedom.of_tests
        self.file_fit = fitted, covariance
        gradients = as_on_file.at(fitted[None]).carry(np.eye(len(fitted))[None])[0]
        self.file_se = np.sqrt(((gradients @ covariance) * gradients).sum(axis=1))[
            : len(self.terms)
        ]
        if (shares := structure.cluster_shares) is not None:
            self.cluster_effects = ClusterEffects.of_file(on_file, as_read, shares)
        self.tails = ModelTails(design, file.is_sample)
        self._unseen: Memo[tuple[UnseenRows, Floats] | None] = Memo(2)
        self._limits: Memo[PublicLimits] = Memo(1)

    def allow_for(self, ids: Ints) -> None:
        """The id that repeats in the file is no fault if the model keeps its rows together."""
        groups, clusters = self.rows.groups, self.rows.clusters
        ids = ids.repeat(self.design.copies)
        is_cluster = (
            clusters is not None and lies_within(ids, clusters) and lies_within(clusters, ids)
        )
        if is_cluster or (groups is not None and lies_within(ids, groups)):
            self.file = replace(self.file, repeats="")
        elif self.structure.unit:
            split = "Its rows fall in several privacy units, and so are protected less."
            self.file = replace(self.file, repeats=self.file.repeats.replace(PER_ROW, split))

    def draw(
        self, rng: np.random.Generator, runs: int, n: int, limits: PublicLimits | None = None
    ) -> tuple[Floats, Floats]:
        picks = rng.integers(len(self.weights), size=(runs, n))
        rows = self.pool.take(picks, axis=1).swapaxes(0, 1)
        if limits is None or limits.pool is self.pool:
            return rows, rows
        return rows, limits.pool.take(picks, axis=1).swapaxes(0, 1)

    def picks(self, rng: np.random.Generator, n: int) -> tuple[Ints, Ints | None]:
        """The rows of one sample, and which draw of a group each came from."""
        count = n if self.group_members is None else self.structure.groups_in(n)
        return self.rows_of(rng.integers(len(self.group_shares), size=count))

    def sample(
        self, rng: np.random.Generator, n: int, limits: PublicLimits | None
    ) -> tuple[Rows, Rows]:
        picks, groups = self.picks(rng, n)
        rows = self.rows.take(picks, groups)
        return rows, rows if limits is None else limits.rows.take(picks, groups)

    def limits_in_force(self, limits: Mapping[str, Span], n: int) -> dict[str, Span]:
        # Limits that fit come back in the model's spelling, so the defaults can't overrule them.
        stated = self.design.limits_that_fit(limits)
        checked, defaults = self.design.limits_in_force(limits), self.tails.default_limits(n)
        return {name: checked[name] if name in stated else ends for name, ends in defaults.items()}

    def public_limits(self, limits: Mapping[str, Span], n: int) -> PublicLimits:
        if self.structure.absorbs:  # demeaning is slow enough to be worth the memory
            return self._limits.get((tuple(limits.items()), n), lambda: self._within(limits, n))
        return self._within(limits, n)

    def _within(self, limits: Mapping[str, Span], n: int) -> PublicLimits:
        in_force, own = self.limits_in_force(limits, n), self.rows
        clipped, lower, upper = self.design.clipped(in_force)
        columns = clipped.T
        if self._is_moved:
            # Clipping after the effect is added would cut off rows, such as earnings of 0, that
            # only the addition has moved past a limit. The bounds follow the outcome instead.
            outcome = own.columns[-1] + (columns[-1] - self.design.rows[:, -1])
            lower, upper = lower.copy(), upper.copy()
            sources = self.design.outcome_sources
            fixed = any(self.file.is_sample or source in limits for source in sources)
            lower[-1] = outcome.min(initial=lower[-1] if fixed else np.inf)
            upper[-1] = outcome.max(initial=upper[-1] if fixed else -np.inf)
            columns = np.vstack([columns[:-1], outcome])
        weights, largest = (
            (None, 1.0) if own.weights is None else self.design.weights_within(in_force)
        )
        rows = replace(own, weights=weights).with_units_of(self.structure.unit_rows)
        if np.array_equal(columns, own.columns) and np.array_equal(
            rows.weights_or_ones, own.weights_or_ones
        ):
            return PublicLimits(lower, upper, self.pool, in_force, largest, own)
        rows = replace(rows, columns=np.ascontiguousarray(columns))
        pool = self.estimator.working_rows(rows, self.structure.method, self.true_coefficients)
        return PublicLimits(lower, upper, pool, in_force, largest, rows)

    def _unseen_rows(self, n: int) -> tuple[UnseenRows, Floats] | None:
        """With their columns of [1, X, Z, y]."""

        def build() -> tuple[UnseenRows, Floats] | None:
            if (unseen := self.tails.rows(n)) is None:
                return None
            rows = self.design.rows_with(unseen.picks, unseen.sources).T
            return unseen, self._with_effects(rows, rows, unseen.picks)

        return self._unseen.get(n, build)

    def _with_effects(self, rows: Floats, unclipped: Floats, picks: Ints) -> Floats:
        """Copies of the rows at `picks`, with any assumed effect in their outcome."""
        if self._added.any():
            rows[-1] += self._added @ unclipped[:-1]
        elif self._is_moved:
            rows[-1] += self.rows.columns[-1, picks] - self.design.rows[picks, -1]
        return rows

    def _as_working(self, rows: Floats, picks: Ints) -> Floats:
        """Each copy keeps the weight and the fixed effects of the row at its pick."""
        own = self.rows
        weights = None if own.weights is None else own.weights[picks]
        if own.absorbed:
            within = self.pool[:, picks] / (1.0 if weights is None else np.sqrt(weights))
            rows = rows - own.columns[:, picks] + within
        method, about = self.structure.method, self.true_coefficients
        return self.estimator.working_rows(Rows(rows, weights), method, about)

    def unseen(self, n: int) -> tuple[Floats, Floats]:
        found = self._unseen_rows(n)
        return super().unseen(n) if found is None else (found[1], found[0].weights)

    def unseen_pool(self, n: int) -> tuple[Floats, Floats]:
        if (found := self._unseen_rows(n)) is None:
            return super().unseen_pool(n)
        return self._as_working(found[1], found[0].picks), found[0].weights

    def unseen_bias(self, n: int, limits: PublicLimits) -> Floats:
        if (found := self._unseen_rows(n)) is None:
            return super().unseen_bias(n, limits)
        unseen, rows = found
        if limits.of_sources:
            within = {name: v.clip(*limits.of_sources[name]) for name, v in unseen.sources.items()}
            clipped = self.design.rows_with(unseen.picks, within).T
            clipped = self._with_effects(clipped, rows, unseen.picks)
        else:
            clipped = rows.clip(limits.lower[:, None], limits.upper[:, None])
        after, before = (
            self.estimator.pulls(self._as_working(each, unseen.picks)) for each in (clipped, rows)
        )
        return unseen.bias(self.carry(after - before))

    def _find_marginal(self, column: int) -> Marginal:
        return Marginal.of(self.rows.columns[column])
