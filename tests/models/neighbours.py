"""Neighbouring tables, and how far the noise must move to hide the difference between them.

If shifting each draw of noise by s makes the two tables give the same answer, the privacy loss is
Σ|s| for Laplace noise. For Gaussian noise it is that of a single query whose Δ/σ is √Σs².
"""

from dataclasses import dataclass, replace

import numpy as np

from dpplan.privacy.gaussian import gaussian_sigma
from dpplan.regression.mechanisms.noisy_sums.engines import from_rows, pulls_at, working_pair
from dpplan.regression.mechanisms.noisy_sums.server import SumsServer
from dpplan.regression.mechanisms.parts import levels
from dpplan.sampling.samples import SampleBounds
from tests.models.plans import panel, plan_of, population_of


class Tape:
    """Stands for a generator. It gives the same draws each time it is rewound, plus any shifts."""

    def rewind(self, shifts=None):
        self._rng, self._shifts = np.random.default_rng(3), shifts
        return self

    def laplace(self, size):
        shift = 0 if self._shifts is None else self._shifts.pop(0).reshape(size)
        return self._rng.laplace(size=size) + shift

    standard_normal = laplace

    def spawn(self, count):
        """The children read from the one tape, so that shifts stay in the order of the draws."""
        return [self] * count


@dataclass(frozen=True)
class Crowd:
    """Rows at corners of the limits, with the largest weight. Each choice is a whole number."""

    choices: np.ndarray  # (rows, one for each variable, each shared effect, and the cluster)

    def with_one_changed(self, rng):
        choices = self.choices.copy()
        rows = slice(None) if rng.random() < 0.5 else rng.integers(len(choices))
        choices[rows, rng.integers(choices.shape[1])] += rng.integers(1, 4)
        return Crowd(choices)


