"""A design's fit by the textbook formulas, with every dummy built, to compare with packages'."""

import numpy as np
import statsmodels.api as sm

from dpplan.data.formula.absorbing import absorbed_rank, lies_within

FAMILIES = {
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "poisson": sm.families.Poisson(),
}


def predictors(design, rows=None):
    rows = design.rows if rows is None else rows
    return rows[:, design.method.first :][:, : len(design.terms)]


def _linear(design, weights):
    """The coefficients, the bread, each row's score, and the sum of squared residuals."""
    method, rows = design.method, design.rows * np.sqrt(weights)[:, None]
    if design.absorbed:
        dummies = np.hstack([np.eye(each.count)[each.codes] for each in design.absorbed])
        dummies *= np.sqrt(weights)[:, None]
        rows = rows - dummies @ np.linalg.lstsq(dummies, rows, rcond=None)[0]
    x, y = predictors(design, rows), rows[:, -1]
    z = np.delete(rows, [*range(method.first), *method.endogenous, -1], axis=1)
    fitted = z @ np.linalg.lstsq(z, x, rcond=None)[0]
    bread = np.linalg.inv(fitted.T @ fitted)
    beta = bread @ fitted.T @ y
    residuals = y - x @ beta
    if method.correction in ("hc2", "hc3"):
        slack = 1 - ((fitted @ bread) * fitted).sum(axis=1)
        residuals = residuals / slack ** (0.5 if method.correction == "hc2" else 1)
    return beta, bread, fitted * residuals[:, None], residuals @ residuals


def plain_fit(design):
    """The coefficients and their covariance."""
    method, count = design.method, len(design.rows)
    weights = np.ones(count) if design.weights is None else design.weights
    if method.family == "linear":
        beta, bread, scores, squares = _linear(design, weights)
    else:
        family = FAMILIES[method.family]
        model = sm.GLM(design.rows[:, -1], predictors(design), family, var_weights=weights)
        beta = model.fit(tol=1e-12).params
        bread, scores = np.linalg.inv(-model.hessian(beta)), model.score_obs(beta)
    levels = [each.codes for each in design.absorbed]
    used = len(beta) + absorbed_rank(levels)
    if method.errors == "classical":
        freedom = count - used * (method.correction == "terms")
        return beta, bread * (squares / freedom if method.family == "linear" else 1)
    if design.cluster is not None:
        scores = np.eye(design.cluster.count)[design.cluster.codes].T @ scores
        nested = [each for each in levels if lies_within(each, design.cluster.codes)]
        used -= 0 if method.counts_nested_levels else max(absorbed_rank(nested) - 1, 0)
    by_units = len(scores) / (len(scores) - 1)
    factors = {"units": by_units, "terms": by_units * (count - 1) / (count - used)}
    return beta, factors.get(method.correction, 1) * bread @ scores.T @ scores @ bread


def margin_of(design, margin, beta):
    low, high, step = design.either_side(margin, np.arange(len(design.rows)))
    family = FAMILIES.get(design.method.family, sm.families.Gaussian())
    below, above = (family.link.inverse(predictors(design, rows) @ beta) for rows in (low, high))
    return np.mean(above - below) / step


def check_same_fit(design, other):
    assert (other.terms, other.method) == (design.terms, design.method)
    assert np.array_equal(other.rows, design.rows)
    assert np.array_equal(other.weights, design.weights)
    groupings = ([*each.absorbed, each.cluster] for each in (design, other))
    for ours, theirs in zip(*groupings, strict=True):
        assert ours is theirs is None or np.array_equal(ours.codes, theirs.codes)
