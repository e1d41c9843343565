"""A model is planned only where no line that was passed over can have touched its data."""

import pytest

# The lines before the model, the first of which is passed over, and then the model.
DEPENDING = [
    ("egen m = mean(wage), by(state)", "reg wage m"),
    ("egen m = mean(wage)\ngen k = m + 1\nrename k j", "reg wage j"),
    ("egen m = mean(wage)\nkeep if wage > m", "reg wage age"),
    ("egen m = mean(wage)\nreplace age = 0 if m > 1", "reg wage age"),
    ("egen g = group(state year)", "reg wage age i.g"),
    ("egen g = group(state year), missing", "reg wage age, cl(g)"),
    ("egen g = group(state year) if age > 30", "reg wage age, cl(g)"),
    ("egen g = group(state year)\nreplace year = 1 if union", "reg wage age, cl(g)"),
    ("egen g = group(state year)\nreplace g = 1 if union", "areg wage age, a(g)"),
    ("egen g = group(year)", "reg wage 2.g"),
    ("egen g = group(year)", "reg wage c.(age g#union)"),
    ("egen g = group(state year)\nxtset g", "xtreg wage age, fe"),
    ("egen w = total(wt)", "reg wage age [pw = 1/w]"),
    ("egen w = total(wt)", "reg wage age if w > 1"),
    ("bysort id (year): gen first = wage[1]", "reg wage first"),
    ("by id, sort: replace age = age + 1", "reg wage age"),
    ("bys id: keep if _n == 1", "reg wage age"),
    ("gen t = _n", "reg wage t"),
    ("gen lag = L.wage", "reg wage lag"),
    ("replace age = age[_n - 1] if age == .", "reg wage age"),
    ("replace ag = 1 in 5", "reg wage age"),
    ("gen u = runiform()", "reg wage u"),
    ("gen run = sum(wage)", "reg wage run"),
    ("predict double fit, xb", "reg wage fit"),
    ("encode state, gen(s)", "reg wage s"),
    ("encode state, gen(s)", "reg wage ib2.s"),
    ("encode state, gen(s)", "reg wage i.s#c.s"),
    ("encode state, gen(s)", "reg wage i.s if s > 1"),
    ("encode state, gen(s)\nreplace s = 1 if union", "reg wage i.s"),
    ("encode state, gen(s) label(own)", "reg wage i.s"),
    ("encode region, gen(s)", "reg wage i.s"),
    ("winsor2 wage, replace cuts(1 99)", "reg wage age"),
    ("winsor2 wage age", "reg wage_w educ"),
    ("mvencode x1-x3, mv(0)", "reg wage x2"),
    ("recode age (1/20 = min)", "reg wage age"),
    ("replace age = age - r(mean)", "reg wage age"),
    ("replace age = age - `r(mean)'", "reg wage age"),
    ("replace age = age * $scale", "reg wage age"),
    ("replace age = age * scale", "reg wage age"),
    ("replace x$k = 0", "reg wage x2"),
    ("scalar cut = r(p50)\nkeep if age > cut", "reg wage age"),
    ("local n = r(N)\nlocal m `n'", "reg wage age if id < `m'"),
    ("local c $controls", "reg wage age `c'"),
    ("local c : variable label age", "reg wage age `c'"),
    ("levelsof year, local(c) missing", "reg wage age `c'"),
    ("gettoken c rest : list", "reg wage age `c'"),
    ("fvset base 5 region", "reg wage i.region"),
    ("char region[omit] 5", "xi: reg wage i.region"),
    ("gen age = 1", "reg wage age"),
    ("merge 1:1 id year using other", "reg wage age"),
    ("append using other", "reg wage age"),
    ("collapse wage age, by(id)", "reg wage age"),
    ("reshape wide wage, i(id) j(year)", "reg wage age"),
    ("expand 2", "reg wage age"),
    ("sample 50", "reg wage age"),
    ("set obs 1000", "reg wage age"),
    ("duplicates drop id, force", "reg wage age"),
    ("keep in 1/100", "reg wage age"),
    ("drop in 1", "reg wage age"),
    ("drop $unwanted", "reg wage age"),
    ("capture keep if foo(age)", "reg wage age"),
    ("do clean.do", "reg wage age"),
    ("run clean", "reg wage age"),
    ("include clean.doh\nuse workers", "reg wage age `c'"),
    ("frobnicate", "reg wage age"),
    ("$command", "reg wage age"),
    ("clear", "reg wage age"),
    ("statsby, by(id): summarize wage", "reg wage age"),
    ("mata:\nst_store(1, 1, 0)\nend", "reg wage age"),
    ("mata {\nx = 1\n}", "reg wage age"),
    ("python\nprint(1)\nend", "reg wage age"),
    ("input a b\n1 2\nend", "reg wage age"),
    ("frame other {\nsummarize\n}", "reg wage age"),
    ("if $clean {\ndrop if age > 60\n}", "reg wage age"),
    ("if r(N) > 0 replace age = 0", "reg wage age"),
    ("if age > 30 replace wage = 0", "reg wage educ"),
    ("if $a {\n}\nelse {\nreplace age = 0\n}", "reg wage age"),
    ("if $a local c educ", "reg wage age `c'"),
    ("if $a use other, clear", "reg wage age"),
    ("foreach v in $list {\nreplace `v' = 0\n}", "reg wage age"),
    ("forvalues k = 1/$last {\nreplace x`k' = 0\n}", "reg wage x3"),
    ("while r(N) {\ndrop if age > 60\n}", "reg wage age"),
    ("egen x4 = mean(wage)", "reg wage x*"),
    ("xi i.region", "reg wage _I*"),
    ("tab state, gen(x_) missing", "reg wage x*"),
    ("egen a = mean(wage)", "reg wage a"),
    ("egen m = mean(wage)\ngen last = 1", "reg age wage-last"),
    ("aorder", "reg wage age-female"),
    ("predict x*, scores\nforeach v of varlist x* {\nreplace `v' = 0\n}", "reg wage age"),
    ("predict p*\ncapture gen p1 = age", "reg wage p1"),
    ("duplicates tag id, gen(twice)\ndrop if twice", "reg wage age"),
    ("destring state, replace force", "reg wage i.state"),
    ("use workers in 1/50", "reg wage age"),
    ("import excel workers, cellrange(A1:C9)", "reg wage age"),
    ("rename (x1 x2) (x2 x1)", "reg wage x1"),
]

