import inspect
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import highspy
import numpy as np
import pandas as pd
import pytest

from dpplan import InputError
from dpplan.stewardship.suppression.plan import SuppressionPlan
from dpplan.stewardship.suppression.solving import clock
from dpplan.stewardship.suppression.solving.audit import audit
from dpplan.stewardship.suppression.solving.problem import Move
from tests.stewardship.tables import at, cells_of, feasible_interval, margin_sums, suppress

REFERENCE = pd.read_csv(Path(__file__).with_name("cell_suppression.csv"), comment="#")
TEXTBOOK = [[20, 50, 10], [8, 19, 22], [17, 32, 12]]


def textbook(level=8):
    cells = cells_of(TEXTBOOK)
    return cells.assign(protection=level * at(cells, "r1", "c2"))


def hard_table(size, sensitive, seed=0):
    rng = np.random.default_rng(seed)
    cells = cells_of(rng.integers(1, 100, (size, size)))
    inner = np.flatnonzero((cells[["row", "col"]] != "Total").all(axis=1))
    chosen = cells.index.isin(rng.choice(inner, sensitive, replace=False))
    return cells.assign(protection=np.ceil(0.4 * cells["value"]) * chosen)


def assert_audit_is_exact(cells, result, least=1):
    published = result.publishable
    for cell in cells[cells["protection"] > 0].itertuples():
        low, high = feasible_interval(published, at(published, cell.row, cell.col), least=least)
        audited = result.summary.loc[cell.Index]
        assert (audited["lower"], audited["upper"]) == pytest.approx((low, high), abs=1e-6)


def assert_wide_enough(cells, result, least=1):
    lowest = np.maximum(cells["value"] - cells["protection"], least)
    hidden = cells.merge(result.publishable, "left", ["row", "col"])["value_y"] == "x"
    assert is_safe(cells.assign(must_reach=lowest), hidden, least)


def assert_safe(cells, result, least=1):
    assert_wide_enough(cells, result, least)
    assert_audit_is_exact(cells, result, least)


@pytest.mark.parametrize("instance", REFERENCE["instance"].unique())
def test_finds_the_reference_optimum(instance):
    known = REFERENCE[REFERENCE["instance"] == instance]
    cells = known[["row", "col", "value"]].assign(protection=known["protection_level"])
    result = suppress(cells, hide_zeros=True)  # the reference's reader knows only the signs
    assert list(result.summary.columns) == ["row", "col", "status", "lower", "upper"]
    assert list(result.summary["status"]) == list(known["status"])
    np.testing.assert_array_equal(
        result.summary[["lower", "upper"]], known[["audit_lower", "audit_upper"]]
    )
    assert result.pattern.gap == 0


def is_safe(cells, hidden, least):
    published = cells.assign(value=np.where(hidden, "x", cells["value"].astype(str)))
    for cell in cells[cells["protection"] > 0].itertuples():
        low, high = feasible_interval(published, cells.index == cell.Index, least=least)
        if low > cell.must_reach + 1e-6 or high - cell.value < cell.protection - 1e-6:
            return False
    return True


def least_possible(cells, least):
    """Each cell, if every inner cell above 0 were `least`."""
    inner = cells[(cells[["row", "col"]] != "Total").all(axis=1)]
    grid = (inner["value"] > 0).to_numpy().reshape(inner["row"].nunique(), -1)
    return cells_of(grid * least)["value"]


def least_cost_by_enumeration(cells, costs, least):
    lowest = np.maximum(cells["value"] - cells["protection"], least_possible(cells, least))
    cells, hideable = cells.assign(must_reach=lowest), (cells["value"] >= least).to_numpy()
    sensitive = cells["protection"].to_numpy() > 0
    patterns = np.tile(sensitive, (2 ** int((~sensitive).sum()), 1))
    patterns[:, ~sensitive] = list(itertools.product([False, True], repeat=(~sensitive).sum()))
    # A cell hidden alone in its line is known, so the pattern without it is as safe.
    patterns = patterns[(patterns @ abs(margin_sums(cells)).T != 1).all(axis=1)]
    patterns = patterns[~(patterns & ~hideable).any(axis=1)]
    patterns = patterns[np.argsort(patterns @ costs)]
    while not is_safe(cells, unsafe := patterns[0], least):
        # Any part of an unsafe pattern is unsafe too, so a larger one rules out more.
        for cell in np.flatnonzero(~unsafe & hideable):
            if not is_safe(cells, larger := unsafe | (cells.index == cell), least):
                unsafe = larger
        patterns = patterns[(patterns & ~unsafe).any(axis=1)]
    return costs @ (patterns[0] & ~sensitive)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.slow
