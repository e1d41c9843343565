"""A request for a model beyond OLS is the same request on a second table."""

import numpy as np
import pandas as pd
import pytest

import dpplan
from dpplan.support.errors import InputError


def villages(count, size):
    rng, village = np.random.default_rng(count), np.arange(count).repeat(size)
    z, own, error = rng.normal(size=(3, len(village)))
    y = z + own + error + 0.3 * rng.normal(size=count)[village]
    sex, w = rng.integers(0, 2, len(y)), rng.uniform(1, 3, len(y))
    return pd.DataFrame({"village": village, "sex": sex, "w": w, "z": z, "x": z + own, "y": y})


def plan_of(formula, **data):
    values = {"n": 50_000, "data": {"formula": formula, **data}, "simulation": {"runs": 40}}
    return dpplan.RegressionPlan.from_dict(values)


def project_of(plan):
    return dpplan.Plan.from_dict({"kind": "project", "items": [{"name": "a", "plan": plan}]})


@pytest.mark.parametrize(
    "formula",
    [
        "regress y x z [pw = w]\nlincom x - z\ntest x z",
        "xtreg y x, fe i(village) robust",
        "ivregress 2sls y (x = z)",
        "logit sex x\nmargins, dydx(x)",
    ],
)
def test_the_truth_is_the_second_tables_and_the_request_the_firsts(formula):
    plan, small, large = plan_of(formula), villages(300, 3), villages(2000, 3)
    planned = dpplan.simulate(plan, data=small)
    judged = dpplan.simulate(plan, data=small, against=large)
    assert list(judged.summary["term"]) == list(planned.summary["term"])
    assert judged.setting.truth == pytest.approx(dpplan.simulate(plan, data=large).setting.truth)
    assert (judged.setting.limits, judged.unit) == (planned.setting.limits, planned.unit)
    assert "weighted down" not in " ".join(judged.verdict.notes)


def test_a_request_for_rows_stays_one_where_the_second_tables_clusters_are_small():
    plan, small, large = (
        plan_of("regress y x, cluster(village)"),
        villages(20, 50),
        villages(900, 4),
    )
    assert dpplan.simulate(plan, data=large).unit == "village"
    assert dpplan.simulate(plan, data=small, against=large).unit == ""
    judged = dpplan.simulate(project_of(plan), data=small, against=large)
    assert judged.guarantee.text.endswith("one row.")


def test_units_beyond_the_requests_limit_are_counted():
    plan = plan_of("regress y x, cluster(village)")
    judged = dpplan.simulate(plan, data=villages(300, 3), against=villages(150, 30))
    assert (judged.unit, judged.setting.model.unit_rows) == ("village", 3)
    assert '150 values of "village" pass the request\'s limit of 3' in " ".join(
        judged.verdict.notes
    )


def test_a_unit_that_the_second_table_lacks_or_outgrows_is_refused():
    small, large = villages(300, 6), villages(30, 200)
    with pytest.raises(InputError, match=r'second table.*no column "village"'):
        stated = plan_of("regress y x", unit="village")
        dpplan.simulate(stated, data=small, against=large.drop(columns="village"))
    crossed = plan_of("regress y x, cluster(village#sex)")
    for plan in (crossed, project_of(crossed)):
        with pytest.raises(InputError, match='protects each "village#sex"'):
            dpplan.simulate(plan, data=small, against=large)
