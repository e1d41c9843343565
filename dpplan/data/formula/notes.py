"""What a reader should know about how a model was read, in short sentences."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import pandas as pd

from dpplan.data.formula.absorbing import lies_within
from dpplan.data.formula.columns import condition_values, read_columns
from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.evaluate import evaluate
from dpplan.data.formula.factors import reference_note
from dpplan.data.formula.grouping import Grouping
from dpplan.data.formula.matrix import Matrix
from dpplan.data.formula.stata.conditions import Translator
from dpplan.data.formula.syntax import COMPARISONS, parse, quote_name
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import Labels, Value, as_labels, is_missing, names_of, quoted
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats

_MOST_NAMED_APART = 3


def _left_out(names: Sequence[str], why: str) -> str:
    verb = "is" if len(names) == 1 else "are"
    return f"{quoted(names, 8)} {verb} {why}, and {verb} left out."


def on_left_out(model: Model, matrix: Matrix, one_level: Sequence[str]) -> Iterator[str]:
    """`one_level` are the factors that have no level but their reference."""
    if constant := [*one_level, *matrix.constant]:
        yield _left_out(constant, "constant in the rows used")
    if matrix.absorbed:
        yield _left_out(matrix.absorbed, "collinear with the absorbed effects")
    if len(matrix.collinear) > _MOST_NAMED_APART:
        yield _left_out([*matrix.collinear], "collinear with other terms")
    else:
        for name, causes in matrix.collinear.items():
            yield _left_out([name], f"collinear with {quoted(causes)}")
    if matrix.collinear and model.dialect is Dialect.STATA:
        yield (
            "Stata may omit another of the collinear terms: the fit is the same, but their "
            "coefficients differ. To choose, remove one yourself."
        )


def on_panel(panel: Grouping, cluster: Grouping | None, weights: Floats | None) -> Iterator[str]:
    """What Stata's xt commands won't run, though the fit is well defined."""
    remedy = "The plan is for the same fit by areg or reghdfe, so submit one of those."
    if cluster is not None and not lies_within(panel.codes, cluster.codes):
        yield (
            f'Stata refuses this command where a panel of "{panel.name}" spans several clusters of '
            f'"{cluster.name}", as here. {remedy}'
        )
    if weights is not None and not lies_within(panel.codes, pd.factorize(weights)[0]):
        yield (
            f'Stata refuses this command where the weight varies within "{panel.name}", as here. '
            f"{remedy}"
        )


def on_factors(model: Model, columns: Mapping[str, Value]) -> Iterator[str]:
    """`columns` hold all the table's rows, among whose levels R counts."""
    for node in (part for whole in model.nodes for part in whole.walk()):
        if node.calls("relevel") and node.args[1].kind != "text":
            if note := reference_note(node, as_labels(evaluate(node.args[0], columns))):
                yield note
        elif node.calls("as.numeric", "as.integer") and node.args[0].kind == "name":
            labels = columns[node.args[0].value]
            if isinstance(labels, Labels) and labels.numbers is None:
                yield (
                    f"As in R, {node.spelling} numbers the levels from 1, in the order "
                    f"{quoted(labels.levels)}."
                )


def on_missing_values(model: Model, frame: pd.DataFrame, kept: Bools) -> Iterator[str]:
    """Stata's trap: `if age > 60` keeps the rows where age is missing."""
    if model.dialect is Dialect.R or model.where == model.where_known:
        return
    trapped = kept & (condition_values(frame, model.where_known) != 1)
    if not (count := int(trapped.sum())):
        return
    columns = read_columns(frame, [parse(model.where_known, names_of(frame))])
    names = [name for name, column in columns.items() if is_missing(column)[trapped].any()]
    rows = "1 row meets" if count == 1 else f"{count:,} rows meet"
    if not names:
        yield (
            f"As in Stata, {rows} the condition only because a value in it is undefined, and so "
            "counts as larger than any number. Add a condition that leaves out what is undefined."
        )
        return
    subject = " or ".join(f'"{name}"' for name in names)
    yield (
        f"As in Stata, {rows} the condition only because {subject} is missing, which counts as "
        "larger than any number and as unequal to any value. To leave such rows out, add "
        f"!missing({', '.join(map(quote_name, names))}) to the condition."
    )


def on_filter(model: Model, frame: pd.DataFrame, where: str) -> Iterator[str]:
    """Where a filter apart from the model keeps other rows than a user of Stata may expect."""
    if Dialect.of_filter(where, names_of(frame)) is Dialect.STATA:
        with suppress(InputError):  # Stata's answer can't be told
            exact = Translator(frame, known_only=False, complete=model.mentioned).condition(where)
            lost = (condition_values(frame, exact) == 1) & (condition_values(frame, where) != 1)
            for column in read_columns(frame, model.nodes).values():
                lost &= ~is_missing(column)
            if lost.any():
                yield (
                    "In the filter a missing value meets no comparison, so it leaves out rows that "
                    "Stata would keep. For Stata's rule, put the condition in a Stata line."
                )
    elif where.strip() and model.dialect is Dialect.STATA:
        for node in parse(where).walk():
            if node.calls("!") and node.args[0].calls(*COMPARISONS):
                yield (
                    f'The filter is read as R, where "{node.spelling}" means '
                    f'"!({node.args[0].spelling})". For Stata\'s order, start the filter with if.'
                )