def test_agrees_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    cells = cells_of(rng.integers(0, 12, [(3, 3), (2, 4), (2, 3)][seed % 3]))
    chosen = rng.choice(np.flatnonzero(cells["value"] > 0), rng.integers(1, 4), replace=False)
    levels = np.ceil(cells["value"] * rng.uniform(0.1, 1, len(cells)))
    cells["protection"] = levels * cells.index.isin(chosen)
    cells["valuation"] = rng.random(len(cells)) / 100
    cost, column = [("count", "value"), ("valuation", "valuation")][seed % 2]
    least = int(seed % 4 < 2)
    result = suppress(cells, cost=cost, hide_zeros=not least)
    assert result.pattern.cost == pytest.approx(
        least_cost_by_enumeration(cells, cells[column].to_numpy(), least)
    )
    lowest = np.maximum(cells["value"] - cells["protection"], least_possible(cells, least))
    hidden = (result.summary["status"] != "published").to_numpy()
    assert is_safe(cells.assign(must_reach=lowest), hidden, least)
    assert_audit_is_exact(cells, result, least)


def test_valuations_change_the_pattern():
    cells = textbook(7)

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
    assert_wide_enough(cells, rushed)
    assert_safe(cells, best)
    assert best.pattern.gap == 0 < rushed.pattern.gap < 1
    assert rushed.pattern.bound <= best.pattern.cost <= rushed.pattern.cost
    assert "optimality gap" in rushed.optimality


def test_progress_can_cancel_the_solver_in_mid_solve():
    def cancel(share):
        if any(frame.function == "minimise" for frame in inspect.stack(0)[:6]):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        SuppressionPlan(cost="count", time_limit=600).run(data=hard_table(14, 14), progress=cancel)


def test_a_pattern_that_fails_its_audit_has_no_result():
    result = suppress(textbook(7))
    problem, hidden = result.pattern.problem, result.pattern.hidden
    cells = np.flatnonzero(hidden)
    assert len(cells) == 4
    for move, among in (
        (Move(cells, 7.0 * np.array([1, -1, -1, 1])), problem.sensitive),  # on published cells
        (Move(cells, 7.0 * np.array([1, -1, -1, 0])), hidden),  # breaks a sum
        (Move(cells, 8.0 * np.array([-1, 1, 1, -1])), hidden),  # makes a hidden cell 0
        (Move(cells, 6.5 * np.array([1, -1, -1, 1])), hidden),  # halves a count
    ):
        report = audit(problem, among, [move])
        assert not any(reach.any() for reach in report.reach.values())
        with pytest.raises(RuntimeError, match="fails its audit"):
            replace(result.pattern, audit=report)
    moves = [Move(cells, size * np.array([1.0, -1, -1, 1])) for size in (7, -7)]
    assert not audit(problem, hidden, moves).exposed(problem).any()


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
    assert_safe(cells, result, least=0)


def test_with_nothing_sensitive_all_is_published():
    result = suppress(cells_of(TEXTBOOK), sensitive_up_to=3)
    assert "x" not in set(result.publishable["value"])
    assert "No cell is sensitive" in result.headline


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (textbook().replace({"value": {19: 18}}), {}, "don't add up.*r1 / Total sum to 48.*is 49"),
        (
            cells_of([[9, 1], [1, 1]]).pipe(lambda c: c.assign(protection=5 * (c["value"] == 9))),
            {"hide_totals": False},
            "r0 / c0 can't be protected.*from 4 to 14.*between 9 and 9.*hide_totals",
        ),
        (textbook().assign(public=1), {}, "also marked as public"),
        (cells_of(TEXTBOOK), {}, "No cell is marked as sensitive"),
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
        (1, 0.15, "under 1 in a table of whole numbers.*percentage 15%.*is 3.3"),
        (100, 0.15, "under 1 in a table of whole numbers.*is 330"),
        (1.25, 0.15, "negligible.*percentage 15%"),
        (100, 1.0, "negligible.*percentage 100%.*is 2,200"),
        (1, 1.5, "a fraction in a table of whole numbers.*percentage 150%.*is 33"),
    ],
)
def test_a_workbooks_percentage_is_not_taken_for_units(tmp_path, scale, typed, cause):
    cells = cells_of(np.array(TEXTBOOK) * scale)
    cells["protection"] = np.where(at(cells, "r1", "c2"), typed, np.nan)
    cells.to_excel(tmp_path / "t.xlsx", index=False)
    plan = SuppressionPlan.from_dict({"file": "t.xlsx"}, folder=tmp_path)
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


def test_a_reader_who_knows_that_hidden_cells_are_not_0_recovers_nothing():
    cells = cells_of([[1, 1, 9], [1, 1, 12], [11, 25, 8]])
    ones = (cells["value"] == 1).to_numpy()
    alone = cells.assign(value=np.where(ones, "x", cells["value"].astype(str)))
    assert feasible_interval(alone, at(cells, "r0", "c0")) == (1, 1)
    published = suppress(cells, sensitive_up_to=2).publishable
    for cell in cells[ones].itertuples():
        low, high = feasible_interval(published, at(published, cell.row, cell.col))
        assert low == 1 and high >= 3


