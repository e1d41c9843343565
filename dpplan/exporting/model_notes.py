"""Where the server's answer to a model differs from what was planned."""

from dpplan.data.formula.design import Design
from dpplan.data.formula.values import quoted
from dpplan.regression.plan import RegressionData

UNSEEN_LEVELS = (
    "A factor has dummies for the levels in the planning rows. A confidential row with any other "
    "level is left out, so that it doesn't join the reference level. If you know of such a level, "
    "add it to the script's list of levels, and give it a dummy."
)


def model_notes(design: Design, source: RegressionData) -> list[str]:
    options, notes = design.model.options, []
    if options.errors != "classical":
        notes.append(
            f"The command asks for {options.errors} standard errors, but the server returns only "
            "classical ones. The coefficients are the same. Its standard errors and p-values are "
            "not those of the command."
        )
    if design.follow_ups:
        notes.append(
            f"The script leaves out {quoted([each.name for each in design.follow_ups])}. The "
            "server returns each coefficient with a classical error, and no covariances, so no "
            "lincom, test or margins."
        )
    if source.unit_column:
        notes.append(
            f'The plan\'s privacy unit is "{source.unit_column}", but the server protects single '
            "rows, and its standard errors take them to be independent."
        )
    if design.absorbed:
        levels = sum(each.count for each in design.absorbed)
        notes.append(
            f"The server can't absorb effects, so the {levels} levels of "
            f"{quoted([each.name for each in design.absorbed])} enter as dummies, with an "
            "intercept. Each level's four statistics then share the job's ε, which leaves less "
            "for the coefficients that you planned."
        )
    if options.repeats_rows:
        notes.append(
            "Frequency weights repeat each row. The server measures the effect of removing a row "
            "with all its repeats, so it may add more noise than was planned."
        )
    elif options.weights and options.family != "linear":
        notes.append(
            "The weights are scaled to a mean of 1, since glm() would take them for numbers of "
            "rows. That changes its standard errors, and not the coefficients."
        )
    if design.absorbed or any(each.levels != ("FALSE", "TRUE") for each in design.factors.values()):
        notes.append(UNSEEN_LEVELS)
    return notes
