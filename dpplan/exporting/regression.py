"""A regression plan as one analysis: the same rows and the same columns as its design."""

from collections.abc import Iterable, Sequence

from dpplan.data.formula.coding import Recipe, recipes
from dpplan.data.formula.columns import read_columns
from dpplan.data.formula.design import Design, build_design
from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.values import names_of, quoted, resolve, take
from dpplan.exporting.analysis import Analysis, analysis_of, filtering, keeping
from dpplan.exporting.dummies import AbsorbedDummies, Category, absorbed_dummies, redundant
from dpplan.exporting.expressions import RWriter
from dpplan.exporting.model_notes import model_notes
from dpplan.exporting.r_code import RCode, call, joined, prefixed
from dpplan.exporting.r_text import r_comment, r_string
from dpplan.exporting.server_table import ServerTable
from dpplan.exporting.steps import steps_in_r
from dpplan.regression.plan import RegressionData
from dpplan.support.errors import InputError
from dpplan.support.memory import in_a_job

_FAMILIES = {"logit": 'binomial("logit")', "probit": 'binomial("probit")', "poisson": "poisson()"}

NamedCode = tuple[str, RCode]


class _TermWriter:
    def __init__(self, writer: RWriter, design: Design) -> None:
        self._writer, self._design = writer, design
        self.categories = {
            node: Category.of(writer, node, labels)
            for node, labels in design.factors.items()
            if writer.labels(node) is not None
        }

    def _dummy(self, node: Node, level: int) -> RCode:
        if node in self.categories:
            return self.categories[node].is_level(level)
        is_true = self._writer.truth(node)
        return is_true if level else prefixed("!", is_true)

    def code(self, recipe: Recipe) -> RCode:
        numbers = [self._writer.number(node) for node in recipe.numeric]
        return joined("*", [*numbers, *(self._dummy(*dummy) for dummy in recipe.dummies)])

    def dropped(self) -> list[Recipe]:
        """Constant or collinear in the planning table, though perhaps not in the server's."""
        design, model = self._design, self._design.model
        whole = read_columns(self._writer.frame, model.nodes)
        columns = {name: take(column, design.kept) for name, column in whole.items()}
        logicals = design.factors.keys() - self.categories.keys()
        every = recipes(model, design.factors, logicals, columns)
        return [recipe for recipe in every if recipe not in design.recipes]


def _filters(writer: RWriter, design: Design, source: RegressionData) -> list[str]:
    comments = [f"The plan's filter: {source.where}"] * bool(source.where.strip())
    word = "if" if design.model.dialect is Dialect.STATA else "subset"
    comments += [f"The command's {word}"] * bool(design.model.where.strip())
    lines = []
    for condition, comment in zip(design.conditions, comments, strict=True):
        lines += filtering(writer, condition, comment)
    if cluster := design.model.options.cluster:
        known = [prefixed("!", call("is.na", writer.column(name))) for name in cluster]
        lines += [*r_comment("The rows that have a cluster"), keeping(joined("&", known))]
    return lines


def _known_levels(terms: _TermWriter, absorbed: Sequence[AbsorbedDummies]) -> list[str]:
    tests = [each.is_known for each in terms.categories.values()]
    tests += [each.is_known for each in absorbed]
    comment = r_comment(
        "The levels that were planned for. Any other has no dummy, and would join the reference."
    )
    return [*comment, *dict.fromkeys(map(keeping, tests))] if tests else []


def _assignments(target: str, columns: Iterable[NamedCode], taken: set[str]) -> list[str]:
    lines = []
    for name, code in columns:
        while name in taken:
            name += "'"
        taken.add(name)
        lines.append(f"{target}[[{r_string(name)}]] <- {code.text}")
    return lines


def _columns(
    terms: _TermWriter, design: Design, absorbed: Sequence[AbsorbedDummies]
) -> tuple[list[str], list[str]]:
    """The lines that make `x`, and those that make `spare`."""
    dummies = [dummy for each in absorbed for dummy in each.dummies]
    explained, taken = redundant(absorbed), {"(Intercept)"}
    predictors = [(recipe.name, terms.code(recipe)) for recipe in design.recipes[:-1]]
    lines = ["x <- list()", *_assignments("x", predictors, taken)]
    if absorbed:
        needed = [dummy for at, dummy in enumerate(dummies) if at not in explained]
        lines += r_comment(f"In place of absorbing {quoted([each.name for each in absorbed])}")
        lines += _assignments("x", needed, taken)
    spare = [dummies[at] for at in sorted(explained)]
    spare += [(recipe.name, terms.code(recipe)) for recipe in terms.dropped()]
    if not spare:
        return lines, []
    comment = "Constant or collinear in the planning data. Each enters only where it is not."
    return lines, [*r_comment(comment), "spare <- list()", *_assignments("spare", spare, taken)]


def _model(writer: RWriter, design: Design, source: RegressionData) -> list[list[str]]:
    model, options = design.model, design.model.options
    filters = _filters(writer, design, source)
    terms, absorbed = _TermWriter(writer, design), absorbed_dummies(writer, design)
    columns, spare = _columns(terms, design, absorbed)
    references = [
        line
        for name, levels in design.levels.items()
        if name != model.outcome.label
        for line in r_comment(f'The reference level of {name} is "{levels[0]}".')
    ]
    outcome = [*r_comment(design.outcome_line), f"y <- {terms.code(design.recipes[-1]).text}"]
    arguments = ["name", "y", "x", *["spare"] * bool(spare)]
    arguments += ["intercept = FALSE"] * (not options.has_constant)
    if options.family != "linear":
        arguments.append(f"family = {_FAMILIES[options.family]}")
    if model.weight is not None:
        key = "frequencies" if options.repeats_rows else "weights"
        arguments.append(f"{key} = {writer.number(model.weight).text}")
    return [
        [*filters, *_known_levels(terms, absorbed)],
        [*outcome, *references, *columns, *spare, call("model_output", *arguments).text],
    ]


def regression_analysis(name: str, source: RegressionData, table: ServerTable) -> Analysis:
    writer = RWriter(table.frame)
    steps = steps_in_r(writer, source.steps)
    design = in_a_job(
        lambda: build_design(writer.frame, source.formula, source.where, source.references)
    )
    if design.model.endogenous:
        raise InputError(
            "The server takes only lm() and glm() fits, and so no two-stage least squares. Plan "
            "the first stage and the reduced form as two regressions."
        )
    unit = resolve(source.unit_column, names_of(writer.frame))
    if any(each.name == unit for each in design.absorbed):
        raise InputError(
            f'The server can\'t absorb effects, and "{unit}" is the privacy unit, whose levels in '
            "the confidential data are not known. Absorb a coarser column, or none."
        )
    paragraphs = [steps, *_model(writer, design, source)]
    notes = model_notes(design, source)
    return analysis_of(name, source.formula, table, writer, paragraphs, notes)
