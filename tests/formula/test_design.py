import re
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from dpplan.data.formula.design import build_design
from dpplan.data.formula.variables import Variable
from dpplan.data.tables.load import load_table, read_table
from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError


def fit(design):
    return np.linalg.lstsq(design.rows[:, :-1], design.rows[:, -1])[0]


def standard_errors(design):
    x, y = design.rows[:, :-1], design.rows[:, -1]
    variance = ((y - x @ fit(design)) ** 2).sum() / (len(y) - x.shape[1])
    return np.sqrt(variance * np.diag(np.linalg.inv(x.T @ x)))


def in_our_spelling(term):
    term = re.sub(r"C\((\w+)\)", r"\1", term.replace("[T.", "["))
    return frozenset(term.replace("np.", "").replace("**", "^").replace(" ", "").split(":"))


@pytest.mark.parametrize(
    "formula",
    [
        "wage ~ age",
        "log(wage) ~ age + I(age^2) + region",
        "wage ~ x * z",
        "wage ~ region * x",
        "wage ~ region * sex",
        "wage ~ region * sex * job",
        "wage ~ region * sex * x",
        "wage ~ region:x",
        "wage ~ sex + sex:region",
        "wage ~ region:sex:x",
        "wage ~ x + region:x + sex:x",
        "wage ~ (x + z + sex)^2",
        "wage ~ x * z * age - x:z:age",
        "wage ~ factor(grade) + factor(year) + union:x",
        "sqrt(wage) ~ log(z) + exp(x) + abs(x) + I(x / z - 1) + I(-x^2) + I(2^-z)",
        "I(wage / z) ~ I((age - 40)^3) + log1p(z) + 1",
        "union ~ x + region",
    ],
)
def test_formulas_match_statsmodels(people, formula):
    theirs = re.sub(r"\b(log|sqrt|exp|abs|log1p)\(", r"np.\1(", formula)
    expected = smf.ols(theirs.replace("^", "**").replace("factor", "C"), people).fit().params
    design = build_design(people, formula)
    ours = dict(zip(map(in_our_spelling, design.terms), fit(design), strict=True))
    assert ours == pytest.approx({in_our_spelling(term): b for term, b in expected.items()})


def test_the_scorecard_matches_r():
    # R's lm on the same file.
    path = files("causaldata") / "scorecard" / "scorecard.dta"
    design = build_design(
        read_table(path.read_bytes(), path.name),
        "log(earnings_med) ~ factor(pred_degree_awarded_ipeds) + I(year - 2007)",
    )
    assert len(design.rows) == 32_739
    assert design.incomplete_rows == len(pd.read_stata(path)) - 32_739
    assert fit(design) == pytest.approx(
        [10.1278307538355, 0.2408460911164, 0.535118022676052, -0.00766915365342849], rel=1e-9
    )
    assert standard_errors(design)[-1] == pytest.approx(0.000657636488420833, rel=1e-9)


def test_the_nsw_experiment_matches_r():
    # R's lm on the same people, with earnings rounded to six digits.
    design = build_design(
        load_table(TableSource(example="nsw"), None),
        "reg re78 treat age educ black hisp marr nodegree re74 re75",
    )
    assert fit(design)[1:4] == pytest.approx([1676.34321635, 55.316667329, 395.73387992], rel=1e-5)
    assert standard_errors(design)[1] == pytest.approx(638.68218299309, rel=1e-5)


def test_terms_keep_their_order_and_spelling_and_group_into_variables(people):
    design = build_design(people, "log( wage ) ~ sex:x + region + I(age ^ 2) + union + x")
    assert design.terms == (
        "Intercept",
        "sex[m]:x",
        "region[north]",
        "region[south]",
        "I(age ^ 2)",
        "union",
        "x",
    )
    assert design.variables == (
        Variable("sex[m]:x", (1,), True),
        Variable("region", (2, 3), False),
        Variable("I(age ^ 2)", (4,), True),
        Variable("union", (5,), False),
        Variable("x", (6,), True),
        Variable("log( wage )", (7,), True),
    )
    assert (set(design.sources), design.outcome_sources) == ({"wage", "age", "x"}, ("wage",))


