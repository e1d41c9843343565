"""Which of a table's rows a model uses, and why it leaves out the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from dpplan.data.formula.columns import check_any_selected, check_defined, condition_values, gaps
from dpplan.data.formula.evaluate import both, evaluate
from dpplan.data.formula.fit_options import FitOptions
from dpplan.data.formula.grouping import Grouping, grouping, not_singletons
from dpplan.data.formula.matrix import MAX_CELLS, UNREPEATED
from dpplan.data.formula.syntax import Node, quote_name
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import Value, as_numbers, column_named
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats, Ints

MOST_REPEATED_ROWS = 5_000_000


@dataclass(frozen=True, eq=False)
class RowsUsed:
    kept: Bools
    picks: Bools | Ints  # `kept`, or under frequency weights, each row's position once a copy
    count: int  # with the copies
    filtered: int
    incomplete: int
    weightless: int
    singletons: int


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _filter(frame: pd.DataFrame, conditions: Sequence[str]) -> Floats:
    """As `condition_values`, for rows that must meet every condition."""
    meets = np.ones(len(frame))
    for condition in conditions:
        meets = both(meets, condition_values(frame, condition))
    if not len(frame):
        raise InputError("The table has no rows. Choose a file with data under its header.")
    check_any_selected(meets == 1, " & ".join(conditions))
    return meets


def _complete(missing: Sequence[tuple[str, Bools]], selected: Bools) -> Bools:
    kept: Bools = selected & ~reduce(np.logical_or, (rows for _, rows in missing))
    if not kept.any():
        counts = [(name, int((rows & selected).sum())) for name, rows in missing]
        worst, count = max(counts, key=lambda pair: pair[1])
        raise InputError(
            f'No complete rows are left: "{worst}" is missing in {count:,} of {selected.sum():,} '
            "rows. Remove it from the model, or check the missing codes."
        )
    return kept


def _check_weights(node: Node, weights: Floats, are_frequencies: bool) -> None:
    if negative := int((weights < 0).sum()):
        raise InputError(
            f'The weight "{node.label}" is negative in {_rows(negative)}. Declare such values as '
            f"missing codes, or add the filter {node.spelling} > 0."
        )
    if not weights.any():
        raise InputError(f'The weight "{node.label}" is 0 in every row used. Choose another.')
    if are_frequencies and (broken := int((weights != np.floor(weights)).sum())):
        raise InputError(
            f'The frequency weight "{node.label}" is not a whole number in {_rows(broken)}. Write '
            "pweight for sampling weights, or aweight for rows that are means."
        )


def _without_singletons(
    frame: pd.DataFrame, options: FitOptions, kept: Bools, copies: Floats
) -> Bools:
    if not options.absorbed or options.keeps_singletons:
        return kept
    absorbed = [grouping(frame, crossing, kept) for crossing in options.absorbed]
    left = kept.copy()
    left[kept] = not_singletons([each.codes for each in absorbed], copies[kept])
    if not left.any():
        finest = max(absorbed, key=lambda each: each.count)
        raise InputError(
            f'No rows are left once those alone in their level of "{finest.name}" are left out. '
            "Absorb a column whose values repeat."
        )
    return left


def _repeated(kept: Bools, copies: Floats, columns: int) -> Ints:
    most = min(MOST_REPEATED_ROWS, MAX_CELLS // columns)
    if (total := copies[kept].sum()) > most:
        raise InputError(
            f"The frequency weights stand for {total:,.0f} rows, and this model may use {most:,}. "
            f"{UNREPEATED}"
        )
    return np.repeat(np.flatnonzero(kept), copies[kept].astype(np.int64))


def rows_used(
    frame: pd.DataFrame, model: Model, columns: Mapping[str, Value], filters: Sequence[str]
) -> tuple[RowsUsed, dict[Node, Value]]:
    """And the value of each of the model's expressions, in all the table's rows."""
    options, weight = model.options, model.weight
    meets = _filter(frame, filters)
    values = {node: evaluate(node, columns) for node in model.nodes}
    missing = [(node.label, gaps(node, value, columns)) for node, value in values.items()]
    missing += [(n, column_named(frame, n).isna().to_numpy()) for n in options.group_columns]
    weights = ones = np.broadcast_to(1.0, len(frame))
    if weight is not None:
        weights = as_numbers(evaluate(weight, columns), weight.label)
        missing.append((weight.label, gaps(weight, weights, columns)))
    complete = _complete(missing, meets == 1)
    if weight is not None:
        check_defined(weight, weights, columns, complete)
        _check_weights(weight, weights[complete], options.repeats_rows)
    weighty = complete & (weights > 0)
    copies = weights if options.repeats_rows else ones
    kept = _without_singletons(frame, options, weighty, copies)
    for node, value in values.items():
        check_defined(node, value, columns, kept)
    picks = _repeated(kept, copies, len(values) + 1) if options.repeats_rows else kept
    filtered = int((meets == 0).sum())
    used = RowsUsed(
        kept,
        picks,
        int(copies[kept].sum()),
        filtered,
        incomplete=len(frame) - int(complete.sum()) - filtered,
        weightless=int((complete & ~weighty).sum()),
        singletons=int((weighty & ~kept).sum()),
    )
    return used, values


def privacy_units(frame: pd.DataFrame, unit: str, used: RowsUsed) -> Grouping:
    """Leaving out the rows that lack a unit would change the model, so they are refused."""
    try:
        column = column_named(frame, unit)
    except InputError as error:
        raise InputError(f"The privacy unit must be a column. {error}") from None
    if lacking := int(column.isna().to_numpy()[used.kept].sum()):
        raise InputError(
            f'The privacy unit "{column.name}" is missing in {_rows(lacking)} that the model '
            f"uses. Add the filter !is.na({quote_name(str(column.name))})."
        )
    return grouping(frame, (unit,), used.picks)
