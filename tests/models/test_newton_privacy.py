"""A wild privacy unit moves each Newton release by no more than its sensitivity.

A release is made on one table, and then on its neighbour with every noisy value forced to be the
same. So each pair of exact values is compared given the same past, as adaptive composition needs.
"""

from dataclasses import replace
from typing import NamedTuple

import dp_accounting
import numpy as np
import pytest
from dp_accounting.pld import PLDAccountant
from scipy import stats

from dpplan.population.rows import Rows
from dpplan.regression.mechanisms.newton.budget import NewtonBudget
from dpplan.regression.mechanisms.newton.guide import Guide, real_guide
from dpplan.regression.mechanisms.newton.records import Records
from dpplan.regression.mechanisms.parts.levels import LevelRelease
from dpplan.regression.simulation.simulator import Simulator
from tests.models.plans import panel, plan_of

BY_PERSON, ON_X = {"unit": "person"}, {"focus": ["x"]}
CASES = {
    "plain": ("reg y x d i.job member", {}),
    "one term in focus": ("reg y x d i.job member", ON_X),
    "weighted, with no intercept": ("reg y x d z [pw=w], nocons", ON_X),
    "2SLS": ("ivregress 2sls y x member (d = z), robust", {"focus": ["d"]}),
    "2SLS, with a spare instrument": ("ivregress 2sls y x (d = z q) [aw=w]", ON_X | BY_PERSON),
    "logit": ("logit won x d z\nmargins, dydx(x)", {"focus": ["dydx(x)"]}),
    "probit, by person": ("probit won x d [pw=w]", BY_PERSON),
    "Poisson": ("poisson visits x d z, robust\ntest d z", ON_X),
    "Poisson, by person": ("poisson visits x d, cl(person)", ON_X),
    "nested": ("areg y x d [aw=w], a(person) cl(person)", ON_X),
    "a row in a demeaned group": ("areg y x d, a(person)", {}),
    "a person in a demeaned firm": ("areg y x d, a(firm) cl(firm)", BY_PERSON),
    "shared": ("areg y x d [aw=w], a(year)", ON_X),
    "shared two ways": ("reghdfe y x, a(year job) vce(robust)", {}),
    "shared and nested": ("reghdfe y x d, a(person year) cl(person)", ON_X),
    "shared and nested, by row": ("reghdfe y x, a(person year)", {}),
    "shared, with 2SLS": ("ivreghdfe y (d = z q), a(year) cl(person)", {}),
    "small clusters, by row": ("reg y x d, cl(person)", {"unit": "row"}),
    "large clusters": ("logit won x d, cl(state)", ON_X),
    "large clusters and shared levels": ("areg y x, a(year) cl(state)", {}),
    "a person who spans large clusters": ("reg y x d, cl(job#year)", BY_PERSON | ON_X),
    "large clusters of demeaned groups": ("areg y x, a(person) cl(state)", {}),
}
ROUNDING = 1e-6


class Query(NamedTuple):
    moved: float  # by the added unit
    sensitivity: float
    sd: float


