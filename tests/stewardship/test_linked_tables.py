import numpy as np
import pytest

from dpplan import InputError
from dpplan.stewardship.suppression.plan import SuppressionPlan
from dpplan.stewardship.valuation.examples import talk_tables
from tests.stewardship.tables import at, cells_of, feasible_interval, joined, suppress

AGES = ["0-19", "20-39", "40-59", "60-99"]
FINE = np.array([[2, 11, 40], [12, 13, 45], [31, 52, 63], [34, 55, 76]])


def interval(result, cell, relations):
    """For a reader who knows `relations`, each (parts, whole)."""
    published = result.publishable
    sums = [
        sum(at(published, *part) * 1.0 for part in parts) - at(published, *whole)
        for parts, whole in relations
    ]
    return feasible_interval(published, at(published, *cell), sums, 1 - result.plan.hide_zeros)


def room(result, cell, relations):
    low, high = interval(result, cell, relations)
    return high - low


def assert_link_matters(cells, cell, relations, **options):
    """Protected apart, the tables give the cell away. Protected together, they don't."""
    apart = cells.drop(columns="link", errors="ignore")
    assert room(suppress(apart, sensitive_up_to=3, find_links=False), cell, relations) < 1e-6
    assert room(suppress(cells, sensitive_up_to=3, **options), cell, relations) >= 2


@pytest.mark.parametrize("cost", ["valuation", "count"])
def test_protects_the_talks_linked_pair(cost):
    cells = talk_tables()
    result = SuppressionPlan(cost=cost).run()
    published = result.publishable
    shared = [
        at(published, age, "2021", "Age by year") * 1.0
        - at(published, age, "Total", "Age by industry")
        for age in cells["row"].unique()
    ]
    sensitive = cells[cells["value"] <= 3]
    assert len(sensitive) == (result.summary["status"] == "primary").sum() == 4
    for cell in sensitive.itertuples():
        own = at(published, cell.row, cell.col, cell.table)
        low, high = feasible_interval(published, own, shared)
        assert low <= max(cell.value - 1, 1) and cell.value + 1 <= high
        assert result.summary.loc[cell.Index, ["lower", "upper"]].tolist() == [low, high]
    assert 'column 2021 of "Age by year" is column Total of "Age by industry"' in result.notes[0]


def test_a_shared_cell_is_hidden_in_both_tables():
    cells = talk_tables().assign(protection=0)
    cells.loc[at(cells, "Under 20", "2021"), "protection"] = 2
    published = suppress(cells).publishable
    years = published.query("col == '2021'")["value"].tolist()
    assert (
        published.query("table == 'Age by industry' and col == 'Total'")["value"].tolist() == years
    )
    assert years[0] == "x"


def test_a_shared_column_is_found_under_other_labels():
    years = cells_of([[40, 5, 2], [50, 6, 9]], "MF", ["2019", "2020", "2021"], table="A")
    trades = cells_of([[0, 2], [4, 5]], ["Men", "Women"], table="B")
    cells = joined(years, trades)
    cells["protection"] = at(cells, "M", "2021", "A") * 1
    published = suppress(cells).publishable
    assert published["value"][at(published, "Men", "Total", "B")].item() == "x"


def test_tables_that_sum_to_another():
    women = FINE + 7
    cells = joined(
        cells_of(FINE, table="Men"),
        cells_of(women, table="Women"),
        cells_of(FINE + women, table="All"),
    )
    relations = [
        ([(row, col, "Men"), (row, col, "Women")], (row, col, "All"))
        for row, col in cells_of(FINE)[["row", "col"]].to_numpy()
    ]
    assert_link_matters(cells, ("r0", "c0", "Men"), relations)


def regrouped(groups):
    coarse = [FINE[list(members)].sum(axis=0) for members in groups.values()]
    cells = joined(cells_of(FINE, AGES, table="Fine"), cells_of(coarse, [*groups], table="Coarse"))
    relations = [
        ([(AGES[index], col, "Fine") for index in members], (name, col, "Coarse"))
        for name, members in groups.items()
        for col in cells["col"].unique()
    ]
    return cells, relations


def test_a_table_in_wider_bands_is_found():
    cells, relations = regrouped({"0-19 alone": [0], "20-59": [1, 2], "60 and over": [3]})
    cells["public"] = False
    result = suppress(cells, sensitive_up_to=3)
    assert room(result, ("0-19", "c0", "Fine"), relations) >= 2
    assert '"Coarse" regroups cells of "Fine"' in result.notes[0]
    assert_link_matters(cells, ("0-19", "c0", "Fine"), relations)


