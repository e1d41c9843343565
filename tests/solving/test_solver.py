"""Solving for ε, n and an effect."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import dpplan
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import with_value
from dpplan.regression.solving.goal import assess, check_target
from dpplan.regression.solving.pass_map import pass_map
from dpplan.regression.solving.search import Search, Trial
from dpplan.regression.solving.solver import solve
from tests.regression.plans import example_plan, plan_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("calibration", "expected"), [("range", 4.7), ("tight", 2.0)])
def test_the_default_plans_epsilon_is_near_an_independent_simulations(calibration, expected):
    solution = dpplan.solve(plan_of(calibration=calibration), "epsilon")
    assert solution.value == pytest.approx(expected, rel=0.05)
    assert solution.low <= solution.value <= solution.high <= solution.confirmed
    assert solution.value in [point.value for point in solution.curve.points]
    assert dpplan.simulate(solution.plan).verdict.passes


@pytest.mark.parametrize(
    ("plan", "unknown"),
    [
        (plan_of(runs=200), "epsilon"),
        (plan_of(n=8000, bounds="dp-adaptive", calibration="tight"), "epsilon"),
        (example_plan().with_changes({"n": 10_000}), "epsilon"),
        (example_plan().with_changes({"privacy.epsilon": 10}), "n"),
    ],
)
def test_the_rows_engine_confirms_a_solved_value(plan, unknown):
    solution = dpplan.solve(plan, unknown)
    by_rows, simulator = plan.with_changes({"simulation.engine": "rows"}), Simulator()
    below, above = (
        simulator.run(with_value(by_rows, unknown, round(value, 0 if unknown == "n" else 3)))
        for value in (0.97 * solution.low, 1.03 * solution.high)
    )
    assert (below.verdict.passes, above.verdict.passes) == (False, True)


def test_with_no_noise_the_effect_and_n_are_the_textbooks():
    plan = plan_of(epsilon=1e6, bounds="local", effects={"x5": 0.05}, n=40_000)
    errors = norm.ppf(0.975) + norm.ppf(0.8)
    # Power's Monte Carlo error, over its slope, is the error in standard errors.
    tolerance = 3.5 * math.sqrt(0.16 / 1000) / norm.pdf(norm.ppf(0.8)) / errors
    effect = dpplan.solve(plan, "effect", term="x5").value
    assert effect == pytest.approx(errors * 2 / math.sqrt(40_000), rel=tolerance)
    n = dpplan.solve(plan, "n", term="x5", power=0.8).value
    assert n == pytest.approx((errors * 2 / 0.05) ** 2, rel=2 * tolerance)


def test_an_ess_share_and_its_ci_ratio_need_the_same_epsilon():
    plan = plan_of(mechanism="gaussian")
    by_share = dpplan.solve(plan, "epsilon", term="x1", ess_share=0.25)
    by_ratio = dpplan.solve(plan, "epsilon", term="x1", ci_ratio=2)
    assert by_share.value == pytest.approx(by_ratio.value, rel=0.005)


def test_the_interval_holds_the_answer_of_other_seeds():
    plans = [
        plan_of(bounds="public", runs=200, seed=seed, effects={"x5": 0.03}) for seed in range(12)
    ]
    solutions = [dpplan.solve(plan, "epsilon", term="x5", power=0.8) for plan in plans]
    centre = np.median([each.value for each in solutions])
    assert sum(each.low <= centre <= each.high for each in solutions) >= 9  # 95% of 12, at 1%


def test_a_range_that_ends_gives_its_end_and_the_cause():
    solution = dpplan.solve(plan_of(runs=400), "n")
    assert 75_000 < solution.value < 100_000 < solution.upper_end < 5_000_000
    assert "Clipping" in solution.reason


@pytest.mark.parametrize(
    ("plan", "unknown", "question", "cause"),
    [
        (plan_of(n=50_000), "epsilon", {}, "a bound escapes"),
        (plan_of(omit_x2=True, correlation=0.5), "epsilon", {}, "omitted x2"),
        (
            plan_of(effects={"x5": 0.001}),
            "epsilon",
            {"term": "x5", "power": 0.8},
            "without privacy",
        ),
        (plan_of(snr=0, runs=100, bounds="public"), "n", {"power": 0.8}, "nothing to detect"),
    ],
)
def test_unreachable_has_a_reason(plan, unknown, question, cause):
    solution = dpplan.solve(plan, unknown, **question)
    assert (solution.reachable, solution.plan) == (False, None)
    assert cause in solution.reason


@given(st.floats(2, 5e5), st.floats(1.2, 100))
def test_the_search_finds_a_window_between_grid_points(start, length):
    def attempt(value):
        margin = 50 * min(math.log(value / start), math.log(start * length / value))
        return Trial(margin >= 0, margin, value > start * length)

    search = Search(attempt)
    search.scan([1, 100, 1e4, 1e6, 1e8])
    assert start <= search.rise(lambda trial: trial.met, search.first_met(), 0.01) <= 1.021 * start


@given(st.floats(2, 5e5), st.floats(1.021, 100))
def test_with_leads_the_search_finds_even_a_narrow_window(start, length):
    def attempt(value):
        leads = math.tanh(math.log(value / start)), math.log(start * length / value)
        return Trial(min(leads) >= 0, min(leads), leads[1] < 0, leads)

    search = Search(attempt)
    search.scan([1, 100, 1e4, 1e6, 1e8])
    assert start * (1 - 1e-12) <= search.first_met() <= start * length


def counting_search(margin_at, lead_at):
    def attempt(value):
        return Trial(margin_at(value) >= 0, margin_at(value), False, lead_at(value))

    return Search(attempt)


@given(st.floats(1100, 9000), st.lists(st.floats(allow_nan=True), min_size=1, max_size=8))
def test_leads_that_mislead_cost_little_and_move_no_answer(start, leads):
    def margin(value):
        return math.log(value / start)

    def misleading(value):
        return (math.copysign(leads[int(value) % len(leads)], margin(value)),)

    searches = counting_search(margin, lambda _: ()), counting_search(margin, misleading)
    for search in searches:
        search.scan([1e3, 1e4])
        assert start <= search.rise(lambda trial: trial.met, 1e4, 0.02) <= 1.021 * start
    assert len(searches[1].trials) <= len(searches[0].trials) + 2  # one of them for rounding


@given(st.floats(1100, 9000), st.sampled_from([-2.0, 0.0, 2.0]))
def test_straight_leads_find_the_last_condition_to_hold_in_a_few_trials(start, level):
    def leads(value):
        return level + 40 * math.log(value / start), level + math.log(value / 1050), math.inf

    search = counting_search(lambda value: min(leads(value)), leads)
    search.scan([1e3, 1e4])
    found = search.rise(lambda trial: trial.margin >= level, 1e4, 0.02, level)
    assert start * (1 - 1e-12) <= found <= 1.021 * start
    assert len(search.trials) <= 2 + 4  # where bisection takes 2 + 7


class Recorder(Simulator):
    def __init__(self):
        super().__init__()
        self.plans = []

    def run(self, plan, *rest):
        self.plans.append(plan)
        return super().run(plan, *rest)

    def sizes(self, runs):
        return {plan.n for plan in self.plans if plan.simulation.runs == runs}


@pytest.mark.parametrize(
    "plan",
    [
        plan_of(),
        plan_of(bounds="public", interval="asymptotic"),
        plan_of(omit_x2=True, correlation=0.5),
        plan_of(mechanism="newton", epsilon=1, runs=400),
        example_plan(),
    ],
)
def test_a_size_that_few_runs_rule_out_fails_alike_with_them_all(plan):
    simulator, plan = Recorder(), plan.asking("n")
    solution = solve(simulator, plan)
    screened = simulator.sizes(100) - simulator.sizes(plan.simulation.runs)
    points = {point.n: point for point in solution.curve.points}
    assert screened
    for n in screened:
        few, whole = (
            simulator.run(plan.with_changes({"n": n, "simulation.runs": runs}))
            for runs in (100, plan.simulation.runs)
        )
        assert whole.verdict.outcome is points[n].verdict.outcome is Outcome.INVALID
        assert assess(few, plan.solve).overshoots == assess(whole, plan.solve).overshoots
        assert not points[n].valid.any()
        assert f"At n = {n:,}:" not in solution.reason


def test_a_reason_at_a_size_that_few_runs_ruled_out_is_from_all_the_runs():
    plan = plan_of(epsilon=1e-4, bounds="public", limits={"x1": [-1e4, 1e4]})
    simulator = Recorder()
    solution = solve(simulator, plan.asking("n"))
    last = solution.curve.points[-1].n
    assert simulator.sizes(100) > simulator.sizes(1000) == {last}
    assert solution.reason.endswith(plan.with_changes({"n": last}).run().verdict.explanation)


def test_the_smallest_n_takes_fewer_samples_than_bisection():
    simulator = Recorder()
    for seed in range(3):
        solve(simulator, plan_of(seed=seed).asking("n"))
    assert sum(plan.simulation.runs for plan in simulator.plans) < 3 * 17_000  # against 21,000


def test_the_map_marks_each_kind_of_region():
    sizes, epsilons = (3e4, 2e5, 1e8), (0.5, 10)
    tiles = pass_map(Simulator(), plan_of(runs=200), sizes=sizes, epsilons=epsilons).chart().tiles
    assert [tile.kind.mark for tile in tiles] == ["E", "E", "△", "✓", "C", "C"]


def test_an_assumed_effect_is_not_clipped_by_the_outcomes_natural_limits():
    plan = example_plan().with_changes({"privacy.epsilon": 1e6, "simulation.runs": 400})
    assert dpplan.simulate(plan.with_changes({"effects.educ": 0})).summary["valid"].all()
    plan = plan.with_changes({"data.treat_as": "population"})
    null = dpplan.simulate(plan.with_changes({"effects.educ": 0}))
    assert null.summary["valid"].all()
    assert [bounds.clipped_share for bounds in null.setting.bounds] == [0, 0, 0]
    expected = 2.8 * null.runs.query("term == 'educ'")["ols_se"].mean()
    assert dpplan.solve(plan, "effect", term="educ").value == pytest.approx(expected, rel=0.1)


def test_an_answer_that_ignores_an_assumed_effect_says_so():
    plan = plan_of(epsilon=50, bounds="public", runs=400).with_changes({"effects": {"x5": 0.02}})
    solution = dpplan.solve(plan, "n", term="x1")
    there = solution.plan.run().summary.set_index("term")
    assert there.loc["x5", "power"] < 0.2
    assert f"power is only {there.loc['x5', 'power']:.0%} for 0.02 on x5" in solution.describe()
    powered = dpplan.solve(plan, "n", term="x5", power=0.8)
    assert powered.value > 20 * solution.value
    assert "too little to detect" not in powered.describe()


def test_a_detectable_effect_meets_its_target_and_says_that_the_verdict_fails():
    plan = plan_of(runs=400)
    solution = dpplan.solve(plan, "effect", term="x1")
    applied = plan.with_changes(solution.changes).run()
    assert (applied.plan.focus, applied.verdict.passes) == ((), False)
    assert solution.cautions[0].startswith("The verdict won't pass there")
    assert check_target(applied).met
    halved = applied.plan.with_changes({("effects", "x1"): solution.value / 2})
    assert not check_target(halved.run()).met
