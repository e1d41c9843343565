"""A server's profile, and the plans that hold one."""

import base64
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpplan
from dpplan import InputError, Plan
from dpplan.plan.link import from_link, to_link
from dpplan.profiles.loading import BUILT_IN, load_profile
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import advise
from dpplan.regression.solving.curves import curve
from dpplan.regression.solving.false_positives import false_positive_rates
from dpplan.regression.views.server import server_facts
from tests.profiles.conftest import PROFILE


def at_office(folder, formula="reg y age school", **more):
    values = {"server": "office/profile.toml", "data": {"formula": formula}} | more
    return Plan.from_dict({"simulation": {"runs": 200}} | values, folder=folder)


def test_the_papers_profile_gives_the_papers_numbers():
    plain, served = (dpplan.simulate(Plan.from_dict({"server": s})) for s in (None, "paper"))
    assert served.summary.equals(plain.summary)


def test_a_plan_takes_its_settings_its_table_and_its_share_of_the_rows(office):
    plan = at_office(office, "reg y age school if woman")
    result = dpplan.simulate(plan)
    assert (plan.privacy.calibration, plan.data.file) == ("tight", "office/synthetic.csv")
    assert result.n == 100_000
    assert (result.setting.limits["age"], result.setting.limits["school"]) == ((18, 90), (0, 20))
    assert dpplan.simulate(result.request).summary.equals(result.summary)


def test_rows_that_steps_drop_count_against_the_share(office):
    data = {"formula": "reg twice age", "steps": "gen twice = 2*y\ndrop if woman"}
    assert dpplan.simulate(at_office(office, data=data)).n == 300_000


def test_a_servers_limit_is_no_bar_to_a_factor_or_a_narrower_table(office, table):
    assert "school" not in dpplan.simulate(at_office(office, "reg y age i.school")).setting.limits
    plan = at_office(office, data={"formula": "reg y age", "file": "extract.csv"})
    assert dpplan.simulate(plan, data=table[["y", "age"]]).setting.limits["age"] == (18, 90)


@pytest.mark.parametrize(("value", "is_fixed"), [(". if age > 60", True), ("12 * age", False)])
def test_a_servers_limits_hold_until_a_column_gets_new_values(office, value, is_fixed):
    data = {"formula": "reg y age", "steps": f"replace age = {value}"}
    limits = dpplan.simulate(at_office(office, data=data)).request.privacy.limits
    assert (limits["age"] == (18, 90)) == is_fixed


@pytest.mark.parametrize(
    ("steps", "column", "limits"),
    [
        ("rename age years", "years", (18, 90)),
        ("rename age AGE", "AGE", (18, 90)),
        ("clonevar years = age", "years", (18, 90)),
        ("rename age years\nrename school age", "age", (0, 20)),
        ("rename age years\nreplace years = 12 * years", "years", None),
        ("drop age\ngen age = 3 * school", "age", None),
    ],
)
def test_a_servers_limits_follow_a_column_to_its_new_name(office, steps, column, limits):
    plan = at_office(office, data={"formula": f"reg y {column}", "steps": steps})
    assert Simulator().servers_limits(plan).get(column) == limits
    assert limits in (None, dpplan.simulate(plan).setting.limits[column])


def test_a_misspelt_limit_is_refused(office):
    (office / "office/profile.toml").write_text(PROFILE.replace("school =", "scool ="))
    with pytest.raises(InputError, match=r'privacy\.limits\.scool .* Did you mean "school"'):
        dpplan.simulate(at_office(office))


def test_a_statistic_takes_the_servers_rows_and_range(office):
    values = {"kind": "statistic", "server": "office/profile.toml", "statistic": {"column": "age"}}
    plan = Plan.from_dict(values | {"data": {"where": "woman == 1"}}, folder=office)
    population = dpplan.simulate(plan).population
    assert (population.n, population.limits) == (100_000, (18, 90))


def test_a_saved_plan_or_link_opens_without_the_profiles_file(office, table):
    plan = at_office(office)
    expected = dpplan.simulate(plan).summary
    (office / "office/profile.toml").unlink()
    for opened in (Plan.from_toml(plan.to_toml()), from_link(to_link(plan))):
        assert opened.server == plan.server
        assert dpplan.simulate(opened, data=table).summary.equals(expected)


