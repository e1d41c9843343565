import inspect
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dpplan.stewardship.suppression.audit import audit

from dpplan import InputError
from dpplan.stewardship.suppression.plan import SuppressionPlan
from tests.stewardship.tables import at, cells_of, feasible_interval, margin_sums

REFERENCE = pd.read_csv(Path(__file__).with_name("cell_suppression.csv"), comment="#")
TEXTBOOK = [[20, 50, 10], [8, 19, 22], [17, 32, 12]]


def suppress(cells, **options):
    return SuppressionPlan(**{"cost": "count", **options}).run(data=cells)


def textbook(level=8):
    cells = cells_of(TEXTBOOK)
    return cells.assign(protection=level * at(cells, "r1", "c2"))


def hard_table(size, sensitive, seed=0):
    rng = np.random.default_rng(seed)
    cells = cells_of(rng.integers(1, 100, (size, size)))
    inner = np.flatnonzero((cells[["row", "col"]] != "Total").all(axis=1))
    chosen = cells.index.isin(rng.choice(inner, sensitive, replace=False))
    return cells.assign(protection=np.ceil(0.4 * cells["value"]) * chosen)


def assert_safe(cells, result):
    published = result.publishable
    for cell in cells[cells["protection"] > 0].itertuples():
        low, high = feasible_interval(published, at(published, cell.row, cell.col))
        assert low <= cell.value - cell.protection + 1e-6
        assert high >= cell.value + cell.protection - 1e-6
        audited = result.summary.loc[cell.Index]
        assert (audited["lower"], audited["upper"]) == pytest.approx((low, high), abs=1e-6)


@pytest.mark.parametrize("instance", REFERENCE["instance"].unique())
def test_finds_the_reference_optimum(instance):
    known = REFERENCE[REFERENCE["instance"] == instance]
    result = suppress(known[["row", "col", "value"]].assign(protection=known["protection_level"]))
    assert list(result.summary.columns) == ["row", "col", "status", "lower", "upper"]
    assert list(result.summary["status"]) == list(known["status"])
    np.testing.assert_array_equal(
        result.summary[["lower", "upper"]], known[["audit_lower", "audit_upper"]]
    )
    assert result.pattern.gap == 0


def is_safe(cells, hidden):
    published = cells.assign(value=np.where(hidden, "x", cells["value"].astype(str)))
    for cell in cells[cells["protection"] > 0].itertuples():
        low, high = feasible_interval(published, cells.index == cell.Index)
        if min(cell.value - low, high - cell.value) < cell.protection - 1e-6:
            return False
    return True


def least_cost_by_enumeration(cells, costs):
    sensitive = cells["protection"].to_numpy() > 0
    patterns = np.tile(sensitive, (2 ** int((~sensitive).sum()), 1))
    patterns[:, ~sensitive] = list(itertools.product([False, True], repeat=(~sensitive).sum()))
    # A cell hidden alone in its line is known, so the pattern without it is as safe.
    patterns = patterns[(patterns @ abs(margin_sums(cells)).T != 1).all(axis=1)]
    patterns = patterns[np.argsort(patterns @ costs)]
    while not is_safe(cells, unsafe := patterns[0]):
        # Any part of an unsafe pattern is unsafe too, so a larger one rules out more.
        for cell in np.flatnonzero(~unsafe):
            if not is_safe(cells, larger := unsafe | (cells.index == cell)):
                unsafe = larger
        patterns = patterns[(patterns & ~unsafe).any(axis=1)]
    return costs @ (patterns[0] & ~sensitive)


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    cells = cells_of(rng.integers(0, 12, [(3, 3), (2, 4), (2, 3)][seed % 3]))
    chosen = rng.choice(np.flatnonzero(cells["value"] > 0), rng.integers(1, 4), replace=False)
    levels = np.ceil(cells["value"] * rng.uniform(0.1, 1, len(cells)))
    cells["protection"] = levels * cells.index.isin(chosen)
    cells["valuation"] = rng.random(len(cells)) / 100
    cost, column = [("count", "value"), ("valuation", "valuation")][seed % 2]
    result = suppress(cells, cost=cost)
    assert result.pattern.cost == pytest.approx(
        least_cost_by_enumeration(cells, cells[column].to_numpy())
    )
    assert_safe(cells, result)