UNTOUCHED = [
    'summarize wage, detail\ntab state year\nlabel var age `"a "b""\'\nsort id\ncompress',
    "egen m = mean(wage)\ngen k = m\nreplace educ = k",
    "bysort id: gen n = _n\npredict fit\nencode state, gen(s)\nwinsor2 wage",
    "destring, replace",
    "by state, sort: summarize wage\nsvy: mean wage",
    "capture gen age = _n\ncapture egen wage = mean(x1)\ncap replace age = 0 if absent == 1",
    "capture drop age absent\ncap rename absent age\ncap rename educ age",
    "keep wage age absent",
    "preserve\ncollapse wage, by(id)\nrestore",
    "use workers\nmerge m:1 id using more\nuse ./workers.dta, clear",
    'use "$data/workers"\nuse other\nglobal d $data\nuse "$d\\workers", clear',
    "tempfile whole\nsave `whole'\nuse other, clear\nuse `whole', clear",
    "do setup.do\nuse workers",
    "if $tables {\nsummarize\ngen z = 1\n}",
    "if 0 {\ndrop if age > 30\n}\nelse display 1",
    "levelsof year, local(all)\nforeach t of local all {\ngen in`t' = year == `t'\n}",
    "foreach t in $years {\npreserve\nkeep if year == `t'\nrestore\n}",
    "program stats, eclass\nargs v\nqui sum `v'\nif r(N) {\nestadd scalar m = 1\n}\nend\nstats",
    "program a\nif `1' == 1 esttab\nend\nprogram b\na 1\nb\nend\nb",
    "gen k = 1\n_pctile wage, p(1 99)",
    "program define clean\ndrop if age > 30\nend",
    "capture confirm variable age\nif _rc drop if educ > 12",
    "forvalues k = 1/3 {\ncontinue\ndrop if age > 30\n}",
    "tobit wage age, ll(0)",
    "! mkdir tables\nmata: mata clear\nregress, beta",
    "local skip *\n`skip' drop if age > 30",
]


