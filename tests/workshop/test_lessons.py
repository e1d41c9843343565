import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import dpplan
from dpplan.plan.link import from_link, to_link
from dpplan.regression.simulation.simulator import Simulator
from dpplan.workshop.corrections import CORRECTIONS, FITS, NOISY_SUMS
from dpplan.workshop.course import LESSONS, Course, experiments
from dpplan.workshop.design import BOUNDS, SIZING, THIN_DATA
from dpplan.workshop.lesson import figure_of
from dpplan.workshop.noise import MEANING, NAIVE_INTERVALS, ONE_RELEASE, RELEASES, most_certain
from dpplan.workshop.panel import PEOPLE, YEARS

GUIDE = (Path(__file__).parents[2] / "docs/instructor-guide.md").read_text(encoding="utf-8")
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.title)


@pytest.fixture(scope="module")
def course():
    course = Course()
    for lesson, settings in experiments():
        course.find(lesson, settings)
    return course


@each_lesson
def test_after_warming_every_setting_has_a_whole_answer_with_no_simulation(
    course, lesson, monkeypatch
):
    monkeypatch.delattr(Simulator, "run")
    for settings in lesson.all_settings():
        assert course.is_ready(lesson, settings)
        finding = course.find(lesson, settings)
        assert not re.search(r"–|\bnan\b|\binf\b", f"{finding.headline} {finding.explanation}")
        assert all(np.isfinite(np.asarray(each.y)).all() for each in finding.chart.series)


@each_lesson
def test_one_guess_is_near_the_result_and_it_is_the_guides_answer(course, lesson):
    assert lesson.asked in lesson.all_settings()
    assert lesson.asked != lesson.start
    finding = course.find(lesson, lesson.asked)
    best = lesson.best_guess(finding)
    assert finding.figure == pytest.approx(lesson.guesses[best], rel=0.15)
    assert best in next(line for line in GUIDE.splitlines() if f". {lesson.title} |" in line)


@pytest.mark.parametrize("epsilon", MEANING.dials[0].values)
def test_the_bound_on_the_observer_is_bayes_rule_at_the_most_telling_release(course, epsilon):
    releases = np.linspace(98, 103, 501)
    without, with_her = (stats.laplace.pdf(releases, count, 1 / epsilon) for count in (100, 101))
    assert most_certain(epsilon) == pytest.approx(max(with_her / (with_her + without)))
    explanation = course.find(MEANING, {"epsilon": epsilon}).explanation
    right = int(re.search(r"right in >?(\d+)%", explanation)[1]) / 100
    error = 0.5 / math.sqrt(2 * RELEASES)
    assert right == pytest.approx(1 - math.exp(-epsilon / 2) / 2, abs=0.007 + 3 * error)


def test_drawing_again_adds_the_planners_next_run_and_keeps_the_earlier_ones(course):
    runs = dpplan.simulate(from_link(to_link(ONE_RELEASE.plan(ONE_RELEASE.start)))).runs
    runs = runs[runs["term"] == "x1"]
    for draws, first in ((5, 0), (6, 0), (20, 5)):
        ols, private = course.find(ONE_RELEASE, ONE_RELEASE.start, draws).chart.series
        np.testing.assert_array_equal(private.y, runs["estimate"][first:draws])
        np.testing.assert_array_equal(ols.y, runs["ols_estimate"][first:draws])


def test_naive_coverage_is_what_normal_theory_predicts_from_the_honest_width(course):
    settings = {"epsilon": 2}
    widening = (1e5 / figure_of(dpplan.simulate(ONE_RELEASE.plan(settings)), "ess")) ** 0.5
    expected = 2 * stats.norm.cdf(1.96 / widening) - 1
    error = math.sqrt(expected * (1 - expected) / 1000)
    assert course.find(NAIVE_INTERVALS, settings).figure == pytest.approx(expected, abs=4 * error)


def test_the_bounds_lesson_draws_the_moral_that_the_result_bears_out(course):
    morals = {1.5: "won't remove it", 3: "wide enough to avoid bias", 10: "little bias, but"}
    for reach, moral in morals.items():
        assert moral in course.find(BOUNDS, {"reach": reach}).explanation
    assert "clip 4.6%" in course.find(BOUNDS, {"reach": 2}).explanation