def test_a_link_opens_neither_a_profile_nor_its_table(office):
    def link(values):
        return "1." + base64.urlsafe_b64encode(zlib.compress(json.dumps(values).encode())).decode()

    path = str(office / "office/profile.toml")
    item = {"name": "a", "plan": {"kind": "regression", "server": path}}
    for values in ({"server": path}, {"kind": "project", "items": [item]}):
        with pytest.raises(InputError, match="never for a link"):
            from_link(link(values))
    values = at_office(office).to_dict()
    values["data"]["file"] = values["server"]["data"]["file"] = str(office / "office/synthetic.csv")
    with pytest.raises(InputError, match="is not opened"):
        dpplan.simulate(from_link(link(values)))


@pytest.mark.parametrize(
    ("more", "key"),
    [
        ({"privacy": {"mechanism": "gaussian"}}, "privacy.mechanism"),
        ({"privacy": {"limits": {"AGE": [20, 60]}}}, "privacy.limits.AGE"),
        ({"n": 10**7}, "n = 10000000"),
    ],
)
def test_a_plan_cant_contradict_its_server(office, more, key):
    with pytest.raises(InputError, match=f"^{key} .*not allowed: this server"):
        at_office(office, **more)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('name = "State tax office"', "", "value for name"),
        ("n = 400_000", "n = 3", "n = 3"),
        ("n = 400_000", "rows = 400_000", "rows = 400000"),
        ("n = 400_000", 'mechanism = "mos"', r"mechanism belongs under \[privacy\]"),
        ("n = 400_000", "epsilon = 3", r"epsilon = 3. It belongs under \[budget\]"),
        ('"linear"', '"tobit"', "models.0"),
        ('mechanism = "laplace"', "", "privacy.mechanism"),
        ('"laplace"', '"lapalce"', "privacy.mechanism"),
        ('"laplace"', '"mos"', "privacy.calibration does nothing"),
        ('"public"', '"dp-range"', "privacy.limits does nothing"),
        ("calibration =", "calibraton =", 'calibraton.*Did you mean "calibration"'),
        ('bounds = "public"', "epsilon = 1", "privacy.epsilon"),
        ("[18, 90]", "[90, 18]", "privacy.limits.age"),
        ("epsilon = 8", "epsilon = -1", "budget.epsilon"),
        ("epsilon = 8", "epsilon = 8\njob_epsilon = 9", "budget.job_epsilon"),
        ("epsilon = 8", 'split = "evenly"', "budget.split"),
        ('file = "synthetic.csv"', 'sheet = "a"', "data.file"),
        ("[budget]", "[budget", "profile is not valid TOML"),
    ],
)
def test_a_bad_profile_gets_one_error_that_names_the_key(tmp_path, old, new, named):
    (tmp_path / "p.toml").write_text(PROFILE.replace(old, new))
    with pytest.raises(InputError, match=named) as error:
        load_profile("p.toml", tmp_path)
    assert "\n" not in str(error.value)


def test_a_profile_as_windows_saves_it(tmp_path):
    (tmp_path / "a.toml").write_text(PROFILE)
    (tmp_path / "b.toml").write_text(PROFILE, encoding="utf-8-sig", newline="\r\n")
    assert load_profile("a.toml", tmp_path) == load_profile("b.toml", tmp_path)


def test_a_misspelt_name_is_offered_the_right_one(tmp_path):
    for folder in (tmp_path, None):
        with pytest.raises(InputError, match='Did you mean "urban-v2"'):
            Plan.from_dict({"server": "urban_v2"}, folder=folder)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["mos", "urban-v2", "regression"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["kind", "plan", "item", "mechanism", "limits"]), inner)
    ),
    max_leaves=6,
)
KEYS = ["server", "privacy", "data", "n", "budget", "items", "ledger", "statistic"]


@settings(max_examples=300)
@given(
    st.sampled_from(["regression", "statistic", "project"]),
    st.dictionaries(st.sampled_from(KEYS), ANYTHING, max_size=2),
)
def test_values_of_any_shape_are_refused_or_kept(kind, values):
    server = {"name": "a", "n": 5000, "privacy": {"mechanism": "mos"}}
    try:
        plan = Plan.from_dict({"kind": kind, "server": server} | values)
    except InputError:
        return
    assert Plan.from_toml(plan.to_toml()) == plan


