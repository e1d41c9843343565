"""No sequence of edits overspends or refunds."""

import dp_accounting
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from dpplan.plan import Plan
from dpplan.plan.link import from_link, to_link
from dpplan.project import editing
from dpplan.project.allocation import allocate
from dpplan.project.plan import Answer, ProjectPlan
from dpplan.support.errors import InputError

KINDS = {
    "table": {"table": {"cells": 4}},
    "gaussian": {"plan": {"kind": "statistic", "privacy": {"mechanism": "gaussian"}}},
    "bounded": {"plan": {"kind": "regression", "privacy": {"bounds_epsilon": 0.25}}},
}
SLACK = 1 + 1e-6

epsilons = st.sampled_from([0.05, 0.1, 0.3, 0.9, 1.0, 2.5])
places = st.sampled_from([("", ""), ("", ""), ("sex", "women"), ("sex", "men")])
picks = st.integers(0, 20)


def project_of(epsilon, *locks, **budget):
    items = [{"name": f"{i}", "epsilon": lock, **KINDS["table"]} for i, lock in enumerate(locks)]
    return ProjectPlan.from_dict({"budget": {"epsilon": epsilon, **budget}, "items": items})


def rehearsed(project, *names):
    shares = allocate(project, {item.name: 0.3 for item in project.items})
    batch = {name: shares[name] for name in names if name in shares}
    return editing.record(project, batch, {name: [Answer(term="t", estimate=1)] for name in batch})


def independent_cost(shares, delta):
    """The ε borne by the more exposed sex, with Gaussian noise accounted by dp-accounting."""
    worst = 0.0
    for sex in ("women", "men"):
        own = [(item, epsilon) for item, epsilon in shares if item.subgroup in ("", sex)]
        cost = sum(i.bounds_epsilon + e * (i.privacy.mechanism != "gaussian") for i, e in own)
        sigmas = [
            dp_accounting.get_sigma_gaussian(e, delta) for i, e in own if i.kind == "statistic"
        ]
        if sigmas:
            cost += dp_accounting.get_epsilon_gaussian(sum(s**-2 for s in sigmas) ** -0.5, delta)
        worst = max(worst, cost)
    return worst


class Edits(RuleBasedStateMachine):
    @initialize(
        release=st.sampled_from([None, 1.0, 5.0]),
        fee=st.sampled_from([0, 0.1]),
        kinds=st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=4),
    )
    def start(self, release, fee, kinds):
        project = project_of(3.0, release_epsilon=release, submission_epsilon=fee, reserve=0.25)
        self.project = editing.add(project, [{"name": kind, **KINDS[kind]} for kind in kinds])

    def attempt(self, change, *arguments):
        before = self.project
        try:
            self.project = after = change(before, *arguments)
        except InputError:
            return
        assert after.spent >= before.spent
        assert after.released >= before.released
        if before.ledger:
            assert after.budget.epsilon - after.spent <= before.budget.epsilon - before.spent
            assert [e.item for e in after.ledger[: len(before.ledger)]] == [
                e.item for e in before.ledger
            ]

    def name(self, pick):
        names = [item.name for item in self.project.all_items] or ["none"]
        return names[pick % len(names)]

    @rule(kind=st.sampled_from(list(KINDS)), lock=st.none() | epsilons, place=places)
    def add(self, kind, lock, place):
        item = {"name": kind, "epsilon": lock, "partition": place[0], "subgroup": place[1]}
        self.attempt(editing.add, [item | KINDS[kind]])

    @rule(pick=picks, lock=st.none() | epsilons, weight=epsilons, place=places)
    def edit(self, pick, lock, weight, place):
        changes = {"epsilon": lock, "weight": weight, "partition": place[0], "subgroup": place[1]}
        self.attempt(editing.edit, self.name(pick), changes)

    @rule(
        changes=st.sampled_from(
            [{"budget.epsilon": value} for value in (0.5, 4, 50)]
            + [{"budget.delta": value} for value in (1e-10, 1e-3)]
            + [{"budget.reserve": value} for value in (0, 0.6)]
            + [{"budget.split": value} for value in ("even", "weight", "target")]
            + [{"budget.release_epsilon": None}, {"budget.submission_epsilon": 0}, {"ledger": []}]
        )
    )
    def change_budget(self, changes):
        self.attempt(ProjectPlan.with_changes, changes)

    @rule(chosen=st.lists(picks, min_size=1, max_size=3))
    def rehearse(self, chosen):
        self.attempt(rehearsed, *map(self.name, chosen))

    @rule(pick=picks, epsilon=epsilons)
    def record_at_any_epsilon(self, pick, epsilon):
        self.attempt(editing.record, {self.name(pick): epsilon}, {self.name(pick): []})

    @rule(pick=picks, action=st.sampled_from([editing.remove, editing.release]))
    def remove_or_release(self, pick, action):
        self.attempt(action, self.name(pick))

    @rule(pick=picks, epsilon=epsilons)
    def rerun(self, pick, epsilon):
        self.attempt(editing.rerun, self.name(pick), epsilon)

    @precondition(lambda self: self.project.ledger)
    @rule(changes=st.sampled_from([{"released": False}, {"deleted": False}, {"batch": 1}]))
    def rewrite_the_ledger(self, changes):
        ledger = [entry | changes for entry in self.project.to_dict()["ledger"]]
        self.attempt(ProjectPlan.with_changes, {"ledger": ledger})

    @rule()
    def save_and_load(self):
        assert Plan.from_toml(self.project.to_toml()) == self.project
        assert from_link(to_link(self.project)) == self.project

    @invariant()
    def nothing_is_overspent(self):
        project, budget = self.project, self.project.budget
        shares = allocate(project, {item.name: 0.3 for item in project.items})
        planned = [(item, shares[item.name]) for item in project.items if item.name in shares]
        every = [entry.share for entry in project.ledger] + planned
        fees = budget.submission_epsilon * (project.batches + bool(planned))
        assert independent_cost(every, budget.delta) + fees <= budget.epsilon * SLACK
        if any(not item.rerun_of for item, _ in planned):
            first_runs = [share for share in every if not share[0].rerun_of]
            assert independent_cost(first_runs, budget.delta) + fees <= budget.usable * SLACK
        released = [entry.share for entry in project.ledger if entry.released]
        assert independent_cost(released, budget.delta) <= (budget.release_epsilon or 0) * SLACK


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=40, stateful_step_count=25)