def test_rarer_groups_cost_more(course):
    shares = THIN_DATA.dials[0].values
    ratios = [course.find(THIN_DATA, {"share": each, "correlation": 0}).figure for each in shares]
    assert ratios == sorted(ratios, reverse=True)


def test_the_needed_budget_falls_as_the_root_of_n_from_what_the_question_states(course):
    least = {n: course.find(SIZING, {"n": n, "epsilon": 1}).figure for n in SIZING.dials[0].values}
    assert f"100,000 records, ε = {least[100_000]:g} passes" in SIZING.question
    scaled = [epsilon * math.sqrt(n) for n, epsilon in least.items()]
    assert max(scaled) / min(scaled) < 1.5  # one step of the slider


def test_protecting_k_rows_takes_k_times_the_budget_that_the_question_states(course):
    found = {k: course.find(PEOPLE, {"rows": k, "epsilon": 2}) for k in PEOPLE.dials[0].values}
    assert f"each row protected, ε = {found[1].figure:g} passes" in PEOPLE.question
    for rows, finding in found.items():
        assert finding.figure == rows * found[1].figure
        for_a_row, own = finding.chart.series[0], finding.chart.series[-1]
        assert own.y[own.x.index(2 * rows)] == pytest.approx(for_a_row.y[for_a_row.x.index(2)])
    assert f"a person only at ε = {found[YEARS].figure:g}" in found[1].explanation


def test_the_panel_is_as_its_lesson_describes_it():
    for rows, unit in ((1, ""), (YEARS, "id")):
        plan, simulator = PEOPLE.plan({"rows": rows, "epsilon": 2}), Simulator()
        result = simulator.run(plan)
        assert (result.unit, result.setting.model.cluster) == (unit, "id")
        assert set(simulator.table(plan)["id"].value_counts()) == {YEARS}
        assert f"{result.n // YEARS:,} people, with {YEARS} rows each" in PEOPLE.setup


def test_a_stronger_signal_widens_noisy_sums_and_leaves_newton_steps_as_they_were(course):
    sums, steps = course.find(CORRECTIONS, CORRECTIONS.asked).chart.series
    assert len(sums.y) == len(FITS) and list(sums.y) == sorted(sums.y)
    assert sums.y[-1] > 3  # the question's "several times"
    assert steps.y == pytest.approx([steps.y[0]] * len(FITS), rel=0.03)
    opening = course.find(CORRECTIONS, CORRECTIONS.start).chart.series[1]
    assert steps.x[-1] not in opening.x
    assert "No server is known to run" in CORRECTIONS.setup


@pytest.mark.parametrize("fit", FITS)
def test_the_corrections_lesson_is_a_fair_contest_on_the_data_that_it_describes(course, fit):
    steps = CORRECTIONS.plan({"fit": fit})
    sums, simulator = steps.with_changes(NOISY_SUMS), Simulator()
    assert sums.privacy.budget_line == steps.privacy.budget_line
    assert f"Both get ε = {sums.privacy.total_epsilon:g}." in CORRECTIONS.setup
    rows = simulator.population(sums).draw(np.random.default_rng(0), 1, 100_000)[0][0]
    residual_sd = math.sqrt(np.linalg.lstsq(rows[:-1].T, rows[-1])[1][0] / rows.shape[1])
    assert 1 - residual_sd**2 / rows[-1].var() == pytest.approx(fit, abs=0.01)
    stated = re.search(r"±([\d.]+) standard", course.find(CORRECTIONS, {"fit": fit}).explanation)
    reach = np.ptp(simulator.limits(sums)["y"]) / 2 / residual_sd
    assert float(stated[1]) == pytest.approx(reach, rel=0.05)


def test_certainty_is_never_at_most_more_than_a_figure():
    course, (dial,) = Course(), MEANING.dials
    assert "more than 99.9% sure" in course.find(MEANING, {dial.name: max(dial.values)}).headline
    assert "at most 73.1% sure" in course.find(MEANING, {dial.name: 1}).headline  # e / (1 + e)
