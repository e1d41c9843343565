"""What the planner doesn't simulate. Each is refused by name, with the nearest thing it can."""

from typing import NoReturn

from dpplan.support.errors import InputError

RANDOM_EFFECTS = (
    "Random effects and mixed models are not supported. Plan fixed effects, as in xtreg y x, fe "
    "or y ~ x | id, or a pooled regression with errors clustered on the group."
)
TWO_WAY_CLUSTERS = "Two-way clustering is not supported. Cluster on the column with fewer values."
THREE_ABSORBED = (
    "At most two effects can be absorbed. Enter the one with the fewest levels as a predictor, as "
    "in i.year or factor(year)."
)
VARYING_SLOPES = (
    "Slopes that vary by an absorbed group are not supported. Absorb the group alone and, if it "
    "has few levels, enter its slopes as predictors, as in i.g#c.t or factor(g):t."
)
ABSORBED_IN_NON_LINEAR = (
    "Absorbed effects in logit, probit and Poisson models are not supported. Enter a factor with "
    "few levels as a predictor, as in i.year or factor(year), or plan a linear model."
)
INSTRUMENTS_IN_NON_LINEAR = (
    "Instruments in logit, probit and Poisson models are not supported. Plan two-stage least "
    "squares, with ivregress 2sls or feols(): a 0/1 outcome is allowed."
)
OTHER_IV = (
    "LIML, GMM and systems of equations are not supported. Plan two-stage least squares, with "
    "ivregress 2sls, which is the same with one instrument for each endogenous predictor."
)
OFFSET = (
    "An offset or exposure is not supported. Enter it as a predictor, an exposure by its log. In "
    "a linear model, subtract it from the outcome, as in I(y - z) ~ x."
)
RESAMPLED_ERRORS = (
    "Bootstrap and jackknife errors are not supported. Plan robust or clustered errors, which "
    "are close to them in a large sample."
)
SERIAL_ERRORS = (
    "Errors that allow for correlation over time or space are not supported. Plan errors "
    "clustered on the panel or the area."
)
OVERDISPERSED = (
    "Negative binomial, zero-inflated and quasi-likelihood models are not supported. Plan a "
    'Poisson or logit model with robust errors, as in poisson y x, robust, or vcov = "hetero" in '
    "feglm()."
)
OTHER_FAMILY = (
    "The families are binomial with a logit or probit link, Poisson with a log link, and Gaussian "
    "with the identity. Choose the nearest."
)
MACROS = "The table doesn't hold Stata's macros. Write out what it stands for."
TIME_SERIES = "Lags, leads and differences are not supported. Put them in columns of their own."
_SURVEY = (
    "Survey designs are not supported. Plan the command with [pw = weight] and errors clustered "
    "on the sampling unit, which leaves out only the strata."
)


def _by_word(words_by_reason: dict[str, str]) -> dict[str, str]:
    return {word: reason for reason, words in words_by_reason.items() for word in words.split()}