def test_valuations_change_the_pattern():
    cells = textbook()

    def hidden_columns(current):
        result = suppress(cells.assign(current_year=cells["col"] != current), cost="valuation")
        return set(result.summary.query("status == 'secondary'")["col"])

    assert hidden_columns("c0") == {"c0", "c2"}
    assert hidden_columns("c1") == {"c1", "c2"}


def test_cells_that_cost_nothing_are_not_hidden_for_nothing():
    result = suppress(textbook().assign(valuation=0), cost="valuation")
    assert (result.summary["status"] == "secondary").sum() == 3
    cells = cells_of([[2, 3, 9], [3, 2, 9]]).assign(valuation=0)
    result = suppress(cells, cost="valuation", sensitive_up_to=3)
    assert set(result.summary["status"]) == {"primary", "published"}


def test_a_time_limit_gives_an_audited_pattern_and_a_true_gap():
    cells = hard_table(8, 6)
    rushed, best = suppress(cells, time_limit=0.001), suppress(cells)
    assert_safe(cells, rushed)
    assert best.pattern.gap == 0 < rushed.pattern.gap < 1
    assert rushed.pattern.bound <= best.pattern.cost <= rushed.pattern.cost
    assert "optimality gap" in rushed.describe()


def test_progress_can_cancel_the_solver_in_mid_solve():
    def cancel(share):
        if any(frame.function == "minimise" for frame in inspect.stack(0)[:6]):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        SuppressionPlan(cost="count", time_limit=600).run(data=hard_table(14, 14), progress=cancel)


def test_a_pattern_that_fails_its_audit_has_no_result():
    result = suppress(textbook())
    hidden = result.problem.sensitive
    unsafe = replace(result.pattern, hidden=hidden, audit=audit(result.problem, hidden))
    assert unsafe.audit.lower[hidden] == unsafe.audit.upper[hidden] == 22
    with pytest.raises(RuntimeError, match="fails its audit"):
        replace(result, pattern=unsafe)


def test_the_publishable_table_is_the_same_whatever_is_hidden_in_it():
    """Two tables that differ only in their hidden cells, each saved in order of size."""
    results = []
    for move in (0, 9):
        inner = np.array(TEXTBOOK) + move * np.array([[0, 0, 0], [1, 0, -1], [-1, 0, 1]])
        cells = cells_of(inner)
        cells["protection"] = at(cells, "r1", "c2") * 1
        cells["public"] = (cells["row"] == "r0") | (cells["col"] == "c1")
        results.append(suppress(cells.sort_values("value")))
    first, second = results
    pd.testing.assert_frame_equal(first.publishable, second.publishable)
    pd.testing.assert_frame_equal(first.grids()["Table"], second.grids()["Table"])
    assert list(first.publishable.columns) == ["row", "col", "value"]
    assert (first.publishable["value"] == "x").sum() == 4


def test_published_labels_are_in_the_order_of_their_numbers():
    ages = ["Under 5", "5-19", "20-100", "101 and over"]
    cells = cells_of([[1, 9], [9, 9], [9, 9], [9, 9]], ages).iloc[::-1]
    assert list(suppress(cells, sensitive_up_to=1).grids()["Table"].index) == [*ages, "Total"]


def test_public_cells_and_omitted_zeros_stay_published():
    cells = cells_of([[2, 0, 30], [40, 50, 60], [70, 80, 90]])
    cells["public"] = at(cells, "r1", "c0")
    result = suppress(cells[cells["value"] > 0], sensitive_up_to=3)
    assert result.grids()["Table"].iloc[:3, :3].to_numpy().tolist() == [
        ["x", "0", "x"],
        ["40", "50", "60"],
        ["x", "80", "x"],
    ]


def test_amounts_need_not_be_whole():
    cells = textbook()
    cells[["value", "protection"]] *= 0.01
    result = suppress(cells)
    assert result.pattern.cost == pytest.approx(0.37)
    assert_safe(cells, result)


