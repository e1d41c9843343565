"""Real specifications, typed as an economist would, each get a verdict. Others are refused."""

import numpy as np
import pytest

from dpplan import InputError
from dpplan.regression.assessment.verdict import Outcome
from tests.models.plans import panel, real, run

# A table, a command, and the term that its study is about.
SPECIFICATIONS = [
    ("abortion", "reg lnr repeal##c.year ur [aw=totpop] if bf15==1, cluster(fip)", "ur"),
    ("adult_services", "xtset id\nxtreg lnw unsafe llength reg hot, fe vce(cluster id)", "llength"),
    ("adult_services", "feols(lnw ~ unsafe + llength | id, cluster = ~id)", "llength"),
    (
        "black_politicians",
        "reg responded i.leg_black##i.treat_out south, r\ntestparm i.leg_black#i.treat_out",
        "south",
    ),
    ("castle", "reghdfe l_homicide post [aw=popwt], absorb(sid year) vce(cluster sid)", "post"),
    ("castle", "lm_robust(l_homicide ~ post, fixed_effects = ~sid + year, clusters = sid)", "post"),
    ("close_college", "ivreg2 lwage exper black south smsa (educ = nearc4), robust", "educ"),
    ("close_college", "ivreg(lwage ~ educ + exper + black | nearc4 + exper + black)", "educ"),
    ("close_college", "reg lwage educ c.exper##c.exper, r\nmargins, dydx(exper)", "dydx(exper)"),
    (
        "close_elections_lmb",
        "reg score lagdemocrat if lagdemvoteshare>.48 & lagdemvoteshare<.52, cluster(id)",
        "lagdemocrat",
    ),
    ("cps_mixtape", "reg re78 re74 re75 educ, robust\nlincom re74 + re75", "re74 + re75"),
    ("credit_cards", "glm(LateSept ~ LateApril + AGE, family = binomial)", "AGE"),
    (
        "gapminder",
        "feols(lifeExp ~ log(gdpPercap) | country + year, vcov = ~country)",
        "log(gdpPercap)",
    ),
    ("gov_transfers", "reg Support c.Income_Centered##c.Participation, vce(hc3)", "Participation"),
    (
        "mortgages",
        "feols(home_ownership ~ nonwhite | bpl | vet_wwko ~ I(qob_minus_kw > 0), "
        'subset = abs(qob_minus_kw) < 6, vcov = "hetero")',
        "vet_wwko",
    ),
    ("Mroz", 'glm(lfp ~ k5 + age + inc, family = binomial(link = "probit"))', "k5"),
    ("nhefs_complete", "lm(wt82_71 ~ qsmk + age + I(age^2) + factor(sex), data = nhefs)", "qsmk"),
    (
        "restaurant_inspections",
        "areg inspection_score NumberofLocations, a(Year) r",
        "NumberofLocations",
    ),
    (
        "scorecard",
        "feols(log(earnings_med) ~ log(count_working) | unitid, vcov = ~unitid)",
        "log(count_working)",
    ),
    (
        "social_insure",
        "feols(takeup_survey ~ male | village | pre_takeup_rate ~ default, cluster = ~address)",
        "pre_takeup_rate",
    ),
    ("texas", "xtset statefip year\nxtreg bmprison poverty ur, fe robust", "poverty"),
    ("thornton_hiv", "logit got any distvct age, or\nmargins, dydx(any)", "dydx(any)"),
    ("thornton_hiv", "poisson got any distvct, irr", "any"),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "command", "term", "chosen"),
    [
        *((*each, {}) for each in SPECIFICATIONS),
        *(
            (*each, {"mechanism": "mos"})
            for each in SPECIFICATIONS
            if each[1].startswith(("glm", "logit", "poisson"))
        ),
    ],
)
def test_a_specification_passes_with_a_vast_budget_and_not_with_a_tiny_one(
    table, command, term, chosen
):
    settings = {"n": 10**7, "focus": [term], "runs": 100, "treat_as": "population", **chosen}
    vast, tiny = (run(real(table), command, epsilon=e, **settings) for e in (1e6, 1e-3))
    assert vast.verdict.outcome is Outcome.PASSES
    assert tiny.verdict.outcome in (Outcome.TOO_NOISY, Outcome.INVALID)
    found = vast.summary.set_index("term").loc[term]
    estimates = vast.draws.release.estimate[:, vast.terms.index(term)]
    assert abs(estimates.mean() - found["truth"]) < 4 * estimates.std() / np.sqrt(100)
    assert found["se"] < 1.2 * found["file_se"]


@pytest.mark.parametrize(
    ("command", "settings", "words"),
    [
        ("logit won x giveaway", {}, 'Separation: "giveaway"'),
        ("probit won x giveaway", {}, 'Separation: "giveaway"'),
        ("poisson visits x never", {}, 'Separation: "never"'),
        ("reg y x, cl(year)", {}, 'Too few clusters: "year" has 6'),
        ("reg y x", {"unit": "job"}, 'Too few privacy units: "job" has 3'),
        ("ivregress 2sls y (x d = z)", {}, "unidentified"),
        ("ivregress 2sls y (d = idle)", {}, "unidentified"),
        ("logit won x", {"mechanism": "laplace"}, "can't fit logit. Those that can: .*mos"),
        ("ivregress 2sls y (d = z)", {"mechanism": "mos"}, "can't fit two-stage .*laplace"),
        ("areg y x, a(year)", {"mechanism": "mos"}, "can't fit .* absorbed effects.*gaussian"),
        ("reg y x", {"mechanism": "mos", "unit": "person"}, "can't fit .* privacy unit"),
        ("reg y x [aw=w]", {"bounds": "dp-range"}, "needs public limits"),
    ],
)
def test_what_has_no_answer_is_refused_by_name(command, settings, words):
    table = panel().eval("giveaway = won * member").eval("never = (visits == 0) * member")
    table["idle"] = table["w"] - np.polyval(np.polyfit(table["d"], table["w"], 1), table["d"])
    with pytest.raises(InputError, match=words):
        run(table, command, runs=20, **settings)
