"""Models that the planner doesn't simulate. Each is refused by name, never ignored."""

from typing import NoReturn

from dpplan.support.errors import InputError

WEIGHTS = "Weights are not supported. Remove them to plan the unweighted regression."
CLUSTERING = (
    "Clustered standard errors are not supported: the guarantee is per row, and rows are drawn "
    "independently. Remove the clustering to plan with classical standard errors."
)
ROBUST = (
    "Robust standard errors are not supported: the private release holds only sums of squares "
    "and products. Remove the option to plan with classical standard errors."
)
ABSORBED = (
    "Absorbed fixed effects and panel or random effects are not supported. Enter a factor with "
    "few levels as a predictor, as in factor(year), or leave it out."
)
INSTRUMENTS = (
    "Instrumental variables (IV) are not supported. Plan the first stage or the reduced form as "
    "an ordinary regression."
)
NON_LINEAR = (
    "Non-linear models, such as logit, probit, Poisson and quantile regression, are not "
    "supported. Plan a linear model: a 0/1 outcome is allowed."
)
NO_INTERCEPT = "A model without an intercept is not supported. Remove the 0, - 1 or noconstant."
MACROS = "The table doesn't hold Stata's macros. Write out what it stands for."
TIME_SERIES = "Lags, leads and differences are not supported. Put them in columns of their own."

_WORDS = {
    WEIGHTS: "weights weight svyglm svy wls",
    CLUSTERING: "cluster clusters cl",
    ROBUST: "robust r ro rob hc1 hc2 hc3 lm_robust vce vcov se_type bootstrap jackknife",
    ABSORBED: "absorb a areg xtreg reghdfe fe re felm plm lmer mixed xtmixed fixef fixed_effects",
    INSTRUMENTS: "ivreg ivreg2 ivregress ivreghdfe xtivreg iv_robust tsls instruments",
    NON_LINEAR: (
        "glm glmer feglm fepois gam nls nl logit logistic probit ologit oprobit mlogit clogit "
        "xtlogit poisson ppmlhdfe nbreg tobit heckman qreg rq polr multinom stcox coxph Surv family"
    ),
    NO_INTERCEPT: "noconstant noconst nocons nocon noc",
    TIME_SERIES: "lag lead diff",
    "Write a polynomial term by term, as in x + I(x^2).": "poly",
    "Splines are not supported. Use powers, or pieces such as pmax(x - 40, 0).": "bs ns s",
    "It depends on the confidential rows. Use fixed numbers, as in I((x - 40) / 10).": (
        "scale center standardize mean sd median"
    ),
    "Subtract the offset from the outcome, as in I(y - z) ~ x.": "offset",
    "For dummies, write factor(), as in factor(year).": "i",
    "Plan one outcome at a time.": "cbind",
    "In R it is one number for the whole table. Row by row, write pmin() or pmax().": "min max",
    "Plan one group at a time, and choose its rows with if.": "by bys bysort statsby",
    "Set the column's type to number or category, and use it by its name.": "as.character",
}
REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}


def refuse(written: str, reason: str) -> NoReturn:
    raise InputError(f'"{written}" can\'t be planned. {reason}')


def refuse_function(name: str) -> None:
    if name in REASONS:
        refuse(f"{name}()", REASONS[name])