@pytest.mark.parametrize("kind", ["regression", "statistic", "project"])
def test_a_plan_comes_back_from_any_server_as_it_was(kind):
    items = {"items": [{"name": "a", "plan": {"kind": "regression"}}]} if kind == "project" else {}
    plan = moved = Plan.from_dict({"kind": kind} | items)
    for name in ("paper", "urban-v2"):
        moved = moved.with_changes({"server": name})
        assert moved.server == load_profile(name, None)
    assert moved.with_changes({"server": None}) == plan


@pytest.mark.parametrize("formula", ["logit woman age", "ivregress 2sls y (age = school)"])
def test_a_model_that_the_server_doesnt_take_is_refused(office, formula):
    with pytest.raises(InputError, match=r"This server \(State tax office\) doesn't take"):
        dpplan.simulate(at_office(office, formula))


def test_a_profile_can_leave_out_robust_errors(office):
    (office / "office/profile.toml").write_text(f'features = ["weights"]\n{PROFILE}')
    assert dpplan.simulate(at_office(office, "reg y age [aw = school]")).n == 400_000
    with pytest.raises(InputError, match=r"doesn't take .* robust"):
        dpplan.simulate(at_office(office, "reg y age, robust"))


def test_a_pass_beyond_the_budget_is_no_plain_pass(office):
    verdict = dpplan.simulate(at_office(office, privacy={"epsilon": 500})).verdict
    assert verdict.label == "Passes, but its ε is over the server's budget"
    assert "a total ε of 8, so 500 can't be had" in verdict.text


def test_advice_keeps_to_what_the_applicant_can_change(office):
    plan = at_office(office, "reg y age school i.region", privacy={"epsilon": 0.3}, focus=["age"])
    advice = advise(Simulator(), plan)
    assert advice.suggestions and "Raise ε," in advice.current.verdict.explanation
    for each in advice.suggestions:
        assert each.remedy.actor == "analyst"
        assert (each.standing.plan.server, each.standing.plan.fixed) == (plan.server, plan.fixed)


def test_curves_and_false_positives_may_leave_the_servers_settings(office):
    found = curve(Simulator(), at_office(office), "n", values=[1e4, 1e6])
    assert [point.value for point in found.points] == [1e4, 1e6]
    plan = Plan.from_dict({"server": "urban-v2", "focus": ["x1"], "simulation": {"runs": 400}})
    rates = false_positive_rates(Simulator(), plan).iloc[0]
    assert rates["reported"] > 0.12 > max(rates["with_noise"], rates["p_value"])


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_profile_says_what_it_rests_on(name):
    profile = load_profile(name, None)
    assert profile.source and dict(server_facts(profile))["Mechanism"]


def test_a_commands_level_cant_move_a_servers_confidence():
    server = {"name": "a", "privacy": {"mechanism": "laplace", "confidence": 0.99}}
    plan = Plan.from_dict({"server": server, "data": {"formula": "reg y x, level(90)"}})
    assert plan.privacy.confidence == 0.99


def limit_a_long_tail(office, table, most):
    table.assign(y=2 ** (table.y / 2.4)).to_csv(office / "office/synthetic.csv", index=False)
    profile = PROFILE.replace("school =", f"Y = [0, {most}], school =").replace("400_", "900_000_")
    (office / "office/profile.toml").write_text(profile)


@pytest.mark.parametrize("most", [3, 6.2])  # within the file's own values, and just beyond them
def test_nobody_is_told_to_change_the_limits_that_a_server_sets(office, table, most):
    limit_a_long_tail(office, table, most)
    cause = dpplan.simulate(at_office(office)).verdict.cause
    assert cause.name == "clipping" and cause.remedy.startswith("This server sets the limits.")
    assert ("beyond any in the file" in cause.reason) == (most > 3)


@pytest.mark.parametrize(
    ("steps", "outcome", "remedy"),
    [
        ("rename y pay", "pay", "This server sets the limits."),
        ("clonevar pay = y", "pay", "This server sets the limits."),
        ("gen pay = y", "pay", "Widen the limits."),
        ("replace y = y + 0.01", "y", "Widen the limits."),
    ],
)
def test_the_remedy_knows_whose_limits_they_are_after_steps(office, table, steps, outcome, remedy):
    limit_a_long_tail(office, table, 3)
    data = {"formula": f"reg {outcome} age school", "steps": steps}
    own = {outcome: [0, 3]} if remedy.startswith("Widen") else {}
    cause = dpplan.simulate(at_office(office, data=data, privacy={"limits": own})).verdict.cause
    assert cause.name == "clipping" and cause.remedy.startswith(remedy)