@pytest.mark.parametrize(
    ("total", "locks"), [(1, [0.1, 0.9]), (0.3, [0.1, 0.2]), (1, [0.1] * 10), (3.3, [1.1] * 3)]
)
def test_shares_that_sum_to_the_total_are_accepted(total, locks):
    project = project_of(total, *locks)
    for item in project.items:
        project = rehearsed(project, item.name)
    assert project.spent == pytest.approx(total)
    with pytest.raises(InputError, match="overspend"):
        editing.rerun(project, "0", 1e-6)


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=12))
def test_any_decimal_shares_fit_their_sum_and_nothing_less(thousandths):
    locks, total = [each / 1000 for each in thousandths], sum(thousandths) / 1000
    assert list(allocate(project_of(total, *locks), {}).values()) == locks
    with pytest.raises(InputError, match="overspend"):
        project_of(total - 1e-5, *locks)


def test_a_rehearsed_item_is_frozen_and_deleting_it_refunds_nothing():
    project = rehearsed(project_of(1, None, None), "0")
    with pytest.raises(InputError, match="frozen"):
        editing.edit(project, "0", {"epsilon": 0.1})
    deleted = editing.remove(project, "0")
    assert (deleted.spent, deleted.ledger[0].answers) == (0.5, ())
    assert allocate(deleted, {}) == {"1": 0.5}


def test_only_a_rerun_draws_on_the_reserve_and_it_pays_in_full():
    project = rehearsed(project_of(1, None, reserve=0.4), "0")
    with pytest.raises(InputError, match="not held back"):
        editing.add(project, [{"name": "new", "epsilon": 0.1, **KINDS["table"]}])
    assert rehearsed(editing.rerun(project, "0", 0.4), "0, rerun").spent == pytest.approx(1)


def test_review_pays_for_every_run_and_release_only_for_what_is_released():
    project = rehearsed(project_of(100, 2, release_epsilon=6, submission_epsilon=1), "0")
    project = editing.release(rehearsed(editing.rerun(project, "0", 5), "0, rerun"), "0, rerun")
    assert (project.spent, project.released) == (1 + 2 + 1 + 5, 5)
    with pytest.raises(InputError, match="over the release budget of 6"):
        editing.release(project, "0")


def test_a_file_whose_ledger_overspends_is_refused():
    text = rehearsed(project_of(2, 1.5), "0").to_toml().replace("epsilon = 2.0", "epsilon = 1.0")
    with pytest.raises(InputError, match=r"ledger has spent ε = 1\.5, over the total of 1"):
        Plan.from_toml(text)


def test_starting_again_gives_another_project_with_the_same_items():
    project = editing.rerun(rehearsed(project_of(1, None, None, reserve=0.2), "0"), "0", 0.1)
    fresh = editing.start_again(project)
    assert (fresh.ledger, fresh.items) == ((), project_of(1, None, None).items)