def test_the_link_column_declares_sums():
    cells, relations = regrouped({"Even": [0, 2], "Odd": [1, 3]})
    cells["link"] = ""
    for number, (parts, whole) in enumerate(relations):
        for cell in (*parts, whole):
            cells.loc[at(cells, *cell), "link"] = f"L{number}"
    assert_link_matters(cells, ("0-19", "c0", "Fine"), relations, find_links=False)


@pytest.mark.parametrize(
    ("linked", "cause"), [([0], "must be on one cell of one table"), ([0, 20], "give 2 and 4")]
)
def test_a_wrong_link_is_refused(linked, cause):
    cells = talk_tables()
    cells["link"] = np.where(cells.index.isin(linked), "a", "")
    with pytest.raises(InputError, match=cause):
        suppress(cells)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_links_that_are_found_hold_and_leave_each_table_safe(seed):
    """Small counts, among which chance links abound."""
    rng = np.random.default_rng(seed)
    fine = rng.poisson(2, (4, 2)) * (rng.random((4, 2)) < 0.8)
    fine[0, 0] = 1
    coarse = fine.reshape(2, 2, 2).sum(axis=1)
    cells = joined(cells_of(fine, AGES, table="Fine"), cells_of(coarse, "AB", table="Coarse"))
    result = suppress(cells, sensitive_up_to=1, hide_zeros=True)
    relations = [
        ([(age, col, "Fine") for age in ages], (name, col, "Coarse"))
        for name, ages in (("A", AGES[:2]), ("B", AGES[2:]))
        for col in cells["col"].unique()
    ]
    for cell in cells[cells["value"] == 1].itertuples():
        assert room(result, (cell.row, cell.col, cell.table), relations) >= 2 - 1e-6


YEARS = ["2019", "2020", "2021"]
FIRST = cells_of([[2, 30, 9], [15, 22, 14], [19, 28, 40]], "abc", YEARS, table="T1")


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("more", [[], [[33, 21]]])
def test_cells_that_recur_outside_a_whole_line_are_one_cell(more, turned):
    second = cells_of([[2, 30], [15, 22], *more], "ABD"[: 2 + len(more)], YEARS[:2], table="T2")
    if turned:
        second = second.rename(columns={"row": "col", "col": "row"})
    cells = joined(FIRST, second)
    cells["protection"] = at(cells, "a", "2019", "T1") * 1
    result = suppress(cells)
    relations = [
        ([(row, year, "T1")], (year, row.upper(), "T2") if turned else (row, year, "T2"))
        for row in "ab"
        for year in YEARS[:2]
    ]
    assert room(result, ("a", "2019", "T1"), relations) >= 2
    assert '"T2" repeats the labels and value of 4 cells of "T1"' in result.notes[0]


def test_a_zero_that_another_table_leaves_out_is_no_cover():
    first = cells_of([[2, 0, 9], [15, 22, 14]], "ab", YEARS, table="T1")
    second = cells_of([[0, 71], [83, 95]], "ad", ["2020", "2022"], table="T2")
    cells = joined(first, second[second["value"] > 0])
    cells["valuation"] = cells["col"] != "2020"
    result = suppress(cells, sensitive_up_to=3, cost="valuation", hide_zeros=True)
    assert result.grids()["T1"].loc["a", "2020"] == "0"


@pytest.mark.parametrize(
    ("twins", "cause"),
    [
        ({"2019": 2}, 'in "T1" can.t be protected.*same figure as a / 2019 in "T2"'),
        ({"2020": 30, "2021": 9}, 'can.t be protected.*audited together.*"T2" repeats.*2 cells'),
    ],
)
def test_a_link_that_blocks_protection_is_named(twins, cause):
    second = cells_of([[*twins.values(), 77]], "a", [*twins, "2022"], table="T2")
    cells = joined(FIRST, second.assign(public=1))
    cells["protection"] = at(cells, "a", "2019", "T1") * 1
    with pytest.raises(InputError, match=f"{cause}.*find_links = false"):
        suppress(cells, hide_totals=False)
    apart = suppress(cells, hide_totals=False, find_links=False)
    assert room(apart, ("a", "2019", "T1"), []) >= 2


