"""Ready-made settings: the survey's tolerances, and the example table's plan."""

from typing import Any

from dpplan.data.tables.examples.starters import STARTERS
from dpplan.regression.plan import RegressionPlan, Tolerances

# Quartiles of the weighted "sacrifice access" answers in the survey of economists by Williams,
# Snoke, Bowen and Barrientos (UrbanInstitute/formal-privacy-aea-questionnaire).
TOLERANCE_PRESETS = {
    "Median economist": Tolerances(),
    "Strict quartile": Tolerances(
        sign_mismatch=0.001, significance_mismatch=0.05, relative_error=0.05, ci_ratio=1.1
    ),
    "Lenient quartile": Tolerances(
        sign_mismatch=0.10, significance_mismatch=0.20, relative_error=0.20, ci_ratio=2.0
    ),
}

_OF_ONE_POPULATION = ("scenario", "data", "n", "focus", "effects", "privacy.limits", "solve")


def preset_name(tolerances: Tolerances) -> str | None:
    """The preset that these tolerances match. Assurance is not part of the survey."""
    own = tolerances.model_copy(update={"assurance": Tolerances().assurance})
    return next((name for name, preset in TOLERANCE_PRESETS.items() if preset == own), None)


def changes_for_scenario() -> dict[str, Any]:
    """Changes that turn any plan into one on the paper's scenario."""
    default = RegressionPlan()
    return dict.fromkeys(_OF_ONE_POPULATION) | {
        "scenario": default.to_dict()["scenario"],
        "n": default.n,
        "privacy.bounds": default.privacy.bounds,
    }


def changes_for_table(data: dict[str, Any]) -> dict[str, Any]:
    """Changes that turn any plan into one on the table of this [data] section."""
    return dict.fromkeys(_OF_ONE_POPULATION) | {"data": data, "privacy.bounds": "public"}


def changes_for_example(name: str = "cps") -> dict[str, Any]:
    """Changes that turn any plan into the first one on an example table."""
    starter = STARTERS[name]
    data = {"example": name, "formula": starter.formula}
    asked = {"n": starter.n, "focus": list(starter.focus), "privacy.limits": dict(starter.limits)}
    return changes_for_table(data) | asked