def test_with_nothing_sensitive_all_is_published():
    result = suppress(cells_of(TEXTBOOK), sensitive_up_to=3)
    assert "x" not in set(result.publishable["value"])
    assert "No cell is sensitive" in result.describe()


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (textbook().replace({"value": {19: 18}}), {}, "don't add up.*row r1 sum to 48.*is 49"),
        (textbook(23), {}, "23 for the cell r1 / c2 can't be reached: it holds 22"),
        (
            cells_of([[9, 1], [1, 1]]).pipe(lambda c: c.assign(protection=5 * (c["value"] == 9))),
            {"hide_totals": False},
            "r0 / c0 can't be reached.*between 8 and 10",
        ),
        (textbook().assign(public=1), {}, "also marked as public"),
        (cells_of(TEXTBOOK), {}, "No cell is marked as sensitive"),
        (textbook().query("row != 'Total'"), {}, "needs a row named Total"),
        (textbook().drop(index=3), {}, "lacks the margin r0 / Total"),
        (textbook().iloc[[0, *range(16)]], {}, "r0 / c0 appears twice"),
        (textbook().replace({"value": {19: -19}}), {}, '"value" is negative.*row 6'),
        (textbook().replace({"value": {19: "x"}}), {}, '"value" is not a number'),
        (cells_of([[1e20, 1], [1, 1]]), {"sensitive_up_to": 1}, "too large"),
        *(
            (textbook().rename(columns={"protection": name}), {"sensitive_up_to": 9}, "ignored")
            for name in ("protecton", "Protection level", "sensitive")
        ),
        (textbook().assign(industy=1), {"cost": "valuation"}, 'Did you mean "industry"'),
    ],
)
def test_refusals_name_the_cause(cells, options, cause):
    with pytest.raises(InputError, match=cause):
        suppress(cells, **options)


@pytest.mark.parametrize(
    ("scale", "typed", "cause"),
    [
        (1, "15%", "under 1 in a table of whole numbers.*percentage 15%.*is 3.3"),
        (100, "0.15", "under 1 in a table of whole numbers.*is 330"),
        (1.25, "15%", "negligible.*percentage 15%"),
        (100, "100%", "negligible.*percentage 100%.*is 2,200"),
    ],
)
def test_a_percentage_is_not_taken_for_units(tmp_path, scale, typed, cause):
    cells = cells_of(np.array(TEXTBOOK) * scale)
    cells["protection"] = np.where(at(cells, "r1", "c2"), typed, "")
    cells.to_csv(tmp_path / "t.csv", index=False)
    plan = SuppressionPlan.from_dict({"file": "t.csv"}, folder=tmp_path)
    with pytest.raises(InputError, match=cause):
        plan.run()


def test_the_protection_of_small_counts_is_not_a_share():
    with pytest.raises(InputError, match="own units, not a share"):
        suppress(cells_of(TEXTBOOK), sensitive_up_to=8, protection=0.15)


@pytest.mark.parametrize("cost", ["count", "valuation"])
@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("sensitive", 1, None),
        ("Is sensitive?", "Y", "N"),
        ("sensitve", "yes", "no"),
        ("Primary suppression", "x", None),
        ("sensitivity", 1, 0),
        ("status", "primary", "published"),
    ],
)
def test_a_marked_cell_needs_a_protection(name, yes, no, cost):
    cells = textbook()
    unprotected = cells.assign(**{name: [yes if at == 0 else no for at in cells.index]})
    with pytest.raises(InputError, match=r"marking a cell that has no protection.*first in row 1 "):
        suppress(unprotected, cost=cost)
    agreeing = cells.assign(**{name: [yes if level else no for level in cells["protection"]]})
    assert_safe(cells, suppress(agreeing, cost=cost))


@pytest.mark.parametrize("name", ["upper_protection", "link2"])
def test_a_second_column_that_safety_rests_on_is_not_ignored(name):
    with pytest.raises(InputError, match=f'"{name}" would be ignored.*move its entries'):
        suppress(textbook().assign(link=None, **{name: 1}))


def test_a_label_read_as_missing_is_not_called_just_empty(tmp_path):
    textbook().replace({"row": {"r0": "N/A"}}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=r"such as NA or N/A.*spell such a label out"):
        SuppressionPlan.from_dict({"file": "t.csv"}, folder=tmp_path).run()