@pytest.mark.parametrize(("lines", "model"), DEPENDING)
def test_a_model_that_depends_on_a_passed_over_line_names_it(read, lines, model):
    project = read(f"* first\n{lines}\n{model}")
    item = project.items[-1]
    assert item.plan is None
    named = 3 if "foreach v of varlist" in lines else 2
    assert item.not_planned.startswith(f"It depends on line {named},")
    assert named in [each.line for each in project.do_file.passed_over]


@pytest.mark.parametrize("lines", UNTOUCHED)
def test_a_model_that_no_such_line_touches_is_planned_on_the_table(read, lines):
    item = read(f"{lines}\nreg wage age").items[-1]
    assert item.plan, item.not_planned
    assert (item.plan.data.steps, item.plan.data.formula) == ("", "reg wage age")


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        ("use workers\nuse other", 2),
        ("use workers\nsample 5\nuse other", 3),
        ("use workers\nuse `never'", 2),
        ("cd one\nuse workers\ncd ../two\nuse workers", 4),
        ("reg wage educ\nuse other", 2),
        ("use workers\nsample 10\nsave, replace\nuse workers", 2),
        ("use workers\nif $a {\ndrop if age > 9\nsave part\n}\nuse part", 2),
        ("preserve\ndrop if age > 50\nif $a restore", 3),
        ("preserve\nsample 10\nrestore, not", 2),
        ("program clean\ndrop if age > 30\nend\nclean", 4),
        ("program a\nif `1' drop if union\nend\nprogram b\na 1\nend\nb", 7),
        ("program a\n`0'\nend\na drop if union", 4),
        ("program a\n{\ngen `1' = 1\n}\nend\na k", 6),
        ("use raw\nreplace age = age / 12\nsave synthetic, replace", 1),
        ("use raw\nreplace age = age / 12\nexport delimited using synthetic.csv", 1),
        ("forvalues k = 1/2 {\nif $a continue\nreplace age = 0\n}", 2),
        ("forvalues k = 1/2 {\nif `k' == 2 replace age = 0\nif $a continue, break\n}", 3),
        ("local v educ\nforeach k in $a {\nreplace `v' = 0\nlocal v age\n}", 2),
        ("capture {\nassert age < 70\nreplace age = 0\n}", 2),
        ("capture {\ndrop absent\nreplace age = 0\n}", 2),
        ("capture assert age < 70\nif _rc replace age = 0", 2),
        ('gen z = 1\nreplace age = 0 if state == "ZZ"', 2),
        ("insheet using w.csv\nexport delimited w.csv\ninsheet using w.csv", 2),
        ("reg wage educ\ncollect _r_b: logit union age\nkeep if e(sample)", 3),
        ("xi: reg wage i.region\ndrop if _Iregion_2", 1),
        ("reg wage L.educ\nkeep if e(sample)", 2),
        ("logit union age\nkeep if e(sample)", 2),
        ("reg wage educ\nmean x2\nkeep if e(sample)", 3),
    ],
)
def test_the_line_at_fault_is_named(read, lines, line):
    project = read(f"{lines}\nreg wage age")
    assert project.items[-1].not_planned.startswith(f"It depends on line {line},")
    assert line in [each.line for each in project.do_file.passed_over]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("bysort female: reg wage age", "one group at a time"),
        ("svy, subpop(female): regress wage age", "Survey"),
        ("bootstrap _b, reps(50): qui reg wage age", "Bootstrap"),
        ("mi estimate: reg wage age", '"mi"'),
        ("reg wage age, vce(bootstrap, reps(9))", "Bootstrap"),
        ("tobit wage age, ll(0)", "Censored"),
        ("mixed wage age || id:", "mixed models"),
        ("eststo: newmodel wage age", '"newmodel"'),
        ("reg wage age if e(sample)", "e(sample)"),
        ("reg wage age in 1/50", "position"),
        ("reg wage age $controls", "doesn't set $controls"),
        ("reg wage age `1'", "doesn't set `1'"),
        ("reg wage L.age", "Lags"),
        ("reg wage height", 'no column "height"'),
        ("drop age\nreg wage age", 'no column "age"'),
        ("xtreg wage age, fe", "xtset"),
        ("reg wage age if year > 3000", "No rows"),
        ("if $a reg wage age", "line 1"),
        ("program fit\nreg wage age\nend\nfit", "in a program"),
        ("program fit\nif `1' > 0 reg wage age\nend\nfit 1", "in a program"),
        ("program fit\nreg wage age\nend\nprogram all\nfit\nend\nall", "in a program"),
        ('label define s 1 "TX"\nencode state, gen(s)\nreg wage i.s', "value label"),
    ],
)
def test_what_cannot_be_planned_is_an_item_that_says_why(read, model, reason):
    (item,) = read(model).items
    assert item.plan is None
    assert reason in item.not_planned


