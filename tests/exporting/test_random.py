"""Random expressions and models mean the same in R as in dpplan."""

import random
from contextlib import suppress

import numpy as np

from dpplan import InputError
from dpplan.data.formula.columns import read_columns
from dpplan.data.formula.evaluate import evaluate
from dpplan.data.formula.syntax import parse
from dpplan.data.formula.values import as_numbers
from dpplan.data.tables.source import TableSource
from dpplan.exporting.analysis import analysis_of
from dpplan.exporting.expressions import RWriter
from dpplan.exporting.script import write_script
from dpplan.exporting.server_table import ServerTables
from tests.exporting.running import assert_gives, needs_r, regression, run_in_r, script_of, truth_of

pytestmark = needs_r

# N stands for a number, C for a condition, and L for a labelled or text column.
R_GRAMMAR = {
    "N": (
        "age; educ; tenure; copies; w; sex; REGION; hours; 0; 1; 2; -3; 0.5; NA; T",
        "N + N; N - N; N * N; N / N; (N) - (N); (N) / (N); -N; (N)^2; (N)^(C); copies^-1; 2^(C); "
        "floor(N) %% 3; trunc(N) %/% 2; (C) %/% (C); log(N); log(N, 10); log(N, base = 2); "
        "sqrt(N); abs(N); asinh(N); log1p(N); round(N); round(N, 1); round(N, digits = -1); "
        "ceiling(N); pmin(N, N); pmax(N, N, N, na.rm = TRUE); ifelse(C, N, N); cond(N, N, N); "
        "as.numeric(C); as.integer(N); as.integer(C); (C); I(N); mod(age, 7); as.numeric(sex)",
    ),
    "C": (
        'sex == "male"; "south" != region; sector == ""; sector != ""; flag == "F"; zip != "01"; '
        'sex == ""; tolower(sector) == "mill"; region %in% c("west", 2, NA); TRUE; sex == region; '
        'sector %in% c("farm", ""); inlist(sector, "shop", flag); factor(wave) == "2"; '
        'tolower(region) != "east"; is.na(factor(wave, levels = 1:2)); wave %in% c(); '
        'factor(sex, labels = c("m", "f")) == "f"; relevel(region, ref = 2) == 3',
        "N > N; N <= N; N == N; N != N; C & C; C | C; (C | C) & C; !(C); !(N); !C; (N) & (N); "
        "is.na(N); is.na(N, L); is.finite(N); inrange(N, N, N); inlist(N, N, 2); (C) == (C); "
        "(N) %in% c(1, 2, 10:20, NA)",
    ),
    "L": ("sex; sector; region; zip",) * 2,
}
STATA_GRAMMAR = {
    "N": (
        "age; educ; tenure; copies; sex; region; hours; firm; 1; 2; 12",
        "(N + N); (N - N); N * N; N / N; ln(N); max(N, N); min(N, N); round(N, 5); mod(N, 3); "
        "cond(C, N, N); (C); int(N); sqrt(N)",
    ),
    "C": (
        'sector == "farm"; sector != ""; flag == "F"; tenure < .; sex == 2; tenure > 4',
        "N > N; N <= N; N != N; (C) & (C); (C) | (C); !(C); missing(N, N); inrange(N, 2, 40); "
        "inlist(N, 1, 2, 12, .); N",
    ),
}


def drawn(rng, grammar, symbol, depth):
    pattern = rng.choice(grammar[symbol][depth > 0 and rng.random() < 0.85].split("; "))
    padded = f" {pattern} "
    return "".join(
        drawn(rng, grammar, letter, depth - 1)
        if letter in grammar and not (before.isalpha() or after.isalpha())
        else letter
        for before, letter, after in zip(padded, pattern, padded[2:], strict=False)
    )


