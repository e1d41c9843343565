"""The verdict, advice, solver and report, on models beyond OLS."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import dpplan
from dpplan.display.formatting import one_line
from dpplan.display.render import render
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.report.evidence import gather
from dpplan.regression.report.sections import evidence_document
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import advise
from dpplan.regression.solving.false_positives import false_positive_rates
from dpplan.regression.solving.pass_map import pass_map
from dpplan.regression.views import tables
from tests.report.reading import Html

pytestmark = pytest.mark.slow

PEOPLE, WAVES = 400, 5


@pytest.fixture(scope="module")
def panel():
    rng, rows = np.random.default_rng(0), PEOPLE * WAVES
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=["x", "w", "z", "idle"])
    table["id"] = np.arange(rows) // WAVES
    table["union"] = rng.integers(2, size=PEOPLE).repeat(WAVES)
    table["y"] = table.x + table.union + rng.uniform(-2, 2, PEOPLE).repeat(WAVES)
    table["y"] += rng.uniform(-1, 1, rows)
    table["fanned"] = table.x + table.x**4 * rng.uniform(-3, 3, rows)
    table["d"] = table.z + table.w
    table["works"] = (table.x + rng.logistic(size=rows) > 0).astype(int)
    table["visits"] = rng.poisson(np.exp(table.x / 2) * rng.gamma(0.3, 10, rows))
    return table


@pytest.fixture(scope="module")
def people(panel):
    return panel.drop(columns="id")


def planned(formula, epsilon=20, data=None, runs=300, mechanism=None, **more):
    privacy = {"epsilon": epsilon} | ({"mechanism": mechanism} if mechanism else {})
    values = {"data": {"formula": formula} | (data or {}), "privacy": privacy}
    return dpplan.Plan.from_dict({"n": 200_000, "simulation": {"runs": runs}} | values | more)


def test_the_advice_offers_robust_errors_where_classical_ones_miss(people):
    simulator, plan = Simulator(people), planned("reg fanned x")
    assert simulator.run(plan).verdict.explanation.endswith("use robust errors.")
    first = advise(simulator, plan).suggestions[0]
    assert (first.remedy.title, first.formula) == ("Use robust errors", "reg fanned x, vce(robust)")
    mended = simulator.run(first.standing.cheapest)
    expected = smf.ols("fanned ~ x", people).fit(cov_type="HC1").bse["x"]
    assert mended.verdict.label == "Passes"
    assert mended.summary.file_se[1] == pytest.approx(expected)


@pytest.mark.parametrize("data", [{}, {"unit": "id"}])
def test_the_advice_offers_clustered_errors_for_a_panel_though_they_cost_more(panel, data):
    simulator, plan = Simulator(panel), planned("y ~ x + union", data=data)
    assert simulator.run(plan).verdict.label != "Passes"
    first = advise(simulator, plan).suggestions[0]
    mended = simulator.run(first.standing.cheapest)
    assert (first.remedy.title, mended.verdict.label) == ("Use clustered errors", "Passes")
    assert (mended.setting.model.cluster, mended.setting.model.unit) == ("id", "id")


def test_clustered_errors_come_before_robust_ones_where_an_id_repeats(panel):
    titles = [s.remedy.title for s in advise(Simulator(panel), planned("reg fanned x")).suggestions]
    assert titles[:2] == ["Use clustered errors", "Use robust errors"]


def test_sound_errors_are_left_alone(people):
    advice = advise(Simulator(people), planned("reg d z"))
    assert advice.suggestions
    assert not any(each.remedy.mends_the_model for each in advice.suggestions)


@pytest.mark.parametrize(
    ("scenario", "title"),
    [
        ({"endogeneity": 0.3}, "Fit by 2SLS"),
        ({"endogeneity": 0.3, "omit_x2": True}, "Fit by 2SLS"),
        ({"correlation": 0.5, "omit_x2": True}, "Put x2 back"),
        ({"cluster_share": 0.05, "omit_x2": True}, "Use clustered errors"),
        ({"variance_growth": 1}, "Use robust errors"),
    ],
)
def test_each_violation_of_the_scenario_gets_its_own_answer(scenario, title):
    plan = dpplan.Plan.from_dict({"scenario": scenario, "simulation": {"runs": 300}})
    first = advise(Simulator(), plan).suggestions[0]
    assert first.remedy.title == title
    assert first.standing.cheapest.run().verdict.label == "Passes"


def test_large_units_can_be_counted_for_less(panel):
    uneven = panel.assign(id=panel.id.mask(panel.index < 60, 0))
    plan = planned("reg y x, cluster(id)", data={"treat_as": "population"}, n=10_000)
    advice = advise(Simulator(uneven), plan)
    [capped] = [each for each in advice.suggestions if "data.unit_rows" in each.remedy.changes]
    assert capped.standing.plan.data.unit_rows == WAVES
    assert capped.standing.needed_epsilon < advice.current.needed_epsilon / 4


def test_the_guarantee_is_stated_for_a_person_only_where_it_holds(panel):
    def notes(formula, **more):
        return " ".join(
            dpplan.simulate(planned(formula, runs=20, **more), data=panel).verdict.notes
        )

    assert 'all the rows with one value of "id" (one person, if' in notes("reg y x, cluster(id)")
    for formula, more in {
        "areg y x, absorb(id)": {},
        "reg y x, cluster(id)": {"data": {"unit": "row"}},
        "reg y x": {},
    }.items():
        assert "The guarantee is per row" in notes(formula, **more)
        assert "(one person" not in notes(formula, **more)
    split = notes("reg y x, cluster(id#works)")
    assert "fall in several privacy units" in split and "per row" not in split
    assert "The guarantee is" not in notes("logit works x, cluster(id)", mechanism="mos")
    assert "(one person, if" in notes("logit works x, cluster(id)")


def test_a_request_fixes_the_unit_and_gives_the_same_answer(panel):
    result = dpplan.simulate(planned("reg y x, cluster(id)", runs=50), data=panel)
    assert (result.request.data.unit, result.request.data.unit_rows) == ("id", WAVES)
    again = dpplan.simulate(result.request, data=panel)
    pd.testing.assert_frame_equal(again.summary, result.summary)


def test_mos_is_blamed_for_its_classical_errors(people):
    plan = planned("poisson visits x, robust", 1000, mechanism="mos")
    result = dpplan.simulate(plan, data=people)
    assert (result.verdict.outcome, result.verdict.cause.name) == (Outcome.INVALID, "classical")
    assert "Newton steps do. No server is known" in result.verdict.explanation
    advice = advise(Simulator(people), planned("poisson visits x", 0.1, mechanism="mos"))
    assert "robust errors, which MOS doesn't give" in advice.sentence


def test_a_joint_test_has_the_size_and_power_of_the_noncentral_f(people):
    runs, n = 2000, 3000
    plan = planned("reg d z x idle\ntest x idle", 1e6, runs=runs, n=n)
    plan = plan.with_changes({"effects": {"x": 0.04, "idle": 0.0}})
    test = dpplan.simulate(plan, data=people).summary.set_index("term").loc["test x idle"]
    fit = smf.ols("d ~ z + x + idle", people).fit()
    covariance = fit.cov_params().loc[["x", "idle"], ["x", "idle"]] * len(people) / n
    shift = 0.04**2 * np.linalg.inv(covariance)[0, 0]
    power = stats.ncf.sf(stats.f.isf(0.05, 2, n - 4), 2, n - 4, shift)
    for name, share in {"size": 0.05, "power": power}.items():
        error = np.sqrt(share * (1 - share) / runs)
        assert test[[name, f"ols_{name}"]].tolist() == pytest.approx([share] * 2, abs=4 * error)


def test_a_joint_test_has_no_power_where_the_file_cant_reject_it(people):
    assert smf.ols("d ~ z + x + idle", people).fit().f_test("x = 0, idle = 0").pvalue > 0.05
    result = dpplan.simulate(planned("reg d z x idle\ntest x idle\ntest z x"), data=people)
    assert result.summary.power.iloc[-2:].isna().tolist() == [True, False]
    assert "test x idle" in result.describe()


def test_a_joint_test_that_privacy_harms_qualifies_a_pass(people):
    plan = planned("reg d z x idle\ntest x idle", 1, focus=["z"], tolerances={"ci_ratio": 100})
    plan = plan.with_changes({"effects": {"x": 0.008, "idle": 0.0}})
    verdict = dpplan.simulate(plan, data=people).verdict
    assert verdict.label == "Passes, but a joint test loses power"


def test_a_margins_false_positives_are_those_of_its_coefficient(people):
    plan = planned(
        "logit works x w\nmargins, dydx(x)", 1e4, runs=1000, focus=["dydx(x)"], mechanism="mos"
    )
    rates = false_positive_rates(Simulator(people), plan).set_index("term")
    assert list(rates.index) == ["x"]
    error = np.sqrt(0.05 * 0.95 / 1000)
    assert rates.loc["x", ["p_value", "ols"]].tolist() == pytest.approx([0.05] * 2, abs=4 * error)


@pytest.mark.parametrize(("command", "mechanism"), [("logit", "newton"), ("probit", "mos")])
def test_the_smallest_effect_in_a_binary_model_is_the_usual_multiple_of_its_error(
    people, command, mechanism
):
    formula = f"{command} works x w\nmargins, dydx(w)"
    plan = planned(formula, 1e4, runs=1000, n=20_000, mechanism=mechanism)
    solution = dpplan.solve(plan, "effect", term="w", data=people)
    fit = getattr(smf, command)("works ~ x + w", people).fit(disp=False)
    expected = 2.8 * fit.bse["w"] * np.sqrt(len(people) / 20_000)
    # The 80th percentile of 1,000 normals has an SE of 0.045, and the search a step of 2%.
    assert abs(solution.value) == pytest.approx(expected, rel=4 * 0.045 / 2.8 + 0.02)
    assert solution.upper_end is None
    with pytest.raises(dpplan.InputError, match="effect of one of them: w"):
        dpplan.solve(plan, "effect", term="dydx(w)", data=people)


@pytest.mark.parametrize(
    ("formula", "name", "words"),
    [
        ("xtset id\nxtreg y x w, fe robust\ntest x w", "OLS", "all the rows with one value of"),
        ("ivregress 2sls y x (d = z), robust", "2SLS", "two-stage least squares"),
        ("probit works x w\nmargins, dydx(x)", "probit", "dydx(x)"),
    ],
)
def test_a_report_and_a_map_speak_of_the_stated_model(panel, formula, name, words):
    mechanism = "mos" if name == "probit" else None
    simulator, plan = Simulator(panel), planned(formula, runs=50, mechanism=mechanism)
    evidence = gather(simulator, plan)
    report = Html(render(evidence_document(evidence), "html"))
    assert report.says(words) and report.says(f"Against {name}") and report.says(one_line(formula))
    assert report.says("OLS") == (name == "OLS")
    assert ("OLS" in evidence.result.describe()) == (name == "OLS")
    assert tables.prediction_line(evidence.result) == ""
    smallest, largest = (
        pass_map(simulator, plan, sizes=[10**6], epsilons=[1e-3, 100]).curves[0].points
    )
    assert (smallest.verdict.passes, largest.verdict.passes) == (False, True)


def test_commands_are_joined_for_a_sentence():
    assert one_line("xtset id\nxtreg y ///\n  x, fe\n") == "xtset id; xtreg y x, fe"
    assert one_line("y ~ a +\n  b") == "y ~ a + b"


@pytest.mark.parametrize("model", ["logit works", "probit works", "poisson visits"])
def test_an_assumed_effect_keeps_the_mean_outcome(people, model):
    aged = people.assign(age=40 + 10 * people.x)
    plan = planned(f"{model} age w", runs=20, effects={"age": -0.05})
    truth = dpplan.simulate(plan, data=aged).summary.truth.to_numpy()
    command, outcome = model.split()
    fit = getattr(smf, command)(f"{outcome} ~ age + w", aged).fit(disp=False)
    assert truth[1:] == pytest.approx([-0.05, fit.params["w"]], rel=1e-5)
    assert fit.model.predict(truth).mean() == pytest.approx(fit.predict().mean(), rel=1e-6)


@pytest.mark.parametrize("command", ["logit", "probit"])
def test_mos_noise_under_an_assumed_effect_is_that_of_a_file_that_has_it(people, command):
    rng, runs = np.random.default_rng(1), 200
    luck = (rng.logistic if command == "logit" else rng.normal)(size=len(people))
    with_effect, without = (people.assign(works=1 * (b * people.w + luck > 0)) for b in (0.5, 0))
    plan = planned(f"{command} works w", 1, runs=runs, n=20_000, mechanism="mos")
    real = dpplan.simulate(plan, data=with_effect)
    assumed = dpplan.simulate(plan.with_changes({"effects.w": real.setting.truth[1]}), data=without)
    noises = (each.draws.release.sd[:, 1] for each in (real, assumed))
    assert stats.ks_2samp(*noises).pvalue > 0.001


def test_a_note_says_where_large_clusters_are_taken_to_be_alike(people):
    states = people.assign(state=people.index % 40)
    states["apart"] = states.d + np.random.default_rng(2).normal(size=40)[states.state] * states.z

    def notes(outcome):
        plan = planned(f"reg {outcome} z, cluster(state)", runs=20)
        return " ".join(dpplan.simulate(plan, data=states).verdict.notes)

    assert "For z, the file's clusters differ no more than luck" in notes("d")
    assert "no more than luck" not in notes("apart")


def test_classical_errors_that_are_a_little_small_qualify_a_pass(people):
    rng = np.random.default_rng(3)
    counts = people.assign(
        visits=rng.poisson(np.exp(people.x / 2) * rng.gamma(4, 0.25, len(people)))
    )
    plan = planned("poisson visits x, robust", 1000, mechanism="mos")
    verdict = dpplan.simulate(plan, data=counts).verdict
    assert verdict.label == "Passes, but the released intervals are too narrow"


def test_a_noisy_plan_is_told_of_its_models_own_miss():
    plan = dpplan.Plan.from_dict({"scenario": {"endogeneity": 0.5}, "privacy": {"epsilon": 2}})
    verdict = plan.run().verdict
    assert verdict.outcome is Outcome.TOO_NOISY
    assert "no ε fixes that: fit by 2SLS" in verdict.explanation


def test_a_remedy_names_the_other_terms_that_it_spoils(people):
    rng = np.random.default_rng(4)
    rare = people.assign(top=1 * (people.index % 200 == 0))
    rare["pay"] = rare.x + rng.uniform(-1, 1, len(rare)) + 20 * rare.top
    plan = planned("reg pay x top", 5, {"treat_as": "population"}, focus=["x"], n=20_000)
    cautions = [each.remedy.caution for each in advise(Simulator(rare), plan).suggestions]
    assert any(re.search("makes the intervals invalid for .*top", each) for each in cautions)
