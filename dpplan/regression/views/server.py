"""What a server's profile fixes, in words."""

from dpplan.display.formatting import exact, exact_percent, exact_span, listing
from dpplan.population.structure import Feature
from dpplan.profiles.profile import ServerProfile
from dpplan.regression.plan import RegressionPlan

_MODELS = {
    "linear": "least squares",
    "2sls": "two-stage least squares",
    "poisson": "Poisson",
    "statistics": "summary statistics",
    "tables": "tables of counts",
}
_SPLITS = {
    "even": "evenly over the items",
    "weight": "by the items' weights",
    "target": "by what each item needs",
    "statistics": "evenly over every statistic that a job returns",
}


def _settings(server: ServerProfile) -> list[tuple[str, str]]:
    privacy = RegressionPlan.from_dict({"privacy": server.settings}).privacy
    pairs = [("Mechanism", privacy.label + " (not formally private)" * bool(privacy.flaw))]
    for key, value in server.settings.items():
        title = privacy.title_of(key)
        if title.endswith(" (%)"):
            pairs.append((title.removesuffix(" (%)"), exact_percent(value)))
        elif isinstance(value, bool):
            pairs.append((title, "yes" if value else "no"))
        elif key != "mechanism":
            pairs.append((title, value if isinstance(value, str) else exact(value)))
    return pairs


def server_facts(server: ServerProfile) -> list[tuple[str, str]]:
    """All but its name and its source."""
    budget = server.budget
    amounts = {
        "ε for each applicant": budget.epsilon,
        "ε of a job's first run": budget.job_epsilon,
        "ε for release": budget.release_epsilon,
        "Fee for each batch, in ε": budget.submission_epsilon,
    }
    features = [str(Feature[name.upper()]) for name in server.features or ()]
    pairs = {
        "Limits": "; ".join(f"{name}: {exact_span(ends)}" for name, ends in server.limits.items()),
        "Takes": listing([_MODELS.get(kind, kind) for kind in server.models or ()], 8),
        "Models may have": "" if server.features is None else "; ".join(features) or "no options",
        "Confidential rows": f"{server.n:,}" if server.n else "",
        **{name: exact(amount) if amount else "" for name, amount in amounts.items()},
        "Splits ε": _SPLITS.get(budget.split or "", ""),
    }
    return [*_settings(server), *((name, value) for name, value in pairs.items() if value)]
