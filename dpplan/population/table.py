"""A user's table as a population: runs resample its complete rows."""

from collections.abc import Mapping

import numpy as np

from dpplan.data.formula.design import Design
from dpplan.data.formula.intervals import Span
from dpplan.data.formula.variables import Variable
from dpplan.population.base import Population, PublicLimits, term_index, whitening_of
from dpplan.population.estimator import Estimator
from dpplan.population.file_facts import FileFacts
from dpplan.population.marginal import Marginal
from dpplan.population.unseen import ModelTails, UnseenRows
from dpplan.support.memo import Memo
from dpplan.support.types import Floats


class TablePopulation(Population):
    pool_is_exact = True

    def __init__(
        self,
        design: Design,
        effects: Mapping[str, float],
        file: FileFacts,
        estimator: type[Estimator],
    ) -> None:
        pool = np.array(design.rows.T, order="C")
        count = pool.shape[1]
        weights = np.full(count, 1 / count)
        on_file = estimator(pool, weights, whitening_of(pool, weights))
        fitted = on_file.coefficients
        file_se = on_file.standard_errors(count - len(fitted))
        truth = fitted.copy()
        for term, effect in effects.items():
            truth[term_index(design.terms, term, "effects")] = effect
        self.design = design
        self.tails = ModelTails(design, file.is_sample)
        self._added = truth - fitted
        self._unseen: Memo[tuple[UnseenRows, Floats] | None] = Memo(2)
        variables = design.variables
        if self._added.any():
            pool[-1] += self._added @ pool[:-1]
            # An outcome of 0 and 1 has other values once an effect is added to it.
            variables = (*variables[:-1], Variable(design.outcome, (len(pool) - 1,), True))
        super().__init__(design.terms, variables, truth, pool, weights, estimator)
        self.file, self.file_se = file, file_se

    def draw(
        self, rng: np.random.Generator, runs: int, n: int, limits: PublicLimits | None = None
    ) -> tuple[Floats, Floats]:
        picks = rng.integers(len(self.weights), size=(runs, n))
        rows = self.pool.take(picks, axis=1).swapaxes(0, 1)
        if limits is None or limits.pool is self.pool:
            return rows, rows
        return rows, limits.pool.take(picks, axis=1).swapaxes(0, 1)

    def limits_in_force(self, limits: Mapping[str, Span], n: int) -> dict[str, Span]:
        # Limits that fit come back in the model's spelling, so the defaults can't overrule them.
        stated = self.design.limits_that_fit(limits)
        checked, defaults = self.design.limits_in_force(limits), self.tails.default_limits(n)
        return {name: checked[name] if name in stated else ends for name, ends in defaults.items()}

    def public_limits(self, limits: Mapping[str, Span], n: int) -> PublicLimits:
        in_force = self.limits_in_force(limits, n)
        rows, lower, upper = self.design.clipped(in_force)
        pool = rows.T
        if self._added.any():
            # Clipping after the effect is added would cut off rows, such as earnings of 0, that
            # only the addition has moved past a limit. The bounds follow the outcome instead.
            outcome = self.pool[-1] + (pool[-1] - self.design.rows[:, -1])
            lower, upper = lower.copy(), upper.copy()
            sources = self.design.outcome_sources
            fixed = any(self.file.is_sample or source in limits for source in sources)
            lower[-1] = outcome.min(initial=lower[-1] if fixed else np.inf)
            upper[-1] = outcome.max(initial=upper[-1] if fixed else -np.inf)
            pool = np.vstack([pool[:-1], outcome])
        unchanged = np.array_equal(pool, self.pool)
        pool = self.pool if unchanged else np.ascontiguousarray(pool)
        return PublicLimits(lower, upper, pool, in_force)

    def _unseen_rows(self, n: int) -> tuple[UnseenRows, Floats] | None:
        """With their columns of [1, X, y]."""

        def build() -> tuple[UnseenRows, Floats] | None:
            if (unseen := self.tails.rows(n)) is None:
                return None
            rows = self.design.rows_with(unseen.picks, unseen.sources).T
            rows[-1] += self._added @ rows[:-1]
            return unseen, rows

        return self._unseen.get(n, build)

    def unseen(self, n: int) -> tuple[Floats, Floats]:
        found = self._unseen_rows(n)
        return super().unseen(n) if found is None else (found[1], found[0].weights)

    def unseen_bias(self, n: int, limits: PublicLimits) -> Floats:
        if (found := self._unseen_rows(n)) is None:
            return super().unseen_bias(n, limits)
        unseen, rows = found
        if limits.of_sources:
            within = {name: v.clip(*limits.of_sources[name]) for name, v in unseen.sources.items()}
            clipped = self.design.rows_with(unseen.picks, within).T
            clipped[-1] += self._added @ rows[:-1]
        else:
            clipped = rows.clip(limits.lower[:, None], limits.upper[:, None])
        return unseen.bias(self.estimator.pulls(clipped) - self.estimator.pulls(rows))

    def _find_marginal(self, column: int) -> Marginal:
        return Marginal.of(self.pool[column])