@pytest.mark.parametrize("hide_zeros", [False, True])
def test_a_count_above_the_threshold_stays_possible(hide_zeros):
    cells = cells_of([[2, 3, 40], [3, 2, 50], [60, 70, 80]])
    published = suppress(cells, sensitive_up_to=9, hide_zeros=hide_zeros).publishable
    for cell in cells[cells["value"] <= 9].itertuples():
        own = at(published, cell.row, cell.col)
        assert feasible_interval(published, own, least=1 - hide_zeros)[1] >= 10


@pytest.mark.parametrize(("count", "least"), [(1, 1), (0, 0)])
def test_the_lower_side_stops_at_the_least_possible_value(count, least):
    cells = cells_of([[count, 20, 30], [40, 50, 60]])
    cells["protection"] = at(cells, "r0", "c0") * 2
    result = suppress(cells)
    assert_safe(cells, result, least)
    assert result.intervals["Must stay possible"].item() == f"{least} to {count + 2}"


def test_a_total_of_two_ones_cannot_be_less_than_2():
    result = suppress(cells_of([[1, 1], [40, 50], [60, 70]]), sensitive_up_to=2)
    assert result.intervals["Must stay possible"].tolist() == ["1 to 3", "1 to 3", "2 to 3"]


@pytest.mark.parametrize(("hide_zeros", "shown"), [(False, "0"), (True, "x")])
def test_zeros_are_hidden_only_on_request(hide_zeros, shown):
    cells = cells_of([[1, 0, 5], [0, 5, 90], [5, 90, 0]])
    result = suppress(cells, sensitive_up_to=2, hide_zeros=hide_zeros)
    zeros = result.summary[cells["value"] == 0]["status"].replace(
        {"published": "0", "secondary": "x"}
    )
    assert zeros.max() == shown
    assert ("no hidden cell is 0" in result.assurance) != hide_zeros


def test_progress_rises_steadily_and_never_waits_at_100():
    shares = []
    plan = SuppressionPlan(cost="count", time_limit=0.001)
    plan.run(data=hard_table(12, 30), progress=shares.append)
    assert shares == sorted(shares) and shares[-1] < 1
    assert len({share for share in shares if share < 0.9}) > 10  # while past the limit


def test_a_range_that_there_was_no_time_to_finish_is_marked(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(ticks) / 100))
    cells = hard_table(8, 12)
    result = suppress(cells, time_limit=0.001)
    assert_wide_enough(cells, result)
    published, audited = result.publishable, result.summary.query("may_be_wider")
    assert len(audited) and "did not find the whole range" in " ".join(result.notes)
    for cell in audited.itertuples():
        low, high = feasible_interval(published, at(published, cell.row, cell.col))
        assert low - 1e-6 <= cell.lower < cell.upper <= high + 1e-6


def test_dense_sensitive_cells_cover_one_another():
    cells = cells_of(np.random.default_rng(0).integers(1, 4, (20, 20)))
    result = suppress(cells, sensitive_up_to=3, time_limit=600)
    assert result.status.value_counts().to_dict() == {"primary": 400, "published": 41}
    for place in ("r0", "c0"), ("r19", "c7"):
        published = result.publishable
        low, high = feasible_interval(published, at(published, *place))
        assert low == 1 and high >= 4
        assert result.summary[at(cells, *place)]["upper"].item() == pytest.approx(high)


@pytest.fixture
def failing_solver(monkeypatch):
    monkeypatch.setattr(highspy.Highs, "run", lambda self: highspy.HighsStatus.kError)


def test_a_solvers_failure_is_no_fact_about_the_table(failing_solver):
    # No single rectangle is enough here, so the solver is needed.
    cells = cells_of([[20, 5, 5], [5, 5, 5], [5, 5, 5]])
    cells["protection"] = at(cells, "r0", "c0") * 8
    with pytest.raises(InputError, match=r"HiGHS .* failed.*says nothing about"):
        suppress(cells, hide_totals=False)


def test_with_a_failing_solver_a_pattern_is_safe_and_not_called_the_best(failing_solver):
    cells = hard_table(8, 6)
    result = suppress(cells)
    assert_wide_enough(cells, result)
    assert "when the solver failed" in result.optimality
    assert result.summary["may_be_wider"].sum() == 6


def test_other_code_may_have_set_the_solvers_threads():
    def run():  # HiGHS keeps its number of threads for each thread that calls it
        other = highspy.Highs()
        other.silent()
        other.setOptionValue("threads", 2)
        other.addVars(1, np.zeros(1), np.ones(1))
        other.run()
        return suppress(textbook(), hide_zeros=True)

    with ThreadPoolExecutor(1) as thread:
        pattern = thread.submit(run).result().pattern
    assert (pattern.cost, pattern.gap, pattern.solver_failed) == (37, 0, False)