def test_products_of_dummies_and_a_two_level_outcome_are_factors(people):
    design = build_design(people, "sex ~ union * region + I(age > 40)")
    assert design.outcome == "sex[m]"
    assert not any(variable.numeric for variable in design.variables)
    assert design.sources == {}


def test_reference_levels(people):
    design = build_design(people, "wage ~ region + factor(grade)", "", {"region": "south"})
    assert design.terms[1:] == ("region[east]", "region[north]", "grade[2]", "grade[10]")
    design = build_design(people, "wage ~ relevel(factor(grade), ref = '10')")
    assert design.terms[1:] == ("grade[1]", "grade[2]")
    assert fit(design)[0] == pytest.approx(people.wage[people.grade == 10].mean())


def test_awkward_names(people):
    names = {"wage": "hourly wage", "x": "class", "z": "a.b", "age": "âge `y`", "sex": "NA"}
    frame = people.rename(columns=names | {"year": 2020})
    design = build_design(frame, "`hourly wage` ~ class + a.b + `âge ``y``` + `NA` + `2020`")
    assert design.terms[1:] == ("class", "a.b", "âge `y`", "NA[m]", "2020")
    assert fit(design) == pytest.approx(fit(build_design(people, "wage ~ x+z+age+sex+year")))


def test_letter_case_of_names_never_loses_a_setting(people):
    frame = people.rename(columns=str.upper)
    design = build_design(frame, "wage ~ region", "age > 30", {"REGION": "south"})
    assert design.terms[1:] == ("region[east]", "region[north]")
    assert design.clipped({"WAGE": (0, 50)})[0][:, -1].max() == 50


def test_a_dot_is_every_other_column_and_a_pasted_lm_is_its_formula(people):
    frame = people[["wage", "x", "sex", "id"]]
    assert build_design(frame, "log(wage) ~ . - id").terms == ("Intercept", "x", "sex[m]")
    pasted = build_design(frame, "lm(wage ~ x, data = d, subset = x > 0)")
    assert len(pasted.rows) == (frame.x > 0).sum()


def test_frames_from_python_of_every_dtype(people):
    frame = people.assign(
        union=people.union.astype(bool),
        age=people.age.astype("Int64").mask(people.index < 3),
        x=people.x.astype(object).mask(people.index == 3, None),
        z=people.z.astype("double[pyarrow]"),
        region=pd.Categorical(people.region, ["south", "unused", "east", "north"]),
        sex=people.sex.astype(object).mask(people.index == 4),
        old=(people.year > 2010).astype("boolean").mask(people.index == 5),
    ).set_axis(people.id)
    design = build_design(frame, "wage ~ union + age + x + z + region + sex + old")
    plain = people[6:].assign(old=lambda rows: 1 * (rows.year > 2010))
    formula = "wage ~ union + age + x + z + region + sex + old"
    expected = build_design(plain, formula, "", {"region": "south"})
    assert (design.terms, design.incomplete_rows) == (expected.terms, 6)
    assert np.array_equal(design.rows, expected.rows)


def test_rows_are_counted_once_and_dropped_rows_are_never_refused(people):
    frame = people.copy()
    frame.loc[:9, "x"], frame.loc[:9, "wage"] = np.nan, 0.0
    frame.loc[frame.age < 25, "wage"] = -1.0
    design = build_design(frame, "log(wage) ~ x + region", 'age >= 25 & region != "east"')
    selected = (frame.age >= 25) & (frame.region != "east")
    assert design.filtered_rows == (~selected).sum()
    assert design.incomplete_rows == selected[:10].sum()
    assert len(design.rows) == selected[10:].sum()
    assert design.terms[2:] == ("region[south]",)


def test_a_year_and_its_square_are_not_collinear(people):
    assert len(build_design(people, "wage ~ year + I(year^2) + I(age * 1e12)").terms) == 4


def test_collinearity_is_found_through_the_rounding_of_small_floats(people):
    frame = people.assign(total=people.x + people.z).astype({"total": "float32"})
    design = build_design(frame, "wage ~ x + age + z + total")
    assert design.notes == ('"total" is collinear with "x" and "z", and is left out.',)


