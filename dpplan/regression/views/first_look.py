"""What a few of a plan's runs can say while the rest wait their turn. It is never a verdict."""

from dpplan.display.formatting import listing, number, ratio
from dpplan.regression.assessment.assessment import Assessment
from dpplan.regression.plan import RegressionPlan

FEW_RUNS = 100
_ERRORS = 2  # Monte Carlo errors, as in a curve's shading


def has_many_runs(plan: RegressionPlan) -> bool:
    """Whether a first look would come much sooner than the result."""
    return plan.simulation.runs >= 5 * FEW_RUNS


def first_look(few: Assessment) -> str:
    """The cost of the noise, with its simulation error, unless the intervals are in doubt."""
    metrics, term = few.metrics, few.terms.index(few.verdict.term)
    if not metrics.can_judge:
        return few.verdict.sentence
    request = f"At a total ε of {number(few.total_epsilon, 4)} and with {few.n:,} records"
    if doubtful := [few.terms[index] for index in few.focus if not metrics.valid[index]]:
        return f"{request}, the intervals for {listing(doubtful)} may be invalid."
    width, error = metrics.figures["ci_ratio"][term], metrics.figures["ci_ratio_se"][term]
    low, high = ratio(width - _ERRORS * error), ratio(width + _ERRORS * error)
    times = f"about {low}" if low == high else f"{low} to {high}"
    return (
        f"{request}, the intervals for {few.terms[term]} are {times} times as wide as without "
        "privacy. It is too soon to say whether they are valid."
    )
