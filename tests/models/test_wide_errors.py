import numpy as np
import pytest

import dpplan
from dpplan.sampling import own_pulls
from tests.models.plans import panel


@pytest.mark.parametrize("errors", ["robust", "cluster(person)"])
def test_a_wide_models_few_points_give_the_errors_that_all_of_them_do(monkeypatch, errors):
    """The same runs both ways, so the gap must be small beside their own Monte Carlo error."""
    runs, data = 200, {"formula": f"reg y x d i.job, {errors}"}
    values = {"n": 50_000, "data": data, "privacy": {"epsilon": 200}, "simulation": {"runs": runs}}
    plan, table = dpplan.Plan.from_dict(values), panel(1500)
    whole = dpplan.simulate(plan, data=table).draws
    monkeypatch.setattr(own_pulls, "_MOST_WORK", 1)
    few = dpplan.simulate(plan, data=table).draws
    for ours, theirs in (few.ols_se, whole.ols_se), (few.release.se, whole.release.se):
        assert not np.allclose(ours, theirs, rtol=1e-9, atol=0)
        assert (np.abs((ours - theirs).mean(axis=0)) < theirs.std(axis=0) / np.sqrt(runs)).all()
