import itertools

import dp_accounting
import pytest
from dp_accounting.pld import PLDAccountant
from hypothesis import given
from hypothesis import strategies as st

from dpplan.privacy.composition import (
    Charge,
    Cost,
    fits,
    remaining,
    remaining_gaussian,
    total_epsilon,
)
from dpplan.privacy.gaussian import gaussian_epsilon, gaussian_sigma


def accounted(events, delta):
    accountant = PLDAccountant(value_discretization_interval=1e-3)
    return accountant.compose(dp_accounting.ComposedDpEvent(events)).get_epsilon(delta)


@pytest.mark.parametrize("delta", [1e-5, 1e-9])
@pytest.mark.parametrize("epsilons", [[1.0], [0.5] * 10, [0.2, 1.0, 3.0]])
def test_gaussian_items_compose_as_dp_accounting_does(epsilons, delta):
    events = [dp_accounting.GaussianDpEvent(gaussian_sigma(e, delta)) for e in epsilons]
    ours = total_epsilon([Charge(Cost.gaussian(e, delta)) for e in epsilons], delta)
    assert ours == pytest.approx(accounted(events, delta), rel=1e-3)


def test_laplace_items_add_on_top_and_never_understate():
    delta = 1e-7
    charges = [Charge(Cost(0.3)), Charge(Cost(0.7)), Charge(Cost.gaussian(2.0, delta))]
    laplace = [dp_accounting.LaplaceDpEvent(1 / 0.3), dp_accounting.LaplaceDpEvent(1 / 0.7)]
    gaussian = dp_accounting.GaussianDpEvent(gaussian_sigma(2.0, delta))
    assert total_epsilon(charges[:2], delta) == pytest.approx(accounted(laplace, delta), rel=3e-3)
    assert total_epsilon(charges, delta) == pytest.approx(3.0)
    assert accounted([*laplace, gaussian], delta) < 3.0


@pytest.mark.parametrize("delta", [1e-30, 1e-7, 0.1])
@pytest.mark.parametrize("epsilon", [1e-6, 1e-3, 1.0, 50.0, 1e6])
def test_one_gaussian_item_costs_its_own_epsilon(epsilon, delta):
    precision = Cost.gaussian(epsilon, delta).precision
    assert gaussian_epsilon(precision, delta) == pytest.approx(epsilon, rel=1e-6)


def test_subgroups_cost_their_maximum_and_partitions_add():
    charges = [
        Charge(Cost(1.0)),
        Charge(Cost(0.5), "sex", "women"),
        Charge(Cost(0.4), "sex", "women"),
        Charge(Cost.gaussian(0.7, 1e-7), "sex", "men"),
        Charge(Cost(0.2), "region", "south"),
    ]
    assert total_epsilon(charges, 1e-7) == pytest.approx(1.0 + 0.9 + 0.2)


costs = st.builds(Cost, st.floats(0, 2), st.floats(1e-4, 1) | st.just(0.0))
charge_lists = st.lists(
    st.builds(Charge, costs, st.sampled_from(["", "a", "b"]), st.sampled_from("xyz")), max_size=8
)


@given(charge_lists)
def test_the_total_is_the_cost_to_the_most_exposed_person(charges):
    def borne(a, b):
        own = [
            c.cost for c in charges if c.subgroup == {"": c.subgroup, "a": a, "b": b}[c.partition]
        ]
        return sum(own, Cost()).epsilon(1e-6)

    worst = max(borne(a, b) for a, b in itertools.product("xyz", repeat=2))
    assert total_epsilon(charges, 1e-6) == pytest.approx(worst)


@given(charge_lists, st.floats(0.01, 5))
def test_what_remains_is_the_largest_further_item_that_fits(charges, room):
    limit = total_epsilon(charges, 1e-6) + room
    further = [
        Cost(remaining(charges, limit, 1e-6)),
        Cost.gaussian(remaining_gaussian(charges, limit, 1e-6), 1e-6),
    ]
    for cost in further:
        assert total_epsilon([*charges, Charge(cost)], 1e-6) == pytest.approx(limit)


def test_rounding_error_is_no_overspend_but_a_millionth_is():
    assert fits(0.1 + 0.2, 0.3)
    assert not fits(0.3 + 1e-6, 0.3)
    assert remaining([Charge(Cost(0.1)), Charge(Cost(0.7))], 0.8, 1e-7) == 0