def values_script(node, frame):
    """A job whose output is the expression's value in each row."""
    writer = RWriter(frame)
    code = writer.in_every_row(node, writer.number(node)).text
    output = 'data.frame(analysis_type = "", analysis_name = name, var = "", statistic = "", n = 0'
    table = ServerTables(lambda source: frame, None, list).get(TableSource(), list)
    lines = [f"{output}, value = as.numeric({code}))"]
    return write_script("", [analysis_of("a", "", table, writer, [lines], [])], [], [])


def test_expressions(people, coded, labelled, tmp_path, seed=1, count=400):
    rng, frame, cases = random.Random(seed), people[:120], []
    while len(cases) < count:
        with suppress(InputError), np.errstate(all="ignore"):
            node = parse(drawn(rng, R_GRAMMAR, rng.choice("NC"), 3), list(frame))
            wanted = as_numbers(evaluate(node, read_columns(frame, [node])), "")
            cases.append((node, np.broadcast_to(wanted, len(frame))))
    tables = coded[:120], labelled[:120].assign(hours=frame.hours)
    jobs = [(values_script(node, frame), tables[at % 2]) for at, (node, _) in enumerate(cases)]
    for (node, wanted), output in zip(cases, run_in_r(jobs, tmp_path), strict=True):
        assert not isinstance(output, str), (node.spelling, output)
        assert np.allclose(output.value, wanted, rtol=1e-9, equal_nan=True), node.spelling


def r_plan(rng, folder):
    parts = ["age", "educ", "tenure", "region", "sex", "sector", "factor(wave)", "half", "zip"]
    made_up = [f"I({drawn(rng, R_GRAMMAR, symbol, 1)})" for symbol in "NC"]
    parts += [term for term in made_up if parse(term, []).names() and "c()" not in term]
    terms = [rng.choice([":", "*"]).join(rng.sample(parts, rng.choice([1, 1, 2]))) for _ in "abc"]
    options = rng.choice(["", "", ", weights = w", f", subset = {drawn(rng, R_GRAMMAR, 'C', 2)}"])
    formula = f"lm(wage ~ {rng.choice(['', '', '0 + '])}{' + '.join(terms)}{options})"
    return regression(formula, folder, file="people.dta", missing=rng.choice([[], [9, 99]]))


def stata_plan(rng, folder):
    def some(symbol):
        return drawn(rng, STATA_GRAMMAR, symbol, 2)

    steps = f"gen z = {some('N')}\nreplace z = {some('N')} if {some('C')}\n"
    steps += rng.choice(["", f"keep if {some('C')}", f"drop if {some('C')}"])
    parts = ["c.age", "c.educ", "i.sex", "ib3.region", "ibn.wave", "i.half", "2.wave", "c.region"]
    terms = [rng.choice(["#", "##"]).join(rng.sample(parts, rng.choice([1, 1, 2]))) for _ in "ab"]
    command, options = rng.choice(
        [
            *[("reg wage", each) for each in ("", ", nocons", ", absorb(zip)", ", cluster(firm)")],
            *[(each, "") for each in ("logit union", "probit union", "poisson kids")],
        ]
    )
    rows = rng.choice(["", f" if {some('C')}"]) + rng.choice(["", " [pw = w]", " [fw = copies]"])
    formula = f"{command} z {' '.join(terms)}{rows}{options}"
    return regression(formula, folder, file="people.dta", steps=steps)


def test_models(folder, coded, labelled, tmp_path, seed=2, count=60):
    rng, cases = random.Random(seed), []
    while len(cases) < count:
        with suppress(InputError):
            plan = (r_plan, stata_plan)[len(cases) % 2](rng, folder)
            cases.append((plan, truth_of(plan)))
    jobs = [(script_of(plan), rng.choice([coded, labelled])) for plan, _ in cases]
    for (plan, truth), output in zip(cases, run_in_r(jobs, tmp_path), strict=True):
        print(plan.data.steps, plan.data.formula)  # shown for a failure
        assert_gives(output, *truth, has_more="absorb" in plan.data.formula)