# Stata's commands and R's functions that fit a model.
ESTIMATORS = _by_word(
    {
        RANDOM_EFFECTS: (
            "mixed xtmixed meglm melogit meprobit mepoisson xtgee xtgls xtprobit lmer glmer lme "
            "glmmTMB geeglm"
        ),
        ABSORBED_IN_NON_LINEAR: "clogit xtlogit xtpoisson ppmlhdfe bife",
        INSTRUMENTS_IN_NON_LINEAR: "ivprobit ivpoisson biprobit",
        OTHER_IV: "gmm reg3 sureg systemfit",
        OVERDISPERSED: "nbreg gnbreg xtnbreg zip zinb glm.nb fenegbin zeroinfl hurdle",
        SERIAL_ERRORS: "newey prais xtpcse xtscc",
        _SURVEY: "svy svyset svyglm",
        RESAMPLED_ERRORS: "bootstrap bs jackknife boottest",
        "Regression discontinuity with a chosen bandwidth is not supported. Fix the bandwidth, "
        "and plan the local linear regression, as in reg y i.above##c.x if abs(x) < 5, robust.": (
            "rdrobust rd rdd RDestimate"
        ),
        "Quantile regression is not supported. Plan the linear regression of the mean, or a "
        "quantile of each group as a summary statistic.": "qreg sqreg bsqreg iqreg rq",
        "Ordered and multinomial models are not supported. Plan a logit or probit of one "
        "category, or of those above a cut, against the rest.": (
            "ologit oprobit mlogit mprobit nlogit cmclogit polr multinom clm"
        ),
        "Censored, truncated and selection models are not supported. Plan a linear regression, "
        "or a probit of whether the outcome is observed.": (
            "tobit xttobit ivtobit intreg truncreg heckman censReg selection heckit"
        ),
        "Survival models are not supported. Plan a logit of the event, on a row for each person "
        "and period.": "stcox streg coxph survreg",
        "Dynamic panel models are not supported. Put the lags in columns of their own, and plan "
        "two-stage least squares.": "xtabond xtabond2 xtdpd xtdpdsys pgmm",
        "Matching and staggered-adoption estimators are not supported. Plan the regression on "
        "the treatment and its controls, as in reghdfe y treated, absorb(id year).": (
            "teffects psmatch2 didregress xtdidregress csdid did_imputation synth att_gt"
        ),
        "Models with a curve or a loss of their own are not supported. Plan a linear regression, "
        "with powers or pieces such as pmax(x - 40, 0).": "nl nls gam loess lowess rreg rlm",
        "Plan logit or probit, of a 0/1 outcome.": "cloglog fracreg hetprobit scobit binreg",
        "Write probit, and margins, dydx(*) on the next line.": "dprobit",
        "Write it with ivreghdfe, as in ivreghdfe y x (d = z), absorb(id).": "xtivreg2",
        "Write it with feols(), as in feols(y ~ x | id + year, cluster = ~id). Random effects "
        "are not supported.": "felm plm",
        "Write it with ivreg(), as in ivreg(y ~ d + x | z + x).": "tsls",
        "Write it with lm(), as in lm(y ~ x, weights = w).": "wls smf.wls",
        'Give the errors with the model, as in lm_robust(y ~ x, se_type = "HC1").': "coeftest",
        "Plan one group at a time, and choose its rows with if.": "by bys bysort statsby",
    }
)
FUNCTIONS = ESTIMATORS | _by_word(
    {
        TIME_SERIES: "lag lead diff l f d L",
        OFFSET: "offset",
        ESTIMATORS["stcox"]: "Surv",
        "Write a polynomial term by term, as in x + I(x^2).": "poly",
        "Splines are not supported. Use powers, or pieces such as pmax(x - 40, 0).": "bs ns s",
        "It depends on the confidential rows. Use fixed numbers, as in I((x - 40) / 10).": (
            "scale center standardize mean sd median"
        ),
        "It is read only as i(year) or i(year, ref = 2019). For a slope in each year, write "
        'treated * relevel(factor(year), ref = "2019"): what is absorbed is left out.': "i",
        "For an event study, put the time since treatment in a column, and use factor().": "sunab",
        "Plan one outcome at a time.": "cbind",
        "Plan one model at a time.": "sw sw0 csw csw0 mvsw",
        "In R it is one number for the whole table. Row by row, write pmin() or pmax().": "min max",
        "Set the column's type to number or category, and use it by its name.": "as.character",
    }
)
# Stata's options and R's arguments.
OPTIONS = _by_word(
    {
        RANDOM_EFFECTS: "re be mle pa cre ec2sls",
        OTHER_IV: "liml gmm gmm2s cue fuller kclass",
        OFFSET: "offset off exposure exp e",
        RESAMPLED_ERRORS: "bootstrap boot bs jackknife jack jknife",
        SERIAL_ERRORS: "hac bw kernel dkraay kiefer nw newey_west dk driscoll_kraay conley",
        TWO_WAY_CLUSTERS: "twoway threeway",
        TIME_SERIES: "fd",
        "Constraints are not supported. Build them into the predictors.": "constraints constraint",
        "Plan one group at a time, and choose its rows with the filter.": "split fsplit",
    }
)
# Stata's commands that follow a model.
FOLLOW_UPS = _by_word(
    {
        "Only linear combinations are supported. Use lincom or test.": "nlcom testnl",
        "Write each comparison with lincom, or test them together with testparm.": (
            "contrast pwcompare"
        ),
        "Write margins, dydx(*), for the average marginal effects.": "mfx margeff",
    }
)


def refuse(written: str, reason: str) -> NoReturn:
    raise InputError(f'"{written}" can\'t be planned. {reason}')


def refuse_function(name: str) -> None:
    if name in FUNCTIONS:
        refuse(f"{name}()", FUNCTIONS[name])
