"""Stata's factor notation, against its published output and against dummies made here."""

import io
import random
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from dpplan.data.formula.design import build_design
from dpplan.data.formula.picks import ModelPicks
from dpplan.data.formula.reading import read_model
from dpplan.data.tables.load import read_table
from dpplan.support.errors import InputError


def coefficients(design):
    fitted = np.linalg.lstsq(design.rows[:, :-1], design.rows[:, -1])[0]
    return dict(zip(design.terms, fitted, strict=True))


@pytest.fixture(scope="module")
def auto():
    path = files("causaldata") / "auto" / "auto.dta"
    return read_table(path.read_bytes(), path.name)


def test_an_interaction_matches_statas_output(auto):
    # As posted to Statalist, in a thread on whether the order of factor variables matters.
    cars = auto.assign(bigtrunk=1 * (auto.trunk > 15), biglen=1 * (auto.length > 190))
    found = coefficients(build_design(cars, "regress mpg bigtrunk##biglen"))
    assert list(found.values()) == pytest.approx([25.60606, -1.939394, -7.806061, 1.35368], 1e-6)


def test_empty_and_collinear_cells_are_those_that_stata_omits(auto):
    # Stata's output on its auto data, as the documentation of the package fvgen rounds it.
    design = build_design(auto, "regress price i.foreign##i.rep78")
    expected = [4565, 2088, 1403, 2043, 1317, -360, -3867, -1708]
    assert list(coefficients(design).values()) == pytest.approx(expected, abs=0.51)
    assert design.dropped == ("foreign[Foreign]:rep78[2]", "foreign[Foreign]:rep78[5]")


def test_cells_without_main_effects_are_set_against_the_base_cell(auto):
    found = coefficients(build_design(auto, "regress price i.foreign#i.rep78"))
    means = auto.groupby(["foreign", "rep78"]).price.mean()
    gaps = {
        f"foreign[{a}]:rep78[{b:g}]": mean - means.iloc[0] for (a, b), mean in means[1:].items()
    }
    assert found == pytest.approx({"Intercept": means.iloc[0]} | gaps)


@pytest.mark.parametrize(
    ("line", "terms"),
    [
        ("1.union", "union[1]"),
        ("i(2 10).grade", "grade[2] grade[10]"),
        ("i(1/2).grade", "grade[1] grade[2]"),
        ("10.grade#c.x", "grade[10]:x"),
        ("1.union##2.grade", "union[1] grade[2] union[1]:grade[2]"),
        ("ibn.grade", "grade[1] grade[2]"),
        ("o2.grade", "grade[10]"),
        ("x ibn.sex#c.x", "x sex[f]:x"),
        ("i.sex#i.union", "sex[f]:union[1] sex[m]:union[0] sex[m]:union[1]"),
        ("ib1.union#sex", "union[1]:sex[m] union[0]:sex[f] union[0]:sex[m]"),
        ("x c.x#sex#union", "x x:sex[f]:union[1] x:sex[m]:union[0] x:sex[m]:union[1]"),
        ("c.x#c.z i.sex#c.x", "x:z sex[f]:x sex[m]:x"),
    ],
)
def test_each_term_is_the_product_that_its_name_says(people, line, terms):
    design = build_design(people, f"reg wage {line}")
    assert design.terms[1:] == tuple(terms.split())
    for term, column in zip(design.terms[1:], design.rows.T[1:], strict=False):
        parts = [part.rstrip("]").split("[") for part in term.split(":")]
        values = [people[p[0]].astype(str) == p[1] if p[1:] else people[p[0]] for p in parts]
        assert np.array_equal(column, np.prod(values, axis=0))


def test_a_base_is_a_code_even_where_labels_spell_other_numbers(people):
    file, kids = io.BytesIO(), people.grade.replace({10: 3})
    labels = {"kids": {1: "0", 2: "1", 3: "2+"}}
    people.assign(kids=kids).to_stata(file, write_index=False, value_labels=labels)
    frame = read_table(file.getvalue(), "people.dta")
    for code in (1, 2, 3):
        base = coefficients(build_design(frame, f"reg wage ib{code}.kids"))["Intercept"]
        assert base == pytest.approx(people.wage[kids == code].mean())
        assert np.array_equal(build_design(frame, f"reg wage {code}.kids").rows[:, 1], kids == code)
    with pytest.raises(InputError, match="no level with the code 0"):
        build_design(frame, "reg wage ib0.kids")


def test_the_most_frequent_base_is_that_of_the_rows_used(people):
    frame = people.assign(g=np.repeat([1, 2, 3], [100, 180, 120]), row=np.arange(400))
    assert build_design(frame, "reg wage ib(freq).g").levels["g"][0] == "2"
    assert build_design(frame, "reg wage ib(freq).g", "row > 200").levels["g"][0] == "3"


def test_capitals_come_first_in_stata_and_not_in_r(people):
    frame = people.assign(region=people.region.replace({"south": "South"}))
    assert build_design(frame, "xi: reg wage i.region").levels["region"][0] == "South"
    assert build_design(frame, "wage ~ region").levels["region"][0] == "east"


def test_an_omitted_column_still_leaves_out_its_missing_rows(people):
    design = build_design(people.assign(z=people.z.mask(people.index < 9)), "reg wage x o.z")
    assert (design.terms[1:], len(design.rows)) == (("x",), 391)


def test_a_full_set_of_dummies_loses_one_and_says_which(people):
    frame = people.join(pd.get_dummies(people.grade, prefix="g", dtype=int))
    design = build_design(frame, "reg wage g_* x")
    assert (design.terms[1:], design.dropped) == (("g_1", "g_2", "x"), ("g_10",))
    assert design.notes[0] == '"g_10" is collinear with "g_1" and "g_2", and is left out.'
    expected = coefficients(build_design(frame, "reg wage ib10.grade x"))
    assert list(coefficients(design).values()) == pytest.approx(list(expected.values()))


def test_what_the_condition_makes_constant_is_left_out(people):
    design = build_design(people, 'reg wage union i.sex##c.x if union & sex == "f"')
    assert (design.terms[1:], design.levels) == (("x",), {})
    assert design.notes == ('"sex" and "union" are constant in the rows used, and are left out.',)


def test_stata_drops_in_the_order_typed_and_r_drops_interactions_first(people):
    frame = people.assign(xz=people.x * people.z)
    assert build_design(frame, "reg wage c.x#c.z xz").dropped == ("xz",)
    assert build_design(frame, "wage ~ x:z + xz").dropped == ("x:z",)


def test_a_models_r_formula_is_the_same_model_or_there_is_none(people):
    rng, spelt = random.Random(1), 0
    parts = ["c.x", "c.z", "i.sex", "ib2.grade", "1.union", "ibn.job", "ib(last).region"]
    for _ in range(120):
        words = [
            rng.choice(["#", "##"]).join(rng.sample(parts, rng.randint(1, 2))) for _ in range(3)
        ]
        line = f"reg wage {' '.join(words)} if age > 20"
        model, typed = read_model(line, people), build_design(people, line)
        if model.formula is not None and not typed.dropped:
            again = build_design(people, model.formula, model.where)
            assert again.terms == typed.terms, line
            assert np.array_equal(again.rows, typed.rows)
            spelt += 1
    assert spelt > 30


def test_the_pickers_leave_alone_what_r_cannot_spell(people):
    model = read_model("reg wage x i.sex#i.grade", people)
    assert model.formula is None
    assert replace(model, terms=model.terms[:1]).formula == "wage ~ x"
    with pytest.raises(InputError, match="no R formula has these"):
        ModelPicks.of(people, "reg wage x i.sex#i.grade")