def test_equal_cells_in_the_parts_of_a_sum_stay_apart():
    women = FINE + 7 - 7 * np.eye(4, 3, dtype=int)
    parts = {"Men": FINE, "Women": women, "All": FINE + women}
    cells = joined(*(cells_of(inner, table=name) for name, inner in parts.items()))
    assert suppress(cells, sensitive_up_to=1).links.found == (
        '"All" is the sum of "Men" and "Women"',
    )


def small_counts(tables, size, top, seed):
    inners = np.random.default_rng(seed).integers(0, top, (tables, size, size))
    return inners, [cells_of(inner, table=f"t{index}") for index, inner in enumerate(inners)]


def test_a_real_repeat_is_linked_among_many_chance_matches():
    inners, tables = small_counts(12, 5, 12, seed=0)
    cells = joined(*tables, cells_of(inners[0, :2, :2], table="Part"))
    cells["protection"] = at(cells, "r0", "c0", "t0") * 1
    result = suppress(cells)
    assert result.status[at(cells, "r0", "c0", "Part")].item() == "primary"
    assert (result.status != "published").sum() < 20
    repeats = [link for link in result.links.found if "repeats" in link]
    assert len(repeats) == 1 and repeats[0].startswith('"Part"') and 'of "t0"' in repeats[0]


def test_chance_links_that_need_whole_moves_dont_hide_everything():
    cells = joined(*small_counts(5, 3, 6, seed=10)[1])
    result = suppress(cells, sensitive_up_to=2, time_limit=0.001)
    assert (result.status == "published").any()


MEN = np.array([[2, 14, 31], [17, 25, 12], [19, 28, 40], [0, 0, 0]])
WOMEN = np.array([[21, 16, 33], [13, 29, 18], [24, 11, 37], [15, 22, 26]])


def sum_of(cells, parts, whole, spelt=str):
    return [
        ([(row, col, part) for part in parts], (spelt(row), spelt(col), whole))
        for row, col in cells[cells["table"] == parts[-1]][["row", "col"]].to_numpy()
    ]


def men_women_and_all(spelt=str, everyone=MEN + WOMEN):
    cells = joined(
        cells_of(MEN[:3], "ABC", "xyz", table="Men"),
        cells_of(WOMEN, "ABCD", "xyz", table="Women"),
        cells_of(everyone, [*map(spelt, "ABCD")], [*map(spelt, "xyz")], table="All"),
    )
    return cells, sum_of(cells, ["Men", "Women"], "All", spelt)


def in_full(label):
    return f"Region {label}" if len(label) == 1 else label


def respelt(label):
    return label if label == "Total" else f"no. {ord(label) * 7 % 11}"


@pytest.mark.parametrize("spelt", [str, respelt])
@pytest.mark.parametrize("others", [0, 15])
def test_a_sum_is_found_with_absent_rows_other_labels_and_many_tables(spelt, others):
    cells, relations = men_women_and_all(spelt)
    inners = np.random.default_rng(0).integers(10, 40, (others, 4, 3))
    more = [cells_of(inner, "ABCD", "xyz", table=f"t{at}") for at, inner in enumerate(inners)]
    cells = joined(cells, *more).sample(frac=1, random_state=0)
    cell = "A", "x", "Men"
    assert interval(suppress(cells, sensitive_up_to=2, find_links=False), cell, relations) == (2, 2)
    result = suppress(cells, sensitive_up_to=2)
    low, high = interval(result, cell, relations)
    assert low == 1 and high >= 3
    assert '"All" is the sum of' in result.notes[0]


@pytest.mark.slow
def test_a_sum_of_any_tables_among_many():
    rng = np.random.default_rng(1)
    inners = rng.integers(4, 40, (60, 5, 5))
    parts = sorted(rng.choice(60, 25, replace=False))
    inners[parts[-1], 0, 0] = 2
    tables = [cells_of(inner, table=f"t{at}") for at, inner in enumerate(inners)]
    cells = joined(*tables, cells_of(inners[parts].sum(axis=0), table="All"))
    result = suppress(cells, sensitive_up_to=2, time_limit=0.001)
    relations = sum_of(cells, [f"t{at}" for at in parts], "All")
    assert interval(result, ("r0", "c0", f"t{parts[-1]}"), relations)[1] >= 3