def test_120_terms_are_allowed_and_more_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 121))).add_prefix("v")
    assert len(build_design(frame, "v0 ~ " + "+".join(frame.columns[2:])).terms) == 120
    with pytest.raises(InputError, match="120"):
        build_design(frame, "v0 ~ " + "+".join(frame.columns[1:]))
    assert len(build_design(frame, "ivreg v0 v1-v59 (v60 = v61-v119)").column_names) == 121
    with pytest.raises(InputError, match="120"):
        build_design(frame, "ivreg v0 v1-v59 (v60 = v61-v120)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("wage ~ regoin", 'no column "regoin". Did you mean "region"'),
        ("wage ~ one", '"one" is constant'),
        ("one ~ x", '"one" is constant'),
        ("wage ~ country", '"country" is constant'),
        ("wage ~ x + I(wage / 2)", 'fitted perfectly by "I(wage / 2)"'),
        ("wage ~ id", '"id" has 400 different values in 400 rows, like an ID'),
        ("wage ~ factor(x)", "like an ID"),
        ("wage ~ factor(age) * region", '"age:region" gives 81'),
        ("wage ~ factor(age) * region * sex", '"age:region" gives 94'),
        ("wage ~ log(union)", "log(union) is undefined in"),
        ("wage ~ I(2 * sqrt(x))", "Add the filter x >= 0"),
        ("wage ~ I(x / union)", "divides by zero"),
        ("wage ~ endless", '"endless" is infinite'),
        ("wage ~ empty", '"empty" is missing in 400 of 400 rows'),
        ("wage ~ typed", 'numbers mixed with text, such as "refused"'),
        ("wage ~ spelt", '"spelt" holds numbers as text'),
        ("wage ~ shouted", "Write tolower(shouted)"),
        ("wage ~ day", '"day" holds dates'),
        ("wage ~ log(region)", '"region" holds text'),
        ("region ~ x", 'The outcome "region" has 3 categories'),
        ("wage ~ x + (2 > 1)", "write I(2 > 1)"),
        ("wage ~ x^2", "write I(x^2)"),
        ("wage ~ x / z", "write I(x / z)"),
        ("wage ~ x - z", "removes a term that the model doesn't have"),
        ("wage ~ 2 * x", "I(2 * x)"),
        ("wage ~ 1", "no predictor"),
        ("wage ~ x + (1 | region)", "Random effects"),
        ("wage ~ poly(x, 2)", "x + I(x^2)"),
        ("wage ~ sqr(z)", 'Did you mean "sqrt"'),
        ("wage ~ log(z, 2, 3)", "1 or 2 arguments"),
        ("wage ~ hourly pay", "backticks"),
        ("wage ~ log(z", "unfinished"),
        ("wage", "outcome ~ predictors"),
        ("", "outcome ~ predictors"),
        ("wage ~ " + "x + " * 2000 + "z", "at most 5,000 characters"),
        ("wage ~ " + "(" * 1000 + "x" + ")" * 1000, "nests"),
        ("wage ~ (a+b+c+d+e+f+g+h+i+j)^5", "more than 120 terms"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_name_the_cause(people, formula, message):
    frame = people.assign(
        one=1,
        country="us",
        empty=np.nan,
        endless=people.x.mask(people.index == 7, np.inf),
        typed=people.grade.astype(str).mask(people.index == 7, "refused"),
        spelt=(people.grade / 4).astype(str),
        shouted=people.sex.mask(people.index == 7, "F"),
        day=pd.Timestamp("2020-01-01"),
    )
    with pytest.raises(InputError, match=re.escape(message)):
        build_design(frame, formula)


@pytest.mark.parametrize(
    ("where", "references", "message"),
    [
        ("age > 100", {}, "No rows are left"),
        ('id == "p1" | id == "p2"', {}, "constant|too few"),
        ("", {"region": "suoth"}, 'Did you mean "south"'),
        ("", {"regoin": "south"}, 'Did you mean "region"'),
        ("", {"age": "30"}, "enters the model as a number"),
    ],
)
def test_filters_and_references_that_cannot_work(people, where, references, message):
    with pytest.raises(InputError, match=message):
        build_design(people, "wage ~ age + region", where, references)


def test_no_row_is_in_an_empty_list(people):
    design = build_design(people, "wage ~ x + I(age %in% c())", "year > 2008")
    assert design.terms == ("Intercept", "x")
    assert design.dropped == ("I(age %in% c())",)