class Audit:
    def __init__(self, formula, **settings):
        plan, simulator = plan_of(formula, mechanism="newton", **settings), Simulator(panel())
        self.privacy, self.population = plan.privacy, simulator.population(plan)
        self.spec = simulator.sample_spec(plan)
        self.guide = real_guide(self.population, self.server().coordinates)

    def server(self):
        return self.privacy.server(self.population, self.spec)

    def with_a_unit(self, rng):
        """Its values, weights and number of rows are anything from usual to absurd."""
        rows, structure = self.population.rows, self.population.structure
        count = int(rng.choice([1, 3, 200])) if structure.unit else 1
        size = 10.0 ** rng.choice([0, 1, 2, 4, 8, 30, 300], (len(rows.columns), 1))
        columns = size * rng.standard_normal((len(size), rng.choice([1, count])))
        columns = columns * np.ones(count)
        columns[0] = 1
        columns[-1, ::2] *= rng.choice([1, -1])  # so that its rows' scores may cancel
        if rng.random() < 0.15:
            columns[rng.integers(1, len(columns)), 0] = rng.choice([np.nan, np.inf, -np.inf])
        host = rng.integers(len(rows))

        def joined(own, added):
            return None if own is None else np.r_[own, np.broadcast_to(added, count)]

        def grouped(own):
            """A unit that is only part of a group joins one."""
            if own is None:
                return None
            return joined(own, own.max() + 1 if structure.group_is_unit else own[host])

        def anywhere(own):
            return joined(own, rng.integers(own.max() + 1, size=rng.choice([1, count])))

        groups = grouped(rows.groups)
        return replace(
            rows,
            columns=np.hstack([rows.columns, columns]),
            weights=joined(rows.weights, 10.0 ** rng.choice([-9, 0, 1, 3, 200])),
            groups=groups,
            units=None,
            clusters=(anywhere if structure.has_large_clusters else grouped)(rows.clusters),
            nested=grouped(rows.nested),
            shared=tuple(map(anywhere, rows.shared)),
        )

    def compare(self, one, other, guide):
        """Every query, and both tables' answers. The sensitivity is to a unit, not to a group."""
        swaps = 1 if self.population.structure.group_is_unit else 2
        noised, run = NewtonBudget.noised, LevelRelease.run
        made, asked, chains, queries = [], [], [], []

        def recorded(budget, exact, sensitivity, share, rng):
            made.append((exact, noised(budget, exact, sensitivity, share, rng)))
            return made[-1][1].copy()

        def replayed(budget, exact, sensitivity, share, rng):
            first, noisy = made.pop(0)
            sd, most = np.max(budget.sd(sensitivity, share)), swaps * np.max(sensitivity)
            queries.append(Query(np.linalg.norm(exact - first), most, sd))
            return noisy

        def recorded_levels(release, totals, count, rng):
            def recording(factor, effects):
                asked.append((factor, [each.copy() for each in effects], totals(factor, effects)))
                return asked[-1][2]

            chains.append(run(release, recording, count, rng))
            return chains[0]

        def replayed_levels(release, totals, count, rng):
            weight = swaps * server.levels.most_weight
            clip = release.spill / server.levels.release(release.levels, 1.0).spill
            for step, (factor, effects, (counts, sums)) in enumerate(asked):
                own_counts, own_sums = totals(factor, effects)
                for chain in range(count):
                    moved = np.linalg.norm((sums - own_sums)[:, chain])
                    queries.append(Query(moved, weight * clip, release.total_scale(step)))
                    moved = np.linalg.norm(counts - own_counts)
                    queries.append(Query(moved, weight, release.count_scale))
            return chains[0]

        answers = []
        for rows, noise, levels in (
            (one, recorded, recorded_levels),
            (other, replayed, replayed_levels),
        ):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(NewtonBudget, "noised", noise)
                patch.setattr(LevelRelease, "run", levels)
                server = self.server()
                answers.append(server.release(rows, guide))
        assert not made
        return queries, answers


def misleading(guide, rng):
    """Wrong in its fit, and in its scale by up to a thousand times either way."""
    scales = 10.0 ** rng.uniform(-3, 3, (len(guide.whitening), 1))
    coefficients, centre = (each + rng.standard_normal(len(each)) for each in guide[::2])
    return Guide(coefficients, scales * guide.whitening, centre)