@pytest.mark.parametrize(
    ("lines", "formula"),
    [
        ("gen x4 = age\nreg wage x*\ngen x5 = educ", "reg wage x1 x2 x3 x4"),
        ("drop x2\nreg wage x1-hours", "reg wage x1 x3 hours"),
        ("order age absent, after(x1)\nreg wage x1-x2", "reg wage x1 age x2"),
        ("drop wt\nreg w c.x?#i.fem", "reg wage c.(x1 x2 x3)#i.female"),
        ("egen x4 = mean(wage)\ndrop x4\nreg wage x*", "reg wage x1 x2 x3"),
        ("xi i.region\ndrop _I*\nreg wage a*", "reg wage age"),
        ("reghdfe wage age, a(fe = i) vce(cl sta)", "reghdfe wage age, a(id) vce(cl state)"),
        ("xtset id year\nrename id who\nxtreg wage age, fe", "xtset who year\nxtreg wage age, fe"),
        ("reg wage age\ndrop if union\nmargins, dydx(age)\ntest age", "reg wage age\ntest age"),
        ("reg wage age\nestimates restore other\ntest age", "reg wage age"),
        ("reg wage age\nmargins, at(age = 1) post\ntest age", "reg wage age"),
    ],
)
def test_names_mean_what_they_meant_at_their_line(read, lines, formula):
    (item,) = read(lines).items
    assert item.plan, item.not_planned
    assert item.plan.data.formula == formula


def test_a_later_use_of_the_tables_own_name_is_the_table(read):
    text = "use raw\nreplace age = age / 12\nreg wage age\nsave final\nuse final\nreg wage age"
    before, after = read(text, file="data/final.dta").items
    assert before.not_planned.startswith("It depends on line 1,")
    assert after.plan.data.steps == ""
    assert [item.plan.data.steps for item in read(text).items] == ["replace age = age / 12"] * 2


def test_use_may_choose_rows_and_columns(read):
    text = "use wage age using workers if female == 1, clear\nreg wage age\nreg wage educ"
    chosen, absent = read(text).items
    assert chosen.plan.data.steps == "keep if female == 1"
    assert 'no column "educ"' in absent.not_planned


def test_import_delimited_lowers_names(read, workers):
    table = workers.rename(columns={"wage": "Wage"})
    (item,) = read("import delimited workers.csv, clear\nreg wage age", table).items
    assert item.plan.data.steps == "rename Wage wage"