class Audit:
    def __init__(self, formula, **settings):
        plan = plan_of(formula, **settings)
        self.population = population = population_of(panel(), formula, **settings)
        self.privacy, spec = plan.privacy, plan.sample_spec(len(population.rows))
        self.server = SumsServer(population, plan.privacy, plan.privacy.noise, spec)
        self.budget, self.limits = self.server.budget, spec.public_limits(population)
        self.bounds = SampleBounds.starting(1, population.width, self.limits)
        self.choices = len(population.variables) + len(population.rows.shared) + 1

    def cost(self, shifts):
        """As a share of the whole budget."""
        privacy, shifts = self.privacy, np.concatenate([[], *map(np.ravel, shifts)])
        assert np.isfinite(shifts).all()
        if privacy.uses_delta:
            return (shifts @ shifts) * gaussian_sigma(privacy.epsilon, privacy.delta) ** 2
        return np.abs(shifts).sum() / privacy.epsilon

    def _columns(self, crowd):
        columns = np.zeros((self.population.width, len(crowd.choices)))
        columns[0] = 1
        for variable, choice in zip(self.population.variables, crowd.choices.T, strict=False):
            own = list(variable.columns)
            if variable.numeric:
                columns[own] = np.where(choice % 2, self.limits.upper[own], self.limits.lower[own])
            else:
                columns[own] = np.eye(len(own) + 1)[1:, choice % (len(own) + 1)]
        return columns

    def _with(self, rows, crowd, group, units):
        count, structure = len(crowd.choices), self.population.structure

        def joined(own, added):
            return None if own is None else np.r_[own, np.broadcast_to(added, count)]

        def new_code(name):
            own = getattr(self.limits.rows, name)
            return None if own is None else own.max() + 1

        cluster = new_code("clusters")
        if structure.has_large_clusters:
            cluster = crowd.choices[:, -1] % cluster
        picks = crowd.choices.T[len(self.population.variables) : -1]
        return replace(
            rows,
            columns=np.hstack([rows.columns, self._columns(crowd)]),
            weights=joined(rows.weights_or_ones, self.limits.largest_weight),
            groups=joined(rows.groups, group),
            units=joined(rows.units, units),
            clusters=joined(rows.clusters, cluster),
            nested=joined(rows.nested, new_code("nested")),
            shared=tuple(
                joined(own, pick % (own.max() + 1))
                for own, pick in zip(rows.shared, picks, strict=True)
            ),
        )

    def neighbours(self, unit, hosts):
        """The table without the unit, and with it. It joins `hosts`, unless it is a whole group."""
        structure, rows = self.population.structure, self.limits.rows
        group = None if rows.groups is None else rows.groups.max() + 1
        first = 0 if rows.units is None else rows.units.max() + 1
        if not structure.group_is_unit:
            rows = self._with(rows, hosts, group, first + 1 + np.arange(len(hosts.choices)))
        larger = self._with(rows, unit, group, first)
        if rows.units is not None:  # the file's own units are weighted down already
            added = larger.units == first
            weights = larger.with_units_of(structure.unit_rows).weights
            larger = replace(larger, weights=np.where(added, weights, larger.weights))
        return rows, larger

    def shifts(self, one, other):
        """For each release in turn, what makes `other` give the noisy values that `one` gives."""
        server, budget, population = self.server, self.budget, self.population
        server.rng = Tape().rewind()
        found, effects = {"levels": [], "sums": [], "errors": []}, []
        if release := budget.levels:
            both = [levels.totals_of_rows(budget.in_unit_box(rows)) for rows in (one, other)]

            def totals(factor, so_far):
                (counts, sums), (other_counts, other_sums) = (f(factor, so_far) for f in both)
                step = len(found["levels"]) // 2
                moved = (counts - other_counts)[:, None].repeat(levels.CHAINS, axis=1)
                found["levels"].append(moved / release.count_scale)
                found["levels"].append((sums - other_sums) / release.total_scale(step))
                return counts, sums

            effects = release.run(totals, levels.CHAINS, server.rng).effects
        pairs = [working_pair(server, population, rows, effects) for rows in (one, other)]
        sums, other_sums = ((a @ b.T + b @ a.T) / 2 for a, b in pairs)
        solved = server.solve(sums[None], self.bounds.lower, self.bounds.upper)
        to_server = server.calibrate(self.bounds.lower, self.bounds.upper)[0][0]
        back = to_server @ np.linalg.inv(population.whitening)
        moved = (back @ (sums - other_sums) @ back.T)[budget.queries.first, budget.queries.second]
        found["sums"].append(moved / solved.scales[0])
        if errors := budget.errors:
            fit, count = solved.fit, len(one)
            if np.isnan(fit.estimate).any():  # a failed fit has no pulls, and any other could occur
                fit = population.estimator.fit(count * population.mean_products[None], count)
            totals, other_totals = (
                errors.totals(rows, pulls_at(population, fit, *pair))
                for rows, pair in zip((one, other), pairs, strict=True)
            )
            found["errors"].append((totals - other_totals) / errors.scale)
        return found

    def answer(self, rows, shifts=None):
        self.server.rng = Tape().rewind(shifts)
        return from_rows(self.server, self.population, rows, self.bounds)

    def search(self, unit_rows, steps):
        """Each pair of neighbours tried, with its shifts. It climbs each part's cost in turn."""
        rng, tried = np.random.default_rng(0), []

        def attempt(unit, hosts):
            pair = self.neighbours(unit, hosts)
            tried.append((pair, self.shifts(*pair), (unit, hosts)))

        highest = np.ones((unit_rows, self.choices), dtype=int)
        split = highest * np.arange(unit_rows)[:, None]
        hosts = Crowd(np.zeros((40, self.choices), dtype=int))
        for choices in (highest, split, 0 * highest):
            attempt(Crowd(choices), hosts)
        parts = [part for part, share in self.budget.shares.items() if share]
        for step in range(steps):
            part = parts[step % len(parts)]
            unit, hosts = max(tried, key=lambda each: self.cost(each[1][part]))[2]
            moves_hosts = not self.population.structure.group_is_unit and rng.random() < 0.3
            if moves_hosts:
                attempt(unit, hosts.with_one_changed(rng))
            else:
                attempt(unit.with_one_changed(rng), hosts)
        return [each[:2] for each in tried]