@pytest.mark.parametrize("name", CASES)
def test_no_unit_moves_a_release_beyond_its_sensitivity_whatever_the_guide(name):
    formula, settings = CASES[name]
    audit, rng, reached = Audit(formula, epsilon=100, **settings), np.random.default_rng(0), []
    for attempt in range(9):
        guide = misleading(audit.guide, rng) if attempt % 3 == 2 else audit.guide
        tables = [audit.population.rows, audit.with_a_unit(rng)]
        queries, (one, other) = audit.compare(*tables[:: rng.choice([1, -1])], guide)
        reached.append([each.moved / each.sensitivity for each in queries])
        # Anything that reached the answer without noise would tell the two tables apart.
        for own, others in zip(one.arrays, other.arrays, strict=True):
            np.testing.assert_array_equal(own, others)
        assert attempt % 3 == 2 or np.isfinite(one.se).all()
    assert np.max(reached) <= 1 + ROUNDING
    assert np.max(reached, axis=0).min() > 0.05  # so every release was put to the test


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("epsilon", "delta"), [(0.3, 1e-7), pytest.param(8, 1e-5, marks=pytest.mark.slow)]
)
def test_the_releases_compose_to_the_plans_epsilon(name, epsilon, delta):
    formula, settings = CASES[name]
    audit = Audit(formula, n=10**6, delta=delta, epsilon=epsilon, **settings)
    queries, _ = audit.compare(*[audit.population.rows] * 2, audit.guide)
    events = [dp_accounting.GaussianDpEvent(each.sd / each.sensitivity) for each in queries]
    total = dp_accounting.ComposedDpEvent(events)
    accountant = PLDAccountant(value_discretization_interval=epsilon / 3000)
    assert accountant.compose(total).get_epsilon(delta) == pytest.approx(epsilon, rel=0.002)


def test_the_sums_hold_to_their_sensitivity_whatever_two_chains_leave():
    """One chain may leave a row no residual, and the other a vast one."""
    audit, rng = Audit("areg y x d, a(year)", epsilon=1), np.random.default_rng(0)
    coordinates, reached = audit.server().coordinates, []
    for _ in range(500):
        count = rng.integers(1, 4)
        chains = list(rng.choice([0, 1, -1, 1e3, -1e6], (2, coordinates.width, count)))
        rows = Rows(chains[0], rng.choice([0.1, 50], count), np.zeros(count, dtype=int))
        products = Records.of(rows, coordinates, chains).products(np.zeros(2), np.eye(3))
        sums = products.total(2.0, 3.0, 5.0)
        reached.append(
            [
                np.linalg.norm(sums[:-1, :-1]) / 4,
                np.linalg.norm(sums[-1, :-1]) / 3,
                abs(sums[-1, -1]) / 25,
            ]
        )
    np.testing.assert_allclose(np.max(reached, axis=0), 1, rtol=ROUNDING)


def test_a_unit_whose_scores_cancel_is_clipped_across_its_clusters():
    audit = Audit("reg y x, cl(job#year)", unit="person", epsilon=1)
    coordinates, same = audit.server().coordinates, np.zeros(2, dtype=int)
    rows = Rows(np.array([[1.0, 1], [0, 0], [1e6, -1e6]]), groups=same, clusters=np.arange(2))
    scores = Records.of(rows, coordinates, [rows.columns]).scores(np.zeros((1, 2)), np.eye(2)[None])
    assert np.linalg.norm(scores.cluster_totals(3.0, 2)) == pytest.approx(3)


def test_levels_get_their_stated_noise():
    release = Audit("areg y x, a(year)", n=10**5, epsilon=1).server().levels.release((20_000,), 4.0)
    release, count = replace(release, steps=1), 1e4 * release.total_scale(0)

    def totals(factor, effects):
        """A mean of 0 shows the noise on the total, and a vast one that on the count."""
        return np.full(20_000, count), np.array([0, 1e6 * count]) + np.zeros(effects[0].shape)

    (effects,) = release.run(totals, 2, np.random.default_rng(0)).effects
    sds = [release.total_scale(0) / count, 1e6 * release.count_scale / count]
    np.testing.assert_allclose(effects.std(axis=(0, 1)), sds, rtol=4 / np.sqrt(2 * 40_000))


def test_the_noise_is_normal_with_the_stated_sd():
    budget, sensitivities = Audit("reg y x", epsilon=1).server().budget, np.array([1.0, 30.0])
    noisy = budget.noised(np.zeros((2, 20_000)), sensitivities, 0.25, [np.random.default_rng(0)])
    sigma = dp_accounting.get_sigma_gaussian(1, 1e-7)
    for own, sensitivity in zip(noisy, sensitivities, strict=True):
        assert stats.kstest(own / (2 * sigma * sensitivity), "norm").pvalue > 1e-4