@pytest.mark.parametrize("others", ["VWXYZ", "ABCDE"])
def test_a_sum_under_other_labels_of_many_tables_among_more(others):
    rng = np.random.default_rng(2)
    inners = rng.integers(4, 40, (32, 5, 8))
    inners[14, 0, 0] = 2
    tables = [
        cells_of(inner, "ABCDE" if at < 15 else others, table=f"t{at}")
        for at, inner in enumerate(inners)
    ]
    whole = cells_of(inners[:15].sum(axis=0), [*map(in_full, "ABCDE")], table="All")
    cells = joined(*(tables[at] for at in rng.permutation(32)), whole)
    result = suppress(cells, sensitive_up_to=2, time_limit=0.001)
    relations = sum_of(cells, [f"t{at}" for at in range(15)], "All", in_full)
    assert interval(result, ("A", "c0", "t14"), relations)[1] >= 3


def test_two_splits_of_a_whole_that_is_not_in_the_file():
    men, north = MEN[:3], np.array([[12, 9, 20], [8, 31, 17], [30, 13, 44]])
    named = {"Men": men, "Women": WOMEN[:3], "North": north, "South": men + WOMEN[:3] - north}
    cells = joined(*(cells_of(inner, table=name) for name, inner in named.items()))
    published = suppress(cells, sensitive_up_to=2).publishable
    sums = [
        sum(
            sign * at(published, row, col, name)
            for name, sign in zip(named, (1, 1, -1, -1), strict=True)
        )
        for row, col in cells_of(men)[["row", "col"]].to_numpy()
    ]
    assert feasible_interval(published, at(published, "r0", "c0", "Men"), sums)[1] >= 3


@pytest.mark.parametrize("slip", [1, -1])
def test_a_sum_that_holds_in_all_but_one_cell_is_protected(slip):
    everyone = MEN + WOMEN
    everyone[3, 2] += slip
    cells, relations = men_women_and_all(everyone=everyone)
    result = suppress(cells, sensitive_up_to=2)
    holding = [each for each in relations if each[1][0] in "ABC"]
    assert interval(result, ("A", "x", "Men"), holding)[1] >= 3
    assert '"All" is nearly the sum' in result.notes[0]


def test_a_sum_whose_rows_cannot_be_paired_is_asked_about():
    rng = np.random.default_rng(0)
    men, women = rng.integers(1, 5, (2, 30, 30))
    named = {"Men": men, "Women": women, "All": men + women}
    cells = joined(
        *(
            cells_of(
                rng.permutation(rng.permutation(inner), axis=1),
                *([f"{name} {axis}{at}" for at in range(30)] for axis in "rc"),
                table=name,
            )
            for name, inner in named.items()
        )
    )
    with pytest.raises(InputError, match=r'"All" seems to be the sum of "Men" and "Women".*spell'):
        suppress(cells, sensitive_up_to=1)


def test_unlinked_tables_get_the_patterns_that_they_get_alone():
    _, tables = small_counts(14, 4, 60, seed=0)
    together = suppress(joined(*tables), sensitive_up_to=2, time_limit=600)
    assert together.links.found == () and together.pattern.gap == 0
    assert together.pattern.cost == sum(
        suppress(table, sensitive_up_to=2).pattern.cost for table in tables
    )


def test_regions_among_tiny_tables_are_asked_about_and_then_protected_as_stated():
    rng = np.random.default_rng(0)
    states = rng.poisson(12 * rng.lognormal(0, 0.7, (51, 3, 2)))
    cells = joined(
        *(cells_of(v, table=f"S{k}", area_parent=f"Region {k % 9}") for k, v in enumerate(states)),
        *(cells_of(states[k::9].sum(0), table=f"Region {k}", area_parent="") for k in range(9)),
    )
    with pytest.raises(InputError, match='"Region 2" and 6 more add up to the same figures'):
        suppress(cells.drop(columns="area_parent"), sensitive_up_to=2)
    stated = suppress(cells.rename(columns={"table": "area"}), sensitive_up_to=2, time_limit=1)
    published = stated.publishable.rename(columns={"area": "table"})
    hidden = published[published["value"] == "x"]
    # No cell is the only hidden one among a region and its states.
    region = hidden["table"].str.extract(r"(\d+)")[0].astype(int) % 9
    assert hidden.groupby([region, "row", "col"]).size().min() >= 2
